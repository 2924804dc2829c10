//! Sleeping on a condition variable. See `futex.rs` for the contracts.

use super::{Condvar, Deadline, MutexGuard, PerProcess, wait_on};

pub(crate) struct Bell(Condvar);

impl Bell {
    pub(crate) fn new() -> Self {
        Self(Condvar::new())
    }

    pub(crate) fn sleep<'a, T: Default>(
        &self,
        mutex: &'a PerProcess<T>,
        guard: MutexGuard<'a, T>,
        _ringer: Ringer,
        until: Deadline,
    ) -> MutexGuard<'a, T> {
        wait_on(&self.0, mutex, guard, until)
    }
}

pub(crate) struct Ringer;

impl Ringer {
    pub(crate) fn new() -> Self {
        Self
    }

    pub(crate) fn ring(&self, bell: &Bell) {
        bell.0.notify_one();
    }
}
