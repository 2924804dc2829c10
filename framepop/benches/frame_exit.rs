//! What the check on each frame exit adds to a small register interpreter that computes `fib`.
//!
//! Its calls do very little else, so as not to hide the check. A heavier interpreter would narrow
//! every difference.
//!
//! The guest always runs above 1,000 outer frames. `ours_watching_outer` and the hash sets watch all
//! of them; an empty `HashSet` would answer without hashing. No exit that is timed is a watched one.
//! `ours_with_functions` also asks whether the function is watched.
//! `hash_set` has the standard hasher, and `hash_set_fx` the fast one that a tuned runtime would pick.

use std::collections::HashSet;
use std::hash::BuildHasher;
use std::hint::black_box;

use criterion::Criterion;
use framepop::{Frame, FunctionWatches, Reason, Runtime, Tool, Tracker, Want};
use rustc_hash::FxHashSet;

const OUTER_FRAMES: usize = 1_000;

/// Operands are registers of the current frame, except `value` and `target`. A call passes
/// `src + value` to a frame that starts at `window`, where it later finds the result.
#[derive(Clone, Copy)]
enum Op {
    ReturnIfBelow { src: u8, value: i8 },
    Call { target: u8, window: u8, src: u8, value: i8 },
    ReturnSum { left: u8, right: u8 },
}

const FIB: &[Op] = &[
    Op::ReturnIfBelow { src: 0, value: 2 },
    Op::Call { target: 0, window: 1, src: 0, value: -1 },
    Op::Call { target: 0, window: 2, src: 0, value: -2 },
    Op::ReturnSum { left: 1, right: 2 },
];

trait ExitCheck {
    fn on_exit(&mut self, depth: usize);
}

impl ExitCheck for () {
    #[inline]
    fn on_exit(&mut self, _: usize) {}
}

/// `FUNCTIONS` says whether the runtime offers function watches.
#[derive(Default)]
struct Thread<const FUNCTIONS: bool> {
    tracker: Tracker<u32>,
    fib: FunctionWatches,
}

impl<const FUNCTIONS: bool> Runtime for Thread<FUNCTIONS> {
    type Location = u32;

    fn tracker(&mut self) -> &mut Tracker<u32> {
        &mut self.tracker
    }

    fn frames(&self) -> impl Iterator<Item = Frame> {
        (0..OUTER_FRAMES).rev().map(Frame::interpreted)
    }
}

impl<const FUNCTIONS: bool> ExitCheck for Thread<FUNCTIONS> {
    #[inline]
    fn on_exit(&mut self, depth: usize) {
        let frame = Frame::interpreted(depth);
        if self.tracker.is_watched(if FUNCTIONS { frame.in_function(&self.fib) } else { frame }) {
            framepop::exit(self, depth, Reason::Returned);
        }
    }
}

impl<S: BuildHasher> ExitCheck for HashSet<usize, S> {
    #[inline]
    fn on_exit(&mut self, depth: usize) {
        if self.contains(&depth) {
            black_box(self.remove(&depth));
        }
    }
}

#[inline(never)]
fn run(code: &[Op], argument: i64, check: &mut impl ExitCheck) -> i64 {
    let mut registers = [0; 256];
    let mut callers = Vec::with_capacity(64);
    let (mut pc, mut base) = (0, 0_u8);
    registers[0] = argument;
    loop {
        let at = |register: u8| usize::from(base + register);
        let op = code[pc];
        pc += 1;
        let result = match op {
            Op::ReturnIfBelow { src, value } if registers[at(src)] >= value.into() => continue,
            Op::ReturnIfBelow { src, .. } => registers[at(src)],
            Op::ReturnSum { left, right } => registers[at(left)] + registers[at(right)],
            Op::Call { target, window, src, value } => {
                registers[at(window)] = registers[at(src)] + i64::from(value);
                callers.push((pc, base));
                (pc, base) = (target.into(), base + window);
                continue;
            }
        };
        check.on_exit(OUTER_FRAMES + callers.len());
        registers[at(0)] = result;
        let Some(caller) = callers.pop() else { return result };
        (pc, base) = caller;
    }
}

fn measure(criterion: &mut Criterion, name: &str, mut check: impl ExitCheck) {
    assert_eq!(run(FIB, 20, &mut check), 6765);
    criterion.benchmark_group("frame_exit").bench_function(name, |bencher| {
        bencher.iter(|| run(black_box(FIB), black_box(20), black_box(&mut check)));
    });
}

fn main() {
    let criterion = &mut Criterion::default().configure_from_args();
    let tool = Tool::new(0).unwrap();
    let mut watching_outer = Thread::<false>::default();
    for depth in 0..OUTER_FRAMES {
        framepop::watch(&mut watching_outer, tool, depth, Want::Exit).unwrap();
    }
    measure(criterion, "ours", Thread::<false>::default());
    measure(criterion, "ours_watching_outer", watching_outer);
    measure(criterion, "ours_with_functions", Thread::<true>::default());
    measure(criterion, "no_check", ());
    measure(criterion, "hash_set", (0..OUTER_FRAMES).collect::<HashSet<_>>());
    measure(criterion, "hash_set_fx", (0..OUTER_FRAMES).collect::<FxHashSet<_>>());
    criterion.final_summary();
}
