//! Checks the heap under a plan, while threads come and go and a debugger pauses them.
//!
//! Each of several relays is a line of short-lived threads. A runner builds and checks trees, and
//! as its last act hangs a new one on the relay's old baton. Only its write barrier's buffer knows
//! of that store, so the tree lives only if the runner's tear-down hands that buffer to MMTk.
#![forbid(unsafe_code)]

use std::sync::mpsc::{self, Sender, TryRecvError};
use std::time::Duration;
use std::{env, panic, process, thread};

use mmtk_binding::{Node, State, WORLD, allocate, spawn, start};
use suspend_point::Mutator;

const RELAYS: u64 = 4;
const RUNNERS: u64 = 100;
const DEPTH: u32 = 8;

/// Makes a full tree, numbered as a binary heap is, as the newest root.
fn build(me: &mut Mutator<State>, depth: u32, number: u64) {
    let sides = if depth == 0 { 0..0 } else { 0..2 };
    sides.clone().for_each(|side| build(me, depth - 1, 2 * number + side as u64));
    allocate(me, number);
    let (state, proof) = me.parts();
    let parent = state.pop(proof);
    for side in sides.rev() {
        let child = state.pop(proof);
        state.set_child(parent, side, child);
    }
    state.push(parent);
}

fn check(tree: Option<Node<'_>>, depth: u32, number: u64) {
    let tree = tree.filter(|tree| tree.value() == number).expect("the heap is corrupt");
    if depth > 0 {
        (0..2).for_each(|side| check(tree.child(side), depth - 1, 2 * number + side as u64));
    }
}

/// The baton is the thread's one root.
fn run_leg(me: &mut Mutator<State>, leg: u64, finish: Sender<()>) {
    for round in 0..leg % 5 * 3 {
        build(me, DEPTH, round);
        me.blocking(thread::yield_now);
        let (state, proof) = me.parts();
        check(Some(state.pop(proof)), DEPTH, round);
    }
    if leg > 0 {
        check(me.state().top(me.proof()).child(0), DEPTH, leg);
    }
    build(me, DEPTH, leg + 1);
    let (state, proof) = me.parts();
    let (tree, baton) = (state.pop(proof), state.top(proof));
    state.set_child(baton, 0, tree);
    if leg + 1 < RUNNERS {
        spawn(me, 1, move |me| run_leg(me, leg + 1, finish));
    } else {
        drop(finish);
    }
}

/// Pauses the mutators and looks at each, while collections go on.
fn debug() {
    let _paused = WORLD.suspend_for_debugger(Duration::from_secs(120)).unwrap();
    WORLD.request().handshake_each(|_, _| {}).unwrap();
}

fn main() -> Result<(), String> {
    // A panic on one of MMTk's workers would otherwise leave the mutators waiting.
    let report = panic::take_hook();
    panic::set_hook(Box::new(move |panic| {
        report(panic);
        process::exit(101);
    }));
    let plan = env::args().nth(1).ok_or("usage: mmtk-binding PLAN")?;
    let (finish, finished) = mpsc::channel::<()>();
    start(&plan, "6m", move |me| {
        for _ in 0..RELAYS {
            allocate(me, 0);
            let finish = finish.clone();
            spawn(me, 1, move |me| run_leg(me, 0, finish));
        }
    })?;
    while finished.try_recv() == Err(TryRecvError::Empty) {
        debug();
        _ = finished.recv_timeout(Duration::from_millis(20));
    }
    println!(
        "{} pauses, and {} threads found every tree whole",
        WORLD.pause_totals().stops,
        RELAYS * RUNNERS
    );
    Ok(())
}
