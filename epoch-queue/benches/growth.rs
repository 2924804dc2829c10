//! Each call, at two sizes. One that is linear has the same throughput at both.

mod support;

use std::hint::black_box;
use std::time::Duration;

use criterion::Criterion;
use epoch_queue::{Builder, Producer, Queue, Tag};

use self::support::each;

/// Room for `n` pushes of any kind, of both kinds of producer.
fn empty(n: usize) -> Queue<u64> {
    let shared = Builder::new().shared_capacity(2 * n).shared_bytes(n);
    shared.buffer_capacity(2 * n).buffer_bytes(n).build()
}

fn full(n: usize) -> Queue<u64> {
    let queue = empty(n);
    (0..n).for_each(|_| _ = queue.push(&[1]).unwrap());
    queue
}

fn small(_: usize) -> Queue<u64> {
    Builder::new().buffer_capacity(4).build()
}

/// `n` producers, with a record each.
fn crowd(n: usize) -> (Queue<u64>, Vec<Producer<u64>>) {
    let queue = small(n);
    let mut producers = Vec::from_iter((0..n).map(|_| queue.producer().unwrap()));
    producers.iter_mut().for_each(|it| _ = it.push(&[1]).unwrap());
    (queue, producers)
}

/// A queue whose `n` producers have gone, and been drained.
fn deserted(n: usize) -> Queue<u64> {
    let queue = crowd(n).0;
    drain(&queue, n, n + 1);
    queue
}

/// One producer's `n` records, in a chain of small buffers.
fn chain(n: usize) -> Queue<u64> {
    let queue = small(n);
    let mut producer = queue.producer().unwrap();
    for _ in 0..n {
        producer.reserve(1).unwrap();
        producer.push(&[1]).unwrap();
    }
    queue
}

/// Drains `n` records, and stops after each `piece` of them.
fn drain(queue: &Queue<u64>, n: usize, piece: usize) {
    let (mut consumer, mut taken) = (queue.consumer().unwrap(), 0);
    while taken < n {
        _ = consumer.flip().try_for_each(|_| {
            taken += 1;
            if taken % piece == 0 { Err(()) } else { Ok(()) }
        });
    }
}

fn repeat<R>(n: usize, mut call: impl FnMut() -> R) {
    (0..n).for_each(|_| _ = black_box(call()));
}

fn pushes(c: &mut Criterion) {
    each(c, "shared_push", empty, |it, n| repeat(n, || it.push(&[1])));
    each(c, "shared_bytes", empty, |it, n| repeat(n, || it.push_bytes(1, 1, |to| _ = to.push(1))));
    each(c, "shared_batch", empty, |it, n| repeat(n, || it.batch(1, |to| to.push(&[1]))));
    each(c, "shared_refusal", small, |it, n| repeat(n, || it.push(&[1; 5000])));
    let owned = |n| empty(n).producer().unwrap();
    each(c, "owned_push", owned, |it, n| repeat(n, || it.push(&[1])));
    each(c, "owned_bytes", owned, |it, n| repeat(n, || it.push_bytes(1, 1, |to| _ = to.push(1))));
    each(c, "owned_batch", owned, |it, n| repeat(n, || it.batch(|to| to.push(&[1]))));
    let tagged = |n| (owned(n), Vec::from_iter((0..n).map(|_| Tag::new())));
    each(c, "push_once", tagged, |(it, tags), _| {
        it.batch(|to| tags.iter().chain(&*tags).for_each(|tag| to.push_once(tag, 1)))
    });
}

fn drains(c: &mut Criterion) {
    each(c, "shared_drain", full, |it, n| drain(it, n, n + 1));
    each(c, "shared_drain_by_100", full, |it, n| drain(it, n, 100));
    each(c, "crowd_drain", crowd, |it, n| drain(&it.0, n, n + 1));
    each(c, "crowd_drain_by_100", crowd, |it, n| drain(&it.0, n, 100));
    each(c, "chain_drain_by_100", chain, |it, n| drain(it, n, 100));
    let flush = |it: &mut Queue<u64>, n| repeat(n, || it.consumer().unwrap().flush(|_| ()));
    each(c, "flush_empty", empty, flush);
    each(c, "flush_deserted", deserted, flush);
}

fn upkeep(c: &mut Criterion) {
    each(c, "build", |_| (), |_, n| empty(n));
    each(c, "producer", small, |it, n| Vec::from_iter((0..n).map(|_| it.producer())));
    each(c, "drop_producer", crowd, |it, _| it.1.clear());
    each(c, "reserve", |_| (), |_, n| chain(n));
    each(c, "trim", deserted, |it, _| it.trim());
    each(c, "stats_empty", empty, |it, n| repeat(n, || it.stats()));
    each(c, "stats_crowd_once", crowd, |it, _| it.0.stats());
    // SAFETY: nobody else has the queue.
    each(c, "reset_once", crowd, |it, _| unsafe { it.0.reset_after_fork() });
}

fn main() {
    let mut criterion = Criterion::default()
        .warm_up_time(Duration::from_millis(50))
        .measurement_time(Duration::from_millis(200))
        .sample_size(10)
        .configure_from_args();
    for group in [pushes, drains, upkeep] {
        group(&mut criterion);
    }
    criterion.final_summary();
}
