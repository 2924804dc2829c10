//! The workings of a stop.
//!
//! A requester waits for every turn, posts `STOP`, waits for each thread to yield, and only then
//! fixes its set. Dropping the [`Halt`] undoes as much of that as was done, so a resume, a timeout
//! and a panic all take the same path.

use std::ptr::NonNull;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::{Relaxed, Release};
use std::thread;
use std::time::{Duration, Instant};

use crate::error::Error;
use crate::gather::Terms;
use crate::membership::finish_leaving;
use crate::node::{Chain, Header, Status};
use crate::os_thread::OsThread;
use crate::owner::Owner;
use crate::record::Requests;
use crate::registry::{Core, Locked};
use crate::remote::{Remote, ThreadId};
use crate::request::{Condition, Requester};
use crate::roster::Snapshot;
use crate::stop::StopReport;
use crate::sync::FEW_THREADS;
use crate::turns::{Claim, Want};

/// What the registry knows of the stop that has the turns.
pub(crate) struct StopRecord {
    /// Counts the stops whose sets have been fixed.
    pub(crate) number: u64,
    /// Whether a newcomer inherits `STOP`.
    pub(crate) is_posted: bool,
    /// The attached requester.
    pub(crate) exempt: Option<ThreadId>,
    pub(crate) tenure: Tenure,
    /// Once the set is fixed, the first id that is not in it.
    end: Option<ThreadId>,
    pub(crate) leavers: Chain,
}

impl StopRecord {
    pub(crate) fn new() -> Self {
        let leavers = Chain::new(|ledger| &ledger.next_leaver);
        Self {
            number: 0,
            is_posted: false,
            exempt: None,
            tenure: Tenure::Scoped,
            end: None,
            leavers,
        }
    }

    pub(crate) fn is_fixed(&self) -> bool {
        self.end.is_some()
    }

    /// Whether an attached thread with this id is in the set.
    pub(crate) fn covers(&self, id: ThreadId) -> bool {
        self.end.is_some_and(|end| id < end)
    }
}

/// Whether a thread that was there when a set was fixed is in it. This holds until the stop ends.
#[inline]
pub(crate) fn is_member(thread: &Remote) -> bool {
    matches!(thread.header().status(), Status::Attached | Status::Leaving)
}

/// How a stop ends.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Tenure {
    /// It ends with a closure.
    Scoped,
    /// It is a token, which may go to another thread.
    Owned,
}

/// A stop, from when it has the turns. Whoever has one keeps its world alive.
pub(crate) struct Halt {
    core: NonNull<Core>,
    /// The attached requester, which the pin keeps alive.
    exempt: Option<NonNull<Header>>,
    tenure: Tenure,
    /// The OS thread whose own stop this counts as.
    owner: Option<OsThread>,
    /// Pinned until the drop.
    threads: Snapshot,
    is_posted: bool,
    /// Whether the last stop left `STOP` posted for this one.
    is_inherited: bool,
    pub(crate) report: StopReport,
    /// When `STOP` was posted, if the world times its pauses.
    start: Option<Instant>,
    /// For a collection, whether its thread was unwinding before it began.
    collection: Option<bool>,
}

// SAFETY: the pointers stand for shared references to a `Core` and to a header's atomics.
unsafe impl Send for Halt {}
// SAFETY: as for `Send`. The cells that `stack` and `arrival` read do not change during a stop.
unsafe impl Sync for Halt {}

impl Halt {
    /// Stops every thread but an attached requester, which must be in a no-suspend region.
    #[inline]
    #[track_caller]
    pub(crate) fn begin(
        by: Requester<'_>,
        tenure: Tenure,
        terms: Terms,
        unless: Condition<'_>,
    ) -> Result<Self, Error> {
        let Requester { core, me } = by;
        let owner = (me.is_some() || tenure == Tenure::Scoped).then(OsThread::own);
        let claim = Claim::new(Want::Stop, owner, me).sure_to_stop(unless.is_none());
        let mut registry = core.take_turn(by.lock_for_turn(), &claim, me, terms.deadline)?;
        let mut halt = Self {
            core: NonNull::from(core),
            exempt: me.map(Owner::node),
            tenure,
            owner,
            threads: registry.roster.pin(),
            is_posted: registry.stop.is_posted,
            is_inherited: registry.stop.is_posted,
            report: StopReport { label: terms.label, ..StopReport::default() },
            start: None,
            collection: None,
        };
        (registry.stop.exempt, registry.stop.tenure) = (me.map(|me| me.header().id), tenure);
        if unless.is_some() || core.settings.has_yield_hooks() {
            drop(registry);
            if unless.is_some_and(|is_needless| is_needless()) {
                return Err(Error::NotNeeded);
            }
            me.filter(|me| me.is_cooperative()).inspect(|me| me.run_hooks());
            halt.start = core.settings.times_pauses.then(Instant::now);
            registry = core.lock();
            registry.roster.refresh(&mut halt.threads);
        }
        // Relaxed: the thread reads its own store.
        me.inspect(|me| me.header().is_lent.store(true, Relaxed));
        (registry.stop.is_posted, halt.is_posted) = (true, true);
        if registry.attached + registry.unborn > usize::from(me.is_some()) {
            registry = halt.gather(core, registry, terms)?;
        }
        registry.stop.number += 1;
        registry.stop.end = Some(registry.roster.next_id());
        core.stopped.store(registry.attached + 1, Relaxed);
        drop(registry);
        Ok(halt)
    }

    /// Posts `STOP` and waits for the others. Returns with the snapshot up to date.
    #[inline]
    fn gather<'a>(
        &mut self,
        core: &'a Core,
        registry: Locked<'a>,
        terms: Terms,
    ) -> Result<Locked<'a>, Error> {
        // A few threads answer in less time than it takes to unlock and lock again.
        let is_quick =
            self.threads.len() <= FEW_THREADS && registry.unborn == 0 && core.settings.is_plain();
        let mut registry = is_quick.then_some(registry);
        for thread in self.others() {
            if !self.is_inherited || !Requests::STOP.any_in(thread.record().peek()) {
                thread.record().request(Requests::STOP);
            }
        }
        core.settings.barrier.heavy();
        let has_yielded = |thread: &Remote| thread.record().yields_to(Requests::STOP);
        self.report = core.gather_then(self.others(), terms, has_yielded, || registry = None)?;
        if let Some(registry) = registry {
            return Ok(registry);
        }
        if self.start.is_some() {
            let arrivals = self.others().filter_map(|it| Some((self.arrival(it)?, it.id())));
            let last = arrivals.max().filter(|_| self.report.slowest.is_some());
            self.report.slowest = last.map(|(_, id)| id).or(self.report.slowest);
        }
        loop {
            // Whoever has attached meanwhile did so with `STOP` posted, so has never been cooperative.
            let registry = core.lock();
            registry.roster.refresh(&mut self.threads);
            if registry.unborn == 0 {
                return Ok(registry);
            }
            drop(registry);
            let wait =
                core.gather(self.others(), terms, |it| it.header().status() != Status::Unborn)?;
            self.report.time_to_safepoint += wait.time_to_safepoint;
            self.report.slowest = wait.slowest.or(self.report.slowest);
        }
    }

    #[inline]
    pub(crate) fn core(&self) -> &Core {
        // SAFETY: our owner keeps the world alive.
        unsafe { self.core.as_ref() }
    }

    #[inline]
    fn is_exempt(&self, thread: &Remote) -> bool {
        Some(thread.node()) == self.exempt
    }

    #[inline]
    fn others(&self) -> impl Iterator<Item = &Remote> + Clone {
        self.threads.iter().filter(|thread| !self.is_exempt(thread))
    }

    #[inline]
    pub(crate) fn len(&self) -> usize {
        self.core().stopped.load(Relaxed) - 1
    }

    #[inline]
    pub(crate) fn members(&self) -> impl ExactSizeIterator<Item = &Remote> {
        let mut members = self.threads.iter().filter(|thread| is_member(thread));
        (0..self.len()).map(move |_| members.next().expect("a stop's set is fixed"))
    }

    pub(crate) fn member(&self, id: ThreadId) -> Option<&Remote> {
        self.threads.get(id).filter(|thread| is_member(thread))
    }

    /// Whether `thread` writes nothing that a stop reads. A token's requester runs on, and may.
    pub(crate) fn is_still(&self, thread: &Remote) -> bool {
        self.tenure == Tenure::Scoped || !self.is_exempt(thread)
    }

    /// How long after the request a thread that has yielded did so, if it was running.
    pub(crate) fn arrival(&self, thread: &Remote) -> Option<Duration> {
        let start = self.start.filter(|_| !self.is_exempt(thread))?;
        thread.header().local.arrival.get()?.checked_duration_since(start)
    }

    pub(crate) fn mark_collection(&mut self) {
        self.collection.get_or_insert_with(thread::panicking);
    }

    /// Withdraws `STOP` from those of `threads` that are `chosen`. It frees them all before it
    /// wakes any, since a woken thread may take this core.
    #[inline]
    fn resume(&self, threads: Snapshot, chosen: impl Fn(&Remote) -> bool) {
        let others = threads.iter().filter(|thread| !self.is_exempt(thread));
        let free = |any, it: &Remote| (chosen(it) && it.record().withdraw(Requests::STOP)) | any;
        if others.clone().fold(false, free) {
            others.for_each(|thread| self.core().wake(thread));
        }
    }

    /// Resumes the threads, and returns with the lock.
    ///
    /// If another stop is sure to come next, `STOP` stays posted to every thread that is not
    /// waiting, since that stop would only post it again.
    #[inline]
    fn resume_all<'a>(&mut self, core: &'a Core) -> Locked<'a> {
        if !self.is_posted {
            return core.lock();
        }
        let is_many = self.threads.len() > FEW_THREADS;
        let heir = is_many.then(|| core.lock().turns.promise_next_stop()).flatten();
        let chosen = |thread: &Remote| {
            heir.is_none_or(|heir| heir == Some(thread.id()) || thread.record().is_waiting())
        };
        self.resume(self.threads, chosen);
        let mut registry = core.lock();
        registry.stop.is_posted = heir.is_some();
        let newcomers = registry.roster.refresh(&mut self.threads);
        if newcomers.is_empty() {
            return registry;
        }
        drop(registry);
        self.resume(newcomers, chosen);
        core.lock()
    }
}

/// Zero, or one more than the size of the set, from when it is fixed until the resume begins.
///
/// Relaxed throughout: it is set under the lock, and cleared before the withdrawals.
pub(crate) type StoppedCount = AtomicUsize;

impl Drop for Halt {
    fn drop(&mut self) {
        // SAFETY: our owner keeps the world alive.
        let core = unsafe { self.core.as_ref() };
        let had_begun = core.stopped.load(Relaxed) != 0;
        core.stopped.store(0, Relaxed);
        if let Some(was_panicking) = self.collection {
            // Before the resume, or a resumed thread could take a ticket for this collection.
            core.lock().collections.end(thread::panicking() && !was_panicking);
        }
        if self.tenure == Tenure::Owned && self.owner.is_some_and(|it| it != OsThread::own()) {
            // A task that the resume wakes may run on that OS thread, and must be able to queue.
            core.lock().turns.disown_stop();
        }
        let pause = self.start.filter(|_| had_begun).map(|start| start.elapsed());
        let mut registry = self.resume_all(core);
        pause.inspect(|&pause| registry.totals.add(self.report, pause));
        (registry.stop.end, registry.stop.exempt) = (None, None);
        // SAFETY: the pin keeps it alive.
        if let Some(exempt) = self.exempt.map(|node| unsafe { node.as_ref() }) {
            // Release pairs with `Owner::is_lent`.
            exempt.is_lent.store(false, Release);
            if self.tenure == Tenure::Owned {
                // A hold may have been waiting for this.
                core.announce(exempt);
            }
        }
        let mut is_awaited = registry.unborn > 0;
        let mut orphans = Chain::new(|ledger| &ledger.next_leaver);
        for leaver in registry.stop.leavers.drain() {
            match finish_leaving(&mut registry, &leaver) {
                true => orphans.push(leaver),
                false => is_awaited = true,
            }
        }
        // SAFETY: this is our pin, and we are done with its snapshots.
        unsafe { registry.roster.unpin() };
        let wake = registry.turns.give_back(Want::Stop);
        core.unlock_after_turn(registry, wake);
        if is_awaited {
            core.changed.ring();
        }
        if self.collection.is_some() {
            core.collected.ring();
        }
        // SAFETY: an orphan's state is ours, and our owner has its type.
        orphans.for_each(|orphan| unsafe { Header::drop_state(orphan.node()) });
    }
}
