//! Reusable objects that are taken and given back in constant time, and that no stalled thread can
//! block.
//!
//! A pool only grows, and no entry moves or is freed before the pool is, so there is nothing to
//! reclaim. The free entries lie on *shelves*, which are lock-free stacks. A shelf names its top
//! entry by number, which leaves half of its word to count changes, against ABA.

use alloc::alloc::{Layout, alloc, dealloc};
use core::marker::PhantomData;
use core::ops::Deref;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use core::{array, iter, ptr};

use super::ReserveError;
use crate::sync::{AtomicPtr, AtomicU32, AtomicU64, Witness};

pub(super) struct Pool<V> {
    /// Chunk `k` has room for the entries numbered from 2^k, up to the next chunk's.
    chunks: [AtomicPtr<Entry<V>>; u32::BITS as usize],
    /// The highest number given out. The first is 1.
    count: AtomicU32,
    /// The entries that have been written, as a list.
    newest: AtomicPtr<Entry<V>>,
    entries: PhantomData<V>,
}

pub(super) struct Entry<V> {
    value: V,
    number: u32,
    /// While the entry is on a shelf: the number of the one under it, or 0.
    under: AtomicU32,
    /// Never changes once the entry is in the list.
    older: *mut Entry<V>,
    older_witness: Witness,
}

impl<V> Pool<V> {
    pub(super) fn new() -> Self {
        Self {
            chunks: array::from_fn(|_| AtomicPtr::new(ptr::null_mut())),
            count: AtomicU32::new(0),
            newest: AtomicPtr::new(ptr::null_mut()),
            entries: PhantomData,
        }
    }

    /// Makes an entry, which is the caller's.
    pub(super) fn add(&self, value: V) -> Result<&Entry<V>, ReserveError> {
        let (number, entry) = loop {
            let count = self.count.load(Relaxed);
            let number = count.checked_add(1).ok_or(ReserveError::OutOfMemory)?;
            let place = self.place(number).ok_or(ReserveError::OutOfMemory)?;
            if self.count.compare_exchange(count, number, Relaxed, Relaxed).is_ok() {
                break (number, place);
            }
        };
        let (under, older_witness) = (AtomicU32::new(0), Witness::new());
        // SAFETY: the place is in a chunk, and nobody else has its number.
        unsafe {
            entry.write(Entry { value, number, under, older: ptr::null_mut(), older_witness })
        };
        // Release, with `iter`: publishes the entry. Later updates continue the release sequence.
        let _ = self.newest.fetch_update(Release, Relaxed, |older| {
            // SAFETY: nobody else can reach the entry until the update succeeds.
            unsafe {
                (*entry).older_witness.write();
                (*entry).older = older;
            }
            Some(entry)
        });
        // SAFETY: entries live as long as the pool.
        Ok(unsafe { &*entry })
    }

    /// Where the entry with this number belongs. Allocates its chunk, if there is none yet.
    fn place(&self, number: u32) -> Option<*mut Entry<V>> {
        let index = number.ilog2() as usize;
        // It stands for the allocator's own writes.
        let witness = |chunk: *mut Entry<V>| chunk.wrapping_add(1 << index).cast::<Witness>();
        // Acquire, with the exchange below: the chunk has been allocated.
        let mut chunk = self.chunks[index].load(Acquire);
        if chunk.is_null() {
            let layout = Self::layout(index)?;
            // SAFETY: an entry is never zero-sized. `Box::new` would abort if this failed.
            chunk = ptr::NonNull::new(unsafe { alloc(layout) })?.as_ptr().cast();
            // SAFETY: the layout has room for it.
            unsafe { witness(chunk).write(Witness::new()) };
            let null = ptr::null_mut();
            if let Err(first) = self.chunks[index].compare_exchange(null, chunk, Release, Acquire) {
                // SAFETY: we have just allocated it, and shown it to nobody.
                unsafe { dealloc(chunk.cast(), layout) };
                chunk = first;
            }
        }
        // SAFETY: whoever allocated the chunk wrote it.
        unsafe { &*witness(chunk) }.read();
        // SAFETY: the chunk has room for 2^index entries.
        Some(unsafe { chunk.add(number as usize - (1 << index)) })
    }

    fn layout(chunk: usize) -> Option<Layout> {
        Some(Layout::array::<Entry<V>>(1 << chunk).ok()?.extend(Layout::new::<Witness>()).ok()?.0)
    }

    /// Takes the top entry of `shelf`.
    ///
    /// # Safety
    /// The shelf is given entries of this pool only.
    pub(super) unsafe fn take(&self, shelf: &Shelf) -> Option<&Entry<V>> {
        let mut top = None;
        // Acquire, with `Shelf::put`: the entry is written, and its last holder is done. The update
        // needs no more, since it succeeds only on the word that was acquired.
        let taken = shelf.0.fetch_update(Relaxed, Acquire, |word| {
            let number = Some(word as u32).filter(|&number| number != 0)?;
            // SAFETY: the entry was on the shelf, so it is written, and lives as long as the pool.
            let entry = top.insert(unsafe { &*self.place(number)? });
            // If somebody has taken the entry meanwhile, this is wrong, and the update fails.
            Some(Shelf::changed(word, entry.under.load(Relaxed)))
        });
        taken.ok().and(top)
    }

    /// Every entry, taken or not.
    pub(super) fn iter(&self) -> impl Iterator<Item = &Entry<V>> {
        // Acquire, with `add`.
        let mut next = self.newest.load(Acquire);
        iter::from_fn(move || {
            // SAFETY: entries live as long as the pool.
            let entry = unsafe { next.as_ref() }?;
            entry.older_witness.read();
            next = entry.older;
            Some(entry)
        })
    }
}

impl<V> Drop for Pool<V> {
    fn drop(&mut self) {
        let mut next = self.newest.load(Relaxed);
        while !next.is_null() {
            // SAFETY: the entry was written, and nothing borrows the pool any more.
            next = unsafe { next.read() }.older;
        }
        let chunks = self.chunks.iter().map(|chunk| chunk.load(Relaxed));
        for (index, chunk) in chunks.take_while(|chunk| !chunk.is_null()).enumerate() {
            // SAFETY: `place` allocated it with this layout.
            unsafe { dealloc(chunk.cast(), Self::layout(index).unwrap_unchecked()) };
        }
    }
}

/// Free entries. The low half is the number of the top one, or 0, and the high half counts changes.
pub(super) struct Shelf(AtomicU64);

impl Shelf {
    pub(super) fn new() -> Self {
        Self(AtomicU64::new(0))
    }

    /// Gives back an entry that the caller holds.
    pub(super) fn put<V>(&self, entry: &Entry<V>) {
        // Release, with `Pool::take`. Later updates continue the release sequence.
        let _ = self.0.fetch_update(Release, Relaxed, |word| {
            entry.under.store(word as u32, Relaxed);
            Some(Self::changed(word, entry.number))
        });
    }

    /// Forgets every entry. No other thread is using the shelf.
    pub(super) fn clear(&self) {
        self.0.store(0, Relaxed);
    }

    fn changed(word: u64, top: u32) -> u64 {
        (word | u64::from(u32::MAX)).wrapping_add(1) | u64::from(top)
    }
}

impl<V> Deref for Entry<V> {
    type Target = V;

    #[inline]
    fn deref(&self) -> &V {
        &self.value
    }
}
