//! An interrupt, racing a wait, a detach and an attach.

use std::sync::Arc;

use loom::thread;
use suspend_point::{Error, Remote, World, current};

use crate::{Data, model};

#[test]
fn no_interrupt_is_lost_between_a_test_and_a_wait() {
    model(3, || {
        let world = World::new();
        let (me, _never_ends) = (world.attach("", ()), world.attach("", ()));
        let remote = me.remote().clone();
        let sender = thread::spawn(move || remote.interrupt(1));
        if me.take_interrupts(1) == 0 {
            assert!(matches!(me.request().join_threads(|_| true), Err(Error::Interrupted)));
            assert_eq!(me.take_interrupts(1), 1);
        }
        sender.join().unwrap();
    });
}

#[test]
fn a_hook_runs_only_while_its_caller_waits() {
    model(3, || {
        let me = World::new().attach("", ());
        let (remote, frame) = (me.remote().clone(), Data::default());
        let sender = thread::spawn(move || remote.interrupt(1));
        frame.write();
        me.enter(|| current::on_interrupt(|| _ = frame.read(), thread::yield_now));
        frame.write();
        sender.join().unwrap();
    });
}

#[test]
fn a_wait_for_a_thread_ends_when_it_detaches() {
    model(3, || {
        let (world, result) = (World::new(), Arc::new(Data::default()));
        let (child, same) = (world.attach("", ()), result.clone());
        let child = thread::spawn(move || (same.write(), drop(child)));
        world.request().join_threads(|_| true).unwrap();
        result.read();
        child.join().unwrap();
    });
}

#[test]
fn shared_data_is_whole_when_it_is_seen() {
    model(3, || {
        let me = World::new().attach("", ());
        let remote = me.remote().clone();
        let reader = thread::spawn(move || remote.shared::<Data>().map(Data::read));
        let data = Data::default();
        data.write();
        me.remote().share(data);
        assert_ne!(reader.join().unwrap(), Some(0));
    });
}

#[test]
fn no_kick_comes_after_a_detach() {
    model(3, || {
        let os_thread = Arc::new(Data::default());
        let same = os_thread.clone();
        let world = World::builder().kick(move |_: &Remote| _ = same.read()).build();
        let me = world.attach("", ());
        let remote = me.remote().clone();
        let sender = thread::spawn(move || remote.interrupt(1));
        drop(me);
        os_thread.write();
        sender.join().unwrap();
    });
}

#[test]
fn sending_to_all_misses_no_thread_because_another_leaves_or_comes() {
    model(3, || {
        let world = World::new();
        let ([me, stays, last], same) = ([(); 3].map(|()| world.attach("", ())), world.clone());
        let sender = thread::spawn(move || same.interrupt_all(1));
        drop(me);
        let newcomer = world.attach("", ());
        drop(last);
        sender.join().unwrap();
        assert_eq!(stays.take_interrupts(1), 1);
        drop(newcomer);
    });
}

#[test]
fn a_child_that_is_attached_meanwhile_is_not_missed() {
    model(3, || {
        let world = World::new();
        let (parent, same) = (world.attach("", ()), world.clone());
        let sender = thread::spawn(move || same.interrupt_all(1));
        let child = parent.enter(|| world.attach("", ()));
        sender.join().unwrap();
        assert_eq!(child.take_interrupts(1), 1);
    });
}
