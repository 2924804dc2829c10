//! For the steps that must be taken even after a panic.

/// Calls `f` when the result is dropped, on unwinding too.
#[inline]
pub(crate) fn finally(f: impl FnMut()) -> impl Drop {
    struct Finally<F: FnMut()>(F);
    impl<F: FnMut()> Drop for Finally<F> {
        #[inline]
        fn drop(&mut self) {
            self.0();
        }
    }
    Finally(f)
}

/// Calls `f` on each item, and goes on to the rest while one of the calls unwinds.
#[inline]
pub(crate) fn finish_each<I: Iterator>(items: I, f: impl FnMut(I::Item)) {
    struct Rest<I: Iterator, F: FnMut(I::Item)>(I, F);
    impl<I: Iterator, F: FnMut(I::Item)> Drop for Rest<I, F> {
        #[inline]
        fn drop(&mut self) {
            self.0.by_ref().for_each(&mut self.1);
        }
    }
    let mut rest = Rest(items, f);
    rest.0.by_ref().for_each(&mut rest.1);
}
