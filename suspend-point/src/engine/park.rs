//! A thread at a safepoint: it runs the hooks, parks, and serves calls.

use std::cell::Cell;
use std::panic::Location;
use std::ptr::NonNull;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;
use std::time::Instant;

use super::Owner;
use super::stuck::expect_no_lost_request;
use crate::node::{Activity, Demands, Flags, OsThread, Place, Site, os_thread};
use crate::registry::Served;
use crate::report::Wait;
use crate::sync::{self, Deadline, Link, abort_on_panic, abort_with};

impl Owner<'_> {
    /// Those of `demands` that can park this thread, whose poll word was just `word`.
    ///
    /// Asking whether it is immune to holds takes the lock, so that is skipped where it cannot be.
    /// One that is wanted by a stop has no turn, unless its OS thread is in a handshake.
    #[inline]
    pub(super) fn parks_for(self, demands: Demands, word: u32) -> Demands {
        if self.flags().has_any(Flags::ESCORTED) {
            return Demands::NONE;
        }
        let is_immune = || {
            (Demands::HOLD.any_in(word) || Activity::Handshake.is_going_on())
                && self.core().lock().is_never_held(self.header())
        };
        let is_deferred = self.flags().has_any(Flags::REGIONS) || is_immune();
        let demands = if is_deferred { demands.without(Demands::HOLD) } else { demands };
        if demands.any_in(word) { demands } else { Demands::NONE }
    }

    /// Says whether it did park. With no `demands`, this only acquires the last withdrawal.
    #[inline]
    pub(super) fn park(self, site: Site, demands: Demands, place: Place) -> bool {
        if let Some(hook) = self.local().parking_hooks.last().filter(|_| demands != Demands::NONE) {
            // The thread may be half way through a change of mode, so its handle refuses all use.
            let _unusable = self.unusable();
            // SAFETY: it is listed only while its frame lives, which cannot end while it runs.
            let hook = unsafe { hook.cast::<ParkingHook<'_>>().as_ref() };
            hook.is_running.set(true);
            abort_on_panic(hook.run);
            hook.is_running.set(false);
        }
        // Whoever finds it parked then finds the period over. One may still begin before the mark is set.
        if demands != Demands::NONE {
            self.pass_to_park();
        }
        let is_parked = self.record().park(demands, place);
        if is_parked {
            self.core().announce(self.header());
            self.pass_to_park();
            sync::stand_back();
            if !sync::spin_until(|| self.record().is_freed()) {
                self.sleep(site);
            }
        }
        is_parked
    }

    #[cold]
    fn sleep(self, site: Site) {
        let (core, parked) = (self.core(), Some(self.header()));
        let is_freed = || self.record().is_freed();
        let stay_awake =
            if core.is_crowded.load(Relaxed) { sync::yield_until } else { sync::watch_until };
        if stay_awake(is_freed) {
            return;
        }
        if OsThread::forks() > 0 {
            drop(expect_no_lost_request(core.lock(), parked, site));
        }
        // A report may call the embedder's hook, while a request has the state.
        let _unusable = self.unusable();
        let wait = Wait { waiter: parked, site, label: None };
        core.watch(wait, parked, &Deadline::after(Duration::MAX), |until| {
            self.record().sleep_until_freed(until)
        });
    }

    /// Runs `f`, and calls `hook` each time that the thread is about to park in it.
    pub(crate) fn before_parking<R>(self, hook: &dyn Fn(), f: impl FnOnce() -> R) -> R {
        let hook = ParkingHook {
            link: Link::default(),
            me: self,
            run: hook,
            is_running: Cell::new(false),
        };
        // SAFETY: it is not moved, and its drop takes it off the list.
        unsafe { self.local().parking_hooks.push(NonNull::from(&hook).cast()) };
        let _listed = Listed(&hook);
        f()
    }

    /// Whether a poll would park the thread, which is cooperative.
    pub(crate) fn is_wanted(self) -> bool {
        self.parks_for(Demands::ALL, self.record().peek()) != Demands::NONE
    }

    /// Parks a thread that has been running managed code.
    #[inline]
    pub(super) fn park_cooperative(self, site: Site, place: Place) {
        let demands = self.parks_for(Demands::ALL, self.record().peek());
        if !self.flags().has_any(Flags::HOOKED) {
            self.park(site, demands, place);
        } else if demands != Demands::NONE {
            self.run_hooks();
            self.with_stack_saved(|| self.park(site, demands, place));
        }
    }

    #[inline]
    #[track_caller]
    pub(crate) fn poll(self) -> u32 {
        if self.record().peek() == 0 { 0 } else { self.poll_slow() }
    }

    #[cold]
    #[track_caller]
    pub(crate) fn poll_slow(self) -> u32 {
        let (flags, site) = (self.flags(), Location::caller());
        if !flags.has_any(Flags::PREEMPTIVE.with(Flags::BORROWED)) {
            self.park_cooperative(site, Place::Poll);
            if self.pass_at_poll() {
                self.work_off_backlog(site);
            }
            while self.has_call_to_serve() && self.serve_call(site) {
                self.park_cooperative(site, Place::Poll);
            }
        } else if flags.has_any(Flags::LOST) {
            self.refuse("polled");
        }
        self.record().interrupts()
    }

    #[inline]
    pub(crate) fn has_call_to_serve(self) -> bool {
        self.record().has_call() && !self.flags().has_any(Flags::REGIONS)
    }

    /// Does what the world has asked of a thread that is about to yield. It is cooperative.
    #[inline]
    pub(crate) fn run_hooks(self) {
        if self.flags().has_any(Flags::HOOKED) && !self.header().is_lent() {
            let settings = &self.core().settings;
            if let Some(hook) = &settings.before_yield {
                let _borrow = self.flag(Flags::BORROWED.with(Flags::IN_WITH_STATE));
                // SAFETY: the thread is cooperative, and nothing else has its state.
                unsafe { hook.call(self.node()) };
            }
            if settings.times_pauses && Demands::STOP.any_in(self.record().peek()) {
                self.local().arrival.set(Some(Instant::now()));
            }
        }
    }

    /// The thread resists everything, and has found the door shut.
    #[track_caller]
    pub(super) fn park_at_door(self, site: Site) {
        // A stop may make it dormant just as it tries to park, so then it looks again.
        loop {
            let demands = self.parks_for(Demands::ALL, self.enlist_if(self.record().look()));
            if os_thread::may_have_turn() && self.would_wait_for_itself() {
                self.relent(self.flags().resists_when_preemptive());
                panic!(
                    "a thread became cooperative inside a stop or handshake that its own OS thread is \
                     running: use the states that it gives, or wait until it has ended"
                );
            }
            if self.flags().has_any(Flags::ESCORTED) {
                return self.enter_escorted(site);
            }
            let is_held = Demands::HOLD.any_in(self.record().peek()) && demands == Demands::ALL;
            if is_held
                && self.flags().has_any(Flags::CANCELLED)
                && self.core().lock().is_shutting_down()
            {
                // To park for good would hang whoever is dropping the executor.
                self.relent(self.flags().resists_when_preemptive());
                panic!(
                    "a cancelled task's destructor asked for its state after a shutdown: drop the \
                     executor before you shut down, or use `try_run` in the destructor"
                );
            }
            if demands == Demands::NONE || self.park(site, demands, Place::Door) {
                return;
            }
        }
    }

    fn would_wait_for_itself(self) -> bool {
        let registry = self.core().lock();
        // The lock has made the bit current.
        registry.is_callers_turn() && Demands::STATE.any_in(self.record().peek())
    }

    /// Runs a call, if one can run. The thread is at a poll, cooperative, and in no region.
    ///
    /// If this returns true, the thread must look at its poll word again.
    #[cold]
    pub(crate) fn serve_call(self, site: Site) -> bool {
        let (core, header) = (self.core(), self.header());
        let served = core.lock().start_call(header);
        let Served::Run(call, job) = served else { return matches!(served, Served::Again) };

        let running = (self.lend(site), Activity::Call.begin(core));
        job(self.node());
        drop(running);
        // Or it could not be held again here. A cooperative thread only counts its regions.
        self.local().update(|flags| flags.without(Flags::REGIONS));

        let mut registry = core.lock();
        let caller = registry.finish_call(call, header);
        core.apply_hold(registry, &self.remote());
        core.announce(header);
        caller.inspect(|caller| _ = caller.ring());
        true
    }
}

/// A hook of `before_parking`, in its caller's frame.
#[repr(C)]
struct ParkingHook<'a> {
    link: Link,
    me: Owner<'a>,
    run: &'a dyn Fn(),
    is_running: Cell<bool>,
}

/// Takes a hook off its thread's list. Fibers do that in any order.
struct Listed<'a>(&'a ParkingHook<'a>);

impl Drop for Listed<'_> {
    fn drop(&mut self) {
        if self.0.is_running.get() {
            abort_with("a `before_parking` hook switched fibers: keep it brief");
        }
        // SAFETY: `before_parking` listed it.
        unsafe { self.0.me.local().parking_hooks.remove(&self.0.link) }
    }
}
