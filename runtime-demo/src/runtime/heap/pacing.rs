//! How much is allocated between collections.
//!
//! The nursery stays small, which bounds a young collection and keeps new objects in the cache. When
//! too much of it survives even so, copying is only a cost. For a while new objects then *bypass* it,
//! and are old from the start.

use super::{Barrier, Extent};

const LEAST_NURSERY: usize = 1 << 20;
/// Only running threads make it larger than this.
const LARGE_NURSERY: usize = 4 << 20;
/// A larger object is old from the start.
pub(super) const LARGEST_NEW: usize = LARGE_NURSERY / 2;

/// What may become old before a full collection is at least this much more than the nursery.
const LEAST_PROMOTION: usize = 1 << 20;

/// What is allocated before a collection is this many times what the last cost, in bytes copied. Beyond
/// [`LARGE_BUDGET`], memory matters more than time, and the factor falls to the second.
const GROWTH: usize = 8;
const LEAST_GROWTH: usize = 2;
const LARGE_BUDGET: usize = 240 << 20;

/// The nursery is bypassed if a collection costs more than one part in this many of it.
const WORTHWHILE: usize = 3;
/// The most nurseries' worth that one bypass lasts. Each in a row is twice as long as the last.
const LONGEST_BYPASS: usize = 64;

/// What it costs to scan a frame or a thread, and a remembered slot, in bytes copied.
const ROOT_COST: usize = 128;
const SLOT_COST: usize = 32;

/// What it costs to stop and restart another thread that runs guest code.
const THREAD_COST: usize = 256 << 10;
/// Any more threads than this are probably waiting, and cost next to nothing.
const MOST_RUNNING: usize = 14;

const _: () =
    assert!(GROWTH * THREAD_COST * MOST_RUNNING + LARGEST_NEW < 1 << Barrier::YOUNG_SHIFT);

/// Under GC stress every allocation collects, until this much is live. Then every second one does,
/// and so on, which keeps the cost of an allocation bounded.
const STRESS_STEP: usize = 16 << 10;
/// One in this many of those collections is full, and one in this many is followed by a bypass.
const STRESS_FULL: usize = 7;
const STRESS_BYPASS: usize = 11;

/// What a collection did.
#[derive(Clone, Copy, Default)]
pub(super) struct Work {
    /// In bytes.
    pub copied: usize,
    /// Frames and threads.
    pub root_sets: usize,
    pub slots: usize,
    /// Those that have run guest code since the last collection.
    pub threads: usize,
}

/// Memory that was touched stays resident, so no size here shrinks: that would only collect more often.
pub(super) struct Pacing {
    nursery: usize,
    budget: usize,
    allowance: usize,
    is_bypassing: bool,
    /// The length of the last bypass, in nurseries, or 1 if the nursery has paid since.
    bypass: usize,
    stress: Option<Stress>,
}

#[derive(Default)]
struct Stress {
    collections: usize,
    /// The allocations between two of them, and how many of those are left.
    interval: usize,
    credit: usize,
}

impl Pacing {
    pub fn new(is_stressed: bool) -> Self {
        Self {
            nursery: LEAST_NURSERY,
            budget: LEAST_NURSERY + LEAST_PROMOTION,
            allowance: LEAST_NURSERY,
            is_bypassing: false,
            bypass: 1,
            stress: is_stressed.then(Stress::default),
        }
    }

    /// What may become old between two full collections.
    pub fn budget(&self) -> usize {
        self.budget
    }

    /// What is left for new objects until the next young collection.
    pub fn allowance(&self) -> usize {
        self.allowance
    }

    pub fn spend(&mut self, bytes: usize) {
        self.allowance -= bytes;
    }

    pub fn is_bypassing(&self) -> bool {
        self.is_bypassing
    }

    pub fn is_stressed(&self) -> bool {
        self.stress.is_some()
    }

    /// Counts an allocation, and says whether GC stress has it collect first.
    pub fn forces_collection(&mut self) -> bool {
        let Some(stress) = &mut self.stress else { return false };
        let is_due = stress.credit == 0;
        stress.credit = stress.credit.saturating_sub(1);
        is_due
    }

    pub fn forces_full(&self) -> bool {
        self.stress.as_ref().is_some_and(|it| (it.collections + 1).is_multiple_of(STRESS_FULL))
    }

    /// Learns from a collection. `needed` is the allocation that is waiting.
    pub fn adjust(&mut self, extent: Extent, work: Work, needed: usize) {
        let cost = work.copied + work.root_sets * ROOT_COST + work.slots * SLOT_COST;
        let others = work.threads.saturating_sub(1).min(MOST_RUNNING);
        self.nursery = self.nursery.max(others * THREAD_COST * GROWTH);
        match extent {
            Extent::Young => self.resize_nursery(cost),
            Extent::Full => self.resize_budget(cost, needed),
        }
        if let Some(stress) = &mut self.stress {
            stress.collections += 1;
            if extent == Extent::Full {
                stress.interval = cost / STRESS_STEP;
            }
            stress.credit = stress.interval;
            self.is_bypassing = stress.collections.is_multiple_of(STRESS_BYPASS);
        }
        // A bypass goes on through full collections, or a small heap would soon end each.
        if !self.is_bypassing {
            self.allowance = self.nursery;
        } else if extent == Extent::Young {
            self.allowance = self.nursery * self.bypass;
        }
        if needed <= LARGEST_NEW {
            self.allowance = self.allowance.max(needed);
        }
    }

    fn resize_nursery(&mut self, cost: usize) {
        let wanted = (cost * GROWTH).min(LARGE_NURSERY).min(self.budget - LEAST_PROMOTION);
        let wanted = wanted / LEAST_NURSERY * LEAST_NURSERY;
        let was_bypassed = self.is_bypassing;
        self.is_bypassing = wanted <= self.nursery && cost * WORTHWHILE > self.nursery;
        self.nursery = self.nursery.max(wanted);
        if self.is_bypassing {
            self.bypass = (self.bypass * 2).min(LONGEST_BYPASS);
        } else if !was_bypassed {
            self.bypass = 1;
        }
    }

    fn resize_budget(&mut self, cost: usize, needed: usize) {
        let wanted = (cost * GROWTH).min(LARGE_BUDGET).max(cost * LEAST_GROWTH);
        // The rest is the nursery's share of that memory.
        let wanted = wanted - (wanted / 3).min(LARGE_NURSERY);
        // A huge array that is waiting will make the next one dear, so that is put off.
        let wanted = wanted.max(self.nursery + LEAST_PROMOTION) + needed + needed / 2;
        self.budget = self.budget.max(wanted.next_multiple_of(8));
    }
}
