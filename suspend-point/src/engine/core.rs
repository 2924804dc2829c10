//! What a world's handles share, whatever the type of its threads' states.
//!
//! One mutex guards it. That is a leaf, and is held for a few steps at a time: never while waiting,
//! while the embedder's code runs, or while a stop goes through the threads. Polls and mode changes
//! take it only on their way to park.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Weak};
use std::time::Duration;
use std::{ptr, thread};

use crossbeam_utils::CachePadded;

use super::Settings;
use super::in_force::InForce;
use super::stuck::lost_in_fork;
use crate::node::{Chain, Directory, Header, OsThread, Remote, Ticket};
use crate::registry::Registry;
use crate::sync::{self, Bell, Deadline, Mutex, MutexGuard, abort_on_panic};

pub(crate) struct Core {
    registry: CachePadded<Mutex<Registry>>,
    /// Zero, or one more than the size of a stop's set, from when it is fixed until the resume begins.
    /// Relaxed throughout: it is set under the lock, and cleared before the withdrawals.
    stopped: CachePadded<AtomicUsize>,
    pub(crate) in_force: CachePadded<InForce>,
    /// How many forks there had been when the lock was last taken. Relaxed: it only chooses a path.
    forks: AtomicUsize,
    /// How many of its handles belong to OS threads. Relaxed: it only says when to look for those.
    pub(crate) residents: AtomicUsize,
    /// Whether the last stop that had to wait found several of its threads without a core. Only then
    /// do waiters give up theirs before they sleep. It is a hint, so all its uses are relaxed.
    pub(super) is_crowded: AtomicBool,
    pub(crate) settings: Settings,
    pub(crate) directory: Directory,
    own: Weak<Self>,
    /// Rung when a stop or handshake ends that a thread is waiting out, and for other rare changes.
    pub(crate) changed: Bell,
    /// Rung when a collection ends, or the world closes.
    pub(crate) collected: Bell,
    /// Rung when a sweep may be able to go on.
    pub(crate) sweepers: Bell,
    /// Rung when a thread leaves that someone waits for, when that one is interrupted, or at a shutdown.
    pub(crate) joiners: Bell,
}

pub(crate) type Locked<'a> = MutexGuard<'a, Registry>;

impl Core {
    pub(crate) fn new(settings: Settings) -> Arc<Self> {
        let registry = CachePadded::new(Mutex::new(Registry::new()));
        // Over pthreads, a mutex allocates on its first use, which must not be a stop's.
        drop(sync::lock(&registry));
        let [changed, collected, sweepers, joiners] = [(); 4].map(|()| Bell::new());
        OsThread::watch_for_forks();
        if settings.probation != 0 {
            sync::barrier::prepare_early();
        }
        let forks = AtomicUsize::new(OsThread::forks());
        let (stopped, in_force, residents, is_crowded) = Default::default();
        Arc::new_cyclic(|own| Self {
            registry,
            stopped,
            in_force,
            forks,
            residents,
            is_crowded,
            settings,
            directory: Directory::new(),
            joiners,
            own: own.clone(),
            changed,
            collected,
            sweepers,
        })
    }

    #[inline]
    pub(crate) fn lock(&self) -> Locked<'_> {
        if self.forks.load(Relaxed) != OsThread::forks() {
            self.expect_lock_after_fork();
        }
        sync::lock(&self.registry)
    }

    /// No thread of a child takes the lock before one has got past here, so whoever has it meanwhile is
    /// another that is here, or was left behind.
    #[cold]
    fn expect_lock_after_fork(&self) {
        for _ in 0..1000 {
            if self.forks.load(Relaxed) == OsThread::forks() || self.registry.try_lock().is_ok() {
                return self.forks.store(OsThread::forks(), Relaxed);
            }
            thread::sleep(Duration::from_millis(1));
        }
        lost_in_fork(format_args!("the thread that was using this world"));
    }

    /// Another reference to this core.
    pub(crate) fn share(&self) -> Arc<Self> {
        self.own.upgrade().expect("a core that is borrowed is alive")
    }

    /// Blocks until `is_ready` or the deadline, whichever comes first.
    pub(crate) fn wait<'a>(
        &'a self,
        mut registry: Locked<'a>,
        bell: &Bell,
        deadline: &Deadline,
        is_ready: impl Fn(&Registry) -> bool,
    ) -> Locked<'a> {
        while !is_ready(&registry) && !deadline.has_passed() {
            let listening = bell.listen();
            drop(registry);
            bell.sleep(listening, deadline);
            registry = self.lock();
        }
        registry
    }

    /// The references of threads that are gone, to be dropped once the caller has unlocked.
    #[inline]
    pub(crate) fn take_spent(&self, registry: &mut Registry) -> Option<Chain> {
        registry.take_spent(|| self.directory.is_idle())
    }

    /// Has whoever waits for `thread` look at it again.
    #[inline]
    pub(crate) fn announce(&self, thread: &Header) {
        // A sweep cannot sleep on many bells. It listens to them all, and sleeps on this one.
        if thread.yielded.ring() {
            self.sweepers.ring();
        }
    }

    /// Wakes a thread or task from which a request has been withdrawn. The lock must not be held.
    pub(crate) fn wake(&self, thread: &Remote) {
        if thread.record().wake() {
            self.wake_task(self.lock(), thread.header());
        }
    }

    /// The same after a stop. The tasks that get passes are woken first, to be early in their executors'
    /// queues.
    pub(crate) fn wake_after_stop<'r>(&self, threads: impl Iterator<Item = &'r Remote> + Clone) {
        let mut has_more = false;
        for task in threads.clone().filter(|thread| thread.record().wake()).map(Remote::header) {
            let mut registry = self.lock();
            if registry.offer_pass(task) {
                self.wake_task(registry, task);
            } else {
                has_more = true;
            }
        }
        if has_more {
            threads.for_each(|thread| self.wake(thread));
        }
    }

    /// Unlocks, and has a task polled.
    pub(crate) fn wake_task(&self, registry: Locked<'_>, task: &Header) {
        let was_waiting = task.record.forget_waker();
        let waker = registry.take_waker(task);
        drop(registry);
        match waker {
            // The caller may have a turn to give back, and other threads to wake.
            Some(waker) => abort_on_panic(|| waker.wake()),
            // It is being cancelled, and has no executor.
            None if was_waiting => _ = self.changed.ring(),
            None => {}
        }
    }

    /// The size of the set of the stop that is in force.
    #[inline]
    pub(crate) fn stopped(&self) -> Option<usize> {
        self.stopped.load(Relaxed).checked_sub(1)
    }

    #[inline]
    pub(crate) fn set_stopped(&self, size: Option<usize>) {
        self.stopped.store(size.map_or(0, |size| size + 1), Relaxed);
    }

    pub(crate) fn ticket(&self) -> Ticket {
        Ticket { world: ptr::from_ref(self).addr(), collections: self.lock().collections_ended() }
    }

    pub(crate) fn close(&self) {
        self.lock().close();
        self.collected.ring();
    }
}
