//! Which registers matter at each instruction, and what they hold.
//!
//! This one analysis gives the collector its reference maps, and the JIT the values that it must
//! leave in a frame for the interpreter to take over.

use std::ops::Range;

use rustc_hash::FxHashMap;

use super::operands::Operands;
use super::{Kind, Method, Operand, Pc};

/// A query replays part of one block, so blocks are kept short.
const LONGEST_BLOCK: usize = 16;

/// Which values count as live.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub enum Retain {
    /// Those that the program may still read.
    Needed,
    /// Also every source variable in scope, for a debugger.
    Locals,
}

/// The analysis ran out of steps.
#[derive(Debug)]
pub(super) struct TooComplex;

/// Steps of work that may still be taken.
pub(super) struct Budget(pub u64);

impl Budget {
    fn spend(&mut self, steps: u64) -> Result<(), TooComplex> {
        self.0 = self.0.checked_sub(steps).ok_or(TooComplex)?;
        Ok(())
    }
}

struct Block {
    range: Range<Pc>,
    /// The handlers that cover it, as indices.
    handlers: Vec<u32>,
    /// Live at each of its instructions: for a handler, a held lock or the debugger.
    throughout: Operands,
    entry: Operands,
}

/// The live registers of one method. Each query takes that method again.
pub struct Liveness {
    blocks: Vec<Block>,
    empty: Operands,
}

impl Liveness {
    /// `method` has been verified, which bounds the work.
    pub fn new(method: &Method, retain: Retain) -> Self {
        Self::within(method, retain, &mut Budget(u64::MAX)).expect("there is no limit")
    }

    pub(super) fn within(
        method: &Method,
        retain: Retain,
        budget: &mut Budget,
    ) -> Result<Self, TooComplex> {
        let empty = Operands::empty(method.registers);
        let mut this = Self { blocks: split(method, retain, &empty), empty };
        for (index, handler) in (0..).zip(&method.handlers) {
            let covered = this.index_at(handler.range.start)..this.index_at(handler.range.end);
            budget.spend(2 * covered.len() as u64)?;
            this.blocks[covered].iter_mut().for_each(|block| block.handlers.push(index));
        }
        while this.sweep(method, budget)? {}
        Ok(this)
    }

    /// The registers that matter just before `pc` runs, in register order.
    pub fn before(&self, method: &Method, pc: Pc) -> Vec<Operand> {
        self.replay(method, self.block_at(pc), pc, |_, _| {}).0.to_vec()
    }

    /// The registers that matter while the call at `pc` is under way: its arguments have been
    /// passed, and its result has not arrived.
    pub fn during(&self, method: &Method, pc: Pc) -> Vec<Operand> {
        let block = self.block_at(pc);
        let (mut live, _) = self.replay(method, block, pc + 1, |_, _| {});
        if let Some(def) = method.code[pc as usize].effects().def {
            live.remove(def.reg);
        }
        live.add_all(&block.throughout);
        live.to_vec()
    }

    /// An instruction or a handler that writes a register which is then read as another kind.
    pub(super) fn conflict(&self, method: &Method) -> Option<Pc> {
        let mut found = None;
        for block in self.blocks.iter().rev() {
            self.replay(method, block, block.range.start, |pc, after| {
                let def = method.code[pc as usize].effects().def;
                found = def.filter(|&def| after.has_as_another_kind(def)).map(|_| pc).or(found);
            });
        }
        found.or(method.handlers.iter().find_map(|handler| {
            let def = Operand { reg: handler.exception, kind: Kind::Ref };
            self.block_at(handler.target).entry.has_as_another_kind(def).then_some(handler.target)
        }))
    }

    fn index_at(&self, pc: Pc) -> usize {
        self.blocks.partition_point(|block| block.range.end <= pc)
    }

    fn block_at(&self, pc: Pc) -> &Block {
        &self.blocks[self.index_at(pc)]
    }

    /// Runs `block` backwards from its end to just before `pc`, and shows `visit` what is live after
    /// each instruction. Also returns the steps that it took.
    fn replay(
        &self,
        method: &Method,
        block: &Block,
        pc: Pc,
        mut visit: impl FnMut(Pc, &Operands),
    ) -> (Operands, u64) {
        let last = block.range.end - 1;
        let mut entries = method.successors(last).map(|next| &self.block_at(next).entry);
        let mut live = entries.next().unwrap_or(&self.empty).clone();
        let mut steps: u64 = entries.map(|entry| live.add_all(entry)).sum();
        for pc in (pc..=last).rev() {
            visit(pc, &live);
            steps += if pc == last { live.add_all(&block.throughout) } else { 0 };
            if let Some(def) = method.code[pc as usize].effects().def {
                live.copy_register(def.reg, &block.throughout);
            }
            steps += 4 + method.reads(pc).map(|operand| live.set(operand, true)).count() as u64;
        }
        (live, steps)
    }

    /// One backward pass. Returns whether anything changed.
    fn sweep(&mut self, method: &Method, budget: &mut Budget) -> Result<bool, TooComplex> {
        let mut changed = false;
        // What each handler needs. It comes after all that it covers, so this pass has seen it.
        let mut needs: Vec<Option<Operands>> = vec![None; method.handlers.len()];
        for index in (0..self.blocks.len()).rev() {
            for position in 0..self.blocks[index].handlers.len() {
                let covering = self.blocks[index].handlers[position] as usize;
                let needed = needs[covering].get_or_insert_with(|| {
                    let handler = &method.handlers[covering];
                    let mut live = self.block_at(handler.target).entry.clone();
                    live.remove(handler.exception);
                    live
                });
                budget.spend(self.blocks[index].throughout.add_all(needed))?;
            }
            let block = &self.blocks[index];
            let (entry, steps) = self.replay(method, block, block.range.start, |_, _| {});
            budget.spend(steps)?;
            if entry != block.entry {
                (self.blocks[index].entry, changed) = (entry, true);
            }
        }
        Ok(changed)
    }
}

/// The operands that are live over a range whatever the code reads, each with that range.
fn pinned(method: &Method, retain: Retain) -> impl Iterator<Item = (Operand, &Range<Pc>)> {
    let locals = method.locals.iter().filter(move |_| retain == Retain::Locals);
    let locals = locals.map(|it| (Operand { reg: it.reg, kind: it.ty.kind() }, &it.range));
    locals.chain(method.locks.iter().flat_map(|lock| {
        [(lock.object, Kind::Ref), (lock.nested, Kind::Int)]
            .map(|(reg, kind)| (Operand { reg, kind }, &lock.range))
    }))
}

/// Cuts the code wherever control joins or forks, or a range begins or ends.
fn split(method: &Method, retain: Retain, empty: &Operands) -> Vec<Block> {
    let end = method.code.len() as Pc;
    let mut cuts: Vec<Pc> = (0..end).step_by(LONGEST_BLOCK).chain([end]).collect();
    for pc in 0..end {
        let effects = method.code[pc as usize].effects();
        if effects.ends || effects.branch.is_some() {
            cuts.extend(method.targets(pc).chain([pc + 1]));
        }
    }
    for handler in &method.handlers {
        cuts.extend([handler.range.start, handler.range.end, handler.target]);
    }
    let mut changes: Vec<(Pc, Operand, i32)> = pinned(method, retain)
        .flat_map(|(operand, range)| [(range.start, operand, 1), (range.end, operand, -1)])
        .collect();
    changes.sort_unstable_by_key(|&(pc, ..)| std::cmp::Reverse(pc));
    cuts.extend(changes.iter().map(|&(pc, ..)| pc));
    cuts.sort_unstable();
    cuts.dedup();

    // Ranges of one operand may overlap, so they are counted.
    let (mut open, mut throughout) = (FxHashMap::<_, i32>::default(), empty.clone());
    let block = |pair: &[Pc]| {
        while let Some((_, operand, change)) = changes.pop_if(|&mut (pc, ..)| pc <= pair[0]) {
            let count = open.entry((operand.reg, operand.kind)).or_default();
            *count += change;
            throughout.set(operand, *count > 0);
        }
        let (throughout, entry) = (throughout.clone(), empty.clone());
        Block { range: pair[0]..pair[1], handlers: Vec::new(), throughout, entry }
    };
    cuts.windows(2).map(block).collect()
}
