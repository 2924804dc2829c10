//! How many of the 100 samples a second that a wall-clock profiler asks for does a busy thread get,
//! when eight are busy and eight are idle? Each sample is a copy of the stack. One of a thread that waited
//! for a core stands for several, so the copies are counted too.
//!
//! The methods take turns, a second at a time, and each figure is the median of five turns.

use std::cell::Cell;
use std::hint::black_box;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::{LazyLock, mpsc};
use std::time::{Duration, Instant};
use std::{ptr, thread};

use epoch_queue::sampler::{Clock, Sampler, Schedule, Still, Subject};
use epoch_queue::{Builder, Queue, Writer};
use suspend_point::freeze::{self, Frozen, Group, Target};

const BUSY: usize = 8;
const IDLE: usize = 8;
const PERIOD: Duration = Duration::from_millis(10);
const TURNS: usize = 5;
const STACK: usize = 16 << 10;

/// A record's header is its thread's number, and its weight. The busy ones come first.
static QUEUE: LazyLock<Queue<(usize, u64)>> =
    LazyLock::new(|| Builder::new().shared_bytes(4 * (BUSY + IDLE) * STACK).build());
static IS_OVER: AtomicBool = AtomicBool::new(false);
static WORK: AtomicU64 = AtomicU64::new(0);

thread_local! {
    /// The thread's number, and the top of its stack.
    static OWN: Cell<(usize, usize)> = const { Cell::new((0, 0)) };
}

fn start(number: usize) -> Target {
    let (send, targets) = mpsc::channel();
    thread::spawn(move || {
        let registration = freeze::register_thread().unwrap();
        OWN.set((number, registration.target().stack_bounds().end));
        send.send(registration.target()).unwrap();
        while !IS_OVER.load(Relaxed) {
            if number >= BUSY {
                thread::park();
                continue;
            }
            (0..20_000_u64).for_each(|turn| _ = black_box(turn));
            drop(black_box(vec![0_u8; 5000]));
            WORK.fetch_add(1, Relaxed);
        }
    });
    targets.recv().unwrap()
}

fn copy_stack(frozen: &Frozen<'_>, bytes: &mut Writer<'_, u8>) {
    let len = frozen.copy_stack(bytes.spare_capacity_mut()).len();
    // SAFETY: so many bytes have been written.
    unsafe { bytes.set_len(len) };
}

extern "C" fn copy_own_stack(_: libc::c_int) {
    let (number, top) = OWN.get();
    let from = (&raw const number).expose_provenance();
    let len = STACK.min(top - from);
    // SAFETY: the handler runs on the thread's own stack, which is mapped from here to its top.
    let _ = QUEUE.push_bytes((number, 1), len, |bytes| unsafe {
        let to = bytes.spare_capacity_mut().as_mut_ptr();
        libc::memcpy(to.cast(), ptr::with_exposed_provenance(from), len);
        bytes.set_len(len);
    });
}

/// For each second: a busy thread's samples and copies, an idle thread's, and the work done.
type Score = [f64; 5];

/// Calls `round` for a second, at least `gap` apart.
fn take_turn(round: &mut dyn FnMut(), gap: Duration) -> Score {
    let (start, work, mut score) = (Instant::now(), WORK.load(Relaxed), Score::default());
    let (mut consumer, mut tick) = (QUEUE.consumer().unwrap(), start);
    while start.elapsed() < Duration::from_secs(1) {
        round();
        tick = Instant::now().max(tick + gap);
        thread::sleep(tick.saturating_duration_since(Instant::now()));
        consumer.flush(|record| {
            let (number, weight) = record[0];
            let (column, threads) = if number < BUSY { (0, BUSY) } else { (2, IDLE) };
            score[column] += weight as f64 / threads as f64;
            score[column + 1] += 1.0 / threads as f64;
        });
    }
    score[4] = (WORK.load(Relaxed) - work) as f64;
    let seconds = start.elapsed().as_secs_f64();
    // Signals that are still on their way count for nobody.
    thread::sleep(10 * PERIOD);
    consumer.flush(|_| ());
    score.map(|it| it / seconds)
}

pub fn main() {
    LazyLock::force(&QUEUE);
    // SAFETY: the handler only copies and pushes, which is safe in a handler.
    unsafe { libc::signal(libc::SIGUSR1, copy_own_stack as *const () as usize) };
    let targets = Vec::from_iter((0..BUSY + IDLE).map(start));

    let schedule = Schedule::new(Clock::Wall, 100).unwrap();
    let mut sampler = Sampler::new(QUEUE.producer().unwrap(), 2).bytes(STACK);
    let (mut subjects, mut last) = (Vec::new(), Instant::now());
    // SAFETY: the walker only copies and pushes.
    let mut ours = || unsafe {
        // The other methods' turns are not to be counted.
        if std::mem::replace(&mut last, Instant::now()).elapsed() > 50 * PERIOD
            || subjects.is_empty()
        {
            subjects =
                (0..).zip(&targets).map(|(number, it)| Subject::new(number, it.clone())).collect();
        }
        sampler.tick(schedule, &mut subjects, |number, weight, thread, batch| match thread {
            Still::Frozen(it) => {
                batch.push_bytes((*number, weight), STACK, |to| copy_stack(it, to))
            }
            Still::Asleep(it) => {
                batch.push_bytes((*number, weight), STACK, |to| _ = to.extend_from_slice(&it.stack))
            }
            _ => batch.abandon(),
        });
    };
    let mut own_handler = || {
        for id in targets.iter().map(Target::os_thread_id) {
            // SAFETY: the thread is alive, and the signal has a handler.
            unsafe { libc::syscall(libc::SYS_tgkill, libc::getpid(), id, libc::SIGUSR1) };
        }
    };
    let mut producer = QUEUE.producer().unwrap();
    let mut in_turn = || {
        for (number, target) in targets.iter().enumerate() {
            producer.reserve_with_bytes(2, STACK).unwrap();
            // SAFETY: until the thaw this only copies and pushes.
            if let Ok(frozen) = unsafe { target.freeze(10 * PERIOD) } {
                let _ = producer.push_bytes((number, 1), STACK, |to| copy_stack(&frozen, to));
            }
        }
    };
    let (mut producer, mut group) = (QUEUE.producer().unwrap(), Group::from_iter(targets.clone()));
    let mut at_once = || {
        producer.reserve_with_bytes(2 * targets.len(), STACK * targets.len()).unwrap();
        // SAFETY: beside a frozen thread this only copies and pushes.
        unsafe {
            group.freeze_each(10 * PERIOD, |number, frozen| {
                if let Ok(frozen) = frozen {
                    let _ = producer.push_bytes((number, 1), STACK, |to| copy_stack(&frozen, to));
                }
            })
        };
    };
    let mut methods: [(_, &mut dyn FnMut(), _); 5] = [
        ("no sampling", &mut || (), PERIOD),
        ("the sampler", &mut ours, Duration::ZERO),
        ("freezing all at once", &mut at_once, PERIOD),
        ("each thread's own handler", &mut own_handler, PERIOD),
        ("freezing in turn", &mut in_turn, PERIOD),
    ];
    let turns =
        [(); TURNS].map(|()| methods.each_mut().map(|(_, round, gap)| take_turn(*round, *gap)));
    IS_OVER.store(true, Relaxed);

    let median = |method: usize, column: usize| {
        let mut figures = turns.map(|turn| turn[method][column]);
        figures.sort_by(f64::total_cmp);
        figures[TURNS / 2]
    };
    println!("{:26}   busy  copies    idle  copies  work done", "samples a second");
    for (method, (name, ..)) in methods.iter().enumerate().skip(1) {
        let [a, b, c, d, work] = std::array::from_fn(|column| median(method, column));
        let work = 100.0 * work / median(0, 4);
        println!("{name:26} {a:6.1} {b:7.1} {c:7.1} {d:7.1} {work:9.1}%");
    }
}
