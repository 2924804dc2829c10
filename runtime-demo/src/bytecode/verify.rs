//! Checks the rules that the engine relies on.

use std::ops::Range;

use super::Native::{Cos, Floor, Pow, Sin, Sqrt};
use super::liveness::Budget;
use super::{
    Kind, Liveness, Loop, MAX_REGISTERS, Method, MethodId, Op, Operand, Pc, Program, Reg, Retain,
    loops,
};

/// The most work on the liveness of one program. Ordinary code takes 20 steps an instruction. Only
/// thousands of loops or handlers inside each other, in a large method, come near this.
const STEPS: u64 = 100_000_000;

#[derive(Debug, thiserror::Error)]
pub enum VerifyError {
    /// It breaks a rule of the [module](super).
    #[error("bad bytecode in {method} at {pc}: {rule}")]
    Broken { method: String, pc: Pc, rule: &'static str },
    #[error("the method `{0}` is too complex to verify: the limit is {STEPS} steps")]
    TooComplex(String),
}

type Verdict = Result<(), (Pc, &'static str)>;

fn require(holds: bool, pc: Pc, rule: &'static str) -> Verdict {
    if holds { Ok(()) } else { Err((pc, rule)) }
}

/// Verifies every method, and that each call matches its callee.
pub fn verify(program: &Program) -> Result<(), VerifyError> {
    let mut budget = Budget(STEPS);
    program.methods.iter().try_for_each(|method| {
        verify_within(method, &mut budget)?;
        verify_calls(method, |id| Some(&program.methods[id.index()]))
    })
}

/// Verifies that each call in `method`, which has passed [`verify_method`], matches its callee, if
/// that is known.
pub fn verify_calls<'a>(
    method: &Method,
    find: impl Fn(MethodId) -> Option<&'a Method>,
) -> Result<(), VerifyError> {
    check_calls(method, find).map_err(|fault| error(method, fault))
}

/// Verifies what can be told from one method alone.
pub fn verify_method(method: &Method) -> Result<(), VerifyError> {
    verify_within(method, &mut Budget(STEPS))
}

fn verify_within(method: &Method, budget: &mut Budget) -> Result<(), VerifyError> {
    if method.code.is_empty() {
        return Ok(());
    }
    check_bounds(method).and_then(|()| check_loops(method)).map_err(|it| error(method, it))?;
    let liveness = Liveness::within(method, Retain::Locals, budget)
        .map_err(|_| VerifyError::TooComplex(method.name.clone()))?;
    check_kinds(method, &liveness).map_err(|fault| error(method, fault))
}

fn error(method: &Method, (pc, rule): (Pc, &'static str)) -> VerifyError {
    VerifyError::Broken { method: method.name.clone(), pc, rule }
}

fn check_bounds(method: &Method) -> Verdict {
    let end = method.code.len() as Pc;
    let exists = |reg: Reg| reg.0 < method.registers;
    let fits = |range: &Range<Pc>| range.start <= range.end && range.end <= end;
    let registers = usize::from(method.registers);
    require((method.parameters.len()..=MAX_REGISTERS).contains(&registers), 0, "register count")?;
    require(method.lines.len() == method.code.len(), 0, "one line for each instruction")?;
    let mut sites = 0;
    for (pc, &op) in (0..).zip(&method.code) {
        let effects = op.effects();
        let args = effects.args.is_none_or(|args| args.range().end <= method.operands.len());
        let table = effects.switch.is_none_or(|table| (table as usize) < method.switches.len());
        require(args && table, pc, "no such table entry")?;
        let mut operands = method.reads(pc).chain(effects.def);
        require(operands.all(|operand| exists(operand.reg)), pc, "no such register")?;
        require(method.successors(pc).all(|next| next < end), pc, "control leaves the code")?;
        if let Op::CallVirtual { site, args, .. } = op {
            require(u32::from(site) == sites, pc, "call sites are numbered in order")?;
            let receiver = method.args(args).first().map(|receiver| receiver.kind);
            require(receiver == Some(Kind::Ref), pc, "no receiver")?;
            sites += 1;
        }
    }
    require(method.receivers.len() == sites as usize, 0, "one receiver for each call site")?;
    for table in &method.switches {
        require(table.cases.is_sorted_by(|a, b| a.0 < b.0), 0, "switch keys are sorted")?;
    }
    for handler in &method.handlers {
        let follows = (handler.range.end..end).contains(&handler.target);
        require(fits(&handler.range) && follows && exists(handler.exception), 0, "bad handler")?;
    }
    let locals = method.locals.iter().all(|local| fits(&local.range) && exists(local.reg));
    let mut locks = method.locks.iter();
    require(locals, 0, "bad local")?;
    require(
        locks.all(|it| fits(&it.range) && exists(it.object) && exists(it.nested)),
        0,
        "bad lock",
    )
}

fn check_loops(method: &Method) -> Verdict {
    let mut loops = loops(method).into_iter().peekable();
    let mut open: Vec<Loop> = Vec::new();
    // For each instruction, the head of the innermost loop that it is in and is not the head of.
    let mut inside = Vec::with_capacity(method.code.len());
    for (pc, op) in (0..).zip(&method.code) {
        while open.pop_if(|innermost| innermost.last < pc).is_some() {}
        inside.push(open.last().map(|innermost| innermost.head));
        if let Some(next) = loops.next_if(|next| next.head == pc) {
            require(matches!(op, Op::Loop {}), pc, "a backward branch goes to a Loop")?;
            open.push(next);
        }
    }
    let enters = |from: Pc, to: Pc| inside[to as usize].is_some_and(|head| from < head);
    for handler in &method.handlers {
        let is_inside = enters(handler.range.start, handler.target);
        require(!is_inside, handler.target, "a handler in a loop for code outside it")?;
    }
    (0..method.code.len() as Pc).try_for_each(|pc| {
        require(!method.targets(pc).any(|to| enters(pc, to)), pc, "a branch into a loop")
    })
}

fn check_kinds(method: &Method, liveness: &Liveness) -> Verdict {
    let is_parameter = |live: &Operand| {
        method.parameters.get(live.reg.index()).is_some_and(|ty| ty.kind() == live.kind)
    };
    require(liveness.before(method, 0).iter().all(is_parameter), 0, "read before it is written")?;
    if let Some(pc) = liveness.conflict(method) {
        return Err((pc, "read as another kind"));
    }
    for (pc, op) in (0..).zip(&method.code) {
        if let Op::Native { native: Sqrt | Floor | Sin | Cos | Pow, .. } = op {
            let mut operands = method.reads(pc).chain(op.effects().def);
            require(operands.all(|it| it.kind == Kind::Double), pc, "not a double")?;
        }
        let returned = match *op {
            Op::Return { kind, .. } => Some(kind),
            Op::ReturnVoid {} => None,
            _ => continue,
        };
        require(returned == method.returns.map(|ty| ty.kind()), pc, "returns another kind")?;
    }
    Ok(())
}

fn check_calls<'a>(method: &Method, find: impl Fn(MethodId) -> Option<&'a Method>) -> Verdict {
    (0..).zip(&method.code).try_for_each(|(pc, &op)| {
        let (Op::Call { returns, method: callee, args, .. }
        | Op::CallVirtual { returns, method: callee, args, .. }) = op
        else {
            return Ok(());
        };
        let Some(callee) = find(callee) else { return Ok(()) };
        let passed = method.args(args).iter().map(|arg| arg.kind);
        require(passed.eq(callee.parameters.iter().map(|ty| ty.kind())), pc, "wrong arguments")?;
        require(returns == callee.returns.map(|ty| ty.kind()), pc, "wrong result")?;
        match op {
            Op::Call { .. } => require(!callee.code.is_empty(), pc, "the callee has no code"),
            _ => require(callee.selector.is_some(), pc, "the callee is not virtual"),
        }
    })
}
