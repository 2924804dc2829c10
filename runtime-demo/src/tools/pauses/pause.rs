//! One stop, explained.

use std::fmt;
use std::time::{Duration, Instant};

use suspend_point::Remote;

use super::place::Place;
use super::sighting::Sighting;
use super::stopwatch::Stopwatches;
use crate::runtime::heap::{Extent, View};
use crate::runtime::threads::{Fiber, FiberKind, ThreadState};
use crate::runtime::{FinishedStop, LATE, Survivors};
use crate::tools::table::harmless;

/// A thread's name is cut to this many characters.
const LONGEST_NAME: usize = 80;

/// A static field, and the bytes that were first reached through it.
type Share = (String, usize);

/// Shown as one line, which is safe for a terminal.
pub struct Pause {
    pub cause: &'static str,
    /// When the threads were asked to stop, since the runtime was made.
    pub start: Duration,
    pub time_to_safepoint: Duration,
    /// From the request until the work was done.
    pub length: Duration,
    /// Who asked, and where, unless it was a tool.
    requester: Option<(String, Option<String>)>,
    /// The kind of a collection, the bytes that it kept, and the static field that has most of them.
    live: Option<(Extent, usize, Option<Share>)>,
    /// The last thread to arrive, if any was running.
    pub slowest: Option<Lateness>,
    /// The one that ran longest with no poll, if that is another and is to blame.
    busiest: Option<Lateness>,
}

/// How long one thread took to reach a safepoint.
pub struct Lateness {
    pub thread: String,
    pub by: Duration,
    /// The processor time that it had meanwhile, if it was late.
    ran: Option<Duration>,
    /// Where it spent that, if that alone would have made it late.
    pub place: Option<String>,
}

/// What was noted while a stop waited.
pub(super) struct Evidence {
    pub sightings: Vec<Sighting>,
    pub clocks: Stopwatches,
}

impl Pause {
    pub(super) fn new(stop: &FinishedStop, evidence: &Evidence) -> Self {
        let (vm, report) = (stop.view.vm(), stop.stopped.report());
        let work = stop.began.elapsed();
        let last = stop.stopped.iter().find(|(thread, _)| Some(thread.id()) == report.slowest);
        let arrival = report.slowest.and_then(|id| stop.stopped.arrival(id));
        // The report's clock starts a moment after that of the arrivals.
        let time_to_safepoint = report.time_to_safepoint.max(arrival.unwrap_or_default());
        let asked = stop.began - time_to_safepoint;
        let by = arrival.unwrap_or(time_to_safepoint);
        let live = |Survivors { extent, bytes, keeper, .. }| {
            let keeper = keeper.filter(|&(_, share)| 2 * share > bytes).map(|(index, share)| {
                let field = &vm.program.statics[index];
                (format!("{}.{}", vm.classes[field.class].declared.name, field.name), share)
            });
            (extent, bytes, keeper)
        };
        let lateness = |state, by| Lateness::new(stop.view, state, asked, by, evidence);
        let guilty = stop.stopped.iter().filter_map(|(thread, state)| {
            let by = stop.stopped.arrival(thread.id()).filter(|&by| by >= LATE)?;
            let ran = evidence.clocks.since(state.context()).filter(|&ran| ran >= LATE)?;
            Some((ran.min(by), thread.id(), state, by))
        });
        let busiest = guilty.max_by_key(|it| it.0).filter(|it| Some(it.1) != report.slowest);
        Self {
            busiest: busiest.map(|(_, _, state, by)| lateness(state, by)),
            cause: report.label.unwrap_or("a tool"),
            start: asked.saturating_duration_since(vm.started),
            time_to_safepoint,
            length: time_to_safepoint + work,
            requester: stop.requester.map(|me| {
                let context = me.context();
                let name = thread_name(stop.view, context.fiber().as_deref(), context.remote());
                (name, Place::of(me.stack()).map(|place| place.name(vm)))
            }),
            live: stop.survivors.map(live),
            slowest: last.map(|(_, state)| lateness(state, by)),
        }
    }
}

impl Lateness {
    /// That of a stopped thread, which arrived `by` after it was `asked`.
    pub(super) fn new(
        view: View,
        state: &ThreadState,
        asked: Instant,
        by: Duration,
        evidence: &Evidence,
    ) -> Self {
        let (vm, remote) = (view.vm(), state.context().remote());
        let thread = thread_name(view, state.context().fiber().as_deref(), remote);
        if by < LATE {
            return Self { thread, by, ran: None, place: None };
        }
        let ran = evidence.clocks.since(state.context()).map(|ran| ran.min(by));
        let sighting =
            evidence.sightings.iter().find(|it| it.thread() == remote.id() && it.when > asked);
        let place = (sighting.and_then(|it| it.place))
            .or_else(|| evidence.clocks.long_work(remote.id()))
            .or_else(|| Place::of(state.stack(vm)))
            .filter(|_| ran >= Some(LATE));
        Self { thread, by, ran, place: place.map(|place| place.name(vm)) }
    }

    pub fn is_late(&self) -> bool {
        self.by >= LATE
    }
}

fn thread_name(view: View, fiber: Option<&Fiber>, remote: &Remote) -> String {
    fiber.map_or_else(|| remote.name().into(), |fiber| fiber_name(view, fiber))
}

/// Short, not empty, and safe for a terminal.
pub(super) fn fiber_name(view: View, fiber: &Fiber) -> String {
    match (fiber.name(view), fiber.kind) {
        (name, FiberKind::Virtual) if name.is_empty() => format!("virtual-{}", fiber.id.0),
        (name, _) if name.is_empty() => format!("#{}", fiber.id.0),
        (name, _) => harmless(&name.chars().take(LONGEST_NAME).collect::<String>()),
    }
}

impl fmt::Display for Pause {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "pause at {:.3} s: {}", self.start.as_secs_f64(), self.cause)?;
        if let Some((thread, place)) = &self.requester {
            write!(f, " by {thread}")?;
            place.iter().try_for_each(|place| write!(f, " in {place}"))?;
        }
        let waited = self.time_to_safepoint;
        write!(f, "; {} long, {} to safepoint; ", Time(self.length), Time(waited))?;
        self.busiest.iter().try_for_each(|busiest| write!(f, "{busiest}; "))?;
        match &self.slowest {
            None => write!(f, "no thread was running")?,
            Some(slowest) if slowest.is_late() => write!(f, "{slowest}")?,
            Some(slowest) => write!(f, "{} was slowest", slowest.thread)?,
        }
        let waking = self.slowest.as_ref().map(|slowest| waited - slowest.by);
        if let Some(waking) = waking.filter(|&time| time >= LATE && 2 * time > waited) {
            write!(f, "; the requester took {} to wake", Time(waking))?;
        }
        if let Some((extent, bytes, keeper)) = &self.live {
            match extent {
                Extent::Young => write!(f, "; young collection, {} survived", Size(*bytes))?,
                Extent::Full => write!(f, "; full collection, {} live", Size(*bytes))?,
            }
            if let Some((field, share)) = keeper {
                write!(f, ", {} of it from {field}", Size(*share))?;
            }
        }
        Ok(())
    }
}

impl fmt::Display for Lateness {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{} was {} late", self.thread, Time(self.by))?;
        self.place.iter().try_for_each(|place| write!(f, ", in {place}"))?;
        match self.ran.filter(|&ran| 2 * ran < self.by) {
            Some(ran) if ran >= LATE => write!(f, ", with a processor for {} of that", Time(ran)),
            Some(_) => write!(f, ", mostly waiting for a processor"),
            None => Ok(()),
        }
    }
}

/// Shown as `41 µs`, `3.4 ms` or `282 ms`.
pub struct Time(pub Duration);

impl fmt::Display for Time {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self.0.as_micros() {
            micros @ ..1000 => write!(f, "{micros} µs"),
            micros @ ..10_000 => write!(f, "{:.1} ms", micros as f64 / 1e3),
            micros => write!(f, "{:.0} ms", micros as f64 / 1e3),
        }
    }
}

struct Size(usize);

impl fmt::Display for Size {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self.0 {
            bytes @ ..10_000 => write!(f, "{bytes} bytes"),
            bytes @ ..10_000_000 => write!(f, "{} kB", bytes / 1000),
            bytes => write!(f, "{} MB", bytes / 1_000_000),
        }
    }
}
