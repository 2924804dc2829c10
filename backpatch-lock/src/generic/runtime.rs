//! What the locks ask of a runtime.

use std::marker::PhantomData;

use crate::waiting::Caller;

/// A runtime's way to stop threads, as the calling thread sees it.
///
/// It is used only by an acquire that has to wait, apart from a check in debug builds. Any thread
/// may call it, one that the runtime does not know included. It must not itself wait for one of
/// these locks.
///
/// The trait is safe to implement: a mistake can cause a hang, but no lock lets two threads in.
pub trait Runtime {
    /// Calls `wait` once, in preemptive mode, then restores the previous mode.
    ///
    /// `wait` sleeps and touches no managed data, so the thread must count as stopped meanwhile.
    /// It may be parked after `wait` has returned, but not before. It does not hold the awaited lock.
    fn wait_preemptively(wait: &mut dyn FnMut());

    /// Calls `f` once, and calls `hook` at some time before the thread parks in it.
    ///
    /// The hook makes a waiter pass its wake-up on. It is brief, and harmless if the thread does not
    /// park after all. The default calls it every time, which wakes more threads than is needed.
    fn before_parking(hook: &dyn Fn(), f: &mut dyn FnMut()) {
        hook();
        f();
    }

    /// Whether other threads may stay parked until the caller has finished, as they do for a
    /// collector, its helpers and an evaluation.
    ///
    /// Such a caller does not stand back for a waiter, which may be asleep behind a parked reader.
    /// If in doubt say `true`, whose cost is that overlapping readers can keep a writer out. A
    /// waiter that stands back asks again at intervals.
    fn may_keep_others_parked() -> bool;

    /// Panics if the caller must not pass a safepoint here. Every acquire that has to wait calls
    /// it, and in debug builds so does every one that might have.
    #[inline]
    fn assert_safepoint_allowed() {}
}

/// The calling thread of `R`.
pub(crate) struct Static<R>(PhantomData<R>);

impl<R: Runtime> Static<R> {
    #[track_caller]
    pub(crate) fn checked() -> Self {
        R::assert_safepoint_allowed();
        Self(PhantomData)
    }
}

impl<R: Runtime> Caller for Static<R> {
    fn wait_preemptively(&self, wait: &mut dyn FnMut()) {
        R::wait_preemptively(wait);
    }

    fn before_parking(&self, hook: &dyn Fn(), f: &mut dyn FnMut()) {
        R::before_parking(hook, f);
    }

    fn may_keep_others_parked(&self) -> bool {
        R::may_keep_others_parked()
    }
}
