//! Atomics, locks, sleeping and the clock: the real ones, or loom's. Everything above this module
//! is the same code in both builds.

#[cfg_attr(all(target_os = "linux", not(all(loom, feature = "loom"))), path = "futex.rs")]
#[cfg_attr(not(all(target_os = "linux", not(all(loom, feature = "loom")))), path = "condvar.rs")]
mod futex;
#[cfg_attr(all(loom, feature = "loom"), path = "model.rs")]
#[cfg_attr(not(all(loom, feature = "loom")), path = "real.rs")]
mod imp;

use std::sync::atomic::Ordering::{AcqRel, Relaxed, Release, SeqCst};
use std::sync::atomic::compiler_fence;

pub(crate) use futex::{Futex, Wake};
use imp::fence;
pub(crate) use imp::{
    AtomicBool, AtomicU8, Deadline, FEW_THREADS, Mutex, MutexGuard, const_thread_local, lock,
    parked_anywhere, spin_until, stand_back, yield_until,
};

/// On x86 every read-modify-write is a full fence, and a second would cost as much again.
const UPDATES_FENCE: bool =
    cfg!(all(any(target_arch = "x86", target_arch = "x86_64"), not(all(loom, feature = "loom"))));

/// A release store, then a sequentially consistent fence.
#[inline]
pub(crate) fn store_and_fence(place: &AtomicU8, value: u8) {
    if UPDATES_FENCE {
        // The compiler makes this an exchange.
        place.store(value, SeqCst);
    } else {
        place.store(value, Release);
        fence(SeqCst);
    }
}

/// A sequentially consistent fence, for a caller whose last store was a read-modify-write.
#[inline]
pub(crate) fn fence_after_update() {
    if UPDATES_FENCE {
        compiler_fence(SeqCst);
    } else {
        fence(SeqCst);
    }
}

/// Where any number of threads wait for a condition that is kept elsewhere.
///
/// A waiter [listens](Self::listen), tests the condition, and then [sleeps](Self::sleep). Whoever
/// makes the condition true [rings](Self::ring) afterwards.
pub(crate) struct Bell(Futex);

/// The low bit of a bell. The others count rings.
const LISTENERS: u32 = 1;

/// A bell as it was before the condition was tested.
#[derive(Clone, Copy)]
pub(crate) struct Listening(u32);

impl Bell {
    pub(crate) fn new() -> Self {
        Self(Futex::new())
    }

    pub(crate) fn listen(&self) -> Listening {
        // Acquire pairs with `ring`: either we see the condition, or the ringer sees us. Release
        // pairs with it too, for a ringer that goes on to a second bell.
        Listening(self.0.word.fetch_or(LISTENERS, AcqRel) | LISTENERS)
    }

    /// Returns at the deadline, once the bell has rung, or for no reason.
    pub(crate) fn sleep(&self, listening: Listening, deadline: Deadline) {
        self.0.wait(listening.0, deadline);
    }

    /// Says whether anyone was listening.
    #[inline]
    pub(crate) fn ring(&self) -> bool {
        // AcqRel pairs with `listen`.
        let is_heard = self.0.word.fetch_add(2, AcqRel) & LISTENERS != 0;
        if is_heard {
            self.0.word.fetch_and(!LISTENERS, Relaxed);
            self.0.wake_all();
        }
        is_heard
    }

    /// # Safety
    ///
    /// As [`Futex::reset`].
    #[cfg(unix)]
    pub(crate) unsafe fn reset(&self) {
        // SAFETY: the caller's promise.
        unsafe { self.0.reset() }
    }
}
