//! Handshakes, from when they have a thread's turn: with one thread, or as a *sweep* of them all.

use super::{Claim, Handover, Registry, Want};
use crate::node::{Demands, Header, Remote, Status};

/// What the end of a visit leaves to be done.
#[must_use]
pub(crate) struct VisitEnd {
    pub(crate) handover: Handover,
    /// The target has detached, and its state is the visitor's to drop.
    pub(crate) is_orphan: bool,
    /// The target has detached, and waits to hear that it has its state back.
    pub(crate) is_awaited: bool,
}

impl Registry {
    /// Takes the state of a thread that has yielded, unless it has detached.
    #[inline]
    #[must_use]
    pub(crate) fn begin_visit(&self, target: &Header) -> bool {
        let is_there = target.status() == Status::Attached;
        self.ledger(target).is_visited.set(is_there);
        is_there
    }

    /// Gives back the state, and the turn that was taken for `want`.
    #[inline]
    pub(crate) fn end_visit(&mut self, target: &Remote, want: Want<'_>) -> VisitEnd {
        let ledger = self.ledger(target.header());
        ledger.is_visited.set(false);
        ledger.turn.set(None);
        let is_leaving = target.header().status() == Status::Leaving;
        let is_orphan = is_leaving && self.finish_leaving(target);
        let handover = self.turns.give_back(want);
        VisitEnd { handover, is_orphan, is_awaited: is_leaving && !is_orphan }
    }

    /// Puts a sweep's bit on `thread`, if that is attached.
    #[must_use]
    pub(crate) fn choose(&self, sweep: &Claim<'_>, thread: &Header) -> bool {
        let (sweeps, is_there) = (&self.ledger(thread).sweeps, thread.status() == Status::Attached);
        if is_there {
            sweeps.set(sweeps.get() | sweep.sweep.get());
        }
        is_there
    }

    /// Lets others have the threads that `sweep` has not chosen.
    pub(crate) fn end_choosing(&mut self, sweep: &Claim<'_>) -> Handover {
        sweep.has_chosen.set(true);
        self.turns.hand_over()
    }

    pub(crate) fn is_chosen(&self, sweep: &Claim<'_>, thread: &Header) -> bool {
        self.ledger(thread).sweeps.get() & sweep.sweep.get() != 0
    }

    /// Posts `STOP` to a chosen thread, if its turn can be had.
    #[must_use]
    pub(crate) fn ask(&mut self, sweep: &Claim<'_>, thread: &Header) -> bool {
        let is_asked = self.is_chosen(sweep, thread) && self.turns.take_for_sweep(sweep, thread);
        if is_asked {
            thread.record.post(Demands::STOP);
            self.ledger(thread).needs_kick.set(true);
        }
        is_asked
    }

    /// Whether `sweep` has the thread's turn.
    pub(crate) fn is_asked(&self, sweep: &Claim<'_>, thread: &Header) -> bool {
        self.ledger(thread).turn.get() == sweep.owner
    }

    /// True once for each thread that `sweep` has asked.
    pub(crate) fn take_kick(&self, sweep: &Claim<'_>, thread: &Header) -> bool {
        self.is_asked(sweep, thread) && self.ledger(thread).needs_kick.take()
    }

    /// Takes a sweep's bit off a thread. If it was asked, the caller must end that visit instead.
    pub(crate) fn unchoose(&mut self, sweep: &Claim<'_>, thread: &Header) -> Option<Handover> {
        let sweeps = &self.ledger(thread).sweeps;
        sweeps.set(sweeps.get() & !sweep.sweep.get());
        (!self.is_asked(sweep, thread)).then(|| self.turns.hand_over())
    }
}
