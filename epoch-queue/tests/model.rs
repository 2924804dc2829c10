//! Random programs, run on the queue and on a plain model of it.

#![cfg(feature = "alloc")]

mod common;

use std::collections::BTreeSet;
use std::mem;

use common::{SLOT, counts, flip};
use epoch_queue::{Batch, Builder, Consumer, Producer, PushError, Queue, Tag};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

const SHARED: usize = 24;
const HIGH_WATER: usize = 10;
const LIMIT: usize = 64 * SLOT;
const TAGS: usize = 4;
/// Sources below this are owned producers, and this one is the shared buffer.
const OWNED: usize = 2;
const BATCH_ROOM: usize = 6;

#[derive(Clone, Debug)]
enum Part {
    Once(usize),
    Record(usize),
}

#[derive(Clone, Debug)]
enum Step {
    Push { source: usize, len: usize, unused: usize },
    Batch { source: usize, parts: Vec<Part>, abandon: bool },
    Reserve { source: usize, slots: usize },
    ReplaceProducer(usize),
    ReplaceConsumer,
    Flip,
}

fn step() -> impl Strategy<Value = Step> {
    let part = prop_oneof![(0..TAGS).prop_map(Part::Once), (0..4_usize).prop_map(Part::Record)];
    prop_oneof![
        4 => (0..=OWNED, 0..6_usize, 0..3_usize)
            .prop_map(|(source, len, unused)| Step::Push { source, len, unused }),
        4 => (0..=OWNED, vec(part, 0..6), prop::bool::weighted(0.2))
            .prop_map(|(source, parts, abandon)| Step::Batch { source, parts, abandon }),
        3 => (0..OWNED, 0..30_usize).prop_map(|(source, slots)| Step::Reserve { source, slots }),
        1 => (0..OWNED).prop_map(Step::ReplaceProducer),
        1 => Just(Step::ReplaceConsumer),
        2 => Just(Step::Flip),
    ]
}

/// The open epoch, as lists.
#[derive(Default)]
struct Epoch {
    /// Each with the producer that pushed it.
    records: Vec<(u64, Vec<u64>)>,
    metadata: BTreeSet<u64>,
    backlog: [usize; OWNED + 1],
    /// A shared batch crossed the high-water mark and failed.
    crossing_untold: bool,
}

struct World {
    queue: Queue<u64>,
    consumer: Option<Consumer<'static, u64>>,
    producers: [Producer<u64>; OWNED],
    /// A name for each source, which changes when its producer is replaced.
    names: [u64; OWNED + 1],
    /// What each producer has been promised and has not used.
    reserved: [usize; OWNED],
    open: Epoch,
    epoch: u64,
    counts: [u64; 3],
    serial: u64,
}

impl World {
    fn new() -> Self {
        let builder = Builder::new().shared_capacity(SHARED).buffer_capacity(8);
        let queue = builder.high_water(HIGH_WATER).memory_limit(LIMIT).build();
        Self {
            consumer: queue.consumer(),
            producers: [(); OWNED].map(|()| queue.producer().unwrap()),
            queue,
            names: [0, 1, 2],
            reserved: [8; OWNED],
            open: Epoch::default(),
            epoch: 0,
            counts: [0; 3],
            serial: 10,
        }
    }

    fn fresh(&mut self, len: usize) -> Vec<u64> {
        self.serial += 1;
        vec![self.serial; len]
    }

    fn room(&self, source: usize) -> usize {
        self.producers.get(source).map_or(SHARED - self.open.backlog[OWNED], Producer::remaining)
    }

    /// Takes `slots` from a source, and says whether that crosses the high-water mark.
    fn take(&mut self, source: usize, slots: usize) -> bool {
        if let Some(reserved) = self.reserved.get_mut(source) {
            *reserved = reserved.saturating_sub(slots);
        }
        let before = self.open.backlog[source];
        self.open.backlog[source] += slots;
        (before < HIGH_WATER && HIGH_WATER <= before + slots)
            || (source == OWNED && mem::take(&mut self.open.crossing_untold))
    }

    fn expect(
        &mut self,
        got: Result<epoch_queue::Pushed, PushError>,
        want: Result<bool, PushError>,
    ) {
        assert_eq!(got.map(|pushed| pushed.crossed_high_water()), want);
        self.counts[want.map_or_else(|error| 2 - usize::from(error == PushError::Full), |_| 0)] +=
            1;
    }

    fn push(&mut self, source: usize, len: usize, max: usize) {
        let (record, fits) = (self.fresh(len), max.max(1) <= self.room(source));
        let got = match self.producers.get_mut(source) {
            Some(owned) => owned.push_with(max, |it| _ = it.extend_from_slice(&record)),
            None => self.queue.push_with(max, |it| _ = it.extend_from_slice(&record)),
        };
        let want = fits.then(|| {
            self.open.records.push((self.names[source], record));
            self.take(source, if source == OWNED { max } else { len }.max(1))
        });
        self.expect(got, want.ok_or(PushError::Full));
    }

    fn batch(&mut self, source: usize, parts: &[Part], abandon: bool, tags: &[Tag; TAGS]) {
        let (mut metadata, mut records) = (self.open.metadata.clone(), Vec::new());
        for part in parts {
            match *part {
                Part::Once(tag) => _ = metadata.insert(tag as u64),
                Part::Record(len) => records.push(self.fresh(len)),
            }
        }
        let need = metadata.len() - self.open.metadata.len()
            + records.iter().map(|record| record.len().max(1)).sum::<usize>();
        let room = self.room(source);
        let got = match self.producers.get_mut(source) {
            Some(owned) => owned.batch(|it| build(it, parts, &records, abandon, tags)),
            None => self.queue.batch(BATCH_ROOM, |it| build(it, parts, &records, abandon, tags)),
        };

        // A shared batch takes its whole claim, however it ends.
        let claimed =
            (source == OWNED && BATCH_ROOM < room).then(|| self.take(OWNED, BATCH_ROOM + 1));
        let fits =
            if source == OWNED { claimed.is_some() && need <= BATCH_ROOM } else { need <= room };
        let want = match (fits, abandon) {
            (false, _) => Err(PushError::Full),
            (true, true) => Err(PushError::Abandoned),
            (true, false) => {
                self.open.metadata = metadata;
                self.open.records.extend(records.into_iter().map(|it| (self.names[source], it)));
                Ok(claimed.unwrap_or_else(|| self.take(source, need)))
            }
        };
        self.open.crossing_untold |= want.is_err() && claimed == Some(true);
        self.expect(got, want);
    }

    fn flip(&mut self) {
        let mut got = flip(self.consumer.as_mut().unwrap());
        let want = mem::take(&mut self.open);
        assert_eq!((got.epoch, got.complete), (self.epoch, true));
        self.epoch += 1;
        got.metadata.sort_unstable();
        assert_eq!(got.metadata, Vec::from_iter(want.metadata));

        // Producers may come in any order, but each one's records are together and in order.
        assert_eq!(got.records.len(), want.records.len());
        for name in BTreeSet::from_iter(want.records.iter().map(|(name, _)| *name)) {
            let own = want.records.iter().filter(|it| it.0 == name).map(|it| it.1.clone());
            let own = Vec::from_iter(own);
            assert!(got.records.windows(own.len()).any(|run| run == own), "{own:?} in {got:?}");
        }
    }

    fn run(&mut self, step: &Step, tags: &[Tag; TAGS]) {
        match *step {
            Step::Push { source, len, unused } => self.push(source, len, len + unused),
            Step::Batch { source, ref parts, abandon } => self.batch(source, parts, abandon, tags),
            Step::Reserve { source, slots } => {
                if self.producers[source].reserve(slots).is_ok() {
                    self.reserved[source] = self.reserved[source].max(slots);
                }
            }
            Step::ReplaceProducer(source) => {
                if let Ok(producer) = self.queue.producer() {
                    self.producers[source] = producer;
                    self.names[source] = self.fresh(1)[0];
                    (self.open.backlog[source], self.reserved[source]) = (0, 8);
                }
            }
            Step::ReplaceConsumer => {
                self.consumer = None;
                self.consumer = self.queue.consumer();
            }
            Step::Flip => self.flip(),
        }
        assert_eq!(counts(self.queue.stats()), self.counts);
        assert!(self.queue.memory_used() <= LIMIT);
        assert!((0..OWNED).all(|source| self.room(source) >= self.reserved[source]));
    }
}

fn build<'tag>(
    batch: &mut Batch<'_, 'tag, u64>,
    parts: &[Part],
    records: &[Vec<u64>],
    abandon: bool,
    tags: &'tag [Tag; TAGS],
) {
    let mut records = records.iter();
    for part in parts {
        match *part {
            Part::Once(tag) => batch.push_once(&tags[tag], tag as u64),
            Part::Record(_) => batch.push(records.next().unwrap()),
        }
    }
    if abandon {
        batch.abandon();
    }
}

proptest! {
    #![proptest_config(Config {
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..Config::default()
    })]

    #[test]
    fn the_queue_behaves_as_a_list_for_each_epoch(steps in vec(step(), 0..120)) {
        let (mut world, tags) = (World::new(), Default::default());
        steps.iter().chain([&Step::Flip]).for_each(|step| world.run(step, &tags));
    }
}
