//! The queue that is sized at run time, and has owned producers too.

use alloc::boxed::Box;
use alloc::sync::Arc;
use core::fmt;
use core::panic::{RefUnwindSafe, UnwindSafe};

use crossbeam_utils::CachePadded;

use crate::batch::Batch;
use crate::claim::{Claims, MAX_CAPACITY};
use crate::consumer::{Consumer, Handle, Parts, Seat, Source};
use crate::lease::{LEAST_CAPACITY, MAX_LENT, Shards};
use crate::outcome::{PushError, Pushed, Stats};
use crate::owned::{Owned, Producer, ReserveError};
use crate::record::Writer;
use crate::shared::{Control, Shared};
use crate::storage::{Room, Storage};
use crate::tag::Epochs;

/// A queue on the heap. Clones are handles to the same queue.
///
/// Any thread or signal handler can push through `&Queue`, into a buffer that all of them share.
/// A thread that pushes often can take a [`Producer`], which has a buffer of its own.
///
/// Room is counted in *slots*. A record takes one for each item, and at least one. A slot costs
/// the size of an item plus one `usize`. Records [with bytes](Self::push_bytes) take those from a
/// separate stock, which [`Builder`] sizes.
///
/// ```
/// let queue = epoch_queue::Queue::new(1024);
/// let mut producer = queue.producer()?;
/// queue.push(b"shared")?;
/// producer.push(b"owned")?;
///
/// let mut bytes = 0;
/// queue.consumer().unwrap().flip().for_each(|record| bytes += record.len());
/// assert_eq!(bytes, 11);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub struct Queue<T>(Arc<Inner<T>>);

struct Inner<T> {
    seat: Seat,
    control: Control,
    epochs: Arc<CachePadded<Epochs>>,
    shards: Option<Box<Shards>>,
    storage: Storage<T>,
    capacity: usize,
    high_water: usize,
    owned: Arc<Owned<T>>,
}

// SAFETY: an item is written by one thread and then read by one other, never by two at once.
unsafe impl<T: Send> Send for Inner<T> {}
// SAFETY: as above.
unsafe impl<T: Send> Sync for Inner<T> {}

impl<T: RefUnwindSafe> RefUnwindSafe for Queue<T> {}
impl<T: RefUnwindSafe> UnwindSafe for Queue<T> {}

impl<T: Copy> Queue<T> {
    /// A queue with `capacity` shared slots for each epoch, and owned buffers of the same size.
    /// [`Builder`] has the other settings. Allocates.
    ///
    /// # Panics
    /// As [`Builder::build`] does.
    #[track_caller]
    pub fn new(capacity: usize) -> Self {
        Builder::new().shared_capacity(capacity).buffer_capacity(capacity).build()
    }

    /// Pushes a copy of `record` to the shared buffer. Wait-free, and safe in a signal handler.
    ///
    /// # Errors
    /// [`PushError::Full`] if the open epoch has no room for it.
    #[inline]
    pub fn push(&self, record: &[T]) -> Result<Pushed, PushError> {
        self.push_with(record.len(), |writer| _ = writer.extend_from_slice(record))
    }

    /// Writes a record in place in the shared buffer, exactly as
    /// [`StaticQueue::push_with`](crate::StaticQueue::push_with) does.
    #[inline]
    pub fn push_with(
        &self,
        max: usize,
        fill: impl FnOnce(&mut Writer<'_, T>),
    ) -> Result<Pushed, PushError> {
        self.0.parts().shared.push_with(max, fill)
    }

    /// Writes a header and bytes in place in the shared buffer, exactly as
    /// [`StaticQueue::push_bytes`](crate::StaticQueue::push_bytes) does. The buffer has no bytes
    /// unless [`Builder::shared_bytes`] gave it some.
    #[inline]
    pub fn push_bytes(
        &self,
        header: T,
        max: usize,
        fill: impl FnOnce(&mut Writer<'_, u8>),
    ) -> Result<Pushed, PushError> {
        self.0.parts().shared.push_bytes(header, max, fill)
    }

    /// Pushes a batch to the shared buffer, exactly as
    /// [`StaticQueue::batch`](crate::StaticQueue::batch) does.
    #[inline]
    pub fn batch<'tag>(
        &self,
        max: usize,
        build: impl FnOnce(&mut Batch<'_, 'tag, T>),
    ) -> Result<Pushed, PushError> {
        self.0.parts().shared.batch(max, build)
    }

    /// Makes a producer with a buffer of its own, in constant time. May allocate and free.
    ///
    /// # Errors
    /// As [`Producer::reserve`], if there is no memory for its first buffer.
    pub fn producer(&self) -> Result<Producer<T>, ReserveError> {
        Producer::new(Arc::clone(&self.0.owned), Arc::clone(&self.0.epochs))
    }

    /// Takes the consumer, or returns `None` while somebody else has it. Does not block.
    ///
    /// The consumer keeps the queue alive, and does not borrow this handle.
    pub fn consumer<'q>(&self) -> Option<Consumer<'q, T>>
    where
        T: 'q,
    {
        Consumer::take(Handle::Counted(self.0.clone()))
    }

    /// Counts the pushes so far. Does not block or allocate, but reads each producer's counts,
    /// and the header of every shared slot that is in use.
    pub fn stats(&self) -> Stats {
        self.0.parts().shared.stats(self.0.owned.stats())
    }

    /// The bytes in owned producers' buffers, in use or free: what [`Builder::memory_limit`] caps.
    pub fn memory_used(&self) -> usize {
        self.0.owned.memory_used()
    }

    /// Frees every buffer that no producer has and that holds no record. It never blocks.
    ///
    /// A drain may not free, so it keeps buffers for reuse. [`producer`](Self::producer) and
    /// [`Producer::reserve`] free those that stay idle; this is for when nobody will call them.
    pub fn trim(&self) {
        // If a fork loses this thread halfway through a buffer, the child must never free that.
        Arc::clone(&self.0.owned).trim();
    }

    /// Starts afresh in a forked child, as
    /// [`StaticQueue::reset_after_fork`](crate::StaticQueue::reset_after_fork) does.
    ///
    /// The forking thread's producers go on working. Each that was lost with another thread keeps
    /// one buffer, which counts towards the memory limit.
    ///
    /// # Safety
    /// No other thread or signal handler uses the queue during the call. No push, reservation or
    /// [`Drain`](crate::Drain) that began before the call goes on after it, and a producer that
    /// was in one is neither used nor dropped.
    pub unsafe fn reset_after_fork(&self) {
        // SAFETY: by the contract.
        unsafe { self.0.parts().reset() }
    }
}

impl<T> Source<T> for Inner<T> {
    #[inline]
    fn parts(&self) -> Parts<'_, T> {
        let Self { control, epochs, storage, .. } = self;
        let (capacity, high_water) = (self.capacity, self.high_water);
        let (state, shards) = (&control.state, self.shards.as_deref());
        let claims = Claims { state, shards, slots: storage.slots(), capacity, high_water };
        Parts {
            seat: &self.seat,
            shared: Shared { control, epochs, claims, bytes: storage.bytes() },
            owned: Some(&self.owned),
        }
    }
}

impl<T> Clone for Queue<T> {
    fn clone(&self) -> Self {
        Self(Arc::clone(&self.0))
    }
}

impl<T> fmt::Debug for Queue<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Queue").finish_non_exhaustive()
    }
}

/// The settings of a [`Queue`].
///
/// ```
/// let queue = epoch_queue::Builder::new()
///     .shared_capacity(0) // owned producers only
///     .buffer_capacity(16 * 1024)
///     .memory_limit(8 << 20)
///     .build::<u32>();
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct Builder {
    shared: Room,
    buffer: Room,
    memory_limit: usize,
    high_water: Option<usize>,
}

impl Builder {
    /// The default settings.
    pub const fn new() -> Self {
        Self {
            shared: Room { slots: 4096, bytes: 0 },
            buffer: Room { slots: 4096, bytes: 0 },
            memory_limit: 64 << 20,
            high_water: None,
        }
    }

    /// The slots that shared pushes can fill in one epoch, at most 2<sup>30</sup>. Up to three
    /// times as many are allocated. The default is 4096.
    pub const fn shared_capacity(mut self, slots: usize) -> Self {
        self.shared.slots = slots;
        self
    }

    /// The bytes that [shared pushes](Queue::push_bytes) can fill in one epoch. Twice as many are
    /// allocated. The default is none.
    pub const fn shared_bytes(mut self, bytes: usize) -> Self {
        self.shared.bytes = bytes;
        self
    }

    /// The slots in an owned producer's buffer. A reservation of more than half of this may get a
    /// larger one. The default is 4096.
    pub const fn buffer_capacity(mut self, slots: usize) -> Self {
        self.buffer.slots = slots;
        self
    }

    /// The bytes for [`Producer::push_bytes`] in an owned producer's buffer. A reservation of more
    /// than half of this may get a larger one. The default is none.
    pub const fn buffer_bytes(mut self, bytes: usize) -> Self {
        self.buffer.bytes = bytes;
        self
    }

    /// The most bytes in all owned producers' buffers together. The default is 64 MiB.
    pub const fn memory_limit(mut self, bytes: usize) -> Self {
        self.memory_limit = bytes;
        self
    }

    /// The [high-water mark](Pushed::crossed_high_water), in slots. It applies to the shared buffer
    /// and to each owned producer separately. The default is half the capacity of each.
    ///
    /// # Panics
    /// If `slots` is zero.
    #[track_caller]
    pub const fn high_water(mut self, slots: usize) -> Self {
        assert!(slots > 0, "a high-water mark of 0 is never crossed: give 1 or more");
        self.high_water = Some(slots);
        self
    }

    /// Makes the queue, and allocates its shared buffer.
    ///
    /// # Panics
    /// If the shared capacity is above 2<sup>30</sup>, or the allocator cannot supply it.
    #[track_caller]
    pub fn build<T: Copy>(self) -> Queue<T> {
        assert!(
            self.shared.slots <= MAX_CAPACITY,
            "an epoch has at most 2^30 shared slots, and under 2^28 on 32 bits: ask for a lower capacity"
        );
        let spare =
            (self.shared.slots >= LEAST_CAPACITY).then(|| MAX_LENT.min(self.shared.slots / 2));
        let slots = self.shared.slots + spare.unwrap_or(0);
        let high_water = |capacity: usize| self.high_water.unwrap_or(capacity.div_ceil(2).max(1));
        let owned = Owned::new(self.buffer, self.memory_limit, high_water(self.buffer.slots));
        Queue(Arc::new(Inner {
            seat: Seat::new(),
            control: Control::new(),
 epochs: Arc::new(CachePadded::new(Epochs::new())),
            shards: spare.map(|_| Box::new(Shards::new())),
            storage: Storage::new(Room { slots, ..self.shared }, 2).expect("no memory for the shared buffer: ask for a lower capacity, or fewer `shared_bytes`"),
            capacity: self.shared.slots,
            high_water: high_water(self.shared.slots),
            owned: Arc::new(owned),
        }))
    }
}

impl Default for Builder {
    fn default() -> Self {
        Self::new()
    }
}
