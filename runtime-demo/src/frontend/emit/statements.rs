//! Statements.

use std::ops::Range;

use super::Emitter;
use super::assembler::Label;
use super::expressions::Destination;
use super::scopes::ScopeKind;
use crate::bytecode::{ClassId, Handler, HeldLock, Op, Pc, Reg, SwitchTable};
use crate::frontend::typed::{
    Case, Catch, Expr, ExprKind, Loop, Place, Stmt, StmtKind, Target, VariableId, Variables,
};

impl<'a> Emitter<'a> {
    pub(super) fn block(&mut self, statements: &'a [Stmt]) {
        let (depth, free) = (self.scopes.len(), self.free);
        self.model.charge(statements.len());
        statements.iter().for_each(|statement| self.statement(statement));
        self.close_variables(depth);
        self.free = free;
    }

    pub(super) fn statement(&mut self, statement: &'a Stmt) {
        if !self.code.is_reachable() || !self.has_room() {
            return;
        }
        self.depth += 1;
        let line = self.code.line;
        self.code.line = statement.line;
        let start = self.code.pc();
        match &statement.kind {
            StmtKind::Expr(expr) => self.effect(expr),
            StmtKind::Declare(variable, initializer) => {
                self.homes[variable.0] = self.temporary();
                self.define(*variable, initializer.as_ref());
            }
            StmtKind::Block(statements) => self.block(statements),
            StmtKind::If { condition, then, otherwise } => {
                self.if_statement(condition, then, otherwise.as_deref());
            }
            StmtKind::Loop(turns) => self.loop_statement(turns),
            StmtKind::Switch { target, value, cases } => {
                self.with_temporaries(|this| this.switch(*target, value, cases));
            }
            StmtKind::Labeled(target, body) => {
                self.breakable(*target, |this, _| this.statement(body));
            }
            StmtKind::Break(target) => self.jump_to(*target, false),
            StmtKind::Continue(target) => self.jump_to(*target, true),
            StmtKind::Return(None) => self.leave(0, |this| {
                if this.body.freezes {
                    this.code.push(Op::Freeze {});
                }
                this.code.push(Op::ReturnVoid {});
            }),
            StmtKind::Return(Some(value)) => self.with_temporaries(|this| this.return_value(value)),
            StmtKind::Throw(value) => self.with_temporaries(|this| {
                let a = this.operand(value, Variables::NONE);
                this.code.at(statement.line).push(Op::Throw { a });
            }),
            StmtKind::TryCatch { body, catches } => self.try_catch(body, catches),
            StmtKind::TryFinally { body, finally } => self.try_finally(body, finally),
            StmtKind::Synchronized { monitor, body, last_line } => {
                self.with_temporaries(|this| this.synchronized(monitor, body, *last_line));
            }
            StmtKind::Initialize(class) => self.code.initialize(*class),
        }
        if self.code.pc() == start {
            self.code.line = line;
        }
        self.depth -= 1;
    }

    /// Gives a variable that has a register its first value, and opens its scope.
    fn define(&mut self, variable: VariableId, initializer: Option<&Expr>) {
        let home = self.homes[variable.0];
        match initializer {
            Some(value) => self.compute(value, Destination::Scratch(home)),
            None => self.zero(variable),
        }
        self.open(ScopeKind::Variable(variable, home));
    }

    fn zero(&mut self, variable: VariableId) {
        let kind = self.body.variables[variable.0].ty.kind();
        self.code.push(Op::Const { kind, dst: self.homes[variable.0], bits: 0 });
    }

    fn if_statement(&mut self, condition: &Expr, then: &'a Stmt, otherwise: Option<&'a Stmt>) {
        if condition.value().is_some() {
            let taken = if condition.is_always(true) { Some(then) } else { otherwise };
            return taken.into_iter().for_each(|taken| self.statement(taken));
        } else if let (Some(label), None) = (self.plain_jump(then, condition.line), otherwise) {
            return self.branch(condition, true, label);
        }
        let (skip, end) = (self.code.label(), self.code.label());
        self.branch(condition, false, skip);
        self.statement(then);
        if otherwise.is_some() {
            self.code.jump_quietly(end);
        }
        self.code.bind(skip);
        if let Some(otherwise) = otherwise {
            self.statement(otherwise);
        }
        self.code.bind(end);
    }

    /// Where a statement goes, if it is only a jump and a breakpoint could not tell it from `line`.
    fn plain_jump(&self, statement: &Stmt, line: u32) -> Option<Label> {
        let statement = match &statement.kind {
            StmtKind::Block(only) if only.len() == 1 => &only[0],
            _ => statement,
        };
        let (depth, label) = match statement.kind {
            StmtKind::Break(target) => self.find_target(target, false),
            StmtKind::Continue(target) => self.find_target(target, true),
            _ => return None,
        };
        (!self.needs_cleanup(depth) && statement.line == line).then_some(label)
    }

    fn jump_to(&mut self, target: Target, is_continue: bool) {
        let (depth, label) = self.find_target(target, is_continue);
        self.leave(depth, |this| this.code.jump(label));
    }

    /// Emits a statement that jumps can name. `emit` is given the labels of `break` and `continue`.
    fn breakable(&mut self, target: Target, emit: impl FnOnce(&mut Self, [Label; 2])) {
        let (end, next) = (self.code.label(), self.code.label());
        self.within(ScopeKind::Target { target, end, next }, |this| emit(this, [end, next]));
        self.code.bind(end);
    }

    fn loop_statement(&mut self, turns: &'a Loop) {
        let Loop { target, condition, tests_first, body, update } = turns;
        self.breakable(*target, |this, [end, next]| {
            if *tests_first {
                this.branch(condition, false, end);
            }
            if !this.code.is_reachable() {
                return;
            }
            let head = this.code.begin_loop();
            this.statement(body);
            this.code.bind(next);
            this.block(update);
            if condition.value().is_none() {
                this.code.at(condition.line);
            }
            this.branch(condition, true, head);
            this.code.end_loop(head);
        });
    }

    fn switch(&mut self, target: Target, value: &Expr, cases: &'a [Case]) {
        // A later case can see a variable whose declaration it has jumped over.
        for (index, case) in cases.iter().enumerate() {
            self.model.charge(1 + case.statements.len());
            for statement in &case.statements {
                if let StmtKind::Declare(variable, _) = statement.kind {
                    self.homes[variable.0] = self.temporary();
                    if index + 1 < cases.len() {
                        self.zero(variable);
                    }
                }
            }
        }
        let labels: Vec<Label> = cases.iter().map(|_| self.code.label()).collect();
        self.breakable(target, |this, [end, _]| {
            this.with_temporaries(|this| this.dispatch(value, cases, &labels, end));
            let depth = this.scopes.len();
            for (case, &label) in cases.iter().zip(&labels) {
                this.code.bind(label);
                for statement in &case.statements {
                    if let StmtKind::Declare(variable, initializer) = &statement.kind {
                        this.code.line = statement.line;
                        this.define(*variable, initializer.as_ref());
                    } else {
                        this.statement(statement);
                    }
                }
            }
            this.close_variables(depth);
        });
    }

    fn dispatch(&mut self, value: &Expr, cases: &[Case], labels: &[Label], end: Label) {
        let a = self.operand(value, Variables::NONE);
        let mut keyed = Vec::with_capacity(cases.len());
        let mut default = end;
        for (case, &label) in cases.iter().zip(labels) {
            match case.key {
                Some(key) => keyed.push((key, self.code.target(label))),
                None => default = label,
            }
        }
        keyed.sort_unstable();
        let table = SwitchTable { cases: keyed, default: self.code.target(default) };
        let table = self.code.add_switch(table);
        self.code.push(Op::Switch { a, table });
    }

    fn return_value(&mut self, value: &Expr) {
        let line = self.code.line;
        // A `finally` block may assign the variable that is being returned.
        let a = if self.is_in_try_finally() {
            self.copy(value)
        } else {
            self.operand(value, Variables::NONE)
        };
        self.code.line = line;
        self.leave(0, |this| this.code.push(Op::Return { kind: value.ty.kind(), a }));
    }

    /// Starts a handler for `ranges` here, and gives the register that receives the exception.
    fn handler(&mut self, ranges: &[Range<Pc>], class: Option<ClassId>) -> Reg {
        let (target, exception) = (self.code.enter_handler(), self.temporary());
        self.model.charge(8 * ranges.len());
        if self.has_room() {
            let handler =
                |range: &Range<Pc>| Handler { range: range.clone(), target, class, exception };
            self.handlers.extend(ranges.iter().map(handler));
        }
        exception
    }

    fn try_catch(&mut self, body: &'a Stmt, catches: &'a [Catch]) {
        let ranges = self.within(ScopeKind::Try, |this| this.statement(body));
        if ranges.is_empty() {
            return;
        }
        let end = self.code.label();
        for Catch { class, variable, body } in catches {
            self.code.jump_quietly(end);
            self.with_temporaries(|this| {
                let home = this.handler(&ranges, *class);
                this.code.line = body.line;
                this.homes[variable.0] = home;
                let depth = this.scopes.len();
                this.open(ScopeKind::Variable(*variable, home));
                this.statement(body);
                this.close_variables(depth);
            });
        }
        self.code.bind(end);
    }

    fn try_finally(&mut self, body: &'a Stmt, finally: &'a Stmt) {
        let ranges = self.within(ScopeKind::Finally(finally), |this| this.statement(body));
        self.statement(finally);
        if !ranges.is_empty() {
            self.rethrowing(&ranges, |this| this.statement(finally));
        }
    }

    /// Emits, out of the normal path, a handler that cleans up and throws the exception again.
    fn rethrowing(&mut self, ranges: &[Range<Pc>], clean_up: impl FnOnce(&mut Self)) {
        let end = self.code.label();
        self.code.jump_quietly(end);
        self.with_temporaries(|this| {
            let a = this.handler(ranges, None);
            clean_up(this);
            this.code.line = 0;
            this.code.push(Op::Throw { a });
        });
        self.code.bind(end);
    }

    fn synchronized(&mut self, monitor: &Expr, body: &'a Stmt, last_line: u32) {
        let is_this = matches!(*monitor.kind, ExprKind::Read(Place::Local(variable))
            if self.body.variables[variable.0].name.as_deref() == Some("this"));
        let object =
            if is_this { self.operand(monitor, Variables::NONE) } else { self.copy(monitor) };
        let nested = self.temporary();
        self.code.push(Op::MonitorEnter { nested, object });
        let unlock =
            |this: &mut Self| this.code.at(last_line).push(Op::MonitorExit { nested, object });
        let mut ranges = self.within(ScopeKind::Lock { object, nested }, |this| {
            this.statement(body);
            unlock(this);
        });
        let mut in_handler = 0;
        self.rethrowing(&ranges, |this| {
            in_handler = this.code.pc();
            unlock(this);
        });
        ranges.push(in_handler..in_handler + 1);
        self.locks.extend(ranges.into_iter().map(|range| HeldLock { range, object, nested }));
    }
}
