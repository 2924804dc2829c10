//! Tasks' wakers, and the passes that keep stops with no gap between them from starving a task.
//!
//! A parked thread runs on to its next safepoint before the next stop. A task that a resume wakes gets
//! a *pass* to do the same: the next stop lets it in, though `STOP` is posted. That stop waits only
//! briefly for the executor, and the tasks that it passes over are the only ones to get passes from it.

use std::sync::atomic::Ordering::Relaxed;
use std::task::Waker;

use super::Registry;
use crate::node::{Header, Status};

#[derive(Default)]
pub(super) struct Passes {
    pub(super) unused: usize,
    /// Whether the stop that has the turns has passed any task over.
    pub(super) were_revoked: bool,
}

impl Registry {
    /// Swaps a task's waker. The caller drops the old one once it has unlocked.
    #[must_use]
    pub(crate) fn replace_waker(&self, task: &Header, waker: Option<Waker>) -> Option<Waker> {
        task.is_woken.store(false, Relaxed);
        self.ledger(task).waker.replace(waker)
    }

    /// The caller wakes the result once it has unlocked.
    #[must_use]
    pub(crate) fn take_waker(&self, task: &Header) -> Option<Waker> {
        self.ledger(task).waker.take().inspect(|_| task.is_woken.store(true, Relaxed))
    }

    /// Gives a pass to a task that a stop is about to wake, if it deserves one.
    #[must_use]
    pub(crate) fn offer_pass(&mut self, task: &Header) -> bool {
        let ledger = task.ledger(&self.key);
        let is_given = task.status() == Status::Attached
            && (ledger.was_passed_over.take() || !self.passes.were_revoked);
        self.passes.unused += usize::from(is_given && !ledger.has_pass.replace(true));
        is_given
    }

    /// Says whether the task had one. If so, a stop may be waiting to hear.
    #[must_use]
    pub(crate) fn use_pass(&mut self, task: &Header) -> bool {
        let had_pass = self.ledger(task).has_pass.take();
        self.passes.unused -= usize::from(had_pass);
        had_pass
    }

    pub(crate) fn has_unused_passes(&self) -> bool {
        self.passes.unused > 0
    }

    pub(crate) fn revoke_passes(&mut self) {
        if self.has_unused_passes() {
            for ledger in self.roster.iter().map(|thread| self.ledger(thread.header())) {
                ledger.was_passed_over.set(ledger.has_pass.take());
            }
            self.passes = Passes { unused: 0, were_revoked: true };
        }
    }
}
