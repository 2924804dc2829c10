//! Stops, handshakes, deadlines, and threads that come and go.

use std::sync::{Arc, Mutex, mpsc};
use std::thread;

use suspend_point::current::Handle;
use suspend_point::{Error, Mode, World};

use crate::support::*;

#[test]
fn a_thread_that_never_polls_is_named_and_the_others_resume() {
    watched(|| {
        let world = World::new();
        let _deaf = running(&world, "deaf");
        let worker = Worker::start(&world, "worker");
        let error = world.request().timeout(SHORT).stop(|_| unreachable!()).unwrap_err();
        assert!(error.to_string().starts_with("timed out waiting for thread 1 (\"deaf\")"));
        assert!(worker.count(&world) < worker.count(&world));
        worker.finish();
    });
}

#[test]
fn a_late_request_names_every_straggler_and_no_blocked_thread() {
    watched(|| {
        let world = World::new();
        let threads = [running(&world, "a"), world.attach("blocked", 0), running(&world, "b")];
        assert_eq!(stragglers(world.request().timeout(SHORT).stop_owned()), ["a", "b"]);
        assert_eq!(stragglers(threads[0].request().timeout(SHORT).stop(|_| {})), ["b"]);
        assert_eq!(
            stragglers(world.request().timeout(SHORT).handshake(threads[0].id(), |_| {})),
            ["a"]
        );
        assert_eq!(
            stragglers(threads[0].request().timeout(SHORT).handshake(threads[2].id(), |_| {})),
            ["b"]
        );
        assert!(!threads.iter().any(is_armed));
    });
}

#[test]
fn a_request_that_never_gets_its_turn_is_busy() {
    watched(|| {
        let world = World::<u64>::new();
        let token = world.stop_owned();
        assert!(matches!(world.request().timeout(SHORT).stop(|_| {}), Err(Error::Busy)));
        drop(token);
        world.stop(|all| assert!(all.is_empty()));
    });
}

#[test]
fn a_newcomer_is_not_in_the_set_and_does_not_run_until_the_resume() {
    watched(|| {
        let world = World::new();
        let _first = world.attach("first", 0);
        let mut token = world.stop_owned();
        let newcomer = world.attach("newcomer", 0);
        let remote = newcomer.remote().clone();
        let newcomer = thread::spawn(move || newcomer.pulse());
        until(|| remote.is_parked() || newcomer.is_finished());
        assert!(remote.is_parked());
        let mut all = token.stopped();
        assert_eq!((all.len(), all.get_mut(remote.id()), world.threads().len()), (1, None, 2));
        drop(world.attach("passer-by", 0));
        drop(token);
        newcomer.join().unwrap();
    });
}

#[test]
fn a_thread_that_detaches_stays_in_the_set_until_the_resume() {
    watched(|| {
        let world = World::new();
        let leaver = world.attach("leaver", 1);
        let id = leaver.id();
        let mut token = world.stop_owned();
        let leaver = thread::spawn(move || leaver.detach());
        until(|| world.thread(id).is_none());
        *token.stopped().get_mut(id).unwrap() = 2;
        drop(token);
        assert_eq!(leaver.join().unwrap(), 2);
    });
}

#[test]
fn a_state_attached_by_a_cooperative_thread_is_in_the_stop_that_waits_for_it() {
    watched(|| {
        let world = World::new();
        let parent = running(&world, "parent");
        let collector = thread::spawn(move || world.stop(|all| all.len()));
        until(|| is_armed(&parent));
        let _child = parent.world().attach("child", 7);
        parent.poll();
        assert_eq!(collector.join().unwrap(), 2);
    });
}

#[test]
fn a_cooperative_thread_can_detach_another_handle_while_a_stop_waits_for_it() {
    watched(|| {
        let world = World::new();
        let (parent, never_started) = (running(&world, "parent"), world.attach("child", 7));
        let collector =
            thread::spawn(move || world.request().timeout(LONG / 20).stop(|all| all.len()));
        until(|| is_armed(&parent));
        assert_eq!(never_started.detach(), 7);
        parent.poll();
        assert_eq!(collector.join().unwrap().unwrap(), 1);
    });
}

#[test]
fn a_handle_dropped_inside_its_own_stop_keeps_its_state_until_the_resume() {
    watched(|| {
        let (world, state) = (World::new(), Arc::new(()));
        let handle = world.attach("dropped", state.clone());
        world.stop(|all| {
            drop(handle);
            assert_eq!(Arc::strong_count(all.iter().next().unwrap().1), 2);
        });
        assert_eq!(Arc::strong_count(&state), 1);
    });
}

#[test]
fn two_threads_that_request_a_stop_at_once_both_finish() {
    watched(|| {
        let world = World::new();
        // Neither polls, so the first stop can begin only because the second requester waits.
        let requesters = [running(&world, "a"), running(&world, "b")].map(|me| {
            thread::spawn(move || {
                me.request().stop(|all| all.iter_mut().for_each(|(_, stops)| *stops += 1)).unwrap();
                me.set_mode(Mode::Preemptive);
                me
            })
        });
        let requesters = requesters.map(|requester| requester.join().unwrap());
        assert_eq!(requesters.map(|me| me.detach()), [2, 2]);
    });
}

#[test]
fn every_thread_runs_between_back_to_back_stops() {
    watched(|| {
        let world = World::new();
        let workers = ["a", "b", "c"].map(|name| Worker::start(&world, name));
        let counts = || world.stop(|all| all.iter().map(|(_, count)| *count).collect::<Vec<_>>());
        let rounds: Vec<_> = (0..100).map(|_| counts()).collect();
        for pair in rounds.windows(2) {
            assert!(pair[0].iter().zip(&pair[1]).all(|(before, after)| before < after));
        }
        assert!(workers.map(Worker::finish).iter().all(|&count| count >= 99));
    });
}

#[test]
fn an_owned_stop_begins_on_one_thread_is_used_by_several_and_ends_on_another() {
    watched(|| {
        let world = World::new();
        let workers = ["a", "b"].map(|name| Worker::start(&world, name));
        let token = world.stop_owned();
        thread::scope(|scope| {
            for (thread, _) in world.stop_in_force().unwrap().iter() {
                let world = &world;
                let state = move || world.stop_in_force().unwrap().get(thread.id()).unwrap();
                // SAFETY: the token is alive, and each state goes to one thread.
                scope.spawn(move || unsafe { *state() = 1 << 40 });
            }
        });
        thread::spawn(move || drop(token)).join().unwrap();
        assert!(workers.map(Worker::finish).iter().all(|&count| count >= 1 << 40));
    });
}

#[test]
fn one_thread_can_stop_two_worlds_at_once() {
    watched(|| {
        let (left, right) = (World::new(), World::new());
        let (me, other) = (left.attach("me", 1), right.attach("other", 2));
        me.request()
            .stop(|here| {
                right.stop(|there| {
                    std::mem::swap(
                        here.get_mut(me.id()).unwrap(),
                        there.get_mut(other.id()).unwrap(),
                    );
                });
            })
            .unwrap();
        assert_eq!((me.detach(), other.detach()), (2, 1));
    });
}

#[test]
fn a_handshake_stops_only_its_target() {
    watched(|| {
        let world = World::new();
        let (me, deaf) = (running(&world, "me"), running(&world, "deaf"));
        let worker = Worker::start(&world, "target");
        me.request()
            .handshake(worker.remote.id(), |_| {
                assert!(worker.remote.is_parked() && !is_armed(&deaf));
                world.attach("newcomer", 0).pulse();
            })
            .unwrap();
        worker.finish();
    });
}

#[test]
fn a_handshake_reaches_a_blocked_thread_or_oneself_but_not_a_detached_one() {
    watched(|| {
        let world = World::new();
        let (me, blocked) = (running(&world, "me"), world.attach("blocked", 5));
        let id = blocked.id();
        assert_eq!(me.request().handshake(id, |state| *state).unwrap(), 5);
        assert_eq!(me.request().handshake(me.id(), |state| *state).unwrap(), 0);
        drop(blocked);
        assert!(
            matches!(me.request().handshake(id, |_| {}), Err(Error::NoSuchThread(gone)) if gone == id)
        );
        me.request().stop(|all| assert_eq!(all.len(), 1)).unwrap();
    });
}

#[test]
fn a_requester_may_poll_block_and_re_enter_inside_its_own_stop() {
    watched(|| {
        let me = running(&World::new(), "me");
        me.request()
            .stop(|all| {
                me.poll();
                me.blocking(|| me.pulse());
                *all.get_mut(me.id()).unwrap() = 3;
            })
            .unwrap();
        assert_eq!(me.with_state(|state| *state), 3);
    });
}

#[test]
fn the_hook_kicks_running_threads_and_the_report_names_the_slowest() {
    watched(|| {
        let (kick, kicks) = mpsc::channel();
        let world = World::builder().kick(move |thread| kick.send(thread.id()).unwrap()).build();
        let (_blocked, slow) = (world.attach("blocked", 0), running(&world, "slow"));
        let id = slow.id();
        let slow = thread::spawn(move || {
            let kicked = kicks.recv().unwrap();
            thread::sleep(SHORT);
            slow.poll();
            (kicked, kicks.try_iter().count())
        });
        let report = world.stop(|all| all.report());
        assert_eq!(slow.join().unwrap(), (id, 0));
        assert_eq!(report.slowest, Some(id));
        assert!(report.time_to_safepoint >= SHORT);
        assert_eq!(world.stop_owned().stopped().report().slowest, None);
    });
}

#[test]
fn a_panic_in_a_closure_resumes_the_world() {
    watched(|| {
        let world = World::new();
        let (worker, me) = (Worker::start(&world, "worker"), world.attach("me", 0));
        panics_with("outsider", || world.stop(|_| panic!("outsider")));
        panics_with("attached", || me.request().stop(|_| panic!("attached")).unwrap());
        panics_with("one", || me.request().handshake(worker.remote.id(), |_| panic!("one")));
        me.cooperative().with_state(|_| {});
        worker.finish();
        world.suspend_for_debugger(LONG).map(drop).unwrap();
    });
}

#[test]
fn a_panic_in_the_hook_rolls_the_request_back() {
    watched(|| {
        let world = World::builder().kick(|_| panic!("hook")).build();
        let thread = running(&world, "thread");
        panics_with("hook", || world.stop(|_| {}));
        panics_with("hook", || world.suspend_for_debugger(LONG));
        let paused = thread.blocking(|| {
            let paused = world.suspend_for_debugger(LONG).unwrap();
            paused.release(thread.id()).unwrap();
            paused
        });
        panics_with("hook", || paused.hold(thread.id(), LONG));
        assert!(!is_armed(&thread));
    });
}

#[test]
fn a_thread_that_panics_while_cooperative_does_not_hold_up_a_stop() {
    watched(|| {
        let world = World::new();
        let doomed = running(&world, "doomed");
        let doomed = thread::spawn(move || {
            until(|| is_armed(&doomed));
            doomed.with_state(|_| panic!("on purpose"));
        });
        world.stop(|_| {});
        assert!(doomed.join().is_err() && world.threads().is_empty());
    });
}

#[test]
fn threads_that_wait_on_ones_own_stop_are_stalled_and_blocked_ones_are_not() {
    watched(|| {
        let world = World::new();
        let (me, blocked) = (running(&world, "me"), world.attach("blocked", 0));
        let (worker, rival) = (Worker::start(&world, "worker"), world.attach("rival", 0));
        let (rival_id, bystander) = (rival.id(), Mutex::new(world.attach("bystander", 0)));
        let rival = me
            .request()
            .stop(|_| {
                let rival = thread::spawn(move || rival.request().stop(|_| {}).unwrap());
                until(|| Handle::from(&me).is_stalled(rival_id));
                assert!(
                    Handle::from(&me).is_stalled(worker.remote.id())
                        && !Handle::from(&me).is_stalled(blocked.id())
                );
                // The stop will end without the bystander's help, so it may wait.
                let asks =
                    || Handle::from(&*bystander.lock().unwrap()).is_stalled(worker.remote.id());
                assert!(!thread::scope(|scope| scope.spawn(asks).join().unwrap()));
                rival
            })
            .unwrap();
        me.blocking(|| (rival.join().unwrap(), worker.finish()));
    });
}

#[test]
fn to_an_outsider_its_own_stop_and_any_token_stall_a_thread_and_another_threads_stop_does_not() {
    watched(|| {
        let world = World::new();
        let (worker, waiter) = (Worker::start(&world, "worker"), world.attach("waiter", 0));
        let (ids, ticket) = ([worker.remote.id(), waiter.id()], world.ticket());
        let waiter = thread::spawn(move || waiter.request().wait_for_collection(ticket));
        let stalled = || ids.map(|id| world.is_stalled(id));
        world.stop(|_| {
            until(|| stalled() == [true; 2]);
            assert_eq!(thread::scope(|scope| scope.spawn(stalled).join().unwrap()), [false; 2]);
        });
        assert_eq!(stalled(), [false; 2]);
        let mut token = world.stop_owned();
        until(|| stalled() == [true; 2]);
        token.mark_collection();
        drop(token);
        waiter.join().unwrap().unwrap();
        worker.finish();
    });
}
