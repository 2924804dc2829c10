//! Changing mode, and changing back.

use std::mem::ManuallyDrop;
use std::panic::Location;

use super::{Owner, entered};
use crate::node::{Demands, Flags, Level, Mode, Site, Summons, is_door_open, must_enlist};
use crate::registry::Registry;
use crate::sync::{abort_on_panic, abort_with, out_of_line};

/// A thread that has none of these can become preemptive by the fast path.
const SLOW_TO_LEAVE: Flags =
    Flags::PREEMPTIVE.with(Flags::BORROWED).with(Flags::HOOKED).with(Flags::REGIONS);

impl<'a> Owner<'a> {
    /// Ensures a mode, and returns the previous one.
    #[inline(always)]
    #[track_caller]
    pub(crate) fn switch(self, mode: Mode) -> Mode {
        self.switch_at(Location::caller(), mode)
    }

    #[inline(always)]
    #[track_caller]
    fn switch_at(self, site: Site, mode: Mode) -> Mode {
        let flags = self.flags();
        match mode {
            Mode::Preemptive if !flags.has_any(SLOW_TO_LEAVE) => {
                self.local().flags.set(flags.with(Flags::PREEMPTIVE));
                self.relent(Demands::NONE);
            }
            Mode::Preemptive if flags.mode() == Mode::Cooperative => self.leave_slow(),
            Mode::Cooperative if flags.mode() == Mode::Preemptive => self.enter(site),
            _ => out_of_line(),
        }
        flags.mode()
    }

    #[inline(always)]
    pub(crate) fn relent(self, demands: Demands) {
        if self.record().relent(demands) {
            self.answer_poll_word();
        }
    }

    #[cold]
    fn answer_poll_word(self) {
        self.tell_requesters();
        if Summons::ANY.is_in(self.record().peek()) {
            self.pass_to_block();
        }
    }

    #[cold]
    pub(super) fn tell_requesters(self) {
        if Demands::ALL.any_in(self.record().peek()) {
            self.record().stop_being_light();
            self.core().announce(self.header());
        }
    }

    #[cold]
    #[track_caller]
    fn leave_slow(self) {
        self.expect_safepoint("changed mode");
        self.run_hooks();
        self.local().update(|flags| flags.with(Flags::PREEMPTIVE));
        self.relent(self.flags().resists_when_preemptive());
    }

    /// Goes from preemptive to cooperative.
    #[inline(always)]
    #[track_caller]
    fn enter(self, site: Site) {
        self.pass_door(site, self.flags());
        self.local().update(|flags| flags.without(Flags::PREEMPTIVE));
    }

    /// The same, but the caller must go on to clear the flag.
    #[inline(always)]
    #[track_caller]
    pub(crate) fn pass_door(self, site: Site, flags: Flags) {
        if flags.has_any(Flags::PINNED.with(Flags::COVERED))
            || !is_door_open(self.record().resist(Demands::ALL))
        {
            self.enter_slow(site);
        }
    }

    /// A handle that is not covered has resisted already.
    #[cold]
    #[track_caller]
    fn enter_slow(self, site: Site) {
        let flags = self.flags();
        if flags.has_any(Flags::PINNED) {
            self.refuse("became cooperative");
        }
        if !flags.has_any(Flags::COVERED) || !is_door_open(self.record().resist(Demands::ALL)) {
            self.park_at_door(site);
        }
        if flags.has_any(Flags::COVERED) {
            entered::raise(self);
        }
    }

    /// Goes from preemptive to cooperative, unless that would mean parking.
    #[inline]
    #[track_caller]
    pub(crate) fn try_enter(self) -> bool {
        let flags = self.flags();
        if flags.has_any(Flags::PINNED) {
            self.refuse("became cooperative");
        }
        let word = self.record().resist(Demands::ALL);
        if !is_door_open(word) && self.turn_back(word) {
            return false;
        }
        self.local().flags.set(flags.without(Flags::PREEMPTIVE));
        true
    }

    /// Relents if the thread would have to park, and says whether it has.
    #[cold]
    fn turn_back(self, word: u32) -> bool {
        let must_park = self.parks_for(Demands::ALL, self.enlist_if(word)) != Demands::NONE;
        if must_park {
            self.relent(self.flags().resists_when_preemptive());
        }
        must_park
    }

    /// Enlists the thread if `word` says that it must be. Returns a poll word that is not dormant.
    pub(super) fn enlist_if(self, word: u32) -> u32 {
        if !must_enlist(word) {
            return word;
        }
        let mut registry = self.core().lock();
        self.enlist(&mut registry);
        self.record().look()
    }

    /// Has stops and grace periods look at the thread again.
    pub(super) fn enlist(self, registry: &mut Registry) {
        registry.enlist(&self.remote());
        registry.begin_reading(&self.remote());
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
    pub(crate) fn blocking<R>(self, site: Site, f: impl FnOnce() -> R) -> R {
        self.blocking_lending(site, Flags::NONE, f)
    }

    /// Runs `f` in preemptive mode. `borrow` is the caller's own, which is given up meanwhile.
    #[inline(always)]
    #[track_caller]
    pub(crate) fn blocking_lending<R>(self, site: Site, borrow: Flags, f: impl FnOnce() -> R) -> R {
        let outside = self.flags();
        if outside.only(SLOW_TO_LEAVE.with(Flags::HOLES)) != borrow {
            return self.blocking_slow(site, borrow, f);
        }
        let inside = outside.without(borrow).with(Flags::PREEMPTIVE).one_level_up();
        self.local().flags.set(inside);
        self.relent(Demands::NONE);
        let blocked = Blocked { me: self, site, outside, inside };
        let result = f();
        // The same as a drop, which the compiler would not always inline.
        ManuallyDrop::new(blocked).end();
        result
    }

    #[cold]
    #[inline(never)]
    #[track_caller]
    fn blocking_slow<R>(self, site: Site, borrow: Flags, f: impl FnOnce() -> R) -> R {
        let _loan = (borrow != Flags::NONE).then(|| self.lend(site));
        self.expect_safepoint("changed mode");
        self.with_stack_saved(|| {
            let _scope = Scope(self, site, self.open_guard(Mode::Preemptive));
            f()
        })
    }

    /// Gives up a `Mutator`'s borrow, if there is one, until the result is dropped. The thread is
    /// cooperative, and is then made so again.
    #[inline]
    pub(crate) fn lend(self, site: Site) -> Loan<'a> {
        let outside = self.flags();
        self.local().flags.set(outside.without(Flags::BORROWED).one_level_up());
        Loan { me: self, site, outside }
    }
}

/// Restores a mode, whatever guards were left open since.
struct Scope<'a>(Owner<'a>, Site, (Level, Mode));

impl Drop for Scope<'_> {
    fn drop(&mut self) {
        let Self(me, site, (level, previous)) = *self;
        me.switch_at(site, me.local().pop_scope(level, previous));
    }
}

/// The way back from the fast path of `blocking`.
struct Blocked<'a> {
    me: Owner<'a>,
    site: Site,
    outside: Flags,
    inside: Flags,
}

impl Blocked<'_> {
    #[inline(always)]
    fn end(&self) {
        let me = self.me;
        if me.flags() != self.inside || !is_door_open(me.record().resist(Demands::ALL)) {
            return Self::end_slow(me, self.site, self.outside);
        }
        me.local().flags.set(self.outside);
    }

    /// Starts again from the top: resisting twice does no harm.
    #[cold]
    fn end_slow(me: Owner<'_>, site: Site, outside: Flags) {
        match outside.has_any(Flags::BORROWED) {
            true => Loan::end_slow(me, site, outside),
            false => drop(Scope(me, site, (outside.one_level_up().level(), Mode::Cooperative))),
        }
    }
}

impl Drop for Blocked<'_> {
    #[inline]
    fn drop(&mut self) {
        self.end();
    }
}

/// Restores cooperative mode and the borrow, whatever the borrower did. Regions stay as it left them,
/// since a lock's guard may have one.
pub(crate) struct Loan<'a> {
    me: Owner<'a>,
    site: Site,
    outside: Flags,
}

impl Loan<'_> {
    #[cold]
    fn end_slow(me: Owner<'_>, site: Site, outside: Flags) {
        let borrow = outside.only(Flags::BORROWED.with(Flags::UNDER_MUTATOR));
        if me.flags().has_any(Flags::BORROWED)
            || borrow.has_any(Flags::BORROWED) && me.header().is_lent()
        {
            abort_with(
                "a fiber was resumed while another fiber was using the same thread's state: \
                 switch fibers only inside `enter` or `blocking`, or give each a handle of its own",
            );
        }
        me.local().pop_scope(outside.one_level_up().level(), Mode::Cooperative);
        // A `Mutator` that a caught panic left preemptive would share its state with a stop.
        abort_on_panic(|| me.switch_at(site, Mode::Cooperative));
        me.local().update(|flags| flags.with(borrow));
    }
}

impl Drop for Loan<'_> {
    #[inline(always)]
    fn drop(&mut self) {
        let Self { me, site, outside } = *self;
        match me.flags() == outside.without(Flags::BORROWED.with(Flags::HOLES)).one_level_up() {
            true if !outside.has_any(Flags::HOLES) => me.local().flags.set(outside),
            _ => Self::end_slow(me, site, outside),
        }
    }
}
