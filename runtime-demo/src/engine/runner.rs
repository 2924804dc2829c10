//! Runs one thread's guest code, moving each frame between the interpreter and compiled code.
//!
//! An *activation* is one call of [`Runner::run`]. It owns the frames from its *floor* up, all of
//! them interpreted, and calls between them use no native stack. Compiled code is called natively,
//! and starts another activation if it calls an interpreted method or has to leave its own code.

use std::cell::{Cell, RefCell};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use backpatch_lock::LockError;
use framepop::Reason;

use super::interpreter::{self, Event, LOOP_BUDGET};
use super::unwind::{Fate, Unwind};
use super::{Abandoned, Engine, Resume, Stop, Unfinished, cpu};
use crate::bytecode::{Native, Op, Reg};
use crate::runtime::heap::Ref;
use crate::runtime::threads::{Activity, Context, FiberKind, Mutator, Signal, Stage, Top};
use crate::runtime::{
    DispatchEntry, Entry, Fault, Frame, Method, Mode, Phase, Slot, Stream, Trailer, Vm,
};

pub struct Runner<'a> {
    pub mutator: &'a Mutator,
    pub vm: &'a Vm,
    pub engine: &'a Arc<Engine>,
    pub(super) context: &'a Context,
    /// Why the native frames are returning, while they are.
    pub(super) unwinding: Cell<Option<Unwind>>,
    /// Kept only under an observer.
    pub(super) fate: RefCell<Option<Fate>>,
    /// OSR code has just left early: the end of its frames.
    pub(super) left_osr: Cell<Option<*const Slot>>,
    pub(super) is_evaluating: Cell<bool>,
    first_calls: Cell<FirstCalls>,
    /// Loop turns that the interpreter may take before it thinks of OSR.
    pub(super) loop_budget: Cell<u32>,
}

/// What a call does with a dispatch slot that has never been used.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum FirstCalls {
    /// Fills it, under the backpatch lock.
    Fill,
    /// Leaves it, and so needs no lock.
    Leave,
}

/// What an activation does next, to its top frame.
#[derive(Clone, Copy)]
pub(super) enum Next<'a> {
    /// Interpret it. `reported` says that the observer has seen this instruction already.
    Run { reported: bool },
    /// It has just been pushed, by a call through `unfilled` if there is one.
    Enter { unfilled: Option<&'a DispatchEntry> },
    /// Run its instruction the slow way.
    Execute,
    /// Its instruction is complete, with this result to store, if it is a call.
    Complete(Option<u64>),
    /// It returns this.
    Return(u64),
    /// It has gone, and its caller, which may be below the floor, receives this.
    Returned(u64),
}

pub(super) type Step<'a> = Result<Next<'a>, Unwind>;

const RUN: Next = Next::Run { reported: false };

impl<'a> Runner<'a> {
    /// The thread is cooperative, and has a fiber mounted.
    pub fn with<R>(engine: &Arc<Engine>, mutator: &Mutator, f: impl FnOnce(&Runner) -> R) -> R {
        let runner = Runner {
            mutator,
            vm: mutator.vm(),
            engine,
            context: mutator.context(),
            unwinding: Cell::new(None),
            fate: RefCell::new(None),
            left_osr: Cell::new(None),
            is_evaluating: Cell::new(false),
            first_calls: Cell::new(FirstCalls::Fill),
            loop_budget: Cell::new(LOOP_BUDGET),
        };
        runner.context.executor.store(std::ptr::from_ref(&runner).cast_mut().cast(), Relaxed);
        f(&runner)
    }

    /// Runs the mounted fiber until it ends or unmounts.
    pub(super) fn run_fiber(&self) {
        let (vm, fiber) = (self.vm, Arc::clone(&self.mutator.fiber()));
        let observer = self.engine.options.observer.as_ref();
        let mut outcome = match self.mutator.stack().top().map(Frame::op) {
            Some(Op::Native { native: Native::Yield, .. }) => self.run(0, Ok(Next::Complete(None))),
            Some(_) => self.run(0, Ok(Next::Execute)),
            None => {
                *fiber.stage.lock() = Stage::Body;
                observer.inspect(|observer| observer.thread_started(self, &fiber));
                match self.mutator.thread_argument() {
                    Ok(argument) => self.call(vm.thread_body(&fiber), &[argument.bits()]),
                    Err(fault) => Err(Unwind::Throw(self.mutator.exception(fault))),
                }
            }
        };
        loop {
            let thrown = match outcome {
                Ok(_) => None,
                Err(Unwind::Throw(exception)) => Some(exception),
                Err(Unwind::Unmount { end, wait }) => {
                    self.set_top(end);
                    return self.mutator.unmount(wait);
                }
                Err(Unwind::Halt | Unwind::Abandon(_) | Unwind::Cut(_)) => return,
            };
            if std::mem::replace(&mut *fiber.stage.lock(), Stage::Finishing) == Stage::Finishing {
                thrown.inspect(|&exception| self.report_unreported(exception));
                observer.inspect(|observer| observer.thread_ended(self, &fiber));
                return vm.end_fiber(&fiber);
            }
            fiber.stepper().cancel();
            let is_main = fiber.kind == FiberKind::Main;
            let arguments = [fiber.object().bits(), thrown.map_or(0, Ref::bits), is_main.into()];
            outcome = self.call(vm.thread_epilogue(), &arguments);
        }
    }

    /// The library could not report an uncaught exception, most likely for lack of memory.
    fn report_unreported(&self, exception: Ref) {
        let name = self.vm.thread_name(&self.mutator.fiber());
        let description = self.vm.describe_exception(exception).unwrap_or_default();
        let text = format!("Exception in thread \"{name}\" {description}\n");
        let console = &self.vm.options.console;
        let _ = self.mutator.thread().blocking(|| console.write(Stream::Err, &text));
    }

    /// Calls `method` above the thread's frames, for an observer. It stays on this OS thread, hits
    /// no breakpoint, and never waits for the compiler. [`Signal::Abandon`] ends it.
    ///
    /// # Safety
    ///
    /// `arguments` are values of its parameter types, read since the last safepoint.
    pub unsafe fn evaluate(
        &self,
        method: &Method,
        arguments: &[u64],
        first_calls: FirstCalls,
    ) -> Result<u64, Unfinished> {
        self.first_calls.set(first_calls);
        self.mutator.thread().take_interrupts(Signal::Abandon as u32);
        self.is_evaluating.set(true);
        let outcome = self.mutator.doing(Activity::Running, || self.call(method, arguments));
        self.is_evaluating.set(false);
        self.first_calls.set(FirstCalls::Fill);
        if matches!(outcome, Err(Unwind::Abandon(_))) {
            self.regain_monitors();
        }
        outcome.map_err(|unwind| match unwind {
            Unwind::Throw(exception) => Unfinished::Threw(exception),
            Unwind::Abandon(why) => Unfinished::Abandoned(why),
            Unwind::Halt | Unwind::Unmount { .. } | Unwind::Cut(_) => Unfinished::Halted,
        })
    }

    fn call(&self, method: &Method, arguments: &[u64]) -> Result<u64, Unwind> {
        let floor = self.mutator.stack().slots().len();
        self.push(floor, method);
        for (reg, &bits) in (0..).map(Reg).zip(arguments) {
            // SAFETY: both callers pass values of the parameters' types.
            unsafe { self.top().set(reg, bits) };
        }
        self.run(floor, Ok(Next::Enter { unfilled: None }))
    }

    /// Makes the slots from `depth`, where the stack ends and the arguments are, a frame of `method`.
    pub(super) fn push(&self, depth: usize, method: &Method) {
        let end = self.context.slot(depth + method.span);
        // SAFETY: the stack has slack for a frame beyond any that passed the overflow check.
        let trailer = unsafe { Trailer::ending_at(end) };
        trailer.set_method(method);
        trailer.set_position(method.body.code.as_ptr(), Phase::Before);
        self.set_top(end);
    }

    pub(super) fn set_top(&self, end: *const Slot) {
        // SAFETY: this is the owning thread, and every caller passes the end of a whole frame.
        unsafe { self.context.set_top(Top::Host(end)) };
    }

    #[inline]
    pub(super) fn top(&self) -> Frame<'a> {
        self.mutator.stack().top().expect("the thread has a frame")
    }

    /// Runs until the frame at `floor` returns, or something unwinds it.
    pub(super) fn run(&self, floor: usize, mut step: Step<'a>) -> Result<u64, Unwind> {
        loop {
            step = match step.or_else(|unwind| self.unwind(floor, unwind))? {
                Next::Run { reported } => self.interpret(floor, reported),
                Next::Enter { unfilled } => self.enter(unfilled),
                Next::Execute => self.execute().map(|()| Next::Complete(None)),
                Next::Complete(result) => self.complete(result),
                Next::Return(bits) => {
                    let depth = self.top().depth;
                    self.set_top(self.context.slot(depth));
                    self.report_exit(depth, Reason::Returned);
                    Ok(Next::Returned(bits))
                }
                Next::Returned(bits) if self.mutator.stack().slots().len() == floor => {
                    return Ok(bits);
                }
                Next::Returned(bits) => Ok(Next::Complete(Some(bits))),
            };
        }
    }

    fn interpret(&self, floor: usize, reported: bool) -> Step<'a> {
        match interpreter::run(self, floor, reported) {
            Event::Next(next) => Ok(next),
            Event::Call(code) => self.call_compiled(code, self.mutator.stack().slots().len()),
            Event::Loop => self.turn_loop(),
            Event::Fault(fault) => Err(self.raise(fault)),
            Event::Throw(exception) => Err(self.throw(exception)),
            Event::Location { breakpoint, step_ended } => {
                self.observe(Stop::Location { breakpoint, step_ended })?;
                Ok(Next::Run { reported: true })
            }
        }
    }

    /// All that a call may need beyond pushing the frame.
    fn enter(&self, unfilled: Option<&DispatchEntry>) -> Step<'a> {
        let frame = self.top();
        if self.overflows(frame.depth) {
            return Err(self.overflow(frame.depth));
        }
        let Some(id) = frame.method.id else { return Ok(RUN) };
        if let Some(entry) = unfilled.filter(|_| self.first_calls.get() == FirstCalls::Fill) {
            let thread = self.mutator.thread();
            loop {
                let held = match self.is_evaluating.get() {
                    true => self.vm.lock_slots_for_evaluation(thread),
                    false => Ok(self.vm.lock_slots(thread)),
                };
                match held {
                    Ok(mut slots) => break slots.fill(entry, id),
                    Err(LockError::Timeout(_)) => self.poll()?,
                    Err(error) => return Err(Unwind::Abandon(Abandoned::Lock(error))),
                }
            }
        }
        self.count_call(id);
        self.poll()?;
        let code = frame.method.entry.load();
        let is_refused = || {
            let fiber = self.mutator.fiber();
            fiber.is_watched() && !fiber.stepper().watches().may_osr(frame.depth)
        };
        if std::ptr::fn_addr_eq(code, self.vm.stubs.interpret) || is_refused() {
            return Ok(RUN);
        }
        self.call_compiled(code, frame.depth)
    }

    /// Whether a frame at `depth` would overflow either stack.
    pub(super) fn overflows(&self, depth: usize) -> bool {
        let start = self.context.slot(depth);
        let native = std::ptr::from_ref(&start).addr();
        start.addr() > self.context.slot_limit || native < self.context.native_limit.load(Relaxed)
    }

    /// Drops the top frame, which is at `depth` and has not begun, and throws in its caller.
    pub(super) fn overflow(&self, depth: usize) -> Unwind {
        self.set_top(self.context.slot(depth));
        self.raise(Fault::StackOverflow)
    }

    /// Runs machine code whose frame starts at `depth`. Afterwards that is where the stack ends.
    fn call_native_code(&self, code: Entry, depth: usize) -> u64 {
        let start = self.context.slot(depth);
        // SAFETY: the frames below are whole, the code's arguments or live registers are in place,
        // and there has been no safepoint since `code` was read, so it has not been freed.
        let bits = unsafe {
            self.context.set_top(Top::Compiled(start));
            cpu::call(code, self.context, start)
        };
        self.set_top(start);
        bits
    }

    fn call_compiled(&self, code: Entry, depth: usize) -> Step<'a> {
        let bits = self.call_native_code(code, depth);
        self.take_unwinding().map(|()| Next::Returned(bits))
    }

    fn complete(&self, result: Option<u64>) -> Step<'a> {
        let frame = self.top();
        // SAFETY: the callee returned this kind, and the instruction is then complete.
        unsafe {
            if let Some((def, bits)) = frame.op().effects().def.zip(result) {
                frame.set(def.reg, bits);
            }
            frame.move_to(frame.pc + 1);
        }
        match frame.mode {
            Mode::Resumable => self.try_osr(true).unwrap_or(Ok(RUN)),
            Mode::Interpreted | Mode::Compiled(_) => Ok(RUN),
        }
    }

    /// The top frame is at a loop's head, and has used up its budget or must poll.
    fn turn_loop(&self) -> Step<'a> {
        self.poll()?;
        let frame = self.top();
        self.loop_budget.set(LOOP_BUDGET);
        // Compiled code would come straight back to report this breakpoint again.
        let entered =
            if frame.method.has_breakpoint(frame.pc) { None } else { self.try_osr(false) };
        entered.unwrap_or(Ok(Next::Complete(None)))
    }

    /// Moves the top frame into compiled code, if there is some and `framepop` allows it.
    fn try_osr(&self, is_resuming: bool) -> Option<Step<'a>> {
        let (frame, fiber) = (self.top(), self.mutator.fiber());
        // OSR code returns to this activation, which reports the exit.
        if fiber.is_watched() && !fiber.stepper().watches().may_osr_reporting_exit(frame.depth) {
            self.vm.stats.osr_refusals.add(1);
            return None;
        }
        drop(fiber);
        let code = self.osr_entry(frame, is_resuming)?;
        self.vm.stats.osr_entries.add(1);
        let bits = self.call_native_code(code, frame.depth);
        Some(match self.left_osr.take() {
            None => {
                self.report_exit(frame.depth, Reason::Returned);
                Ok(Next::Returned(bits))
            }
            Some(end) => {
                let step = self.take_over(frame.depth, end, bits);
                self.context.finish_deoptimization(frame.depth);
                step
            }
        })
    }

    /// Compiled code has left the frames from depth `physical` to `end` to the interpreter. `bits`
    /// is what its last call returned.
    pub(super) fn take_over(&self, physical: usize, end: *const Slot, bits: u64) -> Step<'a> {
        let unwinding = self.unwinding.take();
        if let Some(unwind) = unwinding.filter(|unwind| unwind.leaves_frames()) {
            return Err(unwind);
        }
        self.set_top(end);
        self.vm.stats.deoptimizations.add(self.mutator.deoptimize(physical).into());
        self.context.acknowledge_deoptimization(physical);
        self.context.reset_watermark();
        // If this frame is in a hot loop, it should go back as soon as it has made some progress.
        self.loop_budget.set(2);
        match (unwinding, self.top().phase) {
            (Some(unwind), _) => Err(unwind),
            (None, Phase::Before) => Ok(RUN),
            (None, Phase::Calling) => Ok(Next::Complete(Some(bits))),
        }
    }

    /// A safepoint.
    pub(super) fn poll(&self) -> Result<(), Unwind> {
        let thread = self.mutator.thread();
        let signals = self.mutator.doing(Activity::Polling, || thread.poll());
        self.check_signals(signals)?;
        if Signal::Attention.is_in(signals) && !self.is_evaluating.get() {
            thread.take_interrupts(Signal::Attention as u32);
            self.observe(Stop::Attention)?;
        }
        Ok(())
    }

    pub(super) fn check_signals(&self, signals: u32) -> Result<(), Unwind> {
        if Signal::Halt.is_in(signals) {
            return Err(Unwind::Halt);
        }
        let abandon = Signal::Abandon.is_in(signals)
            && self.mutator.thread().take_interrupts(Signal::Abandon as u32) != 0;
        if abandon && self.is_evaluating.get() {
            return Err(Unwind::Abandon(Abandoned::Signalled));
        }
        Ok(())
    }

    pub(super) fn observe(&self, stop: Stop) -> Result<(), Unwind> {
        let observer = self.engine.options.observer.as_ref().filter(|_| !self.is_evaluating.get());
        match observer.map_or(Resume::Continue, |observer| observer.stopped(self, stop)) {
            _ if self.mutator.is_halting() => Err(Unwind::Halt),
            Resume::Continue => Ok(()),
            cut => Err(Unwind::Cut(cut)),
        }
    }
}
