//! The thread's side of every operation.
//!
//! [`Thread`](crate::Thread), [`Mutator`](crate::Mutator) and the current thread are all thin
//! layers over this, which does not know the state's type. Its methods go on in the rest of
//! this folder.

use std::marker::PhantomData;
use std::mem::ManuallyDrop;
use std::ptr::NonNull;

use super::Core;
use crate::node::{Flags, Header, Keeper, Local, Mode, Record, Remote};

/// A borrow of a thread's one handle, which shows that the caller is that thread.
#[derive(Clone, Copy)]
pub(crate) struct Owner<'a> {
    node: NonNull<Header>,
    handle: PhantomData<&'a Local>,
}

impl<'a> Owner<'a> {
    /// # Safety
    ///
    /// The node's handle is alive and stays on this OS thread for `'a`.
    #[inline]
    pub(crate) unsafe fn new(node: NonNull<Header>) -> Self {
        Self { node, handle: PhantomData }
    }

    #[inline]
    pub(crate) fn node(self) -> NonNull<Header> {
        self.node
    }

    #[inline]
    pub(crate) fn header(self) -> &'a Header {
        // SAFETY: the handle keeps the node alive.
        unsafe { self.node.as_ref() }
    }

    #[inline]
    pub(crate) fn core(self) -> &'a Core {
        // SAFETY: `Core::allocate` made it from the `Arc` that the handle keeps alive.
        unsafe { self.local().core.cast().as_ref() }
    }

    #[inline]
    pub(crate) fn record(self) -> &'a Record {
        &self.header().record
    }

    #[inline]
    pub(crate) fn local(self) -> &'a Local {
        &self.header().local
    }

    #[inline]
    pub(crate) fn flags(self) -> Flags {
        self.local().flags.get()
    }

    #[inline]
    pub(crate) fn is_cooperative(self) -> bool {
        self.flags().mode() == Mode::Cooperative
    }

    /// The thread as others see it, without counting a reference.
    #[inline]
    pub(crate) fn remote(self) -> ManuallyDrop<Remote> {
        // SAFETY: it is never dropped.
        ManuallyDrop::new(unsafe { Remote::from_node(self.node()) })
    }

    /// Whether this OS thread is cooperative, if this is its current handle.
    #[inline]
    pub(crate) fn keeps_stops_waiting(self) -> bool {
        self.is_cooperative() || self.flags().has_any(Flags::ESCORTED)
    }

    /// Panics, saying that the thread `did` something, unless it may pass a safepoint.
    #[inline]
    #[track_caller]
    pub(crate) fn expect_safepoint(self, did: &str) {
        if self.flags().has_any(Flags::BORROWED.with(Flags::LOST)) {
            self.refuse(did);
        }
    }

    #[cold]
    #[track_caller]
    pub(crate) fn refuse(self, did: &str) -> ! {
        let flags = self.flags();
        let reason = match self.header().keeper() {
            _ if flags.has_any(Flags::LOST) => {
                "with the handle of a thread that a fork lost: attach a new one in the child"
            }
            _ if flags.has_all(Flags::IN_PARKING_HOOK) => {
                "inside a deferred closure, or a `before_parking` or `on_late` hook: do not use the handle there"
            }
            _ if flags.has_all(Flags::TEARING_DOWN) => {
                "while its state is being dropped: do that before the thread ends"
            }
            Some(Keeper::WithState) => {
                "inside `with_state`, `with_proof` or a `before_yield` hook: do that before or after it"
            }
            Some(Keeper::Mutator) => {
                "behind the back of a `Mutator`: use that `Mutator`'s own methods, or do this inside its `enter`"
            }
            _ if flags.has_any(Flags::PINNED) => {
                "inside one's own handshake: do that before or after it"
            }
            Some(Keeper::OwnStop) => {
                "inside one's own stop: use the states that the stop gives, or wait until it has ended"
            }
            _ if flags.has_any(Flags::ESCORTED) => {
                "in a task that a cooperative thread is dropping: drop the task inside `blocking`"
            }
            None => "in preemptive mode: do that inside `run`, and outside `blocking`",
        };
        panic!("{did} {reason}")
    }

    /// Has the handle refuse all use until the result is dropped, while the embedder's code runs.
    #[inline]
    pub(super) fn unusable(self) -> Flagged<'a> {
        self.flag(Flags::IN_PARKING_HOOK.without(self.flags()))
    }

    /// Sets flags until the result is dropped. They must all be clear.
    #[inline]
    pub(crate) fn flag(self, flags: Flags) -> Flagged<'a> {
        self.local().update(|now| now.with(flags));
        Flagged(self, flags)
    }
}

/// Clears flags when dropped.
pub(crate) struct Flagged<'a>(Owner<'a>, Flags);

impl Drop for Flagged<'_> {
    #[inline]
    fn drop(&mut self) {
        self.0.local().update(|now| now.without(self.1));
    }
}
