//! A toy interpreter gains step over, and step in and out with it. The numbered comments mark
//! everything that had to be added.
//!
//! Run `cargo run --example step_over -- over in over in out`, or give no steps to step over it all.

use std::process::ExitCode;

use framepop::{Frame, Reason, Runtime, Step, Tracker};

/// One line of a program that has a single variable, `n`.
#[derive(Clone, Copy, Debug)]
enum Line {
    Call { line: usize, add: i32 },
    ReturnIfZero,
    Print,
    Return,
}

/// `main`, at line 0, calls a function at line 3 that counts up to `n` by recursion.
const PROGRAM: &[Line] = &[
    Line::Print,
    Line::Call { line: 3, add: 3 },
    Line::Return,
    Line::ReturnIfZero,
    Line::Call { line: 3, add: -1 },
    Line::Print,
    Line::Return,
];

struct Activation {
    line: usize,
    n: i32,
}

struct Thread {
    stack: Vec<Activation>,
    /// 1. Keep a tracker for each thread. Its locations here are line numbers.
    tracker: Tracker<usize>,
}

/// 2. Describe the stack, innermost frame first.
impl Runtime for Thread {
    type Location = usize;

    fn tracker(&mut self) -> &mut Tracker<usize> {
        &mut self.tracker
    }

    fn frames(&self) -> impl Iterator<Item = Frame> {
        (0..self.stack.len()).rev().map(Frame::interpreted)
    }
}

/// Runs the program, stopped at its first line. At each stop, `user` is told the depth and the line,
/// and chooses a step, or `None` to run on.
fn run(mut user: impl FnMut(usize, usize) -> Option<Step>) -> Result<(), framepop::Error> {
    let mut thread = Thread { stack: vec![Activation { line: 0, n: 0 }], tracker: Tracker::new() };
    let mut on_entry = true;

    while let Some(&Activation { line, n }) = thread.stack.last() {
        let depth = thread.stack.len() - 1;
        let frame = Frame::interpreted(depth);

        // 3. Report each location, and begin the user's next step at a stop.
        if on_entry || thread.tracker.should_stop(frame, &line) {
            on_entry = false;
            if let Some(step) = user(depth, line) {
                framepop::step(&mut thread, step, depth, line)?;
            }
        }

        thread.stack[depth].line += 1;
        match PROGRAM[line] {
            Line::Call { line, add } => thread.stack.push(Activation { line, n: n + add }),
            Line::Print => println!("n = {n}"),
            Line::ReturnIfZero if n != 0 => {}
            Line::ReturnIfZero | Line::Return => {
                // 4. Report each exit that is watched.
                if thread.tracker.is_watched(frame) {
                    framepop::exit(&mut thread, depth, Reason::Returned);
                }
                thread.stack.pop();
            }
        }
    }
    Ok(())
}

fn main() -> ExitCode {
    let mut steps = Vec::new();
    for word in std::env::args().skip(1) {
        steps.push(match word.as_str() {
            "in" => Step::In,
            "over" => Step::Over,
            "out" => Step::Out,
            _ => {
                eprintln!("{word:?} is not a step: use in, over or out");
                return ExitCode::from(2);
            }
        });
    }
    let mut steps = steps.into_iter();
    run(|depth, line| {
        let step = steps.next().unwrap_or(Step::Over);
        println!("stopped at depth {depth}, line {line}: {:?}; step {step:?}", PROGRAM[line]);
        Some(step)
    })
    .expect("a stop always has a visible frame");
    ExitCode::SUCCESS
}

#[test]
fn stepping_over_the_recursive_call_stays_in_its_activation() {
    let mut steps = [Step::Over, Step::In, Step::Over, Step::Over, Step::Out].into_iter();
    let mut stops = Vec::new();
    run(|depth, line| {
        stops.push((depth, line));
        steps.next()
    })
    .unwrap();
    assert_eq!(stops, [(0, 0), (0, 1), (1, 3), (1, 4), (1, 5), (0, 2)]);
}
