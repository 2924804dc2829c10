//! Steps on one stack, with a compiler and with fibers.

use allocation_counter::measure;
use framepop::{Error, Frame, Reason, Runtime, Step, Tracker, Want, Watcher};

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

const STEPS: [Step; 3] = [Step::In, Step::Over, Step::Out];

/// A step in the frame at depth 30, which has these callers.
fn stepping(step: Step, callers: &[Frame]) -> Vm {
    let mut vm = Vm::new(callers.iter().copied().chain([frame(30)]));
    vm.step(step);
    vm
}

#[track_caller]
fn assert_ends_at(mut vm: Vm, depth: usize, line: u32) {
    assert!(vm.tracker.should_stop(frame(depth), &line) && vm.tracker.is_idle());
}

#[test]
fn a_step_over_ignores_recursion_and_holds_only_its_own_frame() {
    let mut vm = stepping(Step::Over, &[frame(20)]);
    let may_run = |depth| vm.tracker.may_run(Frame::compiled(depth).reporting_exit(true));
    assert_eq!([20, 30, 40].map(may_run), [true, false, true]);
    assert!(!vm.tracker.should_stop(frame(40), &1) && !vm.tracker.is_watched(frame(40)));
    assert!(!vm.stops_at(LINE));
    assert_ends_at(vm, 30, LINE + 1);
}

#[test]
fn a_step_in_passes_through_hidden_callees_and_stops_on_its_own_line_in_another_frame() {
    let mut vm = stepping(Step::In, &[]);
    assert!(!vm.stops_at(LINE) && !vm.tracker.should_stop(frame(40).hidden(true), &1));
    assert!(!vm.tracker.may_run(Frame::compiled(50)));
    assert_ends_at(vm, 50, LINE);
}

#[test]
fn every_step_goes_on_in_a_compiled_caller_however_its_frame_leaves() {
    for step in STEPS {
        for reason in [Reason::Returned, Reason::Unwound, Reason::ForcedReturn, Reason::Popped] {
            let mut vm = stepping(step, &[Frame::compiled(10), Frame::inlined(20, 10)]);
            vm.remove(30, reason);
            assert_eq!(vm.deoptimized, [10]);
            assert_ends_at(vm, 20, LINE);
        }
    }
}

#[test]
fn only_a_step_in_deoptimizes_a_hidden_caller_and_catches_its_next_callback() {
    for step in STEPS {
        let callers = [Frame::compiled(10), Frame::opaque(15), Frame::compiled(20).hidden(true)];
        let mut vm = stepping(step, &callers);
        vm.ret();
        assert_eq!(vm.deoptimized, [if step == Step::In { 20 } else { 10 }]);
        assert_eq!(vm.tracker.should_stop(frame(30), &1), step == Step::In);
    }
}

#[test]
fn a_tail_call_is_stepped_over_or_into_like_any_call() {
    let [mut over, mut into] = [stepping(Step::Over, &[frame(20)]), stepping(Step::In, &[])];
    over.remove(30, Reason::TailCall);
    assert!(!over.tracker.should_stop(frame(30), &1));
    assert_ends_at(over, 20, 1);
    into.remove(30, Reason::TailCall);
    assert_ends_at(into, 30, LINE);
}

#[test]
fn a_step_ends_with_its_thread() {
    for reason in [Reason::Returned, Reason::Unwound, Reason::FiberDropped] {
        for step in STEPS {
            let mut vm = stepping(step, &[]);
            vm.remove(0, reason);
            assert!(vm.tracker.is_idle());
        }
        // This one has no caller to watch.
        let mut vm = stepping(Step::In, &[Frame::opaque(0)]);
        vm.ret();
        assert!(vm.tracker.is_interpreter_only());
        vm.remove(0, reason);
        assert!(vm.tracker.is_idle());
    }
}

#[test]
fn a_step_and_a_tool_share_a_frame_and_neither_disturbs_the_other() {
    let [mut cleared, mut cancelled] = [Step::Out; 2].map(|step| stepping(step, &[frame(20)]));
    let [_, token] = [cleared.watch(30), cancelled.watch(30)];
    cleared.tracker.clear(TOOL);
    cleared.ret();
    assert_ends_at(cleared, 20, LINE);
    cancelled.tracker.cancel();
    cancelled.ret();
    assert_eq!(cancelled.heard, [(30, Reason::Returned, Watcher::Frame(TOOL, token))]);
}

#[test]
fn the_stack_is_read_no_further_than_the_step_needs() {
    /// Its locations are lines with columns.
    struct Bottomless(Tracker<(u32, u32)>);

    impl Runtime for Bottomless {
        type Location = (u32, u32);

        fn tracker(&mut self) -> &mut Tracker<(u32, u32)> {
            &mut self.0
        }

        fn frames(&self) -> impl Iterator<Item = Frame> {
            [30, 20].map(frame).into_iter().chain(std::iter::from_fn(|| panic!("read too far")))
        }
    }

    let mut vm = Bottomless(Tracker::new());
    framepop::step(&mut vm, Step::Over, 30, (LINE, 4)).unwrap();
    assert!(!vm.0.should_stop(frame(30), &(LINE, 4)));
    framepop::exit(&mut vm, 30, Reason::Returned);
    assert!(vm.0.should_stop(frame(20), &(LINE, 4)));
}

#[test]
fn each_turn_of_a_loop_on_one_line_can_stop_but_not_for_a_callees_loop() {
    for step in [Step::In, Step::Over] {
        let mut vm = stepping(step, &[frame(20)]);
        for _ in 0..3 {
            vm.tracker.next_turn(frame(40).hidden(true));
            assert!(!vm.stops_at(LINE));
            vm.tracker.next_turn(vm.top());
            assert!(vm.stops_at(LINE));
            vm.step(step);
        }
    }
    let mut vm = stepping(Step::Out, &[frame(20)]);
    vm.tracker.next_turn(vm.top());
    assert!(!vm.stops_at(LINE));
}

#[test]
fn a_cloned_tracker_has_steps_and_watches_of_its_own() {
    let mut vm = stepping(Step::Over, &[frame(20)]);
    let token = vm.watch(20);
    let [mut cancelled, mut copy] =
        [(); 2].map(|()| Vm { tracker: vm.tracker.clone(), ..Vm::new(vm.stack.clone()) });
    let away = cancelled.suspend(30);
    cancelled.tracker.cancel();
    assert!(away.is_empty());
    for vm in [&mut vm, &mut copy] {
        assert!(!vm.stops_at(LINE) && vm.stops_at(LINE + 1));
        assert_eq!(vm.tracker.unwatch(token), Ok(()));
    }
}

#[test]
#[should_panic = "depth 5 as compiled: implement `Runtime::deoptimize`"]
fn a_runtime_that_has_compiled_frames_and_cannot_deoptimize_is_told_so() {
    struct Forgetful(Tracker<u32>);

    impl Runtime for Forgetful {
        type Location = u32;

        fn tracker(&mut self) -> &mut Tracker<u32> {
            &mut self.0
        }

        fn frames(&self) -> impl Iterator<Item = Frame> {
            [Frame::compiled(5)].into_iter()
        }
    }

    _ = framepop::step(&mut Forgetful(Tracker::new()), Step::Over, 5, LINE);
}
