//! The signal handler: installing it, keeping it, and sharing its signal with another.

use std::ffi::{c_int, c_void};
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize};
use std::{io, mem, ptr};

use super::{check, check_pthread, current_thread, os};
use crate::freeze::posix::{SIGNALS, check_signal, with_own_entry};
use crate::freeze::{FREEZERS, FreezeError};

type Handler = extern "C" fn(c_int, *mut libc::siginfo_t, *mut c_void);

/// A function can have several addresses, but a static holds one.
static HANDLER: Handler = handle;

/// For each signal, the handler that ours replaced, or `SIG_DFL`.
static PREVIOUS: [AtomicUsize; SIGNALS] = [const { AtomicUsize::new(libc::SIG_DFL) }; SIGNALS];
/// The signals that each of those has blocked while it runs. The lowest bit is signal 1.
static PREVIOUS_MASK: [AtomicU64; SIGNALS] = [const { AtomicU64::new(0) }; SIGNALS];
static WAS_INSTALLED: [AtomicBool; SIGNALS] = [const { AtomicBool::new(false) }; SIGNALS];

/// The thread that is finding out whether a signal still reaches our handler. That clears it.
static PROBER: AtomicUsize = AtomicUsize::new(0);

/// The `si_errno` of a signal that we have passed on, in case the other handler passes it back.
const PASSED_ON: c_int = 0x7a65_6572;

/// The signal of a registration. Its number is from 1 to below [`SIGNALS`].
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Signal {
    number: c_int,
    /// The thread's alarm raises it, and the freezer sends nothing.
    is_by_alarm: bool,
}

impl Signal {
    /// `SIGURG` is ignored by default, and tells its handler so little that one must expect it for
    /// no reason.
    pub fn harmless() -> io::Result<Self> {
        Self::new(libc::SIGURG)
    }

    /// Installs the handler in front of any other, and unblocks the signal for the calling thread.
    pub fn new(number: c_int) -> io::Result<Self> {
        check_signal(number)?;
        let signal = Self { number, is_by_alarm: false };
        // A handler that has come since the first time may lead to ours. `check` finds out.
        if !WAS_INSTALLED[signal.index()].load(Relaxed) {
            install_over(signal, &action_of(number)?)?;
            WAS_INSTALLED[signal.index()].store(true, Relaxed);
        }
        unblock(number).map(mem::forget).map(|()| signal)
    }

    pub(super) fn number(self) -> c_int {
        self.number
    }

    pub fn by_alarm(self) -> Self {
        Self { is_by_alarm: true, ..self }
    }

    pub(super) fn is_by_alarm(self) -> bool {
        self.is_by_alarm
    }

    pub(super) fn index(self) -> usize {
        self.number as usize
    }

    /// Whether it is a real-time signal, which arrives as often as it is sent. Others are merged.
    pub(super) fn is_queued(self) -> bool {
        self.number >= 32
    }

    /// Makes sure that the signal leads to our handler. The caller has the turn.
    pub fn check(self) -> Result<(), FreezeError> {
        // If a sandbox will not say, the signal may work all the same.
        let Ok(current) = action_of(self.number) else { return Ok(()) };
        if current.sa_sigaction == HANDLER as usize
            || (is_function(&current) && reaches_us(self.number))
        {
            return Ok(());
        }
        install_over(self, &current).map_err(|_| FreezeError::HandlerReplaced)
    }
}

fn is_function(action: &libc::sigaction) -> bool {
    ![libc::SIG_DFL, libc::SIG_IGN].contains(&action.sa_sigaction)
}

fn action_of(signal: c_int) -> io::Result<libc::sigaction> {
    // SAFETY: all zeros is a valid `sigaction`, and the pointers are to a local or null.
    unsafe {
        let mut action: libc::sigaction = mem::zeroed();
        check(libc::sigaction(signal, ptr::null(), &mut action)).map(|()| action)
    }
}

fn install_over(signal: Signal, old: &libc::sigaction) -> io::Result<()> {
    if old.sa_sigaction != HANDLER as usize {
        let is_blocked = |&number: &c_int| {
            // SAFETY: the set is initialized.
            let is_listed = unsafe { libc::sigismember(&old.sa_mask, number) } == 1;
            is_listed || (number == signal.number && old.sa_flags & libc::SA_NODEFER == 0)
        };
        let mask = (1..SIGNALS as c_int).filter(is_blocked).map(|number| 1 << (number - 1)).sum();
        PREVIOUS_MASK[signal.index()].store(mask, Relaxed);
        let previous = if is_function(old) { old.sa_sigaction } else { libc::SIG_DFL };
        // Release pairs with `pass_on`.
        PREVIOUS[signal.index()].store(previous, Release);
    }
    // A program may count on its own signal to end a system call.
    let restart = if is_function(old) { old.sa_flags & libc::SA_RESTART } else { libc::SA_RESTART };
    // SAFETY: all zeros is a valid `sigaction`, the pointers are to a local or null, and `handle`
    // has the signature that `SA_SIGINFO` calls for. A set starts with the kernel's 64 bits.
    unsafe {
        let mut action: libc::sigaction = mem::zeroed();
        action.sa_sigaction = HANDLER as usize;
        action.sa_flags = libc::SA_SIGINFO | libc::SA_ONSTACK | restart;
        // A frozen thread must not run other handlers either.
        check(libc::sigfillset(&mut action.sa_mask))?;
        *(&raw mut action.sa_mask).cast::<u64>() |= os::PASSING;
        check(libc::sigaction(signal.number, &action, ptr::null_mut()))
    }
}

fn unblock(signal: c_int) -> io::Result<Mask> {
    // SAFETY: the sets are locals, and are initialized before they are used.
    unsafe {
        let [mut set, mut old] = mem::zeroed();
        libc::sigemptyset(&mut set);
        libc::sigaddset(&mut set, signal);
        check_pthread(libc::pthread_sigmask(libc::SIG_UNBLOCK, &set, &mut old)).map(|()| Mask(old))
    }
}

/// Puts back the calling thread's signal mask when it is dropped.
struct Mask(libc::sigset_t);

impl Mask {
    fn change(how: c_int, set: &libc::sigset_t) -> Self {
        let mut old = *set;
        // SAFETY: both sets are initialized.
        unsafe { libc::pthread_sigmask(how, set, &mut old) };
        Self(old)
    }

    fn everything() -> Self {
        // SAFETY: all zeros is a valid set.
        unsafe {
            let mut all = mem::zeroed();
            libc::sigfillset(&mut all);
            Self::change(libc::SIG_BLOCK, &all)
        }
    }
}

impl Drop for Mask {
    fn drop(&mut self) {
        // The C library's own call would take `os::PASSING` out.
        let (no_old, size) = (ptr::null_mut::<u64>(), size_of::<u64>());
        // SAFETY: the set is initialized, and starts with the kernel's 64 bits.
        unsafe {
            libc::syscall(libc::SYS_rt_sigprocmask, libc::SIG_SETMASK, &self.0, no_old, size)
        };
    }
}

/// Runs in a forked child, where a new thread can get the identity of a prober that was lost.
pub(super) fn forget_prober() {
    PROBER.store(0, Relaxed);
}

/// Raises the signal on the calling thread, to see whether its handler passes it on to ours.
fn reaches_us(signal: c_int) -> bool {
    let Ok(_mask) = unblock(signal) else { return false };
    PROBER.store(current_thread(), Relaxed);
    // SAFETY: the signal has a handler, which runs before `raise` returns.
    unsafe { libc::raise(signal) };
    PROBER.swap(0, Relaxed) == 0
}

extern "C" fn handle(number: c_int, info: *mut libc::siginfo_t, context: *mut c_void) {
    if PROBER.load(Relaxed) == current_thread() {
        return PROBER.store(0, Relaxed);
    }
    // A handler in front of ours may have nothing to pass on.
    if info.is_null() || context.is_null() || !(1..SIGNALS as c_int).contains(&number) {
        return;
    }
    let signal = Signal { number, is_by_alarm: false };
    // SAFETY: `errno` lives as long as its thread, and the kernel passes an `SA_SIGINFO` handler
    // the signal's details and the interrupted code's context, both its own to change.
    unsafe {
        let errno = os::errno().read();
        let was_for_us = with_own_entry(|entry| {
            entry.thread.has_heard();
            // A handler in front of ours may have left other signals unblocked.
            let mut mask = None;
            let mut hold = || {
                mask.get_or_insert_with(Mask::everything);
                os::registers(context.cast())
            };
            let was_for_us = entry.thread.alarm.handle(&*info, &mut hold)
                || (os::may_be_sent(&*info) && entry.thread.take_owed(signal));
            FREEZERS.exchange.answer_if_wanted(&entry.mailbox, hold);
            was_for_us
        });
        os::errno().write(errno);
        if was_for_us != Some(true) {
            pass_on(signal, info, context);
        }
    }
}

/// # Safety
///
/// The arguments must be those of the running handler.
unsafe fn pass_on(signal: Signal, info: *mut libc::siginfo_t, context: *mut c_void) {
    // Acquire pairs with `install_over`.
    let previous = PREVIOUS[signal.index()].load(Acquire);
    // SAFETY: the caller's promise. `previous` was a handler, and on these processors one that
    // takes only the signal's number can be called with more.
    unsafe {
        if previous != libc::SIG_DFL && mem::replace(&mut (*info).si_errno, PASSED_ON) != PASSED_ON
        {
            let mut blocked = (*context.cast::<libc::ucontext_t>()).uc_sigmask;
            let own = PREVIOUS_MASK[signal.index()].load(Relaxed);
            for number in (1..SIGNALS as c_int).filter(|number| own >> (number - 1) & 1 != 0) {
                libc::sigaddset(&mut blocked, number);
            }
            let _mask = Mask::change(libc::SIG_SETMASK, &blocked);
            let previous = ptr::with_exposed_provenance::<()>(previous);
            mem::transmute::<*const (), Handler>(previous)(signal.number, info, context);
        }
    }
}
