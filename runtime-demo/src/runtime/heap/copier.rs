//! Copying objects, for either kind of collection.
//!
//! It copies depth first, so that an object ends up beside what it refers to: a string beside its
//! characters, a node beside its children. It needs no memory that grows with the heap, which may
//! have run out. The fields that have yet to be updated are on a small stack. An array of references,
//! or an object whose fields do not fit there, waits in a list that runs through the originals, which
//! are dead.

use std::arch::asm;
use std::hint::cold_path;
use std::ops::Range;
use std::ptr::{null_mut, with_exposed_provenance_mut as pointer};
use std::sync::atomic::AtomicU64;

use super::{ARRAY_DATA, ARRAY_LENGTH, Heap, LOCK_WORD, LockWord};
use crate::runtime::{ClassWord, Classes, Row, Vm};

/// Set in the header of an object that has been copied; the rest is the new address. A class word
/// is a multiple of 8.
const FORWARDED: u64 = 1;

const HASHED: u64 = (LockWord::HASHED as u64) << (8 * LOCK_WORD);
const HASH_STORED: u64 = (LockWord::HASH_STORED as u64) << (8 * LOCK_WORD);

/// The word of an original that says which is next in the list. An object with a reference has it.
const NEXT: usize = 1;

/// An object of no more words than this is copied as if it had that many, which is quicker than a call.
/// Every space has slack for the overshoot.
const SMALL: usize = 4;

const STACK: usize = 256;

/// How many bytes ahead the cache is filled. Objects that were made together are mostly copied together,
/// but in an order that the processor cannot foresee.
const READ_AHEAD: usize = 2048;
const WRITE_AHEAD: usize = 1024;

/// Where a reference is, and the original that it still refers to.
type Pending = (*mut u64, *mut u64);

/// The layout of the objects with this header, which are no arrays, and have no hash and at most
/// [`SMALL`] words.
struct Small {
    header: u64,
    words: usize,
    /// As [`Row::first_references`].
    references: u8,
}

impl Small {
    /// No object has its header, since a hash is stored only if there is one.
    const NONE: Self = Self { header: HASH_STORED, words: 0, references: 0 };

    #[inline(always)]
    fn of(row: &Row, header: u64) -> Self {
        let (words, references) = (row.size as usize / 8, row.first_references);
        let is_small = row.element_size == 0 && words <= SMALL;
        if is_small { Self { header, words, references } } else { Self::NONE }
    }
}

/// Every thread is stopped while one exists, so it reads and writes objects without atomics.
pub(super) struct Copier<'a> {
    classes: &'a Classes,
    heap: &'a Heap,
    from: Range<usize>,
    /// The end of what has been copied.
    free: *mut u64,
    /// The first original in the list, or null.
    listed: *mut u64,
    stack: [Pending; STACK],
}

impl<'a> Copier<'a> {
    /// # Safety
    ///
    /// Every thread is stopped. There is room at `to` for all the objects in `from`, each with a word
    /// for its hash if it has one, and every reference to one of those will be updated.
    pub unsafe fn new(vm: &'a Vm, (from, to): (Range<usize>, usize)) -> Self {
        let (classes, heap, stack) = (&vm.classes, &vm.heap, [(null_mut(), null_mut()); STACK]);
        Self { classes, heap, from, free: pointer(to), listed: null_mut(), stack }
    }

    /// The end of what has been copied.
    pub fn end(&self) -> usize {
        self.free.addr()
    }

    /// Copies all that `cell` reaches, and updates it.
    ///
    /// # Safety
    ///
    /// It holds a reference.
    #[inline]
    pub unsafe fn update(&mut self, cell: &AtomicU64) {
        // SAFETY: the caller's promise.
        unsafe { self.update_word(cell.as_ptr()) };
        while !self.listed.is_null() {
            self.scan_listed();
        }
    }

    /// # Safety
    ///
    /// `slot` holds a reference.
    #[inline(always)]
    unsafe fn update_word(&mut self, slot: *mut u64) {
        // SAFETY: the caller's promise.
        unsafe { original(&self.from, slot.read()).inspect(|&old| self.copy((slot, old))) };
    }

    /// Takes the first object off the list, and updates its copy's references.
    fn scan_listed(&mut self) {
        let (old, classes) = (self.listed, self.classes);
        // SAFETY: `copy` listed it, and the row says where its copy has references.
        unsafe {
            self.listed = old.add(NEXT).cast::<*mut u64>().read();
            let new = pointer::<u64>((old.read() ^ FORWARDED) as usize);
            let row = classes.row(ClassWord(new.read() as u32));
            if row.holds_references {
                let elements = new.byte_add(ARRAY_DATA as usize);
                (0..length_of(new)).for_each(|index| self.update_word(elements.add(index)));
            }
            for &offset in row.references() {
                self.update_word(new.byte_add(offset as usize));
            }
        }
    }

    /// Copies or lists all that an object reaches, unless that has been done.
    ///
    /// # Safety
    ///
    /// `first` is what its type says.
    #[inline(never)]
    unsafe fn copy(&mut self, first: Pending) {
        let (from, mut free) = (self.from.clone(), self.free);
        let ((mut slot, mut old), mut depth) = (first, 0);
        // While objects are alike, the processor need not wait for a header to go on.
        let mut last = Small::NONE;
        loop {
            // SAFETY: `old` is an object, `new`'s promise leaves room for its copy, and the depth is
            // checked before it grows.
            unsafe {
                let (header, mut next) = (old.read(), None);
                prefetch(old.wrapping_byte_add(READ_AHEAD));
                prefetch(free.wrapping_byte_add(WRITE_AHEAD));
                if header != last.header && header & (FORWARDED | HASHED) == 0 {
                    last = Small::of(self.classes.row(ClassWord(header as u32)), header);
                }
                if header == last.header && depth + SMALL <= STACK {
                    forward((slot, old), free, SMALL);
                    for index in (1..SMALL).rev() {
                        if last.references & 1 << index != 0
                            && let Some(child) = original(&from, old.add(index).read())
                            && let Some(later) = next.replace((free.add(index), child))
                        {
                            *self.stack.get_unchecked_mut(depth) = later;
                            depth += 1;
                        }
                    }
                    free = free.add(last.words);
                } else if header & FORWARDED != 0 {
                    slot.write(header ^ FORWARDED);
                } else {
                    // Not so rare, but it leaves the registers to the loop.
                    cold_path();
                    (free, depth) = self.copy_one((slot, old), free, depth);
                }
                (slot, old) = match next {
                    Some(next) => next,
                    None if depth == 0 => break,
                    None => {
                        depth -= 1;
                        *self.stack.get_unchecked(depth)
                    }
                };
            }
        }
        self.free = free;
    }

    /// Copies any object to `free`, and stacks its fields or lists it. Returns `free` and the stack's
    /// `depth` as they then are.
    ///
    /// # Safety
    ///
    /// The object has not been copied, and `free` is the end of those that have.
    #[inline(never)]
    unsafe fn copy_one(
        &mut self,
        (slot, old): Pending,
        mut free: *mut u64,
        mut depth: usize,
    ) -> (*mut u64, usize) {
        // SAFETY: the caller's promise, and `new`'s. The row says where the object has references.
        unsafe {
            let (header, classes) = (old.read(), self.classes);
            let row = classes.row(ClassWord(header as u32));
            let (words, fields) = (size_of_object(row, old) / 8, row.references());
            if header & HASHED != 0 {
                free.write(self.hash_of(old));
                free = free.add(1);
            }
            forward((slot, old), free, words);
            if header & HASHED != 0 {
                free.write(header | HASH_STORED);
            }
            if row.holds_references || depth + fields.len() > STACK {
                old.add(NEXT).cast::<*mut u64>().write(self.listed);
                self.listed = old;
            } else {
                for offset in fields.iter().rev().map(|&offset| offset as usize) {
                    if let Some(child) = original(&self.from, old.byte_add(offset).read()) {
                        self.stack[depth] = (free.byte_add(offset), child);
                        depth += 1;
                    }
                }
            }
            (free.add(words), depth)
        }
    }

    /// # Safety
    ///
    /// `old` is an object that has a hash, and has not been copied.
    #[inline(always)]
    unsafe fn hash_of(&self, old: *mut u64) -> u64 {
        // SAFETY: the caller's promise, and the header says whether there is a word before it.
        unsafe {
            let is_stored = old.read() & HASH_STORED != 0;
            if is_stored { old.sub(1).read() } else { self.heap.hash_at(old.addr() as u64) }
        }
    }
}

/// Copies an object to `new`, and writes that address in the original's header and in the slot.
///
/// # Safety
///
/// It has that many `words`, or both numbers are small, and there is room for it at `new`.
#[inline(always)]
unsafe fn forward((slot, old): Pending, new: *mut u64, words: usize) {
    // SAFETY: the caller's promise, and the spaces' slack.
    unsafe {
        if words <= SMALL {
            new.cast::<[u64; SMALL]>().write(old.cast::<[u64; SMALL]>().read());
        } else {
            new.copy_from_nonoverlapping(old, words);
        }
        old.write(new.addr() as u64 | FORWARDED);
        slot.write(new.addr() as u64);
    }
}

/// Only a hint, so any address will do.
#[inline(always)]
fn prefetch(address: *mut u64) {
    // SAFETY: neither instruction faults or changes anything.
    unsafe {
        #[cfg(target_arch = "x86_64")]
        asm!("prefetcht0 [{}]", in(reg) address, options(nostack, readonly, preserves_flags));
        #[cfg(target_arch = "aarch64")]
        asm!("prfm pldl1keep, [{}]", in(reg) address, options(nostack, readonly, preserves_flags));
    }
}

/// The object, if `reference` is to one that moves.
#[inline(always)]
fn original(from: &Range<usize>, reference: u64) -> Option<*mut u64> {
    let address = reference as usize;
    (address.wrapping_sub(from.start) < from.end - from.start).then(|| pointer(address))
}

/// # Safety
///
/// `object` is an array.
#[inline(always)]
unsafe fn length_of(object: *mut u64) -> usize {
    // SAFETY: the caller's promise.
    unsafe { object.byte_add(ARRAY_LENGTH as usize).cast::<u32>().read() as usize }
}

/// # Safety
///
/// `object` is an instance of `row`'s class.
#[inline(always)]
unsafe fn size_of_object(row: &Row, object: *mut u64) -> usize {
    if row.element_size == 0 {
        return row.size as usize;
    }
    // SAFETY: it has an element size, so it is an array.
    let length = unsafe { length_of(object) };
    (ARRAY_DATA as usize + length * row.element_size as usize).next_multiple_of(8)
}
