//! Steps against a debugger that sees every location of every frame, as in a pure interpreter.

use framepop::{Error, Frame, Reason, Step, Stepper};
use proptest::prelude::*;
use proptest::sample::{Index, select};

use crate::stack::{Activation, Call, Code, Stack, call};

#[derive(Clone, Debug)]
enum Op {
    /// Begins a step at this line, unless one is under way.
    Begin(Step, u8),
    Cancel,
    Unmount,
    Call(Call),
    Reach(u8),
    Return,
    TailCall(Call),
    Throw(Index),
    Pop,
    Osr(bool),
}

fn op() -> impl Strategy<Value = Op> {
    let line = || 0..2_u8;
    prop_oneof![
        10 => (select(&[Step::In, Step::Over, Step::Out]), line())
            .prop_map(|(step, line)| Op::Begin(step, line)),
        1 => Just(Op::Cancel),
        5 => Just(Op::Unmount),
        16 => call().prop_map(Op::Call),
        16 => line().prop_map(Op::Reach),
        9 => Just(Op::Return),
        2 => call().prop_map(Op::TailCall),
        1 => any::<Index>().prop_map(Op::Throw),
        1 => Just(Op::Pop),
        6 => any::<bool>().prop_map(Op::Osr),
    ]
}

/// A step, by its definition.
struct Wanted {
    step: Step,
    frame: u32,
    line: u8,
    callers: Vec<u32>,
}

impl Wanted {
    fn ends_at(&self, frame: u32, line: u8) -> bool {
        if frame == self.frame {
            self.step != Step::Out && line != self.line
        } else {
            self.step == Step::In || self.callers.contains(&frame)
        }
    }
}

fn is_visible(frame: &Activation) -> bool {
    !frame.hidden && frame.code != Code::Native
}

#[derive(Default)]
struct Model {
    stepper: Stepper<u8>,
    stack: Stack,
    wanted: Option<Wanted>,
}

impl Model {
    fn apply(&mut self, op: Op) {
        if !matches!(op, Op::Begin(..) | Op::Cancel | Op::Unmount) {
            self.stack.mount(self.stepper.watches_mut());
        }
        match (op, self.stack.top()) {
            (Op::Call(call), top) => self.stack.push(call, top, self.stepper.watches()),
            (_, None) => {}
            (Op::Begin(..), _) if self.wanted.is_some() => {}
            (Op::Begin(step, line), Some(top)) => self.begin(step, top, line),
            (Op::Cancel, _) => {
                self.stepper.cancel();
                self.wanted = None;
            }
            (Op::Unmount, _) => self.stepper.watches_mut().unmount(),
            (Op::Reach(line), Some(top)) => self.reach(top, line),
            (Op::Return, Some(top)) => self.exit(top, Reason::Returned),
            (Op::TailCall(call), Some(top)) => {
                self.exit(top, Reason::TailCall);
                self.stack.push(call, Some(top), self.stepper.watches());
            }
            (Op::Throw(handler), _) => {
                let handler = handler.index(self.stack.frames.len());
                let depth = self.stack.frames[handler].depth;
                let outcome = self.stepper.unwind_to(depth, self.stack.walk());
                self.stack.frames.truncate(handler + 1);
                self.stack.obey(outcome.action);
            }
            (Op::Pop, Some(top)) => {
                self.stack.frames.pop();
                let action = self.stepper.pop_frame(top.depth, self.stack.walk());
                self.stack.obey(action);
            }
            (Op::Osr(reporting), _) => self.stack.try_osr(reporting, self.stepper.watches()),
        }
        if self.stack.frames.is_empty() {
            assert!(!self.stepper.is_watched(0));
            self.stepper.exit(0, Reason::FiberDropped, []);
            self.wanted = None;
        }
    }

    fn begin(&mut self, step: Step, top: Activation, line: u8) {
        let result = self.stepper.begin(step, line, self.stack.walk());
        if step != Step::In && !self.stack.frames.iter().any(is_visible) {
            return assert_eq!(result, Err(Error::OpaqueFrame));
        }
        self.stack.obey(result.unwrap());
        let callers = self.stack.frames.iter().rev().skip(1).map(|frame| frame.id).collect();
        self.wanted = Some(Wanted { step, frame: top.id, line, callers });
    }

    fn reach(&mut self, top: Activation, line: u8) {
        let frame = Frame::interpreted(top.depth).hidden(top.hidden);
        let stopped = top.code == Code::Interpreted && self.stepper.should_stop(frame, &line);
        let ended = self.wanted.take_if(|wanted| is_visible(&top) && wanted.ends_at(top.id, line));
        assert_eq!(stopped, ended.is_some(), "at line {line} of {top:?}");
    }

    fn exit(&mut self, top: Activation, reason: Reason) {
        self.stack.frames.pop();
        if top.reports_exit() && self.stepper.is_watched(top.depth) {
            let outcome = self.stepper.exit(top.depth, reason, self.stack.walk());
            assert!(!outcome.stop && outcome.events.is_empty());
            self.stack.obey(outcome.action);
        }
    }

    /// A step watches one frame at most, and only a step in slows the whole thread.
    fn check(&self) {
        let watches = self.stepper.watches();
        let step = self.wanted.as_ref().map(|wanted| wanted.step);
        let mut others = watches.clone();
        if step.is_some() {
            others.pop_frame(watches.watermark().saturating_sub(1));
        }
        assert_eq!(others.watermark(), 0);
        assert_eq!(watches.is_interpreter_only(), step == Some(Step::In));
        assert!(step.is_some() || !self.stepper.is_stepping());
    }
}

proptest! {
    #![proptest_config(crate::config())]

    #[test]
    fn a_step_stops_where_it_would_in_a_pure_interpreter(ops in prop::collection::vec(op(), 0..300)) {
        let mut model = Model::default();
        for op in ops {
            model.apply(op);
            model.check();
        }
    }
}
