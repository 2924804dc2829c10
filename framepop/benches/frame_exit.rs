//! What the check on each frame exit adds to a small register interpreter that computes `fib`.
//!
//! The guest always runs above 1,000 outer frames. `ours_watching_outer` and `hash_set` watch all of
//! them; an empty `HashSet` would answer without hashing. No exit that is timed is a watched one.

use std::collections::HashSet;
use std::hint::black_box;

use criterion::Criterion;
use framepop::{Frame, Reason, Tool, Want, Watches};

const OUTER_FRAMES: usize = 1_000;

/// Operands are registers of the current frame, unless they are called `value` or `target`.
#[derive(Clone, Copy)]
enum Op {
    ReturnIfBelow {
        src: u8,
        value: i8,
    },
    AddConstant {
        dst: u8,
        src: u8,
        value: i8,
    },
    Add {
        dst: u8,
        src: u8,
    },
    /// The callee's frame starts at `window`, which holds the argument and then the result.
    Call {
        window: u8,
        target: u8,
    },
    Return {
        src: u8,
    },
}

const FIB: &[Op] = &[
    Op::ReturnIfBelow { src: 0, value: 2 },
    Op::AddConstant { dst: 1, src: 0, value: -1 },
    Op::Call { window: 1, target: 0 },
    Op::AddConstant { dst: 2, src: 0, value: -2 },
    Op::Call { window: 2, target: 0 },
    Op::Add { dst: 1, src: 2 },
    Op::Return { src: 1 },
];

trait ExitCheck {
    fn on_exit(&mut self, depth: usize);
}

impl ExitCheck for () {
    #[inline]
    fn on_exit(&mut self, _: usize) {}
}

impl ExitCheck for Watches {
    #[inline]
    fn on_exit(&mut self, depth: usize) {
        if self.is_watched(depth) {
            black_box(self.exit(depth, Reason::Returned));
        }
    }
}

impl ExitCheck for HashSet<usize> {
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
            Op::ReturnIfBelow { src, .. } | Op::Return { src } => registers[at(src)],
            Op::AddConstant { dst, src, value } => {
                registers[at(dst)] = registers[at(src)] + i64::from(value);
                continue;
            }
            Op::Add { dst, src } => {
                registers[at(dst)] += registers[at(src)];
                continue;
            }
            Op::Call { window, target } => {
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
    let mut watching_outer = Watches::new();
    for depth in 0..OUTER_FRAMES {
        let _ = watching_outer.watch(tool, Frame::interpreted(depth), Want::Exit).unwrap();
    }
    measure(criterion, "ours", Watches::new());
    measure(criterion, "ours_watching_outer", watching_outer);
    measure(criterion, "no_check", ());
    measure(criterion, "hash_set", (0..OUTER_FRAMES).collect::<HashSet<_>>());
    criterion.final_summary();
}
