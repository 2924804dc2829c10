//! Whose turn it is to post `STOP` to a thread.
//!
//! Each thread has one turn. A handshake takes its target's, and a stop takes them all. A requester
//! that cannot have what it wants joins one queue. It is served once that is free and nobody ahead
//! of it wants the same, so requesters that conflict go in order, and the others overlap.
//!
//! Whoever gives a turn back hands it straight to the next in line, and wakes only that one. The
//! queue is linked through its members' own stack frames, so it never allocates.

use std::cell::Cell;
use std::iter;
use std::ptr::{self, NonNull};

use super::Registry;
use crate::node::{Activity, Awaited, Header, OsThread, ThreadId, UnderLock};
use crate::sync::{Signal, Wake};

#[derive(Clone, Copy)]
pub(crate) enum Want<'a> {
    /// Every turn.
    Stop,
    /// One thread's turn.
    One(&'a Header),
    /// A number, with which to take each thread's turn as it comes free. A sweep stays in the queue
    /// until it ends, which keeps its place in line for each of them.
    Sweep,
}

/// One request's place in line. Its cells are under the registry's lock.
pub(crate) struct Claim<'a> {
    want: Want<'a>,
    /// An owned token that exempts nobody can move between OS threads, so it has none.
    pub(super) owner: Option<OsThread>,
    pub(super) caller: Option<&'a Header>,
    /// Whether it is a stop with no condition, and whether the stop before it has relied on that.
    is_sure_to_stop: bool,
    is_promised: Cell<bool>,
    /// A sweep's bit, once it is served.
    pub(super) sweep: Cell<u32>,
    /// Whether a sweep has put its bit on the threads that it wants. Until then it wants them all.
    pub(super) has_chosen: Cell<bool>,
    pub(crate) served: Signal,
    previous: Cell<Link>,
    next: Cell<Link>,
}

type Link = Option<NonNull<Claim<'static>>>;

impl<'a> Claim<'a> {
    #[inline]
    pub(crate) fn new(want: Want<'a>, owner: Option<OsThread>, caller: Option<&'a Header>) -> Self {
        let (is_sure_to_stop, is_promised, sweep, has_chosen, previous, next) = Default::default();
        let served = Signal::new();
        Self {
            want,
            owner,
            caller,
            is_sure_to_stop,
            is_promised,
            sweep,
            has_chosen,
            served,
            previous,
            next,
        }
    }

    #[inline]
    pub(crate) fn sure_to_stop(self, is_sure_to_stop: bool) -> Self {
        Self { is_sure_to_stop, ..self }
    }
}

/// Who must be told, once the lock is released, that a turn has come free.
#[must_use]
pub(crate) struct Handover {
    pub(crate) next: Option<Wake>,
    pub(crate) has_sweeps: bool,
}

impl Registry {
    /// Gives `claim` what it wants, if that is free and nobody is queued.
    #[inline]
    pub(crate) fn try_take_turn(&mut self, claim: &Claim<'_>) -> bool {
        let turns = &mut self.turns;
        if turns.first.is_none() && turns.handshakes == 0 {
            turns.forks = OsThread::forks();
        }
        let is_ours = turns.first.is_none()
            && !matches!(claim.want, Want::Sweep)
            && turns.is_free(claim.want);
        if is_ours {
            turns.take(claim);
        }
        is_ours
    }

    /// Queues `claim`, which may be served at once. Says whether it is first in line.
    ///
    /// # Safety
    ///
    /// It is neither moved nor dropped until it has been served or has [left](Self::leave_queue). A
    /// sweep must leave in either case.
    pub(crate) unsafe fn join_queue(&mut self, claim: &Claim<'_>) -> bool {
        let is_first = self.turns.first.is_none();
        self.turns.join(claim);
        self.set_awaited(claim.caller, Some(Awaited::Turn));
        // Only the newcomer can be served, and it is awake.
        drop(self.turns.serve());
        is_first
    }

    /// Whether a stop that is ending counts on `claim` to come next, so that it must not give up.
    pub(crate) fn is_promised(&self, claim: &Claim<'_>) -> bool {
        claim.is_promised.get()
    }

    /// Takes a claim out of the queue: a sweep that has ended, or any that was never served.
    pub(crate) fn leave_queue(&mut self, claim: &Claim<'_>) -> Handover {
        self.set_awaited(claim.caller, None);
        self.turns.sweeps &= !claim.sweep.get();
        self.turns.unlink(claim);
        self.turns.hand_over()
    }

    /// Whether the calling OS thread has the stop.
    #[inline]
    pub(crate) fn is_callers_stop(&self) -> bool {
        self.turns.stop.flatten().is_some_and(|owner| owner == OsThread::own())
    }

    /// Whether the calling OS thread has the stop, or any thread's turn.
    #[inline]
    pub(crate) fn is_callers_turn(&self) -> bool {
        self.is_callers_stop() || Activity::Handshake.is_going_on() && self.is_callers_handshake()
    }

    #[cold]
    fn is_callers_handshake(&self) -> bool {
        let own = Some(OsThread::own());
        self.turns.queue().any(|sweep| sweep.served.is_given() && sweep.owner == own)
            || self.roster.iter().any(|thread| self.ledger(thread.header()).turn.get() == own)
    }
}

#[derive(Default)]
pub(super) struct Turns {
    /// The owner of the stop that has every turn.
    stop: Option<Option<OsThread>>,
    /// How many handshakes have turns, leaving out the sweeps.
    handshakes: usize,
    /// The bits of the sweeps that have been served.
    sweeps: u32,
    /// How many forks there had been when the oldest handshake, sweep or queued claim was made.
    forks: usize,
    first: Link,
    last: Link,
}

// SAFETY: the links are followed only under the registry's lock, and a claim takes that lock to
// leave the queue before it is dropped.
unsafe impl Send for Turns {}

impl UnderLock for Turns {}

impl Turns {
    /// The queue, oldest first.
    fn queue(&self) -> impl Iterator<Item = &Claim<'static>> {
        // SAFETY: as for `Send`.
        let follow = |link: Link| link.map(|claim| unsafe { claim.as_ref() });
        iter::successors(follow(self.first), move |claim| follow(claim.next.get()))
    }

    #[inline]
    fn is_free(&self, want: Want<'_>) -> bool {
        self.stop.is_none()
            && match want {
                Want::Stop => self.handshakes == 0 && self.sweeps == 0,
                Want::One(thread) => thread.ledger(self).turn.get().is_none(),
                Want::Sweep => self.sweeps != u32::MAX,
            }
    }

    /// Whether someone ahead of `claim` in the queue comes first for `want`.
    fn is_behind(&self, claim: &Claim<'_>, want: Want<'_>) -> bool {
        let mut ahead = self.queue().take_while(|other| !ptr::addr_eq(*other, claim));
        ahead.any(|other| match (other.want, want) {
            (Want::Stop, _) | (_, Want::Stop) => true,
            (_, Want::Sweep) => false,
            (Want::One(theirs), Want::One(ours)) => ptr::eq(theirs, ours),
            (Want::Sweep, Want::One(ours)) => {
                !other.has_chosen.get() || ours.ledger(self).sweeps.get() & other.sweep.get() != 0
            }
        })
    }

    #[inline]
    fn take(&mut self, claim: &Claim<'_>) {
        match claim.want {
            Want::Stop => self.stop = Some(claim.owner),
            Want::One(thread) => {
                thread.ledger(self).turn.set(claim.owner);
                self.handshakes += 1;
            }
            Want::Sweep => {
                claim.sweep.set(1 << self.sweeps.trailing_ones());
                self.sweeps |= claim.sweep.get();
            }
        }
    }

    /// Gives back what was taken for `want`. A sweep keeps its number until it leaves the queue.
    #[inline]
    pub(super) fn give_back(&mut self, want: Want<'_>) -> Handover {
        match want {
            Want::Stop => self.stop = None,
            Want::One(_) => self.handshakes -= 1,
            Want::Sweep => {}
        }
        self.hand_over()
    }

    #[inline]
    pub(super) fn hand_over(&mut self) -> Handover {
        Handover { next: self.first.and_then(|_| self.serve()), has_sweeps: self.sweeps != 0 }
    }

    /// Takes one thread's turn for a sweep, if it is free and the sweep is next in line.
    pub(super) fn take_for_sweep(&mut self, sweep: &Claim<'_>, thread: &Header) -> bool {
        let is_ours = self.is_free(Want::One(thread)) && !self.is_behind(sweep, Want::One(thread));
        if is_ours {
            thread.ledger(self).turn.set(sweep.owner);
        }
        is_ours
    }

    /// Serves every claim that can be. All wake-ups but one are made at once.
    #[must_use]
    fn serve(&mut self) -> Option<Wake> {
        let (mut link, mut wake) = (self.first, None);
        while let Some(claim) = link {
            // SAFETY: as for `Send`.
            let claim = unsafe { claim.as_ref() };
            link = claim.next.get();
            if !claim.served.is_given()
                && self.is_free(claim.want)
                && !self.is_behind(claim, claim.want)
            {
                self.take(claim);
                if !matches!(claim.want, Want::Sweep) {
                    self.unlink(claim);
                }
                claim.caller.inspect(|caller| caller.ledger(self).awaits.set(None));
                wake = claim.served.give().or(wake);
            }
            if matches!(claim.want, Want::Stop) {
                break;
            }
        }
        wake
    }

    fn join(&mut self, claim: &Claim<'_>) {
        let link = Some(NonNull::from(claim).cast());
        claim.previous.set(self.last);
        match self.last {
            // SAFETY: as for `Send`.
            Some(last) => unsafe { last.as_ref() }.next.set(link),
            None => self.first = link,
        }
        self.last = link;
    }

    fn unlink(&mut self, claim: &Claim<'_>) {
        let (previous, next) = (claim.previous.take(), claim.next.take());
        match previous {
            // SAFETY: as for `Send`.
            Some(previous) => unsafe { previous.as_ref() }.next.set(next),
            None => self.first = next,
        }
        match next {
            // SAFETY: as for `Send`.
            Some(next) => unsafe { next.as_ref() }.previous.set(previous),
            None => self.last = previous,
        }
    }

    /// If the next in line is sure to stop the world, keeps it from giving up before it is served,
    /// and returns its attached requester.
    pub(super) fn promise_next_stop(&self) -> Option<Option<ThreadId>> {
        let next = self.queue().next().filter(|claim| claim.is_sure_to_stop)?;
        next.is_promised.set(true);
        Some(next.caller.map(|caller| caller.id))
    }

    /// The owner of the stop that has every turn, if there is such a stop.
    #[inline]
    pub(super) fn stop_owner(&self) -> Option<Option<OsThread>> {
        self.stop
    }

    /// The stop that has every turn is ending, on another OS thread than its owner's.
    pub(super) fn disown_stop(&mut self) {
        self.stop = Some(None);
    }

    /// Whether `thread` is in the queue, and cannot be served while `owner` keeps its handshake.
    pub(super) fn is_queued_behind(&self, thread: &Header, owner: OsThread) -> bool {
        let mut is_after_stop = false;
        self.queue().any(|claim| {
            is_after_stop |= matches!(claim.want, Want::Stop);
            let shares =
                matches!(claim.want, Want::One(it) if it.ledger(self).turn.get() == Some(owner));
            claim.caller.is_some_and(|it| ptr::eq(it, thread)) && (is_after_stop || shares)
        })
    }

    pub(super) fn has_lost_claims(&self) -> bool {
        self.forks != OsThread::forks() && (self.first.is_some() || self.handshakes > 0)
    }

    /// Forgets the claims of the threads that a fork has lost. The forker has a stop.
    #[cfg(unix)]
    pub(super) fn forget_queue(&mut self) {
        (self.first, self.last) = (None, None);
    }
}
