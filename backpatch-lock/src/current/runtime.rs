//! The current thread, as the runtime of the generic locks.

use std::cell::Cell;
use std::fmt;
use std::panic::Location;
use std::time::Duration;

use suspend_point::current::{self, Handle, Pause};

use crate::generic::Runtime;
use crate::sync::thread_local;
use crate::waiting::{Caller, Risk, Site, print_report};

thread_local! {
    static IS_REPORTING: Cell<bool> = const { Cell::new(false) };
}

/// The [`Runtime`] that is `suspend-point`'s [current] thread, of whichever world.
///
/// A thread that has no current handle just waits. So a cooperative thread must make its handle
/// current, or its wait holds up every stop, which reports it.
///
/// Where no safepoint is allowed, an acquire waits without one, as an ordinary lock's does. That is in
/// `with_state`, in a state's destructor, and under a `Mutator` but for [`MutatorExt`](super::MutatorExt)
/// and `enter`. A condition wait there panics.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct CurrentThread;

impl Runtime for CurrentThread {
    #[track_caller]
    fn wait_preemptively(wait: &mut dyn FnMut()) {
        Current(Location::caller()).wait_preemptively(wait);
    }

    fn before_parking(hook: &dyn Fn(), f: &mut dyn FnMut()) {
        current::before_parking(hook, f);
    }

    fn may_keep_others_parked() -> bool {
        matches!(current::pause(), Some(Pause::Own | Pause::Stop))
    }

    #[inline]
    fn assert_safepoint_allowed() {
        assert!(
            current::may_pass_safepoint(),
            "waited on a `Condvar` where the thread cannot pass a safepoint: with a `Mutator`, write \
             `me.wait(&condvar, &mut guard)` or wait inside `me.enter`, and never wait in `with_state` \
             or a state's destructor"
        );
    }

    fn caller(site: Site) -> impl Caller {
        Current(site)
    }
}

/// The current thread, or one that has no handle, as it waits at a line of the embedder's.
pub(super) struct Current(pub(super) Site);

impl Current {
    /// Runs `wait` with `handle` preemptive, if that can be.
    pub(super) fn wait_as(&self, handle: Option<Handle<'_>>, wait: &mut dyn FnMut()) {
        match handle.filter(|it| it.may_pass_safepoint()) {
            Some(handle) => handle.blocking_at(self.0, wait),
            None => wait(),
        }
    }
}

impl Caller for Current {
    fn wait_preemptively(&self, wait: &mut dyn FnMut()) {
        current::with_handle(|handle| self.wait_as(handle, wait));
    }

    fn before_parking(&self, hook: &dyn Fn(), f: &mut dyn FnMut()) {
        current::before_parking(hook, f);
    }

    fn on_interrupt(&self, wake: &(dyn Fn() + Sync), sleep: &mut dyn FnMut()) {
        current::on_interrupt(wake, sleep);
    }

    fn risk(&self) -> Option<Risk> {
        match current::pause() {
            Some(Pause::Own) => Some(Risk::OwnPause),
            Some(Pause::Stop) => Some(Risk::Stop),
            _ if !current::may_pass_safepoint() => Some(Risk::NoSafepoint),
            Some(_) => Some(Risk::Hold),
            None => current::is_forked_child().then_some(Risk::Fork),
        }
    }

    fn report(&self, waited: Duration, what: fmt::Arguments<'_>) -> bool {
        struct Reporting;
        impl Drop for Reporting {
            fn drop(&mut self) {
                IS_REPORTING.with(|it| it.set(false));
            }
        }
        if IS_REPORTING.with(|it| it.replace(true)) {
            // The waiter is the `on_late` hook, which would only wait again, a level deeper.
            return print_report(waited, self.0, what);
        }
        let _reporting = Reporting;
        current::report_wait(waited, self.0, what)
    }
}
