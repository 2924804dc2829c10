//! Loom's stand-ins for the primitives in `real.rs`.

use std::time::Duration;

pub(crate) use loom::sync::atomic::{AtomicU32, fence};
pub(crate) use loom::sync::{Condvar, Mutex, MutexGuard};
pub(crate) use loom::thread;

pub(crate) fn stand_back() {}

/// Time stands still in a model: a zero timeout has passed, and any other never does.
#[derive(Clone, Copy)]
pub(crate) struct Deadline {
    passed: bool,
}

impl Deadline {
    pub(crate) const NEVER: Self = Self { passed: false };

    pub(crate) fn after(timeout: Duration) -> Self {
        Self { passed: timeout.is_zero() }
    }

    pub(crate) fn remaining(self) -> Option<Duration> {
        self.passed.then_some(Duration::ZERO)
    }

    pub(crate) fn has_passed(self) -> bool {
        self.passed
    }
}

/// The mutex plays the part of `parking_lot_core`'s bucket lock.
#[derive(Default)]
pub(crate) struct Signal {
    bucket: Mutex<()>,
    sleepers: Condvar,
}

impl Signal {
    pub(crate) fn wait_until(
        &self,
        deadline: Deadline,
        ready: impl Fn() -> bool,
        may_sleep: impl Fn() -> bool,
    ) -> bool {
        while !ready() {
            if deadline.has_passed() {
                return false;
            }
            let bucket = super::lock(&self.bucket);
            if may_sleep() {
                drop(super::wait(&self.sleepers, bucket, deadline));
            }
        }
        true
    }

    pub(crate) fn notify(&self) {
        let _bucket = super::lock(&self.bucket);
        self.sleepers.notify_all();
    }
}
