//! A list of reusable objects that no stalled thread can block.
//!
//! The list only grows, and a flag on each entry says whether it is taken. Since no entry moves or
//! is freed before the pool is, there is no ABA problem and nothing to reclaim.

use alloc::boxed::Box;
use core::marker::PhantomData;
use core::ops::Deref;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use core::{iter, ptr};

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

    /// Adds an entry that the caller has taken. Allocates.
    pub(super) fn add(&self, value: V) -> &Entry<V> {
        let entry = Box::into_raw(Box::new(Entry {
            value,
            taken: AtomicBool::new(true),
            older: ptr::null_mut(),
            older_witness: Witness::new(),
        }));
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
        unsafe { &*entry }
    }

    /// Every entry, taken or not.
    pub(super) fn iter(&self) -> impl Iterator<Item = &Entry<V>> {
        // Acquire, with `add`.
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
            // SAFETY: the entry came from `Box::into_raw`, and nothing borrows the pool any more.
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
