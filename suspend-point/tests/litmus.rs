//! The default barrier on real processors.
//!
//! A light thread stores its mode and loads its poll word, with no fence of its own, while a requester
//! does the reverse. If the requester believed what it read, both could miss the other's store.
//! `.ci/litmus` first runs this against a copy of the crate in which it does, where it must fail.
#![cfg(all(target_os = "linux", not(loom)))]

use std::hint::spin_loop;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::thread;
use std::time::{Duration, Instant};

use crossbeam_utils::CachePadded;
use suspend_point::{Thread, World};

/// On two free cores, the broken copy is caught in a small part of this.
const LENGTH: Duration = Duration::from_secs(15);
/// It ends early after this many overlaps.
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

    /// Stops the thread until `is_enough`, given the overlaps so far. Returns the stops and overlaps.
    fn run(world: &World<()>, is_enough: impl Fn(u64) -> bool) -> (u64, u64) {
        let (race, me, mut stops) = (&Self::default(), world.attach("racer", ()), 0);
        let lines = Vec::from_iter((0..1 << 20).map(|_| CachePadded::default()));
        thread::scope(|scope| {
            scope.spawn(move || race.keep_entering(&me, &lines));
            while !is_enough(race.overlaps.load(Relaxed)) {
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
fn no_light_thread_is_cooperative_inside_a_stop() {
    let start = Instant::now();
    let (stops, overlaps) =
        Race::run(&World::new(), |overlaps| overlaps >= CATCHES || start.elapsed() > LENGTH);
    println!("{overlaps} overlaps in {stops} stops, over {:.1?}", start.elapsed());
    assert_eq!(overlaps, 0, "a thread ran inside a stop");
}
