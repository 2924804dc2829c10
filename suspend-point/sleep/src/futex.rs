//! The futex that ships.

use std::ptr::NonNull;
use std::sync::atomic::AtomicU32;
use std::time::Duration;

use crate::deadline::Deadline;
use crate::{Sleepers, system};

/// A word that threads can sleep on.
///
/// It is the word and nothing more, so a fork leaves no trace of a sleeper. Sleeping and waking
/// order no memory: change the word before a wake-up, and read it again after a sleep.
#[derive(Debug, Default)]
#[repr(transparent)]
pub struct Futex {
    /// It starts as zero.
    pub word: AtomicU32,
}

impl Futex {
    /// Sleeps if the word is `expected`, until a wake-up or the deadline. It may return early.
    pub fn wait(&self, expected: u32, deadline: &Deadline) {
        match deadline.remaining() {
            Some(Duration::ZERO) => {}
            left => system::wait(&self.word, expected, left.map(|it| it.min(system::LONGEST))),
        }
    }

    /// Wakes sleepers, no later than when the result is dropped. The word may be gone by then, and whoever
    /// sleeps at its address instead returns early.
    #[inline]
    pub fn wake(&self, sleepers: Sleepers) -> Wake {
        Wake(NonNull::from(&self.word).cast(), sleepers)
    }
}

/// A wake-up that can be put off, usually until a lock is released.
#[derive(Debug)]
pub struct Wake(NonNull<u32>, Sleepers);

impl Drop for Wake {
    fn drop(&mut self) {
        system::wake(self.0.as_ptr(), if self.1 == Sleepers::One { 1 } else { i32::MAX });
    }
}
