//! The one allocation that a thread has: a header that ends with the poll word, then its state.
//!
//! Everything but the typed handles works on the header alone. The allocation is counted, and lasts
//! as long as any [`Remote`](crate::Remote). It never drops the state: whoever ends the thread's
//! attachment moves that out.

use std::alloc::{self, Layout};
use std::any::Any;
use std::mem;
use std::num::NonZeroU64;
use std::ptr::NonNull;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use super::directory::Listing;
use super::{
    Alarm, Flags, Kick, Ledger, Local, OsThread, Record, SharedOsThread, ThreadId, UnderLock,
};
use crate::sync::{AtomicBool, AtomicPtr, AtomicU8, Bell, Count, Link};

/// The state starts a cache line, and the header's last line has all that a change of mode uses.
const fn state_align<T>() -> usize {
    if align_of::<T>() > 64 { align_of::<T>() } else { 64 }
}

/// A node is aligned by hand, within a block whose address comes just before it. Asking the allocator
/// for that alignment made attaching half as slow again.
fn block_layout<T>() -> Layout {
    let size = size_of::<Header>() + size_of::<T>() + state_align::<T>();
    Layout::from_size_align(size, align_of::<*mut u8>()).expect("a state fits in memory")
}

/// How many bytes after its poll word a thread's state lies.
pub(crate) const STATE_OFFSET: usize = size_of::<Header>() - mem::offset_of!(Header, record);

#[cfg(not(all(loom, feature = "loom")))]
const _: () = assert!(STATE_OFFSET == 16, "compiled code has been promised this");

/// The fields that a requester writes come first, away from the poll word's cache line.
#[repr(C)]
pub(crate) struct Header {
    references: Count,
    /// Rung when the thread may have done what a requester waits for. Each park writes it, so it is on
    /// no line that a stop reads.
    pub(crate) yielded: Bell,
    pub(super) listing: Listing,
    pub(crate) alarm: Alarm,
    /// What the embedder has [shared](crate::Remote::share), or null.
    pub(super) shared: AtomicPtr<Box<dyn Any + Send + Sync>>,
    /// The address of the scope that it was spawned in. Relaxed: that scope's end comes later.
    pub(crate) scope: AtomicUsize,
    pub(super) ledger: Ledger,
    kind: &'static Kind,
    pub(crate) name: Box<str>,
    pub(crate) id: ThreadId,
    /// The OS thread whose handshake has the thread.
    pub(crate) visitor: SharedOsThread,
    /// The OS thread on which the handle is entered.
    pub(crate) os_thread: SharedOsThread,
    pub(crate) local: Local,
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
    /// Whether no other thread can be reading, so that it needs no grace periods. It is set under the
    /// registry's lock. A new reader clears it, and the thread tests it, by read-modify-writes.
    pub(crate) is_only_reader: AtomicBool,
    pub(crate) record: Record,
}

impl Drop for Header {
    fn drop(&mut self) {
        // SAFETY: it came from a box, and nothing borrows it now. Relaxed: the count of references orders it.
        drop(
            NonNull::new(self.shared.load(Relaxed)).map(|it| unsafe { Box::from_raw(it.as_ptr()) }),
        );
    }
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
    pub(crate) fn allocate<T>(
        name: Box<str>,
        local: Local,
        probation: u32,
        kick: Option<Kick>,
    ) -> NonNull<Self> {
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
            is_only_reader: AtomicBool::new(false),
            visitor: SharedOsThread::default(),
            os_thread: SharedOsThread::default(),
            id: ThreadId::new(NonZeroU64::MAX),
            local,
            name,
            yielded: Bell::new(),
            kind: const { &Kind { drop_state: drop_state::<T>, free: free::<T> } },
            references: Count::one(),
            ledger: Ledger::default(),
            listing: Listing::new(),
            alarm: Alarm::new(kick),
            shared: AtomicPtr::new(std::ptr::null_mut()),
            scope: AtomicUsize::new(0),
        };
        let (layout, align) = (block_layout::<T>(), state_align::<T>());
        // SAFETY: the block is not empty. It has room for an aligned node, with a word before that.
        unsafe {
            let block = NonNull::new(alloc::alloc(layout))
                .unwrap_or_else(|| alloc::handle_alloc_error(layout));
            let node =
                block.add(align - (block.addr().get() + size_of::<Self>()) % align).cast::<Self>();
            node.cast::<*mut u8>().sub(1).write(block.as_ptr());
            node.write(header);
            node
        }
    }

    /// The address of the state, if the node was allocated for a `T`.
    #[inline]
    pub(crate) fn state<T>(node: NonNull<Self>) -> *mut T {
        node.as_ptr().wrapping_add(1).cast()
    }

    #[inline]
    pub(crate) fn poll_word(node: NonNull<Self>) -> *const u32 {
        node.as_ptr().wrapping_byte_add(mem::offset_of!(Self, record)).cast()
    }

    /// # Safety
    ///
    /// `word` came from [`Self::poll_word`].
    #[inline]
    pub(crate) unsafe fn of_poll_word(word: *const u32) -> NonNull<Self> {
        // SAFETY: the caller's promise.
        unsafe { NonNull::new_unchecked(word.byte_sub(mem::offset_of!(Self, record)) as *mut Self) }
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

    /// And for the list of readers.
    pub(crate) fn reader_link(node: NonNull<Self>) -> NonNull<Link> {
        // SAFETY: it is a field of the node.
        unsafe { node.byte_add(mem::offset_of!(Self, ledger.reader)) }.cast()
    }

    /// # Safety
    ///
    /// `link` came from [`Self::reader_link`].
    pub(crate) unsafe fn of_reader_link(link: NonNull<Link>) -> NonNull<Self> {
        // SAFETY: the caller's promise.
        unsafe { link.byte_sub(mem::offset_of!(Self, ledger.reader)) }.cast()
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
        self.references.retain();
    }

    /// # Safety
    ///
    /// The caller gives up one reference.
    #[inline]
    pub(crate) unsafe fn release(node: NonNull<Self>) {
        // SAFETY: the caller's promise. After the last, nobody else can reach the node.
        unsafe {
            if Count::release(&raw const (*node.as_ptr()).references) {
                (node.as_ref().kind.free)(node);
            }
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

    /// For the thread, under the registry's lock, which orders it with other readers.
    pub(crate) fn set_only_reader(&self, is_only: bool) {
        if self.is_only_reader.load(Relaxed) != is_only {
            self.is_only_reader.swap(is_only, Relaxed);
        }
    }

    /// Whether it stayed in the parent of a fork, as far as can be told.
    pub(crate) fn is_lost(&self) -> bool {
        self.os_thread.get().is_some_and(OsThread::is_lost)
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
