//! A `SIGPROF` profiler for a Rust program: the handler pushes, and a thread drains.
//!
//! No native unwinder is both portable and safe in a handler, so the program keeps a shadow stack
//! of the functions that it wants to see. The output is in the folded format of flame graph tools.

#[cfg(unix)]
fn main() -> std::io::Result<()> {
    unix::main()
}

#[cfg(not(unix))]
fn main() {
    eprintln!("this example needs SIGPROF, which only Unix has");
}

#[cfg(unix)]
mod unix {
    use std::collections::BTreeMap;
    use std::hint::black_box;
    use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
    use std::sync::atomic::{AtomicUsize, compiler_fence};
    use std::sync::mpsc::{self, RecvTimeoutError};
    use std::time::Duration;
    use std::{io, mem, ptr, thread};

    use epoch_queue::{Record, StaticQueue};

    const NAMES: [&str; 4] = ["compile", "parse", "check", "emit"];
    const MAX_DEPTH: usize = 16;

    static SAMPLES: StaticQueue<usize, 4096> = StaticQueue::new();

    thread_local! {
        // Constant, and with no destructor, so the handler's first use runs no code.
        static STACK: [AtomicUsize; MAX_DEPTH] = const { [const { AtomicUsize::new(0) }; MAX_DEPTH] };
        static DEPTH: AtomicUsize = const { AtomicUsize::new(0) };
    }

    /// Runs `body` with the function `NAMES[name]` on the shadow stack.
    fn frame(name: usize, body: impl FnOnce()) {
        let depth = DEPTH.with(|it| it.load(Relaxed));
        STACK.with(|stack| stack[depth].store(name, Relaxed));
        DEPTH.with(|it| it.store(depth + 1, Release));
        body();
        DEPTH.with(|it| it.store(depth, Relaxed));
        compiler_fence(Release);
    }

    extern "C" fn on_sigprof(_: libc::c_int) {
        let depth = DEPTH.with(|it| it.load(Acquire));
        // A full queue counts the loss, so there is nothing to handle.
        let _ = SAMPLES.push_with(depth, |sample| {
            STACK.with(|stack| {
                stack[..depth].iter().for_each(|it| _ = sample.push(it.load(Relaxed)))
            });
        });
    }

    /// Asks for a signal after each `micros` of CPU time. Zero turns it off.
    fn set_timer(micros: libc::suseconds_t) -> io::Result<()> {
        let period = libc::timeval { tv_sec: 0, tv_usec: micros };
        let timer = libc::itimerval { it_interval: period, it_value: period };
        // SAFETY: zeros are a valid `sigaction`, and the handler is async-signal-safe.
        let failed = unsafe {
            let mut action: libc::sigaction = mem::zeroed();
            action.sa_sigaction = on_sigprof as *const () as usize;
            action.sa_flags = libc::SA_RESTART;
            libc::sigaction(libc::SIGPROF, &action, ptr::null_mut()) != 0
                || libc::setitimer(libc::ITIMER_PROF, &timer, ptr::null_mut()) != 0
        };
        if failed { Err(io::Error::last_os_error()) } else { Ok(()) }
    }

    /// Drains ten times a second, until `stop` is disconnected.
    fn record(stop: mpsc::Receiver<()>) -> BTreeMap<String, u64> {
        let mut consumer = SAMPLES.consumer().expect("there is one recorder");
        let mut profile = BTreeMap::new();
        let mut add = |stack: Record<'_, usize>| {
            let names = ["all"].into_iter().chain(stack.iter().map(|&name| NAMES[name]));
            *profile.entry(Vec::from_iter(names).join(";")).or_default() += 1;
        };
        while stop.recv_timeout(Duration::from_millis(100)) == Err(RecvTimeoutError::Timeout) {
            consumer.flip().for_each(&mut add);
        }
        consumer.flush(add);
        profile
    }

    /// Spends 60%, 30% and 10% of its time in three functions, much of it in `malloc`.
    fn compile() {
        for (name, rounds) in [(1, 6000), (2, 3000), (3, 1000)] {
            frame(name, || (0..rounds).for_each(|_| drop(black_box(vec![1_u8; 4096]))));
        }
    }

    pub fn main() -> io::Result<()> {
        let (stop, stopped) = mpsc::channel();
        let recorder = thread::spawn(|| record(stopped));
        set_timer(1000)?;
        thread::scope(|scope| {
            for _ in 0..2 {
                scope.spawn(|| (0..500).for_each(|_| frame(0, compile)));
            }
        });
        set_timer(0)?;
        drop(stop);

        for (stack, samples) in recorder.join().expect("the recorder panicked") {
            println!("{stack} {samples}");
        }
        eprintln!("{:?}", SAMPLES.stats());
        Ok(())
    }
}
