//! The primitives under the protocol: `core`'s, or loom's when the models run.

#[cfg(not(all(loom, feature = "loom")))]
use core::sync::atomic;
#[cfg(all(loom, feature = "loom"))]
use loom::sync::atomic;

pub(crate) use atomic::{AtomicBool, AtomicU64, AtomicUsize};
#[cfg(feature = "alloc")]
pub(crate) use atomic::{AtomicPtr, AtomicU32, fence};

/// A number that orders nothing, and whose staleness decides no outcome. Not loom's, where it would
/// only multiply the states of a model.
pub(crate) type Hint = core::sync::atomic::AtomicUsize;

/// A pointer that only the consumer uses, which is not loom's for the same reason.
#[cfg(feature = "alloc")]
pub(crate) type Place<T> = core::sync::atomic::AtomicPtr<T>;

/// Defines a function that is `const`, except under loom, whose atomics are made at run time.
macro_rules! const_fn {
    ($(#[$attr:meta])* $vis:vis fn $($rest:tt)*) => {
        #[cfg(not(all(loom, feature = "loom")))]
        $(#[$attr])* $vis const fn $($rest)*
        #[cfg(all(loom, feature = "loom"))]
        $(#[$attr])* $vis fn $($rest)*
    };
}
pub(crate) use const_fn;

/// An array whose every element is a fresh `$element`, for use in a [`const_fn`].
macro_rules! array {
    ($element:expr; $len:expr) => {{
        #[cfg(not(all(loom, feature = "loom")))]
        let array = [const { $element }; $len];
        #[cfg(all(loom, feature = "loom"))]
        let array = core::array::from_fn(|_| $element);
        array
    }};
}
pub(crate) use array;

/// Stands for plain memory nearby, so that loom can see races on it. Empty outside loom.
pub(crate) struct Witness(#[cfg(all(loom, feature = "loom"))] loom::cell::UnsafeCell<()>);

// SAFETY: the cell holds no data.
#[cfg(all(loom, feature = "loom"))]
unsafe impl Sync for Witness {}

impl Witness {
    const_fn! {
        pub(crate) fn new() -> Self {
            Self(#[cfg(all(loom, feature = "loom"))] loom::cell::UnsafeCell::new(()))
        }
    }

    #[inline]
    pub(crate) fn read(&self) {
        #[cfg(all(loom, feature = "loom"))]
        self.0.with(|_| ());
    }

    #[inline]
    pub(crate) fn write(&self) {
        #[cfg(all(loom, feature = "loom"))]
        self.0.with_mut(|_| ());
    }
}

/// A word whose writes the protocol orders with every other access, which loom checks.
pub(crate) struct Plain(core::sync::atomic::AtomicU64, Witness);

impl Plain {
    const_fn! {
        pub(crate) fn new() -> Self {
            Self(core::sync::atomic::AtomicU64::new(0), Witness::new())
        }
    }

    #[inline]
    pub(crate) fn get(&self) -> u64 {
        self.1.read();
        self.0.load(atomic::Ordering::Relaxed)
    }

    #[inline]
    pub(crate) fn set(&self, value: u64) {
        self.1.write();
        self.0.store(value, atomic::Ordering::Relaxed);
    }
}
