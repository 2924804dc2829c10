//! `futex(2)`.
//!
//! A 32-bit kernel has two such calls, which differ in the width of a timeout's fields. The C
//! library's `timespec` may suit either, so the fields are laid out here.

use std::ffi::{c_int, c_long};
use std::sync::atomic::AtomicU32;
use std::time::Duration;
use std::{io, ptr};

/// x32 and its like have narrow pointers over a 64-bit kernel.
const IS_KERNEL_NARROW: bool = cfg!(all(
    target_pointer_width = "32",
    not(any(target_arch = "x86_64", target_arch = "aarch64"))
));
/// `libc` names it for few targets.
const FUTEX_TIME64: c_long =
    if cfg!(any(target_arch = "mips", target_arch = "mips32r6")) { 4422 } else { 422 };
#[cfg(not(target_arch = "riscv32"))]
const FUTEX: c_long = libc::SYS_futex;
/// It never had the older call.
#[cfg(target_arch = "riscv32")]
const FUTEX: c_long = FUTEX_TIME64;

pub(crate) fn wait(word: &AtomicU32, expected: u32, timeout: Option<Duration>) {
    futex(word.as_ptr(), libc::FUTEX_WAIT, expected, timeout);
}

pub(crate) fn wake(address: *const u32, count: i32) {
    futex(address, libc::FUTEX_WAKE, count as u32, None);
}

/// Makes the call that the C library would, since a seccomp filter may kill for the other.
fn futex(address: *const u32, operation: c_int, value: u32, timeout: Option<Duration>) {
    let operation = operation | libc::FUTEX_PRIVATE_FLAG;
    let call = |number: c_long| {
        let wide = timeout.map(|it| [it.as_secs() as i64, it.subsec_nanos().into()]);
        let narrow = wide.map(|it| it.map(|field| field as i32));
        let timeout: *const () = if IS_KERNEL_NARROW && number != FUTEX_TIME64 {
            narrow.as_ref().map_or(ptr::null(), |it| it.as_ptr().cast())
        } else {
            wide.as_ref().map_or(ptr::null(), |it| it.as_ptr().cast())
        };
        // SAFETY: the timeout outlives the call, and so does a word that is waited on. To wake a
        // private futex, the kernel uses the address only as a key.
        unsafe { libc::syscall(number, address, operation, value, timeout) }
    };
    // Kernels before 5.1 lack the newer call.
    let is_missing = || io::Error::last_os_error().raw_os_error() == Some(libc::ENOSYS);
    let prefers_time64 = IS_KERNEL_NARROW && size_of::<libc::timespec>() > 8;
    if !prefers_time64 || call(FUTEX_TIME64) < 0 && is_missing() {
        call(FUTEX);
    }
}
