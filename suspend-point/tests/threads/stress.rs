//! Sixty-four threads mix every operation, and count themselves in and out of what they may do.

use std::pin::pin;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::task::{Context, Waker};
use std::thread;
use std::time::Duration;

use proptest::prelude::RngCore;
use proptest::test_runner::{RngAlgorithm, TestRng};
use suspend_point::{Error, Mode, Stopped, Thread, ThreadId, World, current};

use crate::support::*;

const THREADS: u8 = 64;
const STEPS: u32 = 150;

/// The counters are relaxed, so that they add no ordering to the protocol's own.
#[derive(Default)]
struct Runtime {
    world: World<State>,
    /// Threads that are cooperative and between safepoints.
    mutators: AtomicUsize,
    /// Threads in a no-suspend region.
    holders: AtomicUsize,
    stops: AtomicUsize,
    suspensions: AtomicUsize,
}

/// Set while anyone is using the state.
#[derive(Default)]
struct State(bool);

fn use_alone(state: &mut State) {
    assert!(!std::mem::replace(&mut state.0, true), "two threads have one state");
    thread::yield_now();
    std::hint::black_box(state).0 = false;
}

fn counted(counter: &AtomicUsize, f: impl FnOnce()) {
    counter.fetch_add(1, Relaxed);
    f();
    counter.fetch_sub(1, Relaxed);
}

impl Runtime {
    fn mutate(&self, me: &Thread<State>) {
        counted(&self.mutators, || {
            assert_eq!(self.stops.load(Relaxed), 0, "a thread is cooperative during a stop");
            assert_eq!(self.suspensions.load(Relaxed), 0, "a held thread is cooperative");
            me.with_state(use_alone);
        });
    }

    fn collect(&self, all: &mut Stopped<'_, State>) {
        counted(&self.stops, || {
            assert!(all.iter().all(|(_, state)| !state.0), "a stop has a state that is in use");
            thread::yield_now();
            assert_eq!(self.mutators.load(Relaxed), 0, "a thread is cooperative during a stop");
            assert_eq!(self.stops.load(Relaxed), 1, "two stops overlap");
        });
        all.mark_collection();
    }

    fn check_held(&self) {
        counted(&self.suspensions, || {
            self.world.stop(|all| self.collect(all));
            assert_eq!(self.mutators.load(Relaxed), 0, "a held thread is cooperative");
            assert_eq!(self.holders.load(Relaxed), 0, "a held thread is in a region");
        });
    }

    fn debug(&self, choice: usize, timeout: Duration) {
        let Ok(paused) = self.world.suspend_for_debugger(timeout) else { return };
        self.check_held();
        let threads = self.world.threads();
        let id = threads[choice % threads.len()].id();
        match paused.release(id).and_then(|()| paused.hold(id, LONG)) {
            Ok(()) | Err(Error::NoSuchThread(_)) => self.check_held(),
            Err(error) => panic!("{error}"),
        }
    }

    /// Holds a thread, and has it evaluate if it is at a poll.
    fn evaluate(&self, id: ThreadId, timeout: Duration) {
        let Ok(hold) = self.world.request().timeout(timeout).hold(id) else { return };
        let call = |me: &Thread<State>| {
            me.with_state(use_alone);
            me.blocking(thread::yield_now);
        };
        // The other reasons to hold the thread may last as long as this call does.
        let timeout = timeout.min(Duration::from_millis(20));
        _ = self.world.request().timeout(timeout).lifting(&hold).run_on(id, call);
    }

    /// Lives a short life as a task, polled in a loop.
    fn run_a_task(&self) {
        let mut task = pin!(self.world.attach("", State::default()).drive(async {
            current::checkpoint().await;
            self.world.with_current(|me| self.mutate(me));
        }));
        while task.as_mut().poll(&mut Context::from_waker(Waker::noop())).is_pending() {
            thread::yield_now();
        }
    }

    /// The requests of the builder, and the other ways to come and go.
    fn use_builder(&self, me: &Thread<State>, choice: u32, other: ThreadId, timeout: Duration) {
        let request = || me.request().timeout(timeout);
        match choice {
            0 => _ = request().unless(|| other > me.id()).stop(|all| self.collect(all)),
            1 => _ = request().stop_owned().map(|mut token| self.collect(&mut token.stopped())),
            2 => _ = request().handshake_each(|_, state| use_alone(state)),
            3..6 => _ = request().handshake(other, use_alone),
            6 if other != me.id() => drop(request().hold(other)),
            7..9 => me.blocking(|| self.evaluate(other, timeout)),
            9 => {
                let request = request().timeout(timeout.min(Duration::from_millis(20)));
                _ = request.run_on(other, |it| it.with_state(use_alone));
            }
            10 => me.blocking(|| self.run_a_task()),
            11 => me.blocking(|| {
                let make = |_| {
                    assert_eq!(self.stops.load(Relaxed), 0, "a state is made during a stop");
                    State::default()
                };
                self.world.attach_with("", make).detach_with(|mut state| use_alone(&mut state));
            }),
            _ => me.run(|me| {
                use_alone(me.state_mut());
                me.poll();
                me.enter(|me| self.mutate(me));
            }),
        }
    }

    fn hold_a_lock(&self, me: &Thread<State>) {
        let _region = me.no_suspend();
        counted(&self.holders, || {
            me.pulse();
            me.blocking(thread::yield_now);
            assert_eq!(self.suspensions.load(Relaxed), 0, "a held thread is in a region");
        });
    }

    fn live(&self, seed: u8) {
        let mut random = TestRng::from_seed(RngAlgorithm::ChaCha, &[seed; 32]);
        let mut me = self.world.attach("", State::default());
        for _ in 0..STEPS {
            me.set_mode(Mode::Cooperative);
            self.mutate(&me);
            let (threads, choice) = (self.world.threads(), random.next_u32() as usize);
            let other = &threads[choice % threads.len()];
            let timeout = [Duration::ZERO, Duration::from_micros(200), LONG][choice / 64 % 3];
            match random.next_u32() % 128 {
                0 => me.request().stop(|all| self.collect(all)).unwrap(),
                1 => _ = me.request().timeout(timeout).stop(|all| self.collect(all)),
                2 => me.blocking(|| self.collect(&mut self.world.stop_owned().stopped())),
                3 => me.blocking(|| self.debug(choice, timeout)),
                4 => {
                    let ticket = self.world.ticket();
                    me.set_mode(Mode::Preemptive);
                    thread::scope(|scope| {
                        let collector = scope.spawn(|| self.world.stop(|all| self.collect(all)));
                        me.request().wait_for_collection(ticket).unwrap();
                        collector.join().unwrap();
                    });
                }
                5..8 => _ = me.request().handshake(other.id(), use_alone),
                8..12 => me = self.world.attach("", me.detach()),
                12..20 => self.hold_a_lock(&me),
                20..28 => me.blocking(|| self.hold_a_lock(&me)),
                28..36 => me.blocking(|| drop(me.no_suspend())),
                36..44 => other.interrupt(1),
                44..60 => self.use_builder(&me, random.next_u32() % 14, other.id(), timeout),
                60..90 => me.blocking(thread::yield_now),
                _ => _ = me.take_interrupts(me.poll()),
            }
        }
    }
}

fn stress(world: World<State>) {
    watched(|| {
        let runtime = &Runtime { world, ..Runtime::default() };
        let token = runtime.world.stop_owned();
        thread::scope(|scope| {
            for seed in 0..THREADS {
                scope.spawn(move || runtime.live(seed));
            }
            until(|| runtime.world.threads().len() == THREADS.into());
            drop(token);
        });
        assert!(runtime.world.threads().is_empty());
    });
}

#[test]
fn no_thread_is_cooperative_during_a_stop() {
    stress(World::new());
}

#[test]
fn no_thread_is_cooperative_during_a_stop_when_threads_go_light_all_the_time() {
    stress(World::builder().fenceless_after(Some(2)).build());
}
