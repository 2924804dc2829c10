//! How a push ends, and the count of each ending.

use core::fmt;
// Not loom's: counters order nothing, and would only multiply the states of a model.
use core::sync::atomic::{AtomicU64, Ordering::Relaxed};

use crate::arena::Arena;

/// The queue accepted a push.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Pushed {
    pub(crate) crossed_high_water: bool,
}

impl Pushed {
    /// The outcome of adding `added` slots to a backlog of `before`.
    #[inline]
    pub(crate) fn new(before: u64, added: usize, high_water: usize) -> Self {
        let below_by = (high_water as u64).wrapping_sub(before);
        Self { crossed_high_water: below_by.wrapping_sub(1) < added as u64 }
    }

    /// The same outcome, for a push that has put bytes in `arena`.
    #[inline]
    pub(crate) fn with_bytes(self, arena: Arena<'_>) -> Self {
        Self { crossed_high_water: arena.crossed_half() | self.crossed_high_water }
    }

    /// Whether this push took its producer's backlog from below the high-water mark to the mark or
    /// above, or was the first to leave no more than half of its buffer's bytes free in a row. If
    /// so, it is time to wake the consumer.
    ///
    /// If a shared push crosses the mark and then fails, a later accepted one says `true` for it.
    /// Slots that threads have taken ahead count, so it can come early when several push at once.
    /// Later pushes say `false` until a drain brings the backlog down, so the consumer should also
    /// flip on a timer.
    #[inline]
    pub fn crossed_high_water(self) -> bool {
        self.crossed_high_water
    }
}

/// Why nothing of a push or a batch will be delivered.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum PushError {
    /// There was no room. Counted in [`Stats::dropped`].
    Full,
    /// The batch was [abandoned](crate::Batch::abandon). Counted in [`Stats::abandoned`].
    Abandoned,
}

impl fmt::Display for PushError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Full => "the queue has no room for the record: flip more often, `reserve` first, or give the queue more slots or bytes",
            Self::Abandoned => "the batch was abandoned, by `Batch::abandon` or a panic, so none of it is delivered",
        })
    }
}

impl core::error::Error for PushError {}

/// How the pushes on a queue have ended, over all its producers, past and present.
///
/// A batch counts as one push. The figures are exact when no push or flip is under way.
/// Otherwise they may lag, but they never run ahead or go down, so readings can be subtracted.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Stats {
    /// Pushes that have been delivered, or will be.
    pub accepted: u64,
    /// Pushes refused for lack of room.
    pub dropped: u64,
    /// Pushes given up by a panic, or by [`Batch::abandon`](crate::Batch::abandon).
    pub abandoned: u64,
    /// Calls for a producer or a reservation that failed. They are not pushes.
    pub refused: u64,
}

/// The count of pushes that were not accepted.
pub(crate) struct Failures {
    dropped: AtomicU64,
    abandoned: AtomicU64,
}

impl Failures {
    pub(crate) const fn new() -> Self {
        Self { dropped: AtomicU64::new(0), abandoned: AtomicU64::new(0) }
    }

    /// Counts a failure, and hands it back.
    #[cold]
    pub(crate) fn count(&self, error: PushError) -> PushError {
        match error {
            PushError::Full => self.dropped.fetch_add(1, Relaxed),
            PushError::Abandoned => self.abandoned.fetch_add(1, Relaxed),
        };
        error
    }

    pub(crate) fn clear(&self) {
        self.dropped.store(0, Relaxed);
        self.abandoned.store(0, Relaxed);
    }

    pub(crate) fn add_to(&self, stats: &mut Stats) {
        stats.dropped += self.dropped.load(Relaxed);
        stats.abandoned += self.abandoned.load(Relaxed);
    }
}

/// Runs a closure if it is dropped, which only unwinding does: the normal path disarms it.
pub(crate) struct OnUnwind<F: FnMut()>(pub(crate) F);

impl<F: FnMut()> OnUnwind<F> {
    #[inline]
    pub(crate) fn disarm(self) {
        core::mem::forget(self);
    }
}

impl<F: FnMut()> Drop for OnUnwind<F> {
    #[inline]
    fn drop(&mut self) {
        (self.0)();
    }
}
