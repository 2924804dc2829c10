//! The mutex.

use std::fmt;
use std::marker::PhantomData;
use std::time::{Duration, Instant};

use lock_api::{GuardSend, RawMutex as _};

use super::runtime::Runtime;
use super::unwinding::abort_on_unwind;
use super::word::Word;
use crate::sync::{Deadline, after, at};
use crate::waiting::{Access, Caller};

/// A mutex whose waiters count as stopped in the runtime `R`. See [`RawMutex`].
pub type Mutex<R, T> = lock_api::Mutex<RawMutex<R>, T>;

/// The lock inside a [`Mutex`], for use with [`lock_api`].
///
/// A waiter counts as stopped, and is never parked holding the lock. So every acquire that may wait
/// is a safepoint, and a timeout does not cut a park short. `try_lock` and unlocking are not.
///
/// Waiting is bounded, though `try_lock` takes a free lock whoever waits. The lock is never handed
/// over, so there is no `unlock_fair`. A panic does not poison it, and any thread may unlock it.
///
/// If the runtime panics in `lock`, the message is printed and the process aborts: `lock_api` may
/// be locking for a guard that is still alive, in `unlocked`. The timed acquires unwind, and so do
/// those of the `Mutex` and `RwLock` at this crate's root.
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

    /// Takes the lock if it is free and nobody is owed it. Not a safepoint.
    #[inline]
    pub(crate) fn try_lock_in_turn(&self) -> bool {
        self.0.take(Access::Write, false)
    }

    pub(crate) fn lock_as(&self, caller: &dyn Caller) {
        if !self.try_lock_in_turn() {
            self.0.wait_for(Access::Write, caller, &Deadline::never());
        }
    }
}

// SAFETY: `WRITER` is set only by a compare-and-swap from a state without it.
unsafe impl<R: Runtime> lock_api::RawMutex for RawMutex<R> {
    const INIT: Self = Self(Word::new(), PhantomData);

    type GuardMarker = GuardSend;

    #[inline]
    fn lock(&self) {
        abort_on_unwind(|| self.0.acquire::<R>(Access::Write, Deadline::never));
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
    fn try_lock_for(&self, timeout: Duration) -> bool {
        self.0.acquire::<R>(Access::Write, || after(timeout))
    }

    #[inline]
    fn try_lock_until(&self, deadline: Instant) -> bool {
        self.0.acquire::<R>(Access::Write, || at(deadline))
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
