//! The locks for `suspend-point`: through its current thread, or through a `Mutator`.

mod locks;
mod mutator;

use suspend_point::current;

use crate::generic::{self, Runtime};

pub use locks::{Mutex, RwLock};
pub use mutator::MutatorExt;

/// The [`Runtime`] that is `suspend-point`'s [current] thread, of whichever world.
///
/// A thread that has no current handle just waits. So a cooperative thread must make its handle
/// current, or its wait holds up every stop.
///
/// An acquire that may wait panics inside `with_state`, and under a `Mutator` that is not lent: use
/// [`MutatorExt`] there. A debug build panics even if the lock is free.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct CurrentThread;

impl Runtime for CurrentThread {
    fn wait_preemptively(wait: &mut dyn FnMut()) {
        current::blocking(wait);
    }

    fn before_parking(hook: &dyn Fn(), f: &mut dyn FnMut()) {
        current::before_parking(hook, f);
    }

    fn may_keep_others_parked() -> bool {
        current::may_keep_others_parked()
    }

    #[inline]
    fn assert_safepoint_allowed() {
        current::assert_safepoint_allowed();
    }
}

/// The lock inside a [`Mutex`], for a runtime that is built on `lock_api`'s types.
pub type RawMutex = generic::RawMutex<CurrentThread>;
/// Access to a [`Mutex`]'s value.
pub type MutexGuard<'a, T> = lock_api::MutexGuard<'a, RawMutex, T>;

/// The lock inside an [`RwLock`], for a runtime that is built on `lock_api`'s types.
pub type RawRwLock = generic::RawRwLock<CurrentThread>;
/// Shared access to an [`RwLock`]'s value.
pub type RwLockReadGuard<'a, T> = lock_api::RwLockReadGuard<'a, RawRwLock, T>;
/// Shared access to an [`RwLock`]'s value, which can become exclusive.
pub type RwLockUpgradableReadGuard<'a, T> = lock_api::RwLockUpgradableReadGuard<'a, RawRwLock, T>;
/// Exclusive access to an [`RwLock`]'s value.
pub type RwLockWriteGuard<'a, T> = lock_api::RwLockWriteGuard<'a, RawRwLock, T>;

/// A cell whose waiters count as stopped. See [`generic::OnceLock`] and [`CurrentThread`].
pub type OnceLock<T> = generic::OnceLock<CurrentThread, T>;
