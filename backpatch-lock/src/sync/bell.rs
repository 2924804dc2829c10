//! Sleeping under a mutex, in a way that lets a waker unlock it before the sleeper wants it.

use std::cell::Cell;
use std::sync::atomic::Ordering::Relaxed;

use suspend_point_sleep::{Deadline, Futex, Wake};

use super::imp::{MutexGuard, PerProcess};

const AWAKE: u32 = 0;
const ASLEEP: u32 = 1;
const RUNG: u32 = 2;

/// Where one thread sleeps. It is written under one mutex, which orders every access.
///
/// | Word     | Meaning                                  | Stored by               |
/// | -------- | ---------------------------------------- | ----------------------- |
/// | `AWAKE`  | A ring needs no system call.             | Its thread              |
/// | `RUNG`   | The same, and there has been one.        | A ringer                |
/// | `ASLEEP` | Its thread sleeps, or is just about to.  | Its thread              |
pub(crate) struct Bell(Futex);

impl Bell {
    pub(crate) fn new() -> Self {
        Self(Futex::new())
    }

    /// For its thread to watch, without the mutex. It is a hint, and orders nothing.
    pub(crate) fn has_rung(&self) -> bool {
        self.0.word.load(Relaxed) == RUNG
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
        self.0.word.store(ASLEEP, Relaxed);
        drop((guard, ringer));
        self.0.wait(ASLEEP, until);
        let guard = mutex.lock();
        self.0.word.store(AWAKE, Relaxed);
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
        let was_asleep = bell.0.word.load(Relaxed) == ASLEEP;
        bell.0.word.store(RUNG, Relaxed);
        if was_asleep {
            match self.put_off.get(self.count.replace(self.count.get() + 1)) {
                Some(place) => place.set(Some(bell.0.wake_later())),
                None => bell.0.wake_one(),
            }
        }
    }
}
