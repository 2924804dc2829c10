//! Freezing by `thread_suspend`: what a round needs of the system. This code has never been run.
//!
//! A round takes no lock. `pthread_kill` would, as does each pthread call that is given another
//! thread: that of the list of threads, which one that is frozen in `pthread_create` may hold. So each
//! thread finds its own Mach port when it registers. A call on that needs only a reply port, which the
//! caller keeps in a slot of its own.

use std::ffi::c_int;
use std::ops::Range;
pub(super) use std::process::id as process;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
pub(super) use std::sync::atomic::{AtomicU32, AtomicUsize};
use std::{io, mem};

use libc::{kern_return_t, mach_port_t};

use super::FreezeError;
pub(super) use super::cpu::Registers;
pub(super) use super::gap::Gap;
use super::posix::check_signal;
pub(super) use super::posix::{current_thread, first_readable, nap, own_entry, write_to_stderr};
pub(super) use super::suspension::{Exchange, Mailbox, Sleepers};
use crate::node::own_stack;
pub(super) use crate::sync::Deadline;

#[cfg(target_arch = "x86_64")]
type State = libc::__darwin_x86_thread_state64;
#[cfg(target_arch = "aarch64")]
type State = libc::__darwin_arm_thread_state64;

/// `x86_THREAD_STATE64`, or `ARM_THREAD_STATE64`.
const FLAVOR: c_int = if cfg!(target_arch = "x86_64") { 4 } else { 6 };

unsafe extern "C" {
    fn thread_suspend(thread: mach_port_t) -> kern_return_t;
    fn thread_resume(thread: mach_port_t) -> kern_return_t;
    fn thread_get_state(
        thread: mach_port_t,
        flavor: c_int,
        state: *mut State,
        words: *mut u32,
    ) -> kern_return_t;
}

/// No signal is sent, so none can be lost.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Signal;

impl Signal {
    pub(super) fn harmless() -> io::Result<Self> {
        Ok(Self)
    }

    pub(super) fn new(number: c_int) -> io::Result<Self> {
        check_signal(number).map(|()| Self)
    }

    pub(super) fn check(self) -> Result<(), FreezeError> {
        Ok(())
    }
}

/// There is no handler to make room for.
#[derive(Default)]
pub(super) struct AlternateStacks(());

impl AlternateStacks {
    pub(super) fn make_room(&mut self) -> io::Result<()> {
        Ok(())
    }
}

pub(super) struct Thread {
    pub(super) stack: Range<usize>,
    /// A `pthread_t`.
    handle: usize,
    /// These change when the thread forks.
    port: AtomicU32,
    id: AtomicU64,
    process: AtomicU32,
}

impl Thread {
    pub(super) fn current() -> Self {
        let (stack, (port, id, process)) = (own_stack().unwrap_or_default(), Default::default());
        let thread = Self { stack, handle: current_thread(), port, id, process };
        thread.follow_fork();
        thread
    }

    /// The caller is this thread, in a process that it has not been seen in.
    pub(super) fn follow_fork(&self) {
        let mut id = 0;
        // SAFETY: the calling thread is alive, and the pointer is to a local.
        unsafe {
            libc::pthread_threadid_np(libc::pthread_self(), &mut id);
            self.port.store(libc::pthread_mach_thread_np(libc::pthread_self()), Relaxed);
        }
        self.id.store(id, Relaxed);
        self.process.store(process(), Relaxed);
    }

    pub(super) fn id(&self) -> u64 {
        self.id.load(Relaxed)
    }

    pub(super) fn is_in(&self, process: u32) -> bool {
        self.process.load(Relaxed) == process
    }

    pub(super) fn is_current(&self) -> bool {
        self.handle == current_thread()
    }

    /// The port's name is free for reuse once the thread has exited. But a claim from before a fork
    /// will never end.
    pub(super) fn must_outlast_claim(&self) -> bool {
        self.is_in(process())
    }

    pub(super) fn is_deaf_to(&self, _: Signal) -> bool {
        false
    }

    pub(super) fn suspend(&self) -> Result<(), FreezeError> {
        // SAFETY: the call reads no memory.
        outcome(unsafe { thread_suspend(self.port.load(Relaxed)) })
    }

    /// Nothing, if a signal cut short the wait for the thread to stop.
    pub(super) fn registers(&self) -> Option<Result<Registers, FreezeError>> {
        let mut words = (size_of::<State>() / size_of::<u32>()) as u32;
        // SAFETY: all zeros is a valid state, and it has room for so many words.
        let (status, it) = unsafe {
            let mut it: State = mem::zeroed();
            (thread_get_state(self.port.load(Relaxed), FLAVOR, &mut it, &mut words), it)
        };
        #[cfg(target_arch = "x86_64")]
        #[rustfmt::skip]
        let (pc, general) = (it.__rip, [
            it.__rax, it.__rdx, it.__rcx, it.__rbx, it.__rsi, it.__rdi, it.__rbp, it.__rsp,
            it.__r8, it.__r9, it.__r10, it.__r11, it.__r12, it.__r13, it.__r14, it.__r15,
        ]);
        #[cfg(target_arch = "aarch64")]
        let (pc, general) = {
            let mut general = [it.__sp; 32];
            general[..29].copy_from_slice(&it.__x);
            [general[29], general[30]] = [it.__fp, it.__lr];
            (it.__pc, general)
        };
        let registers = Registers { pc: pc as usize, general: general.map(|word| word as usize) };
        (status != libc::KERN_ABORTED).then(|| outcome(status).map(|()| registers))
    }

    pub(super) fn resume(&self) {
        // SAFETY: the call reads no memory.
        unsafe { thread_resume(self.port.load(Relaxed)) };
    }
}

fn outcome(status: kern_return_t) -> Result<(), FreezeError> {
    match status {
        libc::KERN_SUCCESS => Ok(()),
        libc::KERN_TERMINATED => Err(FreezeError::Exited),
        libc::KERN_NO_ACCESS => Err(FreezeError::Signal(libc::EPERM)),
        _ => Err(FreezeError::Signal(libc::EIO)),
    }
}

pub(super) const fn exchange() -> Exchange {
    Exchange
}

/// No thread runs a visitor for itself.
pub(super) fn is_visiting() -> bool {
    false
}

pub(super) fn prepare() {}

pub(super) fn forget_threads() {}
