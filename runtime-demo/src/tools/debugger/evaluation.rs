//! Evaluating expressions.
//!
//! An expression is compiled to a method whose parameters are the locals that it names. If it makes
//! calls, it is sent to its own thread, which runs it on top of its frames and is then held again.
//! If not, the clerk runs it, so it works whatever the thread is doing and whoever has the backpatch
//! lock.

use std::sync::Arc;
use std::time::Duration;

use backpatch_lock::LockError;

use super::lobby::CLERK;
use super::stacks::locals_at;
use super::{Container, Debugger, Error, FrameId, LABEL, Refusal, Result, Variable};
use crate::bytecode::{self, Local, Op, Pc, Type};
use crate::engine::{Manner, Runner, Unfinished};
use crate::frontend::Scope;
use crate::runtime::heap::{Kept, View};
use crate::runtime::threads::Signal;
use crate::runtime::{Frame, Method, Vm};
use crate::tools::threads::Surveyor;

/// An expression, compiled for one instruction of one method.
pub struct Prepared {
    method: Method,
    arguments: Vec<Local>,
    runs_user_code: bool,
}

impl Prepared {
    /// Whether it would run any of the program's code, a class's initializer included.
    pub fn makes_calls(&self, vm: &Vm) -> bool {
        let initializes =
            |op: &Op| matches!(*op, Op::InitClass { class } if !vm.initialization.is_done(class));
        self.runs_user_code || self.method.body.code.iter().any(initializes)
    }

    fn has_effects(&self, vm: &Vm) -> bool {
        let stores = |op: &Op| {
            use Op::*;
            matches!(op, PutStatic { .. } | PutVolatile { .. } | PutElementChecked { .. })
                || matches!(op, PutField8 { .. } | PutField16 { .. })
                || matches!(op, PutField32 { .. } | PutField64 { .. })
                || matches!(op, PutElement8 { .. } | PutElement16 { .. })
                || matches!(op, PutElement32 { .. } | PutElement64 { .. })
        };
        self.makes_calls(vm) || self.method.body.code.iter().any(stores)
    }

    /// The values of the variables that it names, in the frame that it is for.
    pub fn arguments(&self, view: View, frame: Frame) -> Vec<Kept> {
        self.arguments.iter().map(|local| frame.variable(view, local).keep()).collect()
    }

    /// `timeout` is only for the error, should it be told to give up.
    pub fn run(
        &self,
        runner: &Runner,
        arguments: &[Kept],
        manner: Manner,
        timeout: Duration,
    ) -> Result<Option<Kept>> {
        let outcome = runner.evaluate(&self.method, arguments, manner);
        outcome.map_err(|why| runner.view(|view| explain(view, why, timeout)))
    }
}

impl Debugger {
    pub fn set_evaluation_timeout(&mut self, timeout: Duration) {
        self.lobby.lock().evaluation_timeout = timeout;
    }

    /// Evaluates `text` in `frame`, or with none, in the main class on the thread that stopped.
    pub fn evaluate(&mut self, frame: Option<FrameId>, text: &str) -> Result<Variable> {
        // A compiled expression has only copies of the locals.
        if let Some((frame, name, value)) = self.assignment_to_local(frame, text)? {
            return self.set_variable(&Container::Locals(frame), name, value, None);
        }
        let expression = self.prepare_for(frame, text, None)?;
        self.describe(frame, text, expression)
    }

    /// The same, unless that could change the program: by a call, an assignment or an initializer.
    pub fn peek(&mut self, frame: Option<FrameId>, text: &str) -> Result<Variable> {
        if self.assignment_to_local(frame, text)?.is_some() {
            return Err(Error::SideEffects);
        }
        let expression = self.prepare_for(frame, text, None)?;
        if expression.has_effects(self.vm()) {
            return Err(Error::SideEffects);
        }
        self.describe(frame, text, expression)
    }

    fn describe(&self, frame: Option<FrameId>, text: &str, it: Arc<Prepared>) -> Result<Variable> {
        let (ty, value) = (it.method.body.returns, self.run(frame, it)?);
        self.inspect(|view| Variable::new(view, text, ty, value.map(|value| value.read(view))))
    }

    fn assignment_to_local<'t>(
        &self,
        frame: Option<FrameId>,
        text: &'t str,
    ) -> Result<Option<(FrameId, &'t str, &'t str)>> {
        let assignment = text.split_once('=').filter(|(_, value)| !value.starts_with('='));
        let Some((frame, (name, value))) = frame.zip(assignment) else { return Ok(None) };
        Ok(self.find_local(frame, name.trim())?.map(|_| (frame, name.trim(), value)))
    }

    /// The value of `text`, converted to `ty` as by an assignment.
    pub(super) fn compute_as(
        &mut self,
        frame: Option<FrameId>,
        text: &str,
        ty: Type,
    ) -> Result<Kept> {
        let expression = self.prepare_for(frame, text, Some(ty))?;
        Ok(self.run(frame, expression)?.expect("it was compiled to have that type"))
    }

    fn prepare_for(
        &mut self,
        frame: Option<FrameId>,
        text: &str,
        expected: Option<Type>,
    ) -> Result<Arc<Prepared>> {
        self.suspension()?;
        let (method, pc) = match frame {
            Some(id) => self.with_frame(id, |_, it| (Arc::clone(&it.method.body), Some(it.pc)))?,
            None => (Arc::clone(&self.vm().method(self.main_method()).body), None),
        };
        self.prepare(&method, pc, text, expected)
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
        // SAFETY: it has just been checked, and an evaluation keeps it until its frame has gone.
        let method =
            unsafe { self.vm().link_expression(it.method, &it.new_classes, &it.new_strings) }?;
        Ok(Arc::new(Prepared {
            method,
            arguments: it.arguments,
            runs_user_code: it.runs_user_code,
        }))
    }

    /// `expression` was prepared for `frame`.
    fn run(&self, frame: Option<FrameId>, expression: Arc<Prepared>) -> Result<Option<Kept>> {
        let (vm, suspension) = (self.vm(), self.suspension()?);
        let arguments = frame.map_or(Ok(Vec::new()), |id| {
            self.with_frame(id, |held, it| expression.arguments(held.view, it))
        })?;
        let (thread, carrier, manner) = match frame.map_or(self.current, |frame| frame.thread) {
            _ if !expression.makes_calls(vm) => (CLERK, self.clerk, Manner::WithoutCalls),
            _ if !self.is_stopped() => return Err(Error::NotStopped),
            thread => {
                vm.slots.check_evaluation().map_err(|error| lock_refusal(vm, error))?;
                (thread, self.readiness(thread).map_err(Error::Refused)?, Manner::Alone)
            }
        };
        let state = self.lobby.lock();
        let (seat, timeout) = (state.seats.get(&thread).cloned(), state.evaluation_timeout);
        drop(state);
        let request = || {
            let request = vm.world.request().label(LABEL).lifting(suspension);
            seat.iter().fold(request, |request, hold| request.lifting(hold))
        };
        let timed = request().timeout(timeout).interrupt_on_timeout(Signal::Abandon as u32);
        let answer = timed.run_on(carrier, move |thread| {
            Runner::at_poll(thread, |runner| expression.run(runner, &arguments, manner, timeout))
        });
        match answer {
            Ok(answer) => answer.unwrap_or(Err(Error::Refused(Refusal::InRuntime))),
            Err(suspend_point::Error::Timeout { .. }) => Err(Error::TimedOut(timeout)),
            Err(suspend_point::Error::StillRunning(_)) => {
                // A second call waits for the first to give up.
                _ = request().run_on(carrier, |_| ());
                Err(Error::TimedOut(timeout))
            }
            Err(suspend_point::Error::NoSuchThread(_)) => Err(Error::Exited),
            Err(_) => Err(Error::Refused(Refusal::InRuntime)),
        }
    }
}

fn explain(view: View, why: Unfinished, timeout: Duration) -> Error {
    match why {
        Unfinished::Threw(it) => {
            Error::Threw(it.read(view).describe_exception().unwrap_or_default())
        }
        Unfinished::Signalled => Error::TimedOut(timeout),
        Unfinished::Lock(error) => lock_refusal(view.vm(), error),
        Unfinished::Monitor(object) => {
            let (surveyor, object) = (Surveyor::new(view), object.read(view));
            let held = |holder| Refusal::MonitorHeld { monitor: surveyor.monitor(object), holder };
            Error::Refused(surveyor.holder(object).map_or(Refusal::Blocked, held))
        }
        Unfinished::Initializing(class) => {
            Error::Refused(Refusal::Initializing(view.vm().classes[class].declared.name.clone()))
        }
        Unfinished::Halted => Error::Exited,
    }
}

fn lock_refusal(vm: &Vm, error: LockError) -> Error {
    let holder = vm.world.threads().into_iter().find(|it| error.holder() == it.id().into());
    Error::Refused(Refusal::LockHeld(holder.map_or("a tool".into(), |it| it.name().into())))
}
