//! Why a request failed.

use std::fmt;

use crate::node::{Remote, ThreadId};

/// Why a request failed. No thread stays parked on its account.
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
    /// The world was [closed](crate::World::close) before the awaited collection ended, or has
    /// been [shut down](crate::Request::shut_down), or is being.
    Closed,
    /// The request's [condition](crate::Request::unless) said that it was no longer needed.
    NotNeeded,
    /// Time ran out before a collection ended.
    NoCollection,
    /// A collection ended because its collector panicked, so it may be half done.
    CollectorPanicked,
    /// The thread has a hold or suspension that the caller is not
    /// [lifting](crate::Request::lifting).
    Held(ThreadId),
    /// The thread is held, but not at a poll: it is blocked, or parked on its way into cooperative
    /// mode or a no-suspend region.
    NotAtPoll(ThreadId),
    /// Time ran out while the thread was running the caller's closure, which it goes on doing.
    StillRunning(ThreadId),
    /// The thread cannot do what was asked until the caller goes on.
    WouldDeadlock(ThreadId),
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
            Self::Closed => f.write_str("the world was closed"),
            Self::NotNeeded => f.write_str("the request was no longer needed when its turn came"),
            Self::NoCollection => f.write_str("timed out waiting for a collection"),
            Self::CollectorPanicked => f.write_str("the collector panicked during a collection"),
            Self::Held(id) => write!(f, "thread {id} has a hold that the caller is not lifting"),
            Self::NotAtPoll(id) => write!(f, "thread {id} is held, but not at a poll"),
            Self::StillRunning(id) => write!(f, "timed out while thread {id} ran the closure"),
            Self::WouldDeadlock(id) => write!(f, "thread {id} is itself waiting for the caller"),
        }
    }
}

impl std::error::Error for Error {}
