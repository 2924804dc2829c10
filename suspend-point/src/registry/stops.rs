//! A stop, from when it has the turns: it is *posted*, its set is *fixed*, it *resumes* and it ends.

use std::ptr::NonNull;
use std::time::{Duration, Instant};

use super::{Claim, Handover, Registry, Snapshot, Want};
use crate::node::{Chain, Header, OsThread, Remote, ThreadId};
use crate::report::{PauseTotals, StopReport};

/// How a stop ends.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Tenure {
    /// It ends with a closure.
    Scoped,
    /// It is a token, which may go to another thread.
    Owned,
}

/// What a stop's holder knows of it, and reads without the lock.
#[derive(Clone, Copy)]
pub(crate) struct StopData {
    /// The attached requester, which the pin keeps alive.
    pub(crate) exempt: Option<NonNull<Header>>,
    pub(crate) tenure: Tenure,
    /// The OS thread whose own stop this counts as.
    pub(crate) owner: Option<OsThread>,
    /// Pinned until the end.
    pub(crate) threads: Snapshot,
    /// Whether `STOP` is posted: by this stop, or by the last one on its behalf.
    pub(crate) is_posted: bool,
    pub(crate) report: StopReport,
    /// When `STOP` was posted, if the world times its pauses.
    pub(crate) start: Option<Instant>,
    /// For a collection, whether its thread was unwinding before it began.
    pub(crate) collection: Option<bool>,
}

// SAFETY: the pointer stands for a shared reference to a header's atomics.
unsafe impl Send for StopData {}
// SAFETY: as for `Send`.
unsafe impl Sync for StopData {}

/// What the end of a stop leaves to be done.
#[must_use]
pub(crate) struct StopEnd {
    pub(crate) handover: Handover,
    /// Whether a thread waits for this, to attach or detach.
    pub(crate) is_awaited: bool,
    /// Threads that have detached, whose states are the stop's to drop.
    pub(crate) orphans: Chain,
}

pub(super) struct Stops {
    /// Counts the stops whose sets have been fixed.
    number: u64,
    /// Whether a newcomer inherits `STOP`.
    pub(super) is_posted: bool,
    /// The attached requester.
    pub(super) exempt: Option<ThreadId>,
    pub(super) tenure: Tenure,
    /// Once the set is fixed, the first id that is not in it.
    end: Option<ThreadId>,
    pub(super) leavers: Chain,
    /// A stop that was left in the world's keeping.
    kept: Option<StopData>,
    totals: PauseTotals,
}

impl Stops {
    pub(super) fn new() -> Self {
        Self {
            number: 0,
            is_posted: false,
            exempt: None,
            tenure: Tenure::Scoped,
            end: None,
            leavers: Chain::new(|ledger| &ledger.next_leaver),
            kept: None,
            totals: PauseTotals::default(),
        }
    }

    pub(super) fn is_fixed(&self) -> bool {
        self.end.is_some()
    }

    /// Whether an attached thread with this id is in the set.
    pub(super) fn covers(&self, id: ThreadId) -> bool {
        self.end.is_some_and(|end| id < end)
    }
}

/// Transitions, in order.
impl Registry {
    /// Starts the stop whose claim has been served. It must be [ended](Self::end_stop).
    #[inline]
    pub(crate) fn open_stop(
        &mut self,
        claim: &Claim<'_>,
        exempt: Option<NonNull<Header>>,
        tenure: Tenure,
    ) -> StopData {
        (self.stop.exempt, self.stop.tenure) = (claim.caller.map(|it| it.id), tenure);
        StopData {
            exempt,
            tenure,
            owner: claim.owner,
            threads: self.roster.pin(),
            is_posted: self.stop.is_posted,
            report: StopReport::default(),
            start: None,
            collection: None,
        }
    }

    /// Has newcomers inherit `STOP`. Says whether there are others, to whom the caller must post it.
    #[inline]
    #[must_use]
    pub(crate) fn post_stop(&mut self, stop: &mut StopData) -> bool {
        self.roster.refresh(&mut stop.threads);
        (self.stop.is_posted, stop.is_posted) = (true, true);
        self.attached + self.unborn > usize::from(stop.exempt.is_some())
    }

    /// Fixes the set, once every thread has yielded, and returns its size. It fails while a state is
    /// being made. Whoever has attached meanwhile did so with `STOP` posted, so has never run.
    #[inline]
    pub(crate) fn fix_stop(&mut self, stop: &mut StopData) -> Option<usize> {
        self.roster.refresh(&mut stop.threads);
        if self.unborn > 0 {
            return None;
        }
        self.stop.number += 1;
        self.stop.end = Some(self.roster.next_id());
        Some(self.attached)
    }

    pub(crate) fn keep_stop(&mut self, stop: StopData) {
        self.stop.kept = Some(stop);
    }

    pub(crate) fn take_kept_stop(&mut self) -> Option<StopData> {
        self.stop.kept.take()
    }

    /// The stop is ending, on another OS thread than its owner's.
    pub(crate) fn disown_stop(&mut self) {
        self.turns.disown_stop();
    }

    /// If the next in line is sure to stop the world, binds it to, and returns its attached requester.
    pub(crate) fn promise_next_stop(&self) -> Option<Option<ThreadId>> {
        self.turns.promise_next_stop()
    }

    /// Stops newcomers inheriting `STOP`, unless the next stop does. Returns those that have done so
    /// since the set was fixed, from whom the caller must withdraw it.
    #[inline]
    #[must_use]
    pub(crate) fn unpost_stop(&mut self, stop: &mut StopData, has_heir: bool) -> Snapshot {
        self.stop.is_posted = has_heir;
        self.roster.refresh(&mut stop.threads)
    }

    /// Lets the leavers go, and gives back the turns.
    ///
    /// # Safety
    ///
    /// The stop's snapshots are not used again.
    #[inline]
    pub(crate) unsafe fn end_stop(&mut self, stop: &StopData, pause: Option<Duration>) -> StopEnd {
        pause.inspect(|&pause| self.stop.totals.add(stop.report, pause));
        (self.stop.end, self.stop.exempt) = (None, None);
        let mut is_awaited = self.unborn > 0;
        let mut orphans = Chain::new(|ledger| &ledger.next_leaver);
        for leaver in self.stop.leavers.drain() {
            match self.finish_leaving(&leaver) {
                true => orphans.push(leaver),
                false => is_awaited = true,
            }
        }
        // SAFETY: this is the stop's pin, and the rest is the caller's promise.
        unsafe { self.roster.unpin() };
        StopEnd { handover: self.turns.give_back(Want::Stop), is_awaited, orphans }
    }
}

/// Questions.
impl Registry {
    /// Tells the stop whose set was last fixed from any other.
    pub(crate) fn stop_number(&self) -> u64 {
        self.stop.number
    }

    /// Whether the calling OS thread has a stop whose set is fixed.
    #[cfg(unix)]
    pub(crate) fn is_inside_stop(&self) -> bool {
        self.is_callers_stop() && self.stop.is_fixed()
    }

    /// Whether `thread` has asked for the stop that has the turns.
    pub(crate) fn is_exempt(&self, thread: &Header) -> bool {
        self.stop.exempt == Some(thread.id)
    }

    #[inline]
    pub(crate) fn has_unborn(&self) -> bool {
        self.unborn > 0
    }

    /// The first thread of the fixed set whose id is at least `first`.
    pub(crate) fn stopped_from(&self, first: ThreadId) -> Option<&Remote> {
        let thread = self.roster.iter_from(first).find(|it| it.header().has_state())?;
        self.stop.covers(thread.id()).then_some(thread)
    }

    pub(crate) fn pause_totals(&self) -> PauseTotals {
        self.stop.totals
    }
}
