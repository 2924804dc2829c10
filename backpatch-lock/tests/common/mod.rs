//! Helpers that turn a hang into a failure.

use std::sync::mpsc::{RecvTimeoutError, channel};
use std::time::Duration;
use std::{panic, thread};

use backpatch_lock::Policy;

pub const POLICIES: [Policy; 2] = [Policy::NoSuspend, Policy::PollFirst];

/// Longer than any test takes, even on a loaded machine under emulation.
pub const AGES: Duration = Duration::from_secs(60);

/// Runs `test`, and fails if it hangs.
#[track_caller]
pub fn watchdog(test: impl FnOnce() + Send + 'static) {
    let (alive, ended) = channel::<()>();
    let runner = thread::spawn(move || {
        let _alive = alive;
        test();
    });
    assert_eq!(ended.recv_timeout(AGES), Err(RecvTimeoutError::Disconnected), "the test hung");
    if let Err(panic) = runner.join() {
        panic::resume_unwind(panic);
    }
}

/// Waits for an event that only shows as a change of state. Call it under `watchdog`.
pub fn wait_until(happened: impl Fn() -> bool) {
    while !happened() {
        thread::yield_now();
    }
}
