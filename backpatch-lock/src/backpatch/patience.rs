//! The wait for a `BackpatchLock`, and when each kind of acquire gives it up.

use std::cell::Cell;
use std::pin::{Pin, pin};
use std::time::Duration;

use super::error::LockError;
use super::raw::RawLock;
use super::stranded::{self, Awaited};
use super::thread::{RuntimeThread, os_thread};
use crate::sync::{Deadline, after, earlier, has_passed};
use crate::waiting::queue::Entry;
use crate::waiting::{self, Access, Caller};

/// Nothing wakes a waiter when the holder is parked, so one that cares looks this often.
const HOLDER_CHECK_INTERVAL: Duration = Duration::from_millis(1);

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Patience {
    None,
    Endless,
    Until(Deadline),
    WhileHolderRuns,
    WhileHolderRunsUntil(Deadline),
}

impl Patience {
    fn is_untimed(self) -> bool {
        matches!(self, Self::Endless | Self::WhileHolderRuns)
    }

    fn heeds_holder(self) -> bool {
        matches!(self, Self::WhileHolderRuns | Self::WhileHolderRunsUntil(_))
    }

    fn deadline(self) -> Deadline {
        match self {
            Self::None => after(Duration::ZERO),
            Self::Until(deadline) | Self::WhileHolderRunsUntil(deadline) => deadline,
            Self::Endless | Self::WhileHolderRuns => None,
        }
    }
}

/// Waits and tries until `attempt` takes the lock, or `patience` runs out.
pub(crate) fn wait_for<R: RuntimeThread + ?Sized>(
    lock: &RawLock,
    thread: &R,
    patience: Patience,
    attempt: &dyn Fn(bool) -> bool,
) -> Result<(), LockError> {
    let wait = pin!(stranded::wait_for(lock));
    let contender =
        Contender { lock, thread, patience, wait: wait.as_ref(), is_holder: Cell::new(false) };
    waiting::acquire(lock, Access::Write, &contender, attempt, &|| contender.next_wait())
}

struct Contender<'a, 'l, R: ?Sized> {
    lock: &'l RawLock,
    thread: &'a R,
    patience: Patience,
    wait: Pin<&'a Entry<'l, Awaited>>,
    /// A wait has found that this OS thread holds the lock, through another handle.
    is_holder: Cell<bool>,
}

impl<R: RuntimeThread + ?Sized> Contender<'_, '_, R> {
    /// When the next wait must end, or the reason not to wait at all.
    fn next_wait(&self) -> Result<Deadline, LockError> {
        let Self { lock, thread, patience, .. } = *self;
        if let Some(holder) = lock.holder() {
            if holder == thread.id() || self.is_holder.get() {
                return Err(LockError::Reentrant(holder));
            }
            let is_suspended = |holder| thread.is_holder_suspended(holder);
            let stuck = match patience {
                Patience::None => return Err(LockError::Held(holder)),
                Patience::WhileHolderRuns | Patience::WhileHolderRunsUntil(_) => {
                    stranded::stuck_holder(lock, &is_suspended)
                }
                Patience::Endless | Patience::Until(_) => None,
            };
            if let Some(holder) = stuck {
                return Err(LockError::HolderSuspended(holder));
            }
            if has_passed(patience.deadline()) {
                return Err(LockError::Timeout(holder));
            }
        }
        let next_look = patience.heeds_holder().then(|| after(HOLDER_CHECK_INTERVAL)).flatten();
        Ok(earlier(patience.deadline(), next_look))
    }
}

impl<R: RuntimeThread + ?Sized> Caller for Contender<'_, '_, R> {
    fn wait_preemptively(&self, wait: &mut dyn FnMut()) {
        self.thread.wait_preemptively(&mut || {
            self.is_holder.set(self.lock.os_thread() == os_thread());
            if !self.is_holder.get() {
                wait();
            }
        });
    }

    fn before_parking(&self, hook: &dyn Fn(), f: &mut dyn FnMut()) {
        self.thread.before_parking(hook, f);
    }

    fn may_keep_others_parked(&self) -> bool {
        self.patience.heeds_holder() || self.thread.may_keep_others_parked()
    }

    fn before_sleeping(&self) {
        if self.patience.is_untimed() && !self.wait.has_joined() {
            self.wait.lock().join(false);
        }
    }
}
