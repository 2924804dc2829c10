//! Each scene of the tour shows its problem, and then its fix. The report's tests have the last.

use std::sync::{Arc, mpsc};
use std::time::Instant;

use runtime_demo::engine::{Machine, Options};
use runtime_demo::frontend::{self, Source};
use runtime_demo::runtime::Protection;
use runtime_demo::tools::tour::{ENDING, SCENES};
use serde_json::{Value, json};

use crate::support::{PATIENCE, demo, guest, output};

/// What a scene measured. It ends with `package`, and with a few short lines that make `call`.
fn play(scene: &str, package: &str, call: &str) -> Value {
    let finished = output(demo().args(["tour", scene, "--json"]));
    let tour: Value =
        serde_json::from_str(&finished.out).unwrap_or_else(|_| panic!("{finished:?}"));
    let (scene, code) = (&tour["scenes"][0], tour["scenes"][0]["code"].as_str().unwrap());
    assert_eq!(scene["crate"], package);
    assert!(code.contains(call) && code.lines().count() <= 10, "{code}");
    assert!(code.lines().all(|line| line.len() <= 76), "{code}");
    scene["measured"].clone()
}

#[test]
fn a_copy_in_one_go_is_late_and_never_interrupted() {
    assert_eq!(SCENES[0].name, "pause");
    let measured = play("pause", "suspend-point", ".poll()");
    let (before, after) = (&measured["in_one_go"], &measured["in_pieces"]);
    let account = before["account"].as_str().unwrap_or_default();
    assert!(account.starts_with("copier was "), "{measured:#}");
    assert!(account.contains(" ms late, in Late.shift:7"), "{measured:#}");
    assert_eq!(before["interruptions"], 0, "{measured:#}");
    assert_ne!(after["interruptions"], 0, "{measured:#}");
}

#[test]
fn an_unprotected_evaluation_times_out_and_only_the_default_returns() {
    let measured = play("evaluation", "backpatch-lock", ".lock(thread)");
    let trials = measured.as_array().unwrap().iter();
    let outcomes = trials.map(|it| json!([it["protection"], it["lock_held"], it["outcome"]]));
    let expected = [
        json!(["unprotected", true, "timed out"]),
        json!(["poll-first", true, "refused"]),
        json!(["no-suspend", false, "returned"]),
    ];
    assert_eq!(Vec::from_iter(outcomes), expected);
}

#[test]
fn only_an_unprotected_thread_takes_the_backpatch_lock_under_a_debuggers_suspension() {
    for protection in [Protection::Unprotected, Protection::PollFirst, Protection::NoSuspend] {
        let source = Source::read(guest("run/Spin.java")).unwrap();
        let mut options = Options::default();
        options.runtime.protection = protection;
        let program = Arc::new(frontend::compile(&[source]).unwrap().program);
        let vm = Machine::new(program, options).unwrap().vm;
        let suspension = vm.world.suspend_for_debugger(PATIENCE).unwrap();
        let ((sender, taken), start) = (mpsc::channel(), Instant::now());
        let spawned = vm.spawn("patcher", move |me| {
            let _slots = me.vm().lock_slots(me.thread());
            let _ = sender.send(());
        });
        spawned.unwrap();
        let is_taken = loop {
            assert!(start.elapsed() < PATIENCE, "{protection:?}: it neither locked nor parked");
            let is_parked = vm.world.threads().iter().any(|thread| thread.is_parked());
            match taken.try_recv() {
                Ok(()) => break true,
                Err(_) if is_parked => break false,
                Err(_) => std::thread::yield_now(),
            }
        };
        assert_eq!(is_taken, protection == Protection::Unprotected, "{protection:?}");
        drop(suspension);
    }
}

#[test]
fn the_queue_that_grows_beside_a_frozen_thread_deadlocks() {
    let measured = play("sampler", "epoch-queue", ".reserve(");
    let (before, after) = (&measured["allocates_while_frozen"], &measured["renews_first"]);
    assert_eq!(json!([after["deadlocked"], after["allocations_while_frozen"]]), json!([false, 0]));
    assert!(after["samples"].as_u64() > Some(0), "{measured:#}");
    // Under an emulator there may be no child process.
    if !crate::support::emulator_skips("the deadlock of the queue that grows") {
        assert!(before["allocations_while_frozen"].as_u64() > Some(0), "{measured:#}");
        // Only glibc can be told to keep one arena.
        assert!(before["deadlocked"] == true || !cfg!(target_env = "gnu"), "{measured:#}");
    }
}

#[test]
fn a_step_of_the_whole_thread_interprets_the_callee() {
    let measured = play("stepping", "framepop", "framepop::step(");
    let callees = json!([measured["whole_thread_callee"], measured["one_frame_callee"]]);
    assert_eq!(callees, json!(["interpreted", "compiled"]));
}

#[test]
fn the_text_ends_with_the_code_and_then_with_how_to_add_a_crate() {
    let out = output(demo().args(["tour", "devirtualization"])).out;
    let (scene, ending) = out.split_once("\n\n== your runtime").unwrap();
    assert!(scene.contains("The crate runtime-demo") && scene.contains("Err(Reason::"), "{out}");
    assert!(ENDING.ends_with(ending) && ending.contains("cargo add "), "{out}");
    assert!(out.lines().all(|line| line.chars().count() <= 80), "{out}");
}
