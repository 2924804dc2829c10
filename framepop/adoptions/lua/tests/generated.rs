//! Every step from every line of random programs, against the trace of a bare line hook.
//!
//! Each function is called once, by the one that it is written in, and each coroutine is run to its
//! end. So the trace and the nesting of the text are enough to say where a step should stop.

use std::collections::HashMap;
use std::iter::successors;
use std::sync::mpsc;

use fastrand::Rng;
use lua_debugger::{Debugger, Step};
use mlua::{HookTriggers, Lua, VmState};

/// A function is named by its first line.
#[derive(Default)]
struct Program {
    lines: Vec<&'static str>,
    callers: HashMap<usize, usize>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
struct Event {
    function: usize,
    line: usize,
}

impl Program {
    fn generate(seed: u64) -> Self {
        let mut program = Self::default();
        program.function(&mut Rng::with_seed(seed), 0, false, ["pcall(function()", "end)"]);
        program.lines.push("x = 1");
        program
    }

    fn function(&mut self, rng: &mut Rng, caller: usize, yields: bool, ends: [&'static str; 2]) {
        self.lines.push(ends[0]);
        let own = self.lines.len();
        self.callers.insert(own, caller);
        let may_call = self.ancestry(own).count() < 5;
        for _ in 0..rng.usize(1..4) {
            match rng.u8(0..7) {
                0 if may_call => self.function(rng, own, yields, [";(function()", "end)()"]),
                1 if may_call => self.function(rng, own, yields, ["pcall(function()", "end)"]),
                2 | 3 if may_call => {
                    self.function(
                        rng,
                        own,
                        true,
                        ["local co = coroutine.create(function()", "end)"],
                    );
                    self.lines.extend(["while coroutine.resume(co) do", "x = 1", "end"]);
                }
                4 | 5 if yields => self.lines.push("coroutine.yield()"),
                _ => self.lines.push("x = 1"),
            }
        }
        match rng.u8(0..4) {
            0 if may_call => self.function(rng, own, yields, ["return (function()", "end)()"]),
            1 => self.lines.push("error('x')"),
            _ => {}
        }
        self.lines.push(ends[1]);
    }

    /// The function and its callers.
    fn ancestry(&self, function: usize) -> impl Iterator<Item = usize> {
        successors(Some(function), |function| self.callers.get(function).copied())
    }

    fn run(&self, lua: &Lua) -> mlua::Result<()> {
        lua.load(self.lines.join("\n")).set_name("=script").exec()
    }

    fn trace(&self) -> Vec<Event> {
        let (lua, (sender, events)) = (Lua::new(), mpsc::channel());
        lua.set_global_hook(HookTriggers::EVERY_LINE, move |_, debug| {
            let (function, line) = (debug.source().line_defined, debug.current_line());
            sender.send(Event { function: function.unwrap(), line: line.unwrap() }).unwrap();
            Ok(VmState::Continue)
        })
        .unwrap();
        self.run(&lua).unwrap();
        events.try_iter().collect()
    }

    /// The index of the event at which a step from the one at `from` ends.
    fn end_of(&self, trace: &[Event], from: usize, step: Step) -> Option<usize> {
        if step == Step::In {
            return (from + 1..trace.len()).find(|&index| trace[index] != trace[from]);
        }
        let mut after = from;
        for (level, function) in self.ancestry(trace[from].function).enumerate() {
            let is_own =
                |&index: &usize| trace[index].function == function && trace[index] != trace[from];
            let next = (after + 1..trace.len()).find(is_own);
            if next.is_some() && (level > 0 || step == Step::Over) {
                return next;
            }
            after =
                trace.iter().rposition(|it| self.ancestry(it.function).any(|f| f == function))?;
        }
        None
    }

    /// Steps in to the event at `from`, takes `step`, and steps in from there to the end.
    fn stops(&self, from: usize, step: Step) -> Vec<Event> {
        let ((sender, stops), mut count) = (mpsc::channel(), 0);
        let debugger = Debugger::attach(&Lua::new(), move |session, _| {
            let function = session.backtrace().next().unwrap().function;
            sender.send(Event { function, line: session.line().unwrap() }).unwrap();
            session.step(if count == from { step } else { Step::In }).unwrap();
            count += 1;
        })
        .unwrap();
        debugger.with_session(|session| session.stop_on_entry());
        debugger.run(|lua| self.run(lua)).unwrap();
        stops.try_iter().collect()
    }
}

#[test]
fn every_step_ends_where_the_trace_says() {
    for seed in 0..30 {
        let program = Program::generate(seed);
        let mut trace = program.trace();
        trace.dedup();
        for from in 0..trace.len() {
            for step in [Step::In, Step::Over, Step::Out] {
                let end = program.end_of(&trace, from, step).unwrap_or(trace.len());
                let wanted = [&trace[..=from], &trace[end..]].concat();
                let text = program.lines.join("\n");
                assert_eq!(
                    program.stops(from, step),
                    wanted,
                    "{step:?} from stop {from} of\n{text}"
                );
            }
        }
    }
}
