//! Registers, `errno` and sleeping on Linux. All of it is async-signal-safe.

use std::ptr;
use std::sync::atomic::AtomicU32;
use std::time::Duration;

use super::sys::Registers;

/// # Safety
///
/// `context` must be the one that the running signal handler was given.
pub(super) unsafe fn registers(context: *const libc::ucontext_t) -> Registers {
    // SAFETY: the caller's promise.
    let machine = unsafe { &(*context).uc_mcontext };
    #[cfg(target_arch = "x86_64")]
    let ([pc, sp, fp], lr) =
        ([libc::REG_RIP, libc::REG_RSP, libc::REG_RBP].map(|r| machine.gregs[r as usize]), None);
    #[cfg(target_arch = "aarch64")]
    let ([pc, sp, fp], lr) =
        ([machine.pc, machine.sp, machine.regs[29]], Some(machine.regs[30] as usize));
    Registers { pc: pc as usize, sp: sp as usize, fp: fp as usize, lr }
}

pub(super) fn errno() -> *mut libc::c_int {
    // SAFETY: it has no preconditions.
    unsafe { libc::__errno_location() }
}

/// The core that the caller is running on.
pub(super) fn core() -> Option<u32> {
    // SAFETY: it has no preconditions.
    unsafe { libc::sched_getcpu() }.try_into().ok()
}

/// Sleeps while `word` is `expected`, for at most `timeout`. It may return early.
pub(super) fn sleep(word: &AtomicU32, expected: u32, timeout: Option<Duration>) {
    let timeout = timeout.map(|left| libc::timespec {
        tv_sec: left.as_secs().min(i32::MAX as u64) as _,
        tv_nsec: left.subsec_nanos().into(),
    });
    let timeout = timeout.as_ref().map_or(ptr::null(), ptr::from_ref);
    let wait = libc::FUTEX_WAIT | libc::FUTEX_PRIVATE_FLAG;
    // SAFETY: the word and the timeout outlive the call.
    unsafe { libc::syscall(libc::SYS_futex, word.as_ptr(), wait, expected, timeout) };
}

/// Wakes the thread that sleeps on `word`, which need not exist any longer.
pub(super) fn wake(word: *const AtomicU32) {
    // SAFETY: for a private futex the kernel uses the address only as a key.
    unsafe { libc::syscall(libc::SYS_futex, word, libc::FUTEX_WAKE | libc::FUTEX_PRIVATE_FLAG, 1) };
}
