//! What a world's lock guards, and every decision that is made under it.
//!
//! The fields are private to this folder. The rest of the crate calls named transitions, whose results
//! say what the caller must do once it has unlocked. Nothing here takes the lock, sleeps, or runs the
//! embedder's code.

mod active;
mod calls;
mod collections;
#[cfg(unix)]
mod fork;
mod graces;
mod holds;
mod members;
mod roster;
mod stall;
mod stops;
mod tasks;
mod turns;
mod visits;

pub(crate) use calls::{CallNumber, Job, Lifts, Reach, Served};
pub(crate) use graces::{Chores, Occasion};
pub(crate) use holds::{HoldNumber, Suspending};
pub(crate) use members::{Departure, IfInUse};
pub(crate) use roster::{Members, Snapshot};
pub(crate) use stops::{Fixing, StopData, Tenure};
pub(crate) use turns::{Claim, Handover, Want};

use crate::node::{Header, Ledger, UnderLock};

pub(crate) struct Registry {
    key: Key,
    roster: roster::Roster,
    /// How many of the roster's threads have each of these statuses.
    attached: usize,
    unborn: usize,
    dying: usize,
    /// How many are open to direct handshakes.
    open: usize,
    turns: turns::Turns,
    stop: stops::Stops,
    passes: tasks::Passes,
    holds: holds::Holds,
    calls: calls::Calls,
    collections: collections::Collections,
    graces: graces::Graces,
}

/// Opens the threads' ledgers, for as long as the registry is borrowed.
struct Key;

impl UnderLock for Key {}

impl Registry {
    pub(crate) fn new() -> Self {
        Self {
            key: Key,
            roster: roster::Roster::new(),
            attached: 0,
            unborn: 0,
            dying: 0,
            open: 0,
            turns: turns::Turns::default(),
            stop: stops::Stops::new(),
            passes: tasks::Passes::default(),
            holds: holds::Holds::new(),
            calls: calls::Calls::default(),
            collections: collections::Collections::default(),
            graces: graces::Graces::default(),
        }
    }

    #[inline]
    fn ledger<'a>(&'a self, thread: &'a Header) -> &'a Ledger {
        thread.ledger(&self.key)
    }
}
