//! What the locks ask of a runtime.

use std::fmt;
use std::marker::PhantomData;
use std::time::Duration;

use crate::waiting::{Caller, Risk, Site, print_report};

/// A runtime's way to stop threads, as the calling thread sees it.
///
/// It is used only by an acquire that has to wait, and by a condition wait. Any thread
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
    /// Such a caller does not stand back for a waiter, which may be asleep behind a parked reader. If
    /// it waits for 5 s with no timeout, it says so on standard error. A waiter asks again at intervals.
    ///
    /// If in doubt say `false`. A reader then passes a writer only once the readers ahead of that
    /// have stopped leaving, which takes half a second to tell.
    fn may_keep_others_parked() -> bool;

    /// Panics if the caller must not pass a safepoint here. Every wait on a [`Condvar`](crate::Condvar)
    /// calls it, even one whose condition already holds. No acquire does: in such a place
    /// [`wait_preemptively`](Self::wait_preemptively) should just call `wait`.
    #[inline]
    #[track_caller]
    fn assert_safepoint_allowed() {}

    /// All that a waiter asks. This crate's own runtime has more to say than the methods above.
    #[doc(hidden)]
    fn caller(site: Site) -> impl Caller {
        Static::<Self>(site, PhantomData)
    }
}

/// The calling thread of `R`.
struct Static<R: ?Sized>(Site, PhantomData<R>);

impl<R: Runtime + ?Sized> Caller for Static<R> {
    fn wait_preemptively(&self, wait: &mut dyn FnMut()) {
        R::wait_preemptively(wait);
    }

    fn before_parking(&self, hook: &dyn Fn(), f: &mut dyn FnMut()) {
        R::before_parking(hook, f);
    }

    fn risk(&self) -> Option<Risk> {
        R::may_keep_others_parked().then_some(Risk::Stop)
    }

    fn report(&self, waited: Duration, what: fmt::Arguments<'_>) -> bool {
        print_report(waited, self.0, what)
    }
}
