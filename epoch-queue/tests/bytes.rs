//! Records of a header and bytes.

#![cfg(feature = "alloc")]

mod common;

use common::{assert_unwinds, counts, unwind};
use epoch_queue::{Builder, Consumer, PushError, Queue, StaticQueue, Tag, Writer};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

fn queue(slots: usize, bytes: usize) -> Queue<u64> {
    let shared = Builder::new().shared_capacity(slots).shared_bytes(bytes);
    shared.buffer_capacity(slots).buffer_bytes(bytes).build()
}

fn copy(bytes: &[u8]) -> impl FnOnce(&mut Writer<'_, u8>) {
    |writer| assert!(writer.extend_from_slice(bytes))
}

/// The first item and the bytes of each record.
fn drain(consumer: &mut Consumer<'_, u64>) -> Vec<(u64, Vec<u8>)> {
    let mut records = Vec::new();
    assert!(consumer.flush(|record| records.push((record[0], record.bytes().to_vec()))));
    records
}

#[test]
fn a_record_takes_two_slots_and_exactly_the_bytes_that_it_kept() {
    let queue = StaticQueue::<u64, 9, 10>::new();
    let mut consumer = queue.consumer().unwrap();
    for _ in 0..3 {
        queue.push_bytes(1, 10, copy(b"abc")).unwrap();
        assert_eq!(queue.push_bytes(0, 8, |_| unreachable!()), Err(PushError::Full));
        queue.push_bytes(2, 7, copy(b"")).unwrap();
        queue.push_bytes(3, 7, copy(b"defghij")).unwrap();
        queue.push_bytes(4, 0, copy(b"")).unwrap();
        assert_eq!(queue.push_bytes(0, 0, |_| unreachable!()), Err(PushError::Full));
        queue.push(&[5]).unwrap();
        let want = [(1, "abc"), (2, ""), (3, "defghij"), (4, ""), (5, "")];
        assert_eq!(drain(&mut consumer), want.map(|(item, bytes)| (item, bytes.into())));
    }
    assert_eq!(counts(queue.stats()), [15, 6, 0]);
}

#[test]
fn a_push_that_interrupts_another_keeps_its_bytes_and_is_delivered_first() {
    let queue = queue(8, 8);
    let mut consumer = queue.consumer().unwrap();
    let outer = queue.push_bytes(1, 4, |writer| {
        writer.push(b'a');
        queue.push_bytes(2, 4, copy(b"bc")).unwrap();
        // The outer push cannot give back what lies under the inner one's bytes.
        assert_eq!(queue.push_bytes(0, 3, |_| unreachable!()), Err(PushError::Full));
        assert!(!consumer.flush(|record| assert_eq!((record[0], record.bytes()), (2, &b"bc"[..]))));
    });
    outer.unwrap();
    assert_eq!(drain(&mut consumer), [(1, b"a".into())]);
}

#[test]
fn a_failed_record_or_batch_never_shows_and_costs_an_owned_producer_no_bytes() {
    let (queue, tag) = (queue(8, 4), Tag::new());
    let mut producer = queue.producer().unwrap();
    producer.push_bytes(1, 1, copy(b"a")).unwrap();
    assert_unwinds(|| producer.push_bytes(0, 3, |_| unwind()));
    assert_unwinds(|| queue.push_bytes(0, 3, |_| unwind()));
    let too_long = producer.batch(|batch| {
        batch.push_once(&tag, 0);
        batch.push_bytes(0, 3, copy(b"xy"));
        batch.push_bytes(0, 2, |_| unreachable!());
    });
    assert_eq!(too_long, Err(PushError::Full));
    assert_eq!(producer.push_bytes(0, usize::MAX, |_| unreachable!()), Err(PushError::Full));
    assert_eq!(queue.push_bytes(0, usize::MAX, |_| unreachable!()), Err(PushError::Full));
    producer.push_bytes(2, 3, copy(b"bcd")).unwrap();
    assert_eq!(drain(&mut queue.consumer().unwrap()), [(1, b"a".into()), (2, b"bcd".into())]);
    assert_eq!(counts(queue.stats()), [2, 3, 2]);
}

#[test]
fn one_push_says_that_half_of_the_bytes_are_taken() {
    let queue = queue(100, 8);
    let (mut producer, mut consumer) = (queue.producer().unwrap(), queue.consumer().unwrap());
    for _ in 0..3 {
        for index in 0..4 {
            let shared = queue.push_bytes(0, 2, copy(b"ab"));
            let owned = producer.batch(|batch| batch.push_bytes(0, 2, copy(b"ab")));
            assert_eq!([shared, owned].map(|it| it.unwrap().crossed_high_water()), [index == 1; 2]);
        }
        drain(&mut consumer);
    }
}

#[test]
fn reserved_bytes_count_towards_the_memory_limit() {
    let queue = Builder::new().buffer_capacity(2).memory_limit(1000).build::<u64>();
    let mut producer = queue.producer().unwrap();
    producer.reserve_with_bytes(2, 1000).unwrap_err();
    producer.reserve_with_bytes(2, usize::MAX).unwrap_err();
    producer.reserve_with_bytes(2, 900).unwrap();
    producer.push_bytes(1, 900, copy(&[1; 900])).unwrap();
    assert_eq!(queue.memory_used(), 900 + 2 * common::SLOT);
    assert_eq!(drain(&mut queue.consumer().unwrap()), [(1, vec![1; 900])]);
    // The same memory serves as slots.
    producer.reserve(1000 / common::SLOT).unwrap();
}

proptest! {
    #![proptest_config(Config {
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..Config::default()
    })]

    #[test]
    fn what_was_reserved_fits_and_arrives_whole_among_other_records(
        steps in vec((0..6, vec(any::<u8>(), 0..40), 0..20_usize), 0..60),
    ) {
        let shared = Builder::new().shared_capacity(500).shared_bytes(5000);
        let (queue, tag) = (shared.buffer_capacity(6).build::<u64>(), Tag::new());
        let (mut producer, mut consumer) = (queue.producer().unwrap(), queue.consumer().unwrap());
        let (mut want, mut got) = (Vec::new(), Vec::new());
        for (item, (kind, mut bytes, unused)) in (1..).zip(steps) {
            let max = bytes.len() + unused;
            producer.reserve_with_bytes(3, max).unwrap();
            if unused == 0 {
                got.extend(drain(&mut consumer));
            }
            let pushed = match kind {
                0 => queue.push_bytes(item, max, copy(&bytes)),
                1 => producer.push_bytes(item, max, copy(&bytes)),
                2 => queue.batch(3, |batch| {
                    batch.push_bytes(item, max, copy(&bytes));
                    batch.push_once(&tag, 0);
                }),
                3 => producer.batch(|batch| {
                    batch.push_once(&tag, 0);
                    batch.push_bytes(item, max, copy(&bytes));
                }),
                _ => {
                    bytes.clear();
                    if kind == 4 { queue.push(&[item; 3]) } else { producer.push(&[item; 3]) }
                }
            };
            pushed.unwrap();
            want.push((item, bytes));
        }
        got.extend(drain(&mut consumer));
        got.retain(|&(item, _)| item != 0);
        got.sort();
        assert_eq!(queue.stats().accepted, want.len() as u64);
        assert_eq!(got, want);
    }
}

#[test]
fn a_push_that_goes_round_to_a_short_stretch_of_bytes_wakes_the_consumer() {
    let queue = Builder::new().buffer_bytes(100).build::<u8>();
    let (mut producer, mut consumer) = (queue.producer().unwrap(), queue.consumer().unwrap());
    let mut crosses = |len| {
        let pushed = producer.push_bytes(0, len, |bytes| while bytes.push(0) {});
        pushed.unwrap().crossed_high_water()
    };
    assert!(!crosses(45));
    let drain = consumer.flip();
    assert!(crosses(15));
    drain.for_each(|_| ());
    // Only 40 bytes are left at the end, so these go in the 45 at the start.
    assert!(crosses(41));
}
