//! What only a thread's own handle changes: its mode, its regions, and its stack of mode guards.

use std::cell::Cell;
use std::ptr::NonNull;
use std::time::Instant;

use smallvec::SmallVec;

use super::{Batch, Demands, Limit, Mode};
use crate::sync::{Link, List};

/// A thread's flags and counts, in one word so that a fast path tests them all at once.
///
/// | Bits   | Meaning                            |
/// | ------ | ---------------------------------- |
/// | 0..15  | the flags below                    |
/// | 15..32 | how many regions are open          |
/// | 32..64 | the level of the newest mode guard |
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct Flags(u64);

impl Flags {
    pub(crate) const NONE: Self = Self(0);
    pub(crate) const PREEMPTIVE: Self = Self(1);
    /// `with_state` or a `Mutator` has the state, so there must be no safepoint.
    pub(crate) const BORROWED: Self = Self(1 << 1);
    /// There is a `Mutator` on the stack, which may be lent.
    pub(crate) const UNDER_MUTATOR: Self = Self(1 << 2);
    /// The borrower is `with_state`.
    pub(crate) const IN_WITH_STATE: Self = Self(1 << 3);
    /// The thread must stay preemptive.
    pub(crate) const PINNED: Self = Self(1 << 4);
    pub(crate) const IN_PARKING_HOOK: Self = Self::BORROWED.with(Self::PINNED);
    /// A fork lost the thread. It is pinned too.
    pub(crate) const LOST: Self = Self(1 << 5);
    /// The world has work to do whenever a thread yields.
    pub(crate) const HOOKED: Self = Self(1 << 6);
    /// A mode guard was dropped out of order.
    pub(crate) const HOLES: Self = Self(1 << 7);
    /// The borrower is the state's destructor.
    const IN_DESTRUCTOR: Self = Self(1 << 8);
    /// The handle is an asynchronous task's.
    pub(crate) const TASK: Self = Self(1 << 9);
    /// That task is being dropped before its end.
    pub(crate) const CANCELLED: Self = Self(1 << 10);
    /// Its canceller is cooperative further up the stack, so it must never park.
    pub(crate) const ESCORTED: Self = Self(1 << 11);
    /// The handle is entered, but another has become current since.
    pub(crate) const COVERED: Self = Self(1 << 12);
    /// The closure of the thread's own stop is running.
    pub(crate) const IN_OWN_STOP: Self = Self(1 << 13);
    pub(crate) const TEARING_DOWN: Self =
        Self::BORROWED.with(Self::IN_WITH_STATE).with(Self::IN_DESTRUCTOR);
    pub(crate) const REGIONS: Self = Self(u32::MAX as u64 & !(Self::REGION - 1));

    const REGION: u64 = 1 << 15;
    const LEVEL: u64 = 1 << 32;

    #[inline]
    pub(crate) const fn with(self, flags: Self) -> Self {
        Self(self.0 | flags.0)
    }

    #[inline]
    pub(crate) const fn without(self, flags: Self) -> Self {
        Self(self.0 & !flags.0)
    }

    #[inline]
    pub(crate) const fn only(self, flags: Self) -> Self {
        Self(self.0 & flags.0)
    }

    #[inline]
    pub(crate) const fn has_any(self, flags: Self) -> bool {
        self.0 & flags.0 != 0
    }

    #[inline]
    pub(crate) const fn has_all(self, flags: Self) -> bool {
        self.0 & flags.0 == flags.0
    }

    #[inline]
    pub(crate) fn mode(self) -> Mode {
        if self.has_any(Self::PREEMPTIVE) { Mode::Preemptive } else { Mode::Cooperative }
    }

    #[inline]
    pub(crate) fn resists_when_preemptive(self) -> Demands {
        if self.has_any(Self::REGIONS) { Demands::HOLD } else { Demands::NONE }
    }

    #[inline]
    #[track_caller]
    pub(crate) fn entering_region(self) -> Self {
        assert!(
            self.only(Self::REGIONS) != Self::REGIONS,
            "131,071 no-suspend regions are open at once: give each `enter_no_suspend` its `leave_no_suspend`"
        );
        Self(self.0 + Self::REGION)
    }

    #[inline]
    #[track_caller]
    pub(crate) fn leaving_region(self) -> Self {
        assert!(
            self.has_any(Self::REGIONS),
            "called `leave_no_suspend` with no region open: call it once for each `enter_no_suspend`, or use the guard of `no_suspend`"
        );
        Self(self.0 - Self::REGION)
    }

    #[inline]
    pub(crate) fn level(self) -> Level {
        Level((self.0 / Self::LEVEL) as u32)
    }

    #[inline]
    pub(crate) fn one_level_up(self) -> Self {
        Self(self.0.wrapping_add(Self::LEVEL))
    }

    #[inline]
    pub(crate) fn at_level(self, level: Level) -> Self {
        Self(self.0 % Self::LEVEL + u64::from(level.0) * Self::LEVEL)
    }
}

/// A mode guard's place on its thread's stack of them. It wraps around.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct Level(u32);

impl Level {
    #[inline]
    pub(crate) fn below(self) -> Self {
        Self(self.0.wrapping_sub(1))
    }

    /// How far this is below `top`. A level above it is very far.
    fn depth(self, top: Self) -> u32 {
        top.0.wrapping_sub(self.0)
    }
}

/// How many scopes keep a handle entered, and how many calls are using it as the current one. They share
/// a word, so that the end of a scope tests both at once.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(crate) struct Uses(u64);

impl Uses {
    pub(crate) const ONE_SCOPE: Self = Self(1);
    pub(crate) const ONE_BORROWER: Self = Self(1 << 32);

    #[inline]
    pub(crate) fn scopes(self) -> u32 {
        self.0 as u32
    }

    #[inline]
    pub(crate) fn is_borrowed(self) -> bool {
        self.0 >= Self::ONE_BORROWER.0
    }
}

/// A run of guards that were dropped while a newer one lived.
#[derive(Clone, Copy)]
struct Hole {
    /// The level under the oldest of them.
    floor: Level,
    newest: Level,
    /// The mode before the oldest.
    previous: Mode,
}

/// The fields that every change of mode uses come last, on the poll word's cache line.
#[repr(C)]
pub(crate) struct Local {
    /// Assignments and fields make one at a time, so only a shuffled list of guards allocates.
    holes: Cell<SmallVec<[Hole; 2]>>,
    /// The fibers' stacks that the runtime has declared.
    pub(crate) stacks: List,
    /// These two are written while the thread is cooperative, and read by stops, as its state is. The
    /// first lists each `NativeStack` that is on show, newest last.
    pub(crate) shown: List,
    pub(crate) arrival: Cell<Option<Instant>>,
    /// The hooks of `before_parking`, newest last.
    pub(crate) parking_hooks: List,
    /// What it has deferred, and not yet handed in.
    pub(crate) bag: Cell<Option<Box<Batch>>>,
    /// Whether the timer will see to the bag, so that the thread may fill it.
    pub(crate) is_batching: Cell<bool>,
    /// How much garbage the function that it last deferred through allows.
    pub(crate) limit: Cell<Limit>,
    pub(crate) flags: Cell<Flags>,
    /// The world's core, which is valid while the thread's handle lives. `Owner::core` has its type.
    pub(crate) core: NonNull<()>,
    /// Its place among its OS thread's entered handles, while it has a scope.
    pub(super) entered: Link,
    pub(crate) uses: Cell<Uses>,
}

impl Local {
    pub(crate) fn new(core: NonNull<()>, is_hooked: bool) -> Self {
        let flags =
            Cell::new(Flags::PREEMPTIVE.with(if is_hooked { Flags::HOOKED } else { Flags::NONE }));
        let (holes, stacks, shown, arrival, parking_hooks) = Default::default();
        let (bag, is_batching, limit, entered, uses) = Default::default();
        Self {
            holes,
            stacks,
            shown,
            arrival,
            parking_hooks,
            bag,
            is_batching,
            limit,
            flags,
            core,
            entered,
            uses,
        }
    }

    #[inline]
    pub(crate) fn update(&self, change: impl FnOnce(Flags) -> Flags) {
        // The compiler would narrow a plain write to one byte, and the next load of the word would stall.
        // SAFETY: it is a cell's own pointer.
        unsafe { self.flags.as_ptr().write_volatile(change(self.flags.get())) }
    }

    #[inline]
    pub(crate) fn add_use(&self, one: Uses) {
        self.uses.set(Uses(self.uses.get().0 + one.0));
    }

    #[inline]
    pub(crate) fn end_use(&self, one: Uses) {
        self.uses.set(Uses(self.uses.get().0 - one.0));
    }

    /// Takes the guard at `level` off the stack, and returns the mode that should follow. There is
    /// none while a newer guard lives: that one decides, and inherits `previous`.
    #[inline]
    pub(crate) fn pop_guard(&self, level: Level, previous: Mode) -> Option<Mode> {
        let flags = self.flags.get();
        if flags.level() != level || flags.has_any(Flags::HOLES) {
            return self.pop_guard_slow(Hole { floor: level.below(), newest: level, previous });
        }
        self.flags.set(flags.at_level(level.below()));
        Some(previous)
    }

    #[cold]
    fn pop_guard_slow(&self, mut gone: Hole) -> Option<Mode> {
        let (mut flags, mut holes) = (self.flags.get(), self.holes.take());
        holes.retain(|hole| {
            if hole.newest == gone.floor {
                (gone.floor, gone.previous) = (hole.floor, hole.previous);
            } else if hole.floor == gone.newest {
                gone.newest = hole.newest;
            } else {
                return true;
            }
            false
        });
        let is_newest = gone.newest == flags.level();
        if is_newest {
            flags = flags.at_level(gone.floor);
        } else if gone.newest.depth(flags.level()) <= i32::MAX as u32 {
            // A guard above the top is one that `pop_scope` has disowned.
            holes.push(gone);
        }
        self.flags.set(match holes.is_empty() {
            true => flags.without(Flags::HOLES),
            false => flags.with(Flags::HOLES),
        });
        self.holes.set(holes);
        is_newest.then_some(gone.previous)
    }

    /// As [`Self::pop_guard`], for a scope that disowns whatever guards were left open in it.
    #[inline]
    pub(crate) fn pop_scope(&self, level: Level, previous: Mode) -> Mode {
        let flags = self.flags.get();
        if flags.has_any(Flags::HOLES) {
            let top = flags.level();
            let mut holes = self.holes.take();
            holes.retain(|hole| hole.newest.depth(top) > level.depth(top));
            self.holes.set(holes);
        }
        self.flags.set(flags.at_level(level));
        self.pop_guard(level, previous).unwrap_or(previous)
    }
}
