//! Types, and the look-ahead that tells them from expressions.

use super::Parser;
use crate::frontend::diagnostic::{Error, Result, bail};
use crate::frontend::lexer::Kind;
use crate::frontend::limits;
use crate::frontend::syntax::{BaseType, BinaryOp, Path, Type};

pub(super) const LESS: Kind = Kind::Binary(BinaryOp::Lt);

pub(super) fn is_primitive(kind: Kind) -> bool {
    use Kind::{Boolean, Char, Double, Int, Long, UnsupportedType};
    matches!(kind, Boolean | Char | Int | Long | Double | UnsupportedType)
}

/// Whether a token can be part of a list of types or of a lambda's parameters.
pub(super) fn may_be_in_types(kind: Kind) -> bool {
    use BinaryOp::{And, Gt, Lt, Shr, Ushr};
    is_primitive(kind)
        || matches!(kind, Kind::Name | Kind::Dot | Kind::Comma | Kind::Question | Kind::Final)
        || matches!(kind, Kind::Extends | Kind::Super | Kind::OpenBracket | Kind::CloseBracket)
        || matches!(kind, Kind::Binary(Lt | Gt | Shr | Ushr | And))
}

impl Parser<'_> {
    pub(super) fn ty(&mut self) -> Result<Type> {
        let base = self.base_type()?;
        self.dimensions(base)
    }

    /// A type without its brackets.
    pub(super) fn base_type(&mut self) -> Result<Type> {
        let token = self.token_at(0);
        let base = match token.kind {
            Kind::Boolean => BaseType::Boolean,
            Kind::Char => BaseType::Char,
            Kind::Int => BaseType::Int,
            Kind::Long => BaseType::Long,
            Kind::Double => BaseType::Double,
            Kind::UnsupportedType => {
                return Err(self.unsupported(&format!("`{}` values", token.text)));
            }
            Kind::Name if token.text == "var" && self.kind_at(1) != Kind::Dot => {
                return Err(self.unsupported("`var` declarations"));
            }
            Kind::Name => {
                let path = self.class_name()?;
                return Ok(Type { span: path.span(), base: BaseType::Class(path), dimensions: 0 });
            }
            _ => return Err(self.unexpected("a type")),
        };
        self.advance();
        Ok(Type { base, dimensions: 0, span: token.span })
    }

    /// Adds a dimension to `ty` for each `[]` that follows.
    pub(super) fn dimensions(&mut self, mut ty: Type) -> Result<Type> {
        while self.at(Kind::OpenBracket) && self.kind_at(1) == Kind::CloseBracket {
            self.add_dimension(&mut ty)?;
            self.position += 2;
        }
        Ok(ty)
    }

    pub(super) fn add_dimension(&self, ty: &mut Type) -> Result<()> {
        ty.dimensions += 1;
        if ty.dimensions > limits::ARRAY_DIMENSIONS {
            let limit = limits::ARRAY_DIMENSIONS;
            bail!(self.span(), "this array has too many dimensions: the limit is {limit}");
        }
        Ok(())
    }

    pub(super) fn class_name(&mut self) -> Result<Path> {
        let path = self.path()?;
        self.refuse(LESS, "generics")?;
        Ok(path)
    }

    pub(super) fn path(&mut self) -> Result<Path> {
        let mut names = vec![self.ident()?];
        while self.at(Kind::Dot) && self.kind_at(1) == Kind::Name {
            self.advance();
            self.check_depth(names.len() as u32, self.span())?;
            names.push(self.ident()?);
        }
        Ok(Path(names.into()))
    }

    /// If the tokens from `ahead` on could be a type, gives the distance to the token after it.
    pub(super) fn skip_type(&self, mut ahead: usize) -> Option<usize> {
        let first = self.kind_at(ahead);
        ahead += 1;
        if first == Kind::Name {
            while self.kind_at(ahead) == Kind::Dot && self.kind_at(ahead + 1) == Kind::Name {
                ahead += 2;
            }
            if self.kind_at(ahead) == LESS {
                ahead = self.skip_type_arguments(ahead)?;
                while self.kind_at(ahead) == Kind::Dot && self.kind_at(ahead + 1) == Kind::Name {
                    ahead += 2;
                }
            }
        } else if !is_primitive(first) {
            return None;
        }
        while self.kind_at(ahead) == Kind::OpenBracket
            && self.kind_at(ahead + 1) == Kind::CloseBracket
        {
            ahead += 2;
        }
        Some(ahead)
    }

    fn skip_type_arguments(&self, mut ahead: usize) -> Option<usize> {
        let mut open = 0u32;
        loop {
            open = match self.kind_at(ahead) {
                LESS => open + 1,
                Kind::Binary(BinaryOp::Gt) => open.checked_sub(1)?,
                Kind::Binary(BinaryOp::Shr) => open.checked_sub(2)?,
                Kind::Binary(BinaryOp::Ushr) => open.checked_sub(3)?,
                kind if may_be_in_types(kind) => open,
                _ => return None,
            };
            ahead += 1;
            if open == 0 {
                return Some(ahead);
            }
        }
    }

    /// Explains a type where an expression should be, as in `int.class` or `String[]::new`.
    pub(super) fn type_as_expression(&self) -> Error {
        let mut ahead = usize::from(!self.at(Kind::OpenBracket));
        while matches!(self.kind_at(ahead), Kind::OpenBracket | Kind::CloseBracket) {
            ahead += 1;
        }
        match (self.kind_at(ahead), self.kind_at(ahead + 1)) {
            (Kind::Dot, Kind::Class) => self.unsupported("class literals and reflection"),
            (Kind::DoubleColon, _) => self.unsupported("method references"),
            _ => self.unexpected("an expression"),
        }
    }
}
