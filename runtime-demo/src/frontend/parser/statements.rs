//! Blocks and statements.

use super::Parser;
use super::types::is_primitive;
use crate::frontend::diagnostic::{Error, Result, bail};
use crate::frontend::lexer::Kind;
use crate::frontend::source::Span;
use crate::frontend::syntax::{
    BinaryOp, Block, Case, Catch, Expr, ExprKind, Ident, Stmt, StmtKind, Type, Variable,
};

impl Parser<'_> {
    pub(super) fn block(&mut self) -> Result<Block> {
        let open = self.expect(Kind::OpenBrace, "`{`")?;
        self.rest_of_block(open)
    }

    pub(super) fn rest_of_block(&mut self, open: Span) -> Result<Block> {
        let statements = self.statements()?;
        Ok(Block { statements, open, close: self.expect(Kind::CloseBrace, "`}`")? })
    }

    /// Statements and declarations, up to the end of a block or of a case.
    fn statements(&mut self) -> Result<Vec<Stmt>> {
        let mut statements = Vec::new();
        while !matches!(self.kind(), Kind::CloseBrace | Kind::Case | Kind::Default | Kind::End) {
            self.refuse_local_class()?;
            statements.push(if self.at_declaration() {
                let locals = self.locals()?;
                self.semicolon()?;
                locals
            } else {
                self.statement()?
            });
        }
        Ok(statements)
    }

    fn refuse_local_class(&self) -> Result<()> {
        let is_modifier = |kind| matches!(kind, Kind::Final | Kind::Abstract | Kind::Static);
        let modifiers = (0..).take_while(|&ahead| is_modifier(self.kind_at(ahead))).count();
        match self.kind_at(modifiers) {
            Kind::Class | Kind::Interface => Err(self.unsupported("local classes")),
            _ => self.refuse_other_kinds_of_class(modifiers),
        }
    }

    fn at_declaration(&self) -> bool {
        matches!(self.kind(), Kind::Final | Kind::At)
            || is_primitive(self.kind()) && self.kind_at(1) != Kind::Dot
            || self.skip_type(0).is_some_and(|after| self.kind_at(after) == Kind::Name)
    }

    fn locals(&mut self) -> Result<Stmt> {
        let span = self.span();
        let is_final = self.variable_modifiers()?;
        let ty = self.ty()?;
        Ok(Stmt { kind: StmtKind::Locals(self.declarators(&ty, is_final)?), span })
    }

    /// The names and initializers in `int a = 1, b[]`.
    pub(super) fn declarators(&mut self, ty: &Type, is_final: bool) -> Result<Vec<Variable>> {
        self.list(|parser| {
            let mut variable = parser.declarator(ty.clone(), is_final)?;
            if parser.eat(Kind::Assign) {
                variable.initializer = Some(parser.initializer()?.into());
            }
            Ok(variable)
        })
    }

    pub(super) fn declarator(&mut self, ty: Type, is_final: bool) -> Result<Variable> {
        let name = self.ident()?;
        Ok(Variable { name, ty: self.dimensions(ty)?, is_final, initializer: None })
    }

    /// The body of an `if`, a loop or a label.
    fn body(&mut self) -> Result<Box<Stmt>> {
        if self.at_declaration() {
            bail!(self.span(), "a declaration is not allowed here; put it in a block");
        }
        self.statement().map(Box::new)
    }

    fn statement(&mut self) -> Result<Stmt> {
        let span = self.span();
        Ok(Stmt { kind: self.nested(Self::statement_kind)?, span })
    }

    fn statement_kind(&mut self) -> Result<StmtKind> {
        let kind = match self.kind() {
            Kind::OpenBrace => return self.block().map(StmtKind::Block),
            Kind::If => return self.if_statement(),
            Kind::For => return self.for_statement(),
            Kind::Switch => return self.switch_statement(),
            Kind::Try => return self.try_statement(),
            Kind::While => {
                return Ok(StmtKind::While { condition: self.header()?, body: self.body()? });
            }
            Kind::Synchronized => {
                return Ok(StmtKind::Synchronized { monitor: self.header()?, body: self.block()? });
            }
            Kind::Name if self.kind_at(1) == Kind::Colon => {
                let label = self.ident()?;
                self.advance();
                return Ok(StmtKind::Labeled { label, body: self.body()? });
            }
            Kind::Assert => return Err(self.unsupported("`assert` statements")),
            Kind::Semicolon => StmtKind::Empty,
            Kind::Do => {
                self.advance();
                let body = self.body()?;
                if !self.at(Kind::While) {
                    return Err(self.unexpected("`while`"));
                }
                StmtKind::Do { body, condition: self.header()? }
            }
            Kind::Break => StmtKind::Break(self.jump_label()?),
            Kind::Continue => StmtKind::Continue(self.jump_label()?),
            Kind::Return => {
                self.advance();
                let has_value = !self.at(Kind::Semicolon);
                StmtKind::Return(has_value.then(|| self.expression()).transpose()?)
            }
            Kind::Throw => {
                self.advance();
                StmtKind::Throw(self.expression()?)
            }
            _ => self.expression_statement()?.kind,
        };
        self.semicolon()?;
        Ok(kind)
    }

    /// A keyword and the expression in parentheses after it.
    fn header(&mut self) -> Result<Box<Expr>> {
        self.advance();
        self.expect(Kind::OpenParen, "`(`")?;
        let expression = self.expression()?;
        self.expect(Kind::CloseParen, "`)`")?;
        Ok(expression)
    }

    fn jump_label(&mut self) -> Result<Option<Ident>> {
        self.advance();
        self.at(Kind::Name).then(|| self.ident()).transpose()
    }

    fn expression_statement(&mut self) -> Result<Stmt> {
        use ExprKind::{Assign, Call, New, Step};
        let span = self.span();
        let expression = self.expression()?;
        if matches!(expression.kind, Assign { .. } | Step { .. } | Call { .. } | New { .. }) {
            Ok(Stmt { kind: StmtKind::Expr(expression), span })
        } else if matches!(self.kind(), Kind::Semicolon | Kind::Comma | Kind::CloseParen) {
            bail!(span.to(self.previous_span()), "this expression is not a statement")
        } else {
            Err(self.unexpected("an assignment or a call"))
        }
    }

    fn if_statement(&mut self) -> Result<StmtKind> {
        let (condition, then) = (self.header()?, self.body()?);
        let otherwise = self.eat(Kind::Else).then(|| self.body()).transpose()?;
        Ok(StmtKind::If { condition, then, otherwise })
    }

    fn for_statement(&mut self) -> Result<StmtKind> {
        self.advance();
        self.expect(Kind::OpenParen, "`(`")?;
        let init = if self.at_declaration() {
            let locals = self.locals()?;
            if let StmtKind::Locals(variables) = &locals.kind
                && let [variable @ Variable { initializer: None, .. }] = &variables[..]
                && self.eat(Kind::Colon)
            {
                let (variable, array) = (Box::new(variable.clone()), self.expression()?);
                self.expect(Kind::CloseParen, "`)`")?;
                return Ok(StmtKind::ForEach { variable, array, body: self.body()? });
            }
            vec![locals]
        } else {
            self.expression_statements(Kind::Semicolon)?
        };
        self.semicolon()?;
        let condition = (!self.at(Kind::Semicolon)).then(|| self.expression()).transpose()?;
        self.semicolon()?;
        let update = self.expression_statements(Kind::CloseParen)?;
        self.expect(Kind::CloseParen, "`)`")?;
        Ok(StmtKind::For { init, condition, update, body: self.body()? })
    }

    fn expression_statements(&mut self, end: Kind) -> Result<Vec<Stmt>> {
        if self.at(end) { Ok(Vec::new()) } else { self.list(Self::expression_statement) }
    }

    fn switch_statement(&mut self) -> Result<StmtKind> {
        let value = self.header()?;
        self.expect(Kind::OpenBrace, "`{`")?;
        let mut cases = Vec::new();
        while !self.eat(Kind::CloseBrace) {
            let span = self.span();
            let value = if self.eat(Kind::Default) { None } else { Some(self.case_value()?) };
            self.refuse(Kind::Arrow, "arrow `switch` cases")?;
            self.expect(Kind::Colon, "`:`")?;
            cases.push(Case { value, span, statements: self.statements()? });
        }
        Ok(StmtKind::Switch { value, cases })
    }

    fn case_value(&mut self) -> Result<Box<Expr>> {
        self.expect(Kind::Case, "`case`, `default` or `}`")?;
        if self.at_declaration() {
            return Err(self.unsupported("`switch` patterns"));
        }
        self.in_case_label = true;
        let mut values = self.list(Self::expression)?;
        self.in_case_label = false;
        if let (Some(second), false) = (values.get(1), self.at(Kind::Arrow)) {
            return Err(Error::unsupported(second.span, "`case` labels with several values"));
        }
        Ok(values.swap_remove(0))
    }

    fn try_statement(&mut self) -> Result<StmtKind> {
        self.advance();
        self.refuse(Kind::OpenParen, "try-with-resources statements")?;
        let body = Box::new(self.block()?);
        let mut catches = Vec::new();
        while self.eat(Kind::Catch) {
            self.expect(Kind::OpenParen, "`(`")?;
            let is_final = self.variable_modifiers()?;
            let ty = self.ty()?;
            self.refuse(Kind::Binary(BinaryOp::Or), "multi-catch clauses")?;
            let variable = self.declarator(ty, is_final)?;
            self.expect(Kind::CloseParen, "`)`")?;
            catches.push(Catch { variable, body: self.block()? });
        }
        let finally = self.eat(Kind::Finally).then(|| self.block().map(Box::new)).transpose()?;
        if catches.is_empty() && finally.is_none() {
            return Err(self.unexpected("`catch` or `finally`"));
        }
        Ok(StmtKind::Try { body, catches, finally })
    }
}
