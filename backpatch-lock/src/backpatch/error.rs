//! Why a lock was not taken.

use std::{error, fmt};

use super::thread::ThreadId;

/// Why the lock was not taken, or an evaluation was refused. Every case names the holder.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum LockError {
    /// Another thread holds the lock, and the call does not wait.
    Held(ThreadId),
    /// Another thread still held the lock when the time ran out.
    Timeout(ThreadId),
    /// The holder is parked by a debugger suspension or a stop, so a wait might never end. Or it
    /// waits for another lock whose holder is.
    HolderSuspended(ThreadId),
    /// The calling thread already holds the lock.
    Reentrant(ThreadId),
}

impl LockError {
    /// The thread that held the lock.
    pub fn holder(self) -> ThreadId {
        let (Self::Held(holder)
        | Self::Timeout(holder)
        | Self::HolderSuspended(holder)
        | Self::Reentrant(holder)) = self;
        holder
    }
}

impl fmt::Display for LockError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Held(holder) => write!(f, "the backpatch lock is held by {holder}"),
            Self::Timeout(holder) => {
                write!(f, "timed out waiting for the backpatch lock, which is held by {holder}")
            }
            Self::HolderSuspended(holder) => {
                write!(f, "the backpatch lock is held by {holder}, which is suspended")
            }
            Self::Reentrant(holder) => {
                write!(f, "{holder} tried to take a backpatch lock that it already holds")
            }
        }
    }
}

impl error::Error for LockError {}
