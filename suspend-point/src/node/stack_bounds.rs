//! Where the calling thread's stack lies.

use std::ops::Range;

/// The addresses that the calling thread's own stack may come to fill, if the OS will say. A fiber
/// or a signal handler may be running elsewhere. It may allocate, and read a file.
pub(crate) fn own_stack() -> Option<Range<usize>> {
    imp::own_stack()
}

#[cfg(target_os = "linux")]
mod imp {
    use std::ops::Range;
    use std::{mem, ptr};

    /// With no limit, the first thread's stack is said to reach down to the next mapping, and later
    /// mappings may come between the two. None comes this close.
    const LARGEST_GROWN: usize = 1 << 31;

    pub(super) fn own_stack() -> Option<Range<usize>> {
        let (mut low, mut size) = (ptr::null_mut(), 0);
        // SAFETY: the pointers are to locals, and the attributes are used only once they are made.
        let status = unsafe {
            let mut attributes = mem::zeroed();
            if libc::pthread_getattr_np(libc::pthread_self(), &mut attributes) != 0 {
                return None;
            }
            let status = libc::pthread_attr_getstack(&attributes, &mut low, &mut size);
            libc::pthread_attr_destroy(&mut attributes);
            status
        };
        let high = (status == 0).then(|| low.addr() + size)?;
        // SAFETY: it has no preconditions. The kernel puts these bytes atop the first stack.
        let first_stack = unsafe { libc::getauxval(libc::AT_RANDOM) } as usize;
        if first_stack.abs_diff(high) < 64 << 10 && is_first_thread() {
            // musl gives only the part that has been grown into so far.
            let limit = cfg!(target_env = "musl").then(stack_limit).flatten();
            size = limit.unwrap_or(size).min(LARGEST_GROWN);
        }
        Some(high.saturating_sub(size)..high)
    }

    fn is_first_thread() -> bool {
        // SAFETY: neither has preconditions.
        unsafe { libc::syscall(libc::SYS_gettid) == libc::c_long::from(libc::getpid()) }
    }

    fn stack_limit() -> Option<usize> {
        let mut limit = libc::rlimit { rlim_cur: 0, rlim_max: 0 };
        // SAFETY: the pointer is to a local.
        let status = unsafe { libc::getrlimit(libc::RLIMIT_STACK, &mut limit) };
        (status == 0).then(|| limit.rlim_cur.try_into().unwrap_or(usize::MAX))
    }
}

#[cfg(target_os = "macos")]
mod imp {
    pub(super) fn own_stack() -> Option<std::ops::Range<usize>> {
        // SAFETY: the calling thread is alive.
        unsafe {
            let high = libc::pthread_get_stackaddr_np(libc::pthread_self()).addr();
            Some(high - libc::pthread_get_stacksize_np(libc::pthread_self())..high)
        }
    }
}

#[cfg(windows)]
mod imp {
    use windows_sys::Win32::System::Threading::GetCurrentThreadStackLimits;

    pub(super) fn own_stack() -> Option<std::ops::Range<usize>> {
        let (mut low, mut high) = (0, 0);
        // SAFETY: the pointers are to locals.
        unsafe { GetCurrentThreadStackLimits(&mut low, &mut high) };
        Some(low..high)
    }
}

#[cfg(not(any(target_os = "linux", target_os = "macos", windows)))]
mod imp {
    pub(super) fn own_stack() -> Option<std::ops::Range<usize>> {
        None
    }
}
