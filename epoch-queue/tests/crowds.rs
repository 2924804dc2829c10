//! Many producers, which come and go.
//!
//! The counts are so large that a step whose time grew with them would look like a hang.

#![cfg(feature = "alloc")]

mod common;

use common::{SLOT, counts, flip, without_hanging};
use epoch_queue::{Builder, Queue, ReserveError, Tag};

const CROWD: usize = 200_000;

#[test]
fn a_crowd_slows_neither_a_new_producer_nor_a_refusal_nor_the_flips_after_it_has_gone() {
    without_hanging(|| {
        let queue = Builder::new().buffer_capacity(1).memory_limit(CROWD * SLOT).build::<u64>();
        let mut crowd = Vec::from_iter((0..CROWD).map(|_| queue.producer().unwrap()));
        for producer in &mut crowd {
            producer.push(&[1]).unwrap();
            assert_eq!(producer.reserve(1), Err(ReserveError::MemoryLimit));
        }
        drop(crowd);
        let mut consumer = queue.consumer().unwrap();
        assert_eq!(flip(&mut consumer).records.len(), CROWD);
        (0..CROWD).for_each(|_| consumer.flip().for_each(|_| unreachable!()));
    });
}

/// A queue whose 500 producers have each pushed a record and gone, and 100 more were refused.
fn after_a_rush() -> Queue<u64> {
    let queue = Builder::new().memory_limit(500 * 4096 * SLOT).build();
    for item in 0..600 {
        _ = queue.producer().map(|mut producer| producer.push(&[item]));
    }
    queue
}

#[test]
fn every_refused_producer_and_reservation_is_counted() {
    let queue = after_a_rush();
    assert_eq!((counts(queue.stats()), queue.stats().refused), ([500, 0, 0], 100));
    flip(&mut queue.consumer().unwrap());
    queue.producer().unwrap().reserve(usize::MAX).unwrap_err();
    assert_eq!((counts(queue.stats()), queue.stats().refused), ([500, 0, 0], 101));
}

#[test]
fn memory_falls_after_a_rush_while_any_producer_goes_on_reserving() {
    let queue = after_a_rush();
    let mut consumer = queue.consumer().unwrap();
    flip(&mut consumer);
    let mut producer = queue.producer().unwrap();
    for _ in 0..20 {
        producer.reserve(1).unwrap();
        producer.push(&[1]).unwrap();
        assert_eq!(flip(&mut consumer).records, [[1]]);
    }
    assert!(queue.memory_used() <= 1 << 20, "{} bytes", queue.memory_used());
}

#[test]
fn memory_falls_after_a_rush_while_producers_go_on_coming() {
    let queue = after_a_rush();
    for _ in 0..20 {
        flip(&mut queue.consumer().unwrap());
        queue.producer().unwrap();
    }
    assert!(queue.memory_used() <= 1 << 20, "{} bytes", queue.memory_used());
}

#[test]
fn a_trim_frees_all_but_the_buffers_in_use() {
    let queue = after_a_rush();
    let mut consumer = queue.consumer().unwrap();
    queue.trim();
    assert_eq!(flip(&mut consumer).records.len(), 500);
    queue.producer().unwrap().push(&[1]).unwrap();
    queue.trim();
    assert_eq!(queue.memory_used(), 4096 * SLOT);
    assert_eq!(flip(&mut consumer).records, [[1]]);
    queue.trim();
    assert_eq!(queue.memory_used(), 0);
}

/// Takes one record at each flip, and sums them.
fn sip(queue: &Queue<u64>, records: usize) -> u64 {
    let mut consumer = queue.consumer().unwrap();
    (0..records).map(|_| consumer.flip().try_for_each(|it| Err(it[0])).unwrap_err()).sum()
}

#[test]
fn a_drain_that_stops_at_each_shared_record_never_starts_over_even_beside_a_stalled_push() {
    without_hanging(|| {
        let queue = Queue::new(2 * CROWD + 1);
        let tags = Vec::from_iter((0..CROWD / 2).map(|_| Tag::new()));
        tags.iter().for_each(|tag| _ = queue.batch(1, |it| it.push_once(tag, 1)).unwrap());
        let stalled = queue.push_with(1, |_| {
            (0..CROWD).for_each(|_| _ = queue.push(&[1]).unwrap());
            assert_eq!(sip(&queue, CROWD * 3 / 2), CROWD as u64 * 3 / 2);
        });
        stalled.unwrap();
        let mut late = 0;
        assert!(queue.consumer().unwrap().flush(|_| late += 1));
        assert_eq!(late, 1);
    });
}

#[test]
fn a_drain_that_stops_at_each_owned_record_never_starts_over() {
    without_hanging(|| {
        let queue = Builder::new().buffer_capacity(2).build::<u64>();
        let tags = Vec::from_iter((0..CROWD).map(|_| Tag::new()));
        // Half of the buffers are one producer's, and the others have a producer each.
        let mut crowd = Vec::from_iter((0..CROWD / 2).map(|_| queue.producer().unwrap()));
        for (index, tag) in tags.iter().enumerate() {
            let producer = &mut crowd[index.saturating_sub(CROWD / 2)];
            producer.reserve(2).unwrap();
            producer.batch(|batch| batch.push_once(tag, 1)).unwrap();
            producer.push(&[2]).unwrap();
        }
        assert_eq!(sip(&queue, 2 * CROWD), 3 * CROWD as u64);
    });
}
