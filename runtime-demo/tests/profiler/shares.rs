//! Time goes to the methods that take it.

use runtime_demo::engine::Tier;

use crate::{Running, own};

/// With this many, 3 points are five standard deviations.
const SAMPLES: u64 = 7000;

/// Each method's share of the samples in any of them is within `points` of its percentage.
fn assert_split(running: &Running, points: f64, split: &[(&str, f64)]) {
    // The first samples may be of the interpreter, while the compiler is at work.
    running.profile(500);
    let profile = running.profile(SAMPLES);
    let all: u64 = split.iter().map(|(name, _)| own(&profile, name)).sum();
    assert!(all > profile.taken * 3 / 4, "{profile}");
    for &(name, expected) in split {
        let percent = 100.0 * own(&profile, name) as f64 / all as f64;
        assert!((percent - expected).abs() < points, "{name} has {percent:.1}%\n{profile}");
    }
}

const SPLIT: [(&str, f64); 3] = [("Split.sixty", 60.), ("Split.thirty", 30.), ("Split.ten", 10.)];

#[test]
fn a_known_split_is_found_within_three_points_when_interpreted() {
    assert_split(&Running::start("Split", Tier::Interpreter, true), 3.0, &SPLIT);
}

#[test]
fn a_known_split_is_found_within_three_points_when_tiered() {
    assert_split(&Running::start("Split", Tier::Tiered, true), 3.0, &SPLIT);
}

#[test]
fn a_leaf_with_no_poll_gets_its_share_whether_inlined_or_called() {
    // An emulator takes signals only between runs of straight code.
    let is_emulated = crate::support::emulator_skips("the inlined leaf");
    for optimize in [!is_emulated, false] {
        let running = Running::start("Leaf", Tier::Jit, optimize);
        assert_split(&running, 8.0, &[("Leaf.leaf", 75.0), ("Leaf.loop", 25.0)]);
    }
}

#[cfg(target_os = "linux")]
#[test]
fn the_same_work_weighs_the_same_on_one_thread_and_on_many_short_ones() {
    let profile = Running::start("Shared", Tier::Interpreter, true).profile(3 * SAMPLES);
    let [alone, shared] = ["Shared.alone", "Shared.run"].map(|name| crate::total(&profile, name));
    assert!((40..60).contains(&(100 * alone / (alone + shared))), "{profile}");
}

#[cfg(target_os = "linux")]
#[test]
fn threads_that_take_turns_on_one_core_are_seen_at_their_work_and_not_at_the_hand_over() {
    // SAFETY: all zeros is an empty set. The threads that this one starts inherit its core.
    unsafe {
        let mut cores = std::mem::zeroed();
        libc::CPU_SET(libc::sched_getcpu() as usize, &mut cores);
        assert_eq!(libc::sched_setaffinity(0, size_of_val(&cores), &cores), 0);
    }
    let profile = Running::start("Turns", Tier::Interpreter, true).profile(SAMPLES);
    assert!(own(&profile, "Turns.work") > profile.taken * 3 / 4, "{profile}");
}
