//! What an interrupt does beyond setting its bits: it ends the thread's wait, and kicks it.
//!
//! An interrupter may be a signal handler, so its side takes no lock and never waits.

use std::ptr::NonNull;
use std::sync::Arc;
use std::sync::atomic::AtomicU16;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};

use super::{OsThread, Remote, SharedOsThread, os_thread};
use crate::sync::{AtomicU8, AtomicU32, Link, List, abort_on_panic, finally, yield_now};

/// The embedder's hook. The box makes a reference to it one word.
pub(crate) type Kick = Arc<Box<dyn Fn(&Remote) + Send + Sync>>;

/// A hook of `on_interrupt`, in its caller's frame.
#[repr(C)]
pub(crate) struct Listener<'a> {
    pub(crate) link: Link,
    pub(crate) hook: &'a (dyn Fn() + Sync),
}

const IDLE: u8 = 0;
const UNHEARD: u8 = 1;
const ARMED: u8 = 2;
const RINGING: u8 = 4;

/// The top bit of `kicks`.
const GONE: u32 = 1 << 31;

pub(crate) struct Alarm {
    /// Every write is a read-modify-write.
    ///
    /// | Value     | Meaning                                       | Who may use `listeners` |
    /// | --------- | --------------------------------------------- | ----------------------- |
    /// | `IDLE`    | Nobody listens                                | the thread              |
    /// | `UNHEARD` | The same, and there has been an interrupt     | the thread              |
    /// | `ARMED`   | The next interrupter calls the last listener  | nobody                  |
    /// | `RINGING` | One is calling it. Another adds `UNHEARD`     | that one                |
    state: AtomicU8,
    /// How many callers are in the kick hook, and whether the thread has left.
    kicks: AtomicU32,
    /// The interrupt bits that it was last given as one of all threads. Relaxed: those bits order it.
    pub(super) sent_to_all: AtomicU16,
    listeners: List,
    /// Whose stack they are on. The state orders it, as it does them.
    os_thread: SharedOsThread,
    kick: Option<Kick>,
}

impl Alarm {
    pub(super) fn new(kick: Option<Kick>) -> Self {
        Self {
            state: AtomicU8::new(IDLE),
            kicks: AtomicU32::new(0),
            sent_to_all: AtomicU16::new(0),
            listeners: List::new(),
            os_thread: SharedOsThread::default(),
            kick,
        }
    }

    /// Calls the hook that is armed, or else leaves word for the next.
    pub(super) fn ring(&self) {
        let ring = |state| Some(if state == ARMED { RINGING } else { state | UNHEARD });
        // Acquire pairs with `arm`, for the list. Release pairs with it and with `disarm`, so that the
        // thread sees the bits.
        if self.state.fetch_update(AcqRel, Relaxed, ring) == Ok(ARMED) {
            let is_lost = self.os_thread.get().is_some_and(OsThread::is_lost);
            if let Some(last) = self.listeners.last().filter(|_| !is_lost) {
                // SAFETY: its frame cannot end while the alarm is ringing, and no fork has taken its stack.
                abort_on_panic(unsafe { last.cast::<Listener<'_>>().as_ref() }.hook);
            }
            // Release pairs with `disarm`.
            self.state.fetch_and(UNHEARD, Release);
        }
    }

    /// Calls the kick hook, unless the thread has left, or that very hook is the interrupter.
    pub(super) fn kick(&self, thread: &Remote) {
        let Some(kick) = &self.kick else { return };
        // Relaxed: `close` updates the same word, so one of us comes first.
        let is_there = self.kicks.fetch_add(1, Relaxed) & GONE == 0;
        // Release pairs with `close`.
        let _done = finally(|| _ = self.kicks.fetch_sub(1, Release));
        if is_there && !thread.header().is_lost() {
            os_thread::unless_kicking(thread.node().cast(), || kick(thread));
        }
    }
}

/// The thread's side.
impl Alarm {
    /// Changes the listeners. `is_pending` says whether any interrupt is still to be taken.
    ///
    /// # Safety
    ///
    /// The caller is the thread, and the list is left with live [`Listener`]s alone.
    pub(crate) unsafe fn update(&self, change: impl FnOnce(&List), is_pending: impl Fn() -> bool) {
        self.disarm();
        change(&self.listeners);
        self.os_thread.set(Some(OsThread::own()));
        // AcqRel pairs with `ring`.
        if self.listeners.last().is_some()
            && self.state.swap(ARMED, AcqRel) == UNHEARD
            && is_pending()
        {
            self.ring();
        }
    }

    fn disarm(&self) {
        // Acquire, when the hook has been called, pairs with `ring`.
        let is_ringing = |state| state & RINGING != 0;
        while self.state.compare_exchange(ARMED, IDLE, Relaxed, Acquire).is_err_and(is_ringing) {
            yield_now();
        }
    }

    /// Returns once nobody will kick the thread again, so that its OS thread may end.
    #[inline]
    pub(crate) fn close(&self, thread: NonNull<()>, mut while_waiting: impl FnMut()) {
        if self.kick.is_some() {
            // Acquire pairs with `kick`. The hook itself may be what drops the handle.
            os_thread::unless_kicking(thread, || {
                while self.kicks.fetch_or(GONE, Acquire) & !GONE != 0 {
                    while_waiting();
                    yield_now();
                }
            });
        }
    }

    /// Forgets the interrupters that a fork has lost.
    #[cfg(unix)]
    pub(crate) fn forget_kicks(&self, is_lost: bool) {
        self.kicks.store(if is_lost { GONE } else { 0 }, Relaxed);
        self.state.fetch_and(!RINGING, Relaxed);
    }
}
