//! The bytes that records carry beside their items.
//!
//! Each buffer of slots has an arena, which is handed out from its start. A shared one is emptied
//! with its half, and an owned producer goes round its own. A record's slots say where its bytes
//! lie, so the arena holds nothing but those bytes.

use core::marker::PhantomData;
use core::mem::MaybeUninit;
use core::ops::Range;
use core::slice;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use crate::record::Writer;
use crate::sync::{AtomicBool, AtomicU64, Witness, array, const_fn};

/// How much of an arena is taken. All zeros at first.
pub(crate) struct Cursor {
    /// Racing claims can overshoot the arena by its size each, which 32 bits could not count.
    taken: AtomicU64,
    /// A push has said that half of the arena is taken.
    has_told: AtomicBool,
    /// For the first bytes, which are all that a model has.
    witnesses: [Witness; 4],
}

impl Cursor {
    const_fn! {
        pub(crate) fn new() -> Self {
            Self { taken: AtomicU64::new(0), has_told: AtomicBool::new(false), witnesses: array!(Witness::new(); 4) }
        }
    }

    /// Empties the arena. The caller orders this with other threads.
    #[inline]
    pub(crate) fn clear(&self) {
        self.taken.store(0, Relaxed);
        self.has_told.store(false, Relaxed);
    }

    #[inline]
    fn witnesses(&self, bytes: Range<usize>) -> impl Iterator<Item = &Witness> {
        self.witnesses.iter().take(bytes.end).skip(bytes.start)
    }
}

/// Who writes to an arena.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Writers {
    #[cfg(feature = "alloc")]
    One,
    Many,
}

/// A view of an arena.
#[derive(Clone, Copy)]
pub(crate) struct Arena<'a> {
    bytes: *mut MaybeUninit<u8>,
    len: usize,
    /// The bytes from here on may not be written.
    limit: usize,
    cursor: *const Cursor,
    writers: Writers,
    buffer: PhantomData<&'a ()>,
}

impl<'a> Arena<'a> {
    /// # Safety
    /// `bytes` is valid for `'a`, and is reached only through arenas with this cursor.
    #[inline]
    pub(crate) unsafe fn new(
        bytes: *mut [MaybeUninit<u8>],
        cursor: &'a Cursor,
        writers: Writers,
    ) -> Self {
        Self {
            bytes: bytes.cast(),
            len: bytes.len(),
            limit: bytes.len(),
            cursor,
            writers,
            buffer: PhantomData,
        }
    }

    /// # Safety
    /// The result is not used after the buffer is gone.
    #[inline]
    pub(crate) unsafe fn detach(self) -> Arena<'static> {
        let Self { bytes, len, limit, cursor, writers, .. } = self;
        Arena { bytes, len, limit, cursor, writers, buffer: PhantomData }
    }

    #[inline]
    pub(crate) fn cursor(self) -> &'a Cursor {
        // SAFETY: it came from a reference that lives for `'a`.
        unsafe { &*self.cursor }
    }

    #[inline]
    pub(crate) fn taken(self) -> usize {
        self.cursor().taken.load(Relaxed).min(self.limit as u64) as usize
    }

    #[inline]
    pub(crate) fn fits(self, len: usize) -> bool {
        len <= self.limit - self.taken()
    }

    #[cfg(feature = "alloc")]
    #[inline]
    pub(crate) fn len(self) -> usize {
        self.len
    }

    /// Keeps the arena's one writer below `limit`, which is from what it has taken to the length.
    #[cfg(feature = "alloc")]
    #[inline]
    pub(crate) fn set_limit(&mut self, limit: usize) {
        self.limit = limit;
    }

    /// Takes back what the arena's one writer has written since [`Self::taken`] was `taken`.
    #[cfg(feature = "alloc")]
    pub(crate) fn truncate(self, taken: usize) {
        self.cursor().taken.store(taken as u64, Relaxed);
    }

    /// Says, once each time that the arena fills, that half of it is taken or beyond the limit.
    #[inline]
    pub(crate) fn crossed_half(self) -> bool {
        let has_told = &self.cursor().has_told;
        self.taken() + (self.len - self.limit) >= self.len.div_ceil(2).max(1)
            && !has_told.load(Relaxed)
            && !has_told.swap(true, Relaxed)
    }

    /// Lets `fill` write up to `max` bytes, if they fit, and returns the place of those it wrote.
    ///
    /// # Safety
    /// The arena is not emptied meanwhile. If it has one writer, that is the caller.
    #[inline]
    pub(crate) unsafe fn write(
        self,
        max: usize,
        fill: impl FnOnce(&mut Writer<'_, u8>),
    ) -> Option<Range<usize>> {
        // Looking first bounds the count, and saves the last bytes for a record that fits them.
        if !self.fits(max) {
            return None;
        }
        let (taken, is_shared) = (&self.cursor().taken, self.writers == Writers::Many);
        // Acquire, with the exchange below: whoever gave these bytes back is done with them.
        let start =
            if is_shared { taken.fetch_add(max as u64, Acquire) } else { taken.load(Relaxed) };
        let written = (start <= (self.limit - max) as u64).then(|| {
            let start = start as usize;
            self.cursor().witnesses(start..start + max).for_each(Witness::write);
            // SAFETY: the range is in the arena, and the cursor gave it to nobody else.
            let mut writer =
                Writer::new(unsafe { slice::from_raw_parts_mut(self.bytes.add(start), max) });
            fill(&mut writer);
            start..start + writer.len()
        });
        let (end, claimed) =
            (written.as_ref().map_or(start, |it| it.end as u64), start + max as u64);
        if !is_shared {
            taken.store(end, Relaxed);
        } else if end != claimed {
            // One try, which fails if a later claim still has bytes. Release, with the fetch-add.
            let _ = taken.compare_exchange(claimed, end, Release, Relaxed);
        }
        written
    }

    /// # Safety
    /// [`Self::write`] returned `place`, and the arena is not emptied while the result is in use.
    #[inline]
    pub(crate) unsafe fn read(self, place: Range<usize>) -> &'a [u8] {
        self.cursor().witnesses(place.clone()).for_each(Witness::read);
        // SAFETY: initialized and unchanging, by the contract.
        unsafe { slice::from_raw_parts(self.bytes.add(place.start).cast(), place.len()) }
    }
}
