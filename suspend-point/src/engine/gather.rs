//! Waiting for threads to come to a request: kicking them, timing them, and naming the late.

use std::iter;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;
use std::time::Instant;

use super::Core;
use super::stuck::lost_in_fork;
use crate::error::Error;
use crate::node::{Demands, OsThread, Record, Remote};
use crate::report::{Kind, Origin, Reason, StopReport, Wait};
use crate::sync::{self, Bell, Deadline, Listening};

/// What a request is, and what its requester has asked of its waits.
#[derive(Clone, Copy)]
pub(crate) struct Terms<'a> {
    pub(crate) kind: Kind,
    pub(crate) deadline: &'a Deadline,
    pub(crate) wait: Wait<'a>,
    pub(crate) is_handed_over: bool,
}

impl Terms<'_> {
    #[inline]
    pub(crate) fn origin(&self) -> Origin {
        Origin {
            kind: self.kind,
            taker: OsThread::own(),
            site: self.wait.site,
            is_handed_over: self.is_handed_over,
        }
    }
}

/// One request's wait for its threads.
pub(crate) struct Vigil<'a> {
    core: &'a Core,
    terms: &'a Terms<'a>,
    start: Instant,
    next_kick: Deadline,
    /// When to report the wait. It is worked out at the first sleep.
    patience: Option<Deadline>,
}

impl<'a> Vigil<'a> {
    /// Starts the clock, and kicks the `late`.
    #[inline]
    pub(crate) fn begin<'r>(
        core: &'a Core,
        terms: &'a Terms<'a>,
        late: impl Iterator<Item = &'r Remote>,
    ) -> Self {
        let mut vigil = Self {
            core,
            terms,
            start: Instant::now(),
            next_kick: Deadline::after(Duration::MAX),
            patience: None,
        };
        vigil.kick(late);
        vigil
    }

    #[inline]
    pub(crate) fn kick<'r>(&mut self, late: impl Iterator<Item = &'r Remote>) {
        if self.core.settings.kick.is_some() {
            late.for_each(Remote::kick);
            self.next_kick = Deadline::after(self.core.settings.kick_period).started();
        }
    }

    /// Sleeps until `bell` rings, or until it is time to kick, report or give up.
    pub(crate) fn sleep<'r>(
        &mut self,
        bell: &Bell,
        listening: Listening,
        late: impl Iterator<Item = &'r Remote> + Clone,
    ) {
        let Terms { kind, deadline, wait, .. } = *self.terms;
        if self.next_kick.has_passed() {
            self.kick(late.clone());
        }
        let patience = self.patience.get_or_insert_with(|| {
            if OsThread::forks() > 0 {
                late.clone().for_each(|thread| expect_not_lost(thread, self.terms));
            }
            self.core.patience(deadline)
        });
        if patience.has_passed() {
            *patience = Deadline::after(Duration::MAX);
            let each = |f: &mut dyn FnMut(&Remote)| late.clone().for_each(f);
            self.core.report(
                wait,
                self.start.elapsed(),
                Reason::Threads(kind, &each),
                late.clone(),
            );
        }
        bell.sleep(listening, &deadline.min(&self.next_kick).min(patience));
    }
}

fn expect_not_lost(thread: &Remote, terms: &Terms<'_>) {
    if thread.header().is_lost() {
        let (kind, site, id, name) = (terms.kind, terms.wait.site, thread.id(), thread.name());
        lost_in_fork(format_args!(
            "the {kind} at {site} would wait for thread {id} ({name:?}), which"
        ));
    }
}

impl Core {
    /// Waits until each of `threads` `has_come`, which must stay true for the request's purposes.
    /// Whoever makes it true [announces](Self::announce) the thread.
    #[inline]
    pub(crate) fn gather<'r>(
        &self,
        threads: impl Iterator<Item = &'r Remote> + Clone,
        terms: &Terms<'_>,
        has_come: impl Fn(&Remote) -> bool,
    ) -> Result<StopReport, Error> {
        self.gather_then(threads, terms, None, has_come, || {})
    }

    /// Waits until each of `threads` has yielded to `demand`, which the caller has posted to them all. If
    /// spinning is not enough, it calls `before_sleeping`, and settles those that are light.
    #[inline]
    pub(crate) fn gather_for<'r>(
        &self,
        demand: Demands,
        threads: impl Iterator<Item = &'r Remote> + Clone,
        terms: &Terms<'_>,
        before_sleeping: impl FnOnce(),
    ) -> Result<StopReport, Error> {
        let records = threads.clone().map(Remote::record);
        self.gather_then(
            threads,
            terms,
            None,
            |it| it.record().yields_to(demand),
            || {
                before_sleeping();
                Record::settle(records, demand);
            },
        )
    }

    /// As [`Self::gather`]. It sleeps on `bell` if there is one, and calls `before_sleeping` first.
    #[inline]
    pub(crate) fn gather_then<'r>(
        &self,
        threads: impl Iterator<Item = &'r Remote> + Clone,
        terms: &Terms<'_>,
        bell: Option<&Bell>,
        has_come: impl Fn(&Remote) -> bool,
        before_sleeping: impl FnOnce(),
    ) -> Result<StopReport, Error> {
        let mut before_sleeping = Some(before_sleeping);
        let mut rest = threads.filter(|thread| !has_come(thread));
        let Some(mut awaited) = rest.next() else {
            return Ok(StopReport { label: terms.wait.label, ..StopReport::default() });
        };
        let mut vigil = Vigil::begin(self, terms, iter::once(awaited).chain(rest.clone()));
        let mut is_crowded = None;
        loop {
            let mut is_here = is_crowded.is_none() && sync::spin_until(|| has_come(awaited));
            if !is_here {
                before_sleeping.take().into_iter().for_each(|f| f());
                let is_crowded = *is_crowded
                    .get_or_insert_with(|| self.note_crowd(rest.clone().next().is_some()));
                is_here = has_come(awaited)
                    || is_crowded
                        && !terms.deadline.has_passed()
                        && sync::yield_until(|| has_come(awaited));
            }
            while !is_here {
                let bell = bell.unwrap_or(&awaited.header().yielded);
                let listening = bell.listen();
                is_here = has_come(awaited);
                if !is_here {
                    let late = iter::once(awaited).chain(rest.clone());
                    if terms.deadline.has_passed() {
                        let mut stragglers = Vec::from_iter(late.cloned());
                        stragglers.sort_by_key(Remote::id);
                        return Err(Error::Timeout { stragglers });
                    }
                    vigil.sleep(bell, listening, late);
                    is_here = has_come(awaited);
                }
            }
            let Some(next) = rest.next() else { break };
            awaited = next;
        }
        let time_to_safepoint = vigil.start.elapsed();
        Ok(StopReport { time_to_safepoint, slowest: Some(awaited.id()), label: terms.wait.label })
    }

    fn note_crowd(&self, is_crowded: bool) -> bool {
        self.is_crowded.store(is_crowded, Relaxed);
        is_crowded
    }
}
