//! x86-64.

use super::{Link, read};
use crate::engine::Registers;
use crate::runtime::threads::Context;
use crate::runtime::{Entry, Slot};

const RET: u8 = 0xc3;

/// Stores are seen in order, so a new object's header is seen before any reference to it.
pub const REORDERS_STORES: bool = false;

/// Calls `code` with `context` in Cranelift's pinned register.
///
/// # Safety
///
/// As for calling an [`Entry`].
#[inline(always)]
pub unsafe fn call(code: Entry, context: &Context, frame: *const Slot) -> u64 {
    let context = std::ptr::from_ref(context);
    let result;
    // SAFETY: this is a C call, and the caller's promise.
    unsafe {
        std::arch::asm!(
            "call {code}",
            code = in(reg) code,
            in("rdi") context,
            in("rsi") frame,
            in("r15") context,
            lateout("rax") result,
            clobber_abi("C"),
        );
    }
    result
}

/// The link of the function that starts at `start`, which a frozen thread is in.
///
/// Cranelift's functions begin `push rbp; mov rbp, rsp`, and end `pop rbp; ret`.
///
/// # Safety
///
/// `registers` are that thread's, and its `pc` is in that function.
pub unsafe fn caller_of_top(registers: Registers, start: usize) -> Link {
    let Registers { pc, sp, fp, .. } = registers;
    // SAFETY: the caller's promise, and the shape above.
    unsafe {
        if pc == start || read::<u8>(pc) == RET {
            Link { return_address: read(sp), fp }
        } else {
            Link::at(if pc == start + 1 { sp } else { fp })
        }
    }
}

/// The body of a naked function that is a gate to `$function`, whose arguments are all in registers.
macro_rules! gate {
    ($function:path) => {
        std::arch::naked_asm!(
            "2:",
            "push qword ptr [r15 + {top}]",
            "mov [r15 + {top}], rsi",
            "call {function}",
            "pop qword ptr [r15 + {top}]",
            "ret",
            ".org 2b + {size}, 0xcc",
            top = const $crate::runtime::threads::SlotStack::TOP,
            function = sym $function,
            size = const $crate::engine::cpu::GATE_BYTES,
        )
    };
}
pub(crate) use gate;

/// The link of the gate that starts at `start`.
///
/// # Safety
///
/// `registers` are those of a thread that is frozen in that gate.
pub unsafe fn caller_of_gate(registers: Registers, start: usize) -> Link {
    let Registers { pc, sp, fp, .. } = registers;
    // SAFETY: the caller's promise, and the shape above.
    unsafe {
        let pushed = if pc == start || read::<u8>(pc) == RET { 0 } else { 8 };
        Link { return_address: read(sp + pushed), fp }
    }
}
