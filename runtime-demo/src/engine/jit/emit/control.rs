//! Branches, and the order in which a method's instructions are emitted.
//!
//! Instructions are emitted in order, so every edge into one is known by the time it is reached,
//! back edges aside. OSR code starts in the middle of loops. It finishes the turn of each and then
//! emits the loop whole, so that every loop still has one entry.

use std::collections::BTreeMap;

use cranelift_codegen::ir::condcodes::{CondCode, FloatCC, IntCC};
use cranelift_codegen::ir::types::I64;
use cranelift_codegen::ir::{Block, InstBuilder, JumpTableData, MemFlagsData, Value};
use rustc_hash::FxHashMap;

use super::loops::OpenLoop;
use super::rehearsal::Shortcut;
use super::state::{Cell, Edge};
use super::{Emitter, Error};
use crate::bytecode::{Condition, Kind, Loop, Op, Pc, Reg};

/// The control flow of one activation.
#[derive(Default)]
pub struct Flow {
    /// Edges to instructions that have not been emitted yet.
    pub pending: BTreeMap<Pc, Vec<Edge>>,
    pub loops: FxHashMap<Pc, OpenLoop>,
    pub shortcuts: FxHashMap<Pc, Shortcut>,
    /// For an inlined method, the edges out of it, each with its result.
    pub returns: Vec<(Edge, Option<Cell>)>,
    /// For an inlined [base case](super::base_case): where the other cases go on, and the open block
    /// that has come there.
    pub cutoff: Option<Pc>,
    pub declined: Option<Block>,
}

impl Flow {
    /// Where emission goes on, having reached `pc`.
    fn next(&self, pc: Pc, loops: &[Loop]) -> Option<Pc> {
        let ahead = self.pending.range(pc..).next().map(|(&ahead, _)| ahead);
        let Some((&head, _)) = self.pending.range(..pc).next_back() else { return ahead };
        let is_inside = |&ahead: &Pc| loops.iter().any(|it| it.head == head && it.contains(ahead));
        ahead.filter(is_inside).or(Some(head))
    }
}

impl Emitter<'_> {
    /// Emits the current activation from `start`.
    pub(super) fn method_body(&mut self, start: Pc) -> Result<(), Error> {
        let method = self.current.method.clone();
        let entry = self.edge();
        self.flow.pending.insert(start, vec![entry]);
        self.pc = start;
        while let Some(pc) = self.flow.next(self.pc, &method.loops) {
            let mut edges = self.flow.pending.remove(&pc).unwrap_or_default();
            let live = method.liveness.before(&method.facts.body, pc);
            edges.iter_mut().for_each(|edge| edge.state.keep(self.current.offset, &live));
            self.pc = pc;
            let edges = self.take_decided(edges)?;
            if !self.merge(edges) {
                continue;
            }
            loop {
                self.locate();
                let goes_on = self.instruction()?;
                self.pc += 1;
                if !goes_on {
                    break;
                }
                if self.flow.pending.range(..=self.pc).next().is_some() {
                    let edge = self.edge();
                    self.flow.pending.entry(self.pc).or_default().push(edge);
                    break;
                }
            }
        }
        Ok(())
    }

    /// If the current instruction tests a register, each edge on which that is a constant goes straight
    /// to the outcome, as after `boolean found = a && b`. Returns the other edges.
    fn take_decided(&mut self, edges: Vec<Edge>) -> Result<Vec<Edge>, Error> {
        let Op::IfIntImm { a, target, .. } = self.current.body().code[self.pc as usize] else {
            return Ok(edges);
        };
        if !self.optimize || edges.len() < 2 || target <= self.pc {
            return Ok(edges);
        }
        let cell = self.current.cell(a);
        let (decided, others): (Vec<_>, _) =
            edges.into_iter().partition(|edge| edge.state.known_int(cell).is_some());
        for edge in decided {
            self.resume(edge);
            self.locate();
            if self.instruction()? {
                self.go_to(self.pc + 1);
            }
        }
        Ok(others)
    }

    /// The condition, the operands and the target of `op`, if it compares two integers or references.
    pub(super) fn comparison(&mut self, op: Op) -> Option<(IntCC, Value, Value, Pc)> {
        Some(match op {
            Op::IfInt { is, a, b, target } | Op::IfLong { is, a, b, target } => {
                (integer_condition(is), self.get(a), self.get(b), target)
            }
            Op::IfIntImm { is, a, imm, target } => {
                (integer_condition(is), self.get(a), self.constant(Kind::Int, imm as u64), target)
            }
            Op::IfSame { same, a, b, target } => (equality(same), self.get(a), self.get(b), target),
            _ => return None,
        })
    }

    /// Emits `op` if it is a branch or a return.
    pub(super) fn branch(&mut self, op: Op) -> bool {
        let (is, a, b, target) = match op {
            Op::IfDouble { is, a, b, target } => {
                let (a, b) = (self.get(a), self.get(b));
                // AArch64 has no "unordered or less" branch, so those test the opposite.
                let (ordered, is_negated) = float_condition(is);
                let holds = self.cursor.ins().fcmp(ordered, a, b);
                let edge = self.fork(holds);
                if is_negated {
                    self.go_to(target);
                    self.resume(edge);
                } else {
                    self.take(edge, target, None);
                }
                return true;
            }
            Op::IfNull { null, a, target } => {
                let condition = match (self.cell(a).facts.is_non_null, self.get(a)) {
                    (true, _) => self.constant(Kind::Int, (!null).into()),
                    (false, value) => self.cursor.ins().icmp_imm_u(equality(null), value, 0),
                };
                let taken = self.fork(condition);
                self.take(taken, target, (!null).then_some(a));
                self.learn(a, |facts| facts.is_non_null |= null);
                return true;
            }
            _ => match self.comparison(op) {
                Some(comparison) => comparison,
                None => return self.transfer(op),
            },
        };
        let holds = self.cursor.ins().icmp(is, a, b);
        if target <= self.pc {
            let fails = self.cursor.ins().icmp(is.complement(), a, b);
            self.branch_back(target, holds, fails);
        } else {
            let taken = self.fork(holds);
            self.take(taken, target, None);
        }
        true
    }

    /// Sends `edge`, on which `non_null` is not null, to `target`.
    fn take(&mut self, edge: Edge, target: Pc, non_null: Option<Reg>) {
        let stay = self.edge();
        self.resume(edge);
        non_null.inspect(|&reg| self.learn(reg, |facts| facts.is_non_null = true));
        self.go_to(target);
        self.resume(stay);
    }

    fn transfer(&mut self, op: Op) -> bool {
        match op {
            Op::Loop {} => {}
            Op::Jump { target } => self.go_to(target),
            Op::Switch { a, table } => self.switch(a, table),
            Op::Return { a, .. } if self.current.caller.is_some() => {
                let result = self.loaded(a);
                self.flow.returns.push((self.edge(), Some(result)));
            }
            Op::ReturnVoid {} if self.current.caller.is_some() => {
                self.flow.returns.push((self.edge(), None))
            }
            Op::Return { kind, a } => {
                let value = self.get(a);
                let bits = match kind {
                    Kind::Int => self.cursor.ins().uextend(I64, value),
                    Kind::Double => self.cursor.ins().bitcast(I64, MemFlagsData::new(), value),
                    Kind::Long | Kind::Ref => value,
                };
                self.cursor.ins().return_(&[bits]);
            }
            Op::ReturnVoid {} => {
                let nothing = self.cursor.ins().iconst(I64, 0);
                self.cursor.ins().return_(&[nothing]);
            }
            _ => return false,
        }
        true
    }

    fn switch(&mut self, key: Reg, table: u32) {
        let (method, key) = (self.current.method.clone(), self.get(key));
        let table = &method.facts.body.switches[table as usize];
        let mut blocks = BTreeMap::new();
        for target in method.facts.body.targets(self.pc) {
            blocks.entry(target).or_insert_with(|| self.new_block());
        }
        let cases: Vec<_> =
            table.cases.iter().map(|&(key, target)| (key, blocks[&target])).collect();
        self.search(key, &cases, blocks[&table.default]);
        let state = self.state.clone();
        for (target, block) in blocks {
            self.resume(Edge { block, state: state.clone() });
            self.go_to(target);
        }
    }

    /// A jump table where the keys are dense, and a binary search elsewhere.
    fn search(&mut self, key: Value, cases: &[(i32, Block)], default: Block) {
        let (Some(&(first, _)), Some(&(last, _))) = (cases.first(), cases.last()) else {
            self.cursor.ins().jump(default, &[]);
            return;
        };
        let width = last.abs_diff(first) as usize + 1;
        if cases.len() <= 3 {
            for &(case, block) in cases {
                let case = self.constant(Kind::Int, case as u64);
                let matches = self.cursor.ins().icmp(IntCC::Equal, key, case);
                self.branch_to(matches, block);
            }
            self.cursor.ins().jump(default, &[]);
        } else if width <= cases.len() * 4 {
            let mut blocks = vec![default; width];
            cases.iter().for_each(|&(case, block)| blocks[case.abs_diff(first) as usize] = block);
            let dfg = &mut self.cursor.func.dfg;
            let calls: Vec<_> =
                blocks.into_iter().map(|block| dfg.block_call(block, &[])).collect();
            let table = JumpTableData::new(dfg.block_call(default, &[]), &calls);
            let table = self.cursor.func.create_jump_table(table);
            let first = self.constant(Kind::Int, first as u64);
            let index = self.cursor.ins().isub(key, first);
            self.cursor.ins().br_table(index, table);
        } else {
            let (low, high) = cases.split_at(cases.len() / 2);
            let pivot = self.constant(Kind::Int, high[0].0 as u64);
            let is_high = self.cursor.ins().icmp(IntCC::SignedGreaterThanOrEqual, key, pivot);
            let upper = self.fork(is_high);
            self.search(key, low, default);
            self.resume(upper);
            self.search(key, high, default);
        }
    }
}

pub fn integer_condition(condition: Condition) -> IntCC {
    match condition {
        Condition::Eq => IntCC::Equal,
        Condition::Ne => IntCC::NotEqual,
        Condition::Lt | Condition::NotGe => IntCC::SignedLessThan,
        Condition::Le | Condition::NotGt => IntCC::SignedLessThanOrEqual,
        Condition::Gt | Condition::NotLe => IntCC::SignedGreaterThan,
        Condition::Ge | Condition::NotLt => IntCC::SignedGreaterThanOrEqual,
    }
}

/// An ordered comparison, and whether `condition` is its negation.
fn float_condition(condition: Condition) -> (FloatCC, bool) {
    match condition {
        Condition::Eq => (FloatCC::Equal, false),
        Condition::Lt => (FloatCC::LessThan, false),
        Condition::Le => (FloatCC::LessThanOrEqual, false),
        Condition::Gt => (FloatCC::GreaterThan, false),
        Condition::Ge => (FloatCC::GreaterThanOrEqual, false),
        _ => (float_condition(condition.negated()).0, true),
    }
}

fn equality(is_equal: bool) -> IntCC {
    if is_equal { IntCC::Equal } else { IntCC::NotEqual }
}
