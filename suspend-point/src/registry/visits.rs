//! Handshakes, from when they have a thread's turn: with one thread, or as a *sweep* of them all.
//!
//! A handshake that nobody follows leaves its thread *open*. The next is then *direct*: it posts `VISIT`,
//! sees that the thread is still open, and never takes the lock. Anyone else who wants the thread closes
//! it first, and *adopts* a direct visit that is going on, as if that had taken the turn in the usual way.

use std::sync::atomic::Ordering::{Relaxed, Release};

use super::{Claim, Handover, Registry, Want};
use crate::node::{Header, OsThread, Remote, Status, ThreadId};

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
    pub(crate) fn begin_visit(&mut self, target: &Remote) -> bool {
        let is_there = target.header().status() == Status::Attached;
        self.ledger(target.header()).is_visited.set(is_there);
        // Its state may change, which the next census must learn.
        target.record().note_run();
        self.enlist(target);
        is_there
    }

    /// Gives back the state, and the turn.
    #[inline]
    pub(crate) fn end_visit(&mut self, target: &Remote) -> VisitEnd {
        self.ledger(target.header()).is_visited.set(false);
        let is_leaving = target.header().status() == Status::Leaving;
        let is_orphan = is_leaving && self.finish_leaving(target);
        let handover = self.turns.give_back(Want::One(target.header()));
        self.open(target);
        VisitEnd { handover, is_orphan, is_awaited: is_leaving && !is_orphan }
    }

    #[inline]
    fn open(&mut self, thread: &Remote) {
        let header = thread.header();
        if header.status() == Status::Attached && self.turns.is_unwanted(header) {
            // A stop closes only the threads that are active.
            self.enlist(thread);
            self.open += 1;
            // Release pairs with `Visit::direct`, which sees what was written under the turn.
            header.is_open.store(true, Release);
        }
    }

    #[inline]
    pub(super) fn close_for(&mut self, want: Want<'_>) {
        match want {
            _ if self.open == 0 => {}
            Want::One(thread) => self.close_one(thread),
            Want::Stop | Want::Sweep => {
                // Closing a thread changes nothing in the view.
                self.roster.active.view().iter_from(0).for_each(|it| self.close_one(it.header()));
            }
        }
    }

    fn close_one(&mut self, thread: &Header) {
        // Relaxed: it changes under the lock, and the adoption orders it for visitors.
        if thread.is_open.load(Relaxed) {
            thread.is_open.store(false, Relaxed);
            self.open -= 1;
            if thread.record.adopt_visit() {
                self.turns.take_one(thread);
                self.ledger(thread).is_visited.set(true);
                if thread.visitor.get().is_some_and(OsThread::is_lost) {
                    self.turns.note_lost_claim();
                }
            }
        }
    }

    /// Puts a sweep's bit on every attached thread, and lets others have the rest.
    pub(crate) fn choose_all(&mut self, sweep: &Claim<'_>) -> Handover {
        for sweeps in self.threads().map(|thread| &self.ledger(thread.header()).sweeps) {
            sweeps.set(sweeps.get() | sweep.sweep.get());
        }
        sweep.has_chosen.set(true);
        self.turns.hand_over(Want::Sweep)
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
