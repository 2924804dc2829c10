//! Wherever a thread is frozen, its sample is a stack that the program can have.

use std::collections::HashSet;
use std::time::Instant;

use runtime_demo::bytecode::Op;
use runtime_demo::engine::{CodeMap, Registers, Stale, Tier};
use runtime_demo::runtime::Vm;
use runtime_demo::tools::profiler::{Mode, Options, Profile};

use crate::support::PATIENCE;
use crate::{FASTEST, Running, own, total};

/// Every caller and callee in the bytecode. The runtime, as a caller, is "".
fn call_graph(vm: &Vm) -> HashSet<(String, String)> {
    let (program, mut calls) = (&vm.program, HashSet::new());
    for caller in &vm.methods {
        let is_entry = caller.id == Some(program.entry);
        let name = if is_entry { String::new() } else { vm.method_name(caller) };
        for op in &caller.body.code {
            let is_callee = |callee: &&runtime_demo::runtime::Method| match *op {
                Op::Call { method, .. } => callee.id == Some(method),
                Op::CallVirtual { method, .. } => {
                    callee.body.selector == program.methods[method.index()].selector
                }
                Op::InitClass { class } => callee.id == program.classes[class.index()].initializer,
                _ => false,
            };
            let callees = vm.methods.iter().filter(is_callee);
            calls.extend(callees.map(|callee| (name.clone(), vm.method_name(callee))));
        }
    }
    calls.extend(["Vm.runThread", "Vm.finishThread"].map(|root| (String::new(), root.into())));
    calls
}

fn assert_stacks_are_possible(vm: &Vm, profile: &Profile) {
    let calls = call_graph(vm);
    for stack in profile.stacks.keys() {
        let names = stack.iter().map(|&it| profile.functions[it].name.split('(').next().unwrap());
        let names = names.skip(profile.options.by_thread.into());
        let names: Vec<&str> = [""].into_iter().chain(names).collect();
        let methods = match &names[..] {
            ["", "[compiler]" | "[runtime]"] => continue,
            [methods @ .., "[collector]"] | methods => methods,
        };
        for pair in methods.windows(2) {
            assert!(calls.contains(&(pair[0].into(), pair[1].into())), "{pair:?} in {names:?}");
        }
    }
    assert_eq!((profile.lost.unknown_method, profile.lost.queue_full), (0, 0));
}

#[test]
fn no_frame_is_dropped_or_made_up_between_methods_or_on_the_way_to_the_host() {
    for optimize in [true, false] {
        let running = Running::start("Edges", Tier::Jit, optimize);
        let vm = &running.machine.vm;
        let profile = running.profile_as(Options { by_thread: true, ..FASTEST }, 5000, || ());
        assert_stacks_are_possible(vm, &profile);
        // A walk that gave up on the compiled frames would find none, or only `main`. The compiler's
        // thread rightly has none, if it is still on its way to rest.
        assert_eq!(total(&profile, "Edges.forever"), total(&profile, "[thread main]"), "{profile}");
        assert!(own(&profile, "Edges.second") > 0, "{profile}");
    }
}

/// `.ci/million-samples` runs this for longer, and with one malloc arena.
fn profile_churn(mode: Mode) {
    let mut samples = std::env::var("PROFILER_SAMPLES").map_or(10_000, |it| it.parse().unwrap());
    let running = Running::start("Churn", Tier::Tiered, true);
    let (machine, stats, mut turn) = (&running.machine, &running.machine.vm.stats, 0);
    let counters = [&stats.deoptimizations, &stats.collections, &stats.unmounts, &stats.code_freed];
    let (mut unseen, mut deadline) = (vec!["[collector]", "[compiler]", "Churn.Tree.weigh"], None);
    while !unseen.is_empty() || counters.iter().any(|it| it.get() == 0) {
        let profile = running.profile_as(Options { mode, ..FASTEST }, samples, || {
            turn += 1;
            machine.invalidate(|method| (method.0 + turn) % 64 == 0).unwrap();
        });
        println!("{profile}\n{stats}");
        assert_stacks_are_possible(&machine.vm, &profile);
        // However long it runs, this program has only so many stacks.
        assert!(profile.stacks.len() < 5000, "{} stacks", profile.stacks.len());
        unseen.retain(|name| own(&profile, name) == 0);
        samples = samples.min(10_000);
        let deadline = *deadline.get_or_insert_with(|| Instant::now() + PATIENCE);
        assert!(Instant::now() < deadline, "no sample is in {unseen:?}, or a count is still zero");
    }
}

#[test]
fn threads_that_allocate_deoptimize_collect_start_and_exit_give_only_possible_stacks() {
    profile_churn(Mode::Cpu);
}

#[test]
fn threads_that_allocate_deoptimize_collect_start_and_exit_do_so_by_the_wall_clock_too() {
    profile_churn(Mode::Wall);
}

#[test]
fn a_map_that_lacks_the_newest_code_refuses_to_walk_until_it_is_refreshed() {
    let running = Running::start("Edges", Tier::Jit, false);
    let main = &running.machine.vm.threads.contexts()[0];
    let frames = |map: &CodeMap| {
        let (target, mut count) = (&main.freeze_target().unwrap().0, 0);
        // SAFETY: until the thaw this only walks, with the frozen thread's context and registers.
        let walked = unsafe {
            let frozen = target.freeze(PATIENCE).unwrap();
            let (pc, sp, fp, lr) = (frozen.pc(), frozen.sp(), frozen.fp(), frozen.lr());
            map.walk(main, Registers { pc, sp, fp, lr }, |_| {
                count += 1;
                true
            })
        };
        walked.map(|()| count)
    };
    let mut map = CodeMap::new(&running.machine);
    assert_eq!(frames(&map), Err(Stale));
    map.refresh();
    // The entry, `main` and `forever` are always there.
    assert!(frames(&map).unwrap() >= 3);
}
