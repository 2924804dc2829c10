//! Debugger suspension: `HOLD` posted to every thread, with no turn taken and no state lent.

use std::sync::Arc;
use std::time::Duration;
use std::{fmt, iter};

use crate::error::Error;
use crate::gather::Terms;
use crate::hold::Hold;
use crate::node::Status;
use crate::owner::Owner;
use crate::registry::{Core, Locked, Registry};
use crate::remote::{Remote, ThreadId};
use crate::sync::Deadline;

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
    pub(crate) fn begin(core: &Arc<Core>, terms: Terms) -> Result<Self, Error> {
        let mut registry = core.lock();
        if registry.holds.is_suspended {
            return Err(Error::AlreadySuspended);
        }
        registry.holds.is_suspended = true;
        let mut threads = Vec::new();
        for thread in registry.roster.iter().filter(|it| it.header().status() != Status::Gone) {
            let ledger = thread.header().ledger(&*registry);
            ledger.is_suspended.set(!ledger.is_service.get());
            threads.extend(ledger.is_suspended.get().then(|| thread.clone()));
        }
        let hold = Hold::new(core, &mut registry, None);
        core.apply_holds(registry);
        core.await_holds(threads.iter(), terms, |now, it| !it.ledger(now).is_suspended.get())?;
        Ok(Self { hold })
    }

    /// Locks the registry once no `hold` is waiting for `id`, or at the deadline. Otherwise a
    /// `release` could withdraw the request that it is waiting on.
    fn after_holds_of(&self, id: ThreadId, deadline: Deadline) -> Locked<'_> {
        let core = &self.hold.core;
        let is_clear = |now: &Registry| {
            now.find(id).ok().is_none_or(|it| !it.header().ledger(now).is_being_suspended.get())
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
        let registry = self.after_holds_of(id, Deadline::NEVER);
        let thread = registry.find(id)?.clone();
        if self.hold.is_in_force(&registry) {
            thread.header().ledger(&*registry).is_suspended.set(false);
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
    pub fn hold(&self, id: ThreadId, timeout: Duration) -> Result<(), Error> {
        let (core, terms) = (&*self.hold.core, Terms::timeout(timeout));
        let registry = self.after_holds_of(id, terms.deadline);
        let thread = registry.find(id)?.clone();
        let ledger = thread.header().ledger(&*registry);
        if ledger.is_being_suspended.get() {
            return Err(Error::Timeout { stragglers: vec![thread] });
        }
        if self.hold.is_in_force(&registry) && !ledger.is_suspended.replace(true) {
            ledger.is_being_suspended.set(true);
            core.apply_hold(registry, &thread);
            let mut hold = PendingHold { core, thread: &thread, is_held: false };
            core.await_holds(iter::once(&thread), terms, |now, it| {
                !it.ledger(now).is_suspended.get()
            })?;
            hold.is_held = true;
        }
        Ok(())
    }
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
        let ledger = self.thread.header().ledger(&*registry);
        ledger.is_being_suspended.set(false);
        ledger.is_suspended.set(ledger.is_suspended.get() && self.is_held);
        self.core.apply_hold(registry, self.thread);
        self.core.changed.ring();
    }
}

impl Owner<'_> {
    pub(crate) fn mark_service(self) {
        let registry = self.core().lock();
        let ledger = self.header().ledger(&*registry);
        ledger.is_service.set(true);
        ledger.is_suspended.set(false);
        self.core().apply_hold(registry, &self.remote());
        self.core().announce(self.header());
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
