//! A thread at a safepoint: it runs the hooks, parks, and serves calls. A task leaves its waker instead.

use std::mem;
use std::ptr::NonNull;
use std::sync::atomic::Ordering::Relaxed;
use std::task::Waker;
use std::time::Instant;

use super::Owner;
use crate::node::{
    Activity, Demands, Flags, Local, Mode, NativeStack, ParkingHook, Place, os_thread,
};
use crate::registry::Served;
use crate::sync::{self, abort_on_panic, parked_anywhere};

impl Owner<'_> {
    /// Those of `demands` that can park this thread, whose poll word was just `word`.
    ///
    /// Asking whether it is immune to holds takes the lock, so that is skipped where it cannot be.
    /// One that is wanted by a stop has no turn, unless its OS thread is in a handshake.
    #[inline]
    pub(super) fn parks_for(self, demands: Demands, word: u32) -> Demands {
        let is_immune = || {
            (Demands::HOLD.any_in(word) || Activity::Handshake.is_going_on())
                && self.core().lock().is_never_held(self.header())
        };
        let is_deferred = self.flags().has_any(Flags::REGIONS) || is_immune();
        let demands = if is_deferred { demands.without(Demands::HOLD) } else { demands };
        if demands.any_in(word) { demands } else { Demands::NONE }
    }

    /// With no `demands`, this only acquires the last withdrawal.
    #[inline]
    pub(super) fn park(self, demands: Demands, place: Place) {
        if let Some(hook) = self.local().before_parking.get().filter(|_| demands != Demands::NONE) {
            // The thread may be half way through a change of mode, so its handle refuses all use.
            let _unusable = self.flag(Flags::IN_PARKING_HOOK.without(self.flags()));
            let _running = self.set_parking_hook(None);
            // SAFETY: `before_parking` is further up the stack, and has the hook.
            abort_on_panic(unsafe { hook.as_ref() });
        }
        if self.record().park(demands, place) {
            self.core().announce(self.header());
            sync::stand_back();
            if !sync::spin_until(|| self.record().is_freed()) {
                self.sleep();
            }
        }
    }

    #[cold]
    fn sleep(self) {
        if self.core().is_crowded.load(Relaxed) && sync::yield_until(|| self.record().is_freed()) {
            return;
        }
        // Relaxed: the counts are hints, for `may_keep_others_parked`.
        self.core().parked.fetch_add(1, Relaxed);
        parked_anywhere(|count| count.fetch_add(1, Relaxed));
        self.record().sleep_until_freed();
        parked_anywhere(|count| count.fetch_sub(1, Relaxed));
        self.core().parked.fetch_sub(1, Relaxed);
    }

    /// Runs `f`, and calls `hook` each time that the thread is about to park in it.
    pub(crate) fn before_parking<R>(self, hook: &dyn Fn(), f: impl FnOnce() -> R) -> R {
        // SAFETY: only the lifetime changes, and the guard takes the hook away before that ends.
        let hook = unsafe { mem::transmute::<NonNull<dyn Fn() + '_>, ParkingHook>(hook.into()) };
        let _set = self.set_parking_hook(Some(hook));
        f()
    }

    fn set_parking_hook(self, hook: Option<ParkingHook>) -> impl Drop {
        struct Restore<'a>(&'a Local, Option<ParkingHook>);
        impl Drop for Restore<'_> {
            fn drop(&mut self) {
                self.0.before_parking.set(self.1);
            }
        }
        Restore(self.local(), self.local().before_parking.replace(hook))
    }

    /// Whether a poll would park the thread, which is cooperative.
    pub(crate) fn is_wanted(self) -> bool {
        self.parks_for(Demands::BOTH, self.record().peek()) != Demands::NONE
    }

    /// Parks a thread that has been running managed code.
    #[inline]
    pub(super) fn park_cooperative(self, place: Place) {
        let demands = self.parks_for(Demands::BOTH, self.record().peek());
        if !self.flags().has_any(Flags::HOOKED) {
            self.park(demands, place);
        } else if demands != Demands::NONE {
            self.run_hooks();
            self.with_stack_saved(|| self.park(demands, place));
        }
    }

    #[inline]
    pub(crate) fn poll(self) -> u32 {
        if self.record().peek() == 0 { 0 } else { self.poll_slow() }
    }

    #[cold]
    pub(crate) fn poll_slow(self) -> u32 {
        let flags = self.flags();
        if !flags.has_any(Flags::PREEMPTIVE.with(Flags::BORROWED)) {
            self.park_cooperative(Place::Poll);
            while self.has_call_to_serve() && self.serve_call() {
                self.park_cooperative(Place::Poll);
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

    /// Runs `f`, in which the thread may yield, with its callers' frames on show to stops.
    #[inline]
    pub(crate) fn with_stack_saved<R>(self, f: impl FnOnce() -> R) -> R {
        let is_wanted = self.flags().only(Flags::HOOKED.with(Flags::PREEMPTIVE)) == Flags::HOOKED
            && self.core().settings.saves_stacks
            && !self.header().is_lent();
        if is_wanted { self.save_stack(f) } else { f() }
    }

    /// Runs `f` with the stack on show. The thread is cooperative.
    #[inline(never)]
    fn save_stack<R>(self, f: impl FnOnce() -> R) -> R {
        #[inline(never)]
        fn deeper<R>(f: impl FnOnce() -> R) -> R {
            f()
        }
        let mut stack = NativeStack::unsaved();
        stack.save();
        let _shown =
            Shown { me: self, outer: self.local().stack.replace(Some(NonNull::from(&stack))) };
        deeper(f)
    }

    #[cold]
    #[track_caller]
    pub(super) fn park_at_door(self) {
        if os_thread::may_have_turn() && self.would_wait_for_itself() {
            self.relent(self.flags().resists_when_preemptive(), self.flags());
            panic!("a thread became cooperative inside a stop that its own OS thread holds");
        }
        self.park(self.parks_for(Demands::BOTH, self.record().peek()), Place::Door);
    }

    fn would_wait_for_itself(self) -> bool {
        let registry = self.core().lock();
        // The lock has made the bit current.
        registry.is_callers_turn() && Demands::STOP.any_in(self.record().peek())
    }

    /// Becomes cooperative, or else has `waker` woken when that is worth another try.
    pub(crate) fn enter_or_wake(self, waker: &Waker) -> bool {
        while !self.try_enter() {
            let waker = waker.clone();
            let registry = self.core().lock();
            let _older = registry.replace_waker(self.header(), Some(waker));
            let is_waiting = self.record().leave_waker();
            drop(registry);
            if is_waiting {
                return false;
            }
        }
        true
    }

    /// Runs a call, if one can run. The thread is at a poll, cooperative, and in no region.
    ///
    /// If this returns true, the thread must look at its poll word again.
    #[cold]
    pub(crate) fn serve_call(self) -> bool {
        let (core, header) = (self.core(), self.header());
        let served = core.lock().start_call(header);
        let Served::Run(call, job) = served else { return matches!(served, Served::Again) };

        let running = (self.lend(), Activity::Call.begin());
        job(self.node());
        drop(running);

        let mut registry = core.lock();
        registry.finish_call(call, header);
        core.apply_hold(registry, &self.remote());
        core.announce(header);
        true
    }
}

struct Shown<'a> {
    me: Owner<'a>,
    outer: Option<NonNull<NativeStack>>,
}

impl Drop for Shown<'_> {
    fn drop(&mut self) {
        // The thread is cooperative, so that no stop is reading, unless it was left otherwise.
        let mode = abort_on_panic(|| self.me.switch(Mode::Cooperative));
        self.me.local().stack.set(self.outer);
        self.me.switch(mode);
    }
}
