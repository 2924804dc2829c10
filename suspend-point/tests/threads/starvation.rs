//! No stream of one thing keeps another waiting for ever.

use std::sync::atomic::{AtomicBool, AtomicU32, Ordering::SeqCst};
use std::sync::{Arc, mpsc};
use std::thread;

use suspend_point::{World, current};

use crate::support::*;

#[test]
fn a_birth_that_begins_while_a_stop_waits_for_another_comes_after_the_stop() {
    watched(|| {
        let (send, is_waiting) = mpsc::channel();
        let world = &World::builder().on_late(SHORT, move |_| _ = send.send(())).build();
        let has_stopped = &AtomicBool::new(false);
        thread::scope(|scope| {
            let (born, is_born) = mpsc::channel();
            drop(world.attach_with("first", |_| {
                scope.spawn(|| world.stop(|_| has_stopped.store(true, SeqCst)));
                is_waiting.recv().unwrap();
                scope.spawn(move || {
                    drop(
                        world.attach_with("second", |_| {
                            born.send(has_stopped.load(SeqCst)).unwrap()
                        }),
                    )
                });
                // One inside another cannot wait, since the stop waits for the outer.
                drop(world.attach_with("nested", |_| {}));
                assert!(is_born.recv_timeout(4 * SHORT).is_err());
            }));
            assert!(is_born.recv().unwrap());
        });
    });
}

#[test]
fn a_task_that_one_stop_woke_runs_before_the_next_begins() {
    watched(|| {
        let (world, turns) = (&World::<u64>::new(), &AtomicU32::new(0));
        let mut task = Polled::new(world.attach("task", 0).drive(async {
            loop {
                turns.fetch_add(1, SeqCst);
                current::checkpoint().await;
            }
        }));
        let late = world.attach("late", 0);
        world.stop(|_| assert!(task.poll().is_pending()));
        assert!(task.is_woken());
        thread::scope(|scope| {
            let running = late.cooperative();
            scope.spawn(|| world.stop(|_| assert_eq!(turns.load(SeqCst), 1)));
            until(|| is_armed(&late));
            // One turn, and not a second.
            assert!(task.poll().is_pending() && task.poll().is_pending());
            drop(running);
        });
        assert_eq!(turns.load(SeqCst), 1);
    });
}

#[test]
fn a_stop_does_not_wait_for_an_executor_that_never_polls() {
    watched(|| {
        let world = World::<u64>::new();
        let mut task = Polled::new(world.attach("task", 0).drive(async {}));
        world.stop(|_| assert!(task.poll().is_pending()));
        world.stop(|_| {});
        assert!(task.poll().is_ready());
    });
}

#[test]
fn a_handshake_with_each_parks_a_running_thread_for_its_own_visit_alone() {
    watched(|| {
        let world = World::new();
        let _idle = Vec::from_iter((0..5).map(|_| world.attach("idle", 0)));
        let (send, polls) = mpsc::channel();
        let runners = [0, 1, 2].map(|_| {
            let (me, send, count) =
                (running(&world, "runner"), send.clone(), Arc::new(AtomicU32::new(0)));
            let (remote, theirs) = (me.remote().clone(), count.clone());
            thread::spawn(move || {
                while me.poll() == 0 {
                    theirs.fetch_add(1, SeqCst);
                    thread::yield_now();
                }
                send.send(()).unwrap();
            });
            (remote, count)
        });
        let visit = |visited: &suspend_point::Remote, _: &mut u64| {
            for (_, count) in runners.iter().filter(|it| it.0.id() != visited.id()) {
                let before = count.load(SeqCst);
                until(|| count.load(SeqCst) > before + 1);
            }
            // So that the visit counts as slow.
            _ = polls.recv_timeout(SHORT);
        };
        assert!(world.request().handshake_each(visit).unwrap().is_empty());
        runners.iter().for_each(|(remote, _)| remote.interrupt(1));
    });
}
