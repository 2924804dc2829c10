//! What a runtime's panic does to an acquire.
//!
//! A guard's `unlocked` and a condition wait both take a lock again for a guard that is still alive.
//! If that unwound, the guard would give access to a lock that it does not hold. A raw lock cannot
//! tell `unlocked` from a first acquire, so all that `unlocked` calls must abort. No timed acquire is
//! among them.

use std::time::Duration;

/// Runs `acquire`, and ends the process if it panics.
#[inline]
pub(crate) fn abort_on_unwind<O>(acquire: impl FnOnce() -> O) -> O {
    struct Abort;
    impl Drop for Abort {
        fn drop(&mut self) {
            // The first panic has been reported. A second, during unwinding, aborts.
            panic!("cannot unwind from an acquire that a live guard may depend on");
        }
    }
    let abort = Abort;
    let acquired = acquire();
    std::mem::forget(abort);
    acquired
}

/// An untimed acquire that may unwind, made of a timed one.
#[inline]
pub(crate) fn endlessly<G>(try_for: impl FnOnce(Duration) -> Option<G>) -> G {
    try_for(Duration::MAX).expect("the longest timeout is no deadline")
}
