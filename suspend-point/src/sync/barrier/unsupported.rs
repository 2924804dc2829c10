//! Systems with no process-wide barrier, whose threads always fence.

use std::io;

pub(crate) fn prepare() -> bool {
    false
}

pub(super) fn fence_every_thread(_: impl Iterator) -> io::Result<()> {
    Err(io::ErrorKind::Unsupported.into())
}
