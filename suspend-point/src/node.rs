//! The one allocation that a thread has: a header that starts with the poll word, then its state.
//!
//! Everything but the typed handles works on the header alone. The allocation is counted, and lasts
//! as long as any [`Remote`](crate::Remote). It never drops the state: whoever ends the thread's
//! attachment moves that out.

use std::cell::{Cell, UnsafeCell};
use std::mem::{self, MaybeUninit};
use std::num::NonZeroU64;
use std::ptr::NonNull;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::task::Waker;

use crate::local::Local;
use crate::os_thread::OsThread;
use crate::record::Record;
use crate::remote::{Remote, ThreadId};
use crate::stall::Awaited;
use crate::sync::{AtomicBool, AtomicU8, Bell};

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
#[repr(C, align(128))]
pub(crate) struct Header {
    pub(crate) record: Record,
    /// Whether the thread's own stop has its state. Set by the thread, and cleared by
    /// whoever ends that request.
    pub(crate) is_lent: AtomicBool,
    status: AtomicU8,
    pub(crate) id: ThreadId,
    pub(crate) local: Local,
    pub(crate) name: Box<str>,
    /// Rung when the thread may have done what a requester waits for.
    pub(crate) yielded: Bell,
    kind: &'static Kind,
    references: AtomicUsize,
    ledger: Ledger,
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
    Gone,
}

/// One thread's part of what the registry's lock guards.
#[derive(Default)]
pub(crate) struct Ledger {
    /// Whose handshake has the thread's turn.
    pub(crate) turn: Cell<Option<OsThread>>,
    /// Whether that handshake has begun to use the state.
    pub(crate) is_visited: Cell<bool>,
    /// One bit for each handshake with every thread that has yet to visit this one.
    pub(crate) sweeps: Cell<u32>,
    /// Whether the one that has the turn has yet to kick it.
    pub(crate) needs_kick: Cell<bool>,
    /// How many counted holds there are.
    pub(crate) holds: Cell<usize>,
    /// Whether the debugger's suspension covers the thread.
    pub(crate) is_suspended: Cell<bool>,
    /// Whether a call of `Suspension::hold` is waiting for it.
    pub(crate) is_being_suspended: Cell<bool>,
    pub(crate) is_service: Cell<bool>,
    /// Whether its state is to be dropped by the request that has it.
    pub(crate) is_orphan: Cell<bool>,
    /// What the thread is itself waiting for.
    pub(crate) awaits: Cell<Option<Awaited>>,
    pub(crate) waker: Cell<Option<Waker>>,
    pub(crate) next_departed: Cell<Option<Remote>>,
    pub(crate) next_leaver: Cell<Option<Remote>>,
}

impl Ledger {
    pub(crate) fn is_held(&self) -> bool {
        self.holds.get() > 0 || self.is_suspended.get()
    }

    /// Forgets what was asked of the thread, and by it, before a fork. It leaks a task's waker.
    #[cfg(unix)]
    pub(crate) fn forget_requests(&self) {
        self.holds.take();
        self.is_suspended.take();
        self.is_being_suspended.take();
        self.awaits.take();
        mem::forget(self.waker.take());
    }
}

/// The registry or a part of it, which can be reached only under its lock.
pub(crate) trait UnderLock {}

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
        [Status::Unborn, Status::Attached, Status::Leaving, Status::Gone]
            [usize::from(self.status.load(Relaxed) & 3)]
    }

    pub(crate) fn set_status(&self, status: Status, _: &impl UnderLock) {
        self.status.store(status as u8, Relaxed);
    }

    /// The result must not be used once the lock is released.
    #[inline]
    pub(crate) fn ledger(&self, _: &impl UnderLock) -> &Ledger {
        &self.ledger
    }
}

/// A stack of threads, linked through their ledgers so that it never allocates.
pub(crate) struct Chain {
    top: Option<Remote>,
    link: fn(&Ledger) -> &Cell<Option<Remote>>,
}

impl Chain {
    pub(crate) fn new(link: fn(&Ledger) -> &Cell<Option<Remote>>) -> Self {
        Self { top: None, link }
    }

    /// A thread is on a link's chain once at most, so the chain has that link to itself.
    pub(crate) fn push(&mut self, thread: Remote) {
        (self.link)(&thread.header().ledger).set(self.top.take());
        self.top = Some(thread);
    }

    #[inline]
    pub(crate) fn drain(&mut self) -> Self {
        Self { top: self.top.take(), link: self.link }
    }
}

impl Iterator for Chain {
    type Item = Remote;

    #[inline]
    fn next(&mut self) -> Option<Remote> {
        let thread = self.top.take()?;
        self.top = (self.link)(&thread.header().ledger).take();
        Some(thread)
    }
}

impl Drop for Chain {
    /// One at a time, since each link would otherwise drop the next.
    #[inline]
    fn drop(&mut self) {
        self.for_each(drop);
    }
}
