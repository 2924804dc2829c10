//! The file that a profile is saved in.

use std::io::{self, Write};
use std::path::Path;

use inferno::flamegraph::{self, color};

use super::{Mode, Profile, pprof};
use crate::tools::destination::Destination;

type Format = fn(&Profile, &mut dyn Write) -> io::Result<()>;

const FORMATS: [(&str, Format); 3] =
    [(".svg", flame_graph), (".folded", folded), (".pb.gz", pprof::write)];

/// A path that has a known extension, and could be written when it was checked.
pub struct Output {
    destination: Destination,
    format: Format,
}

impl Output {
    /// Checks `path`, and leaves what is there as it is.
    pub fn new(path: &Path) -> io::Result<Self> {
        let name = path.to_string_lossy().to_ascii_lowercase();
        let Some(&(_, format)) = FORMATS.iter().find(|(ending, _)| name.ends_with(ending)) else {
            return Err(io::Error::other("the name must end in .svg, .folded or .pb.gz"));
        };
        Ok(Self { destination: Destination::new(path)?, format })
    }

    /// Replaces the file, once all of the new one is on disk. The profile has samples.
    pub fn save(&self, profile: &Profile) -> io::Result<()> {
        self.destination.replace(|out| (self.format)(profile, out))
    }
}

fn folded(profile: &Profile, out: &mut dyn Write) -> io::Result<()> {
    profile.folded().iter().try_for_each(|line| writeln!(out, "{line}"))
}

fn flame_graph(profile: &Profile, out: &mut dyn Write) -> io::Result<()> {
    let mut options = flamegraph::Options::default();
    options.title.clone_from(&profile.program);
    let kind = match profile.options.mode {
        Mode::Cpu => "samples",
        Mode::Wall => "wall-clock samples",
        Mode::Lock => "samples of waits for monitors",
    };
    options.subtitle = Some(format!("{} {kind} at {} Hz", profile.taken, profile.options.rate));
    // Methods are green and the runtime's markers red, each in the same shade in every profile.
    options.colors = color::Palette::Multi(color::MultiPalette::Java);
    options.deterministic = true;
    flamegraph::from_lines(&mut options, profile.folded().iter().map(String::as_str), out)
}
