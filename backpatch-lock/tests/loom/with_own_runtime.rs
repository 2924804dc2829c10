//! The lock with the example's home-made suspension scheme.

use std::sync::Arc;

use backpatch_lock::{BackpatchLock, LockError, Policy, RuntimeThread, Unattached};

use crate::runtime::Runtime;
use crate::{explore, spawn_with};

#[test]
fn only_poll_first_lets_a_holder_be_suspended() {
    for (policy, expected) in
        [(Policy::NoSuspend, &[false][..]), (Policy::PollFirst, &[false, true])]
    {
        let stranded = explore(3, move || {
            let runtime = crate::Arc::new(Runtime::default());
            let (tiering, evaluator) = (Runtime::attach(&runtime), Runtime::attach(&runtime));
            let refusal = LockError::HolderSuspended(tiering.id());
            let lock = Arc::new(BackpatchLock::with_policy((), policy));
            let tiering = spawn_with(&lock, move |lock| {
                let _guard = lock.lock(&tiering);
                tiering.pulse_if_debugger_pending();
            });

            runtime.suspend_all_but(&evaluator);
            let stranded = lock.is_held_by_anyone();
            let outcome = lock.lock_unless_holder_suspended(&evaluator).err();
            assert_eq!(outcome, stranded.then_some(refusal));
            runtime.resume();
            tiering.join().unwrap();
            stranded
        });
        assert_eq!(stranded, expected);
    }
}

#[test]
fn a_woken_waiter_that_is_then_suspended_strands_no_other_waiter() {
    for policy in [Policy::NoSuspend, Policy::PollFirst] {
        explore(2, move || {
            let runtime = crate::Arc::new(Runtime::default());
            let (waiter, evaluator) = (Runtime::attach(&runtime), Runtime::attach(&runtime));
            let lock = Arc::new(BackpatchLock::with_policy(0, policy));
            let guard = lock.lock(&Unattached);
            let suspended = spawn_with(&lock, move |lock| *lock.lock(&waiter) += 1);
            let outsider = spawn_with(&lock, |lock| *lock.lock(&Unattached) += 1);

            runtime.suspend_all_but(&evaluator);
            drop(guard);
            outsider.join().unwrap();
            assert_eq!(*lock.try_lock(&evaluator).unwrap(), 1);
            runtime.resume();
            suspended.join().unwrap();
        });
    }
}
