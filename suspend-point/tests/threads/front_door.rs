//! `World::run`, the `Mutator`, and the current thread.

use std::sync::Barrier;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::{mem, thread};

use static_assertions::{assert_eq_size, assert_not_impl_any};
use suspend_point::{Mode, Mutator, Proof, Thread, World, current};

use crate::support::*;

assert_eq_size!(Proof<'_>, usize);
assert_not_impl_any!(Proof<'_>: Send, Sync);
assert_not_impl_any!(Mutator<()>: Send, Sync, AsRef<Thread<()>>, std::ops::Deref);

#[test]
fn a_mutator_sees_what_a_stop_did_at_its_safepoint() {
    watched(|| {
        let world = &World::new();
        thread::scope(|scope| {
            world.run("me", 1, |me| {
                scope.spawn(|| world.stop(|all| all.iter_mut().for_each(|(_, n)| *n += 1)));
                while *me.state() == 1 {
                    me.poll();
                }
                me.blocking(|| world.stop(|all| all.iter_mut().for_each(|(_, n)| *n += 1)));
                me.stop(|all| all.iter_mut().for_each(|(_, n)| *n += 1));
                assert_eq!(*me.state(), 4);
            });
        });
        assert!(world.threads().is_empty());
    });
}

#[test]
fn a_proof_names_its_world() {
    let (real, throwaway) = (World::<()>::new(), World::new());
    throwaway.run("decoy", (), |decoy| {
        assert!(decoy.proof().is_for(&throwaway) && !decoy.proof().is_for(&real));
    });
}

#[test]
fn a_second_mutator_needs_the_first_to_be_blocking() {
    let (first, second) = (World::new(), World::new());
    first.run("first", (), |me| {
        for world in [&first, &second] {
            panics_with("already cooperative", || world.run("second", (), |_| {}));
            me.enter(|_| panics_with("already cooperative", || world.run("second", (), |_| {})));
            assert_eq!(me.blocking(|| world.run("second", (), |_| 7)), 7);
        }
    });
    assert!(first.threads().is_empty() && second.threads().is_empty());
}

#[test]
fn threads_that_use_two_worlds_one_at_a_time_never_deadlock() {
    watched(|| {
        let (worlds, done) = (&[World::new(), World::new()], &AtomicBool::new(false));
        let ready = &Barrier::new(4);
        let visit = move |outer: usize| {
            worlds[outer].run("", (), |me| {
                me.blocking(|| ready.wait());
                while !done.load(Relaxed) {
                    me.poll();
                    me.blocking(|| worlds[1 - outer].run("", (), Mutator::poll));
                }
            });
        };
        let collect = move |world: &World<()>| {
            ready.wait();
            (0..500).map(|_| world.stop(|all| all.len())).min()
        };
        thread::scope(|scope| {
            (0..2).for_each(|outer| _ = scope.spawn(move || visit(outer)));
            let collectors = worlds.each_ref().map(|world| scope.spawn(move || collect(world)));
            let smallest = collectors.map(|collector| collector.join().unwrap());
            done.store(true, Relaxed);
            assert!(smallest.iter().all(|&set| set >= Some(1)));
        });
    });
}

#[test]
fn what_lends_the_raw_handle_restores_its_mode_and_keeps_its_regions() {
    watched(|| {
        let world = World::new();
        world.run("me", 0, |me| {
            me.enter(|raw| {
                raw.enter_no_suspend();
                raw.set_mode(Mode::Preemptive);
            });
            let outsider = || stragglers(world.request().timeout(SHORT).stop(|_| {}));
            assert_eq!(thread::scope(|scope| scope.spawn(outsider).join().unwrap()), ["me"]);
            assert_eq!(me.blocking(|| stragglers(world.suspend_for_debugger(SHORT))), ["me"]);
            me.enter(|raw| raw.leave_no_suspend());
            me.blocking(|| drop(world.suspend_for_debugger(LONG).unwrap()));
        });
    });
}

#[test]
fn no_safepoint_can_hide_under_a_mutator_that_is_not_lent() {
    let world = World::new();
    let raw = world.attach("me", 0);
    raw.run(|me| {
        panics_with("behind the back of a `Mutator`", current::poll);
        panics_with("behind the back of a `Mutator`", || current::blocking(|| {}));
        assert!(!current::may_pass_safepoint());
        panics_with("behind the back of a `Mutator`", || world.with_current(|_| {}));
        panics_with("behind the back of a `Mutator`", || raw.blocking(|| {}));
        panics_with("behind the back of a `Mutator`", || raw.request().stop(|_| {}).unwrap());
        panics_with("behind the back of a `Mutator`", || raw.request().hold(raw.id()));
        panics_with("behind the back of a `Mutator`", || raw.with_state(|_| {}));
        panics_with("behind the back of a `Mutator`", || raw.run(|_| {}));
        me.enter(|_| current::blocking(|| assert_eq!(raw.mode(), Mode::Preemptive)));
    });
    assert_eq!(raw.mode(), Mode::Preemptive);
}

#[test]
fn the_raw_handle_does_not_park_under_a_mutator() {
    watched(|| {
        let world = &World::new();
        let raw = world.attach("me", 0);
        thread::scope(|scope| {
            raw.run(|me| {
                scope.spawn(|| world.stop(|all| all.iter_mut().for_each(|(_, n)| *n = 1)));
                until(|| is_armed(&raw));
                raw.poll();
                assert_eq!(*me.state(), 0);
                me.poll();
                assert_eq!(*me.state(), 1);
            });
        });
    });
}

#[test]
fn an_outsiders_request_by_the_current_thread_panics_and_does_not_hang() {
    watched(|| {
        let world = World::new();
        world.run("me", 0, |me| {
            let id = me.remote().id();
            panics_with("made a request through the `World`", || world.stop(|_| {}));
            panics_with("made a request through the `World`", || world.stop_owned());
            panics_with("made a request through the `World`", || {
                world.request().handshake(id, |_| {})
            });
            panics_with("made a request through the `World`", || world.request().hold(id));
            panics_with("made a request through the `World`", || world.suspend_for_debugger(LONG));
        });
    });
}

#[test]
fn a_thread_with_no_current_handle_just_goes_on() {
    assert_eq!((current::poll(), current::blocking(|| 7)), (0, 7));
    let (world, other) = (World::<()>::new(), World::new());
    assert_eq!(world.with_current(|_| {}), None);
    other.run("", (), |me| me.enter(|_| assert_eq!(world.with_current(|_| {}), None)));
}

#[test]
fn the_newest_live_mode_guard_decides() {
    let me = World::new().attach("me", 0);
    let older = me.cooperative();
    let newer = me.cooperative();
    drop(older);
    assert_eq!(me.mode(), Mode::Cooperative);
    drop(newer);
    assert_eq!(me.mode(), Mode::Preemptive);

    // Four guards, dropped in every order, from either mode.
    for before in [Mode::Preemptive, Mode::Cooperative] {
        me.set_mode(before);
        for mut order in 0..24 {
            let mut live = Vec::from_iter((0..4).map(|_| me.cooperative()));
            while let count @ 1.. = live.len() {
                me.blocking(|| assert_eq!(me.mode(), Mode::Preemptive));
                assert_eq!(me.mode(), Mode::Cooperative);
                drop(live.remove(order % count));
                order /= count;
            }
            assert_eq!(me.mode(), before);
        }
    }
}

#[test]
fn blocking_restores_the_mode_over_a_forgotten_guard() {
    let world = World::new();
    let me = running(&world, "me");
    me.blocking(|| {
        mem::forget(me.cooperative());
        me.set_mode(Mode::Preemptive);
    });
    assert_eq!(me.mode(), Mode::Cooperative);
    me.set_mode(Mode::Preemptive);
    me.blocking(|| mem::forget(me.cooperative()));
    assert_eq!(me.mode(), Mode::Preemptive);
}
