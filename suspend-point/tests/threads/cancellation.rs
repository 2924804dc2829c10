//! A task that is dropped before its end tears down as a thread does.

use std::future::pending;
use std::sync::mpsc;
use std::thread;

use suspend_point::{Remote, World, current};

use crate::support::*;

type Roots = Vec<u32>;

/// A task that has pushed a root, which a guard pops and sends.
fn rooted<'a>(
    world: &'a World<Roots>,
    popped: mpsc::Sender<Option<u32>>,
) -> (Polled<'a, ()>, Remote) {
    let thread = world.attach("victim", Roots::new());
    let remote = thread.remote().clone();
    let mut task = Polled::new(thread.drive(async move {
        world.with_mutator(|me| me.state_mut().push(1));
        let _root = OnDrop(|| {
            let root = world.with_mutator(|me| {
                me.poll();
                me.blocking(|| {});
                me.state_mut().pop()
            });
            popped.send(root).unwrap();
        });
        pending().await
    }));
    assert!(task.poll().is_pending());
    (task, remote)
}

#[test]
fn a_cancelled_tasks_destructor_has_its_own_state_whoever_drops_it() {
    watched(|| {
        let (world, (send, popped)) = (&World::new(), mpsc::channel());
        let victim = || rooted(world, send.clone()).0;
        drop(victim());
        let task = victim();
        assert_eq!(world.run("thread", vec![7], |me| (drop(task), me.state().clone()).1), [7]);
        let task = victim();
        let canceller = world.attach("task", vec![7]).drive(async move {
            drop(task);
            world.with_mutator(|me| me.state().clone())
        });
        assert_eq!(Polled::new(canceller).poll(), vec![7].into());
        assert_eq!(Vec::from_iter(popped.try_iter()), [Some(1); 3]);
    });
}

#[test]
fn a_task_that_was_never_polled_drops_its_captures_with_its_own_state() {
    let world = &World::new();
    let guard = OnDrop(|| assert_eq!(world.with_mutator(|me| *me.state()), 1));
    let task = world.attach("victim", 1).drive(async move { drop(guard) });
    world.run("canceller", 2, |_| drop(task));
}

#[test]
fn a_stop_that_waits_for_the_canceller_lets_the_destructor_in() {
    watched(|| {
        let (world, (send, popped)) = (&World::new(), mpsc::channel());
        let ((task, _), canceller) = (rooted(world, send), world.attach("canceller", Roots::new()));
        thread::scope(|scope| {
            canceller.run(|_| {
                scope.spawn(|| assert_eq!(world.stop(|all| all.len()), 1));
                until(|| is_armed(&canceller));
                drop(task);
            });
        });
        assert_eq!(popped.recv().unwrap(), Some(1));
    });
}

#[test]
fn a_cancelled_tasks_destructor_waits_out_a_handshake_with_it() {
    watched(|| {
        let (world, (send, popped)) = (&World::new(), mpsc::channel());
        let (task, victim) = rooted(world, send);
        thread::scope(|scope| {
            let visit = |roots: &mut Roots| {
                let (started, has_started) = mpsc::channel();
                scope.spawn(move || {
                    world.run("canceller", Roots::new(), |_| (started.send(()), drop(task)))
                });
                has_started.recv().unwrap();
                assert!(popped.recv_timeout(SHORT).is_err());
                roots[0] = 2;
            };
            world.request().handshake(victim.id(), visit).unwrap();
        });
        assert_eq!(popped.recv().unwrap(), Some(2));
    });
}

type Doomed = OnDrop<Box<dyn FnMut() + Send>>;

/// A state whose destructor shows that no stop is in force, and that none can begin.
fn doomed(world: &World<Doomed>, dropped: mpsc::Sender<(bool, Vec<String>)>) -> Doomed {
    let world = world.clone();
    OnDrop(Box::new(move || {
        assert!(!current::may_pass_safepoint());
        let attempt = || stragglers(world.request().timeout(SHORT).stop(|_| {}));
        let late = thread::scope(|scope| scope.spawn(attempt).join().unwrap());
        dropped.send((world.stop_in_force().is_some(), late)).unwrap();
    }))
}

#[test]
fn no_stop_overlaps_the_drop_of_an_abandoned_state() {
    watched(|| {
        let (world, (send, dropped)) = (&World::new(), mpsc::channel());
        let attach = || world.attach("victim", doomed(world, send.clone()));
        let expect = || assert_eq!(dropped.try_recv().unwrap(), (false, vec!["victim".to_owned()]));
        drop(attach().drive(async {}));
        expect();
        panics_with("a guest's error", || {
            Polled::new(attach().drive(async { panic!("a guest's error") })).poll()
        });
        expect();
        let member = attach().drive(async {});
        world.stop(|_| (drop(member), assert!(dropped.try_recv().is_err())));
        expect();
        world.stop(|_| (drop(attach().drive(async {})), assert!(dropped.try_recv().is_err())));
        expect();
        let visited = attach();
        let (id, visited) = (visited.id(), visited.drive(async {}));
        world.request().handshake(id, |_| drop(visited)).unwrap();
        expect();
    });
}

#[test]
fn a_stop_that_waits_for_the_canceller_lets_a_whole_tree_of_tasks_in() {
    watched(|| {
        let (world, (send, popped)) = (&World::new(), mpsc::channel());
        let child = rooted(world, send).0;
        let parent = world.attach("parent", Roots::new()).drive(async move { drop(child) });
        let canceller = world.attach("canceller", Roots::new());
        thread::scope(|scope| {
            canceller.run(|_| {
                scope.spawn(|| world.stop(|_| {}));
                until(|| is_armed(&canceller));
                drop(parent);
            });
        });
        assert_eq!(popped.recv().unwrap(), Some(1));
    });
}

#[test]
fn a_stop_that_waits_for_a_dying_state_lets_in_a_task_that_it_owns() {
    watched(|| {
        let (send, is_waiting) = mpsc::channel();
        let world: World<Option<Doomed>> =
            World::builder().on_late(SHORT, move |_| _ = send.send(())).build();
        let (theirs, (ran, has_run)) = (world.clone(), mpsc::channel());
        let root = OnDrop(move || theirs.with_mutator(|_| ran.send(()).unwrap()));
        let (mut child, theirs) =
            (Some(world.attach("child", None).drive(async move { drop(root) })), world.clone());
        let state = OnDrop(Box::new(move || {
            let stopper = theirs.clone();
            thread::spawn(move || stopper.stop(|_| {}));
            is_waiting.recv().unwrap();
            drop(child.take());
        }) as Box<_>);
        drop(world.attach("parent", Some(state)).drive(async {}));
        has_run.recv().unwrap();
        world.stop(|_| {});
    });
}

#[test]
fn a_destructor_that_panics_strands_no_other_abandoned_state() {
    watched(|| {
        for guilty in 0..2 {
            let world = World::<Doomed>::new();
            let state =
                |at| OnDrop(Box::new(move || assert!(at != guilty, "a guest's error")) as Box<_>);
            let tasks = [0, 1].map(|at| world.attach("task", state(at)).drive(async {}));
            panics_with("a guest's error", || world.stop(|_| drop(tasks)));
            assert_eq!(world.stop(|all| all.len()), 0);
        }
    });
}

#[test]
fn a_destructor_that_wants_its_state_after_a_shutdown_panics() {
    watched(|| {
        let (world, (send, _popped)) = (&World::new(), mpsc::channel());
        let task = rooted(world, send).0;
        world.request().shut_down().unwrap();
        thread::scope(|scope| {
            _ = scope.spawn(|| panics_with("drop the executor before", || drop(task)))
        });
    });
}
