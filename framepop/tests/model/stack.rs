//! The simulated runtime's stack, with inlining, OSR and deoptimization.

use framepop::{Action, Frame, Watches};
use proptest::prelude::*;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Code {
    Interpreted,
    Compiled,
    /// Part of the nearest physical frame below it.
    Inlined,
    /// Compiled, but reports its exit.
    Osr,
    Native,
}

#[derive(Clone, Copy, Debug)]
pub struct Call {
    /// How much deeper than its caller the callee is.
    gap: usize,
    code: Code,
    hidden: bool,
}

pub fn call() -> impl Strategy<Value = Call> {
    use Code::*;
    let code = prop::sample::select(&[Interpreted, Compiled, Compiled, Inlined, Inlined, Native]);
    (1..4_usize, code, prop::bool::weighted(0.25)).prop_map(|(gap, code, hidden)| Call {
        gap,
        code,
        hidden,
    })
}

#[derive(Clone, Copy, Debug)]
pub struct Activation {
    pub id: u32,
    pub depth: usize,
    pub code: Code,
    pub hidden: bool,
}

impl Activation {
    pub fn reports_exit(self) -> bool {
        matches!(self.code, Code::Interpreted | Code::Osr)
    }

    pub fn is_compiled(self) -> bool {
        !matches!(self.code, Code::Interpreted | Code::Native)
    }
}

#[derive(Default)]
pub struct Stack {
    pub frames: Vec<Activation>,
    calls: u32,
}

impl Stack {
    pub fn top(&self) -> Option<Activation> {
        self.frames.last().copied()
    }

    /// Pushes a frame. `from` made the call, and is gone already if it was a tail call.
    pub fn push(&mut self, call: Call, from: Option<Activation>, watches: &Watches) {
        let from_compiled = from.is_some_and(Activation::is_compiled);
        let can_inline = from_compiled && from.map(|f| f.id) == self.top().map(|f| f.id);
        let code = match call.code {
            Code::Native => Code::Native,
            // Compiled code never asks.
            _ if !from_compiled && watches.is_interpreter_only() => Code::Interpreted,
            Code::Inlined if !can_inline => Code::Compiled,
            code => code,
        };
        let depth = self.top().map_or(call.gap - 1, |top| top.depth + call.gap);
        self.calls += 1;
        self.frames.push(Activation { id: self.calls, depth, code, hidden: call.hidden });
    }

    /// Moves the top frame into compiled code, if the gate allows.
    pub fn try_osr(&mut self, reporting_exit: bool, watches: &Watches) {
        let Some(top) = self.frames.last_mut().filter(|top| top.code == Code::Interpreted) else {
            return;
        };
        if reporting_exit && watches.may_osr_reporting_exit(top.depth) {
            top.code = Code::Osr;
        } else if watches.may_osr(top.depth) {
            top.code = Code::Compiled;
        }
    }

    pub fn physical(&self, index: usize) -> usize {
        self.frames[..=index].iter().rfind(|frame| frame.code != Code::Inlined).unwrap().depth
    }

    pub fn describe(&self, index: usize) -> Option<Frame> {
        let &Activation { depth, code, hidden, .. } = self.frames.get(index)?;
        let frame = match code {
            Code::Interpreted => Frame::interpreted(depth),
            Code::Compiled | Code::Osr => Frame::compiled(depth).reporting_exit(code == Code::Osr),
            Code::Inlined => Frame::inlined(depth, self.physical(index)),
            Code::Native => Frame::opaque(depth),
        };
        Some(frame.hidden(hidden))
    }

    pub fn walk(&self) -> impl Iterator<Item = Frame> {
        (0..self.frames.len()).rev().filter_map(|index| self.describe(index))
    }

    pub fn deoptimize(&mut self, physical: usize) {
        let mut frames = self.frames.iter_mut().skip_while(|frame| frame.depth != physical);
        let outermost = frames.next().expect("asked to deoptimize a frame that has gone");
        assert!(matches!(outermost.code, Code::Compiled | Code::Osr), "{outermost:?}");
        outermost.code = Code::Interpreted;
        frames.take_while(|f| f.code == Code::Inlined).for_each(|f| f.code = Code::Interpreted);
    }

    pub fn obey(&mut self, action: Action) {
        if let Action::DeoptimizeNow(physical) = action {
            self.deoptimize(physical);
        }
    }

    pub fn mount(&mut self, watches: &mut Watches) {
        watches.mount().into_iter().for_each(|physical| self.deoptimize(physical));
    }
}
