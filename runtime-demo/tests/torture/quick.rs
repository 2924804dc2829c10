//! A few seeds, and tests of the harness itself.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use runtime_demo::bytecode::Op;
use runtime_demo::engine::{Machine, Options, Tier};
use runtime_demo::frontend::{self, Source};

use crate::round::{self, Plan, Totals};
use crate::subject::Subject;
use crate::{generator, watchdog};

fn known(name: &str) -> Subject {
    Subject::known().unwrap().into_iter().find(|subject| subject.name == name).unwrap()
}

#[test]
fn generated_programs_print_the_same_in_every_tier() {
    for seed in 1..=2 {
        let subject = Subject::generated(seed, 1).unwrap();
        let jit = Plan { tier: Tier::Jit, ..Plan::QUIET };
        for plan in [
            jit,
            Plan { optimize: false, gc_stress: true, ..jit },
            Plan { tier: Tier::Tiered, is_virtual: true, ..jit },
        ] {
            let outcome = round::check(&subject, plan, &mut Totals::default());
            assert_eq!(outcome, Ok(()), "seed {seed}, {plan}");
        }
    }
}

#[test]
fn threads_print_the_same_with_everything_on() {
    let plan = Plan {
        tier: Tier::Jit,
        gc_stress: true,
        invalidate: true,
        sample: true,
        debug: true,
        watch: true,
        ..Plan::QUIET
    };
    assert_eq!(round::check(&known("Forks.java"), plan, &mut Totals::default()), Ok(()));
}

#[test]
fn an_overflow_unwinds_through_a_finally_in_every_frame_under_the_debugger() {
    let plan = Plan { debug: true, ..Plan::QUIET };
    assert_eq!(round::check(&known("Exceptions.java"), plan, &mut Totals::default()), Ok(()));
}

#[test]
fn a_seed_always_gives_the_same_program() {
    assert_eq!(generator::program(7, 1), generator::program(7, 1));
}

#[test]
fn a_few_generated_programs_use_every_opcode() {
    // Serde's complaint lists the variants, each in backquotes, after the unknown one.
    let complaint = serde_json::from_str::<Op>("\"?\"").unwrap_err().to_string();
    let mut unused: BTreeSet<&str> = complaint.split('`').skip(3).step_by(2).collect();
    assert!(unused.contains("Move") && unused.contains("MonitorExit"), "{complaint}");
    for seed in 1..=12 {
        let main = Source::new("Main.java", "class Main { static void main(String[] a) {} }");
        let generated = Source::new("Generated.java", generator::program(seed, 1));
        let program = frontend::compile(&[main, generated]).unwrap().program;
        for method in &program.methods {
            let source = &program.sources[program.classes[method.class.index()].source.index()];
            for op in method.code.iter().filter(|_| source.name == "Generated.java") {
                unused.remove(format!("{op:?}").split(' ').next().unwrap());
            }
        }
    }
    assert_eq!(unused, BTreeSet::new());
}

#[test]
fn wrong_output_is_reported_with_its_line() {
    let mut subject = known("Forks.java");
    subject.expected = subject.expected.replace("127", "128");
    let failure = round::check(&subject, Plan::QUIET, &mut Totals::default()).unwrap_err();
    assert_eq!(failure, "line 3 of the output differs\n  expected: 128\n  printed: 127");
}

#[test]
fn a_hang_becomes_a_report_of_each_thread() {
    let text = "class Stuck implements Runnable {
        public synchronized void run() { try { wait(); } catch (InterruptedException e) {} }
        static void main(String[] a) { Thread.startVirtualThread(new Stuck()).join(); }
    }";
    let program = frontend::compile(&[Source::new("Stuck.java", text)]).unwrap().program;
    let vm = Machine::new(Arc::new(program), Options::default()).unwrap().vm;
    vm.start(Vec::new()).unwrap();
    let (stuck, waited) = (Arc::clone(&vm), Arc::clone(&vm));
    let has_parked = watchdog::guard(&vm, round::PATIENCE, move || {
        while stuck.stats.unmounts.get() == 0 {
            std::thread::yield_now();
        }
        Ok(())
    });
    assert_eq!(has_parked, Ok(()));
    let report = watchdog::guard(&vm, Duration::ZERO, move || Ok(waited.join())).unwrap_err();
    for part in ["carrier-1: ", "running guest thread 1", "at Stuck.main, line 3", "2: Virtual"] {
        assert!(report.contains(part), "no {part:?} in:\n{report}");
    }
    vm.halt(0);
}
