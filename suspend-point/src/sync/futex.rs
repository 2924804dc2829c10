//! Sleeping on a word, by `futex(2)`. Nothing is kept in the process, so a fork leaves no trace of
//! a sleeper.

use std::ptr;
use std::sync::atomic::AtomicU32;

use super::Deadline;

/// A word that threads can sleep on.
#[repr(C)]
pub(crate) struct Futex {
    pub(crate) word: AtomicU32,
}

impl Futex {
    pub(crate) fn new() -> Self {
        Self { word: AtomicU32::new(0) }
    }

    /// Sleeps if the word is `expected`, until a wake-up or the deadline. It may return early.
    pub(crate) fn wait(&self, expected: u32, deadline: &Deadline) {
        let timeout = deadline.remaining().map(|left| {
            // SAFETY: all zeros is a valid `timespec`, whose padding differs between targets.
            let mut timeout: libc::timespec = unsafe { std::mem::zeroed() };
            timeout.tv_sec = left.as_secs().min(i32::MAX as u64) as _;
            timeout.tv_nsec = left.subsec_nanos() as _;
            timeout
        });
        let timeout = timeout.as_ref().map_or(ptr::null(), ptr::from_ref);
        let wait = libc::FUTEX_WAIT | libc::FUTEX_PRIVATE_FLAG;
        // SAFETY: the word and the timeout outlive the call.
        unsafe { libc::syscall(libc::SYS_futex, self.word.as_ptr(), wait, expected, timeout) };
    }

    pub(crate) fn wake_all(&self) {
        drop(self.wake_later());
    }

    /// Wakes every sleeper, no later than when the result is dropped. The word may be gone by then.
    pub(crate) fn wake_later(&self) -> Wake {
        Wake(self.word.as_ptr())
    }
}

/// A wake-up that has been put off until a lock is released.
pub(crate) struct Wake(*const u32);

impl Drop for Wake {
    fn drop(&mut self) {
        let wake = libc::FUTEX_WAKE | libc::FUTEX_PRIVATE_FLAG;
        // SAFETY: for a private futex the kernel uses the address only as a key.
        unsafe { libc::syscall(libc::SYS_futex, self.0, wake, i32::MAX) };
    }
}
