//! The generic locks over the current thread, under `parking_lot`'s names.

use std::num::NonZeroUsize;

use lock_api::GetThreadId;

use super::runtime::CurrentThread;
use crate::generic;
use crate::sync::os_thread;

/// A mutex whose waiters count as stopped, and are never parked holding it.
///
/// It finds the caller as [`CurrentThread`] does. The guarantees are those of
/// [`generic::RawMutex`], and the methods are those of [`lock_api::Mutex`].
pub type Mutex<T> = lock_api::Mutex<RawMutex, T>;
/// The lock inside a [`Mutex`], for a runtime that is built on `lock_api`'s types.
pub type RawMutex = generic::RawMutex<CurrentThread>;
/// Access to a [`Mutex`]'s value.
///
/// A task must drop it before an `.await`:
///
/// ```
/// # fn spawn(_: impl Future + Send) {}
/// # static COUNT: backpatch_lock::Mutex<u32> = backpatch_lock::Mutex::new(0);
/// spawn(async {
///     *COUNT.lock() += 1;
///     std::future::ready(()).await;
/// });
/// ```
///
/// Otherwise the next task to lock would block the worker that the holder needs. So no guard is `Send`,
/// unless the `send_guard` feature is on:
///
#[cfg_attr(not(feature = "send_guard"), doc = "```compile_fail")]
#[cfg_attr(feature = "send_guard", doc = "```")]
/// # fn spawn(_: impl Future + Send) {}
/// # static COUNT: backpatch_lock::Mutex<u32> = backpatch_lock::Mutex::new(0);
/// spawn(async {
///     let mut count = COUNT.lock();
///     std::future::ready(()).await;
///     *count += 1;
/// });
/// ```
pub type MutexGuard<'a, T> = lock_api::MutexGuard<'a, RawMutex, T>;
/// Access to a part of a [`Mutex`]'s value.
pub type MappedMutexGuard<'a, T> = lock_api::MappedMutexGuard<'a, RawMutex, T>;

/// A reader-writer lock whose waiters count as stopped, and are never parked holding it.
///
/// It finds the caller as [`CurrentThread`] does. The guarantees are those of
/// [`generic::RawRwLock`], and the methods are those of [`lock_api::RwLock`].
pub type RwLock<T> = lock_api::RwLock<RawRwLock, T>;
/// The lock inside an [`RwLock`], for a runtime that is built on `lock_api`'s types.
pub type RawRwLock = generic::RawRwLock<CurrentThread>;
/// Shared access to an [`RwLock`]'s value.
pub type RwLockReadGuard<'a, T> = lock_api::RwLockReadGuard<'a, RawRwLock, T>;
/// Shared access to an [`RwLock`]'s value, which can become exclusive.
pub type RwLockUpgradableReadGuard<'a, T> = lock_api::RwLockUpgradableReadGuard<'a, RawRwLock, T>;
/// Exclusive access to an [`RwLock`]'s value.
pub type RwLockWriteGuard<'a, T> = lock_api::RwLockWriteGuard<'a, RawRwLock, T>;
/// Shared access to a part of an [`RwLock`]'s value.
pub type MappedRwLockReadGuard<'a, T> = lock_api::MappedRwLockReadGuard<'a, RawRwLock, T>;
/// Exclusive access to a part of an [`RwLock`]'s value.
pub type MappedRwLockWriteGuard<'a, T> = lock_api::MappedRwLockWriteGuard<'a, RawRwLock, T>;

/// A [`Mutex`] that the OS thread which holds it may take again. It gives only shared access.
pub type ReentrantMutex<T> = lock_api::ReentrantMutex<RawMutex, RawThreadId, T>;
/// Access to a [`ReentrantMutex`]'s value.
pub type ReentrantMutexGuard<'a, T> = lock_api::ReentrantMutexGuard<'a, RawMutex, RawThreadId, T>;
/// Access to a part of a [`ReentrantMutex`]'s value.
pub type MappedReentrantMutexGuard<'a, T> =
    lock_api::MappedReentrantMutexGuard<'a, RawMutex, RawThreadId, T>;

/// A cell whose waiters count as stopped. See [`generic::OnceLock`] and [`CurrentThread`].
pub type OnceLock<T> = generic::OnceLock<CurrentThread, T>;

/// How a [`ReentrantMutex`] tells OS threads apart.
#[derive(Debug)]
pub struct RawThreadId;

// SAFETY: no number is given out twice.
unsafe impl GetThreadId for RawThreadId {
    const INIT: Self = Self;

    #[inline]
    fn nonzero_thread_id(&self) -> NonZeroUsize {
        NonZeroUsize::new(os_thread::own()).expect("threads are numbered from one")
    }
}
