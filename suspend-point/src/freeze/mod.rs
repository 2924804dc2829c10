//! Suspends one thread at any instruction, by a signal, as a sampling profiler does.
//!
//! This is separate from [`World`](crate::World), and needs no polls. It works on Linux and
//! macOS, on x86-64 and AArch64. A signal handler belongs to the whole process, so this is the one
//! part of the crate with global state: one freeze runs at a time.
//!
//! ```
//! use std::{sync::mpsc, thread, time::Duration};
//! use suspend_point::freeze;
//!
//! let (send_target, targets) = mpsc::channel();
//! let (finish, finished) = mpsc::channel::<()>();
//! let worker = thread::spawn(move || {
//!     let registration = freeze::register(libc::SIGPROF).unwrap();
//!     send_target.send(registration.target()).unwrap();
//!     finished.recv().ok();
//! });
//!
//! let target = targets.recv()?;
//! // SAFETY: until the thaw we only copy a register, and the worker drops its registration.
//! let frozen = unsafe { target.freeze(Duration::from_secs(60)) }?;
//! let pc = frozen.pc();
//! drop(frozen);
//! println!("the worker was at {pc:#x}");
//!
//! drop(finish);
//! worker.join().unwrap();
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
#![cfg(all(
    any(target_os = "linux", target_os = "macos"),
    any(target_arch = "x86_64", target_arch = "aarch64"),
))]

mod exchange;
mod handler;
#[cfg_attr(target_os = "linux", path = "linux.rs")]
#[cfg_attr(target_os = "macos", path = "macos.rs")]
mod os;
mod sys;

use std::ffi::c_int;
use std::marker::PhantomData;
use std::sync::Arc;
use std::time::Duration;
use std::{fmt, io};

use exchange::{Caught, Entry, Exchange};
use sys::{AtomicU32, AtomicUsize, Deadline};

static EXCHANGE: Exchange = Exchange {
    turn: AtomicU32::new(0),
    mailbox: AtomicUsize::new(0),
    freezer: AtomicU32::new(0),
    freezer_core: AtomicU32::new(0),
};

/// Makes the calling thread freezable by `signal`, until the result is dropped.
///
/// The first call for a signal installs its handler, which stays for the life of the process, so
/// that a late signal is harmless. The thread must not block the signal. System calls that it
/// interrupts restart where the OS allows, and otherwise fail with `EINTR`.
///
/// # Errors
///
/// If the signal cannot be caught, reports a fault, or has another handler already.
pub fn register(signal: c_int) -> io::Result<Registration> {
    handler::install(signal)?;
    let entry = Entry::for_current_thread(signal);
    Ok(Registration { target: Target(Arc::new(entry)), not_send: PhantomData })
}

/// Keeps its thread freezable. Dropping it waits out any freeze of that thread.
#[derive(Debug)]
#[must_use = "the thread can be frozen only while its registration lives"]
pub struct Registration {
    target: Target,
    not_send: PhantomData<*const ()>,
}

impl Registration {
    /// A handle by which other threads freeze this one.
    pub fn target(&self) -> Target {
        self.target.clone()
    }
}

impl Drop for Registration {
    fn drop(&mut self) {
        self.target.0.retire();
    }
}

/// A thread that can be frozen, from [`Registration::target`]. It may outlive the thread.
#[derive(Clone, Debug)]
pub struct Target(Arc<Entry>);

impl Target {
    /// Suspends the thread wherever it is, until the result is dropped.
    ///
    /// This blocks for at most `timeout`, which covers waiting for another freeze to end. Nothing
    /// from here to the thaw allocates or takes a lock. The caller sees all that the thread wrote
    /// before it was frozen, and the thread sees all that the caller wrote before the thaw.
    ///
    /// Leave a gap between freezes of one thread: if the next signal comes before it has left the
    /// handler, it freezes again without having run.
    ///
    /// # Errors
    ///
    /// See [`FreezeError`]. The thread is not frozen, and will not be when a late signal arrives.
    ///
    /// # Safety
    ///
    /// - The thread may be inside the allocator or hold any lock. Until the thaw, the caller must
    ///   do only what a signal handler may: no allocation, lock, parking, panic, or use of a
    ///   [`World`](crate::World).
    /// - The thread must not have exited with its [`Registration`] leaked.
    pub unsafe fn freeze(&self, timeout: Duration) -> Result<Frozen<'_>, FreezeError> {
        // SAFETY: the thread retires its entry before it exits, unless it leaked its registration.
        let caught = unsafe { EXCHANGE.catch(&self.0, Deadline::after(timeout)) }?;
        Ok(Frozen { caught })
    }
}

/// A frozen thread. Dropping this thaws it. No method blocks or allocates.
#[must_use = "the thread thaws when this is dropped"]
pub struct Frozen<'a> {
    caught: Caught<'a>,
}

impl Frozen<'_> {
    /// The address of the instruction that the thread will run next.
    pub fn pc(&self) -> usize {
        self.caught.registers.pc
    }

    /// The stack pointer.
    pub fn sp(&self) -> usize {
        self.caught.registers.sp
    }

    /// `rbp` or `x29`. It is a frame pointer only in code that keeps one.
    pub fn fp(&self) -> usize {
        self.caught.registers.fp
    }

    /// The link register, `x30`, on AArch64. x86-64 has none.
    pub fn lr(&self) -> Option<usize> {
        self.caught.registers.lr
    }
}

impl fmt::Debug for Frozen<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Frozen").field(&self.caught.registers).finish()
    }
}

/// Why a thread was not frozen.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum FreezeError {
    /// The thread did not answer in time: it got no CPU, it blocks the signal, or another freeze
    /// was running.
    Timeout,
    /// The thread has dropped its [`Registration`].
    Exited,
    /// A thread cannot freeze itself.
    OwnThread,
    /// The signal could not be sent, with this `errno`.
    Signal(i32),
}

impl fmt::Display for FreezeError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::Timeout => f.write_str("the thread did not freeze in time"),
            Self::Exited => f.write_str("the thread has exited"),
            Self::OwnThread => f.write_str("a thread cannot freeze itself"),
            Self::Signal(errno) => {
                write!(f, "cannot signal the thread: {}", io::Error::from_raw_os_error(errno))
            }
        }
    }
}

impl std::error::Error for FreezeError {}
