//! Atomics, cells, parking and the clock: the real ones, or loom's under `--cfg loom`.

pub(crate) use imp::*;

/// Declares a function that is `const` except under loom, whose types cannot be.
macro_rules! const_unless_loom {
    ($(#[$attr:meta])* $vis:vis fn $($rest:tt)*) => {
        #[cfg(not(loom))]
        $(#[$attr])*
        $vis const fn $($rest)*

        #[cfg(loom)]
        $(#[$attr])*
        $vis fn $($rest)*
    };
}
pub(crate) use const_unless_loom;

#[cfg(not(loom))]
mod imp {
    pub(crate) use std::cell::UnsafeCell;
    pub(crate) use std::sync::atomic::{AtomicPtr, AtomicU64};
    pub(crate) use std::thread_local;
    pub(crate) use std::time::Instant;

    pub(crate) use parking_lot_core::SpinWait;
    use parking_lot_core::{DEFAULT_PARK_TOKEN, DEFAULT_UNPARK_TOKEN};

    #[inline]
    pub(crate) fn cell_ptr<T: ?Sized>(cell: &UnsafeCell<T>) -> *mut T {
        cell.get()
    }

    /// The threads that sleep on one word. They are kept in `parking_lot_core`'s global table.
    pub(crate) struct WaitQueue;

    impl WaitQueue {
        pub(crate) const fn new() -> Self {
            Self
        }

        /// Sleeps if `word` has a bit of `mask` set. The test is atomic with respect to `wake_all`.
        pub(crate) fn sleep_if_set(&self, word: &AtomicU64, mask: u64, until: Option<Instant>) {
            let is_set = || super::is_set(word, mask);
            // SAFETY: the key is the address of a word that this crate owns, and no callback
            // panics or calls into `parking_lot_core`.
            unsafe {
                parking_lot_core::park(
                    key(word),
                    is_set,
                    || {},
                    |_, _| {},
                    DEFAULT_PARK_TOKEN,
                    until,
                )
            };
        }

        pub(crate) fn wake_all(&self, word: &AtomicU64) {
            // SAFETY: the key is the address of a word that this crate owns.
            unsafe { parking_lot_core::unpark_all(key(word), DEFAULT_UNPARK_TOKEN) };
        }
    }

    fn key(word: &AtomicU64) -> usize {
        std::ptr::from_ref(word).addr()
    }
}

#[cfg(loom)]
mod imp {
    use std::cell::Cell;
    use std::time::Duration;

    pub(crate) use loom::cell::UnsafeCell;
    pub(crate) use loom::sync::atomic::{AtomicPtr, AtomicU64};
    use loom::sync::{Condvar, Mutex};

    /// Loom's macro, taking the `const` block that the standard one does.
    macro_rules! const_thread_local {
        (static $name:ident: $ty:ty = const $init:block;) => {
            loom::thread_local!(static $name: $ty = $init);
        };
    }
    pub(crate) use const_thread_local as thread_local;

    /// Counts as a write, so that loom reports any two accesses that the lock fails to order.
    pub(crate) fn cell_ptr<T: ?Sized>(cell: &UnsafeCell<T>) -> *mut T {
        cell.with_mut(|ptr| ptr)
    }

    /// Spinning only repeats a load, so the models go straight to sleep.
    pub(crate) struct SpinWait;

    impl SpinWait {
        pub(crate) fn new() -> Self {
            Self
        }

        pub(crate) fn spin(&mut self) -> bool {
            false
        }

        pub(crate) fn reset(&mut self) {}
    }

    loom::thread_local!(static NOW: Cell<Duration> = Cell::new(Duration::ZERO));

    /// Each thread has its own clock, which moves only when a timed sleep runs out.
    #[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
    pub(crate) struct Instant(Duration);

    impl Instant {
        pub(crate) fn now() -> Self {
            Self(NOW.with(Cell::get))
        }

        pub(crate) fn checked_add(self, duration: Duration) -> Option<Self> {
            self.0.checked_add(duration).map(Self)
        }
    }

    /// The mutex stands for the lock on a bucket of `parking_lot_core`'s table.
    pub(crate) struct WaitQueue(Mutex<()>, Condvar);

    impl WaitQueue {
        pub(crate) fn new() -> Self {
            Self(Mutex::new(()), Condvar::new())
        }

        pub(crate) fn sleep_if_set(&self, word: &AtomicU64, mask: u64, until: Option<Instant>) {
            if let Some(until) = until {
                NOW.with(|now| now.set(until.0));
                return loom::thread::yield_now();
            }
            let bucket = self.0.lock().unwrap();
            if super::is_set(word, mask) {
                drop(self.1.wait(bucket));
            }
        }

        pub(crate) fn wake_all(&self, _word: &AtomicU64) {
            let _bucket = self.0.lock().unwrap();
            self.1.notify_all();
        }
    }
}

/// Relaxed: it runs under the queue's own lock, which orders it with `wake_all`.
fn is_set(word: &AtomicU64, mask: u64) -> bool {
    word.load(std::sync::atomic::Ordering::Relaxed) & mask != 0
}
