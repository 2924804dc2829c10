//! Waiting for threads to come to a request: kicking them, timing them, and naming the late.

use std::iter;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Instant;

use super::Core;
use crate::error::Error;
use crate::node::Remote;
use crate::report::{Late, StopReport};
use crate::sync::{self, Bell, Deadline, Listening};

/// What a requester has asked of its waits.
#[derive(Clone, Copy)]
pub(crate) struct Terms<'a> {
    pub(crate) deadline: &'a Deadline,
    pub(crate) label: Option<&'static str>,
}

/// One request's wait for its threads.
pub(crate) struct Vigil<'a> {
    core: &'a Core,
    terms: Terms<'a>,
    start: Instant,
    next_kick: Deadline,
    complaint: Deadline,
}

impl<'a> Vigil<'a> {
    /// Starts the clock, and kicks the `late`.
    #[inline]
    pub(crate) fn begin<'r>(
        core: &'a Core,
        terms: Terms<'a>,
        late: impl Iterator<Item = &'r Remote>,
    ) -> Self {
        let threshold = core.settings.on_late.as_ref().map(|it| it.0);
        let complaint = threshold.map_or_else(Deadline::never, Deadline::after).started();
        let mut vigil =
            Self { core, terms, start: Instant::now(), next_kick: Deadline::never(), complaint };
        vigil.kick(late);
        vigil
    }

    #[inline]
    pub(crate) fn kick<'r>(&mut self, late: impl Iterator<Item = &'r Remote>) {
        if let Some(kick) = &self.core.settings.kick {
            late.for_each(kick);
            self.next_kick = Deadline::after(self.core.settings.kick_period).started();
        }
    }

    /// Sleeps until `bell` rings, or until it is time to kick, complain or give up.
    pub(crate) fn sleep<'r>(
        &mut self,
        bell: &Bell,
        listening: Listening,
        late: impl Iterator<Item = &'r Remote> + Clone,
    ) {
        if self.next_kick.has_passed() {
            self.kick(late.clone());
        }
        if self.complaint.has_passed() {
            self.complaint = Deadline::never();
            let (mut threads, waited) =
                (late.map(|thread| thread as &Remote), self.start.elapsed());
            let late = Late { threads: &mut threads, waited, label: self.terms.label };
            self.core.settings.on_late.as_ref().inspect(|(_, hook)| hook(late));
        }
        bell.sleep(listening, &self.terms.deadline.min(&self.next_kick).min(&self.complaint));
    }
}

impl Core {
    /// Waits until each of `threads` `has_come`, which must stay true for the request's purposes.
    /// Whoever makes it true [announces](Self::announce) the thread.
    #[inline]
    pub(crate) fn gather<'r>(
        &self,
        threads: impl Iterator<Item = &'r Remote> + Clone,
        terms: Terms<'_>,
        has_come: impl Fn(&Remote) -> bool,
    ) -> Result<StopReport, Error> {
        self.gather_then(threads, terms, has_come, || {})
    }

    /// As [`Self::gather`], and calls `before_sleeping` if spinning is not enough.
    #[inline]
    pub(crate) fn gather_then<'r>(
        &self,
        threads: impl Iterator<Item = &'r Remote> + Clone,
        terms: Terms<'_>,
        has_come: impl Fn(&Remote) -> bool,
        mut before_sleeping: impl FnMut(),
    ) -> Result<StopReport, Error> {
        let mut rest = threads.filter(|thread| !has_come(thread));
        let Some(mut awaited) = rest.next() else {
            return Ok(StopReport { label: terms.label, ..StopReport::default() });
        };
        let mut vigil = Vigil::begin(self, terms, iter::once(awaited).chain(rest.clone()));
        let mut is_crowded = None;
        loop {
            let mut is_here = is_crowded.is_none() && sync::spin_until(|| has_come(awaited));
            if !is_here {
                before_sleeping();
                let is_crowded = *is_crowded
                    .get_or_insert_with(|| self.note_crowd(rest.clone().next().is_some()));
                is_here = is_crowded
                    && !terms.deadline.has_passed()
                    && sync::yield_until(|| has_come(awaited));
            }
            while !is_here {
                let bell = &awaited.header().yielded;
                let listening = bell.listen();
                is_here = has_come(awaited);
                if !is_here {
                    let late = iter::once(awaited).chain(rest.clone());
                    if terms.deadline.has_passed() {
                        return Err(Error::Timeout { stragglers: late.cloned().collect() });
                    }
                    vigil.sleep(bell, listening, late);
                    is_here = has_come(awaited);
                }
            }
            let Some(next) = rest.next() else { break };
            awaited = next;
        }
        let time_to_safepoint = vigil.start.elapsed();
        Ok(StopReport { time_to_safepoint, slowest: Some(awaited.id()), label: terms.label })
    }

    fn note_crowd(&self, is_crowded: bool) -> bool {
        self.is_crowded.store(is_crowded, Relaxed);
        is_crowded
    }
}
