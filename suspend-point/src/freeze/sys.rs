//! What the exchange needs of the system. All of it is async-signal-safe.

use std::ffi::c_int;
pub(super) use std::sync::atomic::{AtomicU32, AtomicUsize, fence};
use std::time::Duration;

pub(super) use super::os::{core, sleep, wake};
pub(super) use crate::sync::Deadline;

/// Either side spins this long before it sleeps. A usual freeze is over sooner, and a sleep and a
/// wake-up would cost the target several times as much.
const SPIN: Duration = Duration::from_micros(30);

/// How long to sleep between looks, in the waits that are too rare to deserve a wake-up.
const NAP: Duration = Duration::from_micros(100);

#[derive(Clone, Copy, Debug)]
pub(super) struct Registers {
    pub(super) pc: usize,
    pub(super) sp: usize,
    pub(super) fp: usize,
    pub(super) lr: Option<usize>,
}

pub(super) fn current_thread() -> usize {
    // SAFETY: it has no preconditions.
    unsafe { libc::pthread_self() as usize }
}

/// Returns zero, or an `errno`.
///
/// # Safety
///
/// The thread must be alive.
pub(super) unsafe fn send(thread: usize, signal: c_int) -> c_int {
    // SAFETY: the caller's promise.
    unsafe { libc::pthread_kill(thread as libc::pthread_t, signal) }
}

/// A deadline reads the time by `clock_gettime`, which is async-signal-safe.
pub(super) fn spin_until(deadline: Deadline, ready: impl Fn() -> bool) {
    let end = Deadline::after(deadline.remaining().map_or(SPIN, |left| left.min(SPIN)));
    while !ready() && !end.has_passed() {
        std::hint::spin_loop();
    }
}

pub(super) fn nap() {
    std::thread::sleep(NAP);
}
