//! The primitives that ship.

use std::cell::Cell;
pub(crate) use std::cell::UnsafeCell;
pub(crate) use std::sync::MutexGuard;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
pub(crate) use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicU32, AtomicUsize};
use std::sync::{Mutex, PoisonError};
pub(crate) use std::thread_local;
use std::time::{Duration, Instant};

use suspend_point_sleep::SpinWait;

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

/// Watches for something that another thread may be about to do, for less time than a sleep would cost.
///
/// It yields, so that the other can run on the same core. Beside a busy thread that costs a whole time slice.
/// So after a watch that fails or comes late, the thread goes without for a number of calls, which follows
/// the time lost and doubles with each failure.
pub(crate) fn watch(has_happened: impl Fn() -> bool) {
    const LONGEST: Duration = Duration::from_micros(50);
    const MICROS_PER_REST: u128 = 16;
    const MOST_REST: u128 = 4095;
    thread_local! {
        /// The calls to go without, and how many that was at the last failure, less a part for each success.
        static REST: Cell<(u16, u16)> = const { Cell::new((0, 0)) };
    }
    let (rest, penalty) = REST.get();
    if rest > 0 {
        return REST.set((rest - 1, penalty));
    }
    let (start, mut wait, mut spent) = (Instant::now(), SpinWait::default(), Duration::ZERO);
    while spent <= LONGEST && !has_happened() {
        if !wait.spin() {
            std::thread::yield_now();
        }
        spent = start.elapsed();
    }
    if spent <= LONGEST {
        return REST.set((0, penalty - penalty.div_ceil(16)));
    }
    let rest =
        (spent.as_micros() / MICROS_PER_REST).max(2 * u128::from(penalty)).min(MOST_REST) as u16;
    REST.set((rest, rest));
}

/// A mutex that a forked child finds unlocked, and holding the default value.
pub(crate) struct PerProcess<T> {
    /// | Stamp                       | `mutex`                                    |
    /// | --------------------------- | ------------------------------------------ |
    /// | Twice this process's id     | Is being written by one of its threads.    |
    /// | That, plus one              | Is ready.                                  |
    /// | Anything else               | Is empty, or an ancestor's: write it anew. |
    stamp: AtomicWide,
    mutex: UnsafeCell<Option<Mutex<T>>>,
}

// SAFETY: the cell is written once in each process, before any thread of that process reads it.
unsafe impl<T: Send> Sync for PerProcess<T> {}

impl<T: Default> PerProcess<T> {
    pub(crate) const fn new() -> Self {
        Self { stamp: AtomicWide::new(0), mutex: UnsafeCell::new(None) }
    }

    pub(crate) fn lock(&self) -> MutexGuard<'_, T> {
        let writing = Wide::from(if cfg!(unix) { process::id() } else { 1 }) << 1;
        loop {
            // Acquire pairs with the store below.
            let stamp = self.stamp.load(Acquire);
            if stamp == writing + 1 {
                // SAFETY: this process has written the cell, and will not again.
                let mutex = unsafe { (*self.mutex.get()).as_ref().unwrap_unchecked() };
                // No critical section in this crate panics with its data half changed.
                return mutex.lock().unwrap_or_else(PoisonError::into_inner);
            } else if stamp == writing {
                std::thread::yield_now();
            } else if self.stamp.compare_exchange(stamp, writing, Relaxed, Relaxed).is_ok() {
                // SAFETY: the stamp keeps this process's other threads out. The parent's mutex may
                // be locked, so it is leaked.
                unsafe { self.mutex.get().write(Some(Mutex::default())) };
                self.stamp.store(writing + 1, Release);
            }
        }
    }
}
