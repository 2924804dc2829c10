//! A simulated thread that implements [`Runtime`], and whose frames can move to another.

use std::collections::HashMap;
use std::rc::Rc;

use framepop::{Exit, Frame, FunctionWatches, Runtime, Suspended, Tracker};
use proptest::prelude::*;

use crate::stack::{Activation, Code, Stack};

pub const FUNCTIONS: usize = 4;

#[derive(Clone, Copy, Debug)]
pub struct Call {
    gap: usize,
    code: Code,
    hidden: bool,
    pub is_root: bool,
    pub function: usize,
}

pub fn call() -> impl Strategy<Value = Call> {
    use Code::*;
    let code = prop::sample::select(&[Interpreted, Compiled, Compiled, Inlined, Inlined, Native]);
    let sometimes = || prop::bool::weighted(0.3);
    (1..4_usize, code, sometimes(), sometimes(), 0..FUNCTIONS).prop_map(
        |(gap, code, hidden, is_root, function)| Call { gap, code, hidden, is_root, function },
    )
}

#[derive(Default)]
pub struct Thread {
    pub tracker: Tracker<u8>,
    pub stack: Stack,
    /// The call that made each activation, by its id.
    pub calls: HashMap<u32, Call>,
    pub functions: Rc<[FunctionWatches; FUNCTIONS]>,
    pub is_unmounted: bool,
    pub heard: Vec<Exit>,
    /// The ids of the frames in each physical frame that framepop had deoptimized.
    pub deoptimized: Vec<Vec<u32>>,
}

/// Frames that are on no thread.
pub struct Coroutine {
    pub stack: Stack,
    pub calls: HashMap<u32, Call>,
    pub suspended: Suspended<u8>,
}

impl Runtime for Thread {
    type Location = u8;

    fn tracker(&mut self) -> &mut Tracker<u8> {
        &mut self.tracker
    }

    fn frames(&self) -> impl Iterator<Item = Frame> {
        let calls = self.stack.frames.iter().rev().map(|frame| self.calls[&frame.id]);
        self.stack.walk().zip(calls).map(|(frame, call)| self.complete(frame, call))
    }

    fn deoptimize(&mut self, physical: usize) {
        assert!(!self.is_unmounted);
        let inside = (0..self.stack.frames.len()).filter(|&i| self.stack.physical(i) == physical);
        self.deoptimized.push(inside.map(|index| self.stack.frames[index].id).collect());
        self.stack.deoptimize(physical);
    }

    fn on_exit(&mut self, exit: Exit) {
        self.heard.push(exit);
    }
}

impl Thread {
    fn complete(&self, frame: Frame, call: Call) -> Frame {
        frame.coroutine_root(call.is_root).in_function(&self.functions[call.function])
    }

    /// Whether the gate lets `frame` run in compiled code.
    pub fn may_compile(&self, frame: Activation, reporting_exit: bool) -> bool {
        let compiled = Frame::compiled(frame.depth).reporting_exit(reporting_exit);
        self.tracker.may_run(self.complete(compiled, self.calls[&frame.id]))
    }

    /// Pushes a frame. `from` made the call, and is gone already if it was a tail call.
    pub fn push(&mut self, id: u32, call: Call, from: Option<Activation>) {
        let top = self.stack.top();
        let from_compiled = from.is_some_and(Activation::is_compiled);
        let can_inline = from_compiled && from.map(|it| it.id) == top.map(|it| it.id);
        let code = match call.code {
            Code::Compiled | Code::Inlined if self.functions[call.function].is_watched() => {
                Code::Osr
            }
            Code::Inlined if !can_inline => Code::Compiled,
            code => code,
        };
        let depth = top.map_or(call.gap - 1, |top| top.depth + call.gap);
        let mut frame = Activation { id, depth, code, hidden: call.hidden };
        self.calls.insert(id, call);
        // Compiled code never asks.
        if frame.is_compiled() && !from_compiled && !self.may_compile(frame, code == Code::Osr) {
            frame.code = Code::Interpreted;
        }
        self.stack.frames.push(frame);
    }

    pub fn try_osr(&mut self, reporting_exit: bool) {
        let Some(top) = self.stack.top().filter(|top| top.code == Code::Interpreted) else {
            return;
        };
        if self.may_compile(top, reporting_exit) {
            let code = if reporting_exit { Code::Osr } else { Code::Compiled };
            self.stack.frames.last_mut().unwrap().code = code;
        }
    }

    /// Takes off the physical frame that holds the one at `index`, and its callees.
    pub fn suspend(&mut self, index: usize) -> Coroutine {
        let base = self.stack.physical(index);
        let suspended = framepop::suspend(self, base);
        let kept = self.stack.frames.partition_point(|frame| frame.depth < base);
        let stack = Stack { frames: self.stack.frames.split_off(kept) };
        let calls = stack.frames.iter().map(|it| (it.id, self.calls[&it.id])).collect();
        Coroutine { stack, calls, suspended }
    }

    /// If `compiled`, the frames come back in compiled code without asking.
    pub fn resume(&mut self, coroutine: Coroutine, compiled: bool) {
        let base = self.stack.top().map_or(0, |top| top.depth + 1);
        let old_base = coroutine.stack.frames[0].depth;
        self.calls.extend(coroutine.calls);
        for mut frame in coroutine.stack.frames {
            frame.depth = frame.depth - old_base + base;
            if compiled && frame.code == Code::Interpreted {
                let is_watched = self.functions[self.calls[&frame.id].function].is_watched();
                frame.code = if is_watched { Code::Osr } else { Code::Compiled };
            }
            self.stack.frames.push(frame);
        }
        framepop::resume(self, base, coroutine.suspended);
    }
}

/// Deoptimizes the activations of `function` that would not report their exit.
pub fn invalidate(stack: &mut Stack, calls: &HashMap<u32, Call>, function: usize) {
    for index in 0..stack.frames.len() {
        let frame = stack.frames[index];
        if calls[&frame.id].function == function && frame.is_compiled() && !frame.reports_exit() {
            stack.deoptimize(stack.physical(index));
        }
    }
}
