//! Data that is read often and replaced seldom, beside the crates that a runtime would otherwise use.
//!
//! Each read stands alone, as an interpreter's would: a peer pins or locks for it, and ours polls after it.

use std::hint::black_box;
use std::sync::Arc;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed};
use std::sync::atomic::{AtomicBool, AtomicPtr};
use std::thread;

use arc_swap::{ArcSwap, Cache};
use criterion::Criterion;
use crossbeam_epoch::{Atomic, Owned};
use crossbeam_utils::CachePadded;
use parking_lot::RwLock;
use seize::{Collector, Guard};
use suspend_point::{RcuCell, World};

use crate::{cores, eight_times, together};

/// One way to share a number.
trait Scheme: Sync {
    const NAME: &str;
    fn new() -> Self;
    /// Reads it eight times a lap, for as long as `goes_on`.
    fn read(&self, goes_on: impl FnMut() -> bool);
    fn replace(&self, laps: u64);
}

struct Ours(World<()>, RcuCell<u64>);

impl Scheme for Ours {
    const NAME: &str = "ours";

    fn new() -> Self {
        let world = World::new();
        Self(world.clone(), RcuCell::new(&world, 0))
    }

    fn read(&self, mut goes_on: impl FnMut() -> bool) {
        self.0.run("", (), |me| {
            while goes_on() {
                eight_times(|| _ = (black_box(*self.1.load(me.proof())), me.poll()));
            }
        });
    }

    fn replace(&self, laps: u64) {
        self.0.run("", (), |me| (0..laps).for_each(|lap| self.1.store(me, lap)));
    }
}

/// Its value leaks at the end, as does that of `Seize`.
struct Epoch(Atomic<u64>);

impl Scheme for Epoch {
    const NAME: &str = "crossbeam_epoch";

    fn new() -> Self {
        Self(Atomic::new(0))
    }

    fn read(&self, mut goes_on: impl FnMut() -> bool) {
        while goes_on() {
            eight_times(|| {
                // SAFETY: it is never null, and is destroyed only through the collector.
                _ = black_box(unsafe { *self.0.load(Acquire, &crossbeam_epoch::pin()).deref() })
            });
        }
    }

    fn replace(&self, laps: u64) {
        for lap in 0..laps {
            let guard = crossbeam_epoch::pin();
            // SAFETY: nobody else has taken it out.
            unsafe { guard.defer_destroy(self.0.swap(Owned::new(lap), AcqRel, &guard)) };
        }
    }
}

struct Seize(CachePadded<Collector>, AtomicPtr<u64>);

impl Scheme for Seize {
    const NAME: &str = "seize";

    fn new() -> Self {
        Self(CachePadded::default(), AtomicPtr::new(Box::into_raw(Box::new(0))))
    }

    fn read(&self, mut goes_on: impl FnMut() -> bool) {
        while goes_on() {
            // SAFETY: it is never null, and is freed only through the collector.
            eight_times(|| _ = black_box(unsafe { *self.0.enter().protect(&self.1, Acquire) }));
        }
    }

    fn replace(&self, laps: u64) {
        for lap in 0..laps {
            let old = self.1.swap(Box::into_raw(Box::new(lap)), AcqRel);
            // SAFETY: it is a box, and nobody else has taken it out.
            unsafe { self.0.retire(old, seize::reclaim::boxed) };
        }
    }
}

/// A cache is a copy for each thread, which keeps the old value alive until that thread reads again.
struct Swap<const IS_CACHED: bool>(ArcSwap<u64>);

impl<const IS_CACHED: bool> Scheme for Swap<IS_CACHED> {
    const NAME: &str = if IS_CACHED { "arc_swap_cache" } else { "arc_swap" };

    fn new() -> Self {
        Self(ArcSwap::default())
    }

    fn read(&self, mut goes_on: impl FnMut() -> bool) {
        let mut cache = IS_CACHED.then(|| Cache::new(&self.0));
        while goes_on() {
            match &mut cache {
                Some(cache) => eight_times(|| _ = black_box(**cache.load())),
                None => eight_times(|| _ = black_box(**self.0.load())),
            }
        }
    }

    fn replace(&self, laps: u64) {
        (0..laps).for_each(|lap| self.0.store(Arc::new(lap)));
    }
}

impl Scheme for RwLock<Box<u64>> {
    const NAME: &str = "parking_lot_rwlock";

    fn new() -> Self {
        Self::default()
    }

    fn read(&self, mut goes_on: impl FnMut() -> bool) {
        while goes_on() {
            eight_times(|| _ = black_box(**self.read()));
        }
    }

    fn replace(&self, laps: u64) {
        (0..laps).for_each(|lap| *self.write() = black_box(Box::new(lap)));
    }
}

fn time<S: Scheme>(c: &mut Criterion) {
    let scheme = CachePadded::new(S::new());
    for threads in [1, cores()] {
        c.benchmark_group(format!("read_mostly/{threads}")).bench_function(S::NAME, |b| {
            together(b, threads, |laps| {
                let mut laps = 0..laps;
                black_box(&scheme).read(|| laps.next().is_some());
            });
        });
    }
    c.benchmark_group("replace").bench_function(S::NAME, |b| {
        together(b, 1, |laps| black_box(&scheme).replace(laps));
    });
    c.benchmark_group("replace_beside_reader").bench_function(S::NAME, |b| {
        let is_done = CachePadded::new(AtomicBool::new(false));
        thread::scope(|scope| {
            scope.spawn(|| scheme.read(|| !is_done.load(Relaxed)));
            together(b, 1, |laps| black_box(&scheme).replace(laps));
            is_done.store(true, Relaxed);
        });
    });
}

pub fn read_mostly(c: &mut Criterion) {
    time::<Ours>(c);
    time::<Epoch>(c);
    time::<Seize>(c);
    time::<Swap<false>>(c);
    time::<Swap<true>>(c);
    time::<RwLock<Box<u64>>>(c);
}
