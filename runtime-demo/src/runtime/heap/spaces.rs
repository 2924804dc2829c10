//! The heap's memory: two old spaces, and the nursery between them.
//!
//! One old space has what survived the last full collection. While there is room, whatever has become
//! old since lies in an *annex*, which is the upper half of the first space. The same memory then
//! serves after every full collection. In a fuller heap it follows the survivors.
//!
//! Each byte of the nursery that is in use has one kept free for it there, so no collection can fail.

use std::io;
use std::ops::Range;
use std::sync::Weak;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use memmap2::{MmapOptions, MmapRaw};
use parking_lot::Mutex;
use suspend_point::Bookmark;

use super::pacing::{Pacing, Work};
use super::remembered::Remembered;
use super::{Barrier, Ref, RootCell};

/// The address space of the nursery.
const NURSERY: usize = 1 << Barrier::YOUNG_SHIFT;

const HUGE_PAGE: usize = 2 << 20;

static NEXT_ID: AtomicU64 = AtomicU64::new(0);

pub struct Heap {
    memory: MmapRaw,
    pub(super) spaces: Mutex<Spaces>,
    pub(super) roots: Mutex<Vec<Weak<RootCell>>>,
    pub(super) remembered: Remembered,
    /// As [`Barrier::young`].
    pub(super) young: u64,
    /// No other heap has had it.
    pub(super) id: u64,
    pub(super) serial_bases: [AtomicU64; 2],
    /// Both spaces, and the nursery.
    pub(super) addresses: Range<usize>,
}

/// How much of the heap a collection goes through.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Extent {
    /// What has been made since the last one. All that survives of it becomes old.
    Young,
    #[default]
    Full,
}

/// What memory is wanted for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Age {
    /// Between two collections, either all of this is in the nursery or nothing is. So a store in an
    /// object that has just been made here needs no barrier.
    New,
    Old,
}

pub(super) struct Spaces {
    /// Where the survivors of the last full collection are, and where those of the next go.
    current: usize,
    other: usize,
    /// The middle of the first space.
    annex: usize,
    /// What may become old before a full collection.
    free: Range<usize>,
    /// The bytes of those survivors, and of all that has become old since.
    live: usize,
    added: usize,
    limit: usize,
    /// The part of the nursery that is in use.
    young: Range<usize>,
    /// The most that the next young collection is likely to copy, and where that takes no new page.
    expected: usize,
    populated: Range<usize>,
    pub pacing: Pacing,
    /// The threads that have not run since this refer only to old objects.
    pub bookmark: Bookmark,
}

impl Heap {
    /// Reserves address space for `limit` bytes of objects, and as much again to copy them to.
    pub fn new(limit: usize, is_stressed: bool) -> io::Result<Self> {
        let limit = limit / 8 * 8;
        // A page of slack follows each space: the collector copies small objects in one piece.
        let space = (limit / HUGE_PAGE + 2).checked_mul(HUGE_PAGE);
        let total = space.and_then(|space| space.checked_add(NURSERY)?.checked_mul(2));
        let (space, total) = space.zip(total).ok_or(io::ErrorKind::OutOfMemory)?;
        let memory = MmapRaw::from(MmapOptions::new().len(total).no_reserve_swap().map_anon()?);
        let start = memory.as_mut_ptr().expose_provenance();
        let nursery = (start + space).next_multiple_of(NURSERY);
        let (current, other) = (nursery - space, nursery + NURSERY);
        // Only advice, so a refusal changes nothing. Each first page is left small, for small heaps.
        #[cfg(target_os = "linux")]
        for (first, size) in [(current, space), (nursery, NURSERY), (other, space)] {
            let offset = first - start + HUGE_PAGE;
            let _ = memory.advise_range(memmap2::Advice::HugePage, offset, size - HUGE_PAGE);
        }
        let pacing = Pacing::new(is_stressed);
        let spaces = Spaces {
            current,
            other,
            annex: current + space / 2,
            // At first it is where the pages are small.
            free: current..current + pacing.budget().min(limit),
            live: 0,
            added: 0,
            limit,
            young: nursery..nursery,
            expected: 0,
            populated: 0..0,
            pacing,
            bookmark: Bookmark::default(),
        };
        let addresses = current..other + space;
        Ok(Self {
            memory,
            spaces: Mutex::new(spaces),
            roots: Mutex::default(),
            remembered: Remembered::new(addresses.clone())?,
            young: (nursery / NURSERY) as u64,
            id: NEXT_ID.fetch_add(1, Relaxed),
            serial_bases: [0, addresses.len()]
                .map(|base| AtomicU64::new((base + 8).wrapping_sub(current) as u64)),
            addresses,
        })
    }

    /// Has the system supply these pages now. A huge one can take milliseconds, which no pause should.
    pub(super) fn populate(&self, addresses: Range<usize>) {
        let (offset, size) = (addresses.start - self.memory.as_ptr().addr(), addresses.len());
        debug_assert!(offset + size <= self.memory.len());
        // Only advice, and it changes no contents.
        #[cfg(target_os = "linux")]
        let _ = self.memory.advise_range(memmap2::Advice::PopulateWrite, offset, size);
    }

    /// False for an [`Immortal`](super::Immortal).
    pub(super) fn contains(&self, object: Ref) -> bool {
        self.addresses.contains(&(object.bits() as usize))
    }
}

impl Spaces {
    /// Hands out `wanted` bytes, or at least `needed`. They are not zeroed.
    pub fn take(&mut self, age: Age, needed: usize, wanted: usize) -> Option<Range<usize>> {
        let size = Some(wanted.max(needed).min(self.room(age))).filter(|&size| size >= needed)?;
        if age == Age::New {
            self.pacing.spend(size);
        }
        if self.is_old_at_once(age) {
            return Some(self.add(size));
        }
        self.young.end += size;
        Some(self.young.end - size..self.young.end)
    }

    fn is_old_at_once(&self, age: Age) -> bool {
        age == Age::Old || self.pacing.is_bypassing()
    }

    fn add(&mut self, size: usize) -> Range<usize> {
        (self.free.start, self.added) = (self.free.start + size, self.added + size);
        self.free.start - size..self.free.start
    }

    /// What may be handed out before a collection.
    pub fn room(&self, age: Age) -> usize {
        let old = self.free.len() - self.young.len();
        if age == Age::Old { old } else { old.min(self.pacing.allowance()) }
    }

    /// Where the survivors of objects of this age will be copied to, unless that has been [populated](Heap::populate).
    pub fn take_unpopulated(&mut self, age: Age) -> Option<Range<usize>> {
        let (start, end) = (self.free.start, self.free.end.min(self.free.start + self.expected));
        let is_ready = start == end || self.populated.start <= start && end <= self.populated.end;
        if is_ready || self.is_old_at_once(age) {
            return None;
        }
        self.populated = start..end.next_multiple_of(HUGE_PAGE);
        Some(start..end)
    }

    /// The collection that is to make room for `needed` bytes.
    pub fn extent_for(&self, needed: usize) -> Extent {
        let is_young = needed <= self.room(Age::Old) && !self.pacing.forces_full();
        if is_young { Extent::Young } else { Extent::Full }
    }

    /// The survivors of the last full collection, and what has become old since.
    pub fn old(&self) -> [Range<usize>; 2] {
        [self.current..self.current + self.live, self.free.start - self.added..self.free.start]
    }

    pub fn young(&self) -> Range<usize> {
        self.young.clone()
    }

    /// Addresses that take in all that a collection moves, and the one outside them that it copies to.
    pub fn route(&self, extent: Extent) -> (Range<usize>, usize) {
        if extent == Extent::Young {
            return (self.young(), self.free.start);
        }
        // The other space is never between any two.
        let [survivors, added] = self.old();
        let start = survivors.start.min(added.start).min(self.young.start);
        (start..survivors.end.max(added.end).max(self.young.end), self.other)
    }

    pub fn could_ever_hold(&self, bytes: usize) -> bool {
        bytes <= self.limit
    }

    /// Whether so little is left that the program would do nothing but collect.
    pub fn is_nearly_full(&self) -> bool {
        self.limit - self.live - self.added < self.limit / 100
    }

    /// Takes in the survivors of a collection. `needed` is the allocation that is waiting.
    pub fn settle(&mut self, extent: Extent, work: Work, needed: usize) {
        self.pacing.adjust(extent, work, needed);
        // Under GC stress the next objects go further on, so that a stale reference finds poison.
        let used = self.young.end % NURSERY;
        let goes_on = self.pacing.is_stressed() && used < HUGE_PAGE / 8;
        self.young.end -= if goes_on { 0 } else { used };
        self.young.start = self.young.end;
        if extent == Extent::Young {
            self.add(work.copied);
            self.expected = 2 * work.copied;
            return;
        }
        std::mem::swap(&mut self.current, &mut self.other);
        let (live, budget) = (work.copied, self.pacing.budget());
        (self.live, self.added) = (live, 0);
        // Even one survivor would touch a page of this space.
        self.expected = self.expected.max(size_of::<Ref>());
        // Below the annex there must be room for everything to survive.
        let room = (self.limit / 2).saturating_sub(live) / 8 * 8;
        self.free = if room >= budget.min(2 * live + needed + HUGE_PAGE) {
            self.annex..self.annex + budget.min(room)
        } else {
            self.current + live..self.current + (live + budget).min(self.limit)
        };
    }
}
