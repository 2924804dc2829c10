//! `FlushProcessWriteBuffers`, which interrupts each processor that is running one of our threads.

use std::io;

use windows_sys::Win32::System::LibraryLoader::{GetModuleHandleA, GetProcAddress};
use windows_sys::Win32::System::Threading::FlushProcessWriteBuffers;

/// False under Wine, where the call may do nothing.
pub(crate) fn prepare() -> bool {
    // SAFETY: both names end in a zero, and that library is never unloaded.
    unsafe {
        let system = GetModuleHandleA(c"ntdll.dll".as_ptr().cast());
        !system.is_null() && GetProcAddress(system, c"wine_get_version".as_ptr().cast()).is_none()
    }
}

pub(super) fn fence_every_thread(_: impl Iterator) -> io::Result<()> {
    // SAFETY: it has no preconditions.
    unsafe { FlushProcessWriteBuffers() };
    Ok(())
}
