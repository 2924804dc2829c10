//! Runs guest programs with everything on at once, and checks that their output does not change.
//! `.ci/torture` builds and runs it, and `docs/testing.md` describes it.

mod debugging;
mod generator;
mod java;
mod round;
mod subject;
#[cfg(test)]
mod tests;
mod watchdog;

use std::process::ExitCode;
use std::time::{Duration, Instant};

use clap::Parser;
use fastrand::Rng;
use runtime_demo::tools::profiler::Allocator;

use self::java::Java;
use self::round::{Plan, Totals};
use self::subject::Subject;

#[global_allocator]
static ALLOCATOR: Allocator = Allocator::Aborting;

/// How many times a generated program runs each of its kernels.
const LENGTH: u32 = 12;

/// Runs guest programs with everything on at once
#[derive(Parser)]
struct Arguments {
    /// Start no round after this long
    #[arg(long, default_value_t = 60)]
    seconds: u64,
    /// The first round's seed. Each later round takes the next number
    #[arg(long, default_value_t = 1)]
    seed: u64,
    /// Print the seed's generated program, and run nothing
    #[arg(long)]
    print: bool,
}

fn main() -> ExitCode {
    let Arguments { seconds, seed, print } = Arguments::parse();
    if print {
        print!("{}", generator::program(seed, LENGTH));
        return ExitCode::SUCCESS;
    }
    match torture(seed, Duration::from_secs(seconds)) {
        Ok(()) => ExitCode::SUCCESS,
        Err(failure) => {
            println!("FAILED: {failure}");
            ExitCode::FAILURE
        }
    }
}

fn torture(first_seed: u64, duration: Duration) -> Result<(), String> {
    let (start, known) = (Instant::now(), Subject::known()?);
    let (mut java, mut totals) = (Java::find(), Totals::default());
    for seed in (0..).map(|round| first_seed.wrapping_add(round)) {
        // Each line comes before its work, so that it is there after a crash.
        println!("seed {seed}");
        let mut rng = Rng::with_seed(seed);
        let subject = if rng.bool() {
            known[rng.usize(..known.len())].clone()
        } else {
            let subject = Subject::generated(seed, LENGTH)?;
            java.as_mut().map_or(Ok(()), |java| java.offer(seed, &subject))?;
            subject
        };
        for _ in 0..2 {
            let plan = Plan::random(&mut rng);
            println!("  {}: {plan}", subject.name);
            round::check(&subject, plan, &mut totals)?;
        }
        if start.elapsed() >= duration {
            break;
        }
    }
    match java {
        Some(java) => totals.add("programs compared with java", java.finish()?),
        None => println!("There is no JDK, so nothing was compared with java."),
    }
    print!("Passed.\n{totals}");
    Ok(())
}
