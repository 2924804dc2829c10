//! The futex that ships.

use std::ptr::NonNull;
use std::sync::atomic::AtomicU32;
use std::time::Duration;

use crate::deadline::Deadline;
use crate::system;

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
    /// Makes one whose word is zero.
    #[inline]
    pub const fn new() -> Self {
        Self { word: AtomicU32::new(0) }
    }

    /// Sleeps if the word is `expected`, until a wake-up or the deadline. It may return early.
    pub fn wait(&self, expected: u32, deadline: &Deadline) {
        match deadline.remaining() {
            Some(Duration::ZERO) => {}
            left => system::wait(&self.word, expected, left.map(|it| it.min(system::LONGEST))),
        }
    }

    /// Wakes at least one sleeper, if there is any.
    pub fn wake_one(&self) {
        system::wake(self.word.as_ptr(), 1);
    }

    /// Wakes every sleeper.
    pub fn wake_all(&self) {
        drop(self.wake_later());
    }

    /// Wakes every sleeper, no later than when the result is dropped. The word may be gone by then,
    /// and whoever sleeps at its address instead returns early.
    #[inline]
    pub fn wake_later(&self) -> Wake {
        Wake(NonNull::from(&self.word).cast())
    }
}

/// A wake-up that has been put off, usually until a lock is released.
#[derive(Debug)]
pub struct Wake(NonNull<u32>);

impl Drop for Wake {
    fn drop(&mut self) {
        system::wake(self.0.as_ptr(), i32::MAX);
    }
}
