//! What a world can say about its pauses.

use std::fmt;
use std::time::Duration;

use crate::node::{Remote, ThreadId};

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

/// The threads that a slow request still awaits, for [`Builder::on_late`](crate::Builder::on_late).
///
/// It iterates over them in order of id, and may be empty if the last has just come.
pub struct Late<'a> {
    pub(crate) threads: &'a mut dyn Iterator<Item = &'a Remote>,
    pub(crate) waited: Duration,
    pub(crate) label: Option<&'static str>,
}

impl Late<'_> {
    /// How long the request has waited for its threads.
    pub fn waited(&self) -> Duration {
        self.waited
    }

    /// The request's [label](crate::Request::label).
    pub fn label(&self) -> Option<&'static str> {
        self.label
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
            .field("label", &self.label)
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
