//! Shutdown: a hold on every other thread that nothing lifts or ends.

use super::Requester;
use crate::engine::{Core, Terms};
use crate::error::Error;
use crate::node::Remote;

impl Requester<'_> {
    #[track_caller]
    pub(crate) fn shut_down(self, terms: Terms<'_>) -> Result<(), Error> {
        let (core, survivor) = (self.core, self.me.map(|me| me.header().id));
        self.expect_not_in_own_way();
        self.blocking(|| {
            let mut registry = core.lock();
            if !registry.begin_shutdown(survivor)? {
                return Ok(());
            }
            let threads: Vec<Remote> = registry.threads().cloned().collect();
            let rollback = Rollback(core);
            core.apply_holds(registry);
            // Whoever waits to hold the survivor, or for a call, need wait no longer.
            threads.iter().for_each(|thread| core.announce(thread.header()));
            core.await_holds_or_refuse(
                threads.iter().filter(|it| Some(it.id()) != survivor),
                terms,
            )?;
            std::mem::forget(rollback);
            core.close();
            Ok(())
        })
    }
}

struct Rollback<'a>(&'a Core);

impl Drop for Rollback<'_> {
    fn drop(&mut self) {
        let mut registry = self.0.lock();
        registry.abandon_shutdown();
        self.0.apply_holds(registry);
    }
}
