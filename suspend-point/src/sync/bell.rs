//! Two ways for threads to sleep until they are told something.

use std::sync::atomic::Ordering::{AcqRel, Relaxed};

use super::{Deadline, Futex, Sleepers, Wake};

/// Where any number of threads wait for a condition that is kept elsewhere.
///
/// A waiter [listens](Self::listen), tests the condition, and then [sleeps](Self::sleep). Whoever
/// makes the condition true [rings](Self::ring) afterwards.
pub(crate) struct Bell(Futex);

/// The low bit of a bell. The others count rings.
const LISTENERS: u32 = 1;

/// A bell as it was before the condition was tested.
#[derive(Clone, Copy)]
pub(crate) struct Listening(u32);

impl Bell {
    pub(crate) fn new() -> Self {
        Self(Futex::default())
    }

    pub(crate) fn listen(&self) -> Listening {
        // Acquire pairs with `ring`: either we see the condition, or the ringer sees us. Release
        // pairs with it too, for a ringer that goes on to a second bell.
        Listening(self.0.word.fetch_or(LISTENERS, AcqRel) | LISTENERS)
    }

    /// Returns at the deadline, once the bell has rung, or for no reason.
    pub(crate) fn sleep(&self, listening: Listening, deadline: &Deadline) {
        self.0.wait(listening.0, deadline);
    }

    /// Says whether anyone was listening.
    #[inline]
    pub(crate) fn ring(&self) -> bool {
        // AcqRel pairs with `listen`.
        let is_heard = self.0.word.fetch_add(2, AcqRel) & LISTENERS != 0;
        if is_heard {
            self.0.word.fetch_and(!LISTENERS, Relaxed);
            self.0.wake(Sleepers::All);
        }
        is_heard
    }
}

/// Tells one waiter one thing, once. It orders nothing: the waiter takes a lock before it acts.
pub(crate) struct Signal(Futex);

impl Signal {
    const WAITING: u32 = 0;
    const ASLEEP: u32 = 1;
    const GIVEN: u32 = 2;

    #[inline]
    pub(crate) fn new() -> Self {
        Self(Futex::default())
    }

    pub(crate) fn is_given(&self) -> bool {
        self.0.word.load(Relaxed) == Self::GIVEN
    }

    /// The result wakes the waiter, if it is asleep.
    pub(crate) fn give(&self) -> Option<Wake> {
        (self.0.word.swap(Self::GIVEN, Relaxed) == Self::ASLEEP).then(|| self.0.wake(Sleepers::All))
    }

    pub(crate) fn wait(&self, deadline: &Deadline) {
        _ = self.0.word.compare_exchange(Self::WAITING, Self::ASLEEP, Relaxed, Relaxed);
        while !self.is_given() && !deadline.has_passed() {
            self.0.wait(Self::ASLEEP, deadline);
        }
    }
}
