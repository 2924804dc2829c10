//! Who waits for whom, so that a wait that could never end can be refused.

use std::iter;

use super::{Registry, Tenure};
use crate::node::{Awaited, Demands, Header, OsThread, Remote, Status, ThreadId};

impl Registry {
    /// Records what a requester waits for, if it is attached.
    pub(crate) fn set_awaited(&self, requester: Option<&Header>, awaited: Option<Awaited>) {
        requester.inspect(|me| self.ledger(me).awaits.set(awaited));
    }

    /// Whether `id` is held, or waits for the caller's turn to end. If `any_token`, an owned stop
    /// counts as the caller's.
    pub(crate) fn is_stalled(&self, id: ThreadId, any_token: bool) -> bool {
        let thread = self.roster.get(id).map(|thread| thread.header());
        thread.filter(|thread| thread.status() != Status::Gone).is_some_and(|thread| {
            thread.record.is_parked_for(Demands::HOLD) || self.awaits_caller(thread, any_token)
        })
    }

    /// Whether `thread` cannot go on until the caller's turn has ended.
    pub(crate) fn awaits_caller(&self, thread: &Header, any_token: bool) -> bool {
        let is_token = self.turns.stop_owner().is_some() && self.stop.tenure == Tenure::Owned;
        let has_stop = self.is_callers_stop() || any_token && is_token;
        if !has_stop && !self.is_callers_turn() {
            return false;
        }
        let (own, ledger) = (OsThread::own(), self.ledger(thread));
        let has_its_turn = has_stop || ledger.turn.get() == Some(own);
        match ledger.awaits.get() {
            Some(Awaited::Turn) => has_stop || self.turns.is_queued_behind(thread, own),
            Some(Awaited::Departure) => has_its_turn,
            Some(Awaited::Collection(ticket)) => self.redeem(ticket).is_none(),
            Some(Awaited::Call(_)) if has_stop => true,
            _ => has_its_turn && thread.record.is_parked_for(Demands::STOP),
        }
    }

    /// Whether `me`, which is preemptive, would close a cycle by waiting for `awaited`.
    pub(crate) fn would_deadlock(&self, me: ThreadId, awaited: Awaited) -> bool {
        // A thread that waits is preemptive. So it runs no call, and is held unless in a region.
        let obstacle = |awaited| match awaited {
            Awaited::Call(id) => self.roster.get(id),
            Awaited::Hold(id) => {
                self.roster.get(id).filter(|it| !it.record().yields_to(Demands::HOLD))
            }
            _ => None,
        };
        let next = |thread: &&Remote| obstacle(self.ledger(thread.header()).awaits.get()?);
        iter::successors(obstacle(awaited), next).take(self.attached).any(|it| it.id() == me)
    }
}
