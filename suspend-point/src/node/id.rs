//! The plain values that name threads, and what they are doing.

use std::cell::Cell;
use std::fmt;
use std::num::{NonZeroU64, NonZeroUsize};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use crate::sync::const_thread_local;

/// Names a thread within one [`World`](crate::World). Ids count up from 1 and are never reused.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ThreadId(NonZeroU64);

impl ThreadId {
    /// The id with this number, as [`get`](Self::get) gave it.
    #[inline]
    pub const fn new(number: NonZeroU64) -> Self {
        Self(number)
    }

    /// The id as a number.
    #[inline]
    pub const fn get(self) -> NonZeroU64 {
        self.0
    }
}

impl fmt::Display for ThreadId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// Whether a stop has to wait for a thread.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Mode {
    /// The thread may touch managed data, and must poll.
    Cooperative,
    /// The thread may not touch managed data, and counts as stopped.
    Preemptive,
}

/// A claim on the next collection to end, from [`World::ticket`](crate::World::ticket).
///
/// A collection is a stop that was [marked](crate::Stopped::mark_collection) as one.
#[derive(Clone, Copy, Debug)]
pub struct Ticket {
    pub(crate) world: usize,
    pub(crate) collections: u64,
}

/// Names an OS thread. An address would not do, since a token can outlive the thread that made it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct OsThread(NonZeroUsize);

impl OsThread {
    #[inline]
    pub(crate) fn own() -> Self {
        const_thread_local! {
            static OWN: Cell<Option<OsThread>> = const { Cell::new(None) };
        }
        #[cold]
        fn next() -> OsThread {
            static COUNT: AtomicUsize = AtomicUsize::new(0);
            let id = OsThread(NonZeroUsize::MIN.saturating_add(COUNT.fetch_add(1, Relaxed)));
            OWN.with(|own| own.set(Some(id)));
            id
        }
        OWN.with(Cell::get).unwrap_or_else(next)
    }
}
