//! Moves, constants, arithmetic and conversions.

use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::types::{F64, I32, I64};
use cranelift_codegen::ir::{InstBuilder, Value};

use super::Emitter;
use super::state::{Cell, Place};
use crate::bytecode::{Kind, Native, Op, Reg};

impl Emitter<'_> {
    /// Emits `op` if it is of this kind.
    pub(super) fn arithmetic(&mut self, op: Op) -> bool {
        use Op::*;
        let Some(def) = op.effects().def else { return false };
        macro_rules! emit {
            ($instruction:ident($($ty:ident,)? [$a:expr] $(, $b:expr)?)) => {{
                let operands = (self.get($a), $($b,)?);
                emit!(@ $instruction($($ty)?) operands $($b)?)
            }};
            (@ $instruction:ident($($ty:ident)?) $operands:ident) => {
                self.cursor.ins().$instruction($($ty,)? $operands.0)
            };
            (@ $instruction:ident() $operands:ident $b:expr) => {
                self.cursor.ins().$instruction($operands.0, $operands.1)
            };
        }
        let int = |emitter: &mut Self, imm: i32| emitter.constant(Kind::Int, imm as u64);
        let long = |emitter: &mut Self, imm: i64| emitter.constant(Kind::Long, imm as u64);
        let helpers = self.environment.helpers;
        // Cranelift masks a shift's count, and saturates a conversion, as Java does.
        let value = match op {
            Move { dst, src, .. } => {
                let cell = self.loaded(src);
                self.define(dst, cell);
                return true;
            }
            Const { kind, dst, bits } => {
                let bits = if kind == Kind::Int { bits as u32 as u64 } else { bits };
                self.define(dst, Cell::new(kind, Place::Constant(bits)));
                return true;
            }
            AddInt { a, b, .. } | AddLong { a, b, .. } => emit!(iadd([a], self.get(b))),
            SubInt { a, b, .. } | SubLong { a, b, .. } => emit!(isub([a], self.get(b))),
            MulInt { a, b, .. } | MulLong { a, b, .. } => emit!(imul([a], self.get(b))),
            DivInt { a, b, .. } | DivLong { a, b, .. } => self.divide(a, b),
            RemInt { a, b, .. } | RemLong { a, b, .. } => emit!(srem([a], self.nonzero(b))),
            AndInt { a, b, .. } | AndLong { a, b, .. } => emit!(band([a], self.get(b))),
            OrInt { a, b, .. } | OrLong { a, b, .. } => emit!(bor([a], self.get(b))),
            XorInt { a, b, .. } | XorLong { a, b, .. } => emit!(bxor([a], self.get(b))),
            ShlInt { a, b, .. } | ShlLong { a, b, .. } => emit!(ishl([a], self.get(b))),
            ShrInt { a, b, .. } | ShrLong { a, b, .. } => emit!(sshr([a], self.get(b))),
            UshrInt { a, b, .. } | UshrLong { a, b, .. } => emit!(ushr([a], self.get(b))),
            NegInt { a, .. } | NegLong { a, .. } => emit!(ineg([a])),
            AddIntImm { a, imm, .. } => emit!(iadd([a], int(self, imm))),
            MulIntImm { a, imm, .. } => emit!(imul([a], int(self, imm))),
            AndIntImm { a, imm, .. } => emit!(band([a], int(self, imm))),
            XorIntImm { a, imm, .. } => emit!(bxor([a], int(self, imm))),
            ShlIntImm { a, imm, .. } => emit!(ishl([a], int(self, imm & 31))),
            ShrIntImm { a, imm, .. } => emit!(sshr([a], int(self, imm & 31))),
            UshrIntImm { a, imm, .. } => emit!(ushr([a], int(self, imm & 31))),
            AddLongImm { a, imm, .. } => emit!(iadd([a], long(self, imm))),
            MulLongImm { a, imm, .. } => emit!(imul([a], long(self, imm))),
            AndLongImm { a, imm, .. } => emit!(band([a], long(self, imm))),
            AddDouble { a, b, .. } => emit!(fadd([a], self.get(b))),
            SubDouble { a, b, .. } => emit!(fsub([a], self.get(b))),
            MulDouble { a, b, .. } => emit!(fmul([a], self.get(b))),
            DivDouble { a, b, .. } => emit!(fdiv([a], self.get(b))),
            RemDouble { a, b, .. } => self.math(helpers.remainder, a, b),
            NegDouble { a, .. } => emit!(fneg([a])),
            IntToLong { a, .. } => emit!(sextend(I64, [a])),
            LongToInt { a, .. } => emit!(ireduce(I32, [a])),
            IntToDouble { a, .. } | LongToDouble { a, .. } => emit!(fcvt_from_sint(F64, [a])),
            DoubleToInt { a, .. } => emit!(fcvt_to_sint_sat(I32, [a])),
            DoubleToLong { a, .. } => emit!(fcvt_to_sint_sat(I64, [a])),
            Op::Native { native, args, .. } => {
                let regs: Vec<Reg> =
                    self.current.body().args(args).iter().map(|arg| arg.reg).collect();
                match (native, &regs[..]) {
                    (self::Native::Sqrt, &[a]) => emit!(sqrt([a])),
                    (self::Native::Floor, &[a]) => emit!(floor([a])),
                    (self::Native::Sin, &[a]) => self.math(helpers.sin, a, a),
                    (self::Native::Cos, &[a]) => self.math(helpers.cos, a, a),
                    (self::Native::Pow, &[a, b])
                        if self.cell(b).place == Place::Constant(2f64.to_bits()) =>
                    {
                        emit!(fmul([a], self.get(a)))
                    }
                    (self::Native::Pow, &[a, b]) => self.math(helpers.pow, a, b),
                    _ => return false,
                }
            }
            _ => return false,
        };
        self.set(def.reg, def.kind, value);
        true
    }

    fn math(&mut self, helper: u64, a: Reg, b: Reg) -> Value {
        let (a, b) = (self.get(a), self.get(b));
        self.call_math(helper, a, b)
    }

    fn nonzero(&mut self, divisor: Reg) -> Value {
        let value = self.get(divisor);
        if !matches!(self.cell(divisor).place, Place::Constant(1..)) {
            let is_zero = self.cursor.ins().icmp_imm_u(IntCC::Equal, value, 0);
            self.exit_if(is_zero);
        }
        value
    }

    /// The hardware traps on `MIN_VALUE / -1`, so `a / -1` is done as `-a / 1`.
    fn divide(&mut self, a: Reg, b: Reg) -> Value {
        let (cell, dividend, divisor) = (self.cell(b), self.get(a), self.nonzero(b));
        if matches!(cell.place, Place::Constant(bits) if bits as i32 != -1) {
            return self.cursor.ins().sdiv(dividend, divisor);
        }
        let (minus_one, one) = (self.constant(cell.kind, u64::MAX), self.constant(cell.kind, 1));
        let is_minus_one = self.cursor.ins().icmp(IntCC::Equal, divisor, minus_one);
        let negated = self.cursor.ins().ineg(dividend);
        let dividend = self.cursor.ins().select(is_minus_one, negated, dividend);
        let divisor = self.cursor.ins().select(is_minus_one, one, divisor);
        self.cursor.ins().sdiv(dividend, divisor)
    }
}
