//! Shutdown: a hold on every other thread that nothing lifts or ends.
//!
//! It first waits out the threads that `try_run` has let in, while the rest run on, since those may
//! need a collector or another's lock.

use std::cell::Cell;
use std::mem;

use super::Requester;
use crate::engine::{Core, Terms, entered};
use crate::error::Error;
use crate::node::{Remote, ThreadId, os_thread};

impl Requester<'_> {
    pub(crate) fn shut_down(self, terms: &Terms<'_>) -> Result<(), Error> {
        let core = self.core;
        let caller = self.me.or(entered::peek_in(core));
        let survivor = caller.map(|me| me.header().id);
        os_thread::note_token();
        self.blocking(|| {
            if !core.lock().announce_shutdown()? {
                return Ok(());
            }
            let rollback = Rollback(core);
            await_errands(core, survivor, terms)?;

            let mut registry = core.lock();
            registry.begin_shutdown(survivor, terms.origin());
            let threads: Vec<Remote> = registry.threads().cloned().collect();
            core.apply_holds(registry);
            // Whoever waits to hold the survivor, or for a call, need wait no longer.
            tell_callers(core);
            threads.iter().for_each(|thread| core.announce(thread.header()));
            core.await_holds_or_refuse(
                threads.iter().filter(|it| Some(it.id()) != survivor),
                terms,
            )?;
            // The process may not last until the timer's next tick.
            core.finish_closures(terms)?;

            mem::forget(rollback);
            core.lock().complete_shutdown();
            tell_callers(core);
            core.close();
            core.joiners.ring();
            Ok(())
        })
    }
}

fn await_errands(core: &Core, survivor: Option<ThreadId>, terms: &Terms<'_>) -> Result<(), Error> {
    let registry = core.lock();
    let is_awaited = |it: &&Remote| registry.is_on_errand(it.header()) && Some(it.id()) != survivor;
    let (threads, stuck) =
        (Vec::from_iter(registry.threads().filter(is_awaited).cloned()), Cell::new(None));
    drop(registry);
    core.gather(threads.iter(), terms, |thread| {
        let registry = core.lock();
        let is_on_errand = registry.is_on_errand(thread.header());
        if is_on_errand && registry.awaits_caller(thread.header(), false) {
            stuck.set(Some(thread.id()));
        }
        !is_on_errand || stuck.get().is_some()
    })?;
    stuck.get().map_or(Ok(()), |id| Err(Error::WouldDeadlock(id)))
}

fn tell_callers(core: &Core) {
    core.lock().callers(None).for_each(|caller| _ = caller.ring());
}

struct Rollback<'a>(&'a Core);

impl Drop for Rollback<'_> {
    fn drop(&mut self) {
        let mut registry = self.0.lock();
        registry.abandon_shutdown();
        self.0.apply_holds(registry);
    }
}
