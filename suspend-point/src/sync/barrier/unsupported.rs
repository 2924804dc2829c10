//! Platforms with no process-wide barrier.

use std::io;

pub(super) fn register() -> io::Result<()> {
    Err(io::Error::new(io::ErrorKind::Unsupported, "the asymmetric barrier needs Linux"))
}

pub(super) fn fence_every_thread() -> io::Result<()> {
    register()
}
