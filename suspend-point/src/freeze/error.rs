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
    /// The thread has blocked the signal since registering unblocked it. Only Linux uses one.
    SignalBlocked,
    /// The signal's handler has been replaced, and the OS would not let ours be put back in front.
    HandlerReplaced,
    /// The thread is also an earlier member of the same [`Group`](super::Group), or another sampler's
    /// subject has its one alarm.
    Duplicate,
    /// The thread is alive, and has dropped its latest registration. To a freeze, that is
    /// [`Exited`](Self::Exited): only [`Target::check`](super::Target::check) tells them apart.
    Unregistered,
}

impl fmt::Display for FreezeError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match *self {
            Self::Timeout => {
                "the thread did not freeze in time: it had no processor, or another freeze was \
                 running; try again, or allow a longer timeout"
            }
            Self::Exited => {
                "the thread has exited, or dropped its registration: keep the result of \
                 `register_thread` in a variable for as long as the thread is to be frozen"
            }
            Self::Unregistered => {
                "the thread has dropped its registration: keep the result of `register_thread` in \
                 a variable, since `register_thread()?.target()` drops it at once"
            }
            Self::OwnThread => "a thread cannot freeze itself: freeze it from another thread",
            Self::Signal(code) => {
                let error = io::Error::from_raw_os_error(code);
                return write!(
                    f,
                    "the OS would not interrupt the thread: {error}; allow that in the sandbox, \
                     or try again"
                );
            }
            Self::SignalBlocked => {
                "the thread blocks the signal that freezes it: leave that signal out of its mask, \
                 or choose another with `freeze::register`"
            }
            Self::HandlerReplaced => {
                "the handler of the signal that freezes has been replaced: have the new one pass \
                 signals on, or choose another signal with `freeze::register`"
            }
            Self::Duplicate => {
                "the thread is in the group twice, or is sampled twice at once: keep one target, or \
                 one subject, for each thread"
            }
        })
    }
}

impl std::error::Error for FreezeError {}
