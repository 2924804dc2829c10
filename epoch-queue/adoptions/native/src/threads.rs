//! The threads that have asked to be sampled.

use std::cell::{Cell, OnceCell};
use std::collections::BTreeMap;
use std::io;
use std::sync::{Mutex, MutexGuard};
use std::time::Duration;

use suspend_point::freeze::{self, Registration, Target};

use crate::cpu::Timer;

static THREADS: Mutex<Threads> =
    Mutex::new(Threads { names: Vec::new(), alive: BTreeMap::new(), cpu_period: None });

thread_local! {
    static MEMBERSHIP: OnceCell<Membership> = const { OnceCell::new() };
    /// The number of the thread's name, and its stack's bounds. It has no destructor, so a signal
    /// handler can read it.
    pub static OWN: Cell<(usize, usize, usize)> = const { Cell::new((0, 0, 0)) };
}

pub struct Threads {
    /// Each is here once, so a pool's threads add up, and threads that come and go cost no memory.
    pub names: Vec<String>,
    /// By the OS's id.
    pub alive: BTreeMap<u64, Thread>,
    /// While there is one, each thread has a timer.
    pub cpu_period: Option<Duration>,
}

pub struct Thread {
    pub name: usize,
    pub target: Target,
    pub timer: Option<Timer>,
}

pub fn lock() -> MutexGuard<'static, Threads> {
    THREADS.lock().unwrap()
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
    let (target, thread, mut threads) = (registration.target(), std::thread::current(), lock());
    let text = thread.name().unwrap_or("unnamed");
    let name = threads.names.iter().position(|it| it == text).unwrap_or_else(|| {
        threads.names.push(text.into());
        threads.names.len() - 1
    });
    let (id, stack) = (target.os_thread_id(), target.stack_bounds());
    OWN.set((name, stack.start, stack.end));
    let timer = threads.cpu_period.map(|period| Timer::start(id, period)).transpose()?;
    threads.alive.insert(id, Thread { name, target, timer });
    MEMBERSHIP.with(|it| _ = it.set(Membership(registration)));
    Ok(())
}
