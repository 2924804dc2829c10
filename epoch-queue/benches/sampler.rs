//! How many of the 100 samples a second that a wall-clock profiler asks for does a busy thread get,
//! when eight are busy and eight are idle? Each sample is a copy of the stack.
//!
//! The methods take turns, a second at a time. This needs Linux.

#[cfg(all(target_os = "linux", any(target_arch = "x86_64", target_arch = "aarch64")))]
fn main() {
    race::main();
}

#[cfg(not(all(target_os = "linux", any(target_arch = "x86_64", target_arch = "aarch64"))))]
fn main() {}

#[cfg(all(target_os = "linux", any(target_arch = "x86_64", target_arch = "aarch64")))]
mod race {
    use std::cell::Cell;
    use std::hint::black_box;
    use std::sync::atomic::AtomicU64;
    use std::sync::atomic::Ordering::Relaxed;
    use std::sync::{LazyLock, mpsc};
    use std::time::{Duration, Instant};
    use std::{ptr, thread};

    use epoch_queue::sampler::{Sampler, Still, Subject};
    use epoch_queue::{Builder, Queue, Writer};
    use suspend_point::freeze::{self, Frozen, Target};

    const BUSY: usize = 8;
    const IDLE: usize = 8;
    const PERIOD: Duration = Duration::from_millis(10);
    const TURNS: u32 = 5;
    const STACK: usize = 16 << 10;

    /// A record's header is its thread's number. The busy ones come first.
    static QUEUE: LazyLock<Queue<usize>> =
        LazyLock::new(|| Builder::new().shared_bytes(4 * (BUSY + IDLE) * STACK).build());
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
            loop {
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
        let _ = QUEUE.push_bytes(number, len, |bytes| unsafe {
            let to = bytes.spare_capacity_mut().as_mut_ptr();
            libc::memcpy(to.cast(), ptr::with_exposed_provenance(from), len);
            bytes.set_len(len);
        });
    }

    #[derive(Default)]
    struct Score {
        seconds: f64,
        samples: [u64; BUSY + IDLE],
        work: u64,
    }

    impl Score {
        /// Calls `round` at each tick for a second. A round that overruns is followed at once.
        fn add_turn(&mut self, round: &mut dyn FnMut()) {
            let (start, work) = (Instant::now(), WORK.load(Relaxed));
            let (mut consumer, mut tick) = (QUEUE.consumer().unwrap(), start);
            while start.elapsed() < Duration::from_secs(1) {
                round();
                tick = Instant::now().max(tick + PERIOD);
                thread::sleep(tick.saturating_duration_since(Instant::now()));
                consumer.flush(|record| self.samples[record[0]] += 1);
            }
            self.seconds += start.elapsed().as_secs_f64();
            self.work += WORK.load(Relaxed) - work;
            // Signals that are still on their way count for nobody.
            thread::sleep(10 * PERIOD);
            consumer.flush(|_| ());
        }
    }

    pub fn main() {
        LazyLock::force(&QUEUE);
        // SAFETY: the handler only copies and pushes, which is safe in a handler.
        unsafe { libc::signal(libc::SIGUSR1, copy_own_stack as *const () as usize) };
        let targets = Vec::from_iter((0..BUSY + IDLE).map(start));

        let mut sampler = Sampler::new(QUEUE.producer().unwrap(), 2).bytes(STACK);
        let mut subjects: Vec<_> =
            (0..).zip(&targets).map(|(number, it)| Subject::new(number, it.clone())).collect();
        // SAFETY: the walker only copies and pushes.
        let mut ours = || unsafe {
            sampler.round(&mut subjects, |number, thread, batch| match thread {
                Still::Frozen(it) => batch.push_bytes(*number, STACK, |to| copy_stack(it, to)),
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
                    let _ = producer.push_bytes(number, STACK, |to| copy_stack(&frozen, to));
                }
            }
        };
        let mut methods: [(_, &mut dyn FnMut(), Score); 4] = [
            ("no sampling", &mut || (), Score::default()),
            ("the sampler", &mut ours, Score::default()),
            ("each thread's own handler", &mut own_handler, Score::default()),
            ("freezing in turn", &mut in_turn, Score::default()),
        ];
        for _ in 0..TURNS {
            methods.iter_mut().for_each(|(_, round, score)| score.add_turn(round));
        }

        let unsampled = methods[0].2.work as f64 / methods[0].2.seconds;
        println!("{:26} busy: mean  least   idle: mean   work done", "samples a second");
        for (name, _, Score { seconds, samples, work }) in &methods[1..] {
            let (busy, idle) = samples.split_at(BUSY);
            let mean = |it: &[u64]| it.iter().sum::<u64>() as f64 / it.len() as f64 / seconds;
            let least = *busy.iter().min().unwrap() as f64 / seconds;
            let (busy, idle, work) = (mean(busy), mean(idle), *work as f64 / seconds / unsampled);
            println!("{name:26} {busy:10.1} {least:6.1} {idle:12.1} {:10.1}%", 100.0 * work);
        }
    }
}
