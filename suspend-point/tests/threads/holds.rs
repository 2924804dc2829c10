//! Counted holds, service threads, and waits for a collector.

use std::sync::{Barrier, mpsc};
use std::thread;

use suspend_point::{Error, Mode, World};

use crate::support::*;

#[test]
fn a_hold_does_not_depend_on_other_threads() {
    watched(|| {
        let world = World::new();
        let (_slow, worker) = (running(&world, "slow"), Worker::start(&world, "worker"));
        let hold = world.request().hold(worker.remote.id()).unwrap();
        assert!(worker.remote.is_parked());
        assert!(!is_armed(&running(&world, "newcomer")));
        drop(hold);
        worker.finish();
    });
}

#[test]
fn a_thread_goes_on_only_when_every_reason_to_hold_it_has_ended() {
    watched(|| {
        let world = World::new();
        let worker = Worker::start(&world, "worker");
        for last in 0..4 {
            let hold = || Box::new(world.request().hold(worker.remote.id()).unwrap());
            let paused = Box::new(world.suspend_for_debugger(LONG).unwrap());
            let mut reasons: Vec<Box<dyn Send>> =
                vec![hold(), hold(), paused, Box::new(world.stop_owned())];
            let last = reasons.remove(last);
            drop(reasons);
            assert!(worker.remote.is_parked());
            drop(last);
            assert!(!worker.remote.is_parked());
        }
        worker.finish();
    });
}

#[test]
fn releasing_a_thread_from_a_suspension_leaves_its_hold() {
    watched(|| {
        let world = World::new();
        let worker = Worker::start(&world, "worker");
        let hold = world.request().hold(worker.remote.id()).unwrap();
        world.suspend_for_debugger(LONG).unwrap().release(worker.remote.id()).unwrap();
        assert!(worker.remote.is_parked());
        drop(hold);
        worker.finish();
    });
}

#[test]
fn a_hold_waits_for_a_region_and_rolls_back_at_its_timeout() {
    watched(|| {
        let world = World::new();
        let locker = world.attach("locker", 0);
        let region = locker.no_suspend();
        assert_eq!(stragglers(world.request().timeout(SHORT).hold(locker.id())), ["locker"]);
        assert!(!is_armed(&locker));
        drop(region);
        let _hold = world.request().timeout(SHORT).hold(locker.id()).unwrap();
        assert!(is_armed(&locker));
    });
}

#[test]
fn a_hold_inside_a_stop_refuses_a_thread_that_it_has_parked_in_a_region() {
    watched(|| {
        let world = World::new();
        let locker = running(&world, "locker");
        let id = locker.id();
        locker.enter_no_suspend();
        thread::scope(|scope| {
            let held = scope.spawn(|| world.stop(|_| world.request().hold(id)));
            until(|| is_armed(&locker));
            locker.poll();
            assert!(matches!(held.join().unwrap(), Err(Error::WouldDeadlock(it)) if it == id));
        });
    });
}

#[test]
fn of_two_threads_that_hold_each_other_one_parks_first() {
    watched(|| {
        for _ in 0..200 {
            let (world, gate) = (World::new(), &Barrier::new(2));
            let (a, b) = (running(&world, "a"), running(&world, "b"));
            let others = [b.id(), a.id()];
            thread::scope(|scope| {
                for (me, other) in [a, b].into_iter().zip(others) {
                    scope.spawn(move || {
                        gate.wait();
                        drop(me.request().hold(other).unwrap());
                        me.blocking(|| gate.wait());
                    });
                }
            });
        }
    });
}

#[test]
fn whoever_has_the_turn_is_never_held() {
    watched(|| {
        let (world, step) = (&World::new(), &Barrier::new(2));
        let collector = world.attach("collector", 0);
        thread::scope(|scope| {
            scope.spawn(move || {
                world.stop(|_| {
                    step.wait();
                    step.wait();
                    // As a `BackpatchLock` does.
                    drop(collector.no_suspend());
                });
            });
            step.wait();
            let _paused = world.suspend_for_debugger(LONG).unwrap();
            step.wait();
            world.stop(|_| {});
        });
    });
}

#[test]
fn a_service_thread_collects_for_a_released_evaluator() {
    watched(|| {
        let world = World::new();
        let (collector, evaluator) = (world.attach("collector", 0), world.attach("evaluator", 0));
        let paused = world.suspend_for_debugger(LONG).unwrap();
        paused.release(evaluator.id()).unwrap();
        let ticket = world.ticket();
        let waited = evaluator.request().timeout(SHORT).wait_for_collection(ticket);
        assert!(matches!(waited, Err(Error::NoCollection)));

        collector.mark_service();
        let collector = thread::spawn(move || {
            collector.set_mode(Mode::Cooperative);
            collector.request().stop(|all| all.mark_collection()).unwrap();
            collector
        });
        evaluator.request().wait_for_collection(ticket).unwrap();
        let _cooperative = collector.join().unwrap();
        drop(paused);
        drop(world.suspend_for_debugger(LONG).unwrap());
    });
}

#[test]
fn a_waiter_can_learn_that_the_collector_panicked() {
    watched(|| {
        let world = World::new();
        let (me, ticket) = (world.attach("me", 0), world.ticket());
        panics_with("half way", || {
            world.stop(|all| {
                all.mark_collection();
                panic!("half way")
            })
        });
        assert!(matches!(me.request().wait_for_collection(ticket), Err(Error::CollectorPanicked)));
        let ticket = world.ticket();
        world.stop(|all| all.mark_collection());
        me.request().wait_for_collection(ticket).unwrap();
    });
}

#[test]
fn a_shutdown_parks_every_other_thread_for_good() {
    watched(|| {
        let world = World::new();
        let (worker, me) = (Worker::start(&world, "daemon"), world.attach("main", 0));
        let paused = world.suspend_for_debugger(LONG).unwrap();
        me.request().shut_down().unwrap();
        paused.release(worker.remote.id()).unwrap();
        drop(paused);
        assert!(worker.remote.is_parked());

        let (newcomer, (entered, entries)) = (world.attach("newcomer", 0), mpsc::channel());
        let remote = newcomer.remote().clone();
        newcomer.mark_service();
        thread::spawn(move || entered.send(newcomer.set_mode(Mode::Cooperative)));
        until(|| remote.is_parked());
        assert_eq!(me.cooperative().request().stop(|all| all.len()).unwrap(), 3);
        assert!(matches!(me.request().run_on(remote.id(), |_| {}), Err(Error::Closed)));
        assert!(matches!(me.request().wait_for_collection(world.ticket()), Err(Error::Closed)));
        assert!(entries.try_recv().is_err());
    });
}

#[test]
fn a_shutdown_that_times_out_lets_the_threads_go_on() {
    watched(|| {
        let world = World::new();
        let slow = running(&world, "slow");
        assert_eq!(stragglers(world.request().timeout(SHORT).shut_down()), ["slow"]);
        assert!(!is_armed(&slow));
    });
}
