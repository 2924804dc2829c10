//! Freezing by signal, on Linux: what a round and the exchange need of the system.
//!
//! All that they call is async-signal-safe.

mod alternate_stack;
mod exchange;
mod handler;
mod loan;
mod os;
pub(super) mod ringer;
mod thread;
mod timers;

use std::sync::atomic::AtomicPtr;
use std::sync::atomic::Ordering::Relaxed;
pub(super) use std::sync::atomic::{AtomicU32, AtomicUsize};
use std::time::Duration;

pub(super) use alternate_stack::AlternateStacks;
pub(super) use exchange::{Exchange, Mailbox, Sleepers};
pub(super) use handler::Signal;
use os::{core, sleep, wake};
pub(super) use std::process::id as process;
pub(super) use thread::Thread;

use super::FreezeError;
pub(super) use super::cpu::Registers;
pub(super) use super::gap::Gap;
use super::posix::{check, check_pthread};
pub(super) use super::posix::{current_thread, first_readable, nap, own_entry, write_to_stderr};
pub(super) use crate::sync::Deadline;

/// Either side spins this long before it sleeps. A usual freeze is over sooner, and a sleep and a
/// wake-up would cost the target several times as much.
const SPIN: Duration = Duration::from_micros(30);

/// The cores that the process may use, once a thread has registered.
static CORES: AtomicUsize = AtomicUsize::new(0);

/// The thread that last began to run a visitor for its alarm, until one ends.
static VISITOR: AtomicUsize = AtomicUsize::new(0);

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
pub(super) fn is_visiting() -> bool {
    let visitor = VISITOR.load(Relaxed);
    visitor != 0 && visitor == current_thread()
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

/// Runs when the process's first thread registers.
pub(super) fn prepare() {
    CORES.store(std::thread::available_parallelism().map_or(2, usize::from), Relaxed);
}

/// Runs in a forked child, where a new thread can get the identity of one that was lost.
pub(super) fn forget_threads() {
    VISITOR.store(0, Relaxed);
    handler::forget_prober();
}
