//! What does sampling by the wall clock do to threads that wait? Each figure is the median of three.

use std::io::Read;
use std::os::unix::net::UnixStream;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{atomic::AtomicBool, mpsc};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use epoch_queue::sampler::{Clock, Sampler, Schedule, Still, Subject};
use epoch_queue::{Builder, Queue};
use suspend_point::freeze::{self, Target};

use crate::splits::read_clock;

const STACK: usize = 16 << 10;
const WAIT: Duration = Duration::from_millis(300);

fn start<R: Send + 'static>(body: impl FnOnce() -> R + Send + 'static) -> (Target, JoinHandle<R>) {
    let (send, targets) = mpsc::channel();
    let thread = thread::spawn(move || {
        let registration = freeze::register_thread().unwrap();
        send.send(registration.target()).unwrap();
        body()
    });
    (targets.recv().unwrap(), thread)
}

fn median(mut run: impl FnMut() -> Duration) -> Duration {
    let mut runs = [(); 3].map(|()| run());
    runs.sort();
    runs[1]
}

/// Copies sleepers' stacks until `is_over`. Returns the periods that passed, and the samples taken.
fn sample(targets: &[Target], rate: u32, is_over: impl Fn() -> bool) -> (u64, usize) {
    let queue: Queue<u64> = Builder::new().buffer_bytes(8 << 20).build();
    let mut sampler = Sampler::new(queue.producer().unwrap(), 2).bytes(STACK);
    let mut subjects = Vec::from_iter(targets.iter().map(|it| Subject::new((), it.clone())));
    let (schedule, mut periods, mut taken) = (Schedule::new(Clock::Wall, rate).unwrap(), 0, 0);
    while !is_over() {
        // SAFETY: the walker only copies and pushes.
        let round = unsafe {
            sampler.tick(schedule, &mut subjects, |(), weight, thread, batch| {
                let Still::Asleep(it) = thread else { return batch.abandon() };
                batch.push_bytes(weight, STACK, |to| _ = to.extend_from_slice(&it.stack));
            })
        };
        (periods, taken) = (periods + round.periods, taken + round.taken);
        queue.consumer().unwrap().flush(|_| ());
    }
    (periods, taken)
}

/// The waits are made beside two busy threads, which are sampled too.
pub fn waits() {
    static IS_OVER: AtomicBool = AtomicBool::new(false);
    let busy = [(); 2].map(|()| {
        start(|| {
            while !IS_OVER.load(Relaxed) {
                std::hint::spin_loop()
            }
        })
    });
    let read = || {
        let (mut socket, _silent) = UnixStream::pair().unwrap();
        socket.set_read_timeout(Some(WAIT)).unwrap();
        socket.read_exact(&mut [0]).unwrap_err();
    };
    let waits: [(_, fn()); 2] = [("a sleep", || thread::sleep(WAIT)), ("a read's timeout", read)];
    for (name, wait) in waits {
        let [unsampled, sampled] = [0, 3].map(|threads| {
            median(|| {
                let (target, thread) = start(move || {
                    let start = Instant::now();
                    wait();
                    start.elapsed()
                });
                let targets = [target, busy[0].0.clone(), busy[1].0.clone()];
                sample(&targets[..threads], 1000, || thread.is_finished());
                thread.join().unwrap()
            })
        });
        println!("{name:17} unsampled {unsampled:.1?}, at 1000 Hz {sampled:.1?}");
    }
    IS_OVER.store(true, Relaxed);
    busy.into_iter().for_each(|(_, thread)| thread.join().unwrap());
}

pub fn idle() {
    extern "C" fn do_nothing(_: libc::c_int) {}
    // SAFETY: the handler does nothing.
    unsafe { libc::signal(libc::SIGUSR2, do_nothing as *const () as usize) };
    let targets = Vec::from_iter((0..1000).map(|_| {
        start(|| {
            loop {
                thread::park()
            }
        })
        .0
    }));
    thread::sleep(WAIT);
    let clock = |it: &Target| read_clock((!(it.os_thread_id() as libc::clockid_t) << 3) | 6);
    let clocks = || Vec::from_iter(targets.iter().map(clock));
    let cost = |second: &mut dyn FnMut(Instant)| {
        median(|| {
            let before = read_clock(libc::CLOCK_PROCESS_CPUTIME_ID);
            second(Instant::now() + Duration::from_secs(1));
            read_clock(libc::CLOCK_PROCESS_CPUTIME_ID) - before
        })
    };
    let (before, mut due, mut taken) = (clocks(), 0, 0);
    let ours = cost(&mut |end| {
        let (periods, samples) = sample(&targets, 100, || Instant::now() > end);
        (due, taken) = (due + periods * targets.len() as u64, taken + samples);
    });
    let woken = before.iter().zip(clocks()).filter(|(before, after)| *before != after).count();
    let signalling = cost(&mut |end| {
        for left in (0..100).rev() {
            for id in targets.iter().map(Target::os_thread_id) {
                // SAFETY: the thread is alive, and the signal has a handler.
                unsafe { libc::syscall(libc::SYS_tgkill, libc::getpid(), id, libc::SIGUSR2) };
            }
            let next = end - Duration::from_millis(10 * left);
            thread::sleep(next.saturating_duration_since(Instant::now()));
        }
    });
    println!("1,000 idle threads at 100 Hz: {woken} woken, {taken} of {due} samples taken");
    println!("processor time each second: {ours:.2?}, and {signalling:.2?} to signal them");
}
