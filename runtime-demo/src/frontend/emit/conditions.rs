//! Booleans as branches.

use super::Emitter;
use super::assembler::Label;
use super::expressions::int_value;
use crate::bytecode::{Condition, Kind, Op, Reg};
use crate::frontend::syntax::{BinaryOp, UnaryOp};
use crate::frontend::typed::{Expr, ExprKind, Variables};

impl Emitter<'_> {
    /// Goes to `label` if the condition's value is `when`, and otherwise falls through.
    pub(super) fn branch(&mut self, condition: &Expr, when: bool, label: Label) {
        self.model.charge(1);
        match &*condition.kind {
            ExprKind::Constant(_) if condition.is_always(when) => self.code.jump_quietly(label),
            ExprKind::Constant(_) => {}
            ExprKind::Unary(UnaryOp::Not, operand) => self.branch(operand, !when, label),
            ExprKind::Binary(op @ (BinaryOp::AndAlso | BinaryOp::OrElse), left, right) => {
                let decisive = *op == BinaryOp::OrElse;
                let end = self.code.label();
                self.branch(left, decisive, if when == decisive { label } else { end });
                self.branch(right, when, label);
                self.code.bind(end);
            }
            ExprKind::Conditional { condition, then, otherwise } => {
                self.either(condition, [then, otherwise], |this, arm| {
                    this.branch(arm, when, label)
                });
            }
            ExprKind::Binary(op, left, right) if op.is_comparison() => {
                self.with_temporaries(|this| {
                    let mut branch = this.comparison(*op, left, right, when);
                    *branch.target_mut().expect("a branch") = this.code.target(label);
                    this.code.at(condition.line).push(branch);
                });
            }
            _ => self.with_temporaries(|this| {
                let a = this.operand(condition, Variables::NONE);
                let is = if when { Condition::Ne } else { Condition::Eq };
                let target = this.code.target(label);
                this.code.at(condition.line).push(Op::IfIntImm { is, a, imm: 0, target });
            }),
        }
    }

    /// Evaluates a comparison's operands, and gives the branch on them, without its target.
    fn comparison(&mut self, op: BinaryOp, left: &Expr, right: &Expr, when: bool) -> Op {
        // A constant has no effects, so it can go second, where the short forms want it.
        let is_swapped = matches!(*left.kind, ExprKind::Constant(_) | ExprKind::Null);
        let (left, right) = if is_swapped { (right, left) } else { (left, right) };
        let is = match (op, is_swapped) {
            (BinaryOp::Lt, false) | (BinaryOp::Gt, true) => Condition::Lt,
            (BinaryOp::Le, false) | (BinaryOp::Ge, true) => Condition::Le,
            (BinaryOp::Gt, false) | (BinaryOp::Lt, true) => Condition::Gt,
            (BinaryOp::Ge, false) | (BinaryOp::Le, true) => Condition::Ge,
            (BinaryOp::Eq, _) => Condition::Eq,
            _ => Condition::Ne,
        };
        let is = if when { is } else { is.negated() };
        let (a, target) = (self.operand(left, right.assigns), 0);
        if let Some(imm) = int_value(right) {
            return Op::IfIntImm { is, a, imm, target };
        } else if matches!(*right.kind, ExprKind::Null) {
            return Op::IfNull { null: is == Condition::Eq, a, target };
        }
        let b = self.operand(right, Variables::NONE);
        match left.ty.kind() {
            Kind::Int => Op::IfInt { is, a, b, target },
            Kind::Long => Op::IfLong { is, a, b, target },
            Kind::Double => Op::IfDouble { is, a, b, target },
            Kind::Ref => Op::IfSame { same: is == Condition::Eq, a, b, target },
        }
    }

    /// Emits the first arm for when the condition holds, and the second for when it does not.
    pub(super) fn either(
        &mut self,
        condition: &Expr,
        [then, otherwise]: [&Expr; 2],
        mut emit: impl FnMut(&mut Self, &Expr),
    ) {
        let (skip, end) = (self.code.label(), self.code.label());
        self.branch(condition, false, skip);
        self.code.at(then.line);
        emit(self, then);
        self.code.jump(end);
        self.code.bind(skip);
        self.code.at(otherwise.line);
        emit(self, otherwise);
        self.code.bind(end);
    }

    /// Puts 1 or 0 in `dst`.
    pub(super) fn truth_value(&mut self, condition: &Expr, dst: Reg) {
        let arms = [true, false].map(Expr::boolean);
        self.either(condition, arms.each_ref(), |this, arm| {
            this.code.push(Op::Const { kind: Kind::Int, dst, bits: arm.is_always(true).into() });
        });
    }
}
