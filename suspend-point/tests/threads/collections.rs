//! Waiting for a collection.

use std::thread;

use suspend_point::current::Handle;
use suspend_point::{Error, World};

use crate::support::*;

#[test]
fn a_collection_that_ended_before_the_wait_satisfies_it() {
    watched(|| {
        let me = running(&World::new(), "me");
        let ticket = me.world().ticket();
        me.request().stop(|all| all.mark_collection()).unwrap();
        me.world().close();
        me.request().wait_for_collection(ticket).unwrap();
        assert!(matches!(
            me.request().wait_for_collection(me.world().ticket()),
            Err(Error::Closed)
        ));
    });
}

#[test]
fn many_threads_wait_for_a_collection_that_nobody_has_started() {
    watched(|| {
        let world = World::new();
        let waiters = ["a", "b", "c"].map(|name| {
            let (me, ticket) = (running(&world, name), world.ticket());
            thread::spawn(move || me.request().wait_for_collection(ticket).map(|()| me.detach()))
        });
        // They never poll, so this begins only once all are waiting.
        world.stop(|all| all.iter_mut().for_each(|(_, state)| *state = 1));
        world.request().handshake(world.threads()[0].id(), |_| {}).unwrap();
        world.stop(|all| {
            all.iter_mut().for_each(|(_, state)| *state += 1);
            all.mark_collection();
        });
        assert_eq!(waiters.map(|waiter| waiter.join().unwrap().unwrap()), [2; 3]);
    });
}

#[test]
fn closing_the_world_wakes_a_waiter_that_an_unrelated_stop_did_not() {
    watched(|| {
        let world = World::new();
        let (waiter, me) = (running(&world, "waiter"), world.attach("me", 0));
        let (id, ticket) = (waiter.id(), world.ticket());
        let waiter = thread::spawn(move || waiter.request().wait_for_collection(ticket));
        me.request().stop(|_| until(|| Handle::from(&me).is_stalled(id))).unwrap();
        world.close();
        assert!(matches!(waiter.join().unwrap(), Err(Error::Closed)));
    });
}

#[test]
#[cfg(target_os = "linux")]
fn other_stops_do_not_wake_a_thread_that_waits_for_a_collection() {
    const STOPS: usize = 200;
    watched(|| {
        let world = World::new();
        let (waiter, ticket) = (world.attach("waiter", 0), world.ticket());
        let id = waiter.id();
        let waiter = thread::spawn(move || {
            let before = sleeps();
            waiter.request().wait_for_collection(ticket).unwrap();
            sleeps() - before
        });
        for _ in 0..STOPS {
            // A waiter that had been woken would have to sleep again before this ends.
            world.stop(|_| until(|| world.is_stalled(id)));
        }
        world.stop(|all| all.mark_collection());
        assert!(waiter.join().unwrap() < STOPS);
    });
}
