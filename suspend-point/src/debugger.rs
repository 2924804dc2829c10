//! Debugger suspension: `HOLD` posted to every thread, with no turn taken and no state lent.

use std::sync::Arc;
use std::time::Duration;
use std::{fmt, iter};

use crate::error::Error;
use crate::record::Requests;
use crate::registry::{Freed, Shared};
use crate::remote::{Remote, ThreadId};
use crate::sync::{self, Deadline, Mutex};

/// A world held for a debugger. Dropping it lets every thread go on.
///
/// It comes from [`World::suspend_for_debugger`](crate::World::suspend_for_debugger). A held
/// thread is not cooperative and not in a no-suspend region, and parks if it tries to be either.
/// Threads that attach meanwhile start held. The suspension gives no access to their states: use
/// a stop or a handshake, which work as usual inside it.
#[must_use = "the threads go on when the suspension is dropped"]
pub struct Suspension<T> {
    shared: Arc<Shared<T>>,
    /// Keeps a `release` from withdrawing the request that a `hold` is waiting on.
    one_at_a_time: Mutex<()>,
}

impl<T> Suspension<T> {
    pub(crate) fn begin(shared: &Arc<Shared<T>>, deadline: Deadline) -> Result<Self, Error> {
        let mut registry = shared.lock();
        if registry.suspended {
            return Err(Error::AlreadySuspended);
        }
        registry.suspended = true;
        let threads: Vec<Remote> = registry.remotes().cloned().collect();
        for thread in &threads {
            thread.record().request(Requests::HOLD);
        }
        drop(registry);
        let suspension = Self { shared: shared.clone(), one_at_a_time: Mutex::new(()) };
        shared.gather(threads.iter(), Requests::HOLD, deadline)?;
        Ok(suspension)
    }

    /// Lets one thread run while the rest stay held, to evaluate an expression, say.
    ///
    /// The thread may do anything, even stop the world. Releasing it twice does nothing. This
    /// blocks only while another caller is in [`Self::hold`].
    ///
    /// # Errors
    ///
    /// [`Error::NoSuchThread`].
    pub fn release(&self, id: ThreadId) -> Result<(), Error> {
        let _alone = sync::lock(&self.one_at_a_time);
        let registry = self.shared.lock();
        let freed = Freed::from(Requests::HOLD, [&registry.find(id)?.remote]);
        drop(registry);
        drop(freed);
        Ok(())
    }

    /// Holds a released thread again, blocking until it is preemptive or parked, and out of any
    /// no-suspend region. Holding it twice does nothing.
    ///
    /// # Errors
    ///
    /// [`Error::NoSuchThread`], or [`Error::Timeout`], after which the thread is still released.
    pub fn hold(&self, id: ThreadId, timeout: Duration) -> Result<(), Error> {
        /// Withdraws the request after a timeout, or a panic in the kick hook.
        struct Undo<'a>(Option<&'a Remote>);
        impl Drop for Undo<'_> {
            fn drop(&mut self) {
                drop(Freed::from(Requests::HOLD, self.0));
            }
        }

        let deadline = Deadline::after(timeout);
        let _alone = sync::lock(&self.one_at_a_time);
        let thread = self.shared.lock().find(id)?.remote.clone();
        if thread.record().request(Requests::HOLD) {
            let mut undo = Undo(Some(&thread));
            self.shared.gather(iter::once(&thread), Requests::HOLD, deadline)?;
            undo.0 = None;
        }
        Ok(())
    }
}

impl<T> Drop for Suspension<T> {
    fn drop(&mut self) {
        let mut registry = self.shared.lock();
        registry.suspended = false;
        let freed = Freed::from(Requests::HOLD, registry.remotes());
        drop(registry);
        drop(freed);
    }
}

impl<T> fmt::Debug for Suspension<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Suspension").finish_non_exhaustive()
    }
}
