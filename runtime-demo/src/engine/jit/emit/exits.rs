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
use super::throws::Handling;
use super::{Emitter, Feature};
use crate::bytecode::{Args, Kind, MethodId, Op, Reg, Storage};
use crate::runtime::threads::{Context, SlotStack};
use crate::runtime::{Phase, SiteIndex, Trailer};

/// Why code leaves for the interpreter.
#[derive(Clone, Copy, PartialEq)]
pub enum Exit {
    /// The instruction throws.
    Check,
    /// The program has done what the JIT assumed that it would not.
    Assumption,
    /// Compiling it again would change nothing.
    Always,
}

#[derive(Clone, Copy)]
pub struct Signatures {
    /// That of an [`Entry`](crate::runtime::Entry), and of most helpers.
    entry: SigRef,
    four_words: SigRef,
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
            four_words: import(&[I64; 4], I64),
            copy: import(&[I64, I64, I64, I64, I64, I32], I64),
            math: import(&[I64, I64, F64, F64], F64),
        }
    }
}

impl Emitter<'_> {
    /// The strikes of the current instruction.
    pub(super) fn strikes(&self) -> u8 {
        self.current.method.facts.strikes_at(self.pc)
    }

    /// A site at the current instruction, from which the code may leave for `why`.
    pub(super) fn site(&mut self, phase: Phase, callee: Option<MethodId>, why: Exit) -> SiteIndex {
        let strikes = Some(self.strikes()).filter(|&strikes| match why {
            Exit::Check => strikes == 0 && !self.environment.is_observed,
            Exit::Assumption => true,
            Exit::Always => false,
        });
        let place = (self.current.method.id, self.pc, phase);
        self.metadata.sites.add(place, self.current.offset, self.current.caller, callee, strikes)
    }

    /// Writes such a site in the frame's trailer.
    pub(super) fn mark(&mut self, phase: Phase, callee: Option<MethodId>, why: Exit) {
        let site = self.site(phase, callee, why);
        let word = self.address(Trailer::word_for(&self.metadata.sites[site]));
        let offset = (self.current.end() * 8).wrapping_add_signed(Trailer::SITE_OFFSET as isize);
        self.store(Region::Slots, word, self.frame, offset);
    }

    /// Makes the slots those of an interpreted frame that is just before this instruction.
    fn spill(&mut self, why: Exit) {
        self.keep_live_before(self.pc);
        self.store_all();
        self.mark(Phase::Before, None, why);
    }

    fn call_with(&mut self, signature: SigRef, target: Value, rest: &[Value]) -> Value {
        let end = self.offset(self.frame, self.current.end() * 8);
        let arguments = [&[self.context(), end], rest].concat();
        let call = self.cursor.ins().call_indirect(signature, target, &arguments);
        self.cursor.func.dfg.first_result(call)
    }

    /// Calls a method or a helper, once the frame is stored. If it throws or the frame is
    /// deoptimized, control does not come back here.
    pub(super) fn safepoint_call(&mut self, target: Value) -> Value {
        let result = self.call_with(self.signatures.entry, target, &[]);
        self.check_watermark(result, Self::unwind_or_leave);
        result
    }

    /// `raised` ends the block that is reached if the watermark is at this frame.
    fn check_watermark(&mut self, result: Value, raised: fn(&mut Self, Value)) {
        self.state.forget_values();
        let watermark = self.context_field(I64, SlotStack::WATERMARK);
        let is_raised =
            self.cursor.ins().icmp(IntCC::UnsignedLessThanOrEqual, self.frame, watermark);
        let (cold, next) = (self.fork_cold(is_raised), self.edge());
        self.resume(cold);
        raised(self, result);
        self.resume(next);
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
        let call = self.cursor.ins().call_indirect(self.signatures.four_words, target, &arguments);
        let result = self.cursor.func.dfg.first_result(call);
        self.cursor.ins().return_(&[result]);
    }

    /// A block for the current instruction, which must not have had an effect yet. It has the
    /// interpreter run it, or if it often throws, has the host make just the exception.
    pub(super) fn exit_block(&mut self) -> Block {
        if let Some(exit) = self.exit {
            return exit;
        }
        let (back, exit) = (self.edge(), self.new_cold_block());
        self.cursor.goto_bottom(exit);
        self.spill(self.leaving);
        let nothing = self.cursor.ins().iconst(I64, 0);
        let is_compiled = self.strikes() > 0 && self.handling() != Handling::LeaveToInterpreter;
        if self.leaving == Exit::Check && is_compiled {
            let helper = self.address(self.environment.helpers.execute);
            self.call_with(self.signatures.entry, helper, &[]);
            self.state.forget_values();
            self.unwind_or_leave(nothing);
        } else {
            self.jump_to_leave(nothing);
        }
        self.resume(back);
        *self.exit.insert(exit)
    }

    /// Ends the current block by leaving.
    pub(super) fn exit(&mut self) {
        let exit = self.exit_block();
        self.cursor.ins().jump(exit, &[]);
    }

    pub(super) fn exit_if(&mut self, condition: Value) {
        if !self.state.known.is_zero(&self.cursor.func.dfg, condition) {
            let exit = self.exit_block();
            self.branch_to(condition, exit);
            self.state.known.learn_zero(condition);
        }
    }

    /// Has the host run this instruction. Its result is then in its slot.
    pub(super) fn execute(&mut self, op: Op) {
        self.count_call();
        self.spill(Exit::Check);
        let helper = self.address(self.environment.helpers.execute);
        self.safepoint_call(helper);
        if let Some(def) = op.effects().def {
            self.state.set(self.current.cell(def.reg), Cell::in_slot(def.kind));
        }
    }

    /// Ends an instruction whose quick paths are `done`. On the `slow` ones, the host runs it.
    pub(super) fn finish_with_slow_path(&mut self, op: Op, mut done: Vec<Edge>, slow: Vec<Edge>) {
        if self.merge(slow) {
            // It is rare and soon over, so it does not count as a call.
            let before = self.progress;
            self.execute(op);
            self.progress = before;
            done.push(self.edge());
        }
        self.merge(done);
    }

    pub(super) fn count_call(&mut self) {
        self.progress.calls += 1;
        self.progress.hot_calls += usize::from(!self.is_cold(self.block()));
    }

    /// Calls a helper that is no safepoint. The site is for the sampler.
    fn call_leaf(&mut self, signature: SigRef, helper: u64, arguments: &[Value]) -> Value {
        self.count_call();
        self.mark(Phase::Before, None, Exit::Always);
        let helper = self.address(helper);
        self.state.known.forget_all();
        self.call_with(signature, helper, arguments)
    }

    pub(super) fn call_math(&mut self, helper: u64, a: Value, b: Value) -> Value {
        self.call_leaf(self.signatures.math, helper, &[a, b])
    }

    /// The arguments of a native and the register of its result, if they are of these kinds. In a
    /// damaged recording they may not be.
    pub(super) fn signature<const N: usize>(
        &mut self,
        op: Op,
        args: Args,
        kinds: [Kind; N],
        returns: Option<Kind>,
    ) -> Option<([Value; N], Reg)> {
        let (activation, def) = (self.current.clone(), op.effects().def);
        let args = activation.body().args(args);
        let fits = args.iter().map(|arg| arg.kind).eq(kinds) && def.map(|it| it.kind) == returns;
        fits.then(|| {
            (std::array::from_fn(|it| self.get(args[it].reg)), def.map_or(Reg(0), |it| it.reg))
        })
    }

    pub(super) fn copy_array(&mut self, op: Op, args: Args) {
        let kinds = [Kind::Ref, Kind::Int, Kind::Ref, Kind::Int, Kind::Int];
        let Some(([from, from_index, to, to_index, count], _)) =
            self.signature(op, args, kinds, None)
        else {
            return self.execute(op);
        };
        let [low, high] = [from_index, to_index].map(|it| self.cursor.ins().uextend(I64, it));
        let high = self.cursor.ins().ishl_imm_u(high, 32);
        let (starts, helper) = (self.cursor.ins().bor(low, high), self.environment.helpers.copy);
        let is_refused = self.call_leaf(self.signatures.copy, helper, &[from, to, starts, count]);
        let slow = self.fork_cold(is_refused);
        self.finish_with_slow_path(op, vec![self.edge()], vec![slow]);
    }

    pub(super) fn same_chars(&mut self, op: Op, args: Args) {
        let Some((arrays, dst)) = self.signature(op, args, [Kind::Ref; 2], Some(Kind::Int)) else {
            return self.execute(op);
        };
        let answer = self.call_leaf(
            self.signatures.four_words,
            self.environment.helpers.same_chars,
            &arrays,
        );
        let is_refused = self.cursor.ins().icmp_imm_u(IntCC::UnsignedGreaterThan, answer, 1);
        let (slow, answer) = (self.fork_cold(is_refused), self.cursor.ins().ireduce(I32, answer));
        self.set(dst, Kind::Int, answer);
        self.finish_with_slow_path(op, vec![self.edge()], vec![slow]);
    }

    pub(super) fn poll_word_address(&mut self) -> Value {
        self.context_field(I64, offset_of!(Context, poll_word))
    }

    /// `suspend-point`'s word, which is nonzero if it asks for a poll.
    pub(super) fn read_poll_word(&mut self, address: Option<Value>) -> Option<Value> {
        (self.without != Some(Feature::Polls)).then(|| {
            let address = address.unwrap_or_else(|| self.poll_word_address());
            self.load_volatile(Storage::Int, address)
        })
    }

    pub(super) fn poll(&mut self) {
        self.spill(Exit::Always);
        let helper = self.address(self.environment.helpers.poll);
        let result = self.call_with(self.signatures.entry, helper, &[]);
        self.check_watermark(result, Self::jump_to_leave);
    }

    /// The edges on which a stack is near its limit, or the poll word is set.
    pub(super) fn fork_on_entry_checks(&mut self) -> Vec<Edge> {
        let slot_limit = self.context_field(I64, SlotStack::LIMIT);
        let is_full = self.cursor.ins().icmp(IntCC::UnsignedGreaterThan, self.frame, slot_limit);
        let mut slow = vec![self.fork_cold(is_full)];
        let native_limit = self.context_field(I64, offset_of!(Context, native_limit));
        let native = self.cursor.ins().get_stack_pointer(I64);
        let is_full = self.cursor.ins().icmp(IntCC::UnsignedLessThan, native, native_limit);
        slow.push(self.fork_cold(is_full));
        slow.extend(self.read_poll_word(None).map(|is_asked| self.fork_cold(is_asked)));
        slow
    }

    /// Emits the entry block, which has the checks for calls that are in loops.
    pub(super) fn prologue(&mut self, body: Block) {
        if !self.calls_in_loop {
            self.cursor.ins().jump(body, &[]);
            return;
        }
        (self.pc, self.state) = (0, self.current.entry_state(0));
        let slow = self.fork_on_entry_checks();
        self.cursor.ins().jump(body, &[]);

        self.merge(slow);
        self.spill(Exit::Always);
        let helper = self.address(self.environment.helpers.enter);
        let has_gone = self.call_with(self.signatures.entry, helper, &[]);
        let gone = self.fork(has_gone);
        self.check_watermark(has_gone, Self::jump_to_leave);
        self.cursor.ins().jump(body, &[]);
        self.resume(gone);
        self.cursor.ins().return_(&[has_gone]);
    }
}
