//! The reader-writer lock.

use std::fmt;
use std::marker::PhantomData;
use std::time::{Duration, Instant};

use lock_api::RawRwLock as _;

use super::runtime::Runtime;
use super::word::{GuardMarker, Word};
use crate::sync::{Deadline, after, at};
use crate::waiting::Access;

/// A reader-writer lock whose waiters count as stopped in the runtime `R`. See [`RawRwLock`].
pub type RwLock<R, T> = lock_api::RwLock<RawRwLock<R>, T>;

/// The lock inside an [`RwLock`], for use with [`lock_api`].
///
/// What is said of [`RawMutex`](super::RawMutex) holds here too. Readers and writers are served in
/// order of arrival, and new readers stand back for a waiting writer, until the readers ahead of it
/// have stopped leaving. So a second `read` on one thread can take half a second or more. `read_recursive`
/// never stands back, and nor does a `try_` acquire or a caller that
/// [keeps others parked](Runtime::may_keep_others_parked).
///
/// An upgrade that has to wait is a safepoint, at which the thread still has its upgradable read.
/// Downgrading is not one. The lock has room for 2<sup>29</sup> - 1 readers.
#[repr(transparent)]
pub struct RawRwLock<R>(Word, PhantomData<fn() -> R>);

impl<R> RawRwLock<R> {
    /// As [`RawMutex::reset_after_fork`](super::RawMutex::reset_after_fork).
    ///
    /// # Safety
    ///
    /// The same.
    pub unsafe fn reset_after_fork(&self) {
        self.0.reset();
    }

    #[cfg(feature = "suspend-point")]
    pub(crate) fn word(&self) -> &Word {
        &self.0
    }
}

// SAFETY: each access is added only by a compare-and-swap from a state that does not conflict with it.
unsafe impl<R: Runtime> lock_api::RawRwLock for RawRwLock<R> {
    const INIT: Self = Self(Word::new(), PhantomData);

    type GuardMarker = GuardMarker;

    #[inline]
    #[track_caller]
    fn lock_shared(&self) {
        self.0.lock::<R>(Access::Read);
    }

    #[inline]
    #[track_caller]
    fn try_lock_shared(&self) -> bool {
        self.0.take(Access::Read, true)
    }

    #[inline]
    unsafe fn unlock_shared(&self) {
        self.0.unlock(Access::Read);
    }

    #[inline]
    #[track_caller]
    fn lock_exclusive(&self) {
        self.0.lock::<R>(Access::Write);
    }

    #[inline]
    fn try_lock_exclusive(&self) -> bool {
        self.0.take(Access::Write, true)
    }

    #[inline]
    unsafe fn unlock_exclusive(&self) {
        self.0.unlock(Access::Write);
    }

    #[inline]
    fn is_locked(&self) -> bool {
        self.0.is_held()
    }

    #[inline]
    fn is_locked_exclusive(&self) -> bool {
        self.0.is_held_exclusively()
    }
}

// SAFETY: as above.
unsafe impl<R: Runtime> lock_api::RawRwLockTimed for RawRwLock<R> {
    type Duration = Duration;
    type Instant = Instant;

    #[inline]
    #[track_caller]
    fn try_lock_shared_for(&self, timeout: Duration) -> bool {
        self.0.acquire::<R>(Access::Read, || after(timeout))
    }

    #[inline]
    #[track_caller]
    fn try_lock_shared_until(&self, deadline: Instant) -> bool {
        self.0.acquire::<R>(Access::Read, || at(deadline))
    }

    #[inline]
    #[track_caller]
    fn try_lock_exclusive_for(&self, timeout: Duration) -> bool {
        self.0.acquire::<R>(Access::Write, || after(timeout))
    }

    #[inline]
    #[track_caller]
    fn try_lock_exclusive_until(&self, deadline: Instant) -> bool {
        self.0.acquire::<R>(Access::Write, || at(deadline))
    }
}

// SAFETY: as above.
unsafe impl<R: Runtime> lock_api::RawRwLockRecursive for RawRwLock<R> {
    #[inline]
    #[track_caller]
    fn lock_shared_recursive(&self) {
        self.0.acquire::<R>(Access::ReadAgain, || Deadline::after(Duration::MAX));
    }

    #[inline]
    #[track_caller]
    fn try_lock_shared_recursive(&self) -> bool {
        self.0.take(Access::ReadAgain, true)
    }
}

// SAFETY: as above.
unsafe impl<R: Runtime> lock_api::RawRwLockRecursiveTimed for RawRwLock<R> {
    #[inline]
    #[track_caller]
    fn try_lock_shared_recursive_for(&self, timeout: Duration) -> bool {
        self.0.acquire::<R>(Access::ReadAgain, || after(timeout))
    }

    #[inline]
    #[track_caller]
    fn try_lock_shared_recursive_until(&self, deadline: Instant) -> bool {
        self.0.acquire::<R>(Access::ReadAgain, || at(deadline))
    }
}

// SAFETY: as above.
unsafe impl<R: Runtime> lock_api::RawRwLockUpgrade for RawRwLock<R> {
    #[inline]
    #[track_caller]
    fn lock_upgradable(&self) {
        self.0.lock::<R>(Access::Upgradable);
    }

    #[inline]
    fn try_lock_upgradable(&self) -> bool {
        self.0.take(Access::Upgradable, true)
    }

    #[inline]
    unsafe fn unlock_upgradable(&self) {
        self.0.unlock(Access::Upgradable);
    }

    #[inline]
    #[track_caller]
    unsafe fn upgrade(&self) {
        self.0.acquire::<R>(Access::Upgrade, || Deadline::after(Duration::MAX));
    }

    #[inline]
    unsafe fn try_upgrade(&self) -> bool {
        self.0.take(Access::Upgrade, true)
    }
}

// SAFETY: as above.
unsafe impl<R: Runtime> lock_api::RawRwLockUpgradeTimed for RawRwLock<R> {
    #[inline]
    #[track_caller]
    fn try_lock_upgradable_for(&self, timeout: Duration) -> bool {
        self.0.acquire::<R>(Access::Upgradable, || after(timeout))
    }

    #[inline]
    #[track_caller]
    fn try_lock_upgradable_until(&self, deadline: Instant) -> bool {
        self.0.acquire::<R>(Access::Upgradable, || at(deadline))
    }

    #[inline]
    #[track_caller]
    unsafe fn try_upgrade_for(&self, timeout: Duration) -> bool {
        self.0.acquire::<R>(Access::Upgrade, || after(timeout))
    }

    #[inline]
    #[track_caller]
    unsafe fn try_upgrade_until(&self, deadline: Instant) -> bool {
        self.0.acquire::<R>(Access::Upgrade, || at(deadline))
    }
}

// SAFETY: a downgrade never leaves the word without the caller's access, so no writer comes between.
unsafe impl<R: Runtime> lock_api::RawRwLockDowngrade for RawRwLock<R> {
    #[inline]
    unsafe fn downgrade(&self) {
        self.0.downgrade(Access::Read);
    }
}

// SAFETY: as above.
unsafe impl<R: Runtime> lock_api::RawRwLockUpgradeDowngrade for RawRwLock<R> {
    #[inline]
    #[track_caller]
    unsafe fn downgrade_upgradable(&self) {
        self.0.forgo_upgrade();
    }

    #[inline]
    unsafe fn downgrade_to_upgradable(&self) {
        self.0.downgrade(Access::Upgradable);
    }
}

// SAFETY: as above.
unsafe impl<R: Runtime> lock_api::RawRwLockFair for RawRwLock<R> {
    #[inline]
    unsafe fn unlock_shared_fair(&self) {
        self.0.unlock_fair(Access::Read);
    }

    #[inline]
    #[track_caller]
    unsafe fn bump_shared(&self) {
        self.0.bump::<R>(Access::Read);
    }

    #[inline]
    unsafe fn unlock_exclusive_fair(&self) {
        self.0.unlock_fair(Access::Write);
    }

    #[inline]
    #[track_caller]
    unsafe fn bump_exclusive(&self) {
        self.0.bump::<R>(Access::Write);
    }
}

// SAFETY: as above.
unsafe impl<R: Runtime> lock_api::RawRwLockUpgradeFair for RawRwLock<R> {
    #[inline]
    unsafe fn unlock_upgradable_fair(&self) {
        self.0.unlock_fair(Access::Upgradable);
    }

    #[inline]
    #[track_caller]
    unsafe fn bump_upgradable(&self) {
        self.0.bump::<R>(Access::Upgradable);
    }
}

impl<R: Runtime> fmt::Debug for RawRwLock<R> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("RawRwLock")
            .field("is_locked", &self.is_locked())
            .field("is_locked_exclusive", &self.is_locked_exclusive())
            .field("is_queued", &self.0.is_queued())
            .finish()
    }
}
