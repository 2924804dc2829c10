//! Why a request failed.

use std::fmt;

use crate::remote::{Remote, ThreadId};

/// Why a request failed. It has been rolled back: no thread stays parked on its account.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Error {
    /// Time ran out before every thread reached a safepoint.
    #[non_exhaustive]
    Timeout {
        /// The threads that had not, in order of id. There is at least one.
        stragglers: Vec<Remote>,
    },
    /// Time ran out while waiting for another stop or handshake to end.
    Busy,
    /// No attached thread has this id.
    NoSuchThread(ThreadId),
    /// A debugger suspension is already pending or complete.
    AlreadySuspended,
    /// The world was [closed](crate::World::close) before the awaited collection ended.
    Closed,
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Timeout { stragglers } => {
                f.write_str("timed out waiting for")?;
                for (index, thread) in stragglers.iter().enumerate() {
                    let comma = if index == 0 { "" } else { "," };
                    write!(f, "{comma} thread {} ({:?})", thread.id(), thread.name())?;
                }
                Ok(())
            }
            Self::Busy => f.write_str("timed out waiting for another stop or handshake to end"),
            Self::NoSuchThread(id) => write!(f, "thread {id} is not attached"),
            Self::AlreadySuspended => f.write_str("the world is already suspended for a debugger"),
            Self::Closed => f.write_str("the world was closed before a collection ended"),
        }
    }
}

impl std::error::Error for Error {}
