//! An interrupt ends a condition wait.

use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::time::Duration;

use backpatch_lock::{Condvar, MutatorExt, Mutex};
use suspend_point::World;

use crate::common::{wait_until, watchdog};

#[test]
fn an_interrupt_ends_a_condition_wait_wherever_it_lands() {
    watchdog(|| {
        let (mutex, condvar, heard) = (Mutex::new(()), Condvar::new(), AtomicUsize::new(0));
        World::new().run("main", (), |me| {
            me.scope(|me, scope| {
                let waiter = scope.spawn(me, "waiter", (), |me| {
                    let mut guard = me.lock(&mutex);
                    while heard.load(SeqCst) < 2000 {
                        match me.take_interrupts(1) {
                            0 => me.wait(&condvar, &mut guard),
                            _ => _ = heard.fetch_add(1, SeqCst),
                        }
                    }
                });
                for round in 0..2000 {
                    (0..round % 50 * 20).for_each(|_| std::hint::spin_loop());
                    waiter.as_ref().unwrap().interrupt(1);
                    wait_until(|| heard.load(SeqCst) > round);
                }
            });
        });
    });
}

#[test]
fn an_interrupt_that_is_never_taken_ends_only_one_wait() {
    watchdog(|| {
        let (mutex, condvar, me) = (Mutex::new(()), Condvar::new(), World::new().attach("me", ()));
        me.remote().interrupt(1);
        me.enter(|| {
            assert!(!condvar.wait_for(&mut mutex.lock(), Duration::MAX).timed_out());
            assert!(condvar.wait_for(&mut mutex.lock(), Duration::from_millis(2)).timed_out());
        });
    });
}
