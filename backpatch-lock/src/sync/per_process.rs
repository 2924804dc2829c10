//! A mutex that a forked child finds unlocked, and holding the default value.
//!
//! The primitives come from the parent module, so that a loom model can compile this file over stand-ins.

use std::sync::PoisonError;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use super::{AtomicWide, Mutex, MutexGuard, UnsafeCell, Wide, cell_ptr, cell_ref};
use super::{const_unless_loom, process, yield_now};

pub(crate) struct PerProcess<T> {
    /// | Stamp                       | `mutex`                                    |
    /// | --------------------------- | ------------------------------------------ |
    /// | Twice this process's id     | Is being written by one of its threads.    |
    /// | That, plus one              | Is ready.                                  |
    /// | Anything else               | Is empty, or an ancestor's: write it anew. |
    stamp: AtomicWide,
    mutex: UnsafeCell<Option<Mutex<T>>>,
}

// SAFETY: the cell is written once in each process, before any thread of that process reads it.
unsafe impl<T: Send> Sync for PerProcess<T> {}

impl<T: Default> PerProcess<T> {
    const_unless_loom! {
        pub(crate) fn new() -> Self {
            Self { stamp: AtomicWide::new(0), mutex: UnsafeCell::new(None) }
        }
    }

    pub(crate) fn lock(&self) -> MutexGuard<'_, T> {
        let writing = Wide::from(if cfg!(unix) { process::id() } else { 1 }) << 1;
        loop {
            // Acquire pairs with the store below.
            let stamp = self.stamp.load(Acquire);
            if stamp == writing + 1 {
                // SAFETY: this process has written the cell, and will not again.
                let mutex = unsafe { (*cell_ref(&self.mutex)).as_ref().unwrap_unchecked() };
                // No critical section in this crate panics with its data half changed.
                return mutex.lock().unwrap_or_else(PoisonError::into_inner);
            } else if stamp == writing {
                yield_now();
            } else if self.stamp.compare_exchange(stamp, writing, Relaxed, Relaxed).is_ok() {
                // SAFETY: the stamp keeps this process's other threads out. The parent's mutex may
                // be locked, so it is leaked.
                unsafe { cell_ptr(&self.mutex).write(Some(Mutex::default())) };
                self.stamp.store(writing + 1, Release);
            }
        }
    }
}
