//! Debugger suspension and no-suspend regions.

use std::sync::mpsc;
use std::thread;

use suspend_point::current::Handle;
use suspend_point::{Error, Mode, Thread, World};

use crate::support::*;

#[test]
fn threads_stay_held_through_stops_and_handshakes() {
    watched(|| {
        let world = World::new();
        let worker = Worker::start(&world, "worker");
        let paused = world.suspend_for_debugger(LONG).unwrap();
        let count = worker.count(&world);
        world.stop(|_| {});
        assert_eq!(worker.count(&world), count);
        assert!(worker.remote.is_parked() && worker.remote.mode() == Mode::Preemptive);
        thread::spawn(move || drop(paused)).join().unwrap();
        assert!(worker.count(&world) > count);
        worker.finish();
    });
}

#[test]
fn one_thread_is_released_and_held_again_while_the_rest_stay() {
    watched(|| {
        let world = World::new();
        let [one, other] = ["one", "other"].map(|name| Worker::start(&world, name));
        let paused = world.suspend_for_debugger(LONG).unwrap();
        let before = (one.count(&world), other.count(&world));
        for _ in 0..2 {
            paused.release(one.remote.id()).unwrap();
        }
        for _ in 0..2 {
            paused.hold(one.remote.id(), LONG).unwrap();
        }
        assert!(one.remote.is_parked());
        assert!(one.count(&world) > before.0 && other.count(&world) == before.1);
        drop(paused);
        one.finish();
        other.finish();
    });
}

#[test]
fn a_released_thread_gets_its_bit_from_the_same_poll_and_can_stop_the_world() {
    watched(|| {
        let world = World::new();
        let (worker, me) = (Worker::start(&world, "worker"), running(&world, "evaluator"));
        let remote = me.remote().clone();
        let evaluator = thread::spawn(move || {
            until(|| is_armed(&me));
            (me.poll(), me.request().stop(|all| all.len()).unwrap())
        });
        let paused = world.suspend_for_debugger(LONG).unwrap();
        remote.interrupt(2);
        paused.release(remote.id()).unwrap();
        assert_eq!(evaluator.join().unwrap(), (2, 2));
        assert!(worker.remote.is_parked());
        assert!(matches!(paused.hold(remote.id(), LONG), Err(Error::NoSuchThread(_))));
        assert!(matches!(paused.release(remote.id()), Err(Error::NoSuchThread(_))));
        drop(paused);
        worker.finish();
    });
}

#[test]
fn a_second_suspension_is_an_error_and_leaves_the_first() {
    let world = World::new();
    let thread = world.attach("thread", 0);
    let paused = world.suspend_for_debugger(LONG).unwrap();
    assert!(matches!(world.suspend_for_debugger(LONG), Err(Error::AlreadySuspended)));
    assert!(is_armed(&thread));
    drop(paused);
    assert!(!is_armed(&thread));
}

#[test]
fn a_newcomer_starts_held_and_parks_at_each_kind_of_safepoint() {
    let safepoints: [fn(&Thread<u64>); 4] = [
        |me| drop(me.cooperative()),
        |me| drop(me.no_suspend()),
        |me| me.pulse(),
        |me| me.request().stop(|_| {}).unwrap(),
    ];
    watched(move || {
        let world = World::new();
        let observer = world.attach("observer", 0);
        for safepoint in safepoints {
            let paused = world.suspend_for_debugger(LONG).unwrap();
            let me = world.attach("newcomer", 0);
            let id = me.id();
            assert!(!Handle::from(&observer).is_stalled(id));
            let newcomer = thread::spawn(move || safepoint(&me));
            until(|| Handle::from(&observer).is_stalled(id) || newcomer.is_finished());
            world.stop(|_| assert!(Handle::from(&observer).is_stalled(id)));
            drop(paused);
            newcomer.join().unwrap();
        }
    });
}

#[test]
fn a_stop_does_not_park_a_preemptive_thread_that_enters_a_region() {
    watched(|| {
        let world = World::new();
        let me = world.attach("me", 0);
        let token = world.stop_owned();
        drop(me.no_suspend());
        assert!(is_armed(&me));
        drop(token);
    });
}

#[test]
fn a_region_defers_a_suspension_in_either_mode_but_never_a_stop() {
    watched(|| {
        let world = World::new();
        let me = world.attach("holder", 0);
        let (outer, inner) = (me.no_suspend(), me.no_suspend());
        drop(inner);
        assert_eq!(stragglers(world.suspend_for_debugger(SHORT)), ["holder"]);
        world.stop(|_| {});
        let running = me.cooperative();
        drop(outer);
        let region = me.no_suspend();
        drop(running);
        assert_eq!(stragglers(world.suspend_for_debugger(SHORT)), ["holder"]);
        assert!(!is_armed(&me));
        drop(region);
        world.suspend_for_debugger(LONG).map(drop).unwrap();
    });
}

#[test]
fn a_stop_requested_in_a_region_completes_and_then_the_pending_suspension() {
    watched(|| {
        let world = World::new();
        let (me, worker) = (running(&world, "holder"), Worker::start(&world, "worker"));
        let id = me.id();
        me.enter_no_suspend();
        let holder = thread::spawn(move || {
            until(|| is_armed(&me));
            me.poll();
            me.blocking(|| drop(me.no_suspend()));
            me.request().stop(|all| *all.get_mut(id).unwrap() = 1).unwrap();
            me.leave_no_suspend();
            me.with_state(|state| *state += 1);
            drop(me.no_suspend());
            me.with_state(|state| *state += 1);
        });
        let paused = world.suspend_for_debugger(LONG).unwrap();
        assert_eq!(world.request().handshake(id, |state| *state).unwrap(), 2);
        drop(paused);
        holder.join().unwrap();
        worker.finish();
    });
}

#[test]
fn a_late_hold_names_the_thread_and_leaves_it_released() {
    watched(|| {
        let world = World::new();
        let me = world.attach("evaluator", 0);
        let paused = world.suspend_for_debugger(LONG).unwrap();
        paused.release(me.id()).unwrap();
        let running = me.cooperative();
        assert_eq!(stragglers(paused.hold(me.id(), SHORT)), ["evaluator"]);
        assert!(!is_armed(&running));
    });
}

#[test]
fn a_suspension_completes_inside_a_stop_and_outlasts_it() {
    watched(|| {
        let world = World::new();
        let me = running(&world, "me");
        let (remote, (passed, has_passed)) = (me.remote().clone(), mpsc::channel());
        thread::spawn(move || {
            until(|| is_armed(&me));
            passed.send(me.poll()).unwrap();
        });
        let paused = world.stop(|_| world.suspend_for_debugger(LONG).unwrap());
        assert!(remote.is_parked());
        remote.interrupt(1);
        drop(paused);
        assert_eq!(has_passed.recv(), Ok(1));
    });
}

#[test]
fn a_hold_that_waits_for_one_thread_does_not_keep_another_from_being_released() {
    watched(|| {
        let world = World::new();
        let (waiter, holder) = (world.attach("waiter", 0), world.attach("holder", 0));
        let paused = world.suspend_for_debugger(LONG).unwrap();
        paused.release(waiter.id()).unwrap();
        let region = waiter.no_suspend();
        let id = waiter.id();
        thread::scope(|scope| {
            let hold = scope.spawn(|| paused.hold(id, LONG / 20));
            until(|| is_armed(&waiter));
            assert_eq!(stragglers(paused.hold(id, SHORT)), ["waiter"]);
            paused.release(holder.id()).unwrap();
            holder.pulse();
            drop(region);
            hold.join().unwrap().unwrap();
        });
    });
}
