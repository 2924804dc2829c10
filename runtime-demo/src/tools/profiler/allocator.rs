//! The system's allocator, watched for calls from a thread that has another one frozen.

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

thread_local! {
    /// Constant, and with no destructor, so that reading it does not allocate.
    static IS_FREEZING: Cell<bool> = const { Cell::new(false) };
}

static BEGUN: AtomicU64 = AtomicU64::new(0);
static RETURNED: AtomicU64 = AtomicU64::new(0);

/// For `#[global_allocator]`: what it does about a call beside a frozen thread. Freeing is such a
/// call too, since it takes the same lock.
pub enum Allocator {
    Counting,
    Aborting,
}

/// The calls that [`Allocator`] has had beside a frozen thread, in the whole process.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct BesideFrozen {
    pub begun: u64,
    pub returned: u64,
}

impl BesideFrozen {
    /// It does not allocate.
    pub fn count() -> Self {
        Self { returned: RETURNED.load(Relaxed), begun: BEGUN.load(Relaxed) }
    }
}

/// Runs `f`, which freezes a thread and thaws it.
pub(super) fn watched<R>(f: impl FnOnce() -> R) -> R {
    IS_FREEZING.set(true);
    let result = f();
    IS_FREEZING.set(false);
    result
}

impl Allocator {
    #[inline(always)]
    fn call<R>(&self, f: impl FnOnce() -> R) -> R {
        if IS_FREEZING.get() { self.call_beside_frozen(f) } else { f() }
    }

    #[cold]
    fn call_beside_frozen<R>(&self, f: impl FnOnce() -> R) -> R {
        if let Self::Aborting = self {
            let message = b"the allocator was called beside a frozen thread\n";
            // SAFETY: those are the message's bytes. `stderr()` has a lock that may be frozen too.
            unsafe { libc::write(libc::STDERR_FILENO, message.as_ptr().cast(), message.len()) };
            std::process::abort();
        }
        BEGUN.fetch_add(1, Relaxed);
        let result = f();
        RETURNED.fetch_add(1, Relaxed);
        result
    }
}

// SAFETY: every call goes to `System`, unchanged.
unsafe impl GlobalAlloc for Allocator {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller's promise.
        self.call(|| unsafe { System.alloc(layout) })
    }

    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller's promise.
        self.call(|| unsafe { System.alloc_zeroed(layout) })
    }

    unsafe fn realloc(&self, block: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        // SAFETY: the caller's promise.
        self.call(|| unsafe { System.realloc(block, layout, size) })
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        // SAFETY: the caller's promise.
        self.call(|| unsafe { System.dealloc(block, layout) })
    }
}
