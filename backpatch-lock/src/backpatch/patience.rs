//! The wait for a `BackpatchLock`, and when each kind of acquire gives it up.

use std::cell::Cell;
use std::fmt;
use std::pin::{Pin, pin};
use std::time::Duration;

use super::error::LockError;
use super::raw::RawLock;
use super::stranded::{self, Awaited, stuck_holder};
use super::thread::{Suitor, ThreadId};
use crate::sync::{Deadline, Stopwatch, after, os_thread};
use crate::waiting::queue::Entry;
use crate::waiting::{self, Access, Caller, Risk};

/// Nothing wakes a waiter when the holder is parked, so one that cares looks this often.
const HOLDER_CHECK_INTERVAL: Duration = Duration::from_millis(1);
/// A holder names its OS thread just after it has locked, and until just before it unlocks. One that goes
/// unnamed for this long in a forked child was lost between those steps.
const LONGEST_UNNAMED: Duration = Duration::from_secs(1);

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

/// Why the thread `id` could never have the lock from `holder`, if one look shows that.
pub(crate) fn hopeless(lock: &RawLock, id: ThreadId, holder: ThreadId) -> Option<LockError> {
    match lock.os_thread() {
        // Another runtime may have the same id.
        it if holder == id && it == os_thread::own() => Some(LockError::Reentrant(holder)),
        it => os_thread::is_lost(it).then_some(LockError::HolderLost(holder)),
    }
}

/// Waits and tries until `attempt` takes the lock, or `patience` runs out.
pub(crate) fn wait_for(
    lock: &RawLock,
    id: ThreadId,
    thread: &dyn Suitor,
    patience: Patience,
    attempt: &dyn Fn(bool) -> bool,
) -> Result<(), LockError> {
    let wait = pin!(stranded::wait_for(lock));
    let (wait, deadline) = (wait.as_ref(), &patience.deadline());
    let (is_holder, unnamed) = Default::default();
    let contender = Contender { lock, id, thread, patience, deadline, wait, is_holder, unnamed };
    waiting::acquire(lock, Access::Write, &contender, deadline, attempt, &|| contender.check())
}

struct Contender<'a, 'l> {
    lock: &'l RawLock,
    id: ThreadId,
    thread: &'a dyn Suitor,
    patience: Patience,
    deadline: &'a Deadline,
    /// Tells other threads which lock this one waits for, if it will never give up.
    wait: Pin<&'a Entry<'l, Awaited>>,
    /// A wait has found that this OS thread holds the lock, through another handle.
    is_holder: Cell<bool>,
    /// For how long every look has found a holder that has not named its OS thread.
    unnamed: Cell<Option<Stopwatch>>,
}

impl Contender<'_, '_> {
    /// When to look at the holder again, or the reason to give up.
    fn check(&self) -> Result<Deadline, LockError> {
        let Self { lock, thread, patience, .. } = *self;
        let (unnamed, mut must_look) = (self.unnamed.take(), patience.heeds_holder());
        if let Some(holder) = lock.holder() {
            let reentry = self.is_holder.get().then_some(LockError::Reentrant(holder));
            reentry.or(hopeless(lock, self.id, holder)).map_or(Ok(()), Err)?;
            if lock.os_thread() == 0 && os_thread::may_any_be_lost() {
                let unnamed = unnamed.unwrap_or_default();
                if unnamed.elapsed() >= LONGEST_UNNAMED {
                    return Err(LockError::HolderLost(holder));
                }
                self.unnamed.set(Some(unnamed));
                must_look = true;
            }
            let stuck = match patience {
                Patience::None => return Err(LockError::Held(holder)),
                Patience::For(_) => None,
                Patience::WhileHolderRuns(_) => stuck_holder(lock, &|it| thread.is_suspended(it)),
            };
            if let Some(holder) = stuck {
                return Err(LockError::HolderSuspended(holder));
            }
            if self.deadline.has_passed() {
                return Err(LockError::Timeout(holder));
            }
            if thread.is_without_safepoint() {
                stuck_holder(lock, &|it| thread.holds_up(it))
                    .map(LockError::WouldDeadlock)
                    .map_or(Ok(()), Err)?;
                must_look = true;
            }
        }
        Ok(if must_look { after(HOLDER_CHECK_INTERVAL) } else { Deadline::after(Duration::MAX) })
    }
}

impl Caller for Contender<'_, '_> {
    fn wait_preemptively(&self, wait: &mut dyn FnMut()) {
        self.thread.wait_preemptively(&mut || {
            self.is_holder.set(self.lock.os_thread() == os_thread::own());
            if !self.is_holder.get() {
                wait();
            }
        });
    }

    fn before_parking(&self, hook: &dyn Fn(), f: &mut dyn FnMut()) {
        self.thread.before_parking(hook, f);
    }

    fn risk(&self) -> Option<Risk> {
        // This lock can tell whether a fork has lost its holder.
        self.thread.risk().filter(|&risk| risk != Risk::Fork)
    }

    fn report(&self, waited: Duration, what: fmt::Arguments<'_>) -> bool {
        self.thread.report(waited, what)
    }

    fn explain(&self, risk: Risk, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a `BackpatchLock`")?;
        self.lock.holder().map_or(Ok(()), |holder| write!(f, " that {holder} holds"))?;
        let remedy = match risk {
            Risk::NoSafepoint => {
                "Take it inside `me.enter`, outside any `with_state` or destructor."
            }
            _ if self.patience.heeds_holder() => {
                "The holder may be blocked on a parked thread: use `lock_unless_holder_suspended_for`."
            }
            _ => "Use `lock_unless_holder_suspended` here, which gives an error instead.",
        };
        write!(f, ", {risk}\n  {remedy}")
    }

    fn is_urgent(&self) -> bool {
        self.patience.heeds_holder()
    }

    fn before_sleeping(&self) {
        if self.deadline.remaining().is_none() && !self.wait.has_joined() {
            self.wait.lock().join();
        }
    }
}
