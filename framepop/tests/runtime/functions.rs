//! Watches on every exit of a function.

use std::cell::Cell;

use allocation_counter::measure;
use framepop::{Exit, Frame, FunctionWatches, Reason, Runtime, Step, Tracker, Watcher};

use crate::{OTHER, TOOL, Vm, frame};

fn watched() -> FunctionWatches {
    let function = FunctionWatches::new();
    function.watch(TOOL, || ());
    function
}

#[test]
fn hearing_every_exit_of_a_function_neither_deoptimizes_nor_allocates() {
    let function = watched();
    let mut vm = Vm::new([0, 1].map(Frame::compiled));
    vm.stack.reserve(2);
    vm.heard.reserve(1000);
    let calls = measure(|| {
        for _ in 0..500 {
            let call = Frame::compiled(2).reporting_exit(true).in_function(&function);
            assert!(vm.tracker.may_run(call));
            vm.stack.push(call);
            vm.ret();
            vm.stack.extend([call, Frame::compiled(3)]);
            vm.remove(2, Reason::Unwound);
        }
    });
    let heard = [Reason::Returned, Reason::Unwound].map(|it| (2, it, Watcher::Function(TOOL)));
    assert_eq!(vm.heard, heard.repeat(500));
    assert_eq!((calls.count_total, vm.deoptimized.len()), (0, 0));
}

#[test]
fn code_is_invalidated_only_when_a_function_gains_its_first_watcher() {
    let (function, mut invalidated) = (FunctionWatches::new(), 0);
    for round in 1..3 {
        [TOOL, TOOL, OTHER].into_iter().for_each(|tool| function.watch(tool, || invalidated += 1));
        function.unwatch(TOOL);
        assert!(function.is_watched() && invalidated == round);
        function.unwatch(OTHER);
        assert!(!Tracker::<u32>::new().is_watched(frame(0).in_function(&function)));
    }
}

#[test]
fn watchers_hear_innermost_frame_first_and_a_step_last() {
    let function = watched();
    function.watch(OTHER, || ());
    let mut vm = Vm::new([frame(0), frame(1), frame(2).in_function(&function), frame(3)]);
    framepop::step(&mut vm, Step::Out, 2, 1).unwrap();
    let [outer, middle, inner] = [1, 2, 3].map(|depth| Watcher::Frame(TOOL, vm.watch(depth)));
    vm.remove(1, Reason::ForcedReturn);
    let heard = [
        (3, Reason::Unwound, inner),
        (2, Reason::Unwound, middle),
        (2, Reason::Unwound, Watcher::Function(TOOL)),
        (2, Reason::Unwound, Watcher::Function(OTHER)),
        (2, Reason::Unwound, Watcher::Step(Step::Out)),
        (1, Reason::ForcedReturn, outer),
    ];
    assert_eq!(vm.heard, heard);
}

#[test]
fn unwinding_a_deep_recursion_reads_each_frame_once() {
    const HEIGHT: usize = 10_000;

    #[derive(Default)]
    struct Recursion {
        tracker: Tracker<u32>,
        function: FunctionWatches,
        read: Cell<usize>,
        heard: usize,
    }

    impl Runtime for Recursion {
        type Location = u32;

        fn tracker(&mut self) -> &mut Tracker<u32> {
            &mut self.tracker
        }

        fn frames(&self) -> impl Iterator<Item = Frame> {
            self.frames_below(HEIGHT)
        }

        fn frames_below(&self, depth: usize) -> impl Iterator<Item = Frame> {
            let depths =
                (0..depth.min(HEIGHT)).rev().inspect(|_| self.read.set(self.read.get() + 1));
            depths.map(|depth| frame(depth).in_function(&self.function))
        }

        fn on_exit(&mut self, _: Exit) {
            self.heard += 1;
        }
    }

    let mut vm = Recursion { function: watched(), ..Recursion::default() };
    framepop::exit(&mut vm, 0, Reason::Unwound);
    assert_eq!((vm.heard, vm.read.get()), (HEIGHT, HEIGHT + 1));
}
