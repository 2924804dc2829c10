//! Which threads are sampled.

use std::sync::mpsc;

use runtime_demo::engine::Tier;
use runtime_demo::runtime::threads::Activity;
use runtime_demo::tools::profiler::Profiler;

use crate::{FASTEST, Running, own, wait_until};

#[test]
fn a_virtual_thread_is_sampled_and_the_threads_that_wait_are_not() {
    let running = Running::start("Virtual", Tier::Interpreter, true);
    wait_until("the other threads to wait", || {
        let threads = running.machine.vm.threads.contexts();
        threads.iter().filter(|thread| thread.activity() != Activity::Blocked).count() == 1
    });
    for stack in running.profile(500).folded() {
        assert!(stack.starts_with("Vm.runThread;Thread.run;Virtual.Spinner.run"), "{stack}");
    }
}

#[test]
fn a_thread_that_never_answers_costs_counted_samples_and_the_others_are_still_sampled() {
    let running = Running::start("Split", Tier::Interpreter, true);
    let (vm, (deaf, is_deaf)) = (&running.machine.vm, mpsc::channel());
    let spawned = vm.spawn("deaf", move |me| {
        // SAFETY: the set is a local, which `sigfillset` initializes.
        unsafe {
            let mut all = std::mem::zeroed();
            libc::sigfillset(&mut all);
            libc::pthread_sigmask(libc::SIG_BLOCK, &all, std::ptr::null_mut());
        }
        deaf.send(()).unwrap();
        while !me.is_halting() {
            std::hint::spin_loop();
        }
    });
    spawned.unwrap();
    is_deaf.recv().unwrap();
    let profile = running.profile(100);
    assert!(profile.lost.thread_slow > 0, "{profile}");
    assert!(own(&profile, "Split.sixty") > 0, "{profile}");
    assert_eq!(own(&profile, "[runtime]"), 0, "{profile}");
}

#[test]
fn a_machine_has_one_profiler_at_a_time_and_the_next_still_learns_every_method() {
    let running = Running::start("Split", Tier::Interpreter, true);
    let first = Profiler::start(&running.machine, FASTEST).unwrap();
    let refusal = Profiler::start(&running.machine, FASTEST).err().unwrap();
    assert_eq!(refusal.to_string(), "a profiler is running");
    wait_until("a sample", || first.taken() > 0);
    drop(first);
    for _ in 0..3 {
        assert_eq!(running.profile(1).lost.unknown_method, 0);
    }
}
