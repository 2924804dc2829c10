//! A list of a world's threads that a signal handler can walk.
//!
//! It is changed under the registry's lock, and walked without. A node that has been taken out still leads
//! on to the rest, and must stay allocated until the directory [is idle](Directory::is_idle).

use std::mem::ManuallyDrop;
use std::ptr::{self, NonNull};
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};

use super::{Header, Remote};
use crate::sync::{AtomicPtr, AtomicU32, finally};

/// A node's neighbours. The directory's own are its first and its last.
pub(super) struct Listing {
    next: AtomicPtr<Header>,
    /// Relaxed: it is used only under the lock.
    previous: std::sync::atomic::AtomicPtr<Header>,
}

impl Listing {
    pub(super) fn new() -> Self {
        Self { next: AtomicPtr::new(ptr::null_mut()), previous: Default::default() }
    }
}

pub(crate) struct Directory {
    ends: Listing,
    walkers: AtomicU32,
}

impl Directory {
    pub(crate) fn new() -> Self {
        Self { ends: Listing::new(), walkers: AtomicU32::new(0) }
    }

    /// # Safety
    ///
    /// `node` is null, or stays allocated while the result is used.
    unsafe fn listing(&self, node: *mut Header) -> &Listing {
        // SAFETY: the caller's promise.
        unsafe { node.as_ref() }.map_or(&self.ends, |header| &header.listing)
    }

    /// # Safety
    ///
    /// The caller has the lock. `thread` is new, and is kept as the top of this file says.
    pub(crate) unsafe fn add(&self, thread: &Remote) {
        let (node, last) = (thread.node().as_ptr(), self.ends.previous.load(Relaxed));
        thread.header().listing.previous.store(last, Relaxed);
        self.ends.previous.store(node, Relaxed);
        // SAFETY: it is listed. Release pairs with `for_each`, which then sees a whole node.
        unsafe { self.listing(last) }.next.store(node, Release);
    }

    /// # Safety
    ///
    /// The caller has the lock, and `thread` is listed.
    pub(crate) unsafe fn remove(&self, thread: &Remote) {
        let own = &thread.header().listing;
        let (previous, next) = (own.previous.load(Relaxed), own.next.load(Relaxed));
        // SAFETY: its neighbours are listed. Release as in `add`.
        unsafe {
            self.listing(previous).next.store(next, Release);
            self.listing(next).previous.store(previous, Relaxed);
        }
    }

    /// Whether no walker can reach a node that has been taken out.
    pub(crate) fn is_idle(&self) -> bool {
        // Acquire pairs with the end of a walk, and Release with the start of a later one.
        self.walkers.fetch_add(0, AcqRel) == 0
    }

    /// Forgets the walkers that a fork has lost.
    #[cfg(unix)]
    pub(crate) fn forget_walkers(&self) {
        self.walkers.store(0, Relaxed);
    }

    /// Calls `f` on each thread, oldest first.
    pub(crate) fn for_each(&self, mut f: impl FnMut(&Remote)) {
        // Acquire pairs with `is_idle`, and the loads with `add` and `remove`.
        self.walkers.fetch_add(1, Acquire);
        // Release pairs with `is_idle`.
        let _done = finally(|| _ = self.walkers.fetch_sub(1, Release));
        let mut at = ptr::null_mut();
        // SAFETY: no node that was listed since we were counted is freed, and this is never dropped.
        while let Some(node) = NonNull::new(unsafe { self.listing(at) }.next.load(Acquire)) {
            // SAFETY: the same.
            f(&ManuallyDrop::new(unsafe { Remote::from_node(node) }));
            at = node.as_ptr();
        }
    }
}
