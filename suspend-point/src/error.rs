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
    /// Time ran out while waiting for another stop or handshake to end, or for the deferred closures
    /// that a fork or a shutdown waits for.
    Busy,
    /// No attached thread has this id.
    NoSuchThread(ThreadId),
    /// A debugger suspension is already pending or complete.
    AlreadySuspended,
    /// The world was [closed](crate::World::close) before the awaited collection ended, or has
    /// been [shut down](crate::Request::shut_down), or is being. The caller's closure never ran.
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
    /// The thread began the caller's closure, and had not finished it when time ran out or a shutdown
    /// parked it.
    StillRunning(ThreadId),
    /// The thread cannot do what was asked until the caller goes on.
    WouldDeadlock(ThreadId),
    /// The caller was [interrupted](crate::Remote::interrupt) while it waited for threads to end.
    Interrupted,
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
                f.write_str(": call `poll` in long loops, and wrap whatever blocks in `blocking`")
            }
            Self::Busy => f.write_str("timed out waiting for another stop, a handshake or a deferred closure to end: allow more time"),
            Self::NoSuchThread(id) => write!(f, "thread {id} is not attached to this world"),
            Self::AlreadySuspended => f.write_str("the world is already suspended for a debugger: drop that `Suspension` first"),
            Self::Closed => f.write_str("the world was closed or shut down"),
            Self::NotNeeded => f.write_str("the request's `unless` said that it was no longer needed"),
            Self::NoCollection => f.write_str("timed out waiting for a collection: a stop is one only if it calls `mark_collection`"),
            Self::CollectorPanicked => f.write_str("the collector panicked during a collection, which may be half done"),
            Self::Held(id) => write!(f, "thread {id} is held: pass your `Hold` or `Suspension` to `lifting`, or wait for another's to end"),
            Self::NotAtPoll(id) => write!(f, "thread {id} is held, but not at a poll: choose another thread, or let this one run to a poll"),
            Self::StillRunning(id) => write!(f, "thread {id} began the closure and has not finished it: `interrupt_on_timeout` can tell it to give up"),
            Self::Interrupted => f.write_str("the wait was interrupted: call `take_interrupts`, and wait again if need be"),
            Self::WouldDeadlock(id) => write!(f, "thread {id} is itself waiting for the caller: ask again outside your own stop, handshake or no-suspend region"),
        }
    }
}

impl std::error::Error for Error {}
