//! Counting collections.
//!
//! A ticket is the count of collections that had ended when it was taken. A waiter compares counts
//! under the lock, so it does not matter whether the collection ends before or after it waits.

use super::Registry;
use crate::error::Error;

#[derive(Default)]
pub(super) struct Collections {
    ended: u64,
    /// What `ended` became when a collector last panicked.
    last_failure: u64,
    is_closed: bool,
}

impl Registry {
    pub(crate) fn collections_ended(&self) -> u64 {
        self.collections.ended
    }

    pub(crate) fn end_collection(&mut self, has_panicked: bool) {
        self.collections.ended += 1;
        if has_panicked {
            self.collections.last_failure = self.collections.ended;
        }
    }

    pub(crate) fn close(&mut self) {
        self.collections.is_closed = true;
    }

    /// How a wait for a collection after this many ends, if it is over.
    pub(crate) fn redeem(&self, ended: u64) -> Option<Result<(), Error>> {
        match &self.collections {
            it if it.last_failure > ended => Some(Err(Error::CollectorPanicked)),
            it if it.ended > ended => Some(Ok(())),
            it => it.is_closed.then_some(Err(Error::Closed)),
        }
    }
}
