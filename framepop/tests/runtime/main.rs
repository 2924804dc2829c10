//! The crate, one behaviour at a time. Locations are line numbers.

mod callbacks;
mod coroutines;
mod functions;
mod growth;
mod steps;
mod watches;

use framepop::{
    Exit, Frame, FunctionWatches, Reason, Runtime, Step, Suspended, Token, Tool, Tracker, Want,
    Watcher,
};
use static_assertions::{assert_eq_size, assert_impl_all};

assert_impl_all!(Tracker<u32>: Send, Sync, Default, Clone);
assert_impl_all!(Suspended<u32>: Send, Sync, Default);
assert_impl_all!(FunctionWatches: Send, Sync, Default);
assert_impl_all!(framepop::Error: std::error::Error, Send, Sync);
assert_eq_size!(Suspended<u32>, FunctionWatches, usize);

const TOOL: Tool = Tool::new(0).unwrap();
const OTHER: Tool = Tool::new(15).unwrap();
const LINE: u32 = 7;

struct Vm {
    tracker: Tracker<u32>,
    /// Outermost first.
    stack: Vec<Frame>,
    deoptimized: Vec<usize>,
    heard: Vec<(usize, Reason, Watcher)>,
    callback: fn(&mut Vm, Exit),
}

impl Runtime for Vm {
    type Location = u32;

    fn tracker(&mut self) -> &mut Tracker<u32> {
        &mut self.tracker
    }

    fn frames(&self) -> impl Iterator<Item = Frame> {
        self.stack.iter().rev().copied()
    }

    fn deoptimize(&mut self, physical: usize) {
        self.deoptimized.push(physical);
    }

    fn on_exit(&mut self, exit: Exit) {
        self.heard.push((exit.depth, exit.reason, exit.watcher));
        (self.callback)(self, exit);
    }
}

impl Vm {
    fn new(stack: impl IntoIterator<Item = Frame>) -> Self {
        let (tracker, stack) = (Tracker::new(), Vec::from_iter(stack));
        Self { tracker, stack, deoptimized: vec![], heard: vec![], callback: |_, _| () }
    }

    fn interpreting(depths: impl IntoIterator<Item = usize>) -> Self {
        Self::new(depths.into_iter().map(Frame::interpreted))
    }

    fn top(&self) -> Frame {
        *self.stack.last().unwrap()
    }

    fn step(&mut self, step: Step) {
        framepop::step(self, step, self.top().depth(), LINE).unwrap();
    }

    fn watch(&mut self, depth: usize) -> Token {
        framepop::watch(self, TOOL, depth, Want::Exit).unwrap()
    }

    fn stops_at(&mut self, line: u32) -> bool {
        self.tracker.should_stop(self.top(), &line)
    }

    fn ret(&mut self) {
        if self.tracker.is_watched(self.top()) {
            framepop::exit(self, self.top().depth(), Reason::Returned);
        }
        self.stack.pop();
    }

    fn remove(&mut self, depth: usize, reason: Reason) {
        framepop::exit(self, depth, reason);
        self.stack.retain(|frame| frame.depth() < depth);
    }

    fn suspend(&mut self, depth: usize) -> Suspended<u32> {
        let suspended = framepop::suspend(self, depth);
        self.stack.retain(|frame| frame.depth() < depth);
        suspended
    }

    fn resume(&mut self, frames: &[Frame], suspended: Suspended<u32>) {
        self.stack.extend(frames);
        framepop::resume(self, frames[0].depth(), suspended);
    }
}

fn frame(depth: usize) -> Frame {
    Frame::interpreted(depth)
}
