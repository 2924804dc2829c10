//! Stopping and resuming the program, and letting one thread move while it is stopped.

use std::sync::Arc;
use std::time::{Duration, Instant};

use suspend_point::{Suspension, ThreadId};

use super::breakpoints::ENTRY;
use super::lobby::{Arrival, CLERK, Order, State, Verdict};
use super::value::Value;
use super::{Debugger, Error, Event, Reason, Refusal, Result, Stop};
use crate::runtime::threads::{Activity, Context, FiberId, Signal, ThreadState};

/// How long a thread gets to leave the runtime. Only one whose output is not being read needs more.
const LONGEST_MOVE: Duration = Duration::from_secs(3);

/// A thread that blocks or ends tells nobody, so one that is moving is looked at this often.
const GLANCE: Duration = Duration::from_micros(500);

impl Debugger {
    pub fn is_stopped(&self) -> bool {
        self.suspension.is_some()
    }

    /// Waits for the next event. A thread that reaches a breakpoint waits for a call of this, and
    /// the others run until then.
    pub fn next_event(&mut self, timeout: Duration) -> Option<Event> {
        let (lobby, start) = (Arc::clone(&self.lobby), Instant::now());
        loop {
            let (mut state, is_stopped) = (lobby.lock(), self.is_stopped());
            let has_arrival = |it: &State| !is_stopped && !it.is_over && !it.arrivals.is_empty();
            let is_quiet = |state: &mut State| state.events.is_empty() && !has_arrival(state);
            lobby.changed.wait_while_for(
                &mut state,
                is_quiet,
                timeout.saturating_sub(start.elapsed()),
            );
            if let Some(event) = state.events.pop_front() {
                if matches!(event, Event::Exited(_)) {
                    self.suspension = None;
                }
                return Some(event);
            }
            let arrival = has_arrival(&state).then(|| state.arrivals.pop_front())??;
            drop(state);
            let thread = arrival.thread;
            self.suspend();
            match self.judge(arrival) {
                Some(reason) if self.check_alive().is_ok() => {
                    return Some(Event::Stopped(self.finish_stopping(Some(thread), reason)));
                }
                _ => self.let_go(),
            }
            if start.elapsed() >= timeout {
                // More may be waiting, whose announcements have been heeded already.
                lobby.announce(|_| {});
                return None;
            }
        }
    }

    /// Waits for the program to stop. The error is [`Error::Exited`], or [`Error::NotStopped`] if
    /// nothing at all has happened for `timeout`.
    pub fn wait_for_stop(&mut self, timeout: Duration) -> Result<Stop> {
        loop {
            match self.next_event(timeout).ok_or(Error::NotStopped)? {
                Event::Stopped(stop) => return Ok(stop),
                Event::Exited(_) => return Err(Error::Exited),
                Event::ThreadStarted(_) | Event::ThreadEnded(_) => {}
            }
        }
    }

    /// Stops the program where it is, with no event. The stop names `thread` if that is alive, and
    /// otherwise a thread that was running.
    pub fn pause(&mut self, thread: Option<FiberId>) -> Result<Stop> {
        self.check_alive()?;
        if !self.is_stopped() {
            self.suspend();
        }
        let stop = self.finish_stopping(thread, Reason::Pause);
        self.check_alive().map(|()| stop)
    }

    pub fn resume(&mut self) -> Result<()> {
        self.suspension()?;
        self.let_go();
        Ok(())
    }

    pub fn break_on_uncaught(&mut self, enabled: bool) {
        self.lobby.lock().breaks_on_uncaught = enabled;
    }

    fn check_alive(&self) -> Result<()> {
        self.vm().threads.status().map_or(Ok(()), |_| Err(Error::Exited))
    }

    pub(super) fn suspension(&self) -> Result<&Suspension<ThreadState>> {
        self.check_alive()?;
        self.suspension.as_ref().ok_or(Error::NotStopped)
    }

    fn suspend(&mut self) {
        let suspension = self.vm().world.suspend_for_debugger(Duration::MAX);
        self.suspension = Some(suspension.expect("a program has one debugger"));
        self.lobby.lock().is_stopped = true;
    }

    /// Resumes every thread but those that have yet to be reported.
    pub(super) fn let_go(&mut self) {
        let mut state = self.lobby.lock();
        state.is_stopped = false;
        let State { seats, arrivals, .. } = &mut *state;
        for (&id, seat) in seats.iter_mut() {
            if id != CLERK && arrivals.iter().all(|arrival| arrival.thread != id) {
                seat.give(Order::Continue);
            }
        }
        drop(state);
        self.suspension = None;
        // The next stop must not find a thread half out of its seat.
        let is_leaving = |it: &mut State| !it.is_over && it.seats.values().any(|it| it.has_order());
        self.lobby.changed.wait_while(&mut self.lobby.lock(), is_leaving);
    }

    /// Why an arrival is worth a stop, if it still is.
    fn judge(&mut self, arrival: Arrival) -> Option<Reason> {
        if let Some(exception) = arrival.exception {
            return self.lobby.lock().breaks_on_uncaught.then_some(Reason::Exception(exception));
        }
        let (mut ids, mut complaint) = (Vec::new(), None);
        for (id, verdict) in arrival.hits {
            if id == ENTRY {
                self.disarm(ENTRY);
                return Some(Reason::Entry);
            }
            let outcome = match verdict {
                _ if self.breakpoints.iter().all(|it| it.id != id) => continue,
                Verdict::True => Ok(Value::Boolean(true)),
                Verdict::Failed(error) => Err(error),
                Verdict::Open(condition) => self.run_in_top_frame(arrival.thread, condition),
            };
            match outcome {
                Ok(Value::Boolean(false)) => continue,
                Ok(_) => {}
                Err(error) => complaint = Some(format!("the condition failed: {error}")),
            }
            ids.push(id);
        }
        if ids.is_empty() {
            return arrival.step_ended.then_some(Reason::Step);
        }
        Some(Reason::Breakpoint { ids, complaint })
    }

    /// Makes the suspension one that a person can work in.
    fn finish_stopping(&mut self, thread: Option<FiberId>, reason: Reason) -> Stop {
        self.leave_runtime();
        self.cancel_step();
        let threads = &self.vm().threads;
        let fibers = || threads.fibers().into_iter().map(|fiber| fiber.id);
        let mounted = threads.contexts().into_iter().filter_map(|it| Some(it.fiber()?.id));
        self.current = (thread.filter(|&id| threads.fiber(id).is_some()))
            .or_else(|| mounted.filter(|&id| self.readiness(id).is_ok()).min())
            .or_else(|| fibers().next())
            .unwrap_or(self.current);
        Stop { thread: self.current, reason }
    }

    /// Moves on each thread that was caught allocating or printing, to where it can run a call.
    fn leave_runtime(&self) {
        for context in self.vm().threads.contexts() {
            let is_inside = matches!(context.activity(), Activity::Running | Activity::Collecting);
            // It might wait for a suspended holder, and calls will not work in this stop anyway. A
            // preemptive holder may park only later, so this is asked again during the move.
            let is_futile = || self.suspended_holder().is_some();
            if is_inside && context.fiber().is_some() && !is_futile() {
                self.summon(&context, is_futile);
            }
        }
    }

    /// The thread that the suspension has parked with the backpatch lock, if there is one. A holder
    /// that is preemptive is still running, and may yet let go.
    pub(super) fn suspended_holder(&self) -> Option<ThreadId> {
        let holder = self.vm().slots.holder().filter(|_| self.is_stopped())?;
        let parked = self.vm().world.threads().into_iter().filter(|thread| thread.is_parked());
        parked.map(|thread| thread.id()).find(|&id| holder == id.into())
    }

    pub(super) fn carrier(&self, thread: FiberId) -> Option<Arc<Context>> {
        let mut contexts = self.vm().threads.contexts().into_iter();
        contexts.find(|context| context.fiber().is_some_and(|fiber| fiber.id == thread))
    }

    /// Whether `thread` is in a seat, or can get to one without moving.
    pub(super) fn readiness(&self, thread: FiberId) -> Result<(), Refusal> {
        if self.lobby.lock().seats.contains_key(&thread) {
            return Ok(());
        }
        match self.carrier(thread).ok_or(Refusal::Unmounted)?.activity() {
            Activity::Polling => Ok(()),
            Activity::Blocked => Err(Refusal::Blocked),
            _ => Err(Refusal::InRuntime),
        }
    }

    /// Gets `thread` into a seat, with its frames as they are, and returns its OS thread.
    pub(super) fn seat(&self, thread: FiberId) -> Result<ThreadId, Refusal> {
        let seated = || self.lobby.lock().seats.get(&thread).map(|seat| seat.os_thread);
        self.readiness(thread)?;
        if seated().is_none() {
            self.carrier(thread).inspect(|context| self.summon(context, || false));
        }
        seated().ok_or(Refusal::InRuntime)
    }

    fn summon(&self, context: &Context, is_futile: impl Fn() -> bool) {
        context.remote().interrupt(Signal::Attention as u32);
        self.let_move(context, is_futile);
    }

    /// Lets one thread run until it sits down, blocks or ends, or waiting for that is futile.
    pub(super) fn let_move(&self, context: &Context, is_futile: impl Fn() -> bool) {
        let (id, start) = (context.remote().id(), Instant::now());
        let has_settled = |state: &State| match state.seats.values().find(|it| it.os_thread == id) {
            Some(seat) => !seat.has_order(),
            None => context.activity() == Activity::Blocked || context.fiber().is_none(),
        };
        self.releasing(id, || {
            let mut state = self.lobby.lock();
            let gives_up = || is_futile() || start.elapsed() >= LONGEST_MOVE;
            while !has_settled(&state) && !state.is_over && !gives_up() {
                self.lobby.changed.wait_for(&mut state, GLANCE);
            }
        });
    }

    /// Runs `f` while one OS thread is free of the suspension.
    pub(super) fn releasing<R>(&self, id: ThreadId, f: impl FnOnce() -> R) -> R {
        // With no timeout, these fail only for a thread that has ended.
        self.suspension.as_ref().inspect(|suspension| _ = suspension.release(id));
        let result = f();
        self.suspension.as_ref().inspect(|suspension| _ = suspension.hold(id, Duration::MAX));
        result
    }
}
