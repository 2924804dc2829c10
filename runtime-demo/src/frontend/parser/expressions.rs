//! Expressions, by precedence climbing.

use super::types::{LESS, is_primitive, may_be_in_types};
use super::{Parser, literals};
use crate::frontend::constant::Constant;
use crate::frontend::diagnostic::{Error, Result, bail};
use crate::frontend::lexer::Kind;
use crate::frontend::source::Span;
use crate::frontend::syntax::{BaseType, BinaryOp, Expr, ExprKind, Type, UnaryOp};

impl Parser<'_> {
    pub(super) fn expression(&mut self) -> Result<Box<Expr>> {
        self.nested(|parser| {
            let target = parser.conditional()?;
            let op = match parser.kind() {
                Kind::Assign => None,
                Kind::CompoundAssign(op) => Some(op),
                _ => return Ok(target),
            };
            let span = parser.advance().span;
            let value = parser.expression()?;
            parser.node(ExprKind::Assign { op, target, value }, span)
        })
    }

    /// What may follow the `=` of a declaration.
    pub(super) fn initializer(&mut self) -> Result<Box<Expr>> {
        if self.at(Kind::OpenBrace) { self.array_literal(None) } else { self.expression() }
    }

    pub(super) fn arguments(&mut self) -> Result<Vec<Expr>> {
        self.parenthesized_list(|parser| Ok(*parser.expression()?))
    }

    /// Makes a node. Chains are parsed by loops, so their height is checked here.
    fn node(&self, kind: ExprKind, span: Span) -> Result<Box<Expr>> {
        let height = kind.operand_height() + 1;
        self.check_depth(height, span)?;
        Ok(Box::new(Expr { kind, span, height }))
    }

    fn conditional(&mut self) -> Result<Box<Expr>> {
        let condition = self.binary(0)?;
        if !self.at(Kind::Question) {
            return Ok(condition);
        }
        let span = self.advance().span;
        let then = self.expression()?;
        self.expect(Kind::Colon, "`:`")?;
        let otherwise = self.nested(Self::conditional)?;
        self.node(ExprKind::Conditional { condition, then, otherwise }, span)
    }

    /// Parses operators that bind more tightly than `above`.
    fn binary(&mut self, above: u8) -> Result<Box<Expr>> {
        let mut left = self.unary()?;
        loop {
            let span = self.span();
            let kind = match self.kind() {
                Kind::Binary(op) if op.precedence() > above => {
                    self.advance();
                    let right = self.nested(|parser| parser.binary(op.precedence()))?;
                    ExprKind::Binary { op, left, right }
                }
                Kind::InstanceOf if BinaryOp::Lt.precedence() > above => {
                    self.advance();
                    self.refuse(Kind::Final, "`instanceof` patterns")?;
                    let ty = self.ty()?;
                    self.refuse(Kind::Name, "`instanceof` patterns")?;
                    self.refuse(Kind::OpenParen, "`instanceof` patterns")?;
                    ExprKind::InstanceOf { operand: left, ty }
                }
                _ => return Ok(left),
            };
            left = self.node(kind, span)?;
        }
    }

    fn unary(&mut self) -> Result<Box<Expr>> {
        let span = self.span();
        let op = match self.kind() {
            Kind::Binary(BinaryOp::Add) => UnaryOp::Plus,
            Kind::Binary(BinaryOp::Sub) => UnaryOp::Negate,
            Kind::Tilde => UnaryOp::Complement,
            Kind::Bang => UnaryOp::Not,
            kind @ (Kind::Increment | Kind::Decrement) => {
                self.advance();
                let target = self.nested(Self::unary)?;
                return self.node(step(kind, false, target), span);
            }
            _ if self.at_lambda() => return Err(self.unsupported("lambdas")),
            Kind::OpenParen if self.at_cast() => {
                self.advance();
                let ty = self.ty()?;
                self.expect(Kind::CloseParen, "`)`")?;
                let operand = self.nested(Self::unary)?;
                return self.node(ExprKind::Cast { ty, operand }, span);
            }
            _ => return self.postfix(),
        };
        self.advance();
        let operand = if op == UnaryOp::Negate && self.at(Kind::Number) {
            let token = self.advance();
            self.node(ExprKind::Literal(literals::number(token, true)?), token.span)?
        } else {
            self.nested(Self::unary)?
        };
        self.node(ExprKind::Unary { op, operand }, span)
    }

    fn at_lambda(&self) -> bool {
        let after_parameters = match self.kind() {
            Kind::Name => 1,
            Kind::OpenParen => {
                let inside = (1..).take_while(|&ahead| may_be_in_types(self.kind_at(ahead)));
                let close = 1 + inside.count();
                if self.kind_at(close) != Kind::CloseParen {
                    return false;
                }
                close + 1
            }
            _ => return false,
        };
        self.kind_at(after_parameters) == Kind::Arrow && !self.in_case_label
    }

    /// `(a) - b` is a subtraction, and `(int) - b` is a cast.
    fn at_cast(&self) -> bool {
        use Kind::{Bang, Character, False, Name, New, Null, Number, OpenParen, String};
        use Kind::{Super, Switch, TextBlock, This, Tilde, True};
        let Some(close) = self.skip_type(1) else { return false };
        let next = self.kind_at(close + 1);
        self.kind_at(close) == Kind::CloseParen
            && (is_primitive(self.kind_at(1))
                || matches!(next, Name | This | Super | New | Switch | OpenParen | Bang | Tilde)
                || matches!(next, Number | String | Character | TextBlock | True | False | Null))
    }

    fn postfix(&mut self) -> Result<Box<Expr>> {
        let mut target = self.primary()?;
        loop {
            let span = self.span();
            target = match self.kind() {
                Kind::Dot => self.member(target)?,
                Kind::OpenBracket if self.kind_at(1) == Kind::CloseBracket => {
                    return Err(self.type_as_expression());
                }
                Kind::OpenBracket => {
                    let index = self.bracketed()?;
                    self.node(ExprKind::Index { array: target, index }, span)?
                }
                kind @ (Kind::Increment | Kind::Decrement) => {
                    self.advance();
                    self.node(step(kind, true, target), span)?
                }
                _ => return Ok(target),
            };
        }
    }

    fn bracketed(&mut self) -> Result<Box<Expr>> {
        self.advance();
        let index = self.expression()?;
        self.expect(Kind::CloseBracket, "`]`")?;
        Ok(index)
    }

    /// A dot and the field or the call after it.
    fn member(&mut self, target: Box<Expr>) -> Result<Box<Expr>> {
        self.advance();
        self.refuse(Kind::Class, "class literals and reflection")?;
        self.refuse(Kind::Super, "qualified `super` calls (`I.super.m()`)")?;
        self.refuse(Kind::This, "inner classes and qualified `this`")?;
        self.refuse(Kind::New, "inner classes")?;
        self.refuse(LESS, "generics")?;
        self.name_or_call(Some(target))
    }

    fn name_or_call(&mut self, target: Option<Box<Expr>>) -> Result<Box<Expr>> {
        let name = self.ident()?;
        let span = name.span;
        let kind = match target {
            _ if self.at(Kind::OpenParen) => {
                ExprKind::Call { target, name, arguments: self.arguments()? }
            }
            Some(target) => ExprKind::Field { target, name },
            None => ExprKind::Name(name),
        };
        self.node(kind, span)
    }

    fn primary(&mut self) -> Result<Box<Expr>> {
        let token = self.token_at(0);
        let kind = match token.kind {
            Kind::Name => return self.name_or_call(None),
            Kind::New => return self.creation(),
            Kind::Number => ExprKind::Literal(literals::number(token, false)?),
            Kind::Character => ExprKind::Literal(literals::character(token)?),
            Kind::String => ExprKind::Literal(literals::string(token)?),
            Kind::True => ExprKind::Literal(Constant::Boolean(true)),
            Kind::False => ExprKind::Literal(Constant::Boolean(false)),
            Kind::Null => ExprKind::Null,
            Kind::This | Kind::Super if self.kind_at(1) == Kind::OpenParen => {
                bail!(token.span, "`{}(..)` must be a constructor's first statement", token.text)
            }
            Kind::This => ExprKind::This,
            Kind::Super if self.kind_at(1) == Kind::Dot => ExprKind::Super,
            Kind::Super => {
                self.advance();
                return Err(self.unexpected("`.` after `super`"));
            }
            Kind::OpenParen => {
                self.advance();
                let inner = self.expression()?;
                self.expect(Kind::CloseParen, "`)`")?;
                let span = inner.span;
                return self.node(ExprKind::Parenthesized(inner), span);
            }
            Kind::Switch => return Err(self.unsupported("`switch` expressions")),
            kind if is_primitive(kind) || kind == Kind::Void => {
                return Err(self.type_as_expression());
            }
            _ => return Err(self.unexpected("an expression")),
        };
        self.advance();
        self.node(kind, token.span)
    }

    fn creation(&mut self) -> Result<Box<Expr>> {
        let span = self.advance().span;
        self.refuse(LESS, "generics")?;
        let mut ty = self.base_type()?;
        if let (BaseType::Class(class), Kind::OpenParen) = (&ty.base, self.kind()) {
            let arguments = self.arguments()?;
            if self.at(Kind::OpenBrace) {
                return Err(Error::unsupported(span.to(ty.span), "anonymous classes"));
            }
            return self.node(ExprKind::New { class: class.clone(), arguments }, span);
        }
        if !self.at(Kind::OpenBracket) {
            return Err(self.unexpected("`(` or `[`"));
        }

        let mut lengths = Vec::new();
        while self.at(Kind::OpenBracket) && self.kind_at(1) != Kind::CloseBracket {
            self.add_dimension(&mut ty)?;
            lengths.push(*self.bracketed()?);
        }
        let ty = self.dimensions(ty)?;
        match self.kind() {
            Kind::OpenBrace if lengths.is_empty() => self.array_literal(Some(ty)),
            Kind::OpenBrace => bail!(self.span(), "an array takes a length or elements, not both"),
            Kind::OpenBracket => bail!(self.span(), "a length cannot follow an empty `[]`"),
            _ if lengths.is_empty() => Err(self.unexpected("an array's length or elements")),
            _ => self.node(ExprKind::NewArray { ty, lengths }, span),
        }
    }

    fn array_literal(&mut self, ty: Option<Type>) -> Result<Box<Expr>> {
        let span = self.advance().span;
        let mut elements = Vec::new();
        if !self.eat(Kind::Comma) {
            while !self.at(Kind::CloseBrace) {
                elements.push(*self.nested(Self::initializer)?);
                if !self.eat(Kind::Comma) {
                    break;
                }
            }
        }
        self.expect(Kind::CloseBrace, "`,` or `}`")?;
        self.node(ExprKind::ArrayLiteral { ty, elements }, span)
    }
}

fn step(operator: Kind, is_postfix: bool, target: Box<Expr>) -> ExprKind {
    let op = if operator == Kind::Increment { BinaryOp::Add } else { BinaryOp::Sub };
    ExprKind::Step { op, is_postfix, target }
}
