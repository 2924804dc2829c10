//! Where a step stops, and where it goes when its frame exits.
//!
//! A step has an *anchor*: the one frame that it watches. When the anchor exits, the step moves to
//! a caller and stops at the first location that is reported there.
//!
//! | Step | The anchor reports | Stops in            | The next anchor is           |
//! | ---- | ------------------ | ------------------- | ---------------------------- |
//! | in   | locations          | any visible frame   | the nearest watchable caller |
//! | over | locations          | the anchor          | the nearest visible caller   |
//! | out  | its exit           | nothing; then, over | the nearest visible caller   |
//!
//! Step over and step out skip hidden callers, which therefore stay compiled. Step in cannot: a
//! hidden caller may call back into visible code, and must be interpreted for that call to be seen.
//! The one hidden frame that they do not skip is a coroutine's root: a step that went on to the
//! resumer too soon would take the next yield for the coroutine's end.

use crate::exiting::Exiting;
use crate::{Error, Frame, Reason, Want};

/// Where a step should stop. None stops in a [hidden](Frame::hidden) frame.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Step {
    /// At the next location in any frame.
    In,
    /// At the next location in this frame or, once it has exited, in its caller.
    Over,
    /// In the caller, once this frame has exited.
    Out,
}

impl Step {
    /// What is left of this step once it has moved to a caller.
    fn in_caller(self) -> Self {
        if self == Self::Out { Self::Over } else { self }
    }

    fn find_anchor(
        self,
        mut stack: impl Iterator<Item = Frame>,
        exiting: &Exiting,
    ) -> Option<Frame> {
        stack.find(|&frame| exiting.can_watch(frame) && (self == Self::In || frame.holds_steps()))
    }
}

/// How far a step has got.
#[derive(Clone, Debug)]
pub(crate) struct Course<L> {
    pub(crate) step: Step,
    /// `None` only for a step in that has no caller to watch.
    pub(crate) anchor: Option<Frame>,
    /// The location to get away from, while the anchor is the frame where the step began.
    from: Option<L>,
}

impl<L> Course<L> {
    /// A step from the first frame of `stack`.
    pub(crate) fn begin(
        step: Step,
        from: L,
        stack: impl Iterator<Item = Frame>,
        exiting: &Exiting,
    ) -> Result<Self, Error> {
        let mut stack = stack.peekable();
        let top = stack.peek().copied().filter(Frame::is_in_range).ok_or(Error::NoSuchFrame)?;
        let mut stack = stack.skip_while(|&frame| exiting.contains(frame)).peekable();
        let subject = stack.peek().copied();
        let enters_tail_call = step == Step::In && exiting.reason(top) == Some(Reason::TailCall);
        if subject.is_none() && !enters_tail_call {
            return Err(Error::NoSuchFrame);
        }
        let anchor = step.find_anchor(stack, exiting);
        if anchor.is_none() && step != Step::In {
            return Err(Error::OpaqueFrame);
        }
        let step = if anchor == subject { step } else { step.in_caller() };
        Ok(Self { step, anchor, from: (anchor == Some(top)).then_some(from) })
    }

    /// Lets the step end at the location where it began, if that is in the frame at `depth`.
    #[inline]
    pub(crate) fn move_on(&mut self, depth: usize) {
        if self.depth() == Some(depth) {
            self.from = None;
        }
    }

    /// The depth of the anchor.
    #[inline]
    pub(crate) fn depth(&self) -> Option<usize> {
        self.anchor.map(Frame::depth)
    }

    /// What the anchor must report.
    pub(crate) fn want(&self) -> Want {
        match self.step {
            Step::In => Want::Locations,
            Step::Over if self.anchor.is_some_and(Frame::is_visible) => Want::Locations,
            Step::Over | Step::Out => Want::Exit,
        }
    }

    /// The step, moved to the first of `callers` that suits it.
    pub(crate) fn in_caller(
        &self,
        callers: impl Iterator<Item = Frame>,
        exiting: &Exiting,
    ) -> Self {
        let step = self.step.in_caller();
        Self { step, anchor: step.find_anchor(callers, exiting), from: None }
    }

    /// The same after an exit, or `None` if there is nowhere left for it to stop.
    pub(crate) fn after_exit(
        &self,
        reason: Reason,
        callers: impl Iterator<Item = Frame>,
        exiting: &Exiting,
    ) -> Option<Self> {
        let mut callers = callers.peekable();
        let thread_goes_on = reason == Reason::TailCall || callers.peek().is_some();
        let next = self.in_caller(callers, exiting);
        (next.anchor.is_some() || (next.step == Step::In && thread_goes_on)).then_some(next)
    }

    /// Whether the step ends at this location of the top frame.
    #[inline]
    pub(crate) fn ends_at(&self, frame: Frame, location: &L, exiting: &Exiting) -> bool
    where
        L: PartialEq,
    {
        let has_arrived = || match self.depth() {
            Some(anchor) if frame.depth() > anchor => self.step == Step::In,
            Some(anchor) if frame.depth() == anchor => {
                self.step != Step::Out && self.from.as_ref() != Some(location)
            }
            _ => true,
        };
        frame.is_visible() && has_arrived() && !exiting.contains(frame)
    }
}
