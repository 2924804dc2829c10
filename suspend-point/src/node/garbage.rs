//! Closures that wait for a grace period, in batches that move between lists without allocating.

use std::mem::{self, MaybeUninit};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::ptr::NonNull;

use super::ThreadId;
use crate::sync::{Link, List, MOST_BATCHES, abort_on_panic};

/// How much garbage a world may have before a thread that adds to it must wait.
#[derive(Clone, Copy, Default)]
pub(crate) enum Limit {
    /// For a caller at a safepoint, whose values may be large.
    #[default]
    Tight,
    /// For an allocator's frees, which come by the million, and must not stand still for each slow thread.
    Loose,
}

impl Limit {
    pub(crate) fn is_passed_by(self, all: [&Batches; 3]) -> bool {
        let (batches, closures) =
            all.iter().fold((0, 0), |sum, it| (sum.0 + it.batches, sum.1 + it.closures));
        match self {
            Self::Tight => batches > MOST_BATCHES || closures > 1 << 14,
            Self::Loose => closures > 1 << 20,
        }
    }
}

/// Room for a pointer and a `Layout`, or a `Vec`.
type Room = MaybeUninit<[usize; 3]>;

/// A closure, which is boxed only if it is large. It leaks unless it is run.
pub(crate) struct Deferred {
    room: Room,
    run: unsafe fn(*mut Room),
}

impl Deferred {
    #[inline]
    pub(crate) fn new<F: FnOnce() + Send + 'static>(f: F) -> Self {
        /// # Safety
        ///
        /// An `F` fits in a `Room`.
        #[inline]
        unsafe fn in_place<F: FnOnce()>(f: F) -> Deferred {
            let mut room = Room::uninit();
            // SAFETY: the caller's promise.
            unsafe { room.as_mut_ptr().cast::<F>().write(f) };
            // SAFETY: `run` calls this once, with that room.
            Deferred { room, run: |room| unsafe { room.cast::<F>().read()() } }
        }
        // SAFETY: it fits, and so does any box of it.
        unsafe {
            match size_of::<F>() <= size_of::<Room>() && align_of::<F>() <= align_of::<Room>() {
                true => in_place(f),
                false => in_place(Box::new(f)),
            }
        }
    }

    /// A panic in it has been reported by the panic hook, and is nothing to do with the caller.
    #[inline]
    pub(crate) fn run(mut self) {
        // SAFETY: it is the closure's own room, and `self` is used up.
        let outcome = catch_unwind(AssertUnwindSafe(|| unsafe { (self.run)(&mut self.room) }));
        abort_on_panic(|| drop(outcome));
    }
}

/// What one thread has deferred.
#[repr(C)]
pub(crate) struct Batch {
    link: Link,
    owner: Option<ThreadId>,
    pub(crate) closures: Vec<Deferred>,
}

impl Batch {
    pub(crate) fn new(owner: Option<ThreadId>, room: usize) -> Box<Self> {
        Box::new(Self { link: Link::default(), owner, closures: Vec::with_capacity(room) })
    }
}

/// Batches, oldest first. Dropping the list runs them.
#[derive(Default)]
pub(crate) struct Batches {
    list: List,
    batches: usize,
    closures: usize,
}

// SAFETY: it owns its batches, whose closures are `Send`.
unsafe impl Send for Batches {}

impl Batches {
    pub(crate) fn is_empty(&self) -> bool {
        self.batches == 0
    }

    pub(crate) fn push(&mut self, batch: Box<Batch>) {
        (self.batches, self.closures) = (self.batches + 1, self.closures + batch.closures.len());
        // SAFETY: the link starts the batch, which stays on the heap until `remove`.
        unsafe { self.list.push(NonNull::from(Box::leak(batch)).cast()) }
    }

    /// # Safety
    ///
    /// `link` is in the list.
    unsafe fn remove(&mut self, link: NonNull<Link>) -> Box<Batch> {
        // SAFETY: it came from the box that `push` was given.
        let batch = unsafe {
            self.list.remove(link.as_ref());
            Box::from_raw(link.cast::<Batch>().as_ptr())
        };
        (self.batches, self.closures) = (self.batches - 1, self.closures - batch.closures.len());
        batch
    }

    /// Moves all of `other` to the end.
    pub(crate) fn append(&mut self, other: &mut Self) {
        if self.is_empty() {
            return mem::swap(self, other);
        }
        // SAFETY: each link is of that list.
        other.list.iter().for_each(|link| self.push(unsafe { other.remove(link) }));
    }

    /// Takes out those that this thread made.
    pub(crate) fn take_own(&mut self, owner: ThreadId) -> Self {
        let mut own = Self::default();
        for link in self.list.iter() {
            // SAFETY: it is in the list, and starts a batch.
            unsafe {
                if link.cast::<Batch>().as_ref().owner == Some(owner) {
                    own.push(self.remove(link));
                }
            }
        }
        own
    }

    fn run(&mut self) {
        while let Some(link) = self.list.first() {
            // SAFETY: it is in the list.
            unsafe { self.remove(link) }.closures.into_iter().for_each(Deferred::run);
        }
    }
}

impl Drop for Batches {
    #[inline]
    fn drop(&mut self) {
        if !self.is_empty() {
            self.run();
        }
    }
}
