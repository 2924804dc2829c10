//! The raw handle of a thread.

use std::cell::Cell;
use std::fmt;
use std::future::Future;
use std::marker::PhantomData;
use std::mem::ManuallyDrop;
use std::ops::Range;
use std::panic::Location;
use std::sync::Arc;

#[cfg(doc)]
use super::current;
use super::task::Task;
use super::{ModeGuard, Mutator, NoSuspendGuard, Proof, Request, World};
use crate::engine::{Entered, Owner};
use crate::error::Error;
use crate::node::{self, Flags, Header, Mode, Remote, Site, ThreadId};
use crate::registry::IfInUse;

/// A thread's place in a [`World`], from [`World::attach`].
///
/// This is the raw layer under [`Mutator`], for JITs, foreign calls and runtimes
/// that cannot pass a `&mut` around. [`Self::run`] goes from one to the other.
///
/// It is `Send` but not `Sync`, and does everything through `&self`, so it can live in a
/// thread-local or behind a raw pointer.
///
/// A *safepoint* is a call at which the thread may park, and so at which a stop may change managed
/// data. Each method says whether it is one.
///
/// Dropping the handle detaches the thread, in any mode. If a stop or handshake has begun with the
/// thread in its set, the drop blocks until that ends, so whatever its state points to may be freed
/// afterwards. Inside the closure of that very stop, the drop returns at once and the state is
/// dropped after the resume. It never blocks on a stop that is still waiting for threads, or on a
/// hold. It allocates nothing, and works in any thread-local or key destructor.
pub struct Thread<T> {
    remote: Remote,
    world: World<T>,
    /// A copy, to spare a lock's fast path a load.
    id: ThreadId,
    /// Where it was attached, since a drop has no line of its own to report.
    site: Site,
    not_sync: PhantomData<Cell<()>>,
}

/// Running.
impl<T> Thread<T> {
    /// Makes the thread cooperative and [current](crate::current), and runs `f` on it as a
    /// [`Mutator`]. The previous mode comes back afterwards.
    ///
    /// This is a safepoint if the thread was preemptive, and otherwise a few plain stores. Except
    /// where the `Mutator` lends it, this handle behaves meanwhile as it does inside
    /// [`with_state`](Self::with_state).
    ///
    /// # Panics
    ///
    /// As [`Self::enter`], and where something has the state already: inside `with_state`, a
    /// `Mutator` outside its `enter` and `blocking`, or the thread's own stop.
    #[inline(always)]
    #[track_caller]
    pub fn run<R>(&self, f: impl FnOnce(&mut Mutator<T>) -> R) -> R {
        let _current = Entered::new(self.owner());
        Mutator::run(self, f)
    }

    /// As [`Self::run`], but it is refused once a [shutdown](Request::shut_down) has begun, where `run`
    /// would never return. A shutdown that begins later waits until `f` has returned.
    ///
    /// This is the way in for a native thread that must get back to its own code, to release a lock,
    /// say. It takes the world's lock twice.
    ///
    /// ```
    /// let world = suspend_point::World::new();
    /// let callback = world.attach("callback", ());
    /// world.request().shut_down().unwrap();
    /// let entry = std::thread::spawn(move || callback.try_run(|_me| ()));
    /// assert!(entry.join().unwrap().is_err());
    /// ```
    ///
    /// # Errors
    ///
    /// [`Error::Closed`].
    #[track_caller]
    pub fn try_run<R>(&self, f: impl FnOnce(&mut Mutator<T>) -> R) -> Result<R, Error> {
        let _errand = self.owner().errand()?;
        Ok(self.run(f))
    }

    /// Makes this thread an asynchronous task, on any executor, which ends when `future` does.
    ///
    /// The task is cooperative and [current](crate::current) only while `future` is polled, so a
    /// suspended task counts as stopped. During a stop or hold it is not polled, and its worker
    /// runs other tasks. It can move between workers if `T` and `future` are `Send`.
    ///
    /// `future` reaches its state by [`World::with_mutator`], and gives way to a pause by
    /// [`current::checkpoint`]. Any other safepoint works too, but blocks the worker if it parks.
    /// Stops with no gap between them do not starve it: each waits up to a millisecond for the
    /// executor to poll the tasks that the last one woke.
    ///
    /// When `future` completes, the state is dropped while the task is cooperative. If the task
    /// is cancelled, `future` is dropped with the task current, and that blocks only if a destructor
    /// asks for the state during a pause. No stop overlaps the drop of the state: one that is in
    /// force drops it as it ends.
    ///
    /// The world keeps the task's waker, so that a [call](Request::run_on) can wake it. So an executor
    /// that frees a task only with its last waker keeps one that nobody will wake: cancel it.
    ///
    /// ```
    /// # use suspend_point::{World, current};
    /// # let world = World::new();
    /// let task = world.attach("task", 0).drive(async {
    ///     world.with_mutator(|me| *me.state_mut() += 1);
    ///     current::checkpoint().await;
    ///     world.with_mutator(|me| *me.state())
    /// });
    /// # let context = &mut std::task::Context::from_waker(std::task::Waker::noop());
    /// # assert_eq!(std::pin::pin!(task).poll(context), std::task::Poll::Ready(1));
    /// ```
    ///
    /// An `.await` is a safepoint, so neither the state nor a proof can be held across one:
    ///
    /// ```compile_fail
    /// # use suspend_point::{World, current};
    /// # let world = World::new();
    /// let task = world.attach("task", 0).drive(async {
    ///     let state = world.with_mutator(|me| me.state_mut());
    ///     current::checkpoint().await;
    ///     *state += 1;
    /// });
    /// ```
    #[track_caller]
    pub fn drive<F: Future>(self, future: F) -> impl Future<Output = F::Output> {
        Task::new(self, future)
    }

    /// Makes this handle the [current](crate::current) one of its OS thread during `f`.
    ///
    /// # Panics
    ///
    /// If another handle is current and cooperative. An OS thread is cooperative in one world at a
    /// time, or two collectors could each wait for a thread that the other has parked. Use the
    /// second inside the first's `blocking`.
    #[inline]
    #[track_caller]
    pub fn enter<R>(&self, f: impl FnOnce() -> R) -> R {
        let _current = Entered::new(self.owner());
        f()
    }

    /// Starts a request by this thread.
    #[inline]
    pub fn request(&self) -> Request<'_, T> {
        Request::new(&self.world, Some(self.owner()))
    }

    /// The thread's id.
    #[inline]
    pub fn id(&self) -> ThreadId {
        self.id
    }

    /// The thread as others see it. Clone this to keep it.
    #[inline]
    pub fn remote(&self) -> &Remote {
        &self.remote
    }

    /// The world that the thread is attached to.
    #[inline]
    pub fn world(&self) -> &World<T> {
        &self.world
    }
}

/// Modes, polls and the state.
impl<T> Thread<T> {
    /// A safepoint: parks if a stop, handshake, hold or debugger suspension wants this thread, and
    /// runs any closure that was [sent](Request::run_on) to it.
    ///
    /// Returns the [interrupt](Remote::interrupt) bits as they are after any parking, without
    /// clearing them. With nothing to do, it is one relaxed load and a branch. It never parks in
    /// preemptive mode or inside [`Self::with_state`].
    #[inline]
    #[track_caller]
    pub fn poll(&self) -> u32 {
        self.owner().poll()
    }

    /// Runs `f` in preemptive mode, so that it may block without holding up a stop.
    ///
    /// Calls nest. The previous mode comes back when `f` returns or unwinds, which for a
    /// cooperative caller is a safepoint. See [`Self::set_mode`].
    #[inline(always)]
    #[track_caller]
    pub fn blocking<R>(&self, f: impl FnOnce() -> R) -> R {
        self.owner().blocking(Location::caller(), f)
    }

    /// Makes the thread cooperative until the guard is dropped. See [`Self::set_mode`].
    #[inline]
    #[track_caller]
    pub fn cooperative(&self) -> ModeGuard<'_, T> {
        ModeGuard::new(self)
    }

    /// Ensures a mode, and returns the previous one, to be restored by another call.
    ///
    /// Becoming cooperative is a safepoint: it blocks while the thread is stopped or held.
    /// Becoming preemptive waits for no thread, but may run [deferred](World::defer) closures. Asking for the
    /// current mode does nothing. A change
    /// costs a store and a load, and a fence until the thread has made
    /// [many](crate::Builder::fenceless_after).
    ///
    /// # Panics
    ///
    /// If the mode would change inside [`Self::with_state`], or the thread would wait for a stop
    /// that its own OS thread is running through another handle.
    #[inline]
    #[track_caller]
    pub fn set_mode(&self, mode: Mode) -> Mode {
        self.owner().switch(mode)
    }

    /// The thread's mode.
    #[inline]
    pub fn mode(&self) -> Mode {
        self.owner().flags().mode()
    }

    /// A safepoint in either mode: parks if a cooperative thread would, and keeps the mode.
    #[inline]
    #[track_caller]
    pub fn pulse(&self) {
        self.cooperative().poll();
    }

    /// Clears these interrupt bits, and returns those of them that were set. Not a safepoint.
    pub fn take_interrupts(&self, bits: u32) -> u32 {
        self.remote.record().take_interrupts(bits)
    }

    /// Runs `f` on the thread's own state. Not a safepoint, and nothing inside it is.
    ///
    /// # Panics
    ///
    /// In preemptive mode, inside another `with_state`, or inside the thread's own stop, which
    /// has the state already.
    #[inline]
    #[track_caller]
    pub fn with_state<R>(&self, f: impl FnOnce(&mut T) -> R) -> R {
        self.expect_state("called `with_state`");
        let _borrow = self.owner().flag(Flags::BORROWED.with(Flags::IN_WITH_STATE));
        // SAFETY: the thread is cooperative and cannot park or leave until `_borrow` is dropped,
        // so no other thread's stop has the state. The flags say that this thread has not.
        f(unsafe { &mut *Header::state(self.remote.node()) })
    }

    /// Lends `f` a [`Proof`], for the price of [`Self::with_state`] and on the same terms.
    ///
    /// ```
    /// # use suspend_point::{RcuCell, World};
    /// # let world = World::new();
    /// let (me, cell) = (world.attach("main", ()), RcuCell::new(&world, 7));
    /// let seven = me.cooperative().with_proof(|proof| *cell.load(proof));
    /// ```
    ///
    /// ```compile_fail
    /// # use suspend_point::{RcuCell, World};
    /// # let world = World::new();
    /// let (me, cell) = (world.attach("main", ()), RcuCell::new(&world, 7));
    /// let seven = me.cooperative().with_proof(|proof| cell.load(proof));
    /// ```
    #[inline]
    #[track_caller]
    pub fn with_proof<R>(&self, f: impl FnOnce(Proof<'_>) -> R) -> R {
        self.expect_state("called `with_proof`");
        let _borrow = self.owner().flag(Flags::BORROWED.with(Flags::IN_WITH_STATE));
        f(Proof(self.owner()))
    }
}

/// For conservative collectors.
impl<T> Thread<T> {
    /// Runs `f`, in which the thread may pass safepoints on a fiber's stack, in a world that
    /// [saves stacks](crate::Builder::save_stacks). In any other it only runs `f`.
    ///
    /// Put the switch to the fiber in `f`. A cooperative caller's own frames then stay on show too, as
    /// another part of its [`NativeStack`](crate::NativeStack). A fiber may instead declare the stack that it
    /// is on. One that is suspended shows only what it was showing when it switched away: the frames above
    /// a `blocking`, or above a call of this.
    ///
    /// It is a safepoint only if `f` leaves a cooperative caller preemptive.
    ///
    /// # Safety
    ///
    /// If the thread's stack pointer is within `bounds` during `f`, all from there to their end can be read.
    /// The thread does not switch fibers inside its own stop.
    pub unsafe fn on_stack<R>(&self, bounds: Range<usize>, f: impl FnOnce() -> R) -> R {
        self.owner().on_stack(bounds, f)
    }
}

/// For debuggers and locks.
impl<T> Thread<T> {
    /// Opens a no-suspend region until the guard is dropped. See [`Self::enter_no_suspend`].
    #[inline]
    #[track_caller]
    pub fn no_suspend(&self) -> NoSuspendGuard<'_, T> {
        NoSuspendGuard::new(self)
    }

    /// Opens a no-suspend region: until it is left, a hold or debugger suspension waits for this
    /// thread, whatever its mode. Stops and handshakes are not affected. Regions nest.
    ///
    /// Entering the outermost is a safepoint, which parks only if the debugger wants this thread.
    /// It costs a cooperative thread a plain store and a relaxed load, and a preemptive one a
    /// mode change. [`Self::no_suspend`] is the same with a guard.
    #[inline]
    #[track_caller]
    pub fn enter_no_suspend(&self) {
        self.owner().enter_region(Location::caller());
    }

    /// Leaves a no-suspend region. Not a safepoint: a deferred suspension parks the thread at its
    /// next one.
    ///
    /// # Panics
    ///
    /// If no region is open.
    #[inline]
    #[track_caller]
    pub fn leave_no_suspend(&self) {
        self.owner().leave_region();
    }

    /// Makes this a *service thread*, such as a collector, which a debugger suspension leaves
    /// running, even one that is in force. Stops, handshakes and holds apply to it as before.
    pub fn mark_service(&self) {
        self.owner().mark_service();
    }

    /// Runs `f`, and calls `hook` whenever the thread is about to park in it. A lock uses this to
    /// pass on a wake-up that the thread would otherwise sit on.
    ///
    /// The hook may also be called when the request is withdrawn just in time. Stops wait for it,
    /// so it must be brief. If it uses the handle, or panics, the process aborts. An inner hook hides an outer one.
    #[inline]
    pub fn before_parking<R>(&self, hook: impl Fn(), f: impl FnOnce() -> R) -> R {
        self.owner().before_parking(&hook, f)
    }
}

/// For compiled code.
impl<T> Thread<T> {
    /// How many bytes after the [poll word](Self::poll_word) the state lies. It is 16, for every state and
    /// target, and will stay so: code that is compiled ahead of time may count on it.
    ///
    /// So compiled code needs one register: it polls by comparing the word there with zero, and
    /// finds its own fields at constant offsets, the first 112 bytes within a displacement of one byte. The state
    /// is aligned to 64 bytes at least. The rules of [`Self::state_ptr`] apply.
    pub const STATE_OFFSET: usize = node::STATE_OFFSET;

    /// The address of a word that is nonzero when [`poll_slow_at`] must be called.
    ///
    /// It stays the same for the handle's life, even if the handle moves. Read it with an atomic
    /// load, which may be relaxed, and never write it. It may still be nonzero after the slow
    /// path, so do not loop until it is zero.
    #[inline]
    pub fn poll_word(&self) -> *const u32 {
        Header::poll_word(self.remote.node())
    }

    /// The address of the thread's state, which stays the same until it detaches.
    ///
    /// This is for code that needs the state across a safepoint, such as an allocator that may
    /// wait for a collection. The pointer may be dereferenced while the thread is cooperative, but
    /// not inside `with_state`, a `Mutator` or the thread's own stop, which have the state already.
    /// A stop may change the state at any safepoint, so keep no reference to what it changes.
    #[inline]
    pub fn state_ptr(&self) -> *mut T {
        Header::state(self.remote.node())
    }
}

/// Leaving.
impl<T> Thread<T> {
    /// Detaches the thread, blocking as a drop does, and returns its state.
    ///
    /// # Panics
    ///
    /// Inside the closure of a stop or handshake that has this thread in its set.
    #[track_caller]
    pub fn detach(self) -> T {
        if self.owner().flags().has_any(Flags::LOST) {
            self.owner().refuse("called `detach`");
        }
        self.leave(IfInUse::Wait).expect("called `detach` inside one's own stop or handshake, which has that thread's state: drop the handle there, or detach afterwards")
    }

    /// Becomes cooperative, runs `tear_down` on the state, and detaches.
    ///
    /// No stop comes between the tear-down and the detach, so a collector never finds a state that
    /// is half gone, nor misses what it flushes. It must not pass a safepoint.
    ///
    /// # Panics
    ///
    /// Inside the thread's own stop, or if the OS thread's current handle is cooperative.
    #[track_caller]
    pub fn detach_with<R>(self, tear_down: impl FnOnce(T) -> R) -> R {
        /// Detaches a thread whose state has been moved out, even on a panic.
        struct Emptied<'a>(Owner<'a>, Site);
        impl Drop for Emptied<'_> {
            fn drop(&mut self) {
                _ = self.0.detach(IfInUse::Emptied, self.1);
            }
        }
        let current = Entered::new(self.owner());
        self.set_mode(Mode::Cooperative);
        self.expect_state("called `detach_with`");
        drop(current);
        let (remote, _world) = self.into_parts();
        // SAFETY: these are the parts of the handle.
        let me = Emptied(unsafe { Owner::new(remote.node()) }, Location::caller());
        let _current = Entered::regardless(me.0);
        me.0.local().update(|flags| flags.with(Flags::TEARING_DOWN));
        // SAFETY: the thread has its state, and cannot yield before it is off the roster.
        tear_down(unsafe { Header::state::<T>(remote.node()).read() })
    }

    /// Runs `f`, and detaches.
    #[track_caller]
    pub(super) fn run_to_end<R>(self, f: impl FnOnce(&mut Mutator<T>) -> R) -> R {
        struct Retire<T>(Option<Thread<T>>);
        impl<T> Drop for Retire<T> {
            fn drop(&mut self) {
                self.0.take().into_iter().for_each(Thread::retire);
            }
        }
        // Cooperative from here to the detach, so that the tear-down need not wait for a stop.
        let current = Entered::new(self.owner());
        self.set_mode(Mode::Cooperative);
        drop(current);
        let mut retire = Retire(None);
        retire.0.insert(self).run(f)
    }

    /// Detaches, and drops the state while cooperative if the thread has it to drop.
    pub(super) fn retire(self) {
        if !self.owner().flags().has_any(Flags::LOST) && !self.owner().header().is_lent() {
            self.detach_with(drop);
        }
    }

    /// Detaches the thread, and returns its state unless that is someone else's to drop.
    #[track_caller]
    pub(super) fn leave(self, if_in_use: IfInUse) -> Option<T> {
        let (remote, _world) = self.into_parts();
        // SAFETY: these are the parts of the handle. Once it has detached, nothing else has the state.
        unsafe {
            let is_ours = Owner::new(remote.node()).detach(if_in_use, Location::caller());
            is_ours.then(|| Header::state::<T>(remote.node()).read())
        }
    }
}

impl<T> Thread<T> {
    /// `remote` has just attached to `world`.
    #[inline]
    #[track_caller]
    pub(super) fn new(world: World<T>, remote: Remote) -> Self {
        Self { id: remote.id(), remote, world, site: Location::caller(), not_sync: PhantomData }
    }

    /// A stand-in for the handle that `me` borrows.
    ///
    /// # Safety
    ///
    /// Its state is a `T`. The result is only lent, and for no longer than `me` lasts.
    #[inline]
    pub(super) unsafe fn borrowed(me: Owner<'_>) -> ManuallyDrop<Self> {
        // SAFETY: the pointer is an `Arc`'s, and neither reference is ever dropped.
        let (core, remote) = unsafe {
            (Arc::from_raw(me.local().core.cast().as_ptr()), Remote::from_node(me.node()))
        };
        ManuallyDrop::new(Self::new(World::from_core(core), remote))
    }

    #[inline]
    pub(super) fn owner(&self) -> Owner<'_> {
        // SAFETY: this is the handle, and a reference to it cannot be sent.
        unsafe { Owner::new(self.remote.node()) }
    }

    fn into_parts(self) -> (Remote, World<T>) {
        let this = ManuallyDrop::new(self);
        // SAFETY: each field is moved out once, and `this` is never dropped.
        unsafe { (std::ptr::read(&this.remote), std::ptr::read(&this.world)) }
    }

    #[inline]
    #[track_caller]
    fn expect_state(&self, did: &str) {
        let me = self.owner();
        if me.flags().has_any(Flags::PREEMPTIVE.with(Flags::BORROWED)) || me.header().is_lent() {
            me.refuse(did);
        }
    }
}

/// The slow path of [`Thread::poll`], for compiled code to call when the poll word is nonzero. A
/// needless call is harmless, and it never unwinds.
///
/// # Safety
///
/// `word` is the [poll word](Thread::poll_word) of a handle that the calling OS thread has.
#[cold]
pub unsafe extern "C" fn poll_slow_at(word: *const u32) -> u32 {
    // SAFETY: the caller's promise.
    unsafe { Owner::new(Header::of_poll_word(word)) }.poll_slow()
}

impl<T> Drop for Thread<T> {
    fn drop(&mut self) {
        if self.owner().detach(IfInUse::Wait, self.site) {
            // SAFETY: the state is ours again.
            unsafe { self.state_ptr().drop_in_place() }
        }
    }
}

impl<T> fmt::Debug for Thread<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Thread")
            .field("id", &self.id)
            .field("name", &self.remote().name())
            .field("mode", &self.mode())
            .finish_non_exhaustive()
    }
}
