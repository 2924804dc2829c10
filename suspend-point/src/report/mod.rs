//! What a world can say about its pauses, and about waits that are stuck.

mod words;

use std::fmt;
use std::time::Duration;

use crate::node::{Header, OsThread, Remote, Site, ThreadId};

/// How long a stop took to begin.
#[derive(Clone, Copy, Debug, Default)]
#[non_exhaustive]
pub struct StopReport {
    /// How long the stop waited for threads to reach a safepoint, which is zero if none was
    /// cooperative. Waiting for an earlier stop to end is not counted.
    pub time_to_safepoint: Duration,
    /// The last thread that the stop had to wait for, if it waited at all.
    pub slowest: Option<ThreadId>,
    /// The request's [label](crate::Request::label).
    pub label: Option<&'static str>,
}

/// A wait that has gone on too long, for [`Builder::on_late`](crate::Builder::on_late).
///
/// It iterates over the threads that a request still awaits. There are none if the last has just come,
/// or if the wait is for something else. It displays as the report that is otherwise printed: who waits,
/// at which line, for whom, and what to do about it.
pub struct Late<'a> {
    pub(crate) threads: &'a mut dyn Iterator<Item = &'a Remote>,
    pub(crate) waited: Duration,
    pub(crate) wait: Wait<'a>,
    pub(crate) reason: Reason<'a>,
}

/// Who waits, and where.
#[derive(Clone, Copy)]
pub(crate) struct Wait<'a> {
    /// `None` for a thread that is not attached.
    pub(crate) waiter: Option<&'a Header>,
    pub(crate) site: Site,
    pub(crate) label: Option<&'static str>,
}

/// What a request is, in the words of a report.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Kind {
    Stop,
    Handshake,
    Hold,
    Suspension,
    Call,
    Shutdown,
    /// A writer's wait for a grace period.
    Backlog,
}

/// Where a request that is in force came from.
#[derive(Clone, Copy)]
pub(crate) struct Origin {
    pub(crate) kind: Kind,
    pub(crate) taker: OsThread,
    pub(crate) site: Site,
    /// Whether its taker has said that another thread will end it.
    pub(crate) is_handed_over: bool,
}

impl Origin {
    /// Whether it is left to the calling OS thread to end.
    pub(crate) fn is_callers(&self) -> bool {
        self.taker == OsThread::own() && !self.is_handed_over
    }
}

/// Calls its argument with each of some threads.
pub(crate) type ForEach<'a> = &'a dyn Fn(&mut dyn FnMut(&Remote));

/// What a wait is for.
#[derive(Clone, Copy)]
pub(crate) enum Reason<'a> {
    /// The threads that have not come to the waiter's request.
    Threads(Kind, ForEach<'a>),
    /// A request that the waiter's own OS thread made.
    Own(Origin),
    /// A request that has parked a task, and so its executor's worker.
    Worker(Origin),
    /// A collection, in a world that has stops and has marked none as one.
    Unmarked,
    /// Something of another crate's, which has put it into words.
    Other(fmt::Arguments<'a>),
}

impl Late<'_> {
    /// How long the wait has lasted.
    pub fn waited(&self) -> Duration {
        self.waited
    }

    /// The request's [label](crate::Request::label).
    pub fn label(&self) -> Option<&'static str> {
        self.wait.label
    }
}

impl<'a> Iterator for Late<'a> {
    type Item = &'a Remote;

    fn next(&mut self) -> Option<&'a Remote> {
        self.threads.next()
    }
}

impl fmt::Debug for Late<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Late")
            .field("waited", &self.waited)
            .field("label", &self.wait.label)
            .finish_non_exhaustive()
    }
}

/// The stops that have ended so far, from [`World::pause_totals`](crate::World::pause_totals).
///
/// A pause lasts from when the threads are asked to stop until they are resumed.
#[derive(Clone, Copy, Debug, Default)]
#[non_exhaustive]
pub struct PauseTotals {
    /// How many there were.
    pub stops: u64,
    /// The sum of their pauses.
    pub paused: Duration,
    /// How much of that was spent waiting for threads.
    pub time_to_safepoint: Duration,
    /// The longest pause.
    pub longest: Duration,
    /// The report of the stop that had it.
    pub longest_report: StopReport,
}

impl PauseTotals {
    pub(crate) fn add(&mut self, report: StopReport, pause: Duration) {
        self.stops += 1;
        self.paused += pause;
        self.time_to_safepoint += report.time_to_safepoint;
        if pause >= self.longest {
            (self.longest, self.longest_report) = (pause, report);
        }
    }
}
