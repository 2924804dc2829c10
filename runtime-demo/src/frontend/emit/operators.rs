//! Arithmetic and conversions.

use super::Emitter;
use super::expressions::int_value;
use crate::bytecode::{Kind, Op, Reg, Type};
use crate::frontend::constant::Constant;
use crate::frontend::syntax::BinaryOp::{
    self, Add, And, Div, Mul, Or, Rem, Shl, Shr, Sub, Ushr, Xor,
};
use crate::frontend::syntax::UnaryOp;
use crate::frontend::typed::{Expr, Variables};

impl Emitter<'_> {
    /// Evaluates the operand, and gives the instruction that finishes the job.
    pub(super) fn unary(&mut self, op: UnaryOp, operand: &Expr, dst: Reg) -> Op {
        let a = self.operand(operand, Variables::NONE);
        match (op, operand.ty.kind()) {
            (UnaryOp::Not, _) => Op::XorIntImm { dst, a, imm: 1 },
            (UnaryOp::Complement, Kind::Int) => Op::XorIntImm { dst, a, imm: -1 },
            (UnaryOp::Complement, _) => {
                let b = self.temporary();
                self.code.push(Op::Const { kind: Kind::Long, dst: b, bits: u64::MAX });
                Op::XorLong { dst, a, b }
            }
            (_, Kind::Int) => Op::NegInt { dst, a },
            (_, Kind::Long) => Op::NegLong { dst, a },
            _ => Op::NegDouble { dst, a },
        }
    }

    /// Evaluates the operands, and gives the instruction that finishes the job.
    pub(super) fn arithmetic(&mut self, op: BinaryOp, left: &Expr, right: &Expr, dst: Reg) -> Op {
        let is_swapped = left.value().is_some() && matches!(op, Add | Mul | And | Or | Xor);
        let (left, right) = if is_swapped { (right, left) } else { (left, right) };
        let kind = left.ty.kind();
        let a = self.operand(left, right.assigns);
        if let Some(short) = with_immediate(op, kind, dst, a, right) {
            return short;
        }
        let b = self.operand(right, Variables::NONE);
        match (kind, op) {
            (Kind::Int, Add) => Op::AddInt { dst, a, b },
            (Kind::Int, Sub) => Op::SubInt { dst, a, b },
            (Kind::Int, Mul) => Op::MulInt { dst, a, b },
            (Kind::Int, Div) => Op::DivInt { dst, a, b },
            (Kind::Int, Rem) => Op::RemInt { dst, a, b },
            (Kind::Int, And) => Op::AndInt { dst, a, b },
            (Kind::Int, Or) => Op::OrInt { dst, a, b },
            (Kind::Int, Xor) => Op::XorInt { dst, a, b },
            (Kind::Int, Shl) => Op::ShlInt { dst, a, b },
            (Kind::Int, Shr) => Op::ShrInt { dst, a, b },
            (Kind::Int, Ushr) => Op::UshrInt { dst, a, b },
            (Kind::Long, Add) => Op::AddLong { dst, a, b },
            (Kind::Long, Sub) => Op::SubLong { dst, a, b },
            (Kind::Long, Mul) => Op::MulLong { dst, a, b },
            (Kind::Long, Div) => Op::DivLong { dst, a, b },
            (Kind::Long, Rem) => Op::RemLong { dst, a, b },
            (Kind::Long, And) => Op::AndLong { dst, a, b },
            (Kind::Long, Or) => Op::OrLong { dst, a, b },
            (Kind::Long, Xor) => Op::XorLong { dst, a, b },
            (Kind::Long, Shl) => Op::ShlLong { dst, a, b },
            (Kind::Long, Shr) => Op::ShrLong { dst, a, b },
            (Kind::Long, Ushr) => Op::UshrLong { dst, a, b },
            (Kind::Double, Add) => Op::AddDouble { dst, a, b },
            (Kind::Double, Sub) => Op::SubDouble { dst, a, b },
            (Kind::Double, Mul) => Op::MulDouble { dst, a, b },
            (Kind::Double, Div) => Op::DivDouble { dst, a, b },
            (Kind::Double, Rem) => Op::RemDouble { dst, a, b },
            _ => unreachable!("the checker refuses `{op}` on {kind:?}"),
        }
    }

    /// Evaluates the operand, and gives the instruction that finishes the job.
    pub(super) fn conversion(&mut self, operand: &Expr, to: Type, dst: Reg) -> Op {
        let mut a = self.operand(operand, Variables::NONE);
        let from = operand.ty.kind();
        if to != Type::Char {
            return convert(from, to.kind(), dst, a);
        }
        if from != Kind::Int {
            let int = self.temporary();
            self.code.push(convert(from, Kind::Int, int, a));
            a = int;
        }
        Op::AndIntImm { dst, a, imm: 0xffff }
    }
}

fn with_immediate(op: BinaryOp, kind: Kind, dst: Reg, a: Reg, right: &Expr) -> Option<Op> {
    if let Some(&Constant::Long(imm)) = right.value() {
        return Some(match op {
            Add => Op::AddLongImm { dst, a, imm },
            Sub => Op::AddLongImm { dst, a, imm: imm.wrapping_neg() },
            Mul => Op::MulLongImm { dst, a, imm },
            And => Op::AndLongImm { dst, a, imm },
            _ => return None,
        });
    }
    let imm = int_value(right)?;
    Some(match (kind, op) {
        (Kind::Int, Add) => Op::AddIntImm { dst, a, imm },
        (Kind::Int, Sub) => Op::AddIntImm { dst, a, imm: imm.wrapping_neg() },
        (Kind::Int, Mul) => Op::MulIntImm { dst, a, imm },
        (Kind::Int, And) => Op::AndIntImm { dst, a, imm },
        (Kind::Int, Xor) => Op::XorIntImm { dst, a, imm },
        (Kind::Int, Shl) => Op::ShlIntImm { dst, a, imm: imm & 31 },
        (Kind::Int, Shr) => Op::ShrIntImm { dst, a, imm: imm & 31 },
        (Kind::Int, Ushr) => Op::UshrIntImm { dst, a, imm: imm & 31 },
        (Kind::Long, Shl) => Op::MulLongImm { dst, a, imm: 1 << (imm & 63) },
        _ => return None,
    })
}

fn convert(from: Kind, to: Kind, dst: Reg, a: Reg) -> Op {
    match (from, to) {
        (Kind::Int, Kind::Long) => Op::IntToLong { dst, a },
        (Kind::Int, Kind::Double) => Op::IntToDouble { dst, a },
        (Kind::Long, Kind::Int) => Op::LongToInt { dst, a },
        (Kind::Long, Kind::Double) => Op::LongToDouble { dst, a },
        (Kind::Double, Kind::Int) => Op::DoubleToInt { dst, a },
        (Kind::Double, Kind::Long) => Op::DoubleToLong { dst, a },
        _ => unreachable!("the checker never converts {from:?} to {to:?}"),
    }
}
