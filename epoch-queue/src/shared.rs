//! The shared producer, and the consumer's side of its buffer.
//!
//! The buffer has two halves, and an epoch uses the one of its parity. A push *claims* slots with
//! one fetch-add, on a word that also names the open half, so it learns its place and its epoch
//! in the same step. It writes the slots, and finishes by storing the claim's first header, its
//! *head*. Nothing belongs to a thread, so a handler that interrupts a push is one more producer.
//!
//! The consumer closes a half by swapping that word, which tells it how many slots were claimed.
//! A vacant header where a claim should begin is a producer that has not finished. The consumer
//! passes over it to the next head, and comes back in a later drain. It clears the half, and may
//! open it again, only when every claim is finished and delivered.
//!
//! Each half has an arena. Only a push that has claimed slots in the half takes bytes from it.

use core::convert::Infallible;
use core::mem::MaybeUninit;
use core::ptr;
use core::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};

use crossbeam_utils::CachePadded;

use crate::arena::{Arena, Cursor, Writers};
use crate::batch::{Batch, Draft};
use crate::outcome::{Failures, OnUnwind, PushError, Pushed, Stats};
use crate::record::{Record, Writer};
use crate::slots::{BYTES_SPAN, Header, Kind, MAX_LEN, Slots, span};
use crate::sync::{AtomicBool, AtomicU64, AtomicUsize, Plain, const_fn};
use crate::tag::Stamps;

/// The most slots in a half. Racing claims can overshoot a half by this much each, so it would
/// take billions of threads to overflow the count.
pub(crate) const MAX_CAPACITY: usize = if MAX_LEN < 1 << 30 { MAX_LEN } else { 1 << 30 };

/// Everything in the shared buffer but its slots. All zeros at first.
pub(crate) struct Control {
    /// The low bit is the open half, and the rest counts the slots claimed in it.
    claims: CachePadded<AtomicU64>,
    pub(crate) epochs: CachePadded<Epochs>,
    halves: [Half; 2],
    /// Counts a plain push only when it is admitted, which spares it a second fetch-add.
    accepted: AtomicU64,
    /// The highest accepted count that `stats` has given for the whole queue.
    reported: AtomicU64,
    failures: Failures,
    /// How many slots of the closed half were claimed. The consumer's alone.
    closed_len: Plain,
    /// Where the drain in hand goes on, for metadata and for records. The consumer's alone.
    resume_at: [Plain; 2],
}

/// What every batch reads, and is written about once in each epoch.
pub(crate) struct Epochs {
    /// Only the consumer writes it.
    pub(crate) open: AtomicU64,
    pub(crate) stamps: Stamps,
}

struct Half {
    has_metadata: AtomicBool,
    /// Batches that may still read their headers to set tags, although they are committed.
    tagging: AtomicUsize,
    /// The claim that crossed the high-water mark was given up, so no push has said so yet.
    crossing_untold: AtomicBool,
    cursor: Cursor,
}

impl Half {
    const_fn! {
        fn new() -> Self {
            Self {
                has_metadata: AtomicBool::new(false),
                tagging: AtomicUsize::new(0),
                crossing_untold: AtomicBool::new(false),
                cursor: Cursor::new(),
            }
        }
    }

    fn clear(&self) {
        self.has_metadata.store(false, Relaxed);
        self.crossing_untold.store(false, Relaxed);
        self.cursor.clear();
    }
}

impl Control {
    const_fn! {
        pub(crate) fn new() -> Self {
            Self {
                claims: CachePadded::new(AtomicU64::new(0)),
                epochs: CachePadded::new(Epochs { open: AtomicU64::new(0), stamps: Stamps::new() }),
                halves: [Half::new(), Half::new()],
                accepted: AtomicU64::new(0),
                reported: AtomicU64::new(0),
                failures: Failures::new(),
                closed_len: Plain::new(),
                resume_at: [Plain::new(), Plain::new()],
            }
        }
    }
}

/// A view of the shared buffer, wherever it is stored.
pub(crate) struct Shared<'a, T> {
    pub(crate) control: &'a Control,
    /// Both halves, one after the other.
    pub(crate) slots: Slots<'a, T>,
    /// Both arenas, likewise. They are valid for `'a`.
    pub(crate) bytes: *mut [MaybeUninit<u8>],
    pub(crate) high_water: usize,
}

/// Slots that belong to one push until it stores their head. There is at least one.
struct Claim<'a, T> {
    slots: Slots<'a, T>,
    half: &'a Half,
    parity: u64,
    pushed: Pushed,
}

impl<T> Claim<'_, T> {
    /// Hands the slots to the consumer. The first `used` hold records, starting with `first`.
    #[inline]
    fn finish(&self, first: Header, used: usize) {
        if let Some(unused) = self.slots.headers().get(used) {
            unused.store(Header::new(Kind::Skip, self.slots.len() - used), Relaxed);
        }
        // SAFETY: a claim has at least one slot.
        let head = unsafe { self.slots.header(0) };
        // Release, with `convert`: publishes the items and the other headers.
        head.store(first.head(), Release);
    }

    #[cold]
    fn give_up(&self, failures: &Failures, error: PushError) -> PushError {
        if self.pushed.crossed_high_water {
            self.half.crossing_untold.store(true, Relaxed);
        }
        self.finish(Header::new(Kind::Skip, self.slots.len()), self.slots.len());
        failures.count(error)
    }
}

impl<'a, T: Copy> Shared<'a, T> {
    #[inline]
    fn capacity(&self) -> usize {
        self.slots.len() / 2
    }

    #[inline]
    fn half(&self, epoch: u64) -> (&'a Half, Slots<'a, T>) {
        let index = (epoch & 1) as usize;
        // SAFETY: two halves fit in the whole.
        let slots = unsafe { self.slots.range(index * self.capacity(), self.capacity()) };
        (&self.control.halves[index], slots)
    }

    #[inline]
    fn arena(&self, epoch: u64) -> Arena<'a> {
        let (index, len) = ((epoch & 1) as usize, self.bytes.len() / 2);
        // SAFETY: two arenas fit in the whole, and each has its half's cursor.
        unsafe {
            let start = self.bytes.cast::<MaybeUninit<u8>>().add(index * len);
            let bytes = ptr::slice_from_raw_parts_mut(start, len);
            Arena::new(bytes, &self.control.halves[index].cursor, Writers::Many)
        }
    }

    /// Claims `len` slots, which is not zero.
    #[inline]
    fn claim(&self, len: usize) -> Result<Claim<'a, T>, PushError> {
        let Control { claims, failures, .. } = self.control;
        let capacity = self.capacity();
        // Looking first bounds the count, and saves the last slots for a record that fits them.
        if len > capacity || claims.load(Relaxed) >> 1 > (capacity - len) as u64 {
            return Err(failures.count(PushError::Full));
        }
        // Acquire, with `close`: the consumer is done with this half. Release, with `close`: if it
        // counts this claim, it sees this thread's earlier ones finished, so they stay in order.
        let word = claims.fetch_add((len as u64) << 1, AcqRel);
        let (start, parity) = (word >> 1, word & 1);
        if start >= capacity as u64 {
            return Err(failures.count(PushError::Full));
        }
        let granted = len.min(capacity - start as usize);
        let (half, slots) = self.half(parity);
        // SAFETY: the range ends within the half.
        let slots = unsafe { slots.range(start as usize, granted) };
        let mut pushed = Pushed::new(start, len, self.high_water);
        if start >= self.high_water as u64 && half.crossing_untold.load(Relaxed) {
            pushed.crossed_high_water = half.crossing_untold.swap(false, Relaxed);
        }
        let claim = Claim { slots, half, parity, pushed };
        if granted < len { Err(claim.give_up(failures, PushError::Full)) } else { Ok(claim) }
    }

    #[inline]
    pub(crate) fn push_with(
        &self,
        max: usize,
        fill: impl FnOnce(&mut Writer<'_, T>),
    ) -> Result<Pushed, PushError> {
        let claim = self.claim(span(max))?;
        let guard = OnUnwind(|| _ = claim.give_up(&self.control.failures, PushError::Abandoned));
        // SAFETY: the claim has `span(max)` slots, which the fetch-add gave to nobody else.
        let len = unsafe { claim.slots.fill(0, max, fill) };
        guard.disarm();
        claim.finish(Header::new(Kind::Record, len), span(len));
        Ok(claim.pushed)
    }

    #[inline]
    pub(crate) fn push_bytes(
        &self,
        item: T,
        max: usize,
        fill: impl FnOnce(&mut Writer<'_, u8>),
    ) -> Result<Pushed, PushError> {
        let Control { claims, failures, .. } = self.control;
        // Looking first saves the slots for a record that fits. Acquire, with `close`: the open
        // half's arena has been emptied.
        if !self.arena(claims.load(Acquire)).fits(max) {
            return Err(failures.count(PushError::Full));
        }
        let claim = self.claim(BYTES_SPAN)?;
        let arena = self.arena(claim.parity);
        let guard = OnUnwind(|| _ = claim.give_up(failures, PushError::Abandoned));
        // SAFETY: the slots are the claim's, which keeps the arena from being emptied.
        let header = unsafe { claim.slots.fill_with_bytes(0, arena, item, max, fill) };
        guard.disarm();
        let header = header.ok_or_else(|| claim.give_up(failures, PushError::Full))?;
        let pushed = claim.pushed.with_bytes(arena);
        claim.finish(header, BYTES_SPAN);
        Ok(pushed)
    }

    /// The first slot of a batch's claim holds only the head.
    #[inline]
    pub(crate) fn batch<'tag>(
        &self,
        max: usize,
        build: impl FnOnce(&mut Batch<'_, 'tag, T>),
    ) -> Result<Pushed, PushError> {
        let failures = &self.control.failures;
        let claim = self.claim(max.saturating_add(1))?;
        // The claim keeps its epoch incomplete, so the open epoch is that one or the next.
        let Epochs { open, stamps } = &*self.control.epochs;
        let open = open.load(Relaxed);
        let epoch = open.wrapping_sub((open ^ claim.parity) & 1);

        let guard = OnUnwind(|| _ = claim.give_up(failures, PushError::Abandoned));
        // SAFETY: the claim has `max + 1` slots, which the fetch-add gave to nobody else, and it
        // keeps the arena from being emptied.
        let draft = unsafe {
            Draft::write(claim.slots.range(1, max), self.arena(claim.parity), stamps, epoch, build)
        };
        guard.disarm();
        let draft = draft.map_err(|error| claim.give_up(failures, error))?;

        let (half, pushed) = (claim.half, draft.outcome(claim.pushed));
        if draft.has_metadata() {
            half.has_metadata.store(true, Relaxed);
            half.tagging.fetch_add(1, Relaxed);
        }
        claim.finish(Header::new(Kind::Skip, 1), 1 + draft.used());
        if draft.has_metadata() {
            // SAFETY: `'tag` outlives this call, and `tagging` keeps the half from being cleared.
            unsafe { draft.set_tags() };
            // Release, with `admit`: the headers have been read.
            half.tagging.fetch_sub(1, Release);
        }
        self.control.accepted.fetch_add(1, Relaxed);
        Ok(pushed)
    }

    /// Adds the shared buffer's counts to `stats`, which has those of the owned producers.
    pub(crate) fn stats(&self, mut stats: Stats) -> Stats {
        self.control.failures.add_to(&mut stats);
        // Acquire, with `admit`: a push that is counted here is not counted again by its header.
        stats.accepted += self.control.accepted.load(Acquire);
        let headers = self.slots.headers().iter().map(|cell| cell.load(Relaxed));
        stats.accepted += headers.filter(|h| h.is_head() && h.is(Kind::Record)).count() as u64;
        // The sum can miss pushes that an earlier call saw, if a push or a flip is under way.
        stats.accepted =
            stats.accepted.max(self.control.reported.fetch_max(stats.accepted, Relaxed));
        stats
    }
}

/// The consumer's steps, in the order that it takes them.
impl<'a, T: Copy> Shared<'a, T> {
    /// Closes the half of `epoch`, and opens the other.
    ///
    /// # Safety
    /// The caller is the consumer, `epoch` was the open one, and the one before has been recycled.
    pub(crate) unsafe fn close(&self, epoch: u64) {
        // Acquire and Release, both with `claim`.
        let word = self.control.claims.swap((epoch + 1) & 1, AcqRel);
        self.control.closed_len.set((word >> 1).min(self.capacity() as u64));
    }

    fn closed(&self, epoch: u64) -> Slots<'a, T> {
        // SAFETY: `closed_len` never exceeds the capacity.
        unsafe { self.half(epoch).1.range(0, self.control.closed_len.get() as usize) }
    }

    /// Chooses the records of the next drain, and says whether every producer has left the half.
    ///
    /// # Safety
    /// The caller is the consumer, and `epoch` is the closed one.
    pub(crate) unsafe fn admit(&self, epoch: u64) -> bool {
        self.control.resume_at.iter().for_each(|at| at.set(0));
        let (slots, mut plain_pushes) = (self.closed(epoch), 0);
        let Ok(no_gap) = convert(slots, &mut 0, Kind::Record, Kind::Admitted, |_, header| {
            plain_pushes += u64::from(header.is_head());
            Ok::<(), Infallible>(())
        });
        // Release, with `stats`.
        self.control.accepted.fetch_add(plain_pushes, Release);
        // Acquire, with the end of `batch`.
        no_gap && self.half(epoch).0.tagging.load(Acquire) == 0
    }

    /// Delivers the finished metadata, or the admitted records, as `kind` says.
    ///
    /// # Safety
    /// The caller is the consumer, and `epoch` is the closed one.
    #[inline(always)]
    pub(crate) unsafe fn deliver<E>(
        &self,
        epoch: u64,
        kind: Kind,
        visit: &mut impl FnMut(Record<'_, T>) -> Result<(), E>,
    ) -> Result<(), E> {
        if kind == Kind::Metadata && !self.half(epoch).0.has_metadata.load(Relaxed) {
            return Ok(());
        }
        let (slots, arena) = (self.closed(epoch), self.arena(epoch));
        let saved = &self.control.resume_at[usize::from(kind == Kind::Admitted)];
        let mut place = Bookmark { at: saved.get() as usize, saved };
        convert(slots, &mut place.at, kind, Kind::Skip, |at, header| {
            // SAFETY: the header is of a finished claim, whose room nobody writes until the
            // consumer opens this half again.
            visit(unsafe { slots.record(at, header, arena, epoch) })
        })?;
        Ok(())
    }

    /// Readies the half of `epoch` to be opened again.
    ///
    /// # Safety
    /// The caller is the consumer, and `admit` has said that every producer has left.
    pub(crate) unsafe fn recycle(&self, epoch: u64) {
        self.closed(epoch).clear();
        self.half(epoch).0.clear();
        self.control.epochs.stamps.forget(epoch);
    }

    /// Empties both halves, and opens the epoch that it returns, in which no tag is set.
    ///
    /// # Safety
    /// Nobody else is using the queue, or will finish a push or a drain that has begun.
    pub(crate) unsafe fn reset(&self) -> u64 {
        let Control { claims, epochs, halves, accepted, reported, failures, .. } = self.control;
        // A write would make a forked child copy the page.
        let written = self.slots.headers().iter().filter(|it| it.load(Relaxed) != Header::VACANT);
        written.for_each(|cell| cell.store(Header::VACANT, Relaxed));
        for half in halves {
            half.clear();
            half.tagging.store(0, Relaxed);
        }
        accepted.store(0, Relaxed);
        reported.store(0, Relaxed);
        failures.clear();
        (0..2).for_each(|parity| epochs.stamps.forget(parity));
        let open = epochs.open.fetch_add(1, Relaxed) + 1;
        claims.store(open & 1, Relaxed);
        open
    }
}

/// Saves a drain's place, however the visit ends.
struct Bookmark<'a> {
    at: usize,
    saved: &'a Plain,
}

impl Drop for Bookmark<'_> {
    #[inline]
    fn drop(&mut self) {
        self.saved.set(self.at as u64);
    }
}

/// Turns each header of kind `from`, in the finished claims of a closed half, into kind `to`, and
/// then visits it. Begins at `*at`, which is not in a gap, and keeps that past what it has visited.
/// Says whether every claim was finished.
#[inline(always)]
fn convert<T, E>(
    slots: Slots<'_, T>,
    at: &mut usize,
    from: Kind,
    to: Kind,
    mut visit: impl FnMut(usize, Header) -> Result<(), E>,
) -> Result<bool, E> {
    let (mut in_gap, mut no_gap) = (false, true);
    while let Some(cell) = slots.headers().get(*at) {
        // Acquire, here and for the rest of a run, with `Claim::finish`.
        let header = cell.load(Acquire);
        // An unfinished batch has written headers too, so only a head ends a gap.
        in_gap = !header.is_head() && (in_gap || header == Header::VACANT);
        if in_gap {
            no_gap = false;
            *at += 1;
        } else if header.is(from) {
            slots.visit_run(at, header, Acquire, |at| {
                // SAFETY: a header was just read there.
                unsafe { slots.header(at) }.store(header.with_kind(to), Relaxed);
                visit(at, header)
            })?;
        } else {
            *at += header.span();
        }
    }
    Ok(no_gap)
}
