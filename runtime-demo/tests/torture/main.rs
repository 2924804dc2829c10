//! Runs guest programs with everything on at once, and checks that their output does not change.
//! `.ci/torture` does that at length, and `docs/testing.md` describes it.

mod audits;
mod debugging;
mod generator;
mod java;
mod quick;
mod round;
mod subject;
mod watchdog;
mod watching;

use std::time::{Duration, Instant};

use fastrand::Rng;
use runtime_demo::tools::profiler::Allocator;

use self::java::Java;
use self::round::{Plan, Totals};
use self::subject::Subject;

#[global_allocator]
static ALLOCATOR: Allocator = Allocator::Aborting;

/// How many times a generated program runs each of its kernels.
const LENGTH: u32 = 12;

/// Where the latest generated program is left, for whoever has a failure to look into.
const LAST_PROGRAM: &str = concat!(env!("CARGO_TARGET_TMPDIR"), "/Generated.java");

fn setting(name: &str, usual: u64) -> u64 {
    std::env::var(name).map_or(usual, |text| text.parse().expect(name))
}

/// Starts no round after `TORTURE_SECONDS`. The first has the seed `TORTURE_SEED`, and so on.
#[test]
#[ignore = "it takes as long as it is told to: run .ci/torture"]
fn no_disturbance_changes_what_a_program_prints() {
    let duration = Duration::from_secs(setting("TORTURE_SECONDS", 60));
    torture(setting("TORTURE_SEED", 1), duration).unwrap_or_else(|failure| panic!("{failure}"));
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
            std::fs::write(LAST_PROGRAM, generator::program(seed, LENGTH)).expect(LAST_PROGRAM);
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
