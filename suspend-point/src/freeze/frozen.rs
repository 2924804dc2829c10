//! What a freezer can see of a frozen thread.

use std::marker::PhantomData;
use std::mem::MaybeUninit;
use std::ops::Range;
use std::{fmt, slice};

use super::cpu::{self, Registers};
use super::round::{Member, Round};
use super::sys::{self, Thread};

const WORD: usize = size_of::<usize>();

/// A frozen thread. No method blocks or allocates.
///
/// Dropping one from [`Target::freeze`](super::Target::freeze) thaws its thread. One from a
/// [`Group`](super::Group) is only a view, and the group's freeze decides when that ends.
#[must_use = "the thread thaws when this is dropped"]
pub struct Frozen<'a> {
    thread: PhantomData<&'a Thread>,
    registers: Registers,
    /// Mapped and readable while the thread is frozen.
    live: Option<Range<usize>>,
    _own: Option<Round<'static, [Member; 1]>>,
    not_send: PhantomData<*const ()>,
}

impl<'a> Frozen<'a> {
    /// The thread must stay frozen for `'a`, or until `own` is dropped.
    pub(super) fn new(
        thread: &'a Thread,
        registers: Registers,
        own: Option<Round<'static, [Member; 1]>>,
    ) -> Self {
        let (sp, Range { start, end }) = (registers.general[cpu::SP], thread.stack.clone());
        let live = (start..end).contains(&sp).then(|| {
            let lowest = (sp.saturating_sub(cpu::RED_ZONE) / WORD * WORD).max(start);
            sys::first_readable(lowest).min(end)..end
        });
        Self { thread: PhantomData, registers, live, _own: own, not_send: PhantomData }
    }

    /// The address of the instruction that the thread will run next.
    pub fn pc(&self) -> usize {
        self.registers.pc
    }

    /// The stack pointer.
    pub fn sp(&self) -> usize {
        self.registers.general[cpu::SP]
    }

    /// `rbp` or `x29`. It is a frame pointer only in code that keeps one.
    pub fn fp(&self) -> usize {
        self.registers.general[cpu::FP]
    }

    /// The link register, `x30`, on AArch64. x86-64 has none.
    ///
    /// Code that signs its return addresses, as macOS's own does, leaves a signature in the high bits.
    pub fn lr(&self) -> Option<usize> {
        cpu::LR.map(|lr| self.registers.general[lr])
    }

    /// Every general register, by its DWARF number. Vector registers are not among them.
    ///
    /// | Processor | Order |
    /// | --- | --- |
    /// | x86-64 | `rax`, `rdx`, `rcx`, `rbx`, `rsi`, `rdi`, `rbp`, `rsp`, `r8` to `r15` |
    /// | AArch64 | `x0` to `x30`, `sp` |
    pub fn registers(&self) -> &[usize] {
        &self.registers.general
    }

    /// The part of the stack that is in use: from the red zone under the stack pointer, where the
    /// platform has one, to the top. It starts on a word boundary.
    ///
    /// There is none if the thread is running on another stack, such as a fiber's or that of a
    /// signal handler. Then nothing says how much of its own is in use.
    pub fn live_stack(&self) -> Option<Range<usize>> {
        self.live.clone()
    }

    /// The word at `address`, if it lies in the [live stack](Self::live_stack). Any address is
    /// safe to ask for, so an unwinder can follow pointers that it does not trust.
    pub fn read_stack(&self, address: usize) -> Option<usize> {
        let live = self.live.as_ref()?;
        let is_live = live.contains(&address) && WORD <= live.end - address;
        // SAFETY: the word is in the live stack.
        is_live.then(|| unsafe { cpu::read(address) })
    }

    /// Copies as much of the [live stack](Self::live_stack) as fits in `buffer`, from its start,
    /// where the innermost frames are. Returns the bytes copied, which are the first of `buffer`.
    pub fn copy_stack<'b>(&self, buffer: &'b mut [MaybeUninit<u8>]) -> &'b mut [u8] {
        let live = self.live_stack().unwrap_or_default();
        let (to, len) = (buffer.as_mut_ptr().cast(), buffer.len().min(live.len()));
        // SAFETY: both have `len` bytes, and the copy initializes those of the buffer.
        unsafe {
            cpu::copy(live.start, to, len);
            slice::from_raw_parts_mut(to, len)
        }
    }
}

impl fmt::Debug for Frozen<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Frozen").field(&self.registers).finish()
    }
}
