//! Several records in one epoch, and the load barrier.
//!
//! A batch is drafted in slots that the consumer cannot see yet. Its producer commits the draft
//! with one store, and only then sets the tags, so a tag that is set always stands for metadata
//! that the consumer can reach. Until then, the address of each tag waits in its record's header.

use core::fmt;
use core::marker::PhantomData;
use core::sync::atomic::Ordering::Relaxed;

use crate::arena::Arena;
use crate::outcome::{PushError, Pushed};
use crate::record::Writer;
use crate::slots::{BYTES_SPAN, Header, Kind, Slots, span};
use crate::tag::{Epochs, Stamp, Tag};

/// Records that arrive in one epoch, all of them or none.
///
/// If one does not fit, the whole batch is refused and later pushes to it do nothing, so there is
/// one result to check, at the end. Every method is wait-free and safe in a signal handler.
///
/// Tags are set when the batch has been committed, so they must outlive it (`'tag`):
///
/// ```
/// # use epoch_queue::{StaticQueue, Tag};
/// # let queue = StaticQueue::<u32, 8>::new();
/// let tag = Tag::new();
/// queue.batch(1, |batch| {
///     batch.push_once(&tag, 7);
/// }).unwrap();
/// ```
///
/// ```compile_fail,E0597
/// # use epoch_queue::{StaticQueue, Tag};
/// # let queue = StaticQueue::<u32, 8>::new();
/// queue.batch(1, |batch| {
///     let tag = Tag::new();
///     batch.push_once(&tag, 7);
/// }).unwrap();
/// ```
pub struct Batch<'a, 'tag, T> {
    /// Kept apart from the draft, which the slow path borrows, so that it can stay in a register.
    stamp: Stamp,
    draft: &'a mut Draft<T>,
    tags: PhantomData<fn(&'tag Tag) -> &'tag Tag>,
}

impl<'tag, T: Copy> Batch<'_, 'tag, T> {
    /// The load barrier: adds `item` as a metadata record, unless `tag` says that this epoch has it.
    ///
    /// That case is one load and a compare. Otherwise the item takes one slot, and naming it again
    /// in the batch takes no more. But batches that overlap in time may each add it, even
    /// repeatedly, so an epoch has it *at least* once, and a reservation needs a slot for each call.
    #[inline]
    pub fn push_once(&mut self, tag: &'tag Tag, item: T) {
        if !tag.is_set(self.stamp) {
            self.draft.push_metadata(tag, item);
        }
    }

    /// Adds a copy of `record`.
    #[inline]
    pub fn push(&mut self, record: &[T]) {
        self.push_with(record.len(), |writer| _ = writer.extend_from_slice(record));
    }

    /// Adds a record of up to `max` items, which `fill` writes in place.
    ///
    /// `fill` runs only if `max` items fit. Room that it leaves unused goes back to the batch.
    #[inline]
    pub fn push_with(&mut self, max: usize, fill: impl FnOnce(&mut Writer<'_, T>)) {
        self.draft.append_items(max, fill, |len| Header::new(Kind::Record, len));
    }

    /// Adds a record of `header` and up to `max` bytes, which `fill` writes in place. It takes two
    /// slots of the batch, and its bytes from the buffer's.
    ///
    /// `fill` runs only if `max` bytes fit. Those that it leaves unused go back, as for a
    /// [single push](crate::StaticQueue::push_bytes).
    #[inline]
    pub fn push_bytes(&mut self, header: T, max: usize, fill: impl FnOnce(&mut Writer<'_, u8>)) {
        // SAFETY: `append` lends the slots, and `Draft::write` was lent the arena.
        self.draft.append(BYTES_SPAN, |room, arena| unsafe {
            room.fill_with_bytes(0, arena, header, max, fill)
        });
        self.draft.has_bytes = true;
    }

    /// Gives the batch up, as when a stack turns out to be unwalkable. Nothing of it is delivered,
    /// and it sets no tag.
    #[inline]
    pub fn abandon(&mut self) {
        self.draft.failure.get_or_insert(PushError::Abandoned);
    }

    /// The epoch that the batch belongs to.
    #[inline]
    pub fn epoch(&self) -> u64 {
        self.draft.epoch
    }
}

impl<T> fmt::Debug for Batch<'_, '_, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Batch").field("epoch", &self.draft.epoch).finish_non_exhaustive()
    }
}

/// The slots that a batch has written.
pub(crate) struct Draft<T> {
    /// Valid for as long as the caller of [`Draft::write`] promised.
    room: Slots<'static, T>,
    arena: Arena<'static>,
    epoch: u64,
    stamp: Stamp,
    used: usize,
    has_metadata: bool,
    has_bytes: bool,
    failure: Option<PushError>,
}

impl<T: Copy> Draft<T> {
    /// Lets `build` write a batch of `epoch` at the start of `room`.
    ///
    /// # Safety
    /// `room` is the caller's alone, the caller may [write](Arena::write) to `arena`, and both
    /// outlive the draft.
    #[inline]
    pub(crate) unsafe fn write<'tag>(
        room: Slots<'_, T>,
        arena: Arena<'_>,
        epochs: &Epochs,
        epoch: u64,
        build: impl FnOnce(&mut Batch<'_, 'tag, T>),
    ) -> Result<Self, PushError> {
        // SAFETY: both outlive the draft, by the contract.
        let (room, arena) = unsafe { (room.detach(), arena.detach()) };
        let stamp = epochs.stamp(epoch);
        let mut draft = Self {
            room,
            arena,
            epoch,
            stamp,
            used: 0,
            has_metadata: false,
            has_bytes: false,
            failure: None,
        };
        build(&mut Batch { stamp, draft: &mut draft, tags: PhantomData });
        draft.failure.map_or(Ok(draft), Err)
    }

    #[inline]
    pub(crate) fn used(&self) -> usize {
        self.used
    }

    #[inline]
    pub(crate) fn has_metadata(&self) -> bool {
        self.has_metadata
    }

    /// Adds the draft's bytes to the outcome for its slots. It comes before the commit.
    #[inline]
    pub(crate) fn outcome(&self, slots: Pushed) -> Pushed {
        if self.has_bytes { slots.with_bytes(self.arena) } else { slots }
    }

    /// Sets the tags of the committed draft.
    ///
    /// The consumer may have turned some headers into skips of the same span. Their tags stay
    /// unset, which loses nothing, as their epoch is over.
    ///
    /// # Safety
    /// The tags are still alive, and the slots have not been cleared or reused.
    pub(crate) unsafe fn set_tags(self) {
        let mut at = 0;
        while at < self.used {
            // SAFETY: `used` never exceeds the room.
            let header = unsafe { self.room.header(at) }.reload();
            if let Some(tag) = header.tag() {
                // SAFETY: this draft wrote the address, and the tag is alive, by the contract.
                unsafe { &*tag }.set(self.stamp);
            }
            at += header.span();
        }
    }

    #[cold]
    fn push_metadata(&mut self, tag: &Tag, item: T) {
        let header = Header::metadata(tag);
        // A recursive method is on a stack many times, and its tag is not set until the commit.
        let hint = tag.hint();
        // SAFETY: `used` never exceeds the room.
        if hint < self.used && unsafe { self.room.header(hint) }.load(Relaxed) == header {
            return;
        }
        let at = self.used;
        self.append_items(1, |writer| _ = writer.push(item), |_| header);
        if self.failure.is_none() {
            self.has_metadata = true;
            tag.set_hint(at);
        }
    }

    #[inline]
    fn append_items(
        &mut self,
        max: usize,
        fill: impl FnOnce(&mut Writer<'_, T>),
        header: impl FnOnce(usize) -> Header,
    ) {
        // SAFETY: `append` lends `span(max)` slots.
        self.append(span(max), |room, _| unsafe {
            let len = room.fill(0, max, fill);
            // An old header inside this record could otherwise bear out a stale hint.
            room.range(1, span(len) - 1).clear();
            Some(header(len))
        });
    }

    /// Lends `write` so many slots, if they are left. It returns the first header of the record
    /// that it wrote there, or nothing if that did not fit.
    #[inline]
    fn append(
        &mut self,
        slots: usize,
        write: impl FnOnce(Slots<'_, T>, Arena<'_>) -> Option<Header>,
    ) {
        if self.failure.is_some() || slots > self.room.len() - self.used {
            self.failure.get_or_insert(PushError::Full);
            return;
        }
        // This stands if `write` panics, even if the batch's own closure catches the panic.
        self.failure = Some(PushError::Abandoned);
        // SAFETY: so many slots are left, and there is at least one.
        let (room, first) =
            unsafe { (self.room.range(self.used, slots), self.room.header(self.used)) };
        let Some(header) = write(room, self.arena) else {
            self.failure = Some(PushError::Full);
            return;
        };
        first.store(header, Relaxed);
        self.used += header.span();
        self.failure = None;
    }
}
