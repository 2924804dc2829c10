//! The heap's memory: two spaces, of which one has what survived the last collection.
//!
//! While there is room, new objects are made in an *eden* between the two, which is the upper half
//! of the first. The same memory then serves after every collection, and a small eden stays in the
//! cache. In a fuller heap they follow the survivors.

use std::io;
use std::ops::Range;
use std::sync::Weak;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use memmap2::{MmapOptions, MmapRaw};
use parking_lot::Mutex;

use super::{Ref, RootCell};

/// The least that is allocated between collections, which fits in a typical L2 cache.
const LEAST_EDEN: usize = 1 << 20;

/// The eden is this many times what a collection costs, in bytes copied. Beyond [`LARGE_EDEN`], memory
/// matters more than time, and the factor falls to the second.
const GROWTH: usize = 8;
const LEAST_GROWTH: usize = 2;
const LARGE_EDEN: usize = 256 << 20;

const HUGE_PAGE: usize = 2 << 20;

static NEXT_ID: AtomicU64 = AtomicU64::new(0);

pub struct Heap {
    pub(super) spaces: Mutex<Spaces>,
    pub(super) roots: Mutex<Vec<Weak<RootCell>>>,
    /// No other heap has had it.
    pub(super) id: u64,
    pub(super) serial_base: AtomicU64,
    /// Both spaces.
    pub(super) addresses: Range<usize>,
}

pub(super) struct Spaces {
    _memory: MmapRaw,
    /// Where the survivors are, and where the next ones go.
    current: usize,
    pub other: usize,
    /// The middle of the first space.
    eden: usize,
    /// What may be handed out before a collection.
    free: Range<usize>,
    /// The size that it had after the last one.
    budget: usize,
    /// The bytes of the survivors, and of all that has been handed out since.
    live: usize,
    handed_out: usize,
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
            eden: current + space / 2,
            // At first they are made where the pages are small.
            free: current..current + LEAST_EDEN.min(limit),
            budget: 0,
            live: 0,
            handed_out: 0,
            limit,
            stress_credit: 0,
        };
        Ok(Self {
            spaces: Mutex::new(spaces),
            roots: Mutex::default(),
            id: NEXT_ID.fetch_add(1, Relaxed),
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
        let (size, start) = (wanted.max(needed).min(self.free.len()), self.free.start);
        (size >= needed).then(|| {
            (self.free.start, self.handed_out) = (start + size, self.handed_out + size);
            start..start + size
        })
    }

    /// The survivors, and what has been handed out since.
    pub fn occupied(&self) -> [Range<usize>; 2] {
        [self.current..self.current + self.live, self.free.start - self.handed_out..self.free.start]
    }

    pub fn has_room(&self, bytes: usize) -> bool {
        bytes <= self.free.len()
    }

    pub fn could_ever_hold(&self, bytes: usize) -> bool {
        bytes <= self.limit
    }

    /// Whether so little is left that the program would do nothing but collect.
    pub fn is_nearly_full(&self) -> bool {
        self.limit - self.live - self.handed_out < self.limit / 100
    }

    /// Makes the other space current, now that `live` bytes have been copied there. `cost` is the
    /// rest of that collection's work, and `needed` the allocation that is waiting.
    pub fn flip(&mut self, live: usize, cost: usize, needed: usize) {
        std::mem::swap(&mut self.current, &mut self.other);
        (self.live, self.handed_out) = (live, 0);
        let wanted = ((live + cost) * GROWTH).min(LARGE_EDEN).max((live + cost) * LEAST_GROWTH);
        // Memory that was touched stays resident, so shrinking would only collect more often.
        self.budget = self.budget.max(LEAST_EDEN).max(wanted + needed);
        // Below the eden there must be room for everything to survive.
        let room = (self.limit / 2).saturating_sub(live) / 8 * 8;
        self.free = if room >= self.budget.min(2 * live + needed + LEAST_EDEN) {
            self.eden..self.eden + self.budget.min(room)
        } else {
            self.current + live..self.current + (live + self.budget).min(self.limit)
        };
    }
}
