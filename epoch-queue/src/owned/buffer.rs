//! Buffers on the heap: their free list, and the limit on their memory.

use alloc::vec::Vec;
use core::cell::UnsafeCell;
use core::mem::MaybeUninit;
use core::sync::atomic::Ordering::Relaxed;
use core::{fmt, ptr};

use super::pool::{Entry, Pool};
use crate::slots::{HeaderCell, ItemCell, Slots};
use crate::sync::{AtomicPtr, AtomicU64, AtomicUsize, Witness};

/// Why a producer could not get a buffer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ReserveError {
    /// The buffer would pass the queue's [memory limit](crate::Builder::memory_limit). Draining
    /// may make room.
    MemoryLimit,
    /// The allocator refused.
    OutOfMemory,
}

impl fmt::Display for ReserveError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::MemoryLimit => "the buffer would pass the queue's memory limit",
            Self::OutOfMemory => "the allocator has no memory for the buffer",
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

/// Slots on the heap.
pub(crate) struct Storage<T> {
    headers: Vec<HeaderCell>,
    items: Vec<ItemCell<T>>,
}

impl<T> Storage<T> {
    const EMPTY: Self = Self { headers: Vec::new(), items: Vec::new() };
    const SLOT_BYTES: usize = size_of::<usize>() + size_of::<T>();

    pub(crate) fn new(len: usize) -> Option<Self> {
        let mut storage = Self::EMPTY;
        storage.headers.try_reserve_exact(len).ok()?;
        storage.items.try_reserve_exact(len).ok()?;
        storage.headers.resize_with(len, HeaderCell::new);
        storage.items.resize_with(len, || ItemCell::new(MaybeUninit::uninit()));
        Some(storage)
    }

    #[inline]
    pub(crate) fn slots(&self) -> Slots<'_, T> {
        Slots::new(&self.headers, &self.items)
    }
}

/// A buffer as it lies in the pool.
pub(super) type Buffer<T> = Entry<Link<T>>;

/// One stretch of a lane's records.
pub(super) struct Link<T> {
    /// Replaced only by the buffer's holder, while it has no undelivered record.
    storage: UnsafeCell<Storage<T>>,
    storage_witness: Witness,
    /// The length of `storage`, for threads that do not hold the buffer.
    capacity: AtomicUsize,
    /// The position in the lane of slot 0.
    pub(super) start: AtomicU64,
    /// The buffer that the producer moved on to, or null. Its `start` is where this one ends.
    pub(super) next: AtomicPtr<Buffer<T>>,
}

impl<T> Link<T> {
    /// # Safety
    /// The buffer is not resized while the result is in use.
    pub(super) unsafe fn slots(&self) -> Slots<'_, T> {
        self.storage_witness.read();
        // SAFETY: only resizing writes the cell.
        unsafe { &*self.storage.get() }.slots()
    }

    fn capacity(&self) -> usize {
        self.capacity.load(Relaxed)
    }
}

/// All the buffers of a queue's owned producers.
pub(super) struct Buffers<T> {
    pool: Pool<Link<T>>,
    usual_capacity: usize,
    /// The slots in all buffers, and the most there may be.
    slots: AtomicUsize,
    max_slots: usize,
}

impl<T> Buffers<T> {
    pub(super) fn new(usual_capacity: usize, memory_limit: usize) -> Self {
        let max_slots = memory_limit / Storage::<T>::SLOT_BYTES;
        Self { pool: Pool::new(), usual_capacity, slots: AtomicUsize::new(0), max_slots }
    }

    /// Takes a new producer's first buffer.
    pub(super) fn take_usual(&self) -> Result<&Buffer<T>, ReserveError> {
        let usual = self.usual_capacity;
        self.take_free(usual).map_or_else(|| self.allocate(usual, usual), Ok)
    }

    /// The best size for a buffer in which `need` slots are reserved again and again.
    ///
    /// Doubling lets it hold many records before it is renewed. Rounding keeps a need that creeps
    /// upward from allocating every time.
    pub(super) fn ideal_for(&self, need: usize) -> usize {
        match need.saturating_mul(2) {
            double if double <= self.usual_capacity => self.usual_capacity,
            double => double.checked_next_power_of_two().unwrap_or(need),
        }
    }

    pub(super) fn memory_used(&self) -> usize {
        self.slots.load(Relaxed) * Storage::<T>::SLOT_BYTES
    }

    /// Takes the smallest free buffer with `need` slots, which leaves large ones for large needs.
    pub(super) fn take_free(&self, need: usize) -> Option<&Buffer<T>> {
        loop {
            let fitting = self.pool.free().filter(|buffer| buffer.capacity() >= need);
            let buffer = fitting.min_by_key(|buffer| buffer.capacity())?;
            if buffer.try_take() {
                // It may have been resized since we looked.
                if buffer.capacity() >= need {
                    return Some(buffer);
                }
                buffer.give_back();
            }
        }
    }

    /// Takes a buffer with `need` slots of new memory. It replaces a free one, if there is any.
    pub(super) fn allocate(&self, need: usize, ideal: usize) -> Result<&Buffer<T>, ReserveError> {
        let buffer = self.pool.take_or_add(|| Link {
            storage: UnsafeCell::new(Storage::EMPTY),
            storage_witness: Witness::new(),
            capacity: AtomicUsize::new(0),
            start: AtomicU64::new(0),
            next: AtomicPtr::new(ptr::null_mut()),
        })?;
        // SAFETY: we have just taken the buffer.
        unsafe { self.grow(buffer, need, ideal) }
            .map(|()| buffer)
            .inspect_err(|_| buffer.give_back())
    }

    /// Gives `buffer` at least `need` slots, and `ideal`, which is no fewer, if the limit allows.
    /// If even `need` is too many, the buffer is left as it was.
    ///
    /// # Safety
    /// The caller holds `buffer`, and nobody is using its slots.
    pub(super) unsafe fn grow(
        &self,
        buffer: &Buffer<T>,
        need: usize,
        ideal: usize,
    ) -> Result<(), ReserveError> {
        let old = buffer.capacity();
        // A buffer that came free since `take_free` looked may be large enough.
        if old >= need {
            return Ok(());
        }
        if need > self.max_slots {
            return Err(ReserveError::MemoryLimit);
        }
        let sizes = [ideal, need.max(self.usual_capacity), need];
        let new = loop {
            if let Some(new) = sizes.into_iter().find(|new| self.charge(new - old)) {
                break new;
            }
            if !self.shed() {
                return Err(ReserveError::MemoryLimit);
            }
        };
        // SAFETY: by the contract. The old memory goes first, so that the limit holds throughout.
        unsafe { Self::replace(buffer, Storage::EMPTY) };
        let Some(storage) = Storage::new(new) else {
            self.slots.fetch_sub(new, Relaxed);
            return Err(ReserveError::OutOfMemory);
        };
        // SAFETY: by the contract.
        unsafe { Self::replace(buffer, storage) };
        Ok(())
    }

    fn charge(&self, slots: usize) -> bool {
        let within_limit = |used: usize| used.checked_add(slots).filter(|&it| it <= self.max_slots);
        self.slots.fetch_update(Relaxed, Relaxed, within_limit).is_ok()
    }

    /// Frees the memory of one free buffer, or says that there is none.
    fn shed(&self) -> bool {
        let Some(buffer) = self.pool.free().find(|it| it.capacity() > 0 && it.try_take()) else {
            return false;
        };
        let capacity = buffer.capacity();
        // SAFETY: we have just taken the buffer.
        unsafe { Self::replace(buffer, Storage::EMPTY) };
        self.slots.fetch_sub(capacity, Relaxed);
        buffer.give_back();
        true
    }

    /// # Safety
    /// The caller holds `buffer`, and nobody is using its slots.
    unsafe fn replace(buffer: &Buffer<T>, storage: Storage<T>) {
        buffer.capacity.store(storage.headers.len(), Relaxed);
        buffer.storage_witness.write();
        // SAFETY: exclusive, by the contract.
        unsafe { *buffer.storage.get() = storage };
    }
}
