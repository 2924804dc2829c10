//! Loops of a few turns that are known beforehand, such as one over a cell's neighbours.
//!
//! Each turn is emitted as straight code, in which the counter is a constant. Nothing depends on the
//! count being right: a turn's back edge comes to the head again, and what is left there is a loop.

use super::Emitter;
use super::state::{Cell, Place};
use crate::bytecode::{Kind, Op, Reg};

/// The most turns that are peeled, and the most instructions: of one loop, and of a compilation.
const MOST_TURNS: usize = 8;
const LARGEST: usize = 160;
const BUDGET: usize = 600;

impl Emitter<'_> {
    fn known_int(&self, reg: Reg) -> Option<i32> {
        self.state.known_int(self.current.cell(reg))
    }

    /// Emits `op` if it steps or tests a constant. Returns whether control reaches the next one.
    pub(super) fn fold(&mut self, op: Op) -> Option<bool> {
        let (holds, target) = match op {
            _ if !self.optimize => return None,
            Op::AddIntImm { dst, a, imm } => {
                let sum = self.known_int(a)?.wrapping_add(imm) as u32;
                self.define(dst, Cell::new(Kind::Int, Place::Constant(sum.into())));
                return Some(true);
            }
            Op::IfIntImm { is, a, imm, target } => (is.holds(self.known_int(a)?, imm), target),
            Op::IfInt { is, a, b, target } => {
                (is.holds(self.known_int(a)?, self.known_int(b)?), target)
            }
            _ => return None,
        };
        if holds {
            self.go_to(target);
        }
        Some(!holds)
    }

    /// Whether the turn that starts at this loop head is to be straight code.
    pub(super) fn peels(&mut self) -> bool {
        let (method, head) = (self.current.method.clone(), self.pc);
        let is_copy = self.flow.loops.get(&head).is_some_and(|open| open.is_continuing);
        let span = method.loops.iter().find(|it| it.head == head);
        let Some(&span) = span.filter(|_| self.optimize && !is_copy) else { return false };
        let turn = &method.facts.body.code[head as usize..=span.last as usize];
        let size = self.turns_left(turn).map(|turns| turns * turn.len());
        if size.is_none_or(|size| size > LARGEST || self.progress.peeled + size > BUDGET) {
            return false;
        }
        self.progress.peeled += turn.len();
        self.flow.loops.remove(&head);
        self.flow.shortcuts.retain(|&pc, _| !span.contains(pc));
        true
    }

    /// Counts this one too. `None` if they are many, or not known.
    fn turns_left(&self, turn: &[Op]) -> Option<usize> {
        let [body @ .., Op::AddIntImm { dst, a, imm: step }, test] = turn else { return None };
        let is_written =
            |reg| body.iter().any(|op| op.effects().def.is_some_and(|it| it.reg == reg));
        let (is, counter, limit) = match *test {
            Op::IfIntImm { is, a, imm, .. } => (is, a, imm),
            Op::IfInt { is, a, b, .. } if a != b && !is_written(b) => (is, a, self.known_int(b)?),
            _ => return None,
        };
        let is_counted = [*dst, *a] == [counter; 2] && !is_written(counter);
        let mut value = self.known_int(counter).filter(|_| is_counted)?;
        (1..=MOST_TURNS).find(|_| {
            value = value.wrapping_add(*step);
            !is.holds(value, limit)
        })
    }
}
