//! Handing control to the host: safepoints, and leaving the code for the interpreter.

use std::mem::offset_of;

use cranelift_codegen::cursor::Cursor;
use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::types::{F64, I32, I64};
use cranelift_codegen::ir::{
    AbiParam, Block, Function, InstBuilder, SigRef, Signature, Type, Value,
};

use super::memory::Region;
use super::state::{Cell, Edge};
use super::{Emitter, Feature};
use crate::bytecode::{Args, MethodId, Op, Storage};
use crate::runtime::threads::{Context, SlotStack};
use crate::runtime::{Phase, SiteIndex, Trailer};

#[derive(Clone, Copy)]
pub struct Signatures {
    /// That of an [`Entry`](crate::runtime::Entry), and of most helpers.
    entry: SigRef,
    leave: SigRef,
    math: SigRef,
    copy: SigRef,
}

impl Signatures {
    pub fn import(function: &mut Function) -> Self {
        let mut import = |parameters: &[Type], result: Type| {
            let mut signature = Signature::new(function.signature.call_conv);
            signature.params.extend(parameters.iter().map(|&ty| AbiParam::new(ty)));
            signature.returns.push(AbiParam::new(result));
            function.import_signature(signature)
        };
        Self {
            entry: import(&[I64; 2], I64),
            leave: import(&[I64; 4], I64),
            copy: import(&[I64, I64, I64, I64, I64, I32], I64),
            math: import(&[I64, I64, F64, F64], F64),
        }
    }
}

impl Emitter<'_> {
    pub(super) fn site(&mut self, phase: Phase, callee: Option<MethodId>) -> SiteIndex {
        let place = (self.current.method.id, self.pc, phase);
        self.metadata.sites.add(place, self.current.offset, self.current.caller, callee)
    }

    /// Writes the current instruction's site in the frame's trailer.
    pub(super) fn mark(&mut self, phase: Phase, callee: Option<MethodId>) {
        let site = self.site(phase, callee);
        let word = self.address(Trailer::word_for(&self.metadata.sites[site]));
        let offset = (self.current.end() * 8).wrapping_add_signed(Trailer::SITE_OFFSET as isize);
        self.store(Region::Slots, word, self.frame, offset);
    }

    /// Makes the slots those of an interpreted frame that is just before this instruction.
    fn spill(&mut self) {
        self.keep_live_before(self.pc);
        self.store_all();
        self.mark(Phase::Before, None);
    }

    fn call_with(&mut self, signature: SigRef, target: Value, rest: &[Value]) -> Value {
        let end = self.offset(self.frame, self.current.end() * 8);
        let arguments = [&[self.context(), end], rest].concat();
        let call = self.cursor.ins().call_indirect(signature, target, &arguments);
        self.cursor.func.dfg.first_result(call)
    }

    /// Calls a method or a helper, once the frame is stored, and leaves if the watermark says so.
    pub(super) fn safepoint_call(&mut self, target: Value) -> Value {
        let result = self.call_with(self.signatures.entry, target, &[]);
        self.check_watermark(result);
        result
    }

    fn check_watermark(&mut self, result: Value) {
        self.state.forget_values();
        let watermark = self.context_field(I64, SlotStack::WATERMARK);
        let must_leave =
            self.cursor.ins().icmp(IntCC::UnsignedLessThanOrEqual, self.frame, watermark);
        let leaving = self.new_cold_block();
        self.branch_to(must_leave, leaving);
        let next = self.block();
        self.cursor.goto_bottom(leaving);
        self.jump_to_leave(result);
        self.cursor.goto_bottom(next);
    }

    fn jump_to_leave(&mut self, result: Value) {
        let end = self.cursor.ins().iconst(I64, self.current.end() as i64 * 8);
        self.cursor.ins().jump(self.leave, &[end.into(), result.into()]);
    }

    /// Emits the one block that every way of leaving goes through.
    pub(super) fn fill_leave(&mut self) {
        self.cursor.func.layout.set_cold(self.leave);
        let [end, result] =
            [(); 2].map(|()| self.cursor.func.dfg.append_block_param(self.leave, I64));
        let helpers = self.environment.helpers;
        let target = self.address(if self.is_osr { helpers.leave_osr } else { helpers.leave });
        let arguments =
            [self.context(), self.cursor.ins().iadd(self.frame, end), self.frame, result];
        let call = self.cursor.ins().call_indirect(self.signatures.leave, target, &arguments);
        let result = self.cursor.func.dfg.first_result(call);
        self.cursor.ins().return_(&[result]);
    }

    /// A block that has the interpreter run this instruction, which must not have had an effect yet.
    pub(super) fn exit_block(&mut self) -> Block {
        if let Some(exit) = self.exit {
            return exit;
        }
        let (back, exit) = (self.edge(), self.new_cold_block());
        self.cursor.goto_bottom(exit);
        self.spill();
        let nothing = self.cursor.ins().iconst(I64, 0);
        self.jump_to_leave(nothing);
        self.resume(back);
        *self.exit.insert(exit)
    }

    pub(super) fn exit_if(&mut self, condition: Value) {
        let exit = self.exit_block();
        self.branch_to(condition, exit);
    }

    /// Has the host run this instruction. Its result is then in its slot.
    pub(super) fn execute(&mut self, op: Op) {
        self.spill();
        let helper = self.address(self.environment.helpers.execute);
        self.safepoint_call(helper);
        if let Some(def) = op.effects().def {
            self.state.set(self.current.cell(def.reg), Cell::in_slot(def.kind));
        }
    }

    /// Ends an instruction whose quick paths are `done`. On the `slow` ones, the host runs it.
    pub(super) fn finish_with_slow_path(&mut self, op: Op, mut done: Vec<Edge>, slow: Vec<Edge>) {
        if self.merge(slow) {
            self.execute(op);
            done.push(self.edge());
        }
        self.merge(done);
    }

    /// Calls a helper that is no safepoint. The site is for the sampler.
    pub(super) fn call_math(&mut self, helper: u64, a: Value, b: Value) -> Value {
        self.mark(Phase::Before, None);
        let helper = self.address(helper);
        self.call_with(self.signatures.math, helper, &[a, b])
    }

    /// `System.arraycopy`, which is no safepoint either.
    pub(super) fn copy_array(&mut self, op: Op, args: Args) {
        let activation = self.current.clone();
        let values: Vec<Value> =
            activation.body().args(args).iter().map(|arg| self.get(arg.reg)).collect();
        let &[from, from_index, to, to_index, count] = &values[..] else {
            return self.execute(op);
        };
        let [low, high] = [from_index, to_index].map(|it| self.cursor.ins().uextend(I64, it));
        let high = self.cursor.ins().ishl_imm_u(high, 32);
        let starts = self.cursor.ins().bor(low, high);
        self.mark(Phase::Before, None);
        let helper = self.address(self.environment.helpers.copy);
        let must_throw = self.call_with(self.signatures.copy, helper, &[from, to, starts, count]);
        self.exit_if(must_throw);
    }

    pub(super) fn poll_word_address(&mut self) -> Value {
        self.context_field(I64, offset_of!(Context, poll_word))
    }

    /// The edge on which `suspend-point`'s word, at `address`, asks for a poll.
    pub(super) fn fork_on_poll(&mut self, address: Value) -> Option<Edge> {
        (self.without != Some(Feature::Polls)).then(|| {
            let word = self.load_volatile(Storage::Int, address);
            self.fork_cold(word)
        })
    }

    pub(super) fn poll(&mut self) {
        self.spill();
        let helper = self.address(self.environment.helpers.poll);
        self.safepoint_call(helper);
    }

    /// Emits the entry block. Code that makes no calls cannot recurse, and polls in its loops, so
    /// it needs no checks here. Nor does OSR code, whose frame has passed the interpreter's.
    pub(super) fn prologue(&mut self, body: Block) {
        if self.makes_calls && !self.is_osr {
            (self.pc, self.state) = (0, self.current.entry_state(0));
            let slot_limit = self.context_field(I64, SlotStack::LIMIT);
            let is_full =
                self.cursor.ins().icmp(IntCC::UnsignedGreaterThan, self.frame, slot_limit);
            let mut slow = vec![self.fork_cold(is_full)];
            let native_limit = self.context_field(I64, offset_of!(Context, native_limit));
            let native = self.cursor.ins().get_stack_pointer(I64);
            let is_full = self.cursor.ins().icmp(IntCC::UnsignedLessThan, native, native_limit);
            slow.push(self.fork_cold(is_full));
            let poll_word = self.poll_word_address();
            slow.extend(self.fork_on_poll(poll_word));
            self.cursor.ins().jump(body, &[]);

            self.merge(slow);
            self.spill();
            let helper = self.address(self.environment.helpers.enter);
            let has_gone = self.call_with(self.signatures.entry, helper, &[]);
            let gone = self.fork(has_gone);
            self.check_watermark(has_gone);
            self.cursor.ins().jump(body, &[]);
            self.resume(gone);
            self.cursor.ins().return_(&[has_gone]);
        } else {
            self.cursor.ins().jump(body, &[]);
        }
    }
}
