//! Freezing by signal: what a round and the exchange need of the system.
//!
//! All that they call is async-signal-safe.

mod alternate_stack;
mod exchange;
mod handler;
mod local;
#[cfg_attr(target_os = "linux", path = "linux.rs")]
#[cfg_attr(target_os = "macos", path = "macos.rs")]
mod os;
mod thread;

use std::io;
use std::sync::atomic::Ordering::Relaxed;
pub(super) use std::sync::atomic::{AtomicU32, AtomicUsize};
use std::time::Duration;

pub(super) use exchange::{Exchange, Mailbox, Sleepers};
pub(super) use handler::Signal;
pub(super) use local::own_entry;
use os::{core, sleep, wake};
pub(super) use std::process::id as process;
pub(super) use thread::Thread;

use super::FreezeError;
pub(super) use super::cpu::Registers;
pub(super) use super::gap::Gap;
pub(super) use crate::sync::Deadline;

/// Either side spins this long before it sleeps. A usual freeze is over sooner, and a sleep and a
/// wake-up would cost the target several times as much.
const SPIN: Duration = Duration::from_micros(30);

/// How long to sleep between looks, in the waits that are too rare to deserve a wake-up.
const NAP: Duration = Duration::from_micros(100);

/// The cores that the process may use, once a thread has registered.
static CORES: AtomicUsize = AtomicUsize::new(0);

/// A number that only tunes the waiting, and orders nothing.
type Hint = AtomicU32;

/// A cell with the methods of loom's.
struct UnsafeCell<T>(std::cell::UnsafeCell<T>);

impl<T> UnsafeCell<T> {
    fn new(value: T) -> Self {
        Self(std::cell::UnsafeCell::new(value))
    }

    fn with<R>(&self, f: impl FnOnce(*const T) -> R) -> R {
        f(self.0.get())
    }

    fn with_mut<R>(&self, f: impl FnOnce(*mut T) -> R) -> R {
        f(self.0.get())
    }
}

/// This is not beside the type, since loom's atomics are made at run time.
pub(super) const fn exchange() -> Exchange {
    Exchange {
        bell: AtomicU32::new(0),
        thaws: AtomicU32::new(0),
        freezer_core: Hint::new(0),
        may_spin: Hint::new(0),
        shares_core: Hint::new(0),
        asked: Hint::new(0),
    }
}

#[inline]
pub(super) fn current_thread() -> usize {
    // SAFETY: it has no preconditions.
    unsafe { libc::pthread_self() as usize }
}

fn cores() -> usize {
    CORES.load(Relaxed)
}

/// A deadline reads the time by `clock_gettime`, which is async-signal-safe.
fn spin_until(timeout: Duration, ready: impl Fn() -> bool) {
    let end = Deadline::after(timeout.min(SPIN));
    while !ready() && !end.has_passed() {
        std::hint::spin_loop();
    }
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
fn check(status: libc::c_int) -> io::Result<()> {
    if status == 0 { Ok(()) } else { Err(io::Error::last_os_error()) }
}

/// The outcome of a call that returns its error.
fn check_pthread(code: libc::c_int) -> io::Result<()> {
    if code == 0 { Ok(()) } else { Err(io::Error::from_raw_os_error(code)) }
}
