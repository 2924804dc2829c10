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
