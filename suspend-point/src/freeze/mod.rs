//! Suspends threads at any instruction, as a sampling profiler or a conservative collector does.
//!
//! This is separate from [`World`](crate::World), and needs no polls. It uses a signal on Linux,
//! `thread_suspend` on macOS and `SuspendThread` on Windows, on x86-64 and AArch64. Two threads that froze each
//! other would never thaw, so this is the one part of the crate with global state: one freeze runs
//! at a time, of one [`Target`] or of a whole [`Group`].
//!
//! ```
//! use std::{sync::mpsc, thread, time::Duration};
//! use suspend_point::freeze;
//!
//! let (send_target, targets) = mpsc::channel();
//! let (finish, finished) = mpsc::channel::<()>();
//! let worker = thread::spawn(move || {
//!     let registration = freeze::register_thread().unwrap();
//!     send_target.send(registration.target()).unwrap();
//!     finished.recv().ok();
//! });
//!
//! let (target, mut buffer) = (targets.recv()?, Vec::with_capacity(64 << 10));
//! // SAFETY: until the thaw we only copy, into memory that we already have.
//! let frozen = unsafe { target.freeze(Duration::from_secs(60)) }?;
//! let (pc, stack) = (frozen.pc(), frozen.copy_stack(buffer.spare_capacity_mut()));
//! drop(frozen);
//! println!("the worker was at {pc:#x}, with {} bytes of stack", stack.len());
//!
//! drop(finish);
//! worker.join().unwrap();
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! A frozen thread may be inside the allocator, so its freezer must not allocate or free.
//! [`CheckedAllocator`] turns that hang into a message. For a profiler, the `epoch-queue` crate has
//! a sampler that keeps the rules for you.
#![cfg(all(
    any(target_os = "linux", target_os = "macos", windows),
    any(target_arch = "x86_64", target_arch = "aarch64"),
))]

#[cfg(target_os = "linux")]
mod alarm;
mod allocator;
mod cpu;
mod error;
mod frozen;
mod gap;
mod group;
#[cfg(unix)]
mod posix;
mod round;
#[cfg(not(target_os = "linux"))]
mod suspension;
#[cfg_attr(target_os = "linux", path = "linux/mod.rs")]
#[cfg_attr(target_os = "macos", path = "macos.rs")]
#[cfg_attr(windows, path = "windows.rs")]
mod sys;

use std::marker::PhantomData;
use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;
use std::{fmt, io};

#[cfg(target_os = "linux")]
pub use alarm::Alarm;
pub use allocator::CheckedAllocator;
pub use error::FreezeError;
pub use frozen::Frozen;
pub use group::{FrozenGroup, Group};
use round::{Freezers, Member, Pass, Round};
use sys::{AtomicU32, AtomicUsize, Deadline, Signal};

static FREEZERS: Freezers = Freezers {
    turn: AtomicU32::new(0),
    holder: AtomicUsize::new(0),
    is_awaited: AtomicU32::new(0),
    exchange: sys::exchange(),
};

/// Makes the calling thread freezable, until the result is dropped or the thread exits.
///
/// On Linux the signal is `SIGURG`, which is ignored by default, so one that arrives after `exec`
/// does no harm. This unblocks it. A handler that the program has for it, now or later, still gets
/// every other signal, unless the OS merges one with a freeze's. System calls that a freeze
/// interrupts restart where the OS allows, and otherwise fail with `EINTR`.
///
/// If the thread has an alternate signal stack, it gets a larger one, so that it can be frozen
/// inside its own handlers. After setting another, register again.
///
/// In a forked child, the forking thread is still registered, and all others have exited.
///
/// # Errors
///
/// If the OS refuses a resource.
pub fn register_thread() -> io::Result<Registration> {
    Registration::new(Signal::harmless()?)
}

/// [`register_thread`], with another signal in place of `SIGURG`.
///
/// The handler stays for the life of the process, so the signal no longer has its default action.
/// It does not outlast `exec`, where a late `SIGPROF` kills. macOS uses no signal, and only checks it.
///
/// # Errors
///
/// If the signal cannot be caught or reports a fault, or the OS refuses a resource.
#[cfg(unix)]
pub fn register(signal: std::ffi::c_int) -> io::Result<Registration> {
    Registration::new(Signal::new(signal)?)
}

/// Keeps its thread freezable. Dropping it waits out any freeze of that thread.
#[derive(Debug)]
#[must_use = "the thread can be frozen only while its registration lives"]
pub struct Registration {
    target: Target,
    not_send: PhantomData<*const ()>,
}

impl Registration {
    fn new(signal: Signal) -> io::Result<Self> {
        let pass = Pass::new(sys::own_entry()?, signal);
        Ok(Self { target: Target(Arc::new(pass)), not_send: PhantomData })
    }

    /// A handle by which other threads freeze this one.
    pub fn target(&self) -> Target {
        self.target.clone()
    }
}

impl Drop for Registration {
    fn drop(&mut self) {
        FREEZERS.revoke(&self.target.0);
    }
}

/// A thread that can be frozen, from [`Registration::target`]. It may outlive the thread.
#[derive(Clone)]
pub struct Target(Arc<Pass>);

impl Target {
    /// Suspends the thread wherever it is, until the result is dropped.
    ///
    /// This blocks for at most `timeout`, which covers waiting for another freeze to end, and
    /// letting the thread run for a moment if it has only just thawed. Nothing from here to the
    /// thaw allocates or takes a lock. The caller sees all that the thread wrote before it was
    /// frozen, and the thread sees all that the caller wrote before the thaw.
    ///
    /// A thread freezes only once it has a processor, so to freeze several, use a [`Group`]. On
    /// macOS and Windows the OS does that waiting, and no timeout cuts it short.
    ///
    /// # Errors
    ///
    /// See [`FreezeError`]. The thread is not frozen, and will not be when a late signal arrives.
    ///
    /// # Safety
    ///
    /// The thread may be inside the allocator or hold any lock. Until the thaw, the caller must do
    /// only what a signal handler may: no allocation, lock, parking, panic, or use of a
    /// [`World`](crate::World).
    pub unsafe fn freeze(&self, timeout: Duration) -> Result<Frozen<'_>, FreezeError> {
        let mut round = Round::new(&FREEZERS, [Member::new(self.0.clone())]);
        round.freeze_all(&Deadline::after(timeout).started());
        let registers = round.members()[0].registers()?;
        Ok(Frozen::new(&self.0.entry.thread, registers, Some(round)))
    }

    /// Says whether the thread can still be frozen, and does not disturb it.
    ///
    /// # Errors
    ///
    /// [`FreezeError::Exited`], or [`FreezeError::Unregistered`] if the thread lives on and has not
    /// registered since.
    pub fn check(&self) -> Result<(), FreezeError> {
        self.0.check()
    }

    /// The OS's number for the thread: that of `gettid`, `pthread_threadid_np` or
    /// `GetCurrentThreadId`. Another thread may have it once this one has exited.
    pub fn os_thread_id(&self) -> u64 {
        self.0.entry.thread.id()
    }

    /// The addresses that the thread's own stack may come to fill. It is empty if the OS would not
    /// say.
    pub fn stack_bounds(&self) -> Range<usize> {
        self.0.entry.thread.stack.clone()
    }
}

impl fmt::Debug for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Target").field("os_thread_id", &self.os_thread_id()).finish_non_exhaustive()
    }
}
