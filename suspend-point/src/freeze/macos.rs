//! Registers, `errno` and sleeping on macOS. All of it is async-signal-safe.

use std::ptr::null_mut;
use std::sync::atomic::AtomicU32;
use std::time::Duration;

use super::sys::Registers;

/// Before version 14.4, macOS has no public futex, so a sleeper naps and looks again.
const NAP: Duration = Duration::from_micros(50);

/// # Safety
///
/// `context` must be the one that the running signal handler was given.
pub(super) unsafe fn registers(context: *const libc::ucontext_t) -> Registers {
    // SAFETY: the caller's promise.
    let state = unsafe { &(*(*context).uc_mcontext).__ss };
    #[cfg(target_arch = "x86_64")]
    let ([pc, sp, fp], lr) = ([state.__rip, state.__rsp, state.__rbp], None);
    #[cfg(target_arch = "aarch64")]
    let ([pc, sp, fp], lr) = ([state.__pc, state.__sp, state.__fp], Some(state.__lr as usize));
    Registers { pc: pc as usize, sp: sp as usize, fp: fp as usize, lr }
}

pub(super) fn errno() -> *mut libc::c_int {
    // SAFETY: it has no preconditions.
    unsafe { libc::__error() }
}

/// The core that the caller is running on, which is not known here.
pub(super) fn core() -> Option<u32> {
    None
}

/// Sleeps for one nap, and at most `timeout`.
pub(super) fn sleep(_word: &AtomicU32, _expected: u32, timeout: Option<Duration>) {
    let nap = timeout.map_or(NAP, |left| left.min(NAP));
    let mut nap = libc::timeval { tv_sec: 0, tv_usec: nap.subsec_micros() as _ };
    // SAFETY: with no descriptors, `select` reads only the timeout.
    unsafe { libc::select(0, null_mut(), null_mut(), null_mut(), &mut nap) };
}

/// A sleeper wakes by itself.
pub(super) fn wake(_word: *const AtomicU32) {}
