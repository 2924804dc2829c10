//! Every lock of `backpatch-lock`, among stops and debugger suspensions.

use std::sync::Arc;
use std::time::Duration;

use backpatch_lock::generic::{Mutex, RwLock};
use backpatch_lock::lock_api::{RwLockUpgradableReadGuard, RwLockWriteGuard};
use backpatch_lock::{BackpatchLock, Condvar, CurrentThread, OnceLock};
use suspend_point::{Mode, Thread, World};

use crate::{Data, FOREVER, STEPS, THREADS, below, explore, spawn_all};

#[derive(Default)]
struct Shared {
    world: World<()>,
    mutex: Mutex<CurrentThread, Data>,
    rwlock: RwLock<CurrentThread, Data>,
    slots: BackpatchLock<Data>,
    cell: OnceLock<()>,
    initializations: Data,
    arrivals: Mutex<CurrentThread, usize>,
    arrived: Condvar,
}

const SHORT: Duration = Duration::from_millis(1);

const OPERATIONS: &[fn(&Shared, &Thread<()>)] = &[
    |it, _| it.mutex.lock().write(),
    |it, _| it.mutex.try_lock_for(SHORT).into_iter().for_each(|data| data.write()),
    |it, _| _ = it.rwlock.read().read(),
    |it, _| it.rwlock.write().write(),
    |it, _| it.rwlock.try_write_for(SHORT).into_iter().for_each(|data| data.write()),
    |it, _| _ = RwLockWriteGuard::downgrade(it.rwlock.write()).read(),
    |it, _| RwLockUpgradableReadGuard::upgrade(it.rwlock.upgradable_read()).write(),
    |it, me| {
        let data = it.slots.lock(me);
        me.poll();
        data.write();
    },
    |it, me| {
        it.cell.get_or_init(|| me.request().stop(|_| it.initializations.write()).unwrap());
        assert_eq!(it.initializations.read(), 1);
    },
    // An upgrade is a safepoint under a read, so a stop may find that lock held for reading.
    |it, me| {
        let stop = me.request().stop(|_| {
            it.mutex.try_lock().expect("a stopped thread has the mutex").write();
            it.rwlock.try_read_recursive().expect("a stopped thread is a writer").read();
        });
        stop.unwrap();
    },
    |it, me| {
        me.blocking(|| {
            if let Ok(_paused) = it.world.suspend_for_debugger(FOREVER) {
                assert_eq!(it.slots.holder(), None);
            }
        });
    },
];

#[test]
fn no_lock_is_shared_wrongly_or_found_held_and_no_waiter_is_forgotten() {
    explore(|| {
        let shared = Arc::new(Shared::default());
        // Under a model, a lock's word is made on its first use.
        drop((shared.mutex.try_lock(), shared.rwlock.try_write(), shared.arrivals.try_lock()));
        let threads = spawn_all(move |_| {
            let me = shared.world.attach("", ());
            me.set_mode(Mode::Cooperative);
            me.enter(|| {
                (0..STEPS).for_each(|_| OPERATIONS[below(OPERATIONS.len())](&shared, &me));
                let mut arrivals = shared.arrivals.lock();
                *arrivals += 1;
                shared.arrived.wait_while(&mut arrivals, |arrivals| *arrivals < THREADS);
                shared.arrived.notify_one();
            });
        });
        threads.into_iter().for_each(|thread| thread.join().unwrap());
    });
}
