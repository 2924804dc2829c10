//! Who goes next, in a runtime with its own scheme: one global lock, which a thread gives up only to
//! wait. So a waiter never finds a lock free between its holder's unlock and its next lock.

use std::cell::{Cell, RefCell};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::sync::{Mutex as StdMutex, MutexGuard};
use std::thread;
use std::time::{Duration, Instant};

use backpatch_lock::generic::{Mutex, Runtime, RwLock};
use backpatch_lock::lock_api::{self, RwLockUpgradableReadGuard as Upgradable};
use backpatch_lock::{BackpatchLock, Condvar, RuntimeThread, ThreadId};

use crate::common::{AGES, wait_until, watchdog};
use crate::is_queued;

#[derive(Default)]
struct Interpreter {
    global: StdMutex<()>,
    waits: AtomicUsize,
    /// A waiter asks whether it keeps others parked just before it queues.
    sleeps: AtomicUsize,
    is_stopped: AtomicBool,
}

thread_local! {
    static INTERPRETER: Cell<Option<&'static Interpreter>> = const { Cell::new(None) };
    static RUNNING: RefCell<Option<MutexGuard<'static, ()>>> = const { RefCell::new(None) };
}

impl Interpreter {
    fn new() -> &'static Self {
        static KEPT: StdMutex<Vec<&Interpreter>> = StdMutex::new(Vec::new());
        let interpreter = Box::leak(Box::default());
        KEPT.lock().unwrap().push(interpreter);
        interpreter
    }

    fn own() -> &'static Self {
        INTERPRETER.get().unwrap()
    }

    fn run<O>(&'static self, f: impl FnOnce() -> O) -> O {
        INTERPRETER.set(Some(self));
        RUNNING.set(Some(self.global.lock().unwrap()));
        (f(), RUNNING.take()).0
    }

    fn blocking(f: impl FnOnce()) {
        RUNNING.take();
        f();
        RUNNING.set(Some(Self::own().global.lock().unwrap()));
    }

    fn await_sleeps(&self, count: usize) {
        wait_until(|| self.sleeps.load(SeqCst) >= count);
    }
}

/// It says that it never parks.
struct Exact;
/// It has only the required methods.
struct Plain;

impl Runtime for Plain {
    fn wait_preemptively(wait: &mut dyn FnMut()) {
        Interpreter::own().waits.fetch_add(1, SeqCst);
        Interpreter::blocking(wait);
    }

    fn may_keep_others_parked() -> bool {
        let is_stopped = Interpreter::own().is_stopped.load(SeqCst);
        Interpreter::own().sleeps.fetch_add(1, SeqCst);
        is_stopped
    }
}

impl Runtime for Exact {
    fn wait_preemptively(wait: &mut dyn FnMut()) {
        <Plain as Runtime>::wait_preemptively(wait);
    }

    fn before_parking(_hook: &dyn Fn(), f: &mut dyn FnMut()) {
        f();
    }

    fn may_keep_others_parked() -> bool {
        <Plain as Runtime>::may_keep_others_parked()
    }
}

impl RuntimeThread for Plain {
    fn id(&self) -> ThreadId {
        ThreadId::unattached()
    }

    fn wait_preemptively(&self, wait: &mut dyn FnMut()) {
        <Self as Runtime>::wait_preemptively(wait);
    }

    fn pulse_if_debugger_pending(&self) {}
    fn enter_no_suspend(&self) {}
    fn leave_no_suspend(&self) {}

    fn is_holder_suspended(&self, _holder: ThreadId) -> bool {
        false
    }
}

/// Returns once `wait` has got in behind a thread that calls `lock` again as soon as it unlocks.
fn get_in_behind<G>(vm: &'static Interpreter, lock: impl Fn() -> G + Sync, wait: impl FnOnce()) {
    let (started, done) = (AtomicBool::new(false), AtomicBool::new(false));
    let relock = || {
        while !done.load(SeqCst) {
            let _guard = lock();
            started.store(true, SeqCst);
            Interpreter::blocking(|| thread::sleep(Duration::from_micros(200)));
        }
    };
    thread::scope(|scope| {
        scope.spawn(|| vm.run(relock));
        wait_until(|| started.load(SeqCst));
        vm.run(wait);
        done.store(true, SeqCst);
    });
}

fn every_waiter_gets_in<R: Runtime>(vm: &'static Interpreter) {
    let (mutex, lock) = (Mutex::<R, _>::new(()), RwLock::<R, _>::new(()));
    get_in_behind(vm, || mutex.lock(), || drop(mutex.lock()));
    get_in_behind(vm, || lock.write(), || drop(lock.read()));
    get_in_behind(vm, || lock.read(), || drop(lock.write()));
    get_in_behind(vm, || lock.upgradable_read(), || drop(lock.upgradable_read()));
    get_in_behind(vm, || lock.read(), || drop(Upgradable::upgrade(lock.upgradable_read())));
}

#[test]
fn a_holder_that_locks_again_at_once_starves_nobody() {
    watchdog(|| {
        every_waiter_gets_in::<Exact>(Interpreter::new());
        every_waiter_gets_in::<Plain>(Interpreter::new());
    });
}

#[test]
fn nobody_starves_even_if_every_thread_says_that_it_keeps_others_parked() {
    watchdog(|| {
        let vm = Interpreter::new();
        vm.is_stopped.store(true, SeqCst);
        every_waiter_gets_in::<Exact>(vm);
    });
}

#[test]
fn an_evaluation_gets_a_backpatch_lock_from_a_busy_holder() {
    watchdog(|| {
        let (vm, lock) = (Interpreter::new(), BackpatchLock::new(()));
        let evaluate = || drop(lock.lock_unless_holder_suspended_for(&Plain, AGES * 2).unwrap());
        get_in_behind(vm, || lock.lock(&Plain), evaluate);
        get_in_behind(vm, || lock.lock(&Plain), || drop(lock.lock(&Plain)));
    });
}

/// Runs `test` while the caller's thread has a read of `lock`, and a writer is queued behind it.
fn with_queued_writer(vm: &'static Interpreter, lock: &RwLock<Exact, u32>, test: impl FnOnce()) {
    let reader = lock.read();
    thread::scope(|scope| {
        scope.spawn(|| vm.run(|| *lock.write() += 1));
        wait_until(|| is_queued(lock));
        test();
        drop(reader);
    });
}

/// Reads after the writer, unless the reader that keeps that out has stayed for half a second.
fn stand_back(vm: &'static Interpreter, lock: &RwLock<Exact, u32>) {
    let start = Instant::now();
    assert!(*vm.run(|| lock.read()) == 1 || start.elapsed() >= Duration::from_millis(500));
}

#[test]
fn a_second_read_on_one_thread_goes_past_a_writer_in_the_end() {
    watchdog(|| {
        let (vm, lock) = (Interpreter::new(), RwLock::new(0));
        with_queued_writer(vm, &lock, || assert_eq!(*vm.run(|| lock.read()), 0));
    });
}

#[test]
fn after_a_fair_unlock_or_a_bump_the_sleeper_goes_first() {
    watchdog(|| {
        let (vm, lock) = (Interpreter::new(), RwLock::<Exact, _>::new(0));
        thread::scope(|scope| {
            vm.run(|| {
                let mut guard = lock.write();
                for round in 1..=2 {
                    scope.spawn(|| vm.run(|| *lock.write() += 1));
                    Interpreter::blocking(|| wait_until(|| is_queued(&lock)));
                    if round == 1 {
                        lock_api::RwLockWriteGuard::bump(&mut guard);
                    } else {
                        lock_api::RwLockWriteGuard::unlock_fair(guard);
                        guard = lock.write();
                    }
                    assert_eq!(*guard, round);
                }
            });
        });
    });
}

#[test]
fn a_new_reader_stands_back_for_a_writer_but_a_recursive_read_and_a_try_do_not() {
    watchdog(|| {
        let (vm, lock) = (Interpreter::new(), RwLock::new(0));
        thread::scope(|scope| {
            with_queued_writer(vm, &lock, || {
                let newcomer = scope.spawn(|| stand_back(vm, &lock));
                wait_until(|| vm.sleeps.load(SeqCst) >= 4 || newcomer.is_finished());
                assert_eq!((*lock.read_recursive(), *lock.try_read().unwrap()), (0, 0));
            });
        });
    });
}

#[test]
fn a_reader_that_stands_back_goes_on_once_it_keeps_others_parked() {
    watchdog(|| {
        let (vm, lock) = (Interpreter::new(), RwLock::new(0));
        thread::scope(|scope| {
            with_queued_writer(vm, &lock, || {
                let helper = scope.spawn(|| *vm.run(|| lock.read()));
                vm.await_sleeps(3);
                vm.is_stopped.store(true, SeqCst);
                assert_eq!(helper.join().unwrap(), 0);
            });
        });
    });
}

#[test]
fn a_helper_goes_on_though_a_reader_ahead_of_it_still_stands_back() {
    watchdog(|| {
        let (vm, helpers, lock) = (Interpreter::new(), Interpreter::new(), RwLock::new(0));
        thread::scope(|scope| {
            with_queued_writer(vm, &lock, || {
                scope.spawn(|| stand_back(vm, &lock));
                vm.await_sleeps(3);
                let helper = scope.spawn(|| *helpers.run(|| lock.read()));
                helpers.await_sleeps(1);
                helpers.is_stopped.store(true, SeqCst);
                assert_eq!(helper.join().unwrap(), 0);
            });
        });
    });
}

#[test]
fn an_upgrade_goes_before_a_writer_that_waits_for_it() {
    watchdog(|| {
        let (vm, lock) = (Interpreter::new(), RwLock::new(1));
        let (has_read, is_writer_queued) = (AtomicBool::new(false), AtomicBool::new(false));
        let upgrade = || {
            let upgradable = lock.upgradable_read();
            has_read.store(true, SeqCst);
            wait_until(|| is_writer_queued.load(SeqCst));
            vm.run(|| *Upgradable::upgrade(upgradable) *= 10);
        };
        thread::scope(|scope| {
            scope.spawn(upgrade);
            wait_until(|| has_read.load(SeqCst));
            with_queued_writer(vm, &lock, || {
                is_writer_queued.store(true, SeqCst);
                wait_until(|| vm.waits.load(SeqCst) >= 2);
            });
        });
        assert_eq!(lock.into_inner(), 11);
    });
}

#[test]
fn each_of_many_waiters_is_woken_once() {
    const WAITERS: usize = 100;
    watchdog(|| {
        let (vm, lock) = (Interpreter::new(), Mutex::<Exact, _>::new(()));
        let guard = lock.lock();
        let use_lock = || {
            let _guard = lock.lock();
            Interpreter::blocking(thread::yield_now);
        };
        thread::scope(|scope| {
            for _ in 0..WAITERS {
                scope.spawn(|| vm.run(use_lock));
            }
            vm.await_sleeps(WAITERS);
            drop(guard);
        });
        assert_eq!(vm.waits.load(SeqCst), WAITERS);
    });
}

#[test]
fn a_notification_that_is_always_passed_on_reaches_each_waiter_once() {
    watchdog(|| {
        let (vm, condvar) = (Interpreter::new(), Condvar::new());
        let (state, wakes) = (Mutex::<Plain, _>::new((0, false)), AtomicUsize::new(0));
        let listen = || {
            let mut state = state.lock();
            while !state.1 {
                state.0 += 1;
                condvar.wait(&mut state);
                wakes.fetch_add(1, SeqCst);
            }
        };
        thread::scope(|scope| {
            for _ in 0..3 {
                scope.spawn(|| vm.run(listen));
            }
            wait_until(|| vm.run(|| state.lock().0) == 3);
            condvar.notify_one();
            wait_until(|| vm.run(|| state.lock().0) >= 6);
            vm.run(|| state.lock().1 = true);
            assert_eq!((wakes.load(SeqCst), condvar.notify_all()), (3, 3));
        });
    });
}
