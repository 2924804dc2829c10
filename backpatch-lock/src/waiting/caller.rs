//! The waiting thread, as its runtime knows it.

use std::fmt;
use std::io::{self, Write};
use std::panic::Location;
use std::time::Duration;

/// How long a wait that is at risk lasts before it is reported, unless the runtime decides that.
const REPORT_AFTER: Duration = Duration::from_secs(5);

/// A line of the embedder's.
pub(crate) type Site = &'static Location<'static>;

/// Why a wait might never end.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Risk {
    /// The waiter keeps other threads parked.
    OwnPause,
    /// It may be helping one that does.
    Stop,
    /// Some thread may be parked for good.
    Hold,
    /// It stays cooperative, so no stop can begin.
    NoSafepoint,
    /// Its process is a forked child.
    Fork,
}

impl Risk {
    /// Whether it goes ahead of the line. These risks end with a stop, so no writer starves by that.
    pub(super) fn is_urgent(self) -> bool {
        matches!(self, Self::OwnPause | Self::Stop)
    }
}

/// What a report says after it has named the awaited.
impl fmt::Display for Risk {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::OwnPause => {
                "inside its own stop, handshake or `run_on`. It may be waiting for itself, or for a \
                 thread that is parked until it has finished."
            }
            Self::Stop => "during a stop, which may have parked the holder.",
            Self::Hold => {
                "during a hold, a debugger suspension or a shutdown, which may have parked the holder."
            }
            Self::NoSafepoint => "where it cannot pass a safepoint, so every stop waits too.",
            Self::Fork => "in a forked child. The holder may have stayed in the parent.",
        })
    }
}

/// The waiting thread's runtime. The first two methods are those of `generic::Runtime`.
///
/// It is public only so that the runtime traits can mention it. No other crate can name it.
pub trait Caller {
    fn wait_preemptively(&self, wait: &mut dyn FnMut());
    fn before_parking(&self, hook: &dyn Fn(), f: &mut dyn FnMut());
    /// It is asked before each sleep.
    fn risk(&self) -> Option<Risk>;
    /// Reports a wait for `what` if that has lasted long enough, and says whether it has.
    fn report(&self, waited: Duration, what: fmt::Arguments<'_>) -> bool;

    /// Names the awaited, the risk and the remedy.
    fn explain(&self, risk: Risk, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let remedy = match risk {
            Risk::OwnPause | Risk::Stop | Risk::Hold => {
                "Have the holder drop its guard before any safepoint: a poll, a request, another lock, \
                 or the end of `blocking`. Or use a `try_` acquire here, such as `try_lock_for`."
            }
            Risk::NoSafepoint => {
                "Write `me.lock(&mutex)`, or take it inside `me.enter`. In a destructor or `with_state`, \
                 take only locks that nobody holds across a safepoint."
            }
            Risk::Fork => "Hold the lock across the fork, or call `reset_after_fork` in the child.",
        };
        write!(f, "a lock, {risk}\n  {remedy}")
    }

    /// Whether it goes ahead of the line, whatever the risk.
    fn is_urgent(&self) -> bool {
        false
    }

    /// Calls `sleep`, and has `wake` called from anywhere if the thread is interrupted.
    fn on_interrupt(&self, _wake: &(dyn Fn() + Sync), sleep: &mut dyn FnMut()) {
        sleep();
    }

    /// Spinning has not been enough.
    fn before_sleeping(&self) {}
}

/// [`Caller::report`], for a runtime that has no reports of its own.
pub(crate) fn print_report(waited: Duration, site: Site, what: fmt::Arguments<'_>) -> bool {
    let is_due = waited >= REPORT_AFTER;
    if is_due {
        let text = "backpatch-lock: a thread has waited";
        _ = writeln!(io::stderr(), "{text} {waited:.1?} at {site} for {what}");
    }
    is_due
}
