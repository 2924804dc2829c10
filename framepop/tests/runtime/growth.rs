//! What deep stacks cost, counted in the frames that are read.

use std::cell::Cell;
use std::ops::Range;

use framepop::{Error, Exit, Frame, Reason, Runtime, Tracker, Want};

use crate::{TOOL, Vm, frame};

/// Its frames are `gap` apart.
struct Deep {
    tracker: Tracker<u32>,
    height: usize,
    gap: usize,
    can_jump: bool,
    reads: Cell<usize>,
    heard: usize,
}

/// It can jump, as a slice's iterator can.
struct Frames<'a>(&'a Deep, Range<usize>);

impl Iterator for Frames<'_> {
    type Item = Frame;

    fn next(&mut self) -> Option<Frame> {
        self.0.reads.set(self.0.reads.get() + 1);
        self.1.next_back().map(|count| Frame::interpreted(count * self.0.gap))
    }

    fn nth(&mut self, index: usize) -> Option<Frame> {
        self.1.end = self.1.end.saturating_sub(index);
        self.next()
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        if self.0.can_jump { self.1.size_hint() } else { (0, None) }
    }
}

impl Runtime for Deep {
    type Location = u32;

    fn tracker(&mut self) -> &mut Tracker<u32> {
        &mut self.tracker
    }

    fn frames(&self) -> impl Iterator<Item = Frame> {
        Frames(self, 0..self.height)
    }

    fn on_exit(&mut self, exit: Exit) {
        self.heard += 1;
        assert_eq!(exit.depth, (self.height - self.heard) * self.gap);
    }
}

#[test]
fn frames_that_can_be_jumped_to_are_watched_and_unwound_with_few_reads_for_each() {
    for (height, gap) in [(17, 1), (18, 3), (5000, 1), (5000, 3)] {
        let mut vm = Deep {
            tracker: Tracker::new(),
            height,
            gap,
            can_jump: true,
            reads: 0.into(),
            heard: 0,
        };
        for depth in 0..height * gap {
            let watched = framepop::watch(&mut vm, TOOL, depth, Want::Exit);
            assert_eq!(watched.err(), (depth % gap != 0).then_some(Error::NoSuchFrame));
        }
        framepop::exit(&mut vm, 0, Reason::Unwound);
        assert_eq!(vm.heard, height);
        assert!(vm.reads.get() < 100 * height * gap, "{} frames were read", vm.reads.get());
    }
}

#[test]
fn frames_that_must_be_walked_are_watched_from_the_top_with_few_reads_for_each() {
    let (tracker, height) = (Tracker::new(), 5000);
    let mut vm = Deep { tracker, height, gap: 3, can_jump: false, reads: 0.into(), heard: 0 };
    for count in (0..height).rev() {
        framepop::watch(&mut vm, TOOL, 3 * count, Want::Exit).unwrap();
    }
    assert!(vm.reads.get() < 10 * height, "{} frames were read", vm.reads.get());
}

#[test]
fn frames_that_were_read_ahead_are_read_again_once_they_can_have_changed() {
    let read_ahead = |beneath: Frame| {
        let mut vm = Vm::new([beneath].into_iter().chain((1..=20).map(frame)));
        (1..=20).rev().for_each(|depth| _ = vm.watch(depth));
        vm
    };
    let mut vm = read_ahead(frame(0));
    vm.tracker.clear(TOOL);
    vm.stack = vec![Frame::compiled(0), frame(1)];
    _ = [1, 0].map(|depth| vm.watch(depth));
    assert_eq!(vm.deoptimized, [0]);

    let mut vm = read_ahead(Frame::compiled(0));
    vm.stack[0] = frame(0);
    vm.watch(0);
    assert_eq!(vm.deoptimized, []);
}
