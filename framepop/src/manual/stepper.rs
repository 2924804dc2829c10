//! One step, built on one watch.

use alloc::vec::Vec;
use core::mem::offset_of;

use super::{Action, Event, Watches};
use crate::step::Course;
use crate::{Error, Frame, Reason, Step, Tool};

/// What the runtime must do after reporting an exit to a [`Stepper`].
///
/// An interpreter with no compiler and no tools can ignore all but `stop`, so this is not
/// `must_use`. Any other runtime carries out `action` and posts `events`: neither comes again.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Outcome {
    /// The step has ended at this exit. Only [`Stepper::begin_exit`] sets this.
    pub stop: bool,
    /// What to do to the caller in which the step goes on.
    pub action: Action,
    /// The events of tools' watches. The step's own watch makes none.
    pub events: Vec<Event>,
}

/// The stepping state of one thread or fiber, together with its [`Watches`].
///
/// `L` is a location. A step ends when that changes, so its type sets the granularity: a line, a
/// statement or an expression. Locations are only ever compared within one activation.
///
/// | When | The runtime calls |
/// | --- | --- |
/// | The user steps | [`begin`](Self::begin) |
/// | The interpreter reaches a location | [`should_stop`](Self::should_stop) |
/// | A frame exits | [`exit`](Self::exit), if [`is_watched`](Self::is_watched) |
/// | An exception finds its handler | [`unwind_to`](Self::unwind_to) |
/// | The thread ends, watched or not | [`exit`](Self::exit) with depth 0 |
/// | Anything else stops the thread | [`cancel`](Self::cancel) |
///
/// With a compiler, it also carries out each [`Action`], and asks [`watches`](Self::watches) two
/// questions: [`may_osr`](Watches::may_osr) in a hot loop, and
/// [`is_interpreter_only`](Watches::is_interpreter_only) before calling compiled code. With fibers,
/// it reports [`mount`](Watches::mount) and [`unmount`](Watches::unmount).
///
/// Methods that take a `stack` want the thread's frames, innermost first. They read it lazily, no
/// further than the frame in which the step goes on, and skip any frames that are being removed.
///
/// Nothing here blocks. Beginning a step may allocate.
#[derive(Clone, Debug)]
#[repr(C)]
pub struct Stepper<L> {
    watches: Watches,
    stop_at_exit: bool,
    active: Option<Course<L>>,
}

impl<L> Default for Stepper<L> {
    fn default() -> Self {
        Self::new()
    }
}

impl<L> Stepper<L> {
    /// Where in a `Stepper` compiled code finds the watermark. See [`Watches::WATERMARK_OFFSET`].
    pub const WATERMARK_OFFSET: usize = offset_of!(Self, watches) + Watches::WATERMARK_OFFSET;

    /// No step and no watches. Does not allocate.
    pub const fn new() -> Self {
        Self { watches: Watches::new(), stop_at_exit: false, active: None }
    }

    /// Begins a step in the first frame of `stack`, which is at location `from`. It replaces any
    /// step under way. To step over or out of an outer frame, start `stack` there.
    ///
    /// If that frame is hidden or opaque, step over and step out both stop as soon as a visible
    /// caller runs. If it is [exiting](Self::begin_exit), the step applies to its caller: step out
    /// leaves the caller too, and the others stop at the first location that it reports. A step
    /// in also enters the target of a tail call.
    ///
    /// # Errors
    ///
    /// [`Error::NoSuchFrame`] if `stack` has no frame that is not exiting (unless a step in has a
    /// tail call to enter), and [`Error::OpaqueFrame`] if a step over or out finds every frame
    /// hidden or opaque.
    pub fn begin(
        &mut self,
        step: Step,
        from: L,
        stack: impl IntoIterator<Item = Frame>,
    ) -> Result<Action, Error> {
        let course = Course::begin(step, from, stack.into_iter(), self.watches.exiting())?;
        Ok(self.start(course))
    }

    /// Abandons the step, if any, and removes its watch and any deoptimization pending for that.
    pub fn cancel(&mut self) {
        let Some(active) = self.active.take() else { return };
        self.watches.clear(Tool::STEPPER);
        if active.step == Step::In {
            // An error only means that the embedder has replaced the watches.
            let _ = self.watches.leave_interpreter_only(Tool::STEPPER);
        }
    }

    /// Whether a step is under way. While none is, locations need not be reported.
    ///
    /// A step that runs out of callers ends without a stop.
    #[inline]
    pub const fn is_stepping(&self) -> bool {
        self.active.is_some()
    }

    /// Reports that the top frame is about to run `location`. If this returns true, the step has
    /// ended there and left nothing behind. Does not allocate.
    #[inline]
    #[must_use = "the step is over once this has returned true"]
    pub fn should_stop(&mut self, frame: Frame, location: &L) -> bool
    where
        L: PartialEq,
    {
        let Some(active) = &self.active else { return false };
        let stop = active.ends_at(frame, location, self.watches.exiting());
        if stop {
            self.cancel();
        }
        stop
    }

    /// Whether the exit of the frame at `depth` must be reported. See [`Watches::is_watched`].
    #[inline]
    pub const fn is_watched(&self, depth: usize) -> bool {
        self.watches.is_watched(depth)
    }

    /// Reports that the frame at `depth` and all deeper ones have gone, as [`Watches::exit`] does.
    /// A step in one of them goes on in a caller from `stack`. Dropping the fiber ends any step.
    #[cold]
    pub fn exit(
        &mut self,
        depth: usize,
        reason: Reason,
        stack: impl IntoIterator<Item = Frame>,
    ) -> Outcome {
        let events = self.watches.exit(depth, reason);
        Outcome { stop: false, action: self.leave(depth, reason, stack), events }
    }

    /// Reports that an exception has removed every frame deeper than the one at `handler`. A step in
    /// one of them goes on in the handler's frame or, if that is hidden, beyond it.
    ///
    /// For an uncaught exception, call [`exit`](Self::exit) with depth 0.
    pub fn unwind_to(&mut self, handler: usize, stack: impl IntoIterator<Item = Frame>) -> Outcome {
        self.exit(handler.saturating_add(1), Reason::Unwound, stack)
    }

    /// Reports that a debugger has popped the frame at `depth` and all deeper ones, as
    /// [`Watches::pop_frame`] does. A step in one of them goes on in a caller from `stack`.
    pub fn pop_frame(&mut self, depth: usize, stack: impl IntoIterator<Item = Frame>) -> Action {
        self.watches.pop_frame(depth);
        self.leave(depth, Reason::ForcedReturn, stack)
    }

    /// Chooses whether a step ends when its frame [begins to exit](Self::begin_exit), where a
    /// debugger can still show the locals and the result. At first it does not.
    pub fn set_stop_at_exit(&mut self, stop: bool) {
        self.stop_at_exit = stop;
    }

    /// [`exit`](Self::exit), for a top frame that stays on the stack until
    /// [`end_exit`](Self::end_exit). See [`Watches::begin_exit`].
    ///
    /// After [`set_stop_at_exit`](Self::set_stop_at_exit), a step in this frame ends here, and
    /// [`Outcome::stop`] says so.
    #[cold]
    pub fn begin_exit(
        &mut self,
        depth: usize,
        reason: Reason,
        stack: impl IntoIterator<Item = Frame>,
    ) -> Outcome {
        let events = self.watches.begin_exit(depth, reason);
        let mut stack = stack.into_iter().skip_while(|frame| frame.depth() > depth).peekable();
        // A step in a deeper frame, which a jump has skipped, has just reached this one.
        let stepped = match self.anchor() {
            Some(anchor) if anchor.depth() > depth => stack.peek().copied(),
            anchor => anchor,
        };
        let stop = self.stop_at_exit
            && reason != Reason::FiberDropped
            && stepped.is_some_and(|frame| frame.depth() == depth && frame.is_visible());
        if stop {
            self.cancel();
        }
        Outcome { stop, action: self.leave(depth, reason, stack), events }
    }

    /// Reports that the frame given to [`begin_exit`](Self::begin_exit) has now gone. See
    /// [`Watches::end_exit`]. A step that was left in a deeper frame ends without a stop.
    pub fn end_exit(&mut self, depth: usize) {
        self.watches.end_exit(depth);
        if self.anchor().is_some_and(|anchor| anchor.depth() >= depth) {
            self.cancel();
        }
    }

    /// The thread's watches, the step's among them.
    #[inline]
    pub const fn watches(&self) -> &Watches {
        &self.watches
    }

    /// The thread's watches, for tools' requests and for mounting and unmounting.
    ///
    /// Report exits, unwinds and pops to the stepper, which passes them on. A step cannot follow
    /// one that is reported here.
    #[inline]
    pub const fn watches_mut(&mut self) -> &mut Watches {
        &mut self.watches
    }

    fn anchor(&self) -> Option<Frame> {
        self.active.as_ref()?.anchor
    }

    fn start(&mut self, active: Course<L>) -> Action {
        self.cancel();
        if active.step == Step::In {
            self.watches.enter_interpreter_only(Tool::STEPPER);
        }
        let want = active.want();
        let watch = active.anchor.map(|anchor| self.watches.insert(Tool::STEPPER, anchor, want));
        self.active = Some(active);
        watch.map_or(Action::Nothing, |watch| watch.action)
    }

    /// Moves the step to a caller, unless it has an anchor that is still on the stack.
    fn leave(
        &mut self,
        depth: usize,
        reason: Reason,
        stack: impl IntoIterator<Item = Frame>,
    ) -> Action {
        if reason == Reason::FiberDropped {
            self.cancel();
        }
        let Some(active) = self.active.as_ref().filter(|it| it.leaves_with(depth)) else {
            return Action::Nothing;
        };
        let callers = stack.into_iter().skip_while(|frame| frame.depth() >= depth);
        match active.after_exit(reason, callers, self.watches.exiting()) {
            Some(course) => self.start(course),
            None => {
                self.cancel();
                Action::Nothing
            }
        }
    }
}
