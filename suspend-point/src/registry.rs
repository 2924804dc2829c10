//! What a world's handles share, whatever the type of its threads' states.
//!
//! One mutex guards it. That is a leaf, and is held for a few steps at a time: never while waiting,
//! while the embedder's code runs, or while a stop goes through the threads. Polls and mode changes
//! take it only on their way to park.

use std::mem::ManuallyDrop;
use std::sync::atomic::{AtomicBool, AtomicUsize};

use crossbeam_utils::CachePadded;

use crate::abort::abort_on_panic;
use crate::builder::Settings;
use crate::call::Calls;
use crate::collection::Collections;
use crate::error::Error;
use crate::halt::{Halt, StopRecord, StoppedCount};
use crate::hold::Holds;
use crate::node::{Header, Status, UnderLock};
use crate::os_thread::{Activity, OsThread};
use crate::pauses::PauseTotals;
use crate::remote::{Remote, ThreadId};
use crate::roster::Roster;
use crate::sync::{self, Bell, Deadline, Mutex, MutexGuard};
use crate::turns::Turns;

pub(crate) struct Registry {
    pub(crate) roster: Roster,
    /// How many of the roster's threads have each of these statuses.
    pub(crate) attached: usize,
    pub(crate) unborn: usize,
    pub(crate) turns: Turns,
    pub(crate) stop: StopRecord,
    /// A stop that was left in the world's keeping. It leaks if the world is dropped.
    pub(crate) kept: Option<ManuallyDrop<Halt>>,
    pub(crate) holds: Holds,
    pub(crate) calls: Calls,
    pub(crate) collections: Collections,
    pub(crate) totals: PauseTotals,
}

impl UnderLock for Registry {}

impl Registry {
    #[inline]
    pub(crate) fn find(&self, id: ThreadId) -> Result<&Remote, Error> {
        let thread = self.roster.get(id).filter(|it| it.header().status() == Status::Attached);
        thread.ok_or(Error::NoSuchThread(id))
    }

    pub(crate) fn threads(&self) -> impl Iterator<Item = &Remote> + Clone {
        self.roster.iter().filter(|thread| thread.header().status() == Status::Attached)
    }

    /// Whether the calling OS thread has the stop.
    #[inline]
    pub(crate) fn is_callers_stop(&self) -> bool {
        self.turns.stop_owner().flatten().is_some_and(|owner| owner == OsThread::own())
    }

    /// Whether the calling OS thread has the stop, or any thread's turn.
    #[inline]
    pub(crate) fn is_callers_turn(&self) -> bool {
        self.is_callers_stop() || Activity::Handshake.is_going_on() && self.is_callers_handshake()
    }

    #[cold]
    fn is_callers_handshake(&self) -> bool {
        let own = OsThread::own();
        self.turns.is_sweeping(own)
            || self.roster.iter().any(|thread| thread.header().ledger(self).turn.get() == Some(own))
    }
}

pub(crate) struct Core {
    registry: CachePadded<Mutex<Registry>>,
    pub(crate) stopped: CachePadded<StoppedCount>,
    /// How many threads are parked and asleep.
    pub(crate) parked: CachePadded<AtomicUsize>,
    /// Whether the last stop that had to wait found several of its threads without a core. Only then
    /// do waiters give up theirs before they sleep. It is a hint, so all its uses are relaxed.
    pub(crate) is_crowded: AtomicBool,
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
        let registry = CachePadded::new(Mutex::new(Registry {
            roster: Roster::new(),
            attached: 0,
            unborn: 0,
            turns: Turns::default(),
            stop: StopRecord::new(),
            kept: None,
            holds: Holds::default(),
            calls: Calls::default(),
            collections: Collections::default(),
            totals: PauseTotals::default(),
        }));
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
        deadline: Deadline,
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
            let waker = thread.header().ledger(&*registry).waker.take();
            drop(registry);
            if let Some(waker) = waker {
                // The caller may have a turn to give back, and other threads to wake.
                abort_on_panic(|| waker.wake());
            }
        }
    }
}
