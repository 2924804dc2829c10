//! For the few steps that cannot be left half done.

/// Runs `f`, and aborts the process if it panics, once the panic has been reported.
#[inline]
pub(crate) fn abort_on_panic<R>(f: impl FnOnce() -> R) -> R {
    struct Abort;
    impl Drop for Abort {
        fn drop(&mut self) {
            std::process::abort();
        }
    }
    let abort = Abort;
    let result = f();
    std::mem::forget(abort);
    result
}

/// For misuse after which a caught panic would be unsound.
#[cold]
#[track_caller]
pub(crate) fn abort_with(message: &str) -> ! {
    let site = std::panic::Location::caller();
    super::stderr::print(format_args!("suspend-point: at {site}: {message}\n"));
    std::process::abort()
}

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
