//! Models of the protocol. Run them with
//! `RUSTFLAGS="--cfg loom" cargo test -p epoch-queue --all-features --profile loom --test loom`.
//!
//! Besides the assertions, loom reports any access to an item that races with another.

#![cfg(all(loom, feature = "alloc"))]

use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Release};

use epoch_queue::{Batch, Builder, Consumer, Producer, Queue, Record, StaticQueue, Tag, Writer};
use loom::sync::atomic::AtomicBool;
use loom::thread::{self, JoinHandle};

fn model(preemptions: usize, body: impl Fn() + Send + Sync + 'static) {
    let mut builder = loom::model::Builder::new();
    builder.preemption_bound.get_or_insert(preemptions);
    builder.max_branches = 10_000;
    builder.check(body);
}

fn queue(shared: usize, buffer: usize) -> Queue<u32> {
    Builder::new().shared_capacity(shared).buffer_capacity(buffer).build()
}

fn spawn<R: 'static>(
    queue: &Queue<u32>,
    body: impl FnOnce(&Queue<u32>) -> R + 'static,
) -> JoinHandle<R> {
    let queue = queue.clone();
    thread::spawn(move || body(&queue))
}

/// A consumer that checks each record as it comes.
///
/// All items and bytes of a record are equal. From `SAMPLE` up, a record names the one method that there is.
struct Recorder {
    consumer: Consumer<'static, u32>,
    log: Log,
}

const SAMPLE: u32 = 100;

#[derive(Default)]
struct Log {
    records: Vec<u32>,
    metadata_epoch: Option<u64>,
}

impl Log {
    fn add(&mut self, record: Record<'_, u32>) {
        if record.is_metadata() {
            self.metadata_epoch = Some(record.epoch());
            return;
        }
        assert!(record.iter().all(|&item| item == record[0]), "torn: {record:?}");
        assert!(record.bytes().iter().all(|&it| u32::from(it) == record[0]), "torn: {record:?}");
        if record[0] >= SAMPLE {
            assert_eq!(self.metadata_epoch, Some(record.epoch()), "no metadata for {record:?}");
        }
        self.records.push(record[0]);
    }
}

impl Recorder {
    fn new(queue: &Queue<u32>) -> Self {
        Self { consumer: queue.consumer().unwrap(), log: Log::default() }
    }

    fn flip(&mut self) {
        self.consumer.flip().for_each(|record| self.log.add(record));
    }

    /// Every record, in the order of arrival. The producers are at rest.
    fn finish(mut self) -> Vec<u32> {
        assert!(self.consumer.flush(|record| self.log.add(record)));
        self.log.records
    }
}

fn sorted(mut records: Vec<u32>) -> Vec<u32> {
    records.sort_unstable();
    records
}

fn sample<'tag>(batch: &mut Batch<'_, 'tag, u32>, tag: &'tag Tag, number: u32) {
    batch.push_once(tag, 0);
    batch.push(&[SAMPLE + number]);
}

/// Pushes one sample, with the owned producer if there is one.
fn push_sample(queue: &Queue<u32>, owned: Option<&mut Producer<u32>>, tag: &Tag, number: u32) {
    let pushed = match owned {
        Some(producer) => producer.batch(|batch| sample(batch, tag, number)),
        None => queue.batch(2, |batch| sample(batch, tag, number)),
    };
    pushed.unwrap();
}

#[test]
fn one_threads_shared_pushes_arrive_once_and_in_order() {
    model(3, || {
        let queue = queue(4, 0);
        let mut recorder = Recorder::new(&queue);
        let producer = spawn(&queue, |queue| {
            queue.push_with(2, |writer| _ = writer.push(1)).unwrap();
            queue.push(&[2, 2]).unwrap();
        });
        recorder.flip();
        recorder.flip();
        producer.join().unwrap();
        assert_eq!(recorder.finish(), [1, 2]);
    });
}

#[test]
fn shared_pushes_that_race_for_the_last_slots_are_delivered_or_counted() {
    model(2, || {
        let queue = queue(3, 0);
        let mut recorder = Recorder::new(&queue);
        let producers =
            [1, 2].map(|item| spawn(&queue, move |it| it.push(&[item; 2]).ok().map(|_| item)));
        recorder.flip();
        let accepted = Vec::from_iter(producers.into_iter().filter_map(|it| it.join().unwrap()));
        let stats = queue.stats();
        assert_eq!((stats.accepted, stats.accepted + stats.dropped), (accepted.len() as u64, 2));
        assert_eq!(sorted(recorder.finish()), accepted);
    });
}

/// A `Queue` would not show this: its flip has a fence, for the owned producers.
#[test]
fn each_record_in_a_run_of_equal_headers_is_complete_when_it_is_read() {
    model(3, || {
        let queue = Arc::new(StaticQueue::<u32, 2>::new());
        let (mut consumer, shared) = (queue.consumer().unwrap(), queue.clone());
        queue.push(&[1]).unwrap();
        let producer = thread::spawn(move || shared.push(&[2]).unwrap());
        let mut records = Vec::new();
        consumer.flip().for_each(|record| records.push(record[0]));
        producer.join().unwrap();
        assert!(consumer.flush(|record| records.push(record[0])));
        assert_eq!(records, [1, 2]);
    });
}

#[test]
fn of_three_pushes_that_all_see_the_last_slot_free_one_gets_it() {
    model(2, || {
        let queue = queue(1, 0);
        let push = |queue: &Queue<u32>, item| queue.push(&[item]).ok().map(|_| item);
        let rivals = [2, 3].map(|item| spawn(&queue, move |queue| push(queue, item)));
        let own = push(&queue, 1);
        let accepted = rivals.into_iter().filter_map(|it| it.join().unwrap()).chain(own);
        let accepted = Vec::from_iter(accepted);
        assert_eq!(accepted.len(), 1);
        assert_eq!(Recorder::new(&queue).finish(), accepted);
    });
}

/// The least capacity at which a push that meets a rival takes a lease, which has two slots.
const LEASING: usize = 32;

/// A static queue's flip has no fence that could stand in for a missing acquire.
type Leasing = Arc<StaticQueue<u32, LEASING>>;

/// Pushes records of these lengths, numbered from `first`.
fn push_all(queue: &Leasing, first: u32, lengths: &[usize]) {
    (first..).zip(lengths).for_each(|(item, &len)| _ = queue.push(&[item; 3][..len]).unwrap());
}

/// Runs a thread for each list of lengths, of which the first is this one, and then `flips` on this
/// one. Each thread's records must arrive once, and in order.
fn pushes_race(preemptions: usize, threads: &'static [&[usize]], flips: usize) {
    model(preemptions, move || {
        let queue = Leasing::default();
        let (mut consumer, mut log) = (queue.consumer().unwrap(), Log::default());
        let others = (10..).step_by(10).zip(&threads[1..]).filter_map(|(first, lengths)| {
            let queue = queue.clone();
            let thread = thread::spawn(move || push_all(&queue, first, lengths));
            // One with nothing to push only takes a thread's number.
            if lengths.is_empty() {
                thread.join().unwrap();
                return None;
            }
            Some(thread)
        });
        let others = Vec::from_iter(others);
        push_all(&queue, 0, threads[0]);
        (0..flips).for_each(|_| consumer.flip().for_each(|record| log.add(record)));
        others.into_iter().for_each(|it| it.join().unwrap());
        assert!(consumer.flush(|record| log.add(record)), "a lease was never finished");

        log.records.sort_by_key(|item| item / 10);
        let pushed =
            (0..).step_by(10).zip(threads).flat_map(|(first, it)| (first..).take(it.len()));
        assert_eq!(log.records, Vec::from_iter(pushed));
    });
}

#[test]
fn a_lease_that_races_a_flip_loses_nothing_and_keeps_its_threads_order() {
    pushes_race(2, &[&[1], &[1, 1, 1]], 1);
}

#[test]
fn a_record_that_is_too_long_for_the_lease_is_not_passed_by_the_next() {
    pushes_race(3, &[&[1], &[1, 3, 1]], 1);
}

#[test]
fn a_flip_that_finds_a_lease_already_ended_keeps_its_records_in_order() {
    pushes_race(3, &[&[1], &[1, 1, 2]], 1);
}

/// The first rival makes this thread take a lease, and the second has this thread's shard.
#[test]
fn a_batch_in_another_threads_lease_knows_its_epoch() {
    model(2, || {
        let queue = Leasing::default();
        let (first, second) = (queue.clone(), queue.clone());
        let rivals = [
            thread::spawn(move || first.push(&[1]).unwrap()),
            thread::spawn(move || second.batch(0, |it| assert!(it.epoch() <= 1)).unwrap()),
        ];
        queue.consumer().unwrap().flip().for_each(|_| ());
        queue.push(&[2]).unwrap();
        rivals.into_iter().for_each(|it| _ = it.join().unwrap());
    });
}

#[test]
fn threads_with_one_shard_keep_their_orders_when_either_takes_a_lease() {
    pushes_race(2, &[&[1, 1], &[], &[1, 1]], 0);
}

#[test]
fn threads_with_one_shard_keep_their_orders_across_a_flip() {
    pushes_race(2, &[&[1], &[], &[1, 1, 1]], 1);
}

#[test]
fn slots_that_are_leased_and_not_used_take_none_of_the_promised_room() {
    model(2, || {
        let queue = queue(LEASING, 0);
        let rival = spawn(&queue, |queue| queue.push(&[1]).unwrap());
        queue.push(&[2]).unwrap();
        rival.join().unwrap();
        queue.push(&[3; LEASING - 2]).unwrap();
        assert_eq!(sorted(Recorder::new(&queue).finish()), [1, 2, 3]);
    });
}

#[test]
fn a_shared_half_is_reused_only_after_it_was_read() {
    model(3, || {
        let queue = queue(2, 0);
        let mut recorder = Recorder::new(&queue);
        queue.push(&[1]).unwrap();
        let producer = spawn(&queue, |queue| queue.push(&[2]).unwrap());
        recorder.flip();
        recorder.flip();
        producer.join().unwrap();
        assert_eq!(recorder.finish(), [1, 2]);
    });
}

#[test]
fn a_shared_half_is_not_reused_while_a_batch_is_setting_its_tags() {
    model(2, || {
        // A static queue's flip has no fence that could stand in for a missing acquire.
        let queue = &*Box::leak(Box::new(StaticQueue::<u32, 6>::new()));
        let mut recorder = Recorder { consumer: queue.consumer().unwrap(), log: Log::default() };
        let (own, foreign) = (Tag::new(), Tag::new());
        let producer = thread::spawn(move || queue.batch(2, |it| sample(it, &own, 0)).unwrap());
        recorder.flip();
        recorder.flip();
        let abandoned = queue.batch(2, |batch| {
            batch.push_once(&foreign, 0);
            batch.abandon();
        });
        abandoned.unwrap_err();
        producer.join().unwrap();
        assert_eq!(format!("{foreign:?}"), "Tag { was_pushed: false }");
        assert_eq!(recorder.finish(), [SAMPLE]);
    });
}

#[test]
fn an_owned_buffer_is_rewound_only_after_it_was_read() {
    model(3, || {
        let queue = queue(0, 3);
        let (mut recorder, mut producer) = (Recorder::new(&queue), queue.producer().unwrap());
        let producer = thread::spawn(move || {
            (1..=3).for_each(|item| _ = producer.push(&[item]).unwrap());
        });
        recorder.flip();
        recorder.flip();
        producer.join().unwrap();
        assert_eq!(recorder.finish(), [1, 2, 3]);
    });
}

/// The oldest record is delivered and the next is not, so the producer goes round beside a drain.
#[test]
fn an_owned_producer_that_goes_round_overwrites_only_what_was_read() {
    model(3, || {
        let queue = Builder::new().shared_capacity(0).buffer_capacity(4).buffer_bytes(2).build();
        let (mut recorder, mut producer) = (Recorder::new(&queue), queue.producer().unwrap());
        producer.push_bytes(1, 1, scribble(1)).unwrap();
        let drain = recorder.consumer.flip();
        producer.push_bytes(2, 1, scribble(2)).unwrap();
        drain.for_each(|record| recorder.log.add(record));
        let producer = thread::spawn(move || {
            producer.push_bytes(3, 1, scribble(3)).unwrap();
            producer.push_bytes(4, 1, scribble(4)).or_else(|_| producer.push(&[4])).is_ok()
        });
        recorder.flip();
        let last = 3 + u32::from(producer.join().unwrap());
        assert_eq!(recorder.finish(), Vec::from_iter(1..=last));
    });
}

#[test]
fn a_new_lap_ends_before_the_records_that_are_still_to_be_read() {
    model(3, || {
        let queue = Builder::new().shared_capacity(0).buffer_capacity(4).build();
        let (mut recorder, mut producer) = (Recorder::new(&queue), queue.producer().unwrap());
        producer.push(&[1]).unwrap();
        let drain = recorder.consumer.flip();
        (2..=4).for_each(|value| _ = producer.push(&[value]).unwrap());
        drain.for_each(|record| recorder.log.add(record));
        let producer = thread::spawn(move || {
            (5..=6).take_while(|&value| producer.push(&[value]).is_ok()).last().unwrap_or(4)
        });
        recorder.flip();
        let last = producer.join().unwrap();
        assert_eq!(recorder.finish(), Vec::from_iter(1..=last));
    });
}

/// The tag is set in epoch 0, whose stamp lay where that of epoch 2 will.
#[test]
fn a_batch_never_takes_the_stamp_of_the_epoch_before_last() {
    model(3, || {
        let queue = queue(0, 4);
        let (mut recorder, tag) = (Recorder::new(&queue), Tag::new());
        let mut owned = queue.producer().unwrap();
        push_sample(&queue, Some(&mut owned), &tag, 0);
        let drain = recorder.consumer.flip();
        let producer = spawn(&queue, move |queue| push_sample(queue, Some(&mut owned), &tag, 1));
        drain.for_each(|record| recorder.log.add(record));
        recorder.flip();
        producer.join().unwrap();
        assert_eq!(recorder.finish(), [SAMPLE, SAMPLE + 1]);
    });
}

#[test]
fn renewed_grown_and_recycled_buffers_lose_nothing() {
    model(2, || {
        let queue = queue(0, 1);
        let (mut recorder, mut producer) = (Recorder::new(&queue), queue.producer().unwrap());
        producer.push(&[1]).unwrap();
        let producer = thread::spawn(move || {
            for record in [&[2][..], &[3, 3]] {
                producer.reserve(record.len()).unwrap();
                producer.push(record).unwrap();
            }
        });
        recorder.flip();
        recorder.flip();
        producer.join().unwrap();
        assert_eq!(recorder.finish(), [1, 2, 3]);
    });
}

#[test]
fn a_dropped_producers_lane_and_buffer_pass_to_the_next() {
    model(2, || {
        let queue = queue(0, 1);
        let mut recorder = Recorder::new(&queue);
        let producers = spawn(&queue, |queue| {
            (1..=2).for_each(|item| _ = queue.producer().unwrap().push(&[item]).unwrap());
        });
        recorder.flip();
        recorder.flip();
        producers.join().unwrap();
        assert_eq!(sorted(recorder.finish()), [1, 2]);
    });
}

#[test]
fn producers_that_race_for_buffers_never_share_one_or_pass_the_limit() {
    for (free, limit) in [(0, 1), (0, 2), (1, 2)] {
        model(2, move || {
            let bytes = limit * (size_of::<u32>() + size_of::<usize>());
            let builder = Builder::new().shared_capacity(0).buffer_capacity(1);
            let queue = builder.memory_limit(bytes).build();
            let mut recorder = Recorder::new(&queue);
            (0..free).for_each(|_| drop(queue.producer()));
            recorder.flip();
            let push =
                |queue: &Queue<u32>, item| queue.producer().ok()?.push(&[item]).ok().map(|_| item);
            let other = spawn(&queue, move |queue| push(queue, 2));
            let accepted = Vec::from_iter(push(&queue, 1).into_iter().chain(other.join().unwrap()));
            assert_eq!((accepted.len(), queue.memory_used()), (limit, bytes));
            assert_eq!(sorted(recorder.finish()), accepted);
        });
    }
}

#[test]
fn a_large_buffer_that_comes_free_during_a_small_reservation_is_used_as_it_is() {
    model(2, || {
        let queue = queue(0, 1);
        let (mut recorder, mut producer) = (Recorder::new(&queue), queue.producer().unwrap());
        queue.producer().unwrap().reserve(4).unwrap();
        producer.push(&[1]).unwrap();
        let before = queue.memory_used();
        let producer = thread::spawn(move || {
            producer.reserve(1).unwrap();
            producer.push(&[2]).unwrap();
        });
        recorder.flip();
        producer.join().unwrap();
        assert!(queue.memory_used() >= before);
        assert_eq!(recorder.finish(), [1, 2]);
    });
}

/// Buffers of three slots and of five lie on the same shelf.
#[test]
fn a_buffer_that_comes_free_but_is_a_little_too_small_is_not_used_as_it_is() {
    model(2, || {
        let queue = queue(0, 3);
        let (mut recorder, mut producer) = (Recorder::new(&queue), queue.producer().unwrap());
        drop(queue.producer());
        let producer = thread::spawn(move || {
            producer.reserve(5).unwrap();
            producer.push(&[1; 5]).unwrap();
        });
        recorder.flip();
        producer.join().unwrap();
        assert_eq!(recorder.finish(), [1]);
    });
}

#[test]
fn a_free_buffer_goes_to_a_new_producer_or_is_shed_for_a_growing_one_but_not_both() {
    for buffers in [2, 3] {
        model(2, move || {
            let limit = buffers * (size_of::<u32>() + size_of::<usize>());
            let sizes = Builder::new().shared_capacity(0).buffer_capacity(1);
            let queue: Queue<u32> = sizes.memory_limit(limit).build();
            let mut recorder = Recorder::new(&queue);
            drop(Vec::from_iter((0..buffers).map(|_| queue.producer().unwrap())));
            recorder.flip();
            let mut growing = queue.producer().unwrap();
            let newcomer = spawn(&queue, |queue| {
                let mut producer = queue.producer().ok()?;
                producer.push(&[1]).unwrap();
                Some(producer)
            });
            let grown = growing.reserve(2).ok().map(|_| growing.push(&[2, 2]).unwrap());
            let newcomer = newcomer.join().unwrap();
            let pushed = newcomer.iter().map(|_| 1).chain(grown.map(|_| 2));
            assert!(queue.memory_used() <= limit);
            assert_eq!(sorted(recorder.finish()), Vec::from_iter(pushed));
        });
    }
}

/// Reads the accepted count twice while `work` takes it from 1 to `total`.
fn watch_accepted(queue: &Queue<u32>, total: u64, work: impl FnOnce()) {
    assert_eq!(queue.stats().accepted, 1);
    let watcher = spawn(queue, move |it| [1, it.stats().accepted, it.stats().accepted, total]);
    work();
    let counts = watcher.join().unwrap();
    assert!(counts.is_sorted(), "{counts:?}");
    assert_eq!(queue.stats().accepted, total);
}

#[test]
fn a_flip_neither_lowers_nor_raises_the_accepted_count() {
    model(2, || {
        let queue = queue(1, 0);
        queue.push(&[1]).unwrap();
        watch_accepted(&queue, 1, || Recorder::new(&queue).flip());
    });
}

#[test]
fn the_accepted_count_never_falls_or_runs_ahead_during_an_owned_push() {
    model(2, || {
        let queue = queue(0, 5);
        let mut producer = queue.producer().unwrap();
        producer.push(&[1]).unwrap();
        watch_accepted(&queue, 2, || _ = producer.push(&[2; 4]).unwrap());
    });
}

#[test]
fn a_new_lane_is_whole_when_the_counts_first_see_it() {
    model(2, || {
        let queue = queue(0, 1);
        let counter = spawn(&queue, |queue| queue.stats().accepted);
        queue.producer().unwrap().push(&[1]).unwrap();
        assert!(counter.join().unwrap() <= 1);
    });
}

#[test]
fn a_batch_in_the_open_epoch_does_not_hold_up_the_closed_one() {
    model(4, || {
        let queue = queue(0, 2);
        let (mut consumer, mut owned) = (queue.consumer().unwrap(), queue.producer().unwrap());
        let is_in_the_next = Arc::new(AtomicBool::new(false));
        let told = is_in_the_next.clone();
        let producer = thread::spawn(move || {
            owned.batch(|batch| told.store(batch.epoch() == 1, Release)).unwrap();
            owned
        });
        let was_complete = consumer.flip().is_complete();
        if !was_complete && is_in_the_next.load(Acquire) {
            assert!(consumer.flip().is_complete());
        }
        producer.join().unwrap();
    });
}

/// The tag is set in epoch 0, so a sample that slips into epoch 1 has no metadata there.
fn flip_races_with_samples(is_owned: bool) {
    model(3, move || {
        let queue = queue(if is_owned { 0 } else { 9 }, 6);
        let (mut recorder, tag) = (Recorder::new(&queue), Tag::new());
        let mut owned = is_owned.then(|| queue.producer().unwrap());
        push_sample(&queue, owned.as_mut(), &tag, 0);
        let producer = spawn(&queue, move |queue| {
            (1..=2).for_each(|number| push_sample(queue, owned.as_mut(), &tag, number));
            owned
        });
        recorder.flip();
        producer.join().unwrap();
        assert_eq!(recorder.finish(), [SAMPLE, SAMPLE + 1, SAMPLE + 2]);
    });
}

#[test]
fn a_flip_never_parts_an_owned_sample_from_its_metadata() {
    flip_races_with_samples(true);
}

#[test]
fn a_flip_never_parts_a_shared_sample_from_its_metadata() {
    flip_races_with_samples(false);
}

#[test]
fn a_new_producers_first_batch_keeps_its_epoch() {
    model(2, || {
        let queue = queue(0, 2);
        let mut recorder = Recorder::new(&queue);
        let producer = spawn(&queue, |queue| {
            let (mut epoch, tag) = (0, Tag::new());
            let pushed = queue.producer().unwrap().batch(|batch| {
                epoch = batch.epoch();
                sample(batch, &tag, 0);
            });
            pushed.map(|_| epoch).unwrap()
        });
        recorder.flip();
        recorder.flip();
        let epoch = producer.join().unwrap();
        assert!(recorder.consumer.flush(|record| recorder.log.add(record)));
        assert_eq!(
            (recorder.log.metadata_epoch, recorder.log.records),
            (Some(epoch), vec![SAMPLE])
        );
    });
}

/// Two producers, of each mix of kinds, name one method while `flip` runs.
fn producers_share_a_tag(preemptions: usize, flip: fn(Recorder) -> Recorder) {
    for kinds in [[true, true], [true, false], [false, true], [false, false]] {
        model(preemptions, move || {
            let queue = queue(6, 2);
            let (recorder, tag) = (Recorder::new(&queue), Arc::new(Tag::new()));
            let producers = [0, 1].map(|number| {
                let mut owned = kinds[number].then(|| queue.producer().unwrap());
                let tag = Arc::clone(&tag);
                spawn(&queue, move |queue| {
                    push_sample(queue, owned.as_mut(), &tag, number as u32);
                    owned
                })
            });
            let recorder = flip(recorder);
            let _owned = producers.map(|producer| producer.join().unwrap());
            assert_eq!(sorted(recorder.finish()), [SAMPLE, SAMPLE + 1]);
        });
    }
}

fn flipped(mut recorder: Recorder) -> Recorder {
    recorder.flip();
    recorder
}

#[test]
fn a_sample_that_relies_on_another_producers_metadata_never_comes_before_it() {
    producers_share_a_tag(1, flipped);
}

/// The consumer runs last, but is not ordered after the producers, so it can read stale values.
#[test]
fn whoever_sees_a_sample_sees_the_metadata_behind_its_tag() {
    producers_share_a_tag(0, |recorder| thread::spawn(|| flipped(recorder)).join().unwrap());
}

#[test]
fn the_consumer_passes_between_threads_with_its_progress() {
    model(3, || {
        let queue = queue(1, 0);
        queue.push(&[1]).unwrap();
        let drain = |queue: &Queue<u32>| {
            let mut records = 0;
            queue.consumer().into_iter().for_each(|mut it| it.flip().for_each(|_| records += 1));
            records
        };
        let other = spawn(&queue, drain);
        assert_eq!(drain(&queue) + other.join().unwrap(), 1);
    });
}

#[test]
fn a_buffer_that_is_taken_and_put_back_during_a_take_is_not_given_out_twice() {
    model(2, || {
        let queue = queue(0, 1);
        let mut recorder = Recorder::new(&queue);
        drop([queue.producer(), queue.producer()]);
        recorder.flip();
        let other = spawn(&queue, |queue| queue.producer().unwrap());
        // The top buffer and lane come back, while those under them stay taken.
        let (first, second) = (queue.producer().unwrap(), queue.producer().unwrap());
        drop(first);
        recorder.flip();
        let mut producers = [other.join().unwrap(), second, queue.producer().unwrap()];
        (1..).zip(&mut producers).for_each(|(item, it)| _ = it.push(&[item]).unwrap());
        assert_eq!(sorted(recorder.finish()), [1, 2, 3]);
    });
}

#[test]
fn a_trim_frees_only_buffers_that_have_been_read() {
    model(2, || {
        let queue = queue(0, 1);
        let mut recorder = Recorder::new(&queue);
        queue.producer().unwrap().push(&[1]).unwrap();
        let trimmer = spawn(&queue, Queue::trim);
        recorder.flip();
        trimmer.join().unwrap();
        queue.trim();
        assert_eq!((queue.memory_used(), recorder.finish()), (0, vec![1]));
    });
}

/// Writes all the room that there is, and keeps one byte.
fn scribble(item: u32) -> impl FnOnce(&mut Writer<'_, u8>) {
    move |bytes| {
        while bytes.push(item as u8) {}
        bytes.truncate(1);
    }
}

#[test]
fn shared_bytes_that_are_given_back_or_raced_for_belong_to_one_record() {
    model(3, || {
        let queue = Builder::new().shared_capacity(4).shared_bytes(3).buffer_capacity(0).build();
        let mut recorder = Recorder::new(&queue);
        let push =
            |it: &Queue<u32>, item| it.push_bytes(item, 2, scribble(item)).ok().map(|_| item);
        let other = spawn(&queue, move |queue| push(queue, 2));
        let own = push(&queue, 1);
        recorder.flip();
        let accepted = Vec::from_iter(own.into_iter().chain(other.join().unwrap()));
        assert!(!accepted.is_empty());
        assert_eq!(sorted(recorder.finish()), accepted);
    });
}

#[test]
fn bytes_are_written_again_only_after_they_were_read() {
    for is_owned in [false, true] {
        model(3, move || {
            let builder = Builder::new().shared_capacity(4).shared_bytes(2);
            let queue = builder.buffer_capacity(4).buffer_bytes(2).build();
            let mut recorder = Recorder::new(&queue);
            let mut owned = is_owned.then(|| queue.producer().unwrap());
            let mut push = move |queue: &Queue<u32>, item| match &mut owned {
                Some(producer) => producer.push_bytes(item, 1, scribble(item)).unwrap(),
                None => queue.push_bytes(item, 1, scribble(item)).unwrap(),
            };
            push(&queue, 1);
            let producer = spawn(&queue, move |queue| push(queue, 2));
            recorder.flip();
            recorder.flip();
            producer.join().unwrap();
            assert_eq!(recorder.finish(), [1, 2]);
        });
    }
}

#[test]
fn shared_bytes_that_were_read_do_not_crowd_out_the_next() {
    model(3, || {
        let queue = Builder::new().shared_capacity(4).shared_bytes(1).buffer_capacity(0).build();
        let mut recorder = Recorder::new(&queue);
        queue.push_bytes(1, 1, scribble(1)).unwrap();
        let full = recorder.consumer.flip();
        let producer = spawn(&queue, |queue| queue.push_bytes(2, 1, scribble(2)).unwrap());
        full.for_each(|record| recorder.log.add(record));
        recorder.flip();
        producer.join().unwrap();
        assert_eq!(recorder.finish(), [1, 2]);
    });
}
