//! The system's allocator, behind `suspend-point`'s check for calls beside a frozen thread.

use std::alloc::{GlobalAlloc, Layout, System};
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use suspend_point::freeze::CheckedAllocator;

static BEGUN: AtomicU64 = AtomicU64::new(0);
static RETURNED: AtomicU64 = AtomicU64::new(0);

/// For `#[global_allocator]`: what its [`CheckedAllocator`] does about such a call.
pub enum Allocator {
    Counting,
    Aborting,
}

/// The calls that [`Allocator::Counting`] has had beside a frozen thread, in the whole process.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct BesideFrozen {
    pub begun: u64,
    /// Those whose round of samples has ended.
    pub returned: u64,
}

impl BesideFrozen {
    /// It does not allocate.
    pub fn count() -> Self {
        Self { returned: RETURNED.load(Relaxed), begun: BEGUN.load(Relaxed) }
    }

    pub fn end_round() {
        RETURNED.store(BEGUN.load(Relaxed), Relaxed);
    }
}

impl Allocator {
    #[inline(always)]
    fn checked(&self) -> CheckedAllocator {
        match self {
            Self::Counting => {
                CheckedAllocator::reporting_to(System, || _ = BEGUN.fetch_add(1, Relaxed))
            }
            Self::Aborting => CheckedAllocator::new(System),
        }
    }
}

// SAFETY: every call reaches `System`, unchanged.
unsafe impl GlobalAlloc for Allocator {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller's promise.
        unsafe { self.checked().alloc(layout) }
    }

    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller's promise.
        unsafe { self.checked().alloc_zeroed(layout) }
    }

    unsafe fn realloc(&self, block: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        // SAFETY: the caller's promise.
        unsafe { self.checked().realloc(block, layout, size) }
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        // SAFETY: the caller's promise.
        unsafe { self.checked().dealloc(block, layout) }
    }
}
