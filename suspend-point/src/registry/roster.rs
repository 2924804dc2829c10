//! The list of a world's threads, in order of id.
//!
//! A request that visits every thread does so without the registry's lock, on a [`Snapshot`]. While
//! any snapshot is *pinned*, nothing that it can see is moved or freed: newcomers go on the end, an
//! outgrown buffer is kept, and a thread that leaves only changes its status.

use std::num::NonZeroU64;
use std::ptr::NonNull;
use std::{mem, slice};

use super::Registry;
use super::active::Active;
use crate::node::{Chain, Remote, Status, ThreadId, UnderLock};

/// The id is repeated here so that a search touches no node.
#[derive(Debug)]
struct Slot {
    id: ThreadId,
    thread: Option<Remote>,
}

fn search(slots: &[Slot], id: ThreadId) -> Result<usize, usize> {
    // Until the ids have gaps, a slot's place follows from its id.
    let lowest = slots.first().map_or(0, |slot| slot.id.get().get());
    let guess = usize::try_from(id.get().get().wrapping_sub(lowest)).ok();
    let guess = guess.filter(|&at| slots.get(at).is_some_and(|slot| slot.id == id));
    guess.map_or_else(|| slots.binary_search_by_key(&id, |slot| slot.id), Ok)
}

fn position(slots: &[Slot], id: ThreadId) -> Option<usize> {
    search(slots, id).ok()
}

pub(super) struct Roster {
    slots: Vec<Slot>,
    /// Each thread that has a slot is in this too.
    pub(super) active: Active,
    next_id: NonZeroU64,
    vacant: usize,
    pins: usize,
    /// Emptied buffers that a snapshot may still point into.
    outgrown: Vec<Vec<Slot>>,
    /// Threads whose slots are to be vacated once nothing is pinned.
    departed: Chain,
    /// Threads whose slots have been. Their references are given up without the lock, since the last drops
    /// the embedder's shared data.
    spent: Chain,
}

impl UnderLock for Roster {}

impl Roster {
    pub(crate) fn new() -> Self {
        Self {
            slots: Vec::new(),
            active: Active::default(),
            next_id: NonZeroU64::MIN,
            vacant: 0,
            pins: 0,
            outgrown: Vec::new(),
            departed: Chain::new(|ledger| &ledger.next_departed),
            spent: Chain::new(|ledger| &ledger.next_departed),
        }
    }

    /// The id that the next thread will have.
    pub(crate) fn next_id(&self) -> ThreadId {
        ThreadId::new(self.next_id)
    }

    /// Adds the thread that has [`Self::next_id`].
    pub(crate) fn push(&mut self, thread: Remote) {
        if self.pins > 0 && self.slots.len() == self.slots.capacity() {
            let mut larger = Vec::with_capacity(2 * self.slots.len() + 1);
            larger.append(&mut self.slots);
            self.outgrown.push(mem::replace(&mut self.slots, larger));
        }
        self.next_id = self.next_id.saturating_add(1);
        self.active.add(&thread, self.slots.len() - self.vacant + 1, self.pins > 0);
        self.slots.push(Slot { id: thread.id(), thread: Some(thread) });
    }

    /// Takes out a thread, which is then gone.
    pub(crate) fn remove(&mut self, thread: &Remote) {
        thread.header().set_status(Status::Gone, self);
        match self.pins {
            0 => self.vacate(thread.id()),
            _ => self.departed.push(thread.clone()),
        }
    }

    fn vacate(&mut self, id: ThreadId) {
        let at = position(&self.slots, id).expect("a thread leaves once");
        let thread = self.slots[at].thread.take().expect("a thread leaves once");
        self.active.remove(&thread);
        self.spent.push(thread);
        self.vacant += 1;
        if 2 * self.vacant > self.slots.len() {
            self.slots.retain(|slot| slot.thread.is_some());
            self.vacant = 0;
        }
    }

    /// A thread of any status.
    #[inline]
    pub(crate) fn get(&self, id: ThreadId) -> Option<&Remote> {
        self.slots[position(&self.slots, id)?].thread.as_ref()
    }

    /// The threads of any status whose ids are at least `first`.
    pub(crate) fn iter_from(&self, first: ThreadId) -> impl Iterator<Item = &Remote> + Clone {
        let (Ok(start) | Err(start)) = search(&self.slots, first);
        self.slots[start..].iter().filter_map(|slot| slot.thread.as_ref())
    }

    /// Every thread, of any status.
    pub(crate) fn iter(&self) -> impl Iterator<Item = &Remote> + Clone {
        self.slots.iter().filter_map(|slot| slot.thread.as_ref())
    }

    #[inline]
    pub(crate) fn pin(&mut self) -> Snapshot {
        self.pins += 1;
        Snapshot(NonNull::from(self.slots.as_slice()))
    }

    /// Brings a snapshot up to date, under the same pin.
    #[inline]
    pub(crate) fn refresh(&self, snapshot: &mut Snapshot) {
        snapshot.0 = NonNull::from(self.slots.as_slice());
    }

    /// # Safety
    ///
    /// This ends one pin, whose snapshots are not used again.
    #[inline]
    pub(crate) unsafe fn unpin(&mut self) {
        self.pins -= 1;
        if self.pins == 0 {
            self.outgrown.clear();
            self.active.free_outgrown();
            self.departed.drain().for_each(|thread| self.vacate(thread.id()));
        }
    }

    /// Forgets the pins of the threads that a fork has lost. The forker's stop has one.
    #[cfg(unix)]
    pub(crate) fn keep_one_pin(&mut self) {
        self.pins = 1;
    }
}

impl Registry {
    /// The references of threads that are gone, if there are any and they `may_go`.
    #[inline]
    pub(crate) fn take_spent(&mut self, may_go: impl FnOnce() -> bool) -> Option<Chain> {
        (!self.roster.spent.is_empty() && may_go()).then(|| self.roster.spent.drain())
    }

    #[inline]
    pub(crate) fn pin(&mut self) -> Snapshot {
        self.roster.pin()
    }

    /// # Safety
    ///
    /// As [`Roster::unpin`].
    #[inline]
    pub(crate) unsafe fn unpin(&mut self) {
        // SAFETY: the caller's promise.
        unsafe { self.roster.unpin() }
    }
}

/// The roster as it was when it was pinned, with threads of any status.
#[derive(Clone, Copy)]
pub(crate) struct Snapshot(NonNull<[Slot]>);

// SAFETY: it stands for a shared slice of ids and `Remote`s.
unsafe impl Send for Snapshot {}
// SAFETY: as for `Send`.
unsafe impl Sync for Snapshot {}

impl Snapshot {
    #[inline]
    fn slots(&self) -> &[Slot] {
        // SAFETY: whoever unpins promises that this is no longer used.
        unsafe { self.0.as_ref() }
    }

    #[inline]
    pub(crate) fn iter(&self) -> impl DoubleEndedIterator<Item = &Remote> + Clone {
        self.slots().iter().filter_map(|slot| slot.thread.as_ref())
    }

    pub(crate) fn get(&self, id: ThreadId) -> Option<&Remote> {
        self.slots()[position(self.slots(), id)?].thread.as_ref()
    }

    /// The first `count` that have states.
    #[inline]
    pub(crate) fn members(&self, count: usize) -> Members<'_> {
        Members { slots: self.slots().iter(), left: count }
    }
}

/// The threads in a stop's set. It is public only to be part of a public iterator's type.
#[derive(Debug)]
pub struct Members<'a> {
    slots: slice::Iter<'a, Slot>,
    left: usize,
}

impl<'a> Iterator for Members<'a> {
    type Item = &'a Remote;

    #[inline]
    fn next(&mut self) -> Option<&'a Remote> {
        self.left = self.left.checked_sub(1)?;
        let member = |slot: &'a Slot| slot.thread.as_ref().filter(|it| it.header().has_state());
        Some(self.slots.find_map(member).expect("a stop's set is fixed"))
    }

    #[inline]
    fn size_hint(&self) -> (usize, Option<usize>) {
        (self.left, Some(self.left))
    }
}

impl ExactSizeIterator for Members<'_> {}
