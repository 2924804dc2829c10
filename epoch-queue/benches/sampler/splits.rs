//! What share of a program's processor time does a profile at 1000 Hz give to its first part?
//!
//! The truth is from the threads' own clocks, and `perf` watches the same runs if it can. Each line is
//! the run with the median error, of three.

use std::hint::black_box;
use std::process::{Child, Command};
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Barrier, atomic::AtomicBool, mpsc};
use std::time::Duration;
use std::{mem, thread};

use epoch_queue::Queue;
use epoch_queue::sampler::{Clock, Sampler, Schedule, Subject};
use suspend_point::freeze;

use crate::perf::Perf;

/// The work of each part. It takes about 0.15 s.
const STEPS: u64 = 1 << 27;

/// The second part is done by so many threads, which may take turns in so many pieces each.
const SHAPES: [(&str, u64, u64); 4] = [
    ("1 thread", 1, 1),
    ("4 threads", 4, 1),
    ("32 short threads", 32, 1),
    ("2 taking turns", 2, 512),
];

pub fn read_clock(clock: libc::clockid_t) -> Duration {
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: the pointer is to a local.
    assert_eq!(unsafe { libc::clock_gettime(clock, &mut time) }, 0);
    Duration::new(time.tv_sec as u64, time.tv_nsec as u32)
}

fn work(steps: u64) {
    black_box((0..black_box(steps)).fold(1_u64, |x, step| x.wrapping_mul(x | 1) ^ step));
}

fn name(run: usize, part: usize) -> String {
    format!("run{run}part{part}")
}

/// Returns the first part's percentage by the clocks and by the samples, and the percentage lost.
/// The threads of each part are named after it and after `number`, for `perf`.
fn split(number: usize, threads: u64, pieces: u64) -> [f64; 3] {
    let (schedule, queue) = (Schedule::new(Clock::Processor, 1000).unwrap(), Queue::<u8>::new(16));
    let ((send, arrivals), turn) = (mpsc::channel(), Barrier::new(threads as usize));
    let run = |part: usize, body: &dyn Fn()| {
        let registration = freeze::register_thread().unwrap();
        let mut subject = Subject::new(part, registration.target());
        schedule.start(&mut subject);
        send.send(subject).unwrap();
        let start = read_clock(libc::CLOCK_THREAD_CPUTIME_ID);
        body();
        (read_clock(libc::CLOCK_THREAD_CPUTIME_ID) - start).as_secs_f64()
    };
    let share = |number: u64| match pieces {
        1 => work(STEPS / threads),
        _ => (0..pieces * threads).for_each(|piece| {
            (piece % threads == number).then(|| work(STEPS / threads / pieces));
            turn.wait();
        }),
    };
    let (is_over, mut weights) = (&AtomicBool::new(false), [0; 2]);
    let (first, second, lost) = thread::scope(|scope| {
        let (weights, queue) = (&mut weights, &queue);
        let sampler = scope.spawn(move || {
            let (mut sampler, mut subjects) = (Sampler::new(queue.producer().unwrap(), 1), vec![]);
            while !is_over.load(Relaxed) || !subjects.iter().all(Subject::has_exited) {
                subjects.extend(arrivals.try_iter());
                // SAFETY: the walker only counts.
                unsafe {
                    sampler.tick(schedule, &mut subjects, |part, it, _, _| weights[*part] += it)
                };
            }
            subjects.iter().map(|it| it.tally().lost()).sum::<u64>()
        });
        let named = |part| thread::Builder::new().name(name(number, part));
        let first = named(0).spawn_scoped(scope, || run(0, &|| work(STEPS))).unwrap();
        let first = first.join().unwrap();
        let (run, share) = (&run, &share);
        let start = |it| named(1).spawn_scoped(scope, move || run(1, &|| share(it))).unwrap();
        let others = Vec::from_iter((0..threads).map(start));
        let second: f64 = others.into_iter().map(|it| it.join().unwrap()).sum();
        is_over.store(true, Relaxed);
        (first, second, sampler.join().unwrap())
    });
    let taken = (weights[0] + weights[1]) as f64;
    [first / (first + second), weights[0] as f64 / taken, lost as f64 / taken].map(|it| 100.0 * it)
}

/// Keeps this thread, and those that it starts, to so many of `allowed`.
fn use_cores(allowed: &libc::cpu_set_t, count: usize) {
    // SAFETY: all zeros is an empty set, and each core's number is within one.
    unsafe {
        let mut set = mem::zeroed();
        let cores = (0..libc::CPU_SETSIZE as usize).filter(|&it| libc::CPU_ISSET(it, allowed));
        cores.take(count).for_each(|core| libc::CPU_SET(core, &mut set));
        assert_eq!(libc::sched_setaffinity(0, size_of_val(&set), &set), 0);
    }
}

struct Busy(Child);

impl Drop for Busy {
    fn drop(&mut self) {
        let _ = self.0.kill().and_then(|()| self.0.wait());
    }
}

pub fn main() {
    // SAFETY: all zeros is an empty set, which the call fills in.
    let allowed = unsafe {
        let mut set = mem::zeroed();
        libc::sched_getaffinity(0, size_of_val(&set), &mut set);
        set
    };
    let (perf, mut numbers, mut lines) = (Perf::watch_this_process(), 0.., Vec::new());
    for (cores, busy) in [(1, 0), (2, 0), (1, 1), (2, 2)] {
        use_cores(&allowed, cores);
        let spin =
            |_| Busy(Command::new("sh").args(["-c", "while :; do :; done"]).spawn().unwrap());
        let _busy = Vec::from_iter((0..busy).map(spin));
        for (shape, threads, pieces) in SHAPES {
            let run = |number| (number, split(number, threads, pieces));
            let mut runs = Vec::from_iter(numbers.by_ref().take(3).map(run));
            runs.sort_by(|(_, a), (_, b)| (a[0] - a[1]).abs().total_cmp(&(b[0] - b[1]).abs()));
            lines.push((format!("{shape:18} {cores:5} {busy:15}"), runs[1]));
        }
    }
    use_cores(&allowed, usize::MAX);

    let samples = perf.and_then(Perf::samples_by_thread_name);
    println!("{:18} cores  busy processes  truth   seen   lost   perf", "the second part");
    for (title, (number, [truth, seen, lost])) in lines {
        let by_perf = samples.as_ref().map_or("-".into(), |samples| {
            let [first, second] =
                [0, 1].map(|part| samples.get(&name(number, part)).map_or(0.0, |&it| it as f64));
            format!("{:.1}", 100.0 * first / (first + second))
        });
        println!("{title} {truth:6.1} {seen:6.1} {lost:5.1}% {by_perf:>6}");
    }
}
