//! Sleeping under a mutex, in a way that lets a waker unlock it before the sleeper wants it.

use std::cell::Cell;
use std::sync::atomic::Ordering::Relaxed;

use suspend_point_sleep::{Deadline, Futex, Sleepers, Wake};

use super::imp::{MutexGuard, PerProcess};

const ASLEEP: u32 = 1;
const RUNG: u32 = 2;
const INTERRUPTED: u32 = 4;

/// Where one thread sleeps. Every write is a relaxed read-modify-write: a ring is ordered by the mutex, and an
/// interrupt by the runtime.
///
/// | Bit           | Meaning                                  | Set by                    | Cleared by |
/// | ------------- | ---------------------------------------- | ------------------------- | ---------- |
/// | `ASLEEP`      | Its thread sleeps, or is just about to.  | Its thread                | Its thread |
/// | `RUNG`        | It has been rung since it last slept.    | A ringer, under the mutex | Its thread |
/// | `INTERRUPTED` | It is to sleep no more.                  | Anyone                    | Nobody     |
pub(crate) struct Bell(Futex);

impl Bell {
    pub(crate) fn new() -> Self {
        Self(Futex::default())
    }

    /// For its thread to watch, without the mutex. It is a hint, and orders nothing.
    pub(crate) fn has_rung(&self) -> bool {
        self.0.word.load(Relaxed) & RUNG != 0
    }

    /// Ends this sleep and any later one. It is safe in a signal handler.
    pub(crate) fn interrupt(&self) {
        if self.0.word.fetch_or(INTERRUPTED, Relaxed) == ASLEEP {
            self.0.wake(Sleepers::One);
        }
    }

    pub(crate) fn is_interrupted(&self) -> bool {
        self.0.word.load(Relaxed) & INTERRUPTED != 0
    }

    /// Unlocks, sleeps until the bell rings or `until` has passed, and locks again. It may return
    /// early.
    pub(crate) fn sleep<'a, T: Default>(
        &self,
        mutex: &'a PerProcess<T>,
        guard: MutexGuard<'a, T>,
        ringer: Ringer,
        until: &Deadline,
    ) -> MutexGuard<'a, T> {
        _ = self.0.word.fetch_update(Relaxed, Relaxed, |word| Some(word & INTERRUPTED | ASLEEP));
        drop((guard, ringer));
        self.0.wait(ASLEEP, until);
        let guard = mutex.lock();
        self.0.word.fetch_and(INTERRUPTED, Relaxed);
        guard
    }
}

/// Rings bells under their mutex. Their sleepers are woken no later than when it is dropped, which
/// should be after the unlock.
pub(crate) struct Ringer {
    put_off: [Cell<Option<Wake>>; 8],
    count: Cell<usize>,
}

impl Ringer {
    pub(crate) fn new() -> Self {
        Self { put_off: Default::default(), count: Cell::new(0) }
    }

    pub(crate) fn ring(&self, bell: &Bell) {
        if bell.0.word.fetch_or(RUNG, Relaxed) == ASLEEP {
            let wake = bell.0.wake(Sleepers::One);
            match self.put_off.get(self.count.replace(self.count.get() + 1)) {
                Some(place) => place.set(Some(wake)),
                None => drop(wake),
            }
        }
    }
}
