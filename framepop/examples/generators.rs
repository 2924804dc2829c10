//! A toy interpreter with a generator gains step in, over and out, and `finish` shows the result.
//! The numbered comments mark everything that had to be added.
//!
//! Run `cargo run --example generators`.

use framepop::{Exit, Frame, Reason, Runtime, Step, Suspended, Tracker, Watcher};

/// One line of a program that has a single variable, and a single generator.
#[derive(Clone, Copy)]
enum Line {
    Call(usize),
    Resume,
    Yield,
    Add(i32),
    Return,
}

/// `main` resumes the generator, then calls a function at line 3 that resumes it again.
const PROGRAM: &[Line] = &[
    Line::Resume,
    Line::Call(3),
    Line::Return,
    Line::Resume,
    Line::Return,
    Line::Yield,
    Line::Add(2),
    Line::Return,
];
const GENERATOR: usize = 5;

struct Thread {
    /// The line that each frame runs next.
    stack: Vec<usize>,
    value: i32,
    /// 1. Keep a tracker for each thread. Its locations here are line numbers.
    tracker: Tracker<usize>,
    transcript: Vec<String>,
}

/// 2. Describe the thread.
impl Runtime for Thread {
    type Location = usize;

    fn tracker(&mut self) -> &mut Tracker<usize> {
        &mut self.tracker
    }

    fn frames(&self) -> impl Iterator<Item = Frame> {
        (0..self.stack.len()).rev().map(Frame::interpreted)
    }

    fn on_exit(&mut self, exit: Exit) {
        if exit.watcher == Watcher::Step(Step::Out) {
            self.transcript.push(format!("returned {}", self.value));
        }
    }
}

/// Runs the program, stopped at its first line, with one of `steps` at each stop.
fn debug(steps: &[Step]) -> Result<Vec<String>, framepop::Error> {
    let mut thread =
        Thread { stack: vec![0], value: 0, tracker: Tracker::new(), transcript: vec![] };
    let mut generator = Some((GENERATOR, Suspended::default()));
    let mut steps = steps.iter();

    while let Some(&line) = thread.stack.last() {
        let depth = thread.stack.len() - 1;

        // 3. Report each location, and begin the user's next step at a stop.
        if line == 0 || thread.tracker.should_stop(Frame::interpreted(depth), &line) {
            thread.transcript.push(format!("line {line}, depth {depth}"));
            if let Some(&step) = steps.next() {
                framepop::step(&mut thread, step, depth, line)?;
            }
        }

        thread.stack[depth] += 1;
        match PROGRAM[line] {
            Line::Call(line) => thread.stack.push(line),
            Line::Add(n) => thread.value += n,
            Line::Yield => {
                // 4. Keep what `suspend` returns with the frame, and give it back to `resume`.
                let suspended = framepop::suspend(&mut thread, depth);
                generator = thread.stack.pop().map(|line| (line, suspended));
            }
            Line::Resume => {
                let (line, suspended) = generator.take().expect("the generator has not ended");
                thread.stack.push(line);
                framepop::resume(&mut thread, depth + 1, suspended);
            }
            Line::Return => {
                // 5. Report each exit that is watched.
                if thread.tracker.is_watched(Frame::interpreted(depth)) {
                    framepop::exit(&mut thread, depth, Reason::Returned);
                }
                thread.stack.pop();
            }
        }
    }
    Ok(thread.transcript)
}

const STEPS: &[Step] = &[Step::In, Step::Over, Step::Out];

fn main() -> Result<(), framepop::Error> {
    println!("{STEPS:?}\n{}", debug(STEPS)?.join("\n"));
    Ok(())
}

#[test]
fn steps_follow_the_generator_to_its_second_resumer() {
    let stops = ["line 0, depth 0", "line 5, depth 1", "line 6, depth 2"];
    assert_eq!(debug(STEPS).unwrap(), [&stops[..], &["returned 2", "line 4, depth 1"]].concat());
}
