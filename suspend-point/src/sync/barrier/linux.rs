//! `membarrier(2)`, whose private expedited command needs Linux 4.14.

use std::io;

/// Says whether a heavy barrier will work. In a process that has threads, the first call takes
/// milliseconds. Later ones are quick, and notice a sandbox that has been set up since.
pub(crate) fn prepare() -> bool {
    register().is_ok()
}

fn register() -> io::Result<()> {
    membarrier(libc::MEMBARRIER_CMD_REGISTER_PRIVATE_EXPEDITED)
}

/// The call is a full fence for its caller too, on entry and on return.
pub(super) fn fence_every_thread(_: impl Iterator) -> io::Result<()> {
    let fence = || membarrier(libc::MEMBARRIER_CMD_PRIVATE_EXPEDITED);
    // Under gVisor, a forked child does not inherit the registration.
    fence().or_else(|_| register().and_then(|()| fence()))
}

fn membarrier(command: libc::c_int) -> io::Result<()> {
    // SAFETY: the call takes three integers and touches no memory of ours.
    match unsafe { libc::syscall(libc::SYS_membarrier, command, 0, 0) } {
        0 => Ok(()),
        _ => Err(io::Error::last_os_error()),
    }
}
