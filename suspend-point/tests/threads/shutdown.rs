//! What a shutdown does to tasks, to calls and to threads that try to come in.

use std::sync::atomic::{AtomicBool, AtomicU32, Ordering::SeqCst};
use std::sync::mpsc;
use std::task::Poll;
use std::thread;

use suspend_point::current::Handle;
use suspend_point::{Error, World, current};

use crate::support::*;

#[test]
fn no_task_runs_on_after_another_on_its_worker_has_shut_down() {
    watched(|| {
        let (world, steps) = (&World::<u64>::new(), &AtomicU32::new(0));
        let mut daemon = Polled::new(world.attach("daemon", 0).drive(std::future::poll_fn(|_| {
            steps.fetch_add(1, SeqCst);
            Poll::<()>::Pending
        })));
        let mut main = Polled::new(world.attach("main", 0).drive(async {
            current::blocking(|| world.request().shut_down()).unwrap();
            let mut has_yielded = false;
            std::future::poll_fn(|_| {
                if std::mem::replace(&mut has_yielded, true) {
                    Poll::Ready(())
                } else {
                    Poll::Pending
                }
            })
            .await;
        }));
        assert!(daemon.poll().is_pending() && main.poll().is_pending());
        assert!(daemon.poll().is_pending() && main.poll().is_ready());
        assert_eq!(steps.load(SeqCst), 1);
        world.run("finalizer", 0, |_| {});
    });
}

#[test]
fn an_entry_is_refused_once_a_shutdown_has_begun() {
    watched(|| {
        let world = &World::new();
        let (late, callback) = (running(world, "late"), world.attach("callback", 0));
        thread::scope(|scope| {
            scope.spawn(|| world.request().shut_down().unwrap());
            until(|| is_armed(&late));
            assert!(matches!(callback.try_run(|_| unreachable!()), Err(Error::Closed)));
            drop(late);
        });
        assert!(matches!(
            world.attach("newcomer", 0).try_run(|_| unreachable!()),
            Err(Error::Closed)
        ));
    });
}

#[test]
fn a_shutdown_waits_for_an_entry_that_was_let_in() {
    watched(|| {
        let (world, is_out) = (&World::new(), &AtomicBool::new(false));
        let (callback, witness) = (world.attach("callback", 0), world.attach("witness", 0));
        thread::scope(|scope| {
            let entry = callback.try_run(|me| {
                let late = me.blocking(|| stragglers(shut_down_elsewhere(world)));
                assert_eq!(late, ["callback"]);
                scope
                    .spawn(|| (world.request().shut_down().unwrap(), assert!(is_out.load(SeqCst))));
                me.blocking(|| until(|| witness.try_run(|_| {}).is_err()));
                // The others run on meanwhile, since the entry may need them.
                me.blocking(|| witness.run(|_| {}));
                me.poll();
                is_out.store(true, SeqCst);
            });
            entry.unwrap();
        });
        assert!(matches!(callback.try_run(|_| {}), Err(Error::Closed)));
    });
}

fn shut_down_elsewhere(world: &World<u64>) -> Result<(), Error> {
    thread::scope(|scope| {
        scope.spawn(|| world.request().timeout(SHORT).shut_down()).join().unwrap()
    })
}

#[test]
fn a_call_that_finishes_beside_a_shutdown_gives_its_result() {
    watched(|| {
        let world = World::new();
        let (worker, other) = (Worker::start(&world, "worker"), world.clone());
        let call = move |_: &_| stragglers(shut_down_elsewhere(&other));
        assert_eq!(world.request().run_on(worker.remote.id(), call).unwrap(), ["worker"]);
        worker.finish();
    });
}

#[test]
fn a_call_that_a_shutdown_parks_is_said_to_have_begun() {
    watched(|| {
        let world = &World::new();
        let (id, (begun, has_begun)) =
            (Worker::start(world, "worker").remote.id(), mpsc::channel());
        thread::scope(|scope| {
            scope.spawn(move || (has_begun.recv(), world.request().shut_down().unwrap()));
            let result = world.request().run_on(id, move |me| {
                begun.send(()).unwrap();
                while me.poll() == 0 {
                    thread::yield_now();
                }
            });
            assert!(matches!(result, Err(Error::StillRunning(_))), "{result:?}");
        });
    });
}

#[test]
fn after_a_shutdown_even_a_blocked_thread_is_stalled() {
    let world = World::new();
    let (me, daemon) = (world.attach("me", 0), world.attach("daemon", 0));
    assert!(!Handle::from(&me).is_stalled(daemon.id()));
    me.request().shut_down().unwrap();
    assert!(Handle::from(&me).is_stalled(daemon.id()) && !world.is_stalled(me.id()));
}

#[test]
fn after_a_shutdown_nobody_waits_for_a_collection() {
    watched(|| {
        let world = World::<u64>::new();
        let ticket = world.ticket();
        world.request().shut_down().unwrap();
        assert!(matches!(world.request().wait_for_collection(ticket), Err(Error::Closed)));
    });
}
