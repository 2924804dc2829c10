//! Closures that are run by threads which no stop waits for: the timer, and any that is preemptive.
//!
//! Those threads are counted. A fork waits for them, or its child could find a closure's lock taken for
//! ever. So does a shutdown, after which the caller may free what a closure uses.

use std::time::{Duration, Instant};
use std::{iter, mem};

use super::{Core, Locked, Terms};
use crate::error::Error;
use crate::node::{Activity, Batches};
use crate::registry::Registry;
use crate::report::Reason;
use crate::sync::Deadline;

/// Closures that have been counted. Dropping this runs them, so the lock must not be held.
pub(crate) struct Ripe<'a> {
    core: &'a Core,
    batches: Batches,
    /// What [`Registry::begin_running`] gave, unless there are no closures.
    forks: Option<usize>,
}

impl Ripe<'_> {
    #[cold]
    fn run(&mut self, forks: usize) {
        let running = Activity::Closures.begin(self.core);
        drop((mem::take(&mut self.batches), running));
        let is_awaited = self.core.lock().end_running(forks);
        if is_awaited {
            self.core.changed.ring();
        }
    }
}

impl Drop for Ripe<'_> {
    #[inline]
    fn drop(&mut self) {
        if let Some(forks) = self.forks {
            self.run(forks);
        }
    }
}

impl Core {
    #[inline]
    pub(super) fn count(&self, registry: &mut Registry, batches: Batches) -> Ripe<'_> {
        let forks = (!batches.is_empty()).then(|| registry.begin_running());
        Ripe { core: self, batches, forks }
    }

    /// Brings the periods up to date, and gives what is ripe.
    #[inline]
    pub(super) fn take_ripe(&self, registry: &mut Registry) -> Ripe<'_> {
        let batches = registry.advance();
        self.count(registry, batches)
    }

    /// Runs closures until none is ripe, since each may defer another. It stands back for a fork.
    pub(super) fn drain(&self) {
        loop {
            let may_go_on = |registry: &Registry| !registry.is_fork_waiting();
            let mut registry =
                self.wait(self.lock(), &self.changed, &Deadline::after(Duration::MAX), may_go_on);
            let ripe = self.take_ripe(&mut registry);
            drop(registry);
            if ripe.forks.is_none() {
                return;
            }
        }
    }

    /// For a shutdown: returns once no closure is ripe or running.
    pub(crate) fn finish_closures(&self, terms: &Terms<'_>) -> Result<(), Error> {
        self.lock().want_period();
        self.await_closures(terms, Registry::advance).map(drop)
    }

    /// For a fork, inside its stop: no closure is running, or begins while the result is held.
    #[cfg(unix)]
    pub(crate) fn lock_between_closures(&self, terms: &Terms<'_>) -> Result<Locked<'_>, Error> {
        self.lock().set_fork_waiting(true);
        let end = |registry: &mut Registry| {
            registry.set_fork_waiting(false);
            self.changed.ring();
        };
        let on_failure = crate::sync::finally(|| end(&mut self.lock()));
        let mut registry = self.await_closures(terms, |_| Batches::default())?;
        mem::forget(on_failure);
        end(&mut registry);
        Ok(registry)
    }

    /// Runs the closures that `take` gives, until it gives none and no other thread is running any.
    fn await_closures(
        &self,
        terms: &Terms<'_>,
        take: fn(&mut Registry) -> Batches,
    ) -> Result<Locked<'_>, Error> {
        let mut vigil = None;
        loop {
            let mut registry = self.lock();
            let batches = take(&mut registry);
            let ripe = self.count(&mut registry, batches);
            // A closure cannot wait for itself.
            let must_wait = !Activity::Closures.is_going_on() && registry.await_runners();
            if ripe.forks.is_none() && !must_wait {
                return Ok(registry);
            }
            let listening = ripe.forks.is_none().then(|| self.changed.listen());
            drop((registry, ripe));
            if vigil.is_some() && terms.deadline.has_passed() {
                return Err(Error::Busy);
            }
            let (start, patience) =
                vigil.get_or_insert_with(|| (Instant::now(), self.patience(terms.deadline)));
            if let Some(listening) = listening {
                self.changed.sleep(listening, &terms.deadline.min(patience));
            }
            if patience.has_passed() {
                *patience = Deadline::after(Duration::MAX);
                let text = format_args!(
                    "deferred closures to return.\n  Keep each brief: it must not wait for a lock or for the end of a stop, or defer itself for ever."
                );
                self.report(terms.wait, start.elapsed(), Reason::Other(text), iter::empty());
            }
        }
    }
}
