//! The protocol between one thread and those who want its attention.
//!
//! Requests make three *demands*: `STOP`, for stops and for handshakes that have queued; `VISIT`, for a
//! direct handshake; and `HOLD`, for holds, the debugger and shutdown. A thread publishes the demands
//! that it *resists*, meaning that their requester must wait for it. A requester posts its demand in
//! the thread's poll word. Each side stores, fences, then loads the other's word, so either the
//! requester waits or the thread sees the demand and parks.
//!
//! A thread parks by writing into its poll word which demands it is parked *for*. That mark overrides
//! what it resists. Whoever withdraws the last of those demands removes the mark in the same atomic
//! step. So the thread counts as running before it has even woken, and the next requester has to wait
//! for its next safepoint: no thread is starved.
//!
//! A thread that has changed mode many times goes *light*, and leaves out its fence. Nobody believes what
//! a light thread resists. A requester that tires of waiting for its mark [settles](Record::settle) it.

use std::cell::Cell;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};

use crate::sync::barrier::{self, Light};
use crate::sync::{AtomicBool, AtomicU8, Deadline, Futex, Sleepers, out_of_line};

/// The bits of a poll word that belong to the embedder: the low 16.
pub const INTERRUPT_MASK: u32 = (1 << 16) - 1;

#[inline]
#[track_caller]
pub(crate) fn expect_interrupts(bits: u32) {
    assert!(
        bits & !INTERRUPT_MASK == 0,
        "the interrupt bits {bits:#x} are not all yours: use only those of `INTERRUPT_MASK`"
    );
}

const ASLEEP: u32 = 1 << 16;
const WAKER: u32 = 1 << 17;
const DORMANT: u32 = 1 << 18;
const ADOPTED: u32 = 1 << 19;
const GRACE: u32 = 1 << 20;
const CHORE: u32 = 1 << 21;
const MARK_SHIFT: u32 = 3;
const MARKS: u32 = Demands::ALL.0 << MARK_SHIFT;
const AT_POLL: u32 = 1 << 30;
const CALL: u32 = 1 << 31;

/// What requests can demand of a thread: a set, placed as in the poll word.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct Demands(u32);

impl Demands {
    pub(crate) const NONE: Self = Self(0);
    pub(crate) const STOP: Self = Self(1 << 24);
    pub(crate) const HOLD: Self = Self(1 << 25);
    pub(crate) const VISIT: Self = Self(1 << 26);
    /// Those that take the thread's state.
    pub(crate) const STATE: Self = Self(Self::STOP.0 | Self::VISIT.0);
    pub(crate) const ALL: Self = Self(Self::STATE.0 | Self::HOLD.0);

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

/// Whether a thread that has read `word` as it resisted may go straight on.
#[inline]
pub(crate) fn is_door_open(word: u32) -> bool {
    word & (Demands::ALL.0 | DORMANT | GRACE) == 0
}

/// Whether stops or grace periods may have stopped looking at a thread that has read `word` at the door.
#[inline]
pub(crate) fn must_enlist(word: u32) -> bool {
    word & (DORMANT | GRACE) != 0
}

/// Why a thread must take the lock at its next safepoint, though nobody wants it to park.
#[derive(Clone, Copy)]
pub(crate) struct Summons(u32);

impl Summons {
    /// A grace period waits for it, or has found it idle.
    pub(crate) const GRACE: Self = Self(GRACE);
    /// It has garbage to hand in, to drop or to wait for.
    pub(crate) const CHORE: Self = Self(CHORE);
    pub(crate) const ANY: Self = Self(GRACE | CHORE);

    #[inline]
    pub(crate) fn is_in(self, word: u32) -> bool {
        word & self.0 != 0
    }
}

/// What a direct handshake must still do, once it has withdrawn `VISIT`.
pub(crate) struct VisitEnded {
    pub(crate) must_wake: bool,
    /// The registry has counted it as having the thread's turn, which it must give back.
    pub(crate) was_adopted: bool,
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
#[repr(C, align(8))]
pub(crate) struct Record {
    /// The poll word. Every write is a read-modify-write, so no writer can undo another.
    ///
    /// | Bits   | Meaning                                  | Set by       | Cleared by       |
    /// | ------ | ---------------------------------------- | ------------ | ---------------- |
    /// | 0..16  | the embedder's interrupts                | anyone       | anyone           |
    /// | 16     | asleep on this word                      | the thread   | the thread       |
    /// | 17     | a task has left its waker                | the thread   | whoever takes it |
    /// | 18     | dormant: stops pass it over              | a stop       | the registry     |
    /// | 19     | the registry knows of the direct visit   | the registry | with `VISIT`     |
    /// | 20     | a grace period wants word of it          | that period  | the thread       |
    /// | 21     | it has a chore with garbage              | the thread   | the thread       |
    /// | 24..27 | `STOP`, `HOLD`, `VISIT` is posted        | a requester  | a requester      |
    /// | 27..30 | parked for each of those                 | the thread   | a requester      |
    /// | 30     | parked at a poll                         | the thread   | with the marks   |
    /// | 31     | there may be a call to run               | its caller   | the thread       |
    poll: Futex,
    /// Written by the thread alone.
    ///
    /// | Value  | The thread is                       |
    /// | ------ | ----------------------------------- |
    /// | `NONE` | preemptive                          |
    /// | `HOLD` | preemptive, in a no-suspend region  |
    /// | `ALL`  | cooperative                         |
    resists: AtomicU8,
    /// Whether the thread stores `resists` with no fence. It sets this while nothing is posted. It is
    /// cleared while something is: by the thread, or by that requester after a heavy barrier. Writes are
    /// swaps, because loom orders two threads' plain stores too loosely.
    is_light: AtomicBool,
    /// Set as the thread relents, and by a handshake. A stop clears it. Relaxed, since `resists` or
    /// the turn orders it.
    has_run: std::sync::atomic::AtomicBool,
    light: Light,
    /// The thread's own: how many more times it must resist before it goes light.
    probation: Cell<u32>,
    /// What that starts from. With zero it stays fenced.
    full_probation: Cell<u32>,
}

/// The thread's side.
impl Record {
    pub(crate) fn new(probation: u32) -> Self {
        Self {
            poll: Futex::default(),
            resists: AtomicU8::new(Demands::NONE.to_byte()),
            is_light: AtomicBool::new(false),
            has_run: true.into(),
            light: Light::default(),
            probation: Cell::new(probation),
            full_probation: Cell::new(probation),
        }
    }

    /// The poll word, with no ordering: a hint to take a slow path.
    #[inline]
    pub(crate) fn peek(&self) -> u32 {
        self.poll.word.load(Relaxed)
    }

    /// The poll word, for a thread that resists everything, and goes on if it finds nothing there.
    #[inline]
    pub(crate) fn look(&self) -> u32 {
        // Acquire pairs with `withdraw`: we see what the last stop wrote.
        self.poll.word.load(Acquire)
    }

    /// Stores `resists` and returns the poll word, if the thread is light throughout.
    #[inline(always)]
    fn publish_lightly(&self, demands: Demands) -> Option<u32> {
        // This look is only a hint: an exchange just after a plain store is twice as slow.
        if !self.is_light.load(Relaxed) {
            return None;
        }
        // Release pairs with `yields_to`: the requester sees what we wrote.
        self.resists.store(demands.to_byte(), Release);
        self.light.fence();
        // The flag is read last, so we see either the demand of whoever clears it, or that it is clear.
        let word = self.look();
        self.is_light.load(Relaxed).then_some(word)
    }

    /// Stores `resists`, fences, and returns the poll word.
    #[inline(always)]
    pub(crate) fn publish(&self, demands: Demands) -> u32 {
        // The release pairs with `yields_to`, also for a stop that reads `HOLD` in place of `NONE`.
        barrier::store_and_fence(&self.resists, demands.to_byte());
        self.look()
    }

    /// Starts to resist more, and returns the poll word. A requester named there may have counted
    /// this thread already, so the caller must [`park`](Self::park) for it.
    #[inline(always)]
    pub(crate) fn resist(&self, demands: Demands) -> u32 {
        // A demand that it sees may be withdrawn before it parks, by a requester that has settled it.
        // The next requester then believes what it resists, so it must fence after all.
        if let Some(word) = self.publish_lightly(demands).filter(|&word| is_door_open(word)) {
            return word;
        }
        out_of_line();
        if demands == Demands::ALL {
            self.probation.set(self.probation.get().wrapping_sub(1));
            if self.probation.get() == 0 {
                return self.go_light();
            }
        }
        self.publish(demands)
    }

    /// Resists everything. Only such a thread may be light for a moment while a demand is posted.
    #[cold]
    fn go_light(&self) -> u32 {
        self.probation.set(self.full_probation.get());
        // Preparing can take milliseconds, for which nobody must wait.
        let is_unwanted = self.resists.load(Relaxed) == Demands::NONE.to_byte();
        if self.full_probation.get() == 0 || !is_unwanted {
            return self.publish(Demands::ALL);
        }
        if !barrier::prepare() {
            self.full_probation.set(0);
            return self.publish(Demands::ALL);
        }
        self.resists.store(Demands::ALL.to_byte(), Relaxed);
        // The fence orders both writes before the look. A requester that misses them has been seen.
        self.is_light.swap(true, Relaxed);
        barrier::fence_after_update();
        let word = self.look();
        if !is_door_open(word) {
            self.stop_being_light();
        }
        word
    }

    /// For the thread, when it has seen a demand: it spares that requester a heavy barrier.
    pub(crate) fn stop_being_light(&self) {
        if self.is_light.load(Relaxed) {
            // Release pairs with `yields_to`, which then sees the last store of `resists`.
            self.is_light.swap(false, Release);
        }
    }

    /// Resists only `demands` from now on. If this returns true, a requester must be told, or a summons answered.
    #[inline(always)]
    #[must_use]
    pub(crate) fn relent(&self, demands: Demands) -> bool {
        self.has_run.store(true, Relaxed);
        let word = self.publish_lightly(demands).unwrap_or_else(|| {
            out_of_line();
            self.publish(demands)
        });
        word & (Demands::ALL.0 | Summons::ANY.0) != 0
    }

    /// Resists nothing, for good. It leaves the thread's own cells alone, which may be another's by now.
    pub(crate) fn retire(&self) {
        self.publish(Demands::NONE);
        self.stop_being_light();
    }

    /// Marks the thread as parked if any of `demands` is pending, and says whether it did. The
    /// caller must then tell the requesters, and wait until the thread is freed.
    #[inline]
    #[must_use]
    pub(crate) fn park(&self, demands: Demands, place: Place) -> bool {
        let marks = demands.mark() | if place == Place::Poll { AT_POLL } else { 0 };
        // One that has just been made dormant must enlist first, or no stop would ask it once it is freed.
        let must_enlist = |word| word & DORMANT != 0 && Demands::STOP.any_in(demands.0);
        let mark = |word| (demands.any_in(word) && !must_enlist(word)).then_some(word | marks);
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

    /// Relaxed: what the bit stands for is under the registry's lock, or is the thread's own.
    #[inline]
    pub(crate) fn set_summons(&self, summons: Summons, is_set: bool) {
        match (is_set, summons.is_in(self.peek())) {
            (true, false) => _ = self.poll.word.fetch_or(summons.0, Relaxed),
            (false, true) => _ = self.poll.word.fetch_and(!summons.0, Relaxed),
            _ => {}
        }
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
    /// They have been [checked](expect_interrupts).
    pub(crate) fn interrupt(&self, bits: u32) {
        // Release pairs with `interrupts` and `take_interrupts`.
        self.poll.word.fetch_or(bits, Release);
    }

    /// Posts a request. [`barrier::fence_after_update`] must come between this and [`Self::yields_to`].
    #[inline]
    pub(crate) fn post(&self, demand: Demands) {
        self.poll.word.fetch_or(demand.0, Relaxed);
    }

    /// Whether the thread is out of the way of a posted request. Once this has been true, the
    /// thread stays out of the way until the request is withdrawn.
    #[inline]
    pub(crate) fn yields_to(&self, demand: Demands) -> bool {
        self.is_known_not_to_resist(demand) || self.is_parked_for(demand)
    }

    #[inline]
    fn is_known_not_to_resist(&self, demand: Demands) -> bool {
        // The first acquire pairs with whoever cleared the flag, and the second with `publish`.
        !self.is_light.load(Acquire) && self.resists.load(Acquire) & demand.to_byte() == 0
    }

    /// Whether the thread resists `demand`, even if it is light. That is current only for one that has
    /// taken the registry's lock since it last changed mode, as the caller has.
    pub(crate) fn is_known_to_resist(&self, demand: Demands) -> bool {
        self.resists.load(Relaxed) & demand.to_byte() != 0 && !self.is_parked_for(demand)
    }

    /// Summons the thread for a grace period, unless it is parked. Says whether it did. Then
    /// [`barrier::fence_after_update`] must come before [`Self::is_preemptive`].
    #[must_use]
    pub(crate) fn summon_unless_parked(&self) -> bool {
        let summon = |word| Some(if word & MARKS == 0 { word | GRACE } else { word });
        // Acquire pairs with `park`: its reads are over. Release pairs with `is_freed`: it will see what
        // has been replaced.
        self.poll.word.fetch_update(AcqRel, Relaxed, summon).is_ok_and(|word| word & MARKS == 0)
    }

    /// Whether the thread can be believed to be preemptive.
    pub(crate) fn is_preemptive(&self) -> bool {
        self.is_known_not_to_resist(Demands::STOP)
    }

    /// Makes what these threads resist believable. `demand` is posted to each, and stays so throughout.
    /// For a summons it is `NONE`.
    pub(crate) fn settle<'a>(records: impl Iterator<Item = &'a Self> + Clone, demand: Demands) {
        let light = records.filter(|it| it.is_light() && !it.is_parked_for(demand));
        if light.clone().next().is_some() {
            barrier::heavy(light.clone().map(|it| &it.light));
            // One that has gone light since has seen the demand, and resists it. The barrier's last fence
            // pairs with `yields_to`, for other requesters, who rely on it.
            light.for_each(|it| _ = it.is_light.swap(false, Relaxed));
        }
    }

    #[inline]
    pub(crate) fn is_light(&self) -> bool {
        self.is_light.load(Relaxed)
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

    /// Withdraws a demand. If this returns true, the caller must go on to wake the thread.
    #[inline]
    #[must_use]
    pub(crate) fn withdraw(&self, demand: Demands) -> bool {
        self.clear(demand.0) & (ASLEEP | WAKER) != 0
    }

    /// Clears bits, and the marks too if none of their demands is left. Returns the old word.
    #[inline]
    fn clear(&self, bits: u32) -> u32 {
        let without = |word: u32| {
            let rest = word & !bits;
            if Demands::marked_in(rest).any_in(rest) { rest } else { rest & !(MARKS | AT_POLL) }
        };
        // Release pairs with `look` and `park`, and with the next to take the state by this word.
        let (Ok(old) | Err(old)) =
            self.poll.word.fetch_update(Release, Relaxed, |w| Some(without(w)));
        old
    }

    /// Posts `VISIT`, unless another has. It has no force unless the thread is then seen to be open.
    #[inline]
    #[must_use]
    pub(crate) fn try_visit(&self) -> bool {
        // The caller's fence comes next, and pairs with `clear` and `adopt_visit`.
        self.poll.word.fetch_or(Demands::VISIT.0, Relaxed) & Demands::VISIT.0 == 0
    }

    #[inline]
    #[must_use]
    pub(crate) fn end_visit(&self) -> VisitEnded {
        // Usually the word has nothing else, and guessing that spares a load. Release as in `clear`.
        let guess = self.poll.word.compare_exchange(Demands::VISIT.0, 0, Release, Relaxed);
        let old = guess.unwrap_or_else(|_| self.clear(Demands::VISIT.0 | ADOPTED));
        VisitEnded { must_wake: old & (ASLEEP | WAKER) != 0, was_adopted: old & ADOPTED != 0 }
    }

    /// For whoever has just closed the thread: says whether a direct visit is going on, and if so has it
    /// end under the lock.
    #[must_use]
    pub(crate) fn adopt_visit(&self) -> bool {
        let adopt = |word| Some(if Demands::VISIT.any_in(word) { word | ADOPTED } else { word });
        // Release pairs with `try_visit`, so a later visitor sees the thread closed. Acquire pairs with
        // `clear`, so we see what earlier ones wrote.
        let (Ok(old) | Err(old)) = self.poll.word.fetch_update(AcqRel, Relaxed, adopt);
        Demands::VISIT.any_in(old)
    }

    #[inline]
    pub(crate) fn note_run(&self) {
        self.has_run.store(true, Relaxed);
    }

    /// For a stop, to which the thread has yielded: whether it has run since one last asked.
    #[inline]
    pub(crate) fn take_has_run(&self) -> bool {
        let has_run = self.has_run.load(Relaxed);
        if has_run {
            self.has_run.store(false, Relaxed);
        }
        has_run || Demands::STOP.to_byte() & self.resists.load(Relaxed) != 0
    }

    /// Has a stop's demand give way to the dormant bit, unless the thread is waiting for its end.
    #[must_use]
    pub(crate) fn make_dormant(&self) -> bool {
        let swap =
            |word| (word & (MARKS | WAKER) == 0).then_some(word & !Demands::STOP.0 | DORMANT);
        // Relaxed: a thread that finds the bit takes the lock before it goes on.
        self.poll.word.fetch_update(Relaxed, Relaxed, swap).is_ok()
    }

    /// Clears the dormant bit, and posts `demands` in the same step.
    pub(crate) fn rouse(&self, demands: Demands) {
        // Relaxed: the caller is the thread itself, or posts `STOP`, or has withdrawn it since the last stop.
        _ = self.poll.word.fetch_update(Relaxed, Relaxed, |word| Some(word & !DORMANT | demands.0));
    }

    /// Wakes the thread if it has been freed and is asleep. Says whether it has left a waker.
    pub(crate) fn wake(&self) -> bool {
        let word = self.peek();
        if word & (ASLEEP | MARKS) == ASLEEP {
            self.poll.wake(Sleepers::All);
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
        self.is_light.store(false, Relaxed);
        self.poll.word.store(CALL, Relaxed);
    }
}
