//! The protocol between one thread and those who want its attention.
//!
//! There are two requests: `STOP`, for stops and handshakes, and `HOLD`, for the debugger. A
//! thread publishes the requests that it *resists*, meaning that their requester must wait for it.
//! A requester publishes its request in the thread's poll word. Each side stores, fences, then
//! loads the other's word, so either the requester waits or the thread sees the request and parks.
//!
//! A thread parks by writing into its poll word which requests it is parked *for*. That mark
//! overrides what it resists. Whoever withdraws the last of those requests removes the mark in the
//! same atomic step. So the thread counts as running before it has even woken, and the next
//! requester has to wait for its next safepoint: no thread is starved.

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use crate::barrier::Barrier;
use crate::sync::{self, AtomicU32, Deadline, Signal};

/// The bits of a poll word that belong to the embedder: the low 24.
pub const INTERRUPT_MASK: u32 = (1 << 24) - 1;

const MARK_SHIFT: u32 = 2;
const MARKS: u32 = Requests::BOTH.0 << MARK_SHIFT;
const ASLEEP: u32 = 1 << 28;

/// A set of requests, placed as in the poll word.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct Requests(u32);

impl Requests {
    pub(crate) const NONE: Self = Self(0);
    pub(crate) const STOP: Self = Self(1 << 24);
    pub(crate) const HOLD: Self = Self(1 << 25);
    pub(crate) const BOTH: Self = Self(Self::STOP.0 | Self::HOLD.0);

    /// Whether `word` has one of these requests. This is the one predicate that decides both
    /// whether a thread must park and whether it may leave.
    #[inline]
    pub(crate) fn any_in(self, word: u32) -> bool {
        word & self.0 != 0
    }

    fn mark(self) -> u32 {
        self.0 << MARK_SHIFT
    }

    fn marked_in(word: u32) -> Self {
        Self((word & MARKS) >> MARK_SHIFT)
    }
}

/// What one thread shares with its requesters.
#[repr(C)]
pub(crate) struct Record {
    /// The poll word. Every write is a read-modify-write, so no writer can undo another.
    ///
    /// | Bits   | Meaning                          | Set by      | Cleared by     |
    /// | ------ | -------------------------------- | ----------- | -------------- |
    /// | 0..24  | the embedder's interrupts        | anyone      | the thread     |
    /// | 24, 25 | `STOP`, `HOLD` is requested      | a requester | that requester |
    /// | 26, 27 | parked for `STOP`, for `HOLD`    | the thread  | a requester    |
    /// | 28     | parked, and no longer spinning   | the thread  | with the marks |
    word: AtomicU32,
    /// Written by the thread alone.
    ///
    /// | Value  | The thread is                       |
    /// | ------ | ----------------------------------- |
    /// | `NONE` | preemptive                          |
    /// | `HOLD` | preemptive, in a no-suspend region  |
    /// | `BOTH` | cooperative                         |
    resists: AtomicU32,
    /// Requesters wait here for the thread to yield.
    yielded: Signal,
    /// The thread waits here for its mark to be removed.
    released: Signal,
}

/// The thread's side.
impl Record {
    pub(crate) fn new() -> Self {
        Self {
            word: AtomicU32::new(0),
            resists: AtomicU32::new(Requests::NONE.0),
            yielded: Signal::default(),
            released: Signal::default(),
        }
    }

    /// The poll word, with no ordering: a hint to take a slow path.
    #[inline]
    pub(crate) fn peek(&self) -> u32 {
        self.word.load(Relaxed)
    }

    pub(crate) fn word_address(&self) -> *const u32 {
        std::ptr::from_ref(&self.word).cast()
    }

    /// Starts to resist more, and returns the poll word. A requester named there may have counted
    /// this thread already, so the caller must [`park`](Self::park) for it.
    #[inline]
    pub(crate) fn resist(&self, requests: Requests, barrier: Barrier) -> u32 {
        // Release pairs with `yields_to`, for a stop that reads `HOLD` here in place of `NONE`.
        // The portable fence in `relent` would do as well, but the asymmetric one is no fence.
        self.resists.store(requests.0, Release);
        barrier.light();
        // Acquire pairs with `withdraw`: we see what the last stop wrote.
        self.word.load(Acquire)
    }

    /// Resists only `requests` from now on, and tells any requester.
    #[inline]
    pub(crate) fn relent(&self, requests: Requests, barrier: Barrier) {
        // Release pairs with `yields_to`: the requester sees what we wrote.
        self.resists.store(requests.0, Release);
        barrier.light();
        if Requests::BOTH.any_in(self.peek()) {
            self.notify_requesters();
        }
    }

    #[cold]
    fn notify_requesters(&self) {
        self.yielded.notify();
    }

    /// Blocks while any of `requests` is pending.
    #[cold]
    pub(crate) fn park(&self, requests: Requests) {
        let mark = |word| requests.any_in(word).then_some(word | requests.mark());
        // Release pairs with `is_parked_for`. Acquire, when the request has gone already, pairs
        // with `withdraw`.
        if self.word.fetch_update(Release, Acquire, mark).is_ok() {
            self.notify_requesters();
            sync::stand_back();
            // Acquire pairs with `withdraw`.
            let freed = || self.word.load(Acquire) & MARKS == 0;
            let doze = |word| (word & MARKS != 0).then_some(word | ASLEEP);
            let may_sleep = || self.word.fetch_update(Relaxed, Relaxed, doze).is_ok();
            self.released.wait_until(Deadline::NEVER, freed, may_sleep);
        }
    }

    pub(crate) fn interrupts(&self) -> u32 {
        // Acquire pairs with `interrupt`.
        self.word.load(Acquire) & INTERRUPT_MASK
    }

    pub(crate) fn take_interrupts(&self, bits: u32) -> u32 {
        let bits = bits & INTERRUPT_MASK;
        // Acquire pairs with `interrupt`.
        self.word.fetch_and(!bits, Acquire) & bits
    }
}

/// Everyone else's side.
impl Record {
    pub(crate) fn interrupt(&self, bits: u32) {
        assert!(bits & !INTERRUPT_MASK == 0, "interrupt bits must lie within INTERRUPT_MASK");
        // Release pairs with `interrupts` and `take_interrupts`.
        self.word.fetch_or(bits, Release);
    }

    /// Posts a request, and says whether it is new. [`Barrier::heavy`] must come between this and
    /// [`Self::yields_to`].
    #[inline]
    pub(crate) fn request(&self, request: Requests) -> bool {
        !request.any_in(self.word.fetch_or(request.0, Relaxed))
    }

    /// Whether the thread is out of the way of a posted request. Once this has been true, the
    /// thread stays out of the way until the request is withdrawn.
    #[inline]
    pub(crate) fn yields_to(&self, request: Requests) -> bool {
        // Acquire pairs with `relent` and `resist`.
        !request.any_in(self.resists.load(Acquire)) || self.is_parked_for(request)
    }

    /// Whether the thread is parked, and cannot leave before `request` is withdrawn.
    #[inline]
    pub(crate) fn is_parked_for(&self, request: Requests) -> bool {
        // Acquire pairs with `park`.
        let word = self.word.load(Acquire);
        request.any_in(word & Requests::marked_in(word).0)
    }

    pub(crate) fn wait_for_yield(&self, request: Requests, deadline: Deadline) -> bool {
        self.yielded.wait_until(deadline, || self.yields_to(request), || !self.yields_to(request))
    }

    /// Withdraws a request. If that frees a sleeping thread, this returns true, and the caller must
    /// [`wake`](Self::wake) it.
    #[must_use]
    pub(crate) fn withdraw(&self, request: Requests) -> bool {
        let without = |word: u32| {
            let rest = word & !request.0;
            if Requests::marked_in(rest).any_in(rest) { rest } else { rest & !(MARKS | ASLEEP) }
        };
        // Release pairs with `resist` and `park`.
        let (Ok(old) | Err(old)) = self.word.fetch_update(Release, Relaxed, |w| Some(without(w)));
        (old ^ without(old)) & ASLEEP != 0
    }

    pub(crate) fn wake(&self) {
        self.released.notify();
    }

    pub(crate) fn is_parked(&self) -> bool {
        self.peek() & MARKS != 0
    }

    pub(crate) fn is_cooperative(&self) -> bool {
        Requests::STOP.any_in(self.resists.load(Relaxed)) && !self.is_parked()
    }
}
