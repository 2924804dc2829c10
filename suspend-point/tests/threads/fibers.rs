//! Stackful fibers, which switch inside `blocking` and end in any order.

use std::cell::Cell;
use std::rc::Rc;

use corosensei::{Coroutine, CoroutineResult};
use suspend_point::{World, current};

use crate::support::*;

type Fiber = Coroutine<(), (), ()>;

/// It runs for three turns, and checks in each that the current state is its own.
fn fiber(world: &World<u64>, number: u64) -> Fiber {
    let world = world.clone();
    Coroutine::new(move |yielder, ()| {
        world.run("fiber", number, |me| {
            let check = || assert_eq!(world.with_mutator(|me| *me.state()), number);
            me.blocking(|| yielder.suspend(()));
            me.enter(|_| check());
            me.enter(|_| current::blocking(|| yielder.suspend(())));
            me.blocking(check);
        });
    })
}

#[test]
fn fibers_with_their_own_handles_take_turns_in_every_order() {
    let world = World::new();
    let turns = |order: usize| (0..9).map(move |turn| order / 3_usize.pow(turn) % 3);
    let is_whole =
        |order: &usize| (0..3).all(|it| turns(*order).filter(|turn| *turn == it).count() == 3);
    for order in (0..3_usize.pow(9)).filter(is_whole) {
        world.run("scheduler", 9, |me| {
            me.blocking(|| {
                let mut fibers = [0, 1, 2].map(|number| fiber(&world, number));
                turns(order).for_each(|turn| _ = fibers[turn].resume(()));
                assert!(fibers.iter().all(Fiber::done));
                assert_eq!(world.with_mutator(|me| *me.state()), 9);
            });
        });
        assert!(world.with_current(|_| {}).is_none() && world.threads().is_empty());
    }
}

#[test]
fn suspended_fibers_count_as_stopped_and_can_be_dropped() {
    watched(|| {
        let world = World::new();
        let mut fibers = [1, 2, 3].map(|number| fiber(&world, number));
        fibers.iter_mut().for_each(|fiber| _ = fiber.resume(()));
        assert_eq!(world.stop(|all| all.iter().map(|(_, number)| number).sum::<u64>()), 6);
        drop(fibers);
        assert!(world.with_current(|_| {}).is_none() && world.threads().is_empty());
    });
}

#[test]
fn fibers_can_share_their_schedulers_handle() {
    let world = World::new();
    let count = world.run("scheduler", 0, |me| {
        me.enter(|_| {
            let mut fibers = [(); 2].map(|()| {
                let world = world.clone();
                Fiber::new(move |yielder, ()| {
                    world.with_mutator(|me| {
                        me.enter(|_| yielder.suspend(()));
                        *me.state_mut() += 1;
                    });
                })
            });
            [0, 1, 0, 1].into_iter().for_each(|turn| _ = fibers[turn].resume(()));
        });
        *me.state()
    });
    assert_eq!(count, 2);
}

#[test]
fn a_fibers_parking_hook_ends_with_its_scope() {
    watched(|| {
        let world = World::new();
        let (thread, calls) = (Rc::new(running(&world, "carrier")), Rc::new(Cell::new(0)));
        let mut fibers = [(); 2].map(|()| {
            let (thread, calls) = (thread.clone(), calls.clone());
            Fiber::new(move |yielder, ()| {
                thread.before_parking(|| calls.set(calls.get() + 1), || yielder.suspend(()));
            })
        });
        let ends = [0, 1, 0, 1].map(|turn| fibers[turn].resume(()) == CoroutineResult::Return(()));
        assert_eq!(ends, [false, false, true, true]);
        let stopper = std::thread::spawn(move || world.stop(|_| {}));
        until(|| is_armed(&thread));
        thread.poll();
        stopper.join().unwrap();
        assert_eq!(calls.get(), 0);
    });
}

#[test]
fn a_stop_is_refused_if_its_condition_leaves_a_fiber_with_the_state() {
    let thread = Rc::new(World::new().attach("carrier", 0));
    let theirs = thread.clone();
    let mut fiber = Fiber::new(move |yielder, ()| theirs.run(|_| yielder.suspend(())));
    let request = thread.request().unless(|| fiber.resume(()) == CoroutineResult::Return(()));
    panics_with("do not switch fibers", || request.stop(|_| unreachable!()));
}
