//! Identity hashes.
//!
//! An object's hash follows from where it is when it is first asked, so that takes only a bit of its
//! header. When the collector next moves it, it stores the hash in a word before the copy.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use super::{Access, Heap, LockWord, Object, View};
use crate::runtime::Fault;

/// A hash is the top 31 bits of its object's [serial number](Heap::serial_base) times this.
pub const HASH_MULTIPLIER: u64 = 0x9e37_79b9_7f4a_7c15;
pub const HASH_SHIFT: u32 = 33;

impl Heap {
    /// Added to an address, this gives a number that no other object has had. So objects that have
    /// the same address in turn get different hashes.
    pub fn serial_base(&self) -> &AtomicU64 {
        &self.serial_base
    }

    /// Every object has moved.
    pub(super) fn renumber(&self) {
        self.serial_base.fetch_add(self.addresses.len() as u64, Relaxed);
    }

    /// The hash that an object has if it has been at `address` since it was given one.
    pub(super) fn hash_at(&self, address: u64) -> u64 {
        // Relaxed: it changes only inside a stop.
        let serial = address.wrapping_add(self.serial_base.load(Relaxed));
        serial.wrapping_mul(HASH_MULTIPLIER) >> HASH_SHIFT
    }
}

impl Access<'_> {
    /// The identity hash of what `object` gives, which is asked again after the one safepoint.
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
        let view = self.reserve(8)?.view();
        // SAFETY: a word has been set aside for the hash.
        unsafe { object(view)?.lock_word().cell() }.fetch_or(LockWord::HASHED, Relaxed);
        self.identity_hash(object)
    }
}
