//! Slots and bytes on the heap.

use alloc::vec::Vec;
use core::cell::UnsafeCell;
use core::mem::MaybeUninit;
use core::ptr;

use crate::slots::{HeaderCell, ItemCell, MAX_LEN, Slots};

/// The size of a buffer, or of a part of one.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Room {
    pub(crate) slots: usize,
    pub(crate) bytes: usize,
}

impl Room {
    pub(crate) fn holds(self, other: Self) -> bool {
        self.slots >= other.slots && self.bytes >= other.bytes
    }

    /// Whether a header can hold every length and offset in it.
    pub(crate) fn is_addressable(self) -> bool {
        self.slots.max(self.bytes) <= MAX_LEN
    }

    /// The least room that holds either.
    pub(crate) fn max(self, other: Self) -> Self {
        Self { slots: self.slots.max(other.slots), bytes: self.bytes.max(other.bytes) }
    }

    /// The memory that it takes, with items of type `T`.
    pub(crate) fn cost<T>(self) -> usize {
        self.slots.saturating_mul(size_of::<usize>() + size_of::<T>()).saturating_add(self.bytes)
    }
}

pub(crate) struct Storage<T> {
    headers: Vec<HeaderCell>,
    items: Vec<ItemCell<T>>,
    bytes: Vec<ItemCell<u8>>,
}

impl<T> Storage<T> {
    pub(crate) const EMPTY: Self =
        Self { headers: Vec::new(), items: Vec::new(), bytes: Vec::new() };

    /// Storage for `count` buffers, one after the other.
    pub(crate) fn new(room: Room, count: usize) -> Option<Self> {
        let (slots, bytes) =
            room.is_addressable().then(|| (room.slots * count, room.bytes * count))?;
        let mut headers = Vec::new();
        headers.try_reserve_exact(slots).ok()?;
        let (items, bytes) = (uninitialized(slots)?, uninitialized(bytes)?);
        headers.resize_with(slots, HeaderCell::new);
        Some(Self { headers, items, bytes })
    }

    #[inline]
    pub(crate) fn room(&self) -> Room {
        Room { slots: self.headers.len(), bytes: self.bytes.len() }
    }

    #[inline]
    pub(crate) fn slots(&self) -> Slots<'_, T> {
        Slots::new(&self.headers, &self.items)
    }

    #[inline]
    pub(crate) fn bytes(&self) -> *mut [MaybeUninit<u8>] {
        ptr::slice_from_raw_parts_mut(UnsafeCell::raw_get(self.bytes.as_ptr()), self.bytes.len())
    }
}

fn uninitialized<T>(len: usize) -> Option<Vec<ItemCell<T>>> {
    let mut cells = Vec::new();
    cells.try_reserve_exact(len).ok()?;
    // SAFETY: there is room, and a `MaybeUninit` needs no writing.
    unsafe { cells.set_len(len) };
    Some(cells)
}

#[cfg(all(test, not(loom)))]
mod tests {
    use super::Room;
    use crate::slots::{Header, Kind};

    #[test]
    fn a_buffer_is_refused_unless_a_header_holds_a_record_that_fills_it() {
        for slots in (1..usize::BITS).flat_map(|bits| [(1 << bits) - 1, 1 << bits]) {
            let is_held = Header::new(Kind::Record, slots).span() == slots;
            assert_eq!(Room { slots, bytes: 0 }.is_addressable(), is_held, "{slots} slots");
        }
    }
}
