//! The queue beside its peers. One iteration is one record, pushed and drained.

use std::hint::black_box;
use std::sync::atomic::Ordering::{Acquire, Relaxed};
use std::sync::atomic::{AtomicU64, AtomicUsize};
use std::sync::{Barrier, Mutex, mpsc};
use std::time::{Duration, Instant};
use std::{iter, thread};

use criterion::{Bencher, Criterion};
use crossbeam_queue::{ArrayQueue, SegQueue};
use epoch_queue::{Consumer, Queue, Tag};
use thingbuf::ThingBuf;

/// The records that a producer pushes between drains.
const BURST: usize = 256;
const DEPTH: usize = 32;

type Stack = [u64; DEPTH];

/// Splits `records` into bursts.
fn bursts(records: u64) -> impl Iterator<Item = u64> {
    (0..records).step_by(BURST).map(move |done| (records - done).min(BURST as u64))
}

/// Times `burst`, which pushes and drains as many records as it is told, on this thread.
fn alone(bencher: &mut Bencher<'_>, mut burst: impl FnMut(u64) -> u64) {
    bencher.iter_custom(|records| {
        let start = Instant::now();
        bursts(records).for_each(|len| _ = black_box(burst(len)));
        start.elapsed()
    });
}

/// Drains one flip, and sums the last item of each record.
#[inline]
fn drain(consumer: &mut Consumer<'_, u64>) -> u64 {
    let mut sum = 0_u64;
    consumer.flip().for_each(|record| sum = sum.wrapping_add(record[record.len() - 1]));
    sum
}

fn sum(pop: impl FnMut() -> Option<u64>) -> u64 {
    iter::from_fn(pop).fold(0, u64::wrapping_add)
}

fn owned_push(criterion: &mut Criterion) {
    let mut group = criterion.benchmark_group("owned_push");
    group.bench_function("ours", |bencher| {
        let queue = Queue::new(BURST);
        let (mut producer, mut consumer) = (queue.producer().unwrap(), queue.consumer().unwrap());
        alone(bencher, |len| {
            (0..len).for_each(|item| _ = producer.push(&[item]).unwrap());
            drain(&mut consumer)
        });
    });
    group.bench_function("rtrb", |bencher| {
        let (mut producer, mut consumer) = rtrb::RingBuffer::new(BURST);
        alone(bencher, |len| {
            (0..len).for_each(|item| producer.push(item).unwrap());
            sum(|| consumer.pop().ok())
        });
    });
    // As above, but drained in bulk, which is the fastest way that rtrb has.
    group.bench_function("rtrb_read_chunk", |bencher| {
        let (mut producer, mut consumer) = rtrb::RingBuffer::new(BURST);
        alone(bencher, |len| {
            (0..len).for_each(|item| producer.push(item).unwrap());
            consumer.read_chunk(consumer.slots()).unwrap().into_iter().fold(0, u64::wrapping_add)
        });
    });
}

/// Times `threads` producers that share the records between them.
///
/// After each burst, and whenever it is refused, a producer drains unless another is draining. So
/// every queue has one consumer at a time, and no core is spent on a thread that only polls.
fn together<P: FnMut(u64) -> bool>(
    bencher: &mut Bencher<'_>,
    threads: usize,
    producer: impl Fn() -> P + Sync,
    drain: impl FnMut() -> u64 + Send,
) {
    let drain = Mutex::new(drain);
    let try_drain = || drain.try_lock().map(|mut drain| black_box(drain())).is_ok();
    bencher.iter_custom(|records| {
        let (ready, next) = (Barrier::new(threads), AtomicUsize::new(0));
        let work = || {
            let share = (records + next.fetch_add(1, Relaxed) as u64) / threads as u64;
            let mut push = producer();
            ready.wait();
            let start = Instant::now();
            for len in bursts(share) {
                for item in 0..len {
                    while !push(item) {
                        try_drain();
                        thread::yield_now();
                    }
                }
                try_drain();
            }
            start
        };
        let start = thread::scope(|scope| {
            let others = Vec::from_iter((1..threads).map(|_| scope.spawn(work)));
            let own = work();
            others.into_iter().map(|other| other.join().unwrap()).fold(own, Instant::min)
        });
        // Two drains, in case the last left an epoch unfinished.
        assert!(try_drain() && try_drain());
        start.elapsed()
    });
}

fn shared_push(criterion: &mut Criterion) {
    const CAPACITY: usize = 16 * BURST;
    for threads in [1, 2, 8] {
        let mut group = criterion.benchmark_group(format!("shared_push/{threads}"));
        group.bench_function("ours", |bencher| {
            let queue = &Queue::new(CAPACITY);
            let mut consumer = queue.consumer().unwrap();
            together(bencher, threads, || |it| queue.push(&[it]).is_ok(), || drain(&mut consumer));
        });
        group.bench_function("ours_owned", |bencher| {
            let queue = Queue::new(CAPACITY);
            let mut consumer = queue.consumer().unwrap();
            let producer = || {
                let mut producer = queue.producer().unwrap();
                move |item| producer.push(&[item]).is_ok()
            };
            together(bencher, threads, producer, || drain(&mut consumer));
        });
        group.bench_function("array_queue", |bencher| {
            let queue = &ArrayQueue::new(CAPACITY);
            together(bencher, threads, || |item| queue.push(item).is_ok(), || sum(|| queue.pop()));
        });
        group.bench_function("seg_queue", |bencher| {
            let queue = &SegQueue::new();
            let push = |item| {
                queue.push(item);
                true
            };
            together(bencher, threads, || push, || sum(|| queue.pop()));
        });
        group.bench_function("thingbuf", |bencher| {
            let queue = &ThingBuf::new(CAPACITY);
            together(bencher, threads, || |item| queue.push(item).is_ok(), || sum(|| queue.pop()));
        });
        group.bench_function("sync_channel", |bencher| {
            let (sender, receiver) = mpsc::sync_channel(CAPACITY);
            let (sender, drain) = (&sender, move || sum(|| receiver.try_recv().ok()));
            together(bencher, threads, || |item| sender.try_send(item).is_ok(), drain);
        });
    }
}

fn stack_trace(criterion: &mut Criterion) {
    let stack: Stack = std::array::from_fn(|frame| frame as u64);
    let mut group = criterion.benchmark_group("stack_trace");
    group.bench_function("ours", |bencher| {
        let queue = Queue::new(BURST * DEPTH);
        let (mut producer, mut consumer) = (queue.producer().unwrap(), queue.consumer().unwrap());
        alone(bencher, |len| {
            (0..len).for_each(|_| _ = producer.push(black_box(&stack)).unwrap());
            consumer.flip().for_each(|record| _ = black_box(&*record));
            len
        });
    });
    group.bench_function("array_queue", |bencher| {
        let queue = ArrayQueue::<Stack>::new(BURST);
        alone(bencher, |len| {
            (0..len).for_each(|_| queue.push(*black_box(&stack)).unwrap());
            while let Some(record) = queue.pop() {
                black_box(&record);
            }
            len
        });
    });
    group.bench_function("memcpy", |bencher| {
        let mut buffer = vec![[0; DEPTH]; BURST];
        alone(bencher, |len| {
            let records = &mut buffer[..len as usize];
            records.iter_mut().for_each(|record| *record = *black_box(&stack));
            records.iter().for_each(|record| _ = black_box(record));
            len
        });
    });
}

/// Here one iteration is eight tests of a tag that is set.
fn tagged(criterion: &mut Criterion) {
    macro_rules! eight_times {
        ($test:ident) => {
            [$test(0), $test(1), $test(2), $test(3), $test(4), $test(5), $test(6), $test(7)]
        };
    }
    let mut group = criterion.benchmark_group("tagged");
    group.bench_function("ours", |bencher| {
        let (queue, tags) = (Queue::new(BURST), [const { Tag::new() }; 8]);
        let (mut producer, tags) = (queue.producer().unwrap(), black_box(&tags));
        producer.batch(|batch| tags.iter().for_each(|tag| batch.push_once(tag, 0))).unwrap();
        bencher.iter_custom(|rounds| {
            let start = Instant::now();
            let pushed = producer.batch(|batch| {
                let mut test = |index: usize| batch.push_once(&tags[index], index);
                (0..rounds).for_each(|_| _ = eight_times!(test));
            });
            pushed.unwrap();
            start.elapsed()
        });
    });
    group.bench_function("bare_load", |bencher| {
        #[cold]
        #[inline(never)]
        fn not_set(index: usize) {
            black_box(index);
        }
        let words = [const { AtomicU64::new(1) }; 8];
        let (words, epoch) = black_box((&words, 1));
        bencher.iter_custom(|rounds| {
            let start = Instant::now();
            let test = |index: usize| {
                if words[index].load(Acquire) != epoch {
                    not_set(index);
                }
            };
            (0..rounds).for_each(|_| _ = eight_times!(test));
            start.elapsed()
        });
    });
}

fn main() {
    let mut criterion = Criterion::default()
        .warm_up_time(Duration::from_millis(500))
        .measurement_time(Duration::from_secs(2))
        .sample_size(30)
        .configure_from_args();
    for group in [owned_push, shared_push, stack_trace, tagged] {
        group(&mut criterion);
    }
    criterion.final_summary();
}
