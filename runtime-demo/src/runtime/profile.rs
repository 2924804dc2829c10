//! The receiver classes that one call site has seen.

use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;

use super::ClassWord;

/// How many classes a site tells apart.
const ROWS: usize = 8;

/// Counts by class. They are a sample: racing threads may lose some.
#[derive(Default)]
pub struct ClassProfile {
    /// A class word, or zero while the row is free, and its count.
    rows: [(AtomicU32, AtomicU32); ROWS],
    /// Calls whose class found no row.
    others: AtomicU32,
}

impl ClassProfile {
    #[inline(always)]
    pub fn record(&self, class: ClassWord) {
        let count = match &self.rows[0] {
            (first, count) if first.load(Relaxed) == class.0 => count,
            _ => self.count_of(class),
        };
        count.store(count.load(Relaxed).saturating_add(1), Relaxed);
    }

    fn count_of(&self, class: ClassWord) -> &AtomicU32 {
        let claims = |owner: &AtomicU32| match owner.load(Relaxed) {
            0 => owner.compare_exchange(0, class.0, Relaxed, Relaxed).is_ok(),
            other => other == class.0,
        };
        self.rows.iter().find(|(owner, _)| claims(owner)).map_or(&self.others, |(_, count)| count)
    }

    /// The classes with their counts, and the count of all others.
    pub fn read(&self) -> (Vec<(ClassWord, u32)>, u32) {
        let rows =
            self.rows.iter().map(|row| (ClassWord(row.0.load(Relaxed)), row.1.load(Relaxed)));
        (
            rows.filter(|&(class, count)| class.0 != 0 && count > 0).collect(),
            self.others.load(Relaxed),
        )
    }
}
