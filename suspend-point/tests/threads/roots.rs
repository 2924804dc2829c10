//! Where a collector or a JIT finds a thread's pointers.

use std::cell::Cell;
use std::hint::black_box;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, AtomicUsize, Ordering::Relaxed};
use std::thread;

use suspend_point::{Mode, Remote, Thread, World, poll_slow_at};

use crate::support::*;

#[test]
fn a_hook_publishes_roots_just_before_a_thread_parks_or_blocks() {
    thread_local!(static TOP: Cell<u64> = const { Cell::new(0) });
    watched(|| {
        let world = &World::builder().before_yield(|root| *root = TOP.get()).build();
        let read = || world.stop(|all| *all.iter().next().unwrap().1);
        let me = running(world, "me");
        TOP.set(1);
        me.poll();
        assert_eq!(me.with_state(|root| *root), 0, "the hook ran with nobody waiting");
        assert_eq!(me.blocking(read), 1);
        TOP.set(2);
        assert_eq!(me.request().stop(|all| *all.get_mut(me.id()).unwrap()).unwrap(), 2);
        TOP.set(3);
        thread::scope(|scope| {
            let collector = scope.spawn(read);
            until(|| is_armed(&me));
            me.poll();
            assert_eq!(collector.join().unwrap(), 3);
        });
    });
}

#[test]
fn a_waiter_hears_that_it_is_about_to_park() {
    watched(|| {
        let (world, parks) = (World::new(), Arc::new(AtomicUsize::new(0)));
        let (me, counted) = (world.attach("me", 0), parks.clone());
        let hook = move || _ = counted.fetch_add(1, Relaxed);
        me.before_parking(&hook, || me.pulse());
        assert_eq!(parks.load(Relaxed), 0);
        let token = world.stop_owned();
        let waiter = thread::spawn(move || me.before_parking(hook, || me.pulse()));
        until(|| parks.load(Relaxed) == 1);
        drop(token);
        waiter.join().unwrap();
    });
}

#[test]
fn a_parking_hook_cannot_use_the_handle() {
    watched(|| {
        let world = World::new();
        let (me, token) = (world.attach("me", 0), Cell::new(Some(world.stop_owned())));
        let hook = || {
            panics_with("`before_parking` or `on_late` hook", || drop(me.no_suspend()));
            panics_with("`before_parking` or `on_late` hook", || me.set_mode(Mode::Cooperative));
            panics_with("`before_parking` or `on_late` hook", || me.request().stop_owned());
            token.take();
        };
        me.before_parking(hook, || me.set_mode(Mode::Cooperative));
        assert_eq!(stragglers(world.request().timeout(SHORT).stop(|_| {})), ["me"]);
    });
}

#[test]
fn one_register_reaches_the_poll_word_and_the_state() {
    watched(|| {
        let world = World::new();
        let me = running(&world, "me");
        let word = me.poll_word();
        let state = word.wrapping_byte_add(Thread::<u64>::STATE_OFFSET).cast::<u64>();
        assert_eq!(state, me.state_ptr().cast_const());
        thread::scope(|scope| {
            scope.spawn(|| world.stop(|all| all.iter_mut().for_each(|(_, n)| *n = 7)));
            // SAFETY: the word is this thread's, which is cooperative when it reads the state.
            unsafe {
                until(|| AtomicU32::from_ptr(word.cast_mut()).load(Relaxed) != 0);
                poll_slow_at(word);
                assert_eq!(*state, 7);
            }
        });
    });
}

#[test]
fn every_state_is_sixteen_bytes_after_its_poll_word_and_aligned() {
    #[repr(align(256))]
    struct Aligned;
    fn check<T>(state: T, align: usize) {
        let me = World::new().attach("me", state);
        assert_eq!(
            (Thread::<T>::STATE_OFFSET, me.state_ptr().addr() - me.poll_word().addr()),
            (16, 16)
        );
        assert_eq!(me.state_ptr().addr() % align, 0);
    }
    check(7_u8, 64);
    check([7_u64; 100], 64);
    check(Aligned, 256);
}

#[test]
fn a_collectors_worker_and_a_handshake_find_a_threads_locals() {
    watched(|| {
        let Some(world) = saving_stacks() else { return };
        let world = &world;
        // SAFETY: each caller has the thread's state.
        let finds = |it: &Remote| has_word(unsafe { it.stack() }.unwrap(), 0x5eed_0003);
        world.run("me", 0, |me| {
            let (local, remote) = (!black_box(0x5eed_0003_usize), me.remote().clone());
            me.blocking(|| {
                assert!(world.request().handshake(&remote, |_| finds(&remote)).unwrap());
                world.stop_owned().keep();
                let work = || world.stop_in_force().unwrap().iter().all(|(it, _)| finds(&it));
                assert!(thread::scope(|scope| scope.spawn(work).join().unwrap()));
                world.resume();
            });
            black_box(local);
        });
    });
}

#[test]
fn a_stop_finds_each_threads_locals_in_its_registers_or_frames() {
    watched(|| {
        let Some(world) = saving_stacks() else { return };
        let world = &world;
        let finds = |all: &suspend_point::Stopped<'_, u64>, hidden| {
            has_word(all.stack(all.iter().next().unwrap().0.id()).unwrap(), hidden)
        };
        let outsider = move |hidden| world.stop(|all| finds(all, hidden));
        thread::scope(|scope| {
            world.run("me", 0, |me| {
                let local = !black_box(0x5eed_0001_usize);
                let blocked = || scope.spawn(move || outsider(0x5eed_0001)).join().unwrap();
                assert!(me.blocking(blocked));
                assert!(me.stop(|all| finds(all, 0x5eed_0001) && !finds(all, 0x5eed_0002)));
                let parked = scope.spawn(move || outsider(0x5eed_0001));
                while !parked.is_finished() {
                    me.poll();
                }
                assert!(parked.join().unwrap());
                black_box(local);
            });
        });
        let idle = world.attach("idle", 0);
        assert!(world.stop(|all| all.stack(idle.id()).is_none()));
    });
}
