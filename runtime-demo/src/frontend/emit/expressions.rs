//! Expressions: where their values go, and the places that hold values.

use super::Emitter;
use crate::bytecode::{ClassId, Kind, Op, Reg, StaticId, Storage, Type};
use crate::frontend::constant::Constant;
use crate::frontend::model::{Address, FieldId};
use crate::frontend::syntax::{BinaryOp, Modifier};
use crate::frontend::typed::{Expr, ExprKind, Place, VariableId, Variables};

/// Where an expression's value is wanted.
#[derive(Clone, Copy)]
pub(super) enum Destination {
    /// Nothing reads it until the expression is done, so it may hold anything meanwhile.
    Scratch(Reg),
    /// The expression or a handler may read it, so only the last instruction writes it.
    Variable(Reg),
}

/// A place whose operands have been evaluated.
#[derive(Clone, Copy)]
enum Located {
    Local(VariableId),
    Field { object: Reg, offset: u32, storage: Storage, volatile: bool },
    Static { field: StaticId, class: ClassId, kind: Kind, volatile: bool },
    Element { array: Reg, index: Reg, ty: Type },
}

/// The value of a constant that a register holds as an `Int`.
pub(super) fn int_value(expr: &Expr) -> Option<i32> {
    let value = expr.value().filter(|_| expr.ty.kind() == Kind::Int)?;
    Some(value.as_integer()? as i32)
}

impl Emitter<'_> {
    /// Evaluates an expression whose value is not wanted.
    pub(super) fn effect(&mut self, expr: &Expr) {
        self.with_temporaries(|this| match &*expr.kind {
            ExprKind::Update { place, old, value, .. } => {
                this.update(place, *old, value, false, Variables::NONE);
            }
            ExprKind::Sequence(first, second) => {
                this.effect(first);
                this.effect(second);
            }
            ExprKind::NullCheck(object) => {
                let a = this.operand(object, Variables::NONE);
                this.code.at(expr.line).push(Op::NullCheck { a });
            }
            ExprKind::Call { method, dispatch, arguments } => {
                this.call(*method, *dispatch, arguments, None, expr.line);
            }
            _ => {
                this.operand(expr, Variables::NONE);
            }
        });
    }

    /// Evaluates an expression into some register, which keeps the value while the variables in
    /// `later` are assigned. The caller frees the temporaries.
    pub(super) fn operand(&mut self, expr: &Expr, later: Variables) -> Reg {
        self.model.charge(1);
        match &*expr.kind {
            ExprKind::Read(Place::Local(variable)) => self.variable(*variable, later),
            ExprKind::Assign(place, value) => self.assign(place, value, later),
            ExprKind::Update { place, old, value, yields_old } => {
                self.update(place, *old, value, *yields_old, later)
            }
            ExprKind::Cast(operand, class) => {
                let a = self.operand(operand, later);
                self.code.at(expr.line).push(Op::CheckCast { a, class: *class });
                a
            }
            _ => self.copy(expr),
        }
    }

    /// Evaluates an expression into a new temporary.
    pub(super) fn copy(&mut self, expr: &Expr) -> Reg {
        let temporary = self.temporary();
        self.compute(expr, Destination::Scratch(temporary));
        temporary
    }

    fn variable(&mut self, variable: VariableId, later: Variables) -> Reg {
        if later.may_contain(variable) { self.snapshot(variable) } else { self.homes[variable.0] }
    }

    fn snapshot(&mut self, variable: VariableId) -> Reg {
        let dst = self.temporary();
        self.move_to(dst, self.homes[variable.0], self.body.variables[variable.0].ty.kind());
        dst
    }

    pub(super) fn move_to(&mut self, dst: Reg, src: Reg, kind: Kind) {
        if dst != src {
            self.code.push(Op::Move { kind, dst, src });
        }
    }

    pub(super) fn compute(&mut self, expr: &Expr, destination: Destination) {
        let (Destination::Scratch(dst) | Destination::Variable(dst)) = destination;
        let free = self.free;
        // The newest temporary is lent to the operands. As with any variable, the last instruction
        // then writes it, so a chain of any length needs no more registers than one link.
        if matches!(destination, Destination::Scratch(_)) && dst.0 + 1 == free {
            self.free -= 1;
        }
        if let Some(last) = self.all_but_last(expr, dst) {
            let is_leaf = matches!(last, Op::Const { .. } | Op::ConstString { .. });
            self.code.at(if is_leaf { 0 } else { expr.line }).push(last);
        }
        self.free = free;
    }

    /// Emits an expression that writes `dst` last, but may leave that instruction to the caller.
    fn all_but_last(&mut self, expr: &Expr, dst: Reg) -> Option<Op> {
        let kind = expr.ty.kind();
        let src = match &*expr.kind {
            ExprKind::Constant(constant) => return Some(self.constant(constant, kind, dst)),
            ExprKind::Null => return Some(Op::Const { kind, dst, bits: 0 }),
            ExprKind::ClassLock(class) => return Some(Op::ClassLock { dst, class: *class }),
            ExprKind::Read(Place::Local(_))
            | ExprKind::Assign(..)
            | ExprKind::Update { .. }
            | ExprKind::Cast(..) => self.operand(expr, Variables::NONE),
            ExprKind::Read(place) => {
                let place = self.locate(place, Variables::NONE);
                return Some(self.load(place, dst));
            }
            ExprKind::Length(array) => {
                return Some(Op::Length { dst, array: self.operand(array, Variables::NONE) });
            }
            ExprKind::InstanceOf(operand, class) => {
                let a = self.operand(operand, Variables::NONE);
                return Some(Op::InstanceOf { dst, a, class: *class });
            }
            ExprKind::Convert(operand, to) => return Some(self.conversion(operand, *to, dst)),
            ExprKind::Unary(op, operand) => return Some(self.unary(*op, operand, dst)),
            ExprKind::Binary(op, ..)
                if op.is_comparison() || matches!(op, BinaryOp::AndAlso | BinaryOp::OrElse) =>
            {
                self.truth_value(expr, dst);
                dst
            }
            ExprKind::Binary(op, left, right) => {
                return Some(self.arithmetic(*op, left, right, dst));
            }
            ExprKind::Conditional { condition, then, otherwise } => {
                let destination = Destination::Variable(dst);
                self.either(condition, [then, otherwise], |this, arm| {
                    this.compute(arm, destination)
                });
                dst
            }
            ExprKind::Sequence(first, second) => {
                self.effect(first);
                self.compute(second, Destination::Variable(dst));
                dst
            }
            ExprKind::Concat(parts) => {
                self.concatenate(parts, dst);
                dst
            }
            ExprKind::Call { method, dispatch, arguments } => {
                self.call(*method, *dispatch, arguments, Some(dst), expr.line);
                dst
            }
            ExprKind::New { constructor, arguments } => {
                self.construct(*constructor, arguments, expr.line)
            }
            ExprKind::NewArray { class, lengths } => match &lengths[..] {
                [length] => {
                    let length = self.operand(length, Variables::NONE);
                    return Some(Op::NewArray { dst, length, class: *class });
                }
                _ => self.new_nested_arrays(*class, lengths, expr.line),
            },
            ExprKind::ArrayLiteral { class, elements } => self.array_literal(*class, elements),
            ExprKind::NullCheck(_) => unreachable!("a null check has no value"),
        };
        self.move_to(dst, src, kind);
        None
    }

    fn constant(&mut self, constant: &Constant, kind: Kind, dst: Reg) -> Op {
        let bits = match *constant {
            Constant::String(ref units) => {
                return Op::ConstString { dst, string: self.model.intern(units) };
            }
            Constant::Boolean(value) => value.into(),
            Constant::Char(value) => value.into(),
            Constant::Int(value) => value.cast_unsigned().into(),
            Constant::Long(value) => value.cast_unsigned(),
            Constant::Double(value) => value.to_bits(),
        };
        Op::Const { kind, dst, bits }
    }

    fn assign(&mut self, place: &Place, value: &Expr, later: Variables) -> Reg {
        match self.locate(place, value.assigns) {
            Located::Local(variable) => {
                self.compute(value, Destination::Variable(self.homes[variable.0]));
                self.variable(variable, later)
            }
            place => {
                let src = self.operand(value, later);
                self.store(place, src, value);
                src
            }
        }
    }

    fn update(
        &mut self,
        place: &Place,
        old: VariableId,
        value: &Expr,
        yields_old: bool,
        later: Variables,
    ) -> Reg {
        let place = self.locate(place, value.assigns);
        if let Located::Local(variable) = place {
            let before = yields_old.then(|| self.snapshot(variable));
            self.compute(value, Destination::Variable(self.homes[variable.0]));
            return before.unwrap_or_else(|| self.variable(variable, later));
        }
        let before = self.temporary();
        self.homes[old.0] = before;
        let load = self.load(place, before);
        self.code.push(load);
        let after = if yields_old { self.temporary() } else { before };
        self.compute(value, Destination::Variable(after));
        self.store(place, after, value);
        before
    }

    fn locate(&mut self, place: &Place, later: Variables) -> Located {
        match place {
            Place::Local(variable) => Located::Local(*variable),
            Place::Field(object, field) => {
                let object = self.operand(object, later);
                self.locate_field(*field, Some(object))
            }
            Place::Static(discarded, field) => {
                discarded.iter().for_each(|expr| self.effect(expr));
                self.locate_field(*field, None)
            }
            Place::Element { array, index } => {
                let element = array.ty.class().and_then(|class| self.model.element_type(class));
                Located::Element {
                    ty: element.expect("the checker found an array"),
                    array: self.operand(array, index.assigns.union(later)),
                    index: self.operand(index, later),
                }
            }
        }
    }

    fn locate_field(&self, id: FieldId, object: Option<Reg>) -> Located {
        let info = self.model.field(id);
        let (storage, volatile) = (info.ty.storage(), info.modifiers.has(Modifier::Volatile));
        match (info.address, object) {
            (Some(Address::Offset(offset)), Some(object)) => {
                Located::Field { object, offset, storage, volatile }
            }
            (Some(Address::Static(field)), None) => {
                Located::Static { field, class: info.class, kind: storage.kind(), volatile }
            }
            _ => unreachable!("constants are folded, and never assigned"),
        }
    }

    /// Gives the instruction that reads a place.
    fn load(&mut self, place: Located, dst: Reg) -> Op {
        match place {
            Located::Local(_) => unreachable!("a local is used in place"),
            Located::Field { object, offset, storage, volatile: true } => {
                Op::GetVolatile { storage, dst, object, offset }
            }
            Located::Field { object, offset, storage, .. } => {
                Op::get_field(storage, dst, object, offset)
            }
            Located::Static { field, class, kind, volatile } => {
                self.initialize(class);
                Op::GetStatic { kind, volatile, dst, field }
            }
            Located::Element { array, index, ty } => {
                Op::get_element(ty.storage(), dst, array, index)
            }
        }
    }

    /// Stores `src`, which holds the result of `value`.
    fn store(&mut self, place: Located, src: Reg, value: &Expr) {
        let op = match place {
            Located::Local(_) => unreachable!("a local is written in place"),
            Located::Field { object, offset, storage, volatile: true } => {
                Op::PutVolatile { storage, src, object, offset }
            }
            Located::Field { object, offset, storage, .. } => {
                Op::put_field(storage, src, object, offset)
            }
            Located::Static { field, class, kind, volatile } => {
                self.initialize(class);
                Op::PutStatic { kind, volatile, src, field }
            }
            Located::Element { array, index, ty: Type::Object(class) }
                if !self.model.class(class).def.is_final
                    && !matches!(*value.kind, ExprKind::Null) =>
            {
                Op::PutElementChecked { src, array, index }
            }
            Located::Element { array, index, ty } => {
                Op::put_element(ty.storage(), src, array, index)
            }
        };
        self.code.push(op);
    }
}
