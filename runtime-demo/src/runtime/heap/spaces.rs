//! The heap's memory: two spaces, of which one is in use.

use std::io;
use std::ops::Range;
use std::sync::Weak;
use std::sync::atomic::AtomicU64;

use memmap2::{MmapOptions, MmapRaw};
use parking_lot::Mutex;

use super::Ref;

/// The least that is allocated between collections. Both spaces then stay in a typical L3 cache.
const LEAST_CAPACITY: usize = 4 << 20;

/// After a collection, the capacity is this many times what survived.
const GROWTH: usize = 3;

const HUGE_PAGE: usize = 2 << 20;

pub struct Heap {
    pub(super) spaces: Mutex<Spaces>,
    pub(super) roots: Mutex<Vec<Weak<AtomicU64>>>,
    pub(super) serial_base: AtomicU64,
    /// Both spaces.
    addresses: Range<usize>,
}

pub(super) struct Spaces {
    _memory: MmapRaw,
    /// Where the space in use starts, and the other one.
    pub current: usize,
    pub other: usize,
    /// Bytes handed out from the current space.
    pub used: usize,
    /// How far `used` may go before a collection.
    capacity: usize,
    limit: usize,
    /// Under GC stress: allocations left until the next collection.
    pub stress_credit: usize,
}

impl Heap {
    /// Reserves address space for `limit` bytes of objects, and as much again to copy them to.
    pub fn new(limit: usize) -> io::Result<Self> {
        let limit = limit / 8 * 8;
        // A page of slack follows each space: the collector copies small objects in one piece.
        let space = (limit / HUGE_PAGE + 2).checked_mul(HUGE_PAGE);
        let total = space.and_then(|space| space.checked_add(HUGE_PAGE)?.checked_mul(2));
        let (space, total) = space.zip(total).ok_or(io::ErrorKind::OutOfMemory)?;
        let memory = MmapRaw::from(MmapOptions::new().len(total).no_reserve_swap().map_anon()?);
        let current = memory.as_mut_ptr().expose_provenance().next_multiple_of(HUGE_PAGE);
        // Only advice, so a refusal changes nothing. The first page is left small for short runs.
        #[cfg(target_os = "linux")]
        let _ = memory.advise_range(memmap2::Advice::HugePage, HUGE_PAGE, total - HUGE_PAGE);
        let spaces = Spaces {
            _memory: memory,
            current,
            other: current + space,
            used: 0,
            capacity: LEAST_CAPACITY.min(limit),
            limit,
            stress_credit: 0,
        };
        Ok(Self {
            spaces: Mutex::new(spaces),
            roots: Mutex::default(),
            serial_base: AtomicU64::new(8u64.wrapping_sub(current as u64)),
            addresses: current..current + 2 * space,
        })
    }

    /// False for an [`Immortal`](super::Immortal).
    pub(super) fn contains(&self, object: Ref) -> bool {
        self.addresses.contains(&(object.bits() as usize))
    }
}

impl Spaces {
    /// Hands out `wanted` bytes, or at least `needed`. They are not zeroed.
    pub fn take(&mut self, needed: usize, wanted: usize) -> Option<Range<usize>> {
        let size = wanted.max(needed).min(self.capacity - self.used);
        let start = self.current + self.used;
        (size >= needed).then(|| {
            self.used += size;
            start..start + size
        })
    }

    pub fn could_ever_hold(&self, bytes: usize) -> bool {
        bytes <= self.limit
    }

    /// Whether so little is left that the program would do nothing but collect.
    pub fn is_nearly_full(&self) -> bool {
        self.limit - self.used < self.limit / 100
    }

    /// Makes the other space current, now that `live` bytes have been copied there. `extra` is
    /// the allocation that is waiting, or any other work that each collection costs.
    pub fn flip(&mut self, live: usize, extra: usize) {
        std::mem::swap(&mut self.current, &mut self.other);
        self.used = live;
        let wanted = (live * GROWTH + extra).next_multiple_of(HUGE_PAGE);
        // Memory that was touched stays resident, so shrinking would only collect more often.
        self.capacity = wanted.max(self.capacity).min(self.limit);
    }
}
