//! Interrupts that end waits, kick, and go to every thread.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Barrier};
use std::thread;

use suspend_point::{Error, Mode, Remote, World, current};

use crate::support::*;

#[test]
fn an_interrupt_ends_one_wait_even_if_it_came_first_and_none_once_it_is_taken() {
    World::new().run("main", 0, |me| {
        let (remote, wakes) = (me.remote().clone(), AtomicUsize::new(0));
        let wait = |f: &dyn Fn()| {
            current::on_interrupt(|| _ = wakes.fetch_add(1, SeqCst), f);
            wakes.swap(0, SeqCst)
        };
        assert_eq!(wait(&|| ()), 0);
        assert_eq!(wait(&|| remote.interrupt(1)), 1);
        assert_eq!(wait(&|| ()), 0, "a bit that is never taken would make its waits spin");
        remote.interrupt(2);
        assert_eq!(wait(&|| ()), 1);
        remote.interrupt(2);
        assert_eq!(me.take_interrupts(3), 3);
        assert_eq!(wait(&|| ()), 0);
        assert_eq!(wait(&|| (current::on_interrupt(|| (), || ()), remote.interrupt(1)).1), 1);
    });
}

#[test]
fn an_interrupt_ends_a_wait_for_threads() {
    watched(|| {
        let world = World::new();
        let _never_ends = world.attach("other", 0);
        world.run("main", 0, |me| {
            let remote = me.remote().clone();
            thread::spawn(move || {
                until(|| remote.mode() == Mode::Preemptive);
                remote.interrupt(1);
            });
            assert!(matches!(me.request().join_threads(|_| true), Err(Error::Interrupted)));
            assert_eq!(me.poll(), 1);
        });
    });
}

#[test]
fn an_interrupt_kicks_in_any_mode_until_the_thread_has_left_and_the_hook_may_interrupt() {
    let kick = |it: &Remote| {
        it.shared::<AtomicUsize>().unwrap().fetch_add(1, SeqCst);
        it.interrupt(2);
    };
    let world = World::builder().kick(kick).build();
    let thread = world.attach("thread", 0);
    let remote = thread.remote().clone();
    let kicks = remote.share(AtomicUsize::new(0));
    remote.interrupt(1);
    thread.run(|_| world.interrupt_all(4));
    assert_eq!((kicks.load(SeqCst), thread.take_interrupts(7)), (2, 7));
    drop(thread);
    remote.interrupt(1);
    assert_eq!(kicks.load(SeqCst), 2);
}

#[test]
fn a_wait_for_an_interrupted_thread_repeats_a_kick_that_was_lost() {
    watched(|| {
        let kick = |it: &Remote| _ = it.shared::<AtomicUsize>().map(|it| it.fetch_add(1, SeqCst));
        World::builder().kick(kick).kick_every(SHORT).build().run("main", 0, |me| {
            let started = Arc::new(Barrier::new(2));
            let same = started.clone();
            let child = me.spawn("child", 0, move |me| {
                let kicks = me.remote().share(AtomicUsize::new(0));
                same.wait();
                until(|| kicks.load(SeqCst) >= 3);
            });
            started.wait();
            child.as_ref().unwrap().interrupt(1);
            child.unwrap().join(me).unwrap();
        });
    });
}

#[test]
fn a_child_inherits_what_was_sent_to_all_until_its_parent_has_taken_it() {
    watched(|| {
        World::new().run("parent", 0, |me| {
            me.world().interrupt_all(1);
            me.remote().interrupt(2);
            assert_eq!(me.spawn("early", 0, |me| me.poll()).unwrap().join(me).unwrap(), 1);
            me.take_interrupts(1);
            assert_eq!(me.spawn("late", 0, |me| me.poll()).unwrap().join(me).unwrap(), 0);
            me.remote().interrupt(1);
            assert_eq!(me.spawn("later", 0, |me| me.poll()).unwrap().join(me).unwrap(), 0);
        });
    });
}

#[test]
fn sending_to_all_reaches_each_thread_that_stays_while_others_come_and_go() {
    watched(|| {
        let (world, is_done) = (World::new(), AtomicBool::new(false));
        thread::scope(|scope| {
            scope.spawn(|| {
                while !is_done.load(SeqCst) {
                    drop([(); 5].map(|()| world.attach("passing", 0)));
                }
            });
            let mut threads = Vec::new();
            for round in 0..if cfg!(miri) { 20 } else { 20_000 } {
                threads.truncate(round % 7);
                threads.push(world.attach("staying", 0));
                world.interrupt_all(1);
                assert!(threads.iter().all(|it| it.take_interrupts(1) == 1));
            }
            is_done.store(true, SeqCst);
        });
    });
}

#[test]
fn an_interrupt_is_not_lost_when_the_awaited_thread_ends_first_and_leaves_a_child() {
    watched(|| {
        let world = World::new();
        let (me, mut parent, mut child) =
            (world.attach("me", 0), Some(world.attach("parent", 0)), None);
        let outcome = me.request().join_threads(|_| {
            if parent.is_some() {
                child = Some(world.attach("child", 0));
                me.remote().interrupt(1);
                parent = None;
            }
            true
        });
        assert!(matches!(outcome, Err(Error::Interrupted)), "{outcome:?}");
    });
}

#[test]
fn a_call_that_times_out_interrupts_and_kicks_outside_the_worlds_lock() {
    watched(|| {
        let kick = |it: &Remote| _ = it.shared::<World<u64>>().map(World::threads);
        let world = World::builder().kick(kick).build();
        let worker = Worker::start(&world, "worker");
        worker.remote.share(world.clone());
        let wait = |me: &suspend_point::Thread<u64>| {
            let os_thread = thread::current();
            while me.take_interrupts(2) == 0 {
                me.enter(|| current::on_interrupt(|| os_thread.unpark(), thread::park));
            }
        };
        let call = || {
            world.request().timeout(SHORT).interrupt_on_timeout(2).run_on(worker.remote.id(), wait)
        };
        until(|| matches!(call(), Err(Error::StillRunning(_))));
        worker.finish();
    });
}

#[test]
fn an_interrupt_that_comes_while_the_hook_is_being_called_ends_the_next_wait() {
    World::new().run("main", 0, |me| {
        let (remote, is_woken) = (me.remote().clone(), AtomicBool::new(false));
        // The thread has woken and taken its bits, and the first interrupter has yet to return.
        let slow_hook = || (remote.withdraw_interrupts(1), remote.interrupt(2)).1;
        current::on_interrupt(slow_hook, || remote.interrupt(1));
        current::on_interrupt(|| is_woken.store(true, SeqCst), || ());
        assert!(is_woken.load(SeqCst));
    });
}

#[test]
#[cfg(all(unix, not(miri)))]
fn a_signal_handler_can_interrupt_a_thread() {
    static REMOTE: std::sync::OnceLock<Remote> = std::sync::OnceLock::new();
    extern "C" fn interrupt(_: libc::c_int) {
        REMOTE.get().inspect(|remote| remote.interrupt(4));
    }
    let me = running(&World::new(), "me");
    REMOTE.set(me.remote().clone()).unwrap();
    // SAFETY: the handler is async-signal-safe, and no other test uses the signal.
    unsafe {
        libc::signal(libc::SIGUSR2, interrupt as *const () as libc::sighandler_t);
        libc::raise(libc::SIGUSR2);
    }
    assert_eq!(me.poll(), 4);
}
