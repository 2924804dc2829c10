//! The primitives that ship.

pub(crate) use std::sync::atomic::{AtomicU32, fence};
pub(crate) use std::sync::{Condvar, Mutex, MutexGuard};
pub(crate) use std::thread;
use std::time::{Duration, Instant};

use parking_lot_core::{DEFAULT_PARK_TOKEN, DEFAULT_UNPARK_TOKEN};

/// About as long as a thread on another core takes to answer.
const SPINS: u32 = 16;
/// With more threads than cores, the awaited thread needs this core.
const YIELDS: u32 = 16;

/// Leaves a shared word alone for about as long as the shortest stop. To look at it sooner would
/// only take its cache line from the requester, who is about to write it.
pub(crate) fn stand_back() {
    (0..SPINS).for_each(|_| std::hint::spin_loop());
}

/// When to give up waiting.
#[derive(Clone, Copy)]
pub(crate) struct Deadline(Option<Instant>);

impl Deadline {
    pub(crate) const NEVER: Self = Self(None);

    pub(crate) fn after(timeout: Duration) -> Self {
        Self(Instant::now().checked_add(timeout))
    }

    pub(crate) fn remaining(self) -> Option<Duration> {
        self.0.map(|end| end.saturating_duration_since(Instant::now()))
    }

    pub(crate) fn has_passed(self) -> bool {
        self.remaining() == Some(Duration::ZERO)
    }
}

/// A place to wait for a condition on atomics. It has a size so that its address is its own.
#[derive(Default)]
pub(crate) struct Signal {
    _address: u8,
}

impl Signal {
    /// Spins, yields, then sleeps until `ready`, and says whether that came before the deadline.
    ///
    /// `may_sleep` has the last word before each sleep, and no [`Self::notify`] can come between
    /// the two. If it returns true, whoever makes `ready` true must notify afterwards.
    pub(crate) fn wait_until(
        &self,
        deadline: Deadline,
        ready: impl Fn() -> bool,
        may_sleep: impl Fn() -> bool,
    ) -> bool {
        for _ in 0..SPINS {
            if ready() {
                return true;
            }
            std::hint::spin_loop();
        }
        let mut yields = 0;
        while !ready() {
            if deadline.has_passed() {
                return false;
            }
            if yields < YIELDS {
                yields += 1;
                thread::yield_now();
                continue;
            }
            // SAFETY: the key is an address that we own. Every `may_sleep` in this crate only uses
            // atomics, so no callback panics or calls into `parking_lot_core`.
            unsafe {
                let (key, token) = (self.key(), DEFAULT_PARK_TOKEN);
                parking_lot_core::park(key, &may_sleep, || {}, |_, _| {}, token, deadline.0);
            }
        }
        true
    }

    pub(crate) fn notify(&self) {
        // SAFETY: the key is an address that we own.
        unsafe { parking_lot_core::unpark_all(self.key(), DEFAULT_UNPARK_TOKEN) };
    }

    fn key(&self) -> usize {
        std::ptr::from_ref(self).addr()
    }
}
