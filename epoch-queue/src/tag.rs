//! The word that the load barrier tests.

use core::fmt;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use crate::sync::{AtomicU64, const_fn};

/// Remembers the epoch in which a class or method was last enqueued. Embed one in each, and pass
/// it to [`Batch::push_once`](crate::Batch::push_once).
///
/// A tag is eight bytes. A flip never visits it: it lapses because the epoch has changed.
///
/// It may meet any number of queues, and each gets the item. It remembers only the last, so queues
/// that take turns with it get the item again at each turn.
#[repr(align(8))]
pub struct Tag {
    /// | Value | Meaning |
    /// | --- | --- |
    /// | odd | Set: the [`Stamp`] of an epoch in which the item was committed |
    /// | even | Not set. Twice the slot at which some batch wrote the item, which is only a hint |
    word: AtomicU64,
}

/// One epoch of one queue, as the value of a tag that is set in it. It is odd, and no other epoch
/// in the process has the same.
#[derive(Clone, Copy)]
pub(crate) struct Stamp(u64);

/// What every batch reads of its queue. It is written about once in each epoch.
pub(crate) struct Epochs {
    /// Only the consumer writes it.
    pub(crate) open: AtomicU64,
    /// Those of the two epochs that have records, by parity. Each is zero until a batch asks for it.
    stamps: [AtomicU64; 2],
}

impl Epochs {
    const_fn! {
        pub(crate) fn new() -> Self {
            Self { open: AtomicU64::new(0), stamps: [AtomicU64::new(0), AtomicU64::new(0)] }
        }
    }

    /// The stamp of `epoch`, which the caller has seen opened, and keeps incomplete. Wait-free.
    #[inline]
    pub(crate) fn stamp(&self, epoch: u64) -> Stamp {
        let cell = &self.stamps[(epoch & 1) as usize];
        match cell.load(Relaxed) {
            0 => Self::draw(cell),
            stamp => Stamp(stamp),
        }
    }

    #[cold]
    fn draw(cell: &AtomicU64) -> Stamp {
        // Not loom's: it orders nothing, and outlives a model.
        static NEXT: core::sync::atomic::AtomicU64 = core::sync::atomic::AtomicU64::new(1);
        let drawn = NEXT.fetch_add(2, Relaxed);
        Stamp(cell.compare_exchange(0, drawn, Relaxed, Relaxed).err().unwrap_or(drawn))
    }

    /// Forgets the stamp of `epoch`, which every batch has left.
    pub(crate) fn forget(&self, epoch: u64) {
        let cell = &self.stamps[(epoch & 1) as usize];
        if cell.load(Relaxed) != 0 {
            cell.store(0, Relaxed);
        }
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
        f.debug_struct("Tag").field("was_pushed", &(self.word.load(Relaxed) & 1 == 1)).finish()
    }
}
