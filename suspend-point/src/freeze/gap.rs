//! The time that a thawed thread gets to itself.
//!
//! A signal that is already pending when the handler returns is delivered before the thread runs
//! one instruction. So a freezer holds off until the thread has been out for a moment.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

pub(super) struct Gap {
    origin: Instant,
    /// In nanoseconds since `origin`.
    end: AtomicU64,
}

impl Gap {
    /// Many times as long as leaving the handler takes. With no handler it starts earlier, at the
    /// thaw, so it must cover the thread's waking too.
    pub(super) const LENGTH: Duration =
        Duration::from_micros(if cfg!(target_os = "linux") { 20 } else { 200 });

    pub(super) fn new() -> Self {
        Self { origin: Instant::now(), end: AtomicU64::new(0) }
    }

    /// Reading the clock is async-signal-safe.
    pub(super) fn begin(&self) {
        self.end.store((self.origin.elapsed() + Self::LENGTH).as_nanos() as u64, Relaxed);
    }

    pub(super) fn is_over(&self) -> bool {
        self.origin.elapsed() >= Duration::from_nanos(self.end.load(Relaxed))
    }
}
