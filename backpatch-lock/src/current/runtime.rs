//! The current thread, as the runtime of the generic locks.

use suspend_point::current;

use crate::generic::Runtime;

/// The [`Runtime`] that is `suspend-point`'s [current] thread, of whichever world.
///
/// A thread that has no current handle just waits. So a cooperative thread must make its handle
/// current, or its wait holds up every stop.
///
/// An acquire that may wait panics inside `with_state`, and under a `Mutator` that is not lent: use
/// [`MutatorExt`](super::MutatorExt) there. A debug build panics even if the lock is free.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct CurrentThread;

impl Runtime for CurrentThread {
    fn wait_preemptively(wait: &mut dyn FnMut()) {
        current::blocking(wait);
    }

    fn before_parking(hook: &dyn Fn(), f: &mut dyn FnMut()) {
        current::before_parking(hook, f);
    }

    fn may_keep_others_parked() -> bool {
        current::pause().is_some()
    }

    #[inline]
    fn assert_safepoint_allowed() {
        assert!(
            current::may_pass_safepoint(),
            "came to a possible safepoint under a `Mutator` or inside `with_state`"
        );
    }
}
