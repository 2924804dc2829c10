//! Guards that undo a change to a [`Thread`], on unwinding too.

use std::fmt;
use std::ops::Deref;
use std::panic::Location;

use super::Thread;
use crate::engine::{Owner, Region};
use crate::node::{Level, Mode};

/// Restores a thread's previous mode when dropped. It dereferences to the [`Thread`].
///
/// Guards may be dropped in any order, as assignments and fields drop them. The newest that is
/// still alive decides the mode, and the last to go restores the mode from before them all. One that
/// is forgotten stays alive, until the `blocking` or `run` that it was taken in ends.
#[must_use = "the previous mode comes back when the guard is dropped"]
pub struct ModeGuard<'a, T> {
    thread: &'a Thread<T>,
    me: Owner<'a>,
    place: (Level, Mode),
}

impl<'a, T> ModeGuard<'a, T> {
    #[inline]
    #[track_caller]
    pub(super) fn new(thread: &'a Thread<T>) -> Self {
        let me = thread.owner();
        Self { thread, me, place: me.open_guard(Mode::Cooperative) }
    }

    /// [`Thread::poll`]. The guard knows where the poll word is, so a loop can keep that address
    /// in a register even where the compiler cannot tell that the handle stays the same.
    #[inline]
    #[track_caller]
    pub fn poll(&self) -> u32 {
        self.me.poll()
    }
}

impl<T> Deref for ModeGuard<'_, T> {
    type Target = Thread<T>;

    #[inline]
    fn deref(&self) -> &Thread<T> {
        self.thread
    }
}

impl<T> Drop for ModeGuard<'_, T> {
    #[inline]
    fn drop(&mut self) {
        self.me.close_guard(self.place);
    }
}

impl<T> fmt::Debug for ModeGuard<'_, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ModeGuard")
            .field("thread", self.thread)
            .field("previous", &self.place.1)
            .finish()
    }
}

/// Leaves a no-suspend region when dropped.
#[must_use = "the region ends when the guard is dropped"]
pub struct NoSuspendGuard<'a, T> {
    thread: &'a Thread<T>,
    _region: Region<'a>,
}

impl<'a, T> NoSuspendGuard<'a, T> {
    #[inline]
    #[track_caller]
    pub(super) fn new(thread: &'a Thread<T>) -> Self {
        Self { thread, _region: thread.owner().region(Location::caller()) }
    }
}

impl<T> fmt::Debug for NoSuspendGuard<'_, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("NoSuspendGuard").field("thread", self.thread).finish()
    }
}
