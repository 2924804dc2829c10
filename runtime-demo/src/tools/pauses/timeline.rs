//! What each thread did, and when.
//!
//! Each thread that is alive has one open span. Closed ones go in a ring, which drops the oldest. A
//! lane lasts as long as a span refers to it, so threads that come and go take no more memory.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use rustc_hash::FxHashMap;
use suspend_point::ThreadId;

use super::pause::{Evidence, Lateness, Pause, fiber_name};
use super::place::Place;
use crate::bytecode::{ClassId, MethodId, Op};
use crate::runtime::heap::View;
use crate::runtime::threads::{Context, FiberId, Monitors, VmThread};
use crate::runtime::{Change, FinishedStop, LATE, Vm, Wait};

/// What `run --trace` keeps.
pub const MOST_SPANS: usize = 200_000;

/// The number of the main thread's lane, which is the first after that of the pauses themselves.
pub(super) const MAIN_LANE: u64 = 2;

pub(super) struct Lane {
    /// Counts from 1.
    pub number: u64,
    name: Mutex<String>,
}

impl Lane {
    pub fn name(&self) -> String {
        self.name.lock().clone()
    }
}

impl PartialEq for Lane {
    fn eq(&self, other: &Self) -> bool {
        self.number == other.number
    }
}

#[derive(Clone)]
pub(super) enum State {
    Running,
    Blocked(Awaited, Option<Place>),
    /// Held by a stop.
    Parked,
    /// With the lane that waited for it.
    Late(Arc<Lateness>, Arc<Lane>),
    Collecting(Arc<Pause>),
    Compiling(MethodId),
    Pause(Arc<Pause>),
}

#[derive(Clone, PartialEq)]
pub(super) enum Awaited {
    /// With the thread that held it as the wait began.
    Monitor(Option<Arc<Lane>>),
    /// With the thread that was initializing it.
    Initialization(ClassId, Option<Arc<Lane>>),
    Other(&'static str),
}

/// Times are since the runtime was made. The spans of one lane do not overlap.
pub(super) struct Span {
    pub lane: Arc<Lane>,
    pub start: Duration,
    pub end: Duration,
    pub state: State,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Who {
    Guest(FiberId),
    Runtime(ThreadId),
}

impl Who {
    fn is_on(context: &Context) -> Self {
        context.fiber().map_or(Self::Runtime(context.remote().id()), |fiber| Self::Guest(fiber.id))
    }
}

struct Open {
    lane: Arc<Lane>,
    since: Duration,
    /// None for one of the runtime's own threads that has no work.
    state: Option<State>,
}

struct Ring {
    spans: VecDeque<Span>,
    most: usize,
    dropped: u64,
}

impl Ring {
    fn push(&mut self, span: Span) {
        if self.spans.len() >= self.most {
            self.spans.pop_front();
            self.dropped += 1;
        }
        self.spans.push_back(span);
    }

    /// Ends the thread's span at `end`, unless that is before it began, and opens the next.
    fn switch(&mut self, open: &mut Open, end: Duration, next: Option<State>) {
        let (start, end) = (open.since, end.max(open.since));
        if let Some(state) = std::mem::replace(&mut open.state, next).filter(|_| start < end) {
            self.push(Span { lane: Arc::clone(&open.lane), start, end, state });
        }
        open.since = end;
    }
}

pub struct Timeline {
    origin: Instant,
    ring: Ring,
    threads: FxHashMap<Who, Open>,
    pauses: Arc<Lane>,
    lanes: u64,
}

impl Timeline {
    pub fn new(origin: Instant, most: usize) -> Self {
        Self {
            origin,
            ring: Ring { spans: VecDeque::new(), most, dropped: 0 },
            threads: FxHashMap::default(),
            pauses: Arc::new(Lane { number: 1, name: Mutex::new("[pauses]".into()) }),
            lanes: 1,
        }
    }

    pub fn change(&mut self, me: &VmThread, change: Change) {
        let (who, now) = (Who::is_on(me.context()), self.origin.elapsed());
        let blocked = |awaited| Some(State::Blocked(awaited, Place::of(me.stack())));
        let next = match change {
            Change::Running => Some(State::Running),
            Change::Waiting(Wait::Monitor) => blocked(Awaited::Monitor(self.holder(me))),
            Change::Waiting(Wait::Initialization(class)) => {
                let initializer = me.vm().initialization.initializer(class);
                blocked(Awaited::Initialization(class, initializer.and_then(|it| self.lane(it))))
            }
            Change::Waiting(Wait::Notification) => blocked(Awaited::Other("in wait or join")),
            Change::Waiting(Wait::Time(_)) => blocked(Awaited::Other("asleep")),
            Change::Yielding => blocked(Awaited::Other("waiting for a carrier")),
            Change::Printing => blocked(Awaited::Other("printing")),
            Change::AwaitingCompiler => {
                Some(State::Blocked(Awaited::Other("waiting for the compiler"), None))
            }
            Change::Compiling(method) => Some(State::Compiling(method)),
            Change::Idle | Change::Ending => None,
        };
        let name = || match who {
            Who::Guest(_) => me.access(|heap| fiber_name(heap.view(), &me.fiber())),
            Who::Runtime(_) => format!("[{}]", me.context().remote().name()),
        };
        let open = self.threads.entry(who).or_insert_with(|| {
            self.lanes += 1;
            let lane = Arc::new(Lane { number: self.lanes, name: Mutex::new(name()) });
            Open { lane, since: now, state: None }
        });
        self.ring.switch(open, now, next);
        if change == Change::Ending {
            *open.lane.name.lock() = name();
            self.threads.remove(&who);
        }
    }

    /// The thread that has the monitor which `me` is about to wait for.
    fn holder(&self, me: &VmThread) -> Option<Arc<Lane>> {
        let top = me.stack().top()?;
        let Op::MonitorEnter { object, .. } = top.op() else { return None };
        let holder = me.access(|heap| Monitors::holder(top.object(heap.view(), object)?))?;
        self.lane(holder)
    }

    fn lane(&self, thread: FiberId) -> Option<Arc<Lane>> {
        self.threads.get(&Who::Guest(thread)).map(|open| Arc::clone(&open.lane))
    }

    /// Cuts the pause out of what each thread was doing.
    pub fn add_pause(&mut self, stop: &FinishedStop, pause: &Arc<Pause>, evidence: &Evidence) {
        let (start, end) = (pause.start, pause.start + pause.length);
        let requester = stop.requester.and_then(|it| self.threads.get(&Who::is_on(it.context())));
        let waiter = Arc::clone(requester.map_or(&self.pauses, |open| &open.lane));
        for (thread, state) in stop.stopped.iter() {
            let Some(open) = self.threads.get_mut(&Who::is_on(state.context())) else { continue };
            let usual = open.state.clone();
            let arrival = stop.stopped.arrival(thread.id()).unwrap_or_default();
            let arrival = arrival.min(pause.time_to_safepoint);
            if stop.requester.is_some_and(|it| it.thread().id() == thread.id()) {
                let gathering = State::Blocked(Awaited::Other("waiting for the others"), None);
                self.ring.switch(open, start, Some(gathering));
                let collecting = State::Collecting(Arc::clone(pause));
                self.ring.switch(open, start + pause.time_to_safepoint, Some(collecting));
            } else if arrival >= LATE {
                let late = Lateness::new(stop.view, state, self.origin + start, arrival, evidence);
                self.ring.switch(open, start, Some(State::Late(Arc::new(late), waiter.clone())));
                self.ring.switch(open, start + arrival, Some(State::Parked));
            } else if matches!(usual, Some(State::Running)) {
                self.ring.switch(open, start + arrival, Some(State::Parked));
            } else {
                continue;
            }
            self.ring.switch(open, end, usual);
        }
        let state = State::Pause(Arc::clone(pause));
        self.ring.push(Span { lane: Arc::clone(&self.pauses), start, end, state });
    }

    pub fn finish(mut self, vm: &Arc<Vm>, view: View) -> Trace {
        let now = self.origin.elapsed();
        self.threads.values_mut().for_each(|open| self.ring.switch(open, now, None));
        for fiber in vm.threads.fibers() {
            let open = self.threads.get(&Who::Guest(fiber.id));
            open.inspect(|open| *open.lane.name.lock() = fiber_name(view, &fiber));
        }
        let mut spans = Vec::from(self.ring.spans);
        spans.sort_unstable_by_key(|span| (span.lane.number, span.start));
        Trace { vm: Arc::clone(vm), spans, dropped: self.ring.dropped }
    }
}

/// A finished timeline.
pub struct Trace {
    vm: Arc<Vm>,
    /// By lane, and then by time.
    spans: Vec<Span>,
    /// How many earlier spans there was no room for.
    pub dropped: u64,
}

/// What a span is called. The last is in a lane of its own.
pub(super) const KINDS: [&str; 7] =
    ["running", "blocked", "parked", "late", "collection", "compilation", "pause"];

impl State {
    /// Whether all that there is to say of the two is the same.
    pub fn repeats(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Running, Self::Running) | (Self::Parked, Self::Parked) => true,
            (Self::Blocked(why, place), Self::Blocked(a, b)) => why == a && place == b,
            _ => false,
        }
    }

    /// Indexes [`KINDS`].
    pub fn kind(&self) -> usize {
        match self {
            Self::Running => 0,
            Self::Blocked(..) => 1,
            Self::Parked => 2,
            Self::Late(..) => 3,
            Self::Collecting(_) => 4,
            Self::Compiling(_) => 5,
            Self::Pause(_) => 6,
        }
    }
}

impl Trace {
    pub fn span_count(&self) -> usize {
        self.spans.len()
    }

    /// The spans of each lane. None is empty.
    pub(super) fn lanes(&self) -> impl Iterator<Item = &[Span]> {
        self.spans.chunk_by(|a, b| a.lane.number == b.lane.number)
    }

    /// Who waited for whom, as a time and two lanes that each have a span then.
    pub(super) fn waits(&self) -> impl Iterator<Item = (Duration, [u64; 2])> {
        let has_span = |lane: u64, time: Duration| {
            let next = self.spans.partition_point(|it| (it.lane.number, it.start) < (lane, time));
            self.spans[..next].last().is_some_and(|it| it.lane.number == lane && time < it.end)
        };
        self.spans.iter().filter_map(move |span| {
            let lanes = match &span.state {
                State::Late(_, waiter) => [waiter.number, span.lane.number],
                State::Blocked(Awaited::Monitor(other) | Awaited::Initialization(_, other), _) => {
                    [span.lane.number, other.as_ref()?.number]
                }
                _ => return None,
            };
            // Just inside the span, where it is not taken for the one before.
            let time = span.start + Duration::from_nanos(10);
            lanes.iter().all(|&lane| has_span(lane, time)).then_some((time, lanes))
        })
    }

    pub(super) fn program(&self) -> &str {
        &self.vm.classes[self.vm.method(self.vm.program.entry).body.class].declared.name
    }

    /// What there is to say of a span, beside its kind.
    pub(super) fn detail(&self, state: &State) -> Option<String> {
        let vm = &*self.vm;
        Some(match state {
            State::Running | State::Parked => return None,
            State::Blocked(awaited, place) => {
                let why = match awaited {
                    Awaited::Monitor(None) => "wants a monitor".into(),
                    Awaited::Monitor(Some(holder)) => {
                        format!("wants a monitor that {} holds", holder.name())
                    }
                    Awaited::Initialization(class, _) => {
                        format!("wants class {} initialized", vm.classes[*class].declared.name)
                    }
                    Awaited::Other(why) => (*why).into(),
                };
                place.iter().fold(why, |why, place| format!("{why}, in {}", place.name(vm)))
            }
            State::Late(lateness, _) => lateness.to_string(),
            State::Collecting(pause) | State::Pause(pause) => pause.to_string(),
            State::Compiling(method) => vm.method_name(vm.method(*method)),
        })
    }
}
