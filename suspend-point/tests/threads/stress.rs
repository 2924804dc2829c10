//! Sixty-four threads mix every operation, and count themselves in and out of what they may do.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::thread;
use std::time::Duration;

use proptest::prelude::RngCore;
use proptest::test_runner::{RngAlgorithm, TestRng};
use suspend_point::{Error, Mode, Stopped, Thread, World};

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
                0 => me.stop(|all| self.collect(all)),
                1 => _ = me.try_stop_for(timeout, |all| self.collect(all)),
                2 => me.blocking(|| self.collect(&mut self.world.stop_owned().stopped())),
                3 => me.blocking(|| self.debug(choice, timeout)),
                4 => {
                    let ticket = self.world.ticket();
                    thread::scope(|scope| {
                        let _joining = me.preemptive();
                        let collector = scope.spawn(|| self.world.stop(|all| self.collect(all)));
                        me.wait_for_collection(ticket).unwrap();
                        collector.join().unwrap();
                    });
                }
                5..8 => _ = me.handshake(other.id(), use_alone),
                8..12 => me = self.world.attach("", me.detach()),
                12..20 => self.hold_a_lock(&me),
                20..28 => me.blocking(|| self.hold_a_lock(&me)),
                28..36 => me.blocking(|| me.pulse_if_debugger_pending()),
                36..44 => other.interrupt(1),
                44..80 => me.blocking(thread::yield_now),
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
fn no_thread_is_cooperative_during_a_stop_with_the_asymmetric_barrier() {
    match World::builder().asymmetric_barrier() {
        Ok(builder) => stress(builder.build()),
        Err(error) => eprintln!("skipped: {error}"),
    }
}
