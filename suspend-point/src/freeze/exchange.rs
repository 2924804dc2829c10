//! The exchange between a freezer and the signal handler.
//!
//! The freezer puts the target's `pthread_t` in the mailbox and signals it. The handler swaps that
//! for the address of an answer on its own stack, and waits there to be thawed. A freezer that
//! times out swaps it for nothing. One swap wins, so a late or stray signal finds no request for
//! its thread and returns, and there is no state in which the freezer must wait past its deadline.
//!
//! The atomics, the clock and the OS all come from `sys`, so that the loom models can compile this
//! file over stand-ins.

use std::ffi::c_int;
use std::ptr;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use std::time::Duration;

use super::FreezeError;
use super::sys::{self, AtomicU32, AtomicUsize, Deadline, Registers, fence};

/// A freeze has the flag word.
const BUSY: u32 = 1;
/// The registration has been dropped.
const GONE: u32 = 2;

const AWAKE: u32 = 0;
const ASLEEP: u32 = 1;
const THAWED: u32 = 2;

const UNKNOWN_CORE: u32 = u32::MAX;

/// What all freezers and handlers share. Every field starts at zero.
#[derive(Default)]
pub(super) struct Exchange {
    /// `BUSY` while any freeze runs.
    pub(super) turn: AtomicU32,
    /// Zero, the `pthread_t` of the wanted thread, or the address of its [`Answer`]. The two kinds
    /// of address never coincide: a `pthread_t` points to the C library's record of a live thread.
    pub(super) mailbox: AtomicUsize,
    /// `ASLEEP` while the freezer sleeps, or is about to.
    pub(super) freezer: AtomicU32,
    /// The core that the freezer signalled from. Neither side spins on a core that the other
    /// needs. Like every core number here, it is only a hint.
    pub(super) freezer_core: AtomicU32,
}

/// A registered thread.
#[derive(Debug)]
pub(super) struct Entry {
    /// A `pthread_t`, which is valid unless `GONE` is set and `BUSY` is not.
    thread: usize,
    signal: c_int,
    flags: AtomicU32,
    /// Where the thread was last frozen.
    last_core: AtomicU32,
}

impl Entry {
    pub(super) fn for_current_thread(signal: c_int) -> Self {
        let (flags, last_core) = (AtomicU32::new(0), AtomicU32::new(UNKNOWN_CORE));
        Self { thread: sys::current_thread(), signal, flags, last_core }
    }

    /// Refuses later freezes, and waits out one that has begun. The thread may then exit.
    pub(super) fn retire(&self) {
        self.flags.fetch_or(GONE, Relaxed);
        // Acquire pairs with the drop of `Claim`.
        while self.flags.load(Acquire) & BUSY != 0 {
            sys::nap();
        }
    }
}

/// Lives on the handler's stack until `state` is `THAWED`.
struct Answer {
    registers: Registers,
    core: Option<u32>,
    state: AtomicU32,
}

impl Exchange {
    /// The handler's side: returns at once, or after the thaw.
    pub(super) fn answer_if_wanted(&self, registers: Registers) {
        let answer = Answer { registers, core: sys::core(), state: AtomicU32::new(AWAKE) };
        let address = ptr::from_ref(&answer).expose_provenance();
        // Release pairs with the swap in `catch`.
        if self.mailbox.compare_exchange(sys::current_thread(), address, Release, Relaxed).is_err()
        {
            return;
        }
        // Pairs with the fence in `sleep_until_answered`.
        fence(SeqCst);
        if self.freezer.swap(AWAKE, Relaxed) == ASLEEP {
            sys::wake(&self.freezer);
        }
        if answer.core != Some(self.freezer_core.load(Relaxed)) {
            sys::spin_until(Deadline::NEVER, || answer.state.load(Relaxed) == THAWED);
        }
        // Each Acquire pairs with the thaw.
        if answer.state.compare_exchange(AWAKE, ASLEEP, Relaxed, Acquire).is_ok() {
            while answer.state.load(Acquire) != THAWED {
                sys::sleep(&answer.state, ASLEEP, None);
            }
        }
    }

    /// The freezer's side: signals a thread, and waits for it to stop in the handler.
    ///
    /// # Safety
    ///
    /// The thread must be alive, or have [retired](Entry::retire) its entry.
    pub(super) unsafe fn catch<'a>(
        &'a self,
        entry: &'a Entry,
        deadline: Deadline,
    ) -> Result<Caught<'a>, FreezeError> {
        // This comes first because a new thread may reuse the `pthread_t` of one that has gone.
        if entry.flags.load(Relaxed) & GONE != 0 {
            return Err(FreezeError::Exited);
        }
        let (thread, core) = (entry.thread, sys::core());
        if thread == sys::current_thread() {
            return Err(FreezeError::OwnThread);
        }
        let turn = loop {
            match Claim::take(&self.turn) {
                Some(turn) => break turn,
                None if deadline.has_passed() => return Err(FreezeError::Timeout),
                None => sys::nap(),
            }
        };
        let alive = Claim::take(&entry.flags).ok_or(FreezeError::Exited)?;

        self.freezer_core.store(core.unwrap_or(UNKNOWN_CORE), Relaxed);
        // Sending the signal publishes this to its handler.
        self.mailbox.store(thread, Relaxed);
        // SAFETY: the thread has not retired, and cannot while `alive`.
        let status = unsafe { sys::send(thread, entry.signal) };
        let answered = || self.mailbox.load(Relaxed) != thread;
        if status == 0 {
            if core != Some(entry.last_core.load(Relaxed)) {
                sys::spin_until(deadline, answered);
            }
            self.sleep_until_answered(deadline, answered);
        }
        // Takes the answer, or takes back the request. Acquire pairs with the handler's swap.
        let address = self.mailbox.swap(0, Acquire);
        if address == thread {
            return Err(if status == 0 {
                FreezeError::Timeout
            } else {
                FreezeError::Signal(status)
            });
        }
        let answer = ptr::with_exposed_provenance::<Answer>(address);
        // SAFETY: we have the turn, so this answers us, and the handler keeps it until we thaw it.
        let (registers, core) = unsafe { ((*answer).registers, (*answer).core) };
        entry.last_core.store(core.unwrap_or(UNKNOWN_CORE), Relaxed);
        Ok(Caught { registers, answer, _alive: alive, _turn: turn })
    }

    fn sleep_until_answered(&self, deadline: Deadline, answered: impl Fn() -> bool) {
        while !answered() {
            self.freezer.store(ASLEEP, Relaxed);
            // Pairs with the fence in `answer_if_wanted`: we see the answer, or it sees us asleep.
            fence(SeqCst);
            let left = deadline.remaining();
            if answered() || left == Some(Duration::ZERO) {
                break;
            }
            sys::sleep(&self.freezer, ASLEEP, left);
        }
        self.freezer.store(AWAKE, Relaxed);
    }
}

/// Holds `BUSY` in a flag word.
struct Claim<'a>(&'a AtomicU32);

impl<'a> Claim<'a> {
    /// Fails if any flag is set.
    fn take(flags: &'a AtomicU32) -> Option<Self> {
        // Acquire pairs with the drop of the previous claim.
        flags.compare_exchange(0, BUSY, Acquire, Relaxed).ok().map(|_| Self(flags))
    }
}

impl Drop for Claim<'_> {
    fn drop(&mut self) {
        // Release pairs with `take` and `retire`.
        self.0.fetch_and(!BUSY, Release);
    }
}

/// A thread that waits in the handler until this is dropped. The claims end after the thaw.
pub(super) struct Caught<'a> {
    pub(super) registers: Registers,
    answer: *const Answer,
    _alive: Claim<'a>,
    _turn: Claim<'a>,
}

impl Drop for Caught<'_> {
    fn drop(&mut self) {
        // SAFETY: the answer lives until the swap. After it we only pass its address to the
        // kernel, which at worst wakes some later sleeper early.
        unsafe {
            let state = &raw const (*self.answer).state;
            // Release pairs with the handler's loads.
            if (*state).swap(THAWED, Release) == ASLEEP {
                sys::wake(state);
            }
        }
    }
}
