//! A stop: take the turns, post `STOP`, wait for each thread to yield, fix the set, and resume.
//!
//! Dropping the [`LiveStop`] undoes as much of that as was done, so a resume, a timeout and a panic
//! all take the same path.

use std::mem::ManuallyDrop;
use std::ptr::{self, NonNull};
use std::thread;
use std::time::{Duration, Instant};

use super::{Condition, Requester};
use crate::engine::{Core, Locked, Owner, Terms};
use crate::error::Error;
use crate::node::{
    Activity, Bookmark, Demands, Flags, NativeStack, OsThread, Remote, Status, ThreadId, os_thread,
};
use crate::registry::Registry;
use crate::registry::{Claim, Fixing, Members, StopData, Tenure, Want};
use crate::report::StopReport;
use crate::sync::{Deadline, EXECUTOR_GRACE, FEW_THREADS, barrier, finish_each};

impl Requester<'_> {
    /// A stop that lasts for `f`.
    #[inline]
    pub(crate) fn stop<R>(
        self,
        terms: &Terms<'_>,
        unless: Condition<'_>,
        f: impl FnOnce(&mut LiveStop) -> R,
    ) -> Result<R, Error> {
        let _region = self.region_for_turn();
        let run = || {
            let _inside = Activity::Stop.begin(self.core);
            let _flag = self.me.map(|me| me.flag(Flags::IN_OWN_STOP));
            Ok(f(&mut LiveStop::begin(self, Tenure::Scoped, terms, unless)?))
        };
        match self.me {
            Some(me) => me.with_stack_saved(run),
            None => run(),
        }
    }

    /// A stop that lasts until the result is dropped, on any thread.
    #[inline]
    pub(crate) fn stop_owned(
        self,
        terms: &Terms<'_>,
        unless: Condition<'_>,
    ) -> Result<LiveStop, Error> {
        let _region = self.region_for_turn();
        os_thread::note_token();
        self.me.inspect(|_| os_thread::note_own_stop());
        LiveStop::begin(self, Tenure::Owned, terms, unless)
    }
}

/// A stop, from when it has the turns. Whoever has one keeps its world alive.
pub(crate) struct LiveStop {
    core: NonNull<Core>,
    data: StopData,
}

// SAFETY: the pointer stands for a shared reference.
unsafe impl Send for LiveStop {}
// SAFETY: as for `Send`. The cells that `stack` and `arrival` read do not change during a stop.
unsafe impl Sync for LiveStop {}

/// The beginning.
impl LiveStop {
    /// Stops every thread but an attached requester, which must be in a no-suspend region.
    #[inline]
    fn begin(
        by: Requester<'_>,
        tenure: Tenure,
        terms: &Terms<'_>,
        unless: Condition<'_>,
    ) -> Result<Self, Error> {
        let Requester { core, me, .. } = by;
        // The lock comes second, so that it is released before the stop is dropped.
        let (mut stop, mut registry) = Self::take_turns(by, tenure, terms)?;
        if unless.is_some() || core.settings.has_yield_hooks() {
            drop(registry);
            stop.consult_embedder(me, unless)?;
            registry = core.lock();
        }
        if let Some(me) = me {
            stop.expect_state(me);
            me.header().lend_to_own_stop();
        }
        core.in_force.set_stop(true);
        if registry.post_stop(&mut stop.data) {
            let kept_lock = stop.is_quick(&registry).then_some(registry);
            stop.post();
            registry = stop.await_threads(core, kept_lock, terms)?;
        }
        loop {
            registry = match registry.fix_stop(&mut stop.data) {
                Fixing::Done(size) => break core.set_stopped(Some(size)),
                Fixing::Passes => stop.await_executors(core, registry, terms),
                Fixing::Latecomers => stop.await_more(core, registry, |stop| {
                    core.gather_for(Demands::STOP, stop.others(), terms, || {})
                })?,
                Fixing::States(closed_at) => stop.await_more(core, registry, |stop| {
                    core.gather(stop.data.threads.iter(), terms, |it| is_settled(it, closed_at))
                })?,
            };
        }
        drop(registry);
        Ok(stop)
    }

    #[inline]
    fn take_turns<'a>(
        by: Requester<'a>,
        tenure: Tenure,
        terms: &Terms<'_>,
    ) -> Result<(Self, Locked<'a>), Error> {
        let Requester { core, me, .. } = by;
        let owner = (me.is_some() || tenure == Tenure::Scoped).then(OsThread::own);
        let claim = Claim::new(Want::Stop, owner, by.header());
        // SAFETY: it is not a sweep.
        let mut registry = unsafe { core.take_turn(core.lock(), &claim, me, terms) }?;
        let mut data =
            registry.open_stop(&claim, me.map(Owner::remote).as_deref(), tenure, terms.origin());
        data.report.label = terms.wait.label;
        Ok((Self { core: core.into(), data }, registry))
    }

    /// Asks the request's condition, runs the requester's own hooks, and starts the pause's clock.
    #[inline]
    fn consult_embedder(
        &mut self,
        me: Option<Owner<'_>>,
        unless: Condition<'_>,
    ) -> Result<(), Error> {
        if unless.is_some_and(|is_needless| is_needless()) {
            return Err(Error::NotNeeded);
        }
        me.filter(|me| me.is_cooperative()).inspect(|&me| {
            self.expect_state(me);
            me.run_hooks();
        });
        self.data.start = self.core().settings.times_pauses.then(Instant::now);
        Ok(())
    }

    /// A condition or a hook may have resumed a fiber, which has taken the requester's state since.
    #[inline]
    fn expect_state(&self, me: Owner<'_>) {
        let takers =
            if self.data.tenure == Tenure::Owned { Flags::UNDER_MUTATOR } else { Flags::NONE };
        assert!(
            !me.flags().has_any(takers.with(Flags::BORROWED)),
            "a fiber took a thread's state while that thread's stop was beginning: \
             do not switch fibers in `unless` or a hook"
        );
    }

    /// A shortcut: a few threads answer in less time than it takes to unlock and lock again.
    #[inline]
    fn is_quick(&self, registry: &Locked<'_>) -> bool {
        self.data.active.len() <= FEW_THREADS
            && registry.is_settled()
            && self.core().settings.is_plain()
    }

    #[inline]
    fn post(&self) {
        self.others().for_each(|thread| thread.record().post(Demands::STOP));
        barrier::fence_after_update();
    }

    /// Returns with the lock. One that was kept is released if spinning is not enough.
    #[inline]
    fn await_threads<'a>(
        &mut self,
        core: &'a Core,
        mut kept_lock: Option<Locked<'a>>,
        terms: &Terms<'_>,
    ) -> Result<Locked<'a>, Error> {
        self.data.report =
            core.gather_for(Demands::STOP, self.others(), terms, || kept_lock = None)?;
        if self.data.start.is_some() {
            self.blame_last_arrival();
        }
        Ok(kept_lock.unwrap_or_else(|| core.lock()))
    }

    /// The threads' own clocks know better than the order in which they were awaited.
    fn blame_last_arrival(&mut self) {
        let arrivals = self.others().filter_map(|it| Some((self.arrival(it)?, it.id())));
        if let (Some((_, last)), Some(slowest)) = (arrivals.max(), &mut self.data.report.slowest) {
            *slowest = last;
        }
    }

    /// Gives the tasks that the last stop woke a moment in which to be polled.
    #[cold]
    fn await_executors<'a>(
        &self,
        core: &'a Core,
        registry: Locked<'a>,
        terms: &Terms<'_>,
    ) -> Locked<'a> {
        let grace = terms.deadline.min(&Deadline::after(EXECUTOR_GRACE));
        let have_come = |registry: &Registry| !registry.has_unused_passes();
        let mut registry = core.wait(registry, &core.changed, &grace, have_come);
        registry.revoke_passes();
        registry
    }

    /// Another wait for the threads, without the lock.
    #[cold]
    fn await_more<'a>(
        &mut self,
        core: &'a Core,
        registry: Locked<'a>,
        gather: impl FnOnce(&Self) -> Result<StopReport, Error>,
    ) -> Result<Locked<'a>, Error> {
        drop(registry);
        let wait = gather(self)?;
        self.data.report.time_to_safepoint += wait.time_to_safepoint;
        self.data.report.slowest = wait.slowest.or(self.data.report.slowest);
        Ok(core.lock())
    }
}

/// Whether no state is being dropped, or made by a thread that came before the stop closed.
fn is_settled(thread: &Remote, closed_at: ThreadId) -> bool {
    match thread.header().status() {
        Status::Unborn => thread.id() >= closed_at,
        status => status != Status::Dying,
    }
}

/// While the world is stopped.
impl LiveStop {
    #[inline]
    pub(crate) fn core(&self) -> &Core {
        // SAFETY: our owner keeps the world alive.
        unsafe { self.core.as_ref() }
    }

    #[inline]
    fn is_exempt(&self, thread: &Remote) -> bool {
        Some(thread.node()) == self.data.exempt
    }

    /// The threads to which `STOP` is posted.
    #[inline]
    fn others(&self) -> impl Iterator<Item = &Remote> + Clone {
        self.others_from(0)
    }

    #[inline]
    fn others_from(&self, first: usize) -> impl Iterator<Item = &Remote> + Clone {
        self.data.active.iter_from(first).filter(|thread| !self.is_exempt(thread))
    }

    #[inline]
    pub(crate) fn len(&self) -> usize {
        self.core().stopped().expect("the set is fixed")
    }

    #[inline]
    pub(crate) fn members(&self) -> Members<'_> {
        self.data.threads.members(self.len())
    }

    /// An attached requester, unless it has detached.
    pub(crate) fn requester(&self) -> Option<&Remote> {
        // SAFETY: the pin keeps it alive.
        self.member(unsafe { self.data.exempt?.as_ref() }.id)
    }

    pub(crate) fn member(&self, id: ThreadId) -> Option<&Remote> {
        self.data.threads.get(id).filter(|thread| thread.header().has_state())
    }

    /// How long after the request a thread that has yielded did so, if it was running.
    pub(crate) fn arrival(&self, thread: &Remote) -> Option<Duration> {
        let start = self.data.start.filter(|_| !self.is_exempt(thread))?;
        thread.header().local.arrival.get()?.checked_duration_since(start)
    }

    pub(crate) fn mark_collection(&mut self) {
        self.data.collection.get_or_insert_with(thread::panicking);
    }

    /// The members that have run since `bookmark`, which is moved up to this stop.
    #[track_caller]
    pub(crate) fn members_since(
        &mut self,
        bookmark: &mut Bookmark,
    ) -> impl Iterator<Item = &Remote> + use<'_> {
        // SAFETY: our owner keeps the world alive.
        let core = unsafe { self.core.as_ref() };
        let (world, since) = (ptr::from_ref(core).addr(), bookmark.census);
        assert!(
            *bookmark.world.get_or_insert(world) == world,
            "used a `Bookmark` of another world: keep one for each, from `Bookmark::default()`"
        );
        bookmark.census = core.lock().recall_since(&mut self.data, since);
        self.data.active.ran_since(since).filter(|thread| thread.header().has_state())
    }

    /// A member's saved stack. A token's requester runs on, so it shows none.
    pub(crate) fn stack<'a>(&'a self, member: &'a Remote) -> Option<&'a NativeStack> {
        if self.data.tenure == Tenure::Owned && self.is_exempt(member) {
            return None;
        }
        // SAFETY: this stop has its state, and is borrowed.
        unsafe { member.stack() }
    }

    #[inline]
    pub(crate) fn report(&self) -> StopReport {
        self.data.report
    }

    /// Leaves the stop in force, until [`Self::take_kept`]. It leaks if the world is dropped.
    pub(crate) fn keep(self) {
        let this = ManuallyDrop::new(self);
        this.core().lock().keep_stop(this.data);
    }

    /// The result must not outlive `core`.
    pub(crate) fn take_kept(core: &Core) -> Option<Self> {
        let data = core.lock().take_kept_stop()?;
        Some(Self { core: core.into(), data })
    }
}

/// The end.
impl LiveStop {
    /// Resumes the threads, and returns with the lock.
    #[inline]
    fn resume<'a>(&mut self, core: &'a Core) -> Locked<'a> {
        if !self.data.is_posted {
            return core.lock();
        }
        self.withdraw_from(0);
        let (mut registry, resumed) = (core.lock(), self.data.active.len());
        registry.unpost_stop(&mut self.data);
        if self.data.active.len() == resumed {
            return registry;
        }
        drop(registry);
        self.withdraw_from(resumed);
        core.lock()
    }

    /// It frees them all before it wakes any, since a woken thread may take this core.
    #[inline]
    fn withdraw_from(&self, first: usize) {
        let free = |any, thread: &Remote| thread.record().withdraw(Demands::STOP) | any;
        if self.others_from(first).fold(false, free) {
            self.core().wake_after_stop(self.others_from(first));
        }
    }

    /// Gives an attached requester its state back.
    #[inline]
    fn end_exemption(&self) {
        // SAFETY: the pin keeps it alive.
        if let Some(exempt) = self.data.exempt.map(|node| unsafe { node.as_ref() }) {
            exempt.end_lending();
            if self.data.tenure == Tenure::Owned {
                // A hold may have been waiting for this.
                self.core().announce(exempt);
            }
        }
    }
}

impl Drop for LiveStop {
    fn drop(&mut self) {
        // SAFETY: our owner keeps the world alive.
        let core = unsafe { self.core.as_ref() };
        let start = self.data.start.filter(|_| core.stopped().is_some());
        core.set_stopped(None);
        if let Some(was_panicking) = self.data.collection {
            // Before the resume, or a resumed thread could take a ticket for this collection.
            core.lock().end_collection(thread::panicking() && !was_panicking);
        }
        if self.data.tenure == Tenure::Owned
            && self.data.owner.is_some_and(|it| it != OsThread::own())
        {
            // A task that the resume wakes may run on that OS thread, and must be able to queue.
            core.lock().disown_stop();
        }
        let pause = start.map(|start| start.elapsed());
        let mut registry = self.resume(core);
        core.in_force.set_stop(false);
        self.end_exemption();
        // SAFETY: we are done with the snapshots.
        let end = unsafe { registry.end_stop(&self.data, pause) };
        let _spent = core.take_spent(&mut registry);
        core.hand_over(registry, end.handover);
        if end.is_awaited {
            core.changed.ring();
        }
        if self.data.collection.is_some() {
            core.collected.ring();
        }
        // SAFETY: an orphan's state is ours, and our owner has its type.
        finish_each(end.orphans, |orphan| unsafe { core.drop_dying(&orphan) });
    }
}
