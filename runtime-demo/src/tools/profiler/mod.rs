//! A sampling profiler that cannot deadlock.
//!
//! Two threads, neither attached to the runtime, share an `epoch-queue`. One does the
//! `sampling`: that crate's sampler has the `walker` push the stack of each thread that is due,
//! with every method that this epoch has not seen yet. The `recorder` flips the epoch, names
//! those methods, and counts the stacks. What it ends with is a [`Profile`], which prints as a summary
//! and is saved by an [`Output`]. In lock mode, `waits` takes the place of `sampling`.

mod allocator;
mod ledger;
mod output;
mod pprof;
mod profile;
mod ration;
mod recorder;
mod sample;
mod sampling;
mod waits;
mod walker;

use std::io;
use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant, SystemTime};

use epoch_queue::sampler::{Clock, Sampler, Schedule};

pub use allocator::{Allocator, BesideFrozen};
pub use output::Output;
pub use profile::{Function, Lost, Profile, Share, ThreadShare};

use self::ledger::Ledger;
use self::recorder::Recorder;
use self::sampling::{Arrivals, Sampling};
use self::waits::Waits;
use self::walker::Walker;
use crate::engine::Machine;

pub const HIGHEST_RATE: u32 = 10_000;
pub const GREATEST_DEPTH: u32 = 16_384;

/// The longest epoch. The sampler ends one sooner if its buffer is filling.
const EPOCH: Duration = Duration::from_millis(100);

#[derive(Clone, Copy, Debug)]
pub struct Options {
    /// Samples for each second of a thread's time, from 1 to [`HIGHEST_RATE`].
    pub rate: u32,
    /// The most frames in a sample, from 1 to [`GREATEST_DEPTH`].
    pub depth: u32,
    pub mode: Mode,
    /// Whether each stack starts at a frame that names its thread.
    pub by_thread: bool,
    /// Whether each line of a method is a frame of its own. The machine must
    /// [keep positions](crate::engine::Options::keep_positions).
    pub by_line: bool,
    /// How long a tick waits between its preparation and its samples. Tests widen that race with it.
    pub hesitation: Duration,
}

impl Options {
    pub const DEFAULT: Self = Self {
        rate: 1000,
        depth: 1024,
        mode: Mode::Cpu,
        by_thread: false,
        by_line: false,
        hesitation: Duration::ZERO,
    };

    fn words_in_frame(self) -> usize {
        1 + usize::from(self.by_line)
    }

    fn period(self) -> Duration {
        Duration::from_secs(1) / self.rate
    }
}

/// Which time to count.
#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Mode {
    /// The time that threads spend on a processor
    Cpu,
    /// All of every thread's time, asleep or not
    Wall,
    /// The time that threads wait for monitors, with where each holder was
    Lock,
}

/// Samples a machine's threads, from [`Self::start`] until it is finished or dropped.
pub struct Profiler {
    sampler: Worker<Ledger>,
    recorder: Worker<Recorder>,
    taken: Arc<AtomicU64>,
    started: (SystemTime, Instant),
}

impl Profiler {
    /// The program may be running already, or not yet.
    ///
    /// # Errors
    ///
    /// If the machine is not freezable, keeps no positions for lines, or has another profiler, or
    /// if a thread cannot be started.
    pub fn start(machine: &Machine, options: Options) -> io::Result<Self> {
        if !machine.vm.options.freezable {
            return Err(io::Error::other("the runtime's threads are not freezable"));
        }
        if options.by_line && !machine.engine.options.keep_positions {
            return Err(io::Error::other("the runtime keeps no positions"));
        }
        // The runtime's threads would carry on without a registration, and never be sampled.
        drop(suspend_point::freeze::register_thread()?);
        let queue = machine.vm.samples.get_or_init(|| {
            epoch_queue::Builder::new().shared_capacity(0).buffer_capacity(1 << 16).build()
        });
        let consumer = queue.consumer().ok_or_else(|| io::Error::other("a profiler is running"))?;
        let (started, taken) = ((SystemTime::now(), Instant::now()), Arc::<AtomicU64>::default());

        let mut recorder = Recorder::new(Arc::clone(&machine.vm), consumer, options);
        let progress = Arc::clone(&taken);
        let recorder = Worker::spawn("recorder", move |finish| {
            while !finish.is_set() {
                thread::park_timeout(EPOCH);
                progress.store(recorder.drain(), Relaxed);
            }
            // The first flip may only complete an earlier epoch.
            recorder.drain();
            recorder.drain();
            recorder
        })?;
        let (machine, reader) = (machine.clone(), recorder.thread.clone());
        let [first, second] = [queue.producer()?, queue.producer()?];
        let sampler = Sampler::new(first, Walker::slots(options));
        let wall = Schedule::new(Clock::Wall, options.rate)?;
        // Where the system has no such clock, the nearest is the time in which a thread is not waiting.
        let by_processor = Schedule::new(Clock::Processor, options.rate).ok();
        let schedule = by_processor.filter(|_| options.mode == Mode::Cpu).unwrap_or(wall);
        let arrivals = (options.mode != Mode::Lock).then(|| Arrivals::new(&machine.vm, schedule));
        let sampler = Worker::spawn("sampler", move |finish| match arrivals {
            Some(arrivals) => {
                let counts_waiting = options.mode == Mode::Cpu && schedule != wall;
                let sampling = Sampling::new(&machine, second, reader, options, counts_waiting);
                sampling.run(sampler, schedule, &arrivals, finish)
            }
            None => Waits::new(&machine, second, reader, options).run(sampler, schedule, finish),
        })?;
        Ok(Self { sampler, recorder, taken, started })
    }

    /// The samples recorded so far.
    pub fn taken(&self) -> u64 {
        self.taken.load(Relaxed)
    }

    pub fn finish(self) -> Profile {
        let ledger = self.sampler.finish();
        let duration = self.started.1.elapsed();
        Profile { started: self.started.0, duration, ..self.recorder.finish().finish(ledger) }
    }
}

/// Asks a worker to return. It is unparked too.
#[derive(Default)]
struct Finish(AtomicBool);

impl Finish {
    fn is_set(&self) -> bool {
        // Acquire: pairs with `Worker::join`, so that the recorder sees the sampler's last push.
        self.0.load(Acquire)
    }
}

/// A thread that is ended and joined when this is dropped.
struct Worker<T> {
    thread: thread::Thread,
    handle: Option<JoinHandle<T>>,
    finish: Arc<Finish>,
}

impl<T> Worker<T> {
    fn spawn(name: &str, body: impl FnOnce(&Finish) -> T + Send + 'static) -> io::Result<Self>
    where
        T: Send + 'static,
    {
        let finish = Arc::<Finish>::default();
        let shared = Arc::clone(&finish);
        let handle = thread::Builder::new().name(name.into()).spawn(move || body(&shared))?;
        Ok(Self { thread: handle.thread().clone(), handle: Some(handle), finish })
    }

    fn join(&mut self) -> Option<thread::Result<T>> {
        // Release: pairs with `Finish::is_set`.
        self.finish.0.store(true, Release);
        self.thread.unpark();
        self.handle.take().map(JoinHandle::join)
    }

    fn finish(mut self) -> T {
        let outcome = self.join().expect("it has not been dropped");
        outcome.unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    }
}

impl<T> Drop for Worker<T> {
    fn drop(&mut self) {
        self.join();
    }
}
