//! The queue that needs no allocator.

use core::fmt;
use core::mem::MaybeUninit;
use core::num::NonZeroUsize;
use core::panic::RefUnwindSafe;

use crate::batch::Batch;
use crate::consumer::{Consumer, Handle, Parts, Seat, Source};
use crate::outcome::{PushError, Pushed, Stats};
use crate::record::Writer;
use crate::shared::{Control, MAX_CAPACITY, Shared};
use crate::slots::{HeaderCell, ItemCell, Slots};
use crate::sync::{array, const_fn};

/// A queue that holds its buffer inline, with `N` slots for each epoch. It can be a `static`.
///
/// Any thread can push, with no registration, and so can a signal handler that interrupts a push.
/// A record takes one slot for each item, and at least one. `N` is at most 2<sup>30</sup>.
///
/// ```
/// use epoch_queue::StaticQueue;
///
/// static QUEUE: StaticQueue<usize, 1024> = StaticQueue::new();
///
/// QUEUE.push(&[0x4010, 0x4abc])?;
/// let mut consumer = QUEUE.consumer().unwrap();
/// consumer.flip().for_each(|stack| assert_eq!(*stack, [0x4010, 0x4abc]));
/// # Ok::<(), epoch_queue::PushError>(())
/// ```
pub struct StaticQueue<T, const N: usize> {
    seat: Seat,
    control: Control,
    /// `None` is half of `N`. That leaves a new queue all zeros, so it adds nothing to a binary.
    high_water: Option<NonZeroUsize>,
    headers: [[HeaderCell; N]; 2],
    items: [[ItemCell<T>; N]; 2],
}

// SAFETY: an item is written by one thread and then read by one other, never by two at once.
unsafe impl<T: Send, const N: usize> Sync for StaticQueue<T, N> {}

impl<T: RefUnwindSafe, const N: usize> RefUnwindSafe for StaticQueue<T, N> {}

impl<T: Copy, const N: usize> StaticQueue<T, N> {
    const_fn! {
        /// An empty queue, with its high-water mark at half of `N`.
        pub fn new() -> Self {
            const { assert!(N <= MAX_CAPACITY, "an epoch has at most 2^30 shared slots") };
            Self {
                seat: Seat::new(),
                control: Control::new(),
                high_water: None,
                headers: [array!(HeaderCell::new()), array!(HeaderCell::new())],
                items: [const { [const { ItemCell::new(MaybeUninit::uninit()) }; N] }; 2],
            }
        }
    }

    const_fn! {
        /// An empty queue, with its [high-water mark](Pushed::crossed_high_water) at `slots`.
        ///
        /// # Panics
        /// If `slots` is zero.
        pub fn with_high_water(slots: usize) -> Self {
            assert!(slots > 0, "the high-water mark must be at least one slot");
            let mut queue = Self::new();
            queue.high_water = NonZeroUsize::new(slots);
            queue
        }
    }

    /// Pushes a copy of `record`. Wait-free, and safe in a signal handler.
    ///
    /// # Errors
    /// [`PushError::Full`] if the open epoch has no room for it.
    #[inline]
    pub fn push(&self, record: &[T]) -> Result<Pushed, PushError> {
        self.push_with(record.len(), |writer| _ = writer.extend_from_slice(record))
    }

    /// Pushes a record of up to `max` items, which `fill` writes in place. Wait-free, and safe in a
    /// signal handler, if `fill` is.
    ///
    /// The record takes `max` slots however few it uses, and is delivered even if it is empty: to
    /// be able to give up, use a [`batch`](Self::batch). If `fill` panics, the record is abandoned.
    /// If it neither returns nor unwinds, as after a `longjmp`, the epoch stays incomplete for good.
    ///
    /// # Errors
    /// [`PushError::Full`], without calling `fill`, if the open epoch has no room for `max` items.
    #[inline]
    pub fn push_with(
        &self,
        max: usize,
        fill: impl FnOnce(&mut Writer<'_, T>),
    ) -> Result<Pushed, PushError> {
        self.parts().shared.push_with(max, fill)
    }

    /// Pushes the records that `build` adds, into one epoch, all or none. Wait-free, and safe in a
    /// signal handler, if `build` is.
    ///
    /// The batch has room for `max` slots, and takes `max + 1` however few it uses. If `build`
    /// panics, the batch is abandoned.
    ///
    /// # Errors
    /// [`PushError::Full`] if the open epoch has no room for the batch, or the batch has none for a
    /// record. [`PushError::Abandoned`] if `build` gave it up.
    #[inline]
    pub fn batch<'tag>(
        &self,
        max: usize,
        build: impl FnOnce(&mut Batch<'_, 'tag, T>),
    ) -> Result<Pushed, PushError> {
        self.parts().shared.batch(max, build)
    }

    /// Takes the consumer, or returns `None` while somebody else has it. Does not block.
    pub fn consumer(&self) -> Option<Consumer<'_, T>> {
        Consumer::take(Handle::Borrowed(self))
    }

    /// Counts the pushes so far. Does not block or allocate, but reads every slot's header.
    pub fn stats(&self) -> Stats {
        self.parts().shared.stats(Stats::default())
    }
}

impl<T, const N: usize> Source<T> for StaticQueue<T, N> {
    #[inline]
    fn parts(&self) -> Parts<'_, T> {
        Parts {
            seat: &self.seat,
            shared: Shared {
                control: &self.control,
                slots: Slots::new(self.headers.as_flattened(), self.items.as_flattened()),
                high_water: self.high_water.map_or(N.div_ceil(2), NonZeroUsize::get),
            },
            #[cfg(feature = "alloc")]
            owned: None,
        }
    }
}

impl<T: Copy, const N: usize> Default for StaticQueue<T, N> {
    fn default() -> Self {
        Self::new()
    }
}

impl<T, const N: usize> fmt::Debug for StaticQueue<T, N> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("StaticQueue").field("capacity", &N).finish_non_exhaustive()
    }
}
