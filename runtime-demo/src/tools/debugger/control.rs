//! Stopping and resuming the program, and choosing which thread's news is told next.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use suspend_point::Suspension;

use super::breakpoints::ENTRY;
use super::lobby::{Arrival, CLERK, Pace, State};
use super::{Debugger, Error, Event, Reason, Result, Stop};
use crate::runtime::threads::FiberId;
use crate::tools::threads;

/// What the debugger should see to, while the program runs.
enum Due {
    Arrival(Arrival),
    /// The followed thread may be unable to go on.
    Look(FiberId),
    /// The thread that ran alone has ended.
    End(FiberId),
    /// Nothing, at least until this time or the next change.
    Later(Option<Instant>),
}

impl Debugger {
    pub fn is_stopped(&self) -> bool {
        self.suspension.is_some() && self.alone.is_none()
    }

    /// Waits for the next event. A thread that reaches a breakpoint waits for a call of this, and
    /// the others run until then.
    pub fn next_event(&mut self, timeout: Duration) -> Option<Event> {
        let (lobby, deadline) = (Arc::clone(&self.lobby), Instant::now().checked_add(timeout));
        loop {
            let mut state = lobby.lock();
            if let Some(event) = state.events.pop_front() {
                if matches!(event, Event::Exited(_)) {
                    self.suspension = None;
                }
                return Some(event);
            }
            let due = self.due(&mut state);
            if let Due::Later(overdue) = due {
                self.alarm = overdue.into_iter().chain(self.police_tests(&mut state)).min();
                match deadline.into_iter().chain(self.alarm).min() {
                    _ if deadline.is_some_and(|it| it <= Instant::now()) => return None,
                    Some(until) => _ = lobby.changed.wait_until(&mut state, until),
                    None => lobby.changed.wait(&mut state),
                }
                continue;
            }
            drop(state);
            match self.see_to(due).filter(|_| self.check_alive().is_ok()) {
                Some(stop) => return Some(Event::Stopped(stop)),
                None => continue,
            }
        }
    }

    /// After [`Self::next_event`] has had nothing: when to call it again, even if nothing wakes.
    pub fn alarm(&self) -> Option<Instant> {
        self.alarm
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
        let stop = self.stop(thread, Reason::Pause);
        self.check_alive().map(|()| stop)
    }

    /// Resumes every thread, also if one is running alone.
    pub fn resume(&mut self) -> Result<()> {
        self.recall()?;
        self.let_go();
        Ok(())
    }

    pub fn break_on_uncaught(&mut self, enabled: bool) {
        self.lobby.lock().breaks_on_uncaught = enabled;
    }

    /// Stops where an exception is thrown that something will catch, if it is a `class`.
    pub fn break_on_caught(&mut self, enabled: bool, class: Option<&str>) -> Result<()> {
        self.lobby.lock().caught = class.map(|name| self.find_exception(name)).transpose()?;
        self.lobby.breaks_on_caught.store(enabled, Relaxed);
        Ok(())
    }

    /// The thread of the last stop.
    pub fn current(&self) -> FiberId {
        self.current
    }

    pub fn has_exited(&self, thread: FiberId) -> bool {
        (1..=self.lobby.newest.load(Relaxed)).contains(&thread.0)
            && self.vm().threads.fiber(thread).is_none()
    }

    fn check_alive(&self) -> Result<()> {
        self.vm().threads.status().map_or(Ok(()), |_| Err(Error::Exited))
    }

    /// It covers every thread but one that is running alone.
    pub(super) fn suspension(&self) -> Result<&Suspension> {
        self.check_alive()?;
        self.suspension.as_ref().ok_or(Error::NotStopped)
    }

    /// Makes sure that the program is stopped, if it is or if one thread is running alone.
    pub(super) fn recall(&mut self) -> Result<()> {
        self.suspension()?;
        if self.alone.is_some() {
            self.stop(Some(self.current), Reason::Pause);
        }
        self.check_alive()
    }

    fn suspend(&mut self) {
        self.hold_released();
        if self.suspension.is_none() {
            let suspension = self.vm().world.suspend_for_debugger(Duration::MAX);
            self.suspension = Some(suspension.expect("a program has one debugger"));
        }
    }

    /// Resumes every thread but those that have yet to be reported.
    pub(super) fn let_go(&mut self) {
        let mut state = self.lobby.lock();
        state.restart_tests();
        let State { seats, arrivals, .. } = &mut *state;
        seats.retain(|&id, _| id == CLERK || arrivals.iter().any(|it| it.thread == id));
        drop(state);
        (self.suspension, self.ending) = (None, None);
    }

    fn due(&self, state: &mut State) -> Due {
        if self.is_stopped() || state.is_over {
            return Due::Later(None);
        }
        let State { arrivals, followed, .. } = state;
        let own = arrivals.iter().position(|it| followed.iter().any(|own| own.thread == it.thread));
        if let Some(arrival) = own.and_then(|index| arrivals.remove(index)) {
            return Due::Arrival(arrival);
        }
        let Some(followed) = followed else {
            return arrivals.pop_front().map_or(Due::Later(None), Due::Arrival);
        };
        let overdue = match followed.pace {
            Pace::Ahead(overdue) if followed.has_ended || overdue <= Instant::now() => {
                return arrivals.pop_front().map_or(Due::Later(None), Due::Arrival);
            }
            Pace::Ahead(_) if arrivals.is_empty() => return Due::Later(None),
            Pace::Ahead(overdue) => Some(overdue),
            _ if followed.has_ended => return Due::End(followed.thread),
            _ => None,
        };
        match std::mem::take(&mut followed.needs_look) {
            true => Due::Look(followed.thread),
            false => Due::Later(overdue),
        }
    }

    fn see_to(&mut self, due: Due) -> Option<Stop> {
        match due {
            Due::Arrival(mut arrival) => {
                let (thread, ending) = (arrival.thread, arrival.ending.take());
                let Some(reason) = self.judge(arrival) else {
                    self.lobby.lock().seats.remove(&thread);
                    return None;
                };
                let stop = self.stop(Some(thread), reason);
                self.ending = ending.or(self.ending.take());
                Some(stop)
            }
            Due::Look(thread) => self.look_at(thread),
            Due::End(thread) => {
                Some(self.stop(None, Reason::Stuck(format!("thread {} has ended", thread.0))))
            }
            Due::Later(_) => None,
        }
    }

    /// Stops a thread that is alone and needs another. If a step needs a thread that is in a seat,
    /// or may, it makes that step overdue.
    fn look_at(&mut self, thread: FiberId) -> Option<Stop> {
        let was_alone = self.alone.is_some();
        self.suspend();
        let report = self.report(thread).ok();
        let mut state = self.lobby.lock();
        let stuck = report.filter(|report| match &report.state {
            threads::State::Starting | threads::State::Runnable | threads::State::Sleeping => false,
            threads::State::Blocked { holder, .. } => {
                was_alone || state.seats.contains_key(&holder.id)
            }
            _ => true,
        });
        if let Some(followed) = state.following(thread).filter(|_| stuck.is_some() && !was_alone) {
            followed.pace = Pace::Ahead(Instant::now());
        }
        drop(state);
        match stuck {
            _ if !was_alone => self.suspension = None,
            None => self.release(thread),
            Some(it) => {
                let reason = Reason::Stuck(format!("{} is {}", it.thread, it.state));
                return Some(self.stop(Some(thread), reason));
            }
        }
        None
    }

    /// Why an arrival is worth a stop, if it still is.
    fn judge(
        &mut self,
        Arrival { mut hits, step_ended, exception, .. }: Arrival,
    ) -> Option<Reason> {
        match exception {
            Some(Reason::Caught(_)) => {
                return exception.filter(|_| self.lobby.breaks_on_caught.load(Relaxed));
            }
            Some(_) => return exception.filter(|_| self.lobby.lock().breaks_on_uncaught),
            None if hits.iter().any(|&(id, _)| id == ENTRY) => {
                self.disarm(ENTRY);
                return Some(Reason::Entry);
            }
            None => {}
        }
        hits.retain(|&(id, _)| self.breakpoints.iter().any(|it| it.id == id && it.is_enabled));
        if hits.is_empty() {
            return step_ended.then_some(Reason::Step);
        }
        let ids = hits.iter().map(|&(id, _)| id).collect();
        Some(Reason::Breakpoint { ids, complaint: hits.into_iter().find_map(|(_, why)| why) })
    }

    /// Suspends the program, and makes the suspension one that a person can work in.
    fn stop(&mut self, thread: Option<FiberId>, reason: Reason) -> Stop {
        self.suspend();
        let ending = self.cancel_step().filter(|(stepper, _)| Some(*stepper) == thread);
        self.ending = ending.map(|(_, ending)| ending).or(self.ending.take());
        self.leave_runtime();
        if let Reason::Breakpoint { ids, .. } = &reason {
            self.remove_temporary(ids);
        }
        let threads = &self.vm().threads;
        let fibers = || threads.fibers().into_iter().map(|fiber| fiber.id);
        let mounted = threads.contexts().into_iter().filter_map(|it| Some(it.fiber()?.id));
        self.current = (thread.filter(|&id| threads.fiber(id).is_some()))
            .or_else(|| mounted.filter(|&id| self.readiness(id).is_ok()).min())
            .or_else(|| fibers().next())
            .unwrap_or(self.current);
        Stop { thread: self.current, reason }
    }
}
