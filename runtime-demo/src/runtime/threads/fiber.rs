//! A guest thread, platform or virtual.

use std::ops::{Deref, DerefMut};
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use backpatch_lock::Condvar;
use framepop::Tracker;
use parking_lot::{Mutex, MutexGuard};

use super::saved_stack::SavedStack;
use crate::runtime::heap::{LockWord, Object, RootCell, View};
use crate::runtime::{Slot, Stack, Vm};

/// Counts from 1. One whose thread has ended is used again only after half a billion others.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct FiberId(pub u32);

impl FiberId {
    /// That of a tool's own fiber: the greatest that a lock word has room for.
    pub const TOOL: Self = Self(u32::MAX >> LockWord::OWNER_SHIFT);
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FiberKind {
    Main,
    Platform,
    Daemon,
    Virtual,
}

/// Which call is at the bottom of a fiber's stack.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stage {
    /// None yet.
    New,
    /// `main`, or the thread's `run`.
    Body,
    /// The library's report of an uncaught exception, and its notice to joiners.
    Finishing,
    Ended,
}

pub struct Fiber {
    pub id: FiberId,
    pub kind: FiberKind,
    pub stage: Mutex<Stage>,
    /// Its `Thread`, for as long as it is listed.
    pub(super) object: RootCell,
    /// Its frames, while it is unmounted.
    pub(super) saved: Mutex<SavedStack>,
    pub(super) parking: backpatch_lock::Mutex<Parking>,
    /// Wakes the OS thread that is parked with this fiber mounted.
    pub(super) unparked: Condvar,
    /// Whether it is in a monitor's entry queue or wait set. Changed under the monitors' lock.
    pub(super) is_queued: AtomicBool,
    /// Whether the next young collection will visit it. Only a stop clears it, so it is relaxed.
    pub(super) is_recent: AtomicBool,
    /// Locations are lines.
    tracker: Mutex<Tracker<u32>>,
    is_watched: AtomicBool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Parking {
    /// Running, runnable, or parked on its OS thread.
    Idle,
    /// The next park returns at once.
    Permitted,
    /// Parked and unmounted: whoever unparks it schedules it.
    Unmounted,
}

impl Fiber {
    pub(super) fn new(id: FiberId, kind: FiberKind, object: Object) -> Self {
        Self {
            id,
            kind,
            stage: Mutex::new(Stage::New),
            // SAFETY: `for_each_root` shows it while the fiber is listed, and its end clears it.
            object: unsafe { RootCell::new(object) },
            saved: Mutex::default(),
            parking: Parking::Idle.into(),
            unparked: Condvar::new(),
            is_queued: AtomicBool::new(false),
            is_recent: AtomicBool::new(false),
            tracker: Mutex::default(),
            is_watched: AtomicBool::new(false),
        }
    }

    /// Its `Thread`, unless it has ended.
    pub fn thread<'gc>(&self, view: View<'gc>) -> Option<Object<'gc>> {
        self.object.read(view)
    }

    /// Calls `visit` with the cell of its `Thread`, and of each reference in its unmounted frames.
    pub(in crate::runtime) fn for_each_root(&self, mut visit: impl FnMut(&Slot)) {
        visit(&self.object.bits);
        self.saved.lock().references().iter().for_each(visit);
    }

    /// What it writes in a monitor's lock word. It is not zero.
    pub(super) fn lock_id(&self) -> u32 {
        self.id.0 << LockWord::OWNER_SHIFT
    }

    /// Its frames if it is unmounted, and otherwise none. Call this inside a stop.
    pub fn with_saved_stack<R>(&self, vm: &Vm, f: impl FnOnce(Stack) -> R) -> R {
        self.change_saved(vm, |saved| saved.with_frames(vm, f))
    }

    /// The barrier for its unmounted frames. No collection can begin meanwhile.
    pub(super) fn change_saved<R>(&self, vm: &Vm, change: impl FnOnce(&mut SavedStack) -> R) -> R {
        let mut saved = self.saved.lock();
        let result = change(&mut saved);
        let is_young = |cell: &Slot| vm.heap.is_young(cell.load(Relaxed));
        let is_missed = !self.is_recent.load(Relaxed) && saved.references().iter().any(is_young);
        drop(saved);
        if is_missed {
            vm.threads.remember(self.id);
        }
        result
    }

    /// Its watches and its step. Another thread may use them while it is not running.
    pub fn tracker(&self) -> TrackerGuard<'_> {
        TrackerGuard { tracker: self.tracker.lock(), is_watched: &self.is_watched }
    }

    /// False if [`Self::tracker`] has nothing to say, which spares running code the lock.
    #[inline(always)]
    pub fn is_watched(&self) -> bool {
        self.is_watched.load(Relaxed)
    }
}

pub struct TrackerGuard<'a> {
    tracker: MutexGuard<'a, Tracker<u32>>,
    is_watched: &'a AtomicBool,
}

impl Deref for TrackerGuard<'_> {
    type Target = Tracker<u32>;

    fn deref(&self) -> &Tracker<u32> {
        &self.tracker
    }
}

impl DerefMut for TrackerGuard<'_> {
    fn deref_mut(&mut self) -> &mut Tracker<u32> {
        &mut self.tracker
    }
}

impl Drop for TrackerGuard<'_> {
    fn drop(&mut self) {
        self.is_watched.store(!self.is_idle(), Relaxed);
    }
}
