//! Names for watches, which are never used twice.

/// Names one watch. Once that watch is gone the token is stale for good: it matches no later watch,
/// at any depth or on any thread. It stays the same when its frame is [suspended](crate::suspend).
///
/// Telling threads apart takes a process-wide counter as wide as a pointer. Where that can wrap, or
/// the target has no atomic add, the tokens of two threads may be equal, so give a token only to
/// the thread that issued it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Token {
    /// Where the watch was first put. Its number is unique within one thread.
    pub(crate) home: Place,
    /// Tells apart the watches of different threads.
    stamp: usize,
}

/// A watch's depth, and then a number that puts the watches there oldest first.
pub(crate) type Place = (usize, u64);

/// A token, as a key that can be sorted.
pub(crate) type Name = (Place, usize);

impl Token {
    pub(crate) fn new(home: Place) -> Self {
        Self { home, stamp: next_stamp() }
    }

    pub(crate) fn name(self) -> Name {
        (self.home, self.stamp)
    }
}

#[cfg(target_has_atomic = "ptr")]
fn next_stamp() -> usize {
    use core::sync::atomic::{AtomicUsize, Ordering};

    static NEXT: AtomicUsize = AtomicUsize::new(0);
    // Relaxed, with no partner: the stamp publishes nothing, and only has to differ from the others.
    NEXT.fetch_add(1, Ordering::Relaxed)
}

#[cfg(not(target_has_atomic = "ptr"))]
fn next_stamp() -> usize {
    0
}
