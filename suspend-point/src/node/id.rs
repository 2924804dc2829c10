//! The plain values that name threads, and what they are doing.

use std::cell::Cell;
use std::fmt;
use std::num::{NonZeroU64, NonZeroUsize};
use std::panic::Location;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};

use crate::sync::const_thread_local;

/// Names a thread within one [`World`](crate::World). Ids count up from 1 and are never reused.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ThreadId(NonZeroU64);

impl ThreadId {
    pub(crate) const FIRST: Self = Self(NonZeroU64::MIN);

    pub(crate) fn next(self) -> Self {
        Self(self.0.saturating_add(1))
    }

    /// The id with this number, as [`get`](Self::get) gave it.
    #[inline]
    pub const fn new(number: NonZeroU64) -> Self {
        Self(number)
    }

    /// The id as a number.
    #[inline]
    pub const fn get(self) -> NonZeroU64 {
        self.0
    }
}

impl fmt::Display for ThreadId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// Whether a stop has to wait for a thread.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Mode {
    /// The thread may touch managed data, and must poll.
    Cooperative,
    /// The thread may not touch managed data, and counts as stopped.
    Preemptive,
}

/// A claim on the next collection to end, from [`World::ticket`](crate::World::ticket).
///
/// A collection is a stop that was [marked](crate::Stopped::mark_collection) as one.
#[derive(Clone, Copy, Debug)]
pub struct Ticket {
    pub(crate) world: usize,
    pub(crate) collections: u64,
}

/// A wait for every thread to pass a safepoint, from
/// [`World::begin_grace_period`](crate::World::begin_grace_period).
#[derive(Clone, Copy, Debug)]
#[must_use = "pass it to `World::has_grace_period_ended`"]
pub struct GracePeriod {
    pub(crate) world: usize,
    pub(crate) number: u64,
}

/// How far a collector has got, for [`Stopped::iter_mut_since`](crate::Stopped::iter_mut_since).
///
/// The default is from before any thread attached. Each serves one world.
#[derive(Clone, Copy, Debug, Default)]
pub struct Bookmark {
    pub(crate) world: Option<usize>,
    pub(crate) census: u64,
}

/// Names an OS thread. An address would not do, since a token can outlive the thread that made it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct OsThread(NonZeroUsize);

const_thread_local! {
    static OWN: Cell<Option<OsThread>> = const { Cell::new(None) };
}

// Relaxed throughout: the first only hands out numbers, and the rest change while there is one thread.
static NUMBERED: AtomicUsize = AtomicUsize::new(0);
static FORKS: AtomicUsize = AtomicUsize::new(0);
static NUMBERED_AT_FORK: AtomicUsize = AtomicUsize::new(0);
static HAS_LOST_THREADS: AtomicBool = AtomicBool::new(false);
static FORKER: AtomicUsize = AtomicUsize::new(0);

impl OsThread {
    #[inline]
    pub(crate) fn own() -> Self {
        #[cold]
        fn next() -> OsThread {
            let id = OsThread(NonZeroUsize::MIN.saturating_add(NUMBERED.fetch_add(1, Relaxed)));
            OWN.with(|own| own.set(Some(id)));
            id
        }
        OWN.with(Cell::get).unwrap_or_else(next)
    }

    /// Whether it stayed behind in the parent of a fork.
    pub(crate) fn is_lost(self) -> bool {
        self.0.get() <= NUMBERED_AT_FORK.load(Relaxed) && self.0.get() != FORKER.load(Relaxed)
    }

    /// How many forks lie between this process and the one that made the first world.
    #[inline]
    pub(crate) fn forks() -> usize {
        FORKS.load(Relaxed)
    }

    /// False only if none of those forks left a thread behind.
    pub(crate) fn may_have_lost_threads() -> bool {
        HAS_LOST_THREADS.load(Relaxed)
    }

    pub(crate) fn watch_for_forks() {
        #[cfg(all(
            unix,
            not(all(loom, feature = "loom")),
            not(miri),
            not(target_os = "emscripten")
        ))]
        {
            static IS_ALONE: AtomicBool = AtomicBool::new(false);
            extern "C" fn before() {
                IS_ALONE.store(crate::sync::is_only_thread(), Relaxed);
            }
            extern "C" fn in_child() {
                FORKER.store(OsThread::own().0.get(), Relaxed);
                NUMBERED_AT_FORK.store(NUMBERED.load(Relaxed), Relaxed);
                FORKS.fetch_add(1, Relaxed);
                HAS_LOST_THREADS.fetch_or(!IS_ALONE.load(Relaxed), Relaxed);
            }
            static IS_WATCHING: AtomicBool = AtomicBool::new(false);
            if !IS_WATCHING.swap(true, Relaxed) {
                // SAFETY: the handlers use only `stat`, atomics, and a thread-local with no destructor.
                unsafe { libc::pthread_atfork(Some(before), None, Some(in_child)) };
            }
        }
    }
}

/// An OS thread or none, for others to compare with their own or to name in a report. It orders nothing.
#[derive(Default)]
pub(crate) struct SharedOsThread(AtomicUsize);

impl SharedOsThread {
    #[inline]
    pub(crate) fn get(&self) -> Option<OsThread> {
        NonZeroUsize::new(self.0.load(Relaxed)).map(OsThread)
    }

    #[inline]
    pub(crate) fn set(&self, thread: Option<OsThread>) {
        self.0.store(thread.map_or(0, |it| it.0.get()), Relaxed);
    }
}

/// A line of the embedder's.
pub(crate) type Site = &'static Location<'static>;
