//! `HOLD`, and the reasons for it.
//!
//! A thread can be held for several reasons at once: counted holds, the debugger's suspension, and
//! shutdown. Whoever changes one has [`Registry::update_hold`] work out afresh whether the bit belongs
//! in the poll word, before it unlocks. A hold takes no turn and lends no state.

use slab::Slab;

use super::Registry;
use crate::error::Error;
use crate::node::{Demands, Flags, Header, OsThread, Remote, Status, ThreadId};
use crate::report::Origin;

/// Tells one counted hold or suspension from another.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct HoldNumber {
    serial: u64,
    key: usize,
}

/// A counted hold, or the suspension.
pub(super) struct Placed {
    pub(super) origin: Origin,
    /// The attached requester.
    pub(super) by: Option<ThreadId>,
    /// `None` for the suspension.
    pub(super) target: Option<ThreadId>,
}

/// A hold on every other thread that nothing lifts or ends.
pub(super) struct Shutdown {
    pub(super) origin: Origin,
    /// The requester's handle.
    pub(super) survivor: Option<ThreadId>,
    /// Whether every other thread has settled.
    pub(super) is_complete: bool,
}

pub(super) struct Holds {
    pub(super) is_suspended: bool,
    pub(super) shutdown: Option<Shutdown>,
    /// The OS thread that is shutting down, from when errands are refused.
    pub(super) closer: Option<OsThread>,
    pub(super) placed: Slab<Placed>,
    next: u64,
    /// Those before this were ended by a fork.
    first_in_force: u64,
}

impl Holds {
    pub(super) fn new() -> Self {
        // With room for a few, so that a debugger seldom allocates.
        let placed = Slab::with_capacity(4);
        Self {
            is_suspended: false,
            shutdown: None,
            closer: None,
            placed,
            next: 0,
            first_in_force: 0,
        }
    }

    fn place(&mut self, hold: Placed) -> HoldNumber {
        self.next += 1;
        HoldNumber { serial: self.next - 1, key: self.placed.insert(hold) }
    }

    /// Ends every hold, whoever has its token.
    #[cfg(unix)]
    pub(super) fn end_all(&mut self) {
        (self.is_suspended, self.first_in_force) = (false, self.next);
        self.placed.clear();
    }
}

/// How an attempt to suspend a released thread again has begun.
pub(crate) enum Suspending {
    /// The caller must wait for the thread, and then call [`Registry::end_suspending`].
    Begun,
    Needless,
    /// Another caller is still waiting for it.
    Busy,
}

/// Questions.
impl Registry {
    /// Whether `HOLD` belongs in the thread's poll word.
    pub(crate) fn is_held(&self, thread: &Header) -> bool {
        let ledger = self.ledger(thread);
        match &self.holds.shutdown {
            Some(shutdown) => shutdown.survivor != Some(thread.id),
            None => ledger.is_held() && !self.calls.lift_holds(thread.id, ledger),
        }
    }

    /// Whether `thread`, which is the caller's, must pass `HOLD` by.
    ///
    /// Nobody who has a turn is held, or the holder's own stops would wait for ever. Nor is the OS thread
    /// that shut the world down. But a task or a fiber only happens to be on its OS thread.
    pub(crate) fn is_never_held(&self, thread: &Header) -> bool {
        let flags = thread.local.flags.get();
        let is_task = flags.only(Flags::TASK.with(Flags::CANCELLED)) == Flags::TASK;
        let has_shut_down =
            |it: &Shutdown| it.origin.taker == OsThread::own() && !flags.has_any(Flags::COVERED);
        self.is_exempt(thread)
            || !is_task
                && (self.is_callers_turn()
                    || self.holds.shutdown.as_ref().is_some_and(has_shut_down))
    }

    /// Whether a holder need wait no longer for `thread`.
    ///
    /// A requester that has an owned stop is in no region, since the token may end on another
    /// thread. It asks [`Self::is_never_held`] under the lock instead, and so this is under it too.
    pub(crate) fn has_settled(&self, thread: &Header) -> bool {
        !Demands::HOLD.any_in(thread.record.peek())
            || thread.record.yields_to(Demands::HOLD) && !self.is_exempt(thread)
    }

    /// False for a token that a fork has ended.
    pub(crate) fn is_in_force(&self, hold: HoldNumber) -> bool {
        hold.serial >= self.holds.first_in_force
    }

    pub(crate) fn is_suspended(&self, thread: &Header) -> bool {
        self.ledger(thread).is_suspended.get()
    }

    pub(crate) fn is_being_suspended(&self, thread: &Header) -> bool {
        self.ledger(thread).is_being_suspended.get()
    }

    /// Whether any hold, suspension or shutdown is in force.
    pub(crate) fn has_holds(&self) -> bool {
        !self.holds.placed.is_empty() || self.is_shutting_down()
    }

    pub(crate) fn is_shut_down(&self) -> bool {
        self.holds.shutdown.as_ref().is_some_and(|shutdown| shutdown.is_complete)
    }

    /// Whether `thread` is attached, and inside `try_run`.
    pub(crate) fn is_on_errand(&self, thread: &Header) -> bool {
        self.ledger(thread).errands.get() > 0
    }

    pub(crate) fn is_shutting_down(&self) -> bool {
        self.holds.shutdown.is_some()
    }
}

/// Transitions. After each, the caller updates `HOLD` for the threads that it concerns.
impl Registry {
    /// Posts or withdraws `HOLD`. If this returns true, the caller must wake the thread.
    #[must_use]
    pub(crate) fn update_hold(&self, thread: &Header) -> bool {
        if self.is_held(thread) {
            thread.record.post(Demands::HOLD);
            return false;
        }
        thread.record.withdraw(Demands::HOLD)
    }

    /// The same for every thread. If this returns true, the caller must wake them all.
    #[must_use]
    pub(crate) fn update_holds(&self) -> bool {
        self.present().fold(false, |any, thread| self.update_hold(thread.header()) | any)
    }

    fn present(&self) -> impl Iterator<Item = &Remote> {
        self.roster.iter().filter(|thread| thread.header().status() != Status::Gone)
    }

    pub(crate) fn place_hold(
        &mut self,
        id: ThreadId,
        by: Option<ThreadId>,
        origin: Origin,
    ) -> Result<(HoldNumber, Remote), Error> {
        let thread = self.find(id)?.clone();
        if self.holds.shutdown.as_ref().is_some_and(|it| it.survivor == Some(id)) {
            return Err(Error::Closed);
        }
        let holds = &self.ledger(thread.header()).holds;
        holds.set(holds.get() + 1);
        Ok((self.holds.place(Placed { origin, by, target: Some(id) }), thread))
    }

    pub(crate) fn end_hold(&mut self, hold: HoldNumber, thread: &Header) {
        self.calls.stop_lifting(hold);
        self.holds.placed.remove(hold.key);
        let holds = &self.ledger(thread).holds;
        holds.set(holds.get() - 1);
    }

    /// Begins the debugger's suspension, and returns the threads that it covers.
    pub(crate) fn suspend_all(
        &mut self,
        origin: Origin,
    ) -> Result<(HoldNumber, Vec<Remote>), Error> {
        if self.holds.is_suspended {
            return Err(Error::AlreadySuspended);
        }
        let is_covered = |thread: &&Remote| !self.ledger(thread.header()).is_service.get();
        let threads: Vec<_> = self.present().filter(is_covered).cloned().collect();
        threads.iter().for_each(|thread| self.ledger(thread.header()).is_suspended.set(true));
        self.holds.is_suspended = true;
        Ok((self.holds.place(Placed { origin, by: None, target: None }), threads))
    }

    pub(crate) fn end_suspension(&mut self, suspension: HoldNumber) {
        self.calls.stop_lifting(suspension);
        self.holds.placed.remove(suspension.key);
        self.holds.is_suspended = false;
        self.roster.iter().for_each(|thread| self.release(thread.header()));
    }

    /// Takes one thread out of the suspension.
    pub(crate) fn release(&self, thread: &Header) {
        self.ledger(thread).is_suspended.set(false);
    }

    pub(crate) fn mark_service(&self, thread: &Header) {
        self.ledger(thread).is_service.set(true);
        self.release(thread);
    }

    /// Puts one thread back into the suspension.
    pub(crate) fn begin_suspending(&self, suspension: HoldNumber, thread: &Header) -> Suspending {
        let ledger = self.ledger(thread);
        if ledger.is_being_suspended.get() {
            return Suspending::Busy;
        }
        if !self.is_in_force(suspension) || ledger.is_suspended.replace(true) {
            return Suspending::Needless;
        }
        ledger.is_being_suspended.set(true);
        Suspending::Begun
    }

    pub(crate) fn end_suspending(&self, thread: &Header, has_settled: bool) {
        self.ledger(thread).is_being_suspended.set(false);
        if !has_settled {
            self.release(thread);
        }
    }

    /// Refuses new errands. Says whether a shutdown is needed, which it is not after the caller's own.
    pub(crate) fn announce_shutdown(&mut self) -> Result<bool, Error> {
        let is_first = self.holds.closer.is_none();
        let closer = *self.holds.closer.get_or_insert(OsThread::own());
        if closer == OsThread::own() { Ok(is_first) } else { Err(Error::Closed) }
    }

    pub(crate) fn begin_shutdown(&mut self, survivor: Option<ThreadId>, origin: Origin) {
        self.holds.shutdown = Some(Shutdown { origin, survivor, is_complete: false });
    }

    pub(crate) fn complete_shutdown(&mut self) {
        self.holds.shutdown.iter_mut().for_each(|shutdown| shutdown.is_complete = true);
    }

    /// Makes any shutdown wait for `thread` until [`Self::end_errand`], unless one has been announced.
    pub(crate) fn begin_errand(&self, thread: &Header) -> Result<(), Error> {
        let is_refused = match self.is_shutting_down() {
            true => self.is_held(thread) && !self.is_never_held(thread),
            false => self.holds.closer.is_some() && !self.is_on_errand(thread),
        };
        let errands = &self.ledger(thread).errands;
        errands.set(errands.get() + u32::from(!is_refused));
        if is_refused { Err(Error::Closed) } else { Ok(()) }
    }

    pub(crate) fn end_errand(&self, thread: &Header) {
        let errands = &self.ledger(thread).errands;
        errands.set(errands.get() - 1);
    }

    pub(crate) fn abandon_shutdown(&mut self) {
        (self.holds.shutdown, self.holds.closer) = (None, None);
    }
}
