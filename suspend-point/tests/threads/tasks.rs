//! Tasks, polled by hand on one worker: any call that blocked would hang the test.

use std::future::{Future, pending};
use std::pin::{Pin, pin};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::task::{Context, Poll, Wake, Waker};
use std::thread;

use suspend_point::{Mode, World, current};

use crate::support::*;

#[derive(Default)]
struct Wakes(AtomicUsize);

impl Wake for Wakes {
    fn wake(self: Arc<Self>) {
        self.0.fetch_add(1, Relaxed);
    }
}

impl Wakes {
    fn poll<F: Future>(self: &Arc<Self>, task: Pin<&mut F>) -> Poll<F::Output> {
        task.poll(&mut Context::from_waker(&Waker::from(self.clone())))
    }

    fn take(&self) -> usize {
        self.0.swap(0, Relaxed)
    }
}

#[test]
fn a_suspended_task_counts_as_stopped() {
    watched(|| {
        let world = World::new();
        let task = pin!(world.attach("task", 0).drive(async {
            world.with_mutator(|me| *me.state_mut() = 7);
            pending::<()>().await;
        }));
        let mut task = task;
        assert!(Arc::<Wakes>::default().poll(task.as_mut()).is_pending());
        assert_eq!(world.stop(|all| *all.iter().next().unwrap().1), 7);
    });
}

#[test]
fn a_task_yields_to_its_executor_during_any_pause_and_is_woken_after_it() {
    watched(|| {
        let (world, wakes) = (World::new(), Arc::<Wakes>::default());
        for kind in 0..3 {
            let handle = world.attach("task", 0);
            let remote = handle.remote().clone();
            let mut task = pin!(handle.drive(async { world.with_mutator(|me| *me.state()) }));
            let pause: Box<dyn Send> = match kind {
                0 => Box::new(world.stop_owned()),
                1 => Box::new(world.request().hold(remote.id()).unwrap()),
                _ => Box::new(world.suspend_for_debugger(LONG).unwrap()),
            };
            assert!(wakes.poll(task.as_mut()).is_pending());
            assert_eq!(wakes.take(), 0);
            drop(pause);
            assert_eq!((wakes.take(), remote.mode()), (1, Mode::Preemptive));
            // No stop waits for the executor to get round to it.
            world.stop(|all| *all.get_mut(remote.id()).unwrap() = 7);
            assert_eq!(wakes.poll(task), Poll::Ready(7));
        }
        assert!(world.threads().is_empty());
    });
}

#[test]
fn a_checkpoint_gives_way_to_a_stop_and_the_task_moves_to_another_worker() {
    watched(|| {
        let (world, wakes) = (&World::new(), Arc::<Wakes>::default());
        let (start, started) = std::sync::mpsc::channel();
        let mut task = pin!(world.attach("task", 0).drive(async move {
            start.send(()).unwrap();
            while world.with_mutator(|me| *me.state()) == 0 {
                current::checkpoint().await;
            }
        }));
        thread::scope(|scope| {
            let collector = scope.spawn(move || started.recv().map(|()| world.stop_owned()));
            assert!(wakes.poll(task.as_mut()).is_pending());
            let mut token = collector.join().unwrap().unwrap();
            assert!(wakes.poll(task.as_mut()).is_pending());
            token.stopped().iter_mut().for_each(|(_, n)| *n = 1);
            drop(token);
            assert!(scope.spawn(|| wakes.poll(task)).join().unwrap().is_ready());
        });
    });
}

#[test]
fn a_task_that_collects_as_a_debugger_asks_is_held_at_its_checkpoint_and_not_on_its_worker() {
    watched(|| {
        let world = &World::new();
        let (start, started) = std::sync::mpsc::channel();
        let mut task = Polled::new(world.attach("task", 0).drive(async move {
            start.send(()).unwrap();
            until(|| world.with_current(is_armed).unwrap());
            world.with_mutator(|me| me.stop(|all| all.iter_mut().for_each(|(_, n)| *n = 1)));
            current::checkpoint().await;
        }));
        thread::scope(|scope| {
            let debugger = scope.spawn(move || {
                started.recv().unwrap();
                let paused = world.suspend_for_debugger(LONG).unwrap();
                assert_eq!(world.stop(|all| *all.iter().next().unwrap().1), 1);
                paused
            });
            assert!(task.poll().is_pending());
            drop(debugger.join().unwrap());
            assert!(task.poll().is_ready());
        });
    });
}

#[test]
fn cancelling_a_task_during_a_stop_does_not_block_the_only_worker() {
    watched(|| {
        let (world, state) = (World::new(), Arc::new(()));
        let mut polled = Box::pin(world.attach("polled", state.clone()).drive(pending::<()>()));
        let unpolled = world.attach("unpolled", state.clone()).drive(async {});
        assert!(Arc::<Wakes>::default().poll(polled.as_mut()).is_pending());
        let mut token = world.stop_owned();
        drop((polled, unpolled));
        assert_eq!((token.stopped().len(), Arc::strong_count(&state)), (2, 3));
        drop(token);
        assert_eq!((world.threads().len(), Arc::strong_count(&state)), (0, 1));
    });
}

#[test]
fn a_task_that_panics_holds_up_no_stop() {
    watched(|| {
        let world = World::new();
        let mut task = pin!(world.attach("task", 0).drive(async { panic!("guest") }));
        panics_with("guest", || Arc::<Wakes>::default().poll(task.as_mut()));
        assert!(world.stop(|all| all.len()) <= 1);
    });
}

#[test]
fn a_task_that_ends_during_the_resume_that_wakes_it_has_its_state_dropped_once() {
    /// Polls its task as soon as it is woken.
    struct Eager(Mutex<Pin<Box<dyn Future<Output = ()> + Send>>>);
    impl Wake for Eager {
        fn wake(self: Arc<Self>) {
            let waker = Waker::from(self.clone());
            _ = self.0.lock().unwrap().as_mut().poll(&mut Context::from_waker(&waker));
        }
    }
    watched(|| {
        let (world, state) = (World::new(), Arc::new(()));
        let _spare = state.clone();
        for is_stop in [true, false] {
            let handle = world.attach("task", state.clone());
            let id = handle.id();
            let task = Arc::new(Eager(Mutex::new(Box::pin(handle.drive(async {})))));
            match is_stop {
                true => world.stop(|_| task.wake()),
                false => world.request().handshake(id, |_| task.wake()).unwrap(),
            }
            assert_eq!((world.threads().len(), Arc::strong_count(&state)), (0, 2));
        }
    });
}
