//! An interpreter with four threads, a copying collector, a table of globals and Ctrl-C.
//!
//! The threads read the table with one load, and replace it without stopping each other. A signal handler
//! interrupts them all, and here the program sends itself the signal once it has seen enough.

use std::iter;
use std::sync::LazyLock;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use suspend_point::{Mutator, RcuCell, Stopped, World};

/// A thread's stack of lists. Each is a cell's number, or `NIL`.
type Roots = Vec<usize>;

const NIL: usize = 0;
const CTRL_C: u32 = 1;

static WORLD: LazyLock<World<Roots>> = LazyLock::new(World::new);
static GLOBALS: LazyLock<RcuCell<Roots>> = LazyLock::new(|| RcuCell::new(&WORLD, vec![NIL; 4]));

mod heap {
    use super::{AtomicUsize, GLOBALS, Mutator, NIL, Relaxed, Roots, Stopped, iter};

    const HALF: usize = 1 << 12;
    /// The head of a cell that has been copied. Its tail is then where to.
    const MOVED: usize = usize::MAX;

    static HEADS: [AtomicUsize; 2 * HALF] = [const { AtomicUsize::new(0) }; 2 * HALF];
    static TAILS: [AtomicUsize; 2 * HALF] = [const { AtomicUsize::new(0) }; 2 * HALF];
    static TOP: AtomicUsize = AtomicUsize::new(1);
    static END: AtomicUsize = AtomicUsize::new(HALF);
    pub static COLLECTIONS: AtomicUsize = AtomicUsize::new(0);

    /// A safepoint: puts `head` in front of the list on top of the stack.
    pub fn cons(me: &mut Mutator<Roots>, head: usize) {
        let has_room = || TOP.load(Relaxed) < END.load(Relaxed);
        let cell = loop {
            match TOP.fetch_add(1, Relaxed) {
                cell if cell < END.load(Relaxed) => break cell,
                _ => _ = me.request().unless(has_room).stop(collect),
            }
        };
        let list = me.state_mut().last_mut().expect("the stack has a list");
        HEADS[cell].store(head, Relaxed);
        TAILS[cell].store(std::mem::replace(list, cell), Relaxed);
    }

    pub fn sum(list: usize) -> usize {
        let cells = iter::successors(Some(list), |&cell| Some(TAILS[cell].load(Relaxed)));
        cells.take_while(|&cell| cell != NIL).map(|cell| HEADS[cell].load(Relaxed)).sum()
    }

    fn forward(cell: usize) -> usize {
        if cell == NIL {
            return NIL;
        }
        if HEADS[cell].load(Relaxed) != MOVED {
            let copy = TOP.fetch_add(1, Relaxed);
            HEADS[copy].store(HEADS[cell].swap(MOVED, Relaxed), Relaxed);
            TAILS[copy].store(TAILS[cell].swap(copy, Relaxed), Relaxed);
        }
        TAILS[cell].load(Relaxed)
    }

    fn collect(all: &mut Stopped<'_, Roots>) {
        let base = END.load(Relaxed) % (2 * HALF);
        TOP.store(base + 1, Relaxed);
        END.store(base + HALF, Relaxed);
        let update = |roots: &mut Roots| roots.iter_mut().for_each(|it| *it = forward(*it));
        all.iter_mut().for_each(|(_, stack)| update(stack));
        // Older tables need nothing: after a stop, no thread has one.
        update(GLOBALS.get_mut(all));
        for cell in (base + 1..).take_while(|&cell| cell < TOP.load(Relaxed)) {
            TAILS[cell].store(forward(TAILS[cell].load(Relaxed)), Relaxed);
        }
        COLLECTIONS.fetch_add(1, Relaxed);
    }
}

#[derive(Clone, Copy)]
enum Op {
    Nil,
    Cons(usize),
    Define(usize),
    Global(usize),
    ExpectSum(usize),
}

/// Runs `code` over and over until Ctrl-C, and returns how many times.
fn run(me: &mut Mutator<Roots>, code: &[Op]) -> usize {
    let mut laps = 0;
    while me.poll() & CTRL_C == 0 {
        for &op in code {
            match op {
                Op::Nil => me.state_mut().push(NIL),
                Op::Cons(head) => heap::cons(me, head),
                Op::Define(slot) => {
                    let list = me.state_mut().pop().expect("the stack has a list");
                    GLOBALS.update(me.proof(), |old| {
                        let mut table = old.clone();
                        table[slot] = list;
                        table
                    });
                }
                Op::Global(slot) => {
                    let (stack, proof) = me.parts();
                    stack.push(GLOBALS.load(proof)[slot]);
                }
                Op::ExpectSum(sum) => assert_eq!(me.state_mut().pop().map(heap::sum), Some(sum)),
            }
        }
        laps += 1;
        if heap::COLLECTIONS.load(Relaxed) >= 20 {
            press_ctrl_c();
        }
    }
    laps
}

#[cfg(unix)]
fn press_ctrl_c() {
    extern "C" fn on_ctrl_c(_: libc::c_int) {
        WORLD.interrupt_all(CTRL_C);
    }
    // SAFETY: the world has been made, so all that the handler does is safe in one.
    unsafe {
        libc::signal(libc::SIGINT, on_ctrl_c as *const () as libc::sighandler_t);
        libc::raise(libc::SIGINT);
    }
}

#[cfg(not(unix))]
fn press_ctrl_c() {
    WORLD.interrupt_all(CTRL_C);
}

fn main() {
    use Op::{Cons, Define, ExpectSum, Global, Nil};
    let program = |n| [Nil, Cons(n), Cons(2), Define(n), Global(n), Cons(4), ExpectSum(n + 6)];
    let laps = WORLD.run("main", Roots::new(), |me| {
        let workers = [1, 2, 3].map(|n| {
            me.spawn(format!("worker {n}"), Roots::new(), move |me| run(me, &program(n))).unwrap()
        });
        run(me, &program(0)) + workers.into_iter().map(|it| it.join(me).unwrap()).sum::<usize>()
    });
    println!("{laps} laps, {} collections", heap::COLLECTIONS.load(Relaxed));
}

#[test]
fn each_thread_finds_its_own_global_until_ctrl_c() {
    main();
}
