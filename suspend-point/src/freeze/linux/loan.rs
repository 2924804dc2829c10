//! A value that its owner lends to signal handlers, one at a time, and can take back.
//!
//! The atomic comes from the parent module, so that the loom models can compile this file.

use std::ptr;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use super::{AtomicPtr, nap};

/// It is null, or the value's address, or [`Self::IN_USE`].
pub struct Loan<T>(AtomicPtr<T>);

impl<T> Loan<T> {
    const IN_USE: *mut T = ptr::without_provenance_mut(usize::MAX);

    pub fn new() -> Self {
        Self(AtomicPtr::new(ptr::null_mut()))
    }

    /// Says whether `value` is now on loan, which it is not if another is.
    ///
    /// # Safety
    ///
    /// It must stay valid until it is recalled, and be fit for any thread that borrows it.
    pub unsafe fn lend(&self, value: *const T) -> bool {
        // Release pairs with `try_with`.
        self.0.compare_exchange(ptr::null_mut(), value.cast_mut(), Release, Relaxed).is_ok()
    }

    /// Runs `f`, unless nothing is on loan or somebody else has it. It never waits.
    pub fn try_with<R>(&self, f: impl FnOnce(&T) -> R) -> Option<R> {
        let take =
            |value: *mut T| (!value.is_null() && value != Self::IN_USE).then_some(Self::IN_USE);
        // Acquire pairs with `lend`, and with the last borrower's store.
        let value = self.0.fetch_update(Acquire, Relaxed, take).ok()?;
        // SAFETY: the lender's promise. `recall` waits for the store below.
        let result = f(unsafe { &*value });
        // Release pairs with the next borrower, and with `recall`.
        self.0.swap(value, Release);
        Some(result)
    }

    /// Waits for the borrower, if there is one, and ends the loan.
    pub fn recall(&self) {
        let end = |value| (value != Self::IN_USE).then_some(ptr::null_mut());
        // Acquire pairs with the last borrower's store.
        while self.0.fetch_update(Acquire, Relaxed, end).is_err() {
            nap();
        }
    }

    pub fn is_in_use(&self) -> bool {
        self.0.load(Relaxed) == Self::IN_USE
    }

    /// The lender and any borrower were lost in a fork.
    pub fn reset(&self) {
        self.0.store(ptr::null_mut(), Relaxed);
    }
}
