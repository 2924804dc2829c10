//! Steps, watches and watched functions on two threads that pass coroutines between them, against
//! a debugger that sees every location and every exit.

use std::collections::BTreeSet;
use std::mem::take;

use framepop::{Error, Frame, Reason, Runtime, Step, Token, Tool, Want, Watcher};
use proptest::prelude::*;
use proptest::sample::{Index, select};

use crate::machine::{Call, Coroutine, FUNCTIONS, Thread, call, invalidate};
use crate::stack::{Activation, Code};

#[derive(Clone, Debug)]
enum Op {
    Run(Run),
    Unmount,
    Step(Step, Option<Index>, u8),
    Cancel,
    Watch(Tool, Index, Want),
    Unwatch(Index),
    Clear(Tool),
    WatchFunction(Tool, usize, bool),
}

/// What a thread does only while it is mounted.
#[derive(Clone, Debug)]
enum Run {
    Call(Call),
    Reach(u8),
    Return,
    TailCall(Call),
    Remove(Index, Reason),
    Osr(bool),
    Yield(Index),
    Resume(Index, bool),
}

fn op() -> impl Strategy<Value = Op> {
    use Reason::*;
    let tool = || (0..2_usize).prop_map(|index| Tool::new(index).unwrap());
    let (line, index) = (|| 0..2_u8, any::<Index>);
    let run = prop_oneof![
        16 => call().prop_map(Run::Call),
        12 => line().prop_map(Run::Reach),
        9 => Just(Run::Return),
        2 => call().prop_map(Run::TailCall),
        2 => (index(), select(&[Unwound, ForcedReturn, Popped, FiberDropped]))
            .prop_map(|(frame, reason)| Run::Remove(frame, reason)),
        4 => any::<bool>().prop_map(Run::Osr),
        7 => index().prop_map(Run::Yield),
        8 => (index(), any::<bool>()).prop_map(|(which, compiled)| Run::Resume(which, compiled)),
    ];
    let outer = prop::option::weighted(0.2, index());
    prop_oneof![
        120 => run.prop_map(Op::Run),
        12 => Just(Op::Unmount),
        14 => (select(&[Step::In, Step::Over, Step::Out]), outer, line())
            .prop_map(|(step, frame, line)| Op::Step(step, frame, line)),
        2 => Just(Op::Cancel),
        8 => (tool(), index(), select(&[Want::Exit, Want::Locations]))
            .prop_map(|(tool, frame, want)| Op::Watch(tool, frame, want)),
        3 => index().prop_map(Op::Unwatch),
        1 => tool().prop_map(Op::Clear),
        3 => (tool(), 0..FUNCTIONS, prop::bool::weighted(0.4))
            .prop_map(|(tool, function, on)| Op::WatchFunction(tool, function, on)),
    ]
}

/// A step, by its definition.
struct Wanted {
    step: Step,
    began_on: usize,
    /// The activation that it is in, wherever that is.
    home: Option<u32>,
    from: Option<u8>,
    /// The thread of a step in that has no such activation.
    adrift_on: Option<usize>,
    /// The threads on which a step in has seen its frame yield.
    left_on: BTreeSet<usize>,
}

struct Asked {
    id: u32,
    tool: Tool,
    want: Want,
    token: Token,
}

#[derive(Default)]
struct Model {
    threads: [Thread; 2],
    /// The thread that the operation applies to.
    on: usize,
    coroutines: Vec<Coroutine>,
    calls: u32,
    steps: Vec<Wanted>,
    asked: Vec<Asked>,
    issued: Vec<Token>,
    function_watchers: [BTreeSet<Tool>; FUNCTIONS],
}

fn is_visible(frame: &Activation) -> bool {
    !frame.hidden && frame.code != Code::Native
}

impl Wanted {
    fn is_at_home_in(&self, frames: &[Activation]) -> bool {
        frames.iter().any(|frame| Some(frame.id) == self.home)
    }

    fn is_on(&self, on: usize, thread: &Thread) -> bool {
        self.is_at_home_in(&thread.stack.frames)
            || self.adrift_on == Some(on)
            || self.left_on.contains(&on)
    }

    /// Moves to the innermost of the first `count` frames that the step can wait in.
    fn settle(&mut self, on: usize, thread: &Thread, count: usize) {
        let suits = |frame: &&Activation| {
            frame.code != Code::Native
                && (self.step == Step::In || !frame.hidden || thread.calls[&frame.id].is_root)
        };
        let home = thread.stack.frames[..count].iter().rfind(suits).map(|frame| frame.id);
        if home != self.home {
            self.from = None;
            self.step = if self.step == Step::In { Step::In } else { Step::Over };
        }
        self.home = home;
        self.adrift_on = (home.is_none() && self.step == Step::In).then_some(on);
    }
}

impl Model {
    fn new() -> Self {
        let mut model = Self::default();
        model.threads[1].functions = model.threads[0].functions.clone();
        model
    }

    fn thread(&mut self) -> &mut Thread {
        &mut self.threads[self.on]
    }

    fn frames(&self) -> &[Activation] {
        &self.threads[self.on].stack.frames
    }

    fn apply(&mut self, op: Op) {
        let height = self.frames().len();
        match op {
            Op::Run(run) => {
                self.thread().is_unmounted = false;
                framepop::mount(self.thread());
                self.check();
                self.run(run);
            }
            Op::Unmount => {
                self.thread().is_unmounted = true;
                self.thread().tracker.unmount();
            }
            Op::Step(..) | Op::Watch(..) if height == 0 => {}
            Op::Step(step, at, line) => {
                self.step(step, at.map_or(height - 1, |at| at.index(height)), line);
            }
            Op::Cancel => {
                self.thread().tracker.cancel();
                self.end_steps();
            }
            Op::Watch(tool, at, want) => self.watch(tool, *at.get(self.frames()), want),
            Op::Unwatch(_) if self.issued.is_empty() => {}
            Op::Unwatch(which) => {
                let token = *which.get(&self.issued);
                let running = self.threads.iter_mut().map(|it| it.tracker.unwatch(token));
                let waiting = self.coroutines.iter_mut().map(|it| it.suspended.unwatch(token));
                let removed = running.chain(waiting).flatten().count();
                assert_eq!(removed, self.asked.iter().filter(|it| it.token == token).count());
                self.asked.retain(|asked| asked.token != token);
            }
            Op::Clear(tool) => {
                self.threads.iter_mut().for_each(|it| it.tracker.clear(tool));
                self.coroutines.iter_mut().for_each(|it| it.suspended.clear(tool));
                self.asked.retain(|asked| asked.tool != tool);
            }
            Op::WatchFunction(tool, function, true) => {
                self.threads[0].functions.clone()[function].watch(tool, || {
                    assert!(self.function_watchers[function].is_empty());
                    let running = self.threads.iter_mut().map(|it| (&mut it.stack, &it.calls));
                    let waiting = self.coroutines.iter_mut().map(|it| (&mut it.stack, &it.calls));
                    running.chain(waiting).for_each(|it| invalidate(it.0, it.1, function));
                });
                self.function_watchers[function].insert(tool);
            }
            Op::WatchFunction(tool, function, false) => {
                self.threads[0].functions[function].unwatch(tool);
                self.function_watchers[function].remove(&tool);
            }
        }
    }

    fn run(&mut self, run: Run) {
        let (on, height) = (self.on, self.frames().len());
        match (run, self.frames().last().copied()) {
            (Run::Call(call), top) => self.call(call, top),
            (Run::Resume(..), _) if self.coroutines.is_empty() => {}
            (Run::Resume(which, compiled), _) => {
                let coroutine = self.coroutines.remove(which.index(self.coroutines.len()));
                for wanted in &mut self.steps {
                    if wanted.is_at_home_in(&coroutine.stack.frames) {
                        wanted.left_on.remove(&on);
                    }
                }
                self.thread().resume(coroutine, compiled);
            }
            (_, None) => {}
            (Run::Reach(line), Some(top)) => self.reach(top, line),
            (Run::Return, _) => self.exit(height - 1, Reason::Returned),
            (Run::TailCall(call), top) => {
                self.exit(height - 1, Reason::TailCall);
                self.call(call, top);
            }
            (Run::Remove(at, reason), _) => self.exit(at.index(height), reason),
            (Run::Osr(reporting_exit), _) => self.thread().try_osr(reporting_exit),
            (Run::Yield(at), _) => {
                let coroutine = self.thread().suspend(at.index(height));
                for wanted in &mut self.steps {
                    if wanted.step == Step::In && wanted.is_at_home_in(&coroutine.stack.frames) {
                        wanted.left_on.insert(on);
                    }
                }
                self.coroutines.push(coroutine);
            }
        }
    }

    fn call(&mut self, call: Call, from: Option<Activation>) {
        self.calls += 1;
        self.threads[self.on].push(self.calls, call, from);
    }

    fn step(&mut self, step: Step, index: usize, line: u8) {
        let frame = self.frames()[index];
        let result = framepop::step(self.thread(), step, frame.depth, line);
        let (home, from, left_on) = (Some(frame.id), Some(line), BTreeSet::new());
        let mut wanted = Wanted { step, began_on: self.on, home, from, adrift_on: None, left_on };
        wanted.settle(self.on, &self.threads[self.on], index + 1);
        if wanted.home.is_none() && step != Step::In {
            return assert_eq!(result, Err(Error::OpaqueFrame));
        }
        result.unwrap();
        self.end_steps();
        self.steps.push(wanted);
    }

    fn end_steps(&mut self) {
        self.steps
            .retain(|it| it.began_on != self.on && !it.is_on(self.on, &self.threads[self.on]));
    }

    fn watch(&mut self, tool: Tool, frame: Activation, want: Want) {
        let result = framepop::watch(self.thread(), tool, frame.depth, want);
        if frame.code == Code::Native {
            assert_eq!(result, Err(Error::OpaqueFrame));
        } else if self.asked.iter().any(|asked| asked.id == frame.id && asked.tool == tool) {
            assert_eq!(result, Err(Error::Duplicate));
        } else {
            self.issued.push(result.unwrap());
            self.asked.push(Asked { id: frame.id, tool, want, token: result.unwrap() });
        }
    }

    fn reach(&mut self, top: Activation, line: u8) {
        let ends_here = |it: &Wanted| match it.home == Some(top.id) {
            true => it.step != Step::Out && it.from != Some(line),
            false => it.step == Step::In && it.is_on(self.on, &self.threads[self.on]),
        };
        let ends = is_visible(&top) && self.steps.iter().any(ends_here);
        let frame = Frame::interpreted(top.depth).hidden(top.hidden);
        let stopped =
            top.code == Code::Interpreted && self.thread().tracker.should_stop(frame, &line);
        assert_eq!(stopped, ends, "at line {line} of {top:?}");
        if ends {
            self.end_steps();
        }
    }

    /// Removes all but the first `kept` frames.
    fn exit(&mut self, kept: usize, reason: Reason) {
        let (on, leaving) = (self.on, self.frames()[kept..].to_vec());
        let thread = &mut self.threads[on];
        let is_plain = matches!(reason, Reason::Returned | Reason::TailCall);
        let reports = leaving[0].reports_exit() || leaving[0].code == Code::Native;
        if !is_plain || (reports && thread.tracker.is_watched(thread.frames().next().unwrap())) {
            framepop::exit(thread, leaving[0].depth, reason);
        }

        let mut expected = Vec::new();
        for frame in leaving.iter().rev() {
            let is_direct = frame.id == leaving[0].id
                || matches!(reason, Reason::Popped | Reason::FiberDropped);
            let reason = if is_direct { reason } else { Reason::Unwound };
            let asked = self.asked.iter().filter(|asked| asked.id == frame.id);
            let tools = &self.function_watchers[thread.calls[&frame.id].function];
            let watchers = (asked.map(|asked| Watcher::Frame(asked.tool, asked.token)))
                .chain(tools.iter().copied().map(Watcher::Function));
            expected.extend(watchers.map(|watcher| (frame.depth, reason, watcher)));
            self.asked.retain(|asked| asked.id != frame.id);
        }
        let heard = take(&mut thread.heard).into_iter().map(|it| (it.depth, it.reason, it.watcher));
        let (of_steps, of_tools): (Vec<_>, Vec<_>) =
            heard.partition(|it| matches!(it.2, Watcher::Step(_)));
        assert_eq!(of_tools, expected);

        // What a step in has left behind makes events too, at frames that this model does not track.
        let is_exact = self.steps.iter().all(|wanted| !wanted.left_on.contains(&on));
        let mut step_events = 0;
        for wanted in &mut self.steps {
            let home = leaving.iter().find(|frame| Some(frame.id) == wanted.home);
            if let Some(home) = home.filter(|home| is_visible(home)) {
                let event = (home.depth, Watcher::Step(wanted.step));
                assert!(of_steps.iter().any(|it| (it.0, it.2) == event));
                step_events += 1;
            }
            if home.is_some() && reason == Reason::FiberDropped && wanted.step != Step::In {
                wanted.home = None;
            } else if home.is_some() || wanted.adrift_on == Some(on) {
                wanted.settle(on, thread, kept);
            }
            if kept == 0 && reason != Reason::TailCall {
                wanted.adrift_on.take_if(|thread| *thread == on);
                wanted.left_on.remove(&on);
            }
        }
        assert!(!is_exact || of_steps.len() == step_events);
        thread.stack.frames.truncate(kept);
    }

    /// What watches and steps over or out need of an activation.
    fn wants(&self, frame: &Activation) -> Vec<Want> {
        let asked = self.asked.iter().filter(|asked| asked.id == frame.id).map(|asked| asked.want);
        let steps = self.steps.iter().filter(|wanted| wanted.home == Some(frame.id));
        let is_exit_enough = |it: &Wanted| it.step == Step::Out || frame.hidden;
        let steps = steps.map(|it| if is_exit_enough(it) { Want::Exit } else { Want::Locations });
        let function = self.threads[self.on].calls[&frame.id].function;
        let of_function = self.function_watchers[function].first().map(|_| Want::Exit);
        asked.chain(steps).chain(of_function).collect()
    }

    /// Only a step in slows the whole thread. Otherwise, just what is wanted is held back.
    fn check(&mut self) {
        let deoptimized = take(&mut self.thread().deoptimized);
        let thread = &self.threads[self.on];
        let steps = || self.steps.iter().filter(|wanted| wanted.is_on(self.on, thread));
        let steps_in = steps().any(|wanted| wanted.step == Step::In);
        assert_eq!(thread.tracker.is_interpreter_only(), steps_in);
        for coroutine in &self.coroutines {
            let frames = &coroutine.stack.frames;
            let is_awaited = self.steps.iter().any(|wanted| wanted.is_at_home_in(frames))
                || self.asked.iter().any(|asked| frames.iter().any(|it| it.id == asked.id));
            assert_eq!(coroutine.suspended.is_empty(), !is_awaited);
        }
        if steps_in {
            return;
        }
        for frame in self.frames() {
            let wants = self.wants(frame);
            assert_eq!(thread.may_compile(*frame, false), wants.is_empty());
            assert_eq!(thread.may_compile(*frame, true), !wants.contains(&Want::Locations));
        }
        for ids in deoptimized {
            let mut inside = self.frames().iter().filter(|frame| ids.contains(&frame.id));
            assert!(inside.any(|frame| !self.wants(frame).is_empty()), "nobody needed {ids:?}");
        }
    }
}

proptest! {
    #![proptest_config(crate::config())]

    #[test]
    fn steps_and_watches_follow_their_activations_from_thread_to_thread(
        ops in prop::collection::vec((prop::bool::weighted(0.2), op()), 0..500),
    ) {
        let mut model = Model::new();
        for (switches, op) in ops {
            model.on ^= usize::from(switches);
            model.apply(op);
            model.check();
        }
        for on in 0..2 {
            model.on = on;
            model.apply(Op::Cancel);
            model.apply(Op::Clear(Tool::new(on).unwrap()));
        }
        assert!(model.threads.iter().all(|thread| thread.tracker.is_idle()));
    }
}
