//! Locking through a `Mutator`.

use suspend_point::Mutator;

use super::locks::{MutexGuard, OnceLock, RwLockReadGuard, RwLockWriteGuard};
use super::runtime::CurrentThread;
use crate::generic::condvar::Condvar;
use crate::generic::{self, endlessly};
use crate::waiting::Access;

type Mutex<T> = generic::Mutex<CurrentThread, T>;
type RwLock<T> = generic::RwLock<CurrentThread, T>;

/// Locking for a [`Mutator`]. Each method is a safepoint, and so borrows it mutably. A guard does
/// not go on borrowing it. A lock may be this crate's, or `lock_api`'s over one of its raw locks.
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
        guard.unwrap_or_else(|| lent(self, || endlessly(|timeout| mutex.try_lock_for(timeout))))
    }

    #[inline]
    fn read<'a, T: ?Sized>(&mut self, lock: &'a RwLock<T>) -> RwLockReadGuard<'a, T> {
        // SAFETY: as in `lock`.
        let guard = unsafe {
            lock.raw().try_lock_in_turn(Access::Read).then(|| lock.make_read_guard_unchecked())
        };
        guard.unwrap_or_else(|| lent(self, || endlessly(|timeout| lock.try_read_for(timeout))))
    }

    #[inline]
    fn write<'a, T: ?Sized>(&mut self, lock: &'a RwLock<T>) -> RwLockWriteGuard<'a, T> {
        // SAFETY: as in `lock`.
        let guard = unsafe {
            lock.raw().try_lock_in_turn(Access::Write).then(|| lock.make_write_guard_unchecked())
        };
        guard.unwrap_or_else(|| lent(self, || endlessly(|timeout| lock.try_write_for(timeout))))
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
