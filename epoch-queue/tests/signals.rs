//! Pushes from real signal handlers. Each test has a signal of its own.

#![cfg(unix)]

mod common;

use std::cell::Cell;
use std::hint::black_box;
use std::os::unix::thread::JoinHandleExt;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::sync::{Arc, Barrier};
use std::time::{Duration, Instant};
use std::{mem, ptr, thread};

use common::{Arrivals, counts, flip, numbered, without_hanging};
use epoch_queue::{StaticQueue, Tag};
use libc::c_int;

fn install(signal: c_int, handler: extern "C" fn(c_int)) {
    // SAFETY: zeros are a valid `sigaction`, and every handler here is async-signal-safe.
    unsafe {
        let mut action: libc::sigaction = mem::zeroed();
        action.sa_sigaction = handler as usize;
        action.sa_flags = libc::SA_RESTART;
        assert_eq!(libc::sigaction(signal, &action, ptr::null_mut()), 0);
    }
}

fn raise(signal: c_int) {
    // SAFETY: the signal has a handler.
    assert_eq!(unsafe { libc::raise(signal) }, 0);
}

#[test]
fn a_handler_that_interrupts_a_push_can_push_and_both_records_arrive_whole() {
    static QUEUE: StaticQueue<u64, 8> = StaticQueue::new();
    extern "C" fn handler(_: c_int) {
        let _ = QUEUE.push(&[7, 8, 9]);
    }
    install(libc::SIGUSR1, handler);
    without_hanging(|| {
        let pushed = QUEUE.push_with(2, |writer| {
            writer.push(1);
            raise(libc::SIGUSR1);
            writer.push(2);
        });
        pushed.unwrap();
    });
    assert_eq!(flip(&mut QUEUE.consumer().unwrap()).records, [vec![1, 2], vec![7, 8, 9]]);
}

/// A lazy thread-local calls `malloc` on its first use, and panics if that is after its destructor.
/// The crate is `no_std`, so it cannot have one; this shows that a thread needs no state at all.
#[test]
fn a_threads_first_push_can_be_in_a_handler_while_its_thread_locals_are_destroyed() {
    static QUEUE: StaticQueue<u64, 8> = StaticQueue::new();
    static TAG: Tag = Tag::new();
    extern "C" fn handler(_: c_int) {
        let _ = QUEUE.batch(2, |batch| {
            batch.push_once(&TAG, 1);
            batch.push(&[1]);
        });
    }
    struct RaiseOnExit;
    impl Drop for RaiseOnExit {
        fn drop(&mut self) {
            raise(libc::SIGUSR2);
        }
    }
    thread_local!(static EXIT: RaiseOnExit = const { RaiseOnExit });

    install(libc::SIGUSR2, handler);
    without_hanging(|| EXIT.with(|_| ()));
    let got = flip(&mut QUEUE.consumer().unwrap());
    assert_eq!((got.metadata, got.records), (vec![1], vec![vec![1]]));
}

#[test]
fn the_counts_add_up_when_signals_at_10_khz_interrupt_pushes_and_malloc() {
    const WORKERS: usize = 3;
    const PERIOD: Duration = Duration::from_micros(100);
    /// Run until this many handlers have interrupted a push, and as many `malloc`.
    const INTERRUPTIONS: u64 = 100;
    const PUSHING: usize = 0;
    const ALLOCATING: usize = 1;
    const OTHER: usize = 2;

    static QUEUE: StaticQueue<u64, 65536> = StaticQueue::new();
    static STOP: AtomicBool = AtomicBool::new(false);
    static INTERRUPTED: [AtomicU64; 3] = [const { AtomicU64::new(0) }; 3];
    /// For each worker, and then for each worker's handler.
    static ATTEMPTED: [AtomicU64; 2 * WORKERS] = [const { AtomicU64::new(0) }; 2 * WORKERS];
    static ACCEPTED: AtomicU64 = AtomicU64::new(0);
    thread_local! {
        static WORKER: Cell<usize> = const { Cell::new(0) };
        static DOING: AtomicU64 = const { AtomicU64::new(OTHER as u64) };
    }

    fn doing<R>(activity: usize, body: impl FnOnce() -> R) -> R {
        let outer = DOING.with(|it| it.swap(activity as u64, Relaxed));
        let result = black_box(body());
        DOING.with(|it| it.store(outer, Relaxed));
        result
    }

    fn push(source: usize) {
        let record = numbered(source as u64, ATTEMPTED[source].fetch_add(1, Relaxed));
        let pushed = doing(PUSHING, || {
            QUEUE.push_with(8, |writer| record.for_each(|item| _ = writer.push(item)))
        });
        ACCEPTED.fetch_add(u64::from(pushed.is_ok()), Relaxed);
    }

    extern "C" fn handler(_: c_int) {
        INTERRUPTED[DOING.with(|it| it.load(Relaxed)) as usize].fetch_add(1, Relaxed);
        push(WORKERS + WORKER.get());
    }

    install(libc::SIGPROF, handler);
    without_hanging(|| {
        let ready = Arc::new(Barrier::new(WORKERS + 1));
        let workers: [_; WORKERS] = std::array::from_fn(|worker| {
            let ready = Arc::clone(&ready);
            thread::spawn(move || {
                WORKER.set(worker);
                doing(OTHER, || ready.wait());
                while !STOP.load(Relaxed) {
                    push(worker);
                    // Too large for the thread cache, so `malloc` takes its lock.
                    let allocate = |_| drop(black_box(Vec::<u8>::with_capacity(4096)));
                    doing(ALLOCATING, || (0..4).for_each(allocate));
                }
            })
        });
        ready.wait();

        let (stop, stopped) = mpsc::channel::<()>();
        let recorder = thread::spawn(move || {
            let mut consumer = QUEUE.consumer().unwrap();
            let mut arrivals = Arrivals::new(2 * WORKERS);
            while stopped.recv_timeout(10 * PERIOD) == Err(RecvTimeoutError::Timeout) {
                consumer.flip().for_each(|record| arrivals.check(&record));
            }
            assert!(consumer.flush(|record| arrivals.check(&record)));
            arrivals
        });
        let mut tick = Instant::now();
        while INTERRUPTED[..OTHER].iter().any(|count| count.load(Relaxed) < INTERRUPTIONS) {
            tick += PERIOD;
            thread::sleep(tick.saturating_duration_since(Instant::now()));
            for worker in workers.iter().map(JoinHandleExt::as_pthread_t) {
                // SAFETY: the thread has not been joined.
                assert_eq!(unsafe { libc::pthread_kill(worker as _, libc::SIGPROF) }, 0);
            }
        }
        STOP.store(true, Relaxed);
        workers.into_iter().for_each(|worker| worker.join().unwrap());
        drop(stop);
        let arrivals = recorder.join().unwrap();

        let attempted: u64 = ATTEMPTED.iter().map(|count| count.load(Relaxed)).sum();
        assert_eq!(arrivals.count, ACCEPTED.load(Relaxed));
        assert_eq!(counts(QUEUE.stats()), [arrivals.count, attempted - arrivals.count, 0]);
    });
}
