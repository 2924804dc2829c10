//! All the lanes of a queue, as the consumer goes over them.
//!
//! The consumer has a list of the lanes in use, so a flip takes no time for producers that are
//! gone. A new producer puts its lane on a stack of arrivals, which the next flip moves to the list.

use core::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use core::{iter, ptr};

use super::ReserveError;
use super::buffer::{Buffer, Buffers};
use super::lane::Lane;
use super::pool::{Entry, Pool, Shelf};
use crate::outcome::Stats;
use crate::record::Record;
use crate::storage::Room;
use crate::sync::{AtomicPtr, Place, fence};

type Link<T> = AtomicPtr<Entry<Lane<T>>>;

/// The part of a queue that serves owned producers.
pub(crate) struct Owned<T> {
    /// A lane is reused when its producer is gone and its records are delivered. Its positions and
    /// counters carry on.
    lanes: Pool<Lane<T>>,
    unused: Shelf,
    arrivals: Link<T>,
    /// The consumer's alone.
    listed: Link<T>,
    /// The first lane whose metadata the drain in hand has yet to deliver, or null.
    metadata_next: Place<Entry<Lane<T>>>,
    /// The last listed lane whose records it has delivered, or null.
    records_done: Place<Entry<Lane<T>>>,
    pub(super) buffers: Buffers<T>,
    pub(super) high_water: usize,
    /// Not loom's: it orders nothing.
    refused: core::sync::atomic::AtomicU64,
}

// SAFETY: an item is written by one thread and then read by one other, never by two at once.
unsafe impl<T: Send> Send for Owned<T> {}
// SAFETY: as above.
unsafe impl<T: Send> Sync for Owned<T> {}

impl<T> Owned<T> {
    pub(crate) fn new(buffer: Room, memory_limit: usize, high_water: usize) -> Self {
        Self {
            lanes: Pool::new(),
            unused: Shelf::new(),
            arrivals: AtomicPtr::new(ptr::null_mut()),
            listed: AtomicPtr::new(ptr::null_mut()),
            metadata_next: Place::default(),
            records_done: Place::default(),
            buffers: Buffers::new(buffer, memory_limit),
            high_water,
            refused: 0.into(),
        }
    }

    /// Takes a lane and a buffer for a new producer, and returns the position at which it starts.
    pub(super) fn open(&self) -> Result<(&Lane<T>, &Buffer<T>, u64), ReserveError> {
        let buffer = self.buffers.take_usual()?;
        // SAFETY: only this pool's lanes are put on the shelf, and we have just taken the buffer.
        let lane = unsafe {
            let lane =
                self.lanes.take(&self.unused).map_or_else(|| self.lanes.add(Lane::new()), Ok);
            lane.inspect_err(|_| self.buffers.give_back(buffer))?
        };
        let start = lane.append(None, buffer);
        // Release, with `admit`. Later updates continue the release sequence.
        let _ = self.arrivals.fetch_update(Release, Relaxed, |earlier| {
            lane.next.store(earlier, Relaxed);
            Some(ptr::from_ref(lane).cast_mut())
        });
        self.buffers.shed_idle();
        Ok((lane, buffer, start))
    }

    /// Counts a refusal, and hands it back.
    #[cold]
    pub(super) fn refuse(&self, error: ReserveError) -> ReserveError {
        self.refused.fetch_add(1, Relaxed);
        error
    }

    pub(crate) fn stats(&self) -> Stats {
        let mut stats = Stats { refused: self.refused.load(Relaxed), ..Stats::default() };
        self.lanes.iter().for_each(|lane| lane.add_stats(&mut stats));
        stats
    }

    pub(crate) fn memory_used(&self) -> usize {
        self.buffers.memory_used()
    }

    pub(crate) fn trim(&self) {
        while self.buffers.shed() {}
    }

    fn follow(&self, link: &Link<T>) -> Option<&Entry<Lane<T>>> {
        // SAFETY: lanes live as long as their pool.
        unsafe { link.load(Relaxed).as_ref() }
    }

    fn listed(&self) -> impl Iterator<Item = &Entry<Lane<T>>> {
        iter::successors(self.follow(&self.listed), |lane| self.follow(&lane.next))
    }

    fn lane_at(&self, place: &Place<Entry<Lane<T>>>) -> Option<&Entry<Lane<T>>> {
        // SAFETY: lanes live as long as their pool.
        unsafe { place.load(Relaxed).as_ref() }
    }

    fn list(&self, lane: &Entry<Lane<T>>) {
        lane.next.store(self.listed.load(Relaxed), Relaxed);
        self.listed.store(ptr::from_ref(lane).cast_mut(), Relaxed);
    }

    /// Chooses the records of the next drain, and says whether every producer has left `epoch`.
    ///
    /// # Safety
    /// The caller is the consumer, and `epoch` is the closed one.
    pub(crate) unsafe fn admit(&self, epoch: u64) -> bool {
        // With the fence in `Lane::enter`. It also reveals the lane of any batch in `epoch`.
        fence(SeqCst);
        if !self.arrivals.load(Relaxed).is_null() {
            // Acquire, with `open`.
            let mut next = self.arrivals.swap(ptr::null_mut(), Acquire);
            // SAFETY: lanes live as long as their pool.
            while let Some(lane) = unsafe { next.as_ref() } {
                next = lane.next.load(Relaxed);
                self.list(lane);
            }
        }
        self.buffers.note_demand();
        self.metadata_next.store(self.listed.load(Relaxed), Relaxed);
        self.records_done.store(ptr::null_mut(), Relaxed);
        // SAFETY: by the contract.
        self.listed().fold(true, |complete, lane| complete & unsafe { lane.admit(epoch) })
    }

    /// # Safety
    /// As for [`Self::admit`].
    #[inline(always)]
    pub(crate) unsafe fn deliver_metadata<E>(
        &self,
        epoch: u64,
        visit: &mut impl FnMut(Record<'_, T>) -> Result<(), E>,
    ) -> Result<(), E> {
        while let Some(lane) = self.lane_at(&self.metadata_next) {
            // SAFETY: by the contract.
            unsafe { lane.deliver_metadata(epoch, visit) }?;
            self.metadata_next.store(lane.next.load(Relaxed), Relaxed);
        }
        Ok(())
    }

    /// # Safety
    /// As for [`Self::admit`].
    #[inline(always)]
    pub(crate) unsafe fn deliver_records<E>(
        &self,
        epoch: u64,
        visit: &mut impl FnMut(Record<'_, T>) -> Result<(), E>,
    ) -> Result<(), E> {
        let mut link = self.lane_at(&self.records_done).map_or(&self.listed, |lane| &lane.next);
        while let Some(lane) = self.follow(link) {
            // SAFETY: by the contract.
            let is_retired = unsafe {
                lane.deliver_records(&self.buffers, epoch, visit)?;
                lane.retire(&self.buffers)
            };
            if is_retired {
                link.store(lane.next.load(Relaxed), Relaxed);
                self.unused.put(lane);
            } else {
                self.records_done.store(ptr::from_ref(lane).cast_mut(), Relaxed);
                link = &lane.next;
            }
        }
        Ok(())
    }

    /// Empties every lane, and lists them anew: a lost thread may have left a list half changed.
    ///
    /// # Safety
    /// As for [`Queue::reset_after_fork`](crate::Queue::reset_after_fork).
    pub(crate) unsafe fn reset(&self) {
        self.refused.store(0, Relaxed);
        self.unused.clear();
        self.arrivals.store(ptr::null_mut(), Relaxed);
        self.listed.store(ptr::null_mut(), Relaxed);
        for lane in self.lanes.iter() {
            // SAFETY: by the contract.
            if unsafe { lane.reset() } { self.list(lane) } else { self.unused.put(lane) }
        }
    }
}
