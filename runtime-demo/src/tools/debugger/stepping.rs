//! Steps, and the two ways of removing frames. `framepop` decides what to deoptimize.

use framepop::{Action, Step, Tool};

use super::lobby::Order;
use super::stacks::is_shown;
use super::value::Value;
use super::{Debugger, Error, FrameId, Result};
use crate::runtime::Frame;
use crate::runtime::threads::FiberId;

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
        self.step_from(self.top_frame(thread)?, step)
    }

    /// The same for any frame. A step in always starts from the innermost.
    pub fn step_from(&mut self, frame: FrameId, step: Step) -> Result<()> {
        self.begin_step(frame, step, None)?;
        // If it has a stop waiting, the user has already seen it there.
        self.lobby.lock().arrivals.retain(|arrival| arrival.thread != frame.thread);
        self.let_go();
        Ok(())
    }

    /// Removes the callees of `frame`, and takes it back to its first line, with its parameters as
    /// they now are. Monitors are released and no `finally` runs. The program stays stopped.
    pub fn restart_frame(&mut self, frame: FrameId) -> Result<()> {
        self.cut(frame, Step::Over, Order::Restart { depth: frame.depth })
    }

    /// Removes `frame` too, in the same way. Its caller receives the value of `expression`.
    pub fn return_from(&mut self, frame: FrameId, expression: Option<&str>) -> Result<()> {
        let (returns, has_caller) = self.with_frame(frame, |held, own| {
            let is_caller = |other: Frame| other.depth < own.depth && is_shown(other);
            (own.method.body.returns, held.stack.frames().any(is_caller))
        })?;
        let value = match (returns, expression) {
            _ if !has_caller => return Err(Error::Outermost),
            (None, None) => Value::Void,
            (None, Some(_)) => return Err(Error::NeedsNoValue),
            (Some(ty), None) => return Err(Error::NeedsValue(self.vm().type_name(ty).into())),
            (Some(ty), Some(text)) => self.compute(Some(frame), text, Some(ty))?.0,
        };
        self.cut(frame, Step::Out, Order::Return { depth: frame.depth, value })
    }

    /// Has the thread carry out `order`, and go on alone to the end of `step`.
    fn cut(&mut self, frame: FrameId, step: Step, order: Order) -> Result<()> {
        let thread = frame.thread;
        self.with_frame(frame, |_, _| ())?;
        self.seat(thread).map_err(Error::Immovable)?;
        let carrier = self.carrier(thread).ok_or(Error::Exited)?;
        self.begin_step(frame, step, Some(NO_LINE))?;
        self.lobby.lock().seats.entry(thread).and_modify(|seat| seat.give(order));
        self.let_move(&carrier, || false);
        self.cancel_step();
        self.lobby.lock().arrivals.retain(|arrival| arrival.thread != thread);
        Ok(())
    }

    fn begin_step(&mut self, frame: FrameId, step: Step, from: Option<u32>) -> Result<()> {
        let (vm, is_whole_thread) = (self.vm(), self.stepping == Stepping::WholeThread);
        self.with_frame(frame, |held, own| {
            // The library's frames above may yet call the program, which a step in should enter.
            let frames =
                held.stack.frames().skip_while(|it| step != Step::In && it.depth > own.depth);
            let mut frames = frames.peekable();
            let from = from.or(frames.peek().map(|top| top.line())).unwrap_or(NO_LINE);
            let mut stepper = held.fiber.stepper();
            let action = stepper.begin(step, from, frames.map(Frame::watchable));
            let action = action.map_err(|_| Error::NoFrames(frame.thread.0))?;
            if let Action::DeoptimizeNow(physical) = action {
                held.deoptimize(vm, physical);
            }
            if is_whole_thread {
                stepper.watches_mut().enter_interpreter_only(WHOLE_THREAD);
                held.carrier.inspect(|carrier| carrier.slots(vm).deoptimize_where(|_| true));
            }
            Ok::<_, Error>(())
        })??;
        self.stepper = Some(frame.thread);
        Ok(())
    }

    /// Ends the step that is under way, if any, and leaves nothing of it.
    pub(super) fn cancel_step(&mut self) {
        let Some(thread) = self.stepper.take() else { return };
        // A thread that has ended has taken its watches with it.
        let _ = self.with_thread(thread, |held| {
            let mut stepper = held.fiber.stepper();
            stepper.cancel();
            let _ = stepper.watches_mut().leave_interpreter_only(WHOLE_THREAD);
        });
        self.lobby.lock().arrivals.iter_mut().for_each(|arrival| arrival.step_ended = false);
    }
}
