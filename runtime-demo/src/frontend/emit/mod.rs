//! Typed trees to register bytecode.
//!
//! Registers are handed out as a stack: parameters, then locals in scope, then temporaries. A local
//! is used in place as an operand unless a later operand may assign it, and an expression's last
//! instruction writes straight to where its value is wanted.

mod assembler;
mod calls;
mod concatenation;
mod conditions;
mod expressions;
mod operators;
mod scopes;
mod statements;

use self::assembler::Assembler;
use self::scopes::{Scope, ScopeKind};
use super::diagnostic::{Error, Result};
use super::limits;
use super::model::Model;
use super::source::Span;
use super::typed::Body;
use crate::bytecode::{ClassId, Handler, HeldLock, Local, MAX_REGISTERS, Method, Operand, Reg};

/// Makes a static, synthetic method of `class`; a caller changes what differs. `initialized` is a
/// class that is sure to be initialized, with its superclasses, whenever the code runs.
pub(super) fn emit(
    model: &mut Model,
    body: &Body,
    name: &str,
    class: ClassId,
    initialized: Option<ClassId>,
    span: Span,
) -> Result<Method> {
    let mut emitter = Emitter {
        model,
        body,
        span,
        initialized,
        code: Assembler::new(),
        homes: vec![Reg(0); body.variables.len()],
        free: 0,
        registers: 0,
        depth: 0,
        receivers: Vec::new(),
        scopes: Vec::new(),
        operands: Vec::new(),
        handlers: Vec::new(),
        locals: Vec::new(),
        locks: Vec::new(),
        error: None,
    };
    for &parameter in &body.parameters {
        let home = emitter.temporary();
        emitter.homes[parameter.0] = home;
        emitter.open(ScopeKind::Variable(parameter, home));
    }
    emitter.block(&body.statements);
    emitter.close_variables(0);
    emitter.has_room();
    if let Some(error) = emitter.error {
        return Err(error);
    }
    emitter.model.spend(8 * emitter.code.pc() as usize, span)?;

    let (code, lines, switches) = emitter.code.finish();
    emitter.locals.sort_by_key(|local| (local.reg, local.range.start));
    Ok(Method {
        name: name.to_owned(),
        class,
        parameters: body.parameters.iter().map(|it| body.variables[it.0].ty).collect(),
        returns: body.returns,
        is_static: true,
        is_final: false,
        is_synthetic: true,
        selector: None,
        registers: emitter.registers,
        code,
        lines,
        operands: emitter.operands,
        receivers: emitter.receivers,
        switches,
        handlers: emitter.handlers,
        locals: emitter.locals,
        locks: emitter.locks,
    })
}

struct Emitter<'a> {
    model: &'a mut Model,
    body: &'a Body,
    /// Where a method that is past a limit is reported.
    span: Span,
    initialized: Option<ClassId>,
    code: Assembler,
    /// The register of each variable that is in scope.
    homes: Vec<Reg>,
    /// The first register that is not in use.
    free: u16,
    registers: u16,
    /// Levels of statements, which a copied `finally` block adds to.
    depth: u32,
    receivers: Vec<ClassId>,
    scopes: Vec<Scope<'a>>,
    operands: Vec<Operand>,
    handlers: Vec<Handler>,
    locals: Vec<Local>,
    locks: Vec<HeldLock>,
    /// The first limit that was passed. From then on statements are skipped.
    error: Option<Error>,
}

impl Emitter<'_> {
    fn temporary(&mut self) -> Reg {
        let reg = Reg(self.free);
        if reg.index() < MAX_REGISTERS {
            self.free += 1;
            self.registers = self.registers.max(self.free);
        } else {
            self.exceed(MAX_REGISTERS, "variables and intermediate values at once");
        }
        reg
    }

    /// Frees the registers that `emit` takes.
    fn with_temporaries(&mut self, emit: impl FnOnce(&mut Self)) {
        let free = self.free;
        emit(self);
        self.free = free;
    }

    fn exceed(&mut self, limit: usize, what: &str) {
        self.error.get_or_insert_with(|| {
            Error::new(self.span, format!("this code is too large: the limit is {limit} {what}"))
        });
    }

    /// Whether no limit has been passed.
    fn has_room(&mut self) -> bool {
        if self.code.pc() as usize > limits::METHOD_INSTRUCTIONS {
            let what = "instructions in a method, with `finally` blocks copied to each exit";
            self.exceed(limits::METHOD_INSTRUCTIONS, what);
        } else if self.depth > 4 * limits::NESTING {
            self.exceed(
                limits::NESTING as usize,
                "levels, with `finally` blocks copied to each exit",
            );
        } else if self.error.is_none() {
            self.error = self.model.spend(1, self.span).err();
        }
        self.error.is_none()
    }
}
