//! The locks in a forked child.

use std::ffi::c_void;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Barrier;
use std::time::Duration;
use std::{ptr, thread};

use backpatch_lock::{BackpatchLock, Condvar, LockError, Mutex, OnceLock, RwLock, Unattached};
use suspend_point::World;

use crate::common::{AGES, wait_until, watchdog};
use crate::{is_raw_queued, spawn_waiter};

/// Fails if `child` panics or hangs in a forked process.
fn in_child(child: impl FnOnce()) {
    // SAFETY: the child ends here, and the parent waits only for it.
    unsafe {
        let process = libc::fork();
        if process == 0 {
            libc::alarm(AGES.as_secs() as u32 / 2);
            libc::_exit(catch_unwind(AssertUnwindSafe(child)).is_err().into());
        }
        let mut status = -1;
        assert_eq!(libc::waitpid(process, &mut status, 0), process);
        assert_eq!(status, 0, "the child failed or hung");
    }
}

/// Runs `other` on a new thread during `own`. The standard library takes a lock to start a thread,
/// which another test may have held at the fork.
fn beside(other: &(dyn Fn() + Sync), own: impl FnOnce()) {
    extern "C" fn start(other: *mut c_void) -> *mut c_void {
        // SAFETY: it points to the argument of `beside`, which joins this thread.
        (unsafe { *other.cast::<&dyn Fn()>() })();
        ptr::null_mut()
    }
    let mut other: &dyn Fn() = other;
    // SAFETY: the thread is joined before `other` ends. A panic in `own` ends the process.
    unsafe {
        let (mut thread, other) = (std::mem::zeroed(), ptr::from_mut(&mut other).cast());
        assert_eq!(libc::pthread_create(&mut thread, ptr::null(), start, other), 0);
        own();
        assert_eq!(libc::pthread_join(thread, ptr::null_mut()), 0);
    }
}

#[test]
fn a_child_can_reset_and_contend_on_locks_that_had_holders_and_sleepers() {
    watchdog(|| {
        let (mutex, rwlock, cell) = (Mutex::new(()), RwLock::new(()), OnceLock::new());
        let (world, idle, condvar) = (World::new(), Mutex::new(()), Condvar::new());
        // SAFETY: they are formatted, and reset only in the child.
        let (raw_mutex, raw_rwlock) = unsafe { (mutex.raw(), rwlock.raw()) };
        let step = Barrier::new(2);
        thread::scope(|scope| {
            scope.spawn(|| {
                let _held = (mutex.lock(), rwlock.read());
                cell.get_or_init(|| (step.wait(), step.wait(), "parent").2);
            });
            step.wait();
            for _ in 0..3 {
                spawn_waiter(scope, &world, |_| drop(mutex.lock()));
                spawn_waiter(scope, &world, |_| drop(rwlock.write()));
                spawn_waiter(scope, &world, |_| _ = cell.get_or_init(|| "waiter"));
                spawn_waiter(scope, &world, |_| condvar.wait(&mut idle.lock()));
            }
            wait_until(|| is_raw_queued(raw_mutex) && is_raw_queued(raw_rwlock));

            in_child(|| {
                // SAFETY: the holders and the waiters are all lost.
                unsafe {
                    raw_mutex.reset_after_fork();
                    raw_rwlock.reset_after_fork();
                    cell.reset_after_fork();
                }
                assert!(!condvar.notify_one());
                assert_eq!(*cell.get_or_init(|| "child"), "child");
                for _ in 0..3 {
                    let held = (mutex.lock(), rwlock.read());
                    beside(&|| drop(mutex.lock()), || {
                        beside(&|| drop(rwlock.write()), || {
                            wait_until(|| is_raw_queued(raw_mutex) && is_raw_queued(raw_rwlock));
                            drop(held);
                        });
                    });
                }
            });
            step.wait();
            assert_eq!(condvar.notify_all(), 3);
        });
    });
}

#[test]
fn a_lock_that_the_forking_thread_holds_needs_no_reset() {
    watchdog(|| {
        let (world, lock) = (World::new(), RwLock::new(()));
        let mut reader = Some(lock.read());
        thread::scope(|scope| {
            spawn_waiter(scope, &world, |_| drop(lock.write()));
            // SAFETY: the raw lock is only formatted.
            wait_until(|| is_raw_queued(unsafe { lock.raw() }));
            in_child(|| {
                drop((lock.read(), reader.take()));
                drop(lock.write());
            });
            drop(reader.take());
        });
    });
}

#[test]
fn a_backpatch_lock_tells_a_holder_that_a_fork_has_lost_from_the_thread_that_forked() {
    watchdog(|| {
        let (world, lost, kept) = (World::new(), BackpatchLock::new(()), BackpatchLock::new(()));
        let (tiering, step) = (world.attach("tiering", ()), Barrier::new(2));
        let (holder, _kept) = (tiering.id().into(), kept.lock(&Unattached));
        thread::scope(|scope| {
            scope.spawn(|| {
                let tiering = tiering;
                let _held = (lost.lock(&tiering), step.wait(), step.wait());
            });
            step.wait();
            let check = || {
                let refusal = Some(LockError::HolderLost(holder));
                assert_eq!(lost.lock_unless_holder_suspended(&Unattached).err(), refusal);
                assert_eq!(lost.try_lock_for(&Unattached, AGES).err(), refusal);
                let waited = kept.try_lock_for(&Unattached, Duration::from_millis(1)).err();
                assert_eq!(waited, kept.holder().map(LockError::Timeout));
            };
            in_child(|| in_child(|| beside(&check, || ())));
            step.wait();
        });
    });
}

#[test]
fn a_child_reports_a_wait_for_a_mutex_whose_holder_may_be_lost() {
    watchdog(|| {
        let world = World::builder().on_late(Duration::ZERO, |late| {
            let is_right = late.to_string().contains("reset_after_fork");
            // SAFETY: only the child waits.
            unsafe { libc::_exit((!is_right).into()) }
        });
        let (me, mutex) = (world.build().attach("main", ()), Mutex::new(()));
        std::mem::forget(mutex.lock());
        in_child(|| me.enter(|| drop(mutex.lock())));
    });
}
