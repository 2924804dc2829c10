//! A thread's own handle: its mode, its no-suspend regions, and who has borrowed its state.

use std::cell::Cell;
use std::fmt;
use std::panic::RefUnwindSafe;
use std::ptr::NonNull;
use std::sync::Arc;
use std::time::Duration;

use crate::barrier::{Barrier, out_of_line};
use crate::error::Error;
use crate::record::{Record, Requests};
use crate::registry::Member;
use crate::remote::{Inner, Mode, Remote, ThreadId};
use crate::stop::{Requester, StopToken, Stopped, untimed};
use crate::sync::Deadline;
use crate::world::{Ticket, World};

/// Who has the thread's `T`, of those that run on the thread itself.
#[derive(Clone, Copy, PartialEq, Eq)]
#[repr(usize)]
enum Borrower {
    Nobody = 0,
    /// `with_state`. The thread must not park.
    WithState,
    /// The thread's own stop. Nobody else can stop it meanwhile, so it may change mode.
    OwnStop,
}

/// What a handle changes through `&self`.
///
/// It is kept beside the record so that the handle itself never changes. A function that is given
/// a `&Thread` can then keep the poll word's address in a register across its calls.
pub(crate) struct Local {
    /// Zero when cooperative. A whole word, since a load of a byte just stored is slower.
    is_preemptive: Cell<usize>,
    borrower: Cell<Borrower>,
    /// How many no-suspend regions are open.
    regions: Cell<usize>,
}

// SAFETY: the fields are private to this module, which reaches them only through the thread's one
// handle, and that is not `Sync`.
unsafe impl Sync for Local {}

// A `Remote` cannot see the cells, so a panic cannot show it one half changed.
impl RefUnwindSafe for Local {}

impl Local {
    pub(crate) fn new() -> Self {
        let (is_preemptive, borrower) = (Cell::new(1), Cell::new(Borrower::Nobody));
        Self { is_preemptive, borrower, regions: Cell::new(0) }
    }

    #[inline]
    fn mode(&self) -> Mode {
        if self.is_preemptive.get() == 0 { Mode::Cooperative } else { Mode::Preemptive }
    }

    #[inline]
    fn set_mode(&self, mode: Mode) {
        self.is_preemptive.set(usize::from(mode == Mode::Preemptive));
    }

    /// Whether the thread is cooperative, with no borrower and no region. It takes one branch.
    #[inline]
    fn is_plainly_cooperative(&self) -> bool {
        self.is_preemptive.get() | self.borrower.get() as usize | self.regions.get() == 0
    }

    #[inline]
    fn resists_when_preemptive(&self) -> Requests {
        if self.regions.get() == 0 { Requests::NONE } else { Requests::HOLD }
    }
}

/// Sets a cell back when dropped.
struct Reset<'a>(&'a Cell<Borrower>);

impl Drop for Reset<'_> {
    #[inline]
    fn drop(&mut self) {
        self.0.set(Borrower::Nobody);
    }
}

/// A thread's place in a [`World`], from [`World::attach`].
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
/// dropped after the resume. It never blocks on a stop that is still waiting for threads.
pub struct Thread<T> {
    member: Member<T>,
    world: World<T>,
    /// Points into `member`. Being a raw pointer, it also keeps the handle from being `Sync`.
    inner: NonNull<Inner>,
    /// Copies of the id and the world's barrier, to spare the fast paths a load.
    id: ThreadId,
    pub(crate) barrier: Barrier,
}

// SAFETY: `inner` stands for a shared reference to a `Sync` value, and the other fields are `Send`
// if `T` is.
unsafe impl<T: Send> Send for Thread<T> {}

impl<T> Thread<T> {
    pub(crate) fn new(world: World<T>, member: Member<T>) -> Self {
        Self {
            inner: member.remote.inner().into(),
            id: member.remote.id(),
            barrier: world.shared.barrier,
            member,
            world,
        }
    }

    #[inline]
    pub(crate) fn inner(&self) -> &Inner {
        // SAFETY: `member` keeps it alive, on the heap.
        unsafe { self.inner.as_ref() }
    }

    #[inline]
    fn record(&self) -> &Record {
        &self.inner().record
    }

    #[inline]
    fn local(&self) -> &Local {
        &self.inner().local
    }

    /// The thread's id.
    #[inline]
    pub fn id(&self) -> ThreadId {
        self.id
    }

    /// The thread as others see it. Clone this to keep it.
    #[inline]
    pub fn remote(&self) -> &Remote {
        &self.member.remote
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
        let state = self.member.state.clone();
        drop(self);
        let state = Arc::into_inner(state).expect("detached a thread inside one's own stop of it");
        state.0.into_inner()
    }

    /// The thread's mode.
    #[inline]
    pub fn mode(&self) -> Mode {
        self.local().mode()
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
        self.switch(self.inner(), self.barrier, mode)
    }

    /// [`Self::set_mode`], for a caller that has two of the fields in registers already.
    #[inline(always)]
    #[track_caller]
    pub(crate) fn switch(&self, inner: &Inner, barrier: Barrier, mode: Mode) -> Mode {
        let Inner { record, local, .. } = inner;
        if mode == Mode::Preemptive {
            if local.is_plainly_cooperative() {
                local.set_mode(mode);
                record.relent(Requests::NONE, barrier);
                return Mode::Cooperative;
            }
            out_of_line();
        }
        let previous = local.mode();
        if mode == previous {
            out_of_line();
            return previous;
        }
        match mode {
            Mode::Cooperative => {
                if Requests::BOTH.any_in(record.resist(Requests::BOTH, barrier)) {
                    self.enter_slow();
                }
            }
            Mode::Preemptive => {
                let is_borrowed = local.borrower.get() == Borrower::WithState;
                assert!(!is_borrowed, "changed mode inside `with_state`");
                record.relent(local.resists_when_preemptive(), barrier);
            }
        }
        local.set_mode(mode);
        previous
    }

    #[cold]
    #[track_caller]
    fn enter_slow(&self) {
        if Requests::STOP.any_in(self.record().peek()) && self.world.shared.lock().is_callers_turn()
        {
            // The bit may have been an earlier stop's, but the lock has made it current.
            if Requests::STOP.any_in(self.record().peek()) {
                self.record().relent(self.local().resists_when_preemptive(), self.barrier);
                panic!("a thread became cooperative inside a stop that its own OS thread holds");
            }
        }
        self.record().park(self.parks_for());
    }

    /// The requests that park this thread when it is cooperative, or about to be.
    fn parks_for(&self) -> Requests {
        match (self.local().borrower.get(), self.local().regions.get()) {
            (Borrower::WithState, _) => Requests::NONE,
            (_, 0) => Requests::BOTH,
            (_, _) => Requests::STOP,
        }
    }

    /// A safepoint: parks if a stop, handshake or debugger suspension wants this thread.
    ///
    /// Returns the [interrupt](Remote::interrupt) bits as they are after any parking, without
    /// clearing them. With nothing to do, it is one relaxed load and a branch. It never parks in
    /// preemptive mode or inside [`Self::with_state`].
    #[inline]
    pub fn poll(&self) -> u32 {
        if self.record().peek() == 0 { 0 } else { self.poll_slow() }
    }

    /// The slow path of [`Self::poll`], for compiled code to call when the
    /// [poll word](Self::poll_word) is nonzero. A needless call is harmless, and it never unwinds.
    #[cold]
    pub extern "C" fn poll_slow(&self) -> u32 {
        if self.local().mode() == Mode::Cooperative {
            self.record().park(self.parks_for());
        }
        self.record().interrupts()
    }

    /// The address of a word that is nonzero when [`Self::poll_slow`] must be called.
    ///
    /// It stays the same for the handle's life, even if the handle moves. Read it with an atomic
    /// load, which may be relaxed, and never write it. It may still be nonzero after the slow
    /// path, so do not loop until it is zero.
    #[inline]
    pub fn poll_word(&self) -> *const u32 {
        self.record().word_address()
    }

    /// Clears these interrupt bits, and returns those of them that were set. Not a safepoint.
    pub fn take_interrupts(&self, bits: u32) -> u32 {
        self.record().take_interrupts(bits)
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
        if Requests::HOLD.any_in(self.record().peek()) && self.local().regions.get() == 0 {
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
        if self.local().mode() != Mode::Cooperative
            || self.local().borrower.get() != Borrower::Nobody
        {
            self.refuse_state();
        }
        let _borrow = self.lend(Borrower::WithState);
        // SAFETY: the thread is cooperative and cannot park or leave until `_borrow` is dropped,
        // so no other thread's stop has the state. `borrower` says that this thread has not.
        f(unsafe { &mut *self.member.state.0.get() })
    }

    #[cold]
    #[track_caller]
    fn refuse_state(&self) -> ! {
        match self.local().borrower.get() {
            Borrower::Nobody => panic!("called `with_state` in preemptive mode"),
            Borrower::WithState => panic!("called `with_state` inside `with_state`"),
            Borrower::OwnStop => panic!("called `with_state` inside one's own stop"),
        }
    }

    #[inline]
    fn lend(&self, borrower: Borrower) -> Reset<'_> {
        self.local().borrower.set(borrower);
        Reset(&self.local().borrower)
    }

    /// Opens a no-suspend region: until it is left, a debugger suspension waits for this thread,
    /// whatever its mode. Stops and handshakes are not affected. Regions nest.
    ///
    /// Entering the outermost is a safepoint, which parks only if the debugger wants this thread.
    /// It costs a cooperative thread a plain store and a relaxed load, and a preemptive one a
    /// mode change. [`Self::no_suspend`] is the same with a guard.
    #[inline]
    pub fn enter_no_suspend(&self) {
        let outer = self.local().regions.get();
        if outer == 0 {
            // The debugger waits for a cooperative thread anyway, so it need not be told.
            let word = match self.local().mode() {
                Mode::Cooperative => self.record().peek(),
                Mode::Preemptive => self.record().resist(Requests::HOLD, self.barrier),
            };
            if Requests::HOLD.any_in(word) {
                self.enter_no_suspend_slow();
            }
        }
        self.local().regions.set(outer + 1);
    }

    #[cold]
    fn enter_no_suspend_slow(&self) {
        self.record().park(match self.local().mode() {
            Mode::Cooperative => self.parks_for(),
            Mode::Preemptive => Requests::HOLD,
        });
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
        let outer =
            self.local().regions.get().checked_sub(1).expect("no no-suspend region is open");
        self.local().regions.set(outer);
        if outer == 0 && self.local().mode() == Mode::Preemptive {
            self.record().relent(Requests::NONE, self.barrier);
        }
    }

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
        untimed(self.run_stop(None, Deadline::NEVER, f))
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
        self.run_stop(None, Deadline::after(timeout), f)
    }

    /// Stops one thread, which may be this one, and runs `f` on its state while the rest run on.
    ///
    /// This blocks and panics as [`Self::stop`] does. A preemptive target is neither waited for
    /// nor woken. If the target is another thread, `f` may call [`Self::with_state`].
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
        self.run_stop(Some(id), Deadline::after(timeout), |one| f(one.target()))
    }

    #[track_caller]
    fn run_stop<R>(
        &self,
        target: Option<ThreadId>,
        deadline: Deadline,
        f: impl FnOnce(&mut Stopped<'_, T>) -> R,
    ) -> Result<R, Error> {
        match self.local().borrower.get() {
            Borrower::Nobody => {}
            Borrower::WithState => panic!("requested a stop or handshake inside `with_state`"),
            Borrower::OwnStop => panic!("requested a stop or handshake inside one's own stop"),
        }
        let _region = self.no_suspend();
        let waiting = self.preemptive();
        let turn = StopToken::take_turn(&self.world.shared, Requester::Thread(self.id), deadline);
        drop(waiting);
        let mut token = turn?.halt(target, deadline)?;
        let _borrow = target.is_none_or(|id| id == self.id).then(|| self.lend(Borrower::OwnStop));
        Ok(f(&mut token.stopped()))
    }

    /// Blocks, in preemptive mode, until a collection has ended since `ticket` was taken.
    ///
    /// This is a safepoint. Handshakes, and stops that are not
    /// [marked](Stopped::mark_collection), do not end the wait.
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
        let _waiting = self.preemptive();
        self.world.redeem(ticket, self.id)
    }

    /// Whether waiting for the thread `id` would be in vain: it is parked by the debugger, or it
    /// cannot go on until the stop or handshake whose closure the caller is in has ended.
    ///
    /// A lock uses this to refuse, rather than wait for, such a holder. A thread that is running
    /// or blocked in preemptive mode is not stalled, but may become so: ask again at intervals.
    /// After `true`, the caller sees what that thread wrote before it stalled. This takes the
    /// world's lock briefly, and is not a safepoint.
    pub fn is_stalled(&self, id: ThreadId) -> bool {
        let registry = self.world.shared.lock();
        registry.is_stalled(id, registry.is_callers_turn())
    }
}

impl<T> Drop for Thread<T> {
    fn drop(&mut self) {
        self.record().relent(Requests::NONE, self.barrier);
        self.world.shared.detach(&self.member);
    }
}

impl<T> fmt::Debug for Thread<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Thread")
            .field("id", &self.id)
            .field("name", &self.remote().name())
            .field("mode", &self.local().mode())
            .finish_non_exhaustive()
    }
}
