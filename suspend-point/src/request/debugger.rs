//! Debugger suspension: `HOLD` posted to every thread, with no turn taken and no state lent.

use std::panic::Location;
use std::sync::Arc;
use std::time::Duration;
use std::{fmt, iter};

use super::{Hold, Requester};
use crate::engine::{Core, Locked, Terms};
use crate::error::Error;
use crate::node::{Header, Remote, ThreadId, os_thread};
use crate::registry::{Registry, Suspending};
use crate::report::{Kind, Wait};
use crate::sync::Deadline;

impl Requester<'_> {
    /// The requester is an outsider.
    pub(crate) fn suspend(self, core: &Arc<Core>, terms: &Terms<'_>) -> Result<Suspension, Error> {
        os_thread::note_token();
        let mut registry = core.lock();
        let (number, threads) = registry.suspend_all(terms.origin())?;
        let hold = Hold { core: core.clone(), thread: None, number };
        core.apply_holds(registry);
        core.await_holds(threads.iter(), terms, is_released)?;
        Ok(Suspension { hold })
    }
}

/// A world held for a debugger. Dropping it lets every thread go on.
///
/// It comes from [`World::suspend_for_debugger`](crate::World::suspend_for_debugger). A held
/// thread is not cooperative and not in a no-suspend region, and parks if it tries to be either.
/// Threads that attach meanwhile start held. The suspension gives no access to their states: use
/// a stop or a handshake, which work as usual inside it. It leaves out the
/// [service threads](crate::Thread::mark_service).
#[must_use = "the threads go on when the suspension is dropped"]
pub struct Suspension {
    hold: Hold,
}

impl Suspension {
    /// Locks the registry once no `hold` is waiting for `id`, or at the deadline. Otherwise a
    /// `release` could withdraw the request that it is waiting on.
    fn after_holds_of(&self, id: ThreadId, deadline: &Deadline) -> Locked<'_> {
        let core = &self.hold.core;
        let is_clear = |now: &Registry| {
            now.find(id).ok().is_none_or(|it| !now.is_being_suspended(it.header()))
        };
        core.wait(core.lock(), &core.changed, deadline, is_clear)
    }

    /// Lets one thread run while the rest stay held, to evaluate an expression, say.
    ///
    /// The thread may do anything, even stop the world. Releasing it twice does nothing. This
    /// blocks only while another caller is in [`Self::hold`] for the same thread. To run one closure
    /// on a thread and have it held again, use [`Request::run_on`](crate::Request::run_on).
    ///
    /// # Errors
    ///
    /// [`Error::NoSuchThread`].
    pub fn release(&self, id: ThreadId) -> Result<(), Error> {
        let registry = self.after_holds_of(id, &Deadline::after(Duration::MAX));
        let thread = registry.find(id)?.clone();
        if registry.is_in_force(self.hold.number) {
            registry.release(thread.header());
            self.hold.core.apply_hold(registry, &thread);
        }
        Ok(())
    }

    /// Holds a released thread again, blocking until it is preemptive or parked, and out of any
    /// no-suspend region. Holding it twice does nothing.
    ///
    /// # Errors
    ///
    /// [`Error::NoSuchThread`], or [`Error::Timeout`], after which the thread is still released.
    #[track_caller]
    pub fn hold(&self, id: ThreadId, timeout: Duration) -> Result<(), Error> {
        let (core, deadline) = (&*self.hold.core, &Deadline::after(timeout));
        let registry = self.after_holds_of(id, deadline);
        let thread = registry.find(id)?.clone();
        match registry.begin_suspending(self.hold.number, thread.header()) {
            Suspending::Begun => core.apply_hold(registry, &thread),
            Suspending::Needless => return Ok(()),
            Suspending::Busy => return Err(Error::Timeout { stragglers: vec![thread] }),
        }
        let mut hold = PendingHold { core, thread: &thread, is_held: false };
        let wait = Wait { waiter: None, site: Location::caller(), label: None };
        core.await_holds(
            iter::once(&thread),
            &Terms { kind: Kind::Suspension, deadline, wait, is_handed_over: false },
            is_released,
        )?;
        hold.is_held = true;
        Ok(())
    }
}

fn is_released(registry: &Registry, thread: &Header) -> bool {
    !registry.is_suspended(thread)
}

/// Ends a `hold`, and withdraws its request after a timeout or a panic in the kick hook.
struct PendingHold<'a> {
    core: &'a Core,
    thread: &'a Remote,
    is_held: bool,
}

impl Drop for PendingHold<'_> {
    fn drop(&mut self) {
        let registry = self.core.lock();
        registry.end_suspending(self.thread.header(), self.is_held);
        self.core.apply_hold(registry, self.thread);
        self.core.changed.ring();
    }
}

/// For [`Request::lifting`](crate::Request::lifting).
impl AsRef<Hold> for Suspension {
    fn as_ref(&self) -> &Hold {
        &self.hold
    }
}

impl fmt::Debug for Suspension {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Suspension").finish_non_exhaustive()
    }
}
