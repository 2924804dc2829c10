//! Copying and comparing arrays.
//!
//! Other threads may be writing them, so Rust must not take the work for accesses of its own. The C
//! library does it, behind a pointer that the optimizer cannot see through. That races only as
//! compiled guest code does, and any bits are a number.

use std::hint::black_box;
use std::ops::Range;
use std::ptr::with_exposed_provenance_mut as pointer;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU16, AtomicU64};

use super::access::PIECE;
use super::{ARRAY_DATA, Access, Object, View};
use crate::runtime::Fault;

/// An array, and where in it a run of elements starts.
pub type Run<'gc> = (Option<Object<'gc>>, i32);

/// A call of `System.arraycopy` that has passed its checks.
#[derive(Clone, Copy)]
pub struct ArrayCopy<'gc> {
    source: Object<'gc>,
    from: usize,
    target: Object<'gc>,
    to: usize,
    count: usize,
}

impl<'gc> ArrayCopy<'gc> {
    #[inline]
    pub fn new(from: Run<'gc>, to: Run<'gc>, count: i32) -> Result<Self, Fault> {
        let (source, target) = from.0.zip(to.0).ok_or(Fault::NullPointer)?;
        assert!(std::ptr::eq(source.view().vm(), target.view().vm()), "arrays of two runtimes");
        let is_same_class = source.class_word() == target.class_word();
        let hold_references = || source.row().holds_references && target.row().holds_references;
        if source.length().is_none() || !(is_same_class || hold_references()) {
            return Err(Fault::ArrayStore(source.class_word()));
        }
        let count = usize::try_from(count).or(Err(Fault::CopyOutOfBounds))?;
        let start = |array: Object, start: i32| {
            let start = usize::try_from(start).ok().filter(|it| Some(it + count) <= array.length());
            start.ok_or(Fault::CopyOutOfBounds)
        };
        Ok(Self { source, from: start(source, from.1)?, target, to: start(target, to.1)?, count })
    }

    #[inline]
    fn element_size(self) -> usize {
        self.source.row().element_size as usize
    }

    /// Whether it may be done with no poll.
    #[inline]
    pub fn is_short(self) -> bool {
        self.count * self.element_size() <= PIECE
    }

    /// Not a safepoint.
    #[inline]
    pub fn run(self) -> Result<(), Fault> {
        let Self { source, from, target, to, count } = self;
        if !source.row().holds_references {
            let size = self.element_size();
            let at = |array: Object, index: usize| {
                pointer(array.bits() as usize + ARRAY_DATA as usize + index * size)
            };
            let memmove = black_box(libc::memmove as unsafe extern "C" fn(_, *const _, _) -> _);
            // SAFETY: both runs are inside their arrays, which are of one class.
            unsafe { memmove(at(target, to), at(source, from), count * size) };
            return Ok(());
        }

        // One at a time, since a racing thread must never see half of a reference.
        // SAFETY: both are arrays of references.
        let [sources, targets] = [source, target].map(|it| unsafe { it.address().elements() });
        let (sources, targets): (&[AtomicU64], _) = (&sources[from..][..count], &targets[to..]);
        let (view, targets) = (source.view(), &targets[..count]);
        let (mut pairs, mut outcome) = (sources.iter().zip(targets), Ok(()));
        let (heap, mut has_young) = (&view.vm().heap, false);
        let mut store = |to: &AtomicU64, bits| {
            to.store(bits, Relaxed);
            has_young |= heap.is_young(bits);
        };
        if source.class_word() != target.class_word() {
            let holder = target.row();
            outcome = pairs.try_for_each(|(from, to)| {
                let bits = from.load(Relaxed);
                // SAFETY: it is an element of an array of references.
                match unsafe { view.nullable(bits) }.map(Object::class_word) {
                    Some(class) if !view.vm().classes.can_store(holder, class) => {
                        return Err(Fault::ArrayStore(class));
                    }
                    _ => store(to, bits),
                }
                Ok(())
            });
        } else if to < from {
            pairs.for_each(|(from, to)| store(to, from.load(Relaxed)));
        } else {
            pairs.rev().for_each(|(from, to)| store(to, from.load(Relaxed)));
        }
        if has_young {
            // SAFETY: the target is an array of references.
            unsafe { heap.remember_all(targets) };
        }
        outcome
    }
}

/// Not a safepoint.
#[inline]
pub fn same_chars(a: &[AtomicU16], b: &[AtomicU16]) -> bool {
    let memcmp = black_box(libc::memcmp as unsafe extern "C" fn(_, _, _) -> _);
    // SAFETY: both have that many bytes.
    a.len() == b.len() && unsafe { memcmp(a.as_ptr().cast(), b.as_ptr().cast(), 2 * a.len()) } == 0
}

/// These poll between pieces. Each gets its operands from a closure, since they borrow the thread.
impl Access<'_> {
    pub fn copy_array(
        &mut self,
        copy: impl FnOnce(View) -> Result<ArrayCopy, Fault>,
    ) -> Result<(), Fault> {
        let whole = copy(self.view())?;
        if whole.is_short() {
            return whole.run();
        }
        let ArrayCopy { source, from, target, to, count } = whole;
        let is_backwards = source == target && from < to;
        let (source, target, size) = (source.root(), target.root(), whole.element_size());
        self.in_pieces(count, size, |view, Range { start, end }| {
            let skipped = if is_backwards { count - end } else { start };
            let (source, target) = (source.read(view), target.read(view));
            let (from, to) = (from + skipped, to + skipped);
            ArrayCopy { source, from, target, to, count: end - start }.run()
        })
    }

    /// Whether two arrays are `char[]`s with the same elements.
    pub fn same_chars(
        &mut self,
        arrays: impl FnOnce(View) -> Result<[Object; 2], Fault>,
    ) -> Result<bool, Fault> {
        let [a, b] = arrays(self.view())?;
        let length = match a.chars().zip(b.chars()) {
            Some((a, b)) if size_of_val(a) <= PIECE || a.len() != b.len() => {
                return Ok(same_chars(a, b));
            }
            Some((a, _)) => a.len(),
            None => return Ok(false),
        };
        let roots = [a.root(), b.root()];
        let compared = self.in_pieces(length, 2, |view, piece| {
            let [a, b] = roots.each_ref().map(|it| it.read(view).chars().unwrap_or_default());
            same_chars(&a[piece.clone()], &b[piece]).then_some(()).ok_or(())
        });
        Ok(compared.is_ok())
    }
}
