//! Each call, at two sizes. One that is linear has the same throughput at both.

mod support;

use std::hint::black_box;
use std::time::Duration;

use criterion::Criterion;
use framepop::{Frame, Reason, Runtime, Step, Suspended, Token, Tool, Tracker, Want};

use self::support::each;

const TOOL: Tool = Tool::new(0).unwrap();

/// Its depths are offsets into a value stack, so a frame has to be searched for.
struct Thread {
    stack: Vec<usize>,
    tracker: Tracker<u32>,
    tokens: Vec<Token>,
}

impl Runtime for Thread {
    type Location = u32;

    fn tracker(&mut self) -> &mut Tracker<u32> {
        &mut self.tracker
    }

    fn frames(&self) -> impl Iterator<Item = Frame> {
        self.stack.iter().rev().copied().map(Frame::interpreted)
    }
}

impl Thread {
    fn new(n: usize) -> Self {
        let stack = (0..n).map(|index| 3 * index).collect();
        Self { stack, tracker: Tracker::new(), tokens: Vec::new() }
    }

    fn watched(n: usize) -> Self {
        let mut thread = Self::new(n);
        thread.watch(0..n);
        thread
    }

    fn watch(&mut self, indices: impl Iterator<Item = usize>) {
        for index in indices {
            let token = framepop::watch(self, TOOL, self.stack[index], Want::Exit);
            self.tokens.push(token.unwrap());
        }
    }

    /// Calls `work` with the depth of the top frame, `n` times.
    fn at_top<R>(&mut self, n: usize, work: impl Fn(&mut Self, usize) -> R) {
        let top = self.stack[n - 1];
        (0..n).for_each(|_| _ = black_box(work(self, top)));
    }
}

/// Every index below `n`, far from the last.
fn scattered(n: usize) -> impl Iterator<Item = usize> {
    (0..n).map(move |index| index * 7919 % n)
}

fn watches(c: &mut Criterion) {
    each(c, "watch_from_the_top", Thread::new, |it, n| it.watch((0..n).rev()));
    each(c, "watch_from_the_bottom", Thread::new, |it, n| it.watch(0..n));
    each(c, "watch_scattered", Thread::new, |it, n| it.watch(scattered(n)));
    each(c, "unwatch_scattered", Thread::watched, |it, n| {
        scattered(n).for_each(|index| it.tracker.unwatch(it.tokens[index]).unwrap());
    });
    each(c, "clear_once", Thread::watched, |it, _| it.tracker.clear(TOOL));
    each(c, "clone_once", Thread::watched, |it, _| it.tracker.clone());
    each(c, "unwind_once", Thread::watched, |it, _| framepop::exit(it, 0, Reason::Unwound));
    each(c, "return", Thread::watched, |it, _| {
        while let Some(&top) = it.stack.last() {
            framepop::exit(it, top, Reason::Returned);
            it.stack.pop();
        }
    });
}

fn above_watches(c: &mut Criterion) {
    each(c, "step", Thread::watched, |it, n| {
        it.at_top(n, |it, top| {
            framepop::step(it, Step::Over, top, 1).unwrap();
            it.tracker.next_turn(Frame::interpreted(top));
            it.tracker.should_stop(Frame::interpreted(top), &1)
        });
    });
    each(c, "step_to_awaiter", Thread::watched, |it, n| {
        it.at_top(n, |it, top| {
            let mut awaiter = Suspended::default();
            framepop::step(it, Step::Out, top, 1).unwrap();
            framepop::exit_to(it, top, Reason::Returned, &mut awaiter);
            framepop::resume(it, top, awaiter);
        });
    });
    let yield_from = |it: &mut Thread, depth| {
        let suspended = framepop::suspend(it, depth);
        framepop::resume(it, depth, suspended);
    };
    each(c, "yield", Thread::watched, |it, n| it.at_top(n, yield_from));
    each(c, "yield_all_once", Thread::watched, |it, _| yield_from(it, 0));
    each(c, "may_run", Thread::watched, |it, n| {
        it.at_top(n, |it, top| it.tracker.may_run(Frame::compiled(black_box(top + 1))));
    });
    each(c, "remount", Thread::watched, |it, n| {
        it.at_top(n, |it, _| (it.tracker.unmount(), framepop::mount(black_box(it))));
    });
}

fn main() {
    let mut criterion = Criterion::default()
        .warm_up_time(Duration::from_millis(50))
        .measurement_time(Duration::from_millis(200))
        .sample_size(10)
        .configure_from_args();
    watches(&mut criterion);
    above_watches(&mut criterion);
    criterion.final_summary();
}
