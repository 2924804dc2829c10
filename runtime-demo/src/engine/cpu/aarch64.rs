//! AArch64.

use super::{Link, read};
use crate::engine::Registers;
use crate::runtime::threads::Context;
use crate::runtime::{Entry, Slot};

/// Without a fence, a racing reader could see a reference before its object's header or fields.
pub const REORDERS_STORES: bool = true;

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
            "blr {code}",
            code = in(reg) code,
            inlateout("x0") context.expose_provenance() as u64 => result,
            in("x1") frame,
            in("x21") context,
            clobber_abi("C"),
        );
    }
    result
}

/// The link of the function that starts at `start`, which a frozen thread is in.
///
/// Cranelift's functions begin `stp fp, lr, [sp, #-16]!; mov fp, sp`, and end
/// `ldp fp, lr, [sp], #16; ret`. The JIT turns off pointer authentication and branch targets.
///
/// # Safety
///
/// `registers` are that thread's, and its `pc` is in that function.
pub unsafe fn caller_of_top(registers: Registers, start: usize) -> Link {
    const RET: u32 = 0xd65f_03c0;
    let Registers { pc, fp, lr, .. } = registers;
    // SAFETY: the caller's promise, and the shape above.
    unsafe {
        if pc <= start + 4 || read::<u32>(pc) == RET {
            Link { return_address: lr.unwrap_or(0), fp }
        } else {
            Link::at(fp)
        }
    }
}

/// The body of a naked function that is a gate to `$function`, whose arguments are all in registers.
macro_rules! gate {
    ($function:path) => {
        std::arch::naked_asm!(
            "ldr x9, [x21, #{top}]",
            "stp x9, x30, [sp, #-16]!",
            "str x1, [x21, #{top}]",
            "bl {function}",
            "ldp x9, x30, [sp], #16",
            "str x9, [x21, #{top}]",
            "ret",
            // The eighth instruction fills `GATE_BYTES`.
            "brk #0",
            top = const $crate::runtime::threads::SlotStack::TOP,
            function = sym $function,
        )
    };
}
pub(crate) use gate;

/// The link of a gate. The link register is overwritten only between its two stores.
///
/// # Safety
///
/// `registers` are those of a thread that is frozen in a gate, outside those stores.
pub unsafe fn caller_of_gate(registers: Registers, _start: usize) -> Link {
    Link { return_address: registers.lr.unwrap_or(0), fp: registers.fp }
}
