//! One request after another, where the second relies on what the first has left behind.

use std::sync::Arc;
use std::task::{Context, Waker};

use loom::thread::spawn;
use suspend_point::{Bookmark, Error, Mode, World, current};

use crate::{Data, Runtime, model};

fn going_light() -> Arc<Runtime> {
    Runtime::with(World::builder().fenceless_after(Some(0)).build(), 5)
}

#[test]
fn two_stops_exclude_a_thread_that_goes_light_whenever_it_can() {
    for starts_light in [false, true] {
        model(2, move || {
            let rt = going_light();
            let thread = rt.attach();
            if starts_light {
                drop(thread.cooperative());
            }
            let worker = rt.spawn(thread, |rt, me| rt.mutate(&me.cooperative()));
            (0..2).for_each(|_| rt.world.stop(|all| rt.collect(all)));
            worker.join().unwrap();
        });
    }
}

#[test]
fn a_stop_can_rely_on_the_barrier_that_a_hold_made() {
    model(2, || {
        let rt = going_light();
        let (thread, shared) = (rt.attach(), rt.clone());
        let id = thread.id();
        drop(thread.cooperative());
        let worker = rt.spawn(thread, |rt, me| rt.mutate(&me.cooperative()));
        let holder = spawn(move || drop(shared.world.request().hold(id)));
        rt.world.stop(|all| rt.collect(all));
        holder.join().unwrap();
        worker.join().unwrap();
    });
}

#[test]
fn a_direct_handshake_excludes_a_light_thread() {
    model(3, || {
        let rt = going_light();
        let thread = rt.attach();
        let remote = thread.remote().clone();
        let visit = || rt.world.request().handshake(&remote, |state| state.write()).unwrap();
        visit();
        drop(thread.cooperative());
        let worker = rt.spawn(thread, |rt, me| rt.mutate(&me.cooperative()));
        visit();
        worker.join().unwrap();
    });
}

#[test]
fn a_direct_handshake_that_is_closed_out_and_reopened_excludes_the_others() {
    model(3, || {
        let rt = Runtime::new();
        let (thread, shared) = (rt.attach(), rt.clone());
        let (remote, theirs) = (thread.remote().clone(), thread.remote().clone());
        let visit = || rt.world.request().handshake(&remote, |state| state.write()).unwrap();
        visit();
        let rival = spawn(move || shared.world.request().handshake(&theirs, |state| state.write()));
        rt.world.stop(|all| rt.collect(all));
        visit();
        visit();
        rival.join().unwrap().unwrap();
    });
}

#[test]
fn a_bookmark_misses_no_thread_that_has_run() {
    model(2, || {
        let rt = Runtime::new();
        let (thread, _idle) = (rt.attach(), [rt.attach(), rt.attach()]);
        let (id, mut bookmark) = (thread.id(), Bookmark::default());
        rt.world.stop(|all| all.iter_mut_since(&mut bookmark).count());
        let worker = rt.spawn(thread, |rt, me| rt.mutate(&me.cooperative()));
        let mut seen = 0;
        for _ in 0..2 {
            rt.world.stop(|all| {
                let found = all.iter_mut_since(&mut bookmark).find(|it| it.0.id() == id);
                seen = found.map_or(seen, |(_, state)| state.read());
                assert_eq!(seen, all.get_mut(id).unwrap().read());
            });
        }
        worker.join().unwrap();
    });
}

#[test]
fn a_stop_waits_again_for_a_task_that_its_pass_lets_in() {
    model(3, || {
        let rt = Runtime::new();
        let shared = rt.clone();
        let mut task = Box::pin(rt.attach().drive(async move {
            for _ in 0..2 {
                shared.world.with_current(|me| shared.mutate(me));
                current::checkpoint().await;
            }
        }));
        let mut poll = move || task.as_mut().poll(&mut Context::from_waker(Waker::noop()));
        assert!(rt.world.stop(|_| poll()).is_pending());
        let worker = spawn(move || (poll(), poll).1);
        rt.world.stop(|all| rt.collect(all));
        drop(worker.join().unwrap());
    });
}

#[test]
fn no_stop_overlaps_the_drop_of_a_cancelled_tasks_state() {
    struct State(Arc<Data>);
    impl Drop for State {
        fn drop(&mut self) {
            self.0.read();
        }
    }
    model(3, || {
        let (world, heap) = (World::new(), Arc::new(Data::default()));
        let task = world.attach("", State(heap.clone())).drive(async {});
        let canceller = spawn(move || drop(task));
        (0..2).for_each(|_| world.stop(|_| heap.write()));
        canceller.join().unwrap();
    });
}

#[test]
fn a_stop_that_waits_for_a_birth_hears_of_its_end() {
    model(3, || {
        let rt = Runtime::new();
        let shared = rt.clone();
        let collector = spawn(move || shared.world.stop(|all| shared.collect(all)));
        let _newborn = rt.world.attach_with("", |_| (rt.heap.read(), Data::default()).1);
        collector.join().unwrap();
    });
}

#[test]
fn a_held_thread_that_goes_dormant_at_the_door_is_asked_by_the_next_stop() {
    model(2, || {
        let rt = Runtime::new();
        let (thread, _idle) = (rt.attach(), [rt.attach(), rt.attach()]);
        let hold = rt.world.request().hold(thread.id()).unwrap();
        rt.world.stop(|_| {});
        let worker = rt.spawn(thread, |rt, me| rt.mutate(&me.cooperative()));
        rt.world.stop(|all| {
            drop(hold);
            rt.collect(all);
        });
        worker.join().unwrap();
    });
}

#[test]
fn a_direct_handshake_never_has_the_state_of_a_thread_that_has_left() {
    for tears_down in [false, true] {
        model(2, move || {
            let rt = Runtime::new();
            let thread = rt.attach();
            let remote = thread.remote().clone();
            let visit = || rt.world.request().handshake(&remote, |_| rt.heap.read());
            let shared = rt.clone();
            visit().unwrap();
            let leaver = spawn(move || match tears_down {
                true => thread.detach_with(|_| shared.heap.write()),
                false => (thread.detach(), shared.heap.write()).1,
            });
            assert!(matches!(visit(), Ok(0) | Err(Error::NoSuchThread(_))));
            leaver.join().unwrap();
        });
    }
}

#[test]
fn a_task_that_another_worlds_thread_has_cancelled_waits_out_a_stop() {
    struct Root(Arc<Runtime>);
    impl Drop for Root {
        fn drop(&mut self) {
            self.0.world.with_mutator(|me| me.state().write());
        }
    }
    model(2, || {
        let rt = Runtime::new();
        let root = Root(rt.clone());
        let task = rt.attach().drive(async move { drop(root) });
        let canceller = spawn(move || World::new().run("", (), |_| drop(task)));
        rt.world.stop(|all| rt.collect(all));
        canceller.join().unwrap();
    });
}

#[test]
fn a_caller_learns_that_its_target_has_left() {
    model(2, || {
        let rt = Runtime::new();
        let thread = rt.attach();
        let id = thread.id();
        let leaver = spawn(move || drop(thread));
        assert!(matches!(rt.world.request().run_on(id, |_| {}), Err(Error::NoSuchThread(_))));
        leaver.join().unwrap();
    });
}

#[test]
fn a_sweep_asks_again_a_thread_that_it_let_go_on_during_another_visit() {
    model(2, || {
        let rt = Runtime::new();
        let [first, second] = [rt.attach(), rt.attach()];
        [&first, &second].into_iter().for_each(|it| _ = it.set_mode(Mode::Cooperative));
        let worker = rt.spawn(second, move |rt, me| {
            [me, &first].into_iter().for_each(|it| _ = it.set_mode(Mode::Preemptive));
            rt.mutate(&me.cooperative());
        });
        assert!(rt.world.request().handshake_each(|_, state| state.write()).unwrap().is_empty());
        worker.join().unwrap();
    });
}
