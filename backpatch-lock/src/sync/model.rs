//! Loom's stand-ins for the primitives in `real.rs`.

use std::ops::Deref;
use std::sync::OnceLock;

pub(crate) use loom::cell::UnsafeCell;
use loom::sync::Mutex;
pub(crate) use loom::sync::MutexGuard;
pub(crate) use loom::sync::atomic::{AtomicBool, AtomicPtr, AtomicU64 as AtomicWide, AtomicUsize};
pub(crate) use u64 as Wide;

/// An address would choose a different bucket in each execution.
pub(crate) const BUCKETS: usize = 1;

macro_rules! table {
    (static $name:ident: $ty:ty;) => {
        loom::lazy_static!(static ref $name: $ty = <$ty>::new(););
    };
}
pub(crate) use table;

/// Loom's macro, taking the `const` block that the standard one does.
macro_rules! const_thread_local {
    (static $name:ident: $ty:ty = const $init:block;) => {
        loom::thread_local!(static $name: $ty = $init);
    };
}
pub(crate) use const_thread_local as thread_local;

/// `lock_api` needs a constant, so loom's atomic is made on first use. A model uses each lock once
/// before it shares it. One that drops a lock in place is told of any later use.
pub(crate) struct AtomicU32 {
    first: Option<u32>,
    atomic: OnceLock<loom::sync::atomic::AtomicU32>,
}

impl AtomicU32 {
    pub(crate) const fn new(value: u32) -> Self {
        Self { first: Some(value), atomic: OnceLock::new() }
    }
}

impl Deref for AtomicU32 {
    type Target = loom::sync::atomic::AtomicU32;

    fn deref(&self) -> &Self::Target {
        let first = self.first.expect("a lock's word was used after the lock was dropped");
        self.atomic.get_or_init(|| first.into())
    }
}

impl Drop for AtomicU32 {
    fn drop(&mut self) {
        self.first = None;
    }
}

/// Counts as a write, so that loom reports any two accesses that the lock fails to order.
pub(crate) fn cell_ptr<T: ?Sized>(cell: &UnsafeCell<T>) -> *mut T {
    cell.with_mut(|ptr| ptr)
}

/// Spinning only repeats a load, so the models go straight to sleep.
pub(crate) struct Backoff;

impl Backoff {
    pub(crate) fn new() -> Self {
        Self
    }

    pub(crate) fn delay(&mut self, _may_yield: bool) -> bool {
        false
    }

    pub(crate) fn lose(&mut self) {}
}

pub(crate) fn watch(_has_happened: impl Fn() -> bool) {}

pub(crate) struct PerProcess<T>(Mutex<T>);

impl<T: Default> PerProcess<T> {
    pub(crate) fn new() -> Self {
        Self(Mutex::default())
    }

    pub(crate) fn lock(&self) -> MutexGuard<'_, T> {
        self.0.lock().unwrap()
    }
}
