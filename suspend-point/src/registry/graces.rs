//! Grace periods, and the garbage that waits for them.
//!
//! One period is under way at a time. It summons each *reader*, and ends when all have answered from a
//! safepoint. One that is parked is not summoned. One that is then found preemptive becomes *idle*: it is
//! no longer a reader, and its summons stays, to be answered at the door. So a period costs only what has run.
//!
//! A thread hands in what it defers at its next safepoint, and whoever ends a period drops what has
//! ripened. That needs no help, but costs a period for each closure. So while closures come often, a *timer*
//! begins periods, and threads fill their bags and drop their own. It also drops what
//! has ripened for a caller that cannot. A thread that is the only reader needs no periods.

use std::mem;
use std::ptr::NonNull;
use std::sync::atomic::Ordering::{Acquire, Relaxed};

use super::Registry;
use crate::node::{
    Batch, Batches, Demands, Header, Limit, OsThread, Record, Remote, Standing, Summons, UnderLock,
};
use crate::sync::timer::{Pace, QUIET_EVENTS, QUIET_TICKS};
use crate::sync::{List, barrier};

#[derive(Default)]
pub(super) struct Graces {
    readers: List,
    /// How many of them the period waits for. With none, there is no period.
    awaited: usize,
    begun: u64,
    /// Whether another period must begin, even with no garbage for it.
    is_wanted: bool,
    /// What waits for the next period, what waits for this one, and what waits only to be dropped.
    fresh: Batches,
    ripening: Batches,
    ripe: Batches,
    pace: Pace,
    timer: Option<Timer>,
    runners: Runners,
}

/// The threads that are running closures, and are not cooperative.
#[derive(Default)]
struct Runners {
    /// They are gone if there has been a fork since.
    forks: usize,
    count: usize,
    is_awaited: bool,
    is_fork_waiting: bool,
}

struct Timer {
    /// It is gone if there has been a fork since.
    forks: usize,
    /// How many closures have come since its last tick.
    closures: usize,
    quiet_ticks: u32,
}

// SAFETY: the links are of attached threads, and are followed only under the registry's lock.
unsafe impl Send for Graces {}

impl UnderLock for Graces {}

/// What a thread can do about ripe closures, where it answers its summons.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Occasion {
    /// It can run them.
    Free,
    /// It cannot, but will soon be at another safepoint.
    Brief,
    /// It cannot, and may be away for any time.
    Long,
}

/// What a thread must do once it has unlocked. Dropping this runs closures.
#[must_use]
pub(crate) struct Chores {
    pub(crate) ripe: Batches,
    pub(crate) must_start_timer: bool,
    /// It has added to too much garbage. It is summoned until it has waited, or need not.
    pub(crate) must_wait: bool,
}

impl Graces {
    fn readers(&self) -> impl Iterator<Item = NonNull<Header>> + use<> {
        // SAFETY: it is the list of those links.
        self.readers.iter().map(|link| unsafe { Header::of_reader_link(link) })
    }

    fn awaited(&self) -> impl Iterator<Item = &Header> + Clone {
        // SAFETY: a thread stops being a reader before it leaves.
        let readers =
            self.readers.iter().map(|link| unsafe { Header::of_reader_link(link).as_ref() });
        readers.filter(|it| it.ledger(self).standing.get() == Standing::Awaited)
    }

    fn set_standing(&mut self, node: NonNull<Header>, standing: Standing) {
        // SAFETY: each caller has a thread that is on the roster.
        let before = unsafe { node.as_ref() }.ledger(self).standing.replace(standing);
        self.awaited += usize::from(standing == Standing::Awaited);
        self.awaited -= usize::from(before == Standing::Awaited);
        // SAFETY: it is listed just while it is not idle, and it is made idle before it leaves.
        unsafe {
            match (before == Standing::Idle, standing == Standing::Idle) {
                (true, false) => self.readers.push(Header::reader_link(node)),
                (false, true) => self.readers.remove(Header::reader_link(node).as_ref()),
                _ => {}
            }
        }
    }

    fn timer(&mut self) -> Option<&mut Timer> {
        self.timer.as_mut().filter(|timer| timer.forks == OsThread::forks())
    }

    /// Says whether the caller must start it.
    fn need_timer(&mut self) -> bool {
        let is_new = self.timer().is_none();
        if is_new {
            self.timer = Some(Timer { forks: OsThread::forks(), closures: 0, quiet_ticks: 0 });
        }
        is_new
    }

    /// Says whether there was one.
    fn take(&mut self, batch: Option<Box<Batch>>) -> bool {
        let Some(batch) = batch.filter(|it| !it.closures.is_empty()) else { return false };
        if let Some(timer) = self.timer() {
            timer.closures += batch.closures.len();
        }
        self.fresh.push(batch);
        true
    }

    fn is_over(&self, limit: Limit) -> bool {
        limit.is_passed_by([&self.fresh, &self.ripening, &self.ripe])
    }

    fn only_reader(&self) -> Option<&Header> {
        let link = self.readers.first().filter(|&first| Some(first) == self.readers.last())?;
        // SAFETY: a thread stops being a reader before it leaves.
        Some(unsafe { Header::of_reader_link(link).as_ref() })
    }

    /// Ends the period if it waits for nobody, and begins those that are needed. `caller` is at a safepoint.
    fn advance(&mut self, caller: Option<NonNull<Header>>) {
        while self.awaited == 0 {
            self.ripe.append(&mut self.ripening);
            if !mem::take(&mut self.is_wanted) && self.fresh.is_empty() {
                return;
            }
            self.ripening.append(&mut self.fresh);
            self.begun += 1;
            self.summon(caller);
        }
    }

    fn summon(&mut self, caller: Option<NonNull<Header>>) {
        // SAFETY: a thread stops being a reader before it leaves.
        let header = |node: NonNull<Header>| unsafe { node.as_ref() };
        for node in self.readers().filter(|&node| Some(node) != caller) {
            if header(node).record.summon_unless_parked() {
                self.set_standing(node, Standing::Awaited);
            }
        }
        if self.awaited == 0 {
            return;
        }
        barrier::fence_after_update();
        // A light thread could block without seeing its summons, and without our seeing that it has.
        Record::settle(self.awaited().map(|it| &it.record), Demands::NONE);
        for node in self.readers() {
            let thread = header(node);
            if thread.ledger(self).standing.get() == Standing::Awaited
                && thread.record.is_preemptive()
            {
                self.set_standing(node, Standing::Idle);
                self.take(thread.local.bag.take());
            }
        }
    }
}

/// A thread's own transitions.
impl Registry {
    /// Makes the caller a reader, if it is idle. It is new, or is on its way to being cooperative.
    pub(crate) fn begin_reading(&mut self, me: &Remote) {
        if self.ledger(me.header()).standing.get() == Standing::Idle {
            if let Some(other) =
                self.graces.only_reader().filter(|it| it.is_only_reader.load(Relaxed))
            {
                // Acquire pairs with `is_alone`: we see what it has replaced, or it sees that we have come.
                other.is_only_reader.swap(false, Acquire);
            }
            self.graces.set_standing(me.node(), Standing::Reader);
            me.header().local.is_batching.set(false);
            me.header().set_only_reader(false);
            me.record().set_summons(Summons::GRACE, false);
        }
    }

    /// The caller, which has no value of any cell, answers its summons and hands in its bag.
    pub(crate) fn pass(&mut self, me: &Remote, occasion: Occasion) -> Chores {
        let (graces, header) = (&mut self.graces, me.header());
        let has_given = graces.take(header.local.bag.take());
        if header.ledger(graces).standing.get() == Standing::Awaited {
            graces.set_standing(me.node(), Standing::Reader);
            me.record().set_summons(Summons::GRACE, false);
        }
        graces.advance(Some(me.node()));

        let is_writer = has_given || Summons::CHORE.is_in(me.record().peek());
        let must_wait = is_writer && graces.is_over(header.local.limit.get());
        let is_alone = graces.only_reader().is_some_and(|it| it.id == header.id);
        let must_start_timer = match occasion {
            Occasion::Free => has_given && !is_alone && graces.pace.note() && graces.need_timer(),
            Occasion::Brief => false,
            Occasion::Long => !graces.ripe.is_empty() && graces.need_timer(),
        };
        let is_timed = graces.timer().is_some();
        let ripe = match occasion {
            Occasion::Free if is_timed => graces.ripe.take_own(header.id),
            Occasion::Free => mem::take(&mut graces.ripe),
            _ => Batches::default(),
        };
        // No period summons a thread that is parked, so it could not be told when the timer ends.
        header.local.is_batching.set(is_timed && has_given && occasion == Occasion::Free);
        let has_chore = must_wait || !is_timed && !graces.ripe.is_empty();
        me.record().set_summons(Summons::CHORE, has_chore);
        header.set_only_reader(is_alone && !has_chore && !is_timed);
        Chores { ripe, must_start_timer, must_wait }
    }

    /// For a thread that is leaving, or that a fork has lost. [`Self::advance`] must follow.
    pub(super) fn end_reading(&mut self, thread: &Remote) {
        self.graces.take(thread.header().local.bag.take());
        self.graces.set_standing(thread.node(), Standing::Idle);
    }
}

/// Anyone's.
impl Registry {
    /// Takes any batch from a caller that is at no safepoint, and so leaves what is ripe to the timer.
    pub(crate) fn hand_in(&mut self, batch: Option<Box<Batch>>) -> Chores {
        let graces = &mut self.graces;
        let must_wait = graces.take(batch) && graces.is_over(Limit::Loose);
        graces.advance(None);
        let must_start_timer = !graces.ripe.is_empty() && graces.need_timer();
        Chores { ripe: Batches::default(), must_start_timer, must_wait }
    }

    /// Brings the periods up to date, and gives what is ripe.
    #[inline]
    pub(crate) fn advance(&mut self) -> Batches {
        self.graces.advance(None);
        mem::take(&mut self.graces.ripe)
    }

    /// The number of a period that begins no sooner than now. [`Self::advance`] must follow.
    pub(crate) fn want_period(&mut self) -> u64 {
        self.graces.is_wanted = true;
        self.graces.begun + 1
    }

    pub(crate) fn has_period_ended(&self, number: u64) -> bool {
        number + u64::from(self.graces.awaited > 0) <= self.graces.begun
    }

    /// If there is too much garbage, the period that is under way, and the threads that it waits for.
    pub(crate) fn backlog(&self, limit: Limit) -> Option<(u64, Vec<Remote>)> {
        let is_awaited = |it: &Remote| self.is_awaited_by_period(it.header());
        // SAFETY: the roster has a reference to each, and this one is only cloned.
        let remote =
            |node| Remote::clone(&mem::ManuallyDrop::new(unsafe { Remote::from_node(node) }));
        let late = || self.graces.readers().map(remote).filter(is_awaited).collect();
        self.graces.is_over(limit).then(|| (self.graces.begun, late()))
    }

    pub(crate) fn is_awaited_by_period(&self, thread: &Header) -> bool {
        self.ledger(thread).standing.get() == Standing::Awaited
    }

    /// Has every bag handed in, and says whether the timer is to go on. [`Self::advance`] must follow.
    pub(crate) fn tick(&mut self) -> bool {
        self.want_period();
        let goes_on = self.graces.timer().is_some_and(|timer| {
            let is_quiet = mem::take(&mut timer.closures) < QUIET_EVENTS;
            timer.quiet_ticks = if is_quiet { timer.quiet_ticks + 1 } else { 0 };
            timer.quiet_ticks < QUIET_TICKS
        });
        if !goes_on {
            self.end_timer();
        }
        goes_on
    }

    /// The next period tells each thread. [`Self::advance`] must follow.
    pub(crate) fn end_timer(&mut self) {
        self.graces.timer = None;
        self.want_period();
    }
}

/// For those who run closures, and those who wait for them.
impl Registry {
    fn runners(&mut self) -> &mut Runners {
        if self.graces.runners.forks != OsThread::forks() {
            self.graces.runners = Runners { forks: OsThread::forks(), ..Runners::default() };
        }
        &mut self.graces.runners
    }

    /// [`Self::end_running`] takes the result.
    pub(crate) fn begin_running(&mut self) -> usize {
        self.runners().count += 1;
        self.runners().forks
    }

    /// Says whether anyone must be told.
    pub(crate) fn end_running(&mut self, forks: usize) -> bool {
        let runners = self.runners();
        runners.count -= usize::from(runners.forks == forks);
        runners.count == 0 && mem::take(&mut runners.is_awaited)
    }

    /// Says whether there are any. If so, the last to end tells the caller.
    pub(crate) fn await_runners(&mut self) -> bool {
        let runners = self.runners();
        runners.is_awaited = runners.count > 0;
        runners.is_awaited
    }

    pub(crate) fn is_fork_waiting(&self) -> bool {
        self.graces.runners.is_fork_waiting && self.graces.runners.forks == OsThread::forks()
    }
}

#[cfg(unix)]
impl Registry {
    pub(crate) fn set_fork_waiting(&mut self, is_waiting: bool) {
        self.runners().is_fork_waiting = is_waiting;
    }

    /// For a forked child, where no closure may run yet: it leaves them to the threads that are kept.
    pub(super) fn restart_periods(&mut self) {
        self.end_timer();
        self.graces.advance(None);
        for thread in self.threads() {
            thread.header().set_only_reader(false);
            thread.record().set_summons(Summons::CHORE, true);
        }
    }
}
