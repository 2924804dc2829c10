//! A `BackpatchLock` is right whichever handle it is given, of whichever world.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::mpsc::channel;
use std::thread;
use std::time::Duration;

use backpatch_lock::{BackpatchLock, LockError, Policy, RuntimeThread, ThreadId, Unattached};
use suspend_point::{Thread, World};

use crate::common::{wait_until, watchdog};
use crate::spawn_waiter;

type Pick = for<'a> fn(&'a World<()>, &'a Thread<()>) -> &'a dyn RuntimeThread;
/// What a thread might pass, given its world and a spare handle.
const WRONG_HANDLES: [Pick; 3] = [|world, _| world, |_, _| &Unattached, |_, spare| spare];

/// Whether a no-suspend region keeps a suspension out, given that no thread is cooperative.
fn defers_suspension(world: &World<()>) -> bool {
    world.suspend_for_debugger(Duration::ZERO).is_err()
}

#[test]
fn threads_of_two_worlds_that_have_the_same_id_are_told_apart() {
    watchdog(|| {
        let (worlds, lock) = ([World::new(), World::new()], BackpatchLock::new(()));
        let [holder, twin] = worlds.each_ref().map(|world| world.attach("first", ()));
        let id = ThreadId::from(holder.id());
        assert_eq!(id, twin.id().into());
        let _guard = lock.lock(&holder);
        let as_twin = || {
            let twin = twin;
            let (world, held) = (twin.world(), lock.try_lock(&twin).err());
            let timed = lock.try_lock_for(&twin, Duration::from_millis(1)).err();
            // From now on the twin is stalled, and the holder is not.
            world.request().shut_down().unwrap();
            [held, timed, lock.lock_unless_holder_suspended_for(world, Duration::ZERO).err()]
        };
        let errors = thread::scope(|scope| scope.spawn(as_twin).join().unwrap());
        assert_eq!(
            errors,
            [LockError::Held, LockError::Timeout, LockError::Timeout].map(|it| Some(it(id)))
        );
    });
}

#[test]
fn a_waiter_that_passes_the_wrong_handle_still_counts_as_stopped() {
    watchdog(|| {
        for pick in WRONG_HANDLES {
            let (world, lock) = (&World::new(), &BackpatchLock::new(()));
            let spare = world.attach("spare", ());
            thread::scope(|scope| {
                let _guard = lock.lock(world);
                spawn_waiter(scope, world, move |_| drop(lock.lock(pick(world, &spare))));
                world.stop(|_| ());
            });
        }
    });
}

#[test]
fn a_holder_that_passes_the_wrong_handle_still_has_its_name_and_its_region() {
    watchdog(|| {
        for pick in &WRONG_HANDLES[..2] {
            let (world, lock, other) =
                (World::new(), BackpatchLock::new(()), BackpatchLock::new(()));
            let (me, inner) = (world.attach("me", ()), world.attach("inner", ()));
            let outsider = other.lock(pick(&world, &me));
            me.enter(|| {
                let guard = lock.lock(pick(&world, &me));
                drop(outsider);
                assert_eq!(lock.holder(), Some(me.id().into()));
                assert!(defers_suspension(&world));
                inner.enter(|| drop(guard));
            });
            assert!(!defers_suspension(&world));
        }
    });
}

#[test]
fn a_waiter_that_cannot_pass_a_safepoint_panics_only_if_the_holder_needs_a_stop() {
    watchdog(|| {
        for (pick, collects) in WRONG_HANDLES.into_iter().flat_map(|it| [(it, false), (it, true)]) {
            let (world, lock) = (&World::new(), &BackpatchLock::new(()));
            let (holder, spare) = (world.attach("holder", ()), world.attach("spare", ()));
            let (guard, (tell, told)) = (lock.lock(&holder), channel());
            let wait = move || {
                world.run("waiter", (), |_| {
                    let me = pick(world, &spare);
                    tell.send(lock.try_lock_for(me, Duration::from_millis(2)).is_err()).unwrap();
                    let panic = catch_unwind(AssertUnwindSafe(|| drop(lock.lock(me)))).err()?;
                    Some(panic.downcast::<String>().unwrap())
                })
            };
            thread::scope(|scope| {
                let waiter = scope.spawn(wait);
                assert!(told.recv().unwrap());
                if collects {
                    holder.request().stop(|_| ()).unwrap();
                }
                drop(guard);
                let advice = waiter.join().unwrap().map(|it| it.contains("write `me.enter("));
                assert_eq!(advice, collects.then_some(true));
            });
        }
    });
}

#[test]
fn a_waiter_inside_with_state_gets_the_lock_though_its_handle_is_not_current() {
    watchdog(|| {
        let (world, lock) = (World::new(), &BackpatchLock::new(()));
        let (me, (tell, told)) = (world.attach("me", ()), channel());
        let acquire = move || {
            let _running = me.cooperative();
            me.with_state(|()| {
                tell.send(lock.try_lock_for(&me, Duration::from_millis(2)).is_err()).unwrap();
                drop(lock.lock(&me));
            });
        };
        thread::scope(|scope| {
            let _guard = lock.lock(&world);
            scope.spawn(acquire);
            assert!(told.recv().unwrap());
        });
    });
}

#[test]
fn a_guard_keeps_its_region_when_it_leaves_enter() {
    watchdog(|| {
        let (world, lock) = (World::new(), BackpatchLock::new(()));
        let thread = world.attach("compiler", ());
        thread.run(|me| {
            let guard = me.enter(|_| lock.lock(&thread));
            assert!(me.blocking(|| defers_suspension(&world)));
            me.blocking(|| drop(guard));
            assert!(!me.blocking(|| defers_suspension(&world)));
        });
    });
}

#[test]
fn a_finalizer_is_refused_a_lock_that_a_daemon_had_at_the_shutdown() {
    watchdog(|| {
        for is_blocked in [false, true] {
            let lock = &*Box::leak(Box::new(BackpatchLock::with_policy((), Policy::PollFirst)));
            let (world, is_ready) = (World::new(), &*Box::leak(Box::new(AtomicBool::new(false))));
            let daemon = world.attach("daemon", ());
            let refusal = Some(LockError::HolderSuspended(daemon.id().into()));
            thread::spawn(move || {
                let _held = (daemon.cooperative(), lock.lock(&daemon));
                is_ready.store(true, SeqCst);
                loop {
                    if is_blocked { daemon.blocking(thread::park) } else { _ = daemon.poll() }
                }
            });
            wait_until(|| is_ready.load(SeqCst));
            world.run("main", (), |me| {
                me.request().shut_down().unwrap();
                assert_eq!(me.enter(|me| lock.lock_unless_holder_suspended(me).err()), refusal);
            });
        }
    });
}
