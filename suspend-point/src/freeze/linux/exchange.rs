//! The exchange between a freezer and the signal handler.
//!
//! Each thread has a mailbox. The freezer marks it wanted and sends the signal. The handler writes
//! its registers there, marks it frozen, rings the freezer's bell, and waits to be thawed. Every
//! step is an atomic operation on the mailbox's one word, so a late or stray signal finds no request
//! and returns, and there is no state in which the freezer must wait past its deadline.
//!
//! The atomics, the clock and the OS all come from the parent module, so that the loom models can
//! compile this file over stand-ins.

use std::panic::RefUnwindSafe;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::time::Duration;

use super::{AtomicU32, FreezeError, Gap, Hint, Registers, Signal, Thread, UnsafeCell};
use super::{core, cores, sleep, spin_until, wake};

const IDLE: u32 = 0;
const WANTED: u32 = 1;
const ANSWERING: u32 = 2;
const FROZEN: u32 = 3;
const FROZEN_ASLEEP: u32 = 4;
const LEAVING: u32 = 5;

const QUIET: u32 = 0;
const LISTENER_ASLEEP: u32 = 1;
const RUNG: u32 = 2;

const UNKNOWN_CORE: u32 = u32::MAX;
const EVERYONE: u32 = u32::MAX;

/// What all freezers and handlers share. Every field starts at zero.
#[derive(Default)]
pub struct Exchange {
    /// Whether anything has happened since the freezer last looked, and whether it sleeps.
    pub(super) bell: AtomicU32,
    /// Changes after each thaw of sleepers. They all sleep on it, so that one call can wake any of
    /// them: a woken thread may take the freezer's core.
    pub(super) thaws: AtomicU32,
    /// The core that the freezer signalled from. Neither side spins on a core that the other needs.
    pub(super) freezer_core: Hint,
    /// Whether the freezer and every thread of its round can have a core each.
    pub(super) may_spin: Hint,
    /// Whether a thread of the round was last frozen on the freezer's core.
    pub(super) shares_core: Hint,
    /// How many threads have been asked.
    pub(super) asked: Hint,
}

pub struct Mailbox {
    /// | From | To | By |
    /// | --- | --- | --- |
    /// | `IDLE` | `WANTED` | the freezer, before the signal |
    /// | `WANTED` | `ANSWERING`, then `FROZEN`, then perhaps `FROZEN_ASLEEP` | the handler |
    /// | `WANTED` | `IDLE` | the freezer, which gives up |
    /// | any other | `LEAVING` | the freezer, which gives up or thaws |
    /// | `LEAVING` | `IDLE` | the handler, as it returns |
    state: AtomicU32,
    /// The handler writes it while `ANSWERING`, and the freezer reads it while frozen.
    registers: UnsafeCell<Registers>,
    gap: Gap,
    /// Where the thread was last frozen.
    last_core: Hint,
    /// The one bit that wakes the thread. In a large round, others have it too.
    wake_bit: AtomicU32,
}

// SAFETY: `state` says who may use the cell.
unsafe impl Sync for Mailbox {}
impl RefUnwindSafe for Mailbox {}

/// The wake bits of threads that were asleep when they were thawed.
#[derive(Default)]
pub struct Sleepers(u32);

impl Mailbox {
    pub fn new() -> Self {
        Self {
            state: AtomicU32::new(IDLE),
            registers: UnsafeCell::new(Registers::default()),
            gap: Gap::new(),
            last_core: Hint::new(UNKNOWN_CORE),
            wake_bit: AtomicU32::new(EVERYONE),
        }
    }

    /// The caller is its thread, and no other has come with it into this process.
    pub fn reset(&self) {
        self.state.store(IDLE, Relaxed);
    }

    /// Whether the thread has left the handler, and had time to run.
    pub fn is_ready(&self) -> bool {
        // Acquire pairs with the handler's last store.
        self.state.load(Acquire) == IDLE && self.gap.is_over()
    }

    /// # Safety
    ///
    /// The caller has had the thread's answer, and has not released it.
    pub unsafe fn registers(&self) -> Registers {
        // SAFETY: the caller's promise.
        self.registers.with(|registers| unsafe { *registers })
    }
}

/// The handler's side.
impl Exchange {
    /// Returns at once, or after the thaw. `mailbox` is the calling thread's.
    pub fn answer_if_wanted(&self, mailbox: &Mailbox, registers: impl FnOnce() -> Registers) {
        let Mailbox { state, gap, last_core, .. } = mailbox;
        // Acquire pairs with `ask`.
        if state.compare_exchange(WANTED, ANSWERING, Acquire, Relaxed).is_err() {
            return;
        }
        // SAFETY: the last freezer finished reading before this thread left the handler.
        mailbox.registers.with_mut(|cell| unsafe { *cell = registers() });
        let core = core();
        last_core.store(core.unwrap_or(UNKNOWN_CORE), Relaxed);
        // Release pairs with `answer`.
        if state.compare_exchange(ANSWERING, FROZEN, Release, Relaxed).is_ok() {
            self.ring();
            if self.may_spin.load(Relaxed) != 0 && core != Some(self.freezer_core.load(Relaxed)) {
                spin_until(Duration::MAX, || state.load(Relaxed) == LEAVING);
            }
            self.sleep_until_thawed(mailbox);
        }
        gap.begin();
        // Release pairs with `is_ready`.
        state.store(IDLE, Release);
    }

    fn sleep_until_thawed(&self, Mailbox { state, wake_bit, .. }: &Mailbox) {
        _ = state.compare_exchange(FROZEN, FROZEN_ASLEEP, Relaxed, Relaxed);
        loop {
            // Acquire pairs with `wake`: if this is the count after our thaw, we see the thaw.
            let thaws = self.thaws.load(Acquire);
            // Acquire pairs with `release`.
            if state.load(Acquire) == LEAVING {
                return;
            }
            sleep(&self.thaws, thaws, wake_bit.load(Relaxed), None);
        }
    }

    /// Makes the freezer look at its threads again.
    pub fn ring(&self) {
        // Release pairs with `listen`.
        if self.bell.swap(RUNG, Release) == LISTENER_ASLEEP {
            wake(&self.bell, EVERYONE);
        }
    }
}

/// The freezer's side, for whoever has the turn.
impl Exchange {
    pub fn begin(&self, threads: usize) {
        self.freezer_core.store(core().unwrap_or(UNKNOWN_CORE), Relaxed);
        self.may_spin.store((threads < cores()).into(), Relaxed);
        self.shares_core.store(0, Relaxed);
    }

    /// Whether some thread of the round may need another's core in order to answer.
    pub fn is_crowded(&self) -> bool {
        self.may_spin.load(Relaxed) == 0
    }

    /// # Safety
    ///
    /// The thread must be claimed, and its mailbox ready.
    pub unsafe fn ask(
        &self,
        thread: &Thread,
        mailbox: &Mailbox,
        signal: Signal,
    ) -> Result<(), FreezeError> {
        // After the request, the earlier signal could answer it, and a frozen thread looks deaf.
        if thread.is_still_deaf_to(signal) {
            return Err(FreezeError::SignalBlocked);
        }
        if core() == Some(mailbox.last_core.load(Relaxed)) {
            self.shares_core.store(1, Relaxed);
        }
        mailbox.wake_bit.store(1 << (self.asked.fetch_add(1, Relaxed) % u32::BITS), Relaxed);
        // Release pairs with `answer_if_wanted`. An earlier signal may bring the thread there, so
        // sending this one cannot be what publishes the bit.
        mailbox.state.swap(WANTED, Release);
        // SAFETY: the claim keeps the thread from exiting.
        unsafe { thread.send(signal) }.inspect_err(|_| {
            // A stray signal may have brought an answer.
            let mut sleepers = Sleepers::default();
            self.release(thread, mailbox, &mut sleepers);
            self.wake(&mut sleepers);
        })
    }

    /// Comes before a look at the mailboxes. Whatever that misses ends the next [`Self::wait`].
    pub fn listen(&self) {
        // Acquire pairs with `ring`.
        self.bell.swap(QUIET, Acquire);
    }

    /// Nothing, until the thread is frozen.
    ///
    /// # Safety
    ///
    /// The thread must have been asked, and not released.
    pub unsafe fn answer(&self, _: &Thread, mailbox: &Mailbox) -> Option<Result<(), FreezeError>> {
        // Acquire pairs with the handler's change to `FROZEN`.
        matches!(mailbox.state.load(Acquire), FROZEN | FROZEN_ASLEEP).then_some(Ok(()))
    }

    /// Waits for the bell. It may return early.
    pub fn wait(&self, timeout: Duration) {
        if self.may_spin.load(Relaxed) != 0 && self.shares_core.load(Relaxed) == 0 {
            spin_until(timeout, || self.bell.load(Relaxed) == RUNG);
        }
        if !timeout.is_zero()
            && self.bell.compare_exchange(QUIET, LISTENER_ASLEEP, Relaxed, Relaxed).is_ok()
        {
            sleep(&self.bell, LISTENER_ASLEEP, EVERYONE, Some(timeout));
        }
    }

    /// Thaws a thread that has been asked, or takes back the request. [`Self::wake`] must follow.
    pub fn release(&self, _: &Thread, mailbox: &Mailbox, sleepers: &mut Sleepers) {
        let after = |state| Some(if state == WANTED { IDLE } else { LEAVING });
        // Release pairs with `sleep_until_thawed`.
        if mailbox.state.fetch_update(Release, Relaxed, after) == Ok(FROZEN_ASLEEP) {
            sleepers.0 |= mailbox.wake_bit.load(Relaxed);
        }
    }

    pub fn wake(&self, sleepers: &mut Sleepers) {
        if let Sleepers(bits @ 1..) = std::mem::take(sleepers) {
            // Release pairs with `sleep_until_thawed`.
            self.thaws.fetch_add(1, Release);
            wake(&self.thaws, bits);
        }
    }
}
