//! The primitives that ship.

use std::sync::PoisonError;
use std::sync::atomic::AtomicUsize;
pub(crate) use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicU8, AtomicU32, fence};
pub(crate) use std::sync::{Mutex, MutexGuard};
pub(crate) use std::thread::yield_now;
pub(crate) use std::thread_local as const_thread_local;
use std::time::Duration;

use suspend_point_sleep::Watch;

/// A stop goes through this many threads in less time than it takes to unlock and lock again.
pub(crate) const FEW_THREADS: usize = 8;

/// Writers wait while a world has more batches of garbage than this.
pub(crate) const MOST_BATCHES: usize = 1 << 10;

/// How long a stop waits for executors to poll the tasks that the last one woke.
pub(crate) const EXECUTOR_GRACE: Duration = Duration::from_millis(1);

/// About as long as the shortest stop.
const SHORTEST_STOP: u32 = 12;
/// About as long as a running thread takes to answer.
const SPINS: u32 = 64;
const YIELDS: u32 = 12;

/// Leaves a shared word alone for about as long as the shortest stop. To look at it sooner would
/// only take its cache line from the requester, who is about to write it.
pub(crate) fn stand_back() {
    (0..SHORTEST_STOP).for_each(|_| std::hint::spin_loop());
}

/// Spins briefly, and says whether `ready` came true.
#[inline]
pub(crate) fn spin_until(ready: impl Fn() -> bool) -> bool {
    (0..SPINS).any(|_| {
        std::hint::spin_loop();
        ready()
    })
}

/// Gives up the core a few times, and says whether `ready` came true.
///
/// That is cheaper than a sleep and a wake-up if the core goes to a thread that is about to park.
/// If it goes to any other, a whole time slice is lost.
pub(crate) fn yield_until(ready: impl Fn() -> bool) -> bool {
    (0..YIELDS).any(|_| {
        std::thread::yield_now();
        ready()
    })
}

/// Stays awake for about as long as a wake-up takes, if that has paid this thread of late, and says
/// whether `ready` came true.
pub(crate) fn watch_until(ready: impl Fn() -> bool) -> bool {
    thread_local!(static WATCH: Watch = Watch::default());
    WATCH.with(|watch| watch.until(&ready));
    ready()
}

/// Ignores poison: no critical section in this crate panics with its data half changed.
#[inline]
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    /// The sections are far shorter than a cache line takes to move, so a loser stays away for a
    /// while and lets the winner run several.
    #[cold]
    fn lock_slow<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
        let attempt = |round: u32| {
            (0..8 << round).for_each(|_| std::hint::spin_loop());
            mutex.try_lock().ok()
        };
        (0..6)
            .find_map(attempt)
            .unwrap_or_else(|| mutex.lock().unwrap_or_else(PoisonError::into_inner))
    }
    mutex.try_lock().ok().unwrap_or_else(|| lock_slow(mutex))
}

/// Lends two words that all worlds share.
#[inline]
pub(crate) fn per_process<R>(f: impl FnOnce(&[AtomicUsize; 2]) -> R) -> R {
    static WORDS: [AtomicUsize; 2] = [const { AtomicUsize::new(0) }; 2];
    f(&WORDS)
}
