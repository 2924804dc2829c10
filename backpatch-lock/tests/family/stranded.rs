//! Waits for a `BackpatchLock` that could never end.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::thread;
use std::time::Duration;

use backpatch_lock::{BackpatchLock, LockError, Policy};
use suspend_point::World;

use crate::common::{AGES, POLICIES, wait_until, watchdog};
use crate::spawn_waiter;

const MOMENT: Duration = Duration::from_millis(5);

#[test]
fn a_holder_that_is_stuck_behind_other_stranded_locks_is_named() {
    watchdog(|| {
        let locks = [(); 3].map(|()| BackpatchLock::with_policy((), Policy::PollFirst));
        let (world, done, [outer, middle, inner]) = (World::new(), &AtomicBool::new(false), &locks);
        let (parked, evaluator) = (world.attach("parked", ()), world.attach("evaluator", ()));
        thread::scope(|scope| {
            scope.spawn(move || {
                let _held = (parked.cooperative(), inner.lock(&parked));
                wait_until(|| parked.poll() == 0 && done.load(SeqCst));
            });
            wait_until(|| inner.is_held_by_anyone());
            spawn_waiter(scope, &world, |me| drop((middle.lock(me), inner.lock(me))));
            let (stuck, _) =
                spawn_waiter(scope, &world, |me| drop((outer.lock(me), middle.lock(me))));
            let refusal = Some(LockError::HolderSuspended(stuck.id().into()));

            assert_eq!(world.stop(|_| outer.lock_unless_holder_suspended(&world).err()), refusal);
            let paused = world.suspend_for_debugger(AGES).unwrap();
            paused.release(evaluator.id()).unwrap();
            assert_eq!(outer.lock_unless_holder_suspended(&evaluator).err(), refusal);
            let timed = outer.lock_unless_holder_suspended_for(&evaluator, AGES * 2).err();
            assert_eq!(timed, refusal);
            done.store(true, SeqCst);
        });
    });
}

#[test]
fn a_holder_that_will_give_up_on_a_stranded_lock_is_waited_for() {
    watchdog(|| {
        let (world, outer, inner) = (World::new(), BackpatchLock::new(()), &BackpatchLock::new(()));
        let (parked, hasty) = (world.attach("parked", ()), world.attach("hasty", ()));
        let (outer, _token) = (&outer, world.stop_owned());
        thread::scope(|scope| {
            let _token = _token;
            scope.spawn(move || drop((inner.lock(&parked), parked.cooperative())));
            wait_until(|| inner.is_held_by_anyone());
            scope
                .spawn(move || drop((outer.lock(&hasty), inner.try_lock_for(&hasty, MOMENT * 10))));
            wait_until(|| outer.is_held_by_anyone());
            assert!(outer.lock_unless_holder_suspended(&world).is_ok());
        });
    });
}

#[test]
fn locking_twice_through_two_handles_is_reported_by_every_acquire_that_would_wait() {
    watchdog(|| {
        for policy in POLICIES {
            let (world, lock) = (World::new(), BackpatchLock::with_policy((), policy));
            let (first, second) = (world.attach("first", ()), world.attach("second", ()));
            let (_guard, holder) = (lock.lock(&first), first.id().into());
            let reentrant = LockError::Reentrant(holder);
            assert_eq!(lock.lock_unless_holder_suspended(&second).err(), Some(reentrant));
            let panic = catch_unwind(AssertUnwindSafe(|| drop(lock.lock(&world)))).unwrap_err();
            assert_eq!(panic.downcast_ref(), Some(&reentrant.to_string()));
            assert_eq!(lock.try_lock(&second).err(), Some(LockError::Held(holder)));
            assert_eq!(lock.try_lock_for(&second, AGES * 2).err(), Some(reentrant));
        }
    });
}
