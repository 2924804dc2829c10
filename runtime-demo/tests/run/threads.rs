//! Monitors, class initialization and virtual threads.

use crate::support::{self, guest};
use crate::{TIERS, run};

/// `guest/threads/NAME.java` prints what `java` printed, in every tier and under GC stress.
fn check(name: &str) {
    let file = guest(&format!("threads/{name}.java"));
    let expected = std::fs::read_to_string(file.with_extension("out")).unwrap();
    let stressed = [vec!["--tier", "jit", "--gc-stress"]];
    for options in TIERS.map(|tier| vec!["--tier", tier]).iter().chain(&stressed) {
        assert_eq!(support::run(options, &file).all(), (Some(0), &*expected, ""), "{options:?}");
    }
}

#[test]
fn contended_monitors_exclude_both_kinds_of_thread() {
    check("Monitors");
}

#[test]
fn wait_and_notify_lose_no_wakeup() {
    check("Pipeline");
}

#[test]
fn a_class_is_initialized_once_however_many_threads_race_for_it() {
    check("Initializers");
}

#[test]
fn unmounted_frames_and_identity_hashes_survive_collections() {
    check("Forks");
}

#[test]
fn hashes_and_queues_of_waiters_follow_their_objects_whether_locked_or_not() {
    check("Identities");
}

#[test]
fn young_collections_find_each_thread_that_has_waited_again_and_its_new_monitor() {
    check("Lodgers");
}

#[test]
fn deep_stacks_unmount_and_unwind_with_their_monitors() {
    check("Depths");
}

#[test]
fn long_arrays_are_cleared_copied_and_compared_rightly_while_collections_move_them() {
    check("Pieces");
}

#[test]
fn a_hundred_thousand_virtual_threads_unmount_and_go_back_to_compiled_code() {
    let finished = run("jit", &["--stats"], "ManyVirtual", &[]);
    assert_eq!((finished.status, &*finished.out), (Some(0), "all parked\n4999950000\n"));
    assert!(finished.stat("unmounts") >= 200_000, "{}", finished.err);
    assert!(finished.stat("OSR entries") >= 100_000, "{}", finished.err);
}
