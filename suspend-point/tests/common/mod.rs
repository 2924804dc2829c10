//! What every test program needs: hangs that fail, skips that show, and processes to test in.
#![allow(dead_code, reason = "each test program uses a part")]

use std::fmt::Display;
use std::io::{self, Write};
use std::panic::resume_unwind;
use std::process::Command;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;
use std::{env, thread};

/// Reached only by a hang.
pub const LONG: Duration = Duration::from_secs(120);
/// For requests that are certain to time out.
pub const SHORT: Duration = Duration::from_millis(5);

fn test_name() -> String {
    thread::current().name().unwrap_or("a test").to_owned()
}

/// Runs a test on a thread of its own, and fails it if it takes longer than `limit`.
pub fn within(limit: Duration, test: impl FnOnce() + Send + 'static) {
    let (alive, finished) = mpsc::channel::<()>();
    let runner = thread::Builder::new().name(test_name()).spawn(move || {
        let _alive = alive;
        test();
    });
    assert!(finished.recv_timeout(limit) != Err(RecvTimeoutError::Timeout), "the test hung");
    runner.unwrap().join().unwrap_or_else(|panic| resume_unwind(panic));
}

pub fn until(mut ready: impl FnMut() -> bool) {
    while !ready() {
        thread::yield_now();
    }
}

/// Says that the rest of the test cannot run here. The harness would hide what `eprintln` says.
pub fn skipped(why: impl Display) {
    _ = io::stderr().write_all(format!("skipped: {}: {why}\n", test_name()).as_bytes());
}

/// The command of the emulator that the tests run under.
pub fn emulator() -> Option<String> {
    let runner = env::var("CARGO_TARGET_AARCH64_UNKNOWN_LINUX_GNU_RUNNER").ok();
    runner.filter(|_| cfg!(target_arch = "aarch64"))
}

/// The command that runs the calling test again, alone.
pub fn this_test() -> Command {
    // Under an emulator, the new process needs one too.
    let runner = emulator().unwrap_or_default();
    let runner = runner.split_whitespace();
    let mut words = runner.map(Into::into).chain([env::current_exe().unwrap()]);
    let mut command = Command::new(words.next().unwrap());
    command.args(words).args(["--exact", &test_name()]);
    command
}
