//! Guards that undo a change to a [`Thread`], on unwinding too.

use std::fmt;
use std::ops::Deref;

use crate::local::Level;
use crate::owner::{Owner, Region};
use crate::remote::Mode;
use crate::thread::Thread;

impl<T> Thread<T> {
    /// Makes the thread cooperative until the guard is dropped. See [`Self::set_mode`].
    #[inline]
    #[track_caller]
    pub fn cooperative(&self) -> ModeGuard<'_, T> {
        ModeGuard::new(self)
    }

    /// Runs `f` in preemptive mode, so that it may block without holding up a stop.
    ///
    /// Calls nest. The previous mode comes back when `f` returns or unwinds, which for a
    /// cooperative caller is a safepoint. See [`Self::set_mode`].
    #[inline]
    #[track_caller]
    pub fn blocking<R>(&self, f: impl FnOnce() -> R) -> R {
        self.owner().blocking(f)
    }

    /// Opens a no-suspend region until the guard is dropped. See [`Self::enter_no_suspend`].
    #[inline]
    pub fn no_suspend(&self) -> NoSuspendGuard<'_, T> {
        NoSuspendGuard { thread: self, _region: self.owner().region() }
    }
}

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
    fn new(thread: &'a Thread<T>) -> Self {
        let me = thread.owner();
        Self { thread, me, place: me.open_guard(Mode::Cooperative) }
    }

    /// [`Thread::poll`]. The guard knows where the poll word is, so a loop can keep that address
    /// in a register even where the compiler cannot tell that the handle stays the same.
    #[inline]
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

impl<T> fmt::Debug for NoSuspendGuard<'_, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("NoSuspendGuard").field("thread", self.thread).finish()
    }
}
