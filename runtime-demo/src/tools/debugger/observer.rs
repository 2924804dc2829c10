//! What a guest thread does when the engine calls the debugger.

use std::sync::atomic::Ordering::Relaxed;

use super::lobby::{Arrival, Lobby, Order, Pace};
use super::triggers::Place;
use super::value::Ending;
use super::{Event, Reason};
use crate::bytecode::Op;
use crate::engine::{Observer, Outcome, Resume, Runner, Stop};
use crate::runtime::heap::Root;
use crate::runtime::threads::{Fiber, FiberId, FiberKind};
use crate::runtime::{Method, Wait};

impl Lobby {
    fn is_following(&self, thread: FiberId) -> bool {
        self.followed.load(Relaxed) == thread.0
    }

    /// Takes a seat, if there is anything to report.
    fn arrive(&self, runner: &Runner, arrival: Arrival) {
        if arrival.step_ended || !arrival.hits.is_empty() || arrival.exception.is_some() {
            self.sit(runner.me, Some(arrival));
        }
    }

    fn at_exit(&self, runner: &Runner, outcome: Outcome) {
        let (thread, top) = (runner.me.fiber().id, runner.me.stack().top());
        let Some(method) = top.and_then(|it| it.method.id) else { return };
        let ending = Ending { method, outcome };
        self.lock().exiting.insert(thread);
        let hits = self.hits(runner, Place::Exit(method), Some(&ending));
        self.arrive(runner, Arrival { hits, ending: Some(ending), ..Arrival::of(thread) });
        self.lock().exiting.remove(&thread);
    }

    /// The stop for an exception that is being thrown, if it is worth one.
    fn thrown(&self, runner: &Runner, exception: Root, is_caught: bool) -> Option<Reason> {
        let stack = runner.me.stack();
        let is_a = |class| runner.view(|view| exception.read(view).is_instance(class));
        let state = self.lock();
        let is_wanted = match is_caught {
            true => state.caught.is_none_or(is_a),
            false => state.breaks_on_uncaught,
        };
        drop(state);
        // What throws it again at the end of a `finally` or a `synchronized` has no line.
        let is_new =
            stack.top().is_some_and(|it| it.line() != 0 || !matches!(it.op(), Op::Throw { .. }));
        let is_worthy = is_wanted && is_new && stack.frames().any(|it| !it.method.is_hidden);
        let description =
            is_worthy.then(|| runner.view(|it| exception.read(it).describe_exception()))??;
        Some(if is_caught { Reason::Caught(description) } else { Reason::Exception(description) })
    }

    fn obey(&self, runner: &Runner) -> Resume {
        let thread = runner.me.fiber().id;
        while self.is_following(thread) {
            let order = self.lock().following(thread).and_then(|it| it.order.take());
            match order {
                Some(Order::Sit) => self.sit(runner.me, None),
                Some(Order::Cut(cut)) => return cut,
                None => break,
            }
        }
        Resume::Continue
    }
}

impl Observer for Lobby {
    fn stopped(&self, runner: &Runner, stop: Stop) -> Resume {
        let mut arrival = Arrival::of(runner.me.fiber().id);
        match stop {
            Stop::Attention => {}
            Stop::Location { breakpoint, step_ended } => {
                let top = runner.me.stack().top().filter(|_| breakpoint);
                if let Some(place) = top.and_then(|it| Some(Place::Before(it.method.id?, it.pc))) {
                    arrival.hits = self.hits(runner, place, None);
                }
                arrival.step_ended = step_ended;
            }
            Stop::Uncaught(exception) => arrival.exception = self.thrown(runner, exception, false),
            Stop::Caught(exception) => arrival.exception = self.thrown(runner, exception, true),
            Stop::Exit(outcome) => {
                self.at_exit(runner, outcome);
                return Resume::Continue;
            }
        }
        self.arrive(runner, arrival);
        self.obey(runner)
    }

    fn hears_of_caught(&self) -> bool {
        self.breaks_on_caught.load(Relaxed)
    }

    fn stepped_out(&self, runner: &Runner, method: &Method, outcome: Outcome) {
        if let Some(followed) = self.lock().following(runner.me.fiber().id) {
            followed.ending = method.id.map(|method| Ending { method, outcome });
        }
    }

    fn will_wait(&self, runner: &Runner, wait: Wait) {
        let thread = runner.me.fiber().id;
        if self.is_following(thread) {
            self.announce(|state| {
                // A sleep ends by itself.
                let matters = |pace| pace == Pace::Moving || !matches!(wait, Wait::Time(_));
                if let Some(it) = state.following(thread).filter(|it| matters(it.pace)) {
                    (it.has_waited, it.needs_look) = (true, true);
                }
            });
        }
    }

    fn is_alone(&self, runner: &Runner) -> bool {
        let thread = runner.me.fiber().id;
        self.is_following(thread)
            && self.lock().following(thread).is_some_and(|it| !matches!(it.pace, Pace::Ahead(_)))
    }

    fn thread_started(&self, _: &Runner, fiber: &Fiber) {
        self.newest.fetch_max(fiber.id.0, Relaxed);
        if fiber.kind != FiberKind::Virtual {
            self.announce(|state| {
                state.has_main = true;
                state.events.push_back(Event::ThreadStarted(fiber.id));
            });
        }
    }

    fn thread_ended(&self, runner: &Runner, fiber: &Fiber) {
        let (is_platform, is_alone) = (fiber.kind != FiberKind::Virtual, self.is_alone(runner));
        if is_platform || self.is_following(fiber.id) {
            self.announce(|state| {
                state.events.extend(is_platform.then_some(Event::ThreadEnded(fiber.id)));
                state.following(fiber.id).into_iter().for_each(|it| it.has_ended = true);
                // Its carrier must not go on to another thread.
                if is_alone && !is_platform {
                    state.reserve_seat(runner.me);
                }
            });
        }
    }
}
