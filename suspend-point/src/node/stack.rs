//! A yielding thread's registers and stack, for conservative collectors.
//!
//! They are saved in a frame that stays on the stack until the thread is cooperative again, and
//! whatever it does meanwhile happens in deeper frames. So each pointer that its callers had is in
//! the saved registers or above that frame, and stays there.

use std::cell::Cell;
use std::ops::Range;
use std::panic::{RefUnwindSafe, UnwindSafe};
use std::{fmt, io, iter};

use super::stack_bounds::own_stack;
use crate::sync::{Link, List};

/// Where a stopped thread's native frames keep their pointers, from
/// [`Stopped::stack`](crate::Stopped::stack) or [`Remote::stack`](crate::Remote::stack).
///
/// It is there only in a world that [saves stacks](crate::Builder::save_stacks), for a thread that
/// is parked, inside `blocking`, or running the stop's closure. Any other thread has left
/// cooperative mode by `set_mode` or the end of a guard, and must have no managed pointers in its
/// frames. In such a world, a thread panics if it yields on a stack that is neither its OS thread's own
/// nor [declared](crate::Thread::on_stack).
///
/// A thread that runs fibers has a part on each of their stacks. Iterating gives them all, this one first.
///
/// The first use on each OS thread asks the system for the stack's bounds, which may allocate.
#[repr(C)]
pub struct NativeStack {
    /// Its place among those that the thread has on show.
    link: Link,
    registers: [usize; cpu::REGISTERS],
    frames: Range<usize>,
}

// SAFETY: the links change only while nobody else can have a reference.
unsafe impl Send for NativeStack {}
// SAFETY: as for `Send`.
unsafe impl Sync for NativeStack {}
impl UnwindSafe for NativeStack {}
impl RefUnwindSafe for NativeStack {}

/// A fiber's stack, in the frame of whoever has declared it.
#[repr(C)]
pub(crate) struct Declared {
    pub(crate) link: Link,
    pub(crate) bounds: Range<usize>,
}

impl IntoIterator for &NativeStack {
    type Item = Self;
    type IntoIter = iter::Successors<Self, fn(&Self) -> Option<Self>>;

    fn into_iter(self) -> Self::IntoIter {
        // SAFETY: the older parts stay on show for as long as this one can be borrowed.
        iter::successors(Some(self), |it| Some(unsafe { it.link.previous()?.cast().as_ref() }))
    }
}

impl fmt::Debug for NativeStack {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("NativeStack")
            .field("registers", &self.registers)
            .field("frames", &self.frames)
            .finish()
    }
}

impl NativeStack {
    /// The addresses from the stack pointer to the stack's base, aligned for `usize`.
    ///
    /// They can be read until the stop ends. A blocked thread runs on meanwhile, and may write
    /// its callers' other variables, so use volatile reads.
    pub fn frames(&self) -> Range<usize> {
        self.frames.clone()
    }

    /// The registers that a call preserves. No others can hold a caller's pointer.
    pub fn registers(&self) -> &[usize] {
        &self.registers
    }

    /// For the stack that the caller is on: the newest of `declared` that it can be, or the OS thread's.
    #[inline(always)]
    pub(crate) fn unsaved(declared: &List) -> Self {
        // SAFETY: each is listed only while its frame lives.
        let mut declared =
            declared.iter_back().map(|it| &unsafe { it.cast::<Declared>().as_ref() }.bounds);
        let frames = declared.find(|bounds| is_on(bounds)).map_or_else(bounds, Range::clone);
        Self { link: Link::default(), registers: [0; cpu::REGISTERS], frames }
    }

    /// Saves the registers and the stack pointer, in the caller's frame. A register that the caller
    /// has used by now is in that frame too.
    #[inline(always)]
    pub(crate) fn save(&mut self) {
        let pointer = cpu::save(&mut self.registers);
        assert!(
            self.frames.contains(&pointer),
            "reached a safepoint on a stack that is not the OS thread's own, in a world that saves stacks: switch to a fiber inside `Thread::on_stack`"
        );
        self.frames.start = pointer;
    }
}

/// Whether the caller is running on this stack. The processor must be one that can save stacks.
pub(crate) fn is_on(stack: &Range<usize>) -> bool {
    stack.contains(&cpu::save(&mut [0; cpu::REGISTERS]))
}

pub(crate) fn check_support() -> io::Result<()> {
    if cpu::REGISTERS == 0 || bounds().is_empty() {
        let message = "saving stacks needs Linux, macOS or Windows, on x86-64 or AArch64";
        return Err(io::Error::new(io::ErrorKind::Unsupported, message));
    }
    Ok(())
}

/// Gets the allocation over with, in case the caller is the thread that will yield.
pub(crate) fn prepare() {
    bounds();
}

fn bounds() -> Range<usize> {
    thread_local!(static BOUNDS: Cell<(usize, usize)> = const { Cell::new((0, 0)) });
    if BOUNDS.get().1 == 0 {
        BOUNDS.set(own_stack().map_or((0, 0), |stack| (stack.start, stack.end)));
    }
    BOUNDS.get().0..BOUNDS.get().1
}

#[cfg(target_arch = "x86_64")]
mod cpu {
    use std::arch::asm;

    /// Windows preserves `rsi`, `rdi` and ten vector registers too.
    pub(super) const REGISTERS: usize = if cfg!(windows) { 28 } else { 6 };

    /// Returns the stack pointer.
    #[inline(always)]
    pub(super) fn save(registers: &mut [usize; REGISTERS]) -> usize {
        let pointer;
        // SAFETY: it writes only to `registers`.
        unsafe {
            asm!(
                "mov [rax], rbx", "mov [rax + 8], rbp", "mov [rax + 16], r12",
                "mov [rax + 24], r13", "mov [rax + 32], r14", "mov [rax + 40], r15",
                "mov rcx, rsp",
                in("rax") registers.as_mut_ptr(), out("rcx") pointer, options(preserves_flags),
            );
            #[cfg(windows)]
            asm!(
                "mov [rax + 48], rsi", "mov [rax + 56], rdi",
                "movups [rax + 64], xmm6", "movups [rax + 80], xmm7", "movups [rax + 96], xmm8",
                "movups [rax + 112], xmm9", "movups [rax + 128], xmm10", "movups [rax + 144], xmm11",
                "movups [rax + 160], xmm12", "movups [rax + 176], xmm13",
                "movups [rax + 192], xmm14", "movups [rax + 208], xmm15",
                in("rax") registers.as_mut_ptr(), options(preserves_flags),
            );
        }
        pointer
    }
}

#[cfg(target_arch = "aarch64")]
mod cpu {
    use std::arch::asm;

    pub(super) const REGISTERS: usize = 20;

    /// Returns the stack pointer.
    #[inline(always)]
    pub(super) fn save(registers: &mut [usize; REGISTERS]) -> usize {
        let pointer;
        // SAFETY: it writes only to `registers`.
        unsafe {
            asm!(
                "stp x19, x20, [x0]", "stp x21, x22, [x0, 16]", "stp x23, x24, [x0, 32]",
                "stp x25, x26, [x0, 48]", "stp x27, x28, [x0, 64]", "stp x29, x30, [x0, 80]",
                "stp d8, d9, [x0, 96]", "stp d10, d11, [x0, 112]", "stp d12, d13, [x0, 128]",
                "stp d14, d15, [x0, 144]",
                "mov x1, sp",
                in("x0") registers.as_mut_ptr(), out("x1") pointer, options(preserves_flags),
            );
        }
        pointer
    }
}

#[cfg(not(any(target_arch = "x86_64", target_arch = "aarch64")))]
mod cpu {
    pub(super) const REGISTERS: usize = 0;

    pub(super) fn save(_: &mut [usize; REGISTERS]) -> usize {
        unreachable!("`check_support` refuses this processor")
    }
}
