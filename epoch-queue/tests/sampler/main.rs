//! The sampler, on real threads. The allocator aborts if it is called beside a frozen thread.

#![cfg(all(
    any(target_os = "linux", target_os = "macos", windows),
    any(target_arch = "x86_64", target_arch = "aarch64"),
))]

#[path = "../common/mod.rs"]
mod common;
#[cfg(target_os = "linux")]
mod sleepers;
#[cfg(target_os = "linux")]
mod ticks;

use std::alloc::System;
use std::hint::black_box;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, Mutex, PoisonError, mpsc};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use common::{SLOT, flip, without_hanging};
use epoch_queue::sampler::{Loss, Round, Sampler, Still, Subject};
use epoch_queue::{Builder, Queue, Tag, Writer};
use suspend_point::freeze::{self, CheckedAllocator, Target};
use suspend_point::{Thread, World};

#[global_allocator]
static ALLOCATOR: CheckedAllocator = CheckedAllocator::new(System);

/// Reached only by a hang.
const LONG: Duration = Duration::from_secs(300);

/// What `sample` records in place of a state.
const FROZEN: u64 = u64::MAX;

/// One freeze runs at a time, so tests would wait for each other's.
fn alone(test: impl FnOnce() + Send + 'static) {
    static ALONE: Mutex<()> = Mutex::new(());
    let _alone = ALONE.lock().unwrap_or_else(PoisonError::into_inner);
    without_hanging(test);
}

fn is_emulated() -> bool {
    cfg!(target_arch = "aarch64")
        && std::env::var_os("CARGO_TARGET_AARCH64_UNKNOWN_LINUX_GNU_RUNNER").is_some()
}

/// As [`alone`], for a test that forks, or needs `/proc` to show the program and not its emulator.
#[cfg(target_os = "linux")]
fn natively(test: impl FnOnce() + Send + 'static) {
    use std::io::Write;
    if !is_emulated() {
        return alone(test);
    }
    // The harness would hide what `eprintln` says.
    let name = thread::current().name().unwrap_or("a test").to_owned();
    _ = writeln!(std::io::stderr(), "skipped: {name}: it cannot run under an emulator");
}

fn until(ready: impl Fn() -> bool) {
    while !ready() {
        thread::yield_now();
    }
}

/// A registered thread.
struct Worker {
    target: Target,
    done: Arc<AtomicBool>,
    handle: JoinHandle<()>,
}

impl Worker {
    /// Returns once `body` has called its first argument. The second says whether to end.
    fn start(body: impl FnOnce(&dyn Fn(), &dyn Fn() -> bool) + Send + 'static) -> Self {
        let (done, (send, targets)) = (Arc::<AtomicBool>::default(), mpsc::channel());
        let theirs = done.clone();
        let handle = thread::spawn(move || {
            let registration = freeze::register_thread().unwrap();
            body(&|| send.send(registration.target()).unwrap(), &|| theirs.load(SeqCst));
        });
        Self { target: targets.recv().unwrap(), done, handle }
    }

    /// Returns once it spins, outside the allocator, where it stays.
    #[cfg(target_os = "linux")]
    fn idle() -> Self {
        let is_idle = Arc::<AtomicBool>::default();
        let theirs = is_idle.clone();
        let worker = Self::start(move |started, is_done| {
            started();
            theirs.store(true, SeqCst);
            until(is_done);
        });
        until(|| is_idle.load(SeqCst));
        worker
    }

    fn allocating() -> Self {
        Self::start(|started, is_done| {
            started();
            while !is_done() {
                drop(black_box(vec![0_u8; 5000]));
                thread::yield_now();
            }
        })
    }

    /// Its state in `world` is `number`, and so is its subject's data.
    fn attached(
        world: &World<u64>,
        number: u64,
        body: impl FnOnce(&Thread<u64>, &dyn Fn(), &dyn Fn() -> bool) + Send + 'static,
    ) -> (Self, Subject<u64, u64>) {
        let thread = world.attach("worker", number);
        let remote = thread.remote().clone();
        let worker = Self::start(move |started, is_done| {
            let _running = thread.cooperative();
            body(&thread, started, is_done);
        });
        let subject = Subject::attached(number, worker.target.clone(), world, &remote);
        (worker, subject)
    }

    fn finish(self) {
        self.done.store(true, SeqCst);
        self.handle.join().unwrap();
    }
}

fn polling(thread: &Thread<u64>, started: &dyn Fn(), is_done: &dyn Fn() -> bool) {
    started();
    until(|| thread.poll() != 0 || is_done());
}

fn blocked(thread: &Thread<u64>, started: &dyn Fn(), is_done: &dyn Fn() -> bool) {
    thread.blocking(|| {
        started();
        until(is_done);
    });
}

fn subjects(workers: &[Worker]) -> Vec<Subject<u64>> {
    (0..).zip(workers).map(|(number, it)| Subject::new(number, it.target.clone())).collect()
}

fn sampler(queue: &Queue<u64>) -> Sampler<u64> {
    Sampler::new(queue.producer().unwrap(), 2).timeout(LONG)
}

/// Records each subject's number, and its state or [`FROZEN`].
fn sample<S: 'static>(sampler: &mut Sampler<u64>, subjects: &mut [Subject<u64, S>]) -> Round {
    // SAFETY: the walker only pushes.
    unsafe {
        sampler.round(subjects, |number, thread, batch| match thread {
            Still::Blocked(state, _) => {
                let state = (state as &dyn std::any::Any).downcast_ref();
                batch.push(&[*number, state.copied().unwrap_or_default()]);
            }
            _ => batch.push(&[*number, FROZEN]),
        })
    }
}

fn copy_stack(thread: Still<'_>, bytes: &mut Writer<'_, u8>) {
    match thread {
        Still::Frozen(frozen) => {
            let len = frozen.copy_stack(bytes.spare_capacity_mut()).len();
            // SAFETY: so many bytes have been written.
            unsafe { bytes.set_len(len) };
        }
        Still::Asleep(asleep) => _ = bytes.extend_from_slice(&asleep.stack),
        _ => {}
    }
}

#[cfg(target_os = "linux")]
fn deaf() -> Worker {
    Worker::start(|started, is_done| {
        // SAFETY: the set is a local, which `sigfillset` initializes.
        unsafe {
            let mut all = std::mem::zeroed();
            libc::sigfillset(&mut all);
            libc::pthread_sigmask(libc::SIG_BLOCK, &all, std::ptr::null_mut());
        }
        started();
        until(is_done);
    })
}

/// Runs `test` in a child whose files are limited to so many.
#[cfg(target_os = "linux")]
fn with_file_limit(files: u64, test: fn()) {
    let mut status = -1;
    // SAFETY: the child takes no lock but the allocator's, which the C library resets.
    unsafe {
        let id = libc::fork();
        if id == 0 {
            libc::alarm(100);
            libc::setrlimit(
                libc::RLIMIT_NOFILE,
                &libc::rlimit { rlim_cur: files, rlim_max: files },
            );
            libc::_exit(std::panic::catch_unwind(test).is_err().into());
        }
        libc::waitpid(id, &mut status, 0);
    }
    assert_eq!(status, 0, "the child failed");
}

fn sorted_records(queue: &Queue<u64>) -> Vec<Vec<u64>> {
    let mut records = flip(&mut queue.consumer().unwrap()).records;
    records.sort();
    records
}

#[test]
fn a_queue_that_has_to_grow_does_so_while_no_thread_is_frozen() {
    alone(|| {
        const ROUNDS: usize = 50;
        let workers = [(); 3].map(|()| Worker::allocating());
        // No buffer of this size holds even one sample.
        let (queue, tag, mut threads) = (Queue::new(1), Tag::new(), subjects(&workers));
        let mut sampler = Sampler::new(queue.producer().unwrap(), 3).bytes(256).timeout(LONG);
        let mut wakings = 0;
        for _ in 0..ROUNDS {
            // SAFETY: the walker only copies and pushes.
            let round = unsafe {
                sampler.round(&mut threads, |number, thread, batch| {
                    batch.push_once(&tag, 7);
                    batch.push_bytes(*number, 256, |bytes| copy_stack(thread, bytes));
                })
            };
            let loss = threads.iter().find_map(Subject::last_loss);
            assert_eq!((round.taken, loss), (3, None));
            wakings += usize::from(round.crossed_high_water);
        }
        assert!(wakings > 0);
        let (mut metadata, mut counts) = (0, [0; 3]);
        queue.consumer().unwrap().flush(|record| match record.is_metadata() {
            true => metadata += 1,
            false => counts[record[0] as usize] += usize::from(record.bytes().len() == 256),
        });
        assert_eq!((metadata, counts), (1, [ROUNDS; 3]));
        assert!(threads.iter().all(|thread| thread.tally().taken == ROUNDS as u64));
        workers.into_iter().for_each(Worker::finish);
    });
}

/// The samples that `SAMPLER_SAMPLES` asks for, in parts that are each too short to seem hung.
fn batches() -> impl Iterator<Item = usize> {
    const MOST: usize = 10_000;
    let samples = std::env::var("SAMPLER_SAMPLES").map_or(1000, |it| it.parse().unwrap());
    (0..samples).step_by(MOST).map(move |done| MOST.min(samples - done))
}

/// With `MALLOC_ARENA_MAX=1`, glibc has one lock for all these threads and the sampler.
#[test]
fn sampling_threads_that_do_little_but_allocate_never_deadlocks() {
    batches().for_each(|samples| {
        alone(move || {
            let (workers, queue) = ([(); 16].map(|()| Worker::allocating()), Queue::new(1));
            let (mut consumer, mut threads) = (queue.consumer().unwrap(), subjects(&workers));
            let (mut taken, mut delivered) = (0, 0);
            while taken < samples {
                // So that the new sampler has to allocate its room.
                queue.trim();
                let mut sampler = sampler(&queue).bytes(1024);
                for _ in 0..4 {
                    // SAFETY: the walker only copies and pushes.
                    let round = unsafe {
                        sampler.round(&mut threads, |number, thread, batch| {
                            batch.push_bytes(*number, 1024, |bytes| copy_stack(thread, bytes));
                        })
                    };
                    assert_eq!(round.lost, 0);
                    taken += round.taken;
                }
                drop(sampler);
                // An emulator's thread sleeps on a stack of the emulator's, which is not copied.
                consumer
                    .flush(|it| delivered += usize::from(!it.bytes().is_empty() || is_emulated()));
            }
            assert_eq!(delivered, taken);
            workers.into_iter().for_each(Worker::finish);
        })
    });
}

/// Thread 1 polls, and thread 2 is blocked.
fn polling_and_blocked(world: &World<u64>) -> (Vec<Worker>, Vec<Subject<u64, u64>>) {
    [Worker::attached(world, 1, polling), Worker::attached(world, 2, blocked)].into_iter().unzip()
}

#[test]
fn a_blocked_thread_is_walked_with_its_state_and_a_running_one_is_frozen() {
    alone(|| {
        let (world, queue) = (World::new(), Queue::new(64));
        let (workers, mut threads) = polling_and_blocked(&world);
        assert_eq!(sample(&mut sampler(&queue), &mut threads).taken, 2);
        assert_eq!(sorted_records(&queue), [[1, FROZEN], [2, 2]]);
        workers.into_iter().for_each(Worker::finish);
    });
}

#[cfg(unix)]
#[test]
fn a_system_call_inside_blocking_is_never_interrupted_and_so_reaches_its_timeout() {
    alone(|| {
        let (world, queue) = (World::new(), Queue::new(64));
        let (worker, subject) = Worker::attached(&world, 1, |thread, started, _| {
            thread.blocking(|| {
                started();
                // SAFETY: it is given no descriptors. No flag makes `poll` restart after a signal.
                let status = unsafe { libc::poll(std::ptr::null_mut(), 0, 100) };
                assert_eq!(status, 0, "{}", std::io::Error::last_os_error());
            });
        });
        let (mut sampler, mut threads) = (sampler(&queue), [subject]);
        while !threads[0].has_exited() {
            sample(&mut sampler, &mut threads);
            sorted_records(&queue);
        }
        worker.finish();
    });
}

#[test]
fn a_round_does_not_wait_for_a_stop_and_still_samples_the_threads_that_it_has_parked() {
    alone(|| {
        let (world, queue) = (World::new(), Queue::new(64));
        let (workers, mut threads) = polling_and_blocked(&world);
        let mut sampler = sampler(&queue);
        let round = world.stop(|_| {
            thread::scope(|scope| scope.spawn(|| sample(&mut sampler, &mut threads)).join())
        });
        assert_eq!(round.map(|round| (round.taken, round.lost)).unwrap(), (1, 1));
        assert_eq!(sorted_records(&queue), [[1, FROZEN]]);
        assert_eq!(threads[1].last_loss(), Some(Loss::WorldBusy));

        sample(&mut sampler, &mut threads);
        let tally = threads[1].tally();
        assert_eq!((tally.taken, tally.world_busy, threads[1].last_loss()), (1, 1, None));
        workers.into_iter().for_each(Worker::finish);
    });
}

#[cfg(target_os = "linux")]
#[test]
fn a_thread_that_cannot_be_frozen_has_the_loss_and_its_cause_and_the_others_have_none() {
    alone(|| {
        let (workers, queue) = ([deaf(), Worker::allocating()], Queue::new(64));
        let (mut sampler, mut threads) = (sampler(&queue), subjects(&workers));
        for _ in 0..3 {
            sample(&mut sampler, &mut threads);
        }
        let counts = |it: &Subject<_>| (it.tally().taken, it.tally().not_frozen, it.last_loss());
        let cause = Loss::NotFrozen(freeze::FreezeError::SignalBlocked);
        assert_eq!((counts(&threads[0]), counts(&threads[1])), ((0, 3, Some(cause)), (3, 0, None)));
        workers.into_iter().for_each(Worker::finish);
    });
}

#[test]
fn an_abandoned_sample_is_a_loss_and_an_exited_thread_is_not() {
    alone(|| {
        let (workers, queue) = ([(); 2].map(|()| Worker::allocating()), Queue::new(64));
        let (mut sampler, mut threads, [gone, alive]) =
            (sampler(&queue), subjects(&workers), workers);
        gone.finish();
        // SAFETY: the walker does nothing else.
        let round = unsafe { sampler.round(&mut threads, |_, _, batch| batch.abandon()) };
        assert_eq!((round.taken, round.lost), (0, 1));
        assert_eq!((threads[0].has_exited(), threads[0].tally()), (true, Default::default()));
        assert_eq!((threads[1].has_exited(), threads[1].tally().abandoned), (false, 1));
        alive.finish();
    });
}

#[test]
fn at_the_memory_limit_threads_go_a_part_at_a_time_until_there_is_no_room_for_one() {
    alone(|| {
        // The walker uses 2 slots of the 20 that it may, so 4 threads fit, but never all at once.
        let queue = Builder::new().buffer_capacity(50).memory_limit(50 * SLOT).build();
        let workers = [(); 4].map(|()| Worker::allocating());
        let mut sampler = Sampler::new(queue.producer().unwrap(), 20).timeout(LONG);
        let mut threads = subjects(&workers);
        let rounds = [(); 5].map(|()| sample(&mut sampler, &mut threads));
        assert_eq!(rounds.map(|it| (it.taken, it.lost)), [(4, 0), (4, 0), (4, 0), (4, 0), (0, 4)]);
        assert!(threads.iter().all(|thread| thread.tally().no_room == 1));

        assert_eq!(sorted_records(&queue).len(), 16);
        assert_eq!(sample(&mut sampler, &mut threads).taken, 4);
        workers.into_iter().for_each(Worker::finish);
    });
}

#[cfg(target_os = "linux")]
#[test]
fn a_child_forked_in_the_middle_of_a_sample_gets_every_sample_of_its_own() {
    fn child(queue: &Queue<u64>) {
        // SAFETY: this is the only thread, and it has no push under way.
        unsafe { queue.reset_after_fork() };
        let workers = [Worker::allocating()];
        let (mut sampler, mut threads) = (sampler(queue), subjects(&workers));
        for _ in 0..100 {
            sample(&mut sampler, &mut threads);
            assert_eq!(sorted_records(queue), [[0, FROZEN]]);
        }
    }
    alone(|| {
        // `fork` takes the allocator's locks, so the frozen thread must have none.
        let workers = [Worker::idle()];
        let (queue, [is_walking, has_forked]) = (Queue::new(64), [false; 2].map(AtomicBool::new));
        let (mut sampler, mut threads) = (sampler(&queue), subjects(&workers));
        let mut status = -1;
        thread::scope(|scope| {
            // SAFETY: the walker only pushes and spins.
            scope.spawn(|| unsafe {
                sampler.round(&mut threads, |_, _, batch| {
                    batch.push(&[9]);
                    is_walking.store(true, SeqCst);
                    until(|| has_forked.load(SeqCst));
                })
            });
            until(|| is_walking.load(SeqCst));
            // SAFETY: the child takes no lock but the allocator's, which the C library resets.
            unsafe {
                let id = libc::fork();
                if id == 0 {
                    libc::alarm(100);
                    libc::_exit(std::panic::catch_unwind(|| child(&queue)).is_err().into());
                }
                has_forked.store(true, SeqCst);
                libc::waitpid(id, &mut status, 0);
            }
        });
        assert_eq!(status, 0, "the child failed");
        assert_eq!(sorted_records(&queue), [[9]]);
        workers.into_iter().for_each(Worker::finish);
    });
}

#[test]
fn a_registration_that_was_dropped_at_once_loses_each_sample_and_says_why() {
    alone(|| {
        // The registration outlives the making of the subject, but not the statement.
        let mut threads = [Subject::new(0, freeze::register_thread().unwrap().target())];
        let queue = Queue::new(64);
        let mut sampler = sampler(&queue);
        (0..10).for_each(|_| _ = sample(&mut sampler, &mut threads));
        assert_eq!((threads[0].tally().lost(), threads[0].has_exited()), (10, false));
        assert!(threads[0].last_loss().unwrap().to_string().contains("in a variable"));

        // So a pool's thread that registers for each short job leaves no subjects behind.
        let _next = freeze::register_thread().unwrap();
        sample(&mut sampler, &mut threads);
        assert_eq!((threads[0].tally().lost(), threads[0].has_exited()), (10, true));
    });
}
