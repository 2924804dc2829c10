//! The mutex.

use std::fmt;
use std::marker::PhantomData;
use std::time::{Duration, Instant};

use lock_api::RawMutex as _;

use super::runtime::Runtime;
use super::word::{GuardMarker, Word};
use crate::sync::{after, at};
use crate::waiting::Access;

/// A mutex whose waiters count as stopped in the runtime `R`. See [`RawMutex`].
pub type Mutex<R, T> = lock_api::Mutex<RawMutex<R>, T>;

/// The lock inside a [`Mutex`], for use with [`lock_api`].
///
/// A waiter counts as stopped, and is never parked holding the lock. So every acquire that may wait
/// is a safepoint, and a timeout does not cut a park short. `try_lock` and unlocking are not.
///
/// Waiting is bounded, though `try_lock` takes a free lock whoever waits. The lock is never handed
/// over: after `unlock_fair`, newcomers stand back for the first sleeper. A panic does not poison it.
/// Any thread may unlock it, though a guard is `Send` only with the `send_guard` feature.
///
/// If the runtime panics in `lock`, the message is printed and the process aborts: `lock_api` may
/// be locking for a guard that is still alive, in `unlocked`. The timed acquires unwind.
///
/// It is four bytes, and unlocked when they are zero. Nothing here is safe in a signal handler.
#[repr(transparent)]
pub struct RawMutex<R>(Word, PhantomData<fn() -> R>);

impl<R> RawMutex<R> {
    /// Makes the lock free in a forked child, whoever held it or slept on it in the parent.
    /// Zeroing it does the same.
    ///
    /// # Safety
    ///
    /// No thread of this process holds the lock or waits for it. A thread that the fork lost may
    /// have left the data half changed.
    pub unsafe fn reset_after_fork(&self) {
        self.0.reset();
    }

    pub(crate) fn word(&self) -> &Word {
        &self.0
    }
}

// SAFETY: `WRITER` is set only by a compare-and-swap from a state without it.
unsafe impl<R: Runtime> lock_api::RawMutex for RawMutex<R> {
    const INIT: Self = Self(Word::new(), PhantomData);

    type GuardMarker = GuardMarker;

    #[inline]
    #[track_caller]
    fn lock(&self) {
        self.0.lock::<R>(Access::Write);
    }

    #[inline]
    fn try_lock(&self) -> bool {
        self.0.take(Access::Write, true)
    }

    #[inline]
    unsafe fn unlock(&self) {
        self.0.unlock(Access::Write);
    }

    #[inline]
    fn is_locked(&self) -> bool {
        self.0.is_held_exclusively()
    }
}

// SAFETY: as above.
unsafe impl<R: Runtime> lock_api::RawMutexTimed for RawMutex<R> {
    type Duration = Duration;
    type Instant = Instant;

    #[inline]
    #[track_caller]
    fn try_lock_for(&self, timeout: Duration) -> bool {
        self.0.acquire::<R>(Access::Write, || after(timeout))
    }

    #[inline]
    #[track_caller]
    fn try_lock_until(&self, deadline: Instant) -> bool {
        self.0.acquire::<R>(Access::Write, || at(deadline))
    }
}

// SAFETY: as above.
unsafe impl<R: Runtime> lock_api::RawMutexFair for RawMutex<R> {
    #[inline]
    unsafe fn unlock_fair(&self) {
        self.0.unlock_fair(Access::Write);
    }

    #[inline]
    #[track_caller]
    unsafe fn bump(&self) {
        self.0.bump::<R>(Access::Write);
    }
}

impl<R: Runtime> fmt::Debug for RawMutex<R> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("RawMutex")
            .field("is_locked", &self.is_locked())
            .field("is_queued", &self.0.is_queued())
            .finish()
    }
}
