//! Java's monitors.
//!
//! An object's lock word has its owner's id, or zero, and `QUEUED` if threads are waiting to enter.
//! Uncontended, locking and unlocking are one compare-and-swap each, which compiled code inlines.
//! There is no recursion count: each `MonitorEnter` remembers in its frame whether it was nested.
//! The queues are in a table on the side, keyed by address. A collection only updates the entries whose
//! objects it may move, and whoever next uses the table indexes those again.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicU32, AtomicU64};

use parking_lot::Mutex;
use rustc_hash::{FxHashMap, FxHashSet};

use super::{Fiber, FiberId, VmThread};
use crate::runtime::heap::{Extent, LockWord, Object, View};
use crate::runtime::{Fault, Interrupt, Wait};

/// Set and cleared only under the table's lock.
const QUEUED: u32 = LockWord::QUEUED;

/// Looks at a held lock before parking. A holder that is running is usually done by then.
const SPINS: u32 = 40;

#[derive(Default)]
pub struct Monitors(Mutex<Table>);

#[derive(Default)]
struct Table {
    entries: Vec<Queues>,
    /// The position of the entry of each of the first `positions.len()` objects.
    positions: FxHashMap<u64, usize>,
    /// This many entries, at the start, have been through a collection. So their objects are old.
    settled: usize,
}

#[derive(Default)]
struct Queues {
    object: AtomicU64,
    entering: VecDeque<Arc<Fiber>>,
    waiting: VecDeque<Arc<Fiber>>,
    last_holder: Option<FiberId>,
}

/// A monitor that threads are queued to enter.
pub struct Contest<'gc> {
    pub object: Object<'gc>,
    pub entering: Vec<Arc<Fiber>>,
    /// The last thread to let it go and wake one of the queue.
    pub last_holder: Option<FiberId>,
}

impl<'gc> View<'gc> {
    pub fn contests(self) -> Vec<Contest<'gc>> {
        let contest = |queues: &Queues| {
            // SAFETY: collections update the cell.
            let object = unsafe { self.nullable(queues.object.load(Relaxed)) }?;
            let entering = queues.entering.iter().cloned().collect();
            Some(Contest { object, entering, last_holder: queues.last_holder })
        };
        let table = self.vm().monitors.0.lock();
        table.entries.iter().filter(|it| !it.entering.is_empty()).filter_map(contest).collect()
    }
}

impl Queues {
    fn is_empty(&self) -> bool {
        self.entering.is_empty() && self.waiting.is_empty()
    }
}

impl Table {
    fn positions(&mut self) -> &mut FxHashMap<u64, usize> {
        let indexed = self.positions.len();
        let rest = self.entries[indexed..].iter().map(|it| it.object.load(Relaxed));
        self.positions.extend(rest.zip(indexed..));
        &mut self.positions
    }

    /// Moves the entry at `from` to `to`, and the one there to `from`, where it is about to be removed.
    fn displace(&mut self, from: usize, to: usize) {
        if from != to {
            self.entries.swap(from, to);
            self.positions.insert(self.entries[to].object.load(Relaxed), to);
        }
    }

    fn remove(&mut self, mut position: usize) {
        self.positions.remove(&self.entries[position].object.load(Relaxed));
        if position < self.settled {
            self.settled -= 1;
            self.displace(self.settled, position);
            position = self.settled;
        }
        self.displace(self.entries.len() - 1, position);
        self.entries.pop();
    }

    /// Lets `change` have the queues of `object`, and keeps them only if they are not empty.
    fn change<R>(&mut self, object: Object, change: impl FnOnce(&mut Queues) -> R) -> R {
        let end = self.entries.len();
        let position = *self.positions().entry(object.bits()).or_insert(end);
        if position == end {
            self.entries.push(Queues { object: object.bits().into(), ..Queues::default() });
        }
        let result = change(&mut self.entries[position]);
        if self.entries[position].is_empty() {
            self.remove(position);
        }
        result
    }
}

fn table_of<'gc>(object: Object<'gc>) -> &'gc Mutex<Table> {
    &object.view().vm().monitors.0
}

#[inline(always)]
fn word_of<'gc>(object: Object<'gc>) -> &'gc AtomicU32 {
    // SAFETY: every change that this module makes keeps the hash bits.
    unsafe { object.lock_word().cell() }
}

/// How a thread came to hold a monitor. As an `Int`, it is the `nested` operand.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Locked {
    Newly = 0,
    Already = 1,
}

impl Monitors {
    /// The thread that holds the monitor of `object`, or did a moment ago.
    pub fn holder(object: Object) -> Option<FiberId> {
        let id = object.lock_word().load() >> LockWord::OWNER_SHIFT;
        (id != 0).then_some(FiberId(id))
    }

    /// The threads that are queued to enter a monitor.
    pub fn entering(&self) -> Vec<FiberId> {
        self.0.lock().entries.iter().flat_map(|it| &it.entering).map(|fiber| fiber.id).collect()
    }

    /// The threads that are in `wait`, and have not been notified.
    pub fn unnotified(&self) -> FxHashSet<FiberId> {
        self.0.lock().entries.iter().flat_map(|it| &it.waiting).map(|fiber| fiber.id).collect()
    }

    /// Calls `visit` with the cell of each object that has a queue and that a collection may move.
    /// Returns how many there were.
    pub(in crate::runtime) fn for_each_root(
        &self,
        extent: Extent,
        visit: impl FnMut(&AtomicU64),
    ) -> usize {
        let Table { entries, positions, settled } = &mut *self.0.lock();
        let first = if extent == Extent::Young { *settled } else { 0 };
        let cells = entries[first..].iter().map(|queues| &queues.object);
        if first == 0 {
            positions.clear();
        }
        for cell in cells.clone().take(positions.len().saturating_sub(first)) {
            positions.remove(&cell.load(Relaxed));
        }
        cells.for_each(visit);
        *settled = entries.len();
        entries.len() - first
    }
}

impl VmThread {
    fn lock_id(&self) -> u32 {
        self.context().lock_id.load()
    }

    fn owns(&self, object: Object) -> bool {
        object.lock_word().load() & LockWord::OWNER == self.lock_id()
    }

    /// Locks `object` if that takes no waiting. A fiber that has been told to park uses
    /// [`Self::lock`] instead, since it may still be in the queue.
    #[inline]
    pub fn try_lock(&self, object: Object) -> Option<Locked> {
        let word = word_of(object);
        match word.load(Relaxed) {
            // Acquire: pairs with `unlock`.
            free if free & LockWord::OWNER == 0 => {
                (word.compare_exchange(free, free | self.lock_id(), Acquire, Relaxed))
                    .is_ok()
                    .then_some(Locked::Newly)
            }
            _ => self.owns(object).then_some(Locked::Already),
        }
    }

    /// Locks `object`, or joins its queue and asks to be called again after a park.
    pub fn lock(&self, object: Object) -> Result<Locked, Interrupt> {
        let fiber = self.fiber();
        if fiber.is_queued.load(Relaxed) {
            // Woken for nothing. Whoever takes the fiber out of the queue unparks it again.
            return Err(Interrupt::Park(Wait::Monitor));
        }
        for _ in 0..SPINS {
            match self.try_lock(object) {
                Some(locked) => return Ok(locked),
                None => std::hint::spin_loop(),
            }
        }
        let mut table = table_of(object).lock();
        let mark = |word: u32| (word & LockWord::OWNER != 0).then_some(word | QUEUED);
        while word_of(object).fetch_update(Relaxed, Relaxed, mark).is_err() {
            if let Some(locked) = self.try_lock(object) {
                return Ok(locked);
            }
        }
        fiber.is_queued.store(true, Relaxed);
        table.change(object, |queues| queues.entering.push_back(Arc::clone(&fiber)));
        Err(Interrupt::Park(Wait::Monitor))
    }

    /// Unlocks `object`, if this thread holds it. Not a safepoint.
    #[inline]
    pub fn unlock(&self, object: Object) {
        // Release: pairs with `try_lock`.
        if word_of(object).compare_exchange(self.lock_id(), 0, Release, Relaxed).is_err() {
            self.unlock_and_wake(object);
        }
    }

    #[cold]
    fn unlock_and_wake(&self, object: Object) {
        let word = word_of(object);
        let release = |word: u32| (word & QUEUED == 0).then_some(word & LockWord::HASH_BITS);
        // Release: this and the next pair with `try_lock`.
        if !self.owns(object) || word.fetch_update(Release, Relaxed, release).is_ok() {
            return;
        }
        let mut table = table_of(object).lock();
        let next = table.change(object, |Queues { entering, last_holder, .. }| {
            *last_holder = Some(FiberId(self.lock_id() >> LockWord::OWNER_SHIFT));
            let queued = if entering.len() > 1 { QUEUED } else { 0 };
            word.fetch_and(LockWord::HASH_BITS | queued, Release);
            entering.pop_front()
        });
        next.as_ref().inspect(|next| next.is_queued.store(false, Relaxed));
        drop(table);
        next.inspect(|next| self.vm().unpark(next));
    }

    /// Joins the wait set and unlocks. [`Self::lock`] then waits for the notification too.
    pub(in crate::runtime) fn begin_wait(&self, object: Object) -> Result<(), Fault> {
        if !self.owns(object) {
            return Err(Fault::NotMonitorOwner);
        }
        // Once the monitor is given up, the wait must not fail.
        self.prepare_to_unmount()?;
        let fiber = Arc::clone(&self.fiber());
        fiber.is_queued.store(true, Relaxed);
        table_of(object).lock().change(object, |queues| queues.waiting.push_back(fiber));
        self.unlock(object);
        Ok(())
    }

    /// Moves one waiter, or all, to the entry queue.
    pub(in crate::runtime) fn notify(&self, object: Object, all: bool) -> Result<(), Fault> {
        if !self.owns(object) {
            return Err(Fault::NotMonitorOwner);
        }
        table_of(object).lock().change(object, |Queues { entering, waiting, .. }| {
            if !waiting.is_empty() {
                entering.extend(waiting.drain(..if all { waiting.len() } else { 1 }));
                word_of(object).fetch_or(QUEUED, Relaxed);
            }
        });
        Ok(())
    }

    /// Leaves whatever queue the fiber is in, because the instruction that waits is being given up.
    pub fn cancel_waiting(&self) {
        let (own, mut table) = (self.fiber(), self.vm().monitors.0.lock());
        own.is_queued.store(false, Relaxed);
        for queues in &mut table.entries {
            queues.waiting.retain(|fiber| fiber.id != own.id);
            // It may have been woken to take a lock, so every other contender looks again.
            for fiber in queues.entering.drain(..).filter(|fiber| fiber.id != own.id) {
                fiber.is_queued.store(false, Relaxed);
                self.vm().unpark(&fiber);
            }
        }
        table.entries.retain(|queues| !queues.is_empty());
        table.positions.clear();
        table.settled = 0;
    }
}
