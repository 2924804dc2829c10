//! MMTk starts once in a process, so each plan gets its own.

use std::process::{Command, Output, Stdio};
use std::time::Duration;

use wait_timeout::ChildExt;

fn run(plan: &str) -> Output {
    let mut command = Command::new(env!("CARGO_BIN_EXE_mmtk-binding"));
    let mut child =
        command.arg(plan).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    if child.wait_timeout(Duration::from_secs(300)).unwrap().is_none() {
        child.kill().unwrap();
        panic!("{plan} hung");
    }
    child.wait_with_output().unwrap()
}

fn keeps_the_heap_whole(plan: &str) {
    let output = run(plan);
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    let report = String::from_utf8(output.stdout).unwrap();
    let pauses: u32 = report.split(' ').next().unwrap().parse().unwrap();
    assert!(pauses >= 5, "{report}");
}

#[test]
fn a_copying_plan_keeps_the_heap_whole() {
    keeps_the_heap_whole("SemiSpace");
}

#[test]
fn a_generational_plan_keeps_the_heap_whole() {
    keeps_the_heap_whole("GenCopy");
}

#[test]
fn a_concurrent_plan_keeps_the_heap_whole() {
    keeps_the_heap_whole("ConcurrentImmix");
}

#[test]
fn an_unknown_plan_is_named() {
    let output = run("Magic");
    assert!(!output.status.success());
    assert!(String::from_utf8_lossy(&output.stderr).contains("does not take Magic as its plan"));
}
