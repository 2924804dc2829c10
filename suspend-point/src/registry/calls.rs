//! Calls: closures that wait to run on another thread's own stack.
//!
//! A call waits in the registry, and a bit in its target's poll word says to look there. It may
//! *lift* its caller's own hold or suspension: `HOLD` is withdrawn while a call that lifts all of
//! them is waiting or running, and the thread posts it again itself, before it leaves the poll.
//! Only the thread clears the bit, so even a call that is withdrawn sends it round to park again.

use std::collections::BTreeMap;
use std::num::NonZeroU64;
use std::ops::RangeInclusive;
use std::ptr::NonNull;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use super::{HoldNumber, Registry};
use crate::error::Error;
use crate::node::{Header, Ledger, Remote, Status, ThreadId};
use crate::sync::Bell;

/// It is called with the node of the thread that runs it, and must not unwind.
pub(crate) type Job = Box<dyn FnOnce(NonNull<Header>) + Send>;

/// The tokens that a caller has shown, which cover the target and have not been dropped since.
#[derive(Clone, Copy)]
pub(crate) struct Lifts {
    pub(crate) hold: Option<HoldNumber>,
    pub(crate) suspension: Option<HoldNumber>,
}

impl Lifts {
    fn are_all_of(self, ledger: &Ledger) -> bool {
        ledger.holds.get() <= u32::from(self.hold.is_some())
            && (!ledger.is_suspended.get() || self.suspension.is_some())
    }
}

/// A call's target, and its place in the order of arrival.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct CallNumber(ThreadId, NonZeroU64);

struct Call {
    lifts: Lifts,
    /// `None` once it is running.
    job: Option<Job>,
    /// The interrupts that its caller set on giving up.
    interrupts: u32,
    /// Its caller sleeps here, so that the end of one call wakes no other's.
    caller: Arc<Bell>,
}

#[derive(Default)]
pub(super) struct Calls {
    calls: BTreeMap<CallNumber, Call>,
    posted: u64,
}

fn all_of(target: ThreadId) -> RangeInclusive<CallNumber> {
    CallNumber(target, NonZeroU64::MIN)..=CallNumber(target, NonZeroU64::MAX)
}

impl Calls {
    fn of(&self, target: ThreadId) -> impl Iterator<Item = &Call> {
        self.calls.range(all_of(target)).map(|(_, call)| call)
    }

    /// Whether a call lets a held thread run.
    pub(super) fn lift_holds(&self, target: ThreadId, ledger: &Ledger) -> bool {
        match ledger.running_call.get() {
            Some(number) => self.calls[&CallNumber(target, number)].lifts.are_all_of(ledger),
            None => self.of(target).any(|call| call.lifts.are_all_of(ledger)),
        }
    }

    pub(super) fn stop_lifting(&mut self, hold: HoldNumber) {
        for Call { lifts, .. } in self.calls.values_mut() {
            lifts.hold.take_if(|number| *number == hold);
            lifts.suspension.take_if(|number| *number == hold);
        }
    }

    /// Leaks every call. Their callers were lost in a fork.
    #[cfg(unix)]
    pub(super) fn forget_all(&mut self) {
        std::mem::forget(std::mem::take(&mut self.calls));
    }
}

/// Whether a new call would reach a thread.
pub(crate) enum Reach {
    Yes,
    /// It is held, and is on its way to park.
    NotYet,
}

/// What a thread has found at its poll.
pub(crate) enum Served {
    /// No call can run here.
    Nothing,
    /// None can run now, and the poll word must be looked at again.
    Again,
    /// It must run this, and then [finish](Registry::finish_call) it.
    Run(CallNumber, Job),
}

/// The caller's side.
impl Registry {
    /// Fails if `thread` will never run a call.
    pub(crate) fn check_callable(&self, thread: &Header) -> Result<(), Error> {
        if thread.status() != Status::Attached {
            return Err(Error::NoSuchThread(thread.id));
        }
        if self.is_shutting_down() { Err(Error::Closed) } else { Ok(()) }
    }

    pub(crate) fn reach(&self, thread: &Header, lifts: Lifts) -> Result<Reach, Error> {
        if !lifts.are_all_of(self.ledger(thread)) {
            return Err(Error::Held(thread.id));
        }
        if !self.is_held(thread) {
            return Ok(Reach::Yes);
        }
        if !self.has_settled(thread) {
            return Ok(Reach::NotYet);
        }
        // Relaxed: a task writes it while it is cooperative, and it has settled since.
        let is_at_poll = thread.record.is_parked_at_poll() || thread.is_between_polls.load(Relaxed);
        match is_at_poll && self.ledger(thread).running_call.get().is_none() {
            true => Ok(Reach::Yes),
            false => Err(Error::NotAtPoll(thread.id)),
        }
    }

    /// The caller must then update the thread's `HOLD`.
    pub(crate) fn post_call(
        &mut self,
        thread: &Header,
        lifts: Lifts,
        job: Job,
        caller: Arc<Bell>,
    ) -> CallNumber {
        let number = CallNumber(thread.id, NonZeroU64::MIN.saturating_add(self.calls.posted));
        self.calls.posted += 1;
        if self.ledger(thread).running_call.get().is_none() {
            // Before `HOLD` goes, so that a thread that is freed cannot leave its poll.
            thread.record.set_has_call(true);
        }
        self.calls.calls.insert(number, Call { lifts, job: Some(job), interrupts: 0, caller });
        number
    }

    /// The bells of those who must hear that `target`, or with `None` any thread, will run no more calls.
    pub(crate) fn callers(&self, target: Option<ThreadId>) -> impl Iterator<Item = &Bell> {
        let calls = target
            .map_or_else(|| self.calls.calls.range(..), |id| self.calls.calls.range(all_of(id)));
        calls.map(|(_, call)| &*call.caller)
    }

    /// Whether its caller need wait no longer. One that has begun may finish until a shutdown is complete.
    pub(crate) fn is_call_over(&self, call: CallNumber, thread: &Header) -> bool {
        match self.calls.calls.get(&call) {
            None => true,
            Some(Call { job: None, .. }) => self.is_shut_down() && self.is_held(thread),
            Some(_) => self.check_callable(thread).is_err(),
        }
    }

    /// Ends the wait for a call. One that is running is interrupted. One that has not started is
    /// withdrawn: the caller must then update the thread's `HOLD`, and drop the job once it has unlocked. If it has begun,
    /// it gets the `interrupts`, and the caller must rouse it.
    pub(crate) fn give_up_call(
        &mut self,
        call: CallNumber,
        thread: &Remote,
        interrupts: u32,
    ) -> Result<(), (Error, Option<Job>)> {
        let (number, obstacle) = (call, self.check_callable(thread.header()).err());
        let Some(call) = self.calls.calls.get_mut(&number) else { return Ok(()) };
        if call.job.is_none() {
            call.interrupts = interrupts;
            thread.record().interrupt(interrupts);
            return Err((Error::StillRunning(thread.id()), None));
        }
        let error = obstacle.unwrap_or_else(|| Error::Timeout { stragglers: vec![thread.clone()] });
        Err((error, self.calls.calls.remove(&number).and_then(|call| call.job)))
    }
}

/// The side of the thread that runs it.
impl Registry {
    pub(crate) fn start_call(&mut self, me: &Header) -> Served {
        if self.is_never_held(me) {
            return Served::Nothing;
        }
        if self.calls.of(me.id).next().is_none() {
            me.record.set_has_call(false);
        }
        if self.is_held(me) {
            return Served::Again;
        }
        let ledger = me.ledger(&self.key);
        let mut calls = self.calls.calls.range_mut(all_of(me.id));
        let Some((&number, call)) = calls.find(|(_, call)| call.lifts.are_all_of(ledger)) else {
            return Served::Again;
        };
        me.record.set_has_call(false);
        ledger.running_call.set(Some(number.1));
        Served::Run(number, call.job.take().expect("a running call clears the bit"))
    }

    /// The thread must then update its own `HOLD`, and ring the result.
    #[must_use]
    pub(crate) fn finish_call(&mut self, call: CallNumber, me: &Header) -> Option<Arc<Bell>> {
        self.ledger(me).running_call.set(None);
        let call = self.calls.calls.remove(&call);
        call.as_ref().inspect(|call| _ = me.record.take_interrupts(call.interrupts));
        me.record.set_has_call(self.calls.of(me.id).next().is_some());
        call.map(|call| call.caller)
    }
}
