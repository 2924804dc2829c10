//! Code that keeps failing is compiled again, and then no longer leaves for the interpreter.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::SeqCst;

use runtime_demo::engine::jit::Outcome;
use runtime_demo::engine::{Machine, Options};
use runtime_demo::frontend::{self, Source};
use runtime_demo::runtime::{CapturedConsole, Stream};

use crate::support::{guest, wait_until};

/// A run of `Failing.java`.
struct Run(Machine, Arc<CapturedConsole>);

impl Run {
    fn start(kind: &str) -> Self {
        let source = Source::read(guest("run/Failing.java")).unwrap();
        let program = Arc::new(frontend::compile(&[source]).unwrap().program);
        let console = Arc::new(CapturedConsole::default());
        let mut options = Options { keep_transcripts: true, ..Options::default() };
        options.runtime.console = console.clone();
        let machine = Machine::new(program, options).unwrap();
        machine.vm.start(vec![kind.into()]).unwrap();
        Self(machine, console)
    }

    fn field(&self, name: &str) -> &AtomicU64 {
        self.0.vm.primitive_static(name).unwrap()
    }

    /// Waits for a thousand rounds in a row in which the interpreter has no part.
    fn settle(&self) {
        let vm = &self.0.vm;
        let interpreted = || {
            let calls = vm.methods.iter().map(|method| u64::from(method.calls.load(SeqCst)));
            (calls.sum::<u64>(), vm.stats.deoptimizations.get())
        };
        let (mut before, mut first) = (interpreted(), self.field("rounds").load(SeqCst));
        wait_until(format_args!("it to stay compiled:\n{}", vm.stats), || {
            let rounds = self.field("rounds").load(SeqCst);
            if interpreted() != before {
                (before, first) = (interpreted(), self.field("rounds").load(SeqCst));
            }
            rounds > first + 1000
        });
    }

    fn finish(self) {
        self.field("stop").store(1, SeqCst);
        assert_eq!((self.0.vm.threads.wait(), &*self.1.text(Stream::Out)), (0, "0 true\n"));
    }
}

#[test]
fn hot_throws_failed_checks_and_their_handlers_stay_in_compiled_code() {
    for kind in ["throw", "bounds", "zero", "finally"] {
        let run = Run::start(kind);
        run.settle();
        run.finish();
    }
}

#[test]
fn a_guard_that_keeps_failing_is_compiled_again_for_the_new_class() {
    let run = Run::start("guard");
    let (vm, engine) = (&run.0.vm, &run.0.engine);
    // Their order follows the counts at whatever moment the compiler reads them.
    let guessed = || {
        let decisions = engine.transcripts().into_iter().flat_map(|it| it.decisions);
        let guesses = decisions.flat_map(|decision| match decision.outcome {
            Outcome::Guarded(guesses) => guesses,
            _ => Vec::new(),
        });
        BTreeSet::from_iter(guesses.map(|guess| vm.method_name(vm.method(guess.target))))
    };
    // Else the first code for the loop may know both classes, and nothing need be compiled again.
    wait_until("the loop to be compiled", || vm.stats.osr_entries.get() > 0);
    run.settle();
    assert_eq!(Vec::from_iter(guessed()), ["Failing.Add.on"]);
    run.field("phase").store(1, SeqCst);
    run.settle();
    assert_eq!(Vec::from_iter(guessed()), ["Failing.Add.on", "Failing.Flip.on"]);
    assert!(vm.stats.recompilations.get() > 0);
    run.finish();
}

#[test]
fn code_that_is_invalidated_while_it_waits_to_be_discarded_is_taken_out_of_its_slots() {
    let run = Run::start("guard");
    let vm = &run.0.vm;
    run.settle();
    let compiler = vm.world.threads().into_iter().find(|it| it.name() == "compiler").unwrap();
    let hold = vm.world.request().hold(compiler.id()).unwrap();
    let enough = vm.stats.deoptimizations.get() + 1000;
    run.field("phase").store(1, SeqCst);
    wait_until("the guard to keep failing", || vm.stats.deoptimizations.get() >= enough);
    run.0.invalidate(|_| true).unwrap();
    for method in &vm.methods {
        let is_interpreted = std::ptr::fn_addr_eq(method.entry.load(), vm.stubs.interpret);
        assert!(is_interpreted, "{} still has its old code", vm.method_name(method));
    }
    drop(hold);
    run.finish();
}
