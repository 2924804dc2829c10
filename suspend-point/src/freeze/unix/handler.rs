//! The signal handler: installing it, keeping it, and sharing its signal with another.

use std::ffi::{c_int, c_void};
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::{io, mem, ptr};

use super::local::with_own_entry;
use super::{check, check_pthread, current_thread, os};
use crate::freeze::{FREEZERS, FreezeError};

type Handler = extern "C" fn(c_int, *mut libc::siginfo_t, *mut c_void);

/// A function can have several addresses, but a static holds one.
static HANDLER: Handler = handle;

/// It is ignored by default, and tells its handler so little that one must expect it for no reason.
const SHARED: c_int = libc::SIGURG;

/// The handler of the shared signal that ours replaced, or `SIG_DFL`.
static PREVIOUS: AtomicUsize = AtomicUsize::new(libc::SIG_DFL);
static IS_SHARING: AtomicBool = AtomicBool::new(false);

/// The thread that is finding out whether a signal still reaches our handler. That clears it.
static PROBER: AtomicUsize = AtomicUsize::new(0);

/// The `si_errno` of a signal that we have passed on, in case the other handler passes it back.
const PASSED_ON: c_int = 0x7a65_6572;

/// The signal of a registration.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Signal {
    Harmless,
    Chosen(c_int),
}

impl Signal {
    /// Installs the handler in front of any other, and unblocks the signal for the calling thread.
    pub fn harmless() -> io::Result<Self> {
        // A handler that has come since the first time may lead to ours. `check` finds out.
        if !IS_SHARING.load(Relaxed) {
            install_over(SHARED, handler_of(SHARED)?)?;
            IS_SHARING.store(true, Relaxed);
        }
        unblock(SHARED).map(|_| Self::Harmless)
    }

    /// Installs the handler, unless there is another.
    pub fn chosen(signal: c_int) -> io::Result<Self> {
        // Returning from the handler of a fault would hide it, or run the instruction again for ever.
        use libc::{SIGBUS, SIGFPE, SIGILL, SIGSEGV, SIGSYS, SIGTRAP};
        if [SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGTRAP, SIGSYS].contains(&signal) {
            let message = format!("signal {signal} reports faults");
            return Err(io::Error::new(io::ErrorKind::InvalidInput, message));
        }
        let old = handler_of(signal)?;
        if ![libc::SIG_DFL, libc::SIG_IGN, HANDLER as usize].contains(&old) {
            let message = format!("signal {signal} has another handler");
            return Err(io::Error::new(io::ErrorKind::AlreadyExists, message));
        }
        install_over(signal, old).map(|()| Self::Chosen(signal))
    }

    pub(super) fn number(self) -> c_int {
        match self {
            Self::Harmless => SHARED,
            Self::Chosen(signal) => signal,
        }
    }

    pub(super) fn is_harmless(self) -> bool {
        self == Self::Harmless
    }

    pub(super) fn is_shared(self) -> bool {
        self.number() == SHARED
    }

    /// Makes sure that the signal leads to our handler. The caller has the turn.
    pub fn check(self) -> Result<(), FreezeError> {
        // If a sandbox will not say, the signal may work all the same.
        let Ok(current) = handler_of(self.number()) else { return Ok(()) };
        let is_function = ![libc::SIG_DFL, libc::SIG_IGN].contains(&current);
        if current == HANDLER as usize || (is_function && reaches_us(self.number())) {
            return Ok(());
        }
        if !self.is_harmless() && current != libc::SIG_DFL {
            return Err(FreezeError::HandlerReplaced);
        }
        install_over(self.number(), current).map_err(|_| FreezeError::HandlerReplaced)
    }
}

fn handler_of(signal: c_int) -> io::Result<usize> {
    // SAFETY: all zeros is a valid `sigaction`, and the pointers are to a local or null.
    unsafe {
        let mut action: libc::sigaction = mem::zeroed();
        check(libc::sigaction(signal, ptr::null(), &mut action)).map(|()| action.sa_sigaction)
    }
}

fn install_over(signal: c_int, old: usize) -> io::Result<()> {
    if signal == SHARED && old != HANDLER as usize {
        // Release pairs with `pass_on`.
        PREVIOUS.store(if old == libc::SIG_IGN { libc::SIG_DFL } else { old }, Release);
    }
    // SAFETY: all zeros is a valid `sigaction`, the pointers are to a local or null, and `handle`
    // has the signature that `SA_SIGINFO` calls for.
    unsafe {
        let mut action: libc::sigaction = mem::zeroed();
        action.sa_sigaction = HANDLER as usize;
        action.sa_flags = libc::SA_SIGINFO | libc::SA_RESTART | libc::SA_ONSTACK;
        // A frozen thread must not run other handlers either.
        check(libc::sigfillset(&mut action.sa_mask))?;
        check(libc::sigaction(signal, &action, ptr::null_mut()))
    }
}

/// Returns the calling thread's old mask.
fn unblock(signal: c_int) -> io::Result<libc::sigset_t> {
    // SAFETY: the sets are locals, and are initialized before they are used.
    unsafe {
        let [mut set, mut old] = mem::zeroed();
        libc::sigemptyset(&mut set);
        libc::sigaddset(&mut set, signal);
        check_pthread(libc::pthread_sigmask(libc::SIG_UNBLOCK, &set, &mut old)).map(|()| old)
    }
}

/// Runs in a forked child, where a new thread can get the identity of a prober that was lost.
pub(super) fn forget_prober() {
    PROBER.store(0, Relaxed);
}

/// Raises the signal on the calling thread, to see whether its handler passes it on to ours.
fn reaches_us(signal: c_int) -> bool {
    let Ok(mask) = unblock(signal) else { return false };
    PROBER.store(current_thread(), Relaxed);
    // SAFETY: the signal has a handler, which runs before `raise` returns. The mask is the thread's.
    unsafe {
        libc::raise(signal);
        libc::pthread_sigmask(libc::SIG_SETMASK, &mask, ptr::null_mut());
    }
    PROBER.swap(0, Relaxed) == 0
}

extern "C" fn handle(signal: c_int, info: *mut libc::siginfo_t, context: *mut c_void) {
    if PROBER.load(Relaxed) == current_thread() {
        return PROBER.store(0, Relaxed);
    }
    // A handler in front of ours may have nothing to pass on.
    if info.is_null() || context.is_null() {
        return;
    }
    // SAFETY: `errno` lives as long as its thread, and the kernel passes an `SA_SIGINFO` handler
    // the signal's details and the interrupted code's context, both its own to change.
    unsafe {
        let errno = os::errno().read();
        let was_for_us = with_own_entry(|entry| {
            let was_for_us =
                signal == SHARED && os::may_be_sent(&*info) && entry.thread.take_owed_signal();
            FREEZERS.exchange.answer_if_wanted(&entry.mailbox, || os::registers(context.cast()));
            was_for_us
        });
        os::errno().write(errno);
        if signal == SHARED && was_for_us != Some(true) {
            pass_on(info, context);
        }
    }
}

/// # Safety
///
/// The arguments must be those of the running handler of the shared signal.
unsafe fn pass_on(info: *mut libc::siginfo_t, context: *mut c_void) {
    // Acquire pairs with `install_over`.
    let previous = PREVIOUS.load(Acquire);
    // SAFETY: the caller's promise. `previous` was a handler, and on these processors one that
    // takes only the signal's number can be called with more.
    unsafe {
        if previous != libc::SIG_DFL && mem::replace(&mut (*info).si_errno, PASSED_ON) != PASSED_ON
        {
            let previous = ptr::with_exposed_provenance::<()>(previous);
            mem::transmute::<*const (), Handler>(previous)(SHARED, info, context);
        }
    }
}
