//! The world, as seen from outside its threads.

use std::marker::PhantomData;
use std::sync::Arc;
use std::time::Duration;
use std::{fmt, io};

use crate::barrier::Barrier;
use crate::debugger::Suspension;
use crate::error::Error;
use crate::registry::{Event, Kick, Registry, Shared};
use crate::remote::{Remote, ThreadId};
use crate::stop::{Requester, StopToken, Stopped, untimed};
use crate::sync::Deadline;
use crate::thread::Thread;

/// A set of threads that can be stopped together, each with a state `T`.
///
/// Clones are handles to the same world. Separate worlds share nothing; a thread that stops
/// several at once should take them in a fixed order, as it would locks.
///
/// The stops here are for outsiders, and exempt no thread: called from a cooperative thread, they
/// would wait for their own caller. An attached thread uses [`Thread::stop`].
pub struct World<T> {
    pub(crate) shared: Arc<Shared<T>>,
}

impl<T> World<T> {
    /// An empty world, with the portable barrier and no kick hook.
    pub fn new() -> Self {
        Self::builder().build()
    }

    /// Starts a world with other settings.
    pub fn builder() -> Builder<T> {
        Builder { barrier: Barrier::default(), kick: None, world: PhantomData }
    }

    /// Adds a thread, in preemptive mode. The handle may then be sent to the thread that uses it.
    ///
    /// This allocates, and never waits for a stop. A stop that is still waiting for threads takes
    /// the newcomer into its set, so a cooperative caller may put managed pointers in `state`. One
    /// that has begun does not, and the newcomer cannot become cooperative until it ends.
    pub fn attach(&self, name: impl Into<String>, state: T) -> Thread<T> {
        Thread::new(self.clone(), self.shared.attach(name.into().into(), state))
    }

    /// The attached threads, in order of id. This allocates, and needs no stop.
    pub fn threads(&self) -> Vec<Remote> {
        self.shared.lock().remotes().cloned().collect()
    }

    /// The attached thread with this id. This needs no stop.
    pub fn thread(&self, id: ThreadId) -> Option<Remote> {
        self.shared.lock().find(id).ok().map(|member| member.remote.clone())
    }

    /// Stops every thread, runs `f` on their states, and resumes them, even if `f` panics.
    ///
    /// This blocks until earlier stops and handshakes have ended, in order of arrival, and then
    /// until every cooperative thread reaches a safepoint.
    ///
    /// # Panics
    ///
    /// Inside the caller's own stop or handshake of this world.
    #[track_caller]
    pub fn stop<R>(&self, f: impl FnOnce(&mut Stopped<'_, T>) -> R) -> R {
        f(&mut untimed(self.halt(Requester::Outsider, None, Deadline::NEVER)).stopped())
    }

    /// As [`Self::stop`], but gives up if the stop has not begun within `timeout`.
    ///
    /// # Errors
    ///
    /// [`Error::Timeout`] or [`Error::Busy`].
    #[track_caller]
    pub fn try_stop_for<R>(
        &self,
        timeout: Duration,
        f: impl FnOnce(&mut Stopped<'_, T>) -> R,
    ) -> Result<R, Error> {
        Ok(f(&mut self.halt(Requester::Outsider, None, Deadline::after(timeout))?.stopped()))
    }

    /// As [`Self::stop`], but the world stays stopped until the token is dropped, on any thread.
    ///
    /// The token belongs to no thread, so waiting for it is never reported as misuse: its holder
    /// hangs if it requests another stop, becomes cooperative, or drops a stopped [`Thread`].
    #[track_caller]
    pub fn stop_owned(&self) -> StopToken<T> {
        untimed(self.halt(Requester::Token, None, Deadline::NEVER))
    }

    /// As [`Self::stop_owned`], but gives up if the stop has not begun within `timeout`.
    ///
    /// # Errors
    ///
    /// [`Error::Timeout`] or [`Error::Busy`].
    #[track_caller]
    pub fn try_stop_owned_for(&self, timeout: Duration) -> Result<StopToken<T>, Error> {
        self.halt(Requester::Token, None, Deadline::after(timeout))
    }

    /// Stops one thread and runs `f` on its state, on the calling thread, while the rest run on.
    ///
    /// This blocks and panics as [`Self::stop`] does. A preemptive target is neither waited for
    /// nor woken.
    ///
    /// # Errors
    ///
    /// [`Error::NoSuchThread`], also if the target detaches before the handshake has begun.
    #[track_caller]
    pub fn handshake<R>(&self, id: ThreadId, f: impl FnOnce(&mut T) -> R) -> Result<R, Error> {
        self.try_handshake_for(id, Duration::MAX, f)
    }

    /// As [`Self::handshake`], but gives up if it has not begun within `timeout`.
    ///
    /// # Errors
    ///
    /// [`Error::NoSuchThread`], [`Error::Timeout`] or [`Error::Busy`].
    #[track_caller]
    pub fn try_handshake_for<R>(
        &self,
        id: ThreadId,
        timeout: Duration,
        f: impl FnOnce(&mut T) -> R,
    ) -> Result<R, Error> {
        let mut token = self.halt(Requester::Outsider, Some(id), Deadline::after(timeout))?;
        Ok(f(token.stopped().target()))
    }

    #[track_caller]
    fn halt(
        &self,
        requester: Requester,
        target: Option<ThreadId>,
        deadline: Deadline,
    ) -> Result<StopToken<T>, Error> {
        StopToken::take_turn(&self.shared, requester, deadline)?.halt(target, deadline)
    }

    /// Holds every thread for a debugger, until the result is dropped.
    ///
    /// This blocks until each thread is preemptive or parked, and out of any no-suspend region.
    /// It exempts no thread, so call it from an unattached one. [`Duration::MAX`] waits for ever.
    ///
    /// # Errors
    ///
    /// [`Error::Timeout`] or [`Error::AlreadySuspended`].
    pub fn suspend_for_debugger(&self, timeout: Duration) -> Result<Suspension<T>, Error> {
        Suspension::begin(&self.shared, Deadline::after(timeout))
    }

    /// [`Thread::is_stalled`], for an outsider.
    ///
    /// A thread that waits for an [owned token](Self::stop_owned) to be dropped is stalled too,
    /// whoever has the token, since that may be the caller.
    pub fn is_stalled(&self, id: ThreadId) -> bool {
        let registry = self.shared.lock();
        let is_token = registry.turn.as_ref().is_some_and(|turn| turn.owner.is_none());
        registry.is_stalled(id, is_token || registry.is_callers_turn())
    }

    /// A ticket for the next collection to end, whether or not it has begun.
    ///
    /// Take it before asking for the collection, then pass it to
    /// [`Thread::wait_for_collection`]. This is not a safepoint.
    pub fn ticket(&self) -> Ticket {
        Ticket { world: self.address(), collections: self.shared.lock().collections }
    }

    /// Says that no more collections will come: every wait for one, now or later, fails with
    /// [`Error::Closed`]. All else works as before, so that threads can wind down.
    pub fn close(&self) {
        let mut registry = self.shared.lock();
        registry.closed = true;
        self.shared.publish(registry, &[Event::CollectionEnd]);
    }

    #[track_caller]
    pub(crate) fn redeem(&self, ticket: Ticket, who: ThreadId) -> Result<(), Error> {
        assert!(ticket.world == self.address(), "waited with a ticket from another world");
        let ended = |now: &Registry<T>| now.collections > ticket.collections;
        let over = |now: &Registry<T>| ended(now) || now.closed;
        let registry = self.shared.lock();
        if !over(&registry) && registry.is_callers_turn() {
            drop(registry);
            panic!("waited for a collection inside one's own stop or handshake");
        }
        let registry =
            self.shared.wait(registry, Event::CollectionEnd, Some(who), Deadline::NEVER, over);
        if ended(&registry) { Ok(()) } else { Err(Error::Closed) }
    }

    fn address(&self) -> usize {
        Arc::as_ptr(&self.shared).addr()
    }
}

impl<T> Clone for World<T> {
    fn clone(&self) -> Self {
        Self { shared: self.shared.clone() }
    }
}

impl<T> Default for World<T> {
    fn default() -> Self {
        Self::new()
    }
}

impl<T> fmt::Debug for World<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("World").field("threads", &self.threads()).finish_non_exhaustive()
    }
}

/// A claim on the next collection to end, from [`World::ticket`].
///
/// A collection is a stop that was [marked](Stopped::mark_collection) as one.
#[derive(Clone, Copy, Debug)]
pub struct Ticket {
    world: usize,
    collections: u64,
}

/// Settings for a new [`World`], from [`World::builder`].
#[must_use]
pub struct Builder<T> {
    barrier: Barrier,
    kick: Option<Kick>,
    world: PhantomData<fn() -> World<T>>,
}

impl<T> Builder<T> {
    /// Makes a mode change plain stores and loads, at the price of one `membarrier` system call
    /// for each stop, handshake or suspension.
    ///
    /// This registers the process with the kernel, which can take milliseconds. Some sandboxes
    /// kill a process that tries, which is why it is not the default.
    ///
    /// # Errors
    ///
    /// On anything but Linux 4.14 or later, or if the kernel refuses.
    pub fn asymmetric_barrier(self) -> io::Result<Self> {
        Ok(Self { barrier: Barrier::asymmetric()?, ..self })
    }

    /// Sets a hook that hurries a thread to its next safepoint, by a signal, say.
    ///
    /// A requester calls it once for each thread that it is about to wait for, after arming that
    /// thread's poll word. It must not block, or request a stop, handshake or hold.
    pub fn kick(self, hook: impl Fn(&Remote) + Send + Sync + 'static) -> Self {
        Self { kick: Some(Box::new(hook)), ..self }
    }

    /// Makes the world.
    pub fn build(self) -> World<T> {
        World { shared: Arc::new(Shared::new(self.barrier, self.kick)) }
    }
}

impl<T> fmt::Debug for Builder<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Builder")
            .field("barrier", &self.barrier)
            .field("kick", &self.kick.is_some())
            .finish()
    }
}
