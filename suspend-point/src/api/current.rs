//! The current thread, for code that is not passed a handle: a lock, a callback, an allocator.
//!
//! A handle is *current* on its OS thread inside [`Thread::enter`], [`Thread::run`] and
//! [`World::run`], and while its [task](Thread::drive) is polled. The functions here use it
//! whatever its world, and do nothing special on a thread that has none. To get the handle itself,
//! use [`World::with_current`]. Where attaching and detaching are separate calls, as in a C API, use
//! [`World::with_current_or_attach`], whose handle can stay current between them.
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

use std::sync::atomic::Ordering::Relaxed;

pub use super::task::checkpoint;
#[cfg(doc)]
use super::{Thread, World};
use crate::engine::Owner;
use crate::engine::entered::{lent, owner};
use crate::node::Activity;
use crate::sync::parked_anywhere;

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
        Some(me) => me.header().is_lent() || me.core().parked.load(Relaxed) > 0,
        None => parked_anywhere(|count| count.load(Relaxed)) > 0,
    };
    is_any_parked
        || [Activity::Stop, Activity::Handshake, Activity::Call].iter().any(|it| it.is_going_on())
}
