//! The types of unary and binary operators, and their folding.

use super::Checker;
use super::conversions::{boxing, convert, promoted};
use crate::bytecode::Type;
use crate::frontend::constant::Constant;
use crate::frontend::diagnostic::{Error, Result, bail};
use crate::frontend::model::{OBJECT, Ty};
use crate::frontend::source::Span;
use crate::frontend::syntax::{BinaryOp, UnaryOp};
use crate::frontend::typed::{Expr, ExprKind};

impl Checker<'_> {
    pub(super) fn unary(&self, op: UnaryOp, operand: Expr, span: Span) -> Result<Expr> {
        let ty = match op {
            UnaryOp::Not if operand.ty == Ty::BOOLEAN => Type::Boolean,
            UnaryOp::Complement if operand.ty.is_integral() => promoted(operand.ty, Ty::INT),
            UnaryOp::Plus | UnaryOp::Negate if operand.ty.is_numeric() => {
                promoted(operand.ty, Ty::INT)
            }
            _ => bail!(span, "`{op}` cannot be applied to `{}`", self.model.type_name(operand.ty)),
        };
        let operand = convert(operand, ty);
        Ok(match operand.value().and_then(|value| value.unary(op)) {
            Some(folded) => self.literal(folded, span),
            None if op == UnaryOp::Plus => operand,
            None => self.node(ExprKind::Unary(op, operand), ty, span),
        })
    }

    pub(super) fn binary(
        &mut self,
        op: BinaryOp,
        left: Expr,
        right: Expr,
        span: Span,
    ) -> Result<Expr> {
        if op == BinaryOp::Add && (self.is_string(left.ty) || self.is_string(right.ty)) {
            return self.concatenate(left, right, span);
        }
        let Some(ty) = self.operand_type(op, left.ty, right.ty) else {
            return Err(self.bad_operands(op, left.ty, right.ty, span));
        };
        let (left, right) = match ty {
            Type::Object(_) => (left, right),
            _ => (convert(left, ty), convert(right, if op.is_shift() { Type::Int } else { ty })),
        };
        if let (Some(a), Some(b)) = (self.constant(&left), self.constant(&right))
            && let Some(folded) = a.binary(op, b)
        {
            if let Constant::String(compared) = a {
                self.model.charge(compared.len() / 16);
            }
            return Ok(self.literal(folded, span));
        }
        let result = if op.is_comparison() { Type::Boolean } else { ty };
        Ok(self.node(ExprKind::Binary(op, left, right), result, span))
    }

    /// The type in which an operator works on these operands, if it can.
    fn operand_type(&self, op: BinaryOp, a: Ty, b: Ty) -> Option<Type> {
        use BinaryOp::{And, AndAlso, Eq, Ne, Or, OrElse, Shl, Shr, Ushr, Xor};
        let both = |test: fn(Ty) -> bool| test(a) && test(b);
        match op {
            And | Or | Xor | Eq | Ne | AndAlso | OrElse if both(|it| it == Ty::BOOLEAN) => {
                Some(Type::Boolean)
            }
            AndAlso | OrElse => None,
            And | Or | Xor => both(Ty::is_integral).then(|| promoted(a, b)),
            Shl | Shr | Ushr => both(Ty::is_integral).then(|| promoted(a, Ty::INT)),
            Eq | Ne if both(Ty::is_reference) => {
                let classes = a.class().zip(b.class());
                classes
                    .is_none_or(|(a, b)| self.model.may_overlap(a, b))
                    .then_some(Type::Object(OBJECT))
            }
            _ => both(Ty::is_numeric).then(|| promoted(a, b)),
        }
    }

    fn bad_operands(&self, op: BinaryOp, a: Ty, b: Ty, span: Span) -> Error {
        let has_object = a == OBJECT.into() || b == OBJECT.into();
        if self.would_box(a, b) && (!has_object || matches!(op, BinaryOp::Eq | BinaryOp::Ne)) {
            return boxing(span);
        }
        let (a, b) = (self.model.type_name(a), self.model.type_name(b));
        Error::new(span, format!("`{op}` cannot be applied to `{a}` and `{b}`"))
    }

    fn concatenate(&mut self, mut left: Expr, right: Expr, span: Span) -> Result<Expr> {
        if let (Some(a), Some(b)) = (self.constant(&left), self.constant(&right)) {
            let units = [a.text(), b.text()].concat();
            self.model.charge(units.len() / 8);
            return Ok(self.literal(Constant::string(units, span)?, span));
        }
        let calls_to_string = |ty: Ty| ty.class().is_some() && !self.is_string(ty);
        self.runs_code |= calls_to_string(left.ty) || calls_to_string(right.ty);
        let string = self.model.string_type();
        if let ExprKind::Concat(parts) = &mut *left.kind {
            left.assigns = left.assigns.union(right.assigns);
            parts.push(right);
            return Ok(Expr { ty: string.into(), ..left });
        }
        Ok(self.node(ExprKind::Concat(vec![left, right]), string, span))
    }
}
