//! The write barrier, and the set of old slots that it has seen come to refer to young objects.
//!
//! The set has a bit for each word of the heap, so a young collection reads only the fields and
//! elements that were written, however large their object is, and never needs to find where an object
//! starts. A byte for each page says where there are bits. Only a stop reads either, which orders
//! them, so every access is relaxed.

use std::io;
use std::ops::Range;
use std::sync::atomic::Ordering::{self, Relaxed};
use std::sync::atomic::{AtomicU8, AtomicU64};

use memmap2::{MmapOptions, MmapRaw};

use super::{Heap, Ref};
use crate::bytecode::Storage;

/// What compiled code needs to do as [`Heap::store`] does.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Barrier {
    /// Any young address, shifted right by [`Self::YOUNG_SHIFT`].
    pub young: u64,
    /// Where the bits and the pages' bytes would start, if the heap did at zero.
    pub bits: u64,
    pub pages: u64,
}

impl Barrier {
    /// The nursery lies in an aligned block of this many bits.
    pub const YOUNG_SHIFT: u32 = 25;
    /// Shifted by these, a slot's address gives its bit, its word of bits, and its page.
    pub const BIT_SHIFT: u32 = 3;
    pub const WORD_SHIFT: u32 = 9;
    pub const PAGE_SHIFT: u32 = 12;
}

/// The bytes of heap that are passed over at a time, if none of their pages is marked.
const STRIDE: usize = 8 << Barrier::PAGE_SHIFT;

pub(super) struct Remembered {
    bits: MmapRaw,
    pages: MmapRaw,
    addresses: Range<usize>,
}

impl Remembered {
    /// Both ends of `addresses` are multiples of [`STRIDE`].
    pub fn new(addresses: Range<usize>) -> io::Result<Self> {
        let zeroes = |length| MmapOptions::new().len(length).no_reserve_swap().map_anon();
        Ok(Self {
            bits: zeroes((addresses.len() >> Barrier::WORD_SHIFT) * 8)?.into(),
            pages: zeroes(addresses.len() >> Barrier::PAGE_SHIFT)?.into(),
            addresses,
        })
    }

    /// The `T` of `table` that stands for `address`, where each does for `1 << shift` bytes.
    #[inline]
    fn entry<'a, T>(&self, table: &'a MmapRaw, shift: u32, address: usize) -> &'a T {
        assert!(self.addresses.contains(&address), "stored in an immortal object");
        // SAFETY: the table covers those addresses, and is read only as atomics, of one size between
        // any two stops.
        unsafe { &*table.as_mut_ptr().cast::<T>().add((address - self.addresses.start) >> shift) }
    }

    fn word(&self, address: usize) -> &AtomicU64 {
        self.entry(&self.bits, Barrier::WORD_SHIFT, address)
    }

    /// Adds the slots that `mask` picks, from `slot` on. They have one word of bits.
    #[inline(never)]
    fn insert(&self, slot: usize, mask: u64) {
        let (word, bits) = (self.word(slot), mask << bit_of(slot));
        if !word.load(Relaxed) & bits != 0 {
            word.fetch_or(bits, Relaxed);
            self.entry::<AtomicU8>(&self.pages, Barrier::PAGE_SHIFT, slot).store(1, Relaxed);
        }
    }

    /// Removes the slots in and around `range`, and gives each to `visit`. Every thread is stopped.
    #[inline]
    pub fn drain(&self, range: Range<usize>, mut visit: impl FnMut(usize)) {
        for start in (range.start / STRIDE * STRIDE..range.end).step_by(STRIDE) {
            for page in set_bits(self.entry(&self.pages, STRIDE.ilog2(), start)) {
                let page = start + ((page / 8) << Barrier::PAGE_SHIFT);
                let end = page + (1 << Barrier::PAGE_SHIFT);
                for first in (page..end).step_by(1 << Barrier::WORD_SHIFT) {
                    set_bits(self.word(first)).for_each(|bit| visit(first + 8 * bit));
                }
            }
        }
    }
}

#[inline]
fn bit_of(slot: usize) -> usize {
    (slot >> Barrier::BIT_SHIFT) % 64
}

/// Clears `word`, and gives the position of each bit that was set.
#[inline]
fn set_bits(word: &AtomicU64) -> impl Iterator<Item = usize> {
    let mut rest = word.load(Relaxed);
    // A page that is never written takes no memory.
    if rest != 0 {
        word.store(0, Relaxed);
    }
    std::iter::from_fn(move || {
        let lowest = (rest != 0).then(|| rest.trailing_zeros() as usize)?;
        rest &= rest - 1;
        Some(lowest)
    })
}

impl Heap {
    /// Whether `address` is in the nursery. Null is not.
    #[inline(always)]
    pub(in crate::runtime) fn is_young(&self, address: u64) -> bool {
        address >> Barrier::YOUNG_SHIFT == self.young
    }

    pub fn barrier(&self) -> Barrier {
        let Remembered { bits, pages, addresses } = &self.remembered;
        let base = |table: &MmapRaw, skipped: usize| {
            table.as_mut_ptr().expose_provenance().wrapping_sub(skipped) as u64
        };
        Barrier {
            young: self.young,
            bits: base(bits, (addresses.start >> Barrier::WORD_SHIFT) * 8),
            pages: base(pages, addresses.start >> Barrier::PAGE_SHIFT),
        }
    }

    /// The barrier for elements that have been written without one, since the last safepoint.
    ///
    /// # Safety
    ///
    /// They are part of an array of references.
    #[inline]
    pub(super) unsafe fn remember_all(&self, mut elements: &[AtomicU64]) {
        while !elements.is_empty() && !self.is_young(elements.as_ptr().addr() as u64) {
            let start = elements.as_ptr().addr();
            let (run, rest) = elements.split_at(elements.len().min(64 - bit_of(start)));
            let are_young = run.iter().rev().map(|it| self.is_young(it.load(Relaxed)));
            let mask = are_young.fold(0, |mask, is_young| 2 * mask + u64::from(is_young));
            if mask != 0 {
                self.remembered.insert(start, mask);
            }
            elements = rest;
        }
    }

    /// Writes a field or an element, with the write barrier.
    ///
    /// # Safety
    ///
    /// The object has one of that size at `offset`, and `bits` is a value of its type. `storage` is
    /// [`Storage::Ref`] just if that is a reference.
    #[inline(always)]
    pub unsafe fn store(
        &self,
        (object, offset): (Ref, usize),
        storage: Storage,
        bits: u64,
        order: Ordering,
    ) {
        // SAFETY: the caller's promise.
        unsafe { object.store(offset, storage, bits, order) };
        if storage == Storage::Ref && self.is_young(bits) && !self.is_young(object.bits()) {
            self.remembered.insert(object.bits() as usize + offset, 1);
        }
    }
}
