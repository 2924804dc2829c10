//! What Linux and macOS have in common.

mod local;

use std::ffi::c_int;
use std::io;
use std::time::Duration;

pub(super) use local::own_entry;
#[cfg(target_os = "linux")]
pub(super) use local::with_own_entry;

/// How long to sleep between looks, in the waits that are too rare to deserve a wake-up.
const NAP: Duration = Duration::from_micros(100);

/// One more than the greatest signal number on any of these systems.
pub(super) const SIGNALS: usize = 65;

#[inline]
pub(super) fn current_thread() -> usize {
    // SAFETY: it has no preconditions.
    unsafe { libc::pthread_self() as usize }
}

pub(super) fn nap() {
    std::thread::sleep(NAP);
}

/// A stack is readable from any address that it may grow to.
pub(super) fn first_readable(address: usize) -> usize {
    address
}

/// `stderr()` has a lock, which a frozen thread may hold.
pub(super) fn write_to_stderr(message: &[u8]) {
    // SAFETY: those are the message's bytes.
    unsafe { libc::write(libc::STDERR_FILENO, message.as_ptr().cast(), message.len()) };
}

/// The outcome of a call that sets `errno`.
#[cfg(target_os = "linux")]
pub(super) fn check(status: c_int) -> io::Result<()> {
    if status == 0 { Ok(()) } else { Err(io::Error::last_os_error()) }
}

/// The outcome of a call that returns its error.
pub(super) fn check_pthread(code: c_int) -> io::Result<()> {
    if code == 0 { Ok(()) } else { Err(io::Error::from_raw_os_error(code)) }
}

/// Refuses a signal that cannot be used to freeze.
pub(super) fn check_signal(number: c_int) -> io::Result<()> {
    use libc::{SIGBUS, SIGFPE, SIGILL, SIGSEGV, SIGSYS, SIGTRAP};
    let refuse = |why| {
        let remedy = "use `register_thread`, or a signal such as `SIGPROF`";
        let message = format!("signal {number} {why}, so it cannot freeze: {remedy}");
        Err(io::Error::new(io::ErrorKind::InvalidInput, message))
    };
    // Returning from the handler of a fault would hide it, or run the instruction again for ever.
    if [SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGTRAP, SIGSYS].contains(&number) {
        return refuse("reports faults");
    }
    if [libc::SIGKILL, libc::SIGSTOP].contains(&number) {
        return refuse("cannot be caught");
    }
    if !(1..SIGNALS as c_int).contains(&number) {
        return refuse("does not exist");
    }
    Ok(())
}
