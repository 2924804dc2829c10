//! Misuse is named, leaves the world usable, and never aliases a state.

use std::mem;

use suspend_point::{INTERRUPT_MASK, Thread, World};

use crate::support::*;

/// Expects `misuse` to panic on a cooperative thread, and the thread to work afterwards.
fn refused(message: &'static str, misuse: fn(&Thread<u64>)) {
    watched(move || {
        let me = running(&World::new(), "me");
        panics_with(message, || misuse(&me));
        me.request().stop(|all| *all.get_mut(me.id()).unwrap() = 1).unwrap();
        assert_eq!(me.with_state(|state| *state), 1);
        me.blocking(|| me.world().suspend_for_debugger(LONG).map(drop).unwrap());
    });
}

fn in_a_stop<R>(me: &Thread<u64>, f: impl FnOnce() -> R) {
    me.request().stop(|_| f()).unwrap();
}

#[test]
fn a_request_inside_ones_own_stop_panics() {
    let message = "inside one's own stop";
    refused(message, |me| in_a_stop(me, || me.request().stop(|_| {})));
    refused(message, |me| in_a_stop(me, || me.request().handshake(me.id(), |_| {})));
    refused(message, |me| in_a_stop(me, || me.world().stop(|_| {})));
    refused(message, |me| in_a_stop(me, || me.world().stop_owned()));
    refused(message, |me| me.blocking(|| me.world().stop(|_| in_a_stop(me, || {}))));
    refused(message, |me| in_a_stop(me, || me.request().wait_for_collection(me.world().ticket())));
}

#[test]
fn a_state_cannot_be_borrowed_twice() {
    refused("inside `with_state`", |me| me.with_state(|_| me.with_state(|_| {})));
    refused("inside `with_state`", |me| me.with_state(|_| in_a_stop(me, || {})));
    refused("inside one's own stop", |me| in_a_stop(me, || me.with_state(|_| {})));
    refused("own handshake", |me| _ = me.request().handshake(me.id(), |_| me.with_state(|_| {})));
}

#[test]
fn a_state_cannot_be_reached_or_kept_in_preemptive_mode() {
    refused("in preemptive mode", |me| me.blocking(|| me.with_state(|_| {})));
    refused("changed mode inside `with_state`", |me| me.with_state(|_| me.blocking(|| {})));
}

#[test]
fn becoming_cooperative_inside_ones_own_outside_stop_panics() {
    refused("its own OS thread is running", |me| me.blocking(|| me.world().stop(|_| me.pulse())));
}

#[test]
fn taking_a_state_out_of_ones_own_stop_panics() {
    refused("called `detach` inside", |me| {
        let other = me.world().attach("other", 0);
        in_a_stop(me, || other.detach());
    });
}

#[test]
fn bad_arguments_panic_by_name() {
    refused("no region open", |me| me.leave_no_suspend());
    refused("INTERRUPT_MASK", |me| me.remote().interrupt(INTERRUPT_MASK + 1));
    refused("another world", |me| {
        _ = me.request().wait_for_collection(World::<u64>::new().ticket())
    });
}

#[test]
fn a_forgotten_guard_keeps_stops_out_until_the_handle_is_dropped() {
    let world = World::new();
    let me = world.attach("me", 0);
    mem::forget(me.cooperative());
    assert_eq!(stragglers(world.request().timeout(SHORT).stop(|_| {})), ["me"]);
    drop(me);
    assert_eq!(world.stop(|all| all.len()), 0);
}

#[test]
fn a_guard_that_outlives_its_scope_cannot_end_the_mode_inside_with_state() {
    let me = World::new().attach("me", 0);
    let guard = me.cooperative();
    panics_with("changed mode inside `with_state`", || me.with_state(|_| drop(guard)));
    assert_eq!(stragglers(me.world().request().timeout(SHORT).stop(|_| {})), ["me"]);
}
