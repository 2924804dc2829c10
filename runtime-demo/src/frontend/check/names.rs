//! What names mean: variables, fields, classes and packages.

use std::mem::replace;

use super::{Checker, This};
use crate::bytecode::{ClassId, Type};
use crate::frontend::constant::Constant;
use crate::frontend::diagnostic::{Error, Result, bail};
use crate::frontend::limits;
use crate::frontend::model::{Constness, FieldId, OBJECT, Ty, missing_class};
use crate::frontend::source::Span;
use crate::frontend::syntax::{self, ExprKind as Syntax, Ident, Modifier};
use crate::frontend::typed::{Expr, ExprKind, Place};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Access {
    Read,
    Write,
    /// A read, then a write.
    Update,
}

/// What stands before a dot.
pub(super) enum Qualifier {
    Value(Expr),
    Class(ClassId),
}

/// What a simple or a dotted name refers to.
enum Meaning {
    /// By its position in the scope.
    Local(usize),
    Field(Option<Expr>, FieldId),
    Length(Expr),
    Class(ClassId),
    /// Nothing, unless more names make it a class.
    Package(Vec<Ident>),
}

impl Checker<'_> {
    /// `user` says what needs `this`.
    pub(super) fn this(&mut self, user: impl std::fmt::Display, span: Span) -> Result<Expr> {
        match self.this {
            This::Static => bail!(span, "{user} cannot be used from a static context"),
            This::Unconstructed => {
                bail!(span, "{user} cannot be used before the superclass's constructor has run")
            }
            This::Available(variable) => {
                self.uses_this = true;
                Ok(self.read_variable(variable))
            }
        }
    }

    /// The receiver of an instance member that a simple name found in `owner`.
    pub(super) fn implicit_this(&mut self, owner: ClassId, name: &Ident) -> Result<Expr> {
        if owner != self.viewer.class {
            bail!(
                name.span,
                "the instance member `{name}` cannot be used from a static nested class"
            );
        }
        self.this(format_args!("the instance member `{name}`"), name.span)
    }

    pub(super) fn super_object(&mut self, span: Span) -> Result<Expr> {
        let this = self.this("`super`", span)?;
        let class = self.model.class(self.viewer.class);
        if class.is_interface() {
            bail!(span, "`super` cannot be used in an interface");
        }
        Ok(Expr { ty: class.def.superclass.unwrap_or(OBJECT).into(), ..this })
    }

    pub(super) fn named_value(&mut self, expr: &syntax::Expr) -> Result<Expr> {
        match self.meaning(expr, Access::Read)? {
            Meaning::Class(class) => {
                bail!(expr.span, "`{}` is a class, not a value", self.model.name(class))
            }
            Meaning::Package(path) => Err(missing_variable(&path)),
            meaning => self.read(meaning, expr.span),
        }
    }

    pub(super) fn qualifier(&mut self, expr: &syntax::Expr) -> Result<Qualifier> {
        self.qualifier_or_package(expr)?.map_err(|path| missing_qualifier(&path))
    }

    fn qualifier_or_package(
        &mut self,
        expr: &syntax::Expr,
    ) -> Result<Result<Qualifier, Vec<Ident>>> {
        if !matches!(expr.kind, Syntax::Name(_) | Syntax::Field { .. }) {
            return Ok(Ok(Qualifier::Value(self.value(expr)?)));
        }
        Ok(match self.meaning(expr, Access::Read)? {
            Meaning::Class(class) => Ok(Qualifier::Class(class)),
            Meaning::Package(path) => Err(path),
            meaning => Ok(Qualifier::Value(self.read(meaning, expr.span)?)),
        })
    }

    /// The class whose members a value has.
    pub(super) fn class_of(&self, value: &Expr, member: &Ident) -> Result<ClassId> {
        value.ty.class().ok_or_else(|| {
            let ty = self.model.type_name(value.ty);
            Error::new(member.span, format!("`{ty}` is not an object, so it has no `{member}`"))
        })
    }

    fn meaning(&mut self, expr: &syntax::Expr, access: Access) -> Result<Meaning> {
        match &expr.kind {
            Syntax::Name(name) => self.simple_name(name, access),
            Syntax::Field { target, name } => match self.qualifier_or_package(target)? {
                Ok(qualifier) => self.member(qualifier, name),
                Err(mut package) => {
                    self.model.spend(1, name.span)?;
                    if let Some(class) = self.model.find_in_package(self.viewer, &package, name) {
                        return Ok(Meaning::Class(class));
                    }
                    package.push(name.clone());
                    Ok(Meaning::Package(package))
                }
            },
            _ => bail!(expr.span, "only a variable, a field or an array element can be assigned"),
        }
    }

    fn simple_name(&mut self, name: &Ident, access: Access) -> Result<Meaning> {
        if let Some(&position) = self.positions.get(&name.name) {
            let local = &mut self.scope[position];
            local.is_mentioned = true;
            if access != Access::Write && self.unassigned.contains(position) {
                bail!(name.span, "the variable `{name}` might not have been initialized");
            }
            return Ok(Meaning::Local(position));
        }
        let mut scope = Some(self.viewer.class);
        while let Some(class) = scope {
            if let Some(id) = self.model.find_field(self.viewer, class, name)? {
                let field = self.model.field(id);
                let is_ahead = field.class == self.viewer.class
                    && field.is_static() == (self.this == This::Static)
                    && self.initializer_start.is_some_and(|start| field.name.span.start >= start);
                if is_ahead && access != Access::Write {
                    bail!(name.span, "illegal forward reference: `{name}` is not initialized yet");
                }
                let object = (!field.is_static()).then(|| self.implicit_this(class, name));
                // Only by its simple name is an instance constant a constant expression.
                let is_constant = access == Access::Read && self.field_constant(id)?.is_some();
                return Ok(Meaning::Field(object.transpose()?.filter(|_| !is_constant), id));
            }
            scope = self.model.class(class).outer;
        }
        let class = self.model.find_class(self.viewer, Some(self.viewer.class), name)?;
        Ok(class.map_or_else(|| Meaning::Package(vec![name.clone()]), Meaning::Class))
    }

    fn member(&mut self, qualifier: Qualifier, name: &Ident) -> Result<Meaning> {
        let (class, object) = match qualifier {
            Qualifier::Class(class) => (class, None),
            Qualifier::Value(value) => {
                let class = self.class_of(&value, name)?;
                if &*name.name == "length" && self.model.element_type(class).is_some() {
                    return Ok(Meaning::Length(value));
                }
                (class, Some(value))
            }
        };
        let Some(id) = self.model.find_field(self.viewer, class, name)? else {
            return match self.model.find_nested_class(self.viewer, class, name)? {
                Some(nested) if object.is_none() => Ok(Meaning::Class(nested)),
                _ => Err(self.model.missing_member("field", class, name)),
            };
        };
        let field = self.model.field(id);
        if !self.model.may_access(self.viewer, field.class, field.modifiers) {
            bail!(name.span, "`{name}` is private to `{}`", self.model.name(field.class));
        } else if object.is_none() && !field.is_static() {
            bail!(name.span, "the instance field `{name}` needs an object");
        }
        Ok(Meaning::Field(object, id))
    }

    fn read(&mut self, meaning: Meaning, span: Span) -> Result<Expr> {
        Ok(match meaning {
            Meaning::Local(position) => match self.scope[position].constant.clone() {
                Some(constant) => self.literal(constant, span),
                None => Expr {
                    line: self.line(span),
                    ..self.read_variable(self.scope[position].variable)
                },
            },
            Meaning::Length(array) => self.node(ExprKind::Length(array), Ty::INT, span),
            Meaning::Field(object, id) => match (self.field_constant(id)?, object) {
                (Some(constant), None) => self.literal(constant, span),
                (Some(constant), Some(mut object)) => {
                    if !self.model.field(id).is_static() {
                        object = self.node(ExprKind::NullCheck(object), Ty::Void, span);
                    }
                    let value = self.literal(constant, span);
                    self.node(ExprKind::Sequence(object, value), self.model.field(id).ty, span)
                }
                (None, object) => {
                    let (place, ty) = self.field_place(object, id);
                    self.node(ExprKind::Read(place), ty, span)
                }
            },
            Meaning::Class(_) | Meaning::Package(_) => unreachable!("callers set these aside"),
        })
    }

    pub(super) fn field_place(&self, object: Option<Expr>, id: FieldId) -> (Place, Type) {
        let field = self.model.field(id);
        match object {
            Some(object) if !field.is_static() => (Place::Field(object, id), field.ty),
            object => (Place::Static(object, id), field.ty),
        }
    }

    /// Checks the target of an assignment.
    pub(super) fn place(&mut self, expr: &syntax::Expr, access: Access) -> Result<(Place, Type)> {
        let span = expr.span;
        let meaning = match &expr.kind {
            Syntax::Parenthesized(inner) => return self.place(inner, access),
            Syntax::Index { array, index } => return self.element(array, index),
            _ => self.meaning(expr, access)?,
        };
        match meaning {
            Meaning::Local(position) => {
                let local = &self.scope[position];
                if self.viewer.is_debugger {
                    bail!(span, "an expression cannot assign the local variable `{}`", local.name);
                } else if local.is_fixed {
                    bail!(span, "cannot assign the final variable `{}`", local.name);
                }
                Ok((Place::Local(local.variable), self.variables[local.variable.0].ty))
            }
            Meaning::Field(object, id) => {
                let field = self.model.field(id);
                let is_initializing = self.initializes
                    && field.class == self.viewer.class
                    && field.is_static() == (self.this == This::Static)
                    && !field.has_initializer;
                if field.modifiers.has(Modifier::Final) && !is_initializing {
                    bail!(span, "cannot assign the final field `{}`", field.name);
                }
                Ok(self.field_place(object, id))
            }
            Meaning::Length(_) => bail!(span, "cannot assign the length of an array"),
            Meaning::Class(class) => {
                bail!(span, "cannot assign the class `{}`", self.model.name(class))
            }
            Meaning::Package(path) => Err(missing_variable(&path)),
        }
    }

    /// The field's value, if it is a constant. The fields of a cycle are not: each counts as a
    /// variable while its own initializer is being looked at.
    pub fn field_constant(&mut self, id: FieldId) -> Result<Option<Constant>> {
        let field = &mut self.model.fields[id.0];
        let (class, ty, is_static, span) =
            (field.class, field.ty, field.is_static(), field.name.span);
        let constant = match replace(&mut field.constness, Constness::Variable) {
            Constness::Constant(constant) => Some(constant),
            Constness::Unknown(initializer) if may_be_constant(&initializer) => {
                let constant_depth = self.constant_depth + initializer.height;
                if constant_depth > limits::NESTING {
                    let limit = limits::NESTING;
                    bail!(
                        span,
                        "constants depend on each other too deeply: the limit is {limit} levels"
                    );
                }
                let mut inner = Checker::new(self.model, self.files, class);
                inner.constant_depth = constant_depth;
                inner.initializer_start = Some(span.start);
                if !is_static {
                    inner.add_this();
                }
                let value = inner.initializer(&initializer, ty)?;
                inner.constant(&value).cloned()
            }
            Constness::Unknown(_) | Constness::Variable => None,
        };
        if let Some(constant) = &constant {
            self.model.fields[id.0].constness = Constness::Constant(constant.clone());
        }
        Ok(constant)
    }
}

fn missing_variable(path: &[Ident]) -> Error {
    match path {
        [name] => no_variable(name),
        _ => missing_qualifier(path),
    }
}

/// What stands before a dot may have been meant as a variable or as a class. Its spelling says which.
fn missing_qualifier(path: &[Ident]) -> Error {
    let suggests_class = |Ident { name, .. }: &Ident| {
        name.starts_with(char::is_uppercase) && name.contains(char::is_lowercase)
    };
    match matches!(&*path[0].name, "java" | "javax") || path.iter().any(suggests_class) {
        true => missing_class(path),
        false => no_variable(&path[0]),
    }
}

fn no_variable(name: &Ident) -> Error {
    Error::new(name.span, format!("cannot find the variable `{name}`"))
}

/// Whether an expression has only the forms that a constant expression may.
fn may_be_constant(expr: &syntax::Expr) -> bool {
    match &expr.kind {
        Syntax::Literal(_) | Syntax::Name(_) => true,
        Syntax::Parenthesized(operand)
        | Syntax::Field { target: operand, .. }
        | Syntax::Unary { operand, .. }
        | Syntax::Cast { operand, .. } => may_be_constant(operand),
        Syntax::Binary { left, right, .. } => may_be_constant(left) && may_be_constant(right),
        Syntax::Conditional { condition, then, otherwise } => {
            may_be_constant(condition) && may_be_constant(then) && may_be_constant(otherwise)
        }
        _ => false,
    }
}
