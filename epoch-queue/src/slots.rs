//! The layout of a buffer, which shared and owned producers have in common.
//!
//! A buffer is two arrays of one length: items, and headers. A *slot* is an index into both. A
//! record fills consecutive slots, at least one, and is described by the header of the first.
//! Keeping headers apart makes a record a plain `[T]`, and no item can be mistaken for a header.
//!
//! A record with bytes has one item, and fills two slots. The first header says where in the
//! buffer's arena the bytes start, and the second how many there are.

use core::cell::UnsafeCell;
use core::marker::PhantomData;
use core::mem::MaybeUninit;
use core::sync::atomic::Ordering::{self, Relaxed};
use core::{ptr, slice};

use crate::arena::Arena;
use crate::record::{Record, Writer};
use crate::sync::{AtomicUsize, Witness, const_fn};
use crate::tag::Tag;

/// The slots that a record of `len` items fills.
#[inline]
pub(crate) fn span(len: usize) -> usize {
    len.max(1)
}

/// The slots that a record with bytes fills.
pub(crate) const BYTES_SPAN: usize = 2;

/// The most slots or bytes in a buffer, since a header must hold any length or offset in it.
pub(crate) const MAX_LEN: usize = !Header::BYTES >> Header::LEN_SHIFT;

/// What begins at a slot.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Kind {
    /// One item from `push_once`. The header holds the address of its tag in place of a length.
    Metadata = 0b000,
    Record = 0b010,
    /// A shared record that the consumer has chosen for the drain in hand.
    Admitted = 0b100,
    /// Slots that are unused, abandoned or already delivered.
    Skip = 0b110,
}

/// From the high bits to the low: the bytes bit, a length or an offset, a [`Kind`], and the head bit.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct Header(usize);

impl Header {
    pub(crate) const VACANT: Self = Self(0);
    const HEAD: usize = 0b001;
    const KIND: usize = 0b110;
    const LEN_SHIFT: u32 = 3;
    const BYTES: usize = 1 << (usize::BITS - 1);

    #[inline]
    pub(crate) fn new(kind: Kind, len: usize) -> Self {
        Self((len << Self::LEN_SHIFT) | kind as usize)
    }

    #[inline]
    pub(crate) fn metadata(tag: &Tag) -> Self {
        const { assert!(align_of::<Tag>() >= 1 << Self::LEN_SHIFT) };
        Self(ptr::from_ref(tag).expose_provenance())
    }

    /// Marks the first header of a finished claim on the shared buffer.
    #[inline]
    pub(crate) fn head(self) -> Self {
        Self(self.0 | Self::HEAD)
    }

    #[inline]
    pub(crate) fn is_head(self) -> bool {
        self.0 & Self::HEAD != 0
    }

    #[inline]
    pub(crate) fn is(self, kind: Kind) -> bool {
        self.0 & Self::KIND == kind as usize
    }

    /// The same slots and head bit, as another kind.
    #[inline]
    pub(crate) fn with_kind(self, kind: Kind) -> Self {
        let slots = if self.is(Kind::Metadata) { Self::new(kind, 1).0 } else { self.0 };
        Self((slots & !Self::KIND) | kind as usize | (self.0 & Self::HEAD))
    }

    #[inline]
    fn has_bytes(self) -> bool {
        self.0 & Self::BYTES != 0 && !self.is(Kind::Metadata)
    }

    /// The length or offset.
    #[inline]
    fn number(self) -> usize {
        (self.0 & !Self::BYTES) >> Self::LEN_SHIFT
    }

    /// Where in the arena the record's bytes start, if it is one with bytes.
    #[cfg(feature = "alloc")]
    pub(crate) fn offset(self) -> Option<usize> {
        self.has_bytes().then(|| self.number())
    }

    /// How many items the record has.
    #[inline]
    fn len(self) -> usize {
        if self.is(Kind::Metadata) || self.has_bytes() { 1 } else { self.number() }
    }

    #[inline]
    pub(crate) fn span(self) -> usize {
        if self.has_bytes() { BYTES_SPAN } else { span(self.len()) }
    }

    #[inline]
    pub(crate) fn tag(self) -> Option<*const Tag> {
        self.is(Kind::Metadata).then(|| ptr::with_exposed_provenance(self.0))
    }
}

/// The header of one slot, and the witness of its item.
pub(crate) struct HeaderCell(AtomicUsize, Witness);

impl HeaderCell {
    const_fn! {
        pub(crate) fn new() -> Self {
            Self(AtomicUsize::new(Header::VACANT.0), Witness::new())
        }
    }

    #[inline]
    pub(crate) fn load(&self, order: Ordering) -> Header {
        Header(self.0.load(order))
    }

    /// Loads the header of a slot that the caller wrote, and that must not have been reused since.
    #[inline]
    pub(crate) fn reload(&self) -> Header {
        self.1.read();
        self.load(Relaxed)
    }

    #[inline]
    pub(crate) fn store(&self, header: Header, order: Ordering) {
        self.0.store(header.0, order);
    }
}

/// The item of one slot.
pub(crate) type ItemCell<T> = UnsafeCell<MaybeUninit<T>>;

/// A view of consecutive slots. Nothing here checks a bound, so that no push can panic.
pub(crate) struct Slots<'a, T> {
    headers: *const HeaderCell,
    items: *mut T,
    len: usize,
    buffer: PhantomData<&'a ()>,
}

impl<T> Clone for Slots<'_, T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T> Copy for Slots<'_, T> {}

impl<'a, T> Slots<'a, T> {
    #[inline]
    pub(crate) fn new(headers: &'a [HeaderCell], items: &'a [ItemCell<T>]) -> Self {
        Self {
            headers: headers.as_ptr(),
            items: UnsafeCell::raw_get(items.as_ptr()).cast(),
            len: headers.len().min(items.len()),
            buffer: PhantomData,
        }
    }

    /// # Safety
    /// The result is not used after the buffer is gone.
    #[inline]
    pub(crate) unsafe fn detach(self) -> Slots<'static, T> {
        Slots { headers: self.headers, items: self.items, len: self.len, buffer: PhantomData }
    }

    #[inline]
    pub(crate) fn len(self) -> usize {
        self.len
    }

    #[inline]
    pub(crate) fn headers(self) -> &'a [HeaderCell] {
        // SAFETY: the view was cut from a slice that lives for `'a`.
        unsafe { slice::from_raw_parts(self.headers, self.len) }
    }

    /// # Safety
    /// `at` is in the view.
    #[inline]
    pub(crate) unsafe fn header(self, at: usize) -> &'a HeaderCell {
        // SAFETY: in bounds, by the contract.
        unsafe { self.headers().get_unchecked(at) }
    }

    /// # Safety
    /// `at..at + len` is in the view.
    #[inline]
    pub(crate) unsafe fn range(self, at: usize, len: usize) -> Self {
        debug_assert!(at + len <= self.len);
        // SAFETY: in bounds, by the contract.
        unsafe { Self { headers: self.headers.add(at), items: self.items.add(at), len, ..self } }
    }

    /// Lets `fill` write up to `max` items from slot `at`, and returns how many it wrote.
    ///
    /// # Safety
    /// `at..at + max` is in the view, and nobody else is using those items.
    #[inline]
    pub(crate) unsafe fn fill(
        self,
        at: usize,
        max: usize,
        fill: impl FnOnce(&mut Writer<'_, T>),
    ) -> usize {
        // SAFETY: in bounds, by the contract.
        let range = unsafe { self.range(at, max) };
        range.headers().iter().for_each(|cell| cell.1.write());
        // SAFETY: exclusive, by the contract, and `MaybeUninit` asks nothing of the contents.
        let mut writer = Writer::new(unsafe { slice::from_raw_parts_mut(range.items.cast(), max) });
        fill(&mut writer);
        writer.len()
    }

    /// Writes a record of `item` and the bytes that `fill` writes, at slot `at`, all but for its
    /// first header, which it returns. There is none if `max` bytes do not fit in `arena`.
    ///
    /// # Safety
    /// As for [`Self::fill`], with [`BYTES_SPAN`] slots, and for [`Arena::write`].
    #[inline]
    pub(crate) unsafe fn fill_with_bytes(
        self,
        at: usize,
        arena: Arena<'_>,
        item: T,
        max: usize,
        fill: impl FnOnce(&mut Writer<'_, u8>),
    ) -> Option<Header>
    where
        T: Copy,
    {
        // SAFETY: by the contract.
        unsafe {
            let place = arena.write(max, fill)?;
            self.fill(at, 1, |writer| _ = writer.push(item));
            self.header(at + 1).store(Header::new(Kind::Skip, place.len()), Relaxed);
            Some(Header(Header::new(Kind::Record, place.start).0 | Header::BYTES))
        }
    }

    /// The record at slot `at`, which has `header`.
    ///
    /// # Safety
    /// It is committed, `arena` is its buffer's, and neither is reused while the result is in use.
    #[inline(always)]
    pub(crate) unsafe fn record(
        self,
        at: usize,
        header: Header,
        arena: Arena<'a>,
        epoch: u64,
    ) -> Record<'a, T> {
        // SAFETY: by the contract.
        unsafe {
            let bytes = header.has_bytes().then(|| {
                let len = self.header(at + 1).load(Relaxed).number();
                arena.read(header.number()..header.number() + len)
            });
            let (items, is_metadata) = (self.items(at, header.len()), header.is(Kind::Metadata));
            Record { items, bytes: bytes.unwrap_or_default(), epoch, is_metadata }
        }
    }

    /// # Safety
    /// `at..at + len` is in the view, was filled, and is not written while the result is in use.
    #[inline]
    unsafe fn items(self, at: usize, len: usize) -> &'a [T] {
        // SAFETY: in bounds, by the contract.
        let range = unsafe { self.range(at, len) };
        range.headers().iter().for_each(|cell| cell.1.read());
        // SAFETY: initialized and unchanging, by the contract.
        unsafe { slice::from_raw_parts(range.items, len) }
    }

    /// Visits the record at `*at`, which has `header`, and those after it that have the same.
    /// `*at` is past each record before that is visited.
    ///
    /// Within such a run, finding the next record does not wait for the load of this one's header.
    #[inline(always)]
    pub(crate) fn visit_run<E>(
        self,
        at: &mut usize,
        header: Header,
        order: Ordering,
        mut visit: impl FnMut(usize) -> Result<(), E>,
    ) -> Result<(), E> {
        let span = header.span();
        loop {
            *at += span;
            visit(*at - span)?;
            if self.headers().get(*at).is_none_or(|cell| cell.load(order) != header) {
                return Ok(());
            }
        }
    }

    /// Asks for the slots' first cache lines, to write them. Another core had them last, and each
    /// push's locked instruction would otherwise wait for the miss of the push before.
    #[inline]
    pub(crate) fn prefetch(self) {
        prefetch(self.headers.cast(), self.len * size_of::<HeaderCell>());
        prefetch(self.items.cast(), self.len * size_of::<T>());
    }

    /// Makes every header vacant. The caller orders this with other threads.
    #[inline]
    pub(crate) fn clear(self) {
        self.headers().iter().for_each(|cell| cell.store(Header::VACANT, Relaxed));
    }
}

#[inline]
fn prefetch(start: *const u8, len: usize) {
    for _line in (0..len.min(4096)).step_by(64).map(|offset| start.wrapping_add(offset)) {
        #[cfg(all(target_arch = "x86_64", not(miri)))]
        // SAFETY: it is only a hint, whatever the address.
        unsafe {
            core::arch::asm!("prefetchw [{}]", in(reg) _line, options(nostack, readonly, preserves_flags));
        }
    }
}
