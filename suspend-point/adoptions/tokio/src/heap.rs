//! A heap of list cells, with a copying collector.

use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed};
use std::{iter, mem};

use suspend_point::{Mutator, Proof, Stopped, World};

const NIL: usize = usize::MAX;
/// In a cell's value: it has been copied, to where its link says.
const MOVED: u64 = u64::MAX;

/// Relaxed throughout: a cell belongs to one task between collections, and stops order the rest.
#[derive(Default)]
struct Cell {
    value: AtomicU64,
    rest: AtomicUsize,
}

/// A list, which does not move during `'gc`.
#[derive(Clone, Copy)]
pub struct List<'gc>(usize, Proof<'gc>);

/// A task's state: its stack of lists.
#[derive(Default)]
pub struct Stack(Vec<usize>);

impl Stack {
    pub fn push(&mut self, list: List<'_>) {
        self.0.push(list.0);
    }

    /// The top of the stack, or else the empty list.
    pub fn pop<'gc>(&mut self, proof: Proof<'gc>) -> List<'gc> {
        List(self.0.pop().unwrap_or(NIL), proof)
    }
}

/// More cells are reachable than a space has.
#[derive(Debug, PartialEq, Eq)]
pub struct OutOfMemory;

pub struct Heap {
    pub world: World<Stack>,
    /// Two spaces, one after the other.
    cells: Box<[Cell]>,
    next: AtomicUsize,
    limit: AtomicUsize,
}

impl Heap {
    pub fn new(cells: usize) -> Self {
        Self {
            world: World::builder().time_pauses().build(),
            cells: iter::repeat_with(Cell::default).take(2 * cells).collect(),
            next: AtomicUsize::new(0),
            limit: AtomicUsize::new(cells),
        }
    }

    /// Fails if the space is full.
    pub fn cons<'gc>(&self, value: u32, rest: List<'gc>) -> Option<List<'gc>> {
        assert!(rest.1.is_for(&self.world), "another world's proof stops no collection here");
        let cell = self.next.fetch_add(1, Relaxed);
        (cell < self.limit.load(Relaxed)).then(|| {
            self.cells[cell].value.store(value.into(), Relaxed);
            self.cells[cell].rest.store(rest.0, Relaxed);
            List(cell, rest.1)
        })
    }

    pub fn values(&self, list: List<'_>) -> impl Iterator<Item = u64> {
        let rest = |cell: &&Cell| self.cells.get(cell.rest.load(Relaxed));
        iter::successors(self.cells.get(list.0), rest).map(|cell| cell.value.load(Relaxed))
    }

    fn has_room(&self) -> bool {
        self.next.load(Relaxed) < self.limit.load(Relaxed)
    }

    /// A safepoint: collects, unless another task has just done so.
    pub fn make_room(&self, me: &mut Mutator<Stack>) -> Result<(), OutOfMemory> {
        let request = me.request().label("allocation").unless(|| self.has_room());
        request.stop(|all| self.collect(all)).unwrap_or(Ok(()))
    }

    fn collect(&self, all: &mut Stopped<'_, Stack>) -> Result<(), OutOfMemory> {
        let start = self.limit.load(Relaxed) % self.cells.len();
        self.next.store(start, Relaxed);
        self.limit.store(start + self.cells.len() / 2, Relaxed);
        for root in all.iter_mut().flat_map(|(_, stack)| &mut stack.0) {
            *root = self.evacuate(mem::replace(root, NIL));
        }
        let mut scanned = start;
        while scanned < self.next.load(Relaxed) {
            let rest = &self.cells[scanned].rest;
            rest.store(self.evacuate(rest.load(Relaxed)), Relaxed);
            scanned += 1;
        }
        if self.has_room() { Ok(()) } else { Err(OutOfMemory) }
    }

    /// Copies one cell, if that has not been done, and returns where it is now.
    fn evacuate(&self, cell: usize) -> usize {
        let Some(old) = self.cells.get(cell) else { return NIL };
        let value = old.value.swap(MOVED, Relaxed);
        if value != MOVED {
            let new = self.next.fetch_add(1, Relaxed);
            self.cells[new].value.store(value, Relaxed);
            self.cells[new].rest.store(old.rest.swap(new, Relaxed), Relaxed);
        }
        old.rest.load(Relaxed)
    }
}
