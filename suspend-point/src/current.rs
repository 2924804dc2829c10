//! The current thread, for code that is not passed a handle: a lock, a callback, an allocator.
//!
//! A handle is *current* on its OS thread inside [`Thread::enter`], [`Thread::run`] and
//! [`World::run`], and while its [task](Thread::drive) is polled. The functions here use it
//! whatever its world, and do nothing special on a thread that has none. To get the handle itself,
//! use [`World::with_current`].
//!
//! That makes safepoints invisible, so a [`Mutator`](crate::Mutator)'s handle can be used only
//! while it is lent: inside its `enter`, its `blocking` or one of its requests. Anywhere else these
//! functions panic.
//!
//! ```
//! use suspend_point::{World, current};
//!
//! /// Called back by a library that knows nothing of the runtime.
//! fn on_progress() {
//!     current::poll();
//!     current::blocking(std::thread::yield_now);
//! }
//!
//! World::new().run("main", (), |me| me.enter(|_| on_progress()));
//! on_progress();
//! ```

use std::any::Any;
use std::cell::RefCell;
use std::ptr::{self, NonNull};
use std::rc::Rc;
use std::sync::atomic::Ordering::Relaxed;

use crate::local::Flags;
use crate::node::Header;
use crate::os_thread::{self, Activity};
use crate::owner::Owner;
use crate::remote::ThreadId;
use crate::sync::parked_anywhere;
pub use crate::task::checkpoint;
use crate::thread::Thread;
use crate::world::World;

/// [`Thread::poll`], or zero if there is no current thread.
#[inline]
#[track_caller]
pub fn poll() -> u32 {
    lent("polled").map_or(0, Owner::poll)
}

/// [`Thread::blocking`], or just `f` if there is no current thread.
#[inline]
#[track_caller]
pub fn blocking<R>(f: impl FnOnce() -> R) -> R {
    match owner() {
        Some(me) => me.blocking(f),
        None => f(),
    }
}

/// [`Thread::before_parking`], or just `f` if there is no current thread.
#[inline]
pub fn before_parking<R>(hook: impl Fn(), f: impl FnOnce() -> R) -> R {
    match owner() {
        Some(me) => me.before_parking(&hook, f),
        None => f(),
    }
}

/// Panics if there must be no safepoint here: under a `Mutator` that is not lent, or inside
/// `with_state`. Something that is only sometimes a safepoint can call it in debug builds.
#[inline]
#[track_caller]
pub fn assert_safepoint_allowed() {
    lent("came to a possible safepoint");
}

/// Whether the caller may be keeping other threads parked, so that it must not wait for them.
///
/// It is true inside a stop, a handshake or a [`run_on`](crate::Request::run_on). Tokens move
/// between threads and collectors have helpers, so it is also true while any thread has been parked
/// for more than a moment in the current thread's world or, if there is no current thread, in any
/// world. That can change, so a waiter asks again at intervals. It takes no lock.
pub fn may_keep_others_parked() -> bool {
    let is_any_parked = match owner() {
        Some(me) => me.is_lent() || me.core().parked.load(Relaxed) > 0,
        None => parked_anywhere(|count| count.load(Relaxed)) > 0,
    };
    is_any_parked
        || [Activity::Stop, Activity::Handshake, Activity::Call].iter().any(|it| it.is_going_on())
}

/// The current handle. The result must not outlive the caller's frame.
#[inline]
pub(crate) fn owner<'a>() -> Option<Owner<'a>> {
    // SAFETY: an `Entered` further up this OS thread's stack borrows the handle.
    os_thread::current().map(|node| unsafe { Owner::new(node) })
}

#[inline]
#[track_caller]
pub(crate) fn lent<'a>(did: &str) -> Option<Owner<'a>> {
    let me = owner()?;
    me.expect_safepoint(did);
    Some(me)
}

/// Keeps a handle current.
pub(crate) struct Entered {
    outer: Option<NonNull<Header>>,
}

impl Entered {
    /// The result is dropped before `me` ends, and after any that is made later.
    #[inline]
    #[track_caller]
    pub(crate) fn new(me: Owner<'_>) -> Self {
        let outer = owner();
        if outer.is_some_and(|outer| outer.node() != me.node() && outer.is_cooperative()) {
            panic!(
                "this OS thread is already cooperative through another handle: \
                 use the new one inside that one's `blocking`"
            );
        }
        os_thread::set_current(Some(me.node()));
        Self { outer: outer.map(Owner::node) }
    }
}

impl Drop for Entered {
    #[inline]
    fn drop(&mut self) {
        os_thread::set_current(self.outer);
    }
}

/// A handle that belongs to its OS thread, and detaches when that exits.
struct Resident<T>(Option<Thread<T>>);

impl<T> Drop for Resident<T> {
    fn drop(&mut self) {
        // After a shutdown it would park for good, and so hang an exit from `main`.
        let may_run = |it: &Thread<T>| it.world().core.lock().holds.shutdown.is_none();
        if let Some(thread) = self.0.take().filter(may_run) {
            thread.retire();
        }
    }
}

thread_local! {
    static RESIDENTS: RefCell<Vec<Rc<dyn Any>>> = const { RefCell::new(Vec::new()) };
}

/// The current thread.
impl<T> World<T> {
    /// Runs `f` on the [current](crate::current) handle, if that is of this world.
    ///
    /// # Panics
    ///
    /// If that handle is a `Mutator`'s, and is not lent.
    #[inline]
    #[track_caller]
    pub fn with_current<R>(&self, f: impl FnOnce(&Thread<T>) -> R) -> Option<R> {
        self.current().map(|thread| f(&thread))
    }

    #[inline]
    #[track_caller]
    fn current(&self) -> Option<std::mem::ManuallyDrop<Thread<T>>> {
        let me = owner().filter(|me| ptr::eq(me.core(), &*self.core))?;
        if me.flags().only(Flags::BORROWED.with(Flags::IN_WITH_STATE)) == Flags::BORROWED {
            me.refuse("asked for the current thread");
        }
        // SAFETY: it is of this world.
        Some(unsafe { Thread::borrowed(me) })
    }

    /// As [`Self::with_current`], for a thread that the runtime did not start.
    ///
    /// If the OS thread has no current handle of this world, it uses one of its own, which is
    /// current during `f` and is preemptive to begin with. That one is
    /// [attached](Self::attach_with) on first use, keeps the world alive, and detaches by itself
    /// when the OS thread exits. Its state is dropped while it is cooperative, unless the world
    /// has been shut down. A call from a later thread-local destructor attaches just for `f`.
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
        if let Some(thread) = self.current() {
            return f(&thread);
        }
        let is_ours = |resident: &Rc<Resident<T>>| {
            let is_usable = |it: &Thread<T>| !it.owner().flags().has_any(Flags::LOST);
            resident.0.as_ref().is_some_and(|it| it.world().is(self) && is_usable(it))
        };
        let find = |all: &RefCell<Vec<Rc<dyn Any>>>| {
            all.borrow().iter().filter_map(|it| Rc::clone(it).downcast().ok()).find(is_ours)
        };
        let resident = RESIDENTS.try_with(find).ok().flatten().unwrap_or_else(|| {
            let resident = Rc::new(Resident(Some(self.attach_with(name, make_state))));
            _ = RESIDENTS.try_with(|all| all.borrow_mut().push(resident.clone()));
            resident
        });
        let thread = resident.0.as_ref().expect("a resident has its handle until it is dropped");
        thread.enter(|| f(thread))
    }
}
