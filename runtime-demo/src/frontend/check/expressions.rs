//! Expressions: the dispatch over their kinds, conditions, arrays and assignments.

use std::mem::{replace, take};

use super::Checker;
use super::conversions::{boxing, convert, fits_char, promoted};
use super::flow::Unassigned;
use super::names::Access;
use crate::bytecode::Type;
use crate::frontend::constant::Constant;
use crate::frontend::diagnostic::{Result, bail};
use crate::frontend::model::Ty;
use crate::frontend::source::Span;
use crate::frontend::syntax::{self, BinaryOp, ExprKind as Syntax, UnaryOp};
use crate::frontend::typed::{Expr, ExprKind, Place};

impl Checker<'_> {
    /// Checks an expression, which may be a call of a `void` method.
    pub(super) fn expression(&mut self, expr: &syntax::Expr) -> Result<Expr> {
        let span = expr.span;
        self.model.spend(self.unassigned.cost(), span)?;
        match &expr.kind {
            Syntax::Literal(constant) => Ok(self.literal(constant.clone(), span)),
            Syntax::Null => Ok(self.node(ExprKind::Null, Ty::Null, span)),
            Syntax::This => self.this("`this`", span),
            Syntax::Super => self.super_object(span),
            Syntax::Name(_) | Syntax::Field { .. } => self.named_value(expr),
            Syntax::Parenthesized(inner) => self.value(inner),
            Syntax::Index { array, index } => self
                .element(array, index)
                .map(|(place, ty)| self.node(ExprKind::Read(place), ty, span)),
            Syntax::Call { target, name, arguments } => {
                self.call(target.as_deref(), name, arguments)
            }
            Syntax::New { class, arguments } => self.new_object(class, arguments, span),
            Syntax::NewArray { ty, lengths } => self.new_array(ty, lengths, span),
            Syntax::ArrayLiteral { ty: Some(ty), elements } => {
                let ty = self.model.resolve_type(self.viewer, ty)?;
                self.array_literal(ty, elements, span)
            }
            Syntax::ArrayLiteral { ty: None, .. } => {
                unreachable!("the parser allows a bare `{{..}}` only as an initializer")
            }
            Syntax::Binary { op: BinaryOp::AndAlso | BinaryOp::OrElse, .. } => {
                self.condition(expr).map(|(value, when_false)| {
                    self.unassigned.unite(&when_false);
                    value
                })
            }
            Syntax::Unary { op, operand } => {
                self.value(operand).and_then(|operand| self.unary(*op, operand, span))
            }
            Syntax::Binary { op, left, right } => self.operation(*op, left, right, span),
            Syntax::Step { op, is_postfix, target } => self.step(*op, *is_postfix, target, span),
            Syntax::Assign { op: None, target, value } => self.assign(target, value, span),
            Syntax::Assign { op: Some(op), target, value } => {
                self.compound(*op, target, value, span)
            }
            Syntax::Conditional { condition, then, otherwise } => {
                self.conditional(condition, then, otherwise, span)
            }
            Syntax::Cast { ty, operand } => {
                let ty = self.model.resolve_type(self.viewer, ty)?;
                self.value(operand).and_then(|operand| self.cast(operand, ty, span))
            }
            Syntax::InstanceOf { operand, ty } => self.instance_of(operand, ty, span),
        }
    }

    /// Checks an expression that must have a value.
    pub(super) fn value(&mut self, expr: &syntax::Expr) -> Result<Expr> {
        let value = self.expression(expr)?;
        if value.ty == Ty::Void {
            bail!(expr.span, "this method returns `void`, so its call has no value");
        }
        Ok(value)
    }

    /// Checks a value for a variable of type `ty`.
    pub(super) fn initializer(&mut self, expr: &syntax::Expr, ty: Type) -> Result<Expr> {
        if let Syntax::ArrayLiteral { ty: None, elements } = &expr.kind {
            return self.array_literal(ty, elements, expr.span);
        }
        let value = self.value(expr)?;
        self.assignable(value, ty, expr.span)
    }

    pub(super) fn literal(&self, constant: Constant, span: Span) -> Expr {
        let ty = match &constant {
            Constant::Boolean(_) => Type::Boolean,
            Constant::Char(_) => Type::Char,
            Constant::Int(_) => Type::Int,
            Constant::Long(_) => Type::Long,
            Constant::Double(_) => Type::Double,
            Constant::String(_) => self.model.string_type(),
        };
        self.node(ExprKind::Constant(constant), ty, span)
    }

    /// Checks a `boolean`. It returns what may be unassigned when that is false, and leaves in
    /// `self` what may be when it is true.
    pub(super) fn condition(&mut self, expr: &syntax::Expr) -> Result<(Expr, Unassigned)> {
        let (value, mut when_false) = match &expr.kind {
            Syntax::Parenthesized(inner) => return self.condition(inner),
            Syntax::Unary { op: UnaryOp::Not, operand } => {
                let (operand, when_false) = self.condition(operand)?;
                let when_true = replace(&mut self.unassigned, when_false);
                (self.unary(UnaryOp::Not, operand, expr.span)?, when_true)
            }
            Syntax::Binary { op: op @ (BinaryOp::AndAlso | BinaryOp::OrElse), left, right } => {
                let (left, mut decided) = self.condition(left)?;
                if *op == BinaryOp::OrElse {
                    std::mem::swap(&mut decided, &mut self.unassigned);
                }
                let (right, mut when_false) = self.condition(right)?;
                let joined =
                    if *op == BinaryOp::OrElse { &mut self.unassigned } else { &mut when_false };
                joined.unite(&decided);
                (self.binary(*op, left, right, expr.span)?, when_false)
            }
            Syntax::Conditional { condition, then, otherwise } => {
                let (condition, skipped) = self.condition(condition)?;
                let (then, then_false) = self.condition(then)?;
                let then_true = replace(&mut self.unassigned, skipped);
                let (otherwise, mut when_false) = self.condition(otherwise)?;
                self.unassigned.unite(&then_true);
                when_false.unite(&then_false);
                (self.select(condition, then, otherwise, expr.span)?, when_false)
            }
            _ => (self.initializer(expr, Type::Boolean)?, self.unassigned.clone()),
        };
        if value.is_always(true) {
            take(&mut when_false);
        } else if value.is_always(false) {
            take(&mut self.unassigned);
        }
        Ok((value, when_false))
    }

    fn operation(
        &mut self,
        op: BinaryOp,
        left: &syntax::Expr,
        right: &syntax::Expr,
        span: Span,
    ) -> Result<Expr> {
        let (left, right) = (self.value(left)?, self.value(right)?);
        self.binary(op, left, right, span)
    }

    fn conditional(
        &mut self,
        condition: &syntax::Expr,
        then: &syntax::Expr,
        otherwise: &syntax::Expr,
        span: Span,
    ) -> Result<Expr> {
        let (condition, when_false) = self.condition(condition)?;
        let then = self.value(then)?;
        let after_then = replace(&mut self.unassigned, when_false);
        let otherwise = self.value(otherwise)?;
        self.unassigned.unite(&after_then);
        self.select(condition, then, otherwise, span)
    }

    /// Makes a `?:` of checked operands.
    fn select(&mut self, condition: Expr, then: Expr, otherwise: Expr, span: Span) -> Result<Expr> {
        let ty = match (then.ty, otherwise.ty) {
            (a, b) if a == b => a,
            (Ty::CHAR, _) if fits_char(&otherwise) => Ty::CHAR,
            (_, Ty::CHAR) if fits_char(&then) => Ty::CHAR,
            (a, b) if a.is_numeric() && b.is_numeric() => promoted(a, b).into(),
            (Ty::Null, other) | (other, Ty::Null) if other.is_reference() => other,
            (Ty::Value(Type::Object(a)), Ty::Value(Type::Object(b))) => {
                self.model.common_supertype(a, b).into()
            }
            _ => return Err(boxing(span)),
        };
        let (then, otherwise) = (convert(then, ty.stored()), convert(otherwise, ty.stored()));
        if [&condition, &then, &otherwise].iter().all(|it| self.constant(it).is_some()) {
            return Ok(if condition.is_always(true) { then } else { otherwise });
        }
        Ok(self.node(ExprKind::Conditional { condition, then, otherwise }, ty, span))
    }

    fn instance_of(
        &mut self,
        operand: &syntax::Expr,
        ty: &syntax::Type,
        span: Span,
    ) -> Result<Expr> {
        let operand = self.value(operand)?;
        let ty = self.model.resolve_type(self.viewer, ty)?;
        match ty {
            Type::Object(class)
                if operand.ty == Ty::Null
                    || operand.ty.class().is_some_and(|it| self.model.may_overlap(it, class)) =>
            {
                Ok(self.node(ExprKind::InstanceOf(operand, class), Ty::BOOLEAN, span))
            }
            _ => {
                let (from, to) = (self.model.type_name(operand.ty), self.model.type_name(ty));
                bail!(span, "incompatible types: `{from}` is never an instance of `{to}`")
            }
        }
    }

    /// Checks an array, and gives the type of its elements too.
    pub(super) fn array(&mut self, expr: &syntax::Expr) -> Result<(Expr, Type)> {
        let array = self.value(expr)?;
        match array.ty.class().and_then(|class| self.model.element_type(class)) {
            Some(element) => Ok((array, element)),
            None => {
                bail!(expr.span, "expected an array, found `{}`", self.model.type_name(array.ty))
            }
        }
    }

    pub(super) fn element(
        &mut self,
        array: &syntax::Expr,
        index: &syntax::Expr,
    ) -> Result<(Place, Type)> {
        let (array, ty) = self.array(array)?;
        Ok((Place::Element { array, index: self.initializer(index, Type::Int)? }, ty))
    }

    fn new_array(
        &mut self,
        ty: &syntax::Type,
        lengths: &[syntax::Expr],
        span: Span,
    ) -> Result<Expr> {
        let element = syntax::Type { dimensions: ty.dimensions - 1, ..ty.clone() };
        let element = self.model.resolve_type(self.viewer, &element)?;
        let class = self.model.array_of(element);
        let lengths =
            lengths.iter().map(|it| self.initializer(it, Type::Int)).collect::<Result<_>>()?;
        Ok(self.node(ExprKind::NewArray { class, lengths }, class, span))
    }

    fn array_literal(&mut self, ty: Type, elements: &[syntax::Expr], span: Span) -> Result<Expr> {
        let class = Ty::from(ty).class();
        let Some((class, element)) = class.zip(class.and_then(|it| self.model.element_type(it)))
        else {
            bail!(
                span,
                "incompatible types: expected `{}`, found an array",
                self.model.type_name(ty)
            );
        };
        let elements =
            elements.iter().map(|it| self.initializer(it, element)).collect::<Result<_>>()?;
        Ok(self.node(ExprKind::ArrayLiteral { class, elements }, ty, span))
    }

    fn assign(&mut self, target: &syntax::Expr, value: &syntax::Expr, span: Span) -> Result<Expr> {
        let (place, ty) = self.place(target, Access::Write)?;
        let value = self.initializer(value, ty)?;
        if let Place::Local(variable) = place
            && let Some(name) = &self.variables[variable.0].name
        {
            self.unassigned.remove(self.positions[name]);
        }
        Ok(self.node(ExprKind::Assign(place, value), ty, span))
    }

    fn compound(
        &mut self,
        op: BinaryOp,
        target: &syntax::Expr,
        operand: &syntax::Expr,
        span: Span,
    ) -> Result<Expr> {
        let place = self.place(target, Access::Update)?;
        let operand = self.value(operand)?;
        self.update(place, op, operand, false, span)
    }

    fn step(
        &mut self,
        op: BinaryOp,
        is_postfix: bool,
        target: &syntax::Expr,
        span: Span,
    ) -> Result<Expr> {
        let (place, ty) = self.place(target, Access::Update)?;
        if !Ty::from(ty).is_numeric() {
            bail!(span, "`{op}{op}` cannot be applied to `{}`", self.model.type_name(ty));
        }
        self.update((place, ty), op, Expr::int(1), is_postfix, span)
    }

    fn update(
        &mut self,
        (place, ty): (Place, Type),
        op: BinaryOp,
        operand: Expr,
        yields_old: bool,
        span: Span,
    ) -> Result<Expr> {
        let old = match place {
            Place::Local(variable) => variable,
            _ => self.add_variable(None, ty),
        };
        let result = self.binary(op, self.read_variable(old), operand, span)?;
        let value = self.cast(result, ty, span)?;
        Ok(self.node(ExprKind::Update { place, old, value, yields_old }, ty, span))
    }
}
