//! The producer with a buffer of its own.

use alloc::sync::Arc;
use core::fmt;
use core::ptr;
use core::sync::atomic::Ordering::Relaxed;

use crossbeam_utils::CachePadded;

use super::buffer::ReserveError;
use super::lane::Lane;
use super::registry::Owned;
use super::ring::Ring;
use crate::batch::{Batch, Draft};
use crate::outcome::{OnUnwind, PushError, Pushed};
use crate::record::Writer;
use crate::slots::{BYTES_SPAN, Header, Kind, span};
use crate::storage::Room;
use crate::tag::Epochs;

/// A producer with a buffer of its own, from [`Queue::producer`](crate::Queue::producer).
///
/// It goes round the buffer, with no read-modify-write, and room comes back as records are
/// delivered. Call [`reserve`](Self::reserve) where allocating is safe, and the pushes
/// that follow cannot fail:
///
/// ```
/// # let queue = epoch_queue::Queue::new(16);
/// # let stack = [0x4010_usize; 40];
/// let mut producer = queue.producer()?;
/// producer.reserve(128)?;
/// // Freeze the target here. It may hold the allocator's lock.
/// producer.push_with(128, |sample| {
///     for frame in stack {
///         sample.push(frame);
///     }
/// })?;
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
///
/// Dropping a producer loses none of its records. It may free memory, if the queue is gone.
pub struct Producer<T> {
    /// Made anew whenever the buffer is replaced or resized.
    ring: Ring<T>,
    high_water: usize,
    /// The epoch of the last batch that had records.
    batch_epoch: Option<u64>,
    /// It and the ring's buffer live in `owned`, and are this producer's until it is dropped.
    lane: *const Lane<T>,
    owned: Arc<Owned<T>>,
    epochs: Arc<CachePadded<Epochs>>,
}

// SAFETY: the pointers lead into `owned`, which is `Send` and `Sync`, and belong to no thread.
unsafe impl<T: Send> Send for Producer<T> {}
// SAFETY: a shared reference to the producer reaches no item.
unsafe impl<T: Send> Sync for Producer<T> {}

impl<T> Producer<T> {
    #[inline]
    fn lane(&self) -> &Lane<T> {
        // SAFETY: the lane lives as long as `owned`.
        unsafe { &*self.lane }
    }
}

impl<T: Copy> Producer<T> {
    pub(crate) fn new(
        owned: Arc<Owned<T>>,
        epochs: Arc<CachePadded<Epochs>>,
    ) -> Result<Self, ReserveError> {
        let (lane, buffer, start) = owned.open().map_err(|error| owned.refuse(error))?;
        Ok(Self {
            // SAFETY: the buffer is new to the lane, and `renew` replaces the ring along with it.
            ring: unsafe { Ring::new(buffer, start) },
            high_water: owned.high_water,
            batch_epoch: None,
            lane: ptr::from_ref(lane),
            owned,
            epochs,
        })
    }

    /// The most free slots in a row. Pushes that need no more than this in all will be accepted.
    ///
    /// A record needs one slot for each item, and at least one. Wait-free.
    #[inline]
    pub fn remaining(&self) -> usize {
        self.ring.free_after(self.lane().drained())
    }

    /// Makes [`remaining`](Self::remaining) at least `slots`. No flip takes that room away.
    ///
    /// If the buffer has too little left, this renews it, from the free list if it can. Only a
    /// reservation **may allocate or free**, so make it before a freeze, and not in a signal handler.
    ///
    /// # Errors
    /// [`ReserveError::MemoryLimit`] or [`ReserveError::TooLarge`], and the producer keeps the room
    /// that it had, or [`ReserveError::OutOfMemory`], and it may have none. No record is lost.
    #[inline]
    pub fn reserve(&mut self, slots: usize) -> Result<(), ReserveError> {
        self.reserve_with_bytes(slots, 0)
    }

    /// As [`reserve`](Self::reserve), and also makes room for so many bytes in all, for
    /// [`push_bytes`](Self::push_bytes). It replaces any earlier reservation.
    ///
    /// # Errors
    /// As `reserve`.
    #[inline]
    pub fn reserve_with_bytes(&mut self, slots: usize, bytes: usize) -> Result<(), ReserveError> {
        self.owned.buffers.shed_idle();
        let need = Room { slots, bytes };
        if self.ring.fits(need) {
            return Ok(());
        }
        self.renew(need).map_err(|error| self.owned.refuse(error))
    }

    #[cold]
    fn renew(&mut self, need: Room) -> Result<(), ReserveError> {
        let backlog = self.reclaim();
        if self.ring.fits(need) {
            return Ok(());
        }
        let (buffers, current) = (&self.owned.buffers, self.ring.buffer());
        let ideal = buffers.ideal_for(need);
        let next = match buffers.take_free(need) {
            None if backlog > 0 => Some(buffers.allocate(need, ideal)?),
            free => free,
        };
        let result = match next {
            Some(next) => {
                self.lane().append(Some(current), next);
                Ok(())
            }
            // SAFETY: we hold the buffer, and the consumer has nothing to read in it.
            None => unsafe { buffers.grow(current, need, ideal) },
        };
        // SAFETY: the buffer is new to the lane, or rewound. It changes only above.
        self.ring = unsafe { Ring::new(next.unwrap_or(current), self.ring.position) };
        result
    }

    /// Pushes a copy of `record`. Wait-free, and safe in a signal handler or beside a frozen thread.
    ///
    /// # Errors
    /// [`PushError::Full`] if it needs more than [`remaining`](Self::remaining).
    #[inline]
    pub fn push(&mut self, record: &[T]) -> Result<Pushed, PushError> {
        self.push_with(record.len(), |writer| _ = writer.extend_from_slice(record))
    }

    /// Pushes a record of up to `max` items, which `fill` writes in place. Wait-free, and safe in a
    /// signal handler or beside a frozen thread, if `fill` is.
    ///
    /// Room that `fill` leaves unused stays free. If it panics, the record is abandoned.
    ///
    /// # Errors
    /// [`PushError::Full`], without calling `fill`, if `max` items do not fit.
    #[inline]
    pub fn push_with(
        &mut self,
        max: usize,
        fill: impl FnOnce(&mut Writer<'_, T>),
    ) -> Result<Pushed, PushError> {
        let (lane, position) = (self.lane, self.ring.position);
        let backlog = self.rewind_if_drained();
        // SAFETY: the lane lives as long as `owned`.
        let lane = unsafe { &*lane };
        if span(max) > self.ring.free() {
            unlikely();
            self.ring.reclaim_slots(position - backlog);
            if span(max) > self.ring.free() {
                return Err(lane.failures().count(PushError::Full));
            }
        }
        let (slots, at) = (self.ring.slots, self.ring.at());
        let guard = OnUnwind(|| _ = lane.failures().count(PushError::Abandoned));
        // SAFETY: `span(max)` slots are left, and the consumer reads none that is unpublished.
        let len = unsafe {
            let len = slots.fill(at, max, fill);
            slots.header(at).store(Header::new(Kind::Record, len), Relaxed);
            len
        };
        guard.disarm();
        self.ring.position = position + span(len) as u64;
        lane.publish(position, span(len));
        Ok(Pushed::new(backlog, span(len), self.high_water))
    }

    /// Pushes a record of `header` and up to `max` bytes, which `fill` writes in place. Wait-free,
    /// and safe in a signal handler or beside a frozen thread, if `fill` is.
    ///
    /// The record takes two slots, however long it is. Bytes that `fill` leaves unused stay free.
    /// If it panics, the record is abandoned.
    ///
    /// # Errors
    /// [`PushError::Full`], without calling `fill`, if the slots or `max` bytes do not fit.
    /// [`reserve_with_bytes`](Self::reserve_with_bytes) rules that out.
    #[inline]
    pub fn push_bytes(
        &mut self,
        header: T,
        max: usize,
        fill: impl FnOnce(&mut Writer<'_, u8>),
    ) -> Result<Pushed, PushError> {
        let backlog = self.rewind_if_drained();
        if !self.ring.fits(Room { slots: BYTES_SPAN, bytes: max }) {
            unlikely();
            self.ring.reclaim(self.ring.position - backlog);
        }
        let Ring { slots, arena, position, .. } = self.ring;
        let (lane, at) = (self.lane(), self.ring.at());
        if BYTES_SPAN > self.ring.free() {
            return Err(lane.failures().count(PushError::Full));
        }
        let guard = OnUnwind(|| _ = lane.failures().count(PushError::Abandoned));
        // SAFETY: the slots are left and unpublished, and the arena is this producer's.
        let first = unsafe { slots.fill_with_bytes(at, arena, header, max, fill) };
        guard.disarm();
        let first = first.ok_or_else(|| lane.failures().count(PushError::Full))?;
        // SAFETY: as above.
        unsafe { slots.header(at) }.store(first, Relaxed);
        lane.publish(position, BYTES_SPAN);
        self.ring.position += BYTES_SPAN as u64;
        Ok(Pushed::new(backlog, BYTES_SPAN, self.high_water).with_bytes(arena))
    }

    /// Pushes the records that `build` adds, into one epoch, all or none. Wait-free, and safe in a
    /// signal handler or beside a frozen thread, if `build` is. Costs one fence.
    ///
    /// The batch can use all that [remains](Self::remaining). Its epoch is incomplete while `build`
    /// runs. If `build` panics, the batch is abandoned.
    ///
    /// # Errors
    /// [`PushError::Full`] if a record did not fit. [`PushError::Abandoned`] if `build` gave up.
    #[inline]
    pub fn batch<'tag>(
        &mut self,
        build: impl FnOnce(&mut Batch<'_, 'tag, T>),
    ) -> Result<Pushed, PushError> {
        self.reclaim();
        let (lane, ring, epochs) = (self.lane(), &self.ring, &self.epochs);
        let epoch = lane.enter(&epochs.open);
        let bytes = ring.arena.taken();
        let give_up = |error| {
            ring.arena.truncate(bytes);
            lane.leave();
            lane.failures().count(error)
        };
        let guard = OnUnwind(|| _ = give_up(PushError::Abandoned));
        // SAFETY: the free room is unpublished, and stays ours throughout this call.
        let draft = unsafe {
            let room = ring.slots.range(ring.at(), ring.free());
            Draft::write(room, ring.arena, epochs, epoch, build)
        };
        guard.disarm();
        let draft = draft.map_err(give_up)?;

        let (position, used) = (ring.position, draft.used());
        let pushed = draft.outcome(Pushed::new(position - lane.drained(), used, self.high_water));
        let is_first = used > 0 && self.batch_epoch != Some(epoch);
        if is_first {
            lane.set_boundary(epoch, position);
        }
        if draft.has_metadata() {
            lane.set_metadata_end(position + used as u64);
        }
        lane.publish(position, used);
        lane.leave();
        if draft.has_metadata() {
            // SAFETY: `'tag` outlives this call, and only this producer writes its buffer.
            unsafe { draft.set_tags() };
        }
        if is_first {
            self.batch_epoch = Some(epoch);
        }
        self.ring.position += used as u64;
        Ok(pushed)
    }

    /// Takes back the whole buffer if the consumer has caught up. Returns the *backlog*: the slots
    /// that are published and not yet delivered, in this buffer and earlier ones.
    #[inline]
    fn rewind_if_drained(&mut self) -> u64 {
        let backlog = self.ring.position - self.lane().drained();
        if backlog == 0 {
            unlikely();
            self.ring.rewind();
        }
        backlog
    }

    /// Takes back all the room that has been delivered. Returns the backlog.
    #[inline]
    fn reclaim(&mut self) -> u64 {
        let backlog = self.rewind_if_drained();
        self.ring.reclaim(self.ring.position - backlog);
        backlog
    }
}

/// Moves the branch that calls it out of the fast path.
#[cold]
#[inline]
fn unlikely() {}

impl<T> Drop for Producer<T> {
    fn drop(&mut self) {
        self.lane().close();
    }
}

impl<T> fmt::Debug for Producer<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Producer").field("capacity", &self.ring.slots.len()).finish_non_exhaustive()
    }
}
