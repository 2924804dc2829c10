//! Java's monitors.
//!
//! An object's lock word is its owner's id, or zero, plus `QUEUED` if threads are waiting to enter.
//! Uncontended, locking and unlocking are one compare-and-swap each, which compiled code inlines.
//! There is no recursion count: each `MonitorEnter` remembers in its frame whether it was nested.
//! The queues are in a table on the side, keyed by address.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use parking_lot::Mutex;
use rustc_hash::FxHashMap;

use super::{Fiber, Mutator};
use crate::runtime::heap::Ref;
use crate::runtime::{Fault, Interrupt, Wait};

/// Set and cleared only under the table's lock.
const QUEUED: u32 = 1;

/// Looks at a held lock before parking. A holder that is running is usually done by then.
const SPINS: u32 = 40;

#[derive(Default)]
pub struct Monitors(Mutex<FxHashMap<u64, Queues>>);

#[derive(Default)]
struct Queues {
    entering: VecDeque<Arc<Fiber>>,
    waiting: VecDeque<Arc<Fiber>>,
}

impl Queues {
    fn is_empty(&self) -> bool {
        self.entering.is_empty() && self.waiting.is_empty()
    }
}

/// How a thread came to hold a monitor. As an `Int`, it is the `nested` operand.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Locked {
    Newly = 0,
    Already = 1,
}

impl Monitors {
    /// Follows the objects through a collection.
    pub(in crate::runtime) fn rekey(&self, mut forward: impl FnMut(u64) -> u64) {
        let mut table = self.0.lock();
        *table = table.drain().map(|(object, queues)| (forward(object), queues)).collect();
    }
}

impl Mutator {
    fn lock_id(&self) -> u32 {
        self.context().lock_id.load(Relaxed)
    }

    fn owns(&self, object: Ref) -> bool {
        object.lock_word().load(Relaxed) & !QUEUED == self.lock_id()
    }

    /// Locks `object` if that takes no waiting. A fiber that has been told to park uses
    /// [`Self::lock`] instead, since it may still be in the queue.
    #[inline]
    pub fn try_lock(&self, object: Ref) -> Option<Locked> {
        let word = object.lock_word();
        match word.load(Relaxed) {
            // Acquire: pairs with `unlock`.
            free @ (0 | QUEUED) => {
                (word.compare_exchange(free, free | self.lock_id(), Acquire, Relaxed))
                    .is_ok()
                    .then_some(Locked::Newly)
            }
            _ => self.owns(object).then_some(Locked::Already),
        }
    }

    /// Locks `object`, or joins its queue and asks to be called again after a park.
    pub fn lock(&self, object: Ref) -> Result<Locked, Interrupt> {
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
        let mut table = self.vm().monitors.0.lock();
        let mark = |word: u32| (word & !QUEUED != 0).then_some(word | QUEUED);
        while object.lock_word().fetch_update(Relaxed, Relaxed, mark).is_err() {
            if let Some(locked) = self.try_lock(object) {
                return Ok(locked);
            }
        }
        fiber.is_queued.store(true, Relaxed);
        table.entry(object.bits()).or_default().entering.push_back(Arc::clone(&fiber));
        Err(Interrupt::Park(Wait::Monitor))
    }

    /// Unlocks `object`, if this thread holds it. Not a safepoint.
    #[inline]
    pub fn unlock(&self, object: Ref) {
        // Release: pairs with `try_lock`.
        if object.lock_word().compare_exchange(self.lock_id(), 0, Release, Relaxed).is_err() {
            self.unlock_and_wake(object);
        }
    }

    #[cold]
    fn unlock_and_wake(&self, object: Ref) {
        if !self.owns(object) {
            return;
        }
        let mut table = self.vm().monitors.0.lock();
        let queues = table.entry(object.bits()).or_default();
        let next = queues.entering.pop_front();
        // Release: pairs with `try_lock`.
        object.lock_word().store(if queues.entering.is_empty() { 0 } else { QUEUED }, Release);
        if queues.is_empty() {
            table.remove(&object.bits());
        }
        next.as_ref().inspect(|next| next.is_queued.store(false, Relaxed));
        drop(table);
        next.inspect(|next| self.vm().unpark(next));
    }

    /// Joins the wait set and unlocks. [`Self::lock`] then waits for the notification too.
    pub(in crate::runtime) fn begin_wait(&self, object: Ref) -> Result<(), Fault> {
        if !self.owns(object) {
            return Err(Fault::NotMonitorOwner);
        }
        let fiber = Arc::clone(&self.fiber());
        fiber.is_queued.store(true, Relaxed);
        self.vm().monitors.0.lock().entry(object.bits()).or_default().waiting.push_back(fiber);
        self.unlock(object);
        Ok(())
    }

    /// Moves one waiter, or all, to the entry queue.
    pub(in crate::runtime) fn notify(&self, object: Ref, all: bool) -> Result<(), Fault> {
        if !self.owns(object) {
            return Err(Fault::NotMonitorOwner);
        }
        let mut table = self.vm().monitors.0.lock();
        if let Some(Queues { entering, waiting }) = table.get_mut(&object.bits())
            && !waiting.is_empty()
        {
            entering.extend(waiting.drain(..if all { waiting.len() } else { 1 }));
            object.lock_word().fetch_or(QUEUED, Relaxed);
        }
        Ok(())
    }

    /// Leaves whatever queue the fiber is in, because a debugger is removing the frame that waits.
    pub fn cancel_waiting(&self) {
        let (own, mut table) = (self.fiber(), self.vm().monitors.0.lock());
        own.is_queued.store(false, Relaxed);
        for queues in table.values_mut() {
            queues.waiting.retain(|fiber| fiber.id != own.id);
            // It may have been woken to take a lock, so every other contender looks again.
            for fiber in queues.entering.drain(..).filter(|fiber| fiber.id != own.id) {
                fiber.is_queued.store(false, Relaxed);
                self.vm().unpark(&fiber);
            }
        }
        table.retain(|_, queues| !queues.is_empty());
    }
}
