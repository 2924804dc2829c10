//! Where in its buffer an owned producer may write.
//!
//! A record is never split, so the producer fills the buffer in *laps*, each from slot 0. It begins
//! one when the delivered room at the start is larger than what is left at the end, and then writes
//! only up to the oldest undelivered record. So at most two laps have such records. The bytes go
//! round in the same way, on their own.
//!
//! No step here makes the room smaller, which is why a reservation stays.

use core::sync::atomic::Ordering::Relaxed;

use super::buffer::Buffer;
use crate::arena::Arena;
use crate::slots::Slots;
use crate::storage::Room;

pub(super) struct Ring<T> {
    buffer: *const Buffer<T>,
    pub(super) slots: Slots<'static, T>,
    pub(super) arena: Arena<'static>,
    /// The position in the lane of the next record.
    pub(super) position: u64,
    /// The positions of slot 0 in this lap and the last, and of the first record in the buffer.
    start: u64,
    last_start: u64,
    first: u64,
    /// Which of the buffer's `laps` is this one.
    lap: bool,
    /// The slots from here on may not be written.
    limit: usize,
    /// The position at which the bytes last began a lap.
    bytes_start: u64,
    /// No undelivered record before this position has bytes.
    no_bytes_before: u64,
}

impl<T> Ring<T> {
    /// # Safety
    /// The caller holds `buffer`, which is empty, and whose latest lap is at `position`. It is not
    /// resized, freed or given up while the ring is in use.
    pub(super) unsafe fn new(buffer: &Buffer<T>, position: u64) -> Self {
        // SAFETY: by the contract.
        let (slots, arena) = unsafe { (buffer.slots().detach(), buffer.arena().detach()) };
        Self {
            buffer,
            slots,
            arena,
            position,
            start: position,
            last_start: position,
            first: position,
            lap: buffer.laps[1].load(Relaxed) == position,
            limit: slots.len(),
            bytes_start: position,
            no_bytes_before: position,
        }
    }

    #[inline]
    pub(super) fn buffer(&self) -> &Buffer<T> {
        // SAFETY: by the contract of `new`.
        unsafe { &*self.buffer }
    }

    /// The slot of the next record.
    #[inline]
    pub(super) fn at(&self) -> usize {
        (self.position - self.start) as usize
    }

    /// The slots that may be written from there.
    #[inline]
    pub(super) fn free(&self) -> usize {
        self.limit - self.at()
    }

    #[inline]
    pub(super) fn fits(&self, need: Room) -> bool {
        need.slots <= self.free() && (need.bytes == 0 || self.arena.fits(need.bytes))
    }

    /// What would be [`free`](Self::free) after taking back the slots before `drained`.
    #[inline]
    pub(super) fn free_after(&self, drained: u64) -> usize {
        let (limit, at_start) = self.gaps(drained);
        if drained == self.position { self.slots.len() } else { at_start.max(limit - self.at()) }
    }

    /// How far this lap can go, and how far a new one could.
    #[inline]
    fn gaps(&self, drained: u64) -> (usize, usize) {
        let oldest = drained.max(self.first);
        match oldest.checked_sub(self.start) {
            Some(delivered) => (self.slots.len(), delivered as usize),
            None => ((oldest - self.last_start) as usize, 0),
        }
    }

    /// Takes back the whole buffer, of which everything has been delivered.
    #[inline]
    pub(super) fn rewind(&mut self) {
        self.begin_lap(self.slots.len());
        self.begin_lap_of_bytes(self.arena.len());
    }

    /// Takes back the slots before `drained`.
    #[inline]
    pub(super) fn reclaim_slots(&mut self, drained: u64) {
        let at_start;
        (self.limit, at_start) = self.gaps(drained);
        if at_start > self.free() {
            self.begin_lap(at_start);
        }
    }

    /// Takes back the slots and the bytes before `drained`.
    #[inline]
    pub(super) fn reclaim(&mut self, drained: u64) {
        self.reclaim_slots(drained);
        if self.arena.len() > 0 {
            self.reclaim_bytes(drained);
        }
    }

    fn reclaim_bytes(&mut self, drained: u64) {
        let len = self.arena.len();
        match self.oldest_bytes(drained) {
            None => self.begin_lap_of_bytes(len),
            Some(offset) if self.no_bytes_before < self.bytes_start => self.arena.set_limit(offset),
            Some(offset) if offset > len - self.arena.taken() => self.begin_lap_of_bytes(offset),
            Some(_) => self.arena.set_limit(len),
        }
    }

    /// The offset of the oldest undelivered bytes. Over all calls, it reads past each record once.
    fn oldest_bytes(&mut self, drained: u64) -> Option<usize> {
        self.no_bytes_before = self.no_bytes_before.max(drained);
        while self.no_bytes_before < self.position {
            let start =
                if self.no_bytes_before < self.start { self.last_start } else { self.start };
            // SAFETY: an undelivered record begins there, in one of the last two laps.
            let header = unsafe { self.slots.header((self.no_bytes_before - start) as usize) };
            let header = header.load(Relaxed);
            if let Some(offset) = header.offset() {
                return Some(offset);
            }
            self.no_bytes_before += header.span() as u64;
        }
        None
    }

    #[inline]
    fn begin_lap(&mut self, limit: usize) {
        (self.last_start, self.start) = (self.start, self.position);
        (self.lap, self.limit) = (!self.lap, limit);
        // The next `publish` carries this to the consumer.
        self.buffer().laps[usize::from(self.lap)].store(self.start, Relaxed);
    }

    #[inline]
    fn begin_lap_of_bytes(&mut self, limit: usize) {
        self.bytes_start = self.position;
        self.arena.cursor().clear();
        self.arena.set_limit(limit);
    }
}
