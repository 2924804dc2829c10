//! Who waits for whom, so that a wait that could never end can be refused.

use std::iter;

use super::holds::Placed;
use super::{Registry, Tenure};
use crate::node::{Awaited, Demands, Header, OsThread, Remote, Status, ThreadId};
use crate::report::Origin;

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
            // After a shutdown, even one that is blocked never runs again.
            let is_parked = thread.record.is_parked_for(Demands::HOLD);
            is_parked
                || self.is_shut_down() && self.is_held(thread)
                || self.awaits_caller(thread, any_token)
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
        let has_its_turn = has_stop || thread.visitor.get() == Some(own);
        match ledger.awaits.get() {
            Some(Awaited::Turn) => has_stop || self.turns.is_queued_behind(thread, own),
            Some(Awaited::Departure) => has_its_turn,
            Some(Awaited::Collection(ended)) => self.redeem(ended).is_none(),
            Some(Awaited::Call(_)) if has_stop => true,
            _ => has_its_turn && thread.record.is_parked_for(Demands::STATE),
        }
    }

    /// The requests that can keep a waiter waiting: the stop, and the holds of its thread.
    pub(crate) fn obstacles<'a>(
        &'a self,
        parked: Option<&'a Header>,
    ) -> impl Iterator<Item = Origin> {
        let holds = parked.filter(|it| self.is_held(it)).into_iter().flat_map(|thread| {
            let covers = |hold: &&Placed| {
                hold.target.map_or(self.is_suspended(thread), |id| id == thread.id)
            };
            let placed = self.holds.placed.iter().map(|(_, hold)| hold).filter(covers);
            self.holds.shutdown.iter().map(|it| it.origin).chain(placed.map(|hold| hold.origin))
        });
        self.stop.origin.into_iter().chain(holds)
    }

    /// Whether one of those, or a handshake, belongs to an OS thread that a fork has left behind.
    pub(crate) fn has_lost_obstacle(&self, parked: Option<&Header>) -> bool {
        self.obstacles(parked).any(|it| it.taker.is_lost())
            || self.turns.has_lost_claims()
            || parked.and_then(|it| it.visitor.get()).is_some_and(OsThread::is_lost)
    }

    /// Whether `holder` has a hold on `me`, itself or through the threads that it holds. If `me` then
    /// held it, each would be parked with the token that frees the next.
    pub(crate) fn is_held_by(&self, me: ThreadId, holder: ThreadId) -> bool {
        let mut held = vec![me];
        let mut next = 0;
        while let Some(&target) = held.get(next) {
            next += 1;
            for (_, hold) in self.holds.placed.iter().filter(|(_, it)| it.target == Some(target)) {
                held.extend(hold.by.filter(|by| !held.contains(by)));
            }
        }
        held.contains(&holder)
    }

    /// Whether `me`, which is preemptive, would close a cycle by waiting for `awaited`.
    pub(crate) fn would_deadlock(&self, me: ThreadId, awaited: Awaited) -> bool {
        // A thread that waits is preemptive. So it runs no call, and is held unless in a region.
        let obstacle = |awaited| match awaited {
            Awaited::Call(id) | Awaited::End(id) => self.roster.get(id),
            Awaited::Hold(id) => {
                self.roster.get(id).filter(|it| it.record().is_known_to_resist(Demands::HOLD))
            }
            _ => None,
        };
        let next = |thread: &&Remote| obstacle(self.ledger(thread.header()).awaits.get()?);
        iter::successors(obstacle(awaited), next).take(self.attached).any(|it| it.id() == me)
    }
}
