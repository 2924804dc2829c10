//! Does the checks and the loads of a [counted loop](super::counted) once, before its turns.
//!
//! It tries the body's instructions on a copy of the registers. If a check fails, the interpreter
//! takes over at the loop's head, where nothing has happened yet.

use cranelift_codegen::ir::condcodes::{CondCode, IntCC};
use cranelift_codegen::ir::{InstBuilder, Value};
use rustc_hash::{FxHashMap, FxHashSet};

use super::counted::{Counted, Memory, Role};
use super::fill::Fill;
use super::state::{Cell, Place};
use super::{Emitter, Error};
use crate::bytecode::{Kind, Op, Reg};

/// What the rehearsal has settled for an instruction of the body.
#[derive(Clone, Copy)]
pub enum Shortcut {
    Loaded(Cell),
    /// Its array is not null, and its index is in bounds.
    InBounds,
}

/// The values that a counter takes, from one pass through the preheader on.
#[derive(Clone, Copy)]
pub struct Count {
    pub counter: Reg,
    pub condition: IntCC,
    pub is_ascending: bool,
    pub start: Value,
    pub step: Value,
    pub limit: Value,
}

/// An array, and the index that the first turn uses.
type Access = (Value, Value);

impl Emitter<'_> {
    /// Failed checks go to the current exit. Afterwards the counter is known not to overflow.
    pub(super) fn rehearse(&mut self, counted: &Counted) -> Result<Count, Error> {
        let (activation, counter) = (self.current.clone(), counted.counter);
        let (start, kind) = (self.get(counter), self.cell(counter).kind);
        // Made now, so that it stores the registers as they are before the turn.
        self.exit_block();
        let registers = self.state.clone();
        let (mut step, mut limit, mut fixed_step) = (start, start, None);
        let mut loads = FxHashMap::<(Memory, Vec<Value>), Cell>::default();
        let (mut accesses, mut non_null) = (Vec::<Access>::new(), FxHashSet::default());
        let (mut shortcuts, mut fill) = (Vec::new(), None);
        for &(pc, role) in &counted.rehearsal {
            let op = activation.body().code[pc as usize];
            let operand = activation.body().reads(pc).map(|it| it.reg).find(|&it| it != counter);
            non_null.extend(op.dereferenced().map(|object| self.non_null(object)));
            match role {
                Role::Compute => _ = self.arithmetic(op),
                Role::NonNull => {}
                Role::Load { memory, is_kept } => {
                    let operands = activation.body().reads(pc).map(|it| self.get(it.reg)).collect();
                    let (key, dst) = ((memory, operands), op.effects().def.expect("a load").reg);
                    match loads.get(&key) {
                        Some(&cell) => self.define(dst, cell),
                        None => self.object_operation(op)?,
                    }
                    loads.insert(key, self.cell(dst));
                    shortcuts.extend(is_kept.then(|| (pc, Shortcut::Loaded(self.cell(dst)))));
                }
                Role::InBounds => {
                    let (array, index) = op.element().expect("an element");
                    let access = (self.get(array), self.get(index));
                    accesses.extend((!accesses.contains(&access)).then_some(access));
                    shortcuts.push((pc, Shortcut::InBounds));
                    let (array, index) = access;
                    fill = (counted.fill).map(|(storage, src)| Fill {
                        storage,
                        value: self.get(src),
                        array,
                        index,
                    });
                }
                Role::Step => {
                    (step, fixed_step) = self.step(op, kind, operand);
                    self.arithmetic(op);
                }
                Role::Test => {
                    limit = match (op, operand) {
                        (Op::IfIntImm { imm, .. }, _) => self.constant(kind, imm as u64),
                        (_, reg) => self.get(reg.expect("a comparison has two operands")),
                    }
                }
            }
        }

        let (condition, is_ascending) = (counted.condition, counted.is_ascending());
        let count = Count { counter, condition, is_ascending, start, step, limit };
        let is_unit = counted.is_strict() && fixed_step == Some(if is_ascending { 1 } else { -1 });
        if !is_unit || !accesses.is_empty() {
            self.assume(condition, start, limit);
        }
        if !is_unit {
            self.assume_no_overflow(count, kind);
        }
        for (array, first) in accesses {
            let known = loads.get(&(Memory::Length, vec![array])).map(|cell| cell.place);
            let length = match known {
                Some(Place::Value(length)) => length,
                _ => self.length_of(array),
            };
            self.assume(IntCC::UnsignedLessThan, first, length);
            if !(is_unit && is_ascending && (first, length) == (start, limit)) {
                let distance = self.distance(count, counted.is_strict(), fixed_step);
                if is_ascending {
                    let room = self.cursor.ins().isub(length, first);
                    self.assume(IntCC::UnsignedLessThan, distance, room);
                } else {
                    self.assume(IntCC::UnsignedLessThanOrEqual, distance, first);
                }
            }
        }

        self.state = registers;
        let with_facts = |mut cell: Cell| {
            cell.facts.is_non_null |=
                matches!(cell.place, Place::Value(it) if non_null.contains(&it));
            cell
        };
        for (index, cell) in self.state.clone().cells() {
            self.state.set(index, with_facts(cell));
        }
        if let Some(fill) = fill.filter(|_| is_ascending && fixed_step == Some(1)) {
            let all_but_last = self.distance(count, counted.is_strict(), fixed_step);
            self.fill(fill, count, all_but_last);
        }
        self.flow.shortcuts.extend(shortcuts.into_iter().map(|(pc, shortcut)| match shortcut {
            Shortcut::Loaded(cell) => (pc, Shortcut::Loaded(with_facts(cell))),
            Shortcut::InBounds => (pc, shortcut),
        }));
        Ok(count)
    }

    fn assume(&mut self, condition: IntCC, a: Value, b: Value) {
        let fails = self.cursor.ins().icmp(condition.complement(), a, b);
        self.exit_if(fails);
    }

    /// What `op` adds to the counter, and the same again if that is a constant.
    fn step(&mut self, op: Op, kind: Kind, operand: Option<Reg>) -> (Value, Option<i64>) {
        let imm = match (op, operand) {
            (Op::AddIntImm { imm, .. }, _) => imm.into(),
            (Op::AddLongImm { imm, .. }, _) => imm,
            (_, reg) => {
                let value = self.get(reg.expect("a sum has two operands"));
                let subtracts = matches!(op, Op::SubInt { .. } | Op::SubLong { .. });
                return (if subtracts { self.cursor.ins().ineg(value) } else { value }, None);
            }
        };
        (self.constant(kind, imm as u64), Some(imm))
    }

    /// Leaves unless the counter moves towards the limit, and a step past it does not wrap around.
    fn assume_no_overflow(&mut self, Count { is_ascending, step, limit, .. }: Count, kind: Kind) {
        let greatest = if kind == Kind::Int { i32::MAX as u64 } else { i64::MAX as u64 };
        let (extreme, towards) = match is_ascending {
            true => (greatest, IntCC::SignedGreaterThan),
            false => (!greatest, IntCC::SignedLessThan),
        };
        let (zero, extreme) = (self.constant(kind, 0), self.constant(kind, extreme));
        self.assume(towards, step, zero);
        let farthest = self.cursor.ins().isub(extreme, step);
        self.assume(towards.complement(), limit, farthest);
    }

    /// At most how far the last turn's counter is from the first's, unsigned.
    fn distance(&mut self, count: Count, is_strict: bool, fixed_step: Option<i64>) -> Value {
        let Count { is_ascending, start, limit, .. } = count;
        let (low, high) = if is_ascending { (start, limit) } else { (limit, start) };
        let distance = self.cursor.ins().isub(high, low);
        let distance = self.cursor.ins().iadd_imm_s(distance, -i64::from(is_strict));
        let Some(stride @ 2..) = fixed_step.map(i64::unsigned_abs) else { return distance };
        let stride = self.constant(Kind::Int, stride);
        let excess = self.cursor.ins().urem(distance, stride);
        self.cursor.ins().isub(distance, excess)
    }
}
