//! The queue that needs no allocator.

use core::cell::UnsafeCell;
use core::mem::MaybeUninit;
use core::num::NonZeroUsize;
use core::panic::RefUnwindSafe;
use core::{fmt, ptr};

use crossbeam_utils::CachePadded;

use crate::batch::Batch;
use crate::claim::{Claims, MAX_CAPACITY};
use crate::consumer::{Consumer, Handle, Parts, Seat, Source};
use crate::lease::{MAX_LENT, Shards};
use crate::outcome::{PushError, Pushed, Stats};
use crate::record::Writer;
use crate::shared::{Control, Shared};
use crate::slots::{HeaderCell, ItemCell, MAX_LEN, Slots};
use crate::sync::{array, const_fn};
use crate::tag::Epochs;

/// Each half has `N` slots, and as many spare if there can be leases. No fraction of `N` can be the
/// length of an array.
const PARTS: usize = if MAX_LENT == 0 { 2 } else { 4 };

/// A queue that holds its buffer inline, with `N` slots for each epoch. It can be a `static`.
///
/// Any thread can push, with no registration, and so can a signal handler that interrupts a push.
/// A record takes one slot for each item, and at least one. `N` is at most 2<sup>30</sup>
/// (under 2<sup>28</sup> on 32 bits).
/// Each epoch also has `BYTES` for records [with bytes](Self::push_bytes).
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
pub struct StaticQueue<T, const N: usize, const BYTES: usize = 0> {
    seat: Seat,
    control: Control,
    shards: Shards,
    epochs: CachePadded<Epochs>,
    /// `None` is half of `N`. That leaves a new queue all zeros, so it adds nothing to a binary.
    high_water: Option<NonZeroUsize>,
    headers: [[HeaderCell; N]; PARTS],
    items: [[ItemCell<T>; N]; PARTS],
    bytes: UnsafeCell<MaybeUninit<[[u8; BYTES]; 2]>>,
}

// SAFETY: an item is written by one thread and then read by one other, never by two at once.
unsafe impl<T: Send, const N: usize, const BYTES: usize> Sync for StaticQueue<T, N, BYTES> {}

impl<T: RefUnwindSafe, const N: usize, const BYTES: usize> RefUnwindSafe
    for StaticQueue<T, N, BYTES>
{
}

impl<T: Copy, const N: usize, const BYTES: usize> StaticQueue<T, N, BYTES> {
    const_fn! {
        /// An empty queue, with its high-water mark at half of `N`.
        pub fn new() -> Self {
            const { assert!(N <= MAX_CAPACITY, "an epoch cannot have so many slots: lower `N`") };
            const { assert!(BYTES <= MAX_LEN, "an epoch cannot have so many bytes: lower `BYTES`") };
            Self {
                seat: Seat::new(),
                control: Control::new(),
                shards: Shards::new(),
                epochs: CachePadded::new(Epochs::new()),
                high_water: None,
                headers: array!(array!(HeaderCell::new(); N); PARTS),
                items: [const { [const { ItemCell::new(MaybeUninit::uninit()) }; N] }; PARTS],
                bytes: UnsafeCell::new(MaybeUninit::uninit()),
            }
        }
    }

    const_fn! {
        /// An empty queue, with its [high-water mark](Pushed::crossed_high_water) at `slots`.
        ///
        /// # Panics
        /// If `slots` is zero.
        #[track_caller]
        pub fn with_high_water(slots: usize) -> Self {
            assert!(slots > 0, "a high-water mark of 0 is never crossed: give 1 or more");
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

    /// Pushes a record of `header` and up to `max` bytes, which `fill` writes in place. Wait-free,
    /// and safe in a signal handler, if `fill` is.
    ///
    /// The record takes two slots, however long it is, and its bytes from the epoch's `BYTES`.
    /// Those that `fill` leaves unused go back, unless another push has taken bytes meanwhile.
    /// Otherwise this is like [`push_with`](Self::push_with).
    ///
    /// ```
    /// #[derive(Clone, Copy)]
    /// struct Sample {
    ///     thread: u32,
    ///     nanos: u64,
    /// }
    ///
    /// // Each epoch has room for 512 records, with a mebibyte between them.
    /// static QUEUE: epoch_queue::StaticQueue<Sample, 1024, { 1 << 20 }> =
    ///     epoch_queue::StaticQueue::new();
    ///
    /// QUEUE.push_bytes(Sample { thread: 7, nanos: 1500 }, 16 << 10, |stack| {
    ///     stack.extend_from_slice(b"a shallow stack");
    /// })?;
    /// QUEUE.consumer().unwrap().flip().for_each(|record| {
    ///     assert_eq!((record[0].thread, record.bytes()), (7, &b"a shallow stack"[..]));
    /// });
    /// # Ok::<(), epoch_queue::PushError>(())
    /// ```
    ///
    /// # Errors
    /// [`PushError::Full`], without calling `fill`, if the open epoch lacks the slots or the bytes.
    #[inline]
    pub fn push_bytes(
        &self,
        header: T,
        max: usize,
        fill: impl FnOnce(&mut Writer<'_, u8>),
    ) -> Result<Pushed, PushError> {
        self.parts().shared.push_bytes(header, max, fill)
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

    /// Counts the pushes so far. Does not block or allocate, but reads the header of every
    /// slot that is in use.
    pub fn stats(&self) -> Stats {
        self.parts().shared.stats(Stats::default())
    }

    /// Starts afresh in a forked child, where a push or a drain of the parent's other threads will
    /// never finish. Does not block or allocate, so a `pthread_atfork` handler may call it.
    ///
    /// The parent's records are discarded, the [counts](Self::stats) return to zero, every tag
    /// lapses, and the consumer is free to take. One from before the fork takes it again at its
    /// next flip.
    ///
    /// # Safety
    /// No other thread or signal handler uses the queue during the call. No push or [`Drain`] that
    /// began before the call goes on after it.
    ///
    /// [`Drain`]: crate::Drain
    pub unsafe fn reset_after_fork(&self) {
        // SAFETY: by the contract.
        unsafe { self.parts().reset() }
    }
}

impl<T, const N: usize, const BYTES: usize> Source<T> for StaticQueue<T, N, BYTES> {
    #[inline]
    fn parts(&self) -> Parts<'_, T> {
        Parts {
            seat: &self.seat,
            shared: Shared {
                control: &self.control,
                epochs: &self.epochs,
                claims: Claims {
                    state: &self.control.state,
                    shards: Some(&self.shards),
                    slots: Slots::new(self.headers.as_flattened(), self.items.as_flattened()),
                    capacity: N,
                    high_water: self.high_water.map_or(N.div_ceil(2), NonZeroUsize::get),
                },
                bytes: ptr::slice_from_raw_parts_mut(self.bytes.get().cast(), 2 * BYTES),
            },
            #[cfg(feature = "alloc")]
            owned: None,
        }
    }
}

impl<T: Copy, const N: usize, const BYTES: usize> Default for StaticQueue<T, N, BYTES> {
    fn default() -> Self {
        Self::new()
    }
}

impl<T, const N: usize, const BYTES: usize> fmt::Debug for StaticQueue<T, N, BYTES> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("StaticQueue").field("capacity", &N).finish_non_exhaustive()
    }
}
