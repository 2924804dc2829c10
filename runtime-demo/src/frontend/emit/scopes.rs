//! What surrounds the code being emitted, and how a jump gets out of it.
//!
//! A jump or a `return` runs its own copy of each `finally` block and unlocks each monitor that it
//! leaves. That code lies among the instructions of the constructs that it has left, but is not
//! part of them, so a scope covers a list of ranges.

use std::ops::Range;

use super::Emitter;
use super::assembler::Label;
use crate::bytecode::{Local, Op, Pc, Reg};
use crate::frontend::typed::{Stmt, Target, VariableId};

#[derive(Clone, Copy)]
pub(super) enum ScopeKind<'a> {
    Variable(VariableId, Reg),
    /// `next` is where `continue` goes, if it is a loop.
    Target {
        target: Target,
        end: Label,
        next: Label,
    },
    Try,
    Finally(&'a Stmt),
    Lock {
        object: Reg,
        nested: Reg,
    },
}

pub(super) struct Scope<'a> {
    kind: ScopeKind<'a>,
    /// The start of the range that is still growing.
    since: Pc,
    ranges: Vec<Range<Pc>>,
}

impl Scope<'_> {
    fn end_range(&mut self, pc: Pc) {
        if self.since < pc {
            self.ranges.push(self.since..pc);
        }
    }

    fn is_finally(&self) -> bool {
        matches!(self.kind, ScopeKind::Finally(_))
    }

    fn needs_cleanup(&self) -> bool {
        self.is_finally() || matches!(self.kind, ScopeKind::Lock { .. })
    }
}

impl<'a> Emitter<'a> {
    pub(super) fn open(&mut self, kind: ScopeKind<'a>) {
        self.scopes.push(Scope { kind, since: self.code.pc(), ranges: Vec::new() });
    }

    /// Emits `inside` in a scope, and gives the ranges that the scope covered.
    pub(super) fn within(
        &mut self,
        kind: ScopeKind<'a>,
        inside: impl FnOnce(&mut Self),
    ) -> Vec<Range<Pc>> {
        self.open(kind);
        inside(self);
        let mut scope = self.scopes.pop().expect("opened above");
        scope.end_range(self.code.pc());
        scope.ranges
    }

    /// Ends the scopes from `depth` on, which are all of variables.
    pub(super) fn close_variables(&mut self, depth: usize) {
        for mut scope in self.scopes.drain(depth..) {
            scope.end_range(self.code.pc());
            let ScopeKind::Variable(variable, reg) = scope.kind else { continue };
            let variable = &self.body.variables[variable.0];
            if let Some(name) = &variable.name {
                self.model.charge(scope.ranges.len() * (8 + name.len() / 8));
                let local = |range| Local { name: name.to_string(), ty: variable.ty, reg, range };
                self.locals.extend(scope.ranges.into_iter().map(local));
            }
        }
    }

    /// The depth of a statement's scope, and where `break` or `continue` goes.
    pub(super) fn find_target(&self, wanted: Target, is_continue: bool) -> (usize, Label) {
        let found =
            self.scopes.iter().enumerate().rev().find_map(|(depth, scope)| match scope.kind {
                ScopeKind::Target { target, end, next } if target == wanted => {
                    Some((depth, if is_continue { next } else { end }))
                }
                _ => None,
            });
        found.expect("the checker found the target")
    }

    pub(super) fn needs_cleanup(&self, depth: usize) -> bool {
        self.model.charge((self.scopes.len() - depth) / 4);
        self.scopes[depth..].iter().any(Scope::needs_cleanup)
    }

    pub(super) fn is_in_try_finally(&self) -> bool {
        self.scopes.iter().any(Scope::is_finally)
    }

    /// Leaves the scopes from `depth` on, and then emits the instruction that goes elsewhere.
    pub(super) fn leave(&mut self, depth: usize, go: impl FnOnce(&mut Self)) {
        if !self.needs_cleanup(depth) {
            return go(self);
        }
        self.model.charge(2 * (self.scopes.len() - depth));
        let last_finally = (depth..self.scopes.len()).find(|&it| self.scopes[it].is_finally());
        let line = self.code.line;
        let mut left = Vec::new();
        while self.scopes.len() > depth {
            let mut scope = self.scopes.pop().expect("deeper than `depth`");
            if let ScopeKind::Lock { object, nested } = scope.kind {
                self.code.push(Op::MonitorExit { nested, object });
            }
            // A debugger still sees a variable, unless a `finally` block outside its scope runs.
            let ends = !matches!(scope.kind, ScopeKind::Variable(..))
                || last_finally.is_some_and(|finally| finally < self.scopes.len());
            if ends {
                scope.end_range(self.code.pc());
            }
            if let ScopeKind::Finally(finally) = scope.kind {
                self.statement(finally);
                self.code.line = line;
            }
            left.push((scope, ends));
        }
        go(self);
        for (scope, ended) in left.into_iter().rev() {
            let since = if ended { self.code.pc() } else { scope.since };
            self.scopes.push(Scope { since, ..scope });
        }
    }
}
