//! `HOLD`, and the counted holds of single threads.
//!
//! A thread can be held for several reasons at once: counted holds, the debugger's suspension, and
//! shutdown. They are kept under the registry's lock, and whoever changes one
//! [works out](Registry::update_hold) afresh whether the bit belongs in the poll word. A hold takes
//! no turn and lends no state.

use std::sync::Arc;
use std::{fmt, iter};

use crate::error::Error;
use crate::gather::Terms;
use crate::local::Flags;
use crate::node::{Header, Status};
use crate::os_thread::OsThread;
use crate::record::Requests;
use crate::registry::{Core, Locked, Registry};
use crate::remote::{Remote, ThreadId};
use crate::request::Requester;
use crate::shutdown::Shutdown;
use crate::stall::Awaited;

/// Tells one [`Hold`] from another.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct HoldNumber(u64);

#[derive(Default)]
pub(crate) struct Holds {
    pub(crate) is_suspended: bool,
    pub(crate) shutdown: Option<Shutdown>,
    next: HoldNumber,
    /// Those before this were ended by a fork.
    first_in_force: HoldNumber,
}

impl Holds {
    /// Ends every hold, whoever has its token.
    #[cfg(unix)]
    pub(crate) fn end_all(&mut self) {
        (self.is_suspended, self.first_in_force) = (false, self.next);
    }
}

impl Registry {
    /// Whether `HOLD` belongs in the thread's poll word.
    pub(crate) fn is_held(&self, thread: &Header) -> bool {
        let ledger = thread.ledger(self);
        match &self.holds.shutdown {
            Some(shutdown) => shutdown.survivor != Some(thread.id),
            None => ledger.is_held() && !self.calls.lift_holds(thread.id, ledger),
        }
    }

    /// Posts or withdraws `HOLD`. If this returns true, the caller must [wake](Core::wake) the
    /// thread once it has unlocked.
    #[must_use]
    pub(crate) fn update_hold(&self, thread: &Header) -> bool {
        if self.is_held(thread) {
            thread.record.request(Requests::HOLD);
            return false;
        }
        thread.record.withdraw(Requests::HOLD)
    }

    /// Whether `thread`, which is the caller's, must pass `HOLD` by. Nobody who has a turn is held,
    /// or the holder's own stops would wait for ever.
    pub(crate) fn is_never_held(&self, thread: &Header) -> bool {
        self.stop.exempt == Some(thread.id)
            || self.is_callers_turn()
            || self.holds.shutdown.as_ref().is_some_and(|it| it.owner == OsThread::own())
    }

    /// Whether a holder need wait no longer for `thread`.
    ///
    /// A requester that has an owned stop is in no region, since the token may end on another
    /// thread. It asks [`Self::is_never_held`] under the lock instead, and so this is under it too.
    pub(crate) fn has_settled(&self, thread: &Header) -> bool {
        !Requests::HOLD.any_in(thread.record.peek())
            || thread.record.yields_to(Requests::HOLD) && self.stop.exempt != Some(thread.id)
    }
}

impl Core {
    /// Updates one thread's `HOLD` and unlocks.
    pub(crate) fn apply_hold(&self, registry: Locked<'_>, thread: &Remote) {
        let is_asleep = registry.update_hold(thread.header());
        drop(registry);
        if is_asleep {
            self.wake(thread);
        }
    }

    /// Updates every thread's `HOLD` and unlocks. It frees them all before it wakes any.
    pub(crate) fn apply_holds(&self, mut registry: Locked<'_>) {
        let update = |any, thread: &Remote| registry.update_hold(thread.header()) | any;
        if registry
            .roster
            .iter()
            .filter(|it| it.header().status() != Status::Gone)
            .fold(false, update)
        {
            let threads = registry.roster.pin();
            drop(registry);
            threads.iter().for_each(|thread| self.wake(thread));
            // SAFETY: this is our pin, and we are done with its snapshot.
            unsafe { self.lock().roster.unpin() };
        }
    }

    /// Waits for threads to which `HOLD` has been posted.
    pub(crate) fn await_holds<'r>(
        &self,
        threads: impl Iterator<Item = &'r Remote> + Clone,
        terms: Terms,
        gives_up: impl Fn(&Registry, &Header) -> bool,
    ) -> Result<(), Error> {
        if threads.clone().next().is_some() {
            self.settings.barrier.heavy();
        }
        let has_come = |thread: &Remote| {
            let registry = self.lock();
            registry.has_settled(thread.header()) || gives_up(&registry, thread.header())
        };
        self.gather(threads, terms, has_come).map(drop)
    }

    /// As [`Self::await_holds`], but refuses to wait for a thread that waits for the caller's turn.
    pub(crate) fn await_holds_or_refuse<'r>(
        &self,
        threads: impl Iterator<Item = &'r Remote> + Clone,
        terms: Terms,
    ) -> Result<(), Error> {
        let stuck = std::cell::Cell::new(None);
        self.await_holds(threads, terms, |registry, thread| {
            let is_caller = registry.stop.exempt == Some(thread.id) && registry.is_callers_stop();
            // It may have parked since the first look.
            let is_stuck = is_caller || registry.awaits_caller(thread, false);
            if is_stuck && !registry.has_settled(thread) {
                stuck.set(stuck.get().or(Some(thread.id)));
            }
            is_stuck || stuck.get().is_some()
        })?;
        stuck.get().map_or(Ok(()), |id| Err(Error::WouldDeadlock(id)))
    }
}

impl<'a> Requester<'a> {
    #[track_caller]
    pub(crate) fn hold(self, core: &Arc<Core>, id: ThreadId, terms: Terms) -> Result<Hold, Error> {
        let place = |mut registry: Locked<'_>| {
            let thread = registry.find(id)?.clone();
            if registry.holds.shutdown.as_ref().is_some_and(|it| it.survivor == Some(id)) {
                return Err(Error::Closed);
            }
            let holds = &thread.header().ledger(&*registry).holds;
            holds.set(holds.get() + 1);
            let hold = Hold::new(core, &mut registry, Some(thread.clone()));
            core.apply_hold(registry, &thread);
            Ok((hold, thread))
        };
        if self.me.is_some_and(|me| me.header().id == id) {
            return place(core.lock()).map(|(hold, _)| hold);
        }
        self.expect_not_in_own_way();
        self.blocking(|| {
            let registry = self.lock_unheld();
            if self.me.is_some_and(|me| registry.would_deadlock(me.header().id, Awaited::Hold(id)))
            {
                return Err(Error::WouldDeadlock(id));
            }
            let _waiting = self.awaiting(&registry, Awaited::Hold(id));
            let (hold, thread) = place(registry)?;
            core.await_holds_or_refuse(iter::once(&thread), terms)?;
            match thread.header().status() {
                Status::Attached => Ok(hold),
                _ => Err(Error::NoSuchThread(id)),
            }
        })
    }

    /// Locks the registry at a moment when an attached requester, which is preemptive, is not held
    /// or cannot park. So of two threads that hold each other, the second parks first.
    fn lock_unheld(&self) -> Locked<'_> {
        loop {
            let registry = self.core.lock();
            let must_park = |me: &crate::owner::Owner<'_>| {
                Requests::HOLD.any_in(me.record().peek())
                    && !me.flags().has_any(Flags::REGIONS)
                    && !registry.is_never_held(me.header())
            };
            let Some(me) = self.me.filter(must_park) else { return registry };
            drop(registry);
            drop(me.region());
        }
    }

    /// Records what an attached requester waits for. The result is dropped without the lock.
    pub(crate) fn awaiting(self, registry: &Registry, awaited: Awaited) -> impl Drop + use<'a> {
        struct Awaiting<'a>(Requester<'a>);
        impl Drop for Awaiting<'_> {
            fn drop(&mut self) {
                self.0.me.inspect(|_| self.0.set_awaited(&self.0.core.lock(), None));
            }
        }
        self.set_awaited(registry, Some(awaited));
        Awaiting(self)
    }
}

/// Keeps one thread out of managed code, until it is dropped on any thread.
///
/// It comes from [`Request::hold`](crate::Request::hold). Holds are counted: a thread goes on only
/// when the last has been dropped, and no debugger suspension covers it. A hold gives no access to
/// the thread's state. Use a stop or a handshake, which work as usual on a held thread.
#[must_use = "the thread goes on when the hold is dropped"]
pub struct Hold {
    pub(crate) core: Arc<Core>,
    /// `None` for a debugger's suspension.
    pub(crate) thread: Option<Remote>,
    pub(crate) number: HoldNumber,
}

impl Hold {
    /// The caller has counted it in the ledgers that it covers.
    pub(crate) fn new(core: &Arc<Core>, registry: &mut Registry, thread: Option<Remote>) -> Self {
        let number = registry.holds.next;
        registry.holds.next.0 += 1;
        Self { core: core.clone(), thread, number }
    }

    pub(crate) fn is_in_force(&self, registry: &Registry) -> bool {
        self.number >= registry.holds.first_in_force
    }
}

impl AsRef<Hold> for Hold {
    fn as_ref(&self) -> &Hold {
        self
    }
}

impl Drop for Hold {
    fn drop(&mut self) {
        let mut registry = self.core.lock();
        if !self.is_in_force(&registry) {
            return;
        }
        registry.calls.stop_lifting(self.number);
        if let Some(thread) = &self.thread {
            let holds = &thread.header().ledger(&*registry).holds;
            holds.set(holds.get() - 1);
            self.core.apply_hold(registry, thread);
        } else {
            registry.holds.is_suspended = false;
            registry
                .roster
                .iter()
                .for_each(|it| it.header().ledger(&*registry).is_suspended.set(false));
            self.core.apply_holds(registry);
        }
    }
}

impl fmt::Debug for Hold {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Hold").field("thread", &self.thread).finish_non_exhaustive()
    }
}
