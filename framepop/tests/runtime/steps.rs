//! Steps and watches on one stack, with a compiler and with fibers.

use allocation_counter::measure;
use framepop::{Error, Frame, Reason, Step, Tracker, Want, Watcher};

use crate::{LINE, OTHER, TOOL, Vm, frame};

#[test]
fn a_step_out_hears_of_its_frames_return_and_only_then_deoptimizes_the_caller() {
    let osr = Frame::compiled(40).reporting_exit(true);
    let mut vm = Vm::new([Frame::compiled(16), Frame::inlined(24, 16), osr]);
    vm.step(Step::Out);
    assert!(vm.deoptimized.is_empty() && !vm.tracker.may_run(Frame::compiled(40)));
    vm.callback = |vm, exit| assert_eq!(vm.top().depth(), exit.depth);
    vm.ret();
    assert_eq!(vm.heard, [(40, Reason::Returned, Watcher::Step(Step::Out))]);
    assert_eq!(vm.deoptimized, [16]);
    assert!(vm.tracker.should_stop(frame(24), &LINE));
}

#[test]
fn a_step_that_has_begun_allocates_no_more() {
    let mut vm = Vm::interpreting(0..4);
    vm.heard.reserve(2);
    vm.step(Step::Over);
    let stepping = measure(|| {
        vm.ret();
        vm.remove(1, Reason::Unwound);
        assert!(vm.stops_at(LINE));
    });
    assert_eq!(stepping.count_total, 0);
}

#[test]
fn an_unmounted_fiber_is_deoptimized_when_it_mounts_if_that_is_still_needed() {
    let mut vm = Vm::new([0, 10, 20, 30].map(Frame::compiled));
    vm.tracker.unmount();
    vm.watch(0);
    vm.watch(20);
    vm.step(Step::Over);
    vm.tracker.cancel();
    assert!(vm.deoptimized.is_empty());
    framepop::mount(&mut vm);
    framepop::mount(&mut vm);
    assert_eq!(vm.deoptimized, [20, 0]);
}

#[test]
fn a_refused_request_changes_nothing() {
    let mut vm = Vm::new([Frame::opaque(0), frame(10), frame(usize::MAX)]);
    framepop::step(&mut vm, Step::Over, 10, LINE).unwrap();
    for depth in [5, 11, usize::MAX] {
        assert_eq!(framepop::step(&mut vm, Step::In, depth, 1), Err(Error::NoSuchFrame));
        assert_eq!(framepop::watch(&mut vm, TOOL, depth, Want::Exit), Err(Error::NoSuchFrame));
    }
    assert_eq!(framepop::step(&mut vm, Step::Out, 0, 1), Err(Error::OpaqueFrame));
    assert!(vm.tracker.should_stop(frame(10), &1) && vm.tracker.is_idle());
}

#[test]
fn a_thread_is_interpreter_only_until_every_tool_has_done() {
    let mut tracker = Tracker::<u32>::new();
    [TOOL, OTHER].into_iter().for_each(|tool| tracker.set_interpreter_only(tool, true));
    tracker.set_interpreter_only(TOOL, false);
    assert!(!tracker.may_run(Frame::compiled(0).reporting_exit(true)) && !tracker.is_idle());
    tracker.set_interpreter_only(OTHER, false);
    assert!(tracker.may_run(Frame::compiled(0)) && tracker.is_idle());
}
