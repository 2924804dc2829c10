//! Calls: closures that wait to run on another thread's own stack.
//!
//! A call waits in the registry, and a bit in its target's poll word says to look there. It may
//! *lift* its caller's own hold or suspension: `HOLD` is withdrawn while a call that lifts all of
//! them is waiting or running, and the thread posts it again itself, before it leaves the poll.
//! Only the thread clears the bit, so even a call that is withdrawn sends it round to park again.

use std::ptr::NonNull;
use std::sync::atomic::Ordering::Relaxed;

use super::{HoldNumber, Registry};
use crate::error::Error;
use crate::node::{Header, Ledger, Remote, Status, ThreadId};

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

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(crate) struct CallNumber(u64);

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
pub(super) struct Calls {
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
    pub(super) fn lift_holds(&self, target: ThreadId, ledger: &Ledger) -> bool {
        match self.running_on(target) {
            Some(call) => call.lifts.are_all_of(ledger),
            None => self.of(target).any(|call| call.lifts.are_all_of(ledger)),
        }
    }

    pub(super) fn stop_lifting(&mut self, hold: HoldNumber) {
        for Call { lifts, .. } in &mut self.calls {
            lifts.hold.take_if(|number| *number == hold);
            lifts.suspension.take_if(|number| *number == hold);
        }
    }

    /// Leaks every call. Their callers were lost in a fork.
    #[cfg(unix)]
    pub(super) fn forget_all(&mut self) {
        self.calls.drain(..).for_each(std::mem::forget);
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
        match is_at_poll && self.calls.running_on(thread.id).is_none() {
            true => Ok(Reach::Yes),
            false => Err(Error::NotAtPoll(thread.id)),
        }
    }

    /// The caller must then update the thread's `HOLD`.
    pub(crate) fn post_call(&mut self, thread: &Header, lifts: Lifts, job: Job) -> CallNumber {
        let number = self.calls.next;
        self.calls.next.0 += 1;
        if self.calls.running_on(thread.id).is_none() {
            // Before `HOLD` goes, so that a thread that is freed cannot leave its poll.
            thread.record.set_has_call(true);
        }
        let call = Call { number, target: thread.id, lifts, job: Some(job), interrupts: 0 };
        self.calls.calls.push(call);
        number
    }

    /// Whether its caller need wait no longer. One that has begun may finish until a shutdown is complete.
    pub(crate) fn is_call_over(&self, call: CallNumber, thread: &Header) -> bool {
        match self.calls.position(call).map(|at| &self.calls.calls[at]) {
            None => true,
            Some(Call { job: None, .. }) => self.is_shut_down() && self.is_held(thread),
            Some(_) => self.check_callable(thread).is_err(),
        }
    }

    /// Ends the wait for a call. One that is running is interrupted. One that has not started is
    /// withdrawn: the caller must then update the thread's `HOLD`, and drop the job once it has unlocked.
    pub(crate) fn give_up_call(
        &mut self,
        call: CallNumber,
        thread: &Remote,
        interrupts: u32,
    ) -> Result<(), (Error, Option<Job>)> {
        let Some(at) = self.calls.position(call) else { return Ok(()) };
        let (obstacle, call) =
            (self.check_callable(thread.header()).err(), &mut self.calls.calls[at]);
        if call.job.is_none() {
            call.interrupts = interrupts;
            thread.interrupt(interrupts);
            return Err((Error::StillRunning(thread.id()), None));
        }
        let error = obstacle.unwrap_or_else(|| Error::Timeout { stragglers: vec![thread.clone()] });
        Err((error, self.calls.calls.remove(at).job))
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
        let is_ready = |call: &&mut Call| call.target == me.id && call.lifts.are_all_of(ledger);
        let Some(call) = self.calls.calls.iter_mut().find(is_ready) else { return Served::Again };
        me.record.set_has_call(false);
        Served::Run(call.number, call.job.take().expect("a running call clears the bit"))
    }

    /// The thread must then update its own `HOLD`.
    pub(crate) fn finish_call(&mut self, call: CallNumber, me: &Header) {
        if let Some(at) = self.calls.position(call) {
            me.record.take_interrupts(self.calls.calls.remove(at).interrupts);
        }
        me.record.set_has_call(self.calls.of(me.id).next().is_some());
    }
}
