//! Code run on another thread's own stack.

use std::sync::atomic::{AtomicU32, Ordering::SeqCst};
use std::sync::{Arc, mpsc};
use std::{mem, thread};

use suspend_point::{Error, Mode, Thread, World};

use crate::support::*;

#[test]
fn a_call_runs_on_its_targets_own_thread() {
    watched(|| {
        let world = World::new();
        let worker = Worker::start(&world, "worker");
        let ids = |me: &Thread<u64>| (me.id(), thread::current().id());
        let (id, os_thread) = world.request().run_on(worker.remote.id(), ids).unwrap();
        assert!(id == worker.remote.id() && os_thread != thread::current().id());
        worker.finish();
    });
}

#[test]
fn an_evaluation_may_poll_block_and_collect_and_is_then_held_again() {
    watched(|| {
        let world = World::new();
        let (worker, other) = (Worker::start(&world, "worker"), Worker::start(&world, "other"));
        let (id, paused) = (worker.remote.id(), world.suspend_for_debugger(LONG).unwrap());
        let counts = (worker.count(&world), other.count(&world));
        for _ in 0..100 {
            let evaluate = |me: &Thread<u64>| {
                me.poll();
                me.blocking(thread::yield_now);
                let stopped = me.request().stop(|all| all.len()).unwrap();
                me.enter_no_suspend();
                mem::forget(me.cooperative());
                me.set_mode(Mode::Preemptive);
                stopped
            };
            assert_eq!(world.request().lifting(&paused).run_on(id, evaluate).unwrap(), 2);
            assert!(worker.remote.is_parked());
        }
        assert_eq!((worker.count(&world), other.count(&world)), counts);
        drop(paused);
        worker.finish();
        other.finish();
    });
}

#[test]
fn a_call_lifts_only_its_callers_own_holds() {
    watched(|| {
        let world = World::new();
        let worker = Worker::start(&world, "worker");
        let id = worker.remote.id();
        let (ours, theirs) = (world.request().hold(id).unwrap(), world.request().hold(id).unwrap());
        assert!(matches!(world.request().run_on(id, |_| {}), Err(Error::Held(_))));
        assert!(matches!(world.request().lifting(&ours).run_on(id, |_| {}), Err(Error::Held(_))));
        drop(theirs);
        let paused = world.suspend_for_debugger(LONG).unwrap();
        assert!(matches!(world.request().lifting(&ours).run_on(id, |_| {}), Err(Error::Held(_))));
        world.request().lifting(&ours).lifting(&paused).run_on(id, |_| {}).unwrap();
        drop((ours, paused));
        worker.finish();
    });
}

#[test]
fn a_held_target_that_is_not_at_a_poll_is_an_error_at_once() {
    watched(|| {
        let world = World::new();
        let blocked = world.attach("blocked", 0);
        let remote = blocked.remote().clone();
        let hold = world.request().hold(remote.id()).unwrap();
        let call = || world.request().lifting(&hold).run_on(remote.id(), |_| {});
        assert!(matches!(call(), Err(Error::NotAtPoll(_))));
        let entering = thread::spawn(move || _ = blocked.set_mode(Mode::Cooperative));
        until(|| remote.is_parked());
        assert!(matches!(call(), Err(Error::NotAtPoll(_))));
        drop(hold);
        entering.join().unwrap();
    });
}

#[test]
fn a_call_runs_only_at_a_poll_outside_regions_with_state_and_stops() {
    watched(|| {
        let world = World::new();
        let me = running(&world, "me");
        let id = me.id();
        thread::scope(|scope| {
            scope.spawn(|| world.request().run_on(id, |me| me.with_state(|n| *n = 1)).unwrap());
            until(|| is_armed(&me));
            drop((me.no_suspend(), me.poll()));
            me.with_state(|_| me.poll());
            me.request().stop(|_| me.poll()).unwrap();
            me.blocking(|| me.poll());
            assert_eq!(me.with_state(|n| *n), 0);
            me.poll();
            assert_eq!(me.with_state(|n| *n), 1);
        });
        assert!(!is_armed(&me));
    });
}

#[test]
fn a_calls_panic_goes_to_its_caller() {
    watched(|| {
        let world = World::new();
        let worker = Worker::start(&world, "worker");
        let (id, hold) = (worker.remote.id(), world.request().hold(worker.remote.id()).unwrap());
        panics_with("guest", || world.request().lifting(&hold).run_on(id, |_| panic!("guest")));
        assert!(worker.remote.is_parked());
        drop(hold);
        worker.finish();
    });
}

#[test]
fn a_timeout_withdraws_a_call_that_has_not_started() {
    watched(|| {
        let (world, captured) = (World::new(), Arc::new(()));
        let (slow, copy) = (running(&world, "slow"), captured.clone());
        let call = move |me: &Thread<u64>| (me.with_state(|n| *n = 1), copy);
        assert_eq!(stragglers(world.request().timeout(SHORT).run_on(slow.id(), call)), ["slow"]);
        assert_eq!(Arc::strong_count(&captured), 1);
        slow.poll();
        assert!(slow.with_state(|n| *n == 0) && !is_armed(&slow));
    });
}

#[test]
fn a_timeout_interrupts_a_call_that_has_started() {
    const ABORT: u32 = 8;
    watched(|| {
        // A request's deadline is looked at after its kick, so this one passes once the call runs.
        let (started, starts) = mpsc::channel::<()>();
        let starts = std::sync::Mutex::new(starts);
        let world = World::builder().kick(move |_| _ = starts.lock().unwrap().recv()).build();
        let me = running(&world, "me");
        let id = me.id();
        let endless = move |me: &Thread<u64>| {
            drop(started);
            until(|| me.poll() & ABORT != 0);
        };
        thread::scope(|scope| {
            let request = || world.request().timeout(SHORT).interrupt_on_timeout(ABORT);
            let caller = scope.spawn(move || request().run_on(id, endless));
            until(|| is_armed(&me));
            assert_eq!(me.poll(), 0, "the interrupt outlived the call");
            assert!(matches!(caller.join().unwrap(), Err(Error::StillRunning(_))));
        });
    });
}

#[test]
fn a_call_that_could_never_run_is_refused() {
    watched(|| {
        let world = World::new();
        let (me, other) = (running(&world, "me"), running(&world, "other"));
        let (id, other_id) = (me.id(), other.id());
        assert!(matches!(me.request().run_on(id, |_| {}), Err(Error::WouldDeadlock(_))));
        let caller = thread::spawn(move || other.request().run_on(id, |_| {}));
        until(|| is_armed(&me));
        assert!(matches!(me.request().run_on(other_id, |_| {}), Err(Error::WouldDeadlock(_))));
        drop(me);
        assert!(matches!(caller.join().unwrap(), Err(Error::NoSuchThread(_))));
    });
}

#[test]
fn a_suspended_task_is_woken_to_run_a_call_and_nothing_else() {
    watched(|| {
        let (world, polls) = (&World::new(), &AtomicU32::new(0));
        let thread = world.attach("task", 7_u64);
        let id = thread.id();
        let mut task = Polled::new(thread.drive(std::future::poll_fn(|_| {
            polls.fetch_add(1, SeqCst);
            std::task::Poll::<()>::Pending
        })));
        assert!(task.poll().is_pending());
        let read = |me: &suspend_point::Thread<u64>| me.with_state(|state| *state);
        let suspension = world.suspend_for_debugger(LONG).unwrap();
        thread::scope(|scope| {
            let debugger = scope.spawn(|| {
                [(); 3].map(|()| world.request().lifting(&suspension).run_on(id, read).unwrap())
            });
            task.serve_until(|| debugger.is_finished());
            assert_eq!(debugger.join().unwrap(), [7; 3]);
        });
        assert_eq!(polls.load(SeqCst), 1);
        drop(suspension);
        task.serve_until(|| polls.load(SeqCst) == 2);
        thread::scope(|scope| {
            let caller = scope.spawn(|| world.request().run_on(id, read).unwrap());
            task.serve_until(|| caller.is_finished());
        });
    });
}

#[test]
fn a_call_can_hold_its_caller_though_that_is_light() {
    watched(|| {
        let world = World::builder().fenceless_after(Some(0)).build();
        let (worker, caller) = (Worker::start(&world, "worker"), world.attach("caller", 0));
        let id = caller.id();
        caller.pulse();
        let held =
            caller.request().run_on(worker.remote.id(), move |me| me.request().hold(id).map(drop));
        held.unwrap().unwrap();
        worker.finish();
    });
}

#[test]
fn one_poll_runs_every_call_that_is_waiting() {
    watched(|| {
        let (kick, kicks) = mpsc::channel();
        let world = World::builder().kick(move |_| _ = kick.send(thread::current().id())).build();
        let me = running(&world, "me");
        let (world, id) = (&world, me.id());
        thread::scope(|scope| {
            for _ in 0..2 {
                let call = |me: &Thread<u64>| me.with_state(|n| *n += 1);
                let caller = scope.spawn(move || world.request().run_on(id, call).unwrap());
                // It kicks once it has posted its call.
                kicks.iter().find(|&kicker| kicker == caller.thread().id());
            }
            me.poll();
            assert_eq!(me.detach(), 2);
        });
    });
}
