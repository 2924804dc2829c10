//! The process's id, which every use of a queue asks for. The system call would cost a condition
//! variable a third of its time, so the id is kept in a page that the kernel clears at a fork.

use std::ptr;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed};
use std::sync::atomic::{AtomicPtr, AtomicU32};

/// Stands for the page where the kernel cannot clear one.
const NO_PAGE: *mut AtomicU32 = ptr::dangling_mut();
const SIZE: usize = size_of::<AtomicU32>();

pub(crate) fn id() -> u32 {
    let Some(kept) = page() else { return std::process::id() };
    // Relaxed: all the threads of a process store the same value.
    if kept.load(Relaxed) == 0 {
        kept.store(std::process::id(), Relaxed);
    }
    kept.load(Relaxed)
}

/// No thread waits for another here, since a fork could lose that other.
fn page() -> Option<&'static AtomicU32> {
    static PAGE: AtomicPtr<AtomicU32> = AtomicPtr::new(ptr::null_mut());
    // Acquire pairs with the exchange below.
    let mut page = PAGE.load(Acquire);
    if page.is_null() {
        // The loser of a race leaks a page that it never touched.
        let ours = map();
        page = PAGE.compare_exchange(page, ours, AcqRel, Acquire).err().unwrap_or(ours);
    }
    // SAFETY: it starts as zeros, and is never unmapped.
    (page != NO_PAGE).then(|| unsafe { &*page })
}

#[cold]
fn map() -> *mut AtomicU32 {
    let access = libc::PROT_READ | libc::PROT_WRITE;
    let kind = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS;
    // SAFETY: the mapping is new, and the advice is only about that.
    unsafe {
        let page = libc::mmap(ptr::null_mut(), SIZE, access, kind, -1, 0);
        // An older QEMU accepts any advice, even nonsense, and follows none.
        let is_cleared = page != libc::MAP_FAILED
            && libc::madvise(page, SIZE, -1) != 0
            && libc::madvise(page, SIZE, libc::MADV_WIPEONFORK) == 0;
        if is_cleared { page.cast() } else { NO_PAGE }
    }
}
