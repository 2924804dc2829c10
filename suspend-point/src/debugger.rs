//! Debugger suspension: `HOLD` posted to every thread, with no turn taken and no state lent.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use crate::error::Error;
use crate::record::Requests;
use crate::registry::{Event, Freed, Locked, Shared};
use crate::remote::{Remote, ThreadId};
use crate::sync::Deadline;

/// A world held for a debugger. Dropping it lets every thread go on.
///
/// It comes from [`World::suspend_for_debugger`](crate::World::suspend_for_debugger). A held
/// thread is not cooperative and not in a no-suspend region, and parks if it tries to be either.
/// Threads that attach meanwhile start held. The suspension gives no access to their states: use
/// a stop or a handshake, which work as usual inside it.
#[must_use = "the threads go on when the suspension is dropped"]
pub struct Suspension<T> {
    shared: Arc<Shared<T>>,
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
        let suspension = Self { shared: shared.clone() };
        shared.gather(&shared.late(&threads, Requests::HOLD), Requests::HOLD, deadline)?;
        Ok(suspension)
    }

    /// Locks the registry once no `hold` is waiting for `id`, or at the deadline. Otherwise a
    /// `release` could withdraw the request that it is waiting on.
    fn after_holds_of(&self, id: ThreadId, deadline: Deadline) -> Locked<'_, T> {
        let registry = self.shared.lock();
        self.shared.wait(registry, Event::RequestEnd, None, deadline, |r| !r.holding.contains(&id))
    }

    /// Lets one thread run while the rest stay held, to evaluate an expression, say.
    ///
    /// The thread may do anything, even stop the world. Releasing it twice does nothing. This
    /// blocks only while another caller is in [`Self::hold`] for the same thread.
    ///
    /// # Errors
    ///
    /// [`Error::NoSuchThread`].
    pub fn release(&self, id: ThreadId) -> Result<(), Error> {
        let registry = self.after_holds_of(id, Deadline::NEVER);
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
        let deadline = Deadline::after(timeout);
        let mut registry = self.after_holds_of(id, deadline);
        let thread = registry.find(id)?.remote.clone();
        if registry.holding.contains(&id) {
            return Err(Error::Timeout { stragglers: vec![thread] });
        }
        if thread.record().request(Requests::HOLD) {
            registry.holding.push(id);
            drop(registry);
            let mut hold = PendingHold { shared: &self.shared, thread: &thread, is_held: false };
            let late = self.shared.late([&thread], Requests::HOLD);
            self.shared.gather(&late, Requests::HOLD, deadline)?;
            hold.is_held = true;
        }
        Ok(())
    }
}

/// Ends a `hold`, and withdraws its request after a timeout or a panic in the kick hook.
struct PendingHold<'a, T> {
    shared: &'a Shared<T>,
    thread: &'a Remote,
    is_held: bool,
}

impl<T> Drop for PendingHold<'_, T> {
    fn drop(&mut self) {
        let mut registry = self.shared.lock();
        registry.holding.retain(|&id| id != self.thread.id());
        let freed = Freed::from(Requests::HOLD, (!self.is_held).then_some(self.thread));
        self.shared.publish(registry, &[Event::RequestEnd]);
        drop(freed);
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
