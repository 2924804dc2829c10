//! Where each register's value is, and what is known of it.

use cranelift_codegen::cursor::Cursor;
use cranelift_codegen::ir::immediates::Ieee64;
use cranelift_codegen::ir::types::{F64, I32, I64};
use cranelift_codegen::ir::{Block, BlockArg, InstBuilder, Type, Value};

use super::Emitter;
use super::known::Known;
use super::memory::Region;
use crate::bytecode::{ClassId, Kind, Operand, Reg};

/// Every check stores the unstored registers in its exit, so past this many they are stored once.
const MOST_UNSTORED: usize = 32;

pub fn machine_type(kind: Kind) -> Type {
    match kind {
        Kind::Int => I32,
        Kind::Long | Kind::Ref => I64,
        Kind::Double => F64,
    }
}

/// What is known of a reference. It survives a safepoint, though the address does not.
#[derive(Clone, Copy, Default, PartialEq)]
pub struct Facts {
    pub is_non_null: bool,
    /// Its class, unless it is null.
    pub exact_class: Option<ClassId>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Place {
    /// Only in its slot.
    Slot,
    Value(Value),
    /// A primitive, null, or an object that never moves.
    Constant(u64),
}

#[derive(Clone, Copy)]
pub struct Cell {
    pub kind: Kind,
    pub place: Place,
    /// Whether the slot is up to date.
    pub is_stored: bool,
    pub facts: Facts,
}

impl Cell {
    pub fn in_slot(kind: Kind) -> Self {
        Self { kind, place: Place::Slot, is_stored: true, facts: Facts::default() }
    }

    pub fn new(kind: Kind, place: Place) -> Self {
        Self { kind, place, is_stored: false, facts: Facts::default() }
    }
}

#[derive(Clone, Default)]
pub struct State {
    /// One for each slot of the physical frame; `None` if it is dead.
    cells: Vec<Option<Cell>>,
    /// Every path to here has polled, and has seen that there is room for a call.
    pub has_checked_stack: bool,
    pub known: Known,
}

impl State {
    /// How many cells a copy takes.
    pub fn width(&self) -> usize {
        self.cells.len().max(1) + self.known.count() / 4
    }

    pub fn get(&self, index: usize) -> Option<Cell> {
        self.cells.get(index).copied().flatten()
    }

    pub fn known_int(&self, index: usize) -> Option<i32> {
        match self.get(index)? {
            Cell { kind: Kind::Int, place: Place::Constant(bits), .. } => Some(bits as i32),
            _ => None,
        }
    }

    pub fn set(&mut self, index: usize, cell: Cell) {
        if self.cells.len() <= index {
            self.cells.resize(index + 1, None);
        }
        self.cells[index] = Some(cell);
    }

    pub fn cells(&self) -> impl Iterator<Item = (usize, Cell)> {
        self.cells.iter().enumerate().filter_map(|(index, cell)| Some((index, (*cell)?)))
    }

    /// Kills all but `live` in the frame at `offset`, and every frame above it.
    pub fn keep(&mut self, offset: usize, live: &[Operand]) {
        let old = self.cells.split_off(offset.min(self.cells.len()));
        for operand in live {
            if let Some(&Some(cell)) = old.get(operand.reg.index()) {
                self.set(offset + operand.reg.index(), cell);
            }
        }
    }

    /// After a safepoint, references may have moved. Primitives are reloaded too, which is cheaper
    /// than saving them a second time.
    pub fn forget_values(&mut self) {
        self.known.forget_all();
        for cell in self.cells.iter_mut().flatten().filter(|it| matches!(it.place, Place::Value(_)))
        {
            cell.place = Place::Slot;
        }
    }
}

/// A block that has yet to be told where to go, and the registers at its end.
pub struct Edge {
    pub block: Block,
    pub state: State,
}

impl Emitter<'_> {
    pub(super) fn cell(&self, reg: Reg) -> Cell {
        self.state.get(self.current.cell(reg)).expect("the verifier has checked that it is live")
    }

    pub(super) fn constant(&mut self, kind: Kind, bits: u64) -> Value {
        match kind {
            Kind::Int => self.cursor.ins().iconst(I32, i64::from(bits as u32)),
            Kind::Long | Kind::Ref => self.cursor.ins().iconst(I64, bits as i64),
            Kind::Double => self.cursor.ins().f64const(Ieee64::with_bits(bits)),
        }
    }

    /// The value of `cell`, which is that of slot `index`.
    pub(super) fn materialize(&mut self, index: usize, cell: Cell) -> Value {
        match cell.place {
            Place::Value(value) => value,
            Place::Constant(bits) => self.constant(cell.kind, bits),
            Place::Slot => self.load(machine_type(cell.kind), Region::Slots, self.frame, index * 8),
        }
    }

    /// The register's cell, loaded if it was only in its slot.
    pub(super) fn loaded(&mut self, reg: Reg) -> Cell {
        let (index, mut cell) = (self.current.cell(reg), self.cell(reg));
        if cell.place == Place::Slot {
            cell.place = Place::Value(self.materialize(index, cell));
            self.state.set(index, cell);
        }
        cell
    }

    pub(super) fn get(&mut self, reg: Reg) -> Value {
        let cell = self.loaded(reg);
        self.materialize(self.current.cell(reg), cell)
    }

    pub(super) fn define(&mut self, reg: Reg, cell: Cell) {
        self.state.set(self.current.cell(reg), Cell { is_stored: false, ..cell });
    }

    pub(super) fn set(&mut self, reg: Reg, kind: Kind, value: Value) {
        self.define(reg, Cell::new(kind, Place::Value(value)));
    }

    /// Records something about a register's value, in every register that has that value.
    pub(super) fn learn(&mut self, reg: Reg, learn: impl Fn(&mut Facts)) {
        let (own, place) = (self.current.cell(reg), self.cell(reg).place);
        for (index, cell) in self.state.cells.iter_mut().enumerate() {
            let is_copy = |cell: &Cell| matches!(place, Place::Value(_)) && cell.place == place;
            if let Some(cell) = cell.as_mut().filter(|cell| index == own || is_copy(cell)) {
                learn(&mut cell.facts);
            }
        }
    }

    pub(super) fn store_cell(&mut self, index: usize) {
        if let Some(cell) = self.state.get(index).filter(|cell| !cell.is_stored) {
            let value = self.materialize(index, cell);
            self.store(Region::Slots, value, self.frame, index * 8);
            self.state.set(index, Cell { is_stored: true, ..cell });
        }
    }

    pub(super) fn store_all(&mut self) {
        (0..self.state.cells.len()).for_each(|index| self.store_cell(index));
    }

    /// Kills the current frame's registers that are dead just before `pc`.
    pub(super) fn keep_live_before(&mut self, pc: u32) {
        let live = self.current.method.liveness.before(self.current.body(), pc);
        self.state.keep(self.current.offset, &live);
    }

    pub(super) fn limit_unstored(&mut self) {
        let unstored = |state: &State| state.cells().filter(|(_, cell)| !cell.is_stored).count();
        if unstored(&self.state) > MOST_UNSTORED {
            self.keep_live_before(self.pc);
            if unstored(&self.state) > MOST_UNSTORED * 3 / 4 {
                self.store_all();
            }
        }
    }

    pub(super) fn new_block(&mut self) -> Block {
        let block = self.cursor.func.dfg.make_block();
        self.cursor.func.layout.append_block(block);
        if self.is_cold(self.block()) {
            self.cursor.func.layout.set_cold(block);
        }
        block
    }

    pub(super) fn new_cold_block(&mut self) -> Block {
        let block = self.new_block();
        self.cursor.func.layout.set_cold(block);
        block
    }

    pub(super) fn is_cold(&self, block: Block) -> bool {
        self.cursor.func.layout.is_cold(block)
    }

    pub(super) fn block(&self) -> Block {
        self.cursor.current_block().expect("the cursor is in a block")
    }

    /// Leaves the current block open, to be merged later.
    pub(super) fn edge(&self) -> Edge {
        Edge { block: self.block(), state: self.state.clone() }
    }

    pub(super) fn resume(&mut self, edge: Edge) {
        self.cursor.goto_bottom(edge.block);
        self.state = edge.state;
    }

    /// Branches to `taken` if `condition` is nonzero, and goes on in a new block.
    pub(super) fn branch_to(&mut self, condition: Value, taken: Block) {
        let next = self.new_block();
        self.cursor.ins().brif(condition, taken, &[], next, &[]);
        self.cursor.goto_bottom(next);
    }

    /// The edge on which `condition` is nonzero. Emission goes on where it is zero.
    pub(super) fn fork(&mut self, condition: Value) -> Edge {
        let block = self.new_block();
        self.branch_to(condition, block);
        Edge { block, state: self.state.clone() }
    }

    pub(super) fn fork_cold(&mut self, condition: Value) -> Edge {
        let edge = self.fork(condition);
        self.cursor.func.layout.set_cold(edge.block);
        edge
    }

    /// Joins `edges`, and goes on from there. Returns false if there are none.
    ///
    /// The edges that are not cold decide where each value is to be, and the cold ones comply.
    pub(super) fn merge(&mut self, mut edges: Vec<Edge>) -> bool {
        edges.sort_by_key(|edge| self.is_cold(edge.block));
        if edges.len() <= 1 {
            return edges.pop().map(|edge| self.resume(edge)).is_some();
        }
        let deciding = edges.iter().filter(|edge| !self.is_cold(edge.block)).count();
        let deciding = if deciding == 0 { edges.len() } else { deciding };
        self.cursor.goto_bottom(edges[0].block);
        let join = self.new_block();
        let (mut joined, mut parameters) = (State::default(), Vec::new());
        joined.has_checked_stack = edges.iter().all(|edge| edge.state.has_checked_stack);
        joined.known = edges[0].state.known.clone();
        edges[1..].iter().for_each(|edge| joined.known.meet(&edge.state.known));
        for (index, first) in edges[0].state.cells() {
            let same_kind = |edge: &Edge| edge.state.get(index).filter(|it| it.kind == first.kind);
            let Some(cells) = edges.iter().map(same_kind).collect::<Option<Vec<Cell>>>() else {
                continue;
            };
            let is_stored = cells[..deciding].iter().all(|cell| cell.is_stored);
            let place = if cells.iter().all(|cell| cell.place == first.place) {
                first.place
            } else if is_stored && cells[..deciding].iter().any(|cell| cell.place == Place::Slot) {
                Place::Slot
            } else {
                parameters.push(index);
                Place::Value(
                    self.cursor.func.dfg.append_block_param(join, machine_type(first.kind)),
                )
            };
            let facts = Facts {
                is_non_null: cells.iter().all(|cell| cell.facts.is_non_null),
                exact_class: (first.facts.exact_class)
                    .filter(|&class| cells.iter().all(|it| it.facts.exact_class == Some(class))),
            };
            joined.set(index, Cell { kind: first.kind, place, is_stored, facts });
        }
        for edge in edges {
            self.resume(edge);
            let stored = joined.cells().filter(|(_, cell)| cell.is_stored);
            stored.for_each(|(index, _)| self.store_cell(index));
            let arguments = self.block_arguments(&parameters);
            self.cursor.ins().jump(join, &arguments);
        }
        self.resume(Edge { block: join, state: joined });
        true
    }

    /// The values of these cells.
    pub(super) fn block_arguments(&mut self, cells: &[usize]) -> Vec<BlockArg> {
        let value = |&index: &usize| {
            let cell = self.state.get(index).expect("a block's parameter is live");
            self.materialize(index, cell).into()
        };
        cells.iter().map(value).collect()
    }
}
