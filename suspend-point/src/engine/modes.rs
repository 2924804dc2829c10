//! Changing mode, and changing back.

use std::mem::ManuallyDrop;

use super::Owner;
use crate::node::{Demands, Flags, Level, Mode};
use crate::sync::{abort_on_panic, out_of_line};

/// A thread that has none of these can become preemptive by the fast path.
const SLOW_TO_LEAVE: Flags =
    Flags::PREEMPTIVE.with(Flags::BORROWED).with(Flags::HOOKED).with(Flags::REGIONS);

impl<'a> Owner<'a> {
    /// Ensures a mode, and returns the previous one.
    #[inline(always)]
    #[track_caller]
    pub(crate) fn switch(self, mode: Mode) -> Mode {
        let flags = self.flags();
        match mode {
            Mode::Preemptive if !flags.has_any(SLOW_TO_LEAVE) => {
                self.local().flags.set(flags.with(Flags::PREEMPTIVE));
                self.relent(Demands::NONE, flags);
            }
            Mode::Preemptive if flags.mode() == Mode::Cooperative => self.leave_slow(),
            Mode::Cooperative if flags.mode() == Mode::Preemptive => self.enter(),
            _ => out_of_line(),
        }
        flags.mode()
    }

    #[inline(always)]
    pub(crate) fn relent(self, demands: Demands, flags: Flags) {
        if self.record().relent(demands, flags.barrier()) {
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
        if Demands::BOTH.any_in(self.record().resist(Demands::BOTH, flags.barrier())) {
            self.park_at_door();
        }
        self.local().update(|flags| flags.without(Flags::PREEMPTIVE));
    }

    /// Goes from preemptive to cooperative, unless that would mean parking.
    #[track_caller]
    pub(crate) fn try_enter(self) -> bool {
        let flags = self.flags();
        if flags.has_any(Flags::PINNED) {
            self.refuse("became cooperative");
        }
        let word = self.record().resist(Demands::BOTH, flags.barrier());
        if self.parks_for(Demands::BOTH, word) != Demands::NONE {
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
        self.relent(Demands::NONE, inside);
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
            || Demands::BOTH.any_in(me.record().resist(Demands::BOTH, self.inside.barrier()))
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
