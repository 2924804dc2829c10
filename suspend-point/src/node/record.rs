//! The protocol between one thread and those who want its attention.
//!
//! There are two requests: `STOP`, for stops and handshakes, and `HOLD`, for holds, the debugger
//! and shutdown. A thread publishes the requests that it *resists*, meaning that their requester
//! must wait for it. A requester publishes its request in the thread's poll word. Each side stores,
//! fences, then loads the other's word, so either the requester waits or the thread sees the
//! request and parks.
//!
//! A thread parks by writing into its poll word which requests it is parked *for*. That mark
//! overrides what it resists. Whoever withdraws the last of those requests removes the mark in the
//! same atomic step. So the thread counts as running before it has even woken, and the next
//! requester has to wait for its next safepoint: no thread is starved.

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use crate::sync::{AtomicU8, Barrier, Deadline, Futex};

/// The bits of a poll word that belong to the embedder: the low 24.
pub const INTERRUPT_MASK: u32 = (1 << 24) - 1;

#[inline]
#[track_caller]
pub(crate) fn expect_interrupts(bits: u32) {
    assert!(
        bits & !INTERRUPT_MASK == 0,
        "the interrupt bits {bits:#x} are not all yours: use only those of `INTERRUPT_MASK`"
    );
}

const MARK_SHIFT: u32 = 2;
const MARKS: u32 = Demands::BOTH.0 << MARK_SHIFT;
const AT_POLL: u32 = 1 << 28;
const ASLEEP: u32 = 1 << 29;
const WAKER: u32 = 1 << 30;
const CALL: u32 = 1 << 31;

/// What requests can demand of a thread: a set of `STOP` and `HOLD`, placed as in the poll word.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct Demands(u32);

impl Demands {
    pub(crate) const NONE: Self = Self(0);
    pub(crate) const STOP: Self = Self(1 << 24);
    pub(crate) const HOLD: Self = Self(1 << 25);
    pub(crate) const BOTH: Self = Self(Self::STOP.0 | Self::HOLD.0);

    /// Whether `word` has one of these demands. This is the one predicate that decides both
    /// whether a thread must park and whether it may leave.
    #[inline]
    pub(crate) fn any_in(self, word: u32) -> bool {
        word & self.0 != 0
    }

    pub(crate) fn without(self, other: Self) -> Self {
        Self(self.0 & !other.0)
    }

    fn mark(self) -> u32 {
        self.0 << MARK_SHIFT
    }

    fn marked_in(word: u32) -> Self {
        Self((word & MARKS) >> MARK_SHIFT)
    }

    #[inline]
    fn to_byte(self) -> u8 {
        (self.0 >> 24) as u8
    }
}

/// Where a thread parks.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Place {
    /// At a poll, where it can run a call.
    Poll,
    /// On its way into cooperative mode or a no-suspend region.
    Door,
}

/// What one thread shares with its requesters.
#[repr(C)]
pub(crate) struct Record {
    /// The poll word. Every write is a read-modify-write, so no writer can undo another.
    ///
    /// | Bits   | Meaning                         | Set by      | Cleared by       |
    /// | ------ | ------------------------------- | ----------- | ---------------- |
    /// | 0..24  | the embedder's interrupts       | anyone      | anyone           |
    /// | 24, 25 | `STOP`, `HOLD` is requested     | a requester | a requester      |
    /// | 26, 27 | parked for `STOP`, for `HOLD`   | the thread  | a requester      |
    /// | 28     | parked at a poll                | the thread  | with the marks   |
    /// | 29     | asleep on this word             | the thread  | the thread       |
    /// | 30     | a task has left its waker       | the thread  | whoever takes it |
    /// | 31     | there may be a call to run      | its caller  | the thread       |
    poll: Futex,
    /// Written by the thread alone.
    ///
    /// | Value  | The thread is                       |
    /// | ------ | ----------------------------------- |
    /// | `NONE` | preemptive                          |
    /// | `HOLD` | preemptive, in a no-suspend region  |
    /// | `BOTH` | cooperative                         |
    resists: AtomicU8,
}

/// The thread's side.
impl Record {
    pub(crate) fn new() -> Self {
        Self { poll: Futex::new(), resists: AtomicU8::new(Demands::NONE.to_byte()) }
    }

    /// The poll word, with no ordering: a hint to take a slow path.
    #[inline]
    pub(crate) fn peek(&self) -> u32 {
        self.poll.word.load(Relaxed)
    }

    /// Starts to resist more, and returns the poll word. A requester named there may have counted
    /// this thread already, so the caller must [`park`](Self::park) for it.
    #[inline]
    pub(crate) fn resist(&self, demands: Demands, barrier: Barrier) -> u32 {
        // The release pairs with `yields_to`, for a stop that reads `HOLD` here in place of `NONE`.
        barrier.store_and_light(&self.resists, demands.to_byte());
        // Acquire pairs with `withdraw`: we see what the last stop wrote.
        self.poll.word.load(Acquire)
    }

    /// Resists only `demands` from now on. If this returns true, a requester must be told.
    #[inline]
    #[must_use]
    pub(crate) fn relent(&self, demands: Demands, barrier: Barrier) -> bool {
        // The release pairs with `yields_to`: the requester sees what we wrote.
        barrier.store_and_light(&self.resists, demands.to_byte());
        Demands::BOTH.any_in(self.peek())
    }

    /// Marks the thread as parked if any of `demands` is pending, and says whether it did. The
    /// caller must then tell the requesters, and wait until the thread is freed.
    #[inline]
    #[must_use]
    pub(crate) fn park(&self, demands: Demands, place: Place) -> bool {
        let marks = demands.mark() | if place == Place::Poll { AT_POLL } else { 0 };
        let mark = |word| demands.any_in(word).then_some(word | marks);
        // Release pairs with `is_parked_for`. Acquire, when the request has gone already, pairs
        // with `withdraw`.
        self.poll.word.fetch_update(Release, Acquire, mark).is_ok()
    }

    #[inline]
    pub(crate) fn is_freed(&self) -> bool {
        // Acquire pairs with `withdraw`.
        self.poll.word.load(Acquire) & MARKS == 0
    }

    /// Says whether it has been freed. If not, the deadline has passed.
    pub(crate) fn sleep_until_freed(&self, deadline: &Deadline) -> bool {
        let doze = |word| (word & MARKS != 0).then_some(word | ASLEEP);
        // Acquire, when the mark has gone, pairs with `withdraw`.
        while let Ok(before) = self.poll.word.fetch_update(Relaxed, Acquire, doze) {
            if deadline.has_passed() {
                return false;
            }
            self.poll.wait(before | ASLEEP, deadline);
        }
        self.poll.word.fetch_and(!ASLEEP, Relaxed);
        true
    }

    /// Asks for the next withdrawal to take the task's waker. Fails if none of `demands` is posted.
    pub(crate) fn leave_waker(&self, demands: Demands) -> bool {
        let note = |w| demands.any_in(w).then_some(w | WAKER);
        // Relaxed: the waker itself is under the registry's lock.
        self.poll.word.fetch_update(Relaxed, Relaxed, note).is_ok()
    }

    pub(crate) fn interrupts(&self) -> u32 {
        // Acquire pairs with `interrupt`.
        self.poll.word.load(Acquire) & INTERRUPT_MASK
    }

    pub(crate) fn take_interrupts(&self, bits: u32) -> u32 {
        let bits = bits & INTERRUPT_MASK;
        // Acquire pairs with `interrupt`.
        self.poll.word.fetch_and(!bits, Acquire) & bits
    }

    pub(crate) fn has_call(&self) -> bool {
        self.peek() & CALL != 0
    }

    /// Relaxed: the calls themselves are under the registry's lock.
    pub(crate) fn set_has_call(&self, has_call: bool) {
        match has_call {
            true => self.poll.word.fetch_or(CALL, Relaxed),
            false => self.poll.word.fetch_and(!CALL, Relaxed),
        };
    }
}

/// Everyone else's side.
impl Record {
    #[track_caller]
    pub(crate) fn interrupt(&self, bits: u32) {
        expect_interrupts(bits);
        // Release pairs with `interrupts` and `take_interrupts`.
        self.poll.word.fetch_or(bits, Release);
    }

    /// Posts a request. [`Barrier::heavy`] must come between this and [`Self::yields_to`].
    #[inline]
    pub(crate) fn post(&self, demand: Demands) {
        self.poll.word.fetch_or(demand.0, Relaxed);
    }

    /// Whether the thread is parked, or is a task that waits to be woken.
    #[inline]
    pub(crate) fn is_waiting(&self) -> bool {
        self.peek() & (MARKS | WAKER) != 0
    }

    /// Whether the thread is out of the way of a posted request. Once this has been true, the
    /// thread stays out of the way until the request is withdrawn.
    #[inline]
    pub(crate) fn yields_to(&self, demand: Demands) -> bool {
        // Acquire pairs with `relent` and `resist`.
        self.resists.load(Acquire) & demand.to_byte() == 0 || self.is_parked_for(demand)
    }

    /// Whether the thread is parked, and cannot leave before `demand` is withdrawn.
    #[inline]
    pub(crate) fn is_parked_for(&self, demand: Demands) -> bool {
        // Acquire pairs with `park`.
        let word = self.poll.word.load(Acquire);
        demand.any_in(word & Demands::marked_in(word).0)
    }

    pub(crate) fn is_parked_at_poll(&self) -> bool {
        self.peek() & AT_POLL != 0
    }

    /// Withdraws a request. If this returns true, the caller must go on to wake the thread.
    #[inline]
    #[must_use]
    pub(crate) fn withdraw(&self, demand: Demands) -> bool {
        let without = |word: u32| {
            let rest = word & !demand.0;
            if Demands::marked_in(rest).any_in(rest) { rest } else { rest & !(MARKS | AT_POLL) }
        };
        let word = &self.poll.word;
        // Release pairs with `resist` and `park`.
        let (Ok(old) | Err(old)) = word.fetch_update(Release, Relaxed, |w| Some(without(w)));
        old & (ASLEEP | WAKER) != 0
    }

    /// Wakes the thread if it has been freed and is asleep. Says whether it has left a waker.
    pub(crate) fn wake(&self) -> bool {
        let word = self.peek();
        if word & (ASLEEP | MARKS) == ASLEEP {
            self.poll.wake_all();
        }
        word & WAKER != 0
    }

    /// Says whether it had left one.
    pub(crate) fn forget_waker(&self) -> bool {
        self.poll.word.fetch_and(!WAKER, Relaxed) & WAKER != 0
    }

    pub(crate) fn is_parked(&self) -> bool {
        self.peek() & MARKS != 0
    }

    pub(crate) fn is_cooperative(&self) -> bool {
        self.resists.load(Relaxed) & Demands::STOP.to_byte() != 0 && !self.is_parked()
    }
}

/// A forked child's side.
#[cfg(unix)]
impl Record {
    /// Leaves the record preemptive, with every poll taking the slow path.
    pub(crate) fn mark_lost(&self) {
        self.resists.store(Demands::NONE.to_byte(), Relaxed);
        self.poll.word.store(CALL, Relaxed);
    }
}
