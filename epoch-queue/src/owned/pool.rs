//! A list of reusable objects that no stalled thread can block.
//!
//! The list only grows, and a flag on each entry says whether it is taken. Since no entry moves or
//! is freed before the pool is, there is no ABA problem and nothing to reclaim.

use alloc::alloc::{Layout, alloc};
use alloc::boxed::Box;
use core::marker::PhantomData;
use core::ops::Deref;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use core::{iter, ptr};

use super::ReserveError;
use crate::sync::{AtomicBool, AtomicPtr, Witness};

pub(super) struct Pool<V> {
    newest: AtomicPtr<Entry<V>>,
    entries: PhantomData<Box<Entry<V>>>,
}

pub(super) struct Entry<V> {
    value: V,
    taken: AtomicBool,
    /// Never changes once the entry is in the list.
    older: *mut Entry<V>,
    older_witness: Witness,
}

impl<V> Pool<V> {
    pub(super) fn new() -> Self {
        Self { newest: AtomicPtr::new(ptr::null_mut()), entries: PhantomData }
    }

    /// Takes a free entry, or allocates one that holds `new()`.
    pub(super) fn take_or_add(&self, new: impl FnOnce() -> V) -> Result<&Entry<V>, ReserveError> {
        if let Some(entry) = self.free().find(|entry| entry.try_take()) {
            return Ok(entry);
        }
        // SAFETY: an entry is never zero-sized. `Box::new` would abort if this failed.
        let entry = unsafe { alloc(Layout::new::<Entry<V>>()) }.cast::<Entry<V>>();
        if entry.is_null() {
            return Err(ReserveError::OutOfMemory);
        }
        let (taken, older_witness) = (AtomicBool::new(true), Witness::new());
        // SAFETY: the memory is new, and has an entry's layout.
        unsafe {
            entry.write(Entry { value: new(), taken, older: ptr::null_mut(), older_witness })
        };
        // Release, with `iter`: publishes the entry. Later updates continue the release sequence.
        let _ = self.newest.fetch_update(Release, Relaxed, |older| {
            // SAFETY: nobody else can reach the entry until the update succeeds.
            unsafe {
                (*entry).older_witness.write();
                (*entry).older = older;
            }
            Some(entry)
        });
        // SAFETY: entries live as long as the pool.
        Ok(unsafe { &*entry })
    }

    /// Every entry, taken or not.
    pub(super) fn iter(&self) -> impl Iterator<Item = &Entry<V>> {
        // Acquire, with `take_or_add`.
        let mut next = self.newest.load(Acquire);
        iter::from_fn(move || {
            // SAFETY: entries live as long as the pool.
            let entry = unsafe { next.as_ref() }?;
            entry.older_witness.read();
            next = entry.older;
            Some(entry)
        })
    }

    /// The entries that looked free. Another thread may take one first.
    pub(super) fn free(&self) -> impl Iterator<Item = &Entry<V>> {
        self.iter().filter(|entry| !entry.taken.load(Relaxed))
    }
}

impl<V> Drop for Pool<V> {
    fn drop(&mut self) {
        let mut next = self.newest.load(Relaxed);
        while !next.is_null() {
            // SAFETY: the entry was allocated as a `Box` is, and nothing borrows the pool any more.
            next = unsafe { Box::from_raw(next) }.older;
        }
    }
}

impl<V> Entry<V> {
    pub(super) fn try_take(&self) -> bool {
        // Acquire, with `give_back`: the last holder is done with the value.
        !self.taken.swap(true, Acquire)
    }

    pub(super) fn give_back(&self) {
        // Release, with `try_take`.
        self.taken.store(false, Release);
    }
}

impl<V> Deref for Entry<V> {
    type Target = V;

    #[inline]
    fn deref(&self) -> &V {
        &self.value
    }
}
