//! Syntax to typed trees: names, types, constants, reachability and definite assignment, in one
//! pass over each body.

mod bodies;
mod calls;
mod conversions;
mod expressions;
mod flow;
mod names;
mod operators;
mod statements;

use rustc_hash::FxHashMap;

use self::flow::{Exit, JumpTarget, Unassigned};
use super::constant::Constant;
use super::diagnostic::{Result, bail};
use super::model::{Model, Ty, Viewer};
use super::source::{Source, Span};
use super::syntax::{Ident, Name};
use super::typed::{Body, Expr, ExprKind, Place, Stmt, Variable, VariableId};
use crate::bytecode::{ClassId, MAX_REGISTERS, Type};

/// Checks one body.
pub(super) struct Checker<'a> {
    model: &'a mut Model,
    /// Indexed by [`Span::file`]. Code from any other file has no lines.
    files: &'a [Source],
    viewer: Viewer,
    this: This,
    /// `None` where `return` is not allowed.
    returns: Option<Ty>,
    /// Whether the code may assign its class's blank `final` fields.
    initializes: bool,
    /// In an initializer, where it starts. Fields from there on cannot be read by simple name.
    initializer_start: Option<u32>,
    /// The levels of syntax in the constants that are waiting for this one.
    constant_depth: u32,

    variables: Vec<Variable>,
    /// The local variables in scope. Definite assignment knows each by its position here.
    scope: Vec<Local>,
    positions: FxHashMap<Name, usize>,

    is_reachable: bool,
    unassigned: Unassigned,
    targets: Vec<JumpTarget>,
    /// The `break` and `continue` statements whose targets have not ended.
    exits: Vec<Exit>,

    uses_this: bool,
    /// Whether there was a call, a `new` or a `toString` of an object.
    runs_code: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum This {
    Static,
    /// In the arguments of `this(..)` or `super(..)`.
    Unconstructed,
    Available(VariableId),
}

struct Local {
    name: Name,
    variable: VariableId,
    /// It is `final`, and was given its value where it was declared.
    is_fixed: bool,
    constant: Option<Constant>,
    is_mentioned: bool,
}

impl<'a> Checker<'a> {
    pub fn new(model: &'a mut Model, files: &'a [Source], class: ClassId) -> Self {
        Self {
            model,
            files,
            viewer: class.into(),
            this: This::Static,
            returns: None,
            initializes: false,
            initializer_start: None,
            constant_depth: 0,
            variables: Vec::new(),
            scope: Vec::new(),
            positions: FxHashMap::default(),
            is_reachable: true,
            unassigned: Unassigned::default(),
            targets: Vec::new(),
            exits: Vec::new(),
            uses_this: false,
            runs_code: false,
        }
    }

    fn finish(
        self,
        parameters: Vec<VariableId>,
        returns: Option<Type>,
        statements: Vec<Stmt>,
    ) -> Body {
        Body { variables: self.variables, parameters, returns, statements, freezes: false }
    }

    fn line(&self, span: Span) -> u32 {
        self.files.get(span.file as usize).map_or(0, |file| file.line_of(span.start as usize))
    }

    fn node(&self, kind: ExprKind, ty: impl Into<Ty>, span: Span) -> Expr {
        Expr::new(kind, ty, self.line(span))
    }

    fn add_variable(&mut self, name: Option<Name>, ty: Type) -> VariableId {
        self.variables.push(Variable { name, ty });
        VariableId(self.variables.len() - 1)
    }

    fn read_variable(&self, variable: VariableId) -> Expr {
        Expr::new(ExprKind::Read(Place::Local(variable)), self.variables[variable.0].ty, 0)
    }

    /// Brings a variable that has a value into scope.
    fn declare(&mut self, name: &Ident, ty: Type, is_fixed: bool) -> Result<VariableId> {
        let position = self.scope.len();
        if position >= MAX_REGISTERS {
            bail!(name.span, "too many variables are in scope: the limit is {MAX_REGISTERS}");
        }
        if self.positions.insert(name.name.clone(), position).is_some() {
            bail!(name.span, "the variable `{name}` is already declared");
        }
        let name = name.name.clone();
        let variable = self.add_variable(Some(name.clone()), ty);
        self.scope.push(Local { name, variable, is_fixed, constant: None, is_mentioned: false });
        self.unassigned.remove(position);
        Ok(variable)
    }

    /// Ends the scope of the variables that `check` declares.
    fn scoped<T>(&mut self, check: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        let outer = self.scope.len();
        let checked = check(self)?;
        for local in self.scope.drain(outer..) {
            self.positions.remove(&local.name);
        }
        Ok(checked)
    }
}
