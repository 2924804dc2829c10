//! Waiting for a collection.

use std::iter;
use std::ptr;
use std::time::Instant;

use super::Requester;
use crate::engine::{Locked, Terms};
use crate::error::Error;
use crate::node::{Awaited, Ticket};
use crate::registry::Registry;
use crate::report::{Origin, Reason};
use crate::sync::Deadline;

impl<'a> Requester<'a> {
    /// Panics if a wait with this ticket could never end.
    #[track_caller]
    pub(crate) fn expect_to_redeem(self, ticket: Ticket) {
        assert!(
            ticket.world == ptr::from_ref(self.core).addr(),
            "waited with a ticket from another world: take it from the world that you ask"
        );
        assert!(
            !self.has_turn() || self.core.lock().redeem(ticket.collections).is_some(),
            "waited for a collection inside one's own stop or handshake: wait once that has ended"
        );
        self.expect_to_wait();
    }

    pub(crate) fn wait_for_collection(
        self,
        ticket: Ticket,
        terms: &Terms<'_>,
    ) -> Result<(), Error> {
        self.blocking(|| {
            let mut registry = self.core.lock();
            if registry.redeem(ticket.collections).is_none() {
                registry.set_awaited(self.header(), Some(Awaited::Collection(ticket.collections)));
                self.me.inspect(|me| self.core.announce(me.header()));
                registry = self.await_collection(registry, ticket, terms);
                registry.set_awaited(self.header(), None);
            }
            registry.redeem(ticket.collections).unwrap_or(Err(Error::NoCollection))
        })
    }

    /// A long wait is no fault in itself, so it is reported only if it can be seen to be one.
    fn await_collection(
        self,
        mut registry: Locked<'a>,
        ticket: Ticket,
        terms: &Terms<'_>,
    ) -> Locked<'a> {
        let (core, stops) = (self.core, registry.stops_ended());
        let is_over = |now: &Registry| now.redeem(ticket.collections).is_some();
        if terms.deadline.remaining().is_none() {
            let (start, mut patience) = (Instant::now(), core.patience(terms.deadline));
            loop {
                registry = core.wait(registry, &core.collected, &patience, is_over);
                let own = registry.obstacles(None).find(Origin::is_callers);
                let is_unmarked =
                    registry.collections_ended() == 0 && registry.stops_ended() > stops;
                let reason = own.map(Reason::Own).or(is_unmarked.then_some(Reason::Unmarked));
                if let Some(reason) = reason.filter(|_| !is_over(&registry)) {
                    drop(registry);
                    core.report(terms.wait, start.elapsed(), reason, iter::empty());
                    registry = core.lock();
                } else if !is_over(&registry) && registry.collections_ended() == 0 {
                    patience = Deadline::after(start.elapsed());
                    continue;
                }
                break;
            }
        }
        core.wait(registry, &core.collected, terms.deadline, is_over)
    }
}
