//! What users of `parking_lot` and `std` expect.

use std::cell::Cell;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::process::Command;
use std::rc::Rc;
use std::thread;
use std::time::{Duration, Instant};

use backpatch_lock::generic;
use backpatch_lock::lock_api::{self, RwLockUpgradableReadGuard as Upgradable};
use backpatch_lock::{
    Condvar, MutatorExt, Mutex, MutexGuard, OnceLock, RawMutex, RawRwLock, ReentrantMutex, RwLock,
    RwLockWriteGuard,
};
use static_assertions::{assert_eq_size, assert_impl_all, assert_not_impl_any};
use suspend_point::World;

use crate::common::{AGES, wait_until, watchdog};
use crate::{is_queued, spawn_waiter};

assert_eq_size!(RawMutex, RawRwLock, Mutex<()>, RwLock<()>, u32);
assert_eq_size!(Condvar, u8);
assert_impl_all!(Mutex<Cell<u8>>: Send, Sync);
assert_impl_all!(Condvar: Send, Sync);
assert_impl_all!(OnceLock<u8>: Send, Sync, std::panic::RefUnwindSafe);
assert_not_impl_any!(RwLock<Cell<u8>>: Sync);
assert_not_impl_any!(OnceLock<Cell<u8>>: Sync);
assert_not_impl_any!(OnceLock<Rc<u8>>: Send);
#[cfg(not(feature = "send_guard"))]
assert_not_impl_any!(MutexGuard<'_, u8>: Send);
#[cfg(not(feature = "send_guard"))]
assert_not_impl_any!(RwLockWriteGuard<'_, u8>: Send);

const MOMENT: Duration = Duration::from_millis(5);

#[test]
fn zeroed_locks_are_free_and_guards_can_be_mapped() {
    // SAFETY: each is documented as valid when zeroed.
    let (mutex, rwlock, condvar): (RawMutex, RawRwLock, Condvar) = unsafe { std::mem::zeroed() };
    let (mutex, rwlock) =
        (lock_api::Mutex::from_raw(mutex, (1, 2)), lock_api::RwLock::from_raw(rwlock, (3, 4)));
    let second = MutexGuard::map(mutex.try_lock().unwrap(), |pair| &mut pair.1);
    let fourth = RwLockWriteGuard::map(rwlock.try_write().unwrap(), |pair| &mut pair.1);
    assert_eq!((*second, *fourth), (2, 4));
    assert!(mutex.is_locked() && rwlock.is_locked_exclusive());
    drop((second, fourth));
    assert!(!mutex.is_locked() && !rwlock.is_locked() && !condvar.notify_one());
}

#[test]
fn a_reentrant_mutex_lets_in_only_its_holder() {
    let lock = ReentrantMutex::new(());
    let is_free_elsewhere =
        || thread::scope(|s| s.spawn(|| lock.try_lock().is_some()).join().unwrap());
    let (outer, inner) = (lock.lock(), lock.try_lock_for(AGES).unwrap());
    drop(outer);
    assert!(!is_free_elsewhere());
    drop(inner);
    assert!(is_free_elsewhere());
}

#[test]
fn each_kind_of_access_admits_the_right_others() {
    let lock = RwLock::new(());
    let admits = || {
        let read = lock.try_read().is_some();
        let write = lock.try_write().is_some();
        (read, lock.try_upgradable_read().is_some(), write)
    };
    let guard = lock.write();
    assert_eq!(admits(), (false, false, false));
    let guard = RwLockWriteGuard::downgrade_to_upgradable(guard);
    assert_eq!(admits(), (true, false, false));
    let reader = lock.read_recursive();
    let guard = Upgradable::try_upgrade_for(guard, MOMENT).unwrap_err();
    drop(reader);
    let guard = RwLockWriteGuard::downgrade(Upgradable::try_upgrade(guard).unwrap());
    assert_eq!(admits(), (true, true, false));
    drop(guard);
    let guard = Upgradable::downgrade(lock.upgradable_read());
    assert_eq!(admits(), (true, true, false));
    drop(guard);
    assert_eq!(admits(), (true, true, true));
}

#[test]
fn timed_acquires_give_up_no_sooner_than_asked_and_leave_no_trace() {
    watchdog(|| {
        let (mutex, rwlock, condvar) = (Mutex::new(()), RwLock::new(()), Condvar::new());
        let times_out = |wait: &mut dyn FnMut(Instant) -> bool| {
            let deadline = Instant::now() + MOMENT;
            assert!(wait(deadline) && Instant::now() >= deadline);
        };
        let (mut guard, writer) = (mutex.lock(), rwlock.write());
        times_out(&mut |end| mutex.try_lock_until(end).is_none());
        times_out(&mut |_| mutex.try_lock_for(MOMENT).is_none());
        times_out(&mut |end| rwlock.try_read_until(end).is_none());
        times_out(&mut |_| rwlock.try_upgradable_read_for(MOMENT).is_none());
        times_out(&mut |end| condvar.wait_until(&mut guard, end).timed_out());
        times_out(&mut |_| condvar.wait_while_for(&mut guard, |()| true, MOMENT).timed_out());
        assert!(mutex.is_locked() && !condvar.notify_one());
        let _reader = RwLockWriteGuard::downgrade(writer);
        times_out(&mut |_| rwlock.try_write_for(MOMENT).is_none());
        drop(rwlock.read());
    });
}

#[test]
fn a_downgrade_lets_sleeping_readers_in_together() {
    watchdog(|| {
        let (world, lock, all_in) = (World::new(), RwLock::new(()), std::sync::Barrier::new(21));
        let writer = lock.write();
        thread::scope(|scope| {
            for _ in 0..20 {
                spawn_waiter(scope, &world, |_| drop((lock.read(), all_in.wait())));
            }
            let _reader = RwLockWriteGuard::downgrade(writer);
            all_in.wait();
        });
    });
}

#[test]
fn no_update_is_lost_or_seen_half_done_among_every_kind_of_acquire_and_many_stops() {
    const THREADS: u32 = 6;
    const ROUNDS: u32 = 4000;
    watchdog(|| {
        let (world, lock) = (World::new(), RwLock::new((0, 0)));
        let update = |pair: &mut (u32, u32)| {
            pair.0 += 1;
            if pair.0 % 7 == 0 {
                thread::yield_now();
            }
            pair.1 += 1;
        };
        let check = |pair: &(u32, u32)| assert_eq!(pair.0, pair.1);
        let round = |round| match round % 8 {
            0 => update(&mut lock.write()),
            1 => update(&mut Upgradable::upgrade(lock.upgradable_read())),
            2 => check(&RwLockWriteGuard::downgrade(lock.try_write_for(AGES).unwrap())),
            3 => drop((lock.read(), lock.read_recursive())),
            4 => _ = lock.try_write_for(Duration::from_micros(30)).inspect(|pair| check(pair)),
            _ => check(&lock.read()),
        };
        thread::scope(|scope| {
            for _ in 0..THREADS {
                scope.spawn(|| {
                    world.run("user", (), |me| {
                        for index in 0..ROUNDS {
                            me.enter(|_| round(index));
                            if index % 50 == 0 {
                                me.stop(|_| check(&lock.read()));
                            }
                        }
                    });
                });
            }
        });
        assert_eq!(lock.into_inner().1, THREADS * ROUNDS / 4);
    });
}

#[test]
fn notifications_count_their_waiters_and_go_to_the_oldest() {
    watchdog(|| {
        let (world, woken, condvar) = (World::new(), &Mutex::new(Vec::new()), &Condvar::new());
        thread::scope(|scope| {
            let [first, ..] = [0, 1, 2].map(|index| {
                let wait = move |_: &_| {
                    let mut woken = woken.lock();
                    assert!(!condvar.wait_for(&mut woken, Duration::MAX).timed_out());
                    woken.push(index);
                };
                spawn_waiter(scope, &world, wait).1
            });
            assert!(condvar.notify_one());
            first.join().unwrap();
            assert_eq!(*woken.lock(), [0]);
            assert_eq!(condvar.notify_all(), 2);
        });
        assert_eq!(condvar.notify_all(), 0);
    });
}

#[test]
fn a_cell_is_filled_once_and_survives_a_failed_initializer() {
    watchdog(|| {
        static CELL: OnceLock<u32> = OnceLock::new();
        thread::scope(|scope| {
            let (_, waiter) = spawn_waiter(scope, &World::new(), |_| *CELL.wait());
            assert!(catch_unwind(|| CELL.get_or_init(|| panic!("in an initializer"))).is_err());
            assert_eq!(CELL.get_or_try_init(|| Err("no")), Err("no"));
            assert_eq!((CELL.get(), CELL.set(1), CELL.set(2)), (None, Ok(()), Err(2)));
            assert_eq!(waiter.join().unwrap(), 1);
        });
        let mut copy = CELL.clone();
        assert_eq!((copy.take(), copy.into_inner()), (Some(1), None));
    });
}

fn panic_of(f: impl FnOnce()) -> String {
    let panic = catch_unwind(AssertUnwindSafe(f)).unwrap_err();
    panic.downcast_ref::<&str>().unwrap().to_string()
}

#[test]
fn a_destructor_gets_a_lock_where_no_safepoint_is_allowed() {
    static FREED: RwLock<u32> = RwLock::new(0);
    struct Buffer;
    impl Drop for Buffer {
        fn drop(&mut self) {
            *FREED.write() += 1;
        }
    }
    let places: [fn(&mut suspend_point::Mutator<Option<Buffer>>); 3] = [
        |me| *me.state_mut() = None,
        |me| me.enter(|thread| thread.with_state(|state| *state = None)),
        |_| (),
    ];
    watchdog(move || {
        for place in places {
            let run = || World::new().run("worker", Some(Buffer), place);
            run();
            thread::scope(|scope| {
                let _held = FREED.read();
                let worker = scope.spawn(run);
                wait_until(|| is_queued(&FREED) || worker.is_finished());
            });
        }
        assert_eq!(*FREED.read(), 6);
    });
}

#[test]
fn a_condition_wait_where_no_safepoint_is_allowed_panics_even_if_it_need_not_wait() {
    watchdog(|| {
        let (mutex, condvar) = (Mutex::new(()), Condvar::new());
        World::new().run("main", (), |_| {
            let waits = panic_of(|| condvar.wait(&mut mutex.lock()));
            assert_eq!(panic_of(|| condvar.wait_while(&mut mutex.lock(), |()| false)), waits);
            assert!(waits.contains("me.wait("), "{waits}");
        });
    });
}

#[test]
fn a_cell_that_its_own_initializer_needs_panics_and_stays_empty() {
    watchdog(|| {
        let cell = OnceLock::<u8>::new();
        World::new().run("main", (), |me| {
            let panics = [
                panic_of(|| _ = cell.get_or_init(|| *cell.get_or_init(|| 1))),
                panic_of(|| _ = cell.get_or_init(|| *cell.wait())),
                panic_of(|| _ = cell.get_or_init(|| *me.get_or_init(&cell, |_| 1))),
                panic_of(|| _ = me.get_or_init(&cell, |me| me.stop(|_| *cell.get_or_init(|| 1)))),
            ];
            assert!(panics.iter().all(|it| it.contains("by its own initializer")), "{panics:?}");
        });
        assert_eq!(*cell.get_or_init(|| 2), 2);
    });
}

struct Faulty;

impl generic::Runtime for Faulty {
    fn wait_preemptively(_wait: &mut dyn FnMut()) {
        panic!("the runtime failed");
    }

    fn may_keep_others_parked() -> bool {
        false
    }
}

#[test]
fn a_condition_wait_has_its_mutex_again_when_the_runtime_panics() {
    let mutex = generic::Mutex::<Faulty, _>::new(());
    let (mut guard, condvar) = (mutex.lock(), Condvar::new());
    assert!(catch_unwind(AssertUnwindSafe(|| condvar.wait(&mut guard))).is_err());
    assert!(mutex.is_locked() && !condvar.notify_one());
}

/// Under the emulator that Cargo was given, if any.
fn this_program() -> Command {
    let is_runner = |name: &str| name.starts_with("CARGO_TARGET_") && name.ends_with("_RUNNER");
    let runner = std::env::vars().find(|(name, _)| is_runner(name) && cfg!(unix));
    let runner = runner.iter().flat_map(|(_, words)| words.split_whitespace());
    let mut words = runner.map(Into::into).chain([std::env::current_exe().unwrap()]);
    let mut command = Command::new(words.next().unwrap());
    command.args(words);
    command
}

/// Without the abort, the guard would outlive the panic and give access to a lock that is free.
#[test]
fn a_panic_while_a_live_guard_takes_its_lock_again_ends_the_process() {
    const NAME: &str = "api::a_panic_while_a_live_guard_takes_its_lock_again_ends_the_process";
    let Ok(kind) = std::env::var("UNLOCKED_GUARD") else {
        for kind in ["mutex", "read", "upgradable", "write"] {
            let mut child = this_program();
            let child = child.args(["--exact", NAME, "--nocapture"]).env("UNLOCKED_GUARD", kind);
            let output = child.output().unwrap();
            let said = String::from_utf8_lossy(&output.stderr);
            assert!(said.contains("the runtime failed"), "{kind}: {said}");
            assert!(!output.status.success(), "{kind}: the guard survived");
        }
        return;
    };
    let (mutex, rwlock) =
        (generic::Mutex::<Faulty, _>::new(()), generic::RwLock::<Faulty, _>::new(()));
    let take_both = || std::mem::forget((mutex.try_lock(), rwlock.try_write()));
    let relock = || match &*kind {
        "mutex" => lock_api::MutexGuard::unlocked(&mut mutex.try_lock().unwrap(), take_both),
        "read" => lock_api::RwLockReadGuard::unlocked(&mut rwlock.try_read().unwrap(), take_both),
        "write" => {
            lock_api::RwLockWriteGuard::unlocked(&mut rwlock.try_write().unwrap(), take_both)
        }
        _ => Upgradable::unlocked(&mut rwlock.try_upgradable_read().unwrap(), take_both),
    };
    _ = catch_unwind(AssertUnwindSafe(relock));
}
