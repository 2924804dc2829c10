//! Running a closure on another thread's own stack: the caller's half.

use std::iter;
use std::sync::Arc;

use super::{Hold, Requester};
use crate::engine::{Core, Locked, Terms};
use crate::error::Error;
use crate::node::{Awaited, Header, Remote, ThreadId};
use crate::registry::{CallNumber, Job, Lifts, Reach, Registry};
use crate::sync::Bell;

/// The tokens that a caller has shown.
#[derive(Clone, Copy, Default)]
pub(crate) struct Lifting<'a> {
    pub(crate) hold: Option<&'a Hold>,
    pub(crate) suspension: Option<&'a Hold>,
}

impl Lifting<'_> {
    /// Those that are in force, and cover `thread`.
    fn covering(self, registry: &Registry, thread: &Header) -> Lifts {
        let covers = |hold: &&Hold| {
            registry.is_in_force(hold.number)
                && match &hold.thread {
                    Some(held) => held.id() == thread.id,
                    None => registry.is_suspended(thread),
                }
        };
        let number = |hold: Option<&Hold>| hold.filter(covers).map(|hold| hold.number);
        Lifts { hold: number(self.hold), suspension: number(self.suspension) }
    }
}

impl<'a> Requester<'a> {
    /// Returns once the thread `id` has run `job`, and is held again if it was.
    pub(crate) fn call(
        self,
        id: ThreadId,
        lifting: Lifting<'_>,
        interrupts: u32,
        terms: &Terms<'_>,
        job: Job,
    ) -> Result<(), Error> {
        self.blocking(|| {
            let (core, bell) = (self.core, Arc::new(Bell::new()));
            let (mut registry, thread, lifts) = self.approach(id, lifting, terms)?;
            let call = registry.post_call(thread.header(), lifts, job, bell.clone());
            let _waiting = self.awaiting(&registry, Awaited::Call(id));
            let mut pending = PendingCall { core, thread: &thread, call: Some(call), interrupts };
            core.apply_hold(registry, &thread);
            // A task that is idle would not otherwise be polled.
            core.wake_task(core.lock(), thread.header());
            self.me.inspect(|me| core.announce(me.header()));
            let is_over = |it: &Remote| core.lock().is_call_over(call, it.header());
            _ = core.gather_then(iter::once(&thread), terms, Some(&bell), is_over, || {});
            pending.end()?;
            // The thread has posted `HOLD` again, and is about to park unless it has kept a stop.
            _ = core.await_holds(iter::once(&thread), terms, Registry::is_exempt);
            Ok(())
        })
    }

    /// Returns, with the lock, once the thread `id` is one that a new call would reach.
    fn approach(
        self,
        id: ThreadId,
        lifting: Lifting<'_>,
        terms: &Terms<'_>,
    ) -> Result<(Locked<'a>, Remote, Lifts), Error> {
        loop {
            let registry = self.core.lock();
            let thread = registry.find(id)?.clone();
            registry.check_callable(thread.header())?;
            if self.header().is_some_and(|me| registry.would_deadlock(me.id, Awaited::Call(id))) {
                return Err(Error::WouldDeadlock(id));
            }
            let lifts = lifting.covering(&registry, thread.header());
            match registry.reach(thread.header(), lifts)? {
                Reach::Yes => return Ok((registry, thread, lifts)),
                Reach::NotYet => drop(registry),
            }
            // A thread that has held itself, or has just run a call, is on its way to park.
            self.core.await_holds(iter::once(&thread), terms, |_, _| false)?;
        }
    }
}

/// A call that its caller still waits for. Dropping it gives up.
struct PendingCall<'a> {
    core: &'a Core,
    thread: &'a Remote,
    call: Option<CallNumber>,
    interrupts: u32,
}

impl PendingCall<'_> {
    /// Withdraws a call that has not started, and interrupts one that has not finished.
    fn end(&mut self) -> Result<(), Error> {
        let Some(call) = self.call.take() else { return Ok(()) };
        let mut registry = self.core.lock();
        let Err((error, withdrawn)) = registry.give_up_call(call, self.thread, self.interrupts)
        else {
            return Ok(());
        };
        if withdrawn.is_some() {
            self.core.apply_hold(registry, self.thread);
        } else {
            drop(registry);
            self.thread.rouse(self.interrupts);
        }
        Err(error)
    }
}

impl Drop for PendingCall<'_> {
    fn drop(&mut self) {
        _ = self.end();
    }
}
