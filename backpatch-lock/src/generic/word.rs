//! The word of a reader-writer lock. A mutex is one that has only writers.

use std::panic::Location;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::time::Duration;

use super::runtime::Runtime;
use super::unwinding::AbortOnUnwind;
use crate::sync::{AtomicU32, Backoff, Deadline};
use crate::waiting::queue::key_of;
use crate::waiting::{self, Access, Caller, LockWord, QUEUED, READER, READERS, UPGRADABLE, WRITER};

/// As in `parking_lot`, a guard stays on its thread, and so cannot be kept across an `.await` in a
/// task that may move.
#[cfg(not(feature = "send_guard"))]
pub(crate) type GuardMarker = lock_api::GuardNoSend;
#[cfg(feature = "send_guard")]
pub(crate) type GuardMarker = lock_api::GuardSend;

/// | Bits         | Meaning                                                              |
/// | ------------ | -------------------------------------------------------------------- |
/// | none         | Free.                                                                |
/// | `WRITER`     | Held exclusively. Never with the next two.                           |
/// | `UPGRADABLE` | Held by the one reader that may upgrade.                             |
/// | `READERS`    | How many other readers hold it.                                      |
/// | `QUEUED`     | With any of those: newcomers queue, and a release settles the queue. |
///
/// Every change but `reset` is a read-modify-write. Taking is `Acquire`, and pairs with the
/// `Release` of giving up.
#[repr(transparent)]
pub(crate) struct Word(AtomicU32);

impl Word {
    pub(crate) const fn new() -> Self {
        Self(AtomicU32::new(0))
    }

    /// Takes the lock if that needs no wait. Unless it `may_pass`, not ahead of a queue.
    #[inline]
    #[track_caller]
    pub(crate) fn take(&self, access: Access, may_pass: bool) -> bool {
        let guess = match access {
            Access::Write => 0,
            Access::Upgrade => UPGRADABLE,
            _ => self.0.load(Relaxed),
        };
        let Some(taken) = Self::taken(guess, access, may_pass) else { return false };
        self.0.compare_exchange_weak(guess, taken, Acquire, Relaxed).is_ok()
            || self.take_slow(access, may_pass)
    }

    #[cold]
    #[track_caller]
    fn take_slow(&self, access: Access, may_pass: bool) -> bool {
        let mut backoff = Backoff::new();
        loop {
            let state = self.0.load(Relaxed);
            let Some(taken) = Self::taken(state, access, may_pass) else { return false };
            if self.0.compare_exchange(state, taken, Acquire, Relaxed).is_ok() {
                return true;
            }
            backoff.lose();
        }
    }

    #[inline]
    #[track_caller]
    fn taken(state: u32, access: Access, may_pass: bool) -> Option<u32> {
        if access.is_blocked_by(state) || state & QUEUED != 0 && !may_pass && !access.is_by_holder()
        {
            return None;
        }
        let given_up = if access == Access::Upgrade { UPGRADABLE } else { 0 };
        let taken = (state - given_up).checked_add(access.bit());
        Some(taken.expect("a lock has too many readers: drop read guards, and do not forget them"))
    }

    /// Takes the lock, unless the deadline comes first. That is lazy, so that an uncontended
    /// acquire does not make one.
    #[inline]
    #[track_caller]
    pub(crate) fn acquire<R: Runtime>(
        &self,
        access: Access,
        deadline: impl FnOnce() -> Deadline,
    ) -> bool {
        #[cold]
        #[track_caller]
        fn slow<R: Runtime>(word: &Word, access: Access, deadline: Deadline) -> bool {
            word.wait_for(access, &R::caller(Location::caller()), &deadline)
        }
        self.take(access, false) || slow::<R>(self, access, deadline())
    }

    /// Takes the lock, perhaps for a guard that is still alive.
    #[inline]
    #[track_caller]
    pub(crate) fn lock<R: Runtime>(&self, access: Access) {
        let abort = AbortOnUnwind;
        self.acquire::<R>(access, || Deadline::after(Duration::MAX));
        abort.disarm();
    }

    pub(crate) fn wait_for(
        &self,
        access: Access,
        caller: &dyn Caller,
        deadline: &Deadline,
    ) -> bool {
        let attempt = |may_pass| self.take(access, may_pass);
        let check =
            || if deadline.has_passed() { Err(()) } else { Ok(Deadline::after(Duration::MAX)) };
        waiting::acquire(self, access, caller, deadline, &attempt, &check).is_ok() || attempt(true)
    }

    /// Takes the lock, waiting as `caller`.
    pub(crate) fn lock_as(&self, access: Access, caller: &dyn Caller) {
        if !self.take(access, false) {
            self.wait_for(access, caller, &Deadline::after(Duration::MAX));
        }
    }

    /// Gives up `held`, which the caller has.
    #[inline]
    pub(crate) fn unlock(&self, held: Access) {
        self.release(held.bit(), 0);
    }

    /// The same, after which newcomers stand back for the first waiter.
    #[inline]
    pub(crate) fn unlock_fair(&self, held: Access) {
        if self.is_queued() {
            waiting::favour_first(self);
        }
        self.unlock(held);
    }

    /// Lets a waiter in, if one is asleep, and takes `held` again.
    #[inline]
    #[track_caller]
    pub(crate) fn bump<R: Runtime>(&self, held: Access) {
        if self.is_queued() {
            self.unlock_fair(held);
            self.lock::<R>(held);
        }
    }

    /// From `Write`, which the caller has, to a kind of read.
    #[inline]
    pub(crate) fn downgrade(&self, kept: Access) {
        self.release(WRITER, kept.bit());
    }

    /// From `Upgradable`, which the caller has, to a plain read, of which there may be too many.
    #[track_caller]
    pub(crate) fn forgo_upgrade(&self) {
        self.take(Access::ReadAgain, true);
        self.unlock(Access::Upgradable);
    }

    /// Gives up `held`, which the caller has, for `kept`, which is less. Each is one bit, or none.
    #[inline]
    fn release(&self, held: u32, kept: u32) {
        let state = self.0.fetch_add(kept.wrapping_sub(held), Release);
        // Nobody waits for any reader but the last.
        if state & QUEUED != 0 && (held != READER || state & READERS == READER) {
            waiting::released(key_of(self));
        }
    }

    #[inline]
    pub(crate) fn is_held(&self) -> bool {
        self.state() & !QUEUED != 0
    }

    #[inline]
    pub(crate) fn is_held_exclusively(&self) -> bool {
        self.state() & WRITER != 0
    }

    pub(crate) fn is_queued(&self) -> bool {
        self.state() & QUEUED != 0
    }

    /// Frees it, whatever it was. For a forked child.
    pub(crate) fn reset(&self) {
        self.0.store(0, Relaxed);
    }
}

impl LockWord for Word {
    #[inline]
    fn state(&self) -> u32 {
        self.0.load(Relaxed)
    }

    fn mark(&self) -> u32 {
        self.0.fetch_or(QUEUED, Relaxed)
    }

    fn unmark(&self) {
        self.0.fetch_and(!QUEUED, Relaxed);
    }
}
