//! Whole bodies: methods, constructors, class initializers and a debugger's expressions.

use std::mem::take;

use super::{Checker, This};
use crate::bytecode::{self, ClassId, MethodId, Type};
use crate::frontend::diagnostic::{Result, bail};
use crate::frontend::model::{Constness, Declared, DeclaredMember, FieldId, OBJECT, Ty};
use crate::frontend::source::Span;
use crate::frontend::syntax::{self, Ident, Modifier, UnaryOp};
use crate::frontend::typed::{Body, Catch, Dispatch, Expr, ExprKind, Stmt, StmtKind, VariableId};

/// A debugger's expression, as the body of a static method.
pub(in crate::frontend) struct Evaluation {
    pub body: Body,
    /// For each parameter, the index of the visible local that it is.
    pub locals: Vec<usize>,
    pub runs_code: bool,
}

impl Checker<'_> {
    pub(super) fn add_this(&mut self) -> VariableId {
        let this = self.add_variable(Some("this".into()), Type::Object(self.viewer.class));
        self.this = This::Available(this);
        this
    }

    fn parameters(
        &mut self,
        id: MethodId,
        written: &[syntax::Variable],
    ) -> Result<Vec<VariableId>> {
        let is_static = self.model.method(id).is(Modifier::Static);
        let mut parameters = Vec::from_iter((!is_static).then(|| self.add_this()));
        for (index, parameter) in written.iter().enumerate() {
            let ty = self.model.method(id).parameters[index];
            parameters.push(self.declare(&parameter.name, ty, parameter.is_final)?);
        }
        Ok(parameters)
    }

    pub fn method(mut self, id: MethodId, method: &syntax::Method) -> Result<Body> {
        let parameters = self.parameters(id, &method.parameters)?;
        let returns = self.model.method(id).returns;
        let Some(block) = &method.body else {
            return Ok(self.finish(parameters, returns, Vec::new()));
        };
        self.returns = Some(returns.into());
        let mut statements = self.statements(&block.statements)?;
        let last_line = self.line(block.close);
        if returns.is_none() {
            statements.push(StmtKind::Return(None).at(last_line));
        } else if self.is_reachable {
            bail!(block.close, "missing `return`: `{}` can end without a value", method.name);
        }
        if method.modifiers.has(Modifier::Synchronized) {
            let monitor = match self.this {
                This::Available(this) => self.read_variable(this),
                _ => Expr::new(ExprKind::ClassLock(self.viewer.class), OBJECT, 0),
            };
            let line = statements.first().map_or(last_line, |first| first.line);
            let body = Box::new(StmtKind::Block(statements).at(line));
            statements = vec![StmtKind::Synchronized { monitor, body, last_line }.at(line)];
        }
        Ok(self.finish(parameters, returns, statements))
    }

    /// Also gives the constructor that this one starts by calling.
    pub fn constructor_body(
        mut self,
        id: MethodId,
        method: Option<&syntax::Method>,
        class: &Declared<'_>,
    ) -> Result<(Body, Option<MethodId>)> {
        let parameters = self.parameters(id, method.map_or(&[], |it| &it.parameters))?;
        let this = parameters[0];
        let chained = method.and_then(|it| it.chained.as_ref());
        let span = chained.map_or(self.model.method(id).span, |call| call.span);
        let calls_super = chained.is_none_or(|call| call.is_super);
        let callee_class =
            if calls_super { self.model.class(class.id).def.superclass } else { Some(class.id) };

        let (mut statements, mut callee) = (Vec::new(), None);
        if let Some(callee_class) = callee_class {
            self.this = This::Unconstructed;
            let written = chained.map_or(&[][..], |call| &call.arguments);
            let (method, mut arguments) = self.constructor(callee_class, written, span)?;
            self.this = This::Available(this);
            arguments.insert(0, self.read_variable(this));
            let call = ExprKind::Call { method, dispatch: Dispatch::Direct, arguments };
            statements.push(self.node(call, Ty::Void, span).into_statement());
            callee = Some(method);
        }
        self.initializes = true;
        if calls_super {
            let hidden_parameters = take(&mut self.positions);
            statements.extend(self.initializers(class, false)?);
            self.positions = hidden_parameters;
        }
        self.returns = Some(Ty::Void);
        let block = method.and_then(|it| it.body.as_ref());
        statements.extend(self.statements(block.map_or(&[], |it| &it.statements))?);
        statements.push(StmtKind::Return(None).at(self.line(block.map_or(span, |it| it.close))));
        let freezes = class.members.iter().any(|member| {
            let DeclaredMember::Field(id, _) = *member else { return false };
            let field = self.model.field(id);
            !field.is_static() && field.modifiers.has(Modifier::Final)
        });
        Ok((Body { freezes, ..self.finish(parameters, None, statements) }, callee))
    }

    /// A class's static initializers, or its instance ones, in the order of the source.
    fn initializers(&mut self, class: &Declared<'_>, are_static: bool) -> Result<Vec<Stmt>> {
        self.model.spend(class.members.len(), self.model.class(class.id).span)?;
        let mut statements = Vec::new();
        for member in &class.members {
            match *member {
                DeclaredMember::Field(id, field)
                    if self.model.field(id).is_static() == are_static =>
                {
                    statements.extend(self.field_initializer(id, field)?);
                }
                DeclaredMember::StaticBlock(block) if are_static => {
                    self.initializer_start = Some(block.open.start);
                    statements.push(self.block(block)?);
                    if !self.is_reachable {
                        bail!(block.open, "an initializer must be able to complete normally");
                    }
                }
                _ => {}
            }
        }
        self.initializer_start = None;
        Ok(statements)
    }

    fn field_initializer(
        &mut self,
        id: FieldId,
        written: &syntax::Variable,
    ) -> Result<Option<Stmt>> {
        let field = self.model.field(id);
        let is_folded = field.is_static() && matches!(field.constness, Constness::Constant(_));
        let Some(initializer) = written.initializer.as_ref().filter(|_| !is_folded) else {
            return Ok(None);
        };
        let span = written.name.span;
        let object = (!field.is_static()).then(|| self.this("a field", span)).transpose()?;
        let (place, ty) = self.field_place(object, id);
        self.initializer_start = Some(span.start);
        let value = self.initializer(initializer, ty)?;
        Ok(Some(self.node(ExprKind::Assign(place, value), ty, span).into_statement()))
    }

    /// The body of [`bytecode::Class::initializer`], which starts by initializing `supertypes`.
    pub fn class_initializer(
        mut self,
        class: &Declared<'_>,
        supertypes: &[ClassId],
    ) -> Result<Body> {
        self.initializes = true;
        let mut work: Vec<Stmt> =
            supertypes.iter().map(|&it| StmtKind::Initialize(it).at(0)).collect();
        work.extend(self.initializers(class, true)?);

        let id = || Expr::int(class.id.0 as i32);
        let variable = self.add_variable(None, Type::Object(self.model.library_class("Throwable")));
        let begun = self.call_vm("beginInitialization", vec![id()]);
        let end =
            |succeeded| self.call_vm("endInitialization", vec![id(), Expr::boolean(succeeded)]);
        let error = self.call_vm("initializationError", vec![self.read_variable(variable)]);
        // The native comes first, since it needs neither stack nor heap.
        let failure = vec![end(false).into_statement(), StmtKind::Throw(error).at(0)];
        let steps = [
            StmtKind::If {
                condition: Expr::new(ExprKind::Unary(UnaryOp::Not, begun), Ty::BOOLEAN, 0),
                then: Box::new(StmtKind::Return(None).at(0)),
                otherwise: None,
            },
            StmtKind::TryCatch {
                body: Box::new(StmtKind::Block(work).at(0)),
                catches: vec![Catch {
                    class: None,
                    variable,
                    body: StmtKind::Block(failure).at(0),
                }],
            },
            StmtKind::Expr(end(true)),
            StmtKind::Return(None),
        ];
        Ok(self.finish(Vec::new(), None, steps.map(|step| step.at(0)).into()))
    }

    fn call_vm(&self, name: &str, arguments: Vec<Expr>) -> Expr {
        let types: Vec<Type> = arguments.iter().map(|argument| argument.ty.stored()).collect();
        self.call_static(self.model.library_method("Vm", name, &types), arguments)
    }

    fn call_static(&self, method: MethodId, arguments: Vec<Expr>) -> Expr {
        let call = ExprKind::Call { method, dispatch: Dispatch::Static, arguments };
        Expr::new(call, self.model.method(method).returns, 0)
    }

    /// The body of [`bytecode::Program::entry`].
    pub fn entry(mut self, main: MethodId) -> Body {
        let arguments = self.add_variable(None, self.model.method(main).parameters[0]);
        let call = self.call_static(main, vec![self.read_variable(arguments)]);
        // As on HotSpot, the library is ready first. Later, the stack or the heap might be full.
        let classes = (0..).map(ClassId).zip(&self.model.classes);
        let library = classes.filter(|(_, it)| it.is_library() && it.def.initializer.is_some());
        let mut statements: Vec<_> =
            library.map(|(id, _)| StmtKind::Initialize(id).at(0)).collect();
        statements.extend([call.into_statement(), StmtKind::Return(None).at(0)]);
        self.finish(vec![arguments], None, statements)
    }

    /// Checks an expression as if it stood where `visible` are the variables in scope.
    pub fn evaluation(
        mut self,
        expr: &syntax::Expr,
        visible: &[bytecode::Local],
        expected: Option<Type>,
    ) -> Result<Evaluation> {
        self.viewer.is_debugger = true;
        // Each local becomes the variable of its own index.
        for local in visible {
            if local.name == "this" {
                self.add_this();
            } else {
                let name = Ident {
                    name: local.name.as_str().into(),
                    span: Span { end: 0, start: 0, ..expr.span },
                };
                self.positions.remove(&name.name);
                self.declare(&name, local.ty, false)?;
            }
        }
        let value = match expected {
            Some(ty) => self.initializer(expr, ty)?,
            None => self.expression(expr)?,
        };
        let mut used: Vec<VariableId> =
            self.scope.iter().filter(|it| it.is_mentioned).map(|it| it.variable).collect();
        if let (This::Available(this), true) = (self.this, self.uses_this) {
            used.insert(0, this);
        }
        let (returns, statements) = match value.ty {
            Ty::Void => (None, vec![value.into_statement(), StmtKind::Return(None).at(0)]),
            ty => (Some(ty.stored()), vec![StmtKind::Return(Some(value)).at(0)]),
        };
        let (locals, runs_code) = (used.iter().map(|it| it.0).collect(), self.runs_code);
        Ok(Evaluation { body: self.finish(used, returns, statements), locals, runs_code })
    }
}
