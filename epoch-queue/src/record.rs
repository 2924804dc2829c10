//! A record as its producer writes it, and as the consumer reads it.

use core::mem::MaybeUninit;
use core::ops::{Deref, DerefMut};
use core::{fmt, ptr, slice};

/// A record being written in place, inside a `push_with` or a `push_bytes`.
///
/// It is like a `Vec` that cannot grow past the size asked for, and dereferences to the items
/// written so far. Those are the record once the closure returns. No method allocates or panics.
pub struct Writer<'a, T> {
    room: &'a mut [MaybeUninit<T>],
    /// So many items at the start of `room` are initialized.
    len: usize,
}

impl<'a, T> Writer<'a, T> {
    #[inline]
    pub(crate) fn new(room: &'a mut [MaybeUninit<T>]) -> Self {
        Self { room, len: 0 }
    }
}

impl<T: Copy> Writer<'_, T> {
    /// Appends `item`, or returns `false` if the record is at its full size.
    #[inline]
    pub fn push(&mut self, item: T) -> bool {
        self.extend_from_slice(&[item])
    }

    /// Appends all of `items`, or appends none and returns `false`.
    #[inline]
    pub fn extend_from_slice(&mut self, items: &[T]) -> bool {
        let Some(room) = self.spare_capacity_mut().get_mut(..items.len()) else { return false };
        // SAFETY: the lengths are equal, and `room` is borrowed exclusively.
        unsafe { ptr::copy_nonoverlapping(items.as_ptr(), room.as_mut_ptr().cast(), items.len()) };
        self.len += items.len();
        true
    }

    /// Keeps at most the first `len` items.
    #[inline]
    pub fn truncate(&mut self, len: usize) {
        self.len = self.len.min(len);
    }

    /// The unwritten room, for an unwinder that fills an array. Follow with [`Self::set_len`].
    #[inline]
    pub fn spare_capacity_mut(&mut self) -> &mut [MaybeUninit<T>] {
        // SAFETY: `len` never exceeds the room.
        unsafe { self.room.get_unchecked_mut(self.len..) }
    }

    /// Sets the length of the record.
    ///
    /// # Safety
    /// `len` is at most the size asked for, and the first `len` items have been written.
    #[inline]
    pub unsafe fn set_len(&mut self, len: usize) {
        self.len = len;
    }
}

impl<T> Deref for Writer<'_, T> {
    type Target = [T];

    #[inline]
    fn deref(&self) -> &[T] {
        // SAFETY: the first `len` items are initialized.
        unsafe { slice::from_raw_parts(self.room.as_ptr().cast(), self.len) }
    }
}

impl<T> DerefMut for Writer<'_, T> {
    #[inline]
    fn deref_mut(&mut self) -> &mut [T] {
        // SAFETY: the first `len` items are initialized.
        unsafe { slice::from_raw_parts_mut(self.room.as_mut_ptr().cast(), self.len) }
    }
}

impl<T: fmt::Debug> fmt::Debug for Writer<'_, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Writer").field(&&**self).finish()
    }
}

/// A delivered record. It dereferences to its items, which still lie where they were written.
#[derive(Clone, Copy, Debug)]
pub struct Record<'a, T> {
    pub(crate) items: &'a [T],
    pub(crate) bytes: &'a [u8],
    pub(crate) epoch: u64,
    pub(crate) is_metadata: bool,
}

impl<'a, T> Record<'a, T> {
    /// The bytes of a record from `push_bytes`, whose one item is its header. Other records have
    /// none. They lie where they were written, at any alignment.
    #[inline]
    pub fn bytes(&self) -> &'a [u8] {
        self.bytes
    }

    /// Whether this came from [`Batch::push_once`](crate::Batch::push_once). If so, it has exactly
    /// one item.
    #[inline]
    pub fn is_metadata(&self) -> bool {
        self.is_metadata
    }

    /// The epoch that the record belongs to.
    #[inline]
    pub fn epoch(&self) -> u64 {
        self.epoch
    }
}

impl<T> Deref for Record<'_, T> {
    type Target = [T];

    #[inline]
    fn deref(&self) -> &[T] {
        self.items
    }
}
