//! Random runs of a simulated tiered runtime, checked against a naive model.
//!
//! The runtime tells the crate only what real compiled code would. The model sees everything, and
//! knows frames by identity instead of by depth.

mod coroutines;
mod machine;
mod stack;

use proptest::test_runner::{Config, RngSeed};

fn config() -> Config {
    Config {
        cases: 128,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..Config::default()
    }
}
