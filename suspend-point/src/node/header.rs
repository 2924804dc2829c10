//! The one allocation that a thread has: a header that starts with the poll word, then its state.
//!
//! Everything but the typed handles works on the header alone. The allocation is counted, and lasts
//! as long as any [`Remote`](crate::Remote). It never drops the state: whoever ends the thread's
//! attachment moves that out.

use std::alloc::{self, Layout};
use std::cell::UnsafeCell;
use std::mem::{self, MaybeUninit};
use std::num::NonZeroU64;
use std::ptr::NonNull;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use super::{Flags, Ledger, Local, Record, SharedOsThread, ThreadId, UnderLock};
use crate::sync::{AtomicBool, AtomicU8, Bell, Link};

#[repr(C)]
struct Node<T> {
    header: Header,
    state: UnsafeCell<MaybeUninit<T>>,
}

/// A node is aligned by hand, within a block whose address comes just before it. Asking the allocator
/// for that alignment made attaching half as slow again.
fn block_layout<T>() -> Layout {
    let size = size_of::<Node<T>>() + align_of::<Node<T>>();
    Layout::from_size_align(size, align_of::<*mut u8>()).expect("a state fits in memory")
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
    /// Whether a handshake may take the thread by `VISIT` alone, with no lock.
    pub(crate) is_open: AtomicBool,
    pub(crate) local: Local,
    /// The OS thread on which the handle is entered.
    pub(crate) os_thread: SharedOsThread,
    /// The OS thread whose handshake has the thread.
    pub(crate) visitor: SharedOsThread,
    pub(crate) id: ThreadId,
    pub(crate) name: Box<str>,
    kind: &'static Kind,
    pub(super) ledger: Ledger,
    /// Rung when the thread may have done what a requester waits for. Each park writes it, so it is on
    /// no line that a stop reads.
    pub(crate) yielded: Bell,
    references: AtomicU32,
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
    pub(crate) fn allocate<T>(name: Box<str>, local: Local, probation: u32) -> NonNull<Self> {
        unsafe fn drop_state<T>(node: NonNull<Header>) {
            // SAFETY: the promise made to `Header::drop_state`.
            unsafe { Header::state::<T>(node).drop_in_place() }
        }
        unsafe fn free<T>(node: NonNull<Header>) {
            // SAFETY: it came from `allocate` below, and this was the last reference.
            unsafe {
                let block = node.cast::<*mut u8>().sub(1).read();
                node.drop_in_place();
                alloc::dealloc(block, block_layout::<T>());
            }
        }
        let header = Self {
            record: Record::new(probation),
            is_lent: AtomicBool::new(false),
            status: AtomicU8::new(Status::Unborn as u8),
            is_between_polls: AtomicBool::new(false),
            is_woken: AtomicBool::new(false),
            is_open: AtomicBool::new(false),
            visitor: SharedOsThread::default(),
            os_thread: SharedOsThread::default(),
            id: ThreadId::new(NonZeroU64::MAX),
            local,
            name,
            yielded: Bell::new(),
            kind: const { &Kind { drop_state: drop_state::<T>, free: free::<T> } },
            references: AtomicU32::new(1),
            ledger: Ledger::default(),
        };
        let (layout, align) = (block_layout::<T>(), align_of::<Node<T>>());
        // SAFETY: the block is not empty. It has room for an aligned node, with a word before that.
        unsafe {
            let block = NonNull::new(alloc::alloc(layout))
                .unwrap_or_else(|| alloc::handle_alloc_error(layout));
            let node = block.add(align - block.addr().get() % align).cast::<Self>();
            node.cast::<*mut u8>().sub(1).write(block.as_ptr());
            node.write(header);
            node
        }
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

    /// The same pair for the list of dormant threads.
    pub(crate) fn dormant_link(node: NonNull<Self>) -> NonNull<Link> {
        // SAFETY: it is a field of the node.
        unsafe { node.byte_add(mem::offset_of!(Self, ledger.dormant)) }.cast()
    }

    /// # Safety
    ///
    /// `link` came from [`Self::dormant_link`].
    pub(crate) unsafe fn of_dormant_link(link: NonNull<Link>) -> NonNull<Self> {
        // SAFETY: the caller's promise.
        unsafe { link.byte_sub(mem::offset_of!(Self, ledger.dormant)) }.cast()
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
        if self.references.fetch_add(1, Relaxed) > i32::MAX as u32 {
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
