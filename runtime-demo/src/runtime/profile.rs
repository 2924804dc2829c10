//! What running code has met: the receiver classes at a call site, and instructions that fail.

use std::sync::OnceLock;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU8, AtomicU32};

use super::ClassWord;
use crate::bytecode::Pc;

/// How many classes a site tells apart.
const ROWS: usize = 8;

/// An instruction that has thrown or caught this many exceptions does so often.
const OFTEN: u8 = 8;

#[derive(Default)]
struct Count {
    calls: AtomicU32,
    /// How many of those ageing has taken away. It leaves `calls` alone, or a racing call would put them back.
    forgotten: AtomicU32,
}

impl Count {
    fn get(&self) -> u32 {
        self.calls.load(Relaxed).saturating_sub(self.forgotten.load(Relaxed))
    }

    fn age(&self) -> u32 {
        let all_but_one = self.calls.load(Relaxed).saturating_sub(1);
        all_but_one.saturating_sub(self.forgotten.fetch_max(all_but_one, Relaxed))
    }
}

/// Counts by class. They are a sample: racing threads may lose some.
#[derive(Default)]
pub struct ClassProfile {
    /// A class word, or zero while the row is free, and its count.
    rows: [(AtomicU32, Count); ROWS],
    /// Calls whose class found no row.
    others: Count,
}

impl ClassProfile {
    #[inline(always)]
    pub fn record(&self, class: ClassWord) {
        let count = match &self.rows[0] {
            (first, count) if first.load(Relaxed) == class.0 => count,
            _ => self.count_of(class),
        };
        count.calls.store(count.calls.load(Relaxed).saturating_add(1), Relaxed);
    }

    fn count_of(&self, class: ClassWord) -> &Count {
        let claims = |owner: &AtomicU32| match owner.load(Relaxed) {
            0 => owner.compare_exchange(0, class.0, Relaxed, Relaxed).is_ok(),
            other => other == class.0,
        };
        self.rows.iter().find(|(owner, _)| claims(owner)).map_or(&self.others, |(_, count)| count)
    }

    fn counts(&self) -> impl Iterator<Item = &Count> {
        self.rows.iter().map(|(_, count)| count).chain([&self.others])
    }

    pub fn total(&self) -> u64 {
        self.counts().map(|count| u64::from(count.get())).sum()
    }

    /// Makes way for new counts, remembering only that each class was seen. Returns how many calls it
    /// has forgotten.
    pub fn age(&self) -> u64 {
        self.counts().map(|count| u64::from(count.age())).sum()
    }

    /// The classes with their counts, and the count of all others.
    pub fn read(&self) -> (Vec<(ClassWord, u32)>, u32) {
        let rows = self.rows.iter().map(|row| (ClassWord(row.0.load(Relaxed)), row.1.get()));
        (rows.filter(|&(class, count)| class.0 != 0 && count > 0).collect(), self.others.get())
    }
}

/// How each of a method's instructions has failed. Like the classes, this is a sample.
///
/// An instruction gets a *strike* each time that code is thrown away for leaving there too often,
/// and has at least one if it often throws. The more it has, the less the JIT assumes of it.
pub struct Failures {
    instructions: usize,
    records: OnceLock<Box<[Record]>>,
}

#[derive(Default)]
struct Record {
    exceptions: AtomicU8,
    strikes: AtomicU8,
}

impl Failures {
    pub(super) fn new(instructions: usize) -> Self {
        Self { instructions, records: OnceLock::new() }
    }

    fn record(&self, pc: Pc) -> &Record {
        let blank = || (0..self.instructions).map(|_| Record::default()).collect();
        &self.records.get_or_init(blank)[pc as usize]
    }

    /// The instruction has thrown, or has had an exception caught around it.
    pub fn count_exception(&self, pc: Pc) {
        let add = |count: u8| (count < OFTEN).then_some(count + 1);
        let _ = self.record(pc).exceptions.fetch_update(Relaxed, Relaxed, add);
    }

    /// Code that knew of `known` strikes has kept failing. Returns whether that is news.
    pub fn strike(&self, pc: Pc, known: u8) -> bool {
        self.record(pc).strikes.fetch_max(known.saturating_add(1), Relaxed) <= known
    }

    /// Whether code has been thrown away on account of the instruction.
    pub fn has_misled(&self, pc: Pc) -> bool {
        self.records.get().is_some_and(|records| records[pc as usize].strikes.load(Relaxed) > 0)
    }

    /// Each instruction that has strikes, with their number.
    pub fn strikes(&self) -> Vec<(Pc, u8)> {
        let strikes = self.records.get().into_iter().flatten().map(|record| {
            record.strikes.load(Relaxed).max((record.exceptions.load(Relaxed) == OFTEN).into())
        });
        (0..).zip(strikes).filter(|&(_, strikes)| strikes > 0).collect()
    }
}
