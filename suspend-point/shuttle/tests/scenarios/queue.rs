//! Every kind of push to an `epoch-queue`, beside flips, trims and producers that come and go.

use std::collections::BTreeSet;
use std::sync::Arc;

use epoch_queue::{Batch, Builder, Producer, Queue, Record, Tag};

use crate::{STEPS, THREADS, below, explore, spawn_all};

/// The items from here up stand for samples, which need the tag's metadata in their epoch.
const SAMPLE: usize = 1000;
const MEMORY_LIMIT: usize = 1024;

/// Returns the item, if it was accepted.
fn push(
    queue: &Queue<usize>,
    own: &mut Option<Producer<usize>>,
    tag: &Tag,
    item: usize,
) -> Option<usize> {
    fn sample<'tag>(batch: &mut Batch<'_, 'tag, usize>, tag: &'tag Tag, item: usize) {
        batch.push_once(tag, 0);
        batch.push(&[item]);
    }
    let record = vec![item; 1 + below(3)];
    if own.is_none() || below(4) == 0 {
        *own = queue.producer().ok();
    }
    match below(5) {
        0 => queue.push(&record).ok().map(|_| item),
        1 => queue.batch(2, |it| sample(it, tag, SAMPLE + item)).ok().map(|_| SAMPLE + item),
        2 => own.as_mut()?.push(&record).ok().map(|_| item),
        3 => own.as_mut()?.batch(|it| sample(it, tag, SAMPLE + item)).ok().map(|_| SAMPLE + item),
        _ => {
            let producer = own.as_mut()?;
            producer.reserve(record.len()).ok()?;
            producer.push(&record).expect("there is room after a reservation");
            Some(item)
        }
    }
}

#[test]
fn each_accepted_record_arrives_whole_and_once_after_its_metadata() {
    explore(|| {
        let sizes = Builder::new().shared_capacity(8).buffer_capacity(2);
        let queue: Queue<usize> = sizes.memory_limit(MEMORY_LIMIT).build();
        let (mut consumer, shared, tag) =
            (queue.consumer().unwrap(), queue.clone(), Arc::new(Tag::new()));
        let threads = spawn_all(move |number| {
            let mut own = None;
            let items = number * STEPS..(number + 1) * STEPS;
            Vec::from_iter(items.filter_map(|item| push(&shared, &mut own, &tag, item)))
        });

        let (mut delivered, mut described) = (BTreeSet::new(), None);
        let mut take = |record: Record<'_, usize>| {
            if record.is_metadata() {
                return described = Some(record.epoch());
            }
            assert!(record.iter().all(|&item| item == record[0]), "torn: {record:?}");
            assert!(record[0] < SAMPLE || described == Some(record.epoch()), "no metadata");
            assert!(delivered.insert(record[0]), "twice: {record:?}");
        };
        let mut accepted = BTreeSet::new();
        for thread in threads {
            for _ in 0..THREADS / 2 {
                consumer.flip().for_each(&mut take);
                queue.trim();
                assert!(queue.memory_used() <= MEMORY_LIMIT);
            }
            accepted.extend(thread.join().unwrap());
        }
        assert!(consumer.flush(take));
        assert_eq!(queue.stats().accepted, accepted.len() as u64);
        assert_eq!(delivered, accepted);
    });
}
