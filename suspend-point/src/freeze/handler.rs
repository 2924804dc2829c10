//! The signal handler, and its installation.

use std::ffi::{c_int, c_void};
use std::{io, mem, ptr};

use super::{EXCHANGE, os};

pub(super) fn install(signal: c_int) -> io::Result<()> {
    // Returning from the handler of a fault would hide it, or run the instruction again for ever.
    use libc::{SIGBUS, SIGFPE, SIGILL, SIGSEGV, SIGSYS, SIGTRAP};
    if [SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGTRAP, SIGSYS].contains(&signal) {
        let message = format!("signal {signal} reports faults");
        return Err(io::Error::new(io::ErrorKind::InvalidInput, message));
    }
    // A function can have several addresses, but a static holds one.
    static HANDLER: extern "C" fn(c_int, *mut libc::siginfo_t, *mut c_void) = handle;
    let ours = HANDLER as usize;
    let check = |status| if status == 0 { Ok(()) } else { Err(io::Error::last_os_error()) };
    // SAFETY: all zeros is a valid `sigaction`, the pointers are to a local or null, and `handle`
    // has the signature that `SA_SIGINFO` calls for.
    unsafe {
        let mut action: libc::sigaction = mem::zeroed();
        check(libc::sigaction(signal, ptr::null(), &mut action))?;
        if ![libc::SIG_DFL, libc::SIG_IGN, ours].contains(&action.sa_sigaction) {
            let message = format!("signal {signal} has another handler");
            return Err(io::Error::new(io::ErrorKind::AlreadyExists, message));
        }
        action.sa_sigaction = ours;
        action.sa_flags = libc::SA_SIGINFO | libc::SA_RESTART | libc::SA_ONSTACK;
        // A frozen thread must not run other handlers either.
        check(libc::sigfillset(&mut action.sa_mask))?;
        check(libc::sigaction(signal, &action, ptr::null_mut()))
    }
}

extern "C" fn handle(_: c_int, _: *mut libc::siginfo_t, context: *mut c_void) {
    // SAFETY: `errno` lives as long as its thread, and the kernel passes an `SA_SIGINFO` handler
    // the interrupted code's context.
    unsafe {
        let errno = os::errno().read();
        EXCHANGE.answer_if_wanted(os::registers(context.cast()));
        os::errno().write(errno);
    }
}
