//! Sleeping on a word, by a condition variable beside it. See `futex.rs` for the contracts.

use std::cell::UnsafeCell;
use std::sync::atomic::Ordering::Relaxed;

use super::imp::{AtomicU32, Condvar};
use super::{Deadline, Mutex, lock};

#[repr(C)]
pub(crate) struct Futex {
    pub(crate) word: AtomicU32,
    /// Written only by `reset`.
    sleepers: UnsafeCell<(Mutex<()>, Condvar)>,
}

// SAFETY: the cell holds `Sync` values, and is written only when there is one thread.
unsafe impl Sync for Futex {}

impl Futex {
    pub(crate) fn new() -> Self {
        Self { word: AtomicU32::new(0), sleepers: UnsafeCell::new(Self::no_sleepers()) }
    }

    fn no_sleepers() -> (Mutex<()>, Condvar) {
        let (mutex, condvar) = (Mutex::new(()), Condvar::new());
        // Over pthreads, the standard library allocates each on its first use. Get that over with.
        if cfg!(all(unix, not(all(loom, feature = "loom")))) {
            drop(lock(&mutex));
            condvar.notify_all();
        }
        (mutex, condvar)
    }

    fn sleepers(&self) -> &(Mutex<()>, Condvar) {
        // SAFETY: `reset` is not running, since it has the process to itself.
        unsafe { &*self.sleepers.get() }
    }

    pub(crate) fn wait(&self, expected: u32, deadline: &Deadline) {
        let (mutex, condvar) = self.sleepers();
        let guard = lock(mutex);
        // Relaxed: the mutex orders this with `wake_all`.
        if self.word.load(Relaxed) == expected {
            match deadline.remaining() {
                None => drop(condvar.wait(guard)),
                Some(left) if left.is_zero() => {}
                Some(left) => drop(condvar.wait_timeout(guard, left)),
            }
        }
    }

    pub(crate) fn wake_all(&self) {
        let (mutex, condvar) = self.sleepers();
        let _guard = lock(mutex);
        condvar.notify_all();
    }

    pub(crate) fn wake_later(&self) -> Wake {
        self.wake_all();
        Wake
    }
}

/// A wake-up that has been made already.
pub(crate) struct Wake;

impl Drop for Wake {
    fn drop(&mut self) {}
}
