//! x86-64.

use super::{Link, read};
use crate::engine::Registers;
use crate::runtime::threads::Context;
use crate::runtime::{Entry, Slot};

/// Stores are seen in order, so a new object's header is seen before any reference to it.
pub const NEEDS_PUBLICATION_FENCE: bool = false;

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
    const RET: u8 = 0xc3;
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
