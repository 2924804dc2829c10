//! `Mutex`, `RwLock`, `Condvar` and `OnceLock`, among threads that nothing stops.
//!
//! The values are loom's cells, so that it reports two accesses that a lock fails to order.
#![allow(clippy::arc_with_non_send_sync, reason = "loom checks the accesses to the cells")]

use std::cell::UnsafeCell;
use std::mem::ManuallyDrop;
use std::sync::Arc;
use std::time::Duration;

use backpatch_lock::Condvar;
use backpatch_lock::generic::{Mutex, OnceLock, Runtime, RwLock};
use backpatch_lock::lock_api::{RwLockUpgradableReadGuard as Upgradable, RwLockWriteGuard};
use loom::cell::Cell;
use loom::thread::yield_now;

use crate::{explore, spawn_with};

const WHILE: Duration = Duration::from_secs(1);

/// A runtime that never parks a thread, and says so.
struct Exact;
/// One that has only the required methods, so that a waiter steps aside whenever it wakes.
struct Plain;

impl Runtime for Exact {
    fn wait_preemptively(wait: &mut dyn FnMut()) {
        wait();
    }

    fn before_parking(_hook: &dyn Fn(), f: &mut dyn FnMut()) {
        f();
    }

    fn may_keep_others_parked() -> bool {
        false
    }
}

impl Runtime for Plain {
    fn wait_preemptively(wait: &mut dyn FnMut()) {
        wait();
    }

    fn may_keep_others_parked() -> bool {
        false
    }
}

pub(crate) type Count = Cell<u32>;

pub(crate) fn add(count: &Count) {
    count.set(count.get() + 1);
}

// Each of these uses its lock once, which makes loom's atomic before any other thread starts.

pub(crate) fn mutex<R: Runtime>() -> Mutex<R, Count> {
    let mutex = Mutex::new(Cell::new(0));
    assert!(!mutex.is_locked());
    mutex
}

pub(crate) fn rwlock<R: Runtime>() -> RwLock<R, Count> {
    let lock = RwLock::new(Cell::new(0));
    assert!(!lock.is_locked());
    lock
}

pub(crate) fn cell<R: Runtime>() -> OnceLock<R, Count> {
    let cell = OnceLock::new();
    assert!(cell.get_or_try_init(|| Err(())).is_err());
    cell
}

/// Whether the lock sends its acquires and releases to the queue.
pub(crate) fn is_queued<R: Runtime>(lock: &RwLock<R, Count>) -> bool {
    // SAFETY: the raw lock is only formatted.
    format!("{:?}", unsafe { lock.raw() }).contains("is_queued: true")
}

#[test]
fn a_mutex_lets_in_three_threads_one_at_a_time() {
    fn model<R: Runtime + 'static>() {
        let lock = Arc::new(mutex::<R>());
        let others = [(); 2].map(|()| spawn_with(&lock, |lock| add(&lock.lock())));
        add(&lock.lock());
        others.into_iter().for_each(|other| other.join().unwrap());
        assert_eq!(lock.lock().get(), 3);
    }
    explore(3, model::<Exact>);
    explore(2, model::<Plain>);
}

/// The last user drops the lock, as the last owner of an object that has one inside would.
#[test]
fn an_unlock_leaves_alone_a_lock_that_another_thread_has_since_freed() {
    explore(3, || {
        let place = Arc::new(UnsafeCell::new(ManuallyDrop::new(mutex::<Exact>())));
        // SAFETY: the lock is dropped only once the other thread has given it up for good.
        let lock = unsafe { &**place.get() };
        std::mem::forget(lock.lock());
        // SAFETY: the same, and the lock was taken for that thread.
        let other = spawn_with(&place, |place| unsafe { (**place.get()).force_unlock() });
        // One that runs out of time takes a free lock without having been woken.
        if lock.try_lock_for(WHILE).is_none() {
            return other.join().unwrap();
        }
        // SAFETY: it is not used again.
        unsafe { ManuallyDrop::drop(&mut *place.get()) };
        other.join().unwrap();
    });
}

#[test]
fn a_writer_excludes_two_readers_and_all_get_in() {
    let seen = explore(2, || {
        let lock = Arc::new(rwlock::<Exact>());
        let readers = [(); 2].map(|()| spawn_with(&lock, |lock| lock.read().get()));
        add(&lock.write());
        readers.map(|reader| reader.join().unwrap())
    });
    assert_eq!(seen, [[0, 0], [0, 1], [1, 0], [1, 1]]);
}

#[test]
fn no_writer_comes_between_an_upgradable_read_its_upgrade_and_its_downgrade() {
    explore(2, || {
        let lock = Arc::new(rwlock::<Exact>());
        let writer = spawn_with(&lock, |lock| add(&lock.write()));
        let reader = spawn_with(&lock, |lock| _ = lock.read().get());
        let guard = lock.upgradable_read();
        let before = guard.get();
        let guard = Upgradable::upgrade(guard);
        add(&guard);
        assert_eq!(RwLockWriteGuard::downgrade(guard).get(), before + 1);
        writer.join().unwrap();
        reader.join().unwrap();
    });
}

#[test]
fn a_downgrade_wakes_a_sleeping_reader() {
    explore(4, || {
        let lock = Arc::new(rwlock::<Exact>());
        let guard = lock.write();
        let reader = spawn_with(&lock, |lock| lock.read().get());
        add(&guard);
        let _guard = RwLockWriteGuard::downgrade(guard);
        assert_eq!(reader.join().unwrap(), 1);
    });
}

#[test]
fn a_recursive_read_goes_past_a_writer_that_waits_for_the_first() {
    let passed = explore(4, || {
        let lock = Arc::new(rwlock::<Exact>());
        let first = lock.read();
        let writer = spawn_with(&lock, |lock| add(&lock.write()));
        let passed = is_queued(&lock);
        assert_eq!(lock.read_recursive().get(), 0);
        drop(first);
        writer.join().unwrap();
        passed
    });
    assert_eq!(passed, [false, true]);
}

#[test]
fn a_timed_waiter_joins_the_queue_and_leaves_no_mark_when_it_gives_up() {
    let was_queued = explore(4, || {
        let lock = Arc::new(rwlock::<Exact>());
        let _reader = lock.read();
        let hasty = spawn_with(&lock, |lock| lock.try_write_for(WHILE).is_none());
        let was_queued = is_queued(&lock);
        assert!(hasty.join().unwrap() && !is_queued(&lock));
        was_queued
    });
    assert_eq!(was_queued, [false, true]);
}

#[test]
fn a_timed_waiter_takes_no_wake_up_with_it() {
    let got_in = explore(2, || {
        let lock = Arc::new(mutex::<Exact>());
        let guard = lock.lock();
        let hasty = spawn_with(&lock, |lock| lock.try_lock_for(WHILE).map(|it| add(&it)).is_some());
        let patient = spawn_with(&lock, |lock| add(&lock.lock()));
        yield_now();
        drop(guard);
        patient.join().unwrap();
        let got_in = hasty.join().unwrap();
        assert_eq!(lock.lock().get(), 1 + u32::from(got_in));
        got_in
    });
    assert_eq!(got_in, [false, true]);
}

#[test]
fn a_writer_that_gives_up_lets_in_the_reader_behind_it() {
    explore(2, || {
        let lock = Arc::new(rwlock::<Exact>());
        let _first = lock.read();
        let writer = spawn_with(&lock, |lock| assert!(lock.try_write_for(WHILE).is_none()));
        let second = spawn_with(&lock, |lock| drop(lock.read()));
        writer.join().unwrap();
        second.join().unwrap();
    });
}

#[test]
fn no_notification_is_lost() {
    fn model<R: Runtime + 'static>() {
        let shared = Arc::new((mutex::<R>(), Condvar::new()));
        let listeners = [(); 2].map(|()| {
            spawn_with(&shared, |(work, posted)| {
                let mut work = work.lock();
                posted.wait_while(&mut work, |count| count.get() == 0);
                work.set(work.get() - 1);
            })
        });
        for _ in 0..2 {
            add(&shared.0.lock());
            shared.1.notify_one();
        }
        listeners.into_iter().for_each(|listener| listener.join().unwrap());
    }
    explore(2, model::<Exact>);
    explore(1, model::<Plain>);
}

#[test]
fn a_condition_wait_that_times_out_takes_no_notification_with_it() {
    let timed_out = explore(2, || {
        let shared = Arc::new((mutex::<Exact>(), Condvar::new()));
        let hasty = spawn_with(&shared, |(flag, raised)| {
            let timed_out = raised.wait_for(&mut flag.lock(), WHILE).timed_out();
            if !timed_out {
                raised.notify_one();
            }
            timed_out
        });
        let patient = spawn_with(&shared, |(flag, raised)| {
            raised.wait_while(&mut flag.lock(), |flag| flag.get() == 0);
        });
        yield_now();
        add(&shared.0.lock());
        shared.1.notify_one();
        patient.join().unwrap();
        hasty.join().unwrap()
    });
    assert_eq!(timed_out, [false, true]);
}

#[test]
fn one_initializer_runs_and_a_thread_that_only_waits_is_woken() {
    let winners = explore(2, || {
        let shared = Arc::new((cell::<Exact>(), Cell::new(0)));
        let init = |(cell, runs): &(OnceLock<Exact, Count>, Count), value| {
            cell.get_or_init(|| {
                add(runs);
                Cell::new(value)
            });
        };
        let waiter = spawn_with(&shared, |(cell, _)| _ = cell.wait());
        let rival = spawn_with(&shared, move |shared| init(shared, 2));
        // Loom cannot see `get`, which is the standard library's, so it must be told to switch.
        _ = shared.0.get_or_try_init(|| {
            yield_now();
            Err(())
        });
        init(&shared, 1);
        waiter.join().unwrap();
        rival.join().unwrap();
        assert_eq!(shared.1.get(), 1);
        shared.0.get().unwrap().get()
    });
    assert_eq!(winners, [1, 2]);
}
