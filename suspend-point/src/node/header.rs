//! The one allocation that a thread has: a header that starts with the poll word, then its state.
//!
//! Everything but the typed handles works on the header alone. The allocation is counted, and lasts
//! as long as any [`Remote`](crate::Remote). It never drops the state: whoever ends the thread's
//! attachment moves that out.

use std::cell::UnsafeCell;
use std::mem::{self, MaybeUninit};
use std::num::NonZeroU64;
use std::ptr::NonNull;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use super::{Flags, Ledger, Local, Record, SharedOsThread, ThreadId, UnderLock};
use crate::sync::{AtomicBool, AtomicU8, Bell, Link};

#[repr(C)]
struct Node<T> {
    header: Header,
    state: UnsafeCell<MaybeUninit<T>>,
}

/// How many bytes after its poll word a thread's state lies.
pub(crate) const fn state_offset<T>() -> usize {
    mem::offset_of!(Node<T>, state)
}

/// The fields that a requester writes come last, away from the poll word's cache line.
#[repr(C, align(64))]
pub(crate) struct Header {
    pub(crate) record: Record,
    /// Whether the thread's own stop has its state. Set by the thread, and cleared by
    /// whoever ends that request.
    is_lent: AtomicBool,
    status: AtomicU8,
    /// Whether it is a task that is suspended, and so runs a call before anything else.
    pub(crate) is_between_polls: AtomicBool,
    /// Whether it is a task whose waker has been taken. The wake-up orders this with its next poll.
    pub(crate) is_woken: AtomicBool,
    /// The OS thread on which the handle is entered.
    pub(crate) os_thread: SharedOsThread,
    pub(crate) id: ThreadId,
    pub(crate) local: Local,
    pub(crate) name: Box<str>,
    /// Rung when the thread may have done what a requester waits for.
    pub(crate) yielded: Bell,
    kind: &'static Kind,
    references: AtomicUsize,
    pub(super) ledger: Ledger,
}

/// What depends on the state's type.
struct Kind {
    drop_state: unsafe fn(NonNull<Header>),
    free: unsafe fn(NonNull<Header>),
}

/// Where a thread is in its life. It changes under the registry's lock.
#[derive(Clone, Copy, PartialEq, Eq)]
#[repr(u8)]
pub(crate) enum Status {
    /// Its state is being made.
    Unborn,
    Attached,
    /// It has detached, but a stop or handshake still has its state.
    Leaving,
    /// It has detached, and its state is being dropped, which stops wait for.
    Dying,
    Gone,
}

/// Who has a thread's state, further up its own stack.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Keeper {
    Mutator,
    WithState,
    OwnStop,
}

impl Header {
    /// Allocates a node with one reference, no id and no state.
    pub(crate) fn allocate<T>(name: Box<str>, local: Local) -> NonNull<Self> {
        unsafe fn drop_state<T>(node: NonNull<Header>) {
            // SAFETY: the promise made to `Header::drop_state`.
            unsafe { Header::state::<T>(node).drop_in_place() }
        }
        unsafe fn free<T>(node: NonNull<Header>) {
            // SAFETY: it came from such a box, and this was the last reference.
            drop(unsafe { Box::from_raw(node.cast::<Node<T>>().as_ptr()) });
        }
        let header = Self {
            record: Record::new(),
            is_lent: AtomicBool::new(false),
            status: AtomicU8::new(Status::Unborn as u8),
            is_between_polls: AtomicBool::new(false),
            is_woken: AtomicBool::new(false),
            os_thread: SharedOsThread::default(),
            id: ThreadId::new(NonZeroU64::MAX),
            local,
            name,
            yielded: Bell::new(),
            kind: const { &Kind { drop_state: drop_state::<T>, free: free::<T> } },
            references: AtomicUsize::new(1),
            ledger: Ledger::default(),
        };
        let node = Node::<T> { header, state: UnsafeCell::new(MaybeUninit::uninit()) };
        NonNull::from(Box::leak(Box::new(node))).cast()
    }

    /// The address of the state, if the node was allocated for a `T`.
    #[inline]
    pub(crate) fn state<T>(node: NonNull<Self>) -> *mut T {
        node.as_ptr().wrapping_byte_add(state_offset::<T>()).cast()
    }

    /// Where the node is linked among its OS thread's entered handles.
    #[inline]
    pub(crate) fn entered_link(node: NonNull<Self>) -> NonNull<Link> {
        // SAFETY: it is a field of the node.
        unsafe { node.byte_add(mem::offset_of!(Self, local.entered)) }.cast()
    }

    /// # Safety
    ///
    /// `link` came from [`Self::entered_link`].
    #[inline]
    pub(crate) unsafe fn of_entered_link(link: NonNull<Link>) -> NonNull<Self> {
        // SAFETY: the caller's promise.
        unsafe { link.byte_sub(mem::offset_of!(Self, local.entered)) }.cast()
    }

    /// # Safety
    ///
    /// The node is alive, and the caller owns its state. The caller was given the state's type,
    /// which shows that it is still valid, and that it may be on this thread.
    pub(crate) unsafe fn drop_state(node: NonNull<Self>) {
        // SAFETY: the caller's promise.
        unsafe { (node.as_ref().kind.drop_state)(node) }
    }

    #[inline]
    pub(crate) fn retain(&self) {
        // Relaxed: a new reference comes from one that is alive.
        if self.references.fetch_add(1, Relaxed) > isize::MAX as usize {
            std::process::abort();
        }
    }

    /// # Safety
    ///
    /// The caller gives up one reference.
    #[inline]
    pub(crate) unsafe fn release(node: NonNull<Self>) {
        // SAFETY: that reference keeps the node alive until the subtraction.
        let (references, free) = unsafe { (&node.as_ref().references, node.as_ref().kind.free) };
        // Release pairs with the load: every use comes before the free. A fence would do, but
        // ThreadSanitizer does not understand those.
        if references.fetch_sub(1, Release) == 1 {
            references.load(Acquire);
            // SAFETY: there are no more references.
            unsafe { free(node) }
        }
    }

    /// Relaxed: a reader has the lock, or a stop that took the lock after any change that matters.
    #[inline]
    pub(crate) fn status(&self) -> Status {
        match self.status.load(Relaxed) {
            0 => Status::Unborn,
            1 => Status::Attached,
            2 => Status::Leaving,
            3 => Status::Dying,
            _ => Status::Gone,
        }
    }

    /// For a thread that was there when a stop fixed its set, whether it is in it, until that ends.
    #[inline]
    pub(crate) fn has_state(&self) -> bool {
        matches!(self.status(), Status::Attached | Status::Leaving)
    }

    pub(crate) fn set_status(&self, status: Status, _: &impl UnderLock) {
        self.status.store(status as u8, Relaxed);
    }

    #[inline]
    pub(crate) fn ledger<'a>(&'a self, _: &'a impl UnderLock) -> &'a Ledger {
        &self.ledger
    }

    /// Whether the thread's own stop has its state.
    #[inline]
    pub(crate) fn is_lent(&self) -> bool {
        // Acquire pairs with `end_lending`, which may come on another thread.
        self.is_lent.load(Acquire)
    }

    /// Gives the state to the thread's own stop. Relaxed: the thread reads its own store.
    #[inline]
    pub(crate) fn lend_to_own_stop(&self) {
        self.is_lent.store(true, Relaxed);
    }

    #[inline]
    pub(crate) fn end_lending(&self) {
        // Release pairs with `is_lent`.
        self.is_lent.store(false, Release);
    }

    /// Which of the thread's own callers has its state. Only the thread may ask.
    #[inline]
    pub(crate) fn keeper(&self) -> Option<Keeper> {
        let flags = self.local.flags.get();
        match flags.has_any(Flags::BORROWED) {
            true if flags.has_any(Flags::IN_WITH_STATE) => Some(Keeper::WithState),
            true => Some(Keeper::Mutator),
            false => self.is_lent().then_some(Keeper::OwnStop),
        }
    }
}
