//! Putting a change of holds into effect, and waiting for it to take.

use std::cell::Cell;

use super::{Core, Locked, Owner, Terms};
use crate::error::Error;
use crate::node::{Demands, Header, Record, Remote};
use crate::registry::Registry;
use crate::sync::{barrier, finally};

impl Core {
    /// Updates one thread's `HOLD` and unlocks.
    pub(crate) fn apply_hold(&self, registry: Locked<'_>, thread: &Remote) {
        self.in_force.set_holds(registry.has_holds());
        let is_asleep = registry.update_hold(thread.header());
        drop(registry);
        if is_asleep {
            self.wake(thread);
        }
    }

    /// Updates every thread's `HOLD` and unlocks. It frees them all before it wakes any.
    pub(crate) fn apply_holds(&self, mut registry: Locked<'_>) {
        self.in_force.set_holds(registry.has_holds());
        if registry.update_holds() {
            let threads = registry.pin();
            drop(registry);
            threads.iter().for_each(|thread| self.wake(thread));
            let mut registry = self.lock();
            // SAFETY: this is our pin, and we are done with its snapshot.
            unsafe { registry.unpin() };
            let _spent = self.take_spent(&mut registry);
            drop(registry);
        }
    }

    /// Waits for threads to which `HOLD` has been posted.
    pub(crate) fn await_holds<'r>(
        &self,
        threads: impl Iterator<Item = &'r Remote> + Clone,
        terms: &Terms<'_>,
        gives_up: impl Fn(&Registry, &Header) -> bool,
    ) -> Result<(), Error> {
        barrier::fence_after_update();
        let records = threads.clone().map(Remote::record);
        let settle = || {
            // Another thread can withdraw a hold, but not while we have the lock.
            let _registry = self.lock();
            Record::settle(records.filter(|it| Demands::HOLD.any_in(it.peek())), Demands::HOLD);
        };
        let has_come = |thread: &Remote| {
            let registry = self.lock();
            registry.has_settled(thread.header()) || gives_up(&registry, thread.header())
        };
        self.gather_then(threads, terms, None, has_come, settle).map(drop)
    }

    /// As [`Self::await_holds`], but refuses to wait for a thread that waits for the caller's turn.
    pub(crate) fn await_holds_or_refuse<'r>(
        &self,
        threads: impl Iterator<Item = &'r Remote> + Clone,
        terms: &Terms<'_>,
    ) -> Result<(), Error> {
        let stuck = Cell::new(None);
        self.await_holds(threads, terms, |registry, thread| {
            let is_caller = registry.is_exempt(thread) && registry.is_callers_stop();
            // It may have parked since the first look.
            let is_stuck = is_caller || registry.awaits_caller(thread, false);
            let resists =
                registry.is_exempt(thread) || thread.record.is_known_to_resist(Demands::HOLD);
            if is_stuck && resists && !registry.has_settled(thread) {
                stuck.set(stuck.get().or(Some(thread.id)));
            }
            is_stuck || stuck.get().is_some()
        })?;
        stuck.get().map_or(Ok(()), |id| Err(Error::WouldDeadlock(id)))
    }
}

impl Owner<'_> {
    /// Makes any shutdown wait until the result is dropped, unless one has been announced.
    pub(crate) fn errand(self) -> Result<impl Drop, Error> {
        self.core().lock().begin_errand(self.header())?;
        Ok(finally(move || {
            self.core().lock().end_errand(self.header());
            self.core().announce(self.header());
        }))
    }

    pub(crate) fn mark_service(self) {
        let registry = self.core().lock();
        registry.mark_service(self.header());
        self.core().apply_hold(registry, &self.remote());
        self.core().announce(self.header());
    }
}
