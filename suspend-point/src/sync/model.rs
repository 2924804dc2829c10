//! Loom's stand-ins for the primitives in `real.rs`.

use std::sync::atomic::AtomicUsize;
use std::time::Duration;

pub(crate) use loom::sync::atomic::{AtomicBool, AtomicPtr, AtomicU8, AtomicU32, fence};
pub(crate) use loom::sync::{Mutex, MutexGuard};
pub(crate) use loom::thread::yield_now;

/// Loom's macro, taking the `const` block that the standard one does.
macro_rules! model_thread_local {
    ($(#[$attribute:meta])* static $name:ident: $ty:ty = const $init:block;) => {
        loom::thread_local!(static $name: $ty = $init);
    };
}
pub(crate) use model_thread_local as const_thread_local;

/// A model with a third handle takes the paths that are for many threads.
pub(crate) const FEW_THREADS: usize = 2;

pub(crate) const MOST_BATCHES: usize = 2;

/// Any other time would never pass.
pub(crate) const EXECUTOR_GRACE: Duration = Duration::ZERO;

pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
}

pub(crate) fn stand_back() {}

/// Spinning only repeats a load, so the models look once.
pub(crate) fn spin_until(ready: impl Fn() -> bool) -> bool {
    ready()
}

pub(crate) fn yield_until(_ready: impl Fn() -> bool) -> bool {
    false
}

pub(crate) use yield_until as watch_until;

/// All the threads of one model run on one OS thread, so each model has its own words.
pub(crate) fn per_process<R>(f: impl FnOnce(&[AtomicUsize; 2]) -> R) -> R {
    std::thread_local!(static WORDS: [AtomicUsize; 2] = const { [const { AtomicUsize::new(0) }; 2] });
    WORDS.with(f)
}
