//! What one owned producer and the consumer share.
//!
//! A lane is a log. Its *positions* count slots and never wrap, and a chain of buffers holds the
//! undelivered ones. The producer advances `published`, and the consumer advances `drained`. A
//! plain push needs nothing more: it belongs to whichever drain admits it.
//!
//! A batch belongs to the epoch in which it began. The producer announces the batch, fences, and
//! reads the epoch; the consumer changes the epoch, fences, and looks for announcements. So either
//! the batch is in the new epoch, or the consumer knows that the old one is incomplete. The first
//! batch of each epoch leaves a *boundary*, at which drains of the epoch before stop.

use core::ptr;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};

use crossbeam_utils::CachePadded;

use super::buffer::{Buffer, Buffers};
use super::pool::Entry;
use crate::outcome::{Failures, Stats};
use crate::record::Record;
use crate::slots::{Kind, Slots};
use crate::sync::{AtomicBool, AtomicPtr, AtomicU64, Place, Plain, fence};

/// The value of `batch` between batches.
const IDLE: u64 = 0;

pub(super) struct Lane<T> {
    producer: CachePadded<ProducerSide>,
    /// Every position before this has been delivered. Written by the consumer.
    drained: AtomicU64,
    /// The oldest buffer of the chain, or null if the lane is unused. A new producer sets it, and
    /// from then on only the consumer writes it.
    oldest: AtomicPtr<Buffer<T>>,
    /// The producer has been dropped.
    closed: AtomicBool,
    /// Where the drain in hand ends. The consumer's alone.
    admitted: Plain,
    /// Metadata before this position has been delivered. The consumer's alone.
    metadata_drained: Plain,
    /// The buffer in which the drain in hand looks for more metadata, or null.
    metadata_buffer: Place<Buffer<T>>,
    /// The next in the registry's list. A new producer sets it, and then only the consumer does.
    pub(super) next: AtomicPtr<Entry<Self>>,
}

/// The fields that only the producer writes.
struct ProducerSide {
    /// Every position before this is committed.
    published: AtomicU64,
    /// How far `published` is ahead of the number of accepted pushes. Counting this way leaves a
    /// one-slot push nothing to count. It is signed, since an empty batch takes no slot.
    surplus: AtomicU64,
    /// [`IDLE`], or one more than an epoch no later than that of the batch under way.
    batch: AtomicU64,
    /// For each parity, one past the first position of the first batch of the latest such epoch.
    boundaries: [AtomicU64; 2],
    /// No metadata lies at or after this position.
    metadata_end: AtomicU64,
    failures: Failures,
}

/// The producer's side.
impl<T> Lane<T> {
    pub(super) fn new() -> Self {
        Self {
            producer: CachePadded::new(ProducerSide {
                published: AtomicU64::new(0),
                surplus: AtomicU64::new(0),
                batch: AtomicU64::new(IDLE),
                boundaries: [AtomicU64::new(0), AtomicU64::new(0)],
                metadata_end: AtomicU64::new(0),
                failures: Failures::new(),
            }),
            drained: AtomicU64::new(0),
            oldest: AtomicPtr::new(ptr::null_mut()),
            closed: AtomicBool::new(false),
            admitted: Plain::new(),
            metadata_drained: Plain::new(),
            metadata_buffer: Place::default(),
            next: AtomicPtr::new(ptr::null_mut()),
        }
    }

    /// Starts a new producer's chain with `buffer`, or continues the chain from `last`. Returns the
    /// position at which `buffer` starts.
    pub(super) fn append(&self, last: Option<&Buffer<T>>, buffer: &Buffer<T>) -> u64 {
        let position = self.producer.published.load(Relaxed);
        buffer.first.store(position, Relaxed);
        buffer.laps.iter().for_each(|start| start.store(position, Relaxed));
        buffer.next.store(ptr::null_mut(), Relaxed);
        let link = last.map_or(&self.oldest, |last| &last.next);
        // Release, with `follow`: publishes the buffer, and gives up the last one.
        link.store(ptr::from_ref(buffer).cast_mut(), Release);
        position
    }

    #[inline]
    pub(super) fn failures(&self) -> &Failures {
        &self.producer.failures
    }

    #[inline]
    pub(super) fn drained(&self) -> u64 {
        // Acquire, with `Progress::drop`: the slots before this position may be written again.
        self.drained.load(Acquire)
    }

    /// Commits one push, which filled `slots` from `position`.
    #[inline]
    pub(super) fn publish(&self, position: u64, slots: usize) {
        let ProducerSide { published, surplus, .. } = &*self.producer;
        if slots != 1 {
            surplus
                .store(surplus.load(Relaxed).wrapping_add(slots as u64).wrapping_sub(1), Relaxed);
        }
        // Release, with `committed` and `add_stats`.
        published.store(position + slots as u64, Release);
    }

    /// Adds this lane's counts. A push under way can make `accepted` too low, never too high.
    pub(super) fn add_stats(&self, stats: &mut Stats) {
        // Acquire, with `publish`: the surplus covers every push before this position.
        let published = self.producer.published.load(Acquire);
        let surplus = self.producer.surplus.load(Relaxed) as i64;
        stats.accepted += published.saturating_add_signed(-surplus);
        self.producer.failures.add_to(stats);
    }

    /// Begins a batch, and returns its epoch, which is incomplete until [`Self::leave`].
    #[inline]
    pub(super) fn enter(&self, open: &AtomicU64) -> u64 {
        let earliest = open.load(Relaxed);
        self.announce(earliest + 1);
        // With the fence in `Owned::admit`.
        fence(SeqCst);
        // Acquire, with `Parts::admit`.
        let epoch = open.load(Acquire);
        if epoch != earliest {
            self.announce(epoch + 1);
        }
        epoch
    }

    #[inline]
    pub(super) fn leave(&self) {
        self.announce(IDLE);
    }

    #[inline]
    fn announce(&self, batch: u64) {
        // Release, with `admit`: any value tells the consumer that earlier batches are published.
        self.producer.batch.store(batch, Release);
    }

    /// Notes, before publishing it, that the first batch of `epoch` starts at `position`.
    #[inline]
    pub(super) fn set_boundary(&self, epoch: u64, position: u64) {
        self.producer.boundaries[(epoch & 1) as usize].store(position + 1, Relaxed);
    }

    /// Notes, before publishing it, that a batch with metadata ends at `position`.
    #[inline]
    pub(super) fn set_metadata_end(&self, position: u64) {
        self.producer.metadata_end.store(position, Relaxed);
    }

    pub(super) fn close(&self) {
        // Release, with `retire`: publishes the last records, and gives up the buffer.
        self.closed.store(true, Release);
    }
}

/// The consumer's side. The safety contract of each step is that the caller is the consumer, and
/// `epoch` is the closed one.
impl<T> Lane<T> {
    /// The end of the committed records that a drain of `epoch` may have.
    fn committed(&self, epoch: u64) -> u64 {
        // Acquire, with `publish`.
        let published = self.producer.published.load(Acquire);
        let boundary = self.producer.boundaries[((epoch + 1) & 1) as usize].load(Relaxed);
        // A boundary that has been drained is left from the epoch before the closed one.
        if boundary > self.drained.load(Relaxed) { published.min(boundary - 1) } else { published }
    }

    /// Chooses the records of the next drain, and says whether the producer has left `epoch`.
    pub(super) unsafe fn admit(&self, epoch: u64) -> bool {
        // Acquire, with `announce`.
        let batch = self.producer.batch.load(Acquire);
        self.admitted.set(self.committed(epoch));
        self.metadata_buffer.store(ptr::null_mut(), Relaxed);
        batch == IDLE || batch > epoch + 1
    }

    #[inline(always)]
    pub(super) unsafe fn deliver_metadata<E>(
        &self,
        epoch: u64,
        visit: &mut impl FnMut(Record<'_, T>) -> Result<(), E>,
    ) -> Result<(), E> {
        let end = self.committed(epoch).min(self.producer.metadata_end.load(Relaxed));
        let mut position = self.metadata_drained.get().max(self.drained.load(Relaxed));
        // SAFETY: buffers live as long as the queue's lanes do.
        let resumed = unsafe { self.metadata_buffer.load(Relaxed).as_ref() };
        let mut buffer = resumed.or_else(|| self.follow(&self.oldest));
        while let Some(current) = buffer.filter(|_| position < end) {
            self.metadata_buffer.store(ptr::from_ref(current).cast_mut(), Relaxed);
            buffer = self.follow(&current.next);
            let end = buffer.map_or(end, |next| end.min(next.first.load(Relaxed)));
            while position < end {
                // SAFETY: a committed, undelivered record begins at `position`, in this buffer.
                let slots = unsafe { stretch(current, position, end) };
                // SAFETY: as above.
                let header = unsafe { slots.header(0) }.load(Relaxed);
                position += header.span() as u64;
                self.metadata_drained.set(position);
                if header.is(Kind::Metadata) {
                    // SAFETY: as above.
                    visit(unsafe { slots.record(0, header, current.arena(), epoch) })?;
                }
            }
        }
        Ok(())
    }

    /// Delivers the admitted records, and frees each buffer that the producer has left behind.
    #[inline(always)]
    pub(super) unsafe fn deliver_records<E>(
        &self,
        buffers: &Buffers<T>,
        epoch: u64,
        visit: &mut impl FnMut(Record<'_, T>) -> Result<(), E>,
    ) -> Result<(), E> {
        let admitted = self.admitted.get();
        while let Some(buffer) = self.follow(&self.oldest) {
            let next = self.follow(&buffer.next);
            let buffer_end = next.map_or(u64::MAX, |next| next.first.load(Relaxed));
            let end = admitted.min(buffer_end);
            while self.drained.load(Relaxed) < end {
                // SAFETY: the range is committed, and lies in this buffer.
                unsafe { self.deliver_lap(end, buffer, epoch, visit) }?;
            }
            let Some(next) = next.filter(|_| buffer_end <= self.drained.load(Relaxed)) else {
                break;
            };
            self.oldest.store(ptr::from_ref(next).cast_mut(), Relaxed);
            // SAFETY: the producer has left the buffer, and we have delivered all of it.
            unsafe { buffers.give_back(buffer) };
        }
        Ok(())
    }

    /// Delivers up to `end`, or to where the producer went back to slot 0.
    ///
    /// # Safety
    /// Also, there are positions from `drained` to `end`, which are committed, and lie in `buffer`.
    #[inline(always)]
    unsafe fn deliver_lap<E>(
        &self,
        end: u64,
        buffer: &Buffer<T>,
        epoch: u64,
        visit: &mut impl FnMut(Record<'_, T>) -> Result<(), E>,
    ) -> Result<(), E> {
        let position = self.drained.load(Relaxed);
        // SAFETY: by the contract.
        let (slots, arena) = unsafe { (stretch(buffer, position, end), buffer.arena()) };
        let mut progress = Progress { drained: &self.drained, from: position, slots: 0 };
        while let Some(cell) = slots.headers().get(progress.slots) {
            let header = cell.load(Relaxed);
            if !header.is(Kind::Record) {
                progress.slots += header.span();
                continue;
            }
            slots.visit_run(&mut progress.slots, header, Relaxed, |at| {
                // SAFETY: the record is committed, and stays until `progress` is dropped.
                visit(unsafe { slots.record(at, header, arena, epoch) })
            })?;
        }
        Ok(())
    }

    /// Frees the buffers of a dropped producer, if it has nothing left to deliver. The lane can
    /// then be used again.
    pub(super) unsafe fn retire(&self, buffers: &Buffers<T>) -> bool {
        // Acquire, with `close`.
        if !self.closed.load(Acquire)
            || self.drained.load(Relaxed) != self.producer.published.load(Relaxed)
        {
            return false;
        }
        while let Some(buffer) = self.follow(&self.oldest) {
            // It leaves the chain first, so that a fork cannot find it in both places.
            self.oldest.store(buffer.next.load(Relaxed), Relaxed);
            // SAFETY: the producer is gone, and we have delivered all of the buffer.
            unsafe { buffers.give_back(buffer) };
        }
        self.closed.store(false, Relaxed);
        true
    }

    /// Discards the records and the counts, and says whether the lane is in use.
    ///
    /// # Safety
    /// As for [`Queue::reset_after_fork`](crate::Queue::reset_after_fork).
    pub(super) unsafe fn reset(&self) -> bool {
        let ProducerSide { published, surplus, batch, failures, .. } = &*self.producer;
        let position = published.load(Relaxed);
        surplus.store(position, Relaxed);
        batch.store(IDLE, Relaxed);
        failures.clear();
        self.drained.store(position, Relaxed);
        let is_used = !self.oldest.load(Relaxed).is_null();
        self.closed.fetch_and(is_used, Relaxed);
        is_used
    }

    fn follow(&self, link: &AtomicPtr<Buffer<T>>) -> Option<&Buffer<T>> {
        // SAFETY: buffers live as long as the queue's lanes do. Acquire, with `append`.
        unsafe { link.load(Acquire).as_ref() }
    }
}

/// The slots from `position` to `end`, or to the end of the lap if that is sooner.
///
/// A lap that began after the consumer read `published` starts at `end` or later, and replaces one
/// that is drained, so it makes no difference whether it is seen.
///
/// # Safety
/// The positions are in `buffer`, committed and not drained, so it is not resized. There are some.
#[inline]
unsafe fn stretch<T>(buffer: &Buffer<T>, position: u64, end: u64) -> Slots<'_, T> {
    let [one, other] = buffer.laps.each_ref().map(|start| start.load(Relaxed));
    let (earlier, later) = (one.min(other), one.max(other));
    let (start, end) = if position < later { (earlier, end.min(later)) } else { (later, end) };
    // SAFETY: by the contract.
    unsafe { buffer.slots().range((position - start) as usize, (end - position) as usize) }
}

/// Advances `drained` once for many records, however the visit ends.
struct Progress<'a> {
    drained: &'a AtomicU64,
    from: u64,
    slots: usize,
}

impl Drop for Progress<'_> {
    #[inline]
    fn drop(&mut self) {
        // Release, with `Lane::drained`.
        self.drained.store(self.from + self.slots as u64, Release);
    }
}
