//! Shutdown: a hold on every other thread that nothing lifts or ends.

use std::ptr;

use super::Requester;
use crate::engine::{Core, Terms, entered};
use crate::error::Error;
use crate::node::{Remote, os_thread};

impl Requester<'_> {
    pub(crate) fn shut_down(self, terms: &Terms<'_>) -> Result<(), Error> {
        let core = self.core;
        let caller = self.me.or(entered::peek().filter(|current| ptr::eq(current.core(), core)));
        let survivor = caller.map(|me| me.header().id);
        os_thread::note_token();
        self.blocking(|| {
            let mut registry = core.lock();
            if !registry.begin_shutdown(survivor, terms.origin())? {
                return Ok(());
            }
            let threads: Vec<Remote> = registry.threads().cloned().collect();
            let rollback = Rollback(core);
            core.apply_holds(registry);
            // Whoever waits to hold the survivor, or for a call, need wait no longer.
            tell_callers(core);
            threads.iter().for_each(|thread| core.announce(thread.header()));
            core.await_holds_or_refuse(
                threads.iter().filter(|it| Some(it.id()) != survivor),
                terms,
            )?;
            std::mem::forget(rollback);
            core.lock().complete_shutdown();
            tell_callers(core);
            core.close();
            Ok(())
        })
    }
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
