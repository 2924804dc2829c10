//! Sampling by a schedule: what is due, and where it is paid.

use std::sync::atomic::AtomicU64;

use epoch_queue::sampler::{Clock, Schedule};

use super::*;

fn read_clock(clock: libc::clockid_t) -> Duration {
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: the pointer is to a local.
    assert_eq!(unsafe { libc::clock_gettime(clock, &mut time) }, 0);
    Duration::new(time.tv_sec as u64, time.tv_nsec as u32)
}

pub fn processor_time(target: &Target) -> Duration {
    read_clock((!(target.os_thread_id() as libc::clockid_t) << 3) | 6)
}

/// Computes until the calling thread has used so much more time, and returns what it has used.
pub fn burn(time: Duration) -> Duration {
    let (start, mut used) = (read_clock(libc::CLOCK_THREAD_CPUTIME_ID), Duration::ZERO);
    loop {
        // A thread that looks at its clock often can lose its core before each of the kernel's ticks.
        let start_of_lap = std::time::Instant::now();
        while start_of_lap.elapsed() < time.saturating_sub(used) {}
        used = read_clock(libc::CLOCK_THREAD_CPUTIME_ID) - start;
        if used >= time {
            return used;
        }
    }
}

/// Records each subject's number, and the sample's weight.
pub fn tick<S: Send>(
    sampler: &mut Sampler<u64>,
    schedule: Schedule,
    subjects: &mut [Subject<u64, S>],
) -> Round {
    // SAFETY: the walker only pushes.
    unsafe {
        sampler.tick(schedule, subjects, |number, weight, _, batch| batch.push(&[*number, weight]))
    }
}

fn assert_near(found: u64, truth: Duration, period: Duration, what: &str) {
    let ratio = found as f64 / truth.div_duration_f64(period);
    assert!((0.75..1.25).contains(&ratio), "{what}: {found} samples for {truth:?}");
}

fn share_work_among_one_thread_and_many() {
    const PART: Duration = Duration::from_millis(8);
    let (schedule, queue) = (Schedule::new(Clock::Processor, 1000).unwrap(), Queue::new(1024));
    let (mut sampler, (send, arrivals)) = (sampler(&queue), mpsc::channel());
    let starter = thread::spawn(move || {
        let start = |(side, time)| {
            let send = send.clone();
            thread::spawn(move || {
                let registration = freeze::register_thread().unwrap();
                let mut subject = Subject::new(side, registration.target());
                schedule.start(&mut subject);
                send.send(subject).unwrap();
                burn(time);
            })
        };
        let parts = [(0, 32 * PART)].into_iter().chain([(1, PART); 32]);
        Vec::from_iter(parts.map(start)).into_iter().for_each(|it| it.join().unwrap());
    });
    let mut threads = Vec::new();
    while threads.len() < 33 || !threads.iter().all(Subject::has_exited) {
        threads.extend(arrivals.try_iter());
        tick(&mut sampler, schedule, &mut threads);
    }
    starter.join().unwrap();
    let mut weights = [0; 2];
    sorted_records(&queue).iter().for_each(|it| weights[it[0] as usize] += it[1]);
    for side in [0, 1] {
        let tallies = || threads.iter().filter(|it| it.data == side).map(Subject::tally);
        let (taken, lost) = tallies().fold((0, 0), |sum, it| (sum.0 + it.taken, sum.1 + it.lost()));
        assert_eq!(weights[side as usize], taken);
        assert_near(taken + lost, 32 * PART, Duration::from_millis(1), "due");
        assert!(lost < taken, "{taken} taken, {lost} lost");
    }
}

#[test]
fn work_on_many_short_threads_weighs_as_much_as_on_one() {
    alone(share_work_among_one_thread_and_many);
}

#[test]
fn it_does_so_too_where_alarms_ring_only_at_the_kernels_tick() {
    natively(|| with_file_limit(12, share_work_among_one_thread_and_many));
}

#[test]
fn time_in_the_kernel_goes_to_the_call_that_used_it() {
    static IS_CALLING: AtomicBool = AtomicBool::new(false);
    static IN_CALLS: AtomicU64 = AtomicU64::new(0);
    alone(|| {
        let workers = [Worker::start(|started, is_done| {
            let (mut zeros, mut buffer) =
                (std::fs::File::open("/dev/zero").unwrap(), vec![1; 8 << 20]);
            started();
            while !is_done() {
                (0..2_000_000_u64).for_each(|turn| _ = black_box(turn));
                let start = read_clock(libc::CLOCK_THREAD_CPUTIME_ID);
                IS_CALLING.store(true, SeqCst);
                (0..100).for_each(|_| std::io::Read::read_exact(&mut zeros, &mut buffer).unwrap());
                IS_CALLING.store(false, SeqCst);
                let used = read_clock(libc::CLOCK_THREAD_CPUTIME_ID) - start;
                IN_CALLS.fetch_add(used.as_nanos() as u64, SeqCst);
            }
        })];
        let (schedule, queue) = (Schedule::new(Clock::Processor, 1000).unwrap(), Queue::new(64));
        let (mut sampler, mut threads, mut in_calls) = (sampler(&queue), subjects(&workers), 0);
        IN_CALLS.store(0, SeqCst);
        while IN_CALLS.load(SeqCst) < 800_000_000 {
            // SAFETY: the walker only loads and counts.
            unsafe {
                sampler.tick(schedule, &mut threads, |_, weight, _, _| {
                    in_calls += weight * u64::from(IS_CALLING.load(SeqCst));
                })
            };
        }
        let truth = Duration::from_nanos(IN_CALLS.load(SeqCst));
        assert_near(in_calls, truth, Duration::from_millis(1), "in calls");
        workers.into_iter().for_each(Worker::finish);
    });
}

/// The thread waits in the kernel, where no signal reaches it, until its child reads the end of a socket.
fn stuck_until_dropped() -> (Worker, std::os::unix::net::UnixStream) {
    use std::os::fd::AsRawFd;
    extern "C" fn child(file: *mut libc::c_void) -> libc::c_int {
        // SAFETY: the buffer has one byte.
        unsafe { libc::syscall(libc::SYS_read, file, [0_u8].as_mut_ptr(), 1) as libc::c_int }
    }
    let (ours, theirs) = std::os::unix::net::UnixStream::pair().unwrap();
    let worker = Worker::start(move |started, _| {
        let mut stack = vec![0_u128; 4096];
        let file = std::ptr::without_provenance_mut(theirs.as_raw_fd() as usize);
        let flags = libc::CLONE_VFORK | libc::CLONE_FILES | libc::SIGCHLD;
        started();
        // SAFETY: the child has a stack, and makes one system call.
        unsafe {
            let id = libc::clone(child, stack.as_mut_ptr_range().end.cast(), flags, file);
            libc::waitpid(id, std::ptr::null_mut(), 0);
        }
    });
    (worker, ours)
}

#[test]
fn by_the_wall_clock_every_period_is_taken_or_lost_and_a_stuck_or_deaf_thread_holds_up_nobody() {
    natively(|| {
        let (stuck, release) = stuck_until_dropped();
        let (workers, queue) = ([Worker::allocating(), stuck, deaf()], Queue::new(1024));
        // A sampler that waited for either would take this test's whole time over one tick.
        let (mut sampler, mut threads) = (sampler(&queue), subjects(&workers));
        let (schedule, mut periods) = (Schedule::new(Clock::Wall, 1000).unwrap(), 0);
        while threads[..2].iter().any(|it| it.tally().taken < 50)
            || threads[2].tally().not_frozen == 0
        {
            periods += tick(&mut sampler, schedule, &mut threads).periods;
        }
        assert!(threads.iter().all(|it| it.tally().taken + it.tally().lost() == periods));
        assert_eq!(threads[0].tally().not_frozen, 0);
        assert_eq!(sample(&mut sampler, &mut threads).taken, 2);
        drop(release);
        workers.into_iter().for_each(Worker::finish);
    });
}

#[test]
fn what_a_running_thread_is_owed_when_it_exits_is_lost() {
    alone(|| {
        let (workers, queue) = ([deaf()], Queue::new(64));
        let (mut sampler, mut threads) = (sampler(&queue), subjects(&workers));
        let (schedule, mut periods) = (Schedule::new(Clock::Wall, 1000).unwrap(), 0);
        while threads[0].tally().late == 0 {
            periods += tick(&mut sampler, schedule, &mut threads).periods;
        }
        workers.into_iter().for_each(Worker::finish);
        while !threads[0].has_exited() {
            tick(&mut sampler, schedule, &mut threads);
        }
        assert!(threads[0].tally().taken + threads[0].tally().lost() >= periods);
    });
}

#[test]
fn the_processor_time_of_a_thread_that_blocks_the_signal_is_lost() {
    alone(|| {
        let (workers, queue) = ([deaf()], Queue::new(64));
        let (mut sampler, mut threads) = (sampler(&queue), subjects(&workers));
        let schedule = Schedule::new(Clock::Processor, 1000).unwrap();
        // The sampler reads the same clock, between each pair of these readings.
        let now = || processor_time(&workers[0].target);
        let before_start = now();
        schedule.start(&mut threads[0]);
        let (after_start, mut before_end) = (now(), Duration::ZERO);
        while threads[0].tally().not_frozen < 200 {
            before_end = now();
            tick(&mut sampler, schedule, &mut threads);
        }
        let used = (before_end - after_start).as_millis()..=(now() - before_start).as_millis();
        let tally = threads[0].tally();
        assert!(used.contains(&tally.lost().into()), "{tally:?} for {used:?} ms");
        workers.into_iter().for_each(Worker::finish);
    });
}

#[test]
fn by_either_clock_a_registration_that_was_dropped_at_once_loses_its_samples() {
    for clock in [Clock::Wall, Clock::Processor] {
        alone(move || {
            let (schedule, queue) = (Schedule::new(clock, 1000).unwrap(), Queue::new(64));
            let start = |target| {
                let mut subject = Subject::new(0, target);
                schedule.start(&mut subject);
                subject
            };
            let mut threads = [start(freeze::register_thread().unwrap().target())];
            let mut sampler = sampler(&queue);
            while threads[0].tally().not_frozen == 0 {
                burn(Duration::from_millis(2));
                tick(&mut sampler, schedule, &mut threads);
                assert!(!threads[0].has_exited());
            }
            let cause = Loss::NotFrozen(freeze::FreezeError::Unregistered);
            assert_eq!(threads[0].last_loss(), Some(cause));
        });
    }
}

#[test]
fn a_second_subject_of_one_thread_loses_its_processor_time_and_says_why() {
    alone(|| {
        let (workers, queue) = ([Worker::allocating()], Queue::new(64));
        let mut threads = [0, 1].map(|it| Subject::new(it, workers[0].target.clone()));
        let (mut sampler, schedule) =
            (sampler(&queue), Schedule::new(Clock::Processor, 1000).unwrap());
        while threads[0].tally().taken == 0 || threads[1].tally().lost() == 0 {
            tick(&mut sampler, schedule, &mut threads);
        }
        assert_eq!(threads[1].last_loss(), Some(Loss::NotFrozen(freeze::FreezeError::Duplicate)));
        workers.into_iter().for_each(Worker::finish);
    });
}

#[test]
fn a_long_pause_between_ticks_is_lost_and_not_paid_to_the_next_sample() {
    alone(|| {
        let (workers, queue) = ([Worker::allocating()], Queue::new(64));
        let (mut sampler, mut threads) = (sampler(&queue), subjects(&workers));
        let schedule = Schedule::new(Clock::Wall, 1000).unwrap();
        let mut periods = tick(&mut sampler, schedule, &mut threads).periods;
        // The pause is what is tested.
        thread::sleep(Duration::from_millis(1200));
        let round = tick(&mut sampler, schedule, &mut threads);
        periods += round.periods;
        let tally = threads[0].tally();
        assert!(round.lost >= 190 && tally.taken + tally.lost() == periods, "{tally:?}");
        workers.into_iter().for_each(Worker::finish);
    });
}

/// `SAMPLER_SAMPLES` counts the calls of the walker, whatever they weigh.
#[test]
fn ticking_beside_threads_that_do_little_but_allocate_never_deadlocks_by_either_clock() {
    for (clock, samples) in batches().flat_map(|it| [(Clock::Wall, it), (Clock::Processor, it)]) {
        alone(move || {
            // With many more than there are cores, the sampler would seldom get one.
            let workers = [(); 4].map(|()| {
                Worker::start(|started, is_done| {
                    started();
                    while !is_done() {
                        drop(black_box(vec![0_u8; 5000]));
                    }
                })
            });
            let (schedule, queue) = (Schedule::new(clock, 10_000).unwrap(), Queue::new(1));
            let (mut sampler, mut threads) = (sampler(&queue).bytes(1024), subjects(&workers));
            let (mut delivered, mut weights) = (0, 0);
            while delivered < samples {
                // SAFETY: the walker only copies and pushes.
                unsafe {
                    sampler.tick(schedule, &mut threads, |_, weight, thread, batch| {
                        batch.push_bytes(weight, 1024, |bytes| copy_stack(thread, bytes));
                    })
                };
                queue
                    .consumer()
                    .unwrap()
                    .flush(|it| (delivered, weights) = (delivered + 1, weights + it[0]));
                queue.trim();
            }
            assert_eq!(weights, threads.iter().map(|it| it.tally().taken).sum());
            workers.into_iter().for_each(Worker::finish);
        });
    }
}

#[test]
fn a_rate_of_zero_is_refused() {
    assert_eq!(Schedule::new(Clock::Wall, 0).unwrap_err().kind(), std::io::ErrorKind::InvalidInput);
}
