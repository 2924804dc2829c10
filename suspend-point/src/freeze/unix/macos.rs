//! Registers, signals and sleeping on macOS. All of it is async-signal-safe.

use std::ffi::c_int;
use std::ptr::null_mut;
use std::sync::atomic::AtomicU32;
use std::time::Duration;

use super::Registers;
use super::thread::Blocking;

/// Before version 14.4, macOS has no public futex, so a sleeper naps and looks again.
const NAP: Duration = Duration::from_micros(50);

/// # Safety
///
/// `context` must be the one that the running signal handler was given.
pub(super) unsafe fn registers(context: *const libc::ucontext_t) -> Registers {
    // SAFETY: the caller's promise.
    let it = unsafe { &(*(*context).uc_mcontext).__ss };
    #[cfg(target_arch = "x86_64")]
    #[rustfmt::skip]
    let (pc, general) = (it.__rip, [
        it.__rax, it.__rdx, it.__rcx, it.__rbx, it.__rsi, it.__rdi, it.__rbp, it.__rsp,
        it.__r8, it.__r9, it.__r10, it.__r11, it.__r12, it.__r13, it.__r14, it.__r15,
    ]);
    #[cfg(target_arch = "aarch64")]
    let (pc, general) = {
        let mut general = [it.__sp; 32];
        general[..29].copy_from_slice(&it.__x);
        [general[29], general[30]] = [it.__fp, it.__lr];
        (it.__pc, general)
    };
    Registers { pc: pc as usize, general: general.map(|word| word as usize) }
}

pub(super) fn errno() -> *mut c_int {
    // SAFETY: it has no preconditions.
    unsafe { libc::__error() }
}

pub(super) fn thread_id() -> u64 {
    let mut id = 0;
    // SAFETY: the calling thread is alive, and the pointer is to a local.
    unsafe { libc::pthread_threadid_np(libc::pthread_self(), &mut id) };
    id
}

/// Returns zero, or an `errno`.
///
/// # Safety
///
/// The thread must be alive.
pub(super) unsafe fn send(_process: u32, _id: u64, handle: usize, signal: c_int) -> c_int {
    // SAFETY: the caller's promise.
    unsafe { libc::pthread_kill(handle, signal) }
}

/// A signal's details do not say how it was sent.
pub(super) fn may_be_sent(_info: &libc::siginfo_t) -> bool {
    true
}

/// Another thread's mask cannot be read.
pub(super) fn blocking(_id: u64, _signal: c_int) -> Option<Blocking> {
    None
}

/// The core that the caller is running on, which is not known here.
pub(super) fn core() -> Option<u32> {
    None
}

/// Sleeps for one nap, and at most `timeout`.
pub(super) fn sleep(_word: &AtomicU32, _expected: u32, _bits: u32, timeout: Option<Duration>) {
    let nap = timeout.map_or(NAP, |left| left.min(NAP));
    let mut nap = libc::timeval { tv_sec: 0, tv_usec: nap.subsec_micros() as _ };
    // SAFETY: with no descriptors, `select` reads only the timeout.
    unsafe { libc::select(0, null_mut(), null_mut(), null_mut(), &mut nap) };
}

/// A sleeper wakes by itself.
pub(super) fn wake(_word: &AtomicU32, _bits: u32) {}
