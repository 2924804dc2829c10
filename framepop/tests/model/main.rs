//! Random runs of a simulated tiered runtime, checked against naive models.
//!
//! The runtime tells the crate only what real compiled code would. The models see everything, and
//! know frames by identity instead of by depth.

mod coroutines;
mod machine;
mod stack;
mod steps;
mod watches;

use proptest::test_runner::{Config, RngSeed};

fn config() -> Config {
    Config {
        cases: 128,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..Config::default()
    }
}
