//! Watches on single activations.

use allocation_counter::measure;
use framepop::{Error, Frame, Reason, Tool, Want, Watcher};

use crate::{OTHER, TOOL, Vm, frame};

#[test]
fn a_watch_fires_once_with_the_reason_for_the_exit() {
    use Reason::*;
    for reason in [Returned, Unwound, ForcedReturn, TailCall, FiberDropped, Popped] {
        let mut vm = Vm::interpreting([4, 5]);
        let token = vm.watch(4);
        assert!(vm.tracker.is_watched(frame(4)) && !vm.tracker.is_watched(frame(5)));
        vm.remove(5, reason);
        vm.remove(4, reason);
        vm.stack.push(frame(4));
        vm.remove(4, reason);
        assert_eq!(vm.heard, [(4, reason, Watcher::Frame(TOOL, token))]);
        assert!(vm.tracker.is_idle());
    }
}

#[test]
fn clearing_one_tool_keeps_the_watches_and_pending_deoptimizations_of_another() {
    let mut vm = Vm::new([2, 5, 8].map(Frame::compiled));
    vm.tracker.unmount();
    for (tool, depth) in [(TOOL, 2), (OTHER, 2), (OTHER, 5), (TOOL, 8)] {
        framepop::watch(&mut vm, tool, depth, Want::Exit).unwrap();
    }
    vm.tracker.clear(TOOL);
    framepop::mount(&mut vm);
    assert_eq!(vm.deoptimized, [5, 2]);
    vm.remove(0, Reason::Unwound);
    assert!(vm.heard.iter().map(|heard| heard.0).eq([5, 2]));
}

#[test]
fn a_pending_deoptimization_lasts_until_the_last_watch_in_its_physical_frame_goes() {
    for (removed, deoptimized) in [(0, &[4][..]), (1, &[4]), (2, &[])] {
        let mut vm = Vm::new([Frame::compiled(4), Frame::inlined(6, 4)]);
        vm.tracker.unmount();
        let tokens = [vm.watch(4), vm.watch(6)];
        tokens[..removed].iter().for_each(|&token| vm.tracker.unwatch(token).unwrap());
        framepop::mount(&mut vm);
        assert_eq!(vm.deoptimized, deoptimized);
    }
}

#[test]
fn compiled_code_is_refused_for_the_watched_frames_alone() {
    let mut vm = Vm::interpreting([10, 30]);
    vm.watch(10);
    vm.watch(30);
    let allowed = [5, 10, 20, 30, 40].map(|depth| vm.tracker.may_run(Frame::compiled(depth)));
    assert_eq!(allowed, [true, false, true, false, true]);
}

#[test]
fn code_that_reports_its_exit_satisfies_a_watch_that_wants_no_more() {
    let osr = Frame::compiled(4).reporting_exit(true);
    let mut vm = Vm::new([osr]);
    vm.watch(4);
    assert!(vm.tracker.may_run(osr) && vm.deoptimized.is_empty());
    framepop::watch(&mut vm, OTHER, 4, Want::Locations).unwrap();
    assert!(!vm.tracker.may_run(osr) && vm.deoptimized == [4]);
}

#[test]
fn a_refused_watch_names_its_cause_and_changes_nothing() {
    let mut vm = Vm::new([frame(4), Frame::opaque(5)]);
    vm.watch(4);
    let before = format!("{:?}", vm.tracker);
    for (depth, error) in [(4, Error::Duplicate), (5, Error::OpaqueFrame), (6, Error::NoSuchFrame)]
    {
        assert_eq!(framepop::watch(&mut vm, TOOL, depth, Want::Locations), Err(error));
    }
    assert_eq!(format!("{:?}", vm.tracker), before);
    assert_eq!(Tool::new(Tool::LIMIT), None);
}

#[test]
fn a_token_removes_no_later_watch_and_none_of_another_thread() {
    let [mut vm, mut other] = [4; 2].map(|depth| Vm::interpreting([depth]));
    let [old, foreign] = [vm.watch(4), other.watch(4)];
    assert_eq!(vm.tracker.unwatch(foreign), Err(Error::StaleToken));
    framepop::exit(&mut vm, 4, Reason::TailCall);
    let new = vm.watch(4);
    let removals = [old, new, new].map(|token| vm.tracker.unwatch(token));
    assert_eq!(removals, [Err(Error::StaleToken), Ok(()), Err(Error::StaleToken)]);
}

#[test]
fn nothing_allocates_until_something_is_watched() {
    let mut vm = Vm::interpreting(0..4);
    let idle = measure(|| {
        assert!(!vm.stops_at(1));
        vm.remove(3, Reason::Returned);
        vm.remove(1, Reason::Unwound);
        vm.tracker.set_interpreter_only(TOOL, true);
        vm.tracker.clear(TOOL);
        vm.tracker.unmount();
        framepop::mount(&mut vm);
    });
    assert_eq!((idle.count_total, measure(|| _ = vm.watch(0)).count_total), (0, 1));
}

#[test]
#[should_panic = "a frame is inlined into a caller"]
fn a_frame_cannot_be_inlined_into_its_callee() {
    let _ = Frame::inlined(16, 24);
}
