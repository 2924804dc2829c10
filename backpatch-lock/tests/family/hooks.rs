//! Locks that are taken in a world's hooks, which may run in the middle of another acquire.

use std::sync::atomic::{AtomicU32, Ordering::SeqCst};
use std::sync::mpsc::channel;
use std::thread;
use std::time::Duration;

use backpatch_lock::{BackpatchLock, MutatorExt, Mutex, RwLock, Unattached};
use suspend_point::World;

use crate::common::watchdog;
use crate::is_queued;

#[test]
fn a_before_yield_hook_gets_the_lock_that_its_own_thread_has_claimed() {
    static LOCK: RwLock<()> = RwLock::new(());
    watchdog(|| {
        let ((tell, told), returns) = (channel(), AtomicU32::new(0));
        let world = World::builder().before_yield(move |(): &mut ()| {
            // The writer steps aside for its report, so this waits until that has been made.
            if is_queued(&LOCK) && returns.fetch_add(1, SeqCst) >= 2 {
                _ = tell.send(());
                drop(LOCK.write());
            }
        });
        let world = world.on_late(Duration::from_millis(1), |_| ()).build();
        // A hold makes the writer come back from its sleep at intervals, and so yield again.
        let bystander = world.attach("bystander", ());
        let _hold = world.request().hold(bystander.id()).unwrap();
        thread::scope(|scope| {
            let _held = LOCK.read();
            scope.spawn(|| world.run("writer", (), |me| drop(me.write(&LOCK))));
            told.recv().unwrap();
        });
    });
}

#[test]
fn an_on_late_hook_that_waits_for_a_lock_is_not_called_again_for_that() {
    static LOG: Mutex<()> = Mutex::new(());
    watchdog(|| {
        let (tell, calls) = channel();
        let world = World::builder().on_late(Duration::from_millis(1), move |_| {
            _ = tell.send(());
            drop(LOG.lock());
        });
        let world = world.build();
        thread::scope(|scope| {
            let _held = LOG.lock();
            scope.spawn(|| world.run("hasty", (), |_| drop(LOG.lock())));
            calls.recv().unwrap();
            assert!(calls.recv_timeout(Duration::from_millis(100)).is_err());
        });
    });
}

#[test]
fn the_hook_of_a_thread_that_parks_as_it_enters_can_take_a_backpatch_lock() {
    watchdog(|| {
        let (world, lock, (tell, told)) = (World::new(), &BackpatchLock::new(7), channel());
        let me = world.attach("me", ());
        let hook = move || tell.send(*lock.lock(&Unattached)).unwrap();
        thread::scope(|scope| {
            let _stop = world.stop_owned();
            scope.spawn(move || me.enter(|| me.before_parking(hook, || drop(me.cooperative()))));
            assert_eq!(told.recv(), Ok(7));
        });
    });
}
