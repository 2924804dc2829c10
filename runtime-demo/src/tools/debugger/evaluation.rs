//! Evaluating expressions.
//!
//! An expression is compiled to a method whose parameters are the locals that it names. If it makes
//! calls, it runs on top of its thread's frames, with only that thread released. If not, the clerk
//! runs it, so it works whatever the thread is doing and whoever has the backpatch lock.

use std::sync::Arc;
use std::time::Duration;

use backpatch_lock::LockError;

use super::lobby::{CLERK, Order, State};
use super::stacks::locals_at;
use super::value::Value;
use super::variables::read_local;
use super::{Container, Debugger, Error, FrameId, Refusal, Result, Variable};
use crate::bytecode::{self, Local, Op, Pc, Type};
use crate::engine::{Abandoned, FirstCalls, Runner, Unfinished};
use crate::frontend::Scope;
use crate::runtime::threads::{FiberId, Signal};
use crate::runtime::{Method, Vm};

/// An evaluation forgets a request to give up that came before it began, so it is asked this often.
const REMINDER: Duration = Duration::from_millis(10);

/// An expression, compiled for one instruction of one method.
pub struct Prepared {
    method: Method,
    arguments: Vec<Local>,
    runs_user_code: bool,
}

/// An evaluation for a seated thread to run.
pub struct Job {
    expression: Arc<Prepared>,
    arguments: Vec<Value>,
    first_calls: FirstCalls,
    timeout: Duration,
}

impl Prepared {
    /// Whether it would run any of the program's code, a class's initializer included.
    pub fn makes_calls(&self, vm: &Vm) -> bool {
        let initializes =
            |op: &Op| matches!(*op, Op::InitClass { class } if !vm.initialization.is_done(class));
        self.runs_user_code || self.method.body.code.iter().any(initializes)
    }

    /// Tests a condition that makes no calls, for the top frame of a running thread.
    pub fn test_in_place(&self, runner: &Runner) -> Result<bool> {
        // It is short, and a suspension must not find its frames on the stack.
        let _region = runner.mutator.thread().no_suspend();
        let frame = runner.mutator.stack().top().ok_or(Error::NoSuchFrame)?;
        let arguments: Vec<u64> = self.arguments.iter().map(|it| frame.get(it.reg)).collect();
        // SAFETY: it was compiled for this instruction, at which those variables are live.
        let outcome = unsafe { runner.evaluate(&self.method, &arguments, FirstCalls::Leave) };
        outcome.map(|bits| bits as u32 != 0).map_err(|it| explain(runner.vm, it, Duration::ZERO))
    }
}

impl Job {
    pub fn run(&self, runner: &Runner) -> Result<Value> {
        let method = &self.expression.method;
        let arguments: Vec<u64> = self.arguments.iter().map(Value::bits).collect();
        // SAFETY: the arguments are the values of the variables that it was compiled for, and the
        // result has the type that it returns. There is no safepoint before or after.
        unsafe {
            let outcome = runner.evaluate(method, &arguments, self.first_calls);
            let bits = outcome.map_err(|why| explain(runner.vm, why, self.timeout))?;
            Ok(method.body.returns.map_or(Value::Void, |ty| Value::new(runner.vm, ty, bits)))
        }
    }
}

impl Debugger {
    pub fn set_evaluation_timeout(&mut self, timeout: Duration) {
        self.evaluation_timeout = timeout;
    }

    /// Evaluates `text` in `frame`, or with none, in the main class on the thread that stopped.
    pub fn evaluate(&mut self, frame: Option<FrameId>, text: &str) -> Result<Variable> {
        // A compiled expression has only copies of the locals.
        let assignment = text.split_once('=').filter(|(_, value)| !value.starts_with('='));
        if let Some((frame, (name, value))) = frame.zip(assignment)
            && self.find_local(frame, name.trim())?.is_some()
        {
            return self.set_variable(&Container::Locals(frame), name.trim(), value, None);
        }
        let (value, ty) = self.compute(frame, text, None)?;
        self.inspect(|| Variable::new(self.vm(), text, ty, &value))
    }

    /// The value of `text`, converted to `expected` as by an assignment, and its static type.
    pub(super) fn compute(
        &mut self,
        frame: Option<FrameId>,
        text: &str,
        expected: Option<Type>,
    ) -> Result<(Value, Option<Type>)> {
        self.suspension()?;
        let (method, pc) = match frame {
            Some(id) => self.with_frame(id, |_, it| (Arc::clone(&it.method.body), Some(it.pc)))?,
            None => (Arc::clone(&self.vm().method(self.main_method()).body), None),
        };
        let expression = self.prepare(&method, pc, text, expected)?;
        let ty = expression.method.body.returns;
        Ok((self.run(frame, expression)?, ty))
    }

    /// Compiles `text` for the class of `method`, with the variables that are in scope at `pc`.
    pub(super) fn prepare(
        &mut self,
        method: &bytecode::Method,
        pc: Option<Pc>,
        text: &str,
        expected: Option<Type>,
    ) -> Result<Arc<Prepared>> {
        let locals = pc.map_or(Vec::new(), |pc| locals_at(method, pc));
        let scope = Scope { class: method.class, locals: &locals };
        let it = self.symbols.compile_expression(text, scope, expected)?;
        let method = self.vm().link_expression(it.method, &it.new_classes, &it.new_strings)?;
        Ok(Arc::new(Prepared {
            method,
            arguments: it.arguments,
            runs_user_code: it.runs_user_code,
        }))
    }

    pub(super) fn run_in_top_frame(&self, thread: FiberId, it: Arc<Prepared>) -> Result<Value> {
        self.run(Some(self.top_frame(thread)?), it)
    }

    /// `expression` was prepared for `frame`.
    fn run(&self, frame: Option<FrameId>, expression: Arc<Prepared>) -> Result<Value> {
        let (vm, timeout) = (self.vm(), self.evaluation_timeout);
        let arguments = frame.map_or(Ok(Vec::new()), |id| {
            self.with_frame(id, |_, frame| {
                expression.arguments.iter().map(|local| read_local(vm, frame, local)).collect()
            })
        })?;
        let (thread, first_calls) = if expression.makes_calls(vm) {
            vm.slots.check_evaluation().map_err(|error| lock_refusal(vm, error))?;
            (frame.map_or(self.current, |frame| frame.thread), FirstCalls::Fill)
        } else {
            (CLERK, FirstCalls::Leave)
        };
        let os_thread = self.seat(thread).map_err(Error::Refused)?;
        let job = Job { expression, arguments, first_calls, timeout };
        let abandon = || {
            let mut contexts = vm.threads.contexts().into_iter();
            let own = contexts.find(|context| context.remote().id() == os_thread);
            own.inspect(|context| vm.signal(context, Signal::Abandon));
        };
        let is_busy = |state: &mut State| {
            !state.is_over && state.seats.get(&thread).is_some_and(|seat| seat.answer.is_none())
        };
        self.releasing(os_thread, || {
            let (mut state, mut patience) = (self.lobby.lock(), timeout);
            state.seats.entry(thread).and_modify(|seat| seat.give(Order::Evaluate(job)));
            while self.lobby.changed.wait_while_for(&mut state, is_busy, patience).timed_out() {
                abandon();
                patience = REMINDER;
            }
            let answer = state.seats.get_mut(&thread).and_then(|seat| seat.answer.take());
            answer.unwrap_or(Err(Error::Exited))
        })
    }
}

fn explain(vm: &Vm, why: Unfinished, timeout: Duration) -> Error {
    match why {
        Unfinished::Threw(it) => Error::Threw(vm.describe_exception(it).unwrap_or_default()),
        Unfinished::Abandoned(Abandoned::Signalled) => Error::TimedOut(timeout),
        Unfinished::Abandoned(Abandoned::Lock(error)) => lock_refusal(vm, error),
        Unfinished::Abandoned(Abandoned::Initializing(class)) => {
            Error::Refused(Refusal::Initializing(vm.classes[class].declared.name.clone()))
        }
        Unfinished::Halted => Error::Exited,
    }
}

fn lock_refusal(vm: &Vm, error: LockError) -> Error {
    let holder = vm.world.threads().into_iter().find(|it| error.holder() == it.id().into());
    Error::Refused(Refusal::LockHeld(holder.map_or("a tool".into(), |it| it.name().into())))
}
