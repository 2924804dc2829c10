//! The layout of objects, and access to them.
//!
//! | Bytes | Content |
//! | --- | --- |
//! | -8..0 | the identity hash, if the object has moved since it was given one |
//! | 0..4 | the [`ClassWord`] |
//! | 4..8 | the [`LockWord`] |
//! | 8.. | an object's fields |
//! | 8..12, 16.. | an array's length and elements |
//!
//! Every access is atomic, so a guest's data race is not undefined behaviour in the host.

use std::num::NonZeroU64;
use std::sync::atomic::Ordering::{self, Relaxed};
use std::sync::atomic::{AtomicU8, AtomicU16, AtomicU32, AtomicU64};

use crate::bytecode::Storage;
use crate::runtime::ClassWord;

const _: () = assert!(cfg!(target_endian = "little") && size_of::<usize>() == 8);

pub const CLASS_WORD: u32 = 0;
pub const LOCK_WORD: u32 = 4;
pub const ARRAY_LENGTH: u32 = 8;
pub const ARRAY_DATA: u32 = 16;

/// The parts of the second half of a header.
pub struct LockWord;

impl LockWord {
    /// Threads are waiting to enter the monitor.
    pub const QUEUED: u32 = 1;
    /// The object has an identity hash.
    pub const HASHED: u32 = 2;
    /// That hash is in the word before the object. Until then it follows from the address.
    pub const HASH_STORED: u32 = 4;
    pub const HASH_BITS: u32 = Self::HASHED | Self::HASH_STORED;
    /// The rest is the id of the thread that holds the monitor, or zero.
    pub const OWNER_SHIFT: u32 = 3;
    pub const OWNER: u32 = u32::MAX << Self::OWNER_SHIFT;
}

/// The bytes that an array occupies.
pub fn array_size(element: Storage, length: u32) -> usize {
    (ARRAY_DATA as usize + element.size() as usize * length as usize).next_multiple_of(8)
}

/// Where an object was.
///
/// The collector moves objects and does not know of this copy. So each `unsafe` method also asks that
/// it be from since the thread's last safepoint. An [`Object`](super::Object) has that checked.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Ref(NonZeroU64);

impl Ref {
    /// `None` for null.
    #[inline(always)]
    pub(crate) fn new(bits: u64) -> Option<Self> {
        NonZeroU64::new(bits).map(Self)
    }

    #[inline(always)]
    pub fn bits(self) -> u64 {
        self.0.get()
    }

    /// # Safety
    ///
    /// The object has a field or element of `T`'s size at `offset`, and `T` is an atomic.
    #[inline(always)]
    pub(super) unsafe fn at<'a, T>(self, offset: usize) -> &'a T {
        // SAFETY: the caller's promise; fields and elements are aligned to their size.
        unsafe { &*std::ptr::with_exposed_provenance(self.bits() as usize + offset) }
    }

    /// # Safety
    ///
    /// Only what every method here asks.
    #[inline(always)]
    pub unsafe fn class(self) -> ClassWord {
        // SAFETY: every object has a header.
        ClassWord(unsafe { self.at::<AtomicU32>(CLASS_WORD as usize) }.load(Relaxed))
    }

    /// # Safety
    ///
    /// The object is an array.
    #[inline(always)]
    pub unsafe fn length(self) -> u32 {
        // SAFETY: the caller's promise.
        unsafe { self.at::<AtomicU32>(ARRAY_LENGTH as usize) }.load(Relaxed)
    }

    /// Where element `index` of an array is.
    #[inline(always)]
    pub fn element_offset(element: Storage, index: u32) -> usize {
        ARRAY_DATA as usize + element.size() as usize * index as usize
    }

    /// Reads a field or element, zero-extended.
    ///
    /// # Safety
    ///
    /// The object has one of that size at `offset`.
    #[inline(always)]
    pub unsafe fn load(self, offset: usize, storage: Storage, order: Ordering) -> u64 {
        // SAFETY: the caller's promise.
        unsafe {
            match storage.size() {
                1 => self.at::<AtomicU8>(offset).load(order).into(),
                2 => self.at::<AtomicU16>(offset).load(order).into(),
                4 => self.at::<AtomicU32>(offset).load(order).into(),
                _ => self.at::<AtomicU64>(offset).load(order),
            }
        }
    }

    /// Writes a field or element, with no barrier.
    ///
    /// # Safety
    ///
    /// The object has one of that size at `offset`, and `bits` is a value of its type.
    #[inline(always)]
    pub(super) unsafe fn store(self, offset: usize, storage: Storage, bits: u64, order: Ordering) {
        // SAFETY: the caller's promise.
        unsafe {
            match storage.size() {
                1 => self.at::<AtomicU8>(offset).store(bits as u8, order),
                2 => self.at::<AtomicU16>(offset).store(bits as u16, order),
                4 => self.at::<AtomicU32>(offset).store(bits as u32, order),
                _ => self.at::<AtomicU64>(offset).store(bits, order),
            }
        }
    }

    /// An array's elements.
    ///
    /// # Safety
    ///
    /// The object is an array, and `T` has its elements' size. It is an atomic.
    pub(super) unsafe fn elements<'a, T>(self) -> &'a [T] {
        let data = std::ptr::with_exposed_provenance(self.bits() as usize + ARRAY_DATA as usize);
        // SAFETY: the caller's promise.
        unsafe { std::slice::from_raw_parts(data, self.length() as usize) }
    }
}
