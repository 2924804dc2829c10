//! `Mutex`, `RwLock`, `Condvar` and `OnceLock`, beside `parking_lot`'s and `std`'s.
//!
//! Every thread is attached to a `suspend-point` world, cooperative and current, a peer's too.

mod support;

use std::hint::black_box;
use std::sync::Barrier;
use std::time::{Duration, Instant};

use criterion::measurement::WallTime;
use criterion::{BenchmarkGroup, Criterion, SamplingMode, Throughput};
use suspend_point::World;

use self::support::{Aligned, cores, span};

/// The time from the first thread's start to the last one's end, when each does `rounds` rounds.
/// A round is given the number of its thread.
fn race(threads: usize, rounds: u64, round: impl Fn(usize) + Sync) -> Duration {
    let (world, ready) = (World::new(), Barrier::new(threads));
    span(threads, |index| {
        world.run("bench", (), |me| {
            me.blocking(|| ready.wait());
            let start = Instant::now();
            me.enter(|_| (0..rounds).for_each(|_| round(index)));
            (start, Instant::now())
        })
    })
}

struct Races<'a>(BenchmarkGroup<'a, WallTime>, usize);

impl<'a> Races<'a> {
    fn new(c: &'a mut Criterion, name: &str, threads: usize) -> Self {
        let mut group = c.benchmark_group(name);
        // Few, long samples: in a short one, each thread finishes before the next has started.
        group.sample_size(20).sampling_mode(SamplingMode::Flat);
        group.throughput(Throughput::Elements(threads as u64));
        Self(group, threads)
    }

    fn add<L: Default + Sync>(&mut self, name: &str, round: impl Fn(&L, usize) + Sync) {
        let (threads, lock) = (self.1, Aligned::<L>::default());
        let lock = black_box(&lock.0);
        self.0.bench_function(name, |b| {
            b.iter_custom(|rounds| race(threads, rounds, |index| round(lock, index)));
        });
    }
}

fn mutex(c: &mut Criterion) {
    for threads in [1, cores(), 4 * cores()] {
        let mut races = Races::new(c, &format!("mutex/{threads}"), threads);
        races.add("ours", |lock: &backpatch_lock::Mutex<u64>, _| *lock.lock() += 1);
        races.add("parking_lot", |lock: &parking_lot::Mutex<u64>, _| *lock.lock() += 1);
        races.add("std", |lock: &std::sync::Mutex<u64>, _| *lock.lock().unwrap() += 1);
    }
}

fn read(c: &mut Criterion) {
    for threads in [1, cores(), 4 * cores()] {
        let mut races = Races::new(c, &format!("read/{threads}"), threads);
        races.add("ours", |lock: &backpatch_lock::RwLock<u64>, _| _ = black_box(*lock.read()));
        races.add("parking_lot", |lock: &parking_lot::RwLock<u64>, _| _ = black_box(*lock.read()));
        races.add("std", |lock: &std::sync::RwLock<u64>, _| _ = black_box(*lock.read().unwrap()));
    }
}

/// Two threads take turns. The value says whose turn it is.
fn ping_pong(c: &mut Criterion) {
    let mut races = Races::new(c, "ping_pong", 2);
    macro_rules! add {
        ($name:literal, $locks:ident) => {
            races.add($name, |(turn, changed): &($locks::Mutex<usize>, $locks::Condvar), me| {
                let mut turn = turn.lock();
                changed.wait_while(&mut turn, |turn| *turn != me);
                *turn = 1 - me;
                changed.notify_one();
            });
        };
    }
    add!("ours", backpatch_lock);
    add!("parking_lot", parking_lot);
    races.add("std", |(turn, changed): &(std::sync::Mutex<usize>, std::sync::Condvar), me| {
        let mut turn = changed.wait_while(turn.lock().unwrap(), |turn| *turn != me).unwrap();
        *turn = 1 - me;
        changed.notify_one();
    });
}

/// Eight reads in a row, so that the alignment of the loop around them matters little.
#[inline(always)]
fn read_eight(read: impl Fn() -> u64) -> u64 {
    (0..8).map(|_| read()).sum()
}

fn once_get(c: &mut Criterion) {
    let mut group = c.benchmark_group("once_get");
    group.throughput(Throughput::Elements(8));
    group.bench_function("ours", |b| {
        let cell = backpatch_lock::OnceLock::new();
        World::new().run("bench", (), |me| {
            me.enter(|_| b.iter(|| read_eight(|| *black_box(&cell).get_or_init(|| 1))));
        });
    });
    group.bench_function("std", |b| {
        let cell = std::sync::OnceLock::new();
        b.iter(|| read_eight(|| *black_box(&cell).get_or_init(|| 1)));
    });
}

fn main() {
    let mut criterion = Criterion::default()
        .warm_up_time(Duration::from_millis(500))
        .measurement_time(Duration::from_secs(2))
        .configure_from_args();
    for group in [mutex, read, ping_pong, once_get] {
        group(&mut criterion);
    }
    criterion.final_summary();
}
