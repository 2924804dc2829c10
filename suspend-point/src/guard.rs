//! Guards that undo a change to a [`Thread`], on unwinding too.

use std::fmt;
use std::ops::Deref;

use crate::record::Record;
use crate::remote::Mode;
use crate::thread::Thread;

impl<T> Thread<T> {
    /// Makes the thread cooperative until the guard is dropped. See [`Self::set_mode`].
    #[inline]
    #[track_caller]
    pub fn cooperative(&self) -> ModeGuard<'_, T> {
        ModeGuard::new(self, Mode::Cooperative)
    }

    /// Makes the thread preemptive until the guard is dropped. See [`Self::set_mode`].
    #[inline]
    #[track_caller]
    pub fn preemptive(&self) -> ModeGuard<'_, T> {
        ModeGuard::new(self, Mode::Preemptive)
    }

    /// Runs `f` in preemptive mode, so that it may block without holding up a stop.
    ///
    /// Calls nest. The previous mode comes back when `f` returns or unwinds, which for a
    /// cooperative caller is a safepoint. See [`Self::set_mode`].
    #[inline]
    #[track_caller]
    pub fn blocking<R>(&self, f: impl FnOnce() -> R) -> R {
        let _preemptive = self.preemptive();
        f()
    }

    /// Opens a no-suspend region until the guard is dropped. See [`Self::enter_no_suspend`].
    #[inline]
    pub fn no_suspend(&self) -> NoSuspendGuard<'_, T> {
        self.enter_no_suspend();
        NoSuspendGuard { thread: self }
    }
}

/// Restores a thread's previous mode when dropped. It dereferences to the [`Thread`].
#[must_use = "the previous mode comes back when the guard is dropped"]
pub struct ModeGuard<'a, T> {
    thread: &'a Thread<T>,
    record: &'a Record,
    previous: Mode,
}

impl<'a, T> ModeGuard<'a, T> {
    #[inline]
    #[track_caller]
    fn new(thread: &'a Thread<T>, mode: Mode) -> Self {
        Self { thread, record: thread.record(), previous: thread.set_mode(mode) }
    }

    /// [`Thread::poll`]. The guard knows where the poll word is, so a loop can keep that address
    /// in a register instead of loading it from the handle.
    #[inline]
    pub fn poll(&self) -> u32 {
        if self.record.peek() == 0 { 0 } else { self.thread.poll_slow() }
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
        // With a constant in each arm, the usual case compiles to a straight line.
        match self.previous {
            Mode::Cooperative => self.thread.set_mode(Mode::Cooperative),
            Mode::Preemptive => self.thread.set_mode(Mode::Preemptive),
        };
    }
}

impl<T> fmt::Debug for ModeGuard<'_, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ModeGuard")
            .field("thread", self.thread)
            .field("previous", &self.previous)
            .finish()
    }
}

/// Leaves a no-suspend region when dropped.
#[must_use = "the region ends when the guard is dropped"]
pub struct NoSuspendGuard<'a, T> {
    thread: &'a Thread<T>,
}

impl<T> Drop for NoSuspendGuard<'_, T> {
    #[inline]
    fn drop(&mut self) {
        self.thread.leave_no_suspend();
    }
}

impl<T> fmt::Debug for NoSuspendGuard<'_, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("NoSuspendGuard").field("thread", self.thread).finish()
    }
}
