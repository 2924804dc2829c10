//! The fences that order a store before a load on both sides of the protocol.
//!
//! If one thread stores, fences and loads, and another does the reverse, then at least one of them sees
//! the other's store. The first may use the [`Light`] fence, which costs nothing, if the second uses the
//! [`heavy`] one, which has the system run a fence on every thread.

#[cfg_attr(all(loom, feature = "loom"), path = "model.rs")]
#[cfg_attr(
    all(target_os = "linux", not(miri), not(all(loom, feature = "loom"))),
    path = "linux.rs"
)]
#[cfg_attr(all(windows, not(miri), not(all(loom, feature = "loom"))), path = "windows.rs")]
#[cfg_attr(
    all(any(miri, not(any(target_os = "linux", windows))), not(all(loom, feature = "loom"))),
    path = "unsupported.rs"
)]
mod os;

use std::sync::atomic::Ordering::{Relaxed, Release, SeqCst};
use std::sync::atomic::{AtomicBool, compiler_fence};

#[cfg(all(loom, feature = "loom"))]
pub(crate) use os::Light;
pub(crate) use os::prepare;

use super::imp::{self, AtomicU8};

/// On x86 every read-modify-write is a full fence, and a second would cost as much again.
const UPDATES_FENCE: bool =
    cfg!(all(any(target_arch = "x86", target_arch = "x86_64"), not(all(loom, feature = "loom"))));

/// One thread's light fence.
#[cfg(not(all(loom, feature = "loom")))]
#[derive(Default)]
pub(crate) struct Light(());

#[cfg(not(all(loom, feature = "loom")))]
impl Light {
    /// Pairs with [`heavy`].
    #[inline(always)]
    pub(crate) fn fence(&self) {
        fence_compiler();
    }
}

/// Prepares at the first call, if that is quick. It takes 10 ms once the process has a second thread, and the
/// first thread to go light would stand still for that long.
pub(crate) fn prepare_early() {
    // Relaxed: it only saves work.
    static HAS_TRIED: AtomicBool = AtomicBool::new(false);
    if !HAS_TRIED.load(Relaxed) {
        HAS_TRIED.store(true, Relaxed);
        _ = super::is_only_thread() && prepare();
    }
}

/// Pairs with the light fences of `threads`, which have found that the system is [prepared](prepare). It
/// begins and ends with a [`fence`] of the caller's own.
pub(crate) fn heavy<'a>(threads: impl Iterator<Item = &'a Light>) {
    fence();
    if let Err(error) = os::fence_every_thread(threads) {
        panic!(
            "the system refused `membarrier` after it had allowed it ({error}): permit that call in \
             the sandbox, or build the world with `fenceless_after(None)`"
        );
    }
    fence();
}

/// A release store, then a sequentially consistent fence.
#[inline]
pub(crate) fn store_and_fence(place: &AtomicU8, value: u8) {
    if UPDATES_FENCE {
        // The compiler makes this an exchange.
        place.store(value, SeqCst);
    } else {
        place.store(value, Release);
        fence();
    }
}

/// A sequentially consistent fence.
#[inline]
pub(crate) fn fence() {
    imp::fence(SeqCst);
}

/// The same, for a caller whose last store was a read-modify-write, or who
/// has taken a lock since someone else made one.
#[inline]
pub(crate) fn fence_after_update() {
    if UPDATES_FENCE {
        fence_compiler();
    } else {
        fence();
    }
}

#[inline(always)]
fn fence_compiler() {
    compiler_fence(SeqCst);
}

/// Lays its caller's branch out of line. A taken jump hides behind a fence, but would be a large
/// part of a mode change that has none.
#[cold]
#[inline]
pub(crate) fn out_of_line() {}
