//! Frames that leave the stack and come back.

use allocation_counter::measure;
use framepop::{Error, Frame, Reason, Step, Suspended, Watcher};

use crate::{LINE, TOOL, Vm, frame};

/// An event loop at depth 10, from which a coroutine with this step has just yielded.
fn yielded(step: Step) -> (Vm, Suspended<u32>) {
    let mut vm = Vm::interpreting([10, 20]);
    vm.step(step);
    let suspended = vm.suspend(20);
    (vm, suspended)
}

#[test]
fn a_step_over_a_yield_ends_at_the_same_coroutines_next_line() {
    let (mut vm, suspended) = yielded(Step::Over);
    assert!(!vm.stops_at(1) && vm.tracker.is_idle());

    vm.resume(&[frame(20)], Suspended::default());
    assert!(!vm.stops_at(LINE + 1));
    vm.resume(&[frame(35)], suspended);
    assert!(!vm.stops_at(LINE) && vm.stops_at(LINE + 1));
    assert!(vm.heard.is_empty() && vm.tracker.is_idle());
}

#[test]
fn a_step_off_a_coroutines_end_stops_in_whoever_resumed_it() {
    for step in [Step::In, Step::Over, Step::Out] {
        for reason in [Reason::Returned, Reason::Unwound] {
            let (_, suspended) = yielded(step);
            let mut resumer = Vm::new([frame(0), Frame::compiled(1), Frame::opaque(2)]);
            resumer.resume(&[frame(3)], suspended);
            resumer.remove(3, reason);
            resumer.ret();
            assert_eq!(resumer.deoptimized, [1]);
            assert!(resumer.tracker.should_stop(frame(1), &LINE));
        }
    }
}

#[test]
fn a_step_stays_behind_when_only_a_callee_yields() {
    let mut vm = Vm::interpreting([10]);
    vm.step(Step::Over);
    vm.resume(&[frame(20)], Suspended::default());
    assert!(vm.suspend(20).is_empty() && vm.stops_at(LINE + 1));
}

#[test]
fn a_step_waits_for_the_exit_of_a_coroutines_hidden_root() {
    let root = |depth| Frame::compiled(depth).hidden(true).coroutine_root(true);
    let mut vm = Vm::new([frame(10), root(20).reporting_exit(true), frame(30)]);
    vm.step(Step::Out);
    vm.ret();
    let suspended = vm.suspend(20);
    assert!(!vm.stops_at(1) && vm.deoptimized.is_empty());
    vm.resume(&[root(15)], suspended);
    assert_eq!(vm.deoptimized, [15]);
    vm.ret();
    assert!(vm.stops_at(1));
}

#[test]
fn a_step_in_over_a_yield_ends_once_on_whichever_thread_is_first() {
    for resumer_is_first in [false, true] {
        let (mut resumer, suspended) = yielded(Step::In);
        let mut other = Vm::new([]);
        other.resume(&[frame(0)], suspended);
        let [first, second] =
            if resumer_is_first { [&mut resumer, &mut other] } else { [&mut other, &mut resumer] };
        assert!(first.stops_at(1) && !second.tracker.is_interpreter_only());
        assert!(!second.stops_at(1) && second.tracker.is_idle());
    }
}

#[test]
fn a_step_in_enters_a_coroutine_that_comes_back_compiled() {
    let mut vm = Vm::new([Frame::compiled(0), frame(10)]);
    vm.step(Step::In);
    let frames = [Frame::compiled(20), Frame::inlined(21, 20), Frame::compiled(30)];
    vm.resume(&frames, Suspended::default());
    assert_eq!(vm.deoptimized, [30, 20]);
}

#[test]
fn cancelling_or_replacing_a_step_reaches_it_in_a_suspended_frame() {
    for end in [|vm: &mut Vm| vm.tracker.cancel(), |vm: &mut Vm| vm.step(Step::Out)] {
        let (mut vm, suspended) = yielded(Step::Over);
        assert!(!suspended.is_empty());
        end(&mut vm);
        assert!(suspended.is_empty());
        vm.resume(&[Frame::compiled(20)], suspended);
        assert!(vm.deoptimized.is_empty() && !vm.tracker.should_stop(frame(20), &1));
    }
}

#[test]
fn a_step_that_visits_a_thread_leaves_that_threads_own_step_alone() {
    let (_, visitor) = yielded(Step::Out);
    let mut vm = Vm::interpreting([0]);
    vm.step(Step::Over);
    vm.resume(&[frame(1)], visitor);
    let visitor = vm.suspend(1);
    assert!(vm.stops_at(1) && !visitor.is_empty());
}

#[test]
fn a_watch_keeps_its_token_and_its_frame_on_another_stack() {
    let mut vm = Vm::interpreting([10, 20, 24, 30]);
    let [outer, middle, inner] = [10, 24, 30].map(|depth| vm.watch(depth));
    let mut suspended = vm.suspend(20);
    assert_eq!(vm.tracker.unwatch(inner), Err(Error::StaleToken));
    assert_eq!(suspended.unwatch(outer), Err(Error::StaleToken));
    assert_eq!(suspended.unwatch(inner), Ok(()));

    let mut other = Vm::new([]);
    other.resume(&[0, 4, 10].map(frame), suspended);
    (0..3).for_each(|_| other.ret());
    assert_eq!(other.heard, [(4, Reason::Returned, Watcher::Frame(TOOL, middle))]);
    assert!(vm.heard.is_empty());
}

#[test]
fn frames_that_are_resumed_on_an_unmounted_fiber_are_deoptimized_when_it_mounts() {
    let mut vm = Vm::interpreting([0, 1]);
    let [_, inner] = [0, 1].map(|depth| vm.watch(depth));
    let suspended = vm.suspend(0);
    vm.tracker.unmount();
    vm.resume(&[Frame::compiled(10), Frame::inlined(11, 10)], suspended);
    vm.tracker.unwatch(inner).unwrap();
    assert!(vm.deoptimized.is_empty());
    framepop::mount(&mut vm);
    assert_eq!(vm.deoptimized, [10]);
}

#[test]
fn a_dropped_coroutine_fires_its_watches_and_ends_only_its_own_step() {
    let mut vm = Vm::interpreting([10, 20]);
    let token = vm.watch(20);
    vm.step(Step::Over);
    let suspended = vm.suspend(20);

    let mut collector = Vm::interpreting([0]);
    collector.step(Step::Out);
    framepop::resume(&mut collector, 1, suspended);
    framepop::exit(&mut collector, 1, Reason::FiberDropped);
    let watchers = [Watcher::Frame(TOOL, token), Watcher::Step(Step::Over)];
    assert_eq!(collector.heard, watchers.map(|watcher| (1, Reason::FiberDropped, watcher)));
    assert!(!collector.stops_at(1));
}

#[test]
fn a_yield_of_frames_that_nobody_watches_allocates_nothing() {
    let mut vm = Vm::interpreting([10, 20]);
    vm.watch(10);
    let yields = measure(|| {
        let suspended = vm.suspend(20);
        vm.resume(&[frame(20)], suspended);
    });
    assert_eq!(yields.count_total, 0);
}

#[test]
#[should_panic = "resumed too deep"]
fn a_depth_that_the_watermark_cannot_cover_is_refused() {
    let (mut vm, suspended) = yielded(Step::Over);
    framepop::resume(&mut vm, usize::MAX, suspended);
}

/// Ends the task at depth 20, in which this step began, and returns its awaiter.
fn awaited(vm: &mut Vm, step: Step, reason: Reason) -> Suspended<u32> {
    let mut awaiter = Suspended::default();
    vm.stack.push(frame(20));
    vm.step(step);
    framepop::exit_to(vm, 20, reason, &mut awaiter);
    vm.stack.pop();
    awaiter
}

#[test]
fn a_step_out_of_a_task_ends_in_the_task_that_awaits_it() {
    let event_loop = frame(10).hidden(true);
    for beneath in [&[][..], &[Frame::compiled(0), event_loop]] {
        for (step, reason) in [(Step::Out, Reason::Returned), (Step::Over, Reason::Unwound)] {
            let mut vm = Vm::new(beneath.iter().copied());
            let awaiter = awaited(&mut vm, step, reason);
            assert_eq!(vm.heard, [(20, reason, Watcher::Step(step))]);
            assert!(vm.tracker.is_idle() && vm.deoptimized.is_empty() && !awaiter.is_empty());

            // Its own function waits inside the library's.
            let mut other = Vm::new([event_loop]);
            other.resume(&[frame(30), Frame::compiled(31), frame(32).hidden(true)], awaiter);
            assert!(!other.stops_at(1) && other.deoptimized == [31]);
            other.ret();
            assert!(other.tracker.should_stop(frame(31), &LINE));
        }
    }
}

#[test]
fn a_step_follows_a_chain_of_hidden_awaiters() {
    let mut vm = Vm::interpreting([0]);
    let (gather, mut user) = (awaited(&mut vm, Step::Out, Reason::Returned), Suspended::default());
    vm.resume(&[frame(20).hidden(true).coroutine_root(true)], gather);
    framepop::exit_to(&mut vm, 20, Reason::Returned, &mut user);
    vm.stack.pop();
    assert!(!vm.stops_at(1));
    vm.resume(&[frame(20)], user);
    assert!(vm.stops_at(1));
}

#[test]
fn a_step_in_off_a_tasks_end_stops_once_in_whatever_runs_first() {
    let mut vm = Vm::interpreting([0]);
    let (awaiter, mut other) = (awaited(&mut vm, Step::In, Reason::Returned), Vm::new([]));
    assert!(vm.stops_at(1) && awaiter.is_empty());
    other.resume(&[frame(0)], awaited(&mut vm, Step::In, Reason::Returned));
    assert!(other.stops_at(1) && !vm.stops_at(1));
}

#[test]
fn a_step_that_is_cancelled_at_a_tasks_exit_never_reaches_the_awaiter() {
    let (_, visitor) = yielded(Step::Out);
    let (mut vm, mut awaiter) = (Vm::interpreting([0]), Suspended::default());
    vm.callback = |vm, _| vm.tracker.cancel();
    vm.resume(&[frame(1)], visitor);
    framepop::exit_to(&mut vm, 1, Reason::Returned, &mut awaiter);
    assert!(awaiter.is_empty());
}
