//! The tour's scene.

use serde_json::Value;

use crate::support::{demo, output};

#[test]
fn only_the_sampler_that_does_not_renew_first_allocates_beside_a_frozen_thread() {
    let finished = output(demo().args(["tour", "sampler", "--json"]));
    let report: Value =
        serde_json::from_str(&finished.out).unwrap_or_else(|_| panic!("{finished:?}"));
    let (scene, note) = (&report["scenes"][0]["measured"], &report["scenes"][0]["note"]);
    let (before, after) = (&scene["allocates_while_frozen"], &scene["renews_first"]);
    assert_eq!(
        (&after["deadlocked"], &after["allocations_while_frozen"]),
        (&false.into(), &0.into())
    );
    assert!(after["samples"].as_u64().unwrap() > 0, "{report:#}");
    // Under an emulator there may be no child process.
    assert!(
        before.is_null() || before["allocations_while_frozen"].as_u64() > Some(0),
        "{report:#}"
    );
    let is_excused = note.as_str().unwrap().contains("could not be shown");
    assert_eq!(before["deadlocked"] == true, !is_excused, "{report:#}");
}
