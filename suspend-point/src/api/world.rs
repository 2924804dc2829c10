//! The world, as seen from outside its threads.

use std::fmt;
use std::marker::PhantomData;
use std::mem::ManuallyDrop;
use std::panic::Location;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use super::request::untimed;
use super::resident::Shared;
use super::{Builder, Mutator, Request, StopInForce, StopToken, Stopped, Thread, resident};
use crate::engine::entered::{self, Borrow};
use crate::engine::{Core, Settings};
use crate::error::Error;
use crate::node::{Deferred, Flags, GracePeriod, Remote, ThreadId, Ticket};
use crate::report::{Kind, PauseTotals};
use crate::request::{LiveStop, Suspension};

/// A set of threads that can be stopped together, each with a state `T`.
///
/// Start with [`Self::run`]. Clones are handles to the same world.
///
/// A thread that stops several worlds at once takes them in a fixed order, as it would locks. An OS
/// thread is cooperative in one world at a time, and uses another inside the first's `blocking`:
/// otherwise two collectors can each wait for a thread that the other has parked.
///
/// The requests here are for outsiders, and exempt no thread: made by a cooperative thread, they
/// would wait for their own caller. That panics if its handle is [current](crate::current). An
/// attached thread makes requests through its own handle.
pub struct World<T> {
    pub(super) core: Shared,
    /// The protocol lets one thread at a time at each state, as a mutex would.
    states: PhantomData<Arc<Mutex<T>>>,
}

/// The front door.
impl<T> World<T> {
    /// An empty world.
    pub fn new() -> Self {
        Self::builder().build()
    }

    /// Starts a world with other settings.
    pub fn builder() -> Builder<T> {
        Builder::new()
    }

    /// Attaches the calling thread with `state`, runs `f` as a cooperative thread, and detaches.
    ///
    /// It waits for any stop in force. The state is dropped while the thread is still cooperative,
    /// even if `f` panics. To hand a new thread managed pointers, have its parent
    /// [`spawn`](Mutator::spawn) it.
    ///
    /// # Panics
    ///
    /// If the OS thread has another `Mutator`, of any world, that is not inside its `blocking`.
    #[track_caller]
    pub fn run<R>(
        &self,
        name: impl Into<String>,
        state: T,
        f: impl FnOnce(&mut Mutator<T>) -> R,
    ) -> R {
        self.attach(name, state).run_to_end(f)
    }

    /// Adds a thread, in preemptive mode. The handle may then be sent to the thread that uses it.
    ///
    /// This allocates, and never waits for a stop. A stop that is still waiting for threads takes
    /// the newcomer into its set, so a cooperative caller may put managed pointers in `state`. One
    /// that has begun does not, and the newcomer cannot become cooperative until it ends.
    #[track_caller]
    pub fn attach(&self, name: impl Into<String>, state: T) -> Thread<T> {
        Thread::new(self.clone(), self.core.attach(name.into().into(), state))
    }

    /// As [`Self::attach`], with a state that is made from the new thread's id.
    ///
    /// No stop overlaps `make_state`, so it can register with a collector that expects no newcomer
    /// in a pause. This waits out a stop that has begun, unless that is the caller's own, and later
    /// stops wait for it. So `make_state` must be brief, and must not pass a safepoint or make a
    /// request. The caller may be cooperative.
    #[track_caller]
    pub fn attach_with(
        &self,
        name: impl Into<String>,
        make_state: impl FnOnce(ThreadId) -> T,
    ) -> Thread<T> {
        Thread::new(
            self.clone(),
            self.core.attach_with(name.into().into(), Location::caller(), make_state),
        )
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
        untimed(self.request().stop(f))
    }

    /// Starts a request by an outsider: a debugger's thread, say, or a collector's.
    #[inline]
    pub fn request(&self) -> Request<'_, T> {
        Request::new(self, None)
    }

    /// The attached threads, in order of id. This allocates, and needs no stop.
    pub fn threads(&self) -> Vec<Remote> {
        self.core.lock().threads().cloned().collect()
    }

    /// The attached thread with this id. This needs no stop.
    pub fn thread(&self, id: ThreadId) -> Option<Remote> {
        self.core.lock().find(id).ok().cloned()
    }

    /// [Interrupts](Remote::interrupt) every thread. It takes no lock and allocates nothing, so it is safe
    /// in a signal handler.
    ///
    /// A thread that has yet to take such bits passes them on to those that it attaches or spawns, so a
    /// child that is started at the same moment is not missed.
    #[track_caller]
    pub fn interrupt_all(&self, bits: u32) {
        self.core.interrupt_all(bits);
    }
}

/// Freeing what threads may still be reading. For a value that they share, there is [`RcuCell`](crate::RcuCell).
impl<T> World<T> {
    /// Runs `f` once every thread that is cooperative now has passed a safepoint. It stops nobody, and is
    /// not a safepoint itself. Blocked, parked and idle threads never delay it.
    ///
    /// ```
    /// # let world = suspend_point::World::<()>::new();
    /// # let old_code = vec![0xc3_u8];
    /// world.defer(move || drop(old_code)); // No thread can find it any more.
    /// ```
    ///
    /// Nothing has to be called afterwards. `f` runs on some thread as that polls, becomes preemptive, detaches or
    /// shuts the world down, or else on a short-lived helper thread. It never runs in here, unless the system
    /// cannot start that. It may overlap a stop, and a panic in it goes no further. As a state's destructor must, it
    /// passes no safepoint, makes no request, and takes only locks that nobody holds across a safepoint. A thread
    /// that is in a no-suspend region runs none, unless it has to wait as below. A [fork](Request::fork) and a
    /// shutdown wait for those that are running.
    ///
    /// # Cost
    ///
    /// A cooperative [current](crate::current) thread only notes `f`, in place if it is at most three words.
    /// While several threads run, and they defer more than about 30,000 closures a second, they gather them in
    /// batches, and the helper has the last ones run. That exits some 10 ms after they stop.
    ///
    /// Once a million closures are waiting, a thread that defers more waits at its next poll for whoever is
    /// late, and reports that as a stop would. Where it cannot wait, as here if it is not
    /// cooperative, it sleeps for a millisecond instead.
    #[inline]
    pub fn defer(&self, f: impl FnOnce() + Send + 'static) {
        self.core.defer(Deferred::new(f));
    }

    /// Begins to wait, without blocking, for every thread that is cooperative now to pass a safepoint. That
    /// includes the caller. It is not a safepoint.
    ///
    /// ```
    /// let world = suspend_point::World::new();
    /// world.run("main", (), |me| {
    ///     let period = world.begin_grace_period();
    ///     assert!(!world.has_grace_period_ended(period));
    ///     me.poll();
    ///     assert!(world.has_grace_period_ended(period));
    /// });
    /// ```
    pub fn begin_grace_period(&self) -> GracePeriod {
        self.core.begin_grace_period()
    }

    /// Whether a grace period is over. If so, the caller sees all that each thread did before its safepoint.
    /// This takes the world's lock briefly.
    ///
    /// # Panics
    ///
    /// If the period is another world's.
    #[track_caller]
    pub fn has_grace_period_ended(&self, period: GracePeriod) -> bool {
        assert!(
            period.world == super::current::world_key(self),
            "asked about another world's grace period: ask the world that began it"
        );
        self.core.lock().has_period_ended(period.number)
    }
}

/// The current thread.
impl<T> World<T> {
    /// Runs `f` on the [current](crate::current) thread as a [`Mutator`]. This is how a
    /// [task](Thread::drive) or a callback reaches its state.
    ///
    /// # Panics
    ///
    /// If this world has no current thread, and as [`Thread::run`].
    #[inline]
    #[track_caller]
    pub fn with_mutator<R>(&self, f: impl FnOnce(&mut Mutator<T>) -> R) -> R {
        let current = self.current().expect("called `with_mutator` where no thread of this world is current: call it inside `run`, `enter` or a task from `drive`");
        Mutator::run(&current.1, f)
    }

    /// Runs `f` on the [current](crate::current) handle, if that is of this world.
    ///
    /// # Panics
    ///
    /// Under a `Mutator`, outside its `enter` and `blocking`.
    #[inline]
    #[track_caller]
    pub fn with_current<R>(&self, f: impl FnOnce(&Thread<T>) -> R) -> Option<R> {
        self.current().map(|current| f(&current.1))
    }

    /// As [`Self::with_current`], for a thread that the runtime did not start.
    ///
    /// If the OS thread has no current handle of this world, it uses one of its own, which is
    /// current during `f` and is preemptive to begin with. That one is
    /// [attached](Self::attach_with) on first use, and detaches by itself when the OS thread exits,
    /// or soon after nothing else is left of the world. Its state is dropped while it is cooperative, so the exit waits
    /// out any pause, unless the world has been [shut down](crate::Request::shut_down). On Windows
    /// it never waits: it leaves the state for that pause to drop.
    /// A call from a later thread-local destructor attaches just for `f`.
    ///
    /// If `f` leaves that handle cooperative, it stays current afterwards, in either mode, except
    /// while another is [entered](Thread::enter) over it. That is the shape of `AttachCurrentThread` and `PyGILState_Ensure`.
    ///
    /// A thread whose first use is in a C key destructor may stay attached, since the system can
    /// run those after Rust's. There, use [`Self::run`].
    #[track_caller]
    pub fn with_current_or_attach<R>(
        &self,
        name: &str,
        make_state: impl FnOnce(ThreadId) -> T,
        f: impl FnOnce(&Thread<T>) -> R,
    ) -> R
    where
        T: 'static,
    {
        match self.current() {
            Some(current) => f(&current.1),
            None => resident::with(self, name, make_state, f),
        }
    }
}

/// For collectors.
impl<T> World<T> {
    /// As [`Self::stop`], but the world stays stopped until the token is dropped, on any thread.
    ///
    /// The token may go to another thread, so the caller can wait for it: by another stop, by becoming
    /// cooperative, or by dropping a stopped [`Thread`]. If it has kept the token, that is reported.
    #[track_caller]
    pub fn stop_owned(&self) -> StopToken<T> {
        untimed(self.request().stop_owned())
    }

    /// Ends the stop that was [kept](StopToken::keep), from any thread. Says whether there was one.
    pub fn resume(&self) -> bool {
        LiveStop::take_kept(&self.core).is_some()
    }

    /// The stop that has begun and not yet ended, whoever has it.
    ///
    /// Code that may be called inside a stop asks [`StopInForce::is_callers`] before it requests
    /// one. A collector's workers reach the states through it.
    pub fn stop_in_force(&self) -> Option<StopInForce<'_, T>> {
        StopInForce::of(self)
    }

    /// A ticket for the next collection to end, whether or not it has begun.
    ///
    /// Take it before asking for the collection, then pass it to
    /// [`Request::wait_for_collection`]. This is not a safepoint.
    pub fn ticket(&self) -> Ticket {
        self.core.ticket()
    }

    /// Says that no more collections will come: every wait for one, now or later, fails with
    /// [`Error::Closed`]. All else works as before, so that threads can wind down.
    pub fn close(&self) {
        self.core.close();
    }

    /// The sums and the longest of the pauses so far. They stay zero unless the world
    /// [times its pauses](Builder::time_pauses).
    pub fn pause_totals(&self) -> PauseTotals {
        self.core.lock().pause_totals()
    }
}

/// For debuggers.
impl<T> World<T> {
    /// Holds every thread for a debugger, until the result is dropped.
    ///
    /// This blocks until each thread is preemptive or parked, and out of any no-suspend region.
    /// It exempts no thread, so call it from an unattached one. [`Duration::MAX`] waits for ever.
    ///
    /// # Errors
    ///
    /// [`Error::Timeout`] or [`Error::AlreadySuspended`].
    #[track_caller]
    pub fn suspend_for_debugger(&self, timeout: Duration) -> Result<Suspension, Error> {
        let request = self.request().timeout(timeout);
        let (by, _loan) = request.begin();
        by.expect_to_wait();
        request.make_now(by, Kind::Suspension, |terms| by.suspend(&self.core, terms))
    }

    /// [`Handle::is_stalled`](crate::current::Handle::is_stalled), for an outsider.
    ///
    /// A thread that waits for an [owned token](Self::stop_owned) to be dropped is stalled too,
    /// whoever has the token, since that may be the caller.
    pub fn is_stalled(&self, id: ThreadId) -> bool {
        self.core.lock().is_stalled(id, true)
    }
}

impl<T> World<T> {
    pub(super) fn with_settings(settings: Settings) -> Self {
        Self::from_core(Core::new(settings))
    }

    /// The states of `core`'s threads are `T`s.
    #[inline]
    pub(super) fn from_core(core: Arc<Core>) -> Self {
        Self { core: Shared(core), states: PhantomData }
    }

    #[inline]
    #[track_caller]
    pub(super) fn current(&self) -> Option<(Borrow<'_>, ManuallyDrop<Thread<T>>)> {
        let me = entered::peek_in(&self.core).filter(|me| !me.flags().has_any(Flags::LOST))?;
        if me.flags().only(Flags::BORROWED.with(Flags::IN_WITH_STATE)) == Flags::BORROWED {
            me.refuse("asked for the current thread");
        }
        // SAFETY: it is of this world.
        Some((Borrow::new(me), unsafe { Thread::borrowed(me) }))
    }
}

impl<T> Clone for World<T> {
    fn clone(&self) -> Self {
        Self::from_core(Arc::clone(&self.core))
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
