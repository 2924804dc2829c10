//! The text of a report. Writing it allocates nothing.

use std::fmt::{self, Display, Formatter};

use super::{ForEach, Kind, Late, Origin, Reason};
use crate::node::{Header, OsThread, Status};

/// A report names this many threads, and counts the rest.
const MOST_NAMED: usize = 6;

impl Display for Late<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        match self.wait.waiter {
            Some(waiter) => write!(f, "{}", Named(waiter))?,
            None => f.write_str("a thread outside the world")?,
        }
        write!(f, " has waited {:.1?} at {} for ", self.waited, self.wait.site)?;
        match self.reason {
            Reason::Threads(kind, threads) => {
                write!(f, "its {kind}")?;
                self.wait.label.map_or(Ok(()), |label| write!(f, " ({label:?})"))?;
                f.write_str(".")?;
                stragglers(f, kind, threads)
            }
            Reason::Own(Origin { kind: Kind::Shutdown, site, .. }) => write!(
                f,
                "ever: its own OS thread shut the world down at {site}.\n  \
                 Do not resume another fiber, poll another task or wait for a scope's threads after `shut_down`."
            ),
            Reason::Own(Origin { kind, site, .. }) => write!(
                f,
                "the end of the {kind} that its own OS thread took at {site}.\n  \
                 End that first, by dropping what it returned, or hand that to another thread \
                 and say so with `Request::handing_over`."
            ),
            Reason::Worker(Origin { kind, site, .. }) => write!(
                f,
                "the end of the {kind} taken at {site}, and keeps its executor's worker meanwhile.\n  \
                 A task frees its worker only at an `.await`: use `current::checkpoint` for `poll`, \
                 and an asynchronous lock for one that blocks."
            ),
            Reason::Unmarked => f.write_str(
                "a collection. The world has been stopped meanwhile, but no stop has ever been marked \
                 as one.\n  Call `mark_collection` in the collector's stop.",
            ),
            Reason::Other(text) => text.fmt(f),
        }
    }
}

fn stragglers(f: &mut Formatter<'_>, kind: Kind, threads: ForEach<'_>) -> fmt::Result {
    let (mut count, mut result) = (0, Ok(()));
    threads(&mut |thread| {
        count += 1;
        if count <= MOST_NAMED {
            let thread = thread.header();
            result = result.and(write!(f, "\n  {} {}", Named(thread), advice(kind, thread)));
        }
    });
    if count > MOST_NAMED {
        write!(f, "\n  {} more threads are late too.", count - MOST_NAMED)?;
    }
    result
}

fn advice(kind: Kind, thread: &Header) -> &'static str {
    match thread.status() {
        Status::Unborn => {
            "is still making its state. Keep the closure of `attach_with` brief, and make no request in it."
        }
        Status::Dying => {
            "is still dropping its state. Keep that destructor brief, and make no request in it."
        }
        _ if kind == Kind::Call => {
            "has not reached a `poll`, or not finished the closure. Only `poll` and `checkpoint` run one: `blocking` does not."
        }
        _ if kind == Kind::Shutdown && !thread.record.is_cooperative() => {
            "is inside `try_run` or a no-suspend region, such as a `BackpatchLock`'s. Have it leave before you shut down."
        }
        _ if !thread.record.is_cooperative() => {
            "is in a no-suspend region, such as a `BackpatchLock`'s. Leave the region, or drop the guard, before you block."
        }
        _ if thread.os_thread.get().is_none() && OsThread::forks() == 0 => {
            "has not reached a safepoint, and is a raw `Thread`. Poll it, and wrap whatever blocks in `blocking`. If the waiter has that handle, ask through its own `request`."
        }
        _ if OsThread::forks() > 0 => {
            "has not reached a safepoint. If a plain `fork` left it behind, use `Request::fork`. If not, call `poll` in long loops, and wrap whatever blocks in `blocking`."
        }
        _ => {
            "has not reached a safepoint. Call `poll` in long loops, and wrap whatever blocks (a join, a channel, a read) in `blocking`."
        }
    }
}

struct Named<'a>(&'a Header);

impl Display for Named<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        write!(f, "thread {} ({:?})", self.0.id, self.0.name)
    }
}

impl Display for Kind {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Stop => "stop",
            Self::Handshake => "handshake",
            Self::Hold => "hold",
            Self::Suspension => "debugger suspension",
            Self::Call => "`run_on`",
            Self::Shutdown => "shutdown",
            Self::Backlog => "deferred drops",
        })
    }
}
