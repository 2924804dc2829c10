//! Starting threads, and waiting for them to end.

use std::sync::mpsc;
use std::thread;

use suspend_point::{Error, Mode, Mutator, Remote, World};

use crate::support::*;

#[test]
fn no_stop_misses_a_childs_first_roots() {
    watched(|| {
        World::new().run("parent", 0, |me| {
            let children = [1, 2, 3].map(|root| {
                let wait = |me: &mut Mutator<u64>| until(|| me.poll() == 0 && *me.state() > 100);
                me.spawn("child", root, move |me| (wait(me), *me.state()).1).unwrap()
            });
            me.stop(|all| all.into_iter().for_each(|(_, root)| *root += 100));
            assert_eq!(children.map(|child| child.join(me).unwrap()), [101, 102, 103]);
        });
    });
}

#[test]
fn a_join_and_the_end_of_a_scope_count_as_blocked() {
    watched(|| {
        let stop_once_blocked = |parent: Remote| {
            move |me: &mut Mutator<u64>| {
                until(|| parent.mode() == Mode::Preemptive);
                me.stop(|all| all.len())
            }
        };
        World::new().run("parent", 0, |me| {
            let child = me.spawn("child", 0, stop_once_blocked(me.remote().clone())).unwrap();
            assert_eq!(child.join(me).unwrap(), 2);
            let (work, mut seen) = (stop_once_blocked(me.remote().clone()), 0);
            me.scope(|me, scope| _ = scope.spawn(me, "child", 0, |me| seen = work(me)).unwrap());
            assert_eq!((seen, me.world().threads().len()), (2, 1));
        });
    });
}

#[test]
fn a_childs_panic_comes_out_of_its_join_or_its_scope() {
    watched(|| {
        World::new().run("parent", 7, |me| {
            let child =
                me.spawn("a\0b", 0, |_| -> () { panic!("{}", thread::current().name().unwrap()) });
            let panic = child.unwrap().join(me).unwrap_err();
            assert_eq!(panic.downcast_ref::<String>().unwrap(), "a b");
            panics_with("a scoped thread panicked", || {
                me.scope(|me, scope| _ = scope.spawn(me, "child", 0, |_| -> () { panic!("lost") }));
            });
            assert_eq!(me.stop(|all| (all.len(), all.own_state().copied())), (1, Some(7)));
        });
    });
}

#[test]
fn waiting_for_the_others_includes_grandchildren_and_passes_over_whom_it_is_told() {
    fn line(me: &mut Mutator<u64>) {
        if *me.state() > 0 {
            me.stop(|_| ());
            me.spawn("child", me.state() - 1, line).unwrap();
        }
    }
    struct Daemon;
    watched(|| {
        let world = World::new();
        let daemon = world.attach("daemon", 0);
        daemon.remote().share(Daemon);
        world.run("main", 20, |me| {
            line(me);
            me.request().join_threads(|it| it.shared::<Daemon>().is_none()).unwrap();
            assert_eq!(world.threads().len(), 2);
            assert_eq!(stragglers(me.request().timeout(SHORT).join_threads(|_| true)), ["daemon"]);
        });
    });
}

#[test]
fn of_two_threads_that_wait_for_each_other_one_is_refused() {
    watched(|| {
        let world = World::new();
        let threads = [0, 1].map(|_| world.attach("", 0));
        let waits = threads.map(|me| thread::spawn(move || me.request().join_threads(|_| true)));
        let refused = waits.map(|it| matches!(it.join().unwrap(), Err(Error::WouldDeadlock(_))));
        assert_ne!(refused[0], refused[1]);
    });
}

#[test]
fn a_wait_for_a_thread_that_cannot_end_is_refused() {
    watched(|| {
        let world = World::new();
        world.run("main", 0, |me| {
            me.blocking(|| {
                let inner = world.attach("inner", 0).request().join_threads(|_| true);
                assert!(matches!(inner, Err(Error::WouldDeadlock(_))), "{inner:?}");
            });
            me.stop(|_| {
                panics_with("inside one's own stop", || world.request().join_threads(|_| true))
            });
            let daemon = me.spawn("daemon", 0, |me| until(|| me.poll() != 0)).unwrap();
            me.request().shut_down().unwrap();
            assert!(matches!(me.request().join_threads(|_| true), Err(Error::Closed)));
            panics_with("(\"daemon\"), which will never end", || daemon.join(me));
        });
    });
}

#[test]
fn a_wait_for_a_thread_that_the_waiter_holds_is_reported() {
    for is_scoped in [false, true] {
        watched(move || {
            let (world, reports) = reporting();
            let (send, holds) = mpsc::channel();
            let rescuer = thread::spawn(move || {
                let _hold: suspend_point::Hold = holds.recv().unwrap();
                reports.iter().find(|it| it.contains("the end of the hold")).unwrap()
            });
            world.run("main", 0, |me| {
                me.scope(|me, scope| {
                    let child = scope.spawn(me, "child", 0, |me| until(|| me.poll() != 0)).unwrap();
                    let hold = me.request().hold(child.id()).unwrap();
                    child.interrupt(1);
                    send.send(hold).unwrap();
                    if !is_scoped {
                        child.join(me).unwrap();
                    }
                });
            });
            assert_eq!(rescuer.join().unwrap().matches(file!()).count(), 2);
        });
    }
}

#[test]
fn shared_data_is_reached_at_any_time_and_goes_with_the_last_remote() {
    watched(|| {
        let (world, census) = (World::new(), Census::default());
        let thread = world.attach("thread", 0);
        let (remote, same) = (thread.remote().clone(), world.clone());
        assert!(remote.shared::<u8>().is_none());
        remote.share(census.value());
        panics_with("twice", || *remote.share(8));
        assert!(remote.shared::<u8>().is_none());
        drop(thread);
        assert!(remote.shared::<std::sync::Arc<()>>().is_some());
        drop(remote);
        assert_eq!(census.alive(), 0);

        // Here the world has the last, and must not have its lock when it gives that up.
        let (thread, value) = (world.attach("thread", 0), census.value());
        thread.remote().share(OnDrop(move || _ = (&value, same.threads())));
        world.stop(|_| drop(thread));
        assert_eq!(census.alive(), 0);
    });
}

#[test]
fn waiting_for_the_others_passes_over_a_late_daemon_and_the_callers_own_resident() {
    watched(|| {
        let (world, (send, asked)) = (World::new(), mpsc::channel());
        world.with_current_or_attach("resident", |_| 0, |_| ());
        let daemon = world.attach("daemon", 0);
        let remote = daemon.remote().clone();
        thread::spawn(move || asked.iter().nth(1).map(|()| *remote.share(())));
        let is_awaited = |it: &Remote| (it.shared::<()>().is_none(), send.send(())).0;
        world.request().join_threads(is_awaited).unwrap();
    });
}

#[test]
fn a_conservative_stop_finds_the_result_of_a_scope_that_is_waiting() {
    watched(|| {
        let Some(world) = saving_stacks() else { return };
        let mut is_found = false;
        let result = world.run("parent", 0, |me| {
            let parent = me.remote().clone();
            me.scope(|me, scope| {
                let scan = |me: &mut Mutator<u64>| {
                    until(|| parent.mode() == Mode::Preemptive);
                    is_found =
                        me.stop(|all| has_word(all.stack(parent.id()).unwrap(), 0x5eed_0030));
                };
                scope.spawn(me, "child", 0, scan).unwrap();
                !std::hint::black_box(0x5eed_0030_usize)
            })
        });
        assert!(is_found && !result == 0x5eed_0030);
    });
}
