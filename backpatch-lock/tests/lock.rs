//! The lock on real threads, against a runtime that records what it is asked.
#![cfg(not(loom))]

mod common;

use std::cell::Cell;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::rc::Rc;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::thread;
use std::time::{Duration, Instant};

use backpatch_lock::{
    BackpatchLock, Guard, LockError, Policy, RuntimeThread, ThreadId, Unattached,
};
use common::{AGES, POLICIES, wait_until, watchdog};
use static_assertions::{assert_impl_all, assert_not_impl_any};

assert_impl_all!(BackpatchLock<Cell<u8>>: Send, Sync);
assert_not_impl_any!(BackpatchLock<Rc<u8>>: Send, Sync);
assert_impl_all!(Guard<'static, u8, Unattached>: Sync);
assert_not_impl_any!(Guard<'static, u8, Unattached>: Send);
assert_not_impl_any!(Guard<'static, Cell<u8>, Unattached>: Sync);
assert_impl_all!(LockError: std::error::Error, Send, Sync);

#[derive(Clone, Copy, Debug, PartialEq)]
enum Call {
    Poll,
    Enter,
    Leave,
    Wait,
}
use Call::{Enter, Leave, Poll, Wait};

struct Recorder {
    id: ThreadId,
    calls: Mutex<Vec<Call>>,
    holder_is_suspended: AtomicBool,
    panics_in: Option<Call>,
}

impl Recorder {
    fn new(number: u64) -> Self {
        Self {
            id: ThreadId::new(number),
            calls: Mutex::default(),
            holder_is_suspended: false.into(),
            panics_in: None,
        }
    }

    fn record(&self, call: Call) {
        self.calls.lock().unwrap().push(call);
        assert_ne!(self.panics_in, Some(call), "the runtime failed");
    }

    fn calls(&self) -> Vec<Call> {
        self.calls.lock().unwrap().clone()
    }

    fn await_first_wait(&self) {
        wait_until(|| self.calls().contains(&Wait));
    }
}

impl RuntimeThread for Recorder {
    fn id(&self) -> ThreadId {
        self.id
    }

    fn wait_preemptively(&self, wait: &mut dyn FnMut()) {
        self.record(Wait);
        wait();
    }

    fn pulse_if_debugger_pending(&self) {
        self.record(Poll);
    }

    fn enter_no_suspend(&self) {
        self.record(Enter);
    }

    fn leave_no_suspend(&self) {
        self.record(Leave);
    }

    fn is_holder_suspended(&self, _holder: ThreadId) -> bool {
        self.holder_is_suspended.load(SeqCst)
    }
}

/// Runs `f` on another OS thread, where it does not count as the holder.
fn elsewhere<O: Send>(f: impl FnOnce() -> O + Send) -> O {
    thread::scope(|scope| scope.spawn(f).join().unwrap())
}

#[test]
fn no_update_is_lost_among_many_threads_and_every_kind_of_acquire() {
    watchdog(|| {
        static COUNT: BackpatchLock<u32> = BackpatchLock::new(0);
        let increment = |round: u32| {
            let mut count = match round % 4 {
                0 => COUNT.lock(&Unattached),
                1 => COUNT.try_lock(&Unattached).unwrap_or_else(|_| COUNT.lock(&Unattached)),
                2 => COUNT.try_lock_for(&Unattached, AGES).unwrap(),
                _ => COUNT.lock_unless_holder_suspended(&Unattached).unwrap(),
            };
            let before = *count;
            if round % 101 == 0 {
                thread::yield_now();
            }
            *count = before + 1;
        };
        thread::scope(|scope| {
            for _ in 0..8 {
                scope.spawn(|| (0..5000).for_each(increment));
            }
        });
        assert_eq!(*COUNT.lock(&Unattached), 8 * 5000);
    });
}

#[test]
fn the_holder_is_named_only_while_it_holds_the_lock() {
    let (lock, thread) = (BackpatchLock::new(()), Recorder::new(0));
    let guard = lock.lock(&thread);
    assert_eq!((lock.is_held_by_anyone(), lock.holder()), (true, Some(thread.id)));
    drop(guard);
    assert_eq!((lock.is_held_by_anyone(), lock.holder()), (false, None));
}

#[test]
fn the_default_policy_holds_the_lock_inside_a_region() {
    let (lock, thread) = (BackpatchLock::new(()), Recorder::new(1));
    let guard = lock.lock(&thread);
    assert_eq!(thread.calls(), [Enter]);
    drop(guard);
    assert_eq!(thread.calls(), [Enter, Leave]);
}

#[test]
fn a_waiter_waits_preemptively_and_outside_any_region() {
    watchdog(|| {
        for (policy, expected) in [
            (Policy::NoSuspend, &[Enter, Leave, Wait, Enter, Leave][..]),
            (Policy::PollFirst, &[Poll, Wait, Poll]),
        ] {
            let (lock, waiter) = (BackpatchLock::with_policy((), policy), Recorder::new(1));
            let guard = lock.lock(&Unattached);
            thread::scope(|scope| {
                scope.spawn(|| drop(lock.lock(&waiter)));
                waiter.await_first_wait();
                drop(guard);
            });
            assert_eq!(waiter.calls(), expected);
        }
    });
}

#[test]
fn only_poll_first_refuses_an_evaluation_and_only_while_the_lock_is_held() {
    let holder = Recorder::new(3);
    for (policy, verdict) in
        [(Policy::NoSuspend, Ok(())), (Policy::PollFirst, Err(LockError::Held(holder.id)))]
    {
        let lock = BackpatchLock::with_policy((), policy);
        assert_eq!(lock.check_evaluation(), Ok(()));
        let _guard = lock.lock(&holder);
        assert_eq!(lock.check_evaluation(), verdict);
    }
}

#[test]
fn try_lock_names_the_holder_without_waiting_and_leaves_its_region() {
    let (lock, holder, other) = (BackpatchLock::new(()), Recorder::new(1), Recorder::new(2));
    let _guard = lock.try_lock(&holder).unwrap();
    assert_eq!(lock.try_lock(&other).err(), Some(LockError::Held(holder.id)));
    assert_eq!(other.calls(), [Enter, Leave]);
}

#[test]
fn a_timed_acquire_gives_up_no_sooner_than_asked_and_the_lock_still_works() {
    watchdog(|| {
        let (lock, holder, other) = (BackpatchLock::new(()), Recorder::new(1), Recorder::new(2));
        let (timeout, timed_out) = (Duration::from_millis(20), LockError::Timeout(holder.id));
        let guard = lock.lock(&holder);

        let start = Instant::now();
        assert_eq!(elsewhere(|| lock.try_lock_for(&other, timeout).err()), Some(timed_out));
        assert!(start.elapsed() >= timeout);

        assert_eq!(lock.holder(), Some(holder.id));
        drop(guard);
        assert!(lock.try_lock_for(&other, Duration::ZERO).is_ok(), "a free lock needs no time");
    });
}

#[test]
fn a_timed_acquire_is_woken_by_unlock_even_if_its_timeout_overflows_the_clock() {
    watchdog(|| {
        for timeout in [AGES * 2, Duration::MAX] {
            let (lock, waiter) = (BackpatchLock::new(0), Recorder::new(1));
            let mut guard = lock.lock(&Unattached);
            thread::scope(|scope| {
                scope.spawn(|| assert_eq!(*lock.try_lock_for(&waiter, timeout).unwrap(), 1));
                waiter.await_first_wait();
                *guard = 1;
                drop(guard);
            });
        }
    });
}

#[test]
fn an_evaluation_waits_for_a_running_holder() {
    watchdog(|| {
        let (lock, evaluator) = (BackpatchLock::new(0), Recorder::new(1));
        let mut guard = lock.lock(&Unattached);
        thread::scope(|scope| {
            scope.spawn(|| assert_eq!(*lock.lock_unless_holder_suspended(&evaluator).unwrap(), 1));
            wait_until(|| evaluator.calls().iter().filter(|&&call| call == Wait).count() >= 3);
            *guard = 1;
            drop(guard);
        });
    });
}

#[test]
fn an_evaluation_names_a_holder_that_is_suspended_after_the_wait_began() {
    watchdog(|| {
        let (lock, holder, evaluator) =
            (BackpatchLock::new(()), Recorder::new(1), Recorder::new(2));
        let _guard = lock.lock(&holder);
        thread::scope(|scope| {
            let outcome = scope.spawn(|| lock.lock_unless_holder_suspended(&evaluator).err());
            evaluator.await_first_wait();
            evaluator.holder_is_suspended.store(true, SeqCst);
            assert_eq!(outcome.join().unwrap(), Some(LockError::HolderSuspended(holder.id)));
        });
    });
}

#[test]
fn a_timed_evaluation_tells_a_slow_holder_from_a_suspended_one() {
    watchdog(|| {
        let (lock, holder, other) = (BackpatchLock::new(()), Recorder::new(1), Recorder::new(2));
        let _guard = lock.lock(&holder);
        let outcome =
            |timeout| elsewhere(|| lock.lock_unless_holder_suspended_for(&other, timeout).err());
        assert_eq!(outcome(Duration::from_millis(5)), Some(LockError::Timeout(holder.id)));
        other.holder_is_suspended.store(true, SeqCst);
        assert_eq!(outcome(AGES * 2), Some(LockError::HolderSuspended(holder.id)));
    });
}

#[test]
fn locking_twice_is_reported_by_every_acquire() {
    watchdog(|| {
        for policy in POLICIES {
            let (lock, thread) = (BackpatchLock::with_policy((), policy), Recorder::new(4));
            let _guard = lock.lock(&thread);
            let reentrant = Some(LockError::Reentrant(thread.id));
            assert_eq!(lock.try_lock(&thread).err(), reentrant);
            assert_eq!(lock.try_lock_for(&thread, AGES).err(), reentrant);
            assert_eq!(lock.lock_unless_holder_suspended(&thread).err(), reentrant);

            let panic = catch_unwind(AssertUnwindSafe(|| drop(lock.lock(&thread)))).unwrap_err();
            assert_eq!(
                panic.downcast_ref::<String>().unwrap(),
                "thread 4 tried to take a backpatch lock that it already holds: drop the first guard, or pass it down"
            );
            assert_eq!(lock.holder(), Some(thread.id));
        }
    });
}

#[test]
fn a_panic_releases_the_lock_and_its_region_without_poison() {
    let (lock, thread) = (BackpatchLock::new(0), Recorder::new(1));
    let outcome = catch_unwind(AssertUnwindSafe(|| {
        let mut guard = lock.lock(&thread);
        *guard = 1;
        panic!("under the lock");
    }));
    assert!(outcome.is_err());
    assert_eq!(thread.calls(), [Enter, Leave]);
    assert_eq!(*lock.try_lock(&Unattached).unwrap(), 1);
}

#[test]
fn a_panic_in_the_runtime_neither_keeps_the_lock_nor_takes_it_from_its_holder() {
    watchdog(|| {
        let cases: [(_, _, &[Call]); 4] = [
            (Policy::PollFirst, Poll, &[Poll]),
            (Policy::NoSuspend, Enter, &[Enter]),
            (Policy::NoSuspend, Leave, &[Enter, Leave]),
            (Policy::NoSuspend, Wait, &[Enter, Leave, Wait]),
        ];
        for (policy, call, expected) in cases {
            let lock = BackpatchLock::with_policy((), policy);
            let calls_until_panic = || {
                let thread = Recorder { panics_in: Some(call), ..Recorder::new(1) };
                assert!(catch_unwind(AssertUnwindSafe(|| drop(lock.lock(&thread)))).is_err());
                thread.calls()
            };
            if call != Wait {
                assert_eq!(calls_until_panic(), expected);
                assert_eq!(lock.holder(), None);
            }
            let _guard = lock.lock(&Unattached);
            assert_eq!(calls_until_panic(), expected);
            assert_eq!(lock.holder(), Some(ThreadId::unattached()));
        }
    });
}

#[test]
fn a_forgotten_guard_keeps_the_lock_held_and_the_value_reachable_by_its_owner() {
    let (mut lock, holder) = (BackpatchLock::new(1), Recorder::new(1));
    std::mem::forget(lock.lock(&holder));
    *lock.get_mut() += 1;
    assert_eq!(lock.try_lock(&Unattached).err(), Some(LockError::Held(holder.id)));
    assert_eq!(lock.into_inner(), 2);
}

#[test]
fn two_locks_are_held_at_once_and_released_in_either_order() {
    let (first, second, thread) = (BackpatchLock::new(1), BackpatchLock::new(2), Recorder::new(1));
    let (one, two) = (first.lock(&thread), second.lock(&thread));
    assert_eq!((*one, *two), (1, 2));
    drop(one);
    assert_eq!((first.holder(), second.holder()), (None, Some(thread.id)));
    assert_eq!(thread.calls(), [Enter, Enter, Leave]);
    drop(two);
    assert_eq!(thread.calls(), [Enter, Enter, Leave, Leave]);
}

#[test]
fn the_value_and_the_thread_may_be_unsized() {
    let mut lock = BackpatchLock::from([1, 2]);
    let (slice, thread): (&BackpatchLock<[u8]>, &dyn RuntimeThread) = (&lock, &Unattached);
    slice.lock(thread)[0] = 3;
    lock.get_mut()[1] = 4;
    assert_eq!(lock.into_inner(), [3, 4]);
}

#[test]
fn an_unattached_id_is_stable_and_unlike_any_other() {
    let id = ThreadId::unattached();
    assert_eq!((id, id.number()), (ThreadId::unattached(), None));
    assert_ne!(id, thread::spawn(ThreadId::unattached).join().unwrap());
}

#[test]
fn a_thread_number_survives_the_lock_word_up_to_its_limit() {
    let lock = BackpatchLock::new(());
    for number in [0, 1, (1 << 61) - 1] {
        let thread = Recorder::new(number);
        let _guard = lock.lock(&thread);
        assert_eq!(lock.holder().unwrap().number(), Some(number));
    }
    assert!(catch_unwind(|| ThreadId::new(1 << 61)).is_err());
}

#[test]
fn every_error_names_the_holder() {
    use LockError::{Held, HolderLost, HolderSuspended, Reentrant, Timeout, WouldDeadlock};
    let holder = ThreadId::new(42);
    for error in [Held, Timeout, HolderSuspended, Reentrant, HolderLost, WouldDeadlock]
        .map(|error| error(holder))
    {
        assert_eq!(error.holder(), holder);
        assert!(error.to_string().contains("thread 42"), "{error}");
    }
}
