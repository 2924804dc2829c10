//! The profiler under `rayon` and `tokio`. The allocator aborts beside a frozen thread.

use std::alloc::System;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Barrier, Mutex, MutexGuard, PoisonError, mpsc};
use std::thread;
use std::time::{Duration, Instant};

use native_profiler::{Mode, Profiler, Report, register_thread};
use rayon::prelude::*;
use suspend_point::freeze::CheckedAllocator;

#[path = "../benches/work/mod.rs"]
mod work;
use work::burn;

#[global_allocator]
static ALLOCATOR: CheckedAllocator = CheckedAllocator::new(System);

/// A process has one profiler at a time.
fn alone() -> MutexGuard<'static, ()> {
    static ALONE: Mutex<()> = Mutex::new(());
    ALONE.lock().unwrap_or_else(PoisonError::into_inner)
}

fn finish_after(profiler: Profiler, samples: u64) -> Report {
    let deadline = Instant::now() + Duration::from_secs(120);
    while profiler.samples() < samples {
        assert!(Instant::now() < deadline, "gave up waiting for samples");
        thread::sleep(Duration::from_millis(5));
    }
    profiler.finish().unwrap()
}

#[inline(never)]
fn three_quarters() {
    burn(Duration::from_millis(150));
}

#[inline(never)]
fn one_quarter() {
    burn(Duration::from_millis(50));
}

#[inline(never)]
fn waits(started: &Barrier, until: mpsc::Receiver<()>) {
    started.wait();
    until.recv().ok();
}

#[inline(never)]
fn spins(started: &Barrier, done: &AtomicBool) {
    started.wait();
    while !done.load(Relaxed) {
        burn(Duration::from_millis(1));
    }
}

/// On tokio: one task that computes, one call that blocks, and a worker with nothing to do.
fn profile_tokio(mode: Mode) -> Report {
    let runtime = tokio::runtime::Builder::new_multi_thread()
        .worker_threads(2)
        .enable_time()
        .on_thread_start(|| register_thread().unwrap())
        .build()
        .unwrap();
    let (shared, (release, released)) =
        (Arc::new((Barrier::new(3), false.into())), mpsc::channel());
    let (first, second) = (shared.clone(), shared.clone());
    runtime.spawn(async move { spins(&first.0, &first.1) });
    runtime.spawn_blocking(move || waits(&second.0, released));
    shared.0.wait();
    let report = finish_after(Profiler::start(mode, 1000).unwrap(), 100);
    shared.1.store(true, Relaxed);
    drop(release);
    report
}

#[test]
fn cpu_mode_finds_the_time_and_the_split_of_a_rayon_pool_that_starts_later() {
    let _alone = alone();
    let profiler = Profiler::start(Mode::Cpu, 1000).unwrap();
    let pool = rayon::ThreadPoolBuilder::new().num_threads(4).thread_name(|_| "rayon".into());
    let work = || (0..8).into_par_iter().for_each(|_| _ = rayon::join(three_quarters, one_quarter));
    let run = |thread: rayon::ThreadBuilder| {
        register_thread().unwrap();
        thread.run();
    };
    pool.build_scoped(run, |pool| pool.install(work)).unwrap();
    let report = profiler.finish().unwrap();

    // A sample stands for the whole kernel tick before it, which blurs the ends of each call.
    for (name, milliseconds) in [("three_quarters", 1200), ("one_quarter", 400)] {
        let found = report.time_in(name).as_millis();
        assert!(found.abs_diff(milliseconds) < 120, "{name} has {found} ms");
    }
    assert_eq!((report.lost, report.time_in("[truncated]")), (Duration::ZERO, Duration::ZERO));
    for stack in report.stacks.keys().filter(|it| it.iter().any(|it| it.contains("quarter"))) {
        assert!(
            stack[0] == "rayon" && stack.iter().any(|it| it.contains("main_loop")),
            "{stack:?}"
        );
    }
}

#[test]
fn wall_mode_gives_a_blocked_call_and_an_idle_worker_as_much_time_as_a_busy_task() {
    let _alone = alone();
    let report = profile_tokio(Mode::Wall);
    let busy = report.time_in("pools::spins");
    for name in ["pools::waits", "park"] {
        // A thread that loses a sample has so much less.
        assert!(report.time_in(name) + report.lost >= busy * 9 / 10, "{name} in {report:#?}");
    }
    assert!(busy + report.lost >= report.time_in("") / 4, "{report:#?}");
    assert_eq!(report.time_in("[truncated]"), Duration::ZERO, "{report:#?}");
}

#[test]
fn cpu_mode_gives_a_blocked_call_no_time() {
    let _alone = alone();
    let report = profile_tokio(Mode::Cpu);
    assert!(report.time_in("pools::waits") < report.time_in("pools::spins") / 10, "{report:#?}");
}

#[test]
fn a_stack_that_is_too_deep_to_copy_keeps_its_innermost_frames_in_both_modes() {
    #[inline(never)]
    fn descend(levels: u32, then: &dyn Fn()) {
        let padding = std::hint::black_box([0_u8; 4096]);
        if levels == 0 {
            then()
        } else {
            descend(levels - 1, then)
        }
        std::hint::black_box(&padding);
    }
    let (_alone, started, done) = (alone(), Barrier::new(2), AtomicBool::new(false));
    let reports = thread::scope(|scope| {
        scope.spawn(|| register_thread().map(|()| descend(40, &|| spins(&started, &done))));
        started.wait();
        let reports =
            [Mode::Cpu, Mode::Wall].map(|it| finish_after(Profiler::start(it, 1000).unwrap(), 20));
        done.store(true, Relaxed);
        reports
    });
    for report in reports {
        assert!(report.time_in("pools::spins") > Duration::ZERO, "{report:#?}");
        assert_eq!(report.time_in("pools::spins"), report.time_in("[truncated]"), "{report:#?}");
    }
}

#[test]
fn a_name_stays_text_in_the_flame_graph() {
    let stack = vec!["<script>\n".into(), "<[u8; 4]>::map".into()];
    let (stacks, mut svg) = ([(stack, Duration::from_millis(2))].into(), Vec::new());
    Report { stacks, lost: Duration::ZERO }.write_flame_graph(&mut svg).unwrap();
    let svg = String::from_utf8(svg).unwrap();
    assert!(svg.contains("<title>&lt;script&gt;  (2,000 µs"), "{svg}");
    assert!(svg.contains("<title>&lt;[u8, 4]&gt;::map (2,000 µs"), "{svg}");
}

#[test]
fn a_bad_rate_and_a_second_profiler_are_refused() {
    let _alone = alone();
    let _first = Profiler::start(Mode::Wall, 1).unwrap();
    let refusal = |rate| Profiler::start(Mode::Cpu, rate).err().unwrap().to_string();
    assert_eq!(refusal(0), "the rate must be from 1 to 10,000");
    assert_eq!(refusal(100), "a profiler is running");
}
