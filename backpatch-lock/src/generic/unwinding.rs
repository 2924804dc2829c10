//! What a runtime's panic does to an acquire.
//!
//! A guard's `unlocked` and a condition wait both take a lock again for a guard that is still alive.
//! If that unwound, the guard would give access to a lock that it does not hold. A raw lock cannot
//! tell `unlocked` from a first acquire, so all that `unlocked` calls must abort. No timed acquire is
//! among them.

/// Ends the process if it is dropped. It is no closure, since that would hide the caller's line.
pub(crate) struct AbortOnUnwind;

impl AbortOnUnwind {
    #[inline]
    pub(crate) fn disarm(self) {
        std::mem::forget(self);
    }
}

impl Drop for AbortOnUnwind {
    fn drop(&mut self) {
        // The first panic has been reported. A second, during unwinding, aborts.
        panic!(
            "the panic above came while a lock was being taken, perhaps for a guard that is still alive, \
             so it cannot unwind: mend its cause, or use a timed acquire such as `try_lock_for`"
        );
    }
}
