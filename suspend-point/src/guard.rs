//! Guards that undo a change to a [`Thread`], on unwinding too.

use std::fmt;
use std::mem::ManuallyDrop;
use std::ops::Deref;

use crate::barrier::Barrier;
use crate::remote::{Inner, Mode};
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
        let preemptive = self.preemptive();
        let result = f();
        // The same as a drop, which the compiler would not always inline.
        ManuallyDrop::new(preemptive).restore();
        result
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
    inner: &'a Inner,
    barrier: Barrier,
    previous: Mode,
}

impl<'a, T> ModeGuard<'a, T> {
    #[inline]
    #[track_caller]
    fn new(thread: &'a Thread<T>, mode: Mode) -> Self {
        let (inner, barrier) = (thread.inner(), thread.barrier);
        Self { thread, inner, barrier, previous: thread.switch(inner, barrier, mode) }
    }

    #[inline(always)]
    fn restore(&self) {
        // With a constant in each arm, the usual case compiles to a straight line.
        match self.previous {
            Mode::Cooperative => self.thread.switch(self.inner, self.barrier, Mode::Cooperative),
            Mode::Preemptive => self.thread.switch(self.inner, self.barrier, Mode::Preemptive),
        };
    }

    /// [`Thread::poll`]. The guard knows where the poll word is, so a loop can keep that address
    /// in a register even where the compiler cannot tell that the handle stays the same.
    #[inline]
    pub fn poll(&self) -> u32 {
        if self.inner.record.peek() == 0 { 0 } else { self.thread.poll_slow() }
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
        self.restore();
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
