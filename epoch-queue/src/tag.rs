//! The word that the load barrier tests.

use core::fmt;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use crate::sync::{AtomicU64, const_fn};

/// Remembers the epoch in which a class or method was last enqueued. Embed one in each, and pass
/// it to [`Batch::push_once`](crate::Batch::push_once).
///
/// A tag is eight bytes. A flip never visits it: it lapses because the epoch has changed.
///
/// A tag serves one queue. Used with a second, it may suppress metadata that the second has not
/// seen. To restart a profiler, keep the queue and take its consumer again.
#[repr(align(8))]
pub struct Tag {
    /// | Value | Meaning |
    /// | --- | --- |
    /// | odd | Set: the [`Stamp`] of an epoch in which the item was committed |
    /// | even | Not set. Twice the slot at which some batch wrote the item, which is only a hint |
    word: AtomicU64,
}

/// An epoch, as the value of a tag that is set in it. Never zero, and ordered as epochs are.
#[derive(Clone, Copy)]
pub(crate) struct Stamp(pub(crate) u64);

impl Stamp {
    #[inline]
    pub(crate) fn of(epoch: u64) -> Self {
        Self((epoch << 1) | 1)
    }

    #[inline]
    pub(crate) fn epoch(self) -> u64 {
        self.0 >> 1
    }
}

impl Tag {
    const_fn! {
        /// A tag that is not set in any epoch.
        pub fn new() -> Self {
            Self { word: AtomicU64::new(0) }
        }
    }

    #[inline]
    pub(crate) fn is_set(&self, stamp: Stamp) -> bool {
        // Acquire, with `set`: whoever sees a record that relied on this tag sees the metadata.
        self.word.load(Acquire) == stamp.0
    }

    /// Call only after the commit. Overwriting a newer stamp costs a duplicate, and nothing else.
    #[inline]
    pub(crate) fn set(&self, stamp: Stamp) {
        // Release, with `is_set`.
        self.word.store(stamp.0, Release);
    }

    /// Where a batch may have written the item already. The batch must check for itself.
    #[inline]
    pub(crate) fn hint(&self) -> usize {
        (self.word.load(Relaxed) >> 1) as usize
    }

    #[inline]
    pub(crate) fn set_hint(&self, slot: usize) {
        self.word.store((slot as u64) << 1, Relaxed);
    }
}

impl Default for Tag {
    fn default() -> Self {
        Self::new()
    }
}

impl fmt::Debug for Tag {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let word = self.word.load(Relaxed);
        f.debug_struct("Tag")
            .field("set_in", &(word & 1 == 1).then(|| Stamp(word).epoch()))
            .finish()
    }
}
