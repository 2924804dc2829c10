//! A mark-sweep collector for a heap of list cells, shared by four threads.
//!
//! A pointer into the heap borrows its thread's proof, so the compiler rejects any that is kept
//! across a safepoint. Whichever thread finds the heap full stops the others and collects.
#![forbid(unsafe_code)]

use heap::{Heap, Roots};
use suspend_point::Mutator;

mod heap {
    use std::sync::Mutex;
    use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
    use std::{array, iter};

    use suspend_point::{Mutator, Proof, Stopped, World};

    const CELLS: usize = 4096;
    const NIL: usize = usize::MAX;

    #[derive(Default)]
    struct Cell {
        value: AtomicUsize,
        next: AtomicUsize,
    }

    /// A list, which may be empty. No collection can happen during `'gc`.
    #[derive(Clone, Copy)]
    pub struct List<'gc>(usize, Proof<'gc>);

    /// A thread's state: the lists that it keeps across safepoints, and the cell that it fills next.
    #[derive(Default)]
    pub struct Roots {
        lists: Vec<usize>,
        spare: Option<usize>,
    }

    impl Roots {
        pub fn push(&mut self, list: List<'_>) {
            self.lists.push(list.0);
        }

        /// The newest root, or else the empty list.
        pub fn pop<'gc>(&mut self, proof: Proof<'gc>) -> List<'gc> {
            List(self.lists.pop().unwrap_or(NIL), proof)
        }
    }

    pub struct Heap {
        pub world: World<Roots>,
        cells: [Cell; CELLS],
        /// A leaf: it is never held across a safepoint, so a stop always finds it unlocked.
        free: Mutex<Vec<usize>>,
    }

    impl Heap {
        pub fn new() -> Self {
            let (cells, free) = (array::from_fn(|_| Cell::default()), (0..CELLS).collect());
            Self { world: World::new(), cells, free: Mutex::new(free) }
        }

        /// A safepoint, as `&mut` shows: makes room for one `cons`.
        pub fn reserve(&self, me: &mut Mutator<Roots>) {
            me.poll();
            while me.state().spare.is_none() {
                me.state_mut().spare = self.free.lock().unwrap().pop();
                if me.state().spare.is_none() {
                    // Of the threads that find the heap full together, only the first collects.
                    let has_room = || !self.free.lock().unwrap().is_empty();
                    _ = me.request().unless(has_room).stop(|all| self.collect(all));
                }
            }
        }

        pub fn cons<'gc>(&self, roots: &mut Roots, value: usize, rest: List<'gc>) -> List<'gc> {
            assert!(rest.1.is_for(&self.world), "another world's proof stops no collection here");
            let cell = roots.spare.take().expect("`reserve` comes first");
            self.cells[cell].value.store(value, Relaxed);
            self.cells[cell].next.store(rest.0, Relaxed);
            List(cell, rest.1)
        }

        pub fn values(&self, list: List<'_>) -> impl Iterator<Item = usize> {
            self.cells_of(list.0).map(|cell| self.cells[cell].value.load(Relaxed))
        }

        fn cells_of(&self, head: usize) -> impl Iterator<Item = usize> {
            let link = |cell| (cell != NIL).then_some(cell);
            iter::successors(link(head), move |&cell| link(self.cells[cell].next.load(Relaxed)))
        }

        fn collect(&self, all: &mut Stopped<'_, Roots>) {
            let mut marked = [false; CELLS];
            for (_, roots) in all.iter() {
                let reachable = roots.lists.iter().flat_map(|&list| self.cells_of(list));
                reachable.chain(roots.spare).for_each(|cell| marked[cell] = true);
            }
            let mut free = self.free.lock().unwrap();
            free.extend((0..CELLS).filter(|&cell| !marked[cell]));
            assert!(!free.is_empty(), "out of memory");
        }
    }
}

/// Builds the list of 1 to `length`, and adds it up.
fn sum_to(heap: &Heap, me: &mut Mutator<Roots>, length: usize) -> usize {
    for value in 1..=length {
        heap.reserve(me);
        let (roots, proof) = me.parts();
        let rest = roots.pop(proof);
        let list = heap.cons(roots, value, rest);
        // Keeping `list` in a local for the next lap would not compile.
        roots.push(list);
    }
    let (roots, proof) = me.parts();
    heap.values(roots.pop(proof)).sum()
}

fn main() {
    let heap = &Heap::new();
    let work = |me: &mut Mutator<Roots>| {
        for _ in 0..100 {
            assert_eq!(sum_to(heap, me, 500), 500 * 501 / 2);
        }
        // Output can block, so a collection must not wait for it.
        let name = me.remote().name().to_owned();
        me.blocking(|| println!("{name} summed 100 lists"));
    };
    heap.world.run("main", Roots::default(), |me| {
        me.scope(|me, scope| {
            for number in 0..4 {
                scope.spawn(me, format!("mutator {number}"), Roots::default(), work).unwrap();
            }
        });
    });
}

#[test]
fn every_list_survives_the_collections() {
    main();
}
