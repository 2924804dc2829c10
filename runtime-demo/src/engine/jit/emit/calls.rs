//! Calls: through a slot, devirtualized, or inlined.

use std::rc::Rc;

use cranelift_codegen::cursor::Cursor;
use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::types::{F64, I32, I64};
use cranelift_codegen::ir::{Block, InstBuilder, MemFlagsData, Value};

use super::base_case::BaseCase;
use super::control::Flow;
use super::exits::Exit;
use super::memory::Region;
use super::state::{Cell, Edge};
use super::{Activation, Caller, Emitter, Error, Feature};
use crate::bytecode::{Kind, MethodId, Op, Operand, Storage};
use crate::engine::jit::code::Scope;
use crate::engine::jit::devirtualize::{ALMOST_ALL, Call, Rules, decide};
use crate::engine::jit::oracle::ask;
use crate::engine::jit::{Decision, MethodFacts, Outcome, Question};
use crate::runtime::Phase;

/// A callee this small, in instructions, is no larger than the call, so it is always inlined.
const TRIVIAL: usize = 8;
/// The largest callee that is inlined, and the largest with a loop, where the call matters less.
const SMALL: usize = 60;
const SMALL_WITH_LOOP: usize = 30;
/// The instructions that one compilation may inline.
pub const BUDGET: usize = 500;
const DEEPEST: usize = 8;
/// How many times a method is inlined into itself.
const RECURSION: usize = 2;
/// The most slots that inlining may make a physical frame. The stack's slack allows for this.
const LARGEST_FRAME: usize = 4096;
/// Guards that cover this many percent of calls make the fallback cold.
const NEARLY_ALWAYS: u32 = 90;
/// A site with fewer strikes has no fallback if its guards cover almost all calls. Another class is
/// then left to the interpreter, which sees to it that the code is compiled again.
const FALLBACK_STRIKES: u8 = 3;

impl Emitter<'_> {
    /// Emits a call instruction. Returns whether it can return.
    pub(super) fn call(&mut self, op: Op) -> Result<bool, Error> {
        let (effects, activation) = (op.effects(), self.current.clone());
        let args = effects.args.map_or(&[][..], |args| activation.body().args(args));
        let mut done = Vec::new();
        match op {
            Op::Call { method, .. } => done.extend(self.direct_call(method, args, effects.def)?),
            Op::CallVirtual { method, site, .. } => {
                done = self.virtual_call(method, site, args, effects.def)?;
            }
            Op::InitClass { class } => {
                let Some((initializer, flag)) = self.class(class)?.uninitialized else {
                    return Ok(true);
                };
                let flag = self.address(flag);
                let is_done = self.load_volatile(Storage::Boolean, flag);
                let is_needed = self.cursor.ins().icmp_imm_u(IntCC::Equal, is_done, 0);
                let needed = self.fork_cold(is_needed);
                done.push(self.edge());
                self.resume(needed);
                done.extend(self.direct_call(initializer, &[], None)?);
            }
            _ => unreachable!("{op:?} is not a call"),
        }
        Ok(self.merge(done))
    }

    fn virtual_call(
        &mut self,
        method: MethodId,
        site: u16,
        args: &[Operand],
        result: Option<Operand>,
    ) -> Result<Vec<Edge>, Error> {
        let (caller, receiver) = (self.current.method.id, args[0].reg);
        let declared = self.current.body().receivers[usize::from(site)];
        let known = self.cell(receiver).facts.exact_class;
        let exact_class = known.or(self.class(declared)?.is_final.then_some(declared));
        let profile = ask!(self.oracle, Question::Profile { method: caller, site } => Profile);
        let call = Call { caller, method, declared_class: declared, exact_class };
        let outcome = decide(self.oracle, call, &profile, self.optimize, Rules::CURRENT)?;
        let is_inlined = self.current.caller.is_some();
        let decision = Decision { method: caller, site, is_inlined, exact_class, profile, outcome };
        self.metadata.decisions.push(decision.clone());

        let object = self.non_null(receiver);
        let guesses = match decision.outcome {
            Outcome::Direct(target) => {
                self.tally(site);
                return self.direct_call(target, args, result);
            }
            Outcome::Guarded(guesses) if self.without != Some(Feature::Guards) => guesses,
            Outcome::Guarded(_) | Outcome::Virtual(_) => Vec::new(),
        };
        let is_guessed = |_, class| guesses.iter().any(|guess| guess.class == class);
        let is_assumed =
            decision.profile.share(is_guessed) >= ALMOST_ALL && self.strikes() < FALLBACK_STRIKES;
        let (word, mut done, mut covered) = (self.class_word(object), Vec::new(), 0);
        let mut guesses = guesses.into_iter().peekable();
        while let Some(guess) = guesses.next() {
            let expected = self.class(guess.class)?.word;
            let differs = self.cursor.ins().icmp_imm_u(IntCC::NotEqual, word, i64::from(expected));
            covered += guess.percent;
            let is_rest_rare = match is_assumed {
                true => guesses.peek().is_none_or(|next| next.percent == 0),
                false => covered >= NEARLY_ALWAYS,
            };
            let other = if is_rest_rare { self.fork_cold(differs) } else { self.fork(differs) };
            self.learn(receiver, |facts| facts.exact_class = Some(guess.class));
            self.tally(site);
            done.extend(self.direct_call(guess.target, args, result)?);
            self.resume(other);
        }
        if is_assumed {
            (self.leaving, self.exit) = (Exit::Assumption, None);
            self.exit();
            return Ok(done);
        }
        self.tally(site);
        let question = Question::Method(method);
        let offset = ask!(self.oracle, question => Method).dispatch_offset;
        let row = self.row(word);
        let target = self.load(
            I64,
            Region::Runtime,
            row,
            offset.ok_or(Error::Unanswered(question))? as usize,
        );
        done.push(self.call_through(target, None, args, result));
        Ok(done)
    }

    /// Counts a call that this code is about to make, if a tool wants to know.
    fn tally(&mut self, site: u16) {
        if let Some(counts) = self.current.method.facts.call_counts {
            let place = self.address(counts + 8 * u64::from(site));
            let count = self.load(I64, Region::Runtime, place, 0);
            let count = self.cursor.ins().iadd_imm_u(count, 1);
            self.store(Region::Runtime, count, place, 0);
        }
    }

    /// Returns the edges on which the call has returned.
    fn direct_call(
        &mut self,
        callee: MethodId,
        args: &[Operand],
        result: Option<Operand>,
    ) -> Result<Vec<Edge>, Error> {
        let facts = ask!(self.oracle, Question::Method(callee) => Method);
        let copies = self.chain().filter(|(it, _)| it.method.id == callee).count();
        if copies <= RECURSION && self.should_inline(&facts, facts.body.code.len()) {
            return Ok(self.inline(callee, None, args, result)?.0);
        }
        let mut done = Vec::new();
        let base_case = (copies > 0).then(|| BaseCase::of(callee, &facts.body)).flatten();
        if base_case.is_some_and(|it| self.should_inline(&facts, it.instructions)) {
            let state = self.state.clone();
            let (returns, declined) = self.inline(callee, base_case, args, result)?;
            done = returns;
            let Some(block) = declined else { return Ok(done) };
            // The test has passed no safepoint, so the registers are as they were.
            self.resume(Edge { block, state });
        }
        let slot = self.address(facts.entry_slot);
        let target = self.load(I64, Region::Runtime, slot, 0);
        done.push(self.call_through(target, Some(callee), args, result));
        Ok(done)
    }

    /// Makes the arguments the first registers of the frame above, and kills the caller's dead ones.
    fn pass(&mut self, args: &[Operand]) {
        let cells: Vec<Cell> = args.iter().map(|arg| self.loaded(arg.reg)).collect();
        let live = self.current.method.liveness.during(self.current.body(), self.pc);
        self.state.keep(self.current.offset, &live);
        for (index, cell) in (self.current.end()..).zip(cells) {
            self.state.set(index, Cell { is_stored: false, ..cell });
        }
    }

    /// Calls the code that has been read from a slot.
    fn call_through(
        &mut self,
        target: Value,
        callee: Option<MethodId>,
        args: &[Operand],
        result: Option<Operand>,
    ) -> Edge {
        self.count_call();
        self.pass(args);
        self.store_all();
        self.mark(Phase::Calling, callee, Exit::Check);
        let target = self.checked(target);
        let bits = self.safepoint_call(target);
        self.state.keep(self.current.end(), &[]);
        if let Some(Operand { reg, kind }) = result {
            let value = match kind {
                Kind::Int => self.cursor.ins().ireduce(I32, bits),
                Kind::Double => self.cursor.ins().bitcast(F64, MemFlagsData::new(), bits),
                Kind::Long | Kind::Ref => bits,
            };
            self.set(reg, kind, value);
        }
        self.edge()
    }

    /// What to call in place of `target`. Before its first call, code polls and checks the stacks, so
    /// that recursion does both; code that calls nothing needs neither. If there is anything to do,
    /// the call goes through the interpreter's stub, which does it.
    fn checked(&mut self, target: Value) -> Value {
        // The interpreter has checked an OSR frame.
        if self.is_osr || self.calls_in_loop || self.state.has_checked_stack {
            return target;
        }
        let is_in_loop =
            self.chain().any(|(it, pc)| it.method.loops.iter().any(|it| it.contains(pc)));
        if is_in_loop {
            self.calls_in_loop = true;
            return target;
        }
        let (slow, join) = (self.fork_on_entry_checks(), self.new_block());
        self.cursor.ins().jump(join, &[target.into()]);
        for edge in slow {
            self.cursor.goto_bottom(edge.block);
            let stub = self.address(self.environment.helpers.interpret);
            self.cursor.ins().jump(join, &[stub.into()]);
        }
        self.cursor.goto_bottom(join);
        self.state.has_checked_stack = true;
        self.cursor.func.dfg.append_block_param(join, I64)
    }

    /// Whether to inline `size` of a method's instructions.
    fn should_inline(&self, facts: &MethodFacts, size: usize) -> bool {
        let is_allowed = self.optimize
            && self.current.method.facts.bubble.may_rely_on(facts.bubble)
            && self.chain().count() <= DEEPEST
            // Each return would deoptimize the caller too.
            && !facts.breakpoints.iter().any(|&pc| facts.body.returns_at(pc))
            && self.current.end() + usize::from(facts.body.registers) <= LARGEST_FRAME
            && self.progress.inlined + size <= if size <= TRIVIAL { 2 * BUDGET } else { BUDGET };
        let is_rare = facts.is_cold || self.is_cold(self.block()) || self.leads_to_throw();
        let limit = || match facts.body.code.contains(&Op::Loop {}) {
            _ if is_rare => TRIVIAL,
            true => SMALL_WITH_LOOP,
            false => SMALL,
        };
        is_allowed && size <= limit()
    }

    /// Whether the straight run of code from here ends in a `throw`.
    fn leads_to_throw(&self) -> bool {
        let mut rest = self.current.body().code[self.pc as usize..].iter().take(SMALL);
        let end = rest.find(|op| op.effects().ends || op.effects().branch.is_some());
        matches!(end, Some(Op::Throw { .. }))
    }

    /// Returns the edges on which the callee has returned. If `only` its base case is inlined, the block
    /// comes with them in which it has yet to be called.
    fn inline(
        &mut self,
        callee: MethodId,
        only: Option<BaseCase>,
        args: &[Operand],
        result: Option<Operand>,
    ) -> Result<(Vec<Edge>, Option<Block>), Error> {
        let method = self.analyzed(callee)?;
        self.progress.inlined += only.map_or(method.facts.body.code.len(), |it| it.instructions);
        if let Some(flag) = method.facts.run_flag {
            let (flag, set) = (self.address(flag), self.constant(Kind::Int, 1));
            self.store_as(Storage::Boolean, Region::Runtime, set, flag, 0);
        }
        self.pass(args);
        let caller = Some(self.site(Phase::Calling, Some(callee), Exit::Always));
        let scope = self.metadata.scopes.len();
        self.metadata.scopes.push(Scope { method: callee, caller: Some(self.place()) });
        let inner =
            Activation { method: Rc::clone(&method), offset: self.current.end(), scope, caller };

        let activation = std::mem::replace(&mut self.current, inner);
        self.callers.push(Caller { activation, pc: self.pc, flow: std::mem::take(&mut self.flow) });
        self.flow.cutoff = only.map(|it| it.otherwise);
        self.method_body(0)?;
        let Caller { activation, pc, flow } = self.callers.pop().expect("pushed above");
        let Flow { returns, declined, .. } = std::mem::replace(&mut self.flow, flow);
        (self.current, self.pc, self.leaving, self.exit) = (activation, pc, Exit::Check, None);
        self.locate();

        let deliver = |(mut edge, cell): (Edge, Option<Cell>)| {
            edge.state.keep(self.current.end(), &[]);
            if let Some((result, cell)) = result.zip(cell) {
                edge.state.set(self.current.cell(result.reg), Cell { is_stored: false, ..cell });
            }
            edge
        };
        Ok((returns.into_iter().map(deliver).collect(), declined))
    }
}
