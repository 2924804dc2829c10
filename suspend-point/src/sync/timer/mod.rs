//! Telling when something happens often, and a thread that ticks for as long as it does.

use std::thread;
use std::time::{Duration, Instant};

const TICK: Duration = Duration::from_millis(2);
/// So many events in one tick are often.
const OFTEN: u32 = 64;
/// A tick with fewer events than this is quiet, and so many quiet ones running end the ticking.
pub(crate) const QUIET_EVENTS: usize = 16;
pub(crate) const QUIET_TICKS: u32 = 5;

/// Counts events.
#[derive(Default)]
pub(crate) struct Pace {
    count: u32,
    since: Option<Instant>,
}

impl Pace {
    /// Counts one, and says whether they come often. They never do where there is no clock.
    pub(crate) fn note(&mut self) -> bool {
        self.count = (self.count + 1) % OFTEN;
        if self.count != 0 || cfg!(target_family = "wasm") {
            return false;
        }
        let now = Instant::now();
        self.since.replace(now).is_some_and(|since| now - since < TICK)
    }
}

/// Slows the caller down.
pub(crate) fn nap() {
    if !cfg!(target_family = "wasm") {
        thread::sleep(TICK / 2);
    }
}

/// Calls `tick` at intervals on a new thread, until it returns false. Says whether the thread started.
pub(crate) fn start(mut tick: impl FnMut() -> bool + Send + 'static) -> bool {
    let run = move || {
        thread::sleep(TICK);
        while tick() {
            thread::sleep(TICK);
        }
    };
    // Miri counts a thread that outlives `main` as an error.
    !cfg!(miri)
        && without_signals(|| {
            thread::Builder::new().name("suspend-point".into()).spawn(run).is_ok()
        })
}

/// A thread that starts in `f` is never chosen for a signal that was meant for the program's own.
#[cfg(all(unix, not(target_os = "emscripten")))]
fn without_signals(f: impl FnOnce() -> bool) -> bool {
    // SAFETY: all zeros is a valid set, and the calls use only the two sets.
    unsafe {
        let [mut all, mut before]: [libc::sigset_t; 2] = std::mem::zeroed();
        libc::sigfillset(&mut all);
        libc::pthread_sigmask(libc::SIG_BLOCK, &all, &mut before);
        let result = f();
        libc::pthread_sigmask(libc::SIG_SETMASK, &before, std::ptr::null_mut());
        result
    }
}

#[cfg(not(all(unix, not(target_os = "emscripten"))))]
fn without_signals(f: impl FnOnce() -> bool) -> bool {
    f()
}
