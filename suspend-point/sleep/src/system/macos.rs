//! `__ulock_wait`, which libc++ sleeps on, and which macOS has had since 10.12.
//!
//! `os_sync_wait_on_address` wraps the same call, but only since 14.4, and to look for it would take
//! the dynamic linker's lock. The constants are from xnu's `bsd/sys/ulock.h`.

use std::ffi::{c_int, c_void};
use std::sync::atomic::AtomicU32;
use std::time::Duration;

const UL_COMPARE_AND_WAIT: u32 = 1;
const ULF_WAKE_ALL: u32 = 0x100;
const ULF_NO_ERRNO: u32 = 0x100_0000;

unsafe extern "C" {
    fn __ulock_wait(operation: u32, address: *mut c_void, value: u64, microseconds: u32) -> c_int;
    fn __ulock_wake(operation: u32, address: *mut c_void, value: u64) -> c_int;
}

pub(crate) fn wait(word: &AtomicU32, expected: u32, timeout: Option<Duration>) {
    // Zero means no timeout.
    let microseconds = timeout.map_or(0, |it| it.as_nanos().div_ceil(1000) as u32);
    let operation = UL_COMPARE_AND_WAIT | ULF_NO_ERRNO;
    // SAFETY: the word outlives the call.
    unsafe { __ulock_wait(operation, word.as_ptr().cast(), expected.into(), microseconds) };
}

pub(crate) fn wake(address: *const u32, count: i32) {
    let operation = UL_COMPARE_AND_WAIT | ULF_NO_ERRNO | if count == 1 { 0 } else { ULF_WAKE_ALL };
    // SAFETY: the kernel uses the address only as a key.
    unsafe { __ulock_wake(operation, address.cast_mut().cast(), 0) };
}
