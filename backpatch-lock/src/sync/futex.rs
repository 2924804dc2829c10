//! Sleeping by `futex(2)`, which lets a waker release its mutex before the sleeper wants it.

use std::cell::Cell;
use std::ptr;
use std::sync::atomic::Ordering::Relaxed;

use super::{AtomicU32, Deadline, Instant, MutexGuard, PerProcess};

const AWAKE: u32 = 0;
const ASLEEP: u32 = 1;

/// Where one thread sleeps. It is used under one mutex, which orders every access.
pub(crate) struct Bell(AtomicU32);

impl Bell {
    pub(crate) fn new() -> Self {
        Self(AtomicU32::new(AWAKE))
    }

    /// Unlocks, sleeps until the bell rings or `until` has passed, and locks again. It may return
    /// early.
    pub(crate) fn sleep<'a, T: Default>(
        &self,
        mutex: &'a PerProcess<T>,
        guard: MutexGuard<'a, T>,
        ringer: Ringer,
        until: Deadline,
    ) -> MutexGuard<'a, T> {
        self.0.store(ASLEEP, Relaxed);
        drop((guard, ringer));
        let timeout = until.map(|end| {
            let left = end.saturating_duration_since(Instant::now());
            // SAFETY: all zeros is a valid `timespec`, whose padding differs between targets.
            let mut timeout: libc::timespec = unsafe { std::mem::zeroed() };
            timeout.tv_sec = left.as_secs().min(i32::MAX as u64) as _;
            timeout.tv_nsec = left.subsec_nanos() as _;
            timeout
        });
        let timeout = timeout.as_ref().map_or(ptr::null(), ptr::from_ref);
        let wait = libc::FUTEX_WAIT | libc::FUTEX_PRIVATE_FLAG;
        // SAFETY: the word and the timeout outlive the call.
        unsafe { libc::syscall(libc::SYS_futex, self.0.as_ptr(), wait, ASLEEP, timeout) };
        let guard = mutex.lock();
        self.0.store(AWAKE, Relaxed);
        guard
    }
}

/// Rings bells under their mutex. Their sleepers are woken no later than when it is dropped, which
/// should be after the unlock.
pub(crate) struct Ringer {
    put_off: [Cell<*const u32>; 8],
    count: Cell<usize>,
}

impl Ringer {
    pub(crate) fn new() -> Self {
        Self { put_off: [const { Cell::new(ptr::null()) }; 8], count: Cell::new(0) }
    }

    pub(crate) fn ring(&self, bell: &Bell) {
        if bell.0.load(Relaxed) == ASLEEP {
            bell.0.store(AWAKE, Relaxed);
            match self.put_off.get(self.count.get()) {
                Some(place) => place.set(bell.0.as_ptr()),
                None => wake(bell.0.as_ptr()),
            }
            self.count.set(self.count.get() + 1);
        }
    }
}

impl Drop for Ringer {
    fn drop(&mut self) {
        self.put_off.iter().take(self.count.get()).for_each(|word| wake(word.get()));
    }
}

fn wake(word: *const u32) {
    // SAFETY: the word may be gone, but for a private futex the kernel uses its address only as a key.
    unsafe { libc::syscall(libc::SYS_futex, word, libc::FUTEX_WAKE | libc::FUTEX_PRIVATE_FLAG, 1) };
}
