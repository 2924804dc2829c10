//! What depends on the processor: its registers, and reading a stack.

use std::arch::asm;

#[cfg(target_arch = "x86_64")]
mod layout {
    pub const COUNT: usize = 16;
    pub const FP: usize = 6;
    pub const SP: usize = 7;
    pub const LR: Option<usize> = None;
    /// The bytes below the stack pointer that code may keep data in.
    pub const RED_ZONE: usize = if cfg!(windows) { 0 } else { 128 };
}

#[cfg(target_arch = "aarch64")]
mod layout {
    pub const COUNT: usize = 32;
    pub const FP: usize = 29;
    pub const SP: usize = 31;
    pub const LR: Option<usize> = Some(30);
    /// The bytes below the stack pointer that code may keep data in.
    pub const RED_ZONE: usize = if cfg!(target_os = "macos") {
        128
    } else if cfg!(windows) {
        16
    } else {
        0
    };
}

pub(super) use layout::{COUNT, FP, LR, RED_ZONE, SP};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct Registers {
    pub(super) pc: usize,
    /// By their DWARF numbers.
    pub(super) general: [usize; COUNT],
}

/// Copies bytes from a stack.
///
/// This is assembly because a stack has bytes that Rust may not read: padding, dead slots, a
/// sanitizer's red zones, and atomics that other threads are writing.
///
/// # Safety
///
/// `len` bytes at `from` must be mapped and readable, and as many at `to` the caller's to write.
pub(super) unsafe fn copy(from: usize, to: *mut u8, len: usize) {
    // SAFETY: the caller's promise. The code touches only those bytes.
    unsafe {
        #[cfg(target_arch = "x86_64")]
        asm!(
            "rep movsb",
            inout("rsi") from => _, inout("rdi") to => _, inout("rcx") len => _,
            options(nostack, preserves_flags),
        );
        #[cfg(target_arch = "aarch64")]
        asm!(
            "2:", "cmp {len}, #8", "b.lo 3f",
            "ldr {word}, [{from}], #8", "str {word}, [{to}], #8", "sub {len}, {len}, #8", "b 2b",
            "3:", "cbz {len}, 4f",
            "ldrb {word:w}, [{from}], #1", "strb {word:w}, [{to}], #1", "sub {len}, {len}, #1", "b 3b",
            "4:",
            from = inout(reg) from => _, to = inout(reg) to => _, len = inout(reg) len => _,
            word = out(reg) _,
            options(nostack),
        );
    }
}

/// Reads a word of a stack, in assembly for the same reason.
///
/// # Safety
///
/// The word must be mapped and readable.
pub(super) unsafe fn read(address: usize) -> usize {
    let word;
    // SAFETY: the caller's promise.
    unsafe {
        #[cfg(target_arch = "x86_64")]
        asm!("mov {}, [{}]", lateout(reg) word, in(reg) address, options(nostack, readonly));
        #[cfg(target_arch = "aarch64")]
        asm!("ldr {}, [{}]", lateout(reg) word, in(reg) address, options(nostack, readonly));
    }
    word
}
