//! `System.arraycopy`.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU8, AtomicU16, AtomicU32, AtomicU64};

use crate::runtime::heap::Ref;
use crate::runtime::{Classes, Fault};

/// An array, and where in it the run starts.
pub type Run = (Option<Ref>, i32);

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

    // Element by element, since other threads may be using the arrays.
    macro_rules! copy_as {
        ($atomic:ty) => {{
            // SAFETY: it is an array with elements of this size.
            let from = &unsafe { source.elements::<$atomic>() }[from];
            // SAFETY: so is this.
            let to = &unsafe { target.elements::<$atomic>() }[to];
            let pairs = from.iter().zip(to);
            let copy = |(from, to): (&$atomic, &$atomic)| to.store(from.load(Relaxed), Relaxed);
            if to.as_ptr() < from.as_ptr() {
                pairs.for_each(copy)
            } else {
                pairs.rev().for_each(copy)
            }
        }};
    }
    match source_row.element_size {
        1 => copy_as!(AtomicU8),
        2 => copy_as!(AtomicU16),
        4 => copy_as!(AtomicU32),
        _ if is_same_class => copy_as!(AtomicU64),
        _ => {
            // SAFETY: both are arrays of references.
            let (sources, targets) =
                unsafe { (source.elements::<AtomicU64>(), target.elements::<AtomicU64>()) };
            for (from, to) in sources[from].iter().zip(&targets[to]) {
                let bits = from.load(Relaxed);
                // SAFETY: it is an element of an array of references.
                match unsafe { Ref::from_bits(bits) }.map(Ref::class) {
                    Some(class) if !classes.can_store(target.class(), class) => {
                        return Err(Fault::ArrayStore(class));
                    }
                    _ => to.store(bits, Relaxed),
                }
            }
        }
    }
    Ok(())
}
