//! Waiting for a turn, and passing one on.

use super::stuck::expect_no_lost_request;
use super::{Core, Locked, Owner, Terms};
use crate::error::Error;
use crate::registry::{Claim, Handover};
use crate::sync;

impl Core {
    /// Returns once `claim` has what it wants. An attached `caller` does any waiting preemptive.
    ///
    /// # Safety
    ///
    /// A sweep that is served is still in the queue, and must leave it before it moves or is dropped.
    #[inline]
    pub(crate) unsafe fn take_turn<'a>(
        &'a self,
        mut registry: Locked<'a>,
        claim: &Claim<'_>,
        caller: Option<Owner<'_>>,
        terms: &Terms<'_>,
    ) -> Result<Locked<'a>, Error> {
        if registry.try_take_turn(claim) {
            return Ok(registry);
        }
        // SAFETY: the caller's promise.
        let queue = |registry| unsafe { self.queue_for_turn(registry, claim, caller, terms) };
        let Some(me) = caller.filter(|me| me.is_cooperative()) else { return queue(registry) };
        drop(registry);
        // The way back cannot park one who has the turn: it is in a region, and any `STOP` would
        // need a turn that it has.
        me.blocking(terms.wait.site, || queue(self.lock()).map(drop))?;
        Ok(self.lock())
    }

    /// # Safety
    ///
    /// As [`Self::take_turn`].
    #[cold]
    unsafe fn queue_for_turn<'a>(
        &'a self,
        mut registry: Locked<'a>,
        claim: &Claim<'_>,
        caller: Option<Owner<'_>>,
        terms: &Terms<'_>,
    ) -> Result<Locked<'a>, Error> {
        let deadline = terms.deadline;
        registry = expect_no_lost_request(registry, None, terms.wait.site);
        let wait = |ahead: usize| {
            let (is_next, is_near) = (ahead == 0, ahead < sync::FEW_THREADS);
            let is_served = || claim.served.is_given();
            // Requesters that take turns would otherwise each fall asleep while the last one wakes.
            let is_served_soon = || {
                is_next && sync::spin_until(is_served) || is_near && sync::yield_until(is_served)
            };
            if !(deadline.has_passed() || is_served_soon()) {
                self.watch(terms.wait, None, deadline, |until| {
                    claim.served.wait(until);
                    is_served()
                });
            }
            self.lock()
        };
        // SAFETY: nothing here unwinds, and every way out finds the claim served or makes it leave.
        let ahead = unsafe { registry.join_queue(claim) };
        if !claim.served.is_given() {
            drop(registry);
            caller.inspect(|me| self.announce(me.header()));
            registry = wait(ahead);
        }
        if claim.served.is_given() {
            return Ok(registry);
        }
        let handover = registry.leave_queue(claim);
        self.hand_over(registry, handover);
        Err(Error::Busy)
    }

    /// Unlocks, and tells whoever can use a turn that has come free.
    #[inline]
    pub(crate) fn hand_over(&self, registry: Locked<'_>, handover: Handover) {
        drop(registry);
        drop(handover.next);
        if handover.has_sweeps {
            self.sweepers.ring();
        }
    }
}
