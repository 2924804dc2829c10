//! One builder for everything that can be asked of other threads.

use std::borrow::Borrow;
use std::fmt;
use std::panic::{self, AssertUnwindSafe, Location};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use super::{StopToken, Stopped, Thread, World, resident};
use crate::engine::{Loan, Owner, Terms};
use crate::error::Error;
use crate::node::{Flags, Header, Remote, ThreadId, Ticket, expect_interrupts};
use crate::report::{Kind, Wait};
use crate::request::{Condition, Hold, Joining, Lifting, Requester};
use crate::sync::Deadline;

/// Something to ask of other threads, from [`Mutator::request`](crate::Mutator::request),
/// [`Thread::request`] or [`World::request`].
///
/// Choose any options, then one request:
///
/// | Request | Threads | Gives | Lasts |
/// | --- | --- | --- | --- |
/// | [`stop`](Self::stop), [`stop_owned`](Self::stop_owned) | all, together | their states | for a closure, or a token |
/// | [`handshake`](Self::handshake) | one | its state | for a closure |
/// | [`handshake_each`](Self::handshake_each) | all, one by one | each state | for a closure |
/// | [`hold`](Self::hold) | one | nothing | for a token |
/// | [`run_on`](Self::run_on) | one | its own stack | for a closure |
/// | [`join_threads`](Self::join_threads) | those that it chooses | nothing | until they have ended |
/// | [`shut_down`](Self::shut_down) | all the others | nothing | for good |
///
/// ```
/// # use std::time::Duration;
/// # let (world, is_full) = (suspend_point::World::<Vec<u32>>::new(), || true);
/// world.run("worker", vec![7], |me| {
///     let request = me.request().timeout(Duration::from_secs(60)).unless(|| !is_full());
///     assert_eq!(request.stop(|all| all.len()).unwrap(), 1);
/// });
/// ```
///
/// For an attached thread every request is a safepoint, and it counts as stopped while it queues.
/// An outsider is exempt from nothing, so its OS thread must not be cooperative in this world.
///
/// Each thread has a *turn*. A handshake takes its target's and a stop takes them all, in order of
/// arrival, so handshakes with different threads overlap and a queued stop goes before later ones.
/// Nobody waits for a turn while having one: a stop, handshake or `run_on` inside one's own stop or
/// handshake panics. Whoever has a turn is never held. Stops and handshakes that succeed do not
/// allocate.
///
/// `BY_MUTATOR` says whether a `Mutator` asks, which cannot own a stop. `C` is the condition.
#[must_use = "nothing is asked until a request is chosen"]
pub struct Request<'a, T, const BY_MUTATOR: bool = false, C = fn() -> bool> {
    options: Options<'a, T>,
    unless: Option<C>,
}

struct Options<'a, T> {
    world: &'a World<T>,
    me: Option<Owner<'a>>,
    timeout: Duration,
    label: Option<&'static str>,
    lifting: Lifting<'a>,
    interrupts: u32,
    is_handed_over: bool,
}

impl<'a, T, const BY_MUTATOR: bool> Request<'a, T, BY_MUTATOR> {
    #[inline]
    pub(super) fn new(world: &'a World<T>, me: Option<Owner<'a>>) -> Self {
        let options = Options {
            world,
            me,
            timeout: Duration::MAX,
            label: None,
            lifting: Lifting::default(),
            interrupts: 0,
            is_handed_over: false,
        };
        Self { options, unless: None }
    }
}

/// Options.
impl<'a, T, const BY_MUTATOR: bool, C> Request<'a, T, BY_MUTATOR, C> {
    /// Gives up, and rolls back, if the request has waited this long.
    ///
    /// That covers all the waiting, for a turn and for threads. But an attached caller that is
    /// itself stopped or held returns only once it is let go.
    #[inline]
    pub fn timeout(mut self, timeout: Duration) -> Self {
        self.options.timeout = timeout;
        self
    }

    /// Gives up with [`Error::NotNeeded`] if `is_needless` says so.
    ///
    /// It is asked when the turn comes, before any thread is disturbed. So of many threads that
    /// find the heap full together, only the first collects. A request that takes no turn asks at
    /// once.
    #[inline]
    pub fn unless<D: FnOnce() -> bool>(self, is_needless: D) -> Request<'a, T, BY_MUTATOR, D> {
        Request { options: self.options, unless: Some(is_needless) }
    }

    /// Names the cause, for the [report](crate::StopReport::label) and the hook that hears of
    /// [late threads](crate::Builder::on_late).
    #[inline]
    pub fn label(mut self, cause: &'static str) -> Self {
        self.options.label = Some(cause);
        self
    }

    /// Says that another thread will drop the token of this [`hold`](Self::hold) or
    /// [`stop_owned`](Self::stop_owned), so the caller's own wait for it is not reported as stuck. A
    /// thread that holds itself at a breakpoint says so.
    #[inline]
    pub fn handing_over(mut self) -> Self {
        self.options.is_handed_over = true;
        self
    }

    /// Lets [`run_on`](Self::run_on) wake a thread from the caller's own [`Hold`] or
    /// [`Suspension`](crate::Suspension). One of each can be lifted, and a second replaces the
    /// first. Other requests ignore it.
    ///
    /// # Panics
    ///
    /// If it is another world's.
    #[track_caller]
    pub fn lifting(mut self, hold: &'a impl AsRef<Hold>) -> Self {
        let hold = hold.as_ref();
        assert!(
            Arc::ptr_eq(&hold.core, &self.options.world.core),
            "lifted another world's hold: pass one from the world that you ask"
        );
        match hold.thread {
            Some(_) => self.options.lifting.hold = Some(hold),
            None => self.options.lifting.suspension = Some(hold),
        }
        self
    }

    /// Has [`run_on`](Self::run_on) set these [interrupt](Remote::interrupt) bits if time runs out
    /// while its closure is running. They are cleared when the closure returns. Other requests
    /// ignore this.
    ///
    /// # Panics
    ///
    /// If `bits` is not within [`INTERRUPT_MASK`](crate::INTERRUPT_MASK).
    #[track_caller]
    pub fn interrupt_on_timeout(mut self, bits: u32) -> Self {
        expect_interrupts(bits);
        self.options.interrupts = bits;
        self
    }
}

/// Requests. Each can also fail with [`Error::NotNeeded`], and with [`Error::Timeout`] or
/// [`Error::Busy`] if it has a timeout.
impl<'a, T, const BY_MUTATOR: bool, C: FnOnce() -> bool> Request<'a, T, BY_MUTATOR, C> {
    /// Lends a `Mutator`'s handle, and says who asks. The caller checks for misuse, and then
    /// [makes](Self::make) the request: a panic inside a closure could not give the embedder's line.
    #[inline]
    #[track_caller]
    pub(super) fn begin(&self) -> (Requester<'a>, Option<Loan<'a>>) {
        let (&Options { world, me, .. }, site) = (&self.options, Location::caller());
        (
            Requester { core: &world.core, me, site },
            me.filter(|_| BY_MUTATOR).map(|me| me.lend(site)),
        )
    }

    #[inline(always)]
    fn make<R>(
        self,
        by: Requester<'a>,
        kind: Kind,
        request: impl FnOnce(&Terms<'_>, Condition<'_>) -> R,
    ) -> R {
        let Options { timeout, label, is_handed_over, .. } = self.options;
        let (has_condition, mut unless) = (self.unless.is_some(), self.unless);
        let mut ask = || unless.take().is_some_and(|is_needless| is_needless());
        let wait = Wait { waiter: by.me.map(Owner::header), site: by.site, label };
        request(
            &Terms { kind, deadline: &Deadline::after(timeout), wait, is_handed_over },
            has_condition.then_some(&mut ask),
        )
    }

    /// As [`Self::make`], for a request that takes no turn.
    pub(super) fn make_now<R>(
        self,
        by: Requester<'a>,
        kind: Kind,
        request: impl FnOnce(&Terms<'_>) -> Result<R, Error>,
    ) -> Result<R, Error> {
        self.make(by, kind, |terms, unless| match unless.is_some_and(|is_needless| is_needless()) {
            true => Err(Error::NotNeeded),
            false => request(terms),
        })
    }

    /// Stops every other thread, runs `f` on all states, and resumes them, even if `f` panics.
    ///
    /// An attached caller's own state is among them. Inside `f` it is in the mode that it called
    /// in, and if that is cooperative, no other stop comes between `f` and its next safepoint.
    #[inline]
    #[track_caller]
    pub fn stop<R>(self, f: impl FnOnce(&mut Stopped<'_, T>) -> R) -> Result<R, Error> {
        let (by, _loan) = self.begin();
        by.expect_to_queue();
        self.make(by, Kind::Stop, |terms, unless| {
            by.stop(terms, unless, |stop| f(&mut Stopped::new(stop)))
        })
    }

    /// Stops one thread, which may be the caller, and runs `f` on its state while the rest run on.
    ///
    /// Given a [`&Remote`](Remote), it takes no lock while nobody else wants that thread, except the
    /// first time after someone has. An id is looked up under the world's lock.
    ///
    /// A preemptive target is neither waited for nor woken. An attached caller is preemptive
    /// throughout, in `f` too, and panics if it tries not to be.
    ///
    /// # Errors
    ///
    /// [`Error::NoSuchThread`], also if the target detaches before the handshake has begun.
    #[inline]
    #[track_caller]
    pub fn handshake<R>(
        self,
        target: impl Target,
        f: impl FnOnce(&mut T) -> R,
    ) -> Result<R, Error> {
        // SAFETY: the node is of this world, and the handshake has its state.
        let f = |node| f(unsafe { &mut *Header::state::<T>(node) });
        let (by, _loan) = self.begin();
        by.expect_to_queue();
        let target = target.find(self.options.world)?;
        self.make(by, Kind::Handshake, |terms, unless| {
            by.handshake(target.borrow(), terms, unless, f)
        })
    }

    /// Handshakes with every thread that is attached now, the caller included, in the order that
    /// they come. Each is parked for about its own visit, and none waits for a slower one.
    ///
    /// Returns the threads that had not come when time ran out, in order of id. One that detaches
    /// first is passed over.
    ///
    /// # Errors
    ///
    /// [`Error::Busy`], if time ran out behind a stop. It is never [`Error::Timeout`].
    #[track_caller]
    pub fn handshake_each(self, mut f: impl FnMut(&Remote, &mut T)) -> Result<Vec<Remote>, Error> {
        // SAFETY: the thread is of this world, and the sweep has its state.
        let mut visit = |it: &Remote| f(it, unsafe { &mut *Header::state::<T>(it.node()) });
        let (by, _loan) = self.begin();
        by.expect_to_queue();
        self.make(by, Kind::Handshake, |terms, unless| by.sweep(terms, unless, &mut visit))
    }

    /// Keeps one thread out of managed code, for as long as the result lives.
    ///
    /// This blocks until the thread is preemptive or parked, and out of any no-suspend region. No
    /// other thread matters. A caller that is itself held parks first, so two threads that hold
    /// each other do not deadlock.
    ///
    /// A thread that holds itself gets the token at once, and parks at its next safepoint. It must
    /// [hand](Self::handing_over) the token to another thread before then.
    ///
    /// # Errors
    ///
    /// [`Error::NoSuchThread`]. [`Error::WouldDeadlock`] if the thread is in a region that it cannot
    /// leave before the caller goes on, as when the caller's own stop has parked it there, or if it
    /// holds a caller that is in a region, and so cannot park first.
    /// [`Error::Closed`] if it has shut the world down.
    #[track_caller]
    pub fn hold(self, id: ThreadId) -> Result<Hold, Error> {
        let core = &self.options.world.core;
        let (by, _loan) = self.begin();
        by.expect_to_wait();
        self.make_now(by, Kind::Hold, |terms| by.hold(core, id, terms))
    }

    /// Runs `f` on another thread's own stack, at its next poll, and returns the result.
    ///
    /// `f` starts cooperative, and may poll, block and stop the world. It runs outside no-suspend
    /// regions, stops and other such closures, and the thread's mode and regions are restored after
    /// it. If it panics, the caller does. This allocates.
    ///
    /// A held thread is woken to run `f` if the caller is [lifting](Self::lifting) its hold, and
    /// is then held again at the same poll. That is a debugger's evaluation. A suspended task counts
    /// as at a poll, and is woken to run `f`.
    ///
    /// # Errors
    ///
    /// - At once: [`Error::NoSuchThread`], [`Error::Held`], [`Error::NotAtPoll`], [`Error::Closed`],
    ///   or [`Error::WouldDeadlock`] if the thread is the caller or is waiting for it.
    /// - [`Error::Timeout`] if `f` had not started, and so never will.
    /// - [`Error::StillRunning`] if it had, or if a shutdown has parked it part of the way. It is [interrupted](Self::interrupt_on_timeout), and its
    ///   result will be dropped. Another `run_on` waits for it to end.
    #[track_caller]
    pub fn run_on<R, F>(self, id: ThreadId, f: F) -> Result<R, Error>
    where
        F: FnOnce(&Thread<T>) -> R + Send + 'static,
        R: Send + 'static,
        T: 'static,
    {
        let Options { lifting, interrupts, .. } = self.options;
        let reply = Arc::new(Mutex::new(None));
        let slot = Arc::clone(&reply);
        let job = Box::new(move |node| {
            // SAFETY: the target runs this itself. It is of this world, so its state is a `T`.
            let run = || f(&*unsafe { Thread::<T>::borrowed(Owner::new(node)) });
            let result = panic::catch_unwind(AssertUnwindSafe(run));
            // If the caller has given up, the result is dropped here, which may panic too.
            let deliver = move || _ = slot.lock().map(|mut slot| *slot = Some(result));
            std::mem::forget(panic::catch_unwind(AssertUnwindSafe(deliver)));
        });
        let (by, _loan) = self.begin();
        by.expect_to_queue();
        self.make_now(by, Kind::Call, |terms| by.call(id, lifting, interrupts, terms, job))?;
        let result = reply.lock().ok().and_then(|mut slot| slot.take());
        Ok(result.expect("a call leaves its result").unwrap_or_else(|it| panic::resume_unwind(it)))
    }

    /// Blocks until a collection has ended since `ticket` was taken.
    ///
    /// Handshakes, and stops that are not [marked](Stopped::mark_collection), do not end the wait.
    ///
    /// # Errors
    ///
    /// [`Error::NoCollection`] at the timeout, [`Error::Closed`], or [`Error::CollectorPanicked`]
    /// if any collection that has ended since the ticket was taken did.
    ///
    /// # Panics
    ///
    /// If it would wait inside the caller's own stop, or if the ticket is another world's.
    #[track_caller]
    pub fn wait_for_collection(self, ticket: Ticket) -> Result<(), Error> {
        let (by, _loan) = self.begin();
        by.expect_to_redeem(ticket);
        self.make_now(by, Kind::Stop, |terms| by.wait_for_collection(ticket, terms))
    }

    /// Blocks until no other thread is attached for which `is_awaited` is true, newcomers included.
    ///
    /// So `|_| true` waits for all the others, and a runtime passes over its daemons by their
    /// [shared data](Remote::shared). It is asked again at intervals of up to a second. A thread has ended when it
    /// has detached. This allocates.
    ///
    /// # Errors
    ///
    /// - [`Error::Interrupted`] if the caller is [interrupted](Remote::interrupt), or has been since its last
    ///   such wait and has not taken the bits.
    /// - [`Error::WouldDeadlock`] if a thread is waiting for the caller, or is entered on its OS thread.
    /// - [`Error::Closed`] if a shutdown has parked one, and [`Error::NoSuchThread`] if a plain `fork` has
    ///   left one behind.
    ///
    /// # Panics
    ///
    /// Inside the caller's own stop or handshake.
    #[track_caller]
    pub fn join_threads(self, mut is_awaited: impl FnMut(&Remote) -> bool) -> Result<(), Error> {
        let (by, _loan) = self.begin();
        by.expect_to_join();
        let own = resident::id(self.options.world);
        let is_awaited = |it: &Remote| Some(it.id()) != own && is_awaited(it);
        self.make_now(by, Kind::Stop, |terms| {
            by.join_all(terms, Joining::Interruptibly, is_awaited)
        })
    }

    /// Parks every other thread for good, so that the caller can tear the runtime down and exit.
    ///
    /// This blocks until each is preemptive or parked, and out of any no-suspend region and any
    /// [`try_run`](Thread::try_run). From then
    /// on any thread that tries to be cooperative never returns: newcomers, service threads and
    /// those that a debugger releases alike. The caller is never held again, even by a debugger that
    /// holds it now, and nor is a handle that its OS thread enters, other than a task's. Its stops still work, and handles can be dropped. The world is
    /// [closed](World::close) too.
    ///
    /// # Errors
    ///
    /// [`Error::WouldDeadlock`], as for [`Self::hold`]. [`Error::Closed`] if another thread got
    /// there first, though a cooperative caller is then parked for good itself. That other may yet
    /// time out.
    #[track_caller]
    pub fn shut_down(self) -> Result<(), Error> {
        let (by, _loan) = self.begin();
        by.expect_to_wait();
        self.make_now(by, Kind::Shutdown, |terms| by.shut_down(terms))
    }

    /// Calls `fork`, which forks the process, inside a stop, and leaves the child a working world.
    ///
    /// The stop is the caller's own if it is inside one, and is otherwise taken for the call.
    /// Other threads may attach, queue, wait and hold meanwhile.
    ///
    /// The child keeps the requester's handle and the [current](crate::current) one. Every other
    /// thread is gone from it, with its requests. Holds and a debugger's suspension end too, even
    /// the caller's, whose tokens then do nothing. The caller may own a lost thread's handle, which
    /// panics if it is used and can be dropped.
    ///
    /// To keep several worlds, stop them all, and then nest one `fork` inside another's closure.
    ///
    /// ```
    /// # use suspend_point::{Forked, World};
    /// let world = World::new();
    /// let _other = world.attach("other", 7);
    /// world.run("main", 0, |me| {
    ///     // SAFETY: the child uses only the world, and exits.
    ///     match unsafe { me.request().fork(|| libc::fork()) }.unwrap() {
    ///         Forked::Child(_, lost) => {
    ///             let is_right = lost[0].1 == 7 && me.stop(|all| all.len()) == 1;
    ///             unsafe { libc::_exit(i32::from(!is_right)) }
    ///         }
    ///         Forked::Parent(child) => {
    ///             let mut status = -1;
    ///             me.blocking(|| unsafe { libc::waitpid(child, &mut status, 0) });
    ///             assert_eq!(status, 0);
    ///         }
    ///     }
    /// });
    /// ```
    ///
    /// # Safety
    ///
    /// - `fork` runs with the world's lock held. Neither it nor any handler that it calls may use
    ///   this world, or start a thread in the child.
    /// - Inside a stop, no reference to another thread's state, and no iterator over the stop's
    ///   set, is used after the call.
    /// - The rest of the program must be fit to fork: a lock that a preemptive thread held stays
    ///   locked in the child.
    #[cfg(unix)]
    #[track_caller]
    pub unsafe fn fork<R>(self, fork: impl FnOnce() -> R) -> Result<Forked<R, T>, Error> {
        // SAFETY: the node is of this world, and its state is being given away.
        let take = |node| unsafe { Header::state::<T>(node).read() };
        let (by, _loan) = self.begin();
        by.expect_to_fork();
        // SAFETY: the caller's promise.
        Ok(
            match self.make(by, Kind::Stop, |terms, unless| unsafe {
                by.fork(terms, unless, fork, take)
            })? {
                (result, None) => Forked::Parent(result),
                (result, Some(lost)) => Forked::Child(result, lost),
            },
        )
    }
}

/// A request that a `Mutator` cannot make, since the token has the caller's state and can outlive any
/// borrow.
impl<T, C: FnOnce() -> bool> Request<'_, T, false, C> {
    /// As [`Self::stop`], but the world stays stopped until the result is dropped.
    ///
    /// An attached caller is exempt, and runs on. The token has its state meanwhile, so
    /// [`Thread::run`] and [`Thread::with_state`] panic. Wherever the token goes, the stop counts
    /// as that caller's own.
    ///
    /// ```
    /// let world = suspend_point::World::new();
    /// drop(world.attach("main", ()).request().stop_owned());
    /// ```
    ///
    /// ```compile_fail,E0599
    /// let world = suspend_point::World::new();
    /// world.run("main", (), |me| drop(me.request().stop_owned()));
    /// ```
    ///
    /// # Panics
    ///
    /// Inside [`Thread::run`], since the token could outlast a safepoint of that `Mutator`.
    #[inline]
    #[track_caller]
    pub fn stop_owned(self) -> Result<StopToken<T>, Error> {
        let Options { world, me, .. } = self.options;
        let is_lent = me.is_some_and(|me| me.flags().has_any(Flags::UNDER_MUTATOR));
        assert!(
            !is_lent,
            "called `stop_owned` inside `run`, where the token could outlast the `Mutator`: use `me.stop`, or a raw `Thread` outside `run`"
        );
        let (by, _loan) = self.begin();
        by.expect_to_queue();
        let stop = self.make(by, Kind::Stop, |terms, unless| by.stop_owned(terms, unless))?;
        Ok(StopToken::new(stop, world.clone()))
    }
}

impl<T, const BY_MUTATOR: bool, C> fmt::Debug for Request<'_, T, BY_MUTATOR, C> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Request")
            .field("by", &self.options.me.map(|me| me.header().id))
            .field("timeout", &self.options.timeout)
            .field("label", &self.options.label)
            .finish_non_exhaustive()
    }
}

/// The thread that a [handshake](Request::handshake) is with: a [`ThreadId`] or a [`&Remote`](Remote).
pub trait Target: sealed::Find {}

impl Target for ThreadId {}
impl Target for &Remote {}

mod sealed {
    use super::{Borrow, Error, Remote, ThreadId, World};

    pub trait Find {
        fn find<T>(self, world: &World<T>) -> Result<impl Borrow<Remote>, Error>;
    }

    impl Find for ThreadId {
        #[inline]
        fn find<T>(self, world: &World<T>) -> Result<impl Borrow<Remote>, Error> {
            world.thread(self).ok_or(Error::NoSuchThread(self))
        }
    }

    impl Find for &Remote {
        #[inline]
        fn find<T>(self, _: &World<T>) -> Result<impl Borrow<Remote>, Error> {
            Ok(self)
        }
    }
}

/// Which side of a [fork](Request::fork) the caller is on, with what its closure returned.
#[cfg(unix)]
#[derive(Debug)]
#[must_use = "dropping the child's side drops the lost threads' states"]
pub enum Forked<R, T> {
    /// The original process. The fork may have failed.
    Parent(R),
    /// The new process, with the threads that it lacks and their states, to drop or to leak.
    Child(R, Vec<(Remote, T)>),
}

/// Unwraps the result of a stop with no deadline and no condition.
#[inline]
pub(super) fn untimed<R>(result: Result<R, Error>) -> R {
    result.expect("only a deadline or a condition can fail a stop")
}
