//! Asking a thread to freeze, and taking its answer, where the OS does the thread's part.
//!
//! The call that suspends may only start that. The one that reads the registers waits until it has
//! taken effect.

use std::cell::UnsafeCell;
use std::panic::RefUnwindSafe;
use std::time::Duration;

use super::FreezeError;
use super::sys::{Gap, Registers, Signal, Thread};
use crate::sync::barrier;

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

    #[cfg(unix)]
    pub fn reset(&self) {}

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

impl Exchange {
    /// # Safety
    ///
    /// The thread must be claimed, and its mailbox ready.
    pub unsafe fn ask(&self, thread: &Thread, _: &Mailbox, _: Signal) -> Result<(), FreezeError> {
        thread.suspend()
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
        let registers = match thread.registers()? {
            Ok(registers) => registers,
            Err(error) => return Some(Err(error)),
        };
        // Pairs with the kernel's own, on the thread's way in.
        barrier::fence();
        // SAFETY: the caller has the turn.
        unsafe { *mailbox.registers.get() = registers };
        Some(Ok(()))
    }

    /// Thaws a thread that has been asked.
    pub fn release(&self, thread: &Thread, mailbox: &Mailbox, _: &mut Sleepers) {
        // Pairs with the kernel's own, on the thread's way out.
        barrier::fence();
        thread.resume();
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
