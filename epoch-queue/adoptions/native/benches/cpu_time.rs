//! What share of the process's processor time does a profile account for, at the `pprof` crate's
//! default rate and at 1000 Hz?
//!
//! Four `rayon` threads compute for half a second each, under this profiler and under the `pprof` crate.
//! Naming the frames afterwards is left out of both.

mod work;

use std::time::Duration;

use native_profiler::{Mode, Profiler, register_thread};
use work::{burn, read_clock};

const RATES: [u32; 2] = [99, 1000];

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let pool = rayon::ThreadPoolBuilder::new().num_threads(4).build()?;
    pool.broadcast(|_| register_thread()).into_iter().try_for_each(|it| it)?;
    let work = || {
        let before = read_clock(libc::CLOCK_PROCESS_CPUTIME_ID);
        pool.broadcast(|_| burn(Duration::from_millis(500)));
        read_clock(libc::CLOCK_PROCESS_CPUTIME_ID) - before
    };
    let print = |name: &str, rate: u32, seen: Duration, used: Duration| {
        println!(
            "{name:16} at {rate:4} Hz sees {:5.1}% of {used:.2?}",
            100.0 * seen.div_duration_f64(used)
        );
    };
    for rate in RATES.map(|rate| [rate; 3]).concat() {
        let profiler = Profiler::start(Mode::Cpu, rate)?;
        let used = work();
        print("this profiler", rate, profiler.finish()?.time_in(""), used);
    }
    for rate in RATES.map(|rate| [rate; 3]).concat() {
        // The list is the one that its README advises.
        let unsafe_to_unwind = ["libc", "libgcc", "pthread", "vdso"];
        let builder = pprof::ProfilerGuardBuilder::default().frequency(rate as i32);
        let profiler = builder.blocklist(&unsafe_to_unwind).build()?;
        let used = work();
        let samples: isize = profiler.report().build_unresolved()?.data.values().sum();
        print("the pprof crate", rate, Duration::from_secs(samples as u64) / rate, used);
    }
    Ok(())
}
