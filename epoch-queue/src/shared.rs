//! The shared producer, and the consumer's side of its buffer.
//!
//! The buffer has two halves, and an epoch uses the one of its parity. A push *claims* slots with
//! one fetch-add, on a word that also names the open half, so it learns its place and its epoch
//! in the same step. It writes the slots, and finishes by storing the claim's first header, its
//! *head*. Nothing belongs to a thread, so a handler that interrupts a push is one more producer.
//!
//! Threads that meet at that word claim many slots at once, and share them out: see `lease`.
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
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use crate::arena::{Arena, Writers};
use crate::batch::{Batch, Draft};
use crate::claim::{Claims, Half, State};
use crate::outcome::{OnUnwind, PushError, Pushed, Stats};
use crate::record::{Record, Writer};
use crate::slots::{BYTES_SPAN, Header, Kind, Slots, span};
use crate::sync::{AtomicU64, Hint, Plain, const_fn};
use crate::tag::Epochs;

/// Everything in the shared buffer but its slots. All zeros at first.
pub(crate) struct Control {
    pub(crate) state: State,
    /// Counts a plain push only when it is admitted, which spares it a second fetch-add.
    accepted: AtomicU64,
    /// The highest accepted count that `stats` has given for the whole queue.
    reported: AtomicU64,
    /// How many slots of the closed half were claimed, or 0 once it is recycled. Only the consumer
    /// writes it.
    closed_len: Hint,
    /// Where the drain in hand goes on, for metadata and for records. The consumer's alone.
    resume_at: [Plain; 2],
}

impl Control {
    const_fn! {
        pub(crate) fn new() -> Self {
            Self {
                state: State::new(),
                accepted: AtomicU64::new(0),
                reported: AtomicU64::new(0),
                closed_len: Hint::new(0),
                resume_at: [Plain::new(), Plain::new()],
            }
        }
    }
}

/// A view of the shared buffer, wherever it is stored.
pub(crate) struct Shared<'a, T> {
    pub(crate) control: &'a Control,
    pub(crate) epochs: &'a Epochs,
    /// Its state is that of `control`.
    pub(crate) claims: Claims<'a, T>,
    /// Both arenas, one after the other. They are valid for `'a`.
    pub(crate) bytes: *mut [MaybeUninit<u8>],
}

impl<'a, T: Copy> Shared<'a, T> {
    #[inline]
    fn half(&self, epoch: u64) -> (&'a Half, Slots<'a, T>) {
        self.claims.half(epoch)
    }

    #[inline]
    fn arena(&self, epoch: u64) -> Arena<'a> {
        let (index, len) = ((epoch & 1) as usize, self.bytes.len() / 2);
        // SAFETY: two arenas fit in the whole, and each has its half's cursor.
        unsafe {
            let start = self.bytes.cast::<MaybeUninit<u8>>().add(index * len);
            let bytes = ptr::slice_from_raw_parts_mut(start, len);
            Arena::new(bytes, &self.control.state.halves[index].cursor, Writers::Many)
        }
    }

    #[inline]
    pub(crate) fn push_with(
        &self,
        max: usize,
        fill: impl FnOnce(&mut Writer<'_, T>),
    ) -> Result<Pushed, PushError> {
        let claim = self.claims.claim(span(max))?;
        let guard =
            OnUnwind(|| _ = claim.give_up(&self.control.state.failures, PushError::Abandoned));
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
        let failures = &self.control.state.failures;
        // Looking first saves the slots for a record that fits.
        if !self.arena(self.control.state.open_parity()).fits(max) {
            return Err(failures.count(PushError::Full));
        }
        let claim = self.claims.claim(BYTES_SPAN)?;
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
        let failures = &self.control.state.failures;
        let claim = self.claims.claim(max.saturating_add(1))?;
        // The claim keeps its epoch incomplete, so the open epoch is that one or the next.
        let open = self.epochs.open.load(Relaxed);
        let epoch = open.wrapping_sub((open ^ claim.parity) & 1);

        let guard = OnUnwind(|| _ = claim.give_up(failures, PushError::Abandoned));
        // SAFETY: the claim has `max + 1` slots, which the fetch-add gave to nobody else, and it
        // keeps the arena from being emptied.
        let draft = unsafe {
            Draft::write(
                claim.slots.range(1, max),
                self.arena(claim.parity),
                self.epochs,
                epoch,
                build,
            )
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
        self.control.state.failures.add_to(&mut stats);
        // Acquire, with `admit`: a push that is counted here is not counted again by its header.
        stats.accepted += self.control.accepted.load(Acquire);
        let uncounted = |parity, len| {
            let headers = self.half(parity).1.headers().iter().take(len).map(|it| it.load(Relaxed));
            headers.filter(|it| it.is_head() && it.is(Kind::Record)).count() as u64
        };
        let open = self.control.state.tally();
        stats.accepted += uncounted(open.parity(), open.len(self.claims.capacity))
            + uncounted(open.parity() ^ 1, self.control.closed_len.load(Relaxed));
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
        // SAFETY: by the contract.
        self.control.closed_len.store(unsafe { self.claims.close(epoch) }, Relaxed);
    }

    fn closed(&self, epoch: u64) -> Slots<'a, T> {
        // SAFETY: `closed_len` never exceeds a half.
        unsafe { self.half(epoch).1.range(0, self.control.closed_len.load(Relaxed)) }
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
        self.control.closed_len.store(0, Relaxed);
        self.half(epoch).0.clear();
        self.epochs.forget(epoch);
    }

    /// Empties both halves, and opens the epoch that it returns, in which no tag is set.
    ///
    /// # Safety
    /// Nobody else is using the queue, or will finish a push or a drain that has begun.
    pub(crate) unsafe fn reset(&self) -> u64 {
        let Control { accepted, reported, closed_len, .. } = self.control;
        // A write would make a forked child copy the page.
        let headers = self.claims.slots.headers();
        let written = headers.iter().filter(|it| it.load(Relaxed) != Header::VACANT);
        written.for_each(|cell| cell.store(Header::VACANT, Relaxed));
        closed_len.store(0, Relaxed);
        accepted.store(0, Relaxed);
        reported.store(0, Relaxed);
        (0..2).for_each(|parity| self.epochs.forget(parity));
        let open = self.epochs.open.fetch_add(1, Relaxed) + 1;
        self.claims.reset(open);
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
