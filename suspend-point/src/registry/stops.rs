//! A stop, from when it has the turns: it is *posted*, it *closes* once every thread has yielded, its
//! set is *fixed* once no state is being made or dropped, it *resumes* and it ends.

use std::ptr::NonNull;
use std::time::{Duration, Instant};

use super::active::ActiveView;
use super::{Claim, Handover, Registry, Snapshot, Want};
use crate::node::{Activity, Chain, Demands, Header, OsThread, Remote, ThreadId};
use crate::report::{Origin, PauseTotals, StopReport};
use crate::sync::FEW_THREADS;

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
    /// Those of them to which it posts `STOP`, and the attached requester.
    pub(crate) active: ActiveView,
    has_taken_census: bool,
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

/// What a stop must still wait for, once it has seen every thread yield.
pub(crate) enum Fixing {
    /// Nothing. Its set has this size.
    Done(usize),
    /// Tasks that have passes, which it may revoke.
    Passes,
    /// Threads that it has let in, to yield again.
    Latecomers,
    /// States that are being dropped, or made by threads before this one.
    States(ThreadId),
}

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
    pub(super) origin: Option<Origin>,
    /// Whether a thread has been let in since the stop last looked at them all.
    has_latecomers: bool,
    /// Once it has closed, the first id whose birth must wait for its end, and how many do.
    closed_at: Option<ThreadId>,
    pub(super) late_births: usize,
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
            origin: None,
            has_latecomers: false,
            closed_at: None,
            late_births: 0,
            end: None,
            leavers: Chain::new(|ledger| &ledger.next_in_request),
            kept: None,
            totals: PauseTotals::default(),
        }
    }

    pub(super) fn is_closed(&self) -> bool {
        self.closed_at.is_some()
    }

    pub(super) fn keeps_out(&self, unborn: ThreadId) -> bool {
        self.closed_at.is_some_and(|first| unborn >= first)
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
        requester: Option<&Remote>,
        tenure: Tenure,
        origin: Origin,
    ) -> StopData {
        (self.stop.origin, self.passes.were_revoked) = (Some(origin), false);
        (self.stop.exempt, self.stop.tenure) = (claim.caller.map(|it| it.id), tenure);
        // It may become cooperative inside its own stop, and must not inherit `STOP` then.
        requester.inspect(|me| self.enlist(me));
        StopData {
            exempt: requester.map(Remote::node),
            tenure,
            owner: claim.owner,
            threads: self.roster.pin(),
            active: self.roster.active.view(),
            has_taken_census: false,
            is_posted: false,
            report: StopReport::default(),
            start: None,
            collection: None,
        }
    }

    /// Has newcomers inherit `STOP`. Says whether there are others, to whom the caller must post it.
    #[inline]
    #[must_use]
    pub(crate) fn post_stop(&mut self, stop: &mut StopData) -> bool {
        self.refresh(stop);
        (self.stop.is_posted, stop.is_posted) = (true, true);
        stop.active.len() > usize::from(stop.exempt.is_some())
    }

    /// Lets a thread be cooperative in spite of `STOP`, if that is a stop's which has not closed, or which
    /// still waits for the caller's work on another state.
    #[must_use]
    pub(crate) fn admit_latecomer(&mut self) -> bool {
        let is_admitted =
            self.stop.is_posted && (!self.stop.is_closed() || self.is_waiting_for_caller());
        self.stop.has_latecomers |= is_admitted;
        is_admitted
    }

    /// Whether a stop that has closed may be waiting for a state that the caller is making or dropping.
    pub(super) fn is_waiting_for_caller(&self) -> bool {
        !self.stop.is_fixed() && Activity::Settling.is_going_on()
    }

    /// Tries to fix the set, now that every thread has yielded. Whoever has attached meanwhile did so
    /// with `STOP` posted.
    #[inline]
    pub(crate) fn fix_stop(&mut self, stop: &mut StopData) -> Fixing {
        self.refresh(stop);
        if self.has_unused_passes() {
            return Fixing::Passes;
        }
        if std::mem::take(&mut self.stop.has_latecomers) {
            return Fixing::Latecomers;
        }
        let closed_at = *self.stop.closed_at.get_or_insert(self.roster.next_id());
        if self.unborn + self.dying > self.stop.late_births {
            return Fixing::States(closed_at);
        }
        self.stop.number += 1;
        self.stop.end = Some(self.roster.next_id());
        if stop.active.len() > FEW_THREADS {
            self.take_census(stop, true);
        }
        // A task that was cancelled since the stop closed has left its state in the set.
        Fixing::Done(self.attached + self.stop.leavers.iter().count())
    }

    #[inline]
    fn refresh(&self, stop: &mut StopData) {
        self.roster.refresh(&mut stop.threads);
        stop.active = self.roster.active.view();
    }

    fn take_census(&mut self, stop: &mut StopData, prunes: bool) {
        let end = self.stop.end.expect("the set is fixed");
        self.roster.active.take_census(end, stop.exempt, prunes);
        (stop.active, stop.has_taken_census) = (self.roster.active.view(), true);
    }

    /// Has the active view take in every member that has run since `census`. Returns this stop's.
    pub(crate) fn recall_since(&mut self, stop: &mut StopData, census: u64) -> u64 {
        if !stop.has_taken_census {
            self.take_census(stop, false);
        }
        self.roster.active.enlist_since(census);
        stop.active = self.roster.active.view();
        self.roster.active.censuses()
    }

    /// Makes a thread active if it is dormant. It inherits `STOP`, as a newcomer does.
    #[inline]
    pub(crate) fn enlist(&mut self, thread: &Remote) {
        let inherited = if self.stop.is_posted { Demands::STOP } else { Demands::NONE };
        self.roster.active.enlist(thread, inherited);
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

    /// Stops newcomers inheriting `STOP`. The active view gains those that have done so, from whom the
    /// caller must withdraw it.
    #[inline]
    pub(crate) fn unpost_stop(&mut self, stop: &mut StopData) {
        self.stop.is_posted = false;
        stop.active = self.roster.active.view();
    }

    /// Lets the leavers go, and gives back the turns.
    ///
    /// # Safety
    ///
    /// The stop's snapshots are not used again.
    #[inline]
    pub(crate) unsafe fn end_stop(&mut self, stop: &StopData, pause: Option<Duration>) -> StopEnd {
        pause.inspect(|&pause| self.stop.totals.add(stop.report, pause));
        (self.stop.end, self.stop.exempt, self.stop.origin) = (None, None, None);
        (self.stop.closed_at, self.stop.late_births, self.stop.has_latecomers) = (None, 0, false);
        let mut is_awaited = self.unborn > 0;
        let mut orphans = Chain::new(|ledger| &ledger.next_in_request);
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

    pub(crate) fn stops_ended(&self) -> u64 {
        self.stop.number - u64::from(self.stop.is_fixed())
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

    /// Whether a stop can fix its set as soon as the threads that are there now have yielded.
    #[inline]
    pub(crate) fn is_settled(&self) -> bool {
        self.unborn + self.dying + self.passes.unused == 0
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
