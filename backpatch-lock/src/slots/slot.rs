//! Call slots: the crate's own, and the trait for an embedder's.

use std::fmt;
use std::marker::PhantomData;
use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Release};

use super::target::{Target, Word};
use crate::sync::{AtomicPtr, const_unless_loom};

/// A place that callers read to find a method's code, and that a
/// [`SlotTable`](crate::SlotTable) keeps up to date.
///
/// [`Slot`] implements it, as does a reference, `Box` or `Arc` to any implementation. Implement it
/// for a slot of your own, such as a vtable entry or a jump in generated code:
///
/// ```
/// use std::sync::atomic::{AtomicU32, Ordering};
/// use backpatch_lock::{CallSlot, SlotTable};
///
/// /// A vtable entry that holds an offset into the code heap.
/// struct Compressed<'a> {
///     entry: &'a AtomicU32,
///     code_heap: usize,
/// }
///
/// impl CallSlot for Compressed<'_> {
///     type Target = usize;
///
///     fn address(&self) -> usize {
///         self.entry.as_ptr().addr()
///     }
///
///     fn patch(&self, target: usize) {
///         let offset = u32::try_from(target - self.code_heap).expect("outside the code heap");
///         self.entry.store(offset, Ordering::Release);
///     }
/// }
///
/// let entry = AtomicU32::new(0);
/// let mut table = SlotTable::new(0x7000);
/// table.register("toString", Compressed { entry: &entry, code_heap: 0x7000 });
/// table.retarget("toString", 0x7040);
/// assert_eq!(entry.load(Ordering::Acquire), 0x40);
/// ```
pub trait CallSlot {
    /// What the slot points at.
    type Target: Target;

    /// Identifies the slot: two handles are the same slot if their addresses are equal. It must
    /// not change when the handle moves or while the slot is registered, and is never dereferenced.
    fn address(&self) -> usize;

    /// Points the slot at `target`.
    ///
    /// Callers read the slot meanwhile, so the write must be atomic, and should be a release. One
    /// that rewrites an instruction also does whatever cache maintenance the CPU requires.
    fn patch(&self, target: Self::Target);
}

macro_rules! handles_are_call_slots {
    ($($handle:ty),*) => {$(
        impl<S: CallSlot + ?Sized> CallSlot for $handle {
            type Target = S::Target;

            #[inline]
            fn address(&self) -> usize {
                (**self).address()
            }

            #[inline]
            fn patch(&self, target: S::Target) {
                (**self).patch(target);
            }
        }
    )*};
}
handles_are_call_slots!(&S, Box<S>, Arc<S>);

/// A call slot that is read with one load and no lock.
///
/// Keep it wherever callers look, and give the table a `&Slot` or an `Arc<Slot>`. A table
/// refuses a bare `Slot`, which it would move and no caller could read.
///
/// # Layout
///
/// `Slot<T>` is `repr(transparent)` over an [`AtomicPtr`](std::sync::atomic::AtomicPtr) that holds
/// the bits of the `T`. So `[Slot<T>; N]` is a vtable, and generated code may read a slot with one
/// pointer-sized atomic load from its address.
///
/// ```
/// use backpatch_lock::Slot;
///
/// extern "C" fn stub(_: i64) -> i64 {
///     -1
/// }
/// static VTABLE: [Slot<extern "C" fn(i64) -> i64>; 4] = [const { Slot::new(stub as _) }; 4];
///
/// assert_eq!(size_of_val(&VTABLE), 4 * size_of::<usize>());
/// assert_eq!(VTABLE[2].load()(7), -1);
/// ```
///
/// # Targets that borrow
///
/// A slot may point at a reference:
///
/// ```
/// # use backpatch_lock::{CallSlot, Slot};
/// fn repoint(slot: &Slot<&'static u8>, code: &'static u8) {
///     Slot::<&u8>::patch(slot, code);
/// }
/// ```
///
/// Like any cell, it is invariant, so it never takes one that lives less long than it promises:
///
/// ```compile_fail
/// # use backpatch_lock::{CallSlot, Slot};
/// fn repoint(slot: &Slot<&'static u8>, code: &u8) {
///     Slot::<&u8>::patch(slot, code);
/// }
/// ```
#[repr(transparent)]
pub struct Slot<T> {
    /// Always the bits of a valid `T`.
    word: AtomicPtr<()>,
    target: PhantomData<Word<T>>,
}

impl<T: Target> Slot<T> {
    const_unless_loom! {
        /// Makes a slot that points at `target`, such as the stub, or code that registers it.
        pub fn new(target: T) -> Self {
            Self { word: AtomicPtr::new(Word::new(target).raw()), target: PhantomData }
        }
    }

    /// The current target. It is one acquire load, and is safe in a signal handler.
    ///
    /// The caller sees whatever was written before the slot was pointed at that target.
    #[inline]
    pub fn load(&self) -> T {
        // Acquire: pairs with the store in `patch`.
        let raw = self.word.load(Acquire);
        // SAFETY: `new` and `patch` are the only writers, and each stores a `T`.
        unsafe { Word::from_raw(raw) }.get()
    }
}

impl<T: Target> CallSlot for Slot<T> {
    type Target = T;

    #[inline]
    fn address(&self) -> usize {
        std::ptr::from_ref(self).addr()
    }

    #[inline]
    fn patch(&self, target: T) {
        // Release: pairs with `load`.
        self.word.store(Word::new(target).raw(), Release);
    }
}

impl<T: Target + fmt::Debug> fmt::Debug for Slot<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Slot").field(&self.load()).finish()
    }
}
