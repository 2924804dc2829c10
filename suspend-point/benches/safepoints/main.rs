//! Polls, mode changes and stops, beside what a runtime would otherwise use.

mod cells;
mod requests;
#[path = "../support/mod.rs"]
mod support;

use std::hint::black_box;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicU8, AtomicU32, AtomicU64};
use std::sync::{Barrier, Condvar, Mutex};
use std::thread;
use std::time::{Duration, Instant};

use criterion::{Bencher, Criterion, SamplingMode};
use crossbeam_utils::CachePadded;
use parking_lot::{RwLock, RwLockReadGuard};
use suspend_point::{Mutator, World};

use self::support::cores;

/// One poll is too short to time beside the loop around it.
#[inline(always)]
fn eight_times(mut poll: impl FnMut()) {
    poll();
    poll();
    poll();
    poll();
    poll();
    poll();
    poll();
    poll();
}

#[cold]
#[inline(never)]
fn slow_path() {
    black_box(());
}

fn poll(c: &mut Criterion) {
    let mut group = c.benchmark_group("poll");
    group.bench_function("ours", |b| {
        let thread = World::new().attach("", ());
        let running = black_box(&thread).cooperative();
        b.iter(|| eight_times(|| _ = running.poll()));
    });
    group.bench_function("ours_mutator", |b| {
        #[inline(never)]
        fn interpret(b: &mut Bencher<'_>, me: &mut Mutator<()>) {
            b.iter(|| eight_times(|| _ = me.poll()));
        }
        World::new().run("", (), |me| interpret(b, black_box(me)));
    });
    group.bench_function("ours_without_guard", |b| {
        let thread = World::new().attach("", ());
        let running = thread.cooperative();
        let thread = black_box(&*running);
        b.iter(|| eight_times(|| _ = thread.poll()));
    });
    group.bench_function("bare_load", |b| {
        let word = AtomicU32::new(0);
        let word = black_box(&word);
        b.iter(|| {
            eight_times(|| {
                if word.load(Relaxed) != 0 {
                    slow_path();
                }
            });
        });
    });
    group.bench_function("rwlock_bump", |b| {
        let lock = RwLock::new(());
        let mut guard = black_box(&lock).read();
        b.iter(|| eight_times(|| RwLockReadGuard::bump(&mut guard)));
    });
}

/// Times the slowest of `threads` threads that each run `laps(iterations)` at once.
fn together(b: &mut Bencher<'_>, threads: usize, laps: impl Fn(u64) + Sync) {
    b.iter_custom(|iterations| {
        let start_line = Barrier::new(threads);
        let run = || {
            start_line.wait();
            let start = Instant::now();
            laps(iterations);
            start.elapsed()
        };
        thread::scope(|scope| {
            let runners: Vec<_> = (0..threads).map(|_| scope.spawn(run)).collect();
            runners.into_iter().map(|runner| runner.join().unwrap()).max().unwrap()
        })
    });
}

/// Round trips of the byte that runtimes change by compare-and-swap.
fn state_byte(laps: u64) {
    let state = CachePadded::new(AtomicU8::new(0));
    let state = black_box(&*state);
    let change = |from, to| {
        if state.compare_exchange(from, to, SeqCst, SeqCst).is_err() {
            slow_path();
        }
    };
    for _ in 0..laps {
        change(0, 1);
        black_box(());
        change(1, 0);
    }
}

fn transition(c: &mut Criterion) {
    let worlds =
        [("ours", World::new()), ("ours_fenced", World::builder().fenceless_after(None).build())];
    for threads in [1, cores()] {
        let mut group = c.benchmark_group(format!("transition/{threads}"));
        for (name, world) in &worlds {
            group.bench_function(*name, |b| {
                together(b, threads, |laps| {
                    world.run("", (), |me| {
                        let me = black_box(me);
                        (0..laps).for_each(|_| me.blocking(|| black_box(())));
                    });
                });
            });
        }
        group.bench_function("ours_raw", |b| {
            together(b, threads, |laps| {
                let thread = worlds[0].1.attach("", ());
                let running = black_box(&thread).cooperative();
                (0..laps).for_each(|_| running.blocking(|| black_box(())));
            });
        });
        group.bench_function("state_byte", |b| together(b, threads, state_byte));
        group.bench_function("parking_lot_rwlock", |b| {
            let lock = RwLock::new(());
            together(b, threads, |laps| {
                let mut guard = lock.read();
                (0..laps).for_each(|_| RwLockReadGuard::unlocked(&mut guard, || black_box(())));
            });
        });
        group.bench_function("std_rwlock", |b| {
            let lock = std::sync::RwLock::new(());
            together(b, threads, |laps| {
                let mut guard = lock.read();
                for _ in 0..laps {
                    drop(black_box(guard));
                    guard = lock.read();
                }
            });
        });
    }
}

/// A round trip from preemptive mode, as a callback or an executor makes.
fn entering(c: &mut Criterion) {
    let (mut group, world) = (c.benchmark_group("entering"), World::new());
    group.bench_function("ours_run", |b| {
        together(b, 1, |laps| {
            let thread = world.attach("", ());
            let thread = black_box(&thread);
            (0..laps).for_each(|_| thread.run(|_| black_box(())));
        });
    });
    group.bench_function("ours_with_mutator", |b| {
        together(b, 1, |laps| {
            let (thread, world) = (world.attach("", ()), black_box(&world));
            thread.enter(|| (0..laps).for_each(|_| world.with_mutator(|_| black_box(()))));
        });
    });
    group.bench_function("ours_task", |b| {
        together(b, 1, |laps| {
            let mut task = std::pin::pin!(world.attach("", ()).drive(std::future::pending::<()>()));
            let context = &mut std::task::Context::from_waker(std::task::Waker::noop());
            (0..laps).for_each(|_| _ = black_box(task.as_mut()).poll(context));
        });
    });
    group.bench_function("state_byte", |b| together(b, 1, state_byte));
}

/// A way to stop running threads.
trait Scheme: Default + Sync {
    /// Attaches, then polls and calls `step` until it returns false.
    fn run(&self, step: impl FnMut() -> bool);
    fn stop_and_resume(&self);
}

impl Scheme for World<()> {
    fn run(&self, mut step: impl FnMut() -> bool) {
        let thread = self.attach("", ());
        let running = thread.cooperative();
        while step() {
            running.poll();
        }
    }

    fn stop_and_resume(&self) {
        self.stop(|all| black_box(all.len()));
    }
}

impl Scheme for RwLock<()> {
    fn run(&self, mut step: impl FnMut() -> bool) {
        let mut guard = self.read();
        while step() {
            RwLockReadGuard::bump(&mut guard);
        }
    }

    fn stop_and_resume(&self) {
        drop(self.write());
    }
}

/// The scheme that most runtimes write for themselves: a flag, and a count of running threads.
#[derive(Default)]
struct MutexCondvar {
    requested: AtomicBool,
    running: Mutex<usize>,
    stopped: Condvar,
    resumed: Condvar,
}

impl MutexCondvar {
    fn enter(&self) {
        let running = self.running.lock().unwrap();
        *self.resumed.wait_while(running, |_| self.requested.load(Relaxed)).unwrap() += 1;
    }

    fn leave(&self) {
        let mut running = self.running.lock().unwrap();
        *running -= 1;
        if *running == 0 {
            drop(running);
            self.stopped.notify_one();
        }
    }
}

impl Scheme for MutexCondvar {
    fn run(&self, mut step: impl FnMut() -> bool) {
        self.enter();
        while step() {
            if self.requested.load(Relaxed) {
                self.leave();
                self.enter();
            }
        }
        self.leave();
    }

    fn stop_and_resume(&self) {
        let running = self.running.lock().unwrap();
        self.requested.store(true, Relaxed);
        let running = self.stopped.wait_while(running, |running| *running > 0).unwrap();
        self.requested.store(false, Relaxed);
        drop(running);
        self.resumed.notify_all();
    }
}

/// Times a stop and its resume. Every thread advances between two stops, and that is not timed.
fn stop_running_with<S: Scheme>(b: &mut Bencher<'_>, threads: usize) {
    let scheme = CachePadded::new(S::default());
    let round = CachePadded::new(AtomicU64::new(0));
    let done = CachePadded::new(AtomicBool::new(false));
    let seen: Vec<_> = (0..threads).map(|_| CachePadded::new(AtomicU64::new(0))).collect();
    thread::scope(|scope| {
        for seen in &seen {
            scope.spawn(|| {
                scheme.run(|| {
                    seen.store(round.load(Relaxed), Relaxed);
                    !done.load(Relaxed)
                });
            });
        }
        b.iter_custom(|iterations| {
            let timed = (0..iterations).map(|_| {
                let this_round = round.fetch_add(1, Relaxed) + 1;
                while seen.iter().any(|seen| seen.load(Relaxed) != this_round) {
                    thread::yield_now();
                }
                let start = Instant::now();
                scheme.stop_and_resume();
                start.elapsed()
            });
            timed.sum()
        });
        done.store(true, Relaxed);
    });
}

fn stop_running(c: &mut Criterion) {
    for threads in [1, cores(), 4 * cores()] {
        let mut group = c.benchmark_group(format!("stop_running/{threads}"));
        // With more threads than cores, a round lasts several time slices.
        group.sampling_mode(SamplingMode::Flat).sample_size(20);
        group.bench_function("ours", |b| stop_running_with::<World<()>>(b, threads));
        group.bench_function("parking_lot_rwlock", |b| stop_running_with::<RwLock<()>>(b, threads));
        group.bench_function("mutex_condvar", |b| stop_running_with::<MutexCondvar>(b, threads));
    }
}

/// Stops a thread that keeps making short native calls.
fn stop_native(c: &mut Criterion) {
    struct Native<const FENCES: bool>(World<()>);
    impl<const FENCES: bool> Default for Native<FENCES> {
        fn default() -> Self {
            Self(if FENCES { World::builder().fenceless_after(None).build() } else { World::new() })
        }
    }
    impl<const FENCES: bool> Scheme for Native<FENCES> {
        fn run(&self, mut step: impl FnMut() -> bool) {
            let call = || (0..100).for_each(|turn| _ = black_box(turn));
            self.0.run("", (), |me| {
                while step() {
                    me.blocking(call);
                }
            });
        }

        fn stop_and_resume(&self) {
            self.0.stop_and_resume();
        }
    }
    let mut group = c.benchmark_group("stop_native");
    group.sampling_mode(SamplingMode::Flat).sample_size(20);
    group.bench_function("ours", |b| stop_running_with::<Native<false>>(b, 1));
    group.bench_function("ours_fenced", |b| stop_running_with::<Native<true>>(b, 1));
}

/// Stops a world of tasks, some of which have run since the last stop. Only the stop is timed.
fn stop_idle(c: &mut Criterion) {
    let mut group = c.benchmark_group("stop_idle/100000");
    group.sampling_mode(SamplingMode::Flat).sample_size(20);
    for (name, tasks, running) in
        [("ours", 100_000, 100), ("only_those", 100, 100), ("all_have_run", 100_000, 100_000)]
    {
        group.bench_function(name, |b| {
            let world = World::new();
            let tasks = Vec::from_iter((0..tasks).map(|_| world.attach("", ())));
            let round = |_| {
                tasks.iter().step_by(tasks.len() / running).for_each(|task| task.run(|_| {}));
                let start = Instant::now();
                world.stop_and_resume();
                start.elapsed()
            };
            (0..2).map(round).for_each(drop);
            b.iter_custom(|rounds| (0..rounds).map(round).sum());
        });
    }
}

/// The time that a busy thread loses to each sample, at about 1000 samples a second.
#[cfg(all(
    feature = "freeze",
    any(target_os = "linux", target_os = "macos"),
    any(target_arch = "x86_64", target_arch = "aarch64"),
))]
fn freeze(c: &mut Criterion) {
    let registration = suspend_point::freeze::register(libc::SIGPROF).unwrap();
    let target = registration.target();
    let lost_to = |samples, sample: &(dyn Fn() + Sync)| {
        thread::scope(|scope| {
            let sampler = scope.spawn(|| {
                for _ in 0..samples {
                    thread::sleep(Duration::from_millis(1));
                    sample();
                }
            });
            // Every gap in this thread's view of the clock counts, whatever caused it.
            let (mut lost, mut last) = (Duration::ZERO, Instant::now());
            while !sampler.is_finished() {
                let before = std::mem::replace(&mut last, Instant::now());
                if last - before > Duration::from_micros(1) {
                    lost += last - before;
                }
            }
            lost
        })
    };
    // SAFETY: the thaw follows at once, and the registration is not leaked.
    let freeze = || drop(unsafe { target.freeze(Duration::from_secs(1)) });
    let mut group = c.benchmark_group("freeze");
    group.sampling_mode(SamplingMode::Flat).sample_size(20);
    group.bench_function("ours", |b| b.iter_custom(|samples| lost_to(samples, &freeze)));
    group.bench_function("idle_sampler", |b| b.iter_custom(|samples| lost_to(samples, &|| {})));
}

fn main() {
    let c = &mut Criterion::default()
        .warm_up_time(Duration::from_millis(500))
        .measurement_time(Duration::from_secs(2))
        .configure_from_args();
    poll(c);
    transition(c);
    entering(c);
    cells::read_mostly(c);
    stop_running(c);
    stop_native(c);
    stop_idle(c);
    requests::queued_stops(c);
    requests::handshake(c);
    requests::handshake_running(c);
    requests::attach_detach(c);
    requests::crowds(c);
    #[cfg(all(
        feature = "freeze",
        any(target_os = "linux", target_os = "macos"),
        any(target_arch = "x86_64", target_arch = "aarch64"),
    ))]
    freeze(c);
    c.final_summary();
}
