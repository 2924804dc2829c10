//! Waits that may never end say so, with the line that waits. Each test ends its wait on hearing that.

use std::future::Future;
use std::pin::pin;
use std::sync::mpsc::{Receiver, channel};
use std::task::{Context, Waker};
use std::thread;
use std::time::Duration;

use backpatch_lock::{BackpatchLock, Condvar, MutatorExt, Mutex, OnceLock, RwLock};
use suspend_point::{Thread, World};

use crate::common::{AGES, wait_until, watchdog};
use crate::{is_queued, spawn_waiter};

/// A world, and its reports but for those of its requests' own waits for threads.
fn watched() -> (World<()>, Receiver<String>) {
    let (tell, reports) = channel();
    let world = World::builder().on_late(Duration::from_millis(1), move |late| {
        let text = late.to_string();
        if !text.contains(" for its ") {
            _ = tell.send(text);
        }
    });
    (world.build(), reports)
}

#[track_caller]
fn expect_report(reports: &Receiver<String>, line: u32, words: &[&str]) {
    let report = reports.recv().unwrap();
    let site = format!("{}:{line}:", file!());
    assert!(words.iter().chain([&&*site]).all(|it| report.contains(it)), "{site} {report}");
}

/// A line, and a closure that is written on it.
macro_rules! placed {
    ($closure:expr) => {
        (line!(), &$closure)
    };
}
type Placed<'a> = (u32, &'a (dyn Fn(&Thread<()>) + Sync));

#[test]
fn every_acquire_inside_the_callers_own_stop_reports_a_long_wait() {
    watchdog(|| {
        let (world, reports) = watched();
        let (mutex, rwlock, named) = (Mutex::new(()), RwLock::new(()), BackpatchLock::new(()));
        let cell = OnceLock::new();
        let acquires: [Placed<'_>; 6] = [
            placed!(|_| drop(mutex.lock())),
            placed!(|_| drop(rwlock.read())),
            placed!(|_| drop(rwlock.write())),
            placed!(|_| drop(rwlock.upgradable_read())),
            placed!(|_| *cell.get_or_init(|| ())),
            placed!(|me| drop(named.lock(me))),
        ];
        for (line, acquire) in acquires {
            thread::scope(|scope| {
                let _held = (mutex.lock(), rwlock.write(), named.lock(&world));
                let collector = world.attach("collector", ());
                let collect =
                    move || collector.enter(|| collector.request().stop(|_| acquire(&collector)));
                let start = || {
                    scope.spawn(collect);
                    expect_report(&reports, line, &["\"collector\"", "inside its own stop"]);
                    Err(())
                };
                match cell.get() {
                    None => _ = cell.get_or_try_init(start),
                    Some(()) => _ = start(),
                }
            });
        }
    });
}

#[test]
fn a_stop_reports_a_lock_that_was_taken_inside_blocking() {
    watchdog(|| {
        let (world, reports) = watched();
        let (mutex, (go, gone)) = (&Mutex::new(()), channel());
        let careless = world.attach("careless", ());
        let (line, acquire) = placed!(|| std::mem::forget(mutex.lock()));
        thread::scope(|scope| {
            scope.spawn(move || {
                careless.run(|me| drop(me.blocking(|| (mutex.lock(), gone.recv()))));
            });
            wait_until(|| mutex.is_locked());
            scope.spawn(move || world.stop(|_| (go.send(()), acquire())));
            expect_report(&reports, line, &["a lock", "the end of `blocking`"]);
            // SAFETY: it guards nothing. The parked thread's guard then unlocks for the stop.
            unsafe { mutex.force_unlock() };
        });
    });
}

#[test]
fn a_collectors_helper_reports_a_long_wait() {
    watchdog(|| {
        let ((world, reports), mutex) = (watched(), Mutex::new(()));
        let (helper, (line, acquire)) =
            (world.attach("helper", ()), placed!(|| drop(mutex.lock())));
        thread::scope(|scope| {
            let _held = (mutex.lock(), world.stop_owned());
            scope.spawn(move || helper.enter(acquire));
            expect_report(&reports, line, &["\"helper\"", "during a stop"]);
        });
    });
}

#[test]
fn a_finalizer_reports_a_long_wait_after_a_shutdown() {
    watchdog(|| {
        let ((world, reports), mutex) = (watched(), Mutex::new(()));
        let (line, finalize) = placed!(|me: &mut suspend_point::Mutator<()>| drop(me.lock(&mutex)));
        thread::scope(|scope| {
            let _held = mutex.lock();
            scope.spawn(|| world.run("main", (), |me| (me.request().shut_down(), finalize(me))));
            expect_report(&reports, line, &["\"main\"", "a shutdown", "try_lock_for"]);
        });
    });
}

#[test]
fn a_wait_without_a_safepoint_is_reported() {
    watchdog(|| {
        let ((world, reports), mutex) = (watched(), Mutex::new(()));
        let (line, acquire) = placed!(|| drop(mutex.lock()));
        thread::scope(|scope| {
            let _held = mutex.lock();
            scope.spawn(|| world.run("hasty", (), |_| acquire()));
            expect_report(&reports, line, &["cannot pass a safepoint", "me.lock"]);
        });
    });
}

#[test]
fn a_condition_wait_inside_the_callers_own_stop_is_reported() {
    watchdog(|| {
        let ((world, reports), mutex, condvar) = (watched(), Mutex::new(()), Condvar::new());
        let (line, wait) = placed!(|| condvar.wait(&mut mutex.lock()));
        thread::scope(|scope| {
            scope.spawn(|| world.stop(|_| wait()));
            expect_report(&reports, line, &["a notification", "inside its own stop"]);
            condvar.notify_one();
        });
    });
}

#[test]
fn a_task_that_waits_for_a_lock_during_a_suspension_reports_its_own_line() {
    watchdog(|| {
        let ((world, reports), lock) = (watched(), RwLock::new(()));
        let (line, acquire) = placed!(|| drop(lock.write()));
        let task = world.attach("task", ()).drive(async { acquire() });
        thread::scope(|scope| {
            let _held = lock.read();
            scope.spawn(|| _ = pin!(task).poll(&mut Context::from_waker(Waker::noop())));
            wait_until(|| is_queued(&lock));
            let _paused = world.suspend_for_debugger(AGES).unwrap();
            expect_report(&reports, line, &["\"task\"", "worker"]);
        });
    });
}

#[test]
fn a_waiter_that_is_merely_held_parks_and_says_nothing() {
    watchdog(|| {
        let ((world, reports), mutex) = (watched(), Mutex::new(()));
        thread::scope(|scope| {
            let _held = mutex.lock();
            let (waiter, _) = spawn_waiter(scope, &world, |_| drop(mutex.lock()));
            let _hold = world.request().hold(waiter.id()).unwrap();
            wait_until(|| waiter.is_parked());
            assert_eq!(reports.try_recv().ok(), None);
        });
    });
}
