//! The raw handle of a thread.

use std::cell::Cell;
use std::fmt;
use std::marker::PhantomData;
use std::mem::ManuallyDrop;
use std::ptr::NonNull;
use std::sync::Arc;
use std::time::Duration;

use crate::collection::Ticket;
use crate::current::Entered;
use crate::error::Error;
use crate::gather::Terms;
use crate::handshake::Manner;
use crate::local::Flags;
use crate::membership::IfInUse;
use crate::node::{self, Header};
use crate::owner::Owner;
use crate::record::Requests;
use crate::remote::{Mode, Remote, ThreadId};
use crate::request::{Request, Requester};
use crate::stop::{Stopped, untimed};
use crate::sync::Deadline;
use crate::world::World;

/// A thread's place in a [`World`], from [`World::attach`].
///
/// This is the raw layer under [`Mutator`](crate::Mutator), for JITs, foreign calls and runtimes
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
    not_sync: PhantomData<Cell<()>>,
}

impl<T> Thread<T> {
    /// How many bytes after the [poll word](Self::poll_word) the state lies.
    ///
    /// So compiled code needs one register: it polls by comparing the word there with zero, and
    /// finds its own fields at constant offsets. The rules of [`Self::state_ptr`] apply.
    pub const STATE_OFFSET: usize = node::state_offset::<T>();

    /// `remote` has just attached to `world`.
    pub(crate) fn new(world: World<T>, remote: Remote) -> Self {
        Self { id: remote.id(), remote, world, not_sync: PhantomData }
    }

    /// A stand-in for the handle that `me` borrows.
    ///
    /// # Safety
    ///
    /// Its state is a `T`. The result is only lent, and for no longer than `me` lasts.
    #[inline]
    pub(crate) unsafe fn borrowed(me: Owner<'_>) -> ManuallyDrop<Self> {
        // SAFETY: the pointer is an `Arc`'s, and neither reference is ever dropped.
        let (core, remote) =
            unsafe { (Arc::from_raw(me.local().core.as_ptr()), Remote::from_node(me.node())) };
        ManuallyDrop::new(Self::new(World::from_core(core), remote))
    }

    #[inline]
    pub(crate) fn owner(&self) -> Owner<'_> {
        // SAFETY: this is the handle, and a reference to it cannot be sent.
        unsafe { Owner::new(self.remote.node()) }
    }

    #[inline]
    fn requester(&self) -> Requester<'_> {
        Requester { core: &self.world.core, me: Some(self.owner()) }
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

    /// Detaches the thread, blocking as a drop does, and returns its state.
    ///
    /// # Panics
    ///
    /// Inside the closure of a stop or handshake that has this thread in its set.
    #[track_caller]
    pub fn detach(self) -> T {
        let is_lost = self.owner().flags().has_any(Flags::LOST);
        let state = self.leave(IfInUse::Wait);
        assert!(!is_lost, "detached the handle of a thread that a fork lost");
        state.expect("detached a thread inside one's own stop of it")
    }

    /// Detaches the thread, and returns its state unless that is someone else's to drop.
    pub(crate) fn leave(self, if_in_use: IfInUse) -> Option<T> {
        let (remote, _world) = self.into_parts();
        // SAFETY: these are the parts of the handle. Once it has detached, nothing else has the state.
        unsafe {
            let is_ours = Owner::new(remote.node()).detach(if_in_use);
            is_ours.then(|| Header::state::<T>(remote.node()).read())
        }
    }

    fn into_parts(self) -> (Remote, World<T>) {
        let this = ManuallyDrop::new(self);
        // SAFETY: each field is moved out once, and `this` is never dropped.
        unsafe { (std::ptr::read(&this.remote), std::ptr::read(&this.world)) }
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
        struct Emptied<'a>(Owner<'a>);
        impl Drop for Emptied<'_> {
            fn drop(&mut self) {
                _ = self.0.detach(IfInUse::Emptied);
            }
        }
        let _current = Entered::new(self.owner());
        self.set_mode(Mode::Cooperative);
        self.expect_state("tore down a thread");
        let (remote, _world) = self.into_parts();
        // SAFETY: these are the parts of the handle.
        let me = Emptied(unsafe { Owner::new(remote.node()) });
        // Dropped before the parts that it points to.
        let _current = _current;
        me.0.local().update(|flags| flags.with(Flags::BORROWED).with(Flags::IN_WITH_STATE));
        // SAFETY: the thread has its state, and cannot yield before it is off the roster.
        tear_down(unsafe { Header::state::<T>(remote.node()).read() })
    }

    /// Detaches, and drops the state while cooperative if the thread has it to drop.
    pub(crate) fn retire(self) {
        if !self.owner().flags().has_any(Flags::LOST) && !self.owner().is_lent() {
            self.detach_with(drop);
        }
    }

    /// The thread's mode.
    #[inline]
    pub fn mode(&self) -> Mode {
        self.owner().flags().mode()
    }

    /// Ensures a mode, and returns the previous one, to be restored by another call.
    ///
    /// Becoming cooperative is a safepoint: it blocks while the thread is stopped or held.
    /// Becoming preemptive never blocks, and asking for the current mode does nothing. A change
    /// costs a store, a fence and a load.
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

    /// A safepoint: parks if a stop, handshake, hold or debugger suspension wants this thread, and
    /// runs any closure that was [sent](Request::run_on) to it.
    ///
    /// Returns the [interrupt](Remote::interrupt) bits as they are after any parking, without
    /// clearing them. With nothing to do, it is one relaxed load and a branch. It never parks in
    /// preemptive mode or inside [`Self::with_state`].
    #[inline]
    pub fn poll(&self) -> u32 {
        self.owner().poll()
    }

    /// The slow path of [`Self::poll`], for compiled code to call when the
    /// [poll word](Self::poll_word) is nonzero. A needless call is harmless, and it never unwinds.
    #[cold]
    pub extern "C" fn poll_slow(&self) -> u32 {
        self.owner().poll_slow()
    }

    /// The address of a word that is nonzero when [`Self::poll_slow`] or [`poll_slow_at`] must be
    /// called.
    ///
    /// It stays the same for the handle's life, even if the handle moves. Read it with an atomic
    /// load, which may be relaxed, and never write it. It may still be nonzero after the slow
    /// path, so do not loop until it is zero.
    #[inline]
    pub fn poll_word(&self) -> *const u32 {
        self.remote.node().as_ptr().cast_const().cast()
    }

    /// Clears these interrupt bits, and returns those of them that were set. Not a safepoint.
    pub fn take_interrupts(&self, bits: u32) -> u32 {
        self.remote.record().take_interrupts(bits)
    }

    /// A safepoint in either mode: parks if a cooperative thread would, and keeps the mode.
    #[track_caller]
    pub fn pulse(&self) {
        self.cooperative().poll();
    }

    /// [Pulses](Self::pulse) only if a debugger suspension wants this thread, and otherwise costs
    /// one load. A background thread calls it before taking a lock that an evaluation may need.
    ///
    /// A suspension can still begin just afterwards; a no-suspend region closes that gap.
    #[inline]
    #[track_caller]
    pub fn pulse_if_debugger_pending(&self) {
        let me = self.owner();
        if Requests::HOLD.any_in(me.record().peek()) && !me.flags().has_any(Flags::REGIONS) {
            self.pulse();
        }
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

    #[inline]
    #[track_caller]
    fn expect_state(&self, did: &str) {
        let me = self.owner();
        if me.flags().has_any(Flags::PREEMPTIVE.with(Flags::BORROWED)) || me.is_lent() {
            me.refuse(did);
        }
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

    /// Runs `f`, and calls `hook` whenever the thread is about to park in it. A lock uses this to
    /// pass on a wake-up that the thread would otherwise sit on.
    ///
    /// The hook may also be called when the request is withdrawn just in time. Stops wait for it,
    /// so it must be brief. If it uses the handle, or panics, the process aborts. An inner hook hides an outer one.
    #[inline]
    pub fn before_parking<R>(&self, hook: impl Fn(), f: impl FnOnce() -> R) -> R {
        self.owner().before_parking(&hook, f)
    }

    /// Makes this a *service thread*, such as a collector, which a debugger suspension leaves
    /// running, even one that is in force. Stops, handshakes and holds apply to it as before.
    pub fn mark_service(&self) {
        self.owner().mark_service();
    }

    /// Starts a request by this thread.
    #[inline]
    pub fn request(&self) -> Request<'_, T> {
        Request::new(&self.world, Some(self.owner()))
    }

    /// Opens a no-suspend region: until it is left, a hold or debugger suspension waits for this
    /// thread, whatever its mode. Stops and handshakes are not affected. Regions nest.
    ///
    /// Entering the outermost is a safepoint, which parks only if the debugger wants this thread.
    /// It costs a cooperative thread a plain store and a relaxed load, and a preemptive one a
    /// mode change. [`Self::no_suspend`] is the same with a guard.
    #[inline]
    pub fn enter_no_suspend(&self) {
        self.owner().enter_region();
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
}

/// Shorthands for requests, and handshakes that run one at a time.
impl<T> Thread<T> {
    /// Stops every other thread, runs `f` on all states, this thread's too, and resumes them, even
    /// if `f` panics.
    ///
    /// This is a safepoint, in either mode. The thread counts as stopped while it waits for
    /// earlier requesters. The call is a no-suspend region, so a held thread parks before it
    /// starts, and the debugger never parks one in the middle. Inside `f` the thread may poll and
    /// change mode. If it is cooperative, no other stop comes between `f` and its next safepoint.
    ///
    /// # Panics
    ///
    /// Inside [`Self::with_state`], or the caller's own stop or handshake of this world.
    #[track_caller]
    pub fn stop<R>(&self, f: impl FnOnce(&mut Stopped<'_, T>) -> R) -> R {
        untimed(self.requester().stop(Terms::PATIENT, None, f))
    }

    /// As [`Self::stop`], but gives up if the stop has not begun within `timeout`. It is a
    /// safepoint even then, so it returns later if this thread is itself stopped or held.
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
        self.requester().stop(Terms::timeout(timeout), None, f)
    }

    /// Stops one thread, which may be this one, and runs `f` on its state while the rest run on.
    ///
    /// This blocks and panics as [`Self::stop`] does. A preemptive target is neither waited for
    /// nor woken. If the target is another thread, `f` may call [`Self::with_state`]. That is
    /// possible because these handshakes run one at a time; those of [`Request::handshake`] overlap.
    ///
    /// # Errors
    ///
    /// [`Error::NoSuchThread`], also if the target detaches before the handshake has begun.
    #[track_caller]
    pub fn handshake<R>(&self, id: ThreadId, f: impl FnOnce(&mut T) -> R) -> Result<R, Error> {
        self.try_handshake_for(id, Duration::MAX, f)
    }

    /// As [`Self::handshake`], but gives up as [`Self::try_stop_for`] does.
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
        // SAFETY: the node is of this world, and the handshake has its state.
        let f = |node| f(unsafe { &mut *Header::state::<T>(node) });
        self.requester().handshake(id, Manner::Serial, Terms::timeout(timeout), None, f)
    }

    /// Blocks, in preemptive mode, until a collection has ended since `ticket` was taken.
    ///
    /// This is a safepoint. Handshakes, and stops that are not
    /// [marked](Stopped::mark_collection), do not end the wait. A collection whose collector
    /// panicked does: [`Request::wait_for_collection`] reports that, and can time out.
    ///
    /// # Errors
    ///
    /// [`Error::Closed`].
    ///
    /// # Panics
    ///
    /// Inside [`Self::with_state`], if it would wait inside the caller's own stop, or if the
    /// ticket is another world's.
    #[track_caller]
    pub fn wait_for_collection(&self, ticket: Ticket) -> Result<(), Error> {
        match self.requester().wait_for_collection(ticket, Deadline::NEVER) {
            Err(Error::CollectorPanicked) => Ok(()),
            result => result,
        }
    }

    /// Whether waiting for the thread `id` would be in vain: it is parked by the debugger or a
    /// hold, or it cannot go on until the caller's own stop or handshake has ended.
    ///
    /// A lock uses this to refuse, rather than wait for, such a holder. A thread that is running
    /// or blocked in preemptive mode is not stalled, but may become so: ask again at intervals.
    /// After `true`, the caller sees what that thread wrote before it stalled. This takes the
    /// world's lock briefly, and is not a safepoint.
    pub fn is_stalled(&self, id: ThreadId) -> bool {
        self.world.core.lock().is_stalled(id, false)
    }
}

/// [`Thread::poll_slow`], for compiled code that has only the address of the poll word.
///
/// # Safety
///
/// `word` is the [poll word](Thread::poll_word) of a handle that the calling OS thread has.
#[cold]
pub unsafe extern "C" fn poll_slow_at(word: *const u32) -> u32 {
    // SAFETY: the word is at the start of its node, and the rest is the caller's promise.
    unsafe { Owner::new(NonNull::new_unchecked(word.cast_mut().cast())) }.poll_slow()
}

impl<T> Drop for Thread<T> {
    fn drop(&mut self) {
        if self.owner().detach(IfInUse::Wait) {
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
