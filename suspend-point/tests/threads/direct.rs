//! Handshakes that are given a `Remote`, and so take no lock.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::thread;

use suspend_point::{Error, Thread, ThreadId, World};

use crate::support::*;

/// A thread whose next handshake is direct.
fn open<T>(world: &World<T>, state: T) -> Thread<T> {
    let thread = world.attach("target", state);
    world.request().handshake(thread.remote(), |_| {}).unwrap();
    thread
}

#[test]
fn a_thread_of_another_world_is_refused() {
    let (world, other) = (World::<u64>::new(), World::<String>::new());
    let (_namesake, stranger) = (open(&world, 0), open(&other, String::new()));
    assert!(matches!(
        world.request().handshake(stranger.remote(), |_| unreachable!()),
        Err(Error::NoSuchThread(_))
    ));
}

#[test]
fn a_thread_that_has_detached_is_refused() {
    let world = World::new();
    let remote = open(&world, 0).remote().clone();
    assert!(matches!(
        world.request().handshake(&remote, |_| unreachable!()),
        Err(Error::NoSuchThread(_))
    ));
}

#[test]
fn other_requests_queue_behind_it_and_disturb_nobody_meanwhile() {
    watched(|| {
        let world = &World::new();
        let (target, bystander) = (open(world, 0), running(world, "bystander"));
        let remote = target.remote();
        let ask = || {
            let hasty = || world.request().timeout(SHORT);
            assert!(matches!(hasty().stop(|_| {}), Err(Error::Busy)));
            assert!(matches!(hasty().handshake(remote, |_| {}), Err(Error::Busy)));
        };
        world.request().handshake(remote, |_| thread::scope(|scope| _ = scope.spawn(ask))).unwrap();
        assert!(!is_armed(&bystander) && !is_armed(&target));
    });
}

#[test]
fn a_request_inside_it_panics() {
    watched(|| {
        let world = World::new();
        let target = open(&world, 0);
        let inside = |f: &dyn Fn()| {
            panics_with("own", || world.request().handshake(target.remote(), |_| f()))
        };
        inside(&|| target.pulse());
        inside(&|| world.stop(|_| {}));
        world.request().handshake(target.remote(), |_| {}).unwrap();
    });
}

#[test]
fn it_keeps_the_state_of_a_thread_that_is_dropped_meanwhile() {
    watched(|| {
        let (world, witness) = (World::new(), Arc::new(()));
        let target = open(&world, witness.clone());
        let remote = target.remote().clone();
        let visit = |_: &mut _| (drop(target), assert_eq!(Arc::strong_count(&witness), 2));
        world.request().handshake(&remote, visit).unwrap();
        assert_eq!(Arc::strong_count(&witness), 1);

        let (target, is_over) = (open(&world, witness.clone()), &AtomicBool::new(false));
        let remote = target.remote().clone();
        thread::scope(|scope| {
            let visit = |_: &mut _| {
                scope.spawn(move || (drop(target), assert!(is_over.load(SeqCst))));
                until(|| world.threads().is_empty());
                is_over.store(true, SeqCst);
            };
            world.request().handshake(&remote, visit).unwrap();
        });
    });
}

#[test]
fn a_queued_handshake_is_served_though_an_earlier_one_waits_for_another_thread() {
    watched(|| {
        let world = &World::new();
        let targets = [open(world, 0), open(world, 0)];
        let [slow, quick] = targets.each_ref().map(Thread::id);
        thread::scope(|scope| {
            // Called inside a handshake with `target`, and returns once another is queued behind that.
            let queue = move |target: ThreadId| {
                let requester = world.attach("requester", 0);
                let id = requester.id();
                let queued = scope.spawn(move || requester.request().handshake(target, |_| {}));
                until(|| world.is_stalled(id));
                queued
            };
            let inside_quick = move || world.request().handshake(quick, |_| queue(quick));
            let inside_slow = |_: &mut _| {
                queue(slow);
                scope.spawn(inside_quick).join().unwrap().unwrap().join().unwrap()
            };
            world.request().handshake(slow, inside_slow).unwrap().unwrap();
        });
    });
}
