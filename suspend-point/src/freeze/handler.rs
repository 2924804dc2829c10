//! The exchange between a freezer and the signal handler.
//!
//! The freezer puts the target's `pthread_t` in the mailbox and signals it. The handler swaps that
//! for the address of an answer on its own stack, and waits there to be thawed. A freezer that
//! times out swaps it for nothing. One swap wins, so a late or stray signal finds no request for
//! its thread and returns, and there is no state in which the freezer must wait past its deadline.

use std::ffi::{c_int, c_void};
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release, SeqCst};
use std::sync::atomic::{AtomicU32, AtomicUsize, fence};
use std::time::{Duration, Instant};
use std::{io, mem, ptr};

use super::{Entry, FreezeError, os};

/// Either side spins this long before it sleeps. A usual freeze is over sooner, and a sleep and a
/// wake-up would cost the target several times as much. Neither spins on a core that the other
/// needs.
const SPIN: Duration = Duration::from_micros(30);

/// Zero, the `pthread_t` of the wanted thread, or the address of its [`Answer`]. The two kinds of
/// address never coincide: a `pthread_t` points to the C library's own record of a live thread.
static MAILBOX: AtomicUsize = AtomicUsize::new(0);

/// `ASLEEP` while the freezer sleeps, or is about to.
static FREEZER: AtomicU32 = AtomicU32::new(AWAKE);

/// The core that the freezer signalled from. Like every core number here, it is only a hint.
static FREEZER_CORE: AtomicU32 = AtomicU32::new(UNKNOWN_CORE);

pub(super) const UNKNOWN_CORE: u32 = u32::MAX;

const AWAKE: u32 = 0;
const ASLEEP: u32 = 1;
const THAWED: u32 = 2;

#[derive(Clone, Copy, Debug)]
pub(super) struct Registers {
    pub(super) pc: usize,
    pub(super) sp: usize,
    pub(super) fp: usize,
    pub(super) lr: Option<usize>,
}

/// Lives on the handler's stack until `state` is `THAWED`.
struct Answer {
    registers: Registers,
    core: Option<u32>,
    state: AtomicU32,
}

pub(super) fn current_thread() -> usize {
    // SAFETY: it has no preconditions, and is async-signal-safe.
    unsafe { libc::pthread_self() as usize }
}

pub(super) fn install(signal: c_int) -> io::Result<()> {
    // Returning from the handler of a fault would run the faulting instruction again, for ever.
    if [libc::SIGSEGV, libc::SIGBUS, libc::SIGILL, libc::SIGFPE].contains(&signal) {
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
        answer_if_wanted(os::registers(context.cast()));
        os::errno().write(errno);
    }
}

fn answer_if_wanted(registers: Registers) {
    let answer = Answer { registers, core: os::core(), state: AtomicU32::new(AWAKE) };
    let address = ptr::from_ref(&answer).expose_provenance();
    // Release pairs with the freezer's reads of the mailbox, and Acquire with its request.
    if MAILBOX.compare_exchange(current_thread(), address, AcqRel, Relaxed).is_err() {
        return;
    }
    // Pairs with the fence in `sleep_until_answered`.
    fence(SeqCst);
    if FREEZER.swap(AWAKE, Relaxed) == ASLEEP {
        os::wake(&FREEZER);
    }
    // Each Acquire pairs with the thaw.
    let thawed = || answer.state.load(Acquire) == THAWED;
    if answer.core != Some(FREEZER_CORE.load(Relaxed)) {
        spin_until(None, thawed);
    }
    if answer.state.compare_exchange(AWAKE, ASLEEP, Acquire, Acquire).is_ok() {
        while !thawed() {
            os::sleep(&answer.state, ASLEEP, None);
        }
    }
}

/// `Instant::now` is `clock_gettime`, which is async-signal-safe.
fn spin_until(deadline: Option<Instant>, ready: impl Fn() -> bool) {
    let end = Instant::now() + SPIN;
    let end = deadline.map_or(end, |deadline| deadline.min(end));
    while !ready() && Instant::now() < end {
        std::hint::spin_loop();
    }
}

/// Signals a thread, and waits for it to stop in the handler.
///
/// # Safety
///
/// The thread must be alive, and no other call or `Caught` may exist until this one's is dropped.
pub(super) unsafe fn catch(
    entry: &Entry,
    deadline: Option<Instant>,
) -> Result<Caught, FreezeError> {
    let (thread, core) = (entry.thread, os::core());
    FREEZER_CORE.store(core.unwrap_or(UNKNOWN_CORE), Relaxed);
    // Release pairs with the handler's swap.
    MAILBOX.store(thread, Release);
    // SAFETY: the caller keeps the thread alive.
    let status = unsafe { libc::pthread_kill(thread as libc::pthread_t, entry.signal) };
    let answered = || MAILBOX.load(Relaxed) != thread;
    if status == 0 {
        if core != Some(entry.last_core.load(Relaxed)) {
            spin_until(deadline, answered);
        }
        sleep_until_answered(deadline, answered);
    }
    // Takes the answer, or takes back the request. Acquire pairs with the handler's swap.
    let address = MAILBOX.swap(0, Acquire);
    if address == thread {
        return Err(if status == 0 { FreezeError::Timeout } else { FreezeError::Signal(status) });
    }
    let answer = ptr::with_exposed_provenance::<Answer>(address);
    // SAFETY: the handler keeps its answer until we thaw it.
    let (registers, core) = unsafe { ((*answer).registers, (*answer).core) };
    entry.last_core.store(core.unwrap_or(UNKNOWN_CORE), Relaxed);
    Ok(Caught { registers, answer })
}

fn sleep_until_answered(deadline: Option<Instant>, answered: impl Fn() -> bool) {
    while !answered() {
        FREEZER.store(ASLEEP, Relaxed);
        // Pairs with the fence in `handle`: we see the answer, or it sees us asleep.
        fence(SeqCst);
        let left = deadline.map(|end| end.saturating_duration_since(Instant::now()));
        if answered() || left == Some(Duration::ZERO) {
            break;
        }
        os::sleep(&FREEZER, ASLEEP, left);
    }
    FREEZER.store(AWAKE, Relaxed);
}

/// A thread that waits in the handler until this is dropped.
pub(super) struct Caught {
    pub(super) registers: Registers,
    answer: *const Answer,
}

impl Drop for Caught {
    fn drop(&mut self) {
        // SAFETY: the answer lives until the swap. After it we only pass its address to the
        // kernel, which at worst wakes some later sleeper early.
        unsafe {
            let state = &raw const (*self.answer).state;
            // Release pairs with the handler's loads.
            if (*state).swap(THAWED, Release) == ASLEEP {
                os::wake(state);
            }
        }
    }
}
