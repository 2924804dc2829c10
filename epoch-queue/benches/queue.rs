//! The queue beside its peers. One iteration is one record, pushed and drained.

mod support;

use std::hint::black_box;
use std::sync::atomic::Ordering::{Acquire, Relaxed};
use std::sync::atomic::{AtomicU64, AtomicUsize};
use std::sync::{Barrier, Mutex, MutexGuard, mpsc};
use std::time::{Duration, Instant};
use std::{iter, thread};

use criterion::{Bencher, Criterion};
use crossbeam_queue::{ArrayQueue, SegQueue};
use crossbeam_utils::CachePadded;
use epoch_queue::{Batch, Consumer, Queue, Tag};
use thingbuf::ThingBuf;

use self::support::cores;

/// The records that a producer pushes between drains.
const BURST: usize = 256;
const DEPTH: usize = 32;
/// The room in a buffer that several threads race on or beside.
const CAPACITY: usize = 16 * BURST;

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

fn read_all(consumer: &mut rtrb::Consumer<u64>) -> u64 {
    consumer.read_chunk(consumer.slots()).unwrap().into_iter().fold(0, u64::wrapping_add)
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
            read_all(&mut consumer)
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

/// A buffer for each thread, on both sides.
fn owned_threads(criterion: &mut Criterion) {
    for threads in [cores(), 4 * cores()] {
        let mut group = criterion.benchmark_group(format!("owned_push/{threads}"));
        group.bench_function("ours", |bencher| {
            let queue = Queue::new(CAPACITY);
            let mut consumer = queue.consumer().unwrap();
            let producers = Vec::from_iter((0..threads).map(|_| queue.producer().unwrap()));
            let producers = &Lender::new(producers);
            let producer = || {
                let mut producer = producers.lend();
                move |item| producer.push(&[item]).is_ok()
            };
            together(bencher, threads, producer, || drain(&mut consumer));
        });
        group.bench_function("rtrb", |bencher| {
            let (producers, mut consumers): (Vec<_>, Vec<_>) =
                (0..threads).map(|_| rtrb::RingBuffer::new(CAPACITY)).unzip();
            let producers = &Lender::new(producers);
            let producer = || {
                let mut producer = producers.lend();
                move |item| producer.push(item).is_ok()
            };
            let drain = || consumers.iter_mut().map(read_all).fold(0, u64::wrapping_add);
            together(bencher, threads, producer, drain);
        });
    }
}

/// Producers that outlast one measurement's threads, each on cache lines of its own.
struct Lender<P>(Vec<CachePadded<Mutex<P>>>);

impl<P> Lender<P> {
    fn new(producers: Vec<P>) -> Self {
        Self(producers.into_iter().map(|it| Mutex::new(it).into()).collect())
    }

    fn lend(&self) -> MutexGuard<'_, P> {
        self.0.iter().find_map(|it| it.try_lock().ok()).expect("there is one for each thread")
    }
}

fn shared_push(criterion: &mut Criterion) {
    for threads in [1, cores(), 4 * cores()] {
        let mut group = criterion.benchmark_group(format!("shared_push/{threads}"));
        group.bench_function("ours", |bencher| {
            let queue = &Queue::new(CAPACITY);
            let mut consumer = queue.consumer().unwrap();
            together(bencher, threads, || |it| queue.push(&[it]).is_ok(), || drain(&mut consumer));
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

/// Drains in bulk, and copies nothing.
fn look_at_all(consumer: &mut rtrb::Consumer<Stack>) {
    let chunk = consumer.read_chunk(consumer.slots()).unwrap();
    let (first, second) = chunk.as_slices();
    first.iter().chain(second).for_each(|record| _ = black_box(record));
    chunk.commit_all();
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
    // Its records are all of one size, so it keeps no lengths.
    group.bench_function("rtrb", |bencher| {
        let (mut producer, mut consumer) = rtrb::RingBuffer::<Stack>::new(BURST);
        alone(bencher, |len| {
            (0..len).for_each(|_| producer.push(*black_box(&stack)).unwrap());
            look_at_all(&mut consumer);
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

struct Method {
    id: u64,
    tag: Tag,
    /// What a peer has in place of a tag: the last epoch that named the method.
    named_in: AtomicU64,
}

impl Method {
    fn all() -> [Self; DEPTH] {
        std::array::from_fn(|id| Self { id: id as u64, tag: Tag::new(), named_in: 0.into() })
    }

    #[inline]
    fn name_once(&self, epoch: u64, name: impl FnOnce(u64)) {
        #[cold]
        fn slow(method: &Method, epoch: u64, name: impl FnOnce(u64)) {
            name(method.id);
            method.named_in.store(epoch, Relaxed);
        }
        if self.named_in.load(Acquire) != epoch {
            slow(self, epoch, name);
        }
    }
}

/// What a sampler does for each sample: reserve, then one batch that names every method and holds
/// the stack. Each drain starts an epoch, in which the methods are named again.
fn sample(criterion: &mut Criterion) {
    let methods = Method::all();
    let stack = methods.each_ref();
    let mut group = criterion.benchmark_group("sample");
    group.bench_function("ours", |bencher| {
        let queue = Queue::new(2 * BURST * DEPTH);
        let (mut producer, mut consumer) = (queue.producer().unwrap(), queue.consumer().unwrap());
        alone(bencher, |len| {
            for _ in 0..len {
                let stack = black_box(&stack);
                producer.reserve(2 * DEPTH).unwrap();
                let pushed = producer.batch(|batch| {
                    stack.iter().for_each(|method| batch.push_once(&method.tag, method.id));
                    batch.push(&stack.map(|method| method.id));
                });
                pushed.unwrap();
            }
            consumer.flip().for_each(|record| _ = black_box(&*record));
            len
        });
    });
    // A ring of stacks and one of methods. Nothing ties a sample to an epoch, which saves a fence,
    // and would lose names if another thread drained.
    let mut epoch = 0;
    group.bench_function("rtrb", |bencher| {
        let (mut stacks, mut read_stacks) = rtrb::RingBuffer::<Stack>::new(BURST);
        let (mut names, mut read_names) = rtrb::RingBuffer::new(DEPTH);
        alone(bencher, |len| {
            epoch += 1;
            for _ in 0..len {
                let stack = black_box(&stack);
                stack.iter().for_each(|it| it.name_once(epoch, |id| names.push(id).unwrap()));
                stacks.push(stack.map(|method| method.id)).unwrap();
            }
            look_at_all(&mut read_stacks);
            read_all(&mut read_names)
        });
    });
}

/// Here one iteration is a walk of a stack whose methods this epoch has named. Both sides make the
/// same walk, of the same methods, inside a batch.
fn tagged(criterion: &mut Criterion) {
    fn walk<'tag>(
        bencher: &mut Bencher<'_>,
        methods: &'tag [Method; DEPTH],
        test: impl Fn(&mut Batch<'_, 'tag, u64>, &'tag Method, u64),
    ) {
        let (queue, stack) = (Queue::new(BURST), methods.each_ref());
        let mut producer = queue.producer().unwrap();
        producer.batch(|batch| stack.iter().for_each(|it| test(batch, it, 1))).unwrap();
        bencher.iter_custom(|walks| {
            let (start, epoch) = (Instant::now(), black_box(1));
            let pushed = producer.batch(|batch| {
                for _ in 0..walks {
                    black_box(&stack[..]).iter().for_each(|method| test(batch, method, epoch));
                }
            });
            pushed.unwrap();
            start.elapsed()
        });
    }
    let mut group = criterion.benchmark_group("tagged");
    group.bench_function("ours", |bencher| {
        walk(bencher, &Method::all(), |batch, it, _| batch.push_once(&it.tag, it.id));
    });
    group.bench_function("bare_load", |bencher| {
        walk(bencher, &Method::all(), |_, it, epoch| it.name_once(epoch, |id| _ = black_box(id)));
    });
}

fn main() {
    let mut criterion = Criterion::default()
        .warm_up_time(Duration::from_millis(500))
        .measurement_time(Duration::from_secs(2))
        .sample_size(30)
        .configure_from_args();
    for group in [owned_push, owned_threads, shared_push, stack_trace, sample, tagged] {
        group(&mut criterion);
    }
    criterion.final_summary();
}
