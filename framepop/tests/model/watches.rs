//! Watches against a plain list of the activations that each tool asked about.

use std::collections::{BTreeSet, HashSet};

use framepop::{Action, Error, Event, Reason, Token, Tool, Want, Watches};
use proptest::prelude::*;
use proptest::sample::{Index, select};

use crate::stack::{Activation, Call, Code, Stack, call};

#[derive(Clone, Debug)]
enum Op {
    Run(Run),
    Unmount,
    DropFiber,
    Watch(Tool, Index, Want),
    Unwatch(Index),
    Clear(Tool),
    Enable(Tool, bool),
}

/// What a fiber does only while it is mounted.
#[derive(Clone, Debug)]
enum Run {
    Call(Call),
    Exit(Reason),
    BeginExit,
    Unwind(Index),
    Pop,
    Osr(bool),
}

fn op() -> impl Strategy<Value = Op> {
    let tool = || (0..3_usize).prop_map(|index| Tool::new(index).unwrap());
    let run = prop_oneof![
        12 => call().prop_map(Run::Call),
        4 => select(&[Reason::Returned, Reason::ForcedReturn, Reason::TailCall]).prop_map(Run::Exit),
        1 => Just(Run::BeginExit),
        1 => any::<Index>().prop_map(Run::Unwind),
        1 => Just(Run::Pop),
        4 => any::<bool>().prop_map(Run::Osr),
    ];
    prop_oneof![
        40 => run.prop_map(Op::Run),
        10 => Just(Op::Unmount),
        1 => Just(Op::DropFiber),
        30 => (tool(), any::<Index>(), select(&[Want::Exit, Want::Locations]))
            .prop_map(|(tool, frame, want)| Op::Watch(tool, frame, want)),
        6 => any::<Index>().prop_map(Op::Unwatch),
        3 => tool().prop_map(Op::Clear),
        3 => (tool(), prop::bool::weighted(0.7)).prop_map(|(tool, on)| Op::Enable(tool, on)),
    ]
}

struct Asked {
    id: u32,
    tool: Tool,
    want: Want,
    token: Token,
}

#[derive(Default)]
struct Model {
    watches: Watches,
    stack: Stack,
    unmounted: bool,
    asked: Vec<Asked>,
    issued: Vec<Token>,
    disabled: HashSet<Tool>,
    exiting: HashSet<u32>,
}

fn satisfies(frame: Activation, want: Want) -> bool {
    frame.code == Code::Interpreted || (want == Want::Exit && frame.reports_exit())
}

impl Model {
    fn apply(&mut self, op: Op) {
        match op {
            Op::Run(run) => {
                self.stack.mount(&mut self.watches);
                self.unmounted = false;
                self.run(run);
            }
            Op::Unmount => {
                self.watches.unmount();
                self.unmounted = true;
            }
            Op::DropFiber => {
                let events = self.watches.exit(0, Reason::FiberDropped);
                self.expect(events, 0, Reason::FiberDropped);
                self.stack.frames.clear();
            }
            Op::Watch(tool, at, want) => {
                self.watch(tool, at.index(self.stack.frames.len() + 1), want);
            }
            Op::Unwatch(_) if self.issued.is_empty() => {}
            Op::Unwatch(which) => {
                let token = *which.get(&self.issued);
                let live = self.asked.iter().position(|asked| asked.token == token);
                let removed = live.map(|index| _ = self.asked.remove(index));
                assert_eq!(self.watches.unwatch(token), removed.ok_or(Error::StaleToken));
            }
            Op::Clear(tool) => {
                self.watches.clear(tool);
                self.asked.retain(|asked| asked.tool != tool);
            }
            Op::Enable(tool, enabled) => {
                self.watches.set_enabled(tool, enabled);
                _ = if enabled { self.disabled.remove(&tool) } else { self.disabled.insert(tool) };
            }
        }
    }

    fn run(&mut self, run: Run) {
        let height = self.stack.frames.len();
        match (run, self.stack.top()) {
            (Run::Call(call), top) => self.stack.push(call, top, &self.watches),
            (_, None) => {}
            (Run::Exit(_) | Run::BeginExit, Some(top)) if self.exiting.contains(&top.id) => {
                self.watches.end_exit(top.depth);
                self.stack.frames.pop();
            }
            (Run::Exit(reason), Some(top)) => {
                let reported = top.reports_exit() && self.watches.is_watched(top.depth);
                let events = if reported { self.watches.exit(top.depth, reason) } else { vec![] };
                self.expect(events, height - 1, reason);
                self.stack.frames.pop();
            }
            (Run::BeginExit, Some(top)) => {
                let events = self.watches.begin_exit(top.depth, Reason::Returned);
                self.expect(events, height - 1, Reason::Returned);
                self.exiting.insert(top.id);
            }
            (Run::Unwind(handler), _) => {
                let handler = handler.index(height);
                let events = self.watches.unwind_to(self.stack.frames[handler].depth);
                self.expect(events, handler + 1, Reason::Unwound);
                self.stack.frames.truncate(handler + 1);
            }
            (Run::Pop, Some(top)) => {
                self.watches.pop_frame(top.depth);
                self.asked.retain(|asked| asked.id != top.id);
                self.stack.frames.pop();
            }
            (Run::Osr(reporting_exit), _) => self.stack.try_osr(reporting_exit, &self.watches),
        }
    }

    fn watch(&mut self, tool: Tool, index: usize, want: Want) {
        let result = self.watches.watch(tool, self.stack.describe(index), want);
        let Some(&frame) = self.stack.frames.get(index) else {
            return assert_eq!(result, Err(Error::NoSuchFrame));
        };
        if frame.code == Code::Native || self.exiting.contains(&frame.id) {
            return assert_eq!(result, Err(Error::OpaqueFrame));
        }
        if self.asked.iter().any(|asked| asked.id == frame.id && asked.tool == tool) {
            return assert_eq!(result, Err(Error::Duplicate));
        }
        let watch = result.unwrap();
        let expected = match (satisfies(frame, want), self.unmounted) {
            (true, _) => Action::Nothing,
            (false, false) => Action::DeoptimizeNow(self.stack.physical(index)),
            (false, true) => Action::DeoptimizeOnMount(self.stack.physical(index)),
        };
        assert_eq!(watch.action, expected);
        assert!(!self.issued.contains(&watch.token));
        self.stack.obey(watch.action);
        self.issued.push(watch.token);
        self.asked.push(Asked { id: frame.id, tool, want, token: watch.token });
    }

    /// Checks the events for the exit of all but the first `kept` frames.
    fn expect(&mut self, events: Vec<Event>, kept: usize, reason: Reason) {
        let mut expected = Vec::new();
        for frame in self.stack.frames[kept..].iter().rev() {
            let told =
                |asked: &&Asked| asked.id == frame.id && !self.disabled.contains(&asked.tool);
            let fired = self.asked.iter().filter(told);
            expected.extend(fired.map(|asked| (asked.tool, asked.token, frame.depth, reason)));
            self.asked.retain(|asked| asked.id != frame.id);
        }
        let events: Vec<_> = events.iter().map(|e| (e.tool, e.token, e.depth, e.reason)).collect();
        assert_eq!(events, expected);
    }

    fn check(&self) {
        let mut pending = BTreeSet::new();
        let mut watermark = 0;
        for (index, &frame) in self.stack.frames.iter().enumerate() {
            let wants = || self.asked.iter().filter(|a| a.id == frame.id).map(|a| a.want);
            assert_eq!(self.watches.may_osr(frame.depth), wants().count() == 0);
            let exit_only = wants().all(|want| want == Want::Exit);
            assert_eq!(self.watches.may_osr_reporting_exit(frame.depth), exit_only);
            if wants().any(|want| !satisfies(frame, want)) {
                pending.insert(self.stack.physical(index));
            }
            if wants().count() > 0 || self.exiting.contains(&frame.id) {
                watermark = frame.depth + 1;
            }
        }
        assert!(self.unmounted || pending.is_empty());
        for Activation { depth, .. } in &self.stack.frames {
            assert_eq!(self.watches.is_deoptimization_pending(*depth), pending.contains(depth));
        }
        assert_eq!(self.watches.clone().mount(), Vec::from_iter(pending.into_iter().rev()));
        assert_eq!(self.watches.watermark(), watermark);
        let mut all = self.watches.clone();
        (0..Tool::LIMIT).filter_map(Tool::new).for_each(|tool| all.set_enabled(tool, true));
        assert_eq!(all.exit(0, Reason::FiberDropped).len(), self.asked.len());
        assert!(!self.watches.is_interpreter_only());
    }
}

proptest! {
    #![proptest_config(crate::config())]

    #[test]
    fn watches_agree_with_a_list_of_activations(ops in prop::collection::vec(op(), 0..200)) {
        let mut model = Model::default();
        for op in ops {
            model.apply(op);
            model.check();
        }
    }
}
