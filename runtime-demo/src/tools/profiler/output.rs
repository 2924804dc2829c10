//! The file that a profile is saved in.

use std::fs::{self, File};
use std::io::{self, BufWriter, ErrorKind, Write};
use std::path::{Path, PathBuf};

use inferno::flamegraph::{self, color};
use tempfile::NamedTempFile;

use super::{Profile, pprof};

type Format = fn(&Profile, &mut dyn Write) -> io::Result<()>;

const FORMATS: [(&str, Format); 3] =
    [(".svg", flame_graph), (".folded", folded), (".pb.gz", pprof::write)];

/// A path that has a known extension, and could be written when it was checked.
pub struct Output {
    path: PathBuf,
    format: Format,
}

impl Output {
    /// Checks `path`, and leaves what is there as it is.
    pub fn new(path: &Path) -> io::Result<Self> {
        let name = path.to_string_lossy().to_ascii_lowercase();
        let Some(&(_, format)) = FORMATS.iter().find(|(ending, _)| name.ends_with(ending)) else {
            return Err(io::Error::other("the name must end in .svg, .folded or .pb.gz"));
        };
        // A link's target is replaced, and not the link.
        let path = match path.canonicalize() {
            Ok(old) if !old.is_file() => return Err(io::Error::other("it is not a regular file")),
            Ok(old) => File::options().append(true).open(&old).map(|_| old)?,
            Err(error) if error.kind() == ErrorKind::NotFound => std::path::absolute(path)?,
            Err(error) => return Err(error),
        };
        let output = Self { path, format };
        output.draft()?;
        Ok(output)
    }

    /// Replaces the file, once all of the new one is on disk. The profile has samples.
    pub fn save(&self, profile: &Profile) -> io::Result<()> {
        let draft = self.draft()?;
        let mut writer = BufWriter::new(draft.as_file());
        (self.format)(profile, &mut writer)?;
        let file = writer.into_inner()?;
        if let Ok(old) = fs::metadata(&self.path) {
            file.set_permissions(old.permissions())?;
        }
        file.sync_all()?;
        draft.persist(&self.path)?;
        Ok(())
    }

    /// A file beside the path, with the permissions of any new file.
    fn draft(&self) -> io::Result<NamedTempFile> {
        let folder = self.path.parent().expect("it is absolute, and names a file");
        tempfile::Builder::new().make_in(folder, |path| File::create_new(path))
    }
}

fn folded(profile: &Profile, out: &mut dyn Write) -> io::Result<()> {
    profile.folded().iter().try_for_each(|line| writeln!(out, "{line}"))
}

fn flame_graph(profile: &Profile, out: &mut dyn Write) -> io::Result<()> {
    let mut options = flamegraph::Options::default();
    options.title.clone_from(&profile.program);
    options.subtitle = Some(format!("{} samples at {} Hz", profile.taken, profile.options.rate));
    // Methods are green and the runtime's markers red, each in the same shade in every profile.
    options.colors = color::Palette::Multi(color::MultiPalette::Java);
    options.deterministic = true;
    flamegraph::from_lines(&mut options, profile.folded().iter().map(String::as_str), out)
}
