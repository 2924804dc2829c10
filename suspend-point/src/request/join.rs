//! Waiting for threads to end.
//!
//! A long wait is no fault in itself, so it is refused or reported only if it can be seen to be one.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};
use std::{iter, slice};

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
        let current = entered::peek_in(self.core);
        let (caller, _borrow) = (self.me.or(current), current.map(entered::Borrow::new));
        let by = Self { me: caller, ..self };
        let mut is_awaited =
            |it: &Remote| caller.is_none_or(|me| me.node() != it.node()) && is_awaited(it);
        // Relaxed: the bell orders it.
        let has_heard = AtomicBool::new(false);
        let mut wait = Join::new(by, terms, how, &has_heard);
        let mut rounds = || loop {
            let mut threads = Vec::from_iter(self.core.lock().threads().cloned());
            threads.retain(&mut is_awaited);
            if threads.is_empty() {
                return Ok(());
            }
            (0..threads.len())
                .try_for_each(|first| wait.await_first(&threads[first..], &mut is_awaited))?;
        };
        let wake = || {
            has_heard.store(true, Relaxed);
            self.core.joiners.ring();
        };
        self.blocking(|| {
            let Some(me) = caller.filter(|_| how == Joining::Interruptibly) else {
                return rounds();
            };
            loop {
                match me.on_interrupt(&wake, &mut rounds) {
                    // The bits were taken before it rang, or have been withdrawn.
                    Err(Error::Interrupted) if me.record().interrupts() == 0 => {
                        has_heard.store(false, Relaxed)
                    }
                    outcome => return outcome,
                }
            }
        })
    }

    /// Waits until one thread has left, unless that would be in vain.
    pub(crate) fn join(self, thread: &Remote, terms: &Terms<'_>) -> Result<(), Error> {
        let never = AtomicBool::new(false);
        let mut wait = Join::new(self, terms, Joining::UnlessInVain, &never);
        self.blocking(|| wait.await_first(slice::from_ref(thread), &mut |_| true))
    }
}

struct Join<'a> {
    by: Requester<'a>,
    terms: &'a Terms<'a>,
    how: Joining,
    is_interrupted: &'a AtomicBool,
    next_kick: Deadline,
}

/// The shortest and longest intervals at which a waiter asks whether a thread is still to be waited for. It may
/// have said only just now that it is a daemon.
const LOOKS: [Duration; 2] = [Duration::from_millis(1), Duration::from_secs(1)];

fn is_there(thread: &Remote) -> bool {
    thread.header().status() == Status::Attached
}

impl<'a> Join<'a> {
    fn new(
        by: Requester<'a>,
        terms: &'a Terms<'a>,
        how: Joining,
        is_interrupted: &'a AtomicBool,
    ) -> Self {
        Self {
            by,
            terms,
            how,
            is_interrupted,
            next_kick: Deadline::after(by.core.settings.kick_period),
        }
    }

    fn await_first(
        &mut self,
        threads: &[Remote],
        is_awaited: &mut dyn FnMut(&Remote) -> bool,
    ) -> Result<(), Error> {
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
        let mut patience =
            if is_suspect { core.patience(deadline) } else { Deadline::after(Duration::MAX) };
        let _waiting = self.by.awaiting(&registry, Awaited::End(thread.id()));
        drop(registry);
        loop {
            let (is_wanted, listening, registry) =
                (is_awaited(thread), core.joiners.listen(), core.lock());
            if !is_wanted || !is_there(thread) {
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
                patience = Deadline::after(Duration::MAX);
                culprit.inspect(|&it| {
                    core.report(self.terms.wait, start.elapsed(), Reason::Own(it), iter::empty())
                });
            }
            // One kick is lost if it comes just before the system call.
            if self.next_kick.has_passed() {
                late.filter(|it| it.record().interrupts() != 0).for_each(Remote::kick);
                self.next_kick = Deadline::after(core.settings.kick_period);
            }
            let next_look = Deadline::after(start.elapsed().clamp(LOOKS[0], LOOKS[1]));
            core.joiners
                .sleep(listening, &deadline.min(&patience).min(&self.next_kick).min(&next_look));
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
