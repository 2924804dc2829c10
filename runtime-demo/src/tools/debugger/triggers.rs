//! Deciding, on the thread that has come to a breakpoint, whether it stops there.
//!
//! A condition runs as a part of its thread, while the others go on. So if it needs a monitor, it
//! waits until the holder lets go, as the program would.

use std::fmt;
use std::str::FromStr;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Instant;

use rustc_hash::FxHashMap;

use super::evaluation::Prepared;
use super::lobby::{Lobby, Pace, State};
use super::value::{Ending, show_unquoted};
use super::{BreakpointId, Debugger, Error, Result};
use crate::bytecode::{MethodId, Pc};
use crate::engine::{Manner, Runner};
use crate::runtime::Stream;
use crate::runtime::heap::Kept;
use crate::runtime::threads::{FiberId, Signal};

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Place {
    Before(MethodId, Pc),
    Exit(MethodId),
}

/// A breakpoint, at one of its places.
#[derive(Default)]
pub struct Trigger {
    pub id: BreakpointId,
    pub thread: Option<FiberId>,
    pub condition: Option<Arc<Prepared>>,
    /// Shared by the breakpoint's places.
    pub hits: Arc<AtomicU64>,
    pub hit_test: Option<HitTest>,
    pub message: Option<Vec<Piece>>,
}

pub type Triggers = FxHashMap<Place, Vec<Arc<Trigger>>>;

/// A part of a log message.
pub enum Piece {
    Text(String),
    Value(Arc<Prepared>),
}

/// A call for a condition or a message that is under way.
pub struct Test {
    /// Where the thread's own frames end.
    pub floor: usize,
    /// `None` once it has been told to give up.
    since: Option<Instant>,
}

/// Which hits of a breakpoint count: `5` or `== 5`, `>= 5`, `> 5`, `<= 5`, `< 5` or `% 5`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct HitTest {
    operator: &'static str,
    count: u64,
}

impl HitTest {
    fn passes(self, hits: u64) -> bool {
        match self.operator {
            ">=" => hits >= self.count,
            ">" => hits > self.count,
            "<=" => hits <= self.count,
            "<" => hits < self.count,
            "%" => hits.is_multiple_of(self.count),
            _ => hits == self.count,
        }
    }
}

impl FromStr for HitTest {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let (sign, digits) = text.split_at(text.find(char::is_numeric).unwrap_or(0));
        let sign = if matches!(sign.trim(), "" | "=") { "==" } else { sign.trim() };
        let operator = ["==", ">=", ">", "<=", "<", "%"].into_iter().find(|&it| it == sign);
        let count = digits.trim().parse().ok().filter(|&count| count > 0 || sign.starts_with('>'));
        let (operator, count) = operator.zip(count).ok_or_else(|| Error::HitTest(text.into()))?;
        Ok(Self { operator, count })
    }
}

impl fmt::Display for HitTest {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{} {}", self.operator, self.count)
    }
}

impl Lobby {
    /// The breakpoints that stop the thread at `place`, where its top frame is. A condition that
    /// fails counts as true, and this says why. A safepoint.
    pub(super) fn hits(
        &self,
        runner: &Runner,
        place: Place,
        ending: Option<&Ending>,
    ) -> Vec<(BreakpointId, Option<String>)> {
        let triggers =
            runner.me.thread().run(|me| self.triggers().load(me.proof()).get(&place).cloned());
        let fire = |it: Arc<Trigger>| {
            if it.thread.is_some_and(|thread| thread != runner.me.fiber().id) {
                return None;
            }
            match it.condition.as_ref().map(|condition| self.compute(runner, condition)) {
                Some(Ok(Some(Kept::Boolean(false))) | Err(Error::Exited)) => return None,
                Some(Err(why)) => {
                    return Some((it.id, Some(format!("the condition failed: {why}"))));
                }
                Some(Ok(_)) | None => {}
            }
            let hits = it.hits.fetch_add(1, Relaxed) + 1;
            let counts = it.hit_test.is_none_or(|test| test.passes(hits));
            it.message.as_ref().filter(|_| counts).inspect(|it| self.write(runner, it, ending));
            (counts && it.message.is_none()).then_some((it.id, None))
        };
        triggers.into_iter().flatten().filter_map(fire).collect()
    }

    fn write(&self, runner: &Runner, message: &[Piece], ending: Option<&Ending>) {
        let show = |piece: &Piece| match piece {
            Piece::Text(text) => text.clone(),
            Piece::Value(expression) => match self.compute(runner, expression) {
                Ok(Some(value)) => runner.view(|view| show_unquoted(value.read(view))),
                Ok(None) => "void".into(),
                Err(why) => format!("<{why}>"),
            },
        };
        let mut line: String = message.iter().map(show).collect();
        line.extend(ending.map(|ending| format!(": {}", runner.view(|view| ending.show(view)))));
        runner.me.thread().blocking(|| match &self.log {
            Some(log) => log(&line),
            None => _ = runner.vm.options.console.write(Stream::Out, &format!("{line}\n")),
        });
    }

    /// Evaluates what was prepared for the top frame of the calling thread.
    fn compute(&self, runner: &Runner, expression: &Prepared) -> Result<Option<Kept>> {
        let (vm, me, id) = (runner.vm, runner.me, runner.me.fiber().id);
        let frame = me.stack().top().ok_or(Error::NoSuchFrame)?;
        let arguments = runner.view(|view| expression.arguments(view, frame));
        if !expression.makes_calls(vm) {
            // It is short, and a suspension need not find its frames on the stack.
            let _region = me.thread().no_suspend();
            return expression.run(runner, &arguments, Manner::WithoutCalls, Default::default());
        }
        let mut state = self.lock();
        state.tests.insert(id, Test { floor: frame.end(), since: Some(Instant::now()) });
        let timeout = state.evaluation_timeout;
        drop(state);
        let result = expression.run(runner, &arguments, Manner::AmongOthers, timeout);
        self.lock().tests.remove(&id);
        me.thread().take_interrupts(Signal::Abandon as u32);
        result
    }
}

impl State {
    /// Time in which the program was stopped does not count against a condition.
    pub fn restart_tests(&mut self) {
        let now = Instant::now();
        self.tests.values_mut().flat_map(|test| &mut test.since).for_each(|since| *since = now);
    }
}

impl Debugger {
    /// Abandons the conditions that have run for too long, and returns when the next may have.
    pub(super) fn police_tests(&self, state: &mut State) -> Option<Instant> {
        if self.is_stopped() || self.breakpoints.is_empty() && state.tests.is_empty() {
            return None;
        }
        let (now, timeout) = (Instant::now(), state.evaluation_timeout);
        let alone = state.followed.as_ref().filter(|it| it.pace == Pace::Alone).map(|it| it.thread);
        let mut earliest = now;
        for (&thread, test) in &mut state.tests {
            match test.since.filter(|_| alone.is_none_or(|alone| alone == thread)) {
                Some(since) if now - since >= timeout => {
                    test.since = None;
                    self.carrier(thread).inspect(|it| it.signal(Signal::Abandon));
                }
                since => earliest = earliest.min(since.unwrap_or(now)),
            }
        }
        earliest.checked_add(timeout)
    }
}
