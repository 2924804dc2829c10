//! Running a closure on another thread's own stack.
//!
//! A call waits in the registry, and a bit in its target's poll word says to look there. It may
//! *lift* its caller's own hold or suspension: `HOLD` is withdrawn while a call that lifts all of
//! them is waiting or running, and the thread posts it again itself, before it leaves the poll.
//! Only the thread clears the bit, so even a call that is withdrawn sends it round to park again.

use std::cell::Cell;
use std::iter;

use crate::error::Error;
use crate::gather::Terms;
use crate::hold::{Hold, HoldNumber};
use crate::node::{Ledger, Status};
use crate::os_thread::Activity;
use crate::owner::Owner;
use crate::registry::{Core, Locked, Registry};
use crate::remote::{Remote, ThreadId};
use crate::request::Requester;
use crate::stall::Awaited;

/// It must not unwind.
pub(crate) type Job = Box<dyn FnOnce(Owner<'_>) + Send>;

/// The tokens that a caller has shown.
#[derive(Clone, Copy, Default)]
pub(crate) struct Lifting<'a> {
    pub(crate) hold: Option<&'a Hold>,
    pub(crate) suspension: Option<&'a Hold>,
}

/// Those of them that cover the target, and have not been dropped since.
#[derive(Clone, Copy)]
struct Lifts {
    hold: Option<HoldNumber>,
    suspension: Option<HoldNumber>,
}

impl Lifts {
    fn are_all_of(self, ledger: &Ledger) -> bool {
        ledger.holds.get() <= usize::from(self.hold.is_some())
            && (!ledger.is_suspended.get() || self.suspension.is_some())
    }
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
struct CallNumber(u64);

struct Call {
    number: CallNumber,
    target: ThreadId,
    lifts: Lifts,
    /// `None` once it is running.
    job: Option<Job>,
    /// The interrupts that its caller set on giving up.
    interrupts: u32,
}

/// Oldest first.
#[derive(Default)]
pub(crate) struct Calls {
    calls: Vec<Call>,
    next: CallNumber,
}

impl Calls {
    fn of(&self, target: ThreadId) -> impl Iterator<Item = &Call> {
        self.calls.iter().filter(move |call| call.target == target)
    }

    fn running_on(&self, target: ThreadId) -> Option<&Call> {
        self.of(target).find(|call| call.job.is_none())
    }

    fn position(&self, number: CallNumber) -> Option<usize> {
        self.calls.iter().position(|call| call.number == number)
    }

    /// Whether a call lets a held thread run.
    pub(crate) fn lift_holds(&self, target: ThreadId, ledger: &Ledger) -> bool {
        match self.running_on(target) {
            Some(call) => call.lifts.are_all_of(ledger),
            None => self.of(target).any(|call| call.lifts.are_all_of(ledger)),
        }
    }

    pub(crate) fn stop_lifting(&mut self, hold: HoldNumber) {
        for Call { lifts, .. } in &mut self.calls {
            lifts.hold.take_if(|number| *number == hold);
            lifts.suspension.take_if(|number| *number == hold);
        }
    }

    /// Leaks every call. Their callers were lost in a fork.
    #[cfg(unix)]
    pub(crate) fn forget_all(&mut self) {
        self.calls.drain(..).for_each(std::mem::forget);
    }
}

impl<'a> Requester<'a> {
    /// Returns once the thread `id` has run `job`, and is held again if it was.
    #[track_caller]
    pub(crate) fn call(
        self,
        id: ThreadId,
        lifting: Lifting<'_>,
        interrupts: u32,
        terms: Terms,
        job: Job,
    ) -> Result<(), Error> {
        drop(self.lock_for_turn());
        self.blocking(|| {
            let core = self.core;
            let (mut registry, thread, lifts) = self.approach(id, lifting, terms)?;
            let number = registry.calls.next;
            registry.calls.next.0 += 1;
            if registry.calls.running_on(id).is_none() {
                // Before `HOLD` goes, so that a thread that is freed cannot leave its poll.
                thread.record().set_has_call(true);
            }
            registry.calls.calls.push(Call {
                number,
                target: id,
                lifts,
                job: Some(job),
                interrupts: 0,
            });
            let _waiting = self.awaiting(&registry, Awaited::Call(id));
            let pending =
                PendingCall { core, thread: &thread, number: Cell::new(Some(number)), interrupts };
            core.apply_hold(registry, &thread);
            self.me.inspect(|me| core.announce(me.header()));
            let has_ended = |thread: &Remote| {
                let now = core.lock();
                now.calls.position(number).is_none() || now.cannot_call(thread).is_some()
            };
            _ = core.gather(iter::once(&thread), terms, has_ended);
            pending.end()?;
            // The thread has posted `HOLD` again, and is about to park unless it has kept a stop.
            _ = core
                .await_holds(iter::once(&thread), terms, |now, it| now.stop.exempt == Some(it.id));
            Ok(())
        })
    }

    /// Returns, with the lock, once the thread `id` is one that a new call would reach.
    fn approach(
        self,
        id: ThreadId,
        lifting: Lifting<'_>,
        terms: Terms,
    ) -> Result<(Locked<'a>, Remote, Lifts), Error> {
        let mut is_settled = false;
        loop {
            let registry = self.core.lock();
            let thread = registry.find(id)?.clone();
            if let Some(error) = registry.cannot_call(&thread) {
                return Err(error);
            }
            if self.me.is_some_and(|me| registry.would_deadlock(me.header().id, Awaited::Call(id)))
            {
                return Err(Error::WouldDeadlock(id));
            }
            let covers = |hold: &&Hold| {
                hold.is_in_force(&registry) && hold.thread.as_ref().is_none_or(|it| it.id() == id)
            };
            let is_suspended = |_: &&Hold| thread.header().ledger(&*registry).is_suspended.get();
            let lifts = Lifts {
                hold: lifting.hold.filter(covers).map(|it| it.number),
                suspension: lifting
                    .suspension
                    .filter(covers)
                    .filter(is_suspended)
                    .map(|it| it.number),
            };
            if !lifts.are_all_of(thread.header().ledger(&*registry)) {
                return Err(Error::Held(id));
            }
            let is_at_poll =
                || thread.record().is_parked_at_poll() && registry.calls.running_on(id).is_none();
            if !registry.is_held(thread.header())
                || registry.has_settled(thread.header()) && is_at_poll()
            {
                return Ok((registry, thread, lifts));
            }
            if is_settled {
                return Err(Error::NotAtPoll(id));
            }
            drop(registry);
            // A thread that has held itself, or has just run a call, is on its way to park.
            self.core.await_holds(iter::once(&thread), terms, |_, _| false)?;
            is_settled = true;
        }
    }
}

impl Registry {
    /// Why `thread` will never run a call.
    fn cannot_call(&self, thread: &Remote) -> Option<Error> {
        if thread.header().status() != Status::Attached {
            return Some(Error::NoSuchThread(thread.id()));
        }
        self.holds.shutdown.as_ref().map(|_| Error::Closed)
    }
}

/// A call that its caller still waits for. Dropping it gives up.
struct PendingCall<'a> {
    core: &'a Core,
    thread: &'a Remote,
    number: Cell<Option<CallNumber>>,
    interrupts: u32,
}

impl PendingCall<'_> {
    /// Withdraws a call that has not started, and interrupts one that has not finished.
    fn end(&self) -> Result<(), Error> {
        let Some(number) = self.number.take() else { return Ok(()) };
        let mut registry = self.core.lock();
        let Some(at) = registry.calls.position(number) else { return Ok(()) };
        let (obstacle, call) = (registry.cannot_call(self.thread), &mut registry.calls.calls[at]);
        if call.job.is_none() {
            call.interrupts = self.interrupts;
            self.thread.interrupt(self.interrupts);
            return Err(obstacle.unwrap_or(Error::StillRunning(self.thread.id())));
        }
        let _withdrawn = registry.calls.calls.remove(at);
        self.core.apply_hold(registry, self.thread);
        Err(obstacle.unwrap_or_else(|| Error::Timeout { stragglers: vec![self.thread.clone()] }))
    }
}

impl Drop for PendingCall<'_> {
    fn drop(&mut self) {
        _ = self.end();
    }
}

impl Owner<'_> {
    /// Runs a call, if one can run. The thread is at a poll, cooperative, and in no region.
    ///
    /// If this returns true, the thread must look at its poll word again.
    #[cold]
    pub(crate) fn serve_call(self) -> bool {
        let (core, header) = (self.core(), self.header());
        let mut registry = core.lock();
        if registry.is_never_held(header) {
            return false;
        }
        if registry.calls.of(header.id).next().is_none() {
            self.record().set_has_call(false);
        }
        if registry.is_held(header) {
            return true;
        }
        let ledger = header.ledger(&*registry);
        let is_ready = |call: &&mut Call| call.target == header.id && call.lifts.are_all_of(ledger);
        let Some(call) = registry.calls.calls.iter_mut().find(is_ready) else { return true };
        let (number, job) = (call.number, call.job.take().expect("a running call clears the bit"));
        self.record().set_has_call(false);
        drop(registry);

        let running = (self.lend(), Activity::Call.begin());
        job(self);
        drop(running);

        let mut registry = core.lock();
        if let Some(at) = registry.calls.position(number) {
            self.record().take_interrupts(registry.calls.calls.remove(at).interrupts);
        }
        self.record().set_has_call(registry.calls.of(header.id).next().is_some());
        core.apply_hold(registry, &self.remote());
        core.announce(header);
        true
    }
}
