//! The threads that have asked to be sampled.

use std::cell::OnceCell;
use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::sync::{Mutex, MutexGuard, mpsc};

use epoch_queue::sampler::{Schedule, Subject};
use suspend_point::freeze::{self, Registration, Target};

static THREADS: Mutex<Threads> = Mutex::new(Threads {
    names: Vec::new(),
    starts: BTreeSet::new(),
    alive: BTreeMap::new(),
    profiler: None,
});

thread_local!(static MEMBERSHIP: OnceCell<Membership> = const { OnceCell::new() });

pub struct Threads {
    /// Each is here once, so a pool's threads add up, and threads that come and go cost no memory.
    pub names: Vec<String>,
    /// An address in the outermost frame of each kind of thread.
    pub starts: BTreeSet<usize>,
    /// The number of each one's name, by the OS's id.
    alive: BTreeMap<u64, (usize, Target)>,
    profiler: Option<(Schedule, mpsc::Sender<Subject<usize>>)>,
}

impl Threads {
    fn announce(&self, (name, target): &(usize, Target)) {
        if let Some((schedule, profiler)) = &self.profiler {
            let mut subject = Subject::new(*name, target.clone());
            schedule.start(&mut subject);
            let _ = profiler.send(subject);
        }
    }
}

pub fn lock() -> MutexGuard<'static, Threads> {
    THREADS.lock().unwrap()
}

/// The threads that are registered, and those that come to be until this is dropped.
pub struct Arrivals(mpsc::Receiver<Subject<usize>>);

impl Arrivals {
    pub fn new(schedule: Schedule) -> Self {
        let ((send, receive), mut threads) = (mpsc::channel(), lock());
        threads.profiler = Some((schedule, send));
        threads.alive.values().for_each(|thread| threads.announce(thread));
        Self(receive)
    }

    pub fn take(&self) -> impl Iterator<Item = Subject<usize>> {
        self.0.try_iter()
    }
}

impl Drop for Arrivals {
    fn drop(&mut self) {
        lock().profiler = None;
    }
}

struct Membership(Registration);

impl Drop for Membership {
    fn drop(&mut self) {
        lock().alive.remove(&self.0.target().os_thread_id());
    }
}

/// Has the calling thread sampled until it exits, by a profiler that is running or by later ones.
/// Call it from a pool's start hook. A second call does nothing.
///
/// # Errors
///
/// If the OS refuses a resource.
pub fn register_thread() -> io::Result<()> {
    if MEMBERSHIP.with(|it| it.get().is_some()) {
        return Ok(());
    }
    let registration = freeze::register_thread()?;
    let mut start = None;
    backtrace::trace(|frame| {
        start = frame.ip().addr().checked_sub(1).or(start);
        true
    });
    let (target, thread, mut threads) = (registration.target(), std::thread::current(), lock());
    threads.starts.extend(start);
    let text = thread.name().unwrap_or("unnamed");
    let name = threads.names.iter().position(|it| it == text).unwrap_or_else(|| {
        threads.names.push(text.into());
        threads.names.len() - 1
    });
    threads.announce(&(name, target.clone()));
    threads.alive.insert(target.os_thread_id(), (name, target));
    MEMBERSHIP.with(|it| _ = it.set(Membership(registration)));
    Ok(())
}
