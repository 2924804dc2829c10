//! Asking a thread to freeze, and taking its answer, where the OS does the thread's part.
//!
//! `SuspendThread` only starts a suspension. `GetThreadContext` waits until it has taken effect.

use std::cell::UnsafeCell;
use std::io;
use std::os::windows::io::AsRawHandle;
use std::panic::RefUnwindSafe;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::fence;
use std::time::Duration;

use windows_sys::Win32::System::Diagnostics::Debug::{self, CONTEXT, GetThreadContext};
use windows_sys::Win32::System::Threading::{ResumeThread, SuspendThread};

use super::{FreezeError, Gap, Registers, Signal, Thread};

#[derive(Default)]
pub struct Exchange;

/// No thread sleeps of its own accord.
#[derive(Default)]
pub struct Sleepers(());

pub struct Mailbox {
    registers: UnsafeCell<Registers>,
    gap: Gap,
}

// SAFETY: only the freezer that has the turn uses the cell.
unsafe impl Sync for Mailbox {}
impl RefUnwindSafe for Mailbox {}

impl Mailbox {
    pub fn new() -> Self {
        Self { registers: UnsafeCell::default(), gap: Gap::new() }
    }

    /// Whether the thread has had time to run.
    pub fn is_ready(&self) -> bool {
        self.gap.is_over()
    }

    /// # Safety
    ///
    /// The caller has had the thread's answer, and has not released it.
    pub unsafe fn registers(&self) -> Registers {
        // SAFETY: the caller has the turn.
        unsafe { *self.registers.get() }
    }
}

/// The OS wants this alignment, which the bindings leave out.
#[derive(Default)]
#[repr(C, align(16))]
struct Context(CONTEXT);

impl Exchange {
    /// # Safety
    ///
    /// The thread must be claimed, and its mailbox ready.
    pub unsafe fn ask(&self, thread: &Thread, _: &Mailbox, _: Signal) -> Result<(), FreezeError> {
        // SAFETY: the handle is open.
        let count = unsafe { SuspendThread(thread.handle.as_raw_handle()) };
        if count == u32::MAX { Err(last_error()) } else { Ok(()) }
    }

    /// Waits until the thread is frozen.
    ///
    /// # Safety
    ///
    /// The thread must have been asked, and not released.
    pub unsafe fn answer(
        &self,
        thread: &Thread,
        mailbox: &Mailbox,
    ) -> Option<Result<(), FreezeError>> {
        let Context(it) = &mut Context::default();
        it.ContextFlags = if cfg!(target_arch = "x86_64") {
            Debug::CONTEXT_CONTROL_AMD64 | Debug::CONTEXT_INTEGER_AMD64
        } else {
            Debug::CONTEXT_CONTROL_ARM64 | Debug::CONTEXT_INTEGER_ARM64
        };
        // SAFETY: the handle is open, and the context is aligned.
        if unsafe { GetThreadContext(thread.handle.as_raw_handle(), it) } == 0 {
            return Some(Err(last_error()));
        }
        // Pairs with the kernel's own, on the thread's way in.
        fence(SeqCst);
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
        let registers = Registers { pc: pc as usize, general: general.map(|word| word as usize) };
        // SAFETY: the caller has the turn.
        unsafe { *mailbox.registers.get() = registers };
        Some(Ok(()))
    }

    /// Thaws a thread that has been asked.
    pub fn release(&self, thread: &Thread, mailbox: &Mailbox, _: &mut Sleepers) {
        // Pairs with the kernel's own, on the thread's way out.
        fence(SeqCst);
        // SAFETY: the handle is open.
        unsafe { ResumeThread(thread.handle.as_raw_handle()) };
        mailbox.gap.begin();
    }

    /// A round waits only for a gap to end.
    pub fn wait(&self, timeout: Duration) {
        std::thread::sleep(timeout);
    }

    pub fn begin(&self, _threads: usize) {}

    /// A thread needs no core to be suspended.
    pub fn is_crowded(&self) -> bool {
        false
    }

    pub fn listen(&self) {}

    pub fn ring(&self) {}

    pub fn wake(&self, _: &mut Sleepers) {}
}

fn last_error() -> FreezeError {
    FreezeError::Signal(io::Error::last_os_error().raw_os_error().unwrap_or(0))
}
