//! Whether the process has other threads.

/// False where that cannot be told. It is safe in a signal handler.
pub(crate) fn is_only_thread() -> bool {
    #[cfg(all(target_os = "linux", not(miri), not(all(loom, feature = "loom"))))]
    // SAFETY: all zeros is a valid `stat`, and the call writes only to it.
    unsafe {
        let mut status: libc::stat = std::mem::zeroed();
        // Linux gives this folder two links, and one for each thread.
        libc::stat(c"/proc/self/task".as_ptr(), &mut status) == 0 && status.st_nlink == 3
    }
    #[cfg(not(all(target_os = "linux", not(miri), not(all(loom, feature = "loom")))))]
    false
}
