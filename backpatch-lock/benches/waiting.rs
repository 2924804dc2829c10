//! How long a waiter waits behind a holder that locks again at once, and how many context switches
//! it takes to serve a crowd. Each figure is printed with its ratio to `parking_lot`'s. Then how the time
//! for each waiter grows with the crowd.

use std::sync::Barrier;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::thread;
use std::time::{Duration, Instant};

use backpatch_lock::{BackpatchLock, Mutex, RwLock};
use suspend_point::{Mode, Thread, World};

/// Runs a closure under a lock. The number is the thread's own: of a reader-writer lock's users,
/// every fourth writes, beginning with number 0.
type WithLock<'a> = &'a (dyn Fn(&Thread<()>, usize, &mut dyn FnMut()) + Sync);

fn attached<O>(world: &World<()>, f: impl FnOnce(&Thread<()>) -> O) -> O {
    world.run("bench", (), |me| me.enter(f))
}

/// The longest of 100 waits, in milliseconds, behind a thread that is hardly ever outside the lock.
fn longest_wait(with_lock: WithLock<'_>, hold: Duration) -> f64 {
    let (world, done) = (World::new(), AtomicBool::new(false));
    let mut work = || {
        let start = Instant::now();
        while start.elapsed() < hold {}
    };
    let relock = |me: &Thread<()>| {
        while !done.load(Relaxed) {
            with_lock(me, 0, &mut work);
        }
    };
    let wait = |me: &Thread<()>, round| {
        // Out of step with the holder.
        me.blocking(|| thread::sleep(Duration::from_micros(1000 + 13 * round as u64)));
        let (start, mut waited) = (Instant::now(), Duration::ZERO);
        with_lock(me, round, &mut || waited = start.elapsed());
        waited
    };
    thread::scope(|scope| {
        scope.spawn(|| attached(&world, relock));
        let longest = attached(&world, |me| (0..100).map(|round| wait(me, round)).max());
        done.store(true, Relaxed);
        longest.unwrap().as_secs_f64() * 1e3
    })
}

/// The context switches of the whole process so far.
#[cfg(unix)]
fn switches() -> f64 {
    // SAFETY: all zeros is a valid `rusage`, and the call only fills it in.
    let usage = unsafe {
        let mut usage: libc::rusage = std::mem::zeroed();
        assert_eq!(libc::getrusage(libc::RUSAGE_SELF, &mut usage), 0);
        usage
    };
    (usage.ru_nvcsw + usage.ru_nivcsw) as f64
}

#[cfg(not(unix))]
fn switches() -> f64 {
    f64::NAN
}

/// The switches from an unlock until 400 sleepers have each had the lock, and slept 50 µs under it.
fn switches_for_a_crowd(with_lock: WithLock<'_>) -> f64 {
    const WAITERS: usize = 400;
    let (world, left, served) =
        (World::new(), AtomicUsize::new(WAITERS), Barrier::new(WAITERS + 1));
    let at_end = std::sync::OnceLock::new();
    let wait = &|me: &Thread<()>, index| {
        with_lock(me, index, &mut || thread::sleep(Duration::from_micros(50)));
        if left.fetch_sub(1, Relaxed) == 1 {
            at_end.get_or_init(switches);
        }
        served.wait();
    };
    let (world, mut at_start) = (&world, 0.0);
    thread::scope(|scope| {
        let mut gather = || {
            for index in 0..WAITERS {
                scope.spawn(move || attached(world, |me| wait(me, index)));
            }
            thread::sleep(Duration::from_millis(100));
            at_start = switches();
        };
        attached(world, |me| with_lock(me, 0, &mut gather));
        served.wait();
    });
    at_end.get().unwrap() - at_start
}

/// The microseconds for each of `readers`, from a writer's unlock until all have read. In a stop, each
/// wakes and parks first.
fn time_for_each_reader(readers: usize, in_stop: bool) -> f64 {
    let (world, lock) = (&World::new(), &RwLock::new(()));
    let (left, served) = (&AtomicUsize::new(readers), &Barrier::new(readers + 1));
    let wait_until = |happened: &dyn Fn() -> bool| {
        while !happened() {
            thread::sleep(Duration::from_micros(100));
        }
    };
    thread::scope(|scope| {
        let writer = lock.write();
        let start_reader = |_| {
            let thread = world.attach("reader", ());
            thread.set_mode(Mode::Cooperative);
            let remote = thread.remote().clone();
            let read = move || {
                thread.enter(|| drop(lock.read()));
                left.fetch_sub(1, Relaxed);
                thread.blocking(|| served.wait());
            };
            thread::Builder::new().stack_size(128 << 10).spawn_scoped(scope, read).unwrap();
            remote
        };
        let all: Vec<_> = (0..readers).map(start_reader).collect();
        all.iter().for_each(|it| wait_until(&|| it.mode() == Mode::Preemptive));
        thread::sleep(Duration::from_millis(20));
        let (stop, start) = (in_stop.then(|| world.stop_owned()), Instant::now());
        drop(writer);
        all.iter().for_each(|it| wait_until(&|| !in_stop || it.is_parked()));
        drop(stop);
        wait_until(&|| left.load(Relaxed) == 0);
        let time = start.elapsed();
        served.wait();
        time.as_secs_f64() * 1e6 / readers as f64
    })
}

fn median(mut figures: [f64; 5]) -> f64 {
    figures.sort_by(f64::total_cmp);
    figures[2]
}

/// Prints the median of five rounds, in each of which every lock has a turn.
fn report(title: &str, measure: impl Fn(WithLock<'_>) -> f64) {
    macro_rules! exclusive {
        (|$me:pat_param| $acquire:expr) => {
            &|$me, _, f| {
                let _guard = $acquire;
                f();
            }
        };
    }
    macro_rules! mixed {
        ($lock:ident) => {
            &|_, index, f| match index % 4 {
                0 => drop(($lock.write(), f())),
                _ => drop(($lock.read(), f())),
            }
        };
    }
    let (mutex, backpatch, rwlock) = (Mutex::new(()), BackpatchLock::new(()), RwLock::new(()));
    let (peer_mutex, peer_rwlock) = (parking_lot::Mutex::new(()), parking_lot::RwLock::new(()));
    let locks: [WithLock<'_>; 5] = [
        exclusive!(|_| mutex.lock()),
        exclusive!(|me| backpatch.lock(me)),
        exclusive!(|_| peer_mutex.lock()),
        mixed!(rwlock),
        mixed!(peer_rwlock),
    ];
    let rounds = [(); 5].map(|()| locks.map(&measure));
    let median = |lock: usize| median(rounds.map(|round| round[lock]));
    println!("{title}");
    for (name, ours, peer) in [("Mutex", 0, 2), ("BackpatchLock", 1, 2), ("RwLock", 3, 4)] {
        let (ours, peer) = (median(ours), median(peer));
        println!("  {name:14}{ours:9.2}   parking_lot{peer:9.2}   ratio {:.2}", ours / peer);
    }
}

fn main() {
    // As criterion does, measure only under `cargo bench`.
    if !std::env::args().any(|argument| argument == "--bench") {
        return;
    }
    for hold in [100, 1000].map(Duration::from_micros) {
        let title = format!("Longest wait in ms, behind holds of {hold:?}");
        report(&title, |with_lock| longest_wait(with_lock, hold));
    }
    report("Context switches to serve 400 waiters", switches_for_a_crowd);
    for (title, in_stop) in [("released", false), ("released in a stop", true)] {
        let [few, many] =
            [400, 4000].map(|count| median([(); 5].map(|()| time_for_each_reader(count, in_stop))));
        println!("Time in µs for each reader {title}");
        println!("  of 400{few:9.2}   of 4,000{many:9.2}   ratio {:.2}", many / few);
    }
}
