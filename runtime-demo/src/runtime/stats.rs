//! What `--stats` reports.

use std::fmt;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use parking_lot::Mutex;
use suspend_point::PauseTotals;

use super::Vm;
use super::heap::Extent;

#[derive(Default)]
pub struct Counter(AtomicU64);

impl Counter {
    pub fn add(&self, count: usize) {
        self.0.fetch_add(count as u64, Relaxed);
    }

    pub fn add_time(&self, time: Duration) {
        self.add(time.as_nanos() as usize);
    }

    pub fn get(&self) -> u64 {
        self.0.load(Relaxed)
    }

    fn time(&self) -> Duration {
        Duration::from_nanos(self.get())
    }
}

/// What a collection kept.
#[derive(Clone, Copy, Default)]
pub struct Survivors {
    pub extent: Extent,
    pub bytes: usize,
    /// The frames and threads that it went through to find them.
    pub root_sets: usize,
    /// The index of the static field through which most of them were first reached, and how many.
    pub keeper: Option<(usize, usize)>,
}

#[derive(Default)]
pub struct Stats {
    pub compilations: Counter,
    pub compile_time: Counter,
    /// Methods left interpreted by a fault of the compiler's own, which only shows as slowness.
    pub compile_failures: Counter,
    /// Times that code was thrown away because it kept failing.
    pub recompilations: Counter,
    pub code_freed: Counter,
    pub osr_entries: Counter,
    /// Times that `framepop` kept a frame out of compiled code.
    pub osr_refusals: Counter,
    /// Compiled frames that went on in the interpreter, for any reason.
    pub deoptimizations: Counter,
    pub backpatches: Counter,
    pub slots_filled: Counter,
    pub unmounts: Counter,
    pub collections: Counter,
    collection_time: Counter,
    longest_collection: Counter,
    pub young_collections: Counter,
    young_time: Counter,
    longest_young: Counter,
    time_to_safepoint: Counter,
    longest_time_to_safepoint: Counter,
    survivors: Mutex<Survivors>,
}

impl Stats {
    pub(super) fn record_collection(
        &self,
        to_safepoint: Duration,
        collecting: Duration,
        survivors: Survivors,
    ) {
        *self.survivors.lock() = survivors;
        self.collections.add(1);
        self.collection_time.add_time(collecting);
        self.longest_collection.0.fetch_max(collecting.as_nanos() as u64, Relaxed);
        if survivors.extent == Extent::Young {
            self.young_collections.add(1);
            self.young_time.add_time(collecting);
            self.longest_young.0.fetch_max(collecting.as_nanos() as u64, Relaxed);
        }
        self.time_to_safepoint.add_time(to_safepoint);
        self.longest_time_to_safepoint.0.fetch_max(to_safepoint.as_nanos() as u64, Relaxed);
    }

    /// Those of the last collection.
    pub fn survivors(&self) -> Survivors {
        *self.survivors.lock()
    }
}

impl Vm {
    /// The counts so far, with the longest pause of any cause.
    pub fn statistics(&self) -> String {
        let PauseTotals { stops, paused, longest, longest_report, .. } = self.world.pause_totals();
        let cause = longest_report.label.map(|it| format!(" ({it})")).unwrap_or_default();
        format!(
            "{}pauses:             {stops} ({paused:.1?})\nlongest pause:      {longest:.1?}{cause}\n",
            self.stats
        )
    }
}

impl fmt::Display for Stats {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let collections = self.collections.get();
        let mean = Duration::from_nanos(self.time_to_safepoint.get() / collections.max(1));
        let compile_time = self.compile_time.time();
        writeln!(f, "compilations:       {} ({compile_time:.1?})", self.compilations.get())?;
        writeln!(f, "recompilations:     {}", self.recompilations.get())?;
        writeln!(f, "OSR entries:        {}", self.osr_entries.get())?;
        writeln!(f, "deoptimizations:    {}", self.deoptimizations.get())?;
        writeln!(f, "backpatches:        {}", self.backpatches.get())?;
        writeln!(f, "slots filled:       {}", self.slots_filled.get())?;
        writeln!(f, "unmounts:           {}", self.unmounts.get())?;
        writeln!(f, "collections:        {collections} ({:.1?})", self.collection_time.time())?;
        writeln!(f, "longest collection: {:.1?}", self.longest_collection.time())?;
        let young = self.young_collections.get();
        writeln!(f, "young collections:  {young} ({:.1?})", self.young_time.time())?;
        writeln!(f, "longest young:      {:.1?}", self.longest_young.time())?;
        let longest = self.longest_time_to_safepoint.time();
        writeln!(f, "time to safepoint:  {mean:.1?} mean, {longest:.1?} longest")
    }
}
