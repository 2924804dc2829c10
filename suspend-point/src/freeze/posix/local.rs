//! What a registered thread keeps until it exits.
//!
//! It hangs on a pthread key. Unlike a Rust thread-local, that can be read in a signal handler, even
//! in a shared library, and set by another key's destructor. Its own destructor ends the thread's
//! registrations, leaked or not.

use std::cell::RefCell;
use std::ffi::c_void;
use std::io;
use std::num::NonZeroUsize;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use once_cell::race::OnceNonZeroUsize;

use super::check_pthread;
use crate::freeze::FREEZERS;
use crate::freeze::round::Entry;
use crate::freeze::sys::{self, AlternateStacks, Thread, process};

/// One more than the key. It is set with no lock, which a fork could leave taken.
static KEY: OnceNonZeroUsize = OnceNonZeroUsize::new();

fn made_key() -> Option<libc::pthread_key_t> {
    KEY.get().map(|it| (it.get() - 1) as _)
}

struct Local {
    entry: Arc<Entry>,
    stacks: RefCell<AlternateStacks>,
}

/// Runs `f` on the calling thread's record, if it has one. It is async-signal-safe.
fn with_local<R>(f: impl FnOnce(&Local) -> R) -> Option<R> {
    // SAFETY: the value is null or this thread's record, which is freed only after it is unset.
    unsafe { libc::pthread_getspecific(made_key()?).cast::<Local>().as_ref() }.map(f)
}

pub fn with_own_entry<R>(f: impl FnOnce(&Entry) -> R) -> Option<R> {
    with_local(|local| f(&local.entry))
}

/// The calling thread's entry, with room for the handler on its alternate stack.
pub fn own_entry() -> io::Result<Arc<Entry>> {
    // A fork by a bare system call runs no handlers.
    follow_fork();
    if with_local(|_| ()).is_none() {
        let (key, entry) = (key()?, Arc::new(Entry::new(Thread::current())));
        let local = Box::into_raw(Box::new(Local { entry, stacks: RefCell::default() }));
        // SAFETY: the key exists. If it does not take the record, that is still ours.
        unsafe {
            check_pthread(libc::pthread_setspecific(key, local.cast()))
                .inspect_err(|_| drop(Box::from_raw(local)))?;
        }
    }
    let entry = with_local(|it| it.stacks.borrow_mut().make_room().map(|()| it.entry.clone()));
    entry.expect("the record has been set")
}

fn key() -> io::Result<libc::pthread_key_t> {
    if let Some(key) = made_key() {
        return Ok(key);
    }
    sys::prepare();
    #[cfg(not(target_feature = "crt-static"))]
    stay_loaded();
    let mut key = 0;
    // SAFETY: both functions suit their callers. Threads that race add the first twice, harmlessly.
    unsafe {
        check_pthread(libc::pthread_atfork(None, None, Some(start_afresh)))?;
        check_pthread(libc::pthread_key_create(&mut key, Some(exit)))?;
    }
    if KEY.set(NonZeroUsize::MIN.saturating_add(key as usize)).is_err() {
        // SAFETY: nobody else has seen the key.
        unsafe { libc::pthread_key_delete(key) };
    }
    Ok(made_key().expect("one of the racers has set it"))
}

/// If this code is in a shared library, keeps `dlclose` from unloading the handler and the destructor.
#[cfg(not(target_feature = "crt-static"))]
fn stay_loaded() {
    // SAFETY: all zeros is a valid `Dl_info`, and its name is used only if it was filled in. The
    // flags rule out loading anything.
    unsafe {
        let mut library: libc::Dl_info = std::mem::zeroed();
        if libc::dladdr((&raw const KEY).cast(), &mut library) != 0 {
            libc::dlopen(
                library.dli_fname,
                libc::RTLD_LAZY | libc::RTLD_NOLOAD | libc::RTLD_NODELETE,
            );
        }
    }
}

/// # Safety
///
/// `local` must be the record that the key had.
unsafe extern "C" fn exit(local: *mut c_void) {
    // SAFETY: the caller's promise. The key no longer has it, so no handler can reach it.
    let local = unsafe { Box::from_raw(local.cast::<Local>()) };
    FREEZERS.retire(&local.entry);
}

/// Runs in a forked child.
extern "C" fn start_afresh() {
    // A descendant can come to have the process id that the turn holds.
    FREEZERS.turn.store(0, Relaxed);
    FREEZERS.holder.store(0, Relaxed);
    sys::forget_threads();
    follow_fork();
}

fn follow_fork() {
    with_own_entry(|entry| {
        if !entry.thread.is_in(process()) {
            entry.reset();
            entry.thread.follow_fork();
        }
    });
}
