//! The current thread, for code that is not passed a handle: a lock, a callback, an allocator.
//!
//! A handle is *current* on its OS thread inside [`Thread::enter`], [`Thread::run`] and
//! [`World::run`], and while its [task](Thread::drive) is polled. The functions here use it
//! whatever its world, and do nothing special on a thread that has none. To get the handle itself,
//! use [`World::with_current`]. Where attaching and detaching are separate calls, as in a C API, use
//! [`World::with_current_or_attach`], whose handle can stay current between them.
//!
//! That makes safepoints invisible, so under a [`Mutator`](crate::Mutator) those that are safepoints
//! work only inside its `enter`, its `blocking` or one of its requests. Anywhere else they panic.
//!
//! Stackful fibers can each have a handle, and switch inside `blocking`. A fiber's handle is current
//! again from the end of that `blocking`.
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

use std::fmt;
use std::panic::Location;
use std::ptr;
use std::time::Duration;

pub use super::task::checkpoint;
use super::{Thread, World};
use crate::engine::Owner;
pub use crate::engine::Pause;
use crate::engine::entered::{self, Borrow};
use crate::node::os_thread::with_entered;
use crate::node::{Demands, Flags, Header, OsThread, ThreadId};

/// [`Thread::poll`], or zero if there is no current thread.
#[inline]
#[track_caller]
pub fn poll() -> u32 {
    let Some(me) = entered::peek() else { return 0 };
    me.expect_safepoint("polled");
    if me.record().peek() == 0 {
        return 0;
    }
    let borrow = Borrow::new(me);
    borrow.0.poll_slow()
}

/// [`Thread::blocking`], or just `f` if there is no current thread.
#[inline(always)]
#[track_caller]
pub fn blocking<R>(f: impl FnOnce() -> R) -> R {
    match entered::peek() {
        Some(me) => {
            let borrow = Borrow::new(me);
            borrow.0.blocking(Location::caller(), f)
        }
        None => f(),
    }
}

/// [`Thread::before_parking`], or just `f` if there is no current thread.
#[inline]
pub fn before_parking<R>(hook: impl Fn(), f: impl FnOnce() -> R) -> R {
    entered::with(|me| match me {
        Some(me) => me.before_parking(&hook, f),
        None => f(),
    })
}

/// Runs `f`, which waits for something, and has `wake` called if the thread is
/// [interrupted](crate::Remote::interrupt) meanwhile. So a wait of your own can end as this crate's do.
///
/// It is called at once for an interrupt that no wait has heard, if any bits are still to be taken. So none is
/// lost between a test of the bits and the wait, and one that is never taken ends only one wait.
///
/// The interrupter calls `wake`, perhaps in a signal handler, and once may be all. It must be brief, and if
/// it panics the process aborts. An inner hook hides an outer one.
///
/// ```
/// # use suspend_point::{World, current};
/// World::new().run("main", (), |me| {
///     let (os_thread, remote) = (std::thread::current(), me.remote().clone());
///     std::thread::spawn(move || remote.interrupt(1));
///     while me.take_interrupts(1) == 0 {
///         me.blocking(|| current::on_interrupt(|| os_thread.unpark(), std::thread::park));
///     }
/// });
/// ```
pub fn on_interrupt<R>(wake: impl Fn() + Sync, f: impl FnOnce() -> R) -> R {
    entered::with(|me| match me {
        Some(me) => me.on_interrupt(&wake, f),
        None => f(),
    })
}

/// Whether [`poll`] and [`blocking`] can be called here. They cannot where something is using the
/// thread's state: a `Mutator`, `with_state`, a hook or the state's destructor.
#[inline]
pub fn may_pass_safepoint() -> bool {
    entered::peek().is_none_or(|me| !me.flags().has_any(Flags::BORROWED.with(Flags::LOST)))
}

/// Why other threads may stay parked until the caller goes on, so that a lock must not make it wait
/// for them.
///
/// It speaks of the current thread's world or, if there is no current thread, of any. That can change,
/// so a waiter asks again at intervals. It takes no lock.
pub fn pause() -> Option<Pause> {
    crate::engine::pause()
}

/// Reports a wait of your own as this crate's are, if it has lasted long enough, and says whether it has.
///
/// A lock calls this at intervals, until it returns true, during a wait that may never end. The report
/// goes to the world whose request the caller is inside, or else to the current thread's. It reads
/// "... has waited 5.0s at `site` for `what`", so `what` names the awaited and goes on to the remedy.
pub fn report_wait(
    waited: Duration,
    site: &'static Location<'static>,
    what: fmt::Arguments<'_>,
) -> bool {
    crate::engine::report_other(waited, site, what)
}

/// Whether the process has been forked since it made its first world, so that whoever holds a lock may be
/// gone. On Linux, a fork of a process that had one thread does not count.
pub fn is_forked_child() -> bool {
    OsThread::may_have_lost_threads()
}

/// A number that no other live world has, since each has the same thread ids.
#[inline]
pub fn world_key<T>(world: &World<T>) -> usize {
    ptr::from_ref(&**world.core).addr()
}

/// Runs `f` on the current handle, if there is one. Unlike [`World::with_current`] it never panics.
///
/// There is none in the hook of a preemptive thread that is parking, which could not open a region.
#[inline(always)]
pub fn with_handle<R>(f: impl FnOnce(Option<Handle<'_>>) -> R) -> R {
    let is_usable = |flags: Flags| {
        !flags.has_any(Flags::LOST) && !flags.has_all(Flags::PREEMPTIVE.with(Flags::BORROWED))
    };
    entered::with(|me| f(me.filter(|me| is_usable(me.flags())).map(Handle)))
}

/// [`Thread::leave_no_suspend`], for the handle with this [key](Handle::key). It does nothing unless
/// that is entered on this OS thread, and has a region open.
#[inline]
#[track_caller]
pub fn leave_no_suspend(key: (usize, ThreadId)) {
    // SAFETY: a handle is listed only while a scope on this OS thread borrows it.
    let handle_at = |link| Handle(unsafe { Owner::new(Header::of_entered_link(link)) });
    let found = with_entered(|all| all.iter_back().map(handle_at).find(|it| it.key() == key));
    if let Some(Handle(me)) = found.filter(|it| it.0.flags().has_any(Flags::REGIONS)) {
        me.leave_region();
    }
}

/// What a lock needs of a [`Thread`], whatever the type of its state.
#[derive(Clone, Copy)]
pub struct Handle<'a>(Owner<'a>);

impl Handle<'_> {
    /// Its [world's key](world_key), and its id there.
    #[inline]
    pub fn key(self) -> (usize, ThreadId) {
        (ptr::from_ref(self.0.core()).addr(), self.0.header().id)
    }

    /// As [`may_pass_safepoint`].
    #[inline]
    pub fn may_pass_safepoint(self) -> bool {
        !self.0.flags().has_any(Flags::BORROWED.with(Flags::LOST))
    }

    /// [`Thread::blocking`], which a report places at `site`.
    #[track_caller]
    pub fn blocking_at<R>(self, site: &'static Location<'static>, f: impl FnOnce() -> R) -> R {
        self.0.blocking(site, f)
    }

    /// [`Thread::enter_no_suspend`].
    #[inline]
    #[track_caller]
    pub fn enter_no_suspend(self) {
        self.0.enter_region(Location::caller());
    }

    /// Whether waiting for the thread `id` would be in vain: it is parked by the debugger or a
    /// hold, the world has been shut down, or it cannot go on until the caller's own stop or handshake has ended.
    ///
    /// A lock uses this to refuse, rather than wait for, such a holder. A thread that is running
    /// or blocked in preemptive mode is not stalled, but may become so: ask again at intervals.
    /// After `true`, the caller sees what that thread wrote before it stalled. This takes the
    /// world's lock briefly, and is not a safepoint.
    pub fn is_stalled(self, id: ThreadId) -> bool {
        self.0.core().lock().is_stalled(id, false)
    }

    /// Whether the thread `id` has asked for, or is parked by, a stop that still waits for this one.
    pub fn holds_up(self, id: ThreadId) -> bool {
        let registry = self.0.core().lock();
        let is_awaited = self.0.is_cooperative() && Demands::STOP.any_in(self.0.record().peek());
        let is_stopped =
            |it: &Header| registry.is_exempt(it) || it.record.is_parked_for(Demands::STOP);
        is_awaited && registry.find(id).is_ok_and(|thread| is_stopped(thread.header()))
    }
}

impl<'a, T> From<&'a Thread<T>> for Handle<'a> {
    #[inline]
    fn from(thread: &'a Thread<T>) -> Self {
        Self(thread.owner())
    }
}

impl fmt::Debug for Handle<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Handle").field(&*self.0.remote()).finish()
    }
}
