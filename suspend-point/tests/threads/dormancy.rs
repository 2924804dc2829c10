//! Stops pass over idle threads, and a bookmark finds the ones that have run.

use std::collections::BTreeSet;
use std::thread;

use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use suspend_point::{Bookmark, Thread, World};

use crate::support::*;

/// Enough threads for a stop to take a census, all of them dormant.
fn dormant(world: &World<u64>) -> Vec<Thread<u64>> {
    let threads = Vec::from_iter((0..20).map(|_| world.attach("idle", 0)));
    (0..2).for_each(|_| world.stop(|_| {}));
    threads
}

#[test]
fn a_stop_writes_nothing_to_an_idle_thread_and_still_has_its_state() {
    let world = World::new();
    let threads = dormant(&world);
    let before = poll_word(&threads[7]);
    world.stop(|all| {
        assert_eq!((poll_word(&threads[7]), all.iter().len()), (before, 20));
        *all.get_mut(threads[7].id()).unwrap() = 1;
    });
    assert_eq!(threads[7].run(|me| *me.state()), 1);
    assert!(!is_armed(&threads[7]));
}

#[test]
fn a_dormant_thread_waits_out_a_stop_and_a_hold() {
    watched(|| {
        let world = &World::new();
        let mut threads = dormant(world);
        let (stopped, held) = (threads.pop().unwrap(), threads.pop().unwrap());
        let (remotes, hold) =
            ([stopped.remote().clone(), held.remote().clone()], world.request().hold(held.id()));
        thread::scope(|scope| {
            world.stop(|all| {
                for thread in [stopped, held] {
                    scope.spawn(move || assert_eq!(thread.run(|me| *me.state()), 1));
                }
                until(|| remotes.iter().all(|it| it.is_parked()));
                all.iter_mut().for_each(|(_, state)| *state = 1);
            });
            assert!(remotes[1].is_parked());
            drop(hold);
        });
    });
}

#[test]
fn a_dormant_thread_can_run_inside_its_own_stop() {
    watched(|| {
        let world = World::new();
        let threads = dormant(&world);
        threads[3].request().stop(|_| threads[3].pulse()).unwrap();
    });
}

#[test]
fn a_bookmark_finds_a_thread_that_was_unborn_at_the_last_stop() {
    watched(|| {
        let (send, is_waiting) = std::sync::mpsc::channel();
        let world = &World::builder().on_late(SHORT, move |_| _ = send.send(())).build();
        let count =
            |bookmark: &mut Bookmark| world.stop(|all| all.iter_mut_since(bookmark).count());
        thread::scope(|scope| {
            let mut others = None;
            let _first = world.attach_with("first", |_| {
                let stopper = scope.spawn(|| {
                    let mut bookmark = Bookmark::default();
                    (count(&mut bookmark), bookmark)
                });
                is_waiting.recv().unwrap();
                let second = scope.spawn(|| world.attach_with("second", |_| ()));
                // Ids are given in order, so a gap shows that it has enrolled.
                let mut last = 1;
                until(|| {
                    let id = world.attach("probe", ()).id().get().get();
                    id - std::mem::replace(&mut last, id) > 1
                });
                others = Some((stopper, second));
            });
            let (stopper, second) = others.unwrap();
            let ((found, mut bookmark), _second) =
                (stopper.join().unwrap(), second.join().unwrap());
            assert_eq!((found, count(&mut bookmark)), (1, 1));
        });
    });
}

#[test]
fn a_bookmark_serves_one_world() {
    let mut bookmark = Bookmark::default();
    let (one, other) = (World::<()>::new(), World::<()>::new());
    one.stop(|all| all.iter_mut_since(&mut bookmark).count());
    panics_with("another world", || other.stop(|all| all.iter_mut_since(&mut bookmark).count()));
}

#[derive(Clone, Copy, Debug)]
enum Step {
    Run(usize),
    Handshake(usize),
    Replace(usize),
    Stop,
    Collect(usize),
}

fn step() -> impl Strategy<Value = Step> {
    let thread = || 0..30_usize;
    prop_oneof![
        3 => thread().prop_map(Step::Run),
        1 => thread().prop_map(Step::Handshake),
        1 => thread().prop_map(Step::Replace),
        2 => Just(Step::Stop),
        2 => (0..2_usize).prop_map(Step::Collect),
    ]
}

proptest! {
    #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    #[test]
    fn each_bookmark_finds_exactly_the_threads_that_have_run_since(
        count in 1..30_usize,
        steps in prop::collection::vec(step(), 0..120),
    ) {
        let world = World::new();
        let mut threads = Vec::from_iter((0..count).map(|_| world.attach("", ())));
        let everyone = BTreeSet::from_iter(threads.iter().map(Thread::id));
        let mut collectors = [(); 2].map(|()| (Bookmark::default(), everyone.clone()));
        for step in steps {
            let (Step::Run(at) | Step::Handshake(at) | Step::Replace(at)) = step else {
                let Step::Collect(which) = step else {
                    world.stop(|_| {});
                    continue;
                };
                let (bookmark, expected) = &mut collectors[which];
                let mut found = world.stop(|all| Vec::from_iter(all.iter_mut_since(bookmark).map(|it| it.0.id())));
                found.sort();
                prop_assert_eq!(found, Vec::from_iter(std::mem::take(expected)));
                continue;
            };
            let thread = &mut threads[at % count];
            let before = thread.id();
            match step {
                Step::Run(_) => thread.run(|_| {}),
                Step::Handshake(_) => world.request().handshake(thread.remote(), |()| {}).unwrap(),
                _ => *thread = world.attach("", ()),
            }
            for (_, expected) in &mut collectors {
                expected.remove(&before);
                expected.insert(thread.id());
            }
        }
    }
}
