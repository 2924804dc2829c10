//! The front door, where a safepoint is a mutable borrow.
//!
//! A [`Mutator`] has its thread's state for as long as it lives, just as `with_state` does, so the
//! raw handle cannot pass a safepoint behind its back. Each of its own safepoints lends the handle
//! out, and takes it back cooperative.

use std::panic::{Location, RefUnwindSafe, UnwindSafe};
use std::ptr::{self, NonNull};
use std::{fmt, io};

use super::request::untimed;
use super::{Child, Request, Scope, Stopped, Thread, World, child};
use crate::engine::{Core, Owner};
use crate::node::{Deferred, Demands, Flags, Header, Mode, Remote, ThreadId};

/// A cooperative thread, from [`World::run`].
///
/// A *safepoint* is a call at which the thread may park, and so at which a stop may change managed
/// data. Every safepoint here takes `&mut self`. The thread's state and its [`Proof`] are plain
/// borrows, so whatever borrows those cannot be kept across one.
///
/// A safepoint always ends cooperative. If it never could, because the OS thread has meanwhile kept
/// a stop through another handle, the process aborts with a message.
///
/// ```
/// # use suspend_point::{Proof, World};
/// /// An embedder's pointer into its heap.
/// struct Ref<'gc>(usize, Proof<'gc>);
///
/// World::new().run("main", Vec::new(), |me| {
///     let (roots, proof) = me.parts();
///     let object = Ref(7, proof);
///     roots.push(object.0);
///     me.poll();
///     let object = Ref(me.state()[0], me.proof()); // It may have moved, so read it again.
///     assert_eq!(object.0, 7);
/// });
/// ```
///
/// ```compile_fail,E0499
/// # use suspend_point::{Proof, World};
/// # struct Ref<'gc>(usize, Proof<'gc>);
/// World::new().run("main", Vec::new(), |me| {
///     let (roots, proof) = me.parts();
///     let object = Ref(7, proof);
///     roots.push(object.0);
///     me.poll();
///     assert_eq!(object.0, 7); // Kept across the poll.
/// });
/// ```
///
/// It is unsized, so that two cannot be swapped, which would let one outlive its thread:
///
/// ```
/// # use suspend_point::Mutator;
/// fn exchange(one: &mut Mutator<u8>, other: &mut Mutator<u8>) {
///     std::mem::swap(one.state_mut(), other.state_mut());
/// }
/// ```
///
/// ```compile_fail,E0277
/// # use suspend_point::Mutator;
/// fn exchange(one: &mut Mutator<u8>, other: &mut Mutator<u8>) {
///     std::mem::swap(one, other);
/// }
/// ```
#[repr(C)]
pub struct Mutator<T> {
    fields: Fields<T>,
    unsized_tail: [()],
}

struct Fields<T> {
    /// Borrowed by `Thread::run`, which lends this only to its closure.
    thread: NonNull<Thread<T>>,
    /// A copy, so that a loop can keep it in a register.
    node: NonNull<Header>,
}

impl<T> Mutator<T> {
    /// [`Thread::run`], for a handle that is current.
    #[inline(always)]
    #[track_caller]
    pub(super) fn run<R>(thread: &Thread<T>, f: impl FnOnce(&mut Self) -> R) -> R {
        let me = thread.owner();
        let outside = me.flags();
        if me.header().keeper().is_some() {
            me.refuse("started a `Mutator`");
        }
        if outside.mode() == Mode::Preemptive {
            me.pass_door(Location::caller(), outside);
        }
        me.local().flags.set(Running::inside(outside));
        let _running = Running { me, outside };
        let mut fields = Fields { thread: NonNull::from(thread), node: me.node() };
        // SAFETY: a `Mutator` is its fields, and then an empty slice.
        f(unsafe { &mut *(ptr::slice_from_raw_parts_mut(&raw mut fields, 0) as *mut Self) })
    }

    #[inline]
    fn thread(&self) -> &Thread<T> {
        // SAFETY: see the field.
        unsafe { self.fields.thread.as_ref() }
    }

    #[inline]
    fn owner(&self) -> Owner<'_> {
        // SAFETY: as for `thread`.
        unsafe { Owner::new(self.fields.node) }
    }

    /// The thread's state.
    #[inline]
    pub fn state(&self) -> &T {
        // SAFETY: the thread is cooperative and its state is ours, except during a safepoint.
        unsafe { &*Header::state(self.fields.node) }
    }

    /// The thread's state, to change. To keep pointers meanwhile, use [`Self::parts`].
    #[inline]
    pub fn state_mut(&mut self) -> &mut T {
        self.parts().0
    }

    /// Shows that there is no safepoint for as long as it is borrowed.
    #[inline]
    pub fn proof(&self) -> Proof<'_> {
        Proof(self.owner())
    }

    /// The state and the proof together, so that a new pointer can be put among the roots.
    #[inline]
    pub fn parts(&mut self) -> (&mut T, Proof<'_>) {
        // SAFETY: as in `state`, and `self` is borrowed mutably.
        (unsafe { &mut *Header::state(self.fields.node) }, self.proof())
    }

    /// A safepoint: parks if anyone wants this thread. Call it often enough that no stop waits long.
    ///
    /// With nothing to do, it is one relaxed load and a branch. Returns the
    /// [interrupt](Remote::interrupt) bits, without clearing them.
    #[inline]
    #[track_caller]
    pub fn poll(&mut self) -> u32 {
        #[cold]
        #[track_caller]
        fn poll_slow(me: Owner<'_>) -> u32 {
            let _loan = me.lend(Location::caller());
            me.poll_slow()
        }
        let me = self.owner();
        if me.record().peek() == 0 { 0 } else { poll_slow(me) }
    }

    /// Clears these interrupt bits, and returns those of them that were set.
    pub fn take_interrupts(&self, bits: u32) -> u32 {
        self.thread().take_interrupts(bits)
    }

    /// A safepoint: runs `f`, which may block but may not touch managed data, while the thread
    /// counts as stopped.
    ///
    /// The end of the call may park. So do not return with a lock that a collector needs: the
    /// `backpatch-lock` crate has locks that wait correctly.
    #[inline(always)]
    #[track_caller]
    pub fn blocking<R>(&mut self, f: impl FnOnce() -> R) -> R {
        self.owner().blocking_lending(Location::caller(), Flags::BORROWED, f)
    }

    /// A safepoint: stops every other thread, runs `f` on all states, this thread's too, and
    /// resumes them. No other stop comes between `f` and the caller's next safepoint.
    #[inline]
    #[track_caller]
    pub fn stop<R>(&mut self, f: impl FnOnce(&mut Stopped<'_, T>) -> R) -> R {
        untimed(self.request().stop(f))
    }

    /// A safepoint: starts any other request, or a stop with a timeout or a condition.
    #[inline]
    pub fn request(&mut self) -> Request<'_, T, true> {
        Request::new(self.thread().world(), Some(self.owner()))
    }

    /// A safepoint: lends the raw handle to `f`, and lets the [current](crate::current) thread be
    /// used in it. Whatever `f` does to the mode is undone afterwards.
    #[inline]
    #[track_caller]
    pub fn enter<R>(&mut self, f: impl FnOnce(&Thread<T>) -> R) -> R {
        let _loan = self.owner().lend(Location::caller());
        f(self.thread())
    }

    /// [`World::defer`], and then a [poll](Self::poll), so it is a safepoint.
    ///
    /// It allows less garbage, since a value may be large. It waits for whoever is late once the world has 1,024
    /// closures, or 16,384 if they came fast enough to be batched.
    #[inline]
    #[track_caller]
    pub fn defer(&mut self, f: impl FnOnce() + Send + 'static) {
        self.owner().defer_at_safepoint(Deferred::new(f));
        self.poll();
    }

    /// Starts an OS thread, which runs `f` in this world as [`World::run`] would. Not a safepoint.
    ///
    /// The child is attached before this returns, so `state` may hold managed pointers: no stop misses
    /// them. Its result is not a root. Its stack has the standard library's size: for another, [attach](World::attach)
    /// it, and [run](Thread::run) it on a thread of your own.
    ///
    /// ```
    /// suspend_point::World::new().run("main", vec![7], |me| {
    ///     let roots = me.state().clone();
    ///     let child = me.spawn("child", roots, |me| me.stop(|all| all.len())).unwrap();
    ///     assert_eq!(child.join(me).unwrap(), 2);
    /// });
    /// ```
    ///
    /// # Errors
    ///
    /// If the system cannot start a thread.
    #[track_caller]
    pub fn spawn<R: Send + 'static>(
        &self,
        name: impl Into<String>,
        state: T,
        f: impl FnOnce(&mut Self) -> R + Send + 'static,
    ) -> io::Result<Child<'static, R>>
    where
        T: Send + 'static,
    {
        Child::spawn(self, name.into(), state, f)
    }

    /// A safepoint, as it begins and ends: [`std::thread::scope`], whose wait for its threads counts as
    /// [blocking](Self::blocking).
    ///
    /// ```
    /// let mut sum = 0;
    /// suspend_point::World::new().run("main", 7, |me| {
    ///     me.scope(|me, scope| {
    ///         scope.spawn(me, "child", 1, |me| sum = me.stop(|all| all.iter().map(|it| it.1).sum()))
    ///             .unwrap();
    ///     });
    /// });
    /// assert_eq!(sum, 8);
    /// ```
    ///
    /// # Panics
    ///
    /// If one of its threads has panicked, and was not joined.
    #[track_caller]
    pub fn scope<'env, R>(
        &mut self,
        f: impl for<'scope> FnOnce(&mut Self, Scope<'scope, 'env>) -> R,
    ) -> R {
        let _loan = self.owner().lend(Location::caller());
        child::scope(self.thread(), f)
    }

    /// The thread's id.
    #[inline]
    pub fn id(&self) -> ThreadId {
        self.thread().id()
    }

    /// The world that the thread is attached to.
    #[inline]
    pub fn world(&self) -> &World<T> {
        self.thread().world()
    }

    /// The thread as others see it. Clone this to keep it.
    #[inline]
    pub fn remote(&self) -> &Remote {
        self.thread().remote()
    }
}

impl<T> fmt::Debug for Mutator<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Mutator").field(self.remote()).finish()
    }
}

/// Ends a `Mutator`.
struct Running<'a> {
    me: Owner<'a>,
    outside: Flags,
}

impl Running<'_> {
    const OWN: Flags = Flags::BORROWED.with(Flags::UNDER_MUTATOR);

    #[inline(always)]
    fn inside(outside: Flags) -> Flags {
        outside.without(Flags::PREEMPTIVE.with(Flags::COVERED)).with(Self::OWN).one_level_up()
    }

    #[cold]
    fn end_slow(me: Owner<'_>, outside: Flags) {
        me.local().update(|flags| flags.without(Self::OWN.without(outside)));
        me.switch(me.local().pop_scope(outside.one_level_up().level(), outside.mode()));
    }
}

impl Drop for Running<'_> {
    #[inline(always)]
    fn drop(&mut self) {
        let Self { me, outside } = *self;
        let unusual = Flags::HOLES.with(Flags::HOOKED).with(Flags::REGIONS).with(Flags::COVERED);
        if me.flags() != Self::inside(outside) || outside.has_any(unusual) {
            return Self::end_slow(me, outside);
        }
        me.local().flags.set(outside);
        if outside.mode() == Mode::Preemptive {
            me.relent(Demands::NONE);
        }
    }
}

/// Shows that this thread passes no safepoint during `'gc`, and so that its world has no stop.
///
/// It comes from a [`Mutator`], or [`Thread::with_proof`]. An embedder's pointers borrow it, or just its lifetime. Anyone can
/// make a world and so a proof: a heap that relies on one checks that it [is for](Self::is_for)
/// the heap's own world. It is one word, and cannot leave its thread.
#[derive(Clone, Copy)]
pub struct Proof<'gc>(pub(super) Owner<'gc>);

// No method can see a cell half changed.
impl UnwindSafe for Proof<'_> {}
impl RefUnwindSafe for Proof<'_> {}

impl Proof<'_> {
    /// Whether this came from a thread of `world`. It is one compare.
    #[inline]
    pub fn is_for<T>(self, world: &World<T>) -> bool {
        ptr::eq(self.core(), &**world.core)
    }

    #[inline]
    pub(super) fn core(self) -> *const Core {
        self.0.core()
    }
}

impl fmt::Debug for Proof<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Proof").finish_non_exhaustive()
    }
}
