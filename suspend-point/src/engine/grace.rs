//! Deferring a closure, answering a summons, running what is ripe, and waiting when there is too much.
//!
//! `registry/graces.rs` tells the protocol.

use std::ptr;
use std::sync::Arc;
use std::sync::atomic::Ordering::{Relaxed, Release};
use std::time::Duration;

use super::{Core, Locked, Owner, Terms, entered};
use crate::node::{
    Batch, Batches, Deferred, Flags, GracePeriod, Limit, OsThread, Remote, Site, Status, Summons,
    os_thread,
};
use crate::registry::{Chores, Occasion};
use crate::report::{Kind, Wait};
use crate::sync::{Deadline, abort_on_panic, timer};

/// A thread that is batching hands in its bag when that has so many closures.
const FULL: usize = 64;

/// How long a caller that is at no safepoint waits when there is too much garbage. It may have a lock that
/// the late thread needs.
const HASTE: Duration = Duration::from_millis(1);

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
    pub(super) fn pass(self, occasion: Occasion) -> bool {
        let (core, is_in_region) = (self.core(), self.flags().has_any(Flags::REGIONS));
        // The thread may be half way through a change of mode.
        abort_on_panic(|| {
            let Chores { ripe, must_start_timer, must_wait } =
                core.lock().pass(&self.remote(), occasion, is_in_region);
            core.announce(self.header());
            let _unusable = self.unusable();
            if must_start_timer {
                core.start_timer();
            }
            core.dispose(ripe);
            must_wait
        })
    }

    /// The same for a thread that parks, if there is any need.
    #[inline]
    pub(super) fn pass_to_park(self) {
        if Summons::ANY.is_in(self.record().peek()) || self.local().is_batching.get() {
            self.pass(Occasion::Parking);
        }
    }

    /// The same at a poll, where a writer can be made to wait.
    pub(crate) fn answer_summons(self, site: Site) {
        let word = self.record().peek();
        if Summons::CHORE.is_in(word) && !Summons::GRACE.is_in(word) && self.is_alone() {
            return self.run_bag();
        }
        if Summons::ANY.is_in(word) && self.pass(Occasion::Poll) {
            self.blocking(site, || {
                let _unusable = self.unusable();
                let wait = Wait { waiter: Some(self.header()), site, label: None };
                self.core().work_off_backlog(wait, self.local().limit.get(), &Deadline::never());
            });
        }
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
    pub(crate) fn defer(&self, closure: Deferred, site: Site) {
        let has_bag = |me: &Owner<'_>| {
            ptr::eq(me.core(), self)
                && me.is_cooperative()
                && me.header().status() == Status::Attached
        };
        match entered::peek().filter(has_bag) {
            Some(me) => me.defer(closure, Limit::Loose),
            None => self.defer_without_bag(closure, site),
        }
    }

    #[inline(never)]
    fn defer_without_bag(&self, closure: Deferred, site: Site) {
        let mut batch = Batch::new(None, 1);
        batch.closures.push(closure);
        self.lock().hand_in(batch);
        // A chain of closures that each defer the next must not grow the stack.
        if !os_thread::leave_to_disposer(self) {
            self.work_off_backlog(
                Wait { waiter: None, site, label: None },
                Limit::Loose,
                &Deadline::after(HASTE),
            );
        }
    }

    /// Runs what is ripe, and waits for periods until there is not too much garbage.
    fn work_off_backlog(&self, wait: Wait<'_>, limit: Limit, deadline: &Deadline) {
        let terms = Terms { kind: Kind::Backlog, deadline, wait, is_handed_over: false };
        loop {
            let mut registry = self.lock();
            let (ripe, backlog) = (registry.advance(), registry.backlog(limit));
            drop(registry);
            self.dispose(ripe);
            let Some((period, late)) = backlog else { return };
            let has_come = |it: &Remote| {
                let registry = self.lock();
                registry.has_period_ended(period) || !registry.is_awaited_by_period(it.header())
            };
            // One of them may be further up the caller's own stack.
            if late.iter().any(|it| it.header().os_thread.get() == Some(OsThread::own()))
                || self.gather(late.iter(), &terms, has_come).is_err()
            {
                return;
            }
        }
    }

    fn dispose(&self, mut ripe: Batches) {
        while !ripe.is_empty() && os_thread::disposing(self, || drop(ripe)) {
            ripe = self.lock().advance();
        }
    }

    /// Unlocks, after a change that may have ended a period or made a node needless.
    #[inline]
    pub(crate) fn tidy(&self, mut registry: Locked<'_>) -> impl Drop + use<'_> {
        struct Tidy<'a, S>(&'a Core, Batches, S);
        impl<S> Drop for Tidy<'_, S> {
            #[inline]
            fn drop(&mut self) {
                if !self.1.is_empty() {
                    self.0.dispose(std::mem::take(&mut self.1));
                }
            }
        }
        Tidy(self, registry.advance(), self.take_spent(&mut registry))
    }

    pub(crate) fn begin_grace_period(&self) -> GracePeriod {
        let mut registry = self.lock();
        let number = registry.want_period();
        drop(self.tidy(registry));
        GracePeriod { world: ptr::from_ref(self).addr(), number }
    }

    fn start_timer(&self) {
        let world = Arc::downgrade(&self.share());
        let tick = move || {
            world.upgrade().is_some_and(|core| {
                let mut registry = core.lock();
                let goes_on = registry.tick();
                drop(core.tidy(registry));
                goes_on
            })
        };
        if !timer::start(tick) {
            let mut registry = self.lock();
            registry.end_timer();
            drop(self.tidy(registry));
        }
    }
}
