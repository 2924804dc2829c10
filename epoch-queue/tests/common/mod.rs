//! Helpers for the tests.

#![allow(dead_code, reason = "each test binary uses its own part")]

use std::panic::{self, AssertUnwindSafe};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread;
use std::time::Duration;

use epoch_queue::{Consumer, Stats};

/// The bytes that one slot of `u64` costs.
pub const SLOT: usize = size_of::<u64>() + size_of::<usize>();

/// What one flip delivered.
#[derive(Debug, Default, PartialEq)]
pub struct Flip {
    pub epoch: u64,
    pub complete: bool,
    pub metadata: Vec<u64>,
    pub records: Vec<Vec<u64>>,
}

pub fn flip(consumer: &mut Consumer<'_, u64>) -> Flip {
    let drain = consumer.flip();
    let mut flip = Flip { epoch: drain.epoch(), complete: drain.is_complete(), ..Flip::default() };
    drain.for_each(|record| {
        assert_eq!(record.epoch(), flip.epoch);
        if record.is_metadata() {
            assert!(flip.records.is_empty(), "metadata came after a record");
            assert_eq!(record.len(), 1);
            flip.metadata.push(record[0]);
        } else {
            flip.records.push(record.to_vec());
        }
    });
    flip
}

/// Accepted, dropped and abandoned.
pub fn counts(stats: Stats) -> [u64; 3] {
    [stats.accepted, stats.dropped, stats.abandoned]
}

/// Panics with no message.
pub fn unwind() {
    panic::resume_unwind(Box::new(()));
}

pub fn assert_unwinds<R>(body: impl FnOnce() -> R) {
    assert!(panic::catch_unwind(AssertUnwindSafe(body)).is_err(), "the panic was swallowed");
}

/// Runs `body`, and turns a hang into a failure.
pub fn without_hanging(body: impl FnOnce() + Send + 'static) {
    let (alive, ended) = mpsc::channel::<()>();
    let runner = thread::spawn(move || {
        let _alive = alive;
        body();
    });
    let outcome = ended.recv_timeout(Duration::from_secs(120));
    assert_ne!(outcome, Err(RecvTimeoutError::Timeout), "the test hung");
    runner.join().unwrap_or_else(|payload| panic::resume_unwind(payload));
}

/// A record that can be checked on arrival: its source, its number, and filler that depends on both.
pub fn numbered(source: u64, number: u64) -> impl ExactSizeIterator<Item = u64> {
    (0..2 + (number % 7) as usize).map(move |index| match index {
        0 => source,
        1 => number,
        _ => (source << 48) ^ (number << 8) ^ index as u64,
    })
}

/// Checks that [`numbered`] records are whole, and that each source's come in order.
pub struct Arrivals {
    last: Vec<Option<u64>>,
    pub count: u64,
}

impl Arrivals {
    pub fn new(sources: usize) -> Self {
        Self { last: vec![None; sources], count: 0 }
    }

    pub fn check(&mut self, record: &[u64]) {
        let (source, number) = (record[0], record[1]);
        assert!(record.iter().copied().eq(numbered(source, number)), "torn record {record:?}");
        let last = self.last[source as usize].replace(number);
        assert!(last < Some(number), "record {number} of source {source} came after {last:?}");
        self.count += 1;
    }
}
