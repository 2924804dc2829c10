//! The primitives that ship.

#[path = "per_process.rs"]
mod per_process;

pub(crate) use std::cell::UnsafeCell;
use std::sync::Mutex;
pub(crate) use std::sync::MutexGuard;
pub(crate) use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicU32, AtomicUsize};
use std::thread::yield_now;
pub(crate) use std::thread_local;

pub(crate) use per_process::PerProcess;
use suspend_point_sleep::{SpinWait, Watch};

use super::const_unless_loom;
#[cfg(target_os = "linux")]
use super::process;
#[cfg(not(target_os = "linux"))]
use std::process;

#[cfg(not(target_has_atomic = "64"))]
pub(crate) use {std::sync::atomic::AtomicU32 as AtomicWide, u32 as Wide};
/// The widest atomic integer that the target has, and its value.
#[cfg(target_has_atomic = "64")]
pub(crate) use {std::sync::atomic::AtomicU64 as AtomicWide, u64 as Wide};

pub(crate) const BUCKETS: usize = 256;

/// Declares a table of queues.
macro_rules! table {
    (static $name:ident: $ty:ty;) => {
        static $name: $ty = <$ty>::new();
    };
}
pub(crate) use table;

#[inline]
pub(crate) fn cell_ptr<T: ?Sized>(cell: &UnsafeCell<T>) -> *mut T {
    cell.get()
}

/// The same, only for reading.
#[inline]
fn cell_ref<T>(cell: &UnsafeCell<T>) -> *const T {
    cell.get()
}

/// The delays between a waiter's looks at a lock, before it goes to sleep.
pub(crate) struct Backoff {
    wait: SpinWait,
    delays: u32,
}

impl Backoff {
    /// `SpinWait` spins this many times before it starts to yield.
    const SPINS: u32 = 3;

    pub(crate) fn new() -> Self {
        Self { wait: SpinWait::default(), delays: 0 }
    }

    /// Delays, or returns `false` if it is time to sleep. To yield may cost a whole time slice.
    pub(crate) fn delay(&mut self, may_yield: bool) -> bool {
        self.delays += 1;
        (may_yield || self.delays <= Self::SPINS) && self.wait.spin()
    }

    /// Leaves a cache line to the winner of a race for it, for longer each time.
    ///
    /// `SpinWait::spin_no_yield` comes back too soon: with it, contended reads take twice as long.
    pub(crate) fn lose(&mut self) {
        self.delays = (self.delays + 1).min(8);
        (0..4 << self.delays).for_each(|_| std::hint::spin_loop());
    }
}

/// Watches for a while, by what has come of this thread's earlier watches for a notification.
pub(crate) fn watch(has_happened: impl Fn() -> bool) {
    thread_local!(static WATCH: Watch = Watch::default());
    WATCH.with(|watch| watch.until(has_happened));
}
