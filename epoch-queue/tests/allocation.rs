//! What may call the allocator, as told by one that counts.

#![cfg(feature = "alloc")]

mod common;

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;

use common::{SLOT, counts, flip};
use epoch_queue::{Batch, Builder, Queue, ReserveError, Tag, Writer};

struct Counting;

#[global_allocator]
static ALLOCATOR: Counting = Counting;

thread_local! {
    static CALLS: Cell<u64> = const { Cell::new(0) };
    static REFUSING: Cell<bool> = const { Cell::new(false) };
    /// The value of `CALLS` from which every allocation is refused.
    static EXHAUSTED_AT: Cell<u64> = const { Cell::new(u64::MAX) };
    static BYTES: Cell<isize> = const { Cell::new(0) };
}

fn count(bytes: isize) {
    CALLS.set(CALLS.get() + 1);
    BYTES.set(BYTES.get() + bytes);
}

// SAFETY: every call is refused, or passed on to `System`.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        let is_large = layout.size() >= 1000 * size_of::<usize>();
        if (REFUSING.get() && is_large) || CALLS.get() >= EXHAUSTED_AT.get() {
            return std::ptr::null_mut();
        }
        count(layout.size() as isize);
        // SAFETY: the same contract.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        count(-(layout.size() as isize));
        // SAFETY: the same contract.
        unsafe { System.dealloc(pointer, layout) }
    }
}

/// How often `body` allocates or frees.
fn allocator_calls(body: impl FnOnce()) -> u64 {
    let before = CALLS.get();
    body();
    CALLS.get() - before
}

fn sample<'tag>(batch: &mut Batch<'_, 'tag, u64>, tag: &'tag Tag) {
    batch.push_once(tag, 1);
    batch.push_with(2, |writer| _ = writer.push(1));
}

#[test]
fn a_buffer_that_fills_beside_a_frozen_thread_counts_the_loss_and_allocates_nothing() {
    let queue = Queue::new(64);
    let mut producer = queue.producer().unwrap();
    let tags = [const { Tag::new() }; 100];
    let mut accepted = 0;
    let calls = allocator_calls(|| {
        for tag in &tags {
            let results = [
                producer.push(&[1, 2]),
                producer.push_with(3, |writer| _ = writer.push(1)),
                producer.batch(|batch| sample(batch, tag)),
                queue.push(&[1, 2]),
                queue.push_with(3, |writer| _ = writer.push(1)),
                queue.batch(3, |batch| sample(batch, tag)),
            ];
            accepted += results.iter().flatten().count() as u64;
        }
    });
    assert_eq!(calls, 0);
    assert!((1..300).contains(&accepted));
    assert_eq!(counts(queue.stats()), [accepted, 600 - accepted, 0]);
}

#[test]
fn the_consumer_neither_allocates_nor_frees() {
    let queue = Queue::new(4);
    let (mut producer, tag) = (queue.producer().unwrap(), Tag::new());
    for _ in 0..10 {
        producer.reserve(4).unwrap();
        producer.batch(|batch| sample(batch, &tag)).unwrap();
    }
    drop(producer);
    queue.push(&[1]).unwrap();
    let mut records = 0;
    assert_eq!(allocator_calls(|| queue.consumer().unwrap().flip().for_each(|_| records += 1)), 0);
    assert_eq!(records, 12);
}

#[test]
fn a_reservation_beyond_the_usual_size_gets_one_larger_buffer_that_is_reused() {
    let queue = Queue::<u64>::new(16);
    let (mut producer, mut consumer) = (queue.producer().unwrap(), queue.consumer().unwrap());
    producer.reserve(1000).unwrap();
    let calls = allocator_calls(|| {
        for round in 0..1000 {
            for len in [30, 30, 30, 1000] {
                producer.reserve(1000 + round % 50).unwrap();
                producer.push(&[0; 1000][..len]).unwrap();
            }
            consumer.flip().for_each(|_| ());
        }
    });
    assert_eq!((calls, queue.memory_used()), (0, 2048 * SLOT));
}

#[test]
fn memory_is_flat_while_buffers_are_renewed_and_producers_come_and_go() {
    let queue = Builder::new().buffer_capacity(16).build::<u64>();
    let (mut lasting, mut consumer) = (queue.producer().unwrap(), queue.consumer().unwrap());
    let mut round = || {
        let mut passing = queue.producer().unwrap();
        for len in [10, 10, 100, 3, 40, 100] {
            for producer in [&mut lasting, &mut passing] {
                producer.reserve(len).unwrap();
                producer.push(&[0; 100][..len]).unwrap();
            }
        }
        drop(passing);
        consumer.flip().for_each(|_| ());
    };
    (0..10).for_each(|_| round());
    assert_eq!(allocator_calls(|| (0..1000).for_each(|_| round())), 0);
}

#[test]
fn an_allocator_that_refuses_gives_an_error_and_loses_no_record() {
    let queue = Queue::new(4);
    let (mut producer, mut consumer) = (queue.producer().unwrap(), queue.consumer().unwrap());
    producer.push(&[1]).unwrap();
    REFUSING.set(true);
    let with_backlog = producer.reserve(1000);
    let first = flip(&mut consumer);
    let when_drained = producer.reserve(1000);
    REFUSING.set(false);
    assert_eq!([with_backlog, when_drained], [Err(ReserveError::OutOfMemory); 2]);
    assert_eq!(first.records, [[1]]);
    assert_eq!(queue.memory_used(), producer.remaining() * SLOT);

    producer.reserve(1).unwrap();
    producer.push(&[2]).unwrap();
    assert_eq!(flip(&mut consumer).records, [[2]]);
}

#[test]
fn running_out_of_memory_at_any_allocation_is_an_error_and_strands_no_buffer() {
    for allowed in 0.. {
        let queue = Queue::new(4);
        EXHAUSTED_AT.set(CALLS.get() + allowed);
        let outcome = queue.producer().and_then(|mut producer| {
            producer.push(&[1; 4]).unwrap();
            producer.reserve(4)
        });
        EXHAUSTED_AT.set(u64::MAX);
        let records = flip(&mut queue.consumer().unwrap()).records;
        assert_eq!(records.len() as u64, queue.stats().accepted);
        if outcome.is_ok() {
            break;
        }
        assert_eq!(outcome, Err(ReserveError::OutOfMemory));
        queue.producer().unwrap();
        assert_eq!(queue.memory_used(), 4 * SLOT);
    }
}

#[test]
fn the_last_handle_frees_everything() {
    let before = BYTES.get();
    let queue = Queue::<u64>::new(4);
    let (mut producer, consumer) = (queue.producer().unwrap(), queue.consumer());
    producer.push(&[1]).unwrap();
    producer.reserve(100).unwrap();
    drop((queue, consumer));
    assert!(BYTES.get() > before);
    drop(producer);
    assert_eq!(BYTES.get(), before);
}

#[test]
fn a_mebibyte_of_bytes_in_each_epoch_costs_two_and_a_fixed_amount_for_each_record() {
    const RECORDS: usize = 64;
    let before = BYTES.get();
    let builder = Builder::new().shared_capacity(2 * RECORDS).shared_bytes(1 << 20);
    let queue = builder.build::<(u64, u64)>();
    let overhead = (BYTES.get() - before) as usize - (2 << 20);
    assert!(overhead < 10_000, "{overhead} bytes");
    let calls = allocator_calls(|| {
        for _ in 0..RECORDS {
            let fill = |bytes: &mut Writer<'_, u8>| _ = bytes.extend_from_slice(&[7; 1 << 14]);
            queue.push_bytes((1, 2), 1 << 14, fill).unwrap();
        }
    });
    assert_eq!(calls, 0);
}

#[test]
fn a_reset_neither_allocates_nor_frees() {
    let queue = Queue::new(4);
    queue.producer().unwrap().push(&[1]).unwrap();
    // SAFETY: nobody else has the queue.
    assert_eq!(allocator_calls(|| unsafe { queue.reset_after_fork() }), 0);
}
