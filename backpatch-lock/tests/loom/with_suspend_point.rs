//! The lock with the shipped `suspend-point`.

use std::sync::Arc;
use std::time::Duration;

use backpatch_lock::{BackpatchLock, LockError, Policy};
use suspend_point::{Mode, World};

use crate::{explore, spawn_with};

const POLICIES: [Policy; 2] = [Policy::NoSuspend, Policy::PollFirst];
const MODES: [Mode; 2] = [Mode::Cooperative, Mode::Preemptive];
const FOR_EVER: Duration = Duration::MAX;

#[test]
fn attached_threads_exclude_each_other_and_no_wake_up_is_lost() {
    for policy in POLICIES {
        explore(3, move || {
            let (world, lock) = (World::new(), Arc::new(BackpatchLock::with_policy(0, policy)));
            let (first, second) = (world.attach("first", ()), world.attach("second", ()));
            first.set_mode(Mode::Cooperative);
            let other = spawn_with(&lock, move |lock| *lock.lock(&second) += 1);
            *lock.lock(&first) += 1;
            other.join().unwrap();
            assert_eq!(*lock.lock(&first), 2);
        });
    }
}

#[test]
fn by_default_no_holder_is_suspended_whatever_it_does_under_the_lock() {
    for mode in MODES {
        let updates = explore(3, move || {
            let (world, lock) = (World::new(), Arc::new(BackpatchLock::new(0)));
            let thread = world.attach("tiering", ());
            let tiering = spawn_with(&lock, move |lock| {
                thread.set_mode(mode);
                let mut count = lock.lock(&thread);
                thread.pulse();
                thread.blocking(|| *count += 1);
            });

            let paused = world.suspend_for_debugger(FOR_EVER).unwrap();
            assert_eq!(lock.holder(), None);
            let updates = *lock.try_lock(&world).unwrap();
            drop(paused);
            tiering.join().unwrap();
            updates
        });
        assert_eq!(updates, [0, 1]);
    }
}

#[test]
fn a_timer_that_fires_just_after_the_suspension_parks_before_it_takes_the_lock() {
    for policy in POLICIES {
        explore(3, move || {
            let (world, lock) = (World::new(), Arc::new(BackpatchLock::with_policy(0, policy)));
            let thread = world.attach("timer", ());
            let paused = world.suspend_for_debugger(FOR_EVER).unwrap();
            let timer = spawn_with(&lock, move |lock| *lock.lock(&thread) += 1);
            loom::thread::yield_now();
            assert_eq!(lock.check_evaluation(), Ok(()));
            assert_eq!(*lock.try_lock(&world).unwrap(), 0);
            drop(paused);
            timer.join().unwrap();
            assert_eq!(*lock.lock(&world), 1);
        });
    }
}

#[test]
fn a_holder_may_collect_while_a_suspension_is_pending() {
    explore(3, || {
        let (world, lock) = (World::new(), Arc::new(BackpatchLock::new(())));
        let thread = world.attach("holder", ());
        let holder = spawn_with(&lock, move |lock| {
            let _running = thread.cooperative();
            let _guard = lock.lock(&thread);
            thread.request().stop(|_| ()).unwrap();
        });
        let paused = world.suspend_for_debugger(FOR_EVER).unwrap();
        assert_eq!(lock.holder(), None);
        drop(paused);
        holder.join().unwrap();
    });
}

#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Evaluation {
    Ran,
    RefusedUpFront,
    /// The check passed, and then a thread took the lock and was parked. A plain `lock` hangs here.
    LostTheRace,
}

fn evaluations_racing_with_tiering(policy: Policy) -> Vec<Evaluation> {
    explore(3, move || {
        let (world, lock) = (World::new(), Arc::new(BackpatchLock::with_policy((), policy)));
        let (thread, evaluator) = (world.attach("tiering", ()), world.attach("evaluator", ()));
        let holder = thread.id().into();
        let tiering = spawn_with(&lock, move |lock| {
            let _guard = lock.lock(&thread);
            drop(thread.cooperative());
        });

        let paused = world.suspend_for_debugger(FOR_EVER).unwrap();
        paused.release(evaluator.id()).unwrap();
        let outcome = match lock.check_evaluation() {
            Err(_) => Evaluation::RefusedUpFront,
            Ok(()) => match lock.lock_unless_holder_suspended(&evaluator) {
                Ok(_guard) => Evaluation::Ran,
                Err(error) => {
                    assert_eq!(error, LockError::HolderSuspended(holder));
                    Evaluation::LostTheRace
                }
            },
        };
        drop(paused);
        tiering.join().unwrap();
        outcome
    })
}

#[test]
fn under_poll_first_the_lock_can_be_taken_just_after_the_check_and_the_evaluation_survives() {
    assert_eq!(
        evaluations_racing_with_tiering(Policy::PollFirst),
        [Evaluation::Ran, Evaluation::RefusedUpFront, Evaluation::LostTheRace]
    );
}

#[test]
fn by_default_the_evaluation_always_runs() {
    assert_eq!(evaluations_racing_with_tiering(Policy::NoSuspend), [Evaluation::Ran]);
}

#[test]
fn a_thread_that_unlocks_and_is_then_parked_is_not_blamed() {
    for from_outside in [false, true] {
        explore(3, move || {
            let lock = Arc::new(BackpatchLock::with_policy((), Policy::PollFirst));
            let world = World::new();
            let (thread, evaluator) = (world.attach("tiering", ()), world.attach("evaluator", ()));
            let tiering = spawn_with(&lock, move |lock| {
                drop(lock.lock(&thread));
                drop(thread.cooperative());
            });

            let paused = world.suspend_for_debugger(FOR_EVER).unwrap();
            paused.release(evaluator.id()).unwrap();
            if from_outside {
                drop(lock.lock_unless_holder_suspended(&world).unwrap());
            } else {
                drop(lock.lock_unless_holder_suspended(&evaluator).unwrap());
            }
            drop(paused);
            tiering.join().unwrap();
        });
    }
}

#[test]
fn a_woken_waiter_that_is_then_suspended_leaves_the_lock_free_and_strands_no_other() {
    for policy in POLICIES {
        explore(1, move || {
            let (world, lock) = (World::new(), Arc::new(BackpatchLock::with_policy(0, policy)));
            let (thread, outside) = (world.attach("waiter", ()), world.clone());
            thread.set_mode(Mode::Cooperative);
            let guard = lock.lock(&world);
            let suspended = spawn_with(&lock, move |lock| *lock.lock(&thread) += 1);
            let outsider = spawn_with(&lock, move |lock| *lock.lock(&outside) += 1);

            let paused = world.suspend_for_debugger(FOR_EVER).unwrap();
            drop(guard);
            outsider.join().unwrap();
            assert_eq!(*lock.try_lock(&world).unwrap(), 1);
            drop(paused);
            suspended.join().unwrap();
        });
    }
}

#[test]
fn a_thread_that_waits_for_the_lock_while_a_stop_begins_counts_as_stopped() {
    for policy in POLICIES {
        explore(3, move || {
            let (world, lock) = (World::new(), Arc::new(BackpatchLock::with_policy(0, policy)));
            let (thread, holder) = (world.attach("waiter", ()), world.attach("holder", ()));
            thread.set_mode(Mode::Cooperative);
            let mut count = lock.lock(&holder);
            let waiter = spawn_with(&lock, move |lock| assert_eq!(*lock.lock(&thread), 1));
            holder.request().stop(|_| *count += 1).unwrap();
            drop(count);
            waiter.join().unwrap();
        });
    }
}

#[test]
fn the_thread_that_stopped_the_world_gets_the_lock_or_the_name_of_its_parked_holder() {
    for holder_collects in [false, true] {
        let refused = explore(2, move || {
            let (world, lock) = (World::new(), Arc::new(BackpatchLock::new(())));
            let (thread, collector) = (world.attach("holder", ()), world.attach("collector", ()));
            let refusal = LockError::HolderSuspended(thread.id().into());
            let holder = spawn_with(&lock, move |lock| {
                let _guard = lock.lock(&thread);
                if holder_collects {
                    thread.request().stop(|_| ()).unwrap()
                } else {
                    thread.pulse()
                }
            });
            let error = collector
                .request()
                .stop(|_| lock.lock_unless_holder_suspended(&collector).err())
                .unwrap();
            holder.join().unwrap();
            error.inspect(|&error| assert_eq!(error, refusal)).is_some()
        });
        assert_eq!(refused, [false, true]);
    }
}

#[test]
fn an_outsider_that_stopped_the_world_gets_the_lock_or_the_name_of_its_stalled_holder() {
    for (owned, holder_collects) in [(false, false), (false, true), (true, false), (true, true)] {
        let refused = explore(2, move || {
            let (world, lock) = (World::new(), Arc::new(BackpatchLock::new(())));
            let thread = world.attach("holder", ());
            let refusal = LockError::HolderSuspended(thread.id().into());
            let holder = spawn_with(&lock, move |lock| {
                let _guard = lock.lock(&thread);
                if holder_collects {
                    thread.request().stop(|_| ()).unwrap()
                } else {
                    thread.pulse()
                }
            });
            let acquire = || lock.lock_unless_holder_suspended(&world).err();
            let error = if owned {
                let _token = world.stop_owned();
                acquire()
            } else {
                world.stop(|_| acquire())
            };
            holder.join().unwrap();
            error.inspect(|&error| assert_eq!(error, refusal)).is_some()
        });
        assert_eq!(refused, [false, true]);
    }
}
