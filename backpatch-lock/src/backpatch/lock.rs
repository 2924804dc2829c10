//! The lock, its policies and its guard.
//!
//! Every acquire repeats two steps:
//!
//! 1. **Attempt.** Poll for the debugger or enter a no-suspend region, as the policy says, then try
//!    one compare-and-swap. If that fails, leave the region again.
//! 2. **Wait**, in preemptive mode, until another attempt is worthwhile.
//!
//! The runtime can park a thread at the start of an attempt or at the end of a wait, and it holds
//! nothing at either point. Under the no-suspend policy the region opens before the lock is taken
//! and closes after it is released, so a complete suspension finds no suspended holder.

use std::fmt;
use std::marker::PhantomData;
use std::ops::{Deref, DerefMut};
use std::panic::Location;
use std::time::Duration;

use super::error::LockError;
use super::patience::{self, Patience};
use super::raw::RawLock;
use super::thread::{Holder, RuntimeThread, ThreadId};
use crate::sync::{UnsafeCell, cell_ptr, const_unless_loom};

/// How a lock keeps out of a debugger's way.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Policy {
    /// The lock is held inside a no-suspend region. Once a debugger suspension is complete, no
    /// suspended thread holds the lock, so no evaluation is refused.
    ///
    /// A suspension waits for the holder, so hold the lock briefly. A stop does not wait for it:
    /// collections still park a holder, and a holder may start one. A holder must not wait for a
    /// thread that the debugger can park, or the suspension would wait for both.
    #[default]
    NoSuspend,
    /// A thread polls for a debugger suspension before it takes the lock, and
    /// [`check_evaluation`](BackpatchLock::check_evaluation) refuses while anyone holds it.
    ///
    /// This suits a runtime that has no no-suspend regions. It makes a suspended holder rare, but a
    /// suspension that begins just after the poll can still park one.
    PollFirst,
}

/// A mutual exclusion lock that may be held across safepoints.
///
/// Each acquire takes the calling thread as a [`RuntimeThread`].
///
/// | Acquire | Waits for the holder | If the caller is the holder |
/// | --- | --- | --- |
/// | [`lock`](Self::lock) | always | panics |
/// | [`try_lock`](Self::try_lock) | never | error |
/// | [`try_lock_for`](Self::try_lock_for) | for a time | error |
/// | [`lock_unless_holder_suspended`](Self::lock_unless_holder_suspended) | while it can run | error |
/// | [`lock_unless_holder_suspended_for`](Self::lock_unless_holder_suspended_for) | while it can run, for a time | error |
///
/// **Every acquire is a safepoint.** A debugger suspension may park the caller before it has the
/// lock, and a stop may run while it waits. Timeouts do not cut either short. But an acquire that
/// does not wait is no poll for a stop, so a loop around `try_lock` needs a poll of its own.
///
/// Where the runtime allows no safepoint, an acquire waits without one. If the holder then needs a stop,
/// it fails with [`LockError::WouldDeadlock`]. In a forked child that lacks the holder, it fails with
/// [`LockError::HolderLost`].
///
/// Waiting is bounded: newcomers stand back for a waiter that has starved, unless they have no time
/// left to wait. No acquire is safe in a signal handler. The lock is not poisoned by a panic.
pub struct BackpatchLock<T: ?Sized> {
    raw: RawLock,
    policy: Policy,
    /// Reached only through a `Guard`, or through ownership of the lock.
    value: UnsafeCell<T>,
}

// SAFETY: the lock gives one thread at a time access to the value, which amounts to sending it.
unsafe impl<T: ?Sized + Send> Sync for BackpatchLock<T> {}

impl<T> BackpatchLock<T> {
    const_unless_loom! {
        /// Makes a lock with the default policy, [`Policy::NoSuspend`].
        pub fn new(value: T) -> Self {
            Self::with_policy(value, Policy::NoSuspend)
        }
    }

    const_unless_loom! {
        /// Makes a lock with the given policy.
        pub fn with_policy(value: T, policy: Policy) -> Self {
            Self { raw: RawLock::new(), policy, value: UnsafeCell::new(value) }
        }
    }

    /// Consumes the lock and returns its value.
    pub fn into_inner(self) -> T {
        self.value.into_inner()
    }
}

impl<T: ?Sized> BackpatchLock<T> {
    /// Takes the lock, waiting for it in preemptive mode.
    ///
    /// An evaluation, a finalizer after a shutdown, or a thread that has stopped the world could wait
    /// here for ever, which is reported. They use
    /// [`lock_unless_holder_suspended`](Self::lock_unless_holder_suspended).
    ///
    /// # Panics
    ///
    /// If the calling OS thread already holds the lock, through `thread` or any other handle. Also
    /// where the others return [`LockError::HolderLost`] or [`LockError::WouldDeadlock`].
    #[inline(always)]
    #[track_caller]
    pub fn lock<'a, R: RuntimeThread + ?Sized>(&'a self, thread: &'a R) -> Guard<'a, T, R> {
        match self.acquire(thread, || Patience::For(Duration::MAX)) {
            Ok(guard) => guard,
            Err(error) => fail(error),
        }
    }

    /// Takes the lock if it is free. A debugger suspension may still park the caller first.
    ///
    /// # Errors
    ///
    /// [`LockError::Held`] or [`LockError::Reentrant`].
    #[inline]
    #[track_caller]
    pub fn try_lock<'a, R: RuntimeThread + ?Sized>(
        &'a self,
        thread: &'a R,
    ) -> Result<Guard<'a, T, R>, LockError> {
        self.acquire(thread, || Patience::None)
    }

    /// Takes the lock, waiting for it in preemptive mode for at most `timeout`.
    ///
    /// # Errors
    ///
    /// [`LockError::Timeout`], or [`LockError::Reentrant`] if the calling OS thread holds the lock
    /// through any handle.
    #[inline]
    #[track_caller]
    pub fn try_lock_for<'a, R: RuntimeThread + ?Sized>(
        &'a self,
        thread: &'a R,
        timeout: Duration,
    ) -> Result<Guard<'a, T, R>, LockError> {
        self.acquire(thread, || Patience::For(timeout))
    }

    /// Takes the lock, waiting for a holder that runs but not for one that is suspended.
    ///
    /// This is the acquire for whoever keeps other threads parked: an evaluation, the debugger's
    /// own thread, or a thread that has stopped the world. A holder can be parked after the wait
    /// has begun, so it is looked at again about once a millisecond.
    ///
    /// A holder also counts as suspended while it waits, with no timeout, for another
    /// `BackpatchLock` whose holder does, up to 64 locks deep. One that is blocked on anything else
    /// counts as running. If that may be a thread that the caller keeps parked, use
    /// [`lock_unless_holder_suspended_for`](Self::lock_unless_holder_suspended_for).
    ///
    /// # Errors
    ///
    /// [`LockError::HolderSuspended`], or [`LockError::Reentrant`] if the calling OS thread holds
    /// the lock through any handle.
    #[inline]
    #[track_caller]
    pub fn lock_unless_holder_suspended<'a, R: RuntimeThread + ?Sized>(
        &'a self,
        thread: &'a R,
    ) -> Result<Guard<'a, T, R>, LockError> {
        self.acquire(thread, || Patience::WhileHolderRuns(Duration::MAX))
    }

    /// As [`lock_unless_holder_suspended`](Self::lock_unless_holder_suspended), but waits for at
    /// most `timeout`.
    ///
    /// Use it where a holder can be stuck without being parked: it may itself be waiting for a
    /// suspended thread, on a channel, say.
    ///
    /// # Errors
    ///
    /// [`LockError::HolderSuspended`], [`LockError::Timeout`] or [`LockError::Reentrant`].
    #[inline]
    #[track_caller]
    pub fn lock_unless_holder_suspended_for<'a, R: RuntimeThread + ?Sized>(
        &'a self,
        thread: &'a R,
        timeout: Duration,
    ) -> Result<Guard<'a, T, R>, LockError> {
        self.acquire(thread, || Patience::WhileHolderRuns(timeout))
    }

    /// Says whether the policy lets an evaluation start. Call it once the debugger suspension is
    /// complete. It is at most one load, and is safe in a signal handler.
    ///
    /// `Ok` reserves nothing, so the evaluation still takes the lock with
    /// [`lock_unless_holder_suspended`](Self::lock_unless_holder_suspended).
    ///
    /// # Errors
    ///
    /// [`LockError::Held`] under [`Policy::PollFirst`], if anyone holds the lock.
    /// [`Policy::NoSuspend`] never refuses.
    #[inline]
    pub fn check_evaluation(&self) -> Result<(), LockError> {
        match self.policy {
            Policy::NoSuspend => Ok(()),
            Policy::PollFirst => self.holder().map(LockError::Held).map_or(Ok(()), Err),
        }
    }

    /// Whether any thread holds the lock. It is one relaxed load, and is safe anywhere, signal
    /// handlers included. The answer may be out of date unless the other threads are parked.
    #[inline]
    pub fn is_held_by_anyone(&self) -> bool {
        self.holder().is_some()
    }

    /// The thread that holds the lock. It has the same cost and caveat as
    /// [`is_held_by_anyone`](Self::is_held_by_anyone), and is as safe.
    #[inline]
    pub fn holder(&self) -> Option<ThreadId> {
        self.raw.holder()
    }

    /// The value, without locking: the borrow proves that no guard is in use.
    pub fn get_mut(&mut self) -> &mut T {
        // SAFETY: `&mut self` excludes every other access.
        unsafe { &mut *cell_ptr(&self.value) }
    }

    /// `patience` is lazy, so that an uncontended acquire does not put one on the stack.
    #[inline(always)]
    #[track_caller]
    fn acquire<'a, R: RuntimeThread + ?Sized>(
        &'a self,
        thread: &'a R,
        patience: impl FnOnce() -> Patience,
    ) -> Result<Guard<'a, T, R>, LockError> {
        let me = thread.as_holder();
        if !self.attempt(thread, me, false) {
            self.acquire_slow(thread, me, patience())?;
        }
        Ok(Guard { lock: self, thread, me, not_send: PhantomData })
    }

    #[inline(always)]
    #[track_caller]
    fn attempt<R: RuntimeThread + ?Sized>(&self, thread: &R, me: Holder, may_pass: bool) -> bool {
        match self.policy {
            Policy::NoSuspend => thread.enter_no_suspend(),
            Policy::PollFirst => thread.pulse_if_debugger_pending(),
        }
        let locked = self.raw.take(me, may_pass);
        if !locked {
            self.leave_region(thread, me);
        }
        locked
    }

    #[inline(always)]
    fn leave_region<R: RuntimeThread + ?Sized>(&self, thread: &R, me: Holder) {
        if self.policy == Policy::NoSuspend {
            thread.leave_no_suspend_as(me);
        }
    }

    #[cold]
    #[track_caller]
    fn acquire_slow<R: RuntimeThread + ?Sized>(
        &self,
        thread: &R,
        me: Holder,
        patience: Patience,
    ) -> Result<(), LockError> {
        if let (Patience::None, Some(holder)) = (patience, self.holder()) {
            return Err(
                patience::hopeless(&self.raw, me.id, holder).unwrap_or(LockError::Held(holder))
            );
        }
        let attempt = |may_pass| self.attempt(thread, me, may_pass);
        let mut outcome = None;
        thread.with_suitor(Location::caller(), &mut |suitor| {
            outcome = Some(patience::wait_for(&self.raw, me.id, suitor, patience, &attempt));
        });
        outcome.expect("`with_suitor` calls its closure")
    }
}

#[cold]
#[track_caller]
fn fail(error: LockError) -> ! {
    panic!("{error}")
}

impl<T: Default> Default for BackpatchLock<T> {
    fn default() -> Self {
        Self::new(T::default())
    }
}

impl<T> From<T> for BackpatchLock<T> {
    fn from(value: T) -> Self {
        Self::new(value)
    }
}

/// Leaves out the value, since only a [`RuntimeThread`] can take the lock.
impl<T: ?Sized> fmt::Debug for BackpatchLock<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("BackpatchLock")
            .field("policy", &self.policy)
            .field("holder", &self.holder())
            .finish_non_exhaustive()
    }
}

/// Access to a [`BackpatchLock`]'s value.
///
/// Dropping the guard releases the lock, and then leaves the no-suspend region if the policy has
/// one. Guards of different locks may be dropped in any order.
///
/// Like `&mut T`, a guard is invariant in `T`. Its own lifetime may shrink:
///
/// ```
/// # use backpatch_lock::{Guard, Unattached};
/// fn shorten<'a>(g: Guard<'static, &'static u8, Unattached>) -> Guard<'a, &'static u8, Unattached> {
///     g
/// }
/// ```
///
/// But the value's may not:
///
/// ```compile_fail
/// # use backpatch_lock::{Guard, Unattached};
/// fn shorten<'a>(g: Guard<'static, &'static u8, Unattached>) -> Guard<'a, &'a u8, Unattached> {
///     g
/// }
/// ```
#[must_use = "the lock is released as soon as the guard is dropped"]
#[clippy::has_significant_drop]
pub struct Guard<'a, T: ?Sized, R: RuntimeThread + ?Sized> {
    lock: &'a BackpatchLock<T>,
    thread: &'a R,
    me: Holder,
    /// The region, and the id in the lock word, belong to the thread that acquired.
    not_send: PhantomData<*const ()>,
}

// SAFETY: a shared guard gives only `&T`. `thread` is used only in `drop`.
unsafe impl<T: ?Sized + Sync, R: RuntimeThread + ?Sized> Sync for Guard<'_, T, R> {}

impl<T: ?Sized, R: RuntimeThread + ?Sized> Deref for Guard<'_, T, R> {
    type Target = T;

    #[inline]
    fn deref(&self) -> &T {
        // SAFETY: a guard exists only while its thread holds the lock.
        unsafe { &*cell_ptr(&self.lock.value) }
    }
}

impl<T: ?Sized, R: RuntimeThread + ?Sized> DerefMut for Guard<'_, T, R> {
    #[inline]
    fn deref_mut(&mut self) -> &mut T {
        // SAFETY: a guard exists only while its thread holds the lock, and this borrow is unique.
        unsafe { &mut *cell_ptr(&self.lock.value) }
    }
}

impl<T: ?Sized, R: RuntimeThread + ?Sized> Drop for Guard<'_, T, R> {
    #[inline(always)]
    fn drop(&mut self) {
        self.lock.raw.unlock(self.me.id);
        self.lock.leave_region(self.thread, self.me);
    }
}

impl<T: ?Sized + fmt::Debug, R: RuntimeThread + ?Sized> fmt::Debug for Guard<'_, T, R> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        (**self).fmt(f)
    }
}
