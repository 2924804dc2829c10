//! A conservative collector: threads keep pointers in ordinary locals, and register no roots.
//!
//! A stop reads each thread's saved registers and stack, and keeps every cell that some word there
//! could point to.

use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::{io, iter, ptr, thread};

use suspend_point::{Mutator, NativeStack, Stopped, World};

const CELLS: usize = 8192;

struct Cell {
    value: AtomicUsize,
    /// The address of another cell, or zero.
    next: AtomicUsize,
}

static HEAP: [Cell; CELLS] =
    [const { Cell { value: AtomicUsize::new(0), next: AtomicUsize::new(0) } }; CELLS];
/// Never held across a safepoint. It starts empty, so the first allocation collects.
static FREE: Mutex<Vec<usize>> = Mutex::new(Vec::new());

/// The cell that `word` points to or into, if it is such a pointer.
fn cell_at(word: usize) -> Option<usize> {
    let index = word.checked_sub(HEAP.as_ptr().addr())? / size_of::<Cell>();
    (index < CELLS).then_some(index)
}

fn list(head: usize) -> impl Iterator<Item = usize> {
    iter::successors(cell_at(head), |&cell| cell_at(HEAP[cell].next.load(Relaxed)))
}

fn words(stack: &NativeStack) -> impl Iterator<Item = usize> {
    // SAFETY: the range is aligned, and can be read until the stop ends.
    let read = |at| unsafe { ptr::with_exposed_provenance::<usize>(at).read_volatile() };
    let frames = stack.frames().step_by(size_of::<usize>()).map(read);
    frames.chain(stack.registers().iter().copied())
}

fn collect(all: &mut Stopped<'_, ()>) {
    let mut marked = vec![false; CELLS];
    for word in all.iter().filter_map(|(thread, ())| all.stack(thread.id())).flat_map(words) {
        list(word).take_while(|&cell| !std::mem::replace(&mut marked[cell], true)).for_each(drop);
    }
    let mut free = FREE.lock().unwrap();
    free.extend((0..CELLS).filter(|&cell| !marked[cell]));
    free.iter().for_each(|&cell| HEAP[cell].next.store(0, Relaxed));
    assert!(!free.is_empty(), "out of memory");
}

/// Returns the new cell's address. `next` survives a collection here just by being a local.
fn cons(me: &mut Mutator<()>, value: usize, next: usize) -> usize {
    loop {
        me.poll();
        if let Some(cell) = FREE.lock().unwrap().pop() {
            HEAP[cell].value.store(value, Relaxed);
            HEAP[cell].next.store(next, Relaxed);
            return std::hint::black_box(ptr::from_ref(&HEAP[cell]).addr());
        }
        _ = me.request().unless(|| !FREE.lock().unwrap().is_empty()).stop(collect);
    }
}

fn main() -> io::Result<()> {
    let world = World::builder().save_stacks()?.build();
    let work = |me: &mut Mutator<()>| {
        for _ in 0..200 {
            let head = (1..=200).fold(0, |rest, value| cons(me, value, rest));
            me.blocking(thread::yield_now);
            let values = list(head).take(201).map(|cell| HEAP[cell].value.load(Relaxed));
            assert!(values.eq((1..=200).rev()), "a live cell was freed");
        }
    };
    thread::scope(|scope| (0..4).for_each(|_| _ = scope.spawn(|| world.run("mutator", (), work))));
    println!("800 lists survived with no roots registered");
    Ok(())
}

#[test]
fn every_list_survives_the_collections() {
    main().unwrap();
}
