//! What a stop waits for, and how many there are.

use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, Barrier, mpsc};
use std::time::Instant;

use runtime_demo::bytecode::Op;
use runtime_demo::engine::{Machine, Options};
use runtime_demo::frontend::{self, Source};
use runtime_demo::runtime::threads::Activity;
use runtime_demo::runtime::{self, Vm};

use crate::support::{PATIENCE, guest};

fn huge(runtime: runtime::Options) -> Arc<Vm> {
    let source = Source::read(guest("run/Huge.java")).unwrap();
    let program = Arc::new(frontend::compile(&[source]).unwrap().program);
    Machine::new(program, Options { runtime, ..Options::default() }).unwrap().vm
}

/// Whether a stop ever finds the main thread in the middle of `work`. With `unbounded_work` it gives
/// up after 30 rounds.
fn is_interrupted(work: &str, unbounded_work: bool) -> bool {
    let (vm, start) =
        (huge(runtime::Options { unbounded_work, ..Default::default() }), Instant::now());
    let rounds = || vm.primitive_static("rounds").unwrap().load(SeqCst);
    vm.start(vec![work.into()]).unwrap();
    let mut is_in_the_middle = false;
    while !(is_in_the_middle || unbounded_work && rounds() >= 30) {
        assert!(start.elapsed() < PATIENCE, "no stop came in the middle of {work}");
        is_in_the_middle = vm.inspect("test", |_, stopped| {
            let mut threads = stopped.iter().map(|(_, thread)| thread);
            threads.any(|thread| {
                let op = thread.stack(&vm).top().map(|frame| frame.op());
                matches!(op, Some(Op::NewArray { .. } | Op::Native { .. }))
                    && thread.context().activity() == Activity::Running
                    && rounds() > 0
            })
        });
        std::thread::yield_now();
    }
    vm.halt(0);
    is_in_the_middle
}

#[test]
fn a_stop_need_not_wait_for_a_long_array_to_be_cleared_copied_or_compared() {
    for work in ["new", "copy", "equals"] {
        assert!(is_interrupted(work, false), "{work}");
    }
}

#[test]
fn with_unbounded_work_it_must() {
    for work in ["new", "copy", "equals"] {
        assert!(!is_interrupted(work, true), "{work}");
    }
}

#[test]
fn threads_that_find_the_heap_full_together_cause_one_stop() {
    const THREADS: usize = 4;
    const SIZE: usize = 64 << 10;
    let (vm, barrier) = (huge(runtime::Options::default()), Arc::new(Barrier::new(THREADS)));
    let (sender, receiver) = mpsc::channel();
    for _ in 0..THREADS {
        let (barrier, sender) = (Arc::clone(&barrier), sender.clone());
        let spawned = vm.spawn("greedy", move |me| {
            me.access(|heap| {
                // Between them they take the first MiB, which is all there is until a collection.
                (0..(1 << 20) / SIZE / THREADS).for_each(|_| drop(heap.reserve(SIZE)));
                // Nobody polls, so the collection cannot begin until each has asked for one.
                barrier.wait();
                sender.send(heap.reserve(SIZE).is_ok()).unwrap();
            });
        });
        spawned.unwrap();
    }
    (0..THREADS).for_each(|_| assert_eq!(receiver.recv_timeout(PATIENCE), Ok(true)));
    let totals = vm.world.pause_totals();
    assert_eq!((vm.stats.collections.get(), totals.stops), (1, 1));
    assert_eq!(totals.longest_report.label, Some("allocation"));
}
