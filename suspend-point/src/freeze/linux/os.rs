//! Registers, signals and sleeping on Linux. All of it is async-signal-safe.

use std::ffi::c_int;
use std::io::Write;
use std::sync::atomic::AtomicU32;
use std::time::Duration;
use std::{ptr, str};

use super::Registers;
use super::thread::Blocking;
use super::timers::Clock;

/// # Safety
///
/// `context` must be the one that the running signal handler was given.
pub(super) unsafe fn registers(context: *const libc::ucontext_t) -> Registers {
    // SAFETY: the caller's promise.
    let machine = unsafe { &(*context).uc_mcontext };
    #[cfg(target_arch = "x86_64")]
    let (pc, general) = {
        use libc::*;
        #[rustfmt::skip]
        let order = [
            REG_RAX, REG_RDX, REG_RCX, REG_RBX, REG_RSI, REG_RDI, REG_RBP, REG_RSP,
            REG_R8, REG_R9, REG_R10, REG_R11, REG_R12, REG_R13, REG_R14, REG_R15,
        ];
        (machine.gregs[REG_RIP as usize], order.map(|it| machine.gregs[it as usize] as usize))
    };
    #[cfg(target_arch = "aarch64")]
    let (pc, general) = (
        machine.pc,
        std::array::from_fn(|it| *machine.regs.get(it).unwrap_or(&machine.sp) as usize),
    );
    Registers { pc: pc as usize, general }
}

pub(super) fn errno() -> *mut c_int {
    // SAFETY: it has no preconditions.
    unsafe { libc::__errno_location() }
}

pub(super) fn thread_id() -> u64 {
    // SAFETY: it has no preconditions.
    unsafe { libc::syscall(libc::SYS_gettid) as u64 }
}

/// Returns zero, or an `errno`. Unlike `pthread_kill`, it reads nothing that an exit frees.
pub(super) fn send(process: u32, id: u64, signal: c_int) -> c_int {
    // SAFETY: the call reads no memory, and `errno` lives as long as its thread.
    unsafe {
        let status = libc::syscall(libc::SYS_tgkill, process as c_int, id as c_int, signal);
        if status == 0 { 0 } else { errno().read() }
    }
}

/// Whether the signal came in the way that [`send`] sends one.
pub(super) fn may_be_sent(info: &libc::siginfo_t) -> bool {
    info.si_code == libc::SI_TKILL
}

/// Signal 32, in a mask. The C library keeps it for itself, and lets no program block it. So a thread
/// that does is inside that library, or inside our handler, and will unblock the rest by itself.
pub(super) const PASSING: u64 = 1 << 31;

/// What a thread of this process is doing, if the program has made it block `signal`.
pub(super) fn blocking(id: u64, signal: c_int) -> Option<Blocking> {
    let (mut path, mut text) = ([0_u8; 48], [0_u8; 4096]);
    // The shorter `stat` leaves out real-time signals.
    write!(&mut path[..], "/proc/self/task/{id}/status").ok()?;
    // SAFETY: the path ends in a zero, the text has the length given, and the file is ours.
    let len = unsafe {
        let file = libc::open(path.as_ptr().cast(), libc::O_RDONLY | libc::O_CLOEXEC);
        if file < 0 {
            return None;
        }
        let len = libc::read(file, text.as_mut_ptr().cast(), text.len());
        libc::close(file);
        usize::try_from(len).ok()?
    };
    // The thread's name may hold any byte, but a new line in it is escaped.
    let lines = || text[..len].split_inclusive(|&byte| byte == b'\n');
    let field = |name: &[u8]| lines().find_map(|line| line.strip_prefix(name)?.strip_suffix(b"\n"));
    let mask = u64::from_str_radix(str::from_utf8(field(b"SigBlk:\t")?).ok()?, 16).ok()?;
    match field(b"State:\t")? {
        _ if mask & (1 << (signal - 1)) == 0 || mask & PASSING != 0 => None,
        [b'S', ..] => Some(Blocking::Asleep),
        _ => Clock::Exact.read(id).map(|time| Blocking::Running { time }),
    }
}

pub(super) fn clock(id: libc::clockid_t) -> Option<Duration> {
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: the pointer is to a local.
    let status = unsafe { libc::clock_gettime(id, &mut time) };
    (status == 0).then(|| Duration::new(time.tv_sec as u64, time.tv_nsec as u32))
}

/// The core that the caller is running on.
pub(super) fn core() -> Option<u32> {
    // SAFETY: it has no preconditions.
    unsafe { libc::sched_getcpu() }.try_into().ok()
}

/// Sleeps while `word` is `expected`, until a wake that has one of `bits`, for at most `timeout`.
/// It may return early.
///
/// The sleep crate has no such bits. With them, one call wakes any chosen threads and no others.
pub(super) fn sleep(word: &AtomicU32, expected: u32, bits: u32, timeout: Option<Duration>) {
    let end = timeout.and_then(|timeout| clock(libc::CLOCK_MONOTONIC)?.checked_add(timeout));
    let end = end.map(|end| libc::timespec {
        tv_sec: end.as_secs() as _,
        tv_nsec: end.subsec_nanos().into(),
    });
    let end = end.as_ref().map_or(ptr::null(), ptr::from_ref);
    let wait = libc::FUTEX_WAIT_BITSET | libc::FUTEX_PRIVATE_FLAG;
    // SAFETY: the word and the time outlive the call.
    unsafe { libc::syscall(libc::SYS_futex, word.as_ptr(), wait, expected, end, 0_usize, bits) };
}

/// Wakes every thread that sleeps on `word` with one of `bits`.
pub(super) fn wake(word: &AtomicU32, bits: u32) {
    let (wake, unused) = (libc::FUTEX_WAKE_BITSET | libc::FUTEX_PRIVATE_FLAG, 0_usize);
    // SAFETY: the word outlives the call.
    unsafe {
        libc::syscall(libc::SYS_futex, word.as_ptr(), wake, c_int::MAX, unused, unused, bits)
    };
}

#[cfg(all(test, not(loom)))]
mod tests {
    use std::sync::mpsc;
    use std::thread;

    use super::*;
    use crate::freeze::register_thread;

    /// A thread can be held up for milliseconds on its way into the handler, or out of it.
    #[test]
    #[cfg_attr(target_arch = "aarch64", ignore = "under QEMU, `/proc` has other signal numbers")]
    fn a_thread_in_our_handler_is_not_taken_to_block_the_signal() {
        let ((send, targets), (end, ended)) = (mpsc::channel(), mpsc::channel::<()>());
        let subject = thread::spawn(move || {
            let registration = register_thread().unwrap();
            send.send(registration.target()).unwrap();
            ended.recv().unwrap_err();
        });
        let target = targets.recv().unwrap();
        // SAFETY: `blocking` is async-signal-safe.
        let frozen = unsafe { target.freeze(Duration::from_secs(300)) }.unwrap();
        let seen = blocking(target.os_thread_id(), libc::SIGURG);
        drop((frozen, end));
        assert!(seen.is_none());
        subject.join().unwrap();
    }
}
