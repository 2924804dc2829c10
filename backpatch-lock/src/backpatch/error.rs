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
    /// The holder stayed in the parent of a fork, so the lock will never be free.
    HolderLost(ThreadId),
    /// The holder waits for a stop, and the stop for the caller, which is where it cannot pass a safepoint.
    WouldDeadlock(ThreadId),
}

impl LockError {
    /// The thread that held the lock.
    pub fn holder(self) -> ThreadId {
        let (Self::Held(holder)
        | Self::Timeout(holder)
        | Self::HolderSuspended(holder)
        | Self::Reentrant(holder)
        | Self::HolderLost(holder)
        | Self::WouldDeadlock(holder)) = self;
        holder
    }
}

impl fmt::Display for LockError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let holder = self.holder();
        match self {
            Self::Held(_) => write!(f, "the backpatch lock is held by {holder}: try again later"),
            Self::Timeout(_) => write!(
                f,
                "timed out waiting for the backpatch lock, which is held by {holder}: hold it more \
                 briefly, or wait for longer"
            ),
            Self::HolderSuspended(_) => write!(
                f,
                "the backpatch lock is held by {holder}, which is suspended: do without the lock, or \
                 try again once that thread has run on"
            ),
            Self::Reentrant(_) => write!(
                f,
                "{holder} tried to take a backpatch lock that it already holds: drop the first guard, \
                 or pass it down"
            ),
            Self::HolderLost(_) => write!(
                f,
                "the backpatch lock is held by {holder}, which stayed in the parent of a fork: take \
                 the lock before you fork, and drop its guard in both processes"
            ),
            Self::WouldDeadlock(_) => write!(
                f,
                "the backpatch lock is held by {holder}, which waits for a stop, and the caller cannot \
                 pass a safepoint here: write `me.enter(|thread| lock.lock(thread))`, outside any \
                 `with_state`, and use the guard in that closure"
            ),
        }
    }
}

impl error::Error for LockError {}
