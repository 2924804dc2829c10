//! Running a program on this runtime or on HotSpot.

use std::io::{Read, Seek};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Instant;

use tempfile::TempDir;
use wait4::Wait4;

use crate::Result;

#[derive(Clone, Copy, PartialEq)]
pub enum Runtime {
    Tiered,
    WithoutPolls,
    WithoutGuards,
    Interpreter,
    C1,
    C2,
    Xint,
    /// These two write a line for each pause on standard error.
    Explained,
    G1,
}

use Runtime::*;

impl Runtime {
    pub const TIMED: [Self; 7] = [Tiered, WithoutPolls, WithoutGuards, Interpreter, C1, C2, Xint];
}

/// Source files, and their classes if `javac` is there and takes them. The first has `main`.
pub struct Sources {
    files: Vec<PathBuf>,
    classes: Option<TempDir>,
}

/// A process that has ended well.
pub struct Run {
    pub out: String,
    pub err: String,
    pub seconds: f64,
    pub megabytes: f64,
}

pub fn name_of(file: &Path) -> String {
    file.file_stem().unwrap_or_default().display().to_string()
}

impl Sources {
    pub fn new(files: Vec<PathBuf>) -> Result<Self> {
        let classes = tempfile::tempdir()?;
        let javac = Command::new("javac").arg("-d").arg(classes.path()).args(&files).status();
        Ok(Self { files, classes: javac.is_ok_and(|status| status.success()).then_some(classes) })
    }

    /// `None` for HotSpot, if there are no classes.
    pub fn run(&self, runtime: Runtime, arguments: &[&str]) -> Result<Option<Run>> {
        let options: &[&str] = match runtime {
            Tiered | C2 => &[],
            WithoutPolls => &["--without", "polls"],
            WithoutGuards => &["--without", "guards"],
            Interpreter => &["--tier", "interpreter"],
            C1 => &["-XX:TieredStopAtLevel=1"],
            Xint => &["-Xint"],
            Explained => &["--pauses"],
            G1 => &["-XX:+UseG1GC", "-Xlog:gc:stderr"],
        };
        if !matches!(runtime, C1 | C2 | Xint | G1) {
            return run(demo(options).args(&self.files).arg("--").args(arguments)).map(Some);
        }
        let Some(classes) = &self.classes else { return Ok(None) };
        let mut java = Command::new("java");
        java.args(options).arg("-cp").arg(classes.path()).arg(name_of(&self.files[0]));
        run(java.args(arguments)).map(Some)
    }
}

/// The feature release of the `javac` on the path.
pub fn hotspot_version() -> Option<u32> {
    let text = String::from_utf8(Command::new("javac").arg("-version").output().ok()?.stdout);
    text.ok()?.split([' ', '.', '-', '\n']).nth(1)?.parse().ok()
}

pub fn demo(options: &[&str]) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_runtime-demo"));
    command.arg("run").args(options);
    command
}

pub fn run(command: &mut Command) -> Result<Run> {
    let mut files = [tempfile::tempfile()?, tempfile::tempfile()?];
    command.stdout(files[0].try_clone()?).stderr(files[1].try_clone()?);
    let start = Instant::now();
    let ended = command.spawn()?.wait4()?;
    let seconds = start.elapsed().as_secs_f64();
    let [mut out, mut err] = [String::new(), String::new()];
    for (file, text) in files.iter_mut().zip([&mut out, &mut err]) {
        file.rewind()?;
        file.read_to_string(text)?;
    }
    if !ended.status.success() {
        return Err(format!("{command:?} ended with {}:\n{out}{err}", ended.status).into());
    }
    Ok(Run { out, err, seconds, megabytes: ended.rusage.maxrss as f64 / 1e6 })
}

impl Run {
    pub fn expect(&self, name: &str, output: &str) -> Result<()> {
        match self.out == output {
            true => Ok(()),
            false => Err(format!("{name} printed:\n{}\nin place of:\n{output}", self.out).into()),
        }
    }

    /// The median of the last `count` lines of standard error, which are nanoseconds, in seconds.
    pub fn reported(&self, count: usize) -> Result<f64> {
        let times = self.err.lines().rev().take(count).map(str::parse::<u64>);
        let mut times = times.collect::<std::result::Result<Vec<_>, _>>()?;
        times.sort_unstable();
        Ok(*times.get(count / 2).ok_or("too few times were reported")? as f64 / 1e9)
    }
}
