//! The family under a runtime that implements only what it must, and so warns of a park just once.

use std::cell::Cell;
use std::sync::mpsc::{Receiver, channel};
use std::thread;

use backpatch_lock::Condvar;
use backpatch_lock::generic::{Mutex, Runtime};

use crate::common::{wait_until, watchdog};

thread_local! {
    /// The thread parks after its next wait, until this is closed.
    static PAUSE: Cell<Option<Receiver<()>>> = const { Cell::new(None) };
}

struct Plain;

impl Runtime for Plain {
    fn wait_preemptively(wait: &mut dyn FnMut()) {
        wait();
        PAUSE.take().map(|pause| pause.recv());
    }

    fn may_keep_others_parked() -> bool {
        false
    }
}

#[test]
fn a_waiter_that_was_warned_before_it_was_notified_passes_the_notification_on() {
    watchdog(|| {
        let (waiters, condvar) = (&Mutex::<Plain, _>::new(0), &Condvar::new());
        let wait = move |pause| {
            let mut waiters = waiters.lock();
            *waiters += 1;
            PAUSE.set(pause);
            condvar.wait(&mut waiters);
        };
        thread::scope(|scope| {
            let (_resume, pause) = channel();
            scope.spawn(move || wait(Some(pause)));
            wait_until(|| *waiters.lock() == 1);
            let second = scope.spawn(move || wait(None));
            wait_until(|| *waiters.lock() == 2);
            assert!(condvar.notify_one());
            second.join().unwrap();
        });
    });
}
