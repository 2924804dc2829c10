//! Shutdown: a hold on every other thread that nothing lifts or ends.

use crate::error::Error;
use crate::gather::Terms;
use crate::os_thread::OsThread;
use crate::registry::Core;
use crate::remote::{Remote, ThreadId};
use crate::request::Requester;

pub(crate) struct Shutdown {
    /// No handle parks for `HOLD` on this OS thread.
    pub(crate) owner: OsThread,
    /// The attached requester.
    pub(crate) survivor: Option<ThreadId>,
}

impl Requester<'_> {
    #[track_caller]
    pub(crate) fn shut_down(self, terms: Terms) -> Result<(), Error> {
        let (core, survivor) = (self.core, self.me.map(|me| me.header().id));
        self.expect_not_in_own_way();
        self.blocking(|| {
            let mut registry = core.lock();
            if let Some(earlier) = &registry.holds.shutdown {
                return if earlier.owner == OsThread::own() { Ok(()) } else { Err(Error::Closed) };
            }
            registry.holds.shutdown = Some(Shutdown { owner: OsThread::own(), survivor });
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
        registry.holds.shutdown = None;
        self.0.apply_holds(registry);
    }
}
