//! The thread's side of every operation: changing mode, polling, and opening regions.
//!
//! [`Thread`](crate::Thread), [`Mutator`](crate::Mutator) and the current thread are all thin
//! layers over this, which does not know the state's type.

use std::marker::PhantomData;
use std::mem::{self, ManuallyDrop};
use std::ptr::NonNull;
use std::sync::atomic::Ordering::{Acquire, Relaxed};
use std::time::Instant;

use crate::abort::abort_on_panic;
use crate::barrier::out_of_line;
use crate::local::{Flags, Level, Local, ParkingHook};
use crate::node::Header;
use crate::os_thread::{self, Activity};
use crate::record::{Place, Record, Requests};
use crate::registry::Core;
use crate::remote::Mode;
use crate::stack;
use crate::sync::{self, parked_anywhere};

/// A thread that has none of these can become preemptive by the fast path.
const SLOW_TO_LEAVE: Flags =
    Flags::PREEMPTIVE.with(Flags::BORROWED).with(Flags::HOOKED).with(Flags::REGIONS);

/// A borrow of a thread's one handle, which shows that the caller is that thread.
#[derive(Clone, Copy)]
pub(crate) struct Owner<'a> {
    node: NonNull<Header>,
    handle: PhantomData<&'a Local>,
}

impl<'a> Owner<'a> {
    /// # Safety
    ///
    /// The node's handle is alive and stays on this OS thread for `'a`.
    #[inline]
    pub(crate) unsafe fn new(node: NonNull<Header>) -> Self {
        Self { node, handle: PhantomData }
    }

    #[inline]
    pub(crate) fn node(self) -> NonNull<Header> {
        self.node
    }

    #[inline]
    pub(crate) fn header(self) -> &'a Header {
        // SAFETY: the handle keeps the node alive.
        unsafe { self.node.as_ref() }
    }

    #[inline]
    pub(crate) fn core(self) -> &'a Core {
        // SAFETY: the handle keeps its world alive.
        unsafe { self.local().core.as_ref() }
    }

    #[inline]
    pub(crate) fn record(self) -> &'a Record {
        &self.header().record
    }

    #[inline]
    pub(crate) fn local(self) -> &'a Local {
        &self.header().local
    }

    #[inline]
    pub(crate) fn flags(self) -> Flags {
        self.local().flags.get()
    }

    #[inline]
    pub(crate) fn is_cooperative(self) -> bool {
        self.flags().mode() == Mode::Cooperative
    }

    /// Whether the thread's own stop has its state.
    #[inline]
    pub(crate) fn is_lent(self) -> bool {
        // Acquire pairs with the end of that request, which may come on another thread.
        self.header().is_lent.load(Acquire)
    }

    /// Panics, saying that the thread `did` something, unless it may pass a safepoint.
    #[inline]
    #[track_caller]
    pub(crate) fn expect_safepoint(self, did: &str) {
        if self.flags().has_any(Flags::BORROWED.with(Flags::LOST)) {
            self.refuse(did);
        }
    }

    #[cold]
    #[track_caller]
    pub(crate) fn refuse(self, did: &str) -> ! {
        let flags = self.flags();
        let reason = match () {
            () if flags.has_any(Flags::LOST) => "with the handle of a thread that a fork lost",
            () if flags.only(Flags::IN_PARKING_HOOK) == Flags::IN_PARKING_HOOK => {
                "inside a `before_parking` hook"
            }
            () if flags.has_any(Flags::IN_WITH_STATE) => "inside `with_state`",
            () if flags.has_any(Flags::BORROWED) => "under a `Mutator` that is not lent",
            () if flags.has_any(Flags::PINNED) => "inside one's own handshake",
            () if self.is_lent() => "inside one's own stop",
            () => "in preemptive mode",
        };
        panic!("{did} {reason}")
    }

    /// Sets flags until the result is dropped. They must all be clear.
    #[inline]
    pub(crate) fn flag(self, flags: Flags) -> Flagged<'a> {
        self.local().update(|now| now.with(flags));
        Flagged(self, flags)
    }
}

/// Clears flags when dropped.
pub(crate) struct Flagged<'a>(Owner<'a>, Flags);

impl Drop for Flagged<'_> {
    #[inline]
    fn drop(&mut self) {
        self.0.local().update(|now| now.without(self.1));
    }
}

/// Modes.
impl<'a> Owner<'a> {
    /// Ensures a mode, and returns the previous one.
    #[inline(always)]
    #[track_caller]
    pub(crate) fn switch(self, mode: Mode) -> Mode {
        let flags = self.flags();
        match mode {
            Mode::Preemptive if !flags.has_any(SLOW_TO_LEAVE) => {
                self.local().flags.set(flags.with(Flags::PREEMPTIVE));
                self.relent(Requests::NONE, flags);
            }
            Mode::Preemptive if flags.mode() == Mode::Cooperative => self.leave_slow(),
            Mode::Cooperative if flags.mode() == Mode::Preemptive => self.enter(),
            _ => out_of_line(),
        }
        flags.mode()
    }

    #[inline(always)]
    pub(crate) fn relent(self, requests: Requests, flags: Flags) {
        if self.record().relent(requests, flags.barrier()) {
            self.tell_requesters();
        }
    }

    #[cold]
    fn tell_requesters(self) {
        self.core().announce(self.header());
    }

    #[cold]
    #[track_caller]
    fn leave_slow(self) {
        self.expect_safepoint("changed mode");
        self.run_hooks();
        self.local().update(|flags| flags.with(Flags::PREEMPTIVE));
        self.relent(self.flags().resists_when_preemptive(), self.flags());
    }

    /// Goes from preemptive to cooperative.
    #[inline(always)]
    #[track_caller]
    fn enter(self) {
        let flags = self.flags();
        if flags.has_any(Flags::PINNED) {
            self.refuse("became cooperative");
        }
        if Requests::BOTH.any_in(self.record().resist(Requests::BOTH, flags.barrier())) {
            self.park_at_door();
        }
        self.local().update(|flags| flags.without(Flags::PREEMPTIVE));
    }

    #[cold]
    #[track_caller]
    fn park_at_door(self) {
        if os_thread::may_have_turn() && self.would_wait_for_itself() {
            self.relent(self.flags().resists_when_preemptive(), self.flags());
            panic!("a thread became cooperative inside a stop that its own OS thread holds");
        }
        self.park(self.parks_for(Requests::BOTH, self.record().peek()), Place::Door);
    }

    fn would_wait_for_itself(self) -> bool {
        let registry = self.core().lock();
        // The lock has made the bit current.
        registry.is_callers_turn() && Requests::STOP.any_in(self.record().peek())
    }

    /// Goes from preemptive to cooperative, unless that would mean parking.
    #[track_caller]
    pub(crate) fn try_enter(self) -> bool {
        let flags = self.flags();
        if flags.has_any(Flags::PINNED) {
            self.refuse("became cooperative");
        }
        let word = self.record().resist(Requests::BOTH, flags.barrier());
        if self.parks_for(Requests::BOTH, word) != Requests::NONE {
            self.relent(flags.resists_when_preemptive(), flags);
            return false;
        }
        self.local().flags.set(flags.without(Flags::PREEMPTIVE));
        true
    }

    /// Ensures a mode, as the newest guard. [`Self::close_guard`] takes the result.
    #[inline(always)]
    #[track_caller]
    pub(crate) fn open_guard(self, mode: Mode) -> (Level, Mode) {
        let previous = self.switch(mode);
        self.local().update(Flags::one_level_up);
        (self.flags().level(), previous)
    }

    #[inline(always)]
    pub(crate) fn close_guard(self, (level, previous): (Level, Mode)) {
        // With a constant in each arm, the usual case compiles to a straight line.
        match self.local().pop_guard(level, previous) {
            Some(Mode::Cooperative) => _ = self.switch(Mode::Cooperative),
            Some(Mode::Preemptive) => _ = self.switch(Mode::Preemptive),
            None => {}
        }
    }

    /// Runs `f` in preemptive mode.
    #[inline(always)]
    #[track_caller]
    pub(crate) fn blocking<R>(self, f: impl FnOnce() -> R) -> R {
        self.blocking_lending(Flags::NONE, f)
    }

    /// Runs `f` in preemptive mode. `borrow` is the caller's own, which is given up meanwhile.
    #[inline(always)]
    #[track_caller]
    pub(crate) fn blocking_lending<R>(self, borrow: Flags, f: impl FnOnce() -> R) -> R {
        let outside = self.flags();
        if outside.only(SLOW_TO_LEAVE.with(Flags::HOLES)) != borrow {
            return self.blocking_slow(borrow, f);
        }
        let inside = outside.without(borrow).with(Flags::PREEMPTIVE).one_level_up();
        self.local().flags.set(inside);
        self.relent(Requests::NONE, inside);
        let blocked = Blocked { me: self, outside, inside };
        let result = f();
        // The same as a drop, which the compiler would not always inline.
        ManuallyDrop::new(blocked).end();
        result
    }

    #[cold]
    #[inline(never)]
    #[track_caller]
    fn blocking_slow<R>(self, borrow: Flags, f: impl FnOnce() -> R) -> R {
        let _loan = (borrow != Flags::NONE).then(|| self.lend());
        self.expect_safepoint("changed mode");
        self.with_stack_saved(|| {
            let _scope = Scope(self, self.open_guard(Mode::Preemptive));
            f()
        })
    }

    /// Gives up a `Mutator`'s borrow, if there is one, until the result is dropped. The thread is
    /// cooperative, and is then put back exactly as it was.
    #[inline]
    pub(crate) fn lend(self) -> Loan<'a> {
        let outside = self.flags();
        self.local().flags.set(outside.without(Flags::BORROWED).one_level_up());
        Loan { me: self, outside }
    }
}

/// Restores a mode, whatever guards were left open since.
struct Scope<'a>(Owner<'a>, (Level, Mode));

impl Drop for Scope<'_> {
    fn drop(&mut self) {
        let Self(me, (level, previous)) = *self;
        me.switch(me.local().pop_scope(level, previous));
    }
}

/// The way back from the fast path of `blocking`.
struct Blocked<'a> {
    me: Owner<'a>,
    outside: Flags,
    inside: Flags,
}

impl Blocked<'_> {
    #[inline(always)]
    fn end(&self) {
        let me = self.me;
        if me.flags() != self.inside
            || Requests::BOTH.any_in(me.record().resist(Requests::BOTH, self.inside.barrier()))
        {
            return Self::end_slow(me, self.outside);
        }
        me.local().flags.set(self.outside);
    }

    /// Starts again from the top: resisting twice does no harm.
    #[cold]
    fn end_slow(me: Owner<'_>, outside: Flags) {
        match outside.has_any(Flags::BORROWED) {
            true => drop(Loan { me, outside }),
            false => drop(Scope(me, (outside.one_level_up().level(), Mode::Cooperative))),
        }
    }
}

impl Drop for Blocked<'_> {
    #[inline]
    fn drop(&mut self) {
        self.end();
    }
}

/// Restores cooperative mode, the open regions and the borrow, whatever the borrower did.
pub(crate) struct Loan<'a> {
    me: Owner<'a>,
    outside: Flags,
}

impl Drop for Loan<'_> {
    fn drop(&mut self) {
        let (me, restored) = (self.me, Flags::REGIONS.with(Flags::BORROWED));
        me.local().pop_scope(self.outside.one_level_up().level(), Mode::Cooperative);
        // A `Mutator` that a caught panic left preemptive would share its state with a stop.
        abort_on_panic(|| me.switch(Mode::Cooperative));
        // A cooperative thread only counts its regions, so there is nobody to tell.
        me.local().update(|flags| flags.without(restored).with(self.outside.only(restored)));
    }
}

/// Parking.
impl Owner<'_> {
    /// Those of `requests` that can park this thread, whose poll word was just `word`.
    ///
    /// Asking whether it is immune to holds takes the lock, so that is skipped where it cannot be.
    /// One that is wanted by a stop has no turn, unless its OS thread is in a handshake.
    #[inline]
    fn parks_for(self, requests: Requests, word: u32) -> Requests {
        let is_immune = || {
            (Requests::HOLD.any_in(word) || Activity::Handshake.is_going_on())
                && self.core().lock().is_never_held(self.header())
        };
        let is_deferred = self.flags().has_any(Flags::REGIONS) || is_immune();
        let requests = if is_deferred { requests.without(Requests::HOLD) } else { requests };
        if requests.any_in(word) { requests } else { Requests::NONE }
    }

    /// With no `requests`, this only acquires the last withdrawal.
    #[inline]
    fn park(self, requests: Requests, place: Place) {
        if let Some(hook) = self.local().before_parking.get().filter(|_| requests != Requests::NONE)
        {
            // The thread may be half way through a change of mode, so its handle refuses all use.
            let _unusable = self.flag(Flags::IN_PARKING_HOOK.without(self.flags()));
            let _running = self.set_parking_hook(None);
            // SAFETY: `before_parking` is further up the stack, and has the hook.
            abort_on_panic(unsafe { hook.as_ref() });
        }
        if self.record().park(requests, place) {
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
        self.parks_for(Requests::BOTH, self.record().peek()) != Requests::NONE
    }

    /// Parks a thread that has been running managed code.
    #[inline]
    fn park_cooperative(self, place: Place) {
        let requests = self.parks_for(Requests::BOTH, self.record().peek());
        if !self.flags().has_any(Flags::HOOKED) {
            self.park(requests, place);
        } else if requests != Requests::NONE {
            self.run_hooks();
            self.with_stack_saved(|| self.park(requests, place));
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
        if self.flags().has_any(Flags::HOOKED) && !self.is_lent() {
            let settings = &self.core().settings;
            if let Some(hook) = &settings.before_yield {
                let _borrow = self.flag(Flags::BORROWED.with(Flags::IN_WITH_STATE));
                // SAFETY: the thread is cooperative, and nothing else has its state.
                unsafe { hook.call(self.node) };
            }
            if settings.times_pauses && Requests::STOP.any_in(self.record().peek()) {
                self.local().arrival.set(Some(Instant::now()));
            }
        }
    }

    /// Runs `f`, in which the thread may yield, with its callers' frames on show to stops.
    #[inline]
    pub(crate) fn with_stack_saved<R>(self, f: impl FnOnce() -> R) -> R {
        let is_wanted = self.flags().only(Flags::HOOKED.with(Flags::PREEMPTIVE)) == Flags::HOOKED
            && self.core().settings.saves_stacks
            && !self.is_lent();
        if is_wanted { stack::save(self, f) } else { f() }
    }
}

/// No-suspend regions.
impl<'a> Owner<'a> {
    #[inline]
    #[track_caller]
    pub(crate) fn enter_region(self) {
        let flags = self.flags();
        if !flags.has_any(Flags::REGIONS) {
            // A hold waits for a cooperative thread anyway, so it need not be told.
            let word = match flags.mode() {
                Mode::Cooperative => self.record().peek(),
                Mode::Preemptive if flags.has_any(Flags::BORROWED) => {
                    self.refuse("opened a region")
                }
                Mode::Preemptive => self.record().resist(Requests::HOLD, flags.barrier()),
            };
            if Requests::HOLD.any_in(word) {
                self.park_at_region();
                return self.local().update(Flags::entering_region);
            }
        }
        self.local().flags.set(flags.entering_region());
    }

    #[cold]
    fn park_at_region(self) {
        if !self.is_cooperative() {
            self.park(self.parks_for(Requests::HOLD, self.record().peek()), Place::Door);
        } else if !self.flags().has_any(Flags::BORROWED) {
            self.park_cooperative(Place::Door);
        }
    }

    #[inline]
    #[track_caller]
    pub(crate) fn leave_region(self) {
        let flags = self.flags().leaving_region();
        self.local().flags.set(flags);
        if flags.only(Flags::REGIONS.with(Flags::PREEMPTIVE)) == Flags::PREEMPTIVE {
            if flags.has_any(Flags::BORROWED) {
                self.refuse("left a region");
            }
            self.relent(Requests::NONE, flags);
        }
    }

    #[inline]
    #[track_caller]
    pub(crate) fn region(self) -> Region<'a> {
        self.enter_region();
        Region(self)
    }
}

/// Leaves a no-suspend region when dropped.
pub(crate) struct Region<'a>(Owner<'a>);

impl Drop for Region<'_> {
    #[inline]
    fn drop(&mut self) {
        self.0.leave_region();
    }
}
