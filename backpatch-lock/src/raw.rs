//! The lock word and its sleepers, with no knowledge of a runtime.
//!
//! Waiting and acquiring are separate steps, because the caller changes mode between them and may
//! be parked there for minutes. So nothing is ever entrusted to a waiter: unlock frees the lock
//! instead of handing it over, and wakes every sleeper instead of relying on one to wake the next.

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use crate::sync::{AtomicU64, Instant, SpinWait, WaitQueue, const_unless_loom};
use crate::thread::ThreadId;

const FREE: u64 = 0;
const SLEEPERS: u64 = 1;

pub(crate) struct RawLock {
    /// | Value                | Meaning                                    | Left by          |
    /// | -------------------- | ------------------------------------------ | ---------------- |
    /// | `FREE`               | Nobody holds the lock.                     | any acquire      |
    /// | a holder             | Held, and unlock need wake nobody.         | a waiter, unlock |
    /// | a holder, `SLEEPERS` | Held, and unlock must wake every sleeper.  | unlock           |
    ///
    /// A waiter that times out leaves `SLEEPERS` set, which costs one needless wake-up call.
    word: AtomicU64,
    queue: WaitQueue,
}

impl RawLock {
    const_unless_loom! {
        pub(crate) fn new() -> Self {
            Self { word: AtomicU64::new(FREE), queue: WaitQueue::new() }
        }
    }

    #[inline]
    pub(crate) fn holder(&self) -> Option<ThreadId> {
        // Relaxed: the answer gives no access to the data.
        ThreadId::from_bits(self.word.load(Relaxed) & !SLEEPERS)
    }

    #[inline]
    pub(crate) fn try_lock(&self, thread: ThreadId) -> bool {
        // Acquire: pairs with the swap in `unlock`.
        self.word.compare_exchange(FREE, thread.to_bits(), Acquire, Relaxed).is_ok()
    }

    /// Only the holder may call this.
    #[inline]
    pub(crate) fn unlock(&self) {
        // Release: pairs with the exchange in `try_lock`.
        if self.word.swap(FREE, Release) & SLEEPERS != 0 {
            self.wake_sleepers();
        }
    }

    #[cold]
    fn wake_sleepers(&self) {
        self.queue.wake_all(&self.word);
    }

    /// Waits until the lock has been seen free, an unlock has woken this thread, or `until` has
    /// passed. `spin` is kept between calls, so that a thread that keeps losing goes to sleep.
    pub(crate) fn wait(&self, spin: &mut SpinWait, until: Option<Instant>) {
        // Relaxed throughout: `SLEEPERS` is set and cleared by read-modify-writes of one word, and
        // the queue tests it again under its own lock.
        loop {
            let word = self.word.load(Relaxed);
            if word == FREE {
                return;
            }
            if word & SLEEPERS != 0 {
                break;
            }
            if !spin.spin()
                && self.word.compare_exchange(word, word | SLEEPERS, Relaxed, Relaxed).is_ok()
            {
                break;
            }
        }
        self.queue.sleep_if_set(&self.word, SLEEPERS, until);
        spin.reset();
    }
}
