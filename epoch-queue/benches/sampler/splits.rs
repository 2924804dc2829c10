//! What share of a program's processor time does a profile at 1000 Hz give to its first part?
//!
//! The truth is from the threads' own clocks. Each figure is the run with the median error, of three.

use std::hint::black_box;
use std::process::{Child, Command};
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Barrier, atomic::AtomicBool, mpsc};
use std::time::Duration;
use std::{mem, thread};

use epoch_queue::Queue;
use epoch_queue::sampler::{Clock, Sampler, Schedule, Subject};
use suspend_point::freeze;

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

/// Returns the first part's percentage by the clocks and by the samples, and the percentage lost.
fn split(threads: u64, pieces: u64) -> [f64; 3] {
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
        let first = scope.spawn(|| run(0, &|| work(STEPS))).join().unwrap();
        let (run, share) = (&run, &share);
        let others =
            Vec::from_iter((0..threads).map(|it| scope.spawn(move || run(1, &|| share(it)))));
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
    println!("{:18} cores  busy processes  truth   seen   lost", "the second part");
    for (cores, busy) in [(1, 0), (2, 0), (1, 1), (2, 2)] {
        use_cores(&allowed, cores);
        let spin =
            |_| Busy(Command::new("sh").args(["-c", "while :; do :; done"]).spawn().unwrap());
        let _busy = Vec::from_iter((0..busy).map(spin));
        for (name, threads, pieces) in SHAPES {
            let mut runs = [(); 3].map(|()| split(threads, pieces));
            runs.sort_by(|a, b| (a[0] - a[1]).abs().total_cmp(&(b[0] - b[1]).abs()));
            let [truth, seen, lost] = runs[1];
            println!("{name:18} {cores:5} {busy:15} {truth:6.1} {seen:6.1} {lost:5.1}%");
        }
    }
    use_cores(&allowed, usize::MAX);
}
