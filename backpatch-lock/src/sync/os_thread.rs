//! Numbers for OS threads, which tell whether a fork has left one behind.

use std::cell::Cell;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use super::imp::thread_local;

thread_local! {
    static OWN: Cell<usize> = const { Cell::new(0) };
}

// Relaxed throughout: the first only hands out numbers, and the rest change while there is one thread.
static LAST: AtomicUsize = AtomicUsize::new(0);
static LAST_AT_FORK: AtomicUsize = AtomicUsize::new(0);
static FORKER: AtomicUsize = AtomicUsize::new(0);

/// The calling thread's number, which is not zero.
#[inline]
pub(crate) fn own() -> usize {
    match OWN.with(Cell::get) {
        0 => assign(),
        number => number,
    }
}

#[cold]
fn assign() -> usize {
    watch_for_forks();
    let number = LAST.fetch_add(1, Relaxed).checked_add(1).expect("too many threads to number");
    OWN.with(|own| own.set(number));
    number
}

/// Whether the process has been forked since a thread was first numbered.
pub(crate) fn may_any_be_lost() -> bool {
    LAST_AT_FORK.load(Relaxed) != 0
}

pub(crate) fn is_lost(number: usize) -> bool {
    (1..=LAST_AT_FORK.load(Relaxed)).contains(&number) && number != FORKER.load(Relaxed)
}

fn watch_for_forks() {
    #[cfg(all(unix, not(all(loom, feature = "loom")), not(miri), not(target_os = "emscripten")))]
    {
        use std::sync::atomic::AtomicBool;
        extern "C" fn in_child() {
            FORKER.store(OWN.get(), Relaxed);
            LAST_AT_FORK.store(LAST.load(Relaxed), Relaxed);
        }
        // Threads that race here each register it, so that none goes on unwatched.
        static IS_WATCHING: AtomicBool = AtomicBool::new(false);
        if !IS_WATCHING.load(Relaxed) {
            // SAFETY: the handler uses only atomics, and a thread-local with no destructor.
            unsafe { libc::pthread_atfork(None, None, Some(in_child)) };
            IS_WATCHING.store(true, Relaxed);
        }
    }
}
