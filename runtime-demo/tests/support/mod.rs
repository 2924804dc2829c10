//! Runs the `runtime-demo` binary for the tests.
#![allow(dead_code, reason = "each test binary uses a part")]

use std::ffi::OsStr;
use std::fmt::Display;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Output, Stdio};
use std::sync::mpsc;
use std::time::{Duration, Instant};

use tempfile::TempDir;

/// How long anything may take before it counts as hung, even under emulation.
pub const PATIENCE: Duration = Duration::from_secs(150);

/// Waits for an event that only shows as a change of state, and fails the test if it never comes.
#[track_caller]
pub fn wait_until(event: impl Display, mut has_happened: impl FnMut() -> bool) {
    let start = Instant::now();
    while !has_happened() {
        assert!(start.elapsed() < PATIENCE, "gave up waiting for {event}");
        std::thread::sleep(Duration::from_millis(1));
    }
}

/// Whether the tests run under an emulator. If so, this says that `part` of the test is skipped, where the
/// harness would hide what `eprintln` says.
pub fn emulator_skips(part: &str) -> bool {
    let is_emulated = std::env::var_os("RUNTIME_DEMO_RUNNER").is_some();
    if is_emulated {
        _ = writeln!(io::stderr(), "skipped under an emulator: {part}");
    }
    is_emulated
}

/// A path under `tests/guest`.
pub fn guest(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/guest").join(path)
}

/// The binary, with its output piped. `RUNTIME_DEMO_RUNNER` names an emulator to run it under.
pub fn demo() -> Command {
    let runner = std::env::var("RUNTIME_DEMO_RUNNER").unwrap_or_default();
    let mut words = runner.split_whitespace().chain([env!("CARGO_BIN_EXE_runtime-demo")]);
    let mut command = Command::new(words.next().expect("there is at least the binary"));
    command.args(words).stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());
    command
}

/// The same under `ulimit -v`.
pub fn capped(kilobytes: u32) -> Command {
    let mut command = Command::new("sh");
    command.args(["-c", r#"ulimit -v "$0" && exec "$@""#, &kilobytes.to_string()]);
    command
        .arg(demo().get_program())
        .args(demo().get_args())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped());
    command
}

#[derive(Debug)]
pub struct Finished {
    /// `None` if a signal ended it.
    pub status: Option<i32>,
    pub out: String,
    pub err: String,
}

/// Waits for `child` and its output, and fails the test if it hangs.
pub fn finish(child: Child) -> Finished {
    let (id, (sender, receiver)) = (child.id(), mpsc::channel());
    std::thread::spawn(move || sender.send(child.wait_with_output()));
    let Ok(output) = receiver.recv_timeout(PATIENCE) else {
        let _ = Command::new("kill").args(["-KILL", &id.to_string()]).status();
        panic!("runtime-demo hung: it had not ended after {PATIENCE:?}");
    };
    let Output { status, stdout, stderr } = output.expect("the child can be waited for");
    let text = |bytes| String::from_utf8(bytes).expect("the output is UTF-8");
    Finished { status: status.code(), out: text(stdout), err: text(stderr) }
}

pub fn output(command: &mut Command) -> Finished {
    finish(command.spawn().expect("runtime-demo starts"))
}

/// `runtime-demo run`, with these options, on one file.
pub fn run(options: &[&str], file: impl AsRef<OsStr>) -> Finished {
    output(demo().arg("run").args(options).arg(file))
}

/// A temporary folder.
pub struct Scratch(TempDir);

impl Scratch {
    pub fn new() -> Self {
        Self(TempDir::new().expect("a temporary folder"))
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) -> PathBuf {
        std::fs::write(self.path(name), content).expect("the folder is writable");
        self.path(name)
    }
}
