//! Copying and comparing arrays.

use std::hint::black_box;
use std::ptr::with_exposed_provenance_mut as pointer;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use crate::runtime::heap::{ARRAY_DATA, Ref};
use crate::runtime::{Classes, Fault};

/// An array, and where in it the run starts.
pub type Run = (Option<Ref>, i32);

/// `System.arraycopy`. Not a safepoint.
#[inline]
pub fn copy_array(classes: &Classes, from: Run, to: Run, count: i32) -> Result<(), Fault> {
    let (source, target) = from.0.zip(to.0).ok_or(Fault::NullPointer)?;
    let (source_row, target_row) = (classes.row(source.class()), classes.row(target.class()));
    let is_same_class = source.class() == target.class();
    let hold_references = source_row.holds_references && target_row.holds_references;
    if source_row.element_size == 0 || !(is_same_class || hold_references) {
        return Err(Fault::ArrayStore(source.class()));
    }
    let range = |array: Ref, start: i32| {
        let (start, count) = (usize::try_from(start).ok()?, usize::try_from(count).ok()?);
        // SAFETY: both are arrays.
        (start + count <= unsafe { array.length() } as usize).then_some(start..start + count)
    };
    let ranges = range(source, from.1).zip(range(target, to.1));
    let (from, to) = ranges.ok_or(Fault::CopyOutOfBounds)?;

    if !hold_references {
        let size = source_row.element_size as usize;
        let at =
            |array: Ref, index| pointer(array.bits() as usize + ARRAY_DATA as usize + index * size);
        // Other threads may be using the arrays, so Rust must not take this for a copy of its own.
        // As foreign code it races only as compiled guest code does, and any bits are a number.
        let memmove = black_box(libc::memmove as unsafe extern "C" fn(_, *const _, _) -> _);
        // SAFETY: both runs are inside their arrays.
        unsafe { memmove(at(target, to.start), at(source, from.start), from.len() * size) };
        return Ok(());
    }

    // One at a time, since a racing thread must never see half of a reference.
    // SAFETY: both are arrays of references.
    let (from, to) =
        unsafe { (&source.elements::<AtomicU64>()[from], &target.elements::<AtomicU64>()[to]) };
    let mut pairs = from.iter().zip(to);
    let copy = |(from, to): (&AtomicU64, &AtomicU64)| to.store(from.load(Relaxed), Relaxed);
    if !is_same_class {
        return pairs.try_for_each(|(from, to)| {
            let bits = from.load(Relaxed);
            // SAFETY: it is an element of an array of references.
            let class = unsafe { Ref::from_bits(bits) }.map(Ref::class);
            if let Some(class) = class.filter(|&class| !classes.can_store(target.class(), class)) {
                return Err(Fault::ArrayStore(class));
            }
            to.store(bits, Relaxed);
            Ok(())
        });
    } else if to.as_ptr() < from.as_ptr() {
        pairs.for_each(copy);
    } else {
        pairs.rev().for_each(copy);
    }
    Ok(())
}

/// Not a safepoint.
///
/// # Safety
///
/// Each is the `char[]` of a string, which nothing writes.
#[inline]
pub unsafe fn same_chars(a: Ref, b: Ref) -> bool {
    // SAFETY: the caller's promise.
    unsafe { a.elements::<u16>() == b.elements::<u16>() }
}
