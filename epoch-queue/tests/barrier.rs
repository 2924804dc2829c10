//! Batches and the load barrier. Every test runs on both kinds of producer.

#![cfg(feature = "alloc")]

mod common;

use common::{assert_unwinds, counts, flip, unwind};
use epoch_queue::{Batch, Consumer, Producer, PushError, Pushed, Queue, Tag};

/// The slots in a batch.
const ROOM: usize = 16;

enum Either {
    Shared(Queue<u64>),
    Owned(Producer<u64>),
}

impl Either {
    fn batch<'tag>(
        &mut self,
        build: impl FnOnce(&mut Batch<'_, 'tag, u64>),
    ) -> Result<Pushed, PushError> {
        match self {
            Self::Shared(queue) => queue.batch(ROOM, build),
            Self::Owned(producer) => {
                producer.reserve(ROOM).unwrap();
                producer.batch(build)
            }
        }
    }

    fn sample(&mut self, tag: &Tag, method: u64) {
        let pushed = self.batch(|batch| {
            batch.push_once(tag, method);
            batch.push(&[method]);
        });
        pushed.unwrap();
    }
}

/// Runs `test` with two producers, in every mix of kinds.
fn with_each_kind(test: impl Fn(&Queue<u64>, &mut Consumer<'_, u64>, [&mut Either; 2])) {
    for kinds in [[false, false], [false, true], [true, false], [true, true]] {
        let queue = Queue::new(8 * ROOM);
        let mut producers = kinds.map(|owned| match owned {
            true => Either::Owned(queue.producer().unwrap()),
            false => Either::Shared(queue.clone()),
        });
        test(&queue, &mut queue.consumer().unwrap(), producers.each_mut());
    }
}

#[test]
fn an_item_is_enqueued_once_in_each_epoch_that_uses_it() {
    with_each_kind(|_, consumer, [a, b]| {
        let (hot, cold) = (const { Tag::new() }, Tag::default());
        assert_eq!(format!("{cold:?}"), "Tag { was_pushed: false }");
        a.sample(&cold, 2);
        assert_eq!(format!("{cold:?}"), "Tag { was_pushed: true }");
        assert_eq!(flip(consumer).metadata, [2]);
        for _ in 0..3 {
            a.sample(&hot, 1);
            b.sample(&hot, 1);
            let got = flip(consumer);
            assert_eq!((got.metadata, got.records.len()), (vec![1], 2));
        }
    });
}

#[test]
fn a_recursive_stack_enqueues_each_method_once() {
    with_each_kind(|_, consumer, [a, _]| {
        let tags = [Tag::new(), Tag::new()];
        let pushed = a.batch(|batch| {
            (0..1000).for_each(|depth| batch.push_once(&tags[depth % 2], depth as u64 % 2));
        });
        pushed.unwrap();
        assert_eq!(flip(consumer).metadata, [0, 1]);
    });
}

#[test]
fn a_failed_batch_delivers_nothing_and_leaves_no_tag_set() {
    type Failure = fn(&mut Batch<'_, '_, u64>);
    let failures: [(Failure, _); 4] = [
        (|batch| batch.push(&[0; 9 * ROOM]), Some(PushError::Full)),
        (|batch| batch.abandon(), Some(PushError::Abandoned)),
        (|batch| assert_unwinds(|| batch.push_with(1, |_| unwind())), Some(PushError::Abandoned)),
        (|_| unwind(), None),
    ];
    for (fail, error) in failures {
        with_each_kind(|queue, consumer, [a, b]| {
            let tag = Tag::new();
            let mut attempt = || {
                a.batch(|batch| {
                    batch.push_once(&tag, 1);
                    batch.push(&[9]);
                    fail(batch);
                    batch.push(&[9]);
                })
            };
            match error {
                Some(error) => assert_eq!(attempt(), Err(error)),
                None => assert_unwinds(attempt),
            }
            b.sample(&tag, 2);
            let got = flip(consumer);
            assert_eq!((got.complete, got.metadata, got.records), (true, vec![2], vec![vec![2]]));
            let full = u64::from(error == Some(PushError::Full));
            assert_eq!(counts(queue.stats()), [1, full, 1 - full]);
        });
    }
}

#[test]
fn the_remains_of_a_failed_batch_are_not_taken_for_metadata() {
    with_each_kind(|_, consumer, [a, _]| {
        let tag = Tag::new();
        let abandoned = a.batch(|batch| {
            batch.push(&[0]);
            batch.push_once(&tag, 1);
            batch.abandon();
        });
        abandoned.unwrap_err();
        let pushed = a.batch(|batch| {
            batch.push(&[1, 1, 1]);
            batch.push_once(&tag, 1);
        });
        pushed.unwrap();
        assert_eq!(flip(consumer).metadata, [1]);
    });
}

#[test]
fn a_flip_between_tagging_and_pushing_leaves_the_sample_in_the_epoch_of_its_metadata() {
    with_each_kind(|_, consumer, [a, b]| {
        let tag = Tag::new();
        b.sample(&tag, 1);
        let pushed = a.batch(|batch| {
            batch.push_once(&tag, 1);
            let got = flip(consumer);
            assert_eq!((got.epoch, got.complete, got.metadata), (0, false, vec![1]));
            b.sample(&tag, 1);
            assert_eq!(batch.epoch(), 0);
            batch.push(&[1, 1]);
        });
        pushed.unwrap();

        let got = flip(consumer);
        assert_eq!((got.epoch, got.complete, got.records), (0, true, vec![vec![1, 1]]));
        let got = flip(consumer);
        assert_eq!((got.epoch, got.metadata, got.records), (1, vec![1], vec![vec![1]]));
    });
}

#[test]
fn an_unfinished_batch_shows_nothing_and_hides_no_metadata_from_others() {
    with_each_kind(|_, consumer, [a, b]| {
        let tag = Tag::new();
        let pushed = a.batch(|batch| {
            batch.push_once(&tag, 1);
            batch.push(&[9]);
            b.sample(&tag, 1);
            let got = flip(consumer);
            assert_eq!((got.complete, got.metadata, got.records), (false, vec![1], vec![vec![1]]));
        });
        pushed.unwrap();
        assert_eq!(flip(consumer).records, [[9]]);
    });
}

#[test]
fn a_batch_in_the_open_epoch_does_not_hold_back_the_closed_one() {
    with_each_kind(|_, consumer, [a, _]| {
        drop(consumer.flip());
        a.batch(|_| assert!(flip(consumer).complete)).unwrap();
    });
}

#[test]
fn metadata_is_delivered_once_when_a_drain_stops_inside_it() {
    with_each_kind(|_, consumer, [a, _]| {
        let tags = [Tag::new(), Tag::new()];
        a.sample(&tags[0], 0);
        a.sample(&tags[1], 1);
        assert_eq!(
            consumer.flip().try_for_each(|it| Err((it.is_metadata(), it[0]))),
            Err((true, 0))
        );
        let got = flip(consumer);
        assert_eq!((got.metadata, got.records), (vec![1], vec![vec![0], vec![1]]));
    });
}

#[test]
fn a_tag_that_meets_other_queues_is_pushed_to_each() {
    let tag = Tag::new();
    with_each_kind(|_, outer, [a, _]| {
        let other = Queue::new(8 * ROOM);
        let (mut inner, mut b) = (other.consumer().unwrap(), Either::Shared(other));
        for _ in 0..3 {
            a.sample(&tag, 1);
            b.sample(&tag, 1);
            assert_eq!([flip(outer).metadata, flip(&mut inner).metadata], [[1], [1]]);
        }
        b.sample(&tag, 1);
    });
}
