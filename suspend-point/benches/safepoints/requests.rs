//! Many requesters, and many threads.

use std::collections::VecDeque;
use std::hint::black_box;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::sync::{Barrier, OnceLock};
use std::thread;
use std::time::{Duration, Instant};

use criterion::{Bencher, Criterion, SamplingMode};
use crossbeam_utils::CachePadded;
use parking_lot::{Mutex, MutexGuard, RwLock};
use suspend_point::{Target, Thread, World};

use crate::{cores, together};

/// Queues `threads` requesters behind one that is inside `exclude`, and times serving them all.
/// Each first does `prepare`, and is then served once.
fn queue_up<P>(
    threads: usize,
    exclude: impl FnOnce(&dyn Fn()),
    prepare: impl Fn() -> P + Sync,
    serve: impl Fn(&P) + Sync,
) -> Duration {
    let (gate, left) = (Barrier::new(threads + 1), AtomicUsize::new(threads));
    let (start, end) = (OnceLock::new(), OnceLock::new());
    let requester = || {
        let prepared = prepare();
        gate.wait();
        gate.wait();
        serve(&prepared);
        if left.fetch_sub(1, Relaxed) == 1 {
            end.get_or_init(Instant::now);
        }
        gate.wait();
    };
    thread::scope(|scope| {
        for _ in 0..threads {
            thread::Builder::new().stack_size(128 << 10).spawn_scoped(scope, requester).unwrap();
        }
        gate.wait();
        exclude(&|| {
            gate.wait();
            // Long enough for them all to be asleep in the queue.
            thread::sleep(Duration::from_millis(5) + Duration::from_micros(50) * threads as u32);
            start.get_or_init(Instant::now);
        });
        gate.wait();
    });
    *end.get().unwrap() - *start.get().unwrap()
}

pub fn queued_stops(c: &mut Criterion) {
    for threads in [50, 400] {
        let mut group = c.benchmark_group(format!("queued_stops/{threads}"));
        // Most of a round is its untimed preparation.
        group.sampling_mode(SamplingMode::Flat).sample_size(20);
        group.bench_function("ours", |b| {
            let world = World::new();
            let round = |_| {
                let exclude = |inside: &dyn Fn()| world.stop(|_| inside());
                let attach = || world.attach("", ());
                queue_up(threads, exclude, attach, |me| me.request().stop(|_| {}).unwrap())
            };
            b.iter_custom(|rounds| (0..rounds).map(round).sum());
        });
        group.bench_function("parking_lot_rwlock", |b| {
            let lock = RwLock::new(());
            let round = |_| {
                let exclude = |inside: &dyn Fn()| {
                    let _writer = lock.write();
                    inside();
                };
                queue_up(threads, exclude, || {}, |()| drop(lock.write()))
            };
            b.iter_custom(|rounds| (0..rounds).map(round).sum());
        });
    }
}

/// Each requester has a blocked target of its own.
pub fn handshake(c: &mut Criterion) {
    for requesters in [1, 2 * cores()] {
        let mut group = c.benchmark_group(format!("handshake/{requesters}"));
        group.bench_function("ours", |b| {
            visits(b, requesters, |world, it| visit(world, it.remote()))
        });
        group.bench_function("ours_by_id", |b| {
            visits(b, requesters, |world, it| visit(world, it.id()))
        });
        group.bench_function("mutex_each", |b| {
            let world = CachePadded::new(RwLock::new(()));
            together(b, requesters, |laps| {
                let target = CachePadded::new(Mutex::new(0_u64));
                for _ in 0..laps {
                    let _no_stop = black_box(&world).read();
                    *black_box(&target).lock() += 1;
                }
            });
        });
    }
}

/// The target polls all the time. The peer's holds its own mutex, and offers that at each poll.
pub fn handshake_running(c: &mut Criterion) {
    fn beside(
        b: &mut Bencher<'_>,
        target: impl FnOnce(&dyn Fn() -> bool) + Send,
        visit: impl Fn(),
    ) {
        let (has_begun, is_done) =
            (AtomicBool::new(false), CachePadded::new(AtomicBool::new(false)));
        thread::scope(|scope| {
            scope.spawn(|| {
                target(&|| {
                    has_begun.load(Relaxed) && !is_done.load(Relaxed)
                        || !has_begun.swap(true, Relaxed)
                })
            });
            while !has_begun.load(Relaxed) {
                thread::yield_now();
            }
            b.iter(&visit);
            is_done.store(true, Relaxed);
        });
    }
    let mut group = c.benchmark_group("handshake_running");
    group.bench_function("ours", |b| {
        let world = World::new();
        let target = world.attach("", 0_u64);
        let remote = target.remote().clone();
        let run = move |goes_on: &dyn Fn() -> bool| {
            let running = target.cooperative();
            while goes_on() {
                running.poll();
            }
        };
        beside(b, run, || visit(&world, &remote));
    });
    group.bench_function("mutex_each", |b| {
        let (world, target) =
            (CachePadded::new(RwLock::new(())), CachePadded::new(Mutex::new(0_u64)));
        let run = |goes_on: &dyn Fn() -> bool| {
            let mut running = target.lock();
            while goes_on() {
                MutexGuard::bump(&mut running);
            }
        };
        beside(b, run, || {
            let _no_stop = world.read();
            *target.lock() += 1;
        });
    });
}

pub fn attach_detach(c: &mut Criterion) {
    for threads in [100, 100_000] {
        let world = World::new();
        let mut attached: VecDeque<_> = (0..threads).map(|_| world.attach("", ())).collect();
        let mut group = c.benchmark_group(format!("attach_detach/{threads}"));
        group.bench_function("ours", |b| {
            b.iter(|| {
                attached.pop_front();
                attached.push_back(world.attach("", ()));
            });
        });
    }
}

/// Many requesters that all want one thread. The time for each should not grow with their number.
pub fn crowds(c: &mut Criterion) {
    for threads in [100, 1000] {
        let mut group = c.benchmark_group(format!("crowds/{threads}"));
        group.sampling_mode(SamplingMode::Flat).sample_size(10);
        let world = World::new();
        let target = world.attach("", ());
        let (remote, id) = (target.remote().clone(), target.id());
        group.bench_function("handshake", |b| {
            let exclude = |inside: &dyn Fn()| world.request().handshake(id, |()| inside()).unwrap();
            let serve = |_: &()| world.request().handshake(&remote, |()| {}).unwrap();
            b.iter_custom(|rounds| {
                (0..rounds).map(|_| queue_up(threads, exclude, || {}, serve)).sum()
            });
        });
        group.bench_function("run_on", |b| {
            let served = &*Box::leak(Box::new(AtomicUsize::new(0)));
            let exclude = |inside: &dyn Fn()| {
                inside();
                target.run(|me| {
                    while served.load(Relaxed) < threads {
                        me.poll();
                    }
                });
                served.store(0, Relaxed);
            };
            let serve = |_: &()| _ = world.request().run_on(id, |_| served.fetch_add(1, Relaxed));
            b.iter_custom(|rounds| {
                (0..rounds).map(|_| queue_up(threads, exclude, || {}, serve)).sum()
            });
        });
    }
}

#[inline(always)]
fn visit(world: &World<u64>, target: impl Target) {
    world.request().handshake(target, |count| *count += 1).unwrap();
}

/// Times requesters that each have a blocked target of their own.
fn visits(
    b: &mut Bencher<'_>,
    requesters: usize,
    visit: impl Fn(&World<u64>, &Thread<u64>) + Sync,
) {
    let world = World::new();
    together(b, requesters, |laps| {
        let target = world.attach("", 0);
        (0..laps).for_each(|_| visit(black_box(&world), &target));
    });
}
