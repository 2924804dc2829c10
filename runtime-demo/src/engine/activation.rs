//! Moves each frame between the interpreter and compiled code.
//!
//! An *activation* is one call of [`Runner::run`]. It owns the frames from its *floor* up, all of
//! them interpreted, and calls between them use no native stack. Compiled code is called natively,
//! and starts another activation if it calls an interpreted method or has to leave its own code.
//!
//! Each `unsafe` function here is one step of an activation. It asks that the top frame be that
//! activation's, in the state which the step names, and that any bits be a value of the type that
//! the code will read, from since the last safepoint. It promises the same of the step that it returns.

use super::interpreter::{self, Event, LOOP_BUDGET};
use super::unwind::Unwind;
use super::{Runner, Stop, cpu};
use crate::runtime::{DispatchEntry, Entry, Fault, Mode, Phase, Site, Slot};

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
    /// Runs until the frame at `floor` returns, or something unwinds it.
    pub(super) unsafe fn run(&self, floor: usize, mut step: Step<'a>) -> Result<u64, Unwind> {
        loop {
            // SAFETY: each step is the caller's or the last one's result.
            step = unsafe {
                match step.or_else(|unwind| self.unwind(floor, unwind))? {
                    Next::Run { reported } => self.interpret(floor, reported),
                    Next::Enter { unfilled } => self.enter(unfilled),
                    Next::Execute => self.execute().map(|()| Next::Complete(None)),
                    Next::Complete(result) => self.complete(result),
                    Next::Return(bits) => {
                        let frame = self.top();
                        let bits = self.report_return(frame, bits);
                        self.slots.end_at(self.slots.slot(frame.depth));
                        Ok(Next::Returned(bits))
                    }
                    Next::Returned(bits) if self.slots.depth() == floor => return Ok(bits),
                    Next::Returned(bits) => Ok(Next::Complete(Some(bits))),
                }
            };
        }
    }

    unsafe fn interpret(&self, floor: usize, reported: bool) -> Step<'a> {
        // SAFETY: the caller's promise, and then the event says where the top frame is.
        unsafe {
            match interpreter::run(self, floor, reported) {
                Event::Next(next) => Ok(next),
                // Compiled code may come back here before it has checked anything.
                Event::Call(_) if self.overflows(self.slots.depth()) => {
                    Err(self.raise(Fault::StackOverflow))
                }
                Event::Call(code) => self.call_compiled(code, self.slots.depth()),
                Event::Loop => self.turn_loop(),
                Event::Fault(fault) => Err(self.raise(fault)),
                Event::Throw(exception) => Err(self.throw(exception)),
                Event::Location { breakpoint, step_ended } => {
                    self.observe(Stop::Location { breakpoint, step_ended })?;
                    Ok(Next::Run { reported: true })
                }
            }
        }
    }

    /// All that a call may need beyond pushing the frame.
    unsafe fn enter(&self, unfilled: Option<&DispatchEntry>) -> Step<'a> {
        let frame = self.top();
        if self.overflows(frame.depth) {
            // SAFETY: the caller's promise.
            return Err(unsafe { self.overflow(frame.depth) });
        }
        let Some(id) = frame.method.id else { return Ok(RUN) };
        // SAFETY: the call came through that entry.
        unfilled.map_or(Ok(()), |entry| unsafe { self.fill(entry, id) })?;
        self.count_call(id);
        self.poll()?;
        let code = frame.method.entry.load();
        let is_refused = || {
            let fiber = self.me.fiber();
            fiber.is_watched() && !fiber.tracker().may_run(framepop::Frame::compiled(frame.depth))
        };
        if std::ptr::fn_addr_eq(code, self.vm.stubs.interpret) || is_refused() {
            return Ok(RUN);
        }
        // SAFETY: it is the code of the top frame, which has only its arguments.
        unsafe { self.call_compiled(code, frame.depth) }
    }

    /// Whether a frame at `depth` would overflow either stack.
    pub(super) fn overflows(&self, depth: usize) -> bool {
        let start = self.slots.slot(depth);
        let native = std::ptr::from_ref(&start).addr();
        self.slots.overflows(start) || native < self.context.native_limit.load()
    }

    /// Drops the top frame, which is at `depth` and has not begun, and throws in its caller.
    pub(super) unsafe fn overflow(&self, depth: usize) -> Unwind {
        // SAFETY: the caller's promise.
        unsafe { self.slots.end_at(self.slots.slot(depth)) };
        self.raise(Fault::StackOverflow)
    }

    /// Runs machine code, read since the last safepoint, whose arguments or live registers start
    /// at `depth`. Afterwards that is where the stack ends.
    unsafe fn call_native_code(&self, code: Entry, depth: usize) -> u64 {
        // SAFETY: the caller's promise. Only a stop frees code.
        unsafe { self.slots.lend(depth, |start| cpu::call(code, self.context, start)) }
    }

    unsafe fn call_compiled(&self, code: Entry, depth: usize) -> Step<'a> {
        // SAFETY: the caller's promise. The frames below are this activation's to unwind.
        unsafe {
            let bits = self.call_native_code(code, depth);
            self.take_unwinding().map(|()| Next::Returned(bits))
        }
    }

    unsafe fn complete(&self, result: Option<u64>) -> Step<'a> {
        let frame = self.top();
        // SAFETY: the callee returned this kind, and the frame is then before its next instruction.
        unsafe {
            if let Some((def, bits)) = frame.op().effects().def.zip(result) {
                frame.set(def.reg, bits);
            }
            frame.move_to(frame.pc + 1);
            match frame.mode {
                Mode::Resumable => self.try_osr(true).unwrap_or(Ok(RUN)),
                Mode::Interpreted | Mode::Compiled(_) => Ok(RUN),
            }
        }
    }

    /// The top frame is at a loop's head, and has used up its budget or must poll.
    unsafe fn turn_loop(&self) -> Step<'a> {
        self.poll()?;
        let frame = self.top();
        self.loop_budget.set(LOOP_BUDGET);
        // Compiled code would come straight back to report this breakpoint again.
        let may_enter = !frame.method.has_breakpoint(frame.pc);
        // SAFETY: the caller's promise.
        may_enter
            .then(|| unsafe { self.try_osr(false) })
            .flatten()
            .unwrap_or(Ok(Next::Complete(None)))
    }

    /// Moves the top frame, which is before its instruction, into compiled code, if there is some and
    /// `framepop` allows it.
    unsafe fn try_osr(&self, is_resuming: bool) -> Option<Step<'a>> {
        let (frame, fiber) = (self.top(), self.me.fiber());
        // OSR code returns to this activation, which reports the exit.
        let compiled = framepop::Frame::compiled(frame.depth).reporting_exit(true);
        if fiber.is_watched() && !fiber.tracker().may_run(compiled) {
            self.vm.stats.osr_refusals.add(1);
            return None;
        }
        drop(fiber);
        let code = self.osr_entry(frame, is_resuming)?;
        self.vm.stats.osr_entries.add(1);
        // SAFETY: the code starts at the frame's instruction, and says where it left, if it did.
        Some(unsafe {
            let bits = self.call_native_code(code, frame.depth);
            match self.left_osr.take() {
                None => {
                    self.take_unwinding().map(|()| Next::Returned(self.report_return(frame, bits)))
                }
                Some(end) => self.take_over(frame.depth, end, bits, |step| step),
            }
        })
    }

    /// Compiled code has left the frames from depth `physical` to `end` to the interpreter, and
    /// `bits` is what its last call returned. Gives `go_on` their next step.
    pub(super) unsafe fn take_over<R>(
        &self,
        physical: usize,
        end: *const Slot,
        bits: u64,
        go_on: impl FnOnce(Step<'a>) -> Result<R, Unwind>,
    ) -> Result<R, Unwind> {
        let unwinding = self.deferred();
        if let Some(unwind) = unwinding.filter(|unwind| unwind.leaves_frames()) {
            return Err(unwind);
        }
        // If this frame is in a hot loop, it should go back as soon as it has made some progress.
        self.loop_budget.set(2);
        let interpret = |site: Option<&Site>| {
            if matches!(unwinding, None | Some(Unwind::Throw(_))) {
                site.inspect(|site| self.count_exit(site));
            }
            go_on(match (unwinding, self.top().phase) {
                (Some(unwind), _) => Err(unwind),
                (None, Phase::Before) => Ok(RUN),
                (None, Phase::Calling) => Ok(Next::Complete(Some(bits))),
            })
        };
        // SAFETY: the caller's promise.
        unsafe { self.slots.take_over(physical, end, interpret) }
    }
}
