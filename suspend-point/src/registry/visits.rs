//! Handshakes, from when they have a thread's turn: with one thread, or as a *sweep* of them all.

use super::{Claim, Handover, Registry, Want};
use crate::node::{Header, Remote, Status, ThreadId};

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

    /// Puts a sweep's bit on every attached thread, and lets others have the rest.
    pub(crate) fn choose_all(&mut self, sweep: &Claim<'_>) -> Handover {
        for sweeps in self.threads().map(|thread| &self.ledger(thread.header()).sweeps) {
            sweeps.set(sweeps.get() | sweep.sweep.get());
        }
        sweep.has_chosen.set(true);
        self.turns.hand_over()
    }

    /// The threads from `first` on that a sweep has chosen, and whose turns it has yet to take.
    pub(crate) fn chosen_from(
        &self,
        sweep: &Claim<'_>,
        first: ThreadId,
    ) -> impl Iterator<Item = &Remote> {
        let bit = sweep.sweep.get();
        let is_chosen = move |thread: &Header| {
            thread.status() == Status::Attached && self.ledger(thread).sweeps.get() & bit != 0
        };
        self.roster.iter_from(first).filter(move |thread| is_chosen(thread.header()))
    }

    /// Takes a chosen thread's turn, if it can be had. The sweep must then [end](Self::end_visit) a visit.
    #[must_use]
    pub(crate) fn take_chosen(&mut self, sweep: &Claim<'_>, thread: &Header) -> bool {
        let is_taken = self.turns.take_for_sweep(sweep, thread);
        if is_taken {
            self.unchoose(sweep, thread);
        }
        is_taken
    }

    /// Ends a sweep, which has given back every turn that it took.
    pub(crate) fn end_sweep(&mut self, sweep: &Claim<'_>) -> Handover {
        self.roster.iter().for_each(|thread| self.unchoose(sweep, thread.header()));
        self.leave_queue(sweep)
    }

    fn unchoose(&self, sweep: &Claim<'_>, thread: &Header) {
        let sweeps = &self.ledger(thread).sweeps;
        sweeps.set(sweeps.get() & !sweep.sweep.get());
    }
}
