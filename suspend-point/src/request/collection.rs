//! Waiting for a collection.

use std::ptr;

use super::Requester;
use crate::error::Error;
use crate::node::{Awaited, Ticket};
use crate::registry::Registry;
use crate::sync::Deadline;

impl Requester<'_> {
    #[track_caller]
    pub(crate) fn wait_for_collection(
        self,
        ticket: Ticket,
        deadline: &Deadline,
    ) -> Result<(), Error> {
        let core = self.core;
        assert!(
            ticket.world == ptr::from_ref(core).addr(),
            "waited with a ticket from another world"
        );
        self.expect_not_in_own_way();
        self.blocking(|| {
            let is_over = |now: &Registry| now.redeem(ticket).is_some();
            let mut registry = core.lock();
            if !is_over(&registry) {
                if registry.is_callers_turn() {
                    drop(registry);
                    panic!("waited for a collection inside one's own stop or handshake");
                }
                registry.set_awaited(self.header(), Some(Awaited::Collection(ticket)));
                self.me.inspect(|me| core.announce(me.header()));
                registry = core.wait(registry, &core.collected, deadline, is_over);
                registry.set_awaited(self.header(), None);
            }
            registry.redeem(ticket).unwrap_or(Err(Error::NoCollection))
        })
    }
}
