//! Starting afresh in a forked child.

#![cfg(all(unix, feature = "alloc"))]

mod common;

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Barrier, mpsc};
use std::thread;

use common::{assert_unwinds, counts, flip};
use epoch_queue::{Builder, Queue, StaticQueue, Tag};

type Stall<'a> = &'a (dyn Fn(&dyn Fn()) + Sync);

/// Forks once each of `stalls` has called its argument, on a thread of its own, and runs `child`.
fn fork_during(stalls: &[Stall<'_>], child: impl FnOnce()) {
    let (forked, (stalled, stalls_reached)) = (Barrier::new(stalls.len() + 1), mpsc::channel());
    let status = thread::scope(|scope| {
        for stall in stalls {
            scope.spawn(|| {
                stall(&|| {
                    stalled.send(()).unwrap();
                    forked.wait();
                });
            });
            stalls_reached.recv().unwrap();
        }
        let mut status = -1;
        // SAFETY: the child takes no lock but the allocator's, which the C library resets.
        unsafe {
            match libc::fork() {
                0 => libc::_exit(catch_unwind(AssertUnwindSafe(child)).is_err().into()),
                child => libc::waitpid(child, &mut status, 0),
            };
        }
        forked.wait();
        status
    });
    assert_eq!(status, 0, "the child failed");
}

#[test]
fn a_child_forked_in_the_middle_of_a_push_and_a_drain_gets_all_of_its_own_records_and_no_others() {
    let (queue, tag) = (StaticQueue::<u64, 64, 8>::new(), Tag::new());
    let sample = |item| {
        queue.batch(2, |batch| {
            batch.push_once(&tag, 7);
            batch.push(&[item]);
        })
    };
    queue.push(&[1]).unwrap();
    let draining: Stall = &|stall| queue.consumer().unwrap().flip().for_each(|_| stall());
    let pushing: Stall = &|stall| {
        sample(2).unwrap();
        queue.push_bytes(3, 8, |_| stall()).unwrap();
    };
    fork_during(&[draining, pushing], || {
        // SAFETY: this is the only thread.
        unsafe { queue.reset_after_fork() };
        let mut consumer = queue.consumer().unwrap();
        for item in 0..1000 {
            sample(item).unwrap();
            queue.push_bytes(item, 8, |_| ()).unwrap();
            let got = flip(&mut consumer);
            assert_eq!((got.complete, got.metadata), (true, vec![7]));
            assert_eq!(got.records, [[item]; 2]);
        }
        assert_eq!(counts(queue.stats()), [2000, 0, 0]);
    });
    assert_eq!(counts(queue.stats()), [3, 0, 0]);
}

#[test]
fn the_forking_threads_producer_and_consumer_work_in_the_child_beside_a_lost_batch() {
    let queue = Builder::new().buffer_capacity(2).build::<u64>();
    let (mut producer, mut consumer) = (queue.producer().unwrap(), queue.consumer().unwrap());
    queue.producer().unwrap().push(&[1]).unwrap();
    flip(&mut consumer);
    for _ in 0..3 {
        producer.reserve(2).unwrap();
        producer.batch(|batch| batch.push(&[2; 2])).unwrap();
    }
    producer.reserve(usize::MAX).unwrap_err();
    queue.producer().unwrap().push(&[3]).unwrap();
    fork_during(&[&|stall| _ = queue.producer().unwrap().batch(|_| stall())], || {
        // SAFETY: this is the only thread.
        unsafe { queue.reset_after_fork() };
        for item in 0..10 {
            producer.batch(|batch| batch.push(&[item])).unwrap();
            queue.producer().unwrap().push(&[item]).unwrap();
            let got = flip(&mut consumer);
            assert_eq!((got.complete, got.records), (true, vec![vec![item]; 2]));
        }
        assert!(queue.consumer().is_none());
        assert_eq!((counts(queue.stats()), queue.stats().refused), ([20, 0, 0], 0));
    });
}

#[test]
fn a_consumer_from_before_a_reset_cannot_disturb_a_new_one() {
    let queue = Queue::<u64>::new(4);
    let mut old = queue.consumer().unwrap();
    // SAFETY: no other thread has the queue.
    unsafe { queue.reset_after_fork() };
    let _new = queue.consumer().unwrap();
    assert_unwinds(|| drop(old.flip()));
    drop(old);
    assert!(queue.consumer().is_none());
}
