//! Everything at once on real threads, at a scale that the loom models cannot reach.

#![cfg(feature = "alloc")]

mod common;

use std::collections::HashSet;
use std::sync::Barrier;
use std::thread;

use common::{Arrivals, SLOT, counts, numbered, without_hanging};
use epoch_queue::{Batch, Builder, Producer, Queue, Record, Tag};

const PRODUCERS: u64 = 4;
const PUSHES: u64 = 10_000;
const METHODS: u64 = 13;
const LIMIT: usize = 16 * 1024 * SLOT;

static TAGS: [Tag; METHODS as usize] = [const { Tag::new() }; METHODS as usize];

/// The method that a record names, if it is one of those that go in a batch.
fn method_of(number: u64) -> Option<u64> {
    (number % 3 != 0).then_some(number % METHODS)
}

/// Pushes until `PUSHES` are accepted, and returns how many were refused.
fn produce(queue: &Queue<u64>, mut owned: Option<Producer<u64>>, source: u64) -> u64 {
    let mut refused = 0;
    for number in 0..PUSHES {
        let record: Vec<_> = numbered(source, number).collect();
        let sample = |batch: &mut Batch<'_, 'static, u64>, method: u64| {
            batch.push_once(&TAGS[method as usize], method);
            // Invites a flip in the middle of the batch.
            if number % 100 == 1 {
                thread::yield_now();
            }
            batch.push(&record);
        };
        loop {
            let reserved = owned.as_mut().is_some_and(|it| it.reserve(record.len() + 1).is_ok());
            let pushed = match (&mut owned, method_of(number)) {
                (Some(producer), Some(method)) => producer.batch(|batch| sample(batch, method)),
                (Some(producer), None) => producer.push(&record),
                (None, Some(method)) => queue.batch(9, |batch| sample(batch, method)),
                (None, None) => queue.push(&record),
            };
            if pushed.is_ok() {
                break;
            }
            assert!(!reserved, "what was reserved did not fit");
            refused += 1;
            thread::yield_now();
        }
    }
    refused
}

#[test]
fn every_sample_arrives_once_in_order_and_after_its_epochs_metadata() {
    without_hanging(|| {
        let queue = Builder::new().buffer_capacity(64).memory_limit(LIMIT).build();
        let mut consumer = queue.consumer().unwrap();
        let mut arrivals = Arrivals::new(PRODUCERS as usize);
        let (mut epoch, mut known) = (0, HashSet::new());
        let mut check = |record: Record<'_, u64>| {
            assert!(record.epoch() >= epoch, "epochs went backwards");
            epoch = record.epoch();
            if record.is_metadata() {
                known.insert((epoch, record[0]));
            } else {
                arrivals.check(&record);
                assert!(method_of(record[1]).is_none_or(|it| known.contains(&(epoch, it))));
            }
        };
        let owned = [queue.producer().ok(), None, queue.producer().ok(), None];
        let producers: Vec<_> = (0..PRODUCERS)
            .zip(owned)
            .map(|(source, owned)| {
                let queue = queue.clone();
                thread::spawn(move || produce(&queue, owned, source))
            })
            .collect();
        while !producers.iter().all(|producer| producer.is_finished()) {
            consumer.flip().for_each(&mut check);
            assert!(queue.memory_used() <= LIMIT);
            thread::yield_now();
        }
        let refused = producers.into_iter().map(|producer| producer.join().unwrap()).sum();
        assert!(consumer.flush(check));
        assert_eq!(arrivals.count, PRODUCERS * PUSHES);
        assert_eq!(counts(queue.stats()), [PRODUCERS * PUSHES, refused, 0]);
    });
}

#[test]
fn rivals_get_all_the_promised_room_and_one_of_them_crosses_the_mark() {
    const ROOM: usize = 1 << 15;
    without_hanging(|| {
        let queue = Queue::new(ROOM);
        let mut consumer = queue.consumer().unwrap();
        let start = Barrier::new(PRODUCERS as usize);
        let fill_share = |source| {
            let (mut left, mut crossings) = (ROOM / PRODUCERS as usize, 0);
            start.wait();
            for record in (0..).map(|number| Vec::from_iter(numbered(source, number))) {
                let Some(rest) = left.checked_sub(record.len()) else { break };
                crossings += u32::from(queue.push(&record).unwrap().crossed_high_water());
                left = rest;
            }
            crossings
        };
        let mut delivered = 0;
        for _ in 0..20 {
            let crossings: u32 = thread::scope(|scope| {
                let rivals = (0..PRODUCERS).map(|source| scope.spawn(move || fill_share(source)));
                Vec::from_iter(rivals).into_iter().map(|it| it.join().unwrap()).sum()
            });
            let (accepted, mut arrivals) =
                (queue.stats().accepted, Arrivals::new(PRODUCERS as usize));
            assert!(consumer.flush(|record| arrivals.check(&record)));
            delivered += arrivals.count;
            assert_eq!((crossings, accepted), (1, delivered));
        }
    });
}
