//! Why a freeze failed.

use std::{fmt, io};

/// Why a thread was not frozen.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum FreezeError {
    /// The thread did not answer in time: it got no CPU, it blocks the signal, or another freeze
    /// was running.
    Timeout,
    /// The thread has dropped its [`Registration`](super::Registration), has exited, or was lost in
    /// a fork.
    Exited,
    /// A thread cannot freeze itself.
    OwnThread,
    /// The signal could not be sent, or the thread suspended, with this OS error code.
    Signal(i32),
    /// The thread has blocked the signal since registering unblocked it. Only Linux tells; elsewhere
    /// this is a timeout.
    SignalBlocked,
    /// The signal's handler has been replaced, and the OS would not let ours be put back in front.
    HandlerReplaced,
    /// The thread is also an earlier member of the same [`Group`](super::Group).
    Duplicate,
}

impl fmt::Display for FreezeError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match *self {
            Self::Timeout => "the thread did not freeze in time",
            Self::Exited => "the thread has exited",
            Self::OwnThread => "a thread cannot freeze itself",
            Self::Signal(code) => {
                let error = io::Error::from_raw_os_error(code);
                return write!(f, "cannot signal the thread: {error}");
            }
            Self::SignalBlocked => "the thread blocks the signal that freezes it",
            Self::HandlerReplaced => "the handler of the signal that freezes has been replaced",
            Self::Duplicate => "the thread is in the group twice",
        })
    }
}

impl std::error::Error for FreezeError {}
