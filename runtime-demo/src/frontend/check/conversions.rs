//! Conversions between types, and the errors when there is none.

use super::Checker;
use crate::bytecode::{ClassId, Type};
use crate::frontend::constant::Constant;
use crate::frontend::diagnostic::{Error, Result};
use crate::frontend::model::{OBJECT, Ty};
use crate::frontend::source::Span;
use crate::frontend::typed::{Expr, ExprKind};

/// Applies a conversion that is known to be allowed, and cannot fail.
pub(super) fn convert(mut value: Expr, to: Type) -> Expr {
    if let ExprKind::Constant(constant) = &mut *value.kind {
        *constant = constant.clone().cast(to);
    } else if value.ty.kind() != to.kind() || to == Type::Char && value.ty != Ty::CHAR {
        let line = value.line;
        return Expr::new(ExprKind::Convert(value, to), to, line);
    }
    Expr { ty: to.into(), ..value }
}

/// The type in which arithmetic on two numbers is done.
pub(super) fn promoted(a: Ty, b: Ty) -> Type {
    let widest =
        [Type::Double, Type::Long].into_iter().find(|&it| a == it.into() || b == it.into());
    widest.unwrap_or(Type::Int)
}

/// Whether the value is an `int` constant that a `char` can hold.
pub(super) fn fits_char(value: &Expr) -> bool {
    matches!(value.value(), Some(&Constant::Int(int)) if u16::try_from(int).is_ok())
}

pub(super) fn boxing(span: Span) -> Error {
    Error::unsupported(span, "boxing conversions")
}

impl Checker<'_> {
    /// The value of what Java calls a constant expression.
    pub(super) fn constant<'e>(&self, expr: &'e Expr) -> Option<&'e Constant> {
        expr.value().filter(|_| expr.ty.is_primitive() || self.is_string(expr.ty))
    }

    pub(super) fn is_string(&self, ty: Ty) -> bool {
        ty.class().is_some() && ty == self.model.string_type().into()
    }

    /// Converts a value as an assignment does.
    pub(super) fn assignable(&self, value: Expr, to: Type, span: Span) -> Result<Expr> {
        if self.model.is_subtype(value.ty, to) || to == Type::Char && fits_char(&value) {
            return Ok(convert(value, to));
        } else if self.would_box(value.ty, to.into()) {
            return Err(boxing(span));
        }
        let (expected, found) = (self.model.type_name(to), self.model.type_name(value.ty));
        let is_lossy = value.ty.is_numeric() && Ty::from(to).is_numeric();
        let advice = if is_lossy { ", which needs a cast" } else { "" };
        Err(Error::new(
            span,
            format!("incompatible types: expected `{expected}`, found `{found}`{advice}"),
        ))
    }

    pub(super) fn cast(&self, value: Expr, to: Type, span: Span) -> Result<Expr> {
        match (value.ty, to) {
            (from, _) if self.model.is_subtype(from, to) => Ok(convert(value, to)),
            (from, _) if from.is_numeric() && Ty::from(to).is_numeric() => Ok(convert(value, to)),
            (Ty::Value(Type::Object(from)), Type::Object(class))
                if self.model.may_overlap(from, class) =>
            {
                Ok(self.node(ExprKind::Cast(value, class), to, span))
            }
            (from, _) if self.would_box(from, to.into()) => Err(boxing(span)),
            (from, _) => {
                let (from, to) = (self.model.type_name(from), self.model.type_name(to));
                Err(Error::new(span, format!("incompatible types: cannot cast `{from}` to `{to}`")))
            }
        }
    }

    /// Whether Java might bring the two types together by boxing or unboxing.
    pub(super) fn would_box(&self, a: Ty, b: Ty) -> bool {
        let holds_boxes = |class: ClassId| {
            class == OBJECT
                || ["Integer", "Long"].map(|it| self.model.library_class(it)).contains(&class)
        };
        let meet = |a: Ty, b: Ty| a.is_primitive() && b.class().is_some_and(holds_boxes);
        meet(a, b) || meet(b, a)
    }
}
