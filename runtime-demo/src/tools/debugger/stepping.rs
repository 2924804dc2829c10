//! Steps, and the two ways of removing frames. `framepop` decides what to deoptimize.

use std::time::Instant;

use framepop::{Step, Tool};

use super::lobby::{Followed, Order, Pace};
use super::value::Ending;
use super::{Debugger, Error, FrameId, Refusal, Result};
use crate::engine::Resume;
use crate::runtime::Frame;
use crate::runtime::threads::FiberId;
use crate::tools::threads::is_shown;

/// Who keeps a thread in the interpreter under [`Stepping::WholeThread`].
const WHOLE_THREAD: Tool = Tool::new(0).expect("there is at least one tool");

/// A line that is never reported, so a step from it ends at the first that is.
const NO_LINE: u32 = 0;

/// How much of a thread is interpreted during a step over or out.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum, serde::Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Stepping {
    /// Only the frame that is being stepped
    #[default]
    OneFrame,
    /// All of it, callees included, which is slow
    WholeThread,
}

impl Debugger {
    /// Begins a step in the innermost frame of `thread`, and resumes every thread.
    pub fn step(&mut self, thread: FiberId, step: Step) -> Result<()> {
        self.recall()?;
        self.step_from(self.top_frame(thread)?, step)
    }

    /// The same for any frame. A step in always starts from the innermost.
    ///
    /// Another thread that comes to a stop meanwhile waits there. It is reported before the step
    /// ends only if the step blocks, or outlasts its [patience](super::Options::step_patience).
    pub fn step_from(&mut self, frame: FrameId, step: Step) -> Result<()> {
        self.recall()?;
        self.begin_step(frame, step, None)?;
        let pace = Pace::Ahead(Instant::now() + self.options.step_patience);
        // It may be waiting already.
        let has_waited = self.readiness(frame.thread).is_err();
        let followed = Followed::new(frame.thread, pace, None);
        self.lobby.follow(Some(Followed { has_waited, needs_look: has_waited, ..followed }));
        // If it has a stop waiting, the user has already seen it there.
        self.lobby.lock().arrivals.retain(|arrival| arrival.thread != frame.thread);
        self.let_go();
        Ok(())
    }

    /// The same, but the other threads stay suspended, as for [`Self::resume_alone`].
    pub fn step_alone(&mut self, frame: FrameId, step: Step) -> Result<()> {
        self.recall()?;
        self.check_mounted(frame.thread)?;
        self.begin_step(frame, step, None)?;
        self.go_alone(frame.thread);
        Ok(())
    }

    /// Removes the callees of `frame`, and takes it back to its first line, with its parameters as
    /// they now are. Monitors are released and no `finally` runs. The program stays stopped.
    pub fn restart_frame(&mut self, frame: FrameId) -> Result<()> {
        self.cut(frame, Step::Over, Resume::Restart { depth: frame.depth })
    }

    /// Removes `frame` too, in the same way. Its caller receives the value of `expression`.
    pub fn return_from(&mut self, frame: FrameId, expression: Option<&str>) -> Result<()> {
        let (returns, has_caller) = self.with_frame(frame, |held, own| {
            let is_caller = |other: Frame| other.depth < own.depth && is_shown(other);
            (own.method.body.returns, held.frames().any(is_caller))
        })?;
        let value = match (returns, expression) {
            _ if !has_caller => return Err(Error::Outermost),
            (None, None) => None,
            (None, Some(_)) => return Err(Error::NeedsNoValue),
            (Some(ty), None) => return Err(Error::NeedsValue(self.vm().type_name(ty).into())),
            (Some(ty), Some(text)) => Some(self.compute_as(Some(frame), text, ty)?),
        };
        self.cut(frame, Step::Out, Resume::Return { depth: frame.depth, value })
    }

    /// Has the thread carry out `order`, and go on alone to the end of `step`.
    fn cut(&mut self, frame: FrameId, step: Step, order: Resume) -> Result<()> {
        let thread = frame.thread;
        self.recall()?;
        self.with_frame(frame, |_, _| ())?;
        self.readiness(thread).map_err(Error::Immovable)?;
        if self.lobby.lock().exiting.contains(&thread) {
            return Err(Error::Immovable(Refusal::Exiting));
        }
        let carrier = self.carrier(thread).ok_or(Error::Exited)?;
        self.begin_step(frame, step, Some(NO_LINE))?;
        self.let_move(thread, &carrier, Order::Cut(order));
        self.clear_step(thread);
        self.lobby.lock().arrivals.retain(|arrival| arrival.thread != thread);
        self.ending = None;
        Ok(())
    }

    fn begin_step(&self, frame: FrameId, step: Step, from: Option<u32>) -> Result<()> {
        let (vm, is_exiting) = (self.vm(), self.lobby.lock().exiting.contains(&frame.thread));
        self.with_frame(frame, |held, own| {
            // The library's frames above may yet call the program, which a step in should enter.
            let own = held.frames().next().filter(|_| step == Step::In).unwrap_or(own);
            let from = from.unwrap_or(own.line());
            let begun = framepop::step(&mut held.tracked(), step, own.depth, from);
            // After the exit of its outermost frame, a thread just runs to its end.
            if begun.is_err() && !is_exiting {
                return Err(Error::NoFrames(frame.thread.0));
            }
            if self.options.stepping == Stepping::WholeThread {
                held.fiber.tracker().set_interpreter_only(WHOLE_THREAD, true);
                held.carrier.inspect(|carrier| carrier.slots(vm).deoptimize_where(|_| true));
            }
            Ok(())
        })?
    }

    /// Ends the step that is under way, if any. Returns the call that it has stepped out of.
    pub(super) fn cancel_step(&mut self) -> Option<(FiberId, Ending)> {
        let Followed { thread, ending, .. } = self.lobby.follow(None)?;
        self.clear_step(thread);
        self.lobby.lock().arrivals.iter_mut().for_each(|arrival| arrival.step_ended = false);
        Some((thread, ending?))
    }

    fn clear_step(&self, thread: FiberId) {
        // A thread that has ended has taken its watches with it.
        if let Some(fiber) = self.vm().threads.fiber(thread) {
            let mut tracker = fiber.tracker();
            tracker.cancel();
            tracker.set_interpreter_only(WHOLE_THREAD, false);
        }
    }
}
