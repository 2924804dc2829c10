//! The pair of fences that orders a store before a load on both sides of the protocol.

#[cfg_attr(all(target_os = "linux", not(all(loom, feature = "loom"))), path = "linux.rs")]
#[cfg_attr(
    not(all(target_os = "linux", not(all(loom, feature = "loom")))),
    path = "unsupported.rs"
)]
mod os;

use std::io;
use std::sync::atomic::Ordering::{Release, SeqCst};
use std::sync::atomic::compiler_fence;

use super::imp::{AtomicU8, fence};

/// On x86 every read-modify-write is a full fence, and a second would cost as much again.
const UPDATES_FENCE: bool =
    cfg!(all(any(target_arch = "x86", target_arch = "x86_64"), not(all(loom, feature = "loom"))));

/// If one thread calls `store_and_light` and loads, and another stores, calls `heavy` and loads,
/// then at least one of them sees the other's store.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) enum Barrier {
    #[default]
    Portable,
    /// The requester makes the kernel run a fence on every thread, so they need none of their own.
    Asymmetric,
}

impl Barrier {
    pub(crate) fn asymmetric() -> io::Result<Self> {
        os::register().map(|()| Self::Asymmetric)
    }

    /// The side of a thread that changes its mode: a release store and a fence. Pairs with `heavy`.
    #[inline]
    pub(crate) fn store_and_light(self, place: &AtomicU8, value: u8) {
        match self {
            Self::Portable => {
                out_of_line();
                store_and_fence(place, value);
            }
            Self::Asymmetric => place.store(value, Release),
        }
        compiler_fence(SeqCst);
    }

    /// The side of a requester, which has just written each poll word by a read-modify-write, or
    /// has taken a lock since someone else did. Pairs with `store_and_light`.
    #[inline]
    pub(crate) fn heavy(self) {
        match self {
            Self::Portable => fence_after_update(),
            Self::Asymmetric => os::fence_every_thread().expect("the process-wide barrier failed"),
        }
    }
}

/// Lays its caller's branch out of line. A taken jump hides behind a fence, but would be a large
/// part of a mode change that has none.
#[cold]
#[inline]
pub(crate) fn out_of_line() {}

/// A release store, then a sequentially consistent fence.
#[inline]
fn store_and_fence(place: &AtomicU8, value: u8) {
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
fn fence_after_update() {
    if UPDATES_FENCE {
        compiler_fence(SeqCst);
    } else {
        fence(SeqCst);
    }
}
