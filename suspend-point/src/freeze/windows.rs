//! Freezing by `SuspendThread`: what a round needs of the system.
//!
//! Nothing that a round calls takes the lock of the heap or of the loader.

use std::cell::OnceCell;
use std::ops::Range;
use std::os::windows::io::{AsRawHandle, FromRawHandle, OwnedHandle};
pub(super) use std::process::id as process;
use std::sync::Arc;
pub(super) use std::sync::atomic::{AtomicU32, AtomicUsize};
use std::time::Duration;
use std::{fs::File, io, io::Write, mem::ManuallyDrop, ptr};

use windows_sys::Win32::System::Diagnostics::Debug::{self, CONTEXT, GetThreadContext};
use windows_sys::Win32::System::Memory::{
    MEM_COMMIT, MEMORY_BASIC_INFORMATION, PAGE_GUARD, VirtualQuery,
};
use windows_sys::Win32::System::Threading::{
    GetCurrentThreadId, OpenThread, ResumeThread, SuspendThread, THREAD_GET_CONTEXT,
    THREAD_SUSPEND_RESUME,
};

pub(super) use super::cpu::Registers;
pub(super) use super::gap::Gap;
use super::round::Entry;
pub(super) use super::suspension::{Exchange, Mailbox, Sleepers};
use super::{FREEZERS, FreezeError};
use crate::node::own_stack;
pub(super) use crate::sync::Deadline;

/// How long to sleep between looks, in the waits that are too rare to deserve a wake-up.
const NAP: Duration = Duration::from_micros(100);

/// There is no signal to choose, or to lose.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Signal;

impl Signal {
    pub(super) fn harmless() -> io::Result<Self> {
        Ok(Self)
    }

    pub(super) fn check(self) -> Result<(), FreezeError> {
        Ok(())
    }
}

pub(super) struct Thread {
    pub(super) stack: Range<usize>,
    /// While it is open, no other thread gets the id.
    handle: OwnedHandle,
    id: u32,
}

impl Thread {
    fn current() -> io::Result<Self> {
        let id = current_thread() as u32;
        // SAFETY: it has no preconditions.
        let handle = unsafe { OpenThread(THREAD_SUSPEND_RESUME | THREAD_GET_CONTEXT, 0, id) };
        if handle.is_null() {
            return Err(io::Error::last_os_error());
        }
        // SAFETY: the handle is open, and nobody else's.
        let handle = unsafe { OwnedHandle::from_raw_handle(handle) };
        Ok(Self { stack: own_stack().unwrap_or_default(), handle, id })
    }

    pub(super) fn id(&self) -> u64 {
        self.id.into()
    }

    pub(super) fn is_in(&self, _process: u32) -> bool {
        true
    }

    pub(super) fn is_current(&self) -> bool {
        self.id as usize == current_thread()
    }

    /// The handle outlasts the thread. Waiting could also hang a process on its way out, which ends
    /// the freezer's thread before it runs the last one's destructors.
    pub(super) fn must_outlast_claim(&self) -> bool {
        false
    }

    pub(super) fn suspend(&self) -> Result<(), FreezeError> {
        // SAFETY: the handle is open.
        let count = unsafe { SuspendThread(self.handle.as_raw_handle()) };
        if count == u32::MAX { Err(last_error()) } else { Ok(()) }
    }

    pub(super) fn registers(&self) -> Option<Result<Registers, FreezeError>> {
        let Context(it) = &mut Context::default();
        it.ContextFlags = if cfg!(target_arch = "x86_64") {
            Debug::CONTEXT_CONTROL_AMD64 | Debug::CONTEXT_INTEGER_AMD64
        } else {
            Debug::CONTEXT_CONTROL_ARM64 | Debug::CONTEXT_INTEGER_ARM64
        };
        // SAFETY: the handle is open, and the context is aligned.
        if unsafe { GetThreadContext(self.handle.as_raw_handle(), it) } == 0 {
            return Some(Err(last_error()));
        }
        #[cfg(target_arch = "x86_64")]
        #[rustfmt::skip]
        let (pc, general) = (it.Rip, [
            it.Rax, it.Rdx, it.Rcx, it.Rbx, it.Rsi, it.Rdi, it.Rbp, it.Rsp,
            it.R8, it.R9, it.R10, it.R11, it.R12, it.R13, it.R14, it.R15,
        ]);
        #[cfg(target_arch = "aarch64")]
        let (pc, general) = {
            let mut general = [it.Sp; 32];
            // SAFETY: both fields of the union are the same 31 words.
            general[..31].copy_from_slice(unsafe { &it.Anonymous.X });
            (it.Pc, general)
        };
        Some(Ok(Registers { pc: pc as usize, general: general.map(|word| word as usize) }))
    }

    pub(super) fn resume(&self) {
        // SAFETY: the handle is open.
        unsafe { ResumeThread(self.handle.as_raw_handle()) };
    }

    pub(super) fn is_deaf_to(&self, _: Signal) -> bool {
        false
    }
}

/// The OS wants this alignment, which the bindings leave out.
#[derive(Default)]
#[repr(C, align(16))]
struct Context(CONTEXT);

fn last_error() -> FreezeError {
    FreezeError::Signal(io::Error::last_os_error().raw_os_error().unwrap_or(0))
}

/// Ends the thread's registrations when it exits, leaked or not.
struct Local(Arc<Entry>);

impl Drop for Local {
    fn drop(&mut self) {
        FREEZERS.retire(&self.0);
    }
}

pub(super) fn own_entry() -> io::Result<Arc<Entry>> {
    thread_local!(static LOCAL: OnceCell<Local> = const { OnceCell::new() });
    let entry = LOCAL.try_with(|local| match local.get() {
        Some(Local(entry)) => Ok(entry.clone()),
        None => {
            let entry = Arc::new(Entry::new(Thread::current()?));
            Ok(local.get_or_init(|| Local(entry)).0.clone())
        }
    });
    entry.unwrap_or_else(|_| {
        Err(io::Error::other("the thread is exiting: register it when it starts"))
    })
}

pub(super) const fn exchange() -> Exchange {
    Exchange
}

#[inline]
pub(super) fn current_thread() -> usize {
    // SAFETY: it has no preconditions.
    unsafe { GetCurrentThreadId() as usize }
}

/// No thread runs a visitor for itself.
pub(super) fn is_visiting() -> bool {
    false
}

pub(super) fn nap() {
    std::thread::sleep(NAP);
}

/// The stack pointer can be in a guard page that its thread has not touched yet. Another thread
/// that touches it gets an exception.
pub(super) fn first_readable(mut address: usize) -> usize {
    let (mut region, size) =
        (MEMORY_BASIC_INFORMATION::default(), size_of::<MEMORY_BASIC_INFORMATION>());
    // SAFETY: the call only looks the address up, and writes a local of the size given.
    while unsafe { VirtualQuery(ptr::without_provenance(address), &mut region, size) } != 0 {
        if region.State == MEM_COMMIT && region.Protect & PAGE_GUARD == 0 {
            return address;
        }
        address = region.BaseAddress.addr() + region.RegionSize;
    }
    usize::MAX
}

/// Writing to `stderr()` takes a lock, which a frozen thread may hold.
pub(super) fn write_to_stderr(message: &[u8]) {
    // SAFETY: the handle is only borrowed, and a write to a bad one fails.
    let file = ManuallyDrop::new(unsafe { File::from_raw_handle(io::stderr().as_raw_handle()) });
    let _ = (&*file).write_all(message);
}
