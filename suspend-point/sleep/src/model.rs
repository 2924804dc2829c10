//! Loom's stand-ins for `futex.rs` and for the clock.

use std::cell::Cell;
use std::fmt;
use std::sync::PoisonError;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use loom::sync::atomic::AtomicU32;
use loom::sync::{Condvar, Mutex, MutexGuard};

use crate::Sleepers;
use crate::deadline::Deadline;

/// What a sleep with no deadline takes: long enough for a lock's waiter to starve.
const SLEEP: Duration = Duration::from_millis(1);

// All the threads of one model run on one OS thread, so they share this.
std::thread_local!(static NOW: Cell<Duration> = const { Cell::new(Duration::ZERO) });

/// A time on a clock that only sleeping moves.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Instant(Duration);

impl Instant {
    pub(crate) fn now() -> Self {
        Self(NOW.get())
    }

    pub(crate) fn checked_add(self, duration: Duration) -> Option<Self> {
        self.0.checked_add(duration).map(Self)
    }

    pub(crate) fn saturating_duration_since(self, earlier: Self) -> Duration {
        self.0.saturating_sub(earlier.0)
    }
}

/// A word that threads can sleep on, by a condition variable beside it.
#[repr(C)]
pub struct Futex {
    /// It starts as zero.
    pub word: AtomicU32,
    mutex: Mutex<()>,
    sleepers: Condvar,
}

#[expect(missing_docs, reason = "the contracts are in `futex.rs`")]
impl Futex {
    pub fn wait(&self, expected: u32, deadline: &Deadline) {
        let start = NOW.get();
        match deadline.remaining() {
            Some(Duration::ZERO) => {}
            Some(left) => {
                loom::thread::yield_now();
                NOW.set(NOW.get().max(start + left));
            }
            None => {
                NOW.set(start + SLEEP);
                let guard = self.lock();
                // Relaxed: the mutex orders this with a wake-up.
                if self.word.load(Relaxed) == expected {
                    drop(self.sleepers.wait(guard));
                }
            }
        }
    }

    pub fn wake(&self, sleepers: Sleepers) -> Wake {
        let _guard = self.lock();
        match sleepers {
            Sleepers::One => self.sleepers.notify_one(),
            Sleepers::All => self.sleepers.notify_all(),
        }
        Wake(())
    }

    fn lock(&self) -> MutexGuard<'_, ()> {
        self.mutex.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Default for Futex {
    fn default() -> Self {
        Self { word: AtomicU32::new(0), mutex: Mutex::new(()), sleepers: Condvar::new() }
    }
}

impl fmt::Debug for Futex {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Futex").finish_non_exhaustive()
    }
}

/// A wake-up that has been made already.
#[derive(Debug)]
pub struct Wake(());

/// Callers drop it by name, as they do the real one.
impl Drop for Wake {
    fn drop(&mut self) {}
}
