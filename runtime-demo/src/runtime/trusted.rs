//! Cells whose contents compiled code and `unsafe` blocks rely on.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicPtr, AtomicU32, AtomicUsize};

use super::Entry;

/// Anyone may read it. A write must keep the promise that its field's documentation makes.
#[derive(Default)]
#[repr(transparent)]
pub struct Trusted<T>(T);

impl<T> Trusted<T> {
    pub(super) fn new(cell: T) -> Self {
        Self(cell)
    }

    /// # Safety
    ///
    /// Whatever is written through the result keeps the field's promise.
    #[inline(always)]
    pub unsafe fn cell(&self) -> &T {
        &self.0
    }
}

impl Trusted<AtomicUsize> {
    #[inline(always)]
    pub fn load(&self) -> usize {
        self.0.load(Relaxed)
    }
}

impl Trusted<AtomicU32> {
    #[inline(always)]
    pub fn load(&self) -> u32 {
        self.0.load(Relaxed)
    }
}

impl<T> Trusted<AtomicPtr<T>> {
    #[inline(always)]
    pub fn load(&self) -> *mut T {
        self.0.load(Relaxed)
    }
}

impl Trusted<backpatch_lock::Slot<Entry>> {
    #[inline(always)]
    pub fn load(&self) -> Entry {
        self.0.load()
    }
}
