//! A count of references, as `Arc` has, for an allocation that is laid out by hand.
//!
//! The models of the protocol leave it out, or each clone of a handle would multiply their schedules. It has a
//! model of its own, which compiles this file over loom's atomic.

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use super::CountWord;

pub(crate) struct Count(CountWord);

impl Count {
    pub(crate) fn one() -> Self {
        Self(CountWord::new(1))
    }

    #[inline]
    pub(crate) fn retain(&self) {
        // Relaxed: a new reference comes from one that is alive.
        if self.0.fetch_add(1, Relaxed) > i32::MAX as u32 {
            std::process::abort();
        }
    }

    /// Says whether that was the last reference.
    ///
    /// # Safety
    ///
    /// The caller gives up one reference, which keeps `count` alive until the subtraction.
    #[inline]
    pub(crate) unsafe fn release(count: *const Self) -> bool {
        // SAFETY: the caller's promise.
        let word = unsafe { &(*count).0 };
        // Release pairs with the load: every use comes before the free. A fence would do, but
        // ThreadSanitizer does not understand those.
        word.fetch_sub(1, Release) == 1 && word.load(Acquire) == 0
    }
}
