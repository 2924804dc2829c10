//! All the lanes of a queue, as the consumer goes over them.

use core::sync::atomic::Ordering::SeqCst;

use super::buffer::Buffers;
use super::lane::Lane;
use super::pool::Pool;
use crate::outcome::Stats;
use crate::record::Record;
use crate::sync::fence;

/// The part of a queue that serves owned producers.
pub(crate) struct Owned<T> {
    /// A lane is reused when its producer is gone and its records are delivered. Its positions and
    /// counters carry on.
    pub(super) lanes: Pool<Lane<T>>,
    pub(super) buffers: Buffers<T>,
    pub(super) high_water: usize,
}

// SAFETY: an item is written by one thread and then read by one other, never by two at once.
unsafe impl<T: Send> Send for Owned<T> {}
// SAFETY: as above.
unsafe impl<T: Send> Sync for Owned<T> {}

impl<T> Owned<T> {
    pub(crate) fn new(buffer_capacity: usize, memory_limit: usize, high_water: usize) -> Self {
        Self {
            lanes: Pool::new(),
            buffers: Buffers::new(buffer_capacity, memory_limit),
            high_water,
        }
    }

    pub(crate) fn stats(&self) -> Stats {
        let mut stats = Stats::default();
        self.lanes.iter().for_each(|lane| lane.add_stats(&mut stats));
        stats
    }

    pub(crate) fn memory_used(&self) -> usize {
        self.buffers.memory_used()
    }

    /// Chooses the records of the next drain, and says whether every producer has left `epoch`.
    ///
    /// # Safety
    /// The caller is the consumer, and `epoch` is the closed one.
    pub(crate) unsafe fn admit(&self, epoch: u64) -> bool {
        // With the fence in `Lane::enter`. It also reveals the lane of any batch in `epoch`.
        fence(SeqCst);
        // SAFETY: by the contract.
        self.lanes.iter().fold(true, |complete, lane| complete & unsafe { lane.admit(epoch) })
    }

    /// # Safety
    /// As for [`Self::admit`].
    #[inline(always)]
    pub(crate) unsafe fn deliver_metadata<E>(
        &self,
        epoch: u64,
        visit: &mut impl FnMut(Record<'_, T>) -> Result<(), E>,
    ) -> Result<(), E> {
        for lane in self.lanes.iter() {
            // SAFETY: by the contract.
            unsafe { lane.deliver_metadata(epoch, visit) }?;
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
        for lane in self.lanes.iter() {
            // SAFETY: by the contract.
            unsafe {
                lane.deliver_records(epoch, visit)?;
                if lane.retire() {
                    lane.give_back();
                }
            }
        }
        Ok(())
    }
}
