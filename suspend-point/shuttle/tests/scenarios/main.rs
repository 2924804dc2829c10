//! Eight threads that each do a random series of things, under random schedules.
//!
//! `SEED` and `SCHEDULES` in the environment change which schedules, and how many.

mod locks;
#[path = "../../../tests/loom/operations.rs"]
mod operations;
mod queue;
mod requests;
#[allow(dead_code, reason = "the loom models use the rest")]
#[path = "../../../tests/loom/runtime.rs"]
mod runtime;

use runtime::{Data, FOREVER, Runtime};
use shuttle::rand::{Rng, thread_rng};
use shuttle::scheduler::{PctScheduler, RandomScheduler};
use shuttle::thread::JoinHandle;
use shuttle::{Config, Runner};

const THREADS: usize = 8;
/// How many things each thread does.
const STEPS: usize = 6;

/// Half of the schedules switch at random. The others run long stretches, with a few preemptions.
fn explore(scenario: fn()) {
    let setting = |name, usual| std::env::var(name).map_or(usual, |it| it.parse().expect(name));
    let (seed, each) = (setting("SEED", 1), setting("SCHEDULES", 4000) as usize / 2);
    let mut config = Config::new();
    // It warns that every atomic is sequentially consistent here. Orderings are loom's job.
    config.silence_warnings = true;
    config.stack_size = 256 << 10;
    Runner::new(RandomScheduler::new_from_seed(seed, each), config.clone()).run(scenario);
    Runner::new(PctScheduler::new_from_seed(seed, 12, each), config).run(scenario);
}

fn below(end: usize) -> usize {
    thread_rng().gen_range(0..end)
}

/// Starts the threads, and tells each its number.
fn spawn_all<T: Send + 'static>(
    body: impl Fn(usize) -> T + Clone + Send + 'static,
) -> Vec<JoinHandle<T>> {
    let spawn = |number| {
        let body = body.clone();
        shuttle::thread::spawn(move || body(number))
    };
    (0..THREADS).map(spawn).collect()
}
