//! The shared producer and the consumer, with no allocator feature.

mod common;

use std::cell::Cell;
use std::marker::PhantomData;
use std::sync::mpsc;
use std::thread;

use common::{assert_unwinds, counts, flip, unwind, without_hanging};
use epoch_queue::{Consumer, PushError, StaticQueue, Tag};
use static_assertions::{assert_eq_size, assert_impl_all, assert_not_impl_any};

// Items must be `Send`, and need not be `Sync`.
assert_impl_all!(StaticQueue<PhantomData<Cell<u8>>, 4>: Send, Sync);
assert_impl_all!(Consumer<'static, u64>: Send, Sync);
assert_impl_all!(Tag: Send, Sync, Default, std::fmt::Debug);
assert_not_impl_any!(StaticQueue<&'static Cell<u8>, 4>: Send, Sync);
assert_not_impl_any!(Consumer<'static, &'static Cell<u8>>: Send, Sync, Clone);
assert_eq_size!(Tag, u64);

#[test]
fn records_of_any_length_arrive_whole_and_in_order() {
    static QUEUE: StaticQueue<u64, 1000> = StaticQueue::new();
    let records = [vec![], vec![1], (0..995).collect(), vec![], vec![2, 3]];
    let mut consumer = QUEUE.consumer().unwrap();
    for epoch in 0..4 {
        records.iter().for_each(|record| _ = QUEUE.push(record).unwrap());
        let got = flip(&mut consumer);
        assert_eq!((got.epoch, got.complete), (epoch, true));
        assert_eq!(got.records, records);
    }
}

#[test]
fn items_may_be_empty_or_overaligned() {
    #[derive(Clone, Copy)]
    #[repr(align(256))]
    struct Wide(u8);

    let (units, wides) = (StaticQueue::<(), 4>::new(), StaticQueue::<Wide, 4>::new());
    units.push(&[(); 3]).unwrap();
    wides.push(&[Wide(1), Wide(2)]).unwrap();
    let mut seen = Vec::new();
    units.consumer().unwrap().flip().for_each(|record| seen.push(record.len()));
    wides.consumer().unwrap().flip().for_each(|record| {
        assert!(record.as_ptr().is_aligned());
        seen.extend(record.iter().map(|wide| usize::from(wide.0)));
    });
    assert_eq!(seen, [3, 1, 2]);
}

#[test]
fn a_full_queue_refuses_and_counts_but_takes_what_still_fits() {
    let queue = StaticQueue::<u64, 4>::new();
    queue.push(&[1, 2, 3]).unwrap();
    assert_eq!(queue.push(&[4, 5]), Err(PushError::Full));
    assert_eq!(queue.push_with(usize::MAX, |_| unreachable!()), Err(PushError::Full));
    assert_eq!(queue.batch(usize::MAX, |_| unreachable!()), Err(PushError::Full));
    queue.push(&[6]).unwrap();
    assert_eq!(queue.push(&[]), Err(PushError::Full));
    assert_eq!(counts(queue.stats()), [2, 4, 0]);

    assert_eq!(flip(&mut queue.consumer().unwrap()).records, [vec![1, 2, 3], vec![6]]);
    assert_eq!(counts(queue.stats()), [2, 4, 0]);
    queue.push(&[7; 4]).unwrap();
}

#[test]
fn a_queue_with_no_room_refuses_everything() {
    let queue = StaticQueue::<u64, 0>::new();
    assert_eq!(queue.push(&[]), Err(PushError::Full));
    assert!(flip(&mut queue.consumer().unwrap()).complete);
}

#[test]
fn a_writer_commits_only_what_it_wrote_and_never_passes_its_room() {
    let queue = StaticQueue::<u64, 16>::new();
    let pushed = queue.push_with(5, |writer| {
        assert!(writer.extend_from_slice(&[1, 2, 3]));
        assert!(!writer.extend_from_slice(&[9, 9, 9]));
        assert_eq!(writer.spare_capacity_mut().len(), 2);
        writer.spare_capacity_mut()[0].write(4);
        // SAFETY: four items have been written.
        unsafe { writer.set_len(4) };
        assert!(writer.push(5));
        assert!(!writer.push(6));
        writer.truncate(4);
        writer.reverse();
    });
    pushed.unwrap();
    queue.push_with(3, |_| ()).unwrap();
    queue.push(&[7]).unwrap();
    assert_eq!(flip(&mut queue.consumer().unwrap()).records, [vec![4, 3, 2, 1], vec![], vec![7]]);
}

#[test]
fn a_record_is_read_where_it_was_written() {
    let queue = StaticQueue::<u64, 4>::new();
    let (mut written, mut read) = (None, None);
    queue.push_with(2, |writer| written = writer.push(1).then(|| writer.as_ptr())).unwrap();
    queue.consumer().unwrap().flip().for_each(|record| read = Some(record.as_ptr()));
    assert_eq!(read, Some(written.unwrap()));
}

#[test]
fn a_record_abandoned_by_a_panic_never_shows_and_wedges_nothing() {
    let queue = StaticQueue::<u64, 8>::new();
    assert_unwinds(|| {
        queue.push_with(3, |writer| {
            writer.push(1);
            unwind();
        })
    });
    queue.push(&[2]).unwrap();
    let got = flip(&mut queue.consumer().unwrap());
    assert_eq!((got.complete, got.records), (true, vec![vec![2]]));
    assert_eq!(counts(queue.stats()), [1, 0, 1]);
}

#[test]
fn one_push_in_each_epoch_crosses_the_high_water_mark() {
    for (queue, crossing) in
        [(StaticQueue::<u64, 8>::new(), 1), (StaticQueue::with_high_water(5), 2)]
    {
        let mut consumer = queue.consumer().unwrap();
        for _ in 0..3 {
            for index in 0..4 {
                assert_eq!(queue.push(&[0, 0]).unwrap().crossed_high_water(), index == crossing);
            }
            flip(&mut consumer);
        }
    }
}

#[test]
fn when_the_push_that_crosses_the_mark_is_abandoned_the_next_one_says_so() {
    let queue = StaticQueue::<u64, 16>::with_high_water(2);
    let mut consumer = queue.consumer().unwrap();
    let crosses = || queue.push(&[1]).unwrap().crossed_high_water();
    queue.batch(2, |batch| batch.abandon()).unwrap_err();
    assert_unwinds(|| queue.push_with(1, |_| unwind()));
    assert_eq!([crosses(), crosses()], [true, false]);

    // A crossing that nobody was told of ends with its epoch.
    flip(&mut consumer);
    queue.batch(2, |batch| batch.abandon()).unwrap_err();
    for _ in 0..2 {
        flip(&mut consumer);
        assert!(!crosses());
    }
}

#[test]
fn a_producer_frozen_in_mid_push_does_not_stall_the_drain_and_its_record_comes_later() {
    static QUEUE: StaticQueue<u64, 16> = StaticQueue::new();
    without_hanging(|| {
        let mut consumer = QUEUE.consumer().unwrap();
        // Both halves have been used, so an old header could pass for the frozen push's.
        for _ in 0..2 {
            (0..8).for_each(|_| _ = QUEUE.push(&[0]).unwrap());
            flip(&mut consumer);
        }
        let (freeze, frozen) = mpsc::channel();
        let (thaw, thawed) = mpsc::channel();
        QUEUE.push(&[1]).unwrap();
        let target = thread::spawn(move || {
            QUEUE.push_with(2, |writer| {
                writer.push(20);
                freeze.send(()).unwrap();
                thawed.recv().unwrap_or(());
                writer.push(21);
            })
        });
        frozen.recv().unwrap();
        QUEUE.push(&[3]).unwrap();

        let got = flip(&mut consumer);
        assert_eq!((got.epoch, got.complete, got.records), (2, false, vec![vec![1], vec![3]]));
        QUEUE.push(&[4]).unwrap();
        assert!(!consumer.flush(|record| panic!("{record:?} came early or twice")));

        thaw.send(()).unwrap();
        target.join().unwrap().unwrap();
        let mut rest = Vec::new();
        assert!(consumer.flush(|record| rest.push((record.epoch(), record.to_vec()))));
        assert_eq!(rest, [(2, vec![20, 21]), (3, vec![4])]);
        assert_eq!(counts(QUEUE.stats()), [20, 0, 0]);
    });
}

#[test]
fn there_is_one_consumer_and_the_next_carries_on() {
    let queue = StaticQueue::<u64, 8>::new();
    (1..=4).for_each(|item| _ = queue.push(&[item]).unwrap());
    let mut first = queue.consumer().unwrap();
    assert!(queue.consumer().is_none());
    assert!(queue.consumer().is_none(), "a refused taker released the consumer");
    drop(first.flip());
    assert_eq!(first.flip().try_for_each(|record| Err(record[0])), Err(1));
    assert_unwinds(|| first.flip().for_each(|_| unwind()));
    drop(first);

    let got = flip(&mut queue.consumer().unwrap());
    assert_eq!((got.epoch, got.records), (0, vec![vec![3], vec![4]]));
    assert_eq!(flip(&mut queue.consumer().unwrap()).epoch, 1);
}
