//! Frames really move between the interpreter and compiled code, and `--stats` says so.

use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;

use runtime_demo::engine::{Machine, Options};
use runtime_demo::frontend::{self, Source};
use runtime_demo::runtime::{CapturedConsole, Stream};

use crate::support::{self, guest, wait_until};

#[test]
fn stats_go_to_standard_error_and_count_what_happened() {
    let file = guest("conformance/Overloads.java");
    let interpreted = support::run(&["--stats", "--tier", "interpreter"], &file);
    let compiled = support::run(&["--stats", "--tier", "jit", "--gc-stress"], &file);
    assert_eq!(compiled.out, std::fs::read_to_string(file.with_extension("out")).unwrap());
    for name in ["compilations", "backpatches"] {
        assert_eq!(interpreted.stat(name), 0, "{name}");
        assert!(compiled.stat(name) > 0, "{name}");
    }
    assert!(compiled.stat("collections") > interpreted.stat("collections"));
    assert_eq!((interpreted.stat("OSR entries"), interpreted.stat("deoptimizations")), (0, 0));
    assert!(compiled.err.contains("time to safepoint:"), "{}", compiled.err);
}

#[test]
fn a_running_loop_enters_compiled_code_again_after_each_deoptimization() {
    let source = Source::read(guest("run/Spin.java")).unwrap();
    let program = Arc::new(frontend::compile(&[source]).unwrap().program);
    let (console, mut options) = (Arc::new(CapturedConsole::default()), Options::default());
    options.runtime.console = console.clone();
    let machine = Machine::new(program, options).unwrap();
    let vm = &machine.vm;
    vm.start(Vec::new()).unwrap();
    for round in 1..=5 {
        wait_until("the loop to be compiled", || vm.stats.osr_entries.get() >= round);
        machine.invalidate(|_| true).unwrap();
        assert!(vm.stats.deoptimizations.get() >= round, "{}", vm.stats);
    }
    vm.primitive_static("stop").unwrap().store(1, SeqCst);
    assert_eq!((vm.threads.wait(), &*console.text(Stream::Out)), (0, "true\n"));
    assert!(vm.stats.code_freed.get() > 0, "{}", vm.stats);
}

#[test]
fn code_that_throws_nothing_stays_compiled() {
    let finished = crate::run("jit", &["--stats"], "Steady", &[]);
    assert_eq!(finished.out, "172545\n");
    assert_eq!(finished.stat("deoptimizations"), 0);
}
