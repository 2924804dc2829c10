//! Stackful fibers, which switch inside `blocking` and end in any order.

use std::cell::Cell;
use std::hint::black_box;
use std::rc::Rc;

use corosensei::stack::{DefaultStack, Stack};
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

#[test]
fn a_stop_finds_the_locals_of_fibers_and_of_their_resumer_in_whatever_order_they_end() {
    let Some(world) = saving_stacks() else { return };
    let me = Rc::new(running(&world, "me"));
    let found = || {
        let seeds = [0x5eed_0010, 0x5eed_0011, 0x5eed_0012];
        let scan = |all: &mut suspend_point::Stopped<'_, u64>| {
            let parts = all.stack(me.id()).unwrap();
            seeds.map(|seed| parts.into_iter().any(|part| has_word(part, seed)))
        };
        me.blocking(|| world.stop(scan))
    };
    for order in [[0, 1], [1, 0]] {
        let mut fibers = [0x5eed_0011_usize, 0x5eed_0012].map(|seed| {
            let (stack, me) = (DefaultStack::new(1 << 18).unwrap(), me.clone());
            let bounds = stack.limit().get()..stack.base().get();
            let fiber = Fiber::with_stack(stack, move |yielder, ()| {
                let local = !black_box(seed);
                // SAFETY: there is nothing in the bounds. It puts this fiber's frames on show.
                unsafe { me.on_stack(0..0, || yielder.suspend(())) };
                me.blocking(|| ());
                black_box(local);
            });
            (fiber, bounds)
        });
        let mut resume = |at: usize| {
            let (fiber, bounds) = &mut fibers[at];
            // SAFETY: these are the bounds of its stack.
            unsafe { me.on_stack(bounds.clone(), || fiber.resume(())) };
        };
        let local = !black_box(0x5eed_0010_usize);
        [0, 1].into_iter().for_each(&mut resume);
        assert_eq!(found(), [true; 3]);
        resume(order[0]);
        assert!(found()[1 + order[1]]);
        resume(order[1]);
        assert!(found()[0]);
        black_box(local);
    }
}

#[test]
fn a_thread_parks_on_a_fibers_stack_once_that_is_declared() {
    watched(|| {
        let Some(world) = saving_stacks() else { return };
        let stack = DefaultStack::new(1 << 18).unwrap();
        let (me, bounds) = (running(&world, "me"), stack.limit().get()..stack.base().get());
        let (id, local) = (me.id(), !black_box(0x5eed_0020_usize));
        let mut fiber = Fiber::with_stack(stack, move |yielder, ()| {
            panics_with("`Thread::on_stack`", || current::blocking(|| ()));
            yielder.suspend(());
            let (world, local) = (world.clone(), !black_box(0x5eed_0021_usize));
            let collector = std::thread::spawn(move || {
                world.stop(|all| {
                    let parts = Vec::from_iter(all.stack(id).unwrap());
                    has_word(parts[0], 0x5eed_0021) && has_word(parts[1], 0x5eed_0020)
                })
            });
            until(|| current::poll() == 0 && collector.is_finished());
            assert!(collector.join().unwrap());
            black_box(local);
        });
        me.enter(|| {
            fiber.resume(());
            // SAFETY: these are the bounds of its stack.
            unsafe { me.on_stack(bounds, || fiber.resume(())) };
        });
        black_box(local);
    });
}
