//! Profiles a program that computes on `rayon` and waits on `tokio`, into cpu.svg and wall.svg.

use std::fs::File;
use std::time::Duration;

use native_profiler::{Mode, Profiler, register_thread};
use rayon::prelude::*;

fn collatz_length(start: u64) -> usize {
    let next = |&n: &u64| (n > 1).then(|| if n % 2 == 0 { n / 2 } else { 3 * n + 1 });
    std::iter::successors(Some(start), next).count()
}

async fn serve(request: u64) -> usize {
    tokio::time::sleep(Duration::from_millis(20 * request)).await;
    let longest = move || (1..100_000 * request).into_par_iter().map(collatz_length).max();
    tokio::task::spawn_blocking(longest).await.ok().flatten().unwrap_or(0)
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let register = || register_thread().expect("the thread can be sampled");
    let pool = rayon::ThreadPoolBuilder::new().thread_name(|_| "rayon".into());
    pool.start_handler(move |_| register()).build_global()?;
    let runtime = tokio::runtime::Builder::new_multi_thread()
        .enable_time()
        .on_thread_start(register)
        .build()?;

    for (mode, rate, path) in [(Mode::Cpu, 1000, "cpu.svg"), (Mode::Wall, 100, "wall.svg")] {
        let profiler = Profiler::start(mode, rate)?;
        for task in Vec::from_iter((1..=8).map(|request| runtime.spawn(serve(request)))) {
            runtime.block_on(task)?;
        }
        let report = profiler.finish()?;
        report.write_flame_graph(File::create(path)?)?;
        println!("{path} has {:.2?}, and {:.2?} was lost", report.time_in(""), report.lost);
    }
    Ok(())
}
