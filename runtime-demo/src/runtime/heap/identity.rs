//! Identity hashes.
//!
//! An object's hash follows from where it is when it is first asked, so that takes only a bit of its
//! header. When the collector next moves it, it stores the hash in a word before the copy.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use super::spaces::Age;
use super::{Access, Extent, Heap, LockWord, Object, View};
use crate::runtime::Fault;

/// A hash is the top 31 bits of its object's [serial number](Heap::serial_bases) times this.
pub const HASH_MULTIPLIER: u64 = 0x9e37_79b9_7f4a_7c15;
pub const HASH_SHIFT: u32 = 33;

impl Heap {
    /// Added to an address, one of these gives a number that no other object has had. So objects that have
    /// the same address in turn get different hashes. The first is for old ones, and the second for young.
    pub fn serial_bases(&self) -> &[AtomicU64; 2] {
        &self.serial_bases
    }

    /// Every object of that extent has moved.
    pub(super) fn renumber(&self, extent: Extent) {
        let [old, young] = &self.serial_bases;
        let used = young.fetch_add(self.addresses.len() as u64, Relaxed);
        if extent == Extent::Full {
            // The young objects left the old addresses' numbers unused.
            old.store(used, Relaxed);
        }
    }

    /// The hash that an object has if it has been at `address` since it was given one.
    pub(super) fn hash_at(&self, address: u64) -> u64 {
        // Relaxed: it changes only inside a stop.
        let base = self.serial_bases[usize::from(self.is_young(address))].load(Relaxed);
        let serial = address.wrapping_add(base);
        serial.wrapping_mul(HASH_MULTIPLIER) >> HASH_SHIFT
    }
}

impl Access<'_> {
    /// The identity hash of what `object` gives, which is asked again after each safepoint.
    pub fn identity_hash(
        &mut self,
        object: impl Fn(View) -> Result<Object, Fault>,
    ) -> Result<i32, Fault> {
        let first = object(self.view())?;
        let (heap, word) = (&first.view().vm().heap, first.lock_word().load());
        if !heap.contains(first.address()) {
            // It never moves, and has no word before it.
            return Ok((first.bits().wrapping_mul(HASH_MULTIPLIER) >> HASH_SHIFT) as i32);
        } else if word & LockWord::HASH_STORED != 0 {
            let stored = std::ptr::with_exposed_provenance::<u64>(first.bits() as usize - 8);
            // SAFETY: the collector wrote that word, and nothing else does.
            return Ok(unsafe { stored.read() } as i32);
        } else if word & LockWord::HASHED != 0 {
            return Ok(heap.hash_at(first.bits()) as i32);
        }
        // The word that the copy will need is paid for now, so that a collection always has room.
        let is_paid_young = self.reserve(8)?.is_young();
        if is_paid_young && !self.vm().heap.is_young(object(self.view())?.bits()) {
            // The nursery is emptied long before that copy is made.
            self.take_chunk(Age::Old, 8, 8)?;
        }
        let view = self.view();
        // SAFETY: a word has been set aside for the hash.
        unsafe { object(view)?.lock_word().cell() }.fetch_or(LockWord::HASHED, Relaxed);
        self.identity_hash(object)
    }
}
