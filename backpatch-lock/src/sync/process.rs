//! The process's id, which every use of a queue asks for. The system call would cost a condition
//! variable a third of its time, so the id is kept in a page that the kernel clears at a fork.

use std::ptr;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use once_cell::race::OnceRef;

/// Stands for the page where the kernel cannot clear one.
static NO_PAGE: AtomicU32 = AtomicU32::new(0);
const SIZE: usize = size_of::<AtomicU32>();

pub(crate) fn id() -> u32 {
    // No thread waits for another here, since a fork could lose that other. The loser of a race leaks a
    // page that it never touched.
    static PAGE: OnceRef<'static, AtomicU32> = OnceRef::new();
    let kept = PAGE.get_or_init(map);
    if ptr::eq(kept, &NO_PAGE) {
        return std::process::id();
    }
    // Relaxed: all the threads of a process store the same value.
    if kept.load(Relaxed) == 0 {
        kept.store(std::process::id(), Relaxed);
    }
    kept.load(Relaxed)
}

#[cold]
fn map() -> &'static AtomicU32 {
    let access = libc::PROT_READ | libc::PROT_WRITE;
    let kind = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS;
    // SAFETY: the mapping is new, and the advice is only about that. It starts as zeros, and is never unmapped.
    unsafe {
        let page = libc::mmap(ptr::null_mut(), SIZE, access, kind, -1, 0);
        // An older QEMU accepts any advice, even nonsense, and follows none.
        let is_cleared = page != libc::MAP_FAILED
            && libc::madvise(page, SIZE, -1) != 0
            && libc::madvise(page, SIZE, libc::MADV_WIPEONFORK) == 0;
        if is_cleared { &*page.cast() } else { &NO_PAGE }
    }
}
