//! Owned producers: room, renewal and memory.

#![cfg(feature = "alloc")]

mod common;

use std::cell::Cell;

use common::{SLOT, assert_unwinds, counts, flip, unwind};
use epoch_queue::{Builder, Producer, PushError, Queue, ReserveError};
use static_assertions::{assert_impl_all, assert_not_impl_any};

assert_impl_all!(Queue<u64>: Send, Sync, Clone);
assert_impl_all!(Producer<u64>: Send, Sync);
assert_not_impl_any!(Queue<&'static Cell<u8>>: Send, Sync);
assert_not_impl_any!(Producer<&'static Cell<u8>>: Send, Sync, Clone);

fn limited(buffer: usize, limit: usize) -> Queue<u64> {
    Builder::new().buffer_capacity(buffer).memory_limit(limit * SLOT).build()
}

#[test]
fn remaining_is_exactly_what_fits_and_a_drain_restores_it() {
    let queue = Queue::new(8);
    let mut producer = queue.producer().unwrap();
    producer.push_with(8, |writer| _ = writer.extend_from_slice(&[1, 2])).unwrap();
    producer.push(&[]).unwrap();
    assert_eq!(producer.remaining(), 5);
    assert_eq!(producer.push(&[0; 6]), Err(PushError::Full));
    producer.push(&[3; 5]).unwrap();
    assert_eq!(producer.push(&[]), Err(PushError::Full));

    assert_eq!(flip(&mut queue.consumer().unwrap()).records, [vec![1, 2], vec![], vec![3; 5]]);
    assert_eq!(producer.remaining(), 8);
    producer.push(&[4; 8]).unwrap();
    assert_eq!(counts(queue.stats()), [4, 2, 0]);
}

#[test]
fn what_was_reserved_fits_across_flips() {
    let queue = Queue::new(8);
    let (mut producer, mut consumer) = (queue.producer().unwrap(), queue.consumer().unwrap());
    producer.push(&[0; 5]).unwrap();
    producer.reserve(6).unwrap();
    producer.push(&[1; 2]).unwrap();
    assert_eq!(flip(&mut consumer).records, [vec![0; 5], vec![1; 2]]);
    let pushed = producer.batch(|batch| {
        batch.push(&[2; 2]);
        flip(&mut consumer);
        batch.push(&[3; 2]);
    });
    pushed.unwrap();
    assert_eq!(flip(&mut consumer).records, [[2; 2], [3; 2]]);
}

#[test]
fn reserve_fails_at_the_limit_loses_nothing_and_works_after_a_drain() {
    let queue = limited(4, 8);
    let mut producer = queue.producer().unwrap();
    for item in [1, 2] {
        producer.reserve(3).unwrap();
        producer.push(&[item; 3]).unwrap();
    }
    for need in [3, 9, usize::MAX] {
        assert_eq!(producer.reserve(need), Err(ReserveError::MemoryLimit));
    }
    assert_eq!(queue.producer().unwrap_err(), ReserveError::MemoryLimit);
    assert_eq!((producer.remaining(), queue.memory_used()), (1, 8 * SLOT));

    assert_eq!(flip(&mut queue.consumer().unwrap()).records, [[1; 3], [2; 3]]);
    producer.reserve(3).unwrap();
    queue.producer().unwrap();
}

#[test]
fn free_buffers_give_way_to_one_that_needs_the_whole_limit() {
    let queue = limited(4, 13);
    let mut producer = queue.producer().unwrap();
    for _ in 0..3 {
        producer.reserve(4).unwrap();
        producer.push(&[0; 4]).unwrap();
    }
    flip(&mut queue.consumer().unwrap());
    producer.reserve(13).unwrap();
    producer.push(&[1; 13]).unwrap();
    assert_eq!(queue.memory_used(), 13 * SLOT);
    assert_eq!(flip(&mut queue.consumer().unwrap()).records, [[1; 13]]);
}

#[test]
fn a_dropped_producer_loses_nothing_even_when_the_queue_handle_is_gone() {
    let queue = Queue::new(2);
    let (mut producer, mut consumer) = (queue.producer().unwrap(), queue.consumer().unwrap());
    drop(queue);
    for item in 0..5 {
        producer.reserve(2).unwrap();
        producer.push(&[item; 2]).unwrap();
    }
    drop(producer);
    assert_eq!(flip(&mut consumer).records, [[0; 2], [1; 2], [2; 2], [3; 2], [4; 2]]);
}

#[test]
fn a_record_abandoned_by_a_panic_never_shows_and_takes_no_room() {
    let queue = Queue::new(4);
    let mut producer = queue.producer().unwrap();
    assert_unwinds(|| {
        producer.push_with(4, |writer| {
            writer.push(1);
            unwind();
        })
    });
    producer.push(&[2; 4]).unwrap();
    assert_eq!(flip(&mut queue.consumer().unwrap()).records, [[2; 4]]);
    assert_eq!(counts(queue.stats()), [1, 0, 1]);
}

#[test]
fn the_high_water_mark_counts_the_backlog_over_all_of_a_producers_buffers() {
    let queue = Builder::new().buffer_capacity(2).high_water(5).build::<u64>();
    let (mut producer, mut consumer) = (queue.producer().unwrap(), queue.consumer().unwrap());
    for _ in 0..2 {
        for index in 0..5 {
            producer.reserve(2).unwrap();
            assert_eq!(producer.push(&[0; 2]).unwrap().crossed_high_water(), index == 2);
        }
        flip(&mut consumer);
    }
}

#[test]
fn each_push_counts_once_whatever_room_it_takes_and_whoever_had_the_lane() {
    let queue = Queue::<u64>::new(16);
    for round in 0..2 {
        let mut producer = queue.producer().unwrap();
        for (index, len) in (1..).zip([0, 0, 1, 5, 0]) {
            producer.batch(|batch| (0..len).for_each(|_| batch.push(&[0]))).unwrap();
            assert_eq!(queue.stats().accepted, 8 * round + index);
        }
        for (index, len) in (6..).zip([0, 1, 5]) {
            producer.push_with(5, |writer| _ = writer.extend_from_slice(&[0; 5][..len])).unwrap();
            assert_eq!(queue.stats().accepted, 8 * round + index);
        }
        drop(producer);
        flip(&mut queue.consumer().unwrap());
    }
}

#[test]
fn owned_items_may_be_empty_or_overaligned_and_huge_lengths_are_refused() {
    #[derive(Clone, Copy)]
    #[repr(align(256))]
    struct Aligned;

    fn check<T: Copy>(item: T) {
        let queue = Queue::new(2);
        let mut producer = queue.producer().unwrap();
        producer.reserve(5).unwrap();
        producer.push(&[item; 5]).unwrap();
        for huge in [usize::MAX, usize::MAX / 8 + 1] {
            assert_eq!(producer.reserve(huge), Err(ReserveError::MemoryLimit));
            assert_eq!(producer.push_with(huge, |_| unreachable!()), Err(PushError::Full));
            let pushed = producer.batch(|batch| batch.push_with(huge, |_| unreachable!()));
            assert_eq!(pushed, Err(PushError::Full));
        }
        let mut seen = Vec::new();
        let drained = queue.consumer().unwrap().flush(|record| {
            seen.push((record.len(), record.as_ptr().is_aligned()));
        });
        assert_eq!((drained, seen), (true, vec![(5, true)]));
        assert_eq!(counts(queue.stats()), [1, 4, 0]);
    }
    check(());
    check(Aligned);
    check((Aligned, 1_u8));
}

#[test]
fn a_visitor_can_reserve_and_push_without_disturbing_the_record_in_its_hands() {
    let queue = Queue::new(2);
    let (mut producer, mut consumer) = (queue.producer().unwrap(), queue.consumer().unwrap());
    producer.push(&[1; 2]).unwrap();
    consumer.flip().for_each(|record| {
        assert_eq!(producer.push(&[2]), Err(PushError::Full));
        producer.reserve(9).unwrap();
        producer.push(&[3; 9]).unwrap();
        assert_eq!(*record, [1; 2]);
    });
    let _never_drained = consumer.flip();
    assert_eq!(flip(&mut consumer).records, [[3; 9]]);
}

#[test]
fn a_drain_that_stops_early_resumes_at_the_next_record() {
    let queue = Queue::new(2);
    let (mut producer, mut consumer) = (queue.producer().unwrap(), queue.consumer().unwrap());
    for item in 0..5 {
        producer.reserve(1).unwrap();
        producer.push(&[item]).unwrap();
    }
    for item in 0..3 {
        assert_eq!(consumer.flip().try_for_each(|record| Err(record[0])), Err(item));
    }
    assert_unwinds(|| consumer.flip().for_each(|_| unwind()));
    let got = flip(&mut consumer);
    assert_eq!((got.epoch, got.records), (0, vec![vec![4]]));
}

#[test]
#[should_panic(expected = "at most 2^30 shared slots")]
fn an_oversized_shared_buffer_is_refused_before_it_is_allocated() {
    Queue::<u64>::new(usize::MAX);
}

#[test]
fn room_comes_back_although_the_consumer_never_catches_up() {
    type Push = fn(&mut Producer<u64>, u64, &[u8]) -> Result<epoch_queue::Pushed, PushError>;
    let pushes: [Push; 4] = [
        |it, item, bytes| it.push(&vec![item; bytes.len()]),
        |it, item, bytes| it.batch(|batch| batch.push(&vec![item; bytes.len()])),
        |it, item, bytes| it.push_bytes(item, 5, |room| _ = room.extend_from_slice(bytes)),
        |it, item, bytes| {
            it.batch(|batch| batch.push_bytes(item, 5, |room| _ = room.extend_from_slice(bytes)))
        },
    ];
    let bytes = |item: u64| vec![item as u8; 1 + item as usize % 5];
    for (slots, stock) in [(24, 1000), (1000, 24), (25, 29)] {
        for kinds in [&pushes[..1], &pushes[1..2], &pushes[2..3], &pushes[3..], &pushes] {
            let queue = Builder::new().buffer_capacity(slots).buffer_bytes(stock).build();
            let (mut producer, mut consumer) =
                (queue.producer().unwrap(), queue.consumer().unwrap());
            let mut push =
                |item| kinds[item as usize % kinds.len()](&mut producer, item, &bytes(item));
            let mut next = 0;
            let mut check = |record: epoch_queue::Record<'_, u64>| {
                let len = if record.bytes().is_empty() { bytes(next).len() } else { 1 };
                assert_eq!(*record, vec![next; len]);
                assert!(record.bytes().is_empty() || record.bytes() == bytes(next));
                next += 1;
            };
            for item in (0..300).step_by(2) {
                push(item).unwrap();
                let drain = consumer.flip();
                push(item + 1).unwrap();
                drain.for_each(&mut check);
            }
            assert!(consumer.flush(check));
            assert_eq!(next, 300);
        }
    }
}

#[test]
fn room_that_comes_back_ends_at_the_oldest_undelivered_record() {
    let queue = Builder::new().buffer_capacity(8).buffer_bytes(4).build::<u64>();
    let (mut producer, mut consumer) = (queue.producer().unwrap(), queue.consumer().unwrap());
    let two_bytes = |it: &mut Producer<u64>, item| {
        it.push_bytes(item, 2, |room| _ = room.extend_from_slice(&[item as u8; 2]))
    };
    two_bytes(&mut producer, 1).unwrap();
    producer.push(&[2; 3]).unwrap();
    let drain = consumer.flip();
    two_bytes(&mut producer, 3).unwrap();
    drain.for_each(|_| ());

    assert_eq!(producer.remaining(), 5);
    assert_eq!(producer.push(&[0; 6]), Err(PushError::Full));
    two_bytes(&mut producer, 4).unwrap();
    assert_eq!(two_bytes(&mut producer, 0), Err(PushError::Full));
    producer.push(&[5; 3]).unwrap();
    assert_eq!(producer.push(&[0]), Err(PushError::Full));
    let mut seen = Vec::new();
    consumer.flush(|record| seen.push((record.to_vec(), record.bytes().to_vec())));
    assert_eq!(seen, [(vec![3], vec![3; 2]), (vec![4], vec![4; 2]), (vec![5; 3], vec![])]);
}

#[test]
#[cfg(target_pointer_width = "32")]
fn room_for_a_record_whose_length_no_header_holds_is_refused() {
    let unlimited = Builder::new().memory_limit(usize::MAX);
    let mut producer = unlimited.clone().build::<()>().producer().unwrap();
    assert_eq!(producer.reserve(1 << 28).map_err(|it| format!("{it:?}")), Err("TooLarge".into()));
    assert_eq!(producer.remaining(), 4096);
    assert!(unlimited.buffer_capacity(1 << 28).build::<()>().producer().is_err());
}
