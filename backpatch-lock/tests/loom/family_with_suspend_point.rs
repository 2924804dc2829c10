//! `Mutex`, `RwLock`, `Condvar` and `OnceLock` against a stop, a debugger suspension and a hold.
#![allow(clippy::arc_with_non_send_sync, reason = "loom checks the accesses to the cells")]

use std::sync::Arc;
use std::time::Duration;

use backpatch_lock::generic::{Mutex, RwLock};
use backpatch_lock::{Condvar, CurrentThread};
use loom::cell::Cell;
use loom::thread::{JoinHandle, yield_now};
use suspend_point::{Mode, Thread, ThreadId, World};

use crate::family::{Count, add, cell, is_queued, mutex, rwlock};
use crate::{explore, spawn_with};

#[derive(Clone, Copy)]
enum Pause {
    Stop,
    Suspension,
    Hold,
}

const PAUSES: [Pause; 3] = [Pause::Stop, Pause::Suspension, Pause::Hold];

impl Pause {
    /// Runs `f` while `target` can run no managed code.
    fn of<O>(self, world: &World<()>, target: ThreadId, f: impl FnOnce() -> O) -> O {
        match self {
            Self::Stop => world.stop(|_| f()),
            Self::Suspension => (world.suspend_for_debugger(Duration::MAX).unwrap(), f()).1,
            Self::Hold => (world.request().hold(target).unwrap(), f()).1,
        }
    }
}

/// Runs `body` on a new thread, which is cooperative and current, and stays attached until joined.
fn spawn_mutator<T: 'static>(
    world: &World<()>,
    shared: &Arc<T>,
    body: impl FnOnce(&T, &Thread<()>) + 'static,
) -> (ThreadId, JoinHandle<Thread<()>>) {
    let thread = world.attach("mutator", ());
    thread.set_mode(Mode::Cooperative);
    let id = thread.id();
    let run = move |shared: &T| {
        thread.enter(|| body(shared, &thread));
        thread.set_mode(Mode::Preemptive);
        thread
    };
    (id, spawn_with(shared, run))
}

/// One way to wait for a lock.
trait Acquire: 'static {
    type Lock;
    fn new() -> Self::Lock;
    /// Takes the lock exclusively, if it is free.
    fn try_take(lock: &Self::Lock) -> Option<impl Sized>;
    fn wait_for(lock: &Self::Lock);
}

macro_rules! acquire {
    ($name:ident: $lock:ident, $new:ident, $try_take:ident, $wait_for:expr) => {
        struct $name;
        impl Acquire for $name {
            type Lock = $lock<CurrentThread, Count>;
            fn new() -> Self::Lock {
                $new()
            }
            fn try_take(lock: &Self::Lock) -> Option<impl Sized> {
                lock.$try_take().inspect(|count| add(count))
            }
            fn wait_for(lock: &Self::Lock) {
                let wait_for: fn(&Self::Lock) = $wait_for;
                wait_for(lock);
            }
        }
    };
}

acquire!(Lock: Mutex, mutex, try_lock, |lock| add(&lock.lock()));
acquire!(Read: RwLock, rwlock, try_write, |lock| _ = lock.read().get());
acquire!(UpgradableRead: RwLock, rwlock, try_write, |lock| _ = lock.upgradable_read().get());
acquire!(Write: RwLock, rwlock, try_write, |lock| add(&lock.write()));
acquire!(TimedLock: Mutex, mutex, try_lock, |lock| {
    lock.try_lock_for(Duration::from_secs(1)).inspect(|count| add(count));
});

/// The pause begins though the waiter cannot get in, and finds the lock free whenever it is unlocked.
fn is_never_parked_holding<A: Acquire>() {
    for (pause, unlocks_first) in PAUSES.into_iter().flat_map(|it| [(it, false), (it, true)]) {
        explore(2, move || {
            let (world, lock) = (World::new(), Arc::new(A::new()));
            let mut guard = A::try_take(&lock);
            let (id, waiter) = spawn_mutator(&world, &lock, |lock, _| A::wait_for(lock));
            drop(guard.take_if(|_| unlocks_first));
            pause.of(&world, id, || {
                drop(guard);
                yield_now();
                assert!(A::try_take(&lock).is_some(), "a parked thread has the lock");
            });
            waiter.join().unwrap();
        });
    }
}

#[test]
fn a_waiter_for_a_mutex_counts_as_stopped_and_is_never_parked_holding_it() {
    is_never_parked_holding::<Lock>();
}

#[test]
fn a_timed_waiter_counts_as_stopped_and_is_never_parked_holding_the_lock() {
    is_never_parked_holding::<TimedLock>();
}

#[test]
fn a_reader_counts_as_stopped_and_is_never_parked_holding_the_lock() {
    is_never_parked_holding::<Read>();
    is_never_parked_holding::<UpgradableRead>();
}

#[test]
fn a_writer_counts_as_stopped_and_is_never_parked_holding_the_lock() {
    is_never_parked_holding::<Write>();
}

/// The second waiter is of no world, and gets in while the first is parked.
fn passes_its_wake_up_on<First: Acquire, Second: Acquire<Lock = First::Lock>>() {
    for pause in PAUSES {
        explore(1, move || {
            let (world, lock) = (World::new(), Arc::new(First::new()));
            let guard = First::try_take(&lock);
            let (id, first) = spawn_mutator(&world, &lock, |lock, _| First::wait_for(lock));
            let second = spawn_with(&lock, Second::wait_for);
            pause.of(&world, id, || {
                yield_now();
                drop(guard);
                second.join().unwrap();
            });
            first.join().unwrap();
        });
    }
}

#[test]
fn a_waiter_for_a_mutex_that_is_parked_as_it_wakes_passes_its_wake_up_on() {
    passes_its_wake_up_on::<Lock, Lock>();
}

#[test]
fn a_reader_that_is_parked_as_it_wakes_passes_its_wake_up_on_to_a_writer() {
    passes_its_wake_up_on::<Read, Write>();
}

#[test]
fn a_writer_that_is_parked_as_it_wakes_passes_its_wake_up_on_to_a_reader() {
    passes_its_wake_up_on::<Write, Read>();
}

type Flag = (Mutex<CurrentThread, Count>, Condvar);

fn await_flag((flag, raised): &Flag) {
    raised.wait_while(&mut flag.lock(), |flag| flag.get() == 0);
}

fn raise_flag((flag, raised): &Flag) {
    add(&flag.lock());
    raised.notify_one();
}

#[test]
fn a_conditions_waiter_counts_as_stopped_and_is_never_parked_holding_the_mutex() {
    for (pause, notifies_first) in PAUSES.into_iter().flat_map(|it| [(it, false), (it, true)]) {
        explore(2, move || {
            let (world, flag) = (World::new(), Arc::new((mutex(), Condvar::new())));
            let (id, waiter) = spawn_mutator(&world, &flag, |flag, _| await_flag(flag));
            if notifies_first {
                raise_flag(&flag);
            }
            pause.of(&world, id, || {
                if !notifies_first {
                    raise_flag(&flag);
                }
                yield_now();
                assert!(flag.0.try_lock().is_some(), "a parked thread has the mutex");
            });
            waiter.join().unwrap();
        });
    }
}

#[test]
fn a_conditions_waiter_that_is_parked_as_it_wakes_passes_its_notification_on() {
    for pause in PAUSES {
        explore(2, move || {
            let (world, flag) = (World::new(), Arc::new((mutex(), Condvar::new())));
            let (id, first) = spawn_mutator(&world, &flag, |flag, _| await_flag(flag));
            let second = spawn_with(&flag, await_flag);
            pause.of(&world, id, || {
                raise_flag(&flag);
                second.join().unwrap();
            });
            flag.1.notify_all();
            first.join().unwrap();
        });
    }
}

#[test]
fn an_initializer_can_pause_a_thread_that_waits_for_its_cell() {
    for (pause, only_waits) in PAUSES.into_iter().flat_map(|it| [(it, false), (it, true)]) {
        explore(3, move || {
            let (world, cell) = (World::new(), Arc::new(cell::<CurrentThread>()));
            let mut waiter = None;
            cell.get_or_init(|| {
                let (id, handle) = spawn_mutator(&world, &cell, move |cell, _| match only_waits {
                    true => _ = cell.wait(),
                    false => _ = cell.get_or_init(|| unreachable!("a second initializer ran")),
                });
                waiter = Some(handle);
                pause.of(&world, id, || Cell::new(1))
            });
            waiter.unwrap().join().unwrap();
        });
    }
}

#[test]
fn a_collector_can_fill_a_cell_that_a_parked_thread_was_waiting_for() {
    for pause in PAUSES {
        let values = explore(3, move || {
            let (world, cell) = (World::new(), Arc::new(cell::<CurrentThread>()));
            let mut waiter = None;
            let failed = cell.get_or_try_init(|| {
                let init = |cell: &backpatch_lock::OnceLock<Count>, _: &_| {
                    cell.get_or_init(|| Cell::new(1));
                };
                waiter = Some(spawn_mutator(&world, &cell, init));
                Err(())
            });
            assert!(failed.is_err());
            let (id, waiter) = waiter.unwrap();
            let value = pause.of(&world, id, || cell.get_or_init(|| Cell::new(2)).get());
            waiter.join().unwrap();
            value
        });
        assert_eq!(values, [1, 2]);
    }
}

#[test]
fn a_collector_reads_past_a_writer_that_sleeps_behind_a_parked_reader() {
    for pause in PAUSES {
        let passed = explore(1, move || {
            let (world, lock) = (World::new(), Arc::new(rwlock::<CurrentThread>()));
            std::mem::forget(lock.read());
            let (id, reader) = spawn_mutator(&world, &lock, |lock, me| {
                me.pulse();
                // SAFETY: the read was taken for this thread.
                unsafe { lock.force_unlock_read() };
            });
            let writer = spawn_with(&lock, |lock| add(&lock.write()));
            let passed = pause.of(&world, id, || {
                let is_behind_reader = is_queued(&lock) && !lock.is_locked_exclusive();
                lock.read().get() == 0 && is_behind_reader
            });
            reader.join().unwrap();
            writer.join().unwrap();
            passed
        });
        assert_eq!(passed, [false, true]);
    }
}

#[test]
fn a_helper_reads_past_a_writer_that_sleeps_behind_a_reader_that_is_not_parked() {
    for pause in PAUSES {
        explore(1, move || {
            let (world, lock) = (World::new(), Arc::new(rwlock::<CurrentThread>()));
            let (reader, guard) = (world.attach("reader", ()), lock.read());
            let writer = spawn_with(&lock, |lock| add(&lock.write()));
            yield_now();
            let help = || spawn_with(&lock, |lock| lock.read().get()).join().unwrap();
            assert_eq!(pause.of(&world, reader.id(), help), 0);
            drop(guard);
            writer.join().unwrap();
        });
    }
}

#[test]
fn a_waiter_that_may_pass_no_safepoint_gets_the_lock_though_a_stop_begins() {
    explore(2, || {
        let (world, lock) = (World::new(), Arc::new(mutex::<CurrentThread>()));
        let (_, holder) = spawn_mutator(&world, &lock, |lock, _| add(&lock.lock()));
        let (_, waiter) =
            spawn_mutator(&world, &lock, |lock, me| me.with_state(|()| add(&lock.lock())));
        world.stop(|_| assert!(!lock.is_locked()));
        let _handles = [holder, waiter].map(|thread| thread.join().unwrap());
        assert_eq!(lock.lock().get(), 2);
    });
}

#[test]
fn an_interrupt_ends_a_condition_wait() {
    explore(3, || {
        let (world, shared) = (World::new(), Arc::new((mutex::<CurrentThread>(), Condvar::new())));
        let (id, waiter) = spawn_mutator(&world, &shared, |(mutex, condvar), me| {
            let mut guard = mutex.lock();
            while me.take_interrupts(1) == 0 {
                condvar.wait(&mut guard);
            }
        });
        world.thread(id).unwrap().interrupt(1);
        waiter.join().unwrap();
    });
}
