//! A mark-sweep collector for a heap of list cells, shared by four threads.
//!
//! Each thread's state is its roots and its own free list. Whichever thread finds the heap full
//! stops the others and collects.

use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::thread;

use suspend_point::{Stopped, Thread, World};

const CELLS: usize = 4096;
const BATCH: usize = 32;
const NIL: usize = usize::MAX;

#[derive(Default)]
struct Cell {
    value: AtomicUsize,
    next: AtomicUsize,
}

#[derive(Default)]
struct Mutator {
    roots: Vec<usize>,
    free: Vec<usize>,
}

struct Heap {
    cells: Vec<Cell>,
    /// Never held across a safepoint, so a stop always finds it unlocked.
    free: Mutex<Vec<usize>>,
    collections: AtomicUsize,
}

impl Heap {
    /// A safepoint: a cell that is not reachable from the roots may be gone afterwards.
    fn allocate(&self, me: &Thread<Mutator>) -> usize {
        me.poll();
        if let Some(cell) = me.with_state(|mutator| self.take_cell(mutator)) {
            return cell;
        }
        me.stop(|all| {
            // Another thread may have collected while this one waited for its turn.
            if self.free.lock().unwrap().is_empty() {
                self.collect(all);
            }
            self.take_cell(all.get_mut(me.id()).unwrap()).expect("out of memory")
        })
    }

    fn take_cell(&self, mutator: &mut Mutator) -> Option<usize> {
        if mutator.free.is_empty() {
            let mut free = self.free.lock().unwrap();
            let rest = free.len().saturating_sub(BATCH);
            mutator.free = free.split_off(rest);
        }
        mutator.free.pop()
    }

    fn collect(&self, all: &mut Stopped<'_, Mutator>) {
        let mut marked = vec![false; CELLS];
        for (_, mutator) in all.iter_mut() {
            mutator.free.clear();
            for &root in &mutator.roots {
                self.list(root).for_each(|cell| marked[cell] = true);
            }
        }
        *self.free.lock().unwrap() = (0..CELLS).filter(|&cell| !marked[cell]).collect();
        self.collections.fetch_add(1, Relaxed);
    }

    fn list(&self, head: usize) -> impl Iterator<Item = usize> {
        let link = |cell| (cell != NIL).then_some(cell);
        std::iter::successors(link(head), move |&cell| link(self.cells[cell].next.load(Relaxed)))
    }

    /// Builds the list of 1 to `length`, and adds it up.
    fn sum_to(&self, me: &Thread<Mutator>, length: usize) -> usize {
        me.with_state(|mutator| mutator.roots.push(NIL));
        for value in 1..=length {
            let cell = self.allocate(me);
            let next = me.with_state(|mutator| std::mem::replace(&mut mutator.roots[0], cell));
            self.cells[cell].value.store(value, Relaxed);
            self.cells[cell].next.store(next, Relaxed);
        }
        let head = me.with_state(|mutator| mutator.roots.remove(0));
        self.list(head).map(|cell| self.cells[cell].value.load(Relaxed)).sum()
    }
}

fn main() {
    let world = World::new();
    let heap = &Heap {
        cells: (0..CELLS).map(|_| Cell::default()).collect(),
        free: Mutex::new((0..CELLS).collect()),
        collections: AtomicUsize::new(0),
    };
    thread::scope(|scope| {
        for number in 0..4 {
            let thread = world.attach(format!("mutator {number}"), Mutator::default());
            scope.spawn(move || {
                let running = thread.cooperative();
                for _ in 0..100 {
                    assert_eq!(heap.sum_to(&running, 500), 500 * 501 / 2);
                }
                // Output can block, so a collection must not wait for it.
                running.blocking(|| println!("mutator {number} summed 100 lists"));
            });
        }
    });
    println!("{} collections", heap.collections.load(Relaxed));
}

#[test]
fn every_list_survives_the_collections() {
    main();
}
