//! The locks for `suspend-point`: through its current thread, or through a `Mutator`.

use suspend_point::{Mutator, current};

use crate::condvar::Condvar;
use crate::generic::{self, Runtime};
use crate::waiting::Access;

/// The [`Runtime`] that is `suspend-point`'s [current] thread, of whichever world.
///
/// A thread that has no current handle just waits. So a cooperative thread must make its handle
/// current, or its wait holds up every stop.
///
/// An acquire that may wait panics inside `with_state`, and under a `Mutator` that is not lent: use
/// [`MutatorExt`] there. A debug build panics even if the lock is free.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct CurrentThread;

impl Runtime for CurrentThread {
    fn wait_preemptively(wait: &mut dyn FnMut()) {
        current::blocking(wait);
    }

    fn before_parking(hook: &dyn Fn(), f: &mut dyn FnMut()) {
        current::before_parking(hook, f);
    }

    fn may_keep_others_parked() -> bool {
        current::may_keep_others_parked()
    }

    #[inline]
    fn assert_safepoint_allowed() {
        current::assert_safepoint_allowed();
    }
}

/// A mutex whose waiters count as stopped. See [`generic::RawMutex`] and [`CurrentThread`].
pub type Mutex<T> = generic::Mutex<CurrentThread, T>;
/// Access to a [`Mutex`]'s value.
pub type MutexGuard<'a, T> = lock_api::MutexGuard<'a, RawMutex, T>;
/// The lock inside a [`Mutex`], for `lock_api`'s other types.
pub type RawMutex = generic::RawMutex<CurrentThread>;

/// A reader-writer lock whose waiters count as stopped. See [`generic::RawRwLock`] and
/// [`CurrentThread`].
pub type RwLock<T> = generic::RwLock<CurrentThread, T>;
/// Shared access to an [`RwLock`]'s value.
pub type RwLockReadGuard<'a, T> = lock_api::RwLockReadGuard<'a, RawRwLock, T>;
/// Exclusive access to an [`RwLock`]'s value.
pub type RwLockWriteGuard<'a, T> = lock_api::RwLockWriteGuard<'a, RawRwLock, T>;
/// The lock inside an [`RwLock`], for `lock_api`'s other types.
pub type RawRwLock = generic::RawRwLock<CurrentThread>;

/// A cell whose waiters count as stopped. See [`generic::OnceLock`] and [`CurrentThread`].
pub type OnceLock<T> = generic::OnceLock<CurrentThread, T>;

/// Locking for a [`Mutator`]. Each method is a safepoint, and so borrows it mutably. A guard does
/// not go on borrowing it.
///
/// Any other acquire goes inside [`Mutator::enter`], as in
/// `me.enter(|_| mutex.try_lock_for(limit))`.
///
/// ```
/// # use backpatch_lock::{Mutex, MutatorExt};
/// # let mutex = Mutex::new(0);
/// suspend_point::World::new().run("main", 7, |me| {
///     let mut guard = me.lock(&mutex);
///     let root = me.state();
///     *guard = *root;
/// });
/// ```
///
/// What was read before an acquire may be stale after it:
///
/// ```compile_fail,E0502
/// # use backpatch_lock::{Mutex, MutatorExt};
/// # let mutex = Mutex::new(0);
/// suspend_point::World::new().run("main", 7, |me| {
///     let root = me.state();
///     let mut guard = me.lock(&mutex);
///     *guard = *root;
/// });
/// ```
pub trait MutatorExt: sealed::Sealed {
    /// Locks a mutex.
    fn lock<'a, T: ?Sized>(&mut self, mutex: &'a Mutex<T>) -> MutexGuard<'a, T>;

    /// Takes a lock for reading.
    fn read<'a, T: ?Sized>(&mut self, lock: &'a RwLock<T>) -> RwLockReadGuard<'a, T>;

    /// Takes a lock for writing.
    fn write<'a, T: ?Sized>(&mut self, lock: &'a RwLock<T>) -> RwLockWriteGuard<'a, T>;

    /// As [`Condvar::wait`].
    fn wait<T: ?Sized>(&mut self, condvar: &Condvar, guard: &mut MutexGuard<'_, T>);

    /// As [`generic::OnceLock::get_or_init`]. The initializer is given the `Mutator`.
    fn get_or_init<'a, T>(
        &mut self,
        cell: &'a OnceLock<T>,
        init: impl FnOnce(&mut Self) -> T,
    ) -> &'a T;
}

mod sealed {
    pub trait Sealed {}
    impl<S> Sealed for suspend_point::Mutator<S> {}
}

impl<S> MutatorExt for Mutator<S> {
    #[inline]
    fn lock<'a, T: ?Sized>(&mut self, mutex: &'a Mutex<T>) -> MutexGuard<'a, T> {
        // SAFETY: the raw lock is only taken, and the guard is made only once it has been.
        let guard = unsafe { mutex.raw().try_lock_in_turn().then(|| mutex.make_guard_unchecked()) };
        guard.unwrap_or_else(|| lent(self, || mutex.lock()))
    }

    #[inline]
    fn read<'a, T: ?Sized>(&mut self, lock: &'a RwLock<T>) -> RwLockReadGuard<'a, T> {
        // SAFETY: as in `lock`.
        let guard = unsafe {
            lock.raw().try_lock_in_turn(Access::Read).then(|| lock.make_read_guard_unchecked())
        };
        guard.unwrap_or_else(|| lent(self, || lock.read()))
    }

    #[inline]
    fn write<'a, T: ?Sized>(&mut self, lock: &'a RwLock<T>) -> RwLockWriteGuard<'a, T> {
        // SAFETY: as in `lock`.
        let guard = unsafe {
            lock.raw().try_lock_in_turn(Access::Write).then(|| lock.make_write_guard_unchecked())
        };
        guard.unwrap_or_else(|| lent(self, || lock.write()))
    }

    fn wait<T: ?Sized>(&mut self, condvar: &Condvar, guard: &mut MutexGuard<'_, T>) {
        self.enter(|_| condvar.wait(guard));
    }

    #[inline]
    fn get_or_init<'a, T>(
        &mut self,
        cell: &'a OnceLock<T>,
        init: impl FnOnce(&mut Self) -> T,
    ) -> &'a T {
        let found = cell.get().map_or_else(|| lent(self, || cell.value_or_vacancy()), Ok);
        found.unwrap_or_else(|vacancy| vacancy.fill(init(self)))
    }
}

#[cold]
fn lent<S, O>(me: &mut Mutator<S>, acquire: impl FnOnce() -> O) -> O {
    me.enter(|_| acquire())
}
