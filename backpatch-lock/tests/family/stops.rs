//! The locks against stops, holds and evaluations.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst};
use std::thread;
use std::time::Duration;

use backpatch_lock::{Condvar, MutatorExt, Mutex, OnceLock, RwLock};
use suspend_point::{Mutator, Remote, World};

use crate::common::{wait_until, watchdog};
use crate::{is_queued, spawn_waiter};

/// Four threads take a lock again and again, and poll between. Says whether any of the stops found it
/// held.
fn a_stop_finds_it_held(
    stops: u32,
    use_lock: impl Fn(&mut Mutator<()>, u64) + Sync,
    is_held: impl Fn() -> bool,
) -> bool {
    let (world, done, rounds) = (World::new(), AtomicBool::new(false), AtomicU64::new(0));
    let work = |me: &mut Mutator<()>| {
        while !done.load(SeqCst) {
            use_lock(me, rounds.fetch_add(1, SeqCst));
            me.poll();
        }
    };
    thread::scope(|scope| {
        for _ in 0..4 {
            scope.spawn(|| world.run("mutator", (), work));
        }
        let finds_it_held = |_| {
            // Else most stops would find the threads where the last one left them.
            let before = rounds.load(SeqCst);
            wait_until(|| rounds.load(SeqCst) > before);
            world.stop(|_| is_held())
        };
        let found = (0..stops).any(finds_it_held);
        done.store(true, SeqCst);
        found
    })
}

/// Long enough under the lock for the others to queue.
fn hold<G>(_guard: G) {
    thread::yield_now();
}

/// Makes 10,000 stops, in batches with a watchdog each. Beside other busy processes every yield costs a
/// time slice, and that is no hang.
fn in_batches(test: fn(u32)) {
    (0..20).for_each(|_| watchdog(move || test(500)));
}

#[test]
fn no_stop_finds_a_mutex_held() {
    in_batches(|stops| {
        let lock = Mutex::new(());
        let use_lock = |me: &mut Mutator<()>, _| hold(me.lock(&lock));
        assert!(!a_stop_finds_it_held(stops, use_lock, || lock.is_locked()));
    });
}

#[test]
fn no_stop_finds_a_reader_writer_lock_held() {
    in_batches(|stops| {
        let lock = RwLock::new(());
        let use_lock = |me: &mut Mutator<()>, round| match round % 4 {
            0 => hold(me.write(&lock)),
            _ => hold(me.read(&lock)),
        };
        assert!(!a_stop_finds_it_held(stops, use_lock, || lock.is_locked()));
    });
}

#[test]
fn stops_do_find_a_lock_held_that_is_taken_inside_blocking() {
    watchdog(|| {
        let (lock, holder) = (parking_lot::Mutex::new(()), std::sync::Mutex::new(None));
        let use_lock = |me: &mut Mutator<()>, _| {
            let remote = me.remote().clone();
            let wait = || (lock.lock(), holder.lock().unwrap().replace(remote)).0;
            let guard = lock.try_lock().unwrap_or_else(|| me.blocking(wait));
            holder.lock().unwrap().take();
            hold(guard);
        };
        // A holder that is still preemptive does not count until it has parked.
        let is_holder_parked = || holder.lock().unwrap().as_ref().is_some_and(Remote::is_parked);
        let is_stranded = || {
            wait_until(|| !lock.is_locked() || is_holder_parked());
            is_holder_parked()
        };
        assert!(a_stop_finds_it_held(10_000, use_lock, is_stranded));
    });
}

#[test]
fn a_collector_can_take_a_mutex_that_a_parked_thread_was_waiting_for() {
    watchdog(|| {
        let (world, table) = (World::new(), Mutex::new(Vec::new()));
        let earlier_holder = table.lock();
        thread::scope(|scope| {
            let (worker, _) = spawn_waiter(scope, &world, |_| table.lock().push("worker"));
            world.stop(|_| {
                drop(earlier_holder);
                wait_until(|| worker.is_parked());
                table.lock().push("collector");
            });
        });
        assert_eq!(table.into_inner(), ["collector", "worker"]);
    });
}

#[test]
fn a_collector_can_wake_a_conditions_waiter_and_lock_again() {
    watchdog(|| {
        let (world, work, posted) = (World::new(), Mutex::new(0), Condvar::new());
        thread::scope(|scope| {
            let (finalizer, taken) = spawn_waiter(scope, &world, |thread| {
                thread.run(|me| {
                    let mut work = me.lock(&work);
                    me.wait(&posted, &mut work);
                    *work
                })
            });
            world.stop(|_| {
                for _ in 0..2 {
                    *work.lock() += 1;
                    posted.notify_one();
                    wait_until(|| finalizer.is_parked());
                }
            });
            assert_eq!(taken.join().unwrap(), 2);
        });
    });
}

#[test]
fn an_initializer_can_collect_while_another_thread_waits_for_the_cell() {
    watchdog(|| {
        let (world, cell) = (World::new(), OnceLock::new());
        thread::scope(|scope| {
            world.run("first", (), |me| {
                me.get_or_init(&cell, |me| {
                    spawn_waiter(scope, &world, |_| assert_eq!(*cell.get_or_init(|| 0), 2));
                    me.stop(|all| all.len())
                });
            });
        });
    });
}

#[test]
fn a_waiter_that_is_held_as_it_wakes_passes_the_lock_on() {
    watchdog(|| {
        let (world, lock) = (World::new(), Mutex::new(()));
        for _ in 0..20 {
            let guard = lock.lock();
            thread::scope(|scope| {
                let (first, _) = spawn_waiter(scope, &world, |_| drop(lock.lock()));
                let _hold = world.request().hold(first.id()).unwrap();
                let (_, second) = spawn_waiter(scope, &world, |_| drop(lock.lock()));
                drop(guard);
                second.join().unwrap();
            });
        }
    });
}

#[test]
fn a_waiter_that_is_held_as_it_wakes_passes_its_notification_on() {
    watchdog(|| {
        let (world, lock, condvar) = (World::new(), Mutex::new(()), Condvar::new());
        thread::scope(|scope| {
            let wait = |_: &_| condvar.wait(&mut lock.lock());
            let (first, _) = spawn_waiter(scope, &world, wait);
            let (_, second) = spawn_waiter(scope, &world, wait);
            let _hold = world.request().hold(first.id()).unwrap();
            assert!(condvar.notify_one());
            second.join().unwrap();
        });
    });
}

#[test]
fn a_collector_its_helper_and_an_evaluation_read_past_a_writer_behind_a_parked_reader() {
    watchdog(|| {
        static LOCK: RwLock<u32> = RwLock::new(7);
        let (world, done) = (World::new(), AtomicBool::new(false));
        let idle =
            |me: &suspend_point::Thread<()>| wait_until(|| me.poll() == 0 && done.load(SeqCst));
        thread::scope(|scope| {
            let (reader, evaluator) = (world.attach("reader", ()), world.attach("evaluator", ()));
            let (reader_id, evaluator_id) = (reader.id(), evaluator.id());
            for (thread, reads) in [(reader, true), (evaluator, false)] {
                thread.set_mode(suspend_point::Mode::Cooperative);
                scope.spawn(move || {
                    drop((reads.then(|| LOCK.read()), thread.enter(|| idle(&thread))))
                });
            }
            wait_until(|| LOCK.is_locked());
            spawn_waiter(scope, &world, |_| *LOCK.write() += 1);
            wait_until(|| is_queued(&LOCK));

            assert_eq!(world.stop(|_| *LOCK.read()), 7);
            let helper = || thread::spawn(|| *LOCK.read()).join().unwrap();
            assert_eq!(world.stop(|_| helper()), 7);
            let hold = world.request().hold(reader_id).unwrap();
            assert_eq!(world.request().run_on(evaluator_id, |_| *LOCK.read()).unwrap(), 7);
            drop(hold);
            done.store(true, SeqCst);
        });
        assert_eq!(*LOCK.read(), 8);
    });
}

#[test]
fn a_helper_reads_past_a_writer_though_no_thread_is_parked() {
    watchdog(|| {
        let (world, lock) = (World::new(), RwLock::new(7));
        let idle = world.attach("idle", ());
        thread::scope(|scope| {
            let _reader = lock.read();
            spawn_waiter(scope, &world, |_| *lock.write() += 1);
            wait_until(|| is_queued(&lock));
            let help = || scope.spawn(|| *lock.read()).join().unwrap();
            assert_eq!(world.stop(|_| help()), 7);
            assert_eq!(world.request().handshake(idle.id(), |_| help()).unwrap(), 7);
        });
    });
}

/// The readers leave only when another has come in, or has failed to for `hold`.
#[test]
fn overlapping_readers_do_not_starve_a_writer_while_some_other_thread_is_held() {
    watchdog(|| {
        for hold in [1, 40].map(Duration::from_millis) {
            let (world, lock, entries) = (World::new(), RwLock::new(false), AtomicU64::new(0));
            let bystander = world.attach("bystander", ());
            let _hold = world.request().hold(bystander.id()).unwrap();
            let read = |me: &mut Mutator<()>| {
                let is_written = me.read(&lock);
                let (own, start) = (entries.fetch_add(1, SeqCst) + 1, std::time::Instant::now());
                wait_until(|| entries.load(SeqCst) > own || start.elapsed() > hold);
                *is_written
            };
            thread::scope(|scope| {
                for _ in 0..2 {
                    scope.spawn(|| world.run("reader", (), |me| while !read(me) {}));
                }
                wait_until(|| entries.load(SeqCst) > 2);
                world.run("writer", (), |me| *me.write(&lock) = true);
            });
        }
    });
}
