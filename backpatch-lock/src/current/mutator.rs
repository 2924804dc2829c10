//! Locking through a `Mutator`.

use std::panic::Location;
use std::time::Duration;

use suspend_point::Mutator;

use super::locks::{Mutex, MutexGuard, OnceLock, RwLock, RwLockReadGuard, RwLockWriteGuard};
use super::runtime::Current;
use crate::generic::condvar::Condvar;
use crate::generic::word::Word;
use crate::sync::Deadline;
use crate::waiting::Access;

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

    /// As [`OnceLock::get_or_init`](crate::generic::OnceLock::get_or_init). The initializer is given the `Mutator`.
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
    #[track_caller]
    fn lock<'a, T: ?Sized>(&mut self, mutex: &'a Mutex<T>) -> MutexGuard<'a, T> {
        // SAFETY: the raw lock is only taken, and the guard is made once it has been.
        unsafe {
            take(self, mutex.raw().word(), Access::Write);
            mutex.make_guard_unchecked()
        }
    }

    #[inline]
    #[track_caller]
    fn read<'a, T: ?Sized>(&mut self, lock: &'a RwLock<T>) -> RwLockReadGuard<'a, T> {
        // SAFETY: as in `lock`.
        unsafe {
            take(self, lock.raw().word(), Access::Read);
            lock.make_read_guard_unchecked()
        }
    }

    #[inline]
    #[track_caller]
    fn write<'a, T: ?Sized>(&mut self, lock: &'a RwLock<T>) -> RwLockWriteGuard<'a, T> {
        // SAFETY: as in `lock`.
        unsafe {
            take(self, lock.raw().word(), Access::Write);
            lock.make_write_guard_unchecked()
        }
    }

    #[track_caller]
    fn wait<T: ?Sized>(&mut self, condvar: &Condvar, guard: &mut MutexGuard<'_, T>) {
        let site = Location::caller();
        self.enter(|_| condvar.wait_at(site, guard, &Deadline::after(Duration::MAX)));
    }

    #[inline]
    #[track_caller]
    fn get_or_init<'a, T>(
        &mut self,
        cell: &'a OnceLock<T>,
        init: impl FnOnce(&mut Self) -> T,
    ) -> &'a T {
        if let Some(value) = cell.get() {
            return value;
        }
        cell.expect_other_initializer();
        let site = Location::caller();
        self.enter(|_| cell.value_or_vacancy(site))
            .unwrap_or_else(|vacancy| vacancy.fill(init(self)))
    }
}

#[inline]
#[track_caller]
fn take<S>(me: &mut Mutator<S>, word: &Word, access: Access) {
    #[cold]
    #[track_caller]
    fn wait<S>(me: &mut Mutator<S>, word: &Word, access: Access) {
        let caller = Current(Location::caller());
        me.enter(|_| word.wait_for(access, &caller, &Deadline::after(Duration::MAX)));
    }
    if !word.take(access, false) {
        wait(me, word, access);
    }
}
