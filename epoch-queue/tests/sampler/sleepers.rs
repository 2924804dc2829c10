//! Threads that wait in the kernel are sampled, and never feel it.

use std::io::{ErrorKind, Read};
use std::os::unix::net::UnixStream;
use std::sync::atomic::AtomicU64;

use epoch_queue::sampler::{Clock, Schedule};

use super::ticks::{burn, processor_time, tick};
use super::*;

/// By rounds, and by each clock.
const WAYS: [Option<Clock>; 3] = [None, Some(Clock::Wall), Some(Clock::Processor)];

/// The worker may end once it has been sampled, unless that is by the time that it uses.
fn sample_to_the_end<S: Send + 'static>(
    way: Option<Clock>,
    worker: Worker,
    subject: Subject<u64, S>,
) {
    let (queue, mut threads) = (Queue::new(1024), [subject]);
    let mut sampler = sampler(&queue);
    while !threads[0].has_exited() {
        match way {
            Some(clock) => tick(&mut sampler, Schedule::new(clock, 10_000).unwrap(), &mut threads),
            None => sample(&mut sampler, &mut threads),
        };
        queue.consumer().unwrap().flush(|_| ());
        if threads[0].tally().taken > 0 || way == Some(Clock::Processor) {
            worker.done.store(true, SeqCst);
        }
    }
    worker.finish();
}

/// Does `work` once, and again until the worker may end.
fn repeat(is_done: &dyn Fn() -> bool, work: impl Fn()) {
    until(|| (work(), is_done()).1);
}

/// No flag makes `poll` start again after a signal.
fn wait_a_moment() {
    // SAFETY: it is given no descriptors.
    let status = unsafe { libc::poll(std::ptr::null_mut(), 0, 1) };
    assert_eq!(status, 0, "{}", std::io::Error::last_os_error());
}

#[test]
fn a_read_reaches_its_timeout_and_a_sleep_is_never_cut_short() {
    alone(|| {
        for way in WAYS {
            let worker = Worker::start(|started, is_done| {
                let (socket, _silent) = UnixStream::pair().unwrap();
                socket.set_read_timeout(Some(Duration::from_millis(100))).unwrap();
                started();
                repeat(is_done, || {
                    assert_eq!((&socket).read(&mut [0]).unwrap_err().kind(), ErrorKind::WouldBlock);
                    // SAFETY: it has no preconditions.
                    assert_eq!(unsafe { libc::usleep(100_000) }, 0);
                });
            });
            let subject = Subject::new(0, worker.target.clone());
            sample_to_the_end(way, worker, subject);
        }
    });
}

fn make_short_waits() {
    fn often(wait: impl Fn()) {
        for _ in 0..200 {
            burn(Duration::from_micros(50));
            wait();
        }
    }
    for way in WAYS {
        let (worker, subject) = Worker::attached(&World::new(), 0, |thread, started, is_done| {
            started();
            repeat(is_done, || often(|| thread.blocking(wait_a_moment)));
        });
        sample_to_the_end(way, worker, subject);
        let worker = Worker::start(|started, is_done| {
            started();
            repeat(is_done, || often(wait_a_moment));
        });
        let subject = Subject::new(0, worker.target.clone());
        sample_to_the_end(way, worker, subject);
    }
}

#[test]
fn none_of_many_short_waits_is_interrupted_in_a_world_or_out_of_one() {
    alone(make_short_waits);
}

#[test]
fn none_is_interrupted_where_alarms_ring_only_at_the_kernels_tick() {
    natively(|| with_file_limit(12, make_short_waits));
}

fn parked() -> Worker {
    Worker::start(|started, is_done| {
        started();
        while !is_done() {
            thread::park();
        }
    })
}

fn unpark_and_finish(worker: Worker) {
    worker.done.store(true, SeqCst);
    worker.handle.thread().unpark();
    worker.finish();
}

#[test]
fn idle_threads_get_every_sample_and_never_run() {
    alone(|| {
        let (workers, queue) = ([(); 200].map(|()| parked()), Queue::new(1024));
        let (mut sampler, mut threads) = (sampler(&queue), subjects(&workers));
        let clocks = || workers.each_ref().map(|it| processor_time(&it.target));
        let mut awake = 1;
        while std::mem::take(&mut awake) > 0 {
            // SAFETY: the walker only counts.
            unsafe {
                sampler.round(&mut threads, |_, it, _| {
                    awake += u32::from(matches!(it, Still::Frozen(_)))
                })
            };
        }
        let (before, mut threads, mut periods) = (clocks(), subjects(&workers), 0);
        while periods < 20 {
            periods +=
                tick(&mut sampler, Schedule::new(Clock::Wall, 200).unwrap(), &mut threads).periods;
        }
        assert_eq!(clocks(), before);
        assert!(threads.iter().all(|it| (it.tally().taken, it.tally().lost()) == (periods, 0)));
        workers.into_iter().for_each(unpark_and_finish);
    });
}

#[test]
fn a_thread_inside_blocking_shows_its_state_and_its_native_stack() {
    const LOCAL: [u8; 16] = *b"on its own stack";
    natively(|| {
        let (release, released) = mpsc::channel::<()>();
        let (worker, subject) = Worker::attached(&World::new(), 7, move |thread, started, _| {
            let local = black_box(LOCAL);
            started();
            thread.blocking(|| released.recv().ok());
            black_box(&local);
        });
        let (queue, mut threads, mut seen) = (Queue::new(64), [subject], None);
        let mut sampler = sampler(&queue).bytes(1 << 16);
        while seen.is_none() {
            // SAFETY: the walker only reads.
            unsafe {
                sampler.round(&mut threads, |_, thread, _| {
                    if let Still::Blocked(state, Some(asleep)) = thread {
                        seen = Some((*state, asleep.stack.windows(16).any(|it| it == LOCAL)));
                    }
                })
            };
        }
        assert_eq!(seen, Some((7, true)));
        drop(release);
        worker.finish();
    });
}

/// A signal could reach it only after the stop, in whatever it has gone on to wait for.
#[test]
fn a_thread_that_a_stop_has_parked_is_seen_asleep_and_gets_no_signal() {
    alone(|| {
        let (world, queue) = (World::new(), Queue::new(64));
        let (worker, subject) = Worker::attached(&world, 1, polling);
        let (mut sampler, mut threads) = (sampler(&queue), [subject]);
        let mut sample_until_asleep = || {
            let mut is_asleep = false;
            while !is_asleep {
                // SAFETY: the walker only stores.
                unsafe {
                    sampler
                        .round(&mut threads, |_, it, _| is_asleep = matches!(it, Still::Asleep(_)))
                };
            }
        };
        world
            .stop(|_| thread::scope(|scope| scope.spawn(&mut sample_until_asleep).join()))
            .unwrap();
        worker.finish();
    });
}

#[test]
fn a_thread_that_waits_in_the_freezes_own_handler_is_not_taken_for_a_sleeper() {
    natively(|| {
        // The sampler allocates, so the frozen thread must not be in the allocator.
        let workers = [Worker::idle()];
        let (queue, [is_frozen, is_over]) = (Queue::new(64), [false; 2].map(AtomicBool::new));
        let (mut sampler, mut threads) =
            (sampler(&queue).timeout(Duration::ZERO), subjects(&workers));
        let state = format!("/proc/self/task/{}/syscall", workers[0].target.os_thread_id());
        let round = thread::scope(|scope| {
            scope.spawn(|| {
                // SAFETY: until the thaw this only stores and spins.
                let _frozen = unsafe { workers[0].target.freeze(LONG) }.unwrap();
                is_frozen.store(true, SeqCst);
                until(|| is_over.load(SeqCst));
            });
            until(|| is_frozen.load(SeqCst));
            until(|| std::fs::read(&state).is_ok_and(|it| !it.starts_with(b"running")));
            let round = sample(&mut sampler, &mut threads);
            is_over.store(true, SeqCst);
            round
        });
        assert_eq!((round.taken, round.lost), (0, 1));
        workers.into_iter().for_each(Worker::finish);
    });
}

#[test]
fn the_sample_of_a_sleeper_that_wakes_during_the_walk_is_dropped() {
    static WAKINGS: AtomicU64 = AtomicU64::new(0);
    alone(|| {
        let worker = Worker::start(|started, is_done| {
            started();
            while !is_done() {
                thread::park();
                WAKINGS.fetch_add(1, SeqCst);
            }
        });
        let (queue, mut threads) = (Queue::new(64), [Subject::new(0, worker.target.clone())]);
        let mut sampler = sampler(&queue);
        while WAKINGS.load(SeqCst) == 0 {
            // SAFETY: beside a frozen thread, the walker does nothing.
            unsafe {
                sampler.round(&mut threads, |_, thread, batch| {
                    if matches!(thread, Still::Asleep(_)) && WAKINGS.load(SeqCst) == 0 {
                        batch.push(&[1]);
                        worker.handle.thread().unpark();
                        until(|| WAKINGS.load(SeqCst) > 0);
                    }
                })
            };
        }
        assert!(sorted_records(&queue).is_empty());
        unpark_and_finish(worker);
    });
}

#[test]
fn where_no_file_can_be_opened_a_sleeper_is_frozen_instead() {
    natively(|| {
        with_file_limit(0, || {
            let (workers, queue) = ([parked()], Queue::new(64));
            let (mut sampler, mut threads) = (sampler(&queue), subjects(&workers));
            assert_eq!(sample(&mut sampler, &mut threads).taken, 1);
            while threads[0].tally().taken < 10 {
                tick(&mut sampler, Schedule::new(Clock::Wall, 1000).unwrap(), &mut threads);
            }
        })
    });
}
