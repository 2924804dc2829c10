//! A task at the door. It never parks there: it leaves its waker, or is let in ahead of a stop.

use std::sync::atomic::Ordering::Relaxed;
use std::task::Waker;
use std::time::Duration;

use super::Owner;
use super::stuck::expect_no_lost_request;
use crate::node::{Demands, Flags, Mode, Site};
use crate::report::Wait;
use crate::sync::Deadline;

impl Owner<'_> {
    /// Becomes cooperative and runs any calls, or else has `waker` woken when that is worth another try.
    #[inline]
    pub(crate) fn begin_poll(self, site: Site, waker: &Waker) -> bool {
        loop {
            let is_woken = self.header().is_woken.load(Relaxed);
            if !(!is_woken && self.try_enter() || self.enter_or_wake(waker)) {
                return false;
            }
            if !self.has_call_to_serve() || !self.serve_call(site) {
                self.header().is_between_polls.store(false, Relaxed);
                return true;
            }
            // The call may have been let through a hold, which is back.
            self.switch(Mode::Preemptive);
        }
    }

    #[inline]
    pub(crate) fn end_poll(self) {
        self.header().is_between_polls.store(true, Relaxed);
        self.switch(Mode::Preemptive);
    }

    /// Leaves `waker` for whoever sends the task a call.
    #[cold]
    pub(crate) fn register_waker(self, waker: &Waker) {
        let copy = Some(waker.clone());
        let registry = self.core().lock();
        // One that was taken meanwhile may have been of another executor's.
        let was_woken = self.header().is_woken.load(Relaxed);
        let _older = (!was_woken).then(|| registry.replace_waker(self.header(), copy));
        let has_call = self.record().has_call();
        drop(registry);
        if has_call || was_woken {
            waker.wake_by_ref();
        }
    }

    #[cold]
    fn enter_or_wake(self, waker: &Waker) -> bool {
        let (core, header) = (self.core(), self.header());
        loop {
            let (mut has_entered, copy) = (self.try_enter(), Some(waker.clone()));
            let mut registry = core.lock();
            let _older = registry.replace_waker(header, copy);
            let had_pass = registry.use_pass(header);
            let is_held = Demands::HOLD.any_in(self.record().peek());
            if !has_entered && had_pass && !is_held && registry.admit_latecomer() {
                // The lock orders this with the stop's next look, and with any hold.
                self.enlist(&mut registry);
                self.record().publish(Demands::ALL);
                self.local().update(|flags| flags.without(Flags::PREEMPTIVE));
                has_entered = true;
            }
            let is_decided = has_entered || self.record().leave_waker(Demands::ALL);
            let was_last = had_pass && !registry.has_unused_passes();
            drop(registry);
            if was_last {
                core.changed.ring();
            }
            if is_decided {
                return has_entered;
            }
        }
    }

    /// The door for a task whose canceller is cooperative. A stop of their world waits for that one,
    /// so it lets this one in. Only a handshake, or another world's stop, has to be waited out.
    #[cold]
    pub(super) fn enter_escorted(self, site: Site) {
        let core = self.core();
        let wait = Wait { waiter: Some(self.header()), site, label: None };
        loop {
            let mut registry = core.lock();
            self.enlist(&mut registry);
            let word = self.record().publish(Demands::ALL);
            if !Demands::STATE.any_in(word) || registry.admit_latecomer() {
                return;
            }
            let _unwanted = registry.replace_waker(self.header(), None);
            let listening = core.changed.listen();
            let is_waiting = self.record().leave_waker(Demands::STATE);
            drop(registry);
            self.relent(self.flags().resists_when_preemptive());
            if is_waiting {
                drop(expect_no_lost_request(core.lock(), None, site));
                core.watch(wait, None, &Deadline::after(Duration::MAX), |until| {
                    core.changed.sleep(listening, until);
                    !until.has_passed()
                });
            }
        }
    }
}
