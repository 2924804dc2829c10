//! The lock and the slots, beside their peers.

mod support;

use std::hint::black_box;
use std::sync::{Barrier, Mutex};
use std::time::{Duration, Instant};

use arc_swap::ArcSwap;
use backpatch_lock::{BackpatchLock, Slot, SlotTable, Unattached};
use criterion::{Criterion, Throughput};

use self::support::{Aligned, cores, span};

type Code = fn(u64) -> u64;

fn interpreted(n: u64) -> u64 {
    n + 1
}

fn compiled(n: u64) -> u64 {
    n + 2
}

fn uncontended(c: &mut Criterion) {
    let mut group = c.benchmark_group("uncontended");
    group.bench_function("ours", |b| {
        let lock = Aligned(BackpatchLock::new(0u64));
        let lock = black_box(&lock.0);
        b.iter(|| *lock.lock(&Unattached) += 1);
    });
    #[cfg(feature = "suspend-point")]
    group.bench_function("ours_with_suspend_point", |b| {
        let thread = suspend_point::World::new().attach("bench", ());
        let _running = thread.cooperative();
        let lock = Aligned(BackpatchLock::new(0u64));
        let (lock, thread) = black_box((&lock.0, &thread));
        b.iter(|| *lock.lock(thread) += 1);
    });
    group.bench_function("parking_lot", |b| {
        let lock = Aligned(parking_lot::Mutex::new(0u64));
        let lock = black_box(&lock.0);
        b.iter(|| *lock.lock() += 1);
    });
    group.bench_function("std", |b| {
        let lock = Aligned(Mutex::new(0u64));
        let lock = black_box(&lock.0);
        b.iter(|| *lock.lock().unwrap() += 1);
    });
}

/// The time from the first thread's start to the last one's end, when each does `rounds` rounds.
fn race(threads: usize, rounds: u64, round: impl Fn() + Sync) -> Duration {
    let ready = Barrier::new(threads);
    span(threads, |_| {
        ready.wait();
        let start = Instant::now();
        (0..rounds).for_each(|_| round());
        (start, Instant::now())
    })
}

fn contended(c: &mut Criterion) {
    for threads in [cores(), 4 * cores()] {
        let mut group = c.benchmark_group(format!("contended/{threads}"));
        // Few, long samples: in a short one, each thread finishes before the next has started.
        group.sample_size(20).sampling_mode(criterion::SamplingMode::Flat);
        group.throughput(Throughput::Elements(threads as u64));
        group.bench_function("ours", |b| {
            let lock = &Aligned(BackpatchLock::new(0u64));
            b.iter_custom(|rounds| race(threads, rounds, || *lock.0.lock(&Unattached) += 1));
        });
        group.bench_function("parking_lot", |b| {
            let lock = &Aligned(parking_lot::Mutex::new(0u64));
            b.iter_custom(|rounds| race(threads, rounds, || *lock.0.lock() += 1));
        });
        group.bench_function("std", |b| {
            let lock = &Aligned(Mutex::new(0u64));
            b.iter_custom(|rounds| race(threads, rounds, || *lock.0.lock().unwrap() += 1));
        });
    }
}

/// Eight calls in a row, so that the alignment of the loop around them matters little.
#[inline(always)]
fn call_eight(mut read: impl FnMut() -> Code) -> u64 {
    (0..8).fold(0, |n, _| read()(n))
}

/// `black_box` on every read keeps the compiler from moving a plain load out of the loop.
fn slot_call(c: &mut Criterion) {
    let mut group = c.benchmark_group("slot_call");
    group.throughput(Throughput::Elements(8));
    group.bench_function("ours", |b| {
        let slot = Slot::<Code>::new(compiled);
        b.iter(|| call_eight(|| black_box(&slot).load()));
    });
    group.bench_function("fn_pointer", |b| {
        let pointer: Code = compiled;
        b.iter(|| call_eight(|| *black_box(&pointer)));
    });
    group.bench_function("arc_swap", |b| {
        let shared = ArcSwap::<Code>::from_pointee(compiled);
        // `Cache` is the fastest way to read that its documentation offers.
        let mut cache = arc_swap::Cache::new(&shared);
        b.iter(|| call_eight(|| **black_box(&mut cache).load()));
    });
}

fn retarget(c: &mut Criterion) {
    const OTHER_METHODS: usize = 10_000;
    for count in [10, 10_000] {
        let slots: Vec<_> =
            (0..count + OTHER_METHODS).map(|_| Slot::<Code>::new(interpreted)).collect();
        let mut table = SlotTable::<_, Code, _>::new(interpreted);
        for (index, slot) in slots.iter().enumerate() {
            // The first `count` slots belong to method 0, and each of the rest to its own.
            table.register(index.saturating_sub(count - 1), slot);
        }
        let lock = BackpatchLock::new(table);

        let mut group = c.benchmark_group(format!("retarget/{count}"));
        group.throughput(Throughput::Elements(count as u64));
        group.bench_function("ours", |b| {
            let mut targets: [Code; 2] = [interpreted, compiled];
            b.iter(|| {
                targets.reverse();
                lock.lock(&Unattached).retarget(0, targets[0])
            });
        });
    }
}

fn main() {
    let mut criterion = Criterion::default()
        .warm_up_time(Duration::from_secs(1))
        .measurement_time(Duration::from_secs(3))
        .configure_from_args();
    for group in [uncontended, contended, slot_call, retarget] {
        group(&mut criterion);
    }
    criterion.final_summary();
}
