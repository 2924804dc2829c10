//! A process that exits with threads parked for good.

use std::cell::OnceCell;
use std::{mem, process, thread};

use suspend_point::{Mode, Thread, World};

use crate::support::*;
use crate::{alone, alone_with};

/// Exits as a return from `main` does, through the caller's thread-local destructors, which detach.
fn exit_after(shut_down: fn(&Thread<u64>)) {
    thread_local!(static ME: OnceCell<Thread<u64>> = const { OnceCell::new() });
    alone(move || {
        let world = World::new();
        world.with_current_or_attach("resident", |_| 0, |_| {});
        let _running = Worker::start(&world, "daemon");
        let sleeper = running(&world, "sleeping daemon");
        thread::spawn(move || {
            loop {
                sleeper.blocking(thread::yield_now);
            }
        });
        ME.with(|me| shut_down(me.get_or_init(|| world.attach("main", 0))));
        process::exit(0)
    });
}

#[test]
fn the_process_exits_after_a_shutdown() {
    exit_after(|me| me.cooperative().request().shut_down().unwrap());
}

#[test]
fn the_process_exits_after_a_shutdown_under_a_debugger() {
    exit_after(|me| {
        mem::forget(me.world().suspend_for_debugger(LONG).unwrap());
        me.request().shut_down().unwrap();
        assert_eq!(me.cooperative().request().stop(|all| all.len()).unwrap(), 4);
    });
}

#[test]
fn the_process_exits_after_another_thread_has_shut_down() {
    exit_after(|me| {
        let world = me.world().clone();
        thread::spawn(move || world.request().shut_down().unwrap()).join().unwrap();
    });
}

#[test]
fn the_process_exits_from_under_a_mutator() {
    // The handle is left as it is, for the frames below `exit`.
    alone_with(&[("LSAN_OPTIONS", "detect_leaks=0")], || {
        let (first, second) = (World::new(), World::new());
        first.with_current_or_attach("idle", |_| 0, |_| {});
        second.with_current_or_attach("running", |_| 0, |me| me.set_mode(Mode::Cooperative));
        second.with_mutator(|_| process::exit(0))
    });
}

#[test]
fn the_process_exits_from_inside_a_stop() {
    alone(|| {
        let world = World::new();
        world.with_current_or_attach("resident", |_| 0, |_| {});
        world.stop(|_| process::exit(0))
    });
}
