//! The word of a `BackpatchLock`, which names its holder.

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use super::thread::{Holder, ThreadId};
use crate::sync::{AtomicUsize, AtomicWide, Wide, const_unless_loom, os_thread};
use crate::waiting::queue::key_of;
use crate::waiting::{self, LockWord, WRITER};

const QUEUED: Wide = waiting::QUEUED as Wide;

pub(crate) struct RawLock {
    /// | Word              | Meaning                                                   |
    /// | ----------------- | --------------------------------------------------------- |
    /// | zero              | Free.                                                     |
    /// | an id             | Held by that thread.                                      |
    /// | an id, `QUEUED`   | The same, and the unlock settles the queue.               |
    /// | `QUEUED`          | Free, but only for a waiter that is chosen, or may pass.  |
    ///
    /// Every change is a read-modify-write.
    word: AtomicWide,
    /// The holder's OS thread, or zero. The holder writes it just inside the lock, at both ends.
    ///
    /// Relaxed: it is believed only of the reader's own thread, or of one that has since been seen
    /// waiting, under the lock of a queue, or of one that a fork has left behind.
    os_thread: AtomicUsize,
    /// The holder's runtime, once `os_thread` is set. Relaxed, for the same reasons.
    runtime: AtomicUsize,
}

impl RawLock {
    const_unless_loom! {
        pub(crate) fn new() -> Self {
            Self { word: AtomicWide::new(0), os_thread: AtomicUsize::new(0), runtime: AtomicUsize::new(0) }
        }
    }

    #[inline]
    pub(crate) fn holder(&self) -> Option<ThreadId> {
        // Relaxed: the answer gives no access to the data.
        ThreadId::from_bits(self.word.load(Relaxed) & !QUEUED)
    }

    pub(crate) fn os_thread(&self) -> usize {
        self.os_thread.load(Relaxed)
    }

    pub(crate) fn runtime(&self) -> usize {
        self.runtime.load(Relaxed)
    }

    /// Takes the lock if it is free. Unless it `may_pass`, not ahead of a queue.
    #[inline]
    pub(crate) fn take(&self, thread: Holder, may_pass: bool) -> bool {
        // Acquire: pairs with `unlock`.
        let take =
            |free| self.word.compare_exchange(free, free | thread.id.to_bits(), Acquire, Relaxed);
        let is_taken = match take(0) {
            Ok(_) => true,
            Err(word) => may_pass && word == QUEUED && take(QUEUED).is_ok(),
        };
        if is_taken {
            if self.runtime() != thread.runtime {
                self.runtime.store(thread.runtime, Relaxed);
            }
            self.os_thread.store(os_thread::own(), Relaxed);
        }
        is_taken
    }

    /// Only the holder may call this, with the id that it took the lock under.
    #[inline]
    pub(crate) fn unlock(&self, holder: ThreadId) {
        self.os_thread.store(0, Relaxed);
        // Release: pairs with `take`.
        if self.word.fetch_sub(holder.to_bits(), Release) & QUEUED != 0 {
            waiting::released(key_of(self));
        }
    }
}

fn as_state(word: Wide) -> u32 {
    (word & QUEUED) as u32 | if word & !QUEUED == 0 { 0 } else { WRITER }
}

impl LockWord for RawLock {
    fn state(&self) -> u32 {
        as_state(self.word.load(Relaxed))
    }

    fn mark(&self) -> u32 {
        as_state(self.word.fetch_or(QUEUED, Relaxed))
    }

    fn unmark(&self) {
        self.word.fetch_and(!QUEUED, Relaxed);
    }
}
