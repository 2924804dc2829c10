//! Owned producers' buffers: their free lists, and the limit on their memory.

use core::cell::UnsafeCell;
use core::sync::atomic::Ordering::Relaxed;
use core::{array, fmt, iter, ptr};

use crossbeam_utils::CachePadded;

use super::pool::{Entry, Pool, Shelf};
use crate::arena::{Arena, Cursor, Writers};
use crate::slots::Slots;
use crate::storage::{Room, Storage};
use crate::sync::{AtomicPtr, AtomicU64, AtomicUsize, Hint, Witness};

/// Buffers are never freed for being idle while they take no more memory than this.
const ALWAYS_KEPT: usize = 1 << 20;
/// The most idle buffers that one call frees on its way.
const FREED_AT_ONCE: usize = 32;
/// The value of `Buffers::wanted` while no buffer is idle.
const ALL: usize = usize::MAX;

/// Why a producer could not get a buffer. Counted in [`Stats::refused`](crate::Stats::refused).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ReserveError {
    /// The buffer would pass the queue's [memory limit](crate::Builder::memory_limit). Draining
    /// may make room.
    MemoryLimit,
    /// The allocator refused.
    OutOfMemory,
    /// No buffer can have so many slots or bytes: the most is 2<sup>28</sup> − 1, on 32 bits.
    TooLarge,
}

impl fmt::Display for ReserveError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::MemoryLimit => "the producer's buffer would pass the queue's memory limit: drain the queue, or raise `Builder::memory_limit`",
            Self::OutOfMemory => "the allocator has no memory for the producer's buffer: reserve less, or lower `Builder::buffer_capacity`",
            Self::TooLarge => "no buffer can have so many slots or bytes: reserve less at a time",
        })
    }
}

impl core::error::Error for ReserveError {}

#[cfg(feature = "std")]
impl From<ReserveError> for std::io::Error {
    fn from(error: ReserveError) -> Self {
        Self::new(std::io::ErrorKind::OutOfMemory, error)
    }
}

/// A buffer as it lies in the pool.
pub(super) type Buffer<T> = Entry<Link<T>>;

/// One stretch of a lane's records.
pub(super) struct Link<T> {
    /// Replaced only by the buffer's holder, while it has no undelivered record.
    storage: UnsafeCell<Storage<T>>,
    storage_witness: Witness,
    /// The producer's alone.
    cursor: Cursor,
    /// The position in the lane at which the producer came to this buffer.
    pub(super) first: AtomicU64,
    /// The positions at which it last began at slot 0, twice, in either order.
    pub(super) laps: [AtomicU64; 2],
    /// The buffer that the producer moved on to, or null. Its `first` is where this one ends.
    pub(super) next: AtomicPtr<Buffer<T>>,
}

/// The safety contract of each is that the buffer is not resized while the result is in use.
impl<T> Link<T> {
    unsafe fn storage(&self) -> &Storage<T> {
        self.storage_witness.read();
        // SAFETY: only resizing writes the cell.
        unsafe { &*self.storage.get() }
    }

    pub(super) unsafe fn slots(&self) -> Slots<'_, T> {
        // SAFETY: by the contract.
        unsafe { self.storage() }.slots()
    }

    pub(super) unsafe fn arena(&self) -> Arena<'_> {
        // SAFETY: by the contract, and the bytes have no other cursor.
        unsafe { Arena::new(self.storage().bytes(), &self.cursor, Writers::One) }
    }

    unsafe fn room(&self) -> Room {
        // SAFETY: by the contract.
        unsafe { self.storage() }.room()
    }
}

/// All the buffers of a queue's owned producers. No step's time depends on how many there are.
pub(super) struct Buffers<T> {
    pool: Pool<Link<T>>,
    /// The free buffers, by the number of bits in their cost.
    shelves: [Shelf; usize::BITS as usize],
    /// A bit for each shelf that has ever had a buffer.
    stocked: AtomicUsize,
    usual: Room,
    /// The cost of all buffers, and the most that it may be.
    used: AtomicUsize,
    limit: usize,
    /// The cost of the free buffers.
    free: Hint,
    /// The cost of the others, at the last flip.
    last_held: Hint,
    /// The cost that idle buffers should be freed down to. Every `reserve` reads it.
    wanted: CachePadded<Hint>,
}

impl<T> Buffers<T> {
    pub(super) fn new(usual: Room, limit: usize) -> Self {
        Self {
            pool: Pool::new(),
            shelves: array::from_fn(|_| Shelf::new()),
            stocked: AtomicUsize::new(0),
            usual,
            used: AtomicUsize::new(0),
            limit: limit.min(isize::MAX as usize),
            free: Hint::new(0),
            last_held: Hint::new(0),
            wanted: CachePadded::new(Hint::new(ALL)),
        }
    }

    /// Takes a new producer's first buffer.
    pub(super) fn take_usual(&self) -> Result<&Buffer<T>, ReserveError> {
        self.take_free(self.usual).map_or_else(|| self.allocate(self.usual, self.usual), Ok)
    }

    /// The best size for a buffer in which `need` is reserved again and again.
    ///
    /// Doubling lets it hold many records before it is renewed. Rounding keeps a need that creeps
    /// upward from allocating every time.
    pub(super) fn ideal_for(&self, need: Room) -> Room {
        let ideal = |need: usize, usual| match need.saturating_mul(2) {
            double if double <= usual => usual,
            double => double.checked_next_power_of_two().unwrap_or(need),
        };
        let Room { slots, bytes } = self.usual;
        Room { slots: ideal(need.slots, slots), bytes: ideal(need.bytes, bytes) }
    }

    pub(super) fn memory_used(&self) -> usize {
        self.used.load(Relaxed)
    }

    /// Takes a free buffer that holds `need`: a small one, which leaves large ones for large needs.
    pub(super) fn take_free(&self, need: Room) -> Option<&Buffer<T>> {
        self.tops(need.cost::<T>()).find(|buffer| {
            // SAFETY: we have just taken the buffer.
            unsafe {
                let fits = buffer.room().holds(need);
                if !fits {
                    self.give_back(buffer);
                }
                fits
            }
        })
    }

    /// Takes the top buffer of each shelf in turn, from the one for `cost` upward.
    fn tops(&self, cost: usize) -> impl Iterator<Item = &Buffer<T>> {
        let mut left = self.stocked.load(Relaxed) & (usize::MAX << shelf_for(cost));
        let shelves = iter::from_fn(move || {
            let shelf = self.shelves.get(left.trailing_zeros() as usize)?;
            left &= left - 1;
            Some(shelf)
        });
        // SAFETY: the shelves have only the pool's buffers, and one that is taken is ours.
        shelves.filter_map(|shelf| unsafe {
            let buffer = self.pool.take(shelf)?;
            self.free.fetch_sub(buffer.room().cost::<T>(), Relaxed);
            Some(buffer)
        })
    }

    /// # Safety
    /// The caller holds `buffer`, which is from this pool, and nobody is using its room.
    pub(super) unsafe fn give_back(&self, buffer: &Buffer<T>) {
        // SAFETY: by the contract.
        let cost = unsafe { buffer.room() }.cost::<T>();
        let shelf = shelf_for(cost);
        buffer.cursor.clear();
        self.free.fetch_add(cost, Relaxed);
        self.stocked.fetch_or(1 << shelf, Relaxed);
        self.shelves[shelf].put(buffer);
    }

    /// Takes a buffer with new memory for `need`. It replaces a free one, if there is any.
    pub(super) fn allocate(&self, need: Room, ideal: Room) -> Result<&Buffer<T>, ReserveError> {
        let buffer = match self.tops(0).next() {
            Some(buffer) => buffer,
            None => self.pool.add(Link {
                storage: UnsafeCell::new(Storage::EMPTY),
                storage_witness: Witness::new(),
                cursor: Cursor::new(),
                first: AtomicU64::new(0),
                laps: [AtomicU64::new(0), AtomicU64::new(0)],
                next: AtomicPtr::new(ptr::null_mut()),
            })?,
        };
        // SAFETY: we have just taken the buffer.
        unsafe {
            self.grow(buffer, need, ideal).map(|()| buffer).inspect_err(|_| self.give_back(buffer))
        }
    }

    /// Gives `buffer` room for `need`, and for `ideal`, which is no less, if the limit allows. If
    /// even `need` is too much, the buffer is left as it was.
    ///
    /// # Safety
    /// The caller holds `buffer`, and nobody is using its room.
    pub(super) unsafe fn grow(
        &self,
        buffer: &Buffer<T>,
        need: Room,
        ideal: Room,
    ) -> Result<(), ReserveError> {
        // SAFETY: by the contract.
        let old = unsafe { buffer.room() };
        // A buffer that came free since `take_free` looked may be large enough.
        if old.holds(need) {
            return Ok(());
        }
        if need.cost::<T>() > self.limit {
            return Err(ReserveError::MemoryLimit);
        }
        if !need.is_addressable() {
            return Err(ReserveError::TooLarge);
        }
        let sizes = [ideal.max(old), need.max(self.usual), need];
        let sizes = sizes.into_iter().filter(|size| size.is_addressable());
        let new = loop {
            if let Some(new) = sizes.clone().find(|&new| self.charge(old, new)) {
                break new;
            }
            if !self.shed() {
                return Err(ReserveError::MemoryLimit);
            }
        };
        // SAFETY: by the contract. The old memory goes first, so that the limit holds throughout.
        unsafe { Self::replace(buffer, Storage::EMPTY) };
        let Some(storage) = Storage::new(new, 1) else {
            self.used.fetch_sub(new.cost::<T>(), Relaxed);
            return Err(ReserveError::OutOfMemory);
        };
        // SAFETY: by the contract.
        unsafe { Self::replace(buffer, storage) };
        Ok(())
    }

    /// Counts `new` in place of `old`, if the limit allows.
    fn charge(&self, old: Room, new: Room) -> bool {
        let within_limit = |used: usize| {
            (used - old.cost::<T>()).checked_add(new.cost::<T>()).filter(|&it| it <= self.limit)
        };
        self.used.fetch_update(Relaxed, Relaxed, within_limit).is_ok()
    }

    /// Frees the memory of one free buffer, or says that there is none.
    pub(super) fn shed(&self) -> bool {
        let Some(buffer) = self.tops(1).next() else { return false };
        // SAFETY: we have just taken the buffer.
        unsafe {
            let cost = buffer.room().cost::<T>();
            Self::replace(buffer, Storage::EMPTY);
            self.used.fetch_sub(cost, Relaxed);
            self.give_back(buffer);
        }
        true
    }

    /// Notes, before a drain, how much memory the producers needed in its epoch. The consumer
    /// frees nothing, so it leaves word for whoever may.
    pub(super) fn note_demand(&self) {
        let used = self.memory_used();
        let held = used.saturating_sub(self.free.load(Relaxed));
        let enough = held.max(self.last_held.load(Relaxed)).saturating_mul(2).max(ALWAYS_KEPT);
        self.last_held.store(held, Relaxed);
        let wanted = if used > enough { enough } else { ALL };
        if self.wanted.load(Relaxed) != wanted {
            self.wanted.store(wanted, Relaxed);
        }
    }

    /// Frees some of the buffers that the last two epochs had no use for, if there are any.
    #[inline]
    pub(super) fn shed_idle(&self) {
        if self.wanted.load(Relaxed) != ALL {
            self.shed_idle_slow();
        }
    }

    #[cold]
    fn shed_idle_slow(&self) {
        let shed_one = |_| self.memory_used() > self.wanted.load(Relaxed) && self.shed();
        if !(0..FREED_AT_ONCE).all(shed_one) {
            self.wanted.store(ALL, Relaxed);
        }
    }

    /// # Safety
    /// The caller holds `buffer`, and nobody is using its room.
    unsafe fn replace(buffer: &Buffer<T>, storage: Storage<T>) {
        buffer.storage_witness.write();
        // SAFETY: exclusive, by the contract.
        unsafe { *buffer.storage.get() = storage };
    }
}

fn shelf_for(cost: usize) -> usize {
    (usize::BITS - cost.min(isize::MAX as usize).leading_zeros()) as usize
}
