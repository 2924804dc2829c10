//! The lock with `suspend-point`, on real threads.
#![cfg(not(loom))]

mod common;

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::sync::mpsc;
use std::thread;
use std::time::Duration;

use backpatch_lock::{BackpatchLock, LockError, Policy, RuntimeThread, Slot, SlotTable, ThreadId};
use common::{AGES, POLICIES, wait_until, watchdog};
use suspend_point::{Error, Mode, Stopped, Thread, Ticket, World};

fn suspended(holder: &Thread<()>) -> Option<LockError> {
    Some(LockError::HolderSuspended(holder.id().into()))
}

/// Runs `test` while `holder`, on another OS thread, holds `lock` and keeps polling.
fn while_polling_holder(lock: &BackpatchLock<()>, holder: Thread<()>, test: impl FnOnce()) {
    let done = &AtomicBool::new(false);
    thread::scope(|scope| {
        scope.spawn(move || {
            let _running = holder.cooperative();
            let _guard = lock.lock(&holder);
            wait_until(|| holder.poll() == 0 && done.load(SeqCst));
        });
        wait_until(|| lock.is_held_by_anyone());
        test();
        done.store(true, SeqCst);
    });
}

#[test]
fn a_timer_that_fires_after_the_suspension_parks_before_it_takes_the_lock() {
    watchdog(|| {
        for policy in POLICIES {
            let (world, lock) = (World::new(), &BackpatchLock::with_policy(0, policy));
            let timer = world.attach("timer", ());
            let remote = timer.remote().clone();
            let paused = world.suspend_for_debugger(AGES).unwrap();
            thread::scope(|scope| {
                let timer = scope.spawn(move || *lock.lock(&timer) += 1);
                wait_until(|| remote.is_parked() || timer.is_finished());
                assert_eq!(lock.check_evaluation(), Ok(()));
                assert_eq!(*lock.try_lock(&world).unwrap(), 0);
                drop(paused);
            });
            assert_eq!(*lock.lock(&world), 1);
        }
    });
}

#[test]
fn by_default_a_suspension_waits_for_a_holder_that_polls() {
    watchdog(|| {
        let (world, lock) = (World::new(), BackpatchLock::new(()));
        while_polling_holder(&lock, world.attach("holder", ()), || {
            let error = world.suspend_for_debugger(Duration::from_millis(50)).unwrap_err();
            let Error::Timeout { stragglers, .. } = error else { panic!("{error}") };
            assert_eq!(stragglers[0].name(), "holder");
        });
    });
}

#[test]
fn under_poll_first_a_suspended_holder_is_named_to_the_debugger_and_to_the_evaluation() {
    watchdog(|| {
        let (world, lock) = (World::new(), BackpatchLock::with_policy((), Policy::PollFirst));
        let (holder, evaluator) = (world.attach("holder", ()), world.attach("evaluator", ()));
        let (id, refusal) = (holder.id(), suspended(&holder));
        while_polling_holder(&lock, holder, || {
            let paused = world.suspend_for_debugger(AGES).unwrap();
            assert_eq!(lock.check_evaluation(), Err(LockError::Held(id.into())));
            assert_eq!(lock.lock_unless_holder_suspended(&world).err(), refusal);
            paused.release(evaluator.id()).unwrap();
            assert_eq!(lock.lock_unless_holder_suspended(&evaluator).err(), refusal);
        });
    });
}

#[test]
fn whoever_stopped_the_world_gets_an_error_that_names_a_parked_holder() {
    watchdog(|| {
        for policy in POLICIES {
            let (world, lock) = (World::new(), BackpatchLock::with_policy((), policy));
            let (holder, collector) = (world.attach("holder", ()), world.attach("collector", ()));
            let refusal = suspended(&holder);
            while_polling_holder(&lock, holder, || {
                let as_thread = || lock.lock_unless_holder_suspended(&collector).err();
                let as_outsider = || lock.lock_unless_holder_suspended(&world).err();
                assert_eq!(collector.request().stop(|_| as_thread()).unwrap(), refusal);
                assert_eq!(world.stop(|_| as_outsider()), refusal);
                let _token = world.stop_owned();
                assert_eq!(as_outsider(), refusal);
            });
        }
    });
}

/// The ways to stop the world.
#[derive(Clone, Copy)]
enum Stopper {
    Attached,
    Outsider,
    Token,
}

impl Stopper {
    const ALL: [Self; 3] = [Self::Attached, Self::Outsider, Self::Token];

    /// Runs `f` inside a collection, with the handle that this stopper passes to a lock.
    fn collect(self, world: &World<()>, f: impl FnOnce(&dyn RuntimeThread)) {
        let run = |all: &mut Stopped<'_, ()>, caller: &dyn RuntimeThread| {
            all.mark_collection();
            f(caller);
        };
        match self {
            Self::Attached => {
                let collector = world.attach("collector", ());
                collector.request().stop(|all| run(all, &collector)).unwrap();
            }
            Self::Outsider => world.stop(|all| run(all, world)),
            Self::Token => run(&mut world.stop_owned().stopped(), world),
        }
    }
}

/// Has a preemptive holder run `hold` once a stop has begun, and returns why the stopper was
/// refused the lock, if it was. The holder is thread 1.
fn refusal_in_stop(
    stopper: Stopper,
    hold: impl FnOnce(&Thread<()>, Ticket) + Send,
) -> Option<LockError> {
    let (world, lock) = (&World::new(), &BackpatchLock::new(()));
    let (holder, ticket) = (world.attach("holder", ()), world.ticket());
    let (stopped, mut refusal) = (&AtomicBool::new(false), None);
    thread::scope(|scope| {
        scope.spawn(move || {
            let _guard = lock.lock(&holder);
            wait_until(|| stopped.load(SeqCst));
            hold(&holder, ticket);
        });
        wait_until(|| lock.is_held_by_anyone());
        stopper.collect(world, |caller| {
            let outcome = lock.lock_unless_holder_suspended_for(caller, Duration::ZERO).err();
            stopped.store(true, SeqCst);
            assert_eq!(outcome, Some(LockError::Timeout(ThreadId::new(1))), "it still runs");
            refusal = lock.lock_unless_holder_suspended(caller).err();
        });
    });
    refusal
}

#[test]
fn a_stopper_is_told_of_a_holder_that_cannot_go_on_until_the_stop_ends() {
    watchdog(|| {
        let refusal = Some(LockError::HolderSuspended(ThreadId::new(1)));
        for stopper in Stopper::ALL {
            let awaits_collection =
                |t: &Thread<()>, ticket| t.request().wait_for_collection(ticket).unwrap();
            assert_eq!(refusal_in_stop(stopper, awaits_collection), refusal);
            assert_eq!(
                refusal_in_stop(stopper, |holder, _| holder.request().stop(|_| ()).unwrap()),
                refusal
            );
            assert_eq!(refusal_in_stop(stopper, |holder, _| holder.pulse()), refusal);
        }
    });
}

#[test]
fn a_stopper_waits_for_a_holder_that_runs_on_in_preemptive_mode() {
    watchdog(|| {
        for stopper in Stopper::ALL {
            assert_eq!(refusal_in_stop(stopper, |_, _| ()), None);
        }
    });
}

#[test]
fn a_holder_that_is_parked_by_another_threads_stop_is_waited_for() {
    watchdog(|| {
        let (world, lock) = (World::new(), BackpatchLock::new(()));
        let (holder, bystander) = (world.attach("holder", ()), world.attach("bystander", ()));
        let timed_out = Some(LockError::Timeout(holder.id().into()));
        let outcome = |caller: &dyn RuntimeThread| {
            lock.lock_unless_holder_suspended_for(caller, Duration::ZERO).err()
        };
        let mut outcomes = None;
        while_polling_holder(&lock, holder, || {
            let (seen, _bystander) = world.stop(|_| {
                let ask = || ([outcome(&bystander), outcome(&world)], bystander);
                thread::scope(|scope| scope.spawn(ask).join().unwrap())
            });
            outcomes = Some(seen);
        });
        assert_eq!(outcomes, Some([timed_out; 2]));
    });
}

#[test]
fn a_timeout_bounds_the_wait_for_a_holder_that_is_blocked_on_something_else() {
    watchdog(|| {
        let (world, lock) = (World::new(), &BackpatchLock::new(()));
        let (holder, (alive, ended)) = (world.attach("holder", ()), mpsc::channel::<()>());
        let timed_out = Some(LockError::Timeout(holder.id().into()));
        thread::scope(|scope| {
            scope.spawn(move || drop((lock.lock(&holder), ended.recv())));
            wait_until(|| lock.is_held_by_anyone());
            let (_token, _alive) = (world.stop_owned(), alive);
            let timeout = Duration::from_millis(5);
            assert_eq!(lock.lock_unless_holder_suspended_for(&world, timeout).err(), timed_out);
        });
    });
}

#[test]
fn a_thread_that_waits_for_the_lock_counts_as_stopped_and_as_suspended() {
    watchdog(|| {
        for policy in POLICIES {
            let (world, lock) = (World::new(), &BackpatchLock::with_policy((), policy));
            let waiter = world.attach("waiter", ());
            waiter.set_mode(Mode::Cooperative);
            let guard = lock.lock(&world);
            thread::scope(|scope| {
                scope.spawn(move || {
                    let _guard = lock.lock(&waiter);
                    assert_eq!(waiter.mode(), Mode::Cooperative);
                });
                assert_eq!(world.stop(|all| all.len()), 1);
                drop(world.suspend_for_debugger(AGES).unwrap());
                drop(guard);
            });
        }
    });
}

#[test]
fn a_suspension_waits_until_the_last_of_two_locks_is_released() {
    watchdog(|| {
        let (world, first, second) = (World::new(), BackpatchLock::new(()), BackpatchLock::new(()));
        let holder = world.attach("holder", ());
        let (one, two) = (first.lock(&holder), second.lock(&holder));
        drop(one);
        assert!(world.suspend_for_debugger(Duration::ZERO).is_err());
        drop(two);
        assert!(world.suspend_for_debugger(Duration::ZERO).is_ok());
    });
}

#[test]
fn a_holder_that_panics_defers_no_suspension() {
    watchdog(|| {
        let (world, lock) = (World::new(), BackpatchLock::new(()));
        let holder = world.attach("holder", ());
        let outcome = catch_unwind(AssertUnwindSafe(|| {
            let _guard = lock.lock(&holder);
            let _again = lock.lock(&holder);
        }));
        assert!(outcome.is_err() && !lock.is_held_by_anyone());
        assert!(world.suspend_for_debugger(Duration::ZERO).is_ok());
    });
}

/// Suspends busy threads again and again, each time to evaluate a first call, and counts refusals.
/// The threads poll, block and collect under the lock.
fn refusals_among_busy_threads(policy: Policy) -> usize {
    const ROUNDS: usize = 300;
    let slots = &[const { Slot::new(0usize) }; ROUNDS];
    let (world, lock) = (World::new(), &BackpatchLock::with_policy(SlotTable::new(0), policy));
    let (version, done) = (&AtomicUsize::new(0), &AtomicBool::new(false));
    let evaluator = world.attach("evaluator", ());

    thread::scope(|scope| {
        for mode in [Mode::Cooperative, Mode::Cooperative, Mode::Preemptive] {
            let busy = world.attach("busy", ());
            scope.spawn(move || {
                busy.set_mode(mode);
                while !done.load(SeqCst) {
                    let mut table = lock.lock(&busy);
                    let code = version.fetch_add(1, SeqCst) + 1;
                    match code % 8 {
                        0 => busy.request().stop(|_| ()).unwrap(),
                        1 => busy.blocking(thread::yield_now),
                        _ => busy.pulse(),
                    }
                    table.retarget('m', code);
                }
            });
        }

        let mut refusals = 0;
        for slot in slots {
            let before = version.load(SeqCst);
            wait_until(|| version.load(SeqCst) != before);
            let paused = world.suspend_for_debugger(AGES).unwrap();
            paused.release(evaluator.id()).unwrap();
            let _running = evaluator.cooperative();
            match lock
                .check_evaluation()
                .and_then(|()| lock.lock_unless_holder_suspended(&evaluator))
            {
                Ok(mut table) => {
                    table.register('m', slot);
                    assert_eq!(slot.load(), version.load(SeqCst));
                }
                Err(_) => refusals += 1,
            }
        }
        done.store(true, SeqCst);
        refusals
    })
}

#[test]
fn among_busy_threads_no_evaluation_hangs_and_by_default_none_is_refused() {
    watchdog(|| {
        assert_eq!(refusals_among_busy_threads(Policy::NoSuspend), 0);
        refusals_among_busy_threads(Policy::PollFirst);
    });
}
