//! `_umtx_op(2)`.

use std::ptr::{self, null_mut};
use std::sync::atomic::AtomicU32;
use std::time::Duration;

pub(crate) fn wait(word: &AtomicU32, expected: u32, timeout: Option<Duration>) {
    let timeout = timeout.map(|it| libc::_umtx_time {
        _timeout: libc::timespec { tv_sec: it.as_secs() as _, tv_nsec: it.subsec_nanos() as _ },
        _flags: 0,
        _clockid: libc::CLOCK_MONOTONIC as u32,
    });
    // The timeout's size is passed as if it were an address.
    let size = ptr::without_provenance_mut(timeout.as_ref().map_or(0, size_of_val));
    let timeout = timeout.as_ref().map_or(null_mut(), |it| ptr::from_ref(it).cast_mut().cast());
    let operation = libc::UMTX_OP_WAIT_UINT_PRIVATE;
    // SAFETY: the word and the timeout outlive the call.
    unsafe { libc::_umtx_op(word.as_ptr().cast(), operation, expected as _, size, timeout) };
}

pub(crate) fn wake(address: *const u32, count: i32) {
    let (address, operation) = (address.cast_mut().cast(), libc::UMTX_OP_WAKE_PRIVATE);
    // SAFETY: for a private wake-up, the kernel uses the address only as a key.
    unsafe { libc::_umtx_op(address, operation, count as _, null_mut(), null_mut()) };
}
