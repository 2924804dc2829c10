//! What is particular to a CPU: entering and leaving compiled code, and reading its half-built
//! native frames.
//!
//! Compiled code calls the host through *gates*. A gate sets the thread's `Top` to the end of the
//! frames, calls a function, and puts `Top` back. It is assembly because a thread may be frozen
//! before the first store or after the second, where only its return address says what it is in,
//! and nothing says where a Rust function's prologue has got to.

#[cfg(target_arch = "aarch64")]
#[path = "aarch64.rs"]
mod imp;
#[cfg(target_arch = "x86_64")]
#[path = "x86_64.rs"]
mod imp;
#[cfg(not(all(unix, any(target_arch = "x86_64", target_arch = "aarch64"))))]
compile_error!("runtime-demo needs Linux or macOS, on x86-64 or AArch64");

pub(super) use imp::{REORDERS_STORES, call, caller_of_gate, caller_of_top, gate};

/// Every gate is padded to this size.
pub(super) const GATE_BYTES: usize = 32;

/// Where a native frame returns to, and its caller's frame pointer.
#[derive(Clone, Copy)]
pub(super) struct Link {
    pub return_address: usize,
    pub fp: usize,
}

impl Link {
    /// # Safety
    ///
    /// `fp` is the frame pointer of a whole frame, on a stack that is not changing.
    pub unsafe fn at(fp: usize) -> Self {
        // SAFETY: on both CPUs it points at the saved frame pointer, then the return address.
        let [fp, return_address] = unsafe { read(fp) };
        Self { return_address, fp }
    }
}

/// # Safety
///
/// There is a `T` at `address`.
unsafe fn read<T>(address: usize) -> T {
    // SAFETY: the caller's promise.
    unsafe { std::ptr::with_exposed_provenance::<T>(address).read_unaligned() }
}
