//! Exceptions.
//!
//! An exception goes straight to a handler of the frames that this code runs. If there is none, it
//! is left in the thread's stack and the code returns, with the watermark raised for its caller to
//! see. Handlers are compiled only for instructions that have been seen to need them. The interpreter
//! does the rest, and under an observer all of it.

use cranelift_codegen::cursor::Cursor;
use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::types::I64;
use cranelift_codegen::ir::{Block, InstBuilder, Value};

use super::memory::Region;
use super::state::{Cell, Place};
use super::{Activation, Emitter, Error};
use crate::bytecode::{Handler, Kind, Pc, Reg};
use crate::runtime::threads::SlotStack;

/// What the code does with an exception that arises at the current instruction.
#[derive(Clone, Copy, PartialEq)]
pub enum Handling {
    LeaveToInterpreter,
    /// No handler covers it.
    PassOn,
    Dispatch,
}

impl Activation {
    fn handlers_at(&self, pc: Pc) -> impl Iterator<Item = &Handler> {
        self.body().handlers.iter().filter(move |handler| handler.range.contains(&pc))
    }
}

impl Emitter<'_> {
    /// Each frame that the code is running here, with its instruction. The innermost is first.
    pub(super) fn chain(&self) -> impl Iterator<Item = (&Activation, Pc)> {
        let callers = self.callers.iter().rev().map(|caller| (&caller.activation, caller.pc));
        [(&self.current, self.pc)].into_iter().chain(callers)
    }

    pub(super) fn handling(&self) -> Handling {
        let mut covered =
            self.chain().filter(|(it, pc)| it.handlers_at(*pc).next().is_some()).peekable();
        if self.environment.is_observed {
            Handling::LeaveToInterpreter
        } else if covered.peek().is_none() {
            Handling::PassOn
        } else if self.strikes() > 0 || covered.any(|(it, pc)| it.method.facts.strikes_at(pc) > 0) {
            Handling::Dispatch
        } else {
            Handling::LeaveToInterpreter
        }
    }

    /// Asks about the classes that the current instruction's handlers catch, if it needs them.
    /// Returns how many handlers it needs.
    pub(super) fn prepare_handlers(&mut self) -> Result<usize, Error> {
        if self.handling() != Handling::Dispatch {
            return Ok(0);
        }
        let handlers = self.chain().flat_map(|(activation, pc)| activation.handlers_at(pc));
        let caught: Vec<_> = handlers.map(|handler| handler.class).collect();
        caught.iter().flatten().try_for_each(|&class| self.class(class).map(drop))?;
        Ok(caught.len())
    }

    pub(super) fn throw(&mut self, exception: Reg) {
        if self.handling() == Handling::LeaveToInterpreter {
            return self.exit();
        }
        let exception = self.non_null(exception);
        self.dispatch(exception);
    }

    /// Ends a block in which a callee has returned `result`, and the watermark is at this frame.
    pub(super) fn unwind_or_leave(&mut self, result: Value) {
        let end = self.cursor.ins().iconst(I64, self.current.end() as i64 * 8);
        let arguments = [end.into(), result.into()];
        match self.handling() {
            Handling::LeaveToInterpreter => _ = self.cursor.ins().jump(self.leave, &arguments),
            Handling::PassOn => _ = self.cursor.ins().jump(self.pass_on, &arguments),
            Handling::Dispatch => {
                let (exception, mark) = self.leave_unless_thrown(end, result);
                let (context, none) = (self.context(), self.cursor.ins().iconst(I64, 0));
                self.store(Region::Runtime, none, context, SlotStack::THROWN);
                self.store(Region::Runtime, mark, context, SlotStack::WATERMARK);
                self.dispatch(exception);
            }
        }
    }

    /// Goes on only if there is an exception and this frame has not been deoptimized. Returns that
    /// exception, and what the watermark was before it.
    fn leave_unless_thrown(&mut self, end: Value, result: Value) -> (Value, Value) {
        let exception = self.context_field(I64, SlotStack::THROWN);
        let mark = self.context_field(I64, SlotStack::DEOPTIMIZED_MARK);
        let is_compiled = self.cursor.ins().icmp(IntCC::UnsignedGreaterThan, self.frame, mark);
        for condition in [exception, is_compiled] {
            let next = self.new_block();
            self.cursor.ins().brif(condition, next, &[], self.leave, &[end.into(), result.into()]);
            self.cursor.goto_bottom(next);
        }
        (exception, mark)
    }

    /// Emits the one block that serves every call with no handler. It takes what `leave` takes.
    pub(super) fn fill_pass_on(&mut self, block: Block) {
        self.cursor.func.layout.set_cold(block);
        let [end, result] = [(); 2].map(|()| self.cursor.func.dfg.append_block_param(block, I64));
        self.cursor.goto_bottom(block);
        self.leave_unless_thrown(end, result);
        self.cursor.ins().return_(&[result]);
    }

    /// Ends the current block by throwing `exception`, which is not null.
    fn dispatch(&mut self, exception: Value) {
        let chain: Vec<_> = self.chain().map(|(activation, pc)| (activation.clone(), pc)).collect();
        // The exception may be an overflow of the stack.
        self.state.has_checked_stack = false;
        for (outwards, (activation, pc)) in chain.iter().enumerate() {
            for handler in activation.handlers_at(*pc) {
                let uncaught = handler.class.map(|class| {
                    let (range, word) =
                        (self.classes[&class].subclasses.clone(), self.class_word(exception));
                    let is_other = self.is_outside(word, range);
                    self.fork(is_other)
                });
                let (mut edge, mut cell) =
                    (self.edge(), Cell::new(Kind::Ref, Place::Value(exception)));
                cell.facts.is_non_null = true;
                edge.state.set(activation.cell(handler.exception), cell);
                let flow = match outwards {
                    0 => &mut self.flow,
                    _ => &mut self.callers[chain.len() - 1 - outwards].flow,
                };
                flow.pending.entry(handler.target).or_default().push(edge);
                let Some(uncaught) = uncaught else { return };
                self.resume(uncaught);
            }
        }
        let (context, everything) = (self.context(), self.cursor.ins().iconst(I64, -1));
        self.store(Region::Runtime, exception, context, SlotStack::THROWN);
        self.store(Region::Runtime, everything, context, SlotStack::WATERMARK);
        self.cursor.ins().return_(&[exception]);
    }
}
