//! A method as running code sees it.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU32};
use std::sync::{Arc, OnceLock};

use backpatch_lock::Slot;
use epoch_queue::Tag;
use framepop::FunctionWatches;

use super::{ClassProfile, Classes, Entry, Failures, Phase, TRAILER_SLOTS, Trusted};
use crate::bytecode::{self, Kind, Liveness, MethodId, Op, Origin, Pc, Program, Reg, Retain};

/// The reference registers at one instruction, for each [`Phase`], once a collection has asked.
type ReferenceMaps = [OnceLock<Box<[Reg]>>; 2];

pub struct Method {
    /// `None` for an evaluated expression, which is not part of the program.
    pub id: Option<MethodId>,
    pub body: Arc<bytecode::Method>,
    /// The slots that a frame takes: its registers and its trailer.
    pub span: usize,
    /// What direct calls go through: the interpreter, or the method's code.
    pub entry: Trusted<Slot<Entry>>,
    /// Interpreted calls, or `u32::MAX` once tiering has no use for more. Races may lose some.
    pub calls: AtomicU32,
    /// One for each [`Op::CallVirtual`].
    pub sites: Box<[CallSite]>,
    pub failures: Failures,
    /// In the library, or synthetic: left out of stack traces, and never stepped into.
    pub is_hidden: bool,
    /// Whether this epoch of [`Vm::samples`](super::Vm::samples) has the method yet.
    pub tag: Tag,
    /// While a tool hears of its exits, its calls begin and end in the interpreter.
    pub exits: FunctionWatches,
    retain: Retain,
    liveness: OnceLock<(Liveness, Box<[ReferenceMaps]>)>,
    breakpoints: OnceLock<Box<[AtomicBool]>>,
}

/// A virtual or interface call.
pub struct CallSite {
    pub pc: Pc,
    /// Where in the receiver's row the dispatch entry is.
    pub slot_offset: u32,
    pub profile: ClassProfile,
}

impl Method {
    pub(super) fn link(
        id: Option<MethodId>,
        body: Arc<bytecode::Method>,
        program: &Program,
        classes: &Classes,
        interpret: Entry,
        retain: Retain,
    ) -> Self {
        let sites = (0..).zip(&body.code).filter_map(|(pc, op)| match op {
            Op::CallVirtual { method, .. } => {
                let selector = program.methods[method.index()].selector.expect("a virtual method");
                let slot_offset = classes.slot_offset(selector);
                Some(CallSite { pc, slot_offset, profile: ClassProfile::default() })
            }
            _ => None,
        });
        Self {
            id,
            span: usize::from(body.registers) + TRAILER_SLOTS,
            entry: Trusted::new(Slot::new(interpret)),
            calls: AtomicU32::new(0),
            sites: sites.collect(),
            failures: Failures::new(body.code.len()),
            is_hidden: body.is_synthetic || classes[body.class].origin == Origin::Library,
            tag: Tag::new(),
            exits: FunctionWatches::new(),
            retain,
            liveness: OnceLock::new(),
            breakpoints: OnceLock::new(),
            body,
        }
    }

    /// The registers that hold live references in a frame at `pc`.
    pub(super) fn references(&self, pc: Pc, phase: Phase) -> &[Reg] {
        let body = &*self.body;
        let (liveness, maps) = self.liveness.get_or_init(|| {
            (
                Liveness::new(body, self.retain),
                body.code.iter().map(|_| Default::default()).collect(),
            )
        });
        maps[pc as usize][phase as usize].get_or_init(|| {
            let live = match phase {
                Phase::Before => liveness.before(body, pc),
                Phase::Calling => liveness.during(body, pc),
            };
            live.iter().filter(|operand| operand.kind == Kind::Ref).map(|it| it.reg).collect()
        })
    }

    #[inline]
    pub fn has_breakpoint(&self, pc: Pc) -> bool {
        self.breakpoints.get().is_some_and(|marks| marks[pc as usize].load(Relaxed))
    }

    /// The instructions that compiled code leaves to the interpreter, for a tool.
    pub fn breakpoints(&self) -> Vec<Pc> {
        let is_watched_exit = |pc| self.exits.is_watched() && self.body.returns_at(pc);
        let all = 0..self.body.code.len() as Pc;
        all.filter(|&pc| self.has_breakpoint(pc) || is_watched_exit(pc)).collect()
    }

    /// Marks an instruction for the interpreter. The caller sees to compiled code, and its stop
    /// publishes the mark.
    pub fn mark_breakpoint(&self, pc: Pc, set: bool) {
        let unmarked = || self.body.code.iter().map(|_| AtomicBool::new(false)).collect();
        self.breakpoints.get_or_init(unmarked)[pc as usize].store(set, Relaxed);
    }
}
