//! Statements.

use std::mem::{replace, take};

use rustc_hash::FxHashSet;

use super::Checker;
use super::flow::{Jump, JumpTarget};
use crate::bytecode::{ClassId, Type};
use crate::frontend::diagnostic::{Error, Result, bail};
use crate::frontend::model::Ty;
use crate::frontend::source::Span;
use crate::frontend::syntax::{self, BinaryOp, Ident, StmtKind as Syntax};
use crate::frontend::typed::{Case, Catch, Expr, ExprKind, Loop, Place, Stmt, StmtKind};

impl Checker<'_> {
    pub(super) fn block(&mut self, block: &syntax::Block) -> Result<Stmt> {
        let statements = self.scoped(|this| this.statements(&block.statements))?;
        Ok(StmtKind::Block(statements).at(self.line(block.open)))
    }

    /// Leaves the variables that they declare in scope.
    pub(super) fn statements(&mut self, statements: &[syntax::Stmt]) -> Result<Vec<Stmt>> {
        let mut checked = Vec::with_capacity(statements.len());
        for statement in statements {
            match &statement.kind {
                Syntax::Locals(locals) if self.is_reachable => {
                    locals.iter().try_for_each(|local| self.local(local, &mut checked))?;
                }
                _ => checked.push(self.statement(statement)?),
            }
        }
        Ok(checked)
    }

    fn local(&mut self, local: &syntax::Variable, checked: &mut Vec<Stmt>) -> Result<()> {
        let ty = self.model.resolve_type(self.viewer, &local.ty)?;
        let line = self.line(local.name.span);
        let position = self.scope.len();
        let variable =
            self.declare(&local.name, ty, local.is_final && local.initializer.is_some())?;
        self.unassigned.insert(position);
        let Some(initializer) = &local.initializer else {
            checked.push(StmtKind::Declare(variable, None).at(line));
            return Ok(());
        };
        let value = self.initializer(initializer, ty)?;
        self.unassigned.remove(position);
        if local.is_final {
            self.scope[position].constant = self.constant(&value).cloned();
        }
        if self.scope[position].is_mentioned {
            checked.push(StmtKind::Declare(variable, None).at(line));
            let assign = ExprKind::Assign(Place::Local(variable), value);
            checked.push(Expr::new(assign, ty, line).into_statement());
        } else {
            checked.push(StmtKind::Declare(variable, Some(value)).at(line));
        }
        Ok(())
    }

    fn statement(&mut self, statement: &syntax::Stmt) -> Result<Stmt> {
        let span = statement.span;
        if !self.is_reachable {
            bail!(span, "this statement is unreachable");
        }
        self.model.spend(self.unassigned.cost(), span)?;
        let kind = match &statement.kind {
            Syntax::Empty => Ok(StmtKind::Block(Vec::new())),
            Syntax::Locals(_) => unreachable!("the parser allows declarations only in lists"),
            Syntax::Block(block) => return self.block(block),
            Syntax::Expr(expr) => self.expression(expr).map(StmtKind::Expr),
            Syntax::If { condition, then, otherwise } => {
                self.if_statement(condition, then, otherwise.as_deref())
            }
            Syntax::While { condition, body } => self.while_loop(Some(condition), body, &[]),
            Syntax::Do { body, condition } => self.do_loop(body, condition),
            Syntax::For { init, condition, update, body } => self.scoped(|this| {
                let mut statements = this.statements(init)?;
                let turns = this.while_loop(condition.as_deref(), body, update)?;
                statements.push(turns.at(this.line(span)));
                Ok(StmtKind::Block(statements))
            }),
            Syntax::ForEach { variable, array, body } => {
                self.scoped(|this| this.for_each(variable, array, body))
            }
            Syntax::Switch { value, cases } => self.scoped(|this| this.switch(value, cases)),
            Syntax::Labeled { label, body } => self.labeled(label, body),
            Syntax::Break(label) => {
                self.jump(Jump::Break, label.as_ref(), span).map(StmtKind::Break)
            }
            Syntax::Continue(label) => {
                self.jump(Jump::Continue, label.as_ref(), span).map(StmtKind::Continue)
            }
            Syntax::Return(value) => self.return_statement(value.as_deref(), span),
            Syntax::Throw(value) => self.throw(value),
            Syntax::Try { body, catches, finally: None } => self.try_catch(body, catches),
            Syntax::Try { body, catches, finally: Some(finally) } => {
                self.try_finally(body, catches, finally)
            }
            Syntax::Synchronized { monitor, body } => self.synchronized(monitor, body),
        };
        Ok(kind?.at(self.line(span)))
    }

    fn if_statement(
        &mut self,
        condition: &syntax::Expr,
        then: &syntax::Stmt,
        otherwise: Option<&syntax::Stmt>,
    ) -> Result<StmtKind> {
        let (condition, when_false) = self.condition(condition)?;
        let then = Box::new(self.statement(then)?);
        let then_completes = replace(&mut self.is_reachable, true);
        let after_then = replace(&mut self.unassigned, when_false);
        let otherwise = otherwise.map(|it| self.statement(it).map(Box::new)).transpose()?;
        self.is_reachable |= then_completes;
        self.unassigned.unite(&after_then);
        Ok(StmtKind::If { condition, then, otherwise })
    }

    fn while_loop(
        &mut self,
        condition: Option<&syntax::Expr>,
        body: &syntax::Stmt,
        update: &[syntax::Stmt],
    ) -> Result<StmtKind> {
        let (condition, when_false) = match condition {
            Some(condition) => self.condition(condition)?,
            None => (Expr::boolean(true), Default::default()),
        };
        let open = self.open_target(JumpTarget::Loop);
        self.is_reachable = !condition.is_always(false);
        let body = self.statement(body)?;
        self.land(open, Jump::Continue);
        self.is_reachable = true;
        let update = self.statements(update)?;
        self.is_reachable = !condition.is_always(true);
        self.unassigned = when_false;
        self.close_target(open);
        let target = open.target;
        Ok(StmtKind::Loop(Box::new(Loop { target, condition, tests_first: true, body, update })))
    }

    fn do_loop(&mut self, body: &syntax::Stmt, condition: &syntax::Expr) -> Result<StmtKind> {
        let open = self.open_target(JumpTarget::Loop);
        let body = self.statement(body)?;
        self.land(open, Jump::Continue);
        let (condition, when_false) = self.condition(condition)?;
        self.is_reachable &= !condition.is_always(true);
        self.unassigned = when_false;
        self.close_target(open);
        let (target, update) = (open.target, Vec::new());
        Ok(StmtKind::Loop(Box::new(Loop { target, condition, tests_first: false, body, update })))
    }

    /// Becomes a loop over an index, with the array and its length in variables of their own.
    fn for_each(
        &mut self,
        variable: &syntax::Variable,
        array: &syntax::Expr,
        body: &syntax::Stmt,
    ) -> Result<StmtKind> {
        let line = self.line(variable.name.span);
        let ty = self.model.resolve_type(self.viewer, &variable.ty)?;
        let (value, element_type) = self.array(array)?;
        let held = self.add_variable(None, value.ty.stored());
        let [length, index] = [(); 2].map(|()| self.add_variable(None, Type::Int));
        let element =
            Place::Element { array: self.read_variable(held), index: self.read_variable(index) };
        let element = Expr::new(ExprKind::Read(element), element_type, line);
        let element = self.assignable(element, ty, array.span)?;
        let variable = self.declare(&variable.name, ty, variable.is_final)?;

        let before = self.unassigned.clone();
        let open = self.open_target(JumpTarget::Loop);
        let body = vec![StmtKind::Declare(variable, Some(element)).at(line), self.statement(body)?];
        self.land(open, Jump::Continue);
        (self.is_reachable, self.unassigned) = (true, before);
        self.close_target(open);

        let on_index = |op, right, ty| {
            Expr::new(ExprKind::Binary(op, self.read_variable(index), right), ty, line)
        };
        let step =
            ExprKind::Assign(Place::Local(index), on_index(BinaryOp::Add, Expr::int(1), Ty::INT));
        let turns = Loop {
            target: open.target,
            condition: on_index(BinaryOp::Lt, self.read_variable(length), Ty::BOOLEAN),
            tests_first: true,
            body: StmtKind::Block(body).at(line),
            update: vec![Expr::new(step, Ty::INT, line).into_statement()],
        };
        let count = Expr::new(ExprKind::Length(self.read_variable(held)), Ty::INT, line);
        let steps = [
            StmtKind::Declare(held, Some(value)),
            StmtKind::Declare(length, Some(count)),
            StmtKind::Declare(index, Some(Expr::int(0))),
            StmtKind::Loop(Box::new(turns)),
        ];
        Ok(StmtKind::Block(steps.into_iter().map(|step| step.at(line)).collect()))
    }

    fn switch(&mut self, selector: &syntax::Expr, cases: &[syntax::Case]) -> Result<StmtKind> {
        let value = self.value(selector)?;
        if value.ty == self.model.string_type().into() {
            return Err(Error::unsupported(selector.span, "`switch` statements on strings"));
        } else if !matches!(value.ty, Ty::INT | Ty::CHAR) {
            let found = self.model.type_name(value.ty);
            bail!(selector.span, "`switch` needs an `int` or a `char`, found `{found}`");
        }
        let mut on_entry = take(&mut self.unassigned);
        let open = self.open_target(JumpTarget::Switch);
        let mut keys = FxHashSet::default();
        let mut checked = Vec::with_capacity(cases.len());
        for case in cases {
            self.is_reachable = true;
            self.unassigned.unite(&on_entry);
            let key = case.value.as_ref().map(|it| self.case_key(it, value.ty)).transpose()?;
            if !keys.insert(key) {
                bail!(case.span, "this `switch` already has this label");
            }
            let first_local = self.scope.len();
            checked.push(Case { key, statements: self.statements(&case.statements)? });
            (first_local..self.scope.len()).for_each(|skipped| on_entry.insert(skipped));
        }
        if !keys.contains(&None) {
            self.is_reachable = true;
            self.unassigned.unite(&on_entry);
        }
        self.close_target(open);
        Ok(StmtKind::Switch { target: open.target, value, cases: checked })
    }

    fn case_key(&mut self, label: &syntax::Expr, selector: Ty) -> Result<i32> {
        let key = self.initializer(label, selector.stored())?;
        match key.value().and_then(|key| key.as_integer()) {
            Some(key) => Ok(key as i32),
            None => bail!(label.span, "a `case` label must be a constant"),
        }
    }

    fn labeled(&mut self, label: &Ident, body: &syntax::Stmt) -> Result<StmtKind> {
        if self.find_label(label).is_some() {
            bail!(label.span, "the label `{label}` is already in use");
        }
        let names_loop = matches!(
            body.kind,
            Syntax::While { .. } | Syntax::Do { .. } | Syntax::For { .. } | Syntax::ForEach { .. }
        );
        let open = self.open_target(JumpTarget::Label { name: label.name.clone(), names_loop });
        let body = self.statement(body)?;
        self.close_target(open);
        Ok(StmtKind::Labeled(open.target, Box::new(body)))
    }

    fn return_statement(&mut self, value: Option<&syntax::Expr>, span: Span) -> Result<StmtKind> {
        let value = match (self.returns, value) {
            (None, _) => bail!(span, "`return` is not allowed in an initializer"),
            (Some(Ty::Value(ty)), Some(value)) => Some(self.initializer(value, ty)?),
            (Some(Ty::Value(ty)), None) => {
                bail!(
                    span,
                    "this method must return a value of type `{}`",
                    self.model.type_name(ty)
                )
            }
            (Some(_), Some(value)) => bail!(value.span, "this method cannot return a value"),
            (Some(_), None) => None,
        };
        self.stop();
        Ok(StmtKind::Return(value))
    }

    fn throw(&mut self, value: &syntax::Expr) -> Result<StmtKind> {
        let throwable = Type::Object(self.model.library_class("Throwable"));
        let value = self.initializer(value, throwable)?;
        self.stop();
        Ok(StmtKind::Throw(value))
    }

    fn try_catch(&mut self, body: &syntax::Block, clauses: &[syntax::Catch]) -> Result<StmtKind> {
        let before = self.unassigned.clone();
        let body = Box::new(self.block(body)?);
        let mut catches: Vec<Catch> = Vec::with_capacity(clauses.len());
        for syntax::Catch { variable, body } in clauses {
            let earlier_completes = replace(&mut self.is_reachable, true);
            let after_earlier = replace(&mut self.unassigned, before.clone());
            let class = self.caught_class(&variable.ty, &catches)?;
            catches.push(self.scoped(|this| {
                let variable =
                    this.declare(&variable.name, Type::Object(class), variable.is_final)?;
                Ok(Catch { class: Some(class), variable, body: this.block(body)? })
            })?);
            self.is_reachable |= earlier_completes;
            self.unassigned.unite(&after_earlier);
        }
        Ok(StmtKind::TryCatch { body, catches })
    }

    fn caught_class(&mut self, written: &syntax::Type, earlier: &[Catch]) -> Result<ClassId> {
        let ty = self.model.resolve_type(self.viewer, written)?;
        let (model, name) = (&*self.model, self.model.type_name(ty));
        let is_throwable =
            |&class: &ClassId| model.is_subclass(class, model.library_class("Throwable"));
        let Some(class) = Ty::from(ty).class().filter(is_throwable) else {
            bail!(written.span, "`{name}` is not a `Throwable`");
        };
        if earlier.iter().filter_map(|it| it.class).any(|caught| model.is_subclass(class, caught)) {
            bail!(written.span, "`{name}` has already been caught");
        }
        Ok(class)
    }

    fn try_finally(
        &mut self,
        body: &syntax::Block,
        catches: &[syntax::Catch],
        finally: &syntax::Block,
    ) -> Result<StmtKind> {
        let before = self.unassigned.clone();
        let first_exit = self.exits.len();
        let body = Box::new(self.try_catch(body, catches)?.at(self.line(body.open)));
        let mut passing = self.exits.split_off(first_exit);
        let body_completes = replace(&mut self.is_reachable, true);
        let after_body = replace(&mut self.unassigned, before);

        let finally = Box::new(self.block(finally)?);
        if self.is_reachable {
            self.model.charge(passing.len() * self.unassigned.cost());
            passing.iter_mut().for_each(|exit| exit.unassigned.intersect(&self.unassigned));
            self.exits.append(&mut passing);
        }
        self.is_reachable &= body_completes;
        self.unassigned.intersect(&after_body);
        Ok(StmtKind::TryFinally { body, finally })
    }

    fn synchronized(&mut self, object: &syntax::Expr, block: &syntax::Block) -> Result<StmtKind> {
        let monitor = self.value(object)?;
        if monitor.ty.class().is_none() {
            let found = self.model.type_name(monitor.ty);
            bail!(object.span, "`synchronized` needs an object, found `{found}`");
        }
        let body = Box::new(self.block(block)?);
        Ok(StmtKind::Synchronized { monitor, body, last_line: self.line(block.close) })
    }
}
