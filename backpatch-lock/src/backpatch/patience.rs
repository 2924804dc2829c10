//! The wait for a `BackpatchLock`, and when each kind of acquire gives it up.

use std::cell::Cell;
use std::pin::{Pin, pin};
use std::time::Duration;

use super::error::LockError;
use super::raw::RawLock;
use super::stranded::{self, Awaited};
use super::thread::{RuntimeThread, os_thread};
use crate::sync::{Deadline, after};
use crate::waiting::queue::Entry;
use crate::waiting::{self, Access, Caller};

/// Nothing wakes a waiter when the holder is parked, so one that cares looks this often.
const HOLDER_CHECK_INTERVAL: Duration = Duration::from_millis(1);

/// How long an acquire waits. `Duration::MAX` is for ever.
#[derive(Clone, Copy)]
pub(crate) enum Patience {
    None,
    For(Duration),
    /// For that long, unless the holder is suspended, or stuck behind one that is.
    WhileHolderRuns(Duration),
}

impl Patience {
    fn heeds_holder(self) -> bool {
        matches!(self, Self::WhileHolderRuns(_))
    }

    fn deadline(self) -> Deadline {
        match self {
            Self::None => after(Duration::ZERO),
            Self::For(timeout) | Self::WhileHolderRuns(timeout) => after(timeout),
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
    let (wait, deadline, is_holder) = (wait.as_ref(), &patience.deadline(), Cell::new(false));
    let contender = Contender { lock, thread, patience, deadline, wait, is_holder };
    waiting::acquire(lock, Access::Write, &contender, deadline, attempt, &|| contender.check())
}

struct Contender<'a, 'l, R: ?Sized> {
    lock: &'l RawLock,
    thread: &'a R,
    patience: Patience,
    deadline: &'a Deadline,
    /// Tells other threads which lock this one waits for, if it will never give up.
    wait: Pin<&'a Entry<'l, Awaited>>,
    /// A wait has found that this OS thread holds the lock, through another handle.
    is_holder: Cell<bool>,
}

impl<R: RuntimeThread + ?Sized> Contender<'_, '_, R> {
    /// When to look at the holder again, or the reason to give up.
    fn check(&self) -> Result<Deadline, LockError> {
        let Self { lock, thread, patience, .. } = *self;
        if let Some(holder) = lock.holder() {
            if holder == thread.id() || self.is_holder.get() {
                return Err(LockError::Reentrant(holder));
            }
            let is_suspended = |holder| thread.is_holder_suspended(holder);
            let stuck = match patience {
                Patience::None => return Err(LockError::Held(holder)),
                Patience::For(_) => None,
                Patience::WhileHolderRuns(_) => stranded::stuck_holder(lock, &is_suspended),
            };
            if let Some(holder) = stuck {
                return Err(LockError::HolderSuspended(holder));
            }
            if self.deadline.has_passed() {
                return Err(LockError::Timeout(holder));
            }
        }
        Ok(if patience.heeds_holder() { after(HOLDER_CHECK_INTERVAL) } else { Deadline::never() })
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
        if self.deadline.remaining().is_none() && !self.wait.has_joined() {
            self.wait.lock().join(false);
        }
    }
}
