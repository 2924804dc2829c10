//! Emits `if (test) sum += x` with no branch: it adds either `x` or zero.
//!
//! The next sum then waits only for an addition, and a test that is hard to foresee costs nothing more.

use cranelift_codegen::ir::InstBuilder;

use super::counted::{is_safe_arithmetic, steps};
use super::{Emitter, Error};
use crate::bytecode::{Op, Operand, Pc};

/// The instructions that may work out `x`.
const MOST_TERMS: usize = 2;

impl Emitter<'_> {
    /// If `op` is a test of integers that skips only such a sum: the sum's register, and where both ways meet.
    pub(super) fn skipped_sum(&self, op: Op) -> Option<(Operand, Pc)> {
        let (Op::IfInt { target, .. } | Op::IfIntImm { target, .. } | Op::IfLong { target, .. }) =
            op
        else {
            return None;
        };
        let (method, skipped) = (&self.current.method, self.pc + 1..target);
        let body = &*method.facts.body;
        let (&last, terms) =
            body.code.get(skipped.start as usize..target as usize)?.split_last()?;
        let sum = last.effects().def.filter(|def| steps(last, def.reg))?;
        let mut exits = method.facts.breakpoints.iter().chain(&self.flow.cutoff);
        if !self.optimize || terms.len() > MOST_TERMS || exits.any(|pc| skipped.contains(pc)) {
            return None;
        }
        let live = method.liveness.before(body, target);
        let is_kept = |def: Operand| live.iter().any(|it| it.reg == def.reg);
        let is_harmless =
            |&op: &Op| is_safe_arithmetic(op) && !op.effects().def.is_some_and(is_kept);
        (live.contains(&sum) && terms.iter().all(is_harmless)).then_some((sum, target))
    }

    /// Emits the test `op` and all that it skips, and goes to `target`.
    pub(super) fn conditional_sum(
        &mut self,
        op: Op,
        sum: Operand,
        target: Pc,
    ) -> Result<(), Error> {
        let (is, a, b, _) = self.comparison(op).expect("it tests integers");
        let (test, skips, before) = (self.pc, self.cursor.ins().icmp(is, a, b), self.get(sum.reg));
        for pc in test + 1..target {
            self.pc = pc;
            self.locate();
            self.instruction()?;
        }
        self.pc = test;
        let (after, zero) = (self.get(sum.reg), self.constant(sum.kind, 0));
        let addend = self.cursor.ins().isub(after, before);
        let addend = self.cursor.ins().select(skips, zero, addend);
        let result = self.cursor.ins().iadd(before, addend);
        self.set(sum.reg, sum.kind, result);
        self.progress.conditional_sums += 1;
        self.go_to(target);
        Ok(())
    }
}
