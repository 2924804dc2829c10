//! Making a forked child's registry whole again.

use super::Registry;
use crate::node::{OsThread, Remote, Status};

impl Registry {
    /// No fewer than a fork can lose.
    pub(crate) fn roster_len(&self) -> usize {
        self.roster.iter().count()
    }

    /// Ends everything that anyone has asked for, but the caller's stop and its own shutdown, and
    /// strikes out every thread but the stop's requester and those that are `kept`. Each is shown to
    /// `lose` first. Returns the new size of the stop's set.
    pub(crate) fn keep_only(
        &mut self,
        is_kept: impl Fn(&Remote) -> bool,
        mut lose: impl FnMut(&Remote),
    ) -> usize {
        self.turns.forget_queue();
        self.calls.forget_all();
        self.holds.end_all();
        self.holds.shutdown.take_if(|it| it.origin.taker != OsThread::own());
        self.holds.closer.take_if(|closer| *closer != OsThread::own());
        drop(self.stop.leavers.drain());
        let threads = self.roster.pin();
        self.roster.keep_one_pin();
        (self.attached, self.unborn, self.stop.late_births, self.passes.unused) = (0, 0, 0, 0);
        let mut stopped = 0;
        for thread in threads.iter() {
            let header = thread.header();
            self.ledger(header).forget_requests();
            if header.status() == Status::Attached && (is_kept(thread) || self.is_exempt(header)) {
                self.attached += 1;
                stopped += usize::from(self.stop.covers(thread.id()));
                _ = self.update_hold(header);
            } else if header.status() != Status::Gone {
                self.end_reading(thread);
                lose(thread);
                self.roster.remove(thread);
            }
        }
        self.restart_periods();
        stopped
    }
}
