//! One thread's part of what the registry's lock guards, and lists that are linked through it.

use std::cell::Cell;
use std::num::{NonZeroU32, NonZeroU64};
use std::task::Waker;

use super::{Remote, ThreadId};
use crate::sync::{Link, List};

/// Only `registry/` can reach one, since only it has anything that is [`UnderLock`].
#[derive(Default)]
pub(crate) struct Ledger {
    /// Its place, from one, among the active threads. If it is dormant instead, its place among those, the census
    /// that made it so, and the last that found that it had run.
    pub(crate) active_at: Cell<Option<NonZeroU32>>,
    pub(super) dormant: Link,
    pub(crate) dormant_since: Cell<u64>,
    pub(crate) last_ran: Cell<u64>,
    /// Its place among the readers, unless it is idle.
    pub(super) reader: Link,
    pub(crate) standing: Cell<Standing>,
    /// Whether anyone has waited for it to end.
    pub(crate) is_joined: Cell<bool>,
    /// The handshakes that are queued for it, oldest first.
    pub(crate) claims: List,
    /// Whether a handshake has the thread's turn.
    pub(crate) is_taken: Cell<bool>,
    /// Whether that handshake has begun to use the state.
    pub(crate) is_visited: Cell<bool>,
    /// One bit for each handshake with every thread that has yet to visit this one.
    pub(crate) sweeps: Cell<u32>,
    /// How many counted holds there are.
    pub(crate) holds: Cell<u32>,
    /// How many calls of `try_run` it is inside, which a shutdown waits out.
    pub(crate) errands: Cell<u32>,
    /// Whether the debugger's suspension covers the thread.
    pub(crate) is_suspended: Cell<bool>,
    /// Whether a call of `Suspension::hold` is waiting for it.
    pub(crate) is_being_suspended: Cell<bool>,
    pub(crate) is_service: Cell<bool>,
    /// Whether its state is to be dropped by the request that has it.
    pub(crate) is_orphan: Cell<bool>,
    /// The number of the call that it is running.
    pub(crate) running_call: Cell<Option<NonZeroU64>>,
    /// What the thread is itself waiting for.
    pub(crate) awaits: Cell<Option<Awaited>>,
    pub(crate) waker: Cell<Option<Waker>>,
    /// Whether it is a task that the next stop lets in once, and whether a stop gave up waiting for that.
    pub(crate) has_pass: Cell<bool>,
    pub(crate) was_passed_over: Cell<bool>,
    pub(crate) next_departed: Cell<Option<Remote>>,
    /// For the request that has the thread's turn.
    pub(crate) next_in_request: Cell<Option<Remote>>,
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
        self.has_pass.take();
        self.running_call.take();
        self.claims.forget();
        std::mem::forget(self.waker.take());
    }
}

/// What grace periods know of a thread.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(crate) enum Standing {
    /// It may become cooperative without a word, so the next period must look at it.
    Reader,
    /// The period that is under way waits for it.
    Awaited,
    /// It has left, or was found preemptive and must take the lock before it reads again.
    #[default]
    Idle,
}

/// The registry or a part of it, which can be reached only under its lock.
pub(crate) trait UnderLock {}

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

    pub(crate) fn is_empty(&self) -> bool {
        self.top.is_none()
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = &Remote> + Clone {
        // SAFETY: the chain has the links to itself, and it is borrowed.
        let below = |it: &&Remote| unsafe { &*(self.link)(&it.header().ledger).as_ptr() }.as_ref();
        std::iter::successors(self.top.as_ref(), below)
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

/// What an attached thread is waiting for inside this crate, other than the end of its own park.
#[derive(Clone, Copy)]
pub(crate) enum Awaited {
    Turn,
    /// The end of the request that has its state, so that it can detach.
    Departure,
    /// A collection, after this many.
    Collection(u64),
    /// Another thread, to be held.
    Hold(ThreadId),
    /// Another thread, to run a call.
    Call(ThreadId),
    /// Another thread, to end.
    End(ThreadId),
}
