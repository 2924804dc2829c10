//! When a sleeper looks up, and when it reports its wait.
//!
//! Nothing tells a sleeper that its wait has come to be at risk, so it asks at intervals that double. One
//! that is at risk goes back to its own mode before it reports. So a thread that a stop or a hold is
//! meant to park is parked there, and says nothing, however long that lasts.

use std::cell::Cell;
use std::fmt;
use std::time::Duration;

use super::caller::{Caller, Risk};
use crate::sync::{Deadline, Stopwatch};

/// The shortest and longest intervals between looks, for one that has reason to look and for any other.
const ALERT: [Duration; 2] = [Duration::from_millis(10), Duration::from_millis(500)];
const IDLE: [Duration; 2] = [Duration::from_secs(1), Duration::from_secs(4)];

/// As [`Caller::explain`].
type Explain<'a> = &'a dyn Fn(Risk, &mut fmt::Formatter<'_>) -> fmt::Result;

/// It reads no clock before the first sleep.
#[derive(Default)]
pub(crate) struct Vigil {
    clock: Stopwatch,
    /// The risk at the last look, and since when every look has found one.
    risk: Cell<Option<(Risk, Duration)>>,
    has_reported: Cell<bool>,
}

impl Vigil {
    /// Notes the risk with which a sleep begins, and returns when that must end.
    pub(crate) fn next_look(&self, risk: Option<Risk>, stands_back: bool) -> Deadline {
        let now = self.clock.elapsed();
        let since = self.risk.get().map_or(now, |(_, since)| since);
        self.risk.set(risk.map(|risk| (risk, since)));
        let (waited, [least, most]) = match risk {
            Some(_) => (now - since, ALERT),
            None => (now, if stands_back { ALERT } else { IDLE }),
        };
        Deadline::after(waited.clamp(least, most))
    }

    /// Offers the runtime a report if one may be due, after calling `before`.
    pub(crate) fn offer_report(
        &self,
        caller: &dyn Caller,
        explain: Explain<'_>,
        before: impl FnOnce(),
    ) {
        struct Explanation<'a>(Explain<'a>, Risk);
        impl fmt::Display for Explanation<'_> {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                self.0(self.1, f)
            }
        }
        let Some((risk, since)) = self.risk.get() else { return };
        let waited = self.clock.elapsed() - since;
        // The risk is over if the caller was parked until its end.
        if waited >= ALERT[0] && !self.has_reported.get() && caller.risk() == Some(risk) {
            before();
            let what = Explanation(explain, risk);
            self.has_reported.set(caller.report(waited, format_args!("{what}")));
        }
    }
}
