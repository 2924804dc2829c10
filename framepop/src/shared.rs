//! The little state that threads share: atomic where the target can be, and otherwise confined to
//! one thread by its type.

#[cfg(not(target_has_atomic = "ptr"))]
pub(crate) use alloc::rc::Rc as Shared;
#[cfg(target_has_atomic = "ptr")]
pub(crate) use alloc::sync::Arc as Shared;
#[cfg(target_has_atomic = "ptr")]
use core::sync::atomic::{AtomicUsize as Word, Ordering::Relaxed};

#[cfg(not(target_has_atomic = "ptr"))]
type Word = core::cell::Cell<usize>;

/// A set of bits. Every access is relaxed, with no partner: the bits publish nothing else.
#[derive(Debug, Default)]
pub(crate) struct Bits(Word);

impl Bits {
    pub(crate) const fn new() -> Self {
        Self(Word::new(0))
    }
}

#[cfg(target_has_atomic = "ptr")]
impl Bits {
    #[inline]
    pub(crate) fn get(&self) -> usize {
        self.0.load(Relaxed)
    }

    /// Returns the bits as they were.
    pub(crate) fn insert(&self, bits: usize) -> usize {
        self.0.fetch_or(bits, Relaxed)
    }

    pub(crate) fn remove(&self, bits: usize) {
        self.0.fetch_and(!bits, Relaxed);
    }
}

#[cfg(not(target_has_atomic = "ptr"))]
impl Bits {
    #[inline]
    pub(crate) fn get(&self) -> usize {
        self.0.get()
    }

    pub(crate) fn insert(&self, bits: usize) -> usize {
        self.0.replace(self.get() | bits)
    }

    pub(crate) fn remove(&self, bits: usize) {
        self.0.set(self.get() & !bits);
    }
}
