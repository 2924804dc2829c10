//! One thread's modes, poll word and interrupts.

use std::cell::{Cell, OnceCell};
use std::rc::Rc;
use std::thread;
use std::time::Duration;

use static_assertions::{assert_impl_all, assert_not_impl_any};
use suspend_point::*;

use crate::support::*;

assert_impl_all!(World<Cell<u8>>: Send, Sync, Clone);
assert_impl_all!(StopToken<Cell<u8>>: Send, Sync);
assert_impl_all!(Suspension: Send, Sync);
assert_impl_all!(Thread<Cell<u8>>: Send);
assert_impl_all!(Remote: Send, Sync, Clone);
assert_impl_all!(Error: Send, Sync, std::error::Error);
assert_not_impl_any!(Thread<u8>: Sync, Clone);
assert_not_impl_any!(ModeGuard<'static, u8>: Send);
assert_not_impl_any!(NoSuspendGuard<'static, u8>: Send);
assert_not_impl_any!(Stopped<'static, Cell<u8>>: Sync);
assert_not_impl_any!(World<Rc<u8>>: Send, Sync);
assert_not_impl_any!(Thread<Rc<u8>>: Send);
assert_not_impl_any!(StopToken<Rc<u8>>: Send, Sync);

/// Checks the handle's view, the remote's, and a requester's.
#[track_caller]
fn assert_mode(thread: &Thread<u64>, mode: Mode) {
    assert_eq!((thread.mode(), thread.remote().mode()), (mode, mode));
    let stopped = thread.world().request().timeout(Duration::ZERO).stop(|_| {}).is_ok();
    assert_eq!(stopped, mode == Mode::Preemptive);
}

#[test]
fn nested_mode_changes_restore_the_outer_mode() {
    let me = World::new().attach("me", 0);
    assert_mode(&me, Mode::Preemptive);
    let running = me.cooperative();
    running.blocking(|| {
        me.blocking(|| assert_mode(&me, Mode::Preemptive));
        assert_mode(&me.cooperative(), Mode::Cooperative);
        assert_mode(&me, Mode::Preemptive);
    });
    drop(me.cooperative());
    assert_mode(&me, Mode::Cooperative);
    drop(running);
    assert_mode(&me, Mode::Preemptive);
}

#[test]
fn unwinding_restores_the_outer_mode_and_frees_the_state() {
    let me = running(&World::new(), "me");
    panics_with("deep", || me.blocking(|| me.cooperative().with_state(|_| panic!("deep"))));
    assert_mode(&me, Mode::Cooperative);
    assert_eq!(me.with_state(|state| *state), 0);
}

#[test]
fn a_handle_in_a_thread_local_detaches_when_its_thread_exits() {
    thread_local!(static ME: OnceCell<Thread<u64>> = const { OnceCell::new() });
    watched(|| {
        let world = World::new();
        let handle = world.attach("me", 0);
        let user = thread::spawn(|| {
            ME.with(|me| me.set(handle).unwrap());
            assert_eq!(
                ME.with(|me| me.get().unwrap().set_mode(Mode::Cooperative)),
                Mode::Preemptive
            );
            ME.with(|me| {
                let me = me.get().unwrap();
                until(|| is_armed(me));
            });
        });
        until(|| world.threads()[0].mode() == Mode::Cooperative);
        world.stop(|_| {});
        user.join().unwrap();
        assert!(world.threads().is_empty());
    });
}

#[test]
fn interrupts_are_returned_until_taken() {
    let me = running(&World::new(), "me");
    me.remote().interrupt(0b101);
    assert_eq!((me.poll(), me.poll()), (0b101, 0b101));
    assert_eq!((me.take_interrupts(0b011), me.poll()), (0b001, 0b100));
    assert_eq!((me.take_interrupts(INTERRUPT_MASK), me.poll()), (0b100, 0));
    assert!(!is_armed(&me));
}

#[test]
fn taking_every_bit_leaves_a_request_in_place() {
    let world = World::new();
    let me = world.attach("me", 0);
    world.stop(|_| assert!(me.take_interrupts(u32::MAX) == 0 && is_armed(&me)));
}

#[test]
fn compiled_code_can_poll_through_the_word_and_the_slow_path() {
    watched(|| {
        let world = World::new();
        let me = running(&world, "me");
        let (word, remote) = (me.poll_word().addr(), me.remote().clone());
        let compiled = thread::spawn(move || {
            let slow_path: unsafe extern "C" fn(*const u32) -> u32 = poll_slow_at;
            until(|| is_armed(&me));
            // SAFETY: this thread has the handle.
            (me.poll_word().addr(), unsafe { slow_path(me.poll_word()) })
        });
        world.stop(|_| remote.interrupt(8));
        assert_eq!(compiled.join().unwrap(), (word, 8));
    });
}

#[test]
fn a_poll_does_not_park_inside_with_state_or_in_preemptive_mode() {
    watched(|| {
        let world = World::new();
        let (me, blocked) = (running(&world, "me"), world.attach("blocked", 0));
        let id = me.id();
        let stopper = thread::spawn(move || world.stop(|all| *all.get_mut(id).unwrap()));
        me.with_state(|state| {
            until(|| is_armed(&me) && is_armed(&blocked));
            blocked.poll();
            me.poll();
            me.pulse();
            *state = 9;
        });
        me.poll();
        assert_eq!(stopper.join().unwrap(), 9);
    });
}

#[test]
fn threads_are_listed_without_a_stop_and_ids_are_not_reused() {
    let world = World::new();
    drop(world.attach("gone", 0));
    let _threads = (running(&world, "a"), world.attach("b", 0));
    let threads = world.threads();
    let listed: Vec<_> = threads.iter().map(|t| (t.id().get().get(), t.name(), t.mode())).collect();
    assert_eq!(listed, [(2, "a", Mode::Cooperative), (3, "b", Mode::Preemptive)]);
}
