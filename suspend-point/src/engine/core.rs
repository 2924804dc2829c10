//! What a world's handles share, whatever the type of its threads' states.
//!
//! One mutex guards it. That is a leaf, and is held for a few steps at a time: never while waiting,
//! while the embedder's code runs, or while a stop goes through the threads. Polls and mode changes
//! take it only on their way to park.

use std::ptr;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};

use crossbeam_utils::CachePadded;

use super::Settings;
use crate::node::{Header, Remote, Ticket};
use crate::registry::Registry;
use crate::sync::{self, Bell, Deadline, Mutex, MutexGuard, abort_on_panic};

pub(crate) struct Core {
    registry: CachePadded<Mutex<Registry>>,
    /// Zero, or one more than the size of a stop's set, from when it is fixed until the resume begins.
    /// Relaxed throughout: it is set under the lock, and cleared before the withdrawals.
    stopped: CachePadded<AtomicUsize>,
    /// How many threads are parked and asleep.
    pub(crate) parked: CachePadded<AtomicUsize>,
    /// Whether the last stop that had to wait found several of its threads without a core. Only then
    /// do waiters give up theirs before they sleep. It is a hint, so all its uses are relaxed.
    pub(super) is_crowded: AtomicBool,
    pub(crate) settings: Settings,
    /// Rung when a stop or handshake ends that a thread is waiting out, and for other rare changes.
    pub(crate) changed: Bell,
    /// Rung when a collection ends, or the world closes.
    pub(crate) collected: Bell,
    /// Rung when a sweep may be able to go on.
    pub(crate) sweepers: Bell,
}

pub(crate) type Locked<'a> = MutexGuard<'a, Registry>;

impl Core {
    pub(crate) fn new(settings: Settings) -> Self {
        let registry = CachePadded::new(Mutex::new(Registry::new()));
        // Over pthreads, a mutex allocates on its first use, which must not be a stop's.
        drop(sync::lock(&registry));
        let (changed, collected, sweepers) = (Bell::new(), Bell::new(), Bell::new());
        let (stopped, parked, is_crowded) = Default::default();
        Self { registry, stopped, parked, is_crowded, settings, changed, collected, sweepers }
    }

    #[inline]
    pub(crate) fn lock(&self) -> Locked<'_> {
        sync::lock(&self.registry)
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
            let registry = self.lock();
            thread.record().forget_waker();
            let waker = registry.replace_waker(thread.header(), None);
            drop(registry);
            if let Some(waker) = waker {
                // The caller may have a turn to give back, and other threads to wake.
                abort_on_panic(|| waker.wake());
            }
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
