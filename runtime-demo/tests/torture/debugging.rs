//! A user who pauses, steps and evaluates at random, and changes nothing that the program can see.

use std::path::Path;
use std::time::Duration;

use fastrand::Rng;
use runtime_demo::runtime::threads::FiberId;
use runtime_demo::tools::debugger::{
    Container, Debugger, Error, Event, Refusal, Result, Settings, StackFrame, Step,
};

use crate::round::{Pace, Totals};
use crate::subject::Subject;

/// How long a step or a breakpoint gets to stop the program, before it is paused instead.
const EXPECTATION: Duration = Duration::from_millis(10);

struct User<'a> {
    debugger: &'a mut Debugger,
    subject: &'a Subject,
    rng: Rng,
    totals: &'a mut Totals,
}

/// Debugs the program, which has started, until it ends.
pub fn debug(
    debugger: &mut Debugger,
    subject: &Subject,
    mut rng: Rng,
    totals: &mut Totals,
) -> Result<(), String> {
    let mut pace = Pace::new(rng.fork());
    let mut user = User { debugger, subject, rng, totals };
    loop {
        match user.visit(pace.next()) {
            Ok(()) => {}
            Err(Error::Exited) => return Ok(()),
            Err(error) => return Err(format!("the debugger failed: {error}")),
        }
    }
}

/// Passes over the errors that only say that this is not the place or the time.
fn if_possible<T>(result: Result<T>) -> Result<Option<T>> {
    match result {
        Ok(value) => Ok(Some(value)),
        // The default protection rules this one out.
        Err(error @ Error::Refused(Refusal::LockHeld(_))) => Err(error),
        Err(Error::Refused(_) | Error::Immovable(_) | Error::NotAlone(_)) => Ok(None),
        Err(Error::NoFrames(_) | Error::NoCode(_)) => Ok(None),
        Err(Error::Threw(what)) if what == "java.lang.StackOverflowError" => Ok(None),
        Err(error) => Err(error),
    }
}

impl User<'_> {
    /// Lets the program run freely for `delay`, and then stops it several times.
    fn visit(&mut self, delay: Duration) -> Result<()> {
        let mut thread = self.stop(delay)?;
        for _ in 0..self.rng.u8(..10) {
            if self.rng.u8(..3) == 0 {
                let threads = self.debugger.survey(4);
                thread = self.rng.choice(threads).map_or(thread, |other| other.thread.id);
            }
            let (frames, _) = self.debugger.frames(thread, 0..6)?;
            match self.rng.choice(frames) {
                Some(frame) => {
                    self.inspect(&frame)?;
                    self.proceed(&frame)?;
                }
                None => self.debugger.resume()?,
            }
            thread = self.stop(EXPECTATION)?;
        }
        while let Some(id) = self.debugger.breakpoints().first().map(|it| it.id) {
            self.debugger.remove_breakpoint(id)?;
        }
        self.debugger.resume()
    }

    /// Waits for a stop, and pauses the program if none comes.
    fn stop(&mut self, timeout: Duration) -> Result<FiberId> {
        loop {
            let (stop, kind) = match self.debugger.next_event(timeout) {
                Some(Event::ThreadStarted(_) | Event::ThreadEnded(_)) => continue,
                Some(Event::Exited(_)) => return Err(Error::Exited),
                Some(Event::Stopped(stop)) => (stop, "stops at steps and breakpoints"),
                None => (self.debugger.pause(None)?, "pauses"),
            };
            self.totals.add(kind, 1);
            return Ok(stop.thread);
        }
    }

    fn inspect(&mut self, frame: &StackFrame) -> Result<()> {
        let locals = self.debugger.variables(&Container::Locals(frame.id), 0..100)?;
        for children in locals.iter().filter_map(|local| local.children.as_ref()) {
            self.debugger.variables(&children.container, 0..10)?;
        }
        let n = self.rng.u32(..20);
        let assigned = self.assign(frame, n)?;
        self.evaluate(frame, &format!("Probe.triangle({n})"), &(n * (n + 1) / 2).to_string())?;
        if let Some(array) = assigned {
            assert_eq!(self.debugger.variables(&array, 0..1)?[0].text, format!("int[1] {{{n}}}"));
            self.totals.add("assignments", 1);
        }
        // That call may have moved every object, and this assignment deoptimizes the frame.
        if let Some(local) = self.rng.choice(&locals).filter(|local| local.name != "this") {
            let name = &local.name;
            let text = if self.rng.bool() { name.clone() } else { format!("{name} = {name}") };
            self.evaluate(frame, &text, &local.text)?;
        }
        Ok(())
    }

    /// Makes an array, and stores in it a younger one, which holds `n`.
    fn assign(&mut self, frame: &StackFrame, n: u32) -> Result<Option<Container>> {
        let array = if_possible(self.debugger.evaluate(Some(frame.id), "new int[1][]"))?;
        let Some(array) = array.and_then(|it| it.children) else { return Ok(None) };
        let value = format!("new int[] {{{n}}}");
        let stored = self.debugger.set_variable(&array.container, "0", &value, Some(frame.id));
        Ok(if_possible(stored)?.map(|_| array.container))
    }

    fn evaluate(&mut self, frame: &StackFrame, text: &str, expected: &str) -> Result<()> {
        if let Some(value) = if_possible(self.debugger.evaluate(Some(frame.id), text))? {
            assert_eq!(value.text, expected, "`{text}` in {}, line {}", frame.name, frame.line);
            self.totals.add("evaluations", 1);
        }
        Ok(())
    }

    /// Resumes the program, in one of the ways that there are.
    fn proceed(&mut self, frame: &StackFrame) -> Result<()> {
        match self.rng.u8(..6) {
            // It has no effects, so it may be run again or cut short.
            0..3 if frame.name == "Probe.triangle" => {
                let outcome = match self.rng.bool() {
                    true => self.debugger.restart_frame(frame.id),
                    false => self.debugger.return_from(frame.id, Some("n * (n + 1) / 2")),
                };
                self.totals.add("frames cut", if_possible(outcome)?.is_some().into());
            }
            0 | 1 => {
                let source = self.debugger.find_source(Path::new(&self.subject.name))?;
                let line = match self.rng.bool() {
                    true => frame.line + self.rng.u32(..4),
                    false => self.rng.u32(1..=self.subject.text.lines().count() as u32),
                };
                let conditions = [None, None, Some("1 > 2"), Some("Probe.triangle(2) == 3")];
                let condition = self.rng.choice(conditions).flatten();
                let settings = Settings {
                    at_exit: condition.is_none() && self.rng.bool(),
                    thread: (self.rng.u8(..4) == 0).then_some(frame.id.thread),
                    condition: condition.map(Into::into),
                    is_temporary: self.rng.bool(),
                    ..Settings::default()
                };
                if_possible(self.debugger.add_breakpoint_with(source, line, settings))?;
            }
            _ => {
                let step = [Step::In, Step::Over, Step::Out][self.rng.usize(..3)];
                let (outcome, kind) = match self.rng.u8(..4) {
                    0 => (self.debugger.step_alone(frame.id, step), "steps of one thread alone"),
                    _ => (self.debugger.step_from(frame.id, step), "steps"),
                };
                if if_possible(outcome)?.is_some() {
                    self.totals.add(kind, 1);
                    return Ok(());
                }
            }
        }
        self.debugger.resume()
    }
}
