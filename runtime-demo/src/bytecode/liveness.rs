//! Which registers matter at each instruction, and what they hold.
//!
//! This one analysis gives the collector its reference maps, and the JIT the values that it must
//! leave in a frame for the interpreter to take over.

use std::ops::Range;

use super::{Kind, Method, Operand, Pc, Reg};

/// A query replays part of one block, so blocks are kept short.
const LONGEST_BLOCK: usize = 16;

const KINDS: [Kind; 4] = [Kind::Int, Kind::Long, Kind::Double, Kind::Ref];

/// Which values count as live.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub enum Retain {
    /// Those that the program may still read.
    Needed,
    /// Also every source variable in scope, for a debugger.
    Locals,
}

/// A set of operands: four bits for each register, one for each kind.
#[derive(Clone, PartialEq, Eq)]
struct Set(Box<[u64]>);

impl Set {
    fn empty(registers: u16) -> Self {
        Self(vec![0; usize::from(registers).div_ceil(16)].into())
    }

    fn insert(&mut self, Operand { reg, kind }: Operand) {
        self.0[reg.index() / 16] |= 1 << (reg.index() % 16 * 4 + kind as usize);
    }

    fn remove(&mut self, reg: Reg) {
        self.0[reg.index() / 16] &= !(0xf << (reg.index() % 16 * 4));
    }

    fn add_all(&mut self, other: &Self) {
        self.0.iter_mut().zip(&other.0).for_each(|(word, other)| *word |= other);
    }

    fn operands(&self) -> Vec<Operand> {
        let mut operands = Vec::new();
        for (index, &word) in self.0.iter().enumerate() {
            let mut rest = word;
            while rest != 0 {
                let bit = index * 64 + rest.trailing_zeros() as usize;
                operands.push(Operand { reg: Reg((bit / 4) as u16), kind: KINDS[bit % 4] });
                rest &= rest - 1;
            }
        }
        operands
    }
}

struct Block {
    range: Range<Pc>,
    /// The handlers that cover it, as indices.
    handlers: Vec<usize>,
    /// Live at each of its instructions: for a handler, a held lock or the debugger.
    throughout: Set,
    entry: Set,
}

/// The live registers of one method. Each query takes that method again.
pub struct Liveness {
    blocks: Vec<Block>,
}

impl Liveness {
    pub fn new(method: &Method, retain: Retain) -> Self {
        let mut this = Self { blocks: split(method, retain) };
        for (index, handler) in method.handlers.iter().enumerate() {
            this.within(&handler.range).for_each(|block| block.handlers.push(index));
        }
        for lock in &method.locks {
            for block in this.within(&lock.range) {
                block.throughout.insert(Operand { reg: lock.object, kind: Kind::Ref });
                block.throughout.insert(Operand { reg: lock.nested, kind: Kind::Int });
            }
        }
        for local in method.locals.iter().filter(|_| retain == Retain::Locals) {
            let operand = Operand { reg: local.reg, kind: local.ty.kind() };
            this.within(&local.range).for_each(|block| block.throughout.insert(operand));
        }
        while this.sweep(method) {}
        this
    }

    /// The registers that matter just before `pc` runs, in register order.
    pub fn before(&self, method: &Method, pc: Pc) -> Vec<Operand> {
        self.replay(method, self.block_at(pc), pc).operands()
    }

    /// The registers that matter just after `pc` completes.
    pub fn after(&self, method: &Method, pc: Pc) -> Vec<Operand> {
        self.replay(method, self.block_at(pc), pc + 1).operands()
    }

    /// The registers that matter while the call at `pc` is under way: its arguments have been
    /// passed, and its result has not arrived.
    pub fn during(&self, method: &Method, pc: Pc) -> Vec<Operand> {
        let block = self.block_at(pc);
        let mut live = self.replay(method, block, pc + 1);
        if let Some(def) = method.code[pc as usize].effects().def {
            live.remove(def.reg);
        }
        live.add_all(&block.throughout);
        live.operands()
    }

    fn block_at(&self, pc: Pc) -> &Block {
        &self.blocks[self.blocks.partition_point(|block| block.range.end <= pc)]
    }

    fn within(&mut self, range: &Range<Pc>) -> impl Iterator<Item = &mut Block> {
        let first = self.blocks.partition_point(|block| block.range.start < range.start);
        let end = range.end;
        self.blocks[first..].iter_mut().take_while(move |block| block.range.start < end)
    }

    /// Runs `block` backwards from its end to just before `pc`.
    fn replay(&self, method: &Method, block: &Block, pc: Pc) -> Set {
        let mut live = Set::empty(method.registers);
        for successor in method.successors(block.range.end - 1) {
            live.add_all(&self.block_at(successor).entry);
        }
        for pc in (pc..block.range.end).rev() {
            if let Some(def) = method.code[pc as usize].effects().def {
                live.remove(def.reg);
            }
            method.reads(pc).for_each(|operand| live.insert(operand));
            live.add_all(&block.throughout);
        }
        live
    }

    /// One backward pass. Returns whether anything changed.
    fn sweep(&mut self, method: &Method) -> bool {
        let mut changed = false;
        for index in (0..self.blocks.len()).rev() {
            for handler in self.blocks[index].handlers.clone() {
                let handler = &method.handlers[handler];
                let mut live = self.block_at(handler.target).entry.clone();
                live.remove(handler.exception);
                self.blocks[index].throughout.add_all(&live);
            }
            let block = &self.blocks[index];
            let entry = self.replay(method, block, block.range.start);
            changed |= entry != block.entry;
            self.blocks[index].entry = entry;
        }
        changed
    }
}

/// Cuts the code wherever control joins or forks, or a range begins or ends.
fn split(method: &Method, retain: Retain) -> Vec<Block> {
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
    let locals = method.locals.iter().filter(|_| retain == Retain::Locals);
    let ranges = locals.map(|local| &local.range).chain(method.locks.iter().map(|it| &it.range));
    cuts.extend(ranges.flat_map(|range| [range.start, range.end]));
    cuts.sort_unstable();
    cuts.dedup();
    let empty = Set::empty(method.registers);
    let block = |pair: &[Pc]| Block {
        range: pair[0]..pair[1],
        handlers: Vec::new(),
        throughout: empty.clone(),
        entry: empty.clone(),
    };
    cuts.windows(2).map(block).collect()
}
