//! The pair of fences that orders a store before a load on both sides of the protocol.

#[cfg_attr(all(target_os = "linux", not(loom)), path = "linux.rs")]
#[cfg_attr(not(all(target_os = "linux", not(loom))), path = "unsupported.rs")]
mod os;

use std::io;
use std::sync::atomic::{Ordering::SeqCst, compiler_fence};

use crate::sync::fence;

/// If one thread stores, calls `light` and loads, and another stores, calls `heavy` and loads,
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

    /// The side of a thread that changes its mode. Pairs with `heavy`.
    #[inline]
    pub(crate) fn light(self) {
        compiler_fence(SeqCst);
        if let Self::Portable = self {
            out_of_line();
            fence(SeqCst);
        }
    }

    /// The side of a requester. Pairs with `light`.
    pub(crate) fn heavy(self) {
        match self {
            Self::Portable => fence(SeqCst),
            Self::Asymmetric => os::fence_every_thread().expect("the process-wide barrier failed"),
        }
    }
}

/// Lays its caller's branch out of line. A taken jump hides behind a fence, but would be a large
/// part of a mode change that has none.
#[cold]
#[inline]
pub(crate) fn out_of_line() {}
