//! A global allocator that notices a freezer's calls.

use std::alloc::{GlobalAlloc, Layout, System};

use super::{FREEZERS, sys};

/// Wraps the global allocator, and aborts with a message if a thread allocates or frees while it
/// has others frozen.
///
/// Such a call hangs only on the rare occasion that a frozen thread holds the allocator's lock, and
/// it is easy to make unseen: by dropping the last handle of something, or boxing an error. This
/// finds it the first time. Outside a freeze it costs two loads for each call.
///
/// ```
/// use std::alloc::System;
/// use suspend_point::freeze::CheckedAllocator;
///
/// #[global_allocator]
/// static ALLOCATOR: CheckedAllocator = CheckedAllocator::new(System);
/// # fn main() {}
/// ```
#[derive(Debug)]
pub struct CheckedAllocator<A = System> {
    inner: A,
    report: fn(),
}

impl<A> CheckedAllocator<A> {
    /// Passes every call on to `inner`.
    pub const fn new(inner: A) -> Self {
        Self { inner, report: abort }
    }

    /// Calls `report` in place of aborting, and then makes the call, which may hang.
    ///
    /// `report` runs beside frozen threads, so it must not allocate or lock. If it panics, the
    /// process aborts.
    pub const fn reporting_to(inner: A, report: fn()) -> Self {
        Self { inner, report }
    }

    #[inline]
    fn checked(&self) -> &A {
        if FREEZERS.is_callers_turn() || sys::is_visiting() {
            call(self.report);
        }
        &self.inner
    }
}

/// An allocator must not unwind, and a function with this ABI cannot.
#[cold]
#[expect(improper_ctypes_definitions, reason = "only Rust calls it")]
extern "C" fn call(report: fn()) {
    report();
}

fn abort() {
    sys::write_to_stderr(
        b"suspend-point: a thread allocated or freed memory while it had another frozen, \
          which may hold the allocator's lock. Reserve room before the freeze, and drop values \
          after the thaw. A debugger's backtrace of this abort shows the line.\n",
    );
    std::process::abort();
}

// SAFETY: every call goes to `inner`, unchanged.
unsafe impl<A: GlobalAlloc> GlobalAlloc for CheckedAllocator<A> {
    #[inline]
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller's promise.
        unsafe { self.checked().alloc(layout) }
    }

    #[inline]
    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller's promise.
        unsafe { self.checked().alloc_zeroed(layout) }
    }

    #[inline]
    unsafe fn realloc(&self, block: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        // SAFETY: the caller's promise.
        unsafe { self.checked().realloc(block, layout, size) }
    }

    #[inline]
    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        // SAFETY: the caller's promise.
        unsafe { self.checked().dealloc(block, layout) }
    }
}
