//! Atomics, locks, parking and the clock: the real ones, or loom's. Everything above this module
//! is the same code in both builds.

#[cfg_attr(loom, path = "model.rs")]
#[cfg_attr(not(loom), path = "real.rs")]
mod imp;

use std::sync::PoisonError;

pub(crate) use imp::{
    AtomicU32, Condvar, Deadline, Mutex, MutexGuard, Signal, fence, stand_back, thread,
};

/// Ignores poison: no critical section in this crate panics with its data half changed.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Waits on `condvar` once, no longer than `deadline`.
pub(crate) fn wait<'a, T>(
    condvar: &Condvar,
    guard: MutexGuard<'a, T>,
    deadline: Deadline,
) -> MutexGuard<'a, T> {
    match deadline.remaining() {
        None => condvar.wait(guard).unwrap_or_else(PoisonError::into_inner),
        Some(left) => condvar.wait_timeout(guard, left).unwrap_or_else(PoisonError::into_inner).0,
    }
}
