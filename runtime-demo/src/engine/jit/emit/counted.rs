//! Finds counted loops, and what in them can be done once for many turns.
//!
//! A loop is counted if it has no inner loop, and each turn ends by stepping one register and
//! comparing it with a limit, where the step and the limit never change.

use cranelift_codegen::ir::condcodes::{CondCode, IntCC};
use rustc_hash::{FxHashMap, FxHashSet};

use super::Analyzed;
use super::control::integer_condition;
use crate::bytecode::{ClassId, Kind, Loop, Native, Op, Operand, Pc, Reg, StaticId, Storage};

/// What a loop's head has to have of strikes for the JIT to stop assuming that an index is in bounds
/// where some turns skip it, that any is, and anything at all.
const NO_CONDITIONAL_BOUNDS: u8 = 1;
const NO_BOUNDS: u8 = 2;
const NO_ASSUMPTIONS: u8 = 3;

/// A longer loop gains little, and its checks would be many.
const LONGEST: usize = 300;

pub struct Counted {
    pub counter: Reg,
    /// The loop goes on while `counter` and the limit compare like this.
    pub condition: IntCC,
    /// Instructions of the body, in order, to be tried before the first turn.
    pub rehearsal: Vec<(Pc, Role)>,
    /// If all that a turn does is to store one invariant number at an index that keeps step with the
    /// counter: its kind of element and its register.
    pub fill: Option<(Storage, Reg)>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Role {
    /// Arithmetic that a later one needs.
    Compute,
    /// A load. If it is `is_kept`, every turn uses this value.
    Load {
        memory: Memory,
        is_kept: bool,
    },
    /// An element whose index keeps step with the counter.
    InBounds,
    /// An access that needs its object not to be null.
    NonNull,
    /// The instruction that steps the counter, and the one that compares it.
    Step,
    Test,
}

/// What a load reads or a store writes.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Memory {
    Length,
    Static(StaticId),
    Field(u32),
    Element(Storage),
}

/// How a register's value differs from one turn to the next.
#[derive(Clone, Copy, PartialEq)]
enum Change {
    None,
    /// As the counter's does.
    Step,
    Any,
}

impl Counted {
    pub fn is_ascending(&self) -> bool {
        matches!(self.condition, IntCC::SignedLessThan | IntCC::SignedLessThanOrEqual)
    }

    pub fn is_strict(&self) -> bool {
        matches!(self.condition, IntCC::SignedLessThan | IntCC::SignedGreaterThan)
    }

    /// `initialized` has the classes that need no more initializing.
    pub(super) fn find(
        method: &Analyzed,
        span @ Loop { head, last }: Loop,
        initialized: &FxHashSet<ClassId>,
    ) -> Option<Self> {
        let (body, strikes) = (&*method.facts.body, method.facts.strikes_at(head));
        let turn = || (head + 1..=last).map(|pc| (pc, body.code[pc as usize]));
        let handlers = || body.handlers.iter().filter(|handler| span.contains(handler.target));
        let joins: FxHashSet<Pc> = (head..last)
            .flat_map(|pc| body.targets(pc))
            .chain(handlers().map(|handler| handler.target))
            .collect();
        let is_nest = || turn().any(|(_, op)| op == Op::Loop {}) || joins.contains(&head);
        if strikes >= NO_ASSUMPTIONS || (last - head) as usize > LONGEST || is_nest() {
            return None;
        }

        let mut writers = FxHashMap::<Reg, Vec<Pc>>::default();
        let defs = turn().filter_map(|(pc, op)| Some((op.effects().def?.reg, pc)));
        for (reg, pc) in defs.chain(handlers().map(|it| (it.exception, it.target))) {
            writers.entry(reg).or_default().push(pc);
        }
        // Only code that nothing reaches can read what is neither live nor written.
        let live = method.liveness.before(body, head);
        let is_known = |read: Operand| writers.contains_key(&read.reg) || live.contains(&read);
        if !turn().flat_map(|(pc, _)| body.reads(pc)).all(is_known) {
            return None;
        }
        let stepper = |reg: Reg| match writers.get(&reg)?[..] {
            [pc] if steps(body.code[pc as usize], reg) => Some(pc),
            _ => None,
        };
        let (counter, condition) = match body.code[last as usize] {
            Op::IfIntImm { is, a, target, .. } if target == head => (a, integer_condition(is)),
            Op::IfInt { is, a, b, target } | Op::IfLong { is, a, b, target } if target == head => {
                let is = integer_condition(is);
                if stepper(a).is_some() { (a, is) } else { (b, is.swap_args()) }
            }
            _ => return None,
        };
        let step =
            stepper(counter).filter(|&step| !(step + 1..=last).any(|pc| joins.contains(&pc)))?;
        if matches!(condition, IntCC::Equal | IntCC::NotEqual) {
            return None;
        }

        // With no safepoint in a turn, nothing moves, and only the loop's own stores need be seen.
        let is_sealed =
            handlers().next().is_none() && turn().all(|(_, op)| is_plain(op, initialized));
        let stored: FxHashSet<Memory> = turn().filter_map(|(_, op)| store(op)).collect();
        let mut changes: FxHashMap<Reg, Change> = FxHashMap::default();
        let (mut rehearsal, mut is_conditional, mut fill) = (Vec::new(), false, None);
        for (pc, op) in turn() {
            if pc == head + 1 || joins.contains(&pc) {
                changes.extend(writers.keys().map(|&reg| (reg, Change::Any)));
                changes.insert(counter, Change::Step);
            }
            let change = |reg: Reg| changes.get(&reg).copied().unwrap_or(Change::None);
            let is_fixed = |reg: Reg| change(reg) == Change::None;
            let may_assume_bounds =
                strikes < if is_conditional { NO_CONDITIONAL_BOUNDS } else { NO_BOUNDS };
            let is_loadable = |&memory: &Memory| {
                (memory == Memory::Length || is_sealed && !stored.contains(&memory))
                    && body.reads(pc).all(|read| is_fixed(read.reg))
                    && (op.element().is_none() || may_assume_bounds)
            };
            let is_indexed = |(array, index)| is_fixed(array) && change(index) == Change::Step;

            let (role, result) = if pc == step || pc == last {
                let mut others = body.reads(pc).filter(|read| read.reg != counter);
                let is_counted = others.all(|read| is_fixed(read.reg))
                    && body.reads(pc).filter(|read| read.reg == counter).count() == 1;
                (
                    Some(is_counted.then_some(if pc == step { Role::Step } else { Role::Test })?),
                    Change::Step,
                )
            } else if let result @ (Change::None | Change::Step) = arithmetic(op, change) {
                (Some(Role::Compute), result)
            } else if method.facts.strikes_at(pc) > 0 {
                (None, Change::Any)
            } else if let Some(memory) = load(op).filter(is_loadable) {
                (Some(Role::Load { memory, is_kept: is_sealed }), Change::None)
            } else if op.element().is_some_and(is_indexed) && may_assume_bounds {
                fill = stored_number(op).filter(|&(_, src)| is_fixed(src));
                (Some(Role::InBounds), Change::Any)
            } else {
                let is_sure = !is_conditional && op.dereferenced().is_some_and(is_fixed);
                (is_sure.then_some(Role::NonNull), Change::Any)
            };
            rehearsal.extend(role.map(|role| (pc, role)));
            changes.extend(op.effects().def.map(|def| (def.reg, result)));
            if let Op::CheckCast { a, .. } = op {
                // What follows may use it as a type that it did not have before the loop.
                changes.insert(a, Change::Any);
            }
            is_conditional |= body.targets(pc).next().is_some();
        }
        let is_idle = |role| {
            matches!(
                role,
                Role::Compute | Role::Load { is_kept: true, .. } | Role::Step | Role::Test
            )
        };
        let is_alone = rehearsal.iter().filter(|&&(_, role)| is_idle(role)).count() + 1
            == turn().count()
            && !method.facts.breakpoints.iter().any(|&pc| span.contains(pc));
        Some(Self { counter, condition, rehearsal, fill: fill.filter(|_| is_alone) })
    }
}

/// Whether `op` adds something to `reg`, or takes something from it.
pub(super) fn steps(op: Op, reg: Reg) -> bool {
    use Op::*;
    matches!(op, AddIntImm { dst, a, .. } | AddLongImm { dst, a, .. } | AddInt { dst, a, .. }
        | AddLong { dst, a, .. } | SubInt { dst, a, .. } | SubLong { dst, a, .. }
        if dst == reg && a == reg)
}

/// Whether `op` is cheap arithmetic that cannot fail.
pub(super) fn is_safe_arithmetic(op: Op) -> bool {
    arithmetic(op, |_| Change::None) == Change::None
}

/// How the result of `op` changes, if it is arithmetic that cannot fail.
fn arithmetic(op: Op, change: impl Fn(Reg) -> Change) -> Change {
    use Op::*;
    let fixed = |is_fixed: bool| if is_fixed { Change::None } else { Change::Any };
    match op {
        Const { .. } => Change::None,
        Move { src: a, .. } | AddIntImm { a, .. } => change(a),
        AddInt { a, b, .. } | SubInt { a, b, .. } if change(b) == Change::None => change(a),
        AddInt { a, b, .. } if change(a) == Change::None => change(b),
        MulInt { a, b, .. } | ShlInt { a, b, .. } | ShrInt { a, b, .. } | AndInt { a, b, .. } => {
            fixed(change(a) == Change::None && change(b) == Change::None)
        }
        MulIntImm { a, .. }
        | AndIntImm { a, .. }
        | ShlIntImm { a, .. }
        | ShrIntImm { a, .. }
        | UshrIntImm { a, .. }
        | IntToLong { a, .. } => fixed(change(a) == Change::None),
        _ => Change::Any,
    }
}

fn load(op: Op) -> Option<Memory> {
    use Op::*;
    Some(match op {
        Length { .. } => Memory::Length,
        GetStatic { volatile: false, field, .. } => Memory::Static(field),
        GetField8 { offset, .. }
        | GetField16 { offset, .. }
        | GetField32 { offset, .. }
        | GetField64 { offset, .. } => Memory::Field(offset),
        GetElement8 { .. } => Memory::Element(Storage::Boolean),
        GetElement16 { .. } => Memory::Element(Storage::Char),
        GetElement32 { .. } => Memory::Element(Storage::Int),
        GetElement64 { kind, .. } => Memory::Element(kind.into()),
        _ => return None,
    })
}

fn store(op: Op) -> Option<Memory> {
    use Op::*;
    Some(match op {
        PutStatic { volatile: false, field, .. } => Memory::Static(field),
        PutField8 { offset, .. }
        | PutField16 { offset, .. }
        | PutField32 { offset, .. }
        | PutField64 { offset, .. } => Memory::Field(offset),
        PutElement8 { .. } => Memory::Element(Storage::Boolean),
        PutElement16 { .. } => Memory::Element(Storage::Char),
        PutElement32 { .. } => Memory::Element(Storage::Int),
        PutElement64 { kind, .. } => Memory::Element(kind.into()),
        _ => return None,
    })
}

/// The kind of element that `op` stores, and its register, unless it is a reference.
fn stored_number(op: Op) -> Option<(Storage, Reg)> {
    use Op::*;
    let (PutElement8 { src, .. }
    | PutElement16 { src, .. }
    | PutElement32 { src, .. }
    | PutElement64 { src, .. }) = op
    else {
        return None;
    };
    let Memory::Element(storage) = store(op)? else { return None };
    (storage != Storage::Ref).then_some((storage, src))
}

/// Whether `op`, if it completes, has passed no safepoint and synchronized with no other thread.
fn is_plain(op: Op, initialized: &FxHashSet<ClassId>) -> bool {
    use Op::*;
    let effects = op.effects();
    match op {
        InitClass { class } => initialized.contains(&class),
        Op::Native { native, .. } => {
            use self::Native::{Cos, Floor, Pow, Sin, Sqrt};
            matches!(native, Sqrt | Floor | Sin | Cos | Pow)
        }
        Move { .. } | Const { .. } | ConstString { .. } | NullCheck { .. } => true,
        _ if load(op).or(store(op)).is_some() || effects.ends || effects.branch.is_some() => true,
        // What is left of those that go from numbers to a number is arithmetic.
        _ => {
            let mut reads = effects.reads.into_iter().flatten().peekable();
            reads.peek().is_some()
                && reads.all(|read| read.kind != Kind::Ref)
                && effects.def.is_some_and(|def| def.kind != Kind::Ref)
        }
    }
}
