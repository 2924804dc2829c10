//! Forking, while other threads do everything that they can.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::thread;
use std::time::Duration;

use suspend_point::{Error, Forked, Mode, Remote, Thread, World};

use crate::alone;
use crate::support::*;

/// Forks, and fails if `in_child` panics or hangs there.
pub fn fork<T>(me: &Thread<T>, in_child: impl FnOnce(Vec<(Remote, T)>)) {
    // SAFETY: the child uses only the world and the allocator, and exits.
    match unsafe { me.request().fork(|| libc::fork()) }.unwrap() {
        Forked::Child(_, lost) => finish_child(|| in_child(lost)),
        Forked::Parent(child) => me.blocking(|| expect_success(child)),
    }
}

fn finish_child(test: impl FnOnce()) -> ! {
    // SAFETY: neither call touches memory.
    unsafe {
        libc::alarm(LONG.as_secs() as u32 / 2);
        libc::_exit(i32::from(catch_unwind(AssertUnwindSafe(test)).is_err()))
    }
}

fn expect_success(child: libc::pid_t) {
    let mut status = -1;
    // SAFETY: the call writes only to `status`.
    assert_eq!(unsafe { libc::waitpid(child, &mut status, 0) }, child);
    assert!(status != libc::SIGALRM, "the child hung");
    assert_eq!(status, 0, "the child failed");
}

#[test]
fn the_child_is_handed_the_lost_states_and_their_handles_are_harmless() {
    alone(|| {
        let world = World::new();
        let (me, lost) = (running(&world, "me"), world.attach("lost", 7));
        let hold = world.request().hold(lost.id()).unwrap();
        fork(&me, |states| {
            assert_eq!(Vec::from_iter(states.iter().map(|(it, n)| (it.name(), *n))), [("lost", 7)]);
            panics_with("a fork lost", || lost.poll());
            panics_with("a fork lost", || lost.set_mode(Mode::Cooperative));
            panics_with("a fork lost", || lost.request().stop(|_| {}).unwrap());
            drop((lost, hold));
            assert_eq!(me.request().stop(|all| all.len()).unwrap(), 1);
        });
    });
}

#[test]
fn a_fork_inside_the_callers_own_stop_ends_with_that_stop() {
    alone(|| {
        let world = World::new();
        let (me, worker) = (running(&world, "me"), Worker::start(&world, "worker"));
        let mut token = me.request().stop_owned().unwrap();
        fork(&me, |lost| {
            let all = token.stopped();
            assert_eq!((lost.len(), all.len(), all.iter().count()), (1, 1, 1));
            assert!(!worker.remote.is_parked());
            drop(token);
            assert_eq!(me.request().stop(|all| all.len()).unwrap(), 1);
        });
        worker.finish();
    });
}

#[test]
fn the_child_does_not_run_a_lost_threads_call() {
    alone(|| {
        let world = World::new();
        let me = running(&world, "me");
        let id = me.id();
        let calls = |me: &Thread<u64>| (me.poll(), me.with_state(|n| *n)).1;
        thread::scope(|scope| {
            scope.spawn(|| world.request().run_on(id, |me| me.with_state(|n| *n += 1)).unwrap());
            until(|| is_armed(&me));
            fork(&me, |_| assert_eq!(calls(&me), 0));
            assert_eq!(calls(&me), 1);
        });
    });
}

#[test]
fn a_lost_threads_shutdown_does_not_go_on_in_the_child() {
    alone(|| {
        let world = World::new();
        let me = running(&world, "me");
        me.enter_no_suspend();
        thread::scope(|scope| {
            scope.spawn(|| world.request().shut_down().unwrap());
            until(|| is_armed(&me));
            fork(&me, |_| {
                me.leave_no_suspend();
                me.try_run(|me| me.poll()).unwrap();
            });
            drop(me);
        });
    });
}

#[test]
fn the_child_runs_the_closures_that_were_left_to_a_lost_thread() {
    alone(|| {
        let (world, census) = (World::new(), Census::default());
        let (me, reader) = (world.attach("me", 0), running(&world, "reader"));
        world.defer(census.closure());
        let summoned = poll_word(&reader);
        let reader = thread::spawn(move || {
            // So it ends the period as it parks for the fork, where it cannot run the closure.
            until(|| poll_word(&reader) != summoned);
            reader.poll();
        });
        fork(&me, |_| {
            assert_eq!(census.alive(), 1);
            me.run(|me| me.poll());
            assert_eq!(census.alive(), 0);
        });
        reader.join().unwrap();
    });
}

/// Makes one request after another, of every kind.
fn churn(world: &World<u64>, first: usize, done: &AtomicBool) {
    let mut me = running(world, "churn");
    for step in (first..).take_while(|_| !done.load(Relaxed)) {
        let threads = world.threads();
        let other = threads[step / 11 % threads.len()].id();
        let request = || me.request().timeout(Duration::from_millis(2));
        match step % 11 {
            0 => me.request().stop(|all| all.mark_collection()).unwrap(),
            1 => _ = request().handshake(other, |n| *n += 1),
            2 => _ = me.request().handshake(other, |n| *n += 1),
            3 => _ = request().handshake_each(|_, n| *n += 1),
            4 => me.blocking(|| drop(world.request().timeout(SHORT).hold(other))),
            5 => _ = request().run_on(other, |it| it.poll()),
            6 => _ = request().wait_for_collection(world.ticket()),
            7 => me.blocking(|| drop(world.suspend_for_debugger(SHORT))),
            8 => me.blocking(|| world.attach_with("born", |_| 0).detach_with(drop)),
            9 => {
                drop(me);
                me = running(world, "churn");
            }
            _ => _ = (me.no_suspend(), me.poll()),
        }
    }
}

#[test]
fn no_child_hangs_in_a_thousand_forks_under_every_operation() {
    alone(|| {
        let (world, done) = (&World::new(), &AtomicBool::new(false));
        let in_child = |me: &Thread<u64>| {
            assert_eq!(world.threads().len(), 1);
            let (ticket, newcomer) = (world.ticket(), world.attach("newcomer", 0));
            me.request().handshake(newcomer.id(), |n| *n += 1).unwrap();
            me.request().handshake_each(|_, n| *n += 1).unwrap();
            drop(me.request().hold(newcomer.id()).unwrap());
            me.blocking(|| drop(world.suspend_for_debugger(LONG).unwrap()));
            me.request().stop(|all| all.mark_collection()).unwrap();
            me.request().wait_for_collection(ticket).unwrap();
            assert_eq!(newcomer.detach(), 2);
        };
        thread::scope(|scope| {
            (0..4).for_each(|number| _ = scope.spawn(move || churn(world, 3 * number, done)));
            // No stop parks an outsider, so this one is often inside the world's own lock.
            scope.spawn(|| until(|| (world.threads(), done.load(Relaxed)).1));
            let forks = catch_unwind(AssertUnwindSafe(|| {
                let me = running(world, "forker");
                (0..1000).for_each(|_| fork(&me, |_| in_child(&me)));
            }));
            done.store(true, Relaxed);
            forks.unwrap();
        });
    });
}

#[test]
fn garbage_goes_on_both_sides_of_a_fork_even_from_a_busy_writer() {
    alone(|| {
        let (world, census) = (World::new(), Census::default());
        let (me, other) = (running(&world, "me"), world.attach("other", 0));
        let all_goes = || until(|| me.poll() == 0 && census.alive() == 0);
        for count in [1, 20_007] {
            me.run(|me| (0..count).for_each(|_| me.defer(census.closure())));
            all_goes();
            // These wait for the forker, so none is being dropped as it forks.
            other.run(|_| (0..7).for_each(|_| world.defer(census.closure())));
            me.enter(|| world.defer(census.closure()));
            fork(&me, |_| {
                all_goes();
                me.run(|me| (0..count).for_each(|_| me.defer(census.closure())));
                all_goes();
            });
            all_goes();
        }
    });
}

#[test]
fn joining_a_child_that_a_fork_has_lost_panics() {
    alone(|| {
        World::new().run("me", 0, |me| {
            let child = me.spawn("child", 0, |me| until(|| me.poll() != 0)).unwrap();
            // SAFETY: the child uses only the world and the allocator, and exits.
            match unsafe { me.request().fork(|| libc::fork()) }.unwrap() {
                Forked::Child(..) => finish_child(|| {
                    me.world().interrupt_all(1);
                    panics_with("stayed in the parent", || child.join(me));
                }),
                Forked::Parent(process) => me.blocking(|| expect_success(process)),
            }
        });
    });
}

#[test]
fn a_signal_handler_interrupts_every_thread_even_inside_the_worlds_lock() {
    static WORLD: std::sync::LazyLock<World<u64>> = std::sync::LazyLock::new(World::new);
    extern "C" fn handler(_: libc::c_int) {
        WORLD.interrupt_all(1);
    }
    alone(|| {
        let (me, other) = (running(&WORLD, "me"), WORLD.attach("other", 0));
        // SAFETY: the handler is safe in one. The closure runs under the lock, and does not fork.
        unsafe {
            libc::signal(libc::SIGUSR2, handler as *const () as libc::sighandler_t);
            drop(me.request().fork(|| libc::raise(libc::SIGUSR2)).unwrap());
        }
        assert_eq!([me.poll(), other.poll()], [1, 1]);
    });
}

#[test]
fn an_interrupt_in_the_child_calls_no_hook_of_a_thread_that_is_lost() {
    alone(|| {
        static IS_CALLED: AtomicBool = AtomicBool::new(false);
        let (world, (send, waiting)) = (World::new(), std::sync::mpsc::channel());
        let (me, waiter) = (running(&world, "me"), world.attach("waiter", 0));
        let wait = move || (send.send(()), until(|| IS_CALLED.load(Relaxed)));
        let remote = waiter.remote().clone();
        thread::spawn(move || {
            waiter.enter(|| {
                suspend_point::current::on_interrupt(|| IS_CALLED.store(true, Relaxed), wait)
            })
        });
        waiting.recv().unwrap();
        fork(&me, |_| {
            remote.interrupt(1);
            assert!(!IS_CALLED.load(Relaxed));
        });
        remote.interrupt(1);
        assert!(IS_CALLED.load(Relaxed));
    });
}

#[test]
fn a_fork_waits_for_a_closure_that_the_helper_is_running() {
    alone(|| {
        let (world, reports) = reporting();
        let (me, release) = (world.attach("me", 0), stuck_closure(&world));
        // SAFETY: it does not fork.
        let outcome = unsafe { me.request().timeout(SHORT).fork(|| ()) };
        assert!(matches!(outcome, Err(Error::Busy)), "{outcome:?}");
        reports.try_iter().for_each(drop);
        let rescuer = thread::spawn(move || (reports.recv().unwrap(), drop(release)).0);
        fork(&me, |_| world.request().shut_down().unwrap());
        assert!(rescuer.join().unwrap().contains("deferred closures to return"));
    });
}

#[test]
fn no_child_finds_the_lock_of_a_closure_that_the_helper_runs_again_and_again() {
    static LOCK: std::sync::Mutex<()> = std::sync::Mutex::new(());
    static HAS_RUN: AtomicBool = AtomicBool::new(false);
    fn again(world: World<u64>) {
        let _locked = LOCK.lock();
        HAS_RUN.store(true, Relaxed);
        world.clone().defer(move || again(world));
    }
    alone(|| {
        let world = World::new();
        let me = world.attach("me", 0);
        again(world.clone());
        for _ in 0..20 {
            HAS_RUN.store(false, Relaxed);
            until(|| HAS_RUN.load(Relaxed));
            fork(&me, |_| assert!(LOCK.try_lock().is_ok()));
        }
    });
}

#[test]
fn a_fork_does_not_wait_for_the_garbage_of_a_thread_that_is_waiting_to_detach() {
    alone(|| {
        let (world, census) = (World::new(), Census::default());
        let (me, leaver) = (world.attach("me", 0), running(&world, "leaver"));
        world.defer(census.closure());
        // In a region, it leaves what is ripe to the helper or to its detach.
        leaver.enter_no_suspend();
        leaver.set_mode(Mode::Preemptive);
        let _stop = me.request().stop_owned().unwrap();
        thread::spawn(move || drop(leaver));
        until(|| world.threads().len() == 1);
        // SAFETY: it does not fork.
        drop(unsafe { me.request().fork(|| ()) }.unwrap());
        until(|| census.alive() == 0);
    });
}

#[test]
fn a_wait_ends_in_the_child_although_a_lost_thread_was_calling_its_hook() {
    alone(|| {
        let (world, [is_inside, is_over]) = (World::new(), [false; 2].map(AtomicBool::new));
        let me = running(&world, "me");
        let hook = || (is_inside.store(true, Relaxed), until(|| is_over.load(Relaxed))).1;
        let wait = || {
            let remote = me.remote().clone();
            thread::spawn(move || remote.interrupt(1));
            until(|| is_inside.load(Relaxed));
            fork(&me, |_| suspend_point::current::on_interrupt(|| (), || ()));
            is_over.store(true, Relaxed);
        };
        me.enter(|| suspend_point::current::on_interrupt(hook, wait));
    });
}

#[test]
fn a_scope_whose_thread_a_fork_has_lost_reports_its_wait() {
    alone(|| {
        let hook = |late: suspend_point::Late<'_>| {
            if late.to_string().contains("a scope's threads, in a forked child") {
                // SAFETY: it touches no memory.
                unsafe { libc::_exit(0) }
            }
        };
        let parent = std::process::id();
        World::builder().on_late(SHORT, hook).build().run("me", 0, |me| {
            me.scope(|me, scope| {
                let child = scope.spawn(me, "child", 0, |me| until(|| me.poll() != 0)).unwrap();
                // A thread that is starting has a lock of the standard library's.
                until(|| child.mode() == Mode::Cooperative);
                // SAFETY: the child uses only the world and the allocator, and exits.
                match unsafe { me.request().fork(|| libc::fork()) }.unwrap() {
                    // SAFETY: it touches no memory.
                    Forked::Child(..) => _ = unsafe { libc::alarm(LONG.as_secs() as u32 / 2) },
                    Forked::Parent(process) => {
                        child.interrupt(1);
                        me.blocking(|| expect_success(process));
                    }
                }
                // The child process cannot detach that OS thread.
                (std::process::id() != parent).then(|| std::mem::forget(child));
            });
        });
    });
}
