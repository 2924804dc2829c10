//! The cell that is written once.

use std::convert::Infallible;
use std::fmt;
use std::panic::{Location, RefUnwindSafe, UnwindSafe};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use lock_api::MutexGuard;

use super::condvar::Condvar;
use super::mutex::{Mutex, RawMutex};
use super::runtime::Runtime;
use crate::sync::{const_unless_loom, os_thread};
use crate::waiting::{Access, Site};

/// As [`std::sync::OnceLock`], but a thread that waits for the value counts as stopped in the
/// runtime `R`. So an initializer may poll, block and collect.
///
/// Whatever may wait is a safepoint, and [`get`](Self::get) is not. If an initializer fails or
/// panics, the next caller runs its own. One that needs its own cell panics. A collector that needs a
/// cell whose initializer it has parked reports its wait, as for a [`Mutex`].
pub struct OnceLock<R, T> {
    /// Written only with `turn` held, so it never blocks.
    value: std::sync::OnceLock<T>,
    turn: Mutex<R, ()>,
    /// The OS thread that has the `Vacancy`, or zero. Relaxed: a thread only looks for itself.
    initializer: AtomicUsize,
    filled: Condvar,
}

/// The right to fill a cell that is empty.
pub(crate) struct Vacancy<'a, R: Runtime, T> {
    cell: &'a OnceLock<R, T>,
    _turn: MutexGuard<'a, RawMutex<R>, ()>,
}

impl<'a, R: Runtime, T> Vacancy<'a, R, T> {
    pub(crate) fn fill(self, value: T) -> &'a T {
        let value = self.cell.value.get_or_init(|| value);
        self.cell.filled.notify_all();
        value
    }
}

impl<R: Runtime, T> Drop for Vacancy<'_, R, T> {
    fn drop(&mut self) {
        self.cell.initializer.store(0, Relaxed);
    }
}

impl<R: Runtime, T> OnceLock<R, T> {
    const_unless_loom! {
        /// Makes an empty cell.
        pub fn new() -> Self {
            Self {
                value: std::sync::OnceLock::new(),
                turn: Mutex::new(()),
                initializer: AtomicUsize::new(0),
                filled: Condvar::new(),
            }
        }
    }

    /// The value, if there is one yet. It is one load, and never waits.
    #[inline]
    pub fn get(&self) -> Option<&T> {
        self.value.get()
    }

    /// The value, if there is one, to change.
    #[inline]
    pub fn get_mut(&mut self) -> Option<&mut T> {
        self.value.get_mut()
    }

    /// The value, from `init` if the cell is empty. Waits while another thread's initializer runs.
    #[inline]
    #[track_caller]
    pub fn get_or_init(&self, init: impl FnOnce() -> T) -> &T {
        let Ok(value) = self.get_or_try_init(|| Ok::<_, Infallible>(init()));
        value
    }

    /// As [`get_or_init`](Self::get_or_init), for an initializer that can fail.
    ///
    /// # Errors
    ///
    /// That of `init`, which leaves the cell empty.
    #[inline]
    #[track_caller]
    pub fn get_or_try_init<E>(&self, init: impl FnOnce() -> Result<T, E>) -> Result<&T, E> {
        if let Some(value) = self.get() {
            return Ok(value);
        }
        self.expect_other_initializer();
        match self.value_or_vacancy(Location::caller()) {
            Ok(value) => Ok(value),
            Err(vacancy) => Ok(vacancy.fill(init()?)),
        }
    }

    #[cold]
    #[track_caller]
    pub(crate) fn expect_other_initializer(&self) {
        assert!(
            self.initializer.load(Relaxed) != os_thread::own(),
            "a `OnceLock` is needed by its own initializer, or by a stop or callback inside that: \
             use `get` there, or fill the cell beforehand"
        );
    }

    #[cold]
    pub(crate) fn value_or_vacancy(&self, site: Site) -> Result<&T, Vacancy<'_, R, T>> {
        let turn = self.take_turn(site);
        self.get().ok_or_else(|| {
            self.initializer.store(os_thread::own(), Relaxed);
            Vacancy { cell: self, _turn: turn }
        })
    }

    fn take_turn(&self, site: Site) -> MutexGuard<'_, RawMutex<R>, ()> {
        // SAFETY: the raw lock is only taken, and the guard is made once it has been.
        unsafe {
            self.turn.raw().word().lock_as(Access::Write, &R::caller(site));
            self.turn.make_guard_unchecked()
        }
    }

    /// Fills the cell. Waits while another thread's initializer runs.
    ///
    /// # Errors
    ///
    /// `value`, if the cell is full.
    #[track_caller]
    pub fn set(&self, value: T) -> Result<(), T> {
        let mut value = Some(value);
        self.get_or_init(|| value.take().expect("an initializer runs once"));
        value.map_or(Ok(()), Err)
    }

    /// Waits until another thread has filled the cell.
    #[track_caller]
    pub fn wait(&self) -> &T {
        loop {
            if let Some(value) = self.get() {
                return value;
            }
            self.expect_other_initializer();
            let mut turn = self.take_turn(Location::caller());
            if self.get().is_none() {
                self.filled.wait_for_notice(Location::caller(), &mut turn);
            }
        }
    }

    /// Empties the cell, and returns what it held.
    pub fn take(&mut self) -> Option<T> {
        self.value.take()
    }

    /// Consumes the cell, and returns what it held.
    pub fn into_inner(self) -> Option<T> {
        self.value.into_inner()
    }

    /// Abandons an initializer whose thread a fork has lost, so that the child can run its own.
    ///
    /// # Safety
    ///
    /// No thread of this process is initializing the cell or waiting for it.
    pub unsafe fn reset_after_fork(&self) {
        self.initializer.store(0, Relaxed);
        // SAFETY: so none holds the mutex, which guards no data.
        unsafe { self.turn.raw().reset_after_fork() }
    }
}

// A panic in an initializer leaves the cell empty.
impl<R, T: RefUnwindSafe + UnwindSafe> RefUnwindSafe for OnceLock<R, T> {}

impl<R: Runtime, T> Default for OnceLock<R, T> {
    fn default() -> Self {
        Self::new()
    }
}

impl<R: Runtime, T> From<T> for OnceLock<R, T> {
    fn from(value: T) -> Self {
        Self { value: value.into(), ..Self::new() }
    }
}

impl<R: Runtime, T: Clone> Clone for OnceLock<R, T> {
    fn clone(&self) -> Self {
        Self { value: self.value.clone(), ..Self::new() }
    }
}

impl<R, T: PartialEq> PartialEq for OnceLock<R, T> {
    fn eq(&self, other: &Self) -> bool {
        self.value == other.value
    }
}

impl<R, T: Eq> Eq for OnceLock<R, T> {}

impl<R, T: fmt::Debug> fmt::Debug for OnceLock<R, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.value.fmt(f)
    }
}
