//! The values of constant expressions, and Java's arithmetic on them.

use std::cmp::Ordering;
use std::sync::Arc;

use super::diagnostic::{Result, bail};
use super::limits;
use super::source::Span;
use super::syntax::{BinaryOp, UnaryOp};
use crate::bytecode::{Type, format_double};

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Constant {
    Boolean(bool),
    Char(u16),
    Int(i32),
    Long(i64),
    Double(f64),
    String(Arc<[u16]>),
}

macro_rules! fold_integers {
    ($variant:ident, $unsigned:ty, $op:expr, $a:expr, $b:expr) => {
        Constant::$variant(match $op {
            BinaryOp::Add => $a.wrapping_add($b),
            BinaryOp::Sub => $a.wrapping_sub($b),
            BinaryOp::Mul => $a.wrapping_mul($b),
            BinaryOp::Div if $b != 0 => $a.wrapping_div($b),
            BinaryOp::Rem if $b != 0 => $a.wrapping_rem($b),
            BinaryOp::And => $a & $b,
            BinaryOp::Or => $a | $b,
            BinaryOp::Xor => $a ^ $b,
            BinaryOp::Shl => $a.wrapping_shl($b as u32),
            BinaryOp::Shr => $a.wrapping_shr($b as u32),
            BinaryOp::Ushr => ($a as $unsigned).wrapping_shr($b as u32) as _,
            op => return compare(op, $a.partial_cmp(&$b)),
        })
    };
}

impl Constant {
    pub fn string(units: Vec<u16>, span: Span) -> Result<Self> {
        if units.len() > limits::STRING_LENGTH {
            let limit = limits::STRING_LENGTH;
            bail!(span, "this string constant is too long: the limit is {limit} characters");
        }
        Ok(Self::String(units.into()))
    }

    /// The value of a `boolean`, a `char`, an `int` or a `long`.
    pub fn as_integer(&self) -> Option<i64> {
        match *self {
            Self::Boolean(value) => Some(value.into()),
            Self::Char(value) => Some(value.into()),
            Self::Int(value) => Some(value.into()),
            Self::Long(value) => Some(value),
            Self::Double(_) | Self::String(_) => None,
        }
    }

    /// Converts a number to another numeric type. Anything else stays as it is.
    pub fn cast(self, to: Type) -> Self {
        match (self.as_integer(), self, to) {
            (_, Self::Double(value), Type::Char) => Self::Char(value as i32 as u16),
            (_, Self::Double(value), Type::Int) => Self::Int(value as i32),
            (_, Self::Double(value), Type::Long) => Self::Long(value as i64),
            (Some(value), _, Type::Char) => Self::Char(value as u16),
            (Some(value), _, Type::Int) => Self::Int(value as i32),
            (Some(value), _, Type::Long) => Self::Long(value),
            (Some(value), _, Type::Double) => Self::Double(value as f64),
            (_, unchanged, _) => unchanged,
        }
    }

    /// Applies an operator to an operand that has been promoted.
    pub fn unary(&self, op: UnaryOp) -> Option<Self> {
        Some(match (op, self) {
            (UnaryOp::Negate, Self::Int(value)) => Self::Int(value.wrapping_neg()),
            (UnaryOp::Negate, Self::Long(value)) => Self::Long(value.wrapping_neg()),
            (UnaryOp::Negate, Self::Double(value)) => Self::Double(-value),
            (UnaryOp::Complement, Self::Int(value)) => Self::Int(!value),
            (UnaryOp::Complement, Self::Long(value)) => Self::Long(!value),
            (UnaryOp::Not, Self::Boolean(value)) => Self::Boolean(!value),
            _ => return None,
        })
    }

    /// Applies an operator to operands that have been promoted. `None` if it would throw.
    pub fn binary(&self, op: BinaryOp, other: &Self) -> Option<Self> {
        Some(match (self, other) {
            (&Self::Int(a), &Self::Int(b)) => fold_integers!(Int, u32, op, a, b),
            (&Self::Long(a), count_or_long) => {
                let b = count_or_long.as_integer()?;
                fold_integers!(Long, u64, op, a, b)
            }
            (&Self::Double(a), &Self::Double(b)) => Self::Double(match op {
                BinaryOp::Add => a + b,
                BinaryOp::Sub => a - b,
                BinaryOp::Mul => a * b,
                BinaryOp::Div => a / b,
                BinaryOp::Rem => a % b,
                op => return compare(op, a.partial_cmp(&b)),
            }),
            (&Self::Boolean(a), &Self::Boolean(b)) => Self::Boolean(match op {
                BinaryOp::And | BinaryOp::AndAlso => a & b,
                BinaryOp::Or | BinaryOp::OrElse => a | b,
                BinaryOp::Xor => a ^ b,
                op => return compare(op, a.partial_cmp(&b)),
            }),
            (Self::String(a), Self::String(b)) => return compare(op, a.partial_cmp(b)),
            _ => return None,
        })
    }

    /// The text that string concatenation makes of the value.
    pub fn text(&self) -> Arc<[u16]> {
        let text = match self {
            Self::String(units) => return Arc::clone(units),
            Self::Char(unit) => return [*unit].into(),
            Self::Boolean(value) => value.to_string(),
            Self::Int(value) => value.to_string(),
            Self::Long(value) => value.to_string(),
            Self::Double(value) => format_double(*value),
        };
        text.encode_utf16().collect()
    }
}

fn compare(op: BinaryOp, order: Option<Ordering>) -> Option<Constant> {
    Some(Constant::Boolean(match op {
        BinaryOp::Eq => order.is_some_and(Ordering::is_eq),
        BinaryOp::Ne => order.is_none_or(Ordering::is_ne),
        BinaryOp::Lt => order.is_some_and(Ordering::is_lt),
        BinaryOp::Le => order.is_some_and(Ordering::is_le),
        BinaryOp::Gt => order.is_some_and(Ordering::is_gt),
        BinaryOp::Ge => order.is_some_and(Ordering::is_ge),
        _ => return None,
    }))
}
