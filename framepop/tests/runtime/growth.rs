//! What deep stacks cost, counted in the frames that are read.

use std::cell::Cell;
use std::ops::Range;

use framepop::{Error, Exit, Frame, Reason, Runtime, Tracker, Want};

use crate::TOOL;

/// Its frames are `gap` apart.
struct Deep {
    tracker: Tracker<u32>,
    height: usize,
    gap: usize,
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
        self.1.size_hint()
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
fn watching_each_frame_from_the_top_and_unwinding_them_reads_few_frames_for_each() {
    for (height, gap) in [(17, 1), (18, 3), (5000, 1), (5000, 3)] {
        let mut vm = Deep { tracker: Tracker::new(), height, gap, reads: 0.into(), heard: 0 };
        for depth in (0..height * gap).rev() {
            let watched = framepop::watch(&mut vm, TOOL, depth, Want::Exit);
            assert_eq!(watched.err(), (depth % gap != 0).then_some(Error::NoSuchFrame));
        }
        framepop::exit(&mut vm, 0, Reason::Unwound);
        assert_eq!(vm.heard, height);
        assert!(vm.reads.get() < 100 * height * gap, "{} frames were read", vm.reads.get());
    }
}
