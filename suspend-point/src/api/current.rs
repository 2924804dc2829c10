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
use std::time::Duration;

pub use super::task::checkpoint;
#[cfg(doc)]
use super::{Thread, World};
pub use crate::engine::Pause;
use crate::engine::entered::{self, Borrow};
use crate::node::Flags;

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
#[inline]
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
