//! What the four crates' benchmarks share. The others reach this file through a link.
#![allow(dead_code, reason = "each benchmark uses a part")]

use std::thread;
use std::time::{Duration, Instant};

use criterion::{BatchSize, Criterion, SamplingMode, Throughput};

/// Two at least, so that there is always a race to time.
pub fn cores() -> usize {
    thread::available_parallelism().map_or(2, |cores| cores.get().max(2))
}

/// Keeps a lock and its value on one cache line, away from anything else.
#[derive(Default)]
#[repr(align(128))]
pub struct Aligned<T>(pub T);

/// Runs `run` on so many threads, each with its number. Of the starts and ends that they return, this gives
/// the time from the first to the last.
pub fn span(threads: usize, run: impl Fn(usize) -> (Instant, Instant) + Sync) -> Duration {
    let run = &run;
    let (starts, ends): (Vec<_>, Vec<_>) = thread::scope(|scope| {
        let runners: Vec<_> = (0..threads).map(|index| scope.spawn(move || run(index))).collect();
        runners.into_iter().map(|runner| runner.join().unwrap()).unzip()
    });
    ends.into_iter().max().unwrap() - starts.into_iter().min().unwrap()
}

/// Times `work`, which does something `n` times to what `prepare` has made, at two sizes.
pub fn each<S, R>(
    criterion: &mut Criterion,
    name: &str,
    prepare: impl Fn(usize) -> S,
    work: impl Fn(&mut S, usize) -> R,
) {
    let mut group = criterion.benchmark_group(format!("growth/{name}"));
    for n in [10_000, 100_000] {
        group.throughput(Throughput::Elements(n as u64)).sampling_mode(SamplingMode::Flat);
        group.bench_function(n.to_string(), |bencher| {
            bencher.iter_batched_ref(|| prepare(n), |it| work(it, n), BatchSize::PerIteration);
        });
    }
}
