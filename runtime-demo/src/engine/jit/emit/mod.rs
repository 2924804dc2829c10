//! Translates bytecode to Cranelift's IR, in one pass that also inlines.
//!
//! The emitter tracks where each register's value is: in a machine value, in its slot, or both
//! ([`state`]). Before anything that can be a safepoint it stores what is live, and afterwards it
//! loads values again as they are needed. So at a safepoint a compiled frame is just what an
//! interpreted one would be, and deoptimization needs no more than its [`Site`](crate::runtime::Site).
//!
//! Whatever is rare is left to the interpreter. A failed check, a wrong assumption or a breakpoint
//! stores the frame and leaves the code ([`exits`]), and the interpreter runs that instruction. If
//! that turns out not to be rare, the instruction gets a [strike](crate::runtime::Failures), and the
//! next compilation assumes less or has the handlers ([`throws`]).

mod allocation;
mod arithmetic;
mod barrier;
mod base_case;
mod calls;
mod conditional_sum;
mod control;
mod counted;
mod exits;
mod fill;
mod known;
mod lock_word;
mod loops;
mod memory;
mod objects;
mod peeling;
mod rehearsal;
mod state;
mod throws;

use std::rc::Rc;

use cranelift_codegen::cursor::{Cursor, FuncCursor};
use cranelift_codegen::ir::types::I64;
use cranelift_codegen::ir::{AbiParam, Block, Function, SourceLoc, Value};
use rustc_hash::{FxHashMap, FxHashSet};

use self::control::Flow;
use self::exits::{Exit, Signatures};
use self::rehearsal::Shortcut;
use self::state::{Cell, State};
use super::budget::Budget;
use super::code::{Metadata, Place, Scope};
use super::compiler::{Feature, Settings};
use super::oracle::ask;
use super::{ClassFacts, Environment, Error, MethodFacts, Oracle, Question, Target};
use crate::bytecode::{self, ClassId, Liveness, Loop, MethodId, Op, Pc, Reg};
use crate::runtime::{CodeId, SiteIndex, Sites, TRAILER_SLOTS};

/// A larger method stays interpreted, as on HotSpot: its compilation would take seconds.
pub const LARGEST_METHOD: usize = 8_000;

/// A method, and what has been worked out about it.
struct Analyzed {
    id: MethodId,
    facts: MethodFacts,
    liveness: Liveness,
    loops: Vec<Loop>,
}

/// One copy of a method that is being emitted.
#[derive(Clone)]
struct Activation {
    method: Rc<Analyzed>,
    /// Slots from the start of the physical frame.
    offset: usize,
    scope: usize,
    /// The call that it is inlined into.
    caller: Option<SiteIndex>,
}

impl Activation {
    fn body(&self) -> &bytecode::Method {
        &self.method.facts.body
    }

    fn cell(&self, reg: Reg) -> usize {
        self.offset + reg.index()
    }

    /// Slots from the start of the physical frame to the end of this one.
    fn end(&self) -> usize {
        self.offset + usize::from(self.body().registers) + TRAILER_SLOTS
    }
}

/// An activation that is waiting for the one inlined into it to be emitted.
struct Caller {
    activation: Activation,
    pc: Pc,
    flow: Flow,
}

/// Counts of what has been emitted.
#[derive(Clone, Copy, Default)]
struct Progress {
    instructions: usize,
    /// The instructions of the methods that were inlined.
    inlined: usize,
    /// The instructions of the turns that were peeled.
    peeled: usize,
    loops: usize,
    calls: usize,
    /// The calls that are not in cold blocks.
    hot_calls: usize,
    conditional_sums: usize,
}

impl Progress {
    fn since(self, earlier: Self) -> Self {
        Self {
            instructions: self.instructions - earlier.instructions,
            inlined: self.inlined - earlier.inlined,
            peeled: self.peeled - earlier.peeled,
            loops: self.loops - earlier.loops,
            calls: self.calls - earlier.calls,
            hot_calls: self.hot_calls - earlier.hot_calls,
            conditional_sums: self.conditional_sums - earlier.conditional_sums,
        }
    }
}

struct Emitter<'a> {
    cursor: FuncCursor<'a>,
    oracle: &'a mut dyn Oracle,
    budget: &'a mut Budget,
    environment: Environment,
    optimize: bool,
    without: Option<Feature>,
    is_osr: bool,
    /// The target's loops that start after this are left to the interpreter. See [`horizon`].
    horizon: Pc,
    signatures: Signatures,
    /// The start of the physical frame.
    frame: Value,
    /// Takes the end of the frames, in slots, and the last call's result.
    leave: Block,
    /// Takes the same, and passes an exception on if there is one.
    pass_on: Block,
    methods: FxHashMap<MethodId, Rc<Analyzed>>,
    classes: FxHashMap<ClassId, Rc<ClassFacts>>,
    metadata: Metadata,
    progress: Progress,
    /// Some call is in a loop, so the checks that calls need are made on entry.
    calls_in_loop: bool,
    /// The values that small allocations have given. None is used past a safepoint, so wherever one is,
    /// a store in its object needs no barrier.
    new_objects: FxHashSet<Value>,

    /// The instruction being emitted, and the registers just there.
    current: Activation,
    pc: Pc,
    state: State,
    flow: Flow,
    /// Outermost first.
    callers: Vec<Caller>,
    /// Why a check here leaves, and the block that does so, once one has needed it.
    leaving: Exit,
    exit: Option<Block>,
}

/// Fills in `function`, which is empty but for its calling convention.
pub(super) fn function(
    function: &mut Function,
    oracle: &mut dyn Oracle,
    budget: &mut Budget,
    target: Target,
    id: CodeId,
    Settings { optimize, without }: Settings,
) -> Result<Metadata, Error> {
    let environment = ask!(oracle, Question::Environment => Environment);
    let method = Rc::new(Analyzed::new(oracle, target.method, environment)?);
    function.signature.params.extend([AbiParam::new(I64); 2]);
    function.signature.returns.push(AbiParam::new(I64));
    let signatures = Signatures::import(function);
    let [entry, body, leave, pass_on] = [(); 4].map(|()| function.dfg.make_block());
    let [_context, frame] = [(); 2].map(|()| function.dfg.append_block_param(entry, I64));
    [entry, body, leave, pass_on].into_iter().for_each(|block| function.layout.append_block(block));

    let start = target.osr.unwrap_or(0);
    let root = Activation { method: Rc::clone(&method), offset: 0, scope: 0, caller: None };
    let mut emitter = Emitter {
        cursor: FuncCursor::new(function).with_srcloc(SourceLoc::new(0)).at_bottom(leave),
        oracle,
        budget,
        environment,
        optimize,
        without,
        is_osr: target.osr.is_some(),
        horizon: horizon(&method, target),
        signatures,
        frame,
        leave,
        pass_on,
        methods: FxHashMap::from_iter([(target.method, method)]),
        classes: FxHashMap::default(),
        metadata: Metadata {
            sites: Sites::new(id, target.osr.is_some()),
            scopes: vec![Scope { method: target.method, caller: None }],
            places: vec![Place { scope: 0, pc: target.osr.unwrap_or(0) }],
            instructions: FxHashSet::default(),
            decisions: Vec::new(),
        },
        progress: Progress::default(),
        calls_in_loop: false,
        new_objects: FxHashSet::default(),
        state: root.entry_state(start),
        current: root,
        pc: start,
        flow: Flow::default(),
        callers: Vec::new(),
        leaving: Exit::Check,
        exit: None,
    };
    emitter.fill_leave();
    emitter.fill_pass_on(pass_on);
    emitter.cursor.goto_bottom(body);
    emitter.method_body(start)?;
    emitter.cursor.goto_bottom(entry);
    emitter.prologue(body);
    Ok(emitter.metadata)
}

/// When a hot loop asks for OSR code, the loops after its nest have probably not run yet. They get
/// their own code once they have a profile.
fn horizon(method: &Analyzed, target: Target) -> Pc {
    let head = target.osr.filter(|&pc| method.loops.iter().any(|it| it.head == pc));
    let nest = head.and_then(|head| method.loops.iter().find(|it| it.contains(head)));
    nest.map_or(Pc::MAX, |outermost| outermost.last)
}

impl Analyzed {
    fn new(oracle: &mut dyn Oracle, id: MethodId, environment: Environment) -> Result<Self, Error> {
        let facts = ask!(oracle, Question::Method(id) => Method);
        if facts.body.code.len() > LARGEST_METHOD {
            return Err(Error::TooLarge);
        }
        let liveness = Liveness::new(&facts.body, environment.retain);
        Ok(Self { id, loops: bytecode::loops(&facts.body), liveness, facts })
    }
}

impl Activation {
    /// Everything that is live is in its slot.
    fn entry_state(&self, pc: Pc) -> State {
        let body = self.body();
        let keeps_this = !body.is_static
            && body.code.iter().all(|op| op.effects().def.is_none_or(|def| def.reg != Reg(0)));
        let mut state = State::default();
        for live in self.method.liveness.before(body, pc) {
            let mut cell = Cell::in_slot(live.kind);
            cell.facts.is_non_null = keeps_this && live.reg == Reg(0);
            state.set(live.reg.index(), cell);
        }
        state
    }
}

impl Emitter<'_> {
    fn analyzed(&mut self, id: MethodId) -> Result<Rc<Analyzed>, Error> {
        if !self.methods.contains_key(&id) {
            self.methods.insert(id, Rc::new(Analyzed::new(self.oracle, id, self.environment)?));
        }
        Ok(Rc::clone(&self.methods[&id]))
    }

    fn class(&mut self, id: ClassId) -> Result<Rc<ClassFacts>, Error> {
        if !self.classes.contains_key(&id) {
            self.classes.insert(id, Rc::new(ask!(self.oracle, Question::Class(id) => Class)));
        }
        Ok(Rc::clone(&self.classes[&id]))
    }

    /// Emits the instruction at `self.pc`. Returns whether control reaches the next one.
    fn instruction(&mut self) -> Result<bool, Error> {
        let (method, pc) = (Rc::clone(&self.current.method), self.pc);
        if self.flow.cutoff == Some(pc) {
            self.flow.declined = Some(self.block());
            return Ok(false);
        }
        let op = method.facts.body.code[pc as usize];
        (self.leaving, self.exit) = (Exit::Check, None);
        self.metadata.instructions.insert((method.id, pc));
        self.progress.instructions += 1;
        let is_later_loop = op == Op::Loop {} && self.current.caller.is_none() && pc > self.horizon;
        if op == (Op::Loop {}) && !is_later_loop && !self.peels() {
            self.open_loop()?;
        }
        if is_later_loop || method.facts.breakpoints.contains(&pc) {
            self.leaving = Exit::Always;
            self.exit();
            return Ok(false);
        }
        self.limit_unstored();
        // Each edge out of the instruction has its own copy of the state.
        let edges = method.facts.body.targets(pc).count()
            + usize::from(method.facts.body.returns_at(pc))
            + self.prepare_handlers()?;
        self.budget.emit(self.cursor.func, edges * self.state.width())?;
        if let (Some(&Shortcut::Loaded(cell)), Some(def)) =
            (self.flow.shortcuts.get(&pc), op.effects().def)
        {
            self.define(def.reg, cell);
            return Ok(true);
        }
        if let Some(outcome) = self.fold(op) {
            return Ok(outcome);
        }
        if let Some((sum, target)) = self.skipped_sum(op) {
            return self.conditional_sum(op, sum, target).map(|()| false);
        }
        match op {
            Op::Call { .. } | Op::CallVirtual { .. } | Op::InitClass { .. } => self.call(op),
            Op::Throw { a } => {
                self.throw(a);
                Ok(false)
            }
            _ if self.branch(op) => Ok(!op.effects().ends),
            _ if self.arithmetic(op) => Ok(true),
            _ => self.object_operation(op).map(|()| true),
        }
    }
}

impl Emitter<'_> {
    fn place(&self) -> Place {
        Place { scope: self.current.scope, pc: self.pc }
    }

    /// Tells a sampler that what is emitted next belongs to the current instruction.
    fn locate(&mut self) {
        self.cursor.set_srcloc(SourceLoc::new(self.metadata.places.len() as u32));
        self.metadata.places.push(self.place());
    }
}
