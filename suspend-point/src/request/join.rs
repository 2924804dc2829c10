//! Waiting for threads to end.
//!
//! A long wait is no fault in itself, so it is refused or reported only if it can be seen to be one.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Instant;
use std::{iter, ptr};

use super::Requester;
use crate::engine::{Terms, entered};
use crate::error::Error;
use crate::node::{Awaited, OsThread, Remote, Status};
use crate::registry::Registry;
use crate::report::{Origin, Reason};
use crate::sync::Deadline;

/// What ends a wait, other than the end of the threads and a timeout.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Joining {
    /// An interrupt, or finding that it would never end.
    Interruptibly,
    /// Only the latter.
    UnlessInVain,
    /// Nothing, since the threads borrow from the caller's frames.
    Regardless,
}

impl Requester<'_> {
    #[track_caller]
    pub(crate) fn expect_to_join(self) {
        assert!(
            !self.has_turn(),
            "waited for threads to end inside one's own stop or handshake: wait once that has ended"
        );
        self.expect_to_wait();
    }

    /// Waits until no thread but the caller `is_awaited`.
    pub(crate) fn join_all(
        self,
        terms: &Terms<'_>,
        how: Joining,
        mut is_awaited: impl FnMut(&Remote) -> bool,
    ) -> Result<(), Error> {
        let current = entered::peek().filter(|it| ptr::eq(it.core(), self.core));
        let (caller, _borrow) = (self.me.or(current), current.map(entered::Borrow::new));
        let by = Self { me: caller, ..self };
        self.blocking(|| {
            loop {
                let mut threads = Vec::from_iter(self.core.lock().threads().cloned());
                threads
                    .retain(|it| caller.is_none_or(|me| me.node() != it.node()) && is_awaited(it));
                if threads.is_empty() {
                    return Ok(());
                }
                by.join(&threads, terms, how)?;
            }
        })
    }

    /// Waits until these have left. An attached caller is preemptive.
    pub(crate) fn join(
        self,
        threads: &[Remote],
        terms: &Terms<'_>,
        how: Joining,
    ) -> Result<(), Error> {
        // Relaxed: the bell orders it.
        let (joiners, is_interrupted) = (&self.core.joiners, AtomicBool::new(false));
        let wake = || {
            is_interrupted.store(true, Relaxed);
            joiners.ring();
        };
        let mut wait = Join {
            by: self,
            terms,
            how,
            is_interrupted: &is_interrupted,
            next_kick: Deadline::after(self.core.settings.kick_period),
        };
        let mut each =
            || (0..threads.len()).try_for_each(|first| wait.await_first(&threads[first..]));
        match self.me.filter(|_| how == Joining::Interruptibly) {
            Some(me) => me.on_interrupt(&wake, each),
            None => each(),
        }
    }
}

struct Join<'a> {
    by: Requester<'a>,
    terms: &'a Terms<'a>,
    how: Joining,
    is_interrupted: &'a AtomicBool,
    next_kick: Deadline,
}

fn is_there(thread: &Remote) -> bool {
    thread.header().status() == Status::Attached
}

impl Join<'_> {
    fn await_first(&mut self, threads: &[Remote]) -> Result<(), Error> {
        let (core, thread, deadline) = (self.by.core, &threads[0], self.terms.deadline);
        let own_request = |registry: &Registry| {
            registry.obstacles(Some(thread.header())).find(Origin::is_callers)
        };
        let registry = core.lock();
        if !is_there(thread) {
            return Ok(());
        }
        self.expect_an_end(&registry, thread)?;
        registry.note_joiner(thread.header());
        let (start, is_suspect) = (Instant::now(), own_request(&registry).is_some());
        let mut patience = if is_suspect { core.patience(deadline) } else { Deadline::never() };
        let _waiting = self.by.awaiting(&registry, Awaited::End(thread.id()));
        drop(registry);
        loop {
            let (listening, registry) = (core.joiners.listen(), core.lock());
            if !is_there(thread) {
                return Ok(());
            }
            if self.how != Joining::Regardless
                && registry.is_shut_down()
                && registry.is_held(thread.header())
            {
                return Err(Error::Closed);
            }
            let culprit = own_request(&registry);
            drop(registry);
            let late = threads.iter().filter(|it| is_there(it));
            if self.is_interrupted.load(Relaxed) {
                return Err(Error::Interrupted);
            }
            if deadline.has_passed() {
                let stragglers = iter::once(thread).chain(late.filter(|it| it.id() != thread.id()));
                return Err(Error::Timeout { stragglers: stragglers.cloned().collect() });
            }
            if patience.has_passed() {
                patience = Deadline::never();
                culprit.inspect(|&it| {
                    core.report(self.terms.wait, start.elapsed(), Reason::Own(it), iter::empty())
                });
            }
            // One kick is lost if it comes just before the system call.
            if self.next_kick.has_passed() {
                late.filter(|it| it.record().interrupts() != 0).for_each(Remote::kick);
                self.next_kick = Deadline::after(core.settings.kick_period);
            }
            core.joiners.sleep(listening, &deadline.min(&patience).min(&self.next_kick));
        }
    }

    fn expect_an_end(&self, registry: &Registry, thread: &Remote) -> Result<(), Error> {
        let os_thread = thread.header().os_thread.get();
        let is_cycle = self
            .by
            .header()
            .is_some_and(|me| registry.would_deadlock(me.id, Awaited::End(thread.id())));
        match self.how {
            Joining::Regardless => Ok(()),
            _ if is_cycle || os_thread == Some(OsThread::own()) => {
                Err(Error::WouldDeadlock(thread.id()))
            }
            _ if thread.header().is_lost() => Err(Error::NoSuchThread(thread.id())),
            _ => Ok(()),
        }
    }
}
