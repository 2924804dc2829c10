//! Where guest threads wait for the debugger.
//!
//! A thread that calls the observer takes a *seat*, and stays there, preemptive, until it is told to
//! go on. Meanwhile it evaluates what it is given. One more thread, the *clerk*, has a seat for
//! good: it evaluates expressions that make no call, so those depend on no guest thread and no lock.
//!
//! The mutex here is a leaf, and is never held across a safepoint.

use std::collections::VecDeque;
use std::io;
use std::sync::Arc;

use parking_lot::{Condvar, Mutex, MutexGuard};
use rustc_hash::FxHashMap;
use suspend_point::ThreadId;

use super::evaluation::{Job, Prepared};
use super::value::Value;
use super::{BreakpointId, Error, Event, Result};
use crate::bytecode::{MethodId, Pc};
use crate::engine::{Machine, Observer, Resume, Runner, Stop};
use crate::runtime::heap::Root;
use crate::runtime::threads::{Fiber, FiberId, FiberKind, Signal};

pub const CLERK: FiberId = FiberId::TOOL;

pub struct Lobby {
    state: Mutex<State>,
    /// Signalled on every change that the debugger may be waiting for.
    pub changed: Condvar,
    wake: Option<Arc<dyn Fn() + Send + Sync>>,
}

#[derive(Default)]
pub struct State {
    pub seats: FxHashMap<FiberId, Seat>,
    /// Seated threads that have yet to be reported, oldest first.
    pub arrivals: VecDeque<Arrival>,
    pub events: VecDeque<Event>,
    pub armed: FxHashMap<(MethodId, Pc), Vec<Armed>>,
    pub breaks_on_uncaught: bool,
    /// Whether [`Signal::Attention`] seats a thread. One left over from an earlier stop does not.
    pub is_stopped: bool,
    pub is_over: bool,
    has_main: bool,
    /// Each thread's last uncaught exception, which a `finally` will throw again.
    thrown: FxHashMap<FiberId, Root>,
}

pub struct Seat {
    pub os_thread: ThreadId,
    /// The thread takes this only once it is cooperative.
    order: Option<Order>,
    ordered: Arc<Condvar>,
    pub answer: Option<Result<Value>>,
}

pub enum Order {
    Evaluate(Job),
    Continue,
    Restart { depth: usize },
    Return { depth: usize, value: Value },
}

/// A breakpoint, at one of its instructions.
#[derive(Clone)]
pub struct Armed {
    pub id: BreakpointId,
    pub condition: Option<Arc<Prepared>>,
}

pub struct Arrival {
    pub thread: FiberId,
    pub step_ended: bool,
    pub hits: Vec<(BreakpointId, Verdict)>,
    pub exception: Option<String>,
}

/// What is known of a breakpoint's condition, other than that it is false.
pub enum Verdict {
    True,
    Failed(Error),
    /// It makes calls, so it needs the other threads suspended, and a timeout.
    Open(Arc<Prepared>),
}

impl Seat {
    pub fn give(&mut self, order: Order) {
        self.order = Some(order);
        self.ordered.notify_one();
    }

    pub fn has_order(&self) -> bool {
        self.order.is_some()
    }
}

impl Lobby {
    pub fn new(wake: Option<Arc<dyn Fn() + Send + Sync>>) -> Self {
        Self { state: Mutex::default(), changed: Condvar::new(), wake }
    }

    pub fn lock(&self) -> MutexGuard<'_, State> {
        self.state.lock()
    }

    /// Starts the clerk, and a thread that waits for the program's end.
    pub fn open(self: &Arc<Self>, machine: &Machine) -> io::Result<()> {
        let (lobby, vm) = (Arc::clone(self), Arc::clone(&machine.vm));
        std::thread::Builder::new().name("exit watch".into()).spawn(move || {
            let status = vm.threads.wait();
            lobby.announce(|state| {
                state.is_over = true;
                state.events.push_back(Event::Exited(status));
                state.seats.values().for_each(|seat| _ = seat.ordered.notify_one());
            });
        })?;
        let (lobby, engine) = (Arc::clone(self), Arc::clone(&machine.engine));
        machine.vm.spawn("debugger", move |mutator| {
            let _running = mutator.thread().cooperative();
            match mutator.mount_tool_fiber() {
                Ok(()) => _ = Runner::with(&engine, mutator, |runner| lobby.sit(runner, None)),
                Err(_) => mutator.vm().halt(1),
            }
        })?;
        self.changed.wait_while(&mut self.lock(), |it| it.seats.is_empty() && !it.is_over);
        Ok(())
    }

    pub fn wait_for_main(&self) {
        self.changed.wait_while(&mut self.lock(), |state| !state.has_main && !state.is_over);
    }

    pub fn announce(&self, change: impl FnOnce(&mut State)) {
        change(&mut self.lock());
        self.changed.notify_all();
        self.wake.as_ref().inspect(|wake| wake());
    }

    fn sit(&self, runner: &Runner, arrival: Option<Arrival>) -> Resume {
        let (mutator, id) = (runner.mutator, runner.mutator.fiber().id);
        let ordered = Arc::new(Condvar::new());
        let os_thread = mutator.thread().id();
        let seat = Seat { os_thread, order: None, ordered: Arc::clone(&ordered), answer: None };
        let mut is_wanted = true;
        self.announce(|state| {
            is_wanted = state.is_stopped || arrival.is_some() || id == CLERK;
            state.seats.extend(is_wanted.then_some((id, seat)));
            state.arrivals.extend(arrival);
        });
        if !is_wanted {
            return Resume::Continue;
        }
        let (resume, mut state) = loop {
            let is_idle = |state: &mut State| !state.is_over && !state.seats[&id].has_order();
            mutator.blocked(|| ordered.wait_while(&mut self.lock(), is_idle));
            mutator.thread().take_interrupts(Signal::Attention as u32);
            let mut state = self.lock();
            let job = match state.seats.get_mut(&id).and_then(|seat| seat.order.take()) {
                Some(Order::Evaluate(job)) => job,
                Some(Order::Continue) | None => break (Resume::Continue, state),
                Some(Order::Restart { depth }) => break (Resume::Restart { depth }, state),
                Some(Order::Return { depth, value }) => {
                    break (Resume::Return { depth, bits: value.bits() }, state);
                }
            };
            drop(state);
            let answer = job.run(runner);
            let mut state = self.lock();
            if mutator.is_halting() {
                // The evaluation's frames may still be there, so there must be no more safepoints.
                break (Resume::Continue, state);
            }
            state.seats.entry(id).and_modify(|seat| seat.answer = Some(answer));
            self.changed.notify_all();
        };
        state.seats.remove(&id);
        self.changed.notify_all();
        resume
    }

    /// The breakpoints at the top frame's instruction, less those whose conditions are false.
    fn hits(&self, runner: &Runner) -> Vec<(BreakpointId, Verdict)> {
        let place = runner.mutator.stack().top().and_then(|it| Some((it.method.id?, it.pc)));
        let armed = place.and_then(|place| self.lock().armed.get(&place).cloned());
        let judge = |Armed { id, condition }| match condition {
            None => Some((id, Verdict::True)),
            Some(condition) if condition.makes_calls(runner.vm) => {
                Some((id, Verdict::Open(condition)))
            }
            Some(condition) => match condition.test_in_place(runner) {
                Ok(holds) => holds.then_some((id, Verdict::True)),
                Err(error) => Some((id, Verdict::Failed(error))),
            },
        };
        armed.into_iter().flatten().filter_map(judge).collect()
    }

    /// Describes `exception`, if it is worth a stop.
    fn uncaught(&self, runner: &Runner, exception: Root) -> Option<String> {
        let mut state = Some(self.lock()).filter(|state| state.breaks_on_uncaught)?;
        let object = exception.get();
        let last = state.thrown.insert(runner.mutator.fiber().id, exception);
        let is_new = last.is_none_or(|last| last.get() != object);
        let is_seen = runner.mutator.stack().frames().any(|frame| !frame.method.is_hidden);
        runner.vm.describe_exception(object).filter(|_| is_new && is_seen)
    }
}

// SAFETY: an order's frame was found on its thread, and its value was checked against the method's
// type and is read after the last safepoint.
unsafe impl Observer for Lobby {
    fn stopped(&self, runner: &Runner, stop: Stop) -> Resume {
        let (step_ended, hits, exception) = match stop {
            Stop::Attention => return self.sit(runner, None),
            Stop::Location { breakpoint: true, step_ended } => {
                (step_ended, self.hits(runner), None)
            }
            Stop::Location { breakpoint: false, step_ended } => (step_ended, Vec::new(), None),
            Stop::Uncaught(exception) => (false, Vec::new(), self.uncaught(runner, exception)),
        };
        if !step_ended && hits.is_empty() && exception.is_none() {
            return Resume::Continue;
        }
        let thread = runner.mutator.fiber().id;
        self.sit(runner, Some(Arrival { thread, step_ended, hits, exception }))
    }

    fn thread_started(&self, _: &Runner, fiber: &Fiber) {
        if fiber.kind != FiberKind::Virtual {
            self.announce(|state| {
                state.has_main = true;
                state.events.push_back(Event::ThreadStarted(fiber.id));
            });
        }
    }

    fn thread_ended(&self, _: &Runner, fiber: &Fiber) {
        self.lock().thrown.remove(&fiber.id);
        if fiber.kind != FiberKind::Virtual {
            self.announce(|state| state.events.push_back(Event::ThreadEnded(fiber.id)));
        }
    }
}
