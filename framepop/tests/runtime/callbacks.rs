//! What a watcher may do while it hears of an exit.

use std::panic::{AssertUnwindSafe, catch_unwind};

use allocation_counter::measure;
use framepop::{Error, FunctionWatches, Reason, Step, Tool, Want, Watcher};

use crate::{LINE, OTHER, TOOL, Vm, frame};

static FUNCTION: FunctionWatches = FunctionWatches::new();

/// Calls a watched function, and returns from it.
fn call(vm: &mut Vm) {
    FUNCTION.watch(TOOL, || ());
    vm.stack.push(frame(vm.stack.len()).in_function(&FUNCTION));
    vm.ret();
}

fn try_watch(vm: &mut Vm, tool: Tool, depth: usize) -> Result<(), Error> {
    framepop::watch(vm, tool, depth, Want::Exit).map(drop)
}

#[test]
fn nested_exit_callbacks_allocate_nothing_at_any_depth() {
    let mut vm = Vm::new([]);
    vm.stack.reserve(200);
    vm.heard.reserve(200);
    vm.callback = |vm, exit| {
        if exit.depth < 199 {
            call(vm);
        }
        assert_eq!(try_watch(vm, TOOL, exit.depth), Err(Error::OpaqueFrame));
    };
    assert_eq!(measure(|| call(&mut vm)).count_total, 0);
    assert!(vm.heard.iter().map(|heard| heard.0).eq(0..200) && vm.tracker.is_idle());
}

#[test]
fn a_watch_on_an_outer_exiting_frame_is_refused_or_else_fires() {
    let mut vm = Vm::new([]);
    vm.callback = |vm, exit| match (exit.depth, exit.watcher) {
        (..5, Watcher::Function(_)) => call(vm),
        (5, _) => {
            let accepted = [0, 1, 2, 3, 4, 5].map(|depth| try_watch(vm, OTHER, depth).is_ok());
            assert_eq!(accepted, [true, true, false, false, false, false]);
        }
        _ => {}
    };
    call(&mut vm);
    assert!(vm.heard.iter().map(|heard| heard.0).eq([0, 1, 2, 3, 4, 5, 1, 0]));
    assert!(vm.tracker.is_idle());
}

#[test]
fn a_callback_can_watch_the_frames_that_an_exception_has_yet_to_reach() {
    let mut vm = Vm::interpreting(0..5);
    vm.watch(3);
    vm.callback = |vm, exit| {
        let accepted =
            (0..5).filter(|&depth| try_watch(vm, OTHER, depth) != Err(Error::OpaqueFrame));
        assert!(accepted.eq(0..exit.depth));
    };
    vm.remove(1, Reason::Unwound);
    assert!(vm.heard.iter().map(|heard| heard.0).eq([3, 2, 1]));
    assert!(vm.tracker.is_watched(frame(0)) && !vm.tracker.is_watched(frame(1)));
}

#[test]
fn a_watch_that_a_callback_removes_does_not_fire() {
    let mut vm = Vm::interpreting([0]);
    let token = vm.watch(0);
    try_watch(&mut vm, OTHER, 0).unwrap();
    vm.callback = |vm, _| vm.tracker.clear(OTHER);
    vm.ret();
    assert_eq!(vm.heard, [(0, Reason::Returned, Watcher::Frame(TOOL, token))]);
}

#[test]
fn a_step_that_is_begun_at_an_exit_applies_to_the_caller() {
    let mut vm = Vm::interpreting([0, 1, 2]);
    vm.step(Step::Over);
    vm.callback = |vm, exit| {
        if exit.depth == 2 {
            vm.step(Step::Out);
        }
    };
    vm.ret();
    assert!(!vm.stops_at(1));
    vm.ret();
    assert!(vm.stops_at(LINE));
}

#[test]
fn a_step_out_of_a_callbacks_guest_code_skips_the_exiting_frame() {
    let mut vm = Vm::interpreting([0, 1]);
    vm.watch(1);
    vm.callback = |vm, exit| {
        if exit.depth == 1 {
            vm.stack.push(frame(2));
            vm.step(Step::Out);
            vm.ret();
            assert!(!vm.stops_at(1));
        }
    };
    vm.ret();
    assert!(vm.stops_at(1));
}

#[test]
fn after_a_callback_panics_the_unwinding_tells_the_rest() {
    let mut vm = Vm::interpreting([0, 1]);
    vm.watch(1);
    let token = framepop::watch(&mut vm, OTHER, 1, Want::Exit).unwrap();
    vm.callback = |_, exit| assert_eq!(exit.reason, Reason::Unwound);
    catch_unwind(AssertUnwindSafe(|| vm.ret())).unwrap_err();
    vm.remove(1, Reason::Unwound);
    assert_eq!(vm.heard[1..], [(1, Reason::Unwound, Watcher::Frame(OTHER, token))]);
    assert!(vm.tracker.is_idle());
}

#[test]
fn a_callback_that_panicked_does_not_leave_a_later_frame_exiting() {
    for leave in [Vm::ret, |vm: &mut Vm| drop(vm.suspend(0))] {
        let mut vm = Vm::interpreting([0]);
        vm.watch(0);
        vm.callback = |_, _| panic!("in a tool");
        catch_unwind(AssertUnwindSafe(|| vm.ret())).unwrap_err();
        leave(&mut vm);
        vm.stack.push(frame(0));
        assert_eq!(try_watch(&mut vm, TOOL, 0), Ok(()));
    }
}

#[test]
fn a_step_in_that_is_begun_at_an_exit_does_not_stop_in_that_frame_again() {
    let mut vm = Vm::interpreting([0, 1]);
    vm.watch(1);
    vm.callback = |vm, _| {
        vm.step(Step::In);
        assert!(!vm.stops_at(1));
    };
    vm.ret();
    vm.stack.push(frame(1));
    assert!(vm.stops_at(LINE));
}

#[test]
fn a_step_that_is_begun_at_the_last_exit_goes_on_only_into_a_tail_call() {
    for reason in [Reason::Returned, Reason::TailCall] {
        let mut vm = Vm::interpreting([0]);
        vm.watch(0);
        vm.callback = |vm, exit| {
            assert_eq!(framepop::step(vm, Step::Over, 0, LINE), Err(Error::NoSuchFrame));
            let begun = framepop::step(vm, Step::In, 0, LINE);
            assert_eq!(begun.is_ok(), exit.reason == Reason::TailCall);
        };
        vm.remove(0, reason);
        vm.stack.push(frame(0));
        assert_eq!(vm.stops_at(LINE), reason == Reason::TailCall);
    }
}

#[test]
fn a_return_is_reported_as_one_inside_the_callback_for_an_exception() {
    let mut vm = Vm::interpreting([0]);
    let token = vm.watch(0);
    vm.callback = |vm, exit| {
        if exit.depth == 0 {
            call(vm);
        }
    };
    vm.remove(0, Reason::Unwound);
    let outer = (0, Reason::Unwound, Watcher::Frame(TOOL, token));
    assert_eq!(vm.heard, [outer, (1, Reason::Returned, Watcher::Function(TOOL))]);
}
