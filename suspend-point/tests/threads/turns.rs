//! Whose turn it is: conditions, deadlines, order, and handshakes that overlap.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Barrier, Mutex, mpsc};
use std::thread;
use std::time::Duration;

use suspend_point::{Error, Mode, Thread, World};

use crate::support::*;

#[test]
fn a_handshake_runs_at_once_while_another_waits_for_a_slow_thread() {
    watched(|| {
        let world = World::new();
        let (slow, idle) = (running(&world, "slow"), world.attach("idle", 7));
        let slow_id = slow.id();
        thread::scope(|scope| {
            scope.spawn(|| world.request().handshake(slow_id, |_| {}).unwrap());
            until(|| is_armed(&slow));
            let at_once = || world.request().timeout(Duration::ZERO);
            assert_eq!(at_once().handshake(idle.id(), |n| *n).unwrap(), 7);
            assert!(matches!(at_once().handshake(slow_id, |_| {}), Err(Error::Busy)));
            slow.poll();
        });
    });
}

#[test]
fn two_threads_can_be_inside_handshakes_with_each_other() {
    watched(|| {
        let (world, both_inside) = (World::new(), &Barrier::new(2));
        let (a, b) = (running(&world, "a"), running(&world, "b"));
        let others = [b.id(), a.id()];
        thread::scope(|scope| {
            for (me, other) in [a, b].into_iter().zip(others) {
                scope.spawn(move || {
                    // Whichever is first waits for this one, which has no safepoint before its own.
                    let inside = |n: &mut u64| (*n += 1, both_inside.wait());
                    me.request().handshake(other, inside).unwrap();
                    assert_eq!(me.detach(), 1);
                });
            }
        });
    });
}

#[test]
fn of_eight_threads_that_want_a_stop_for_one_job_only_one_stops() {
    watched(|| {
        let (kicks, stops) = (Arc::new(AtomicUsize::new(0)), &AtomicUsize::new(0));
        let (world, (jobs_done, gate)) = (&World::new(), &(AtomicUsize::new(0), Barrier::new(8)));
        thread::scope(|scope| {
            for _ in 0..8 {
                scope.spawn(|| {
                    world.run("", (), |me| {
                        for job in 1..=50 {
                            me.blocking(|| gate.wait());
                            let request = me.request().unless(|| jobs_done.load(Relaxed) == job);
                            let work =
                                || (jobs_done.store(job, Relaxed), stops.fetch_add(1, Relaxed));
                            let result = request.stop(|_| work());
                            assert!(matches!(result, Ok(_) | Err(Error::NotNeeded)));
                        }
                    });
                });
            }
        });
        assert_eq!(stops.load(Relaxed), 50);

        let counted = kicks.clone();
        let world = World::builder().kick(move |_| _ = counted.fetch_add(1, Relaxed)).build();
        let busy = running(&world, "never polls");
        let needless = || world.request().unless(|| !is_armed(&busy));
        assert!(matches!(needless().stop(|_| {}), Err(Error::NotNeeded)));
        assert!(matches!(needless().handshake(busy.id(), |_| {}), Err(Error::NotNeeded)));
        assert!(matches!(needless().handshake_each(|_, _| {}), Err(Error::NotNeeded)));
        assert!(matches!(needless().hold(busy.id()), Err(Error::NotNeeded)));
        assert_eq!(kicks.load(Relaxed), 0);
    });
}

#[test]
fn code_inside_a_stop_can_learn_that_it_is() {
    watched(|| {
        let world = &World::new();
        let (me, other) = (running(world, "me"), world.attach("other", 7));
        assert!(world.stop_in_force().is_none());
        let ended = me
            .request()
            .stop(|_| {
                let stop = world.stop_in_force().unwrap();
                assert!(stop.is_callers());
                let is_theirs = || world.stop_in_force().unwrap().is_callers();
                assert!(!thread::scope(|scope| scope.spawn(is_theirs).join().unwrap()));
                // SAFETY: the stop is in force, and nothing else uses the state.
                assert_eq!(unsafe { *stop.get(other.id()).unwrap() }, 7);
                let newcomer = world.attach("newcomer", 0);
                assert_eq!((stop.iter().count(), stop.get(newcomer.id())), (2, None));
                stop
            })
            .unwrap();
        me.request()
            .stop(|_| assert_eq!((ended.iter().count(), ended.get(other.id())), (0, None)))
            .unwrap();
    });
}

#[test]
fn nobody_waits_for_a_turn_while_having_one() {
    watched(|| {
        let world = World::new();
        let (a, b) = (world.attach("a", 0), world.attach("b", 0));
        let nest = || {
            panics_with("one's own", || world.request().stop(|_| {}));
            panics_with("one's own", || world.request().handshake(b.id(), |_| {}));
            panics_with("one's own", || world.request().handshake_each(|_, _| {}));
            panics_with("one's own", || world.request().run_on(b.id(), |_| {}));
        };
        world.request().stop(|_| nest()).unwrap();
        world.request().handshake(a.id(), |_| nest()).unwrap();
        world.request().handshake_each(|_, _| nest()).unwrap();
        let escape = |_: &mut u64| {
            panics_with("own handshake", || a.request().handshake(b.id(), |_| {}));
            panics_with("own handshake", || a.set_mode(Mode::Cooperative));
        };
        a.request().handshake(b.id(), escape).unwrap();
    });
}

#[test]
fn an_owned_stop_exempts_its_cooperative_caller() {
    watched(|| {
        let world = World::new();
        let worker = Worker::start(&world, "worker");
        let me = running(&world, "me");
        let mut token = me.request().stop_owned().unwrap();
        assert!(token.stopped().len() == 2 && worker.remote.is_parked());
        me.poll();
        me.blocking(|| {});
        panics_with("one's own stop", || me.with_state(|_| {}));
        panics_with("one's own", || me.request().stop(|_| {}).unwrap());
        thread::spawn(move || drop(token)).join().unwrap();
        me.with_state(|_| {});
        *me.request().stop_owned().unwrap().stopped().get_mut(me.id()).unwrap() = 9;
        me.run(|me| {
            assert_eq!(*me.state(), 9);
            me.enter(|raw| panics_with("`Mutator`", || raw.request().stop_owned()));
        });
        worker.finish();
    });
}

#[test]
fn a_kept_stop_lasts_until_any_thread_resumes_it() {
    watched(|| {
        let world = World::new();
        let worker = Worker::start(&world, "worker");
        world.stop_owned().keep();
        assert!(worker.remote.is_parked() && world.stop_in_force().is_some());
        assert!(thread::scope(|scope| scope.spawn(|| world.resume()).join().unwrap()));
        assert!(!world.resume() && world.stop_in_force().is_none());
        worker.finish();
    });
}

#[test]
fn requesters_that_conflict_are_served_in_order_of_arrival() {
    watched(|| {
        let (world, order) = (&World::new(), &Mutex::new(Vec::new()));
        let target = world.attach("target", 0);
        let id = target.id();
        let askers: Vec<_> = (0..24).map(|_| world.attach("", 0)).collect();
        let token = world.stop_owned();
        let ask = move |number: usize, me: &Thread<u64>| {
            let note = || order.lock().unwrap().push(number);
            match number % 6 {
                0 | 1 => me.request().stop(|_| note()).unwrap(),
                2 | 3 | 5 => me.request().handshake(id, |_| note()).unwrap(),
                _ => {
                    let visit = |it: &suspend_point::Remote, _: &mut u64| {
                        (it.id() == id).then(note);
                    };
                    me.request().handshake_each(visit).unwrap();
                }
            }
        };
        thread::scope(|scope| {
            for (number, me) in askers.into_iter().enumerate() {
                let asker = me.id();
                scope.spawn(move || ask(number, &me));
                until(|| world.is_stalled(asker));
            }
            drop(token);
        });
        assert_eq!(*order.lock().unwrap(), Vec::from_iter(0..24));
    });
}

#[test]
fn a_queued_stop_goes_before_later_handshakes() {
    watched(|| {
        let world = &World::new();
        let (a, b, stopper) = (world.attach("a", 0), world.attach("b", 0), world.attach("", 0));
        let (b_id, stopper_id) = (b.id(), stopper.id());
        thread::scope(|scope| {
            let inside = |_: &mut u64| {
                scope.spawn(move || stopper.request().stop(|_| {}).unwrap());
                until(|| world.is_stalled(stopper_id));
                let later = move || world.request().timeout(SHORT).handshake(b_id, |_| {});
                assert!(matches!(scope.spawn(later).join().unwrap(), Err(Error::Busy)));
            };
            world.request().handshake(a.id(), inside).unwrap();
        });
    });
}

#[test]
fn stops_with_no_gap_starve_no_deadline_and_no_attach() {
    watched(|| {
        let (world, done, stops) = (&World::new(), &AtomicBool::new(false), &AtomicUsize::new(0));
        let _crowd: Vec<_> = (0..1000).map(|_| world.attach("", 0)).collect();
        let me = world.attach("me", 0);
        let id = me.id();
        thread::scope(|scope| {
            // Each of these stops lasts until `me` is in the queue, and the next is asked at once.
            scope.spawn(move || {
                while !done.load(Relaxed) {
                    world.stop(|_| {
                        stops.fetch_add(1, Relaxed);
                        until(|| world.is_stalled(id) || done.load(Relaxed));
                    });
                }
            });
            for round in 1..=50 {
                until(|| stops.load(Relaxed) == round);
                drop(world.attach("newcomer", 0));
                me.request()
                    .stop(|_| assert_eq!(stops.load(Relaxed), round, "a later stop went first"))
                    .unwrap();
            }
            until(|| stops.load(Relaxed) == 51);
            assert!(matches!(world.request().timeout(SHORT).stop(|_| {}), Err(Error::Busy)));
            done.store(true, Relaxed);
        });
    });
}

#[test]
fn a_stop_that_follows_another_in_a_crowd_still_lets_a_parked_thread_run() {
    watched(|| {
        let (world, counts) = (&World::new(), &Mutex::new(Vec::new()));
        let _crowd: Vec<_> = (0..20).map(|_| world.attach("", 0)).collect();
        let worker = Worker::start(world, "worker");
        let (id, askers) = (worker.remote.id(), [(); 10].map(|()| world.attach("", 0)));
        let token = world.stop_owned();
        thread::scope(|scope| {
            for me in askers {
                let asker = me.id();
                let read = move |count: u64| counts.lock().unwrap().push(count);
                scope.spawn(move || {
                    me.request().stop(|all| read(*all.get_mut(id).unwrap())).unwrap()
                });
                until(|| world.is_stalled(asker));
            }
            drop(token);
        });
        assert!(counts.lock().unwrap().is_sorted_by(|a, b| a < b), "{counts:?}");
        worker.finish();
    });
}

#[test]
fn a_kick_is_repeated_only_if_asked() {
    watched(|| {
        let (kick, kicks) = mpsc::channel();
        let builder = |kick: mpsc::Sender<()>| World::builder().kick(move |_| _ = kick.send(()));
        let world = builder(kick.clone()).build();
        let _deaf = running(&world, "deaf");
        assert_eq!(stragglers(world.request().timeout(4 * SHORT).stop(|_| {})), ["deaf"]);
        assert_eq!(kicks.try_iter().count(), 1);

        let world = builder(kick).kick_every(Duration::from_micros(100)).build();
        let cpu = running(&world, "loses two kicks each time");
        let id = cpu.id();
        let requests: [&(dyn Fn() + Sync); 4] = [
            &|| world.stop(|_| {}),
            &|| world.request().handshake(id, |_| {}).unwrap(),
            &|| drop(world.request().handshake_each(|_, _| {}).unwrap()),
            &|| drop(world.request().hold(id).unwrap()),
        ];
        for request in requests {
            thread::scope(|scope| {
                scope.spawn(request);
                kicks.iter().nth(2);
                cpu.poll();
            });
            kicks.try_iter().for_each(drop);
        }
    });
}

#[test]
fn an_interrupt_can_be_withdrawn_from_outside() {
    let me = World::new().attach("me", 0);
    me.remote().interrupt(0b11);
    assert_eq!(me.remote().withdraw_interrupts(0b110), 0b10);
    assert_eq!((me.take_interrupts(me.poll()), me.remote().withdraw_interrupts(1)), (1, 0));
}

#[test]
fn a_handshake_with_each_thread_returns_the_late_and_keeps_nobody_for_them() {
    watched(|| {
        let world = World::new();
        let (slow, _idle) = (running(&world, "slow"), world.attach("idle", 0));
        let mut visited = Vec::new();
        let request = world.request().timeout(SHORT);
        let late = request.handshake_each(|it, _| visited.push(it.name().to_owned())).unwrap();
        assert_eq!(visited, ["idle"]);
        assert_eq!(Vec::from_iter(late.iter().map(|it| it.name())), ["slow"]);
        assert!(!is_armed(&slow));

        let worker = Worker::start(&world, "worker");
        let (visit, visits) = mpsc::channel();
        thread::scope(|scope| {
            let each = |it: &suspend_point::Remote, _: &mut u64| visit.send(it.id()).unwrap();
            let sweep = scope.spawn({
                let world = &world;
                move || world.request().handshake_each(each).unwrap()
            });
            visits.iter().find(|&id| id == worker.remote.id());
            // The worker goes on, and its turn is free, while the slow thread is still awaited.
            let before = worker.count(&world);
            until(|| worker.count(&world) > before);
            slow.poll();
            assert!(sweep.join().unwrap().is_empty());
        });
        worker.finish();
    });
}

#[cfg(target_os = "linux")]
#[test]
fn queued_stops_are_woken_one_at_a_time() {
    const THREADS: usize = 200;
    watched(|| {
        let (world, total) = (World::new(), &AtomicUsize::new(0));
        let askers = Vec::from_iter((0..THREADS).map(|_| world.attach("", ())));
        let (ids, token) = (Vec::from_iter(askers.iter().map(Thread::id)), world.stop_owned());
        thread::scope(|scope| {
            for me in askers {
                scope.spawn(move || {
                    let before = sleeps();
                    me.request().stop(|_| total.fetch_add(sleeps() - before, Relaxed)).unwrap();
                });
            }
            ids.into_iter().for_each(|id| until(|| world.is_stalled(id)));
            drop(token);
        });
        // Waking everyone each time would take a hundred each.
        assert!(total.load(Relaxed) < 10 * THREADS, "{total:?} sleeps");
    });
}

#[cfg(target_os = "linux")]
#[test]
fn a_requester_that_waits_for_one_thread_never_gives_its_core_away() {
    watched(|| {
        let world = World::new();
        let _slow = running(&world, "slow");
        if crate::seccomp::forbid(libc::SYS_sched_yield, libc::SECCOMP_RET_KILL_PROCESS) {
            assert_eq!(stragglers(world.request().timeout(SHORT).stop(|_| {})), ["slow"]);
        }
    });
}
