//! The generic locks over the current thread.
//!
//! `lock_api`'s two are wrapped, so that a panic in a plain acquire unwinds. That of a raw lock must not.

use std::fmt;
use std::ops::{Deref, DerefMut};

use super::runtime::CurrentThread;
use crate::generic::{self, endlessly};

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

/// A mutex whose waiters count as stopped, and are never parked holding it.
///
/// It finds the caller as [`CurrentThread`] does. The guarantees are those of
/// [`generic::RawMutex`], and the other methods are `lock_api`'s.
#[derive(Default)]
#[repr(transparent)]
pub struct Mutex<T: ?Sized>(lock_api::Mutex<RawMutex, T>);

impl<T: ?Sized> Mutex<T> {
    /// Takes the lock, waiting for it in preemptive mode. A safepoint.
    #[inline]
    pub fn lock(&self) -> MutexGuard<'_, T> {
        endlessly(|timeout| self.0.try_lock_for(timeout))
    }
}

/// A reader-writer lock whose waiters count as stopped, and are never parked holding it.
///
/// It finds the caller as [`CurrentThread`] does. The guarantees are those of
/// [`generic::RawRwLock`], and the other methods are `lock_api`'s.
#[derive(Default)]
#[repr(transparent)]
pub struct RwLock<T: ?Sized>(lock_api::RwLock<RawRwLock, T>);

impl<T: ?Sized> RwLock<T> {
    /// Takes the lock for reading, after any writer that waits for it. A safepoint.
    #[inline]
    pub fn read(&self) -> RwLockReadGuard<'_, T> {
        endlessly(|timeout| self.0.try_read_for(timeout))
    }

    /// As [`read`](Self::read), for the one reader that may upgrade.
    #[inline]
    pub fn upgradable_read(&self) -> RwLockUpgradableReadGuard<'_, T> {
        endlessly(|timeout| self.0.try_upgradable_read_for(timeout))
    }

    /// Takes the lock for writing. A safepoint.
    #[inline]
    pub fn write(&self) -> RwLockWriteGuard<'_, T> {
        endlessly(|timeout| self.0.try_write_for(timeout))
    }
}

macro_rules! wrap {
    ($lock:ident, $raw:ty) => {
        impl<T> $lock<T> {
            /// Makes a lock that is free.
            #[inline]
            pub const fn new(value: T) -> Self {
                Self(lock_api::$lock::new(value))
            }

            /// Consumes the lock and returns its value.
            #[inline]
            pub fn into_inner(self) -> T {
                self.0.into_inner()
            }
        }

        impl<T> From<T> for $lock<T> {
            fn from(value: T) -> Self {
                Self::new(value)
            }
        }

        impl<T: ?Sized> Deref for $lock<T> {
            type Target = lock_api::$lock<$raw, T>;

            #[inline]
            fn deref(&self) -> &Self::Target {
                &self.0
            }
        }

        impl<T: ?Sized> DerefMut for $lock<T> {
            #[inline]
            fn deref_mut(&mut self) -> &mut Self::Target {
                &mut self.0
            }
        }

        impl<T: ?Sized + fmt::Debug> fmt::Debug for $lock<T> {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                self.0.fmt(f)
            }
        }
    };
}

wrap!(Mutex, RawMutex);
wrap!(RwLock, RawRwLock);
