//! Read-mostly cells, deferred closures and grace periods.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, mpsc};
use std::thread;

use suspend_point::{Error, Mode, Mutator, RcuCell, Thread, World, current};

use crate::support::*;

/// Enough for the writer to be batching by the end, unless the machine is very slow.
const MANY: usize = if cfg!(miri) { 200 } else { 20_000 };

#[test]
fn an_old_value_goes_at_the_last_readers_next_safepoint_whatever_that_is() {
    type Pass = fn(Thread<u64>) -> Option<Thread<u64>>;
    let safepoints: [Pass; 4] = [
        |it| (it.poll(), Some(it)).1,
        |it| (it.blocking(|| ()), Some(it)).1,
        |it| (it.set_mode(Mode::Preemptive), Some(it)).1,
        |_detaches| None,
    ];
    for pass in safepoints {
        let (world, census) = (World::new(), Census::default());
        let (cell, reader) = (RcuCell::new(&world, census.value()), running(&world, "reader"));
        world.run("writer", 0, |me| cell.store(me, census.value()));
        assert_eq!(census.alive(), 2);
        let reader = pass(reader);
        assert_eq!(census.alive(), 1);
        assert!(!reader.as_ref().is_some_and(is_armed), "its polls are still slow");
    }
}

#[test]
fn a_poll_that_cannot_be_a_safepoint_frees_nothing() {
    let (world, census) = (World::new(), Census::default());
    let reader = running(&world, "reader");
    world.defer(census.closure());
    reader.run(|me| {
        reader.poll();
        assert_eq!(me.take_interrupts(u32::MAX), 0);
    });
    reader.with_state(|_| reader.poll());
    reader.with_proof(|_| reader.poll());
    assert_eq!(census.alive(), 1);
    assert_eq!(reader.poll(), 0);
    assert_eq!(census.alive(), 0);
}

#[test]
fn blocked_parked_and_idle_threads_delay_nothing() {
    watched(|| {
        let (world, census) =
            (World::builder().fenceless_after(Some(1)).build(), Census::default());
        let (_idle, light) = (world.attach("idle", 0), world.attach("light", 0));
        (0..3).for_each(|_| light.pulse());
        let mut task = Polled::new(world.attach("task", 0).drive(std::future::pending::<()>()));
        assert!(task.poll().is_pending());
        let held = Worker::start(&world, "held");
        let hold = world.request().hold(held.remote.id()).unwrap();
        for _ in 0..3 {
            world.defer(census.closure());
            until(|| census.alive() == 0);
        }
        drop(hold);
        held.finish();
    });
}

#[test]
fn a_thread_that_was_idle_is_waited_for_once_it_runs_again() {
    let (world, census) = (World::new(), Census::default());
    let threads = [(); 12].map(|()| world.attach("idle", 0));
    for _ in 0..3 {
        assert!(world.has_grace_period_ended(world.begin_grace_period()));
        (0..2).for_each(|_| world.stop(|_| ()));
        threads[5].run(|me| {
            thread::scope(|scope| _ = scope.spawn(|| world.defer(census.closure())));
            assert_eq!(census.alive(), 1);
            me.poll();
            assert_eq!(census.alive(), 0);
        });
    }
}

#[test]
fn a_grace_period_can_be_asked_about_without_waiting() {
    let world = World::new();
    let (one, other) = (running(&world, "one"), running(&world, "other"));
    let first = world.begin_grace_period();
    one.poll();
    let second = world.begin_grace_period();
    assert!(!world.has_grace_period_ended(first));
    other.poll();
    assert!(world.has_grace_period_ended(first) && !world.has_grace_period_ended(second));
    one.poll();
    assert!(world.has_grace_period_ended(second));
    panics_with("another world's grace period", || {
        World::<u64>::new().has_grace_period_ended(first)
    });
}

#[test]
fn nothing_lingers_after_a_busy_writer_rests_however_it_rests() {
    type Rest = fn(&mut Mutator<u64>, &Census);
    let rests: [Rest; 2] = [
        |me, census| until(|| me.poll() == 0 && census.alive() == 1),
        |me, census| me.blocking(|| until(|| census.alive() == 1)),
    ];
    for (rest, has_reader) in rests.into_iter().flat_map(|it| [(it, false), (it, true)]) {
        watched(move || {
            let (world, census) = (World::new(), Census::default());
            let cell = RcuCell::new(&world, census.value());
            let reader = has_reader.then(|| Worker::start(&world, "reader"));
            world.run("writer", 0, |me| {
                (0..MANY + 7).for_each(|_| cell.store(me, census.value()));
                rest(me, &census);
                // Nor does one more, whether or not the helper has gone by now.
                cell.store(me, census.value());
                rest(me, &census);
            });
            reader.map(Worker::finish);
        });
    }
}

#[test]
fn a_writer_that_never_rests_waits_for_a_late_reader_and_says_so() {
    type Write = fn(&mut Mutator<u64>, &Census);
    let writes: [(Write, usize); 2] = [
        (|me, census| me.defer(census.closure()), 17_000),
        (
            |me, census| {
                (0..1000).for_each(|_| me.world().defer(census.closure()));
                me.blocking(|| ());
                me.poll();
            },
            1_100_000,
        ),
    ];
    for (write, bound) in writes {
        watched(move || {
            let ((world, reports), census) = (reporting(), Census::default());
            let (late, is_done) = (running(&world, "late"), AtomicBool::new(false));
            thread::scope(|scope| {
                scope.spawn(|| {
                    world.run("writer", 0, |me| {
                        while !is_done.load(SeqCst) {
                            write(me, &census);
                            assert!(census.alive() < bound, "the garbage is not bounded");
                        }
                    });
                });
                let report = reports.recv().unwrap();
                is_done.store(true, SeqCst);
                drop(late);
                for part in ["\"writer\"", file!(), "deferred drops", "\"late\") has not reached"] {
                    assert!(report.contains(part), "{report}");
                }
            });
            until(|| census.alive() == 0);
        });
    }
}

#[test]
fn a_caller_that_is_at_no_safepoint_never_hangs_on_too_much_garbage() {
    watched(|| {
        let (world, census) = (World::new(), Census::default());
        let never_entered = running(&world, "own");
        let entered = running(&world, "entered");
        entered.enter(|| (0..1 << 20).for_each(|_| world.defer(census.closure())));
        drop(entered);
        (0..3).for_each(|_| world.defer(census.closure()));
        assert_eq!(census.alive(), (1 << 20) + 3);
        never_entered.poll();
        assert_eq!(census.alive(), 0);
    });
}

#[test]
fn readers_see_whole_values_and_no_update_is_lost() {
    struct Canary([AtomicUsize; 2]);
    impl Drop for Canary {
        fn drop(&mut self) {
            self.0[0].store(usize::MAX, SeqCst);
        }
    }
    let canary = |n| Canary([n, n].map(AtomicUsize::new));
    watched(move || {
        let world = World::builder().fenceless_after(Some(8)).build();
        let cell = RcuCell::new(&world, canary(0));
        let work = |me: &mut Mutator<u64>| {
            for round in 0..MANY {
                let [first, second] = &cell.load(me.proof()).0;
                let number = second.load(SeqCst);
                if round % 512 == 0 {
                    thread::yield_now();
                }
                assert_eq!(first.load(SeqCst), number, "it was dropped too soon");
                let old = cell.update(me.proof(), |old| canary(old.0[1].load(SeqCst) + 1));
                assert!((number..usize::MAX).contains(&old.0[0].load(SeqCst)));
                match round % 1000 {
                    0 => me.stop(|all| assert!(*cell.get_mut(all).0[0].get_mut() > 0)),
                    1..500 => me.blocking(|| ()),
                    _ => _ = me.poll(),
                }
            }
        };
        world.run("main", 0, |me| {
            me.scope(|me, scope| (0..3).for_each(|_| _ = scope.spawn(me, "", 0, work).unwrap()));
            assert_eq!(cell.load(me.proof()).0[0].load(SeqCst), 3 * MANY);
        });
    });
}

#[test]
fn a_cell_refuses_another_worlds_thread_and_stop() {
    let (cell, other) = (RcuCell::new(&World::<u64>::new(), 7), World::new());
    other.run("stranger", 0, |me| {
        panics_with("from another world", || *cell.load(me.proof()));
        panics_with("from another world", || cell.store(me, 8));
        panics_with("from another world", || *cell.update(me.proof(), |_| 8));
        me.stop(|all| panics_with("from another world", || *cell.get_mut(all)));
    });
}

#[test]
fn closures_of_any_size_run_once_in_order_and_a_panic_goes_no_further() {
    #[repr(align(64))]
    struct Aligned(u64);
    let (world, (send, ran)) = (World::new(), mpsc::channel());
    world.run("main", 0, |me| {
        let [small, large, aligned] = [(); 3].map(|()| send.clone());
        let (words, value) = ([2; 100], Aligned(3));
        world.defer(move || small.send(1).unwrap());
        world.defer(|| panic!("a deferred closure's own fault"));
        world.defer(move || large.send(words[99]).unwrap());
        world.defer(move || aligned.send({ value }.0).unwrap());
        assert!(ran.try_recv().is_err(), "deferring was a safepoint");
        me.blocking(|| ());
    });
    assert_eq!(Vec::from_iter(ran.try_iter()), [1, 2, 3]);
}

#[test]
fn a_long_chain_of_closures_that_each_defer_the_next_needs_no_stack() {
    fn chain(world: World<u64>, left: usize, value: Arc<()>) {
        match left {
            0 => drop(value),
            _ => world.clone().defer(move || chain(world, left - 1, value)),
        }
    }
    watched(|| {
        let census = Census::default();
        chain(World::new(), 5 * MANY, census.value());
        until(|| census.alive() == 0);
    });
}

#[test]
fn a_closure_runs_outside_the_worlds_lock_and_cannot_use_the_handle() {
    watched(|| {
        let (world, (send, ran)) = (World::new(), mpsc::channel());
        let me = running(&world, "me");
        let same = world.clone();
        world.defer(move || {
            panics_with("inside a deferred closure", current::poll);
            send.send(same.threads().len()).unwrap();
        });
        let region = me.no_suspend();
        me.enter(|| me.poll());
        assert!(ran.try_recv().is_err(), "it ran in a region");
        drop(region);
        me.enter(|| me.poll());
        assert_eq!(ran.try_recv(), Ok(1));
    });
}

#[test]
fn what_an_exiting_thread_or_its_state_defers_is_run() {
    let (world, census) = (World::<Box<dyn Send>>::new(), Arc::new(Census::default()));
    let state = || {
        let (world, census) = (world.clone(), census.clone());
        Box::new(OnDrop(move || world.defer(census.closure())))
    };
    world.run("thread", state(), |_| world.defer(census.closure()));
    drop(world.attach("cancelled task", state()).drive(async {}));
    watched(move || until(|| census.alive() == 0));
}

#[test]
fn a_thread_that_runs_alone_drops_at_once_until_another_runs() {
    let (world, census) = (World::new(), Census::default());
    let (cell, other) = (RcuCell::new(&world, census.value()), world.attach("other", 0));
    world.run("me", 0, |me| {
        for _ in 0..3 {
            for _ in 0..MANY / 10 {
                cell.store(me, census.value());
                world.defer(census.closure());
                assert_eq!(census.alive(), 2);
                me.poll();
                assert_eq!(census.alive(), 1);
            }
            other.set_mode(Mode::Cooperative);
            cell.store(me, census.value());
            assert_eq!(census.alive(), 2);
            me.blocking(|| other.set_mode(Mode::Preemptive));
            assert_eq!(census.alive(), 1);
        }
    });
}

#[test]
fn a_caller_that_is_at_no_safepoint_runs_no_closure_and_so_may_hold_its_lock() {
    watched(|| {
        let (world, free) = (World::<u64>::new(), Arc::new(std::sync::Mutex::new(0)));
        let (guard, same) = (free.lock().unwrap(), free.clone());
        world.defer(move || *same.lock().unwrap() += 1);
        let _busy = (world.begin_grace_period(), world.attach_with("", |_| 0));
        drop(guard);
        until(|| *free.lock().unwrap() == 1);
    });
}

#[test]
fn a_thread_that_ends_a_period_and_then_stays_away_keeps_no_garbage() {
    watched(|| {
        let (world, census) = (World::new(), Census::default());
        let me = running(&world, "me");
        world.defer(census.closure());
        let region = me.no_suspend();
        me.blocking(|| until(|| census.alive() == 0));
        drop(region);

        world.defer(census.closure());
        let hold = me.request().handing_over().hold(me.id()).unwrap();
        thread::spawn(move || (until(|| census.alive() == 0), drop(hold)));
        me.poll();
    });
}

#[test]
fn a_task_answers_at_a_checkpoint() {
    let (world, census) = (World::new(), Census::default());
    let mut task = Polled::new(world.attach("task", 0).drive(async {
        world.defer(census.closure());
        current::checkpoint().await;
        census.alive()
    }));
    assert_eq!(task.poll(), std::task::Poll::Ready(0));
}

#[test]
fn garbage_goes_at_a_shutdown_and_after_it() {
    watched(|| {
        let (world, census) = (World::new(), Census::default());
        let daemon = running(&world, "daemon");
        world.defer(census.closure());
        thread::spawn(move || {
            // The hold has been posted once the word has more than the summons in it.
            until(|| poll_word(&daemon).count_ones() > 1);
            daemon.poll();
        });
        world.request().shut_down().unwrap();
        until(|| census.alive() == 0);
        world.defer(census.closure());
        until(|| census.alive() == 0);
    });
}

#[test]
#[cfg_attr(miri, ignore = "there is no helper")]
fn a_shutdown_waits_for_a_closure_that_the_helper_is_running_and_says_so() {
    watched(|| {
        let (world, reports) = reporting();
        let (release, census) = (stuck_closure(&world), Census::default());
        assert!(matches!(world.request().timeout(SHORT).shut_down(), Err(Error::Busy)));
        reports.try_iter().for_each(drop);
        world.defer(census.closure());
        let rescuer = thread::spawn(move || (reports.recv().unwrap(), drop(release)).0);
        world.request().shut_down().unwrap();
        assert_eq!(census.alive(), 0);
        assert!(rescuer.join().unwrap().contains("deferred closures to return"));
    });
}

#[test]
#[cfg_attr(miri, ignore = "there is no helper")]
fn a_shutdown_gives_up_on_a_closure_that_keeps_deferring_itself() {
    fn again(world: World<u64>, value: std::sync::Weak<()>) {
        if value.strong_count() > 0 {
            world.clone().defer(move || again(world, value));
        }
    }
    watched(|| {
        let (world, value) = (World::new(), Arc::new(()));
        world.run("main", 0, |me| {
            again(world.clone(), Arc::downgrade(&value));
            assert!(matches!(me.request().timeout(SHORT).shut_down(), Err(Error::Busy)));
        });
    });
}

#[test]
#[cfg_attr(miri, ignore = "there is no helper")]
fn a_closure_that_shuts_the_world_down_does_not_wait_for_itself() {
    watched(|| {
        let (world, (send, outcome)) = (World::<u64>::new(), mpsc::channel());
        let same = world.clone();
        world.defer(move || send.send(same.request().shut_down()).unwrap());
        outcome.recv().unwrap().unwrap();
    });
}
