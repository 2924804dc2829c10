//! Waiting for a collection.
//!
//! A ticket is the count of collections that had ended when it was taken. A waiter compares counts
//! under the lock, so it does not matter whether the collection ends before or after it waits.

use std::ptr;

use crate::error::Error;
use crate::registry::{Core, Registry};
use crate::request::Requester;
use crate::stall::Awaited;
use crate::sync::Deadline;

/// A claim on the next collection to end, from [`World::ticket`](crate::World::ticket).
///
/// A collection is a stop that was [marked](crate::Stopped::mark_collection) as one.
#[derive(Clone, Copy, Debug)]
pub struct Ticket {
    world: usize,
    collections: u64,
}

#[derive(Default)]
pub(crate) struct Collections {
    ended: u64,
    /// What `ended` became when a collector last panicked.
    last_failure: u64,
    pub(crate) is_closed: bool,
}

impl Collections {
    pub(crate) fn end(&mut self, has_panicked: bool) {
        self.ended += 1;
        if has_panicked {
            self.last_failure = self.ended;
        }
    }

    /// Whether a wait with this ticket is over.
    pub(crate) fn settles(&self, ticket: Ticket) -> bool {
        self.ended > ticket.collections || self.is_closed
    }
}

impl Core {
    pub(crate) fn ticket(&self) -> Ticket {
        Ticket { world: ptr::from_ref(self).addr(), collections: self.lock().collections.ended }
    }

    pub(crate) fn close(&self) {
        self.lock().collections.is_closed = true;
        self.collected.ring();
    }
}

impl Requester<'_> {
    #[track_caller]
    pub(crate) fn wait_for_collection(
        self,
        ticket: Ticket,
        deadline: Deadline,
    ) -> Result<(), Error> {
        let core = self.core;
        assert!(
            ticket.world == ptr::from_ref(core).addr(),
            "waited with a ticket from another world"
        );
        self.expect_not_in_own_way();
        self.blocking(|| {
            let is_over = |now: &Registry| now.collections.settles(ticket);
            let mut registry = core.lock();
            if !is_over(&registry) {
                if registry.is_callers_turn() {
                    drop(registry);
                    panic!("waited for a collection inside one's own stop or handshake");
                }
                self.set_awaited(&registry, Some(Awaited::Collection(ticket)));
                self.me.inspect(|me| core.announce(me.header()));
                registry = core.wait(registry, &core.collected, deadline, is_over);
                self.set_awaited(&registry, None);
            }
            match &registry.collections {
                it if it.last_failure > ticket.collections => Err(Error::CollectorPanicked),
                it if it.ended > ticket.collections => Ok(()),
                it if it.is_closed => Err(Error::Closed),
                _ => Err(Error::NoCollection),
            }
        })
    }
}
