//! What a slot can point at, and its form as one machine word.

use std::marker::PhantomData;
use std::num::NonZeroUsize;
use std::ptr::NonNull;

/// What a slot points at: a code address, in any form that fits one atomic pointer.
///
/// It is implemented for `usize`, thin pointers, shared references, and function pointers of up to
/// twelve arguments with the Rust or C ABI. A function pointer that takes a reference has a type
/// that no generic implementation can cover, so wrap it with [`fn_target!`](crate::fn_target).
///
/// # Safety
///
/// The type must have the size of a pointer and no padding or other uninitialized bytes, and it
/// must be sound to copy a value to another thread.
pub unsafe trait Target: Copy {}

// SAFETY: a plain integer of a pointer's size.
unsafe impl Target for usize {}
// SAFETY: a plain integer of a pointer's size.
unsafe impl Target for NonZeroUsize {}
// SAFETY: a thin pointer, which gives no access without `unsafe`. `AtomicPtr` shares the same.
unsafe impl<T> Target for *const T {}
// SAFETY: as for `*const T`.
unsafe impl<T> Target for *mut T {}
// SAFETY: as for `*const T`.
unsafe impl<T> Target for NonNull<T> {}
// SAFETY: a thin pointer, and `Send` because `T` is `Sync`.
unsafe impl<T: Sync> Target for &T {}

macro_rules! fn_pointers_are_targets {
    (@one [$($kind:tt)*] $($arg:ident)*) => {
        // SAFETY: a function pointer is `Send` and has no padding. `Word::new` checks its size.
        unsafe impl<R, $($arg),*> Target for $($kind)* fn($($arg),*) -> R {}
    };
    (@each_kind $($arg:ident)*) => {
        fn_pointers_are_targets!(@one [] $($arg)*);
        fn_pointers_are_targets!(@one [unsafe] $($arg)*);
        fn_pointers_are_targets!(@one [extern "C"] $($arg)*);
        fn_pointers_are_targets!(@one [unsafe extern "C"] $($arg)*);
    };
    ($($first:ident $($rest:ident)*)?) => {
        fn_pointers_are_targets!(@each_kind $($first $($rest)*)?);
        $(fn_pointers_are_targets!($($rest)*);)?
    };
}
fn_pointers_are_targets!(A B C D E F G H I J K L);

/// Declares a [`Target`] that wraps any function pointer, with no `unsafe` on your side.
///
/// Use it for a signature that takes references, or for an ABI other than Rust and C. The struct
/// is `repr(transparent)`, `Clone`, `Copy` and `Debug`.
///
/// ```
/// backpatch_lock::fn_target! {
///     /// A method's entry point.
///     pub struct Entry(pub fn(&mut Vec<i64>) -> usize);
/// }
///
/// let slot = backpatch_lock::Slot::new(Entry(|stack| stack.len()));
/// assert_eq!(slot.load().0(&mut vec![1, 2]), 2);
/// ```
///
/// Anything but a function pointer, written out in full, is refused:
///
/// ```compile_fail
/// backpatch_lock::fn_target! {
///     pub struct Entry(pub (u32, u16));
/// }
/// ```
#[macro_export]
macro_rules! fn_target {
    // Other attributes are refused, since one could replace the struct that the impl vouches for.
    ($(#[doc = $doc:expr])* $vis:vis struct $name:ident($($field:tt)+);) => {
        $crate::fn_target!(@must_be_fn_pointer $($field)+);

        $(#[doc = $doc])*
        #[derive(Clone, Copy, Debug)]
        #[repr(transparent)]
        $vis struct $name($($field)+);

        // SAFETY: the struct is transparent, and its one field is a function pointer.
        unsafe impl $crate::Target for $name {}
    };
    (@must_be_fn_pointer
        $vis:vis $(for<$($lifetime:lifetime),*>)? $(unsafe)? $(extern $($abi:literal)?)?
        fn($($args:tt)*) $(-> $ret:ty)?
    ) => {};
}

/// A `T` in the form that an atomic holds. It is invariant in `T`, as any cell must be.
pub(crate) struct Word<T>(*mut (), PhantomData<fn(T) -> T>);

// SAFETY: a `Word` is made only from a `Target`, which may be copied to another thread.
unsafe impl<T> Send for Word<T> {}
// SAFETY: a shared `Word` can only be copied.
unsafe impl<T> Sync for Word<T> {}

/// `transmute` refuses a generic type, and a trait's method could not be `const`.
union Bits<T: Copy> {
    target: T,
    raw: *mut (),
}

impl<T: Target> Word<T> {
    #[inline]
    pub(crate) const fn new(target: T) -> Self {
        const { assert!(size_of::<T>() == size_of::<*mut ()>(), "a target must be pointer-sized") };
        // SAFETY: the sizes match, and a `Target` has no uninitialized bytes.
        Self(unsafe { Bits { target }.raw }, PhantomData)
    }

    /// # Safety
    ///
    /// `raw` must hold the bits of a valid `T`.
    #[inline]
    pub(crate) unsafe fn from_raw(raw: *mut ()) -> Self {
        Self(raw, PhantomData)
    }

    #[inline]
    pub(crate) const fn raw(self) -> *mut () {
        self.0
    }

    #[inline]
    pub(crate) fn get(self) -> T {
        // SAFETY: both constructors require the bits of a valid `T`.
        unsafe { Bits { raw: self.0 }.target }
    }
}

impl<T> Clone for Word<T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T> Copy for Word<T> {}

impl<T> PartialEq for Word<T> {
    fn eq(&self, other: &Self) -> bool {
        self.0 == other.0
    }
}
