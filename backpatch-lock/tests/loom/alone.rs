//! The lock and the slots, with no runtime.

// Not loom's `Arc`, whose drop would order threads that the lock had failed to order.
use std::sync::Arc;
use std::time::Duration;

use backpatch_lock::{BackpatchLock, CallSlot, LockError, Slot, SlotTable, Unattached};
use loom::cell::Cell;

use crate::{explore, spawn_with};

#[test]
fn three_threads_exclude_each_other_and_no_wake_up_is_lost() {
    explore(2, || {
        let lock = Arc::new(BackpatchLock::new(0));
        let others = [(); 2].map(|()| spawn_with(&lock, |lock| *lock.lock(&Unattached) += 1));
        *lock.lock(&Unattached) += 1;
        others.into_iter().for_each(|other| other.join().unwrap());
        assert_eq!(*lock.lock(&Unattached), 3);
    });
}

#[test]
fn a_waiter_is_woken_when_the_holder_unlocks_and_locks_again() {
    explore(4, || {
        let lock = Arc::new(BackpatchLock::new(0));
        let other = spawn_with(&lock, |lock| *lock.lock(&Unattached) += 1);
        *lock.lock(&Unattached) += 1;
        *lock.lock(&Unattached) += 1;
        other.join().unwrap();
        assert_eq!(*lock.lock(&Unattached), 3);
    });
}

#[test]
fn a_waiter_that_times_out_does_not_strand_a_sleeper() {
    let timed_out = explore(2, || {
        let lock = Arc::new(BackpatchLock::new(0));
        let mut guard = lock.lock(&Unattached);
        let patient = spawn_with(&lock, |lock| *lock.lock(&Unattached) += 1);
        let hasty = spawn_with(&lock, |lock| {
            lock.try_lock_for(&Unattached, Duration::from_secs(1)).map(|mut count| *count += 1)
        });
        loom::thread::yield_now();
        *guard += 1;
        drop(guard);
        patient.join().unwrap();
        let timed_out = matches!(hasty.join().unwrap(), Err(LockError::Timeout(_)));
        assert_eq!(*lock.lock(&Unattached), if timed_out { 2 } else { 3 });
        timed_out
    });
    assert_eq!(timed_out, [false, true]);
}

#[test]
fn a_slot_registered_while_its_method_is_retargeted_ends_with_the_newest_target() {
    let first_seen = explore(4, || {
        let slot = Arc::new(Slot::new(0usize));
        let lock = Arc::new(BackpatchLock::new(SlotTable::new(0usize)));
        let tiering = spawn_with(&lock, |lock| {
            lock.lock(&Unattached).retarget('m', 1);
            lock.lock(&Unattached).retarget('m', 2);
        });
        let first_seen = lock.lock(&Unattached).register('m', slot.clone());
        tiering.join().unwrap();
        assert_eq!(slot.load(), 2);
        first_seen
    });
    assert_eq!(first_seen, [0, 1, 2]);
}

#[test]
fn a_caller_that_loads_a_new_target_sees_the_code_behind_it() {
    let called = explore(4, || {
        #[expect(clippy::arc_with_non_send_sync, reason = "loom checks the accesses to the cell")]
        let shared = Arc::new((Slot::new(0usize), Cell::new("unwritten")));
        let compiler = spawn_with(&shared, |(slot, code)| {
            code.set("compiled");
            slot.patch(1);
        });
        let (slot, code) = &*shared;
        let called = if slot.load() == 1 { code.get() } else { "stub" };
        compiler.join().unwrap();
        called
    });
    assert_eq!(called, ["compiled", "stub"]);
}
