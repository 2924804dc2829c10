//! Deferring a closure, answering a summons, running what is ripe, and waiting when there is too much.
//!
//! `registry/graces.rs` tells the protocol.

use std::sync::Arc;
use std::sync::atomic::Ordering::{Relaxed, Release};
use std::time::Duration;
use std::{mem, ptr};

use super::ripe::Ripe;
use super::{Core, Locked, Owner, Terms, entered};
use crate::node::{
    Batch, Chain, Deferred, Demands, Flags, GracePeriod, Limit, OsThread, Site, Status, Summons,
};
use crate::registry::{Chores, Occasion};
use crate::report::{Kind, Wait};
use crate::sync::{Deadline, abort_on_panic, timer};

/// A thread that is batching hands in its bag when that has so many closures.
const FULL: usize = 64;

impl Owner<'_> {
    /// The thread is cooperative.
    #[inline]
    pub(crate) fn defer(self, closure: Deferred, limit: Limit) {
        let local = self.local();
        local.limit.set(limit);
        let room = if local.is_batching.get() { FULL } else { 1 };
        let mut bag = local.bag.take().unwrap_or_else(|| Batch::new(Some(self.header().id), room));
        bag.closures.push(closure);
        if bag.closures.len() >= room {
            self.record().set_summons(Summons::CHORE, true);
        }
        local.bag.set(Some(bag));
    }

    /// The same at a safepoint. The thread goes on to poll.
    #[inline]
    pub(crate) fn defer_at_safepoint(self, closure: Deferred) {
        // A bag that has anything in it has set a bit, and comes first.
        if self.record().peek() == 0 && self.is_alone() {
            let _unusable = self.unusable();
            return closure.run();
        }
        self.defer(closure, Limit::Tight);
    }

    /// Whether the thread, which is at a safepoint, may run what it has deferred with no grace period.
    #[inline]
    fn is_alone(self) -> bool {
        let is_only_reader = &self.header().is_only_reader;
        is_only_reader.load(Relaxed)
            && !self.flags().has_any(Flags::REGIONS)
            // Release pairs with `begin_reading`.
            && is_only_reader.fetch_and(true, Release)
    }

    /// Answers any summons, and hands in the bag. Says whether the thread must wait for its garbage.
    #[cold]
    fn pass(self, occasion: Occasion) -> bool {
        let core = self.core();
        // The thread may be half way through a change of mode.
        abort_on_panic(|| {
            let (_unusable, mut registry) = (self.unusable(), core.lock());
            let mut chores = registry.pass(&self.remote(), occasion);
            let _ripe = (!self.is_cooperative())
                .then(|| core.count(&mut registry, mem::take(&mut chores.ripe)));
            drop(registry);
            core.announce(self.header());
            core.carry_out(chores)
        })
    }

    /// In a region the thread may have a lock that a closure needs, or a turn.
    fn occasion(self, in_region: Occasion) -> Occasion {
        if self.flags().has_any(Flags::REGIONS) { in_region } else { Occasion::Free }
    }

    /// For a thread that has just become preemptive.
    pub(super) fn pass_to_block(self) {
        if self.pass(self.occasion(Occasion::Long)) {
            timer::nap();
        }
    }

    /// For a thread that parks, if there is any need.
    #[inline]
    pub(super) fn pass_to_park(self) {
        let word = self.record().peek();
        if Summons::ANY.is_in(word) || self.local().is_batching.get() {
            self.pass(if Demands::HOLD.any_in(word) { Occasion::Long } else { Occasion::Brief });
        }
    }

    /// For a thread that polls, if there is any need. Says whether it must wait for its garbage.
    pub(crate) fn pass_at_poll(self) -> bool {
        let word = self.record().peek();
        if Summons::CHORE.is_in(word) && !Summons::GRACE.is_in(word) && self.is_alone() {
            self.run_bag();
            return false;
        }
        Summons::ANY.is_in(word) && self.pass(self.occasion(Occasion::Brief))
    }

    /// Runs what is ripe, and waits for periods until there is not too much garbage.
    #[cold]
    pub(super) fn work_off_backlog(self, site: Site) {
        let (core, wait) = (self.core(), Wait { waiter: Some(self.header()), site, label: None });
        let terms = Terms {
            kind: Kind::Backlog,
            deadline: &Deadline::after(Duration::MAX),
            wait,
            is_handed_over: false,
        };
        self.record().set_summons(Summons::CHORE, false);
        self.blocking(site, || {
            let _unusable = self.unusable();
            loop {
                let mut registry = core.lock();
                let (ripe, backlog) =
                    (core.take_ripe(&mut registry), registry.backlog(self.local().limit.get()));
                drop((registry, ripe));
                let Some((period, late)) = backlog else { return };
                // One of them may be further up the caller's own stack.
                if late.iter().any(|it| it.header().os_thread.get() == Some(OsThread::own())) {
                    return;
                }
                _ = core.gather(late.iter(), &terms, |it| {
                    let registry = core.lock();
                    registry.has_period_ended(period) || !registry.is_awaited_by_period(it.header())
                });
            }
        });
    }

    /// It keeps the bag for the next closure.
    fn run_bag(self) {
        self.record().set_summons(Summons::CHORE, false);
        let (mut bag, _unusable) = (self.local().bag.take(), self.unusable());
        bag.iter_mut().for_each(|bag| bag.closures.drain(..).for_each(Deferred::run));
        self.local().bag.set(self.local().bag.take().or(bag));
    }
}

impl Core {
    /// For any caller. It is no safepoint.
    #[inline]
    pub(crate) fn defer(&self, closure: Deferred) {
        let has_bag = |me: &Owner<'_>| {
            ptr::eq(me.core(), self)
                && me.is_cooperative()
                && me.header().status() == Status::Attached
        };
        match entered::peek().filter(has_bag) {
            Some(me) => me.defer(closure, Limit::Loose),
            None => self.defer_without_bag(closure),
        }
    }

    #[inline(never)]
    fn defer_without_bag(&self, closure: Deferred) {
        let mut batch = Batch::new(None, 1);
        batch.closures.push(closure);
        let chores = self.lock().hand_in(Some(batch));
        if self.carry_out(chores) {
            timer::nap();
        }
    }

    pub(crate) fn begin_grace_period(&self) -> GracePeriod {
        let mut registry = self.lock();
        let (number, chores) = (registry.want_period(), registry.hand_in(None));
        drop(registry);
        self.carry_out(chores);
        GracePeriod { world: ptr::from_ref(self).addr(), number }
    }

    /// Says whether the caller must go on to wait. One that may have a lock which a late thread needs only naps.
    fn carry_out(&self, chores: Chores) -> bool {
        if chores.must_start_timer {
            self.start_timer();
        }
        drop(chores.ripe);
        chores.must_wait
    }

    /// Unlocks, after a change that may have ended a period or made a node needless. Dropping the result
    /// runs the embedder's code.
    #[inline]
    pub(crate) fn tidy(&self, mut registry: Locked<'_>) -> (Ripe<'_>, Option<Chain>) {
        (self.take_ripe(&mut registry), self.take_spent(&mut registry))
    }

    fn start_timer(&self) {
        let world = Arc::downgrade(&self.share());
        let tick = move || {
            world.upgrade().is_some_and(|core| {
                let goes_on = core.lock().tick();
                core.drain();
                goes_on
            })
        };
        if !timer::start(tick) {
            self.lock().end_timer();
            self.drain();
        }
    }
}
