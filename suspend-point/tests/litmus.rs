//! The default barrier on real processors, since loom has no barrier that fences other threads.
//!
//! A thread stores its mode and loads its poll word, with no fence of its own, while a requester does
//! the reverse. Unless the kernel fences the thread, both can miss the other's store.
#![cfg(all(target_os = "linux", not(loom)))]

#[path = "threads/seccomp.rs"]
mod seccomp;

use std::hint::spin_loop;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::thread;
use std::time::{Duration, Instant};

use crossbeam_utils::CachePadded;
use suspend_point::{Thread, World};

/// The control gives up after this long. It takes a fraction of a second on two free cores.
const PATIENCE: Duration = Duration::from_secs(120);
/// How often the control must be caught. The real barrier gets as many stops as that took.
const CATCHES: u64 = 20;

#[derive(Default)]
struct Race {
    is_stopped: CachePadded<AtomicBool>,
    is_over: CachePadded<AtomicBool>,
    /// How often the thread was cooperative inside a stop.
    overlaps: CachePadded<AtomicU64>,
}

impl Race {
    fn keep_entering(&self, me: &Thread<()>, lines: &[CachePadded<AtomicU64>]) {
        let mut at = 0;
        while !self.is_over.load(Relaxed) {
            // Stores that miss the cache keep the store of the mode waiting behind them.
            for _ in 0..4 {
                at = (at * 5 + 12_345) % lines.len();
                lines[at].store(1, Relaxed);
            }
            let _running = me.cooperative();
            if (0..24).inspect(|_| spin_loop()).any(|_| self.is_stopped.load(Relaxed)) {
                self.overlaps.fetch_add(1, Relaxed);
            }
        }
    }

    /// Stops the thread until `is_enough`, given the stops and overlaps so far. Returns those.
    fn run(world: &World<()>, is_enough: impl Fn(u64, u64) -> bool) -> (u64, u64) {
        let (race, me, mut stops) = (&Self::default(), world.attach("racer", ()), 0);
        let lines = Vec::from_iter((0..1 << 20).map(|_| CachePadded::default()));
        thread::scope(|scope| {
            scope.spawn(move || race.keep_entering(&me, &lines));
            while !is_enough(stops, race.overlaps.load(Relaxed)) {
                world.stop(|_| {
                    race.is_stopped.store(true, Relaxed);
                    (0..16).for_each(|_| spin_loop());
                    race.is_stopped.store(false, Relaxed);
                });
                (0..stops % 128).for_each(|_| spin_loop());
                stops += 1;
            }
            race.is_over.store(true, Relaxed);
        });
        (stops, race.overlaps.load(Relaxed))
    }
}

#[test]
#[ignore = "the race needs an optimized build and two cores: run .ci/litmus"]
fn no_thread_is_cooperative_inside_a_stop_unless_the_barrier_fences_nobody() {
    let world = World::new;
    let control = thread::spawn(move || {
        let (world, start) = (world(), Instant::now());
        // With no error number, the call succeeds without being made.
        assert!(seccomp::forbid(libc::SYS_membarrier, libc::SECCOMP_RET_ERRNO));
        Race::run(&world, |_, overlaps| overlaps >= CATCHES || start.elapsed() > PATIENCE)
    });
    let (needed, caught) = control.join().unwrap();
    println!("With a barrier that fences nobody: {caught} overlaps in {needed} stops");
    assert!(caught >= CATCHES, "the control was not caught, so this machine shows nothing");

    let (stops, overlaps) = Race::run(&world(), |stops, _| stops >= needed.max(100_000));
    println!("With the real one: {overlaps} overlaps in {stops} stops");
    assert_eq!(overlaps, 0);
}
