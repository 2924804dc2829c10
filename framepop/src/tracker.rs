//! What is watched on one thread, and the questions that running code asks of it.
//!
//! A thread begins one step at a time, but may hold more, since a resumed frame brings its own. A
//! step that has left with its frame is out of the thread's reach, so the two share a flag that
//! says it is over. Whoever holds a step that is over ignores it, and drops it at the next chance.

use alloc::vec::Vec;
use core::ops::RangeInclusive;

use crate::exiting::Exiting;
use crate::list::WatchList;
use crate::search::Beneath;
use crate::shared::{Bits, Shared};
use crate::step::Course;
use crate::tool::Tools;
use crate::{Error, Frame, Step, Token, Tool, Want};

/// The steps and watches of one thread or fiber.
///
/// Keep it with the stack that it describes, so that it follows a fiber from carrier to carrier,
/// and lend it through [`Runtime::tracker`](crate::Runtime::tracker). Another thread may use it
/// while its owner is stopped. None of its methods blocks or allocates, but for `clone`.
///
/// A clone goes with a copy of the stack. It has the same watches, under the same tokens, and its
/// own copy of each step that is on the stack, so neither tracker disturbs the other.
///
/// `L` is a location. A step ends when that changes, so its type sets the granularity: a line, a
/// statement or an expression. Locations are only ever compared within one activation.
#[derive(Debug)]
pub struct Tracker<L> {
    /// One more than the greatest depth whose exit matters, as of the last [`Self::settle`].
    watermark: usize,
    interpreter_only: Tools,
    pub(crate) watches: WatchList,
    pub(crate) beneath: Beneath,
    pub(crate) exiting: Exiting,
    pub(crate) steps: Vec<Stepping<L>>,
    /// Steps on their way to the awaiter of a task that is exiting.
    pub(crate) departing: Vec<Stepping<L>>,
    /// The last step that began here, wherever it is now.
    pub(crate) begun: Option<Ending>,
    pub(crate) is_mounted: bool,
    /// The depths among which a frame may have to be deoptimized at the next mount.
    pub(crate) deferred: Option<RangeInclusive<usize>>,
}

/// A step that is under way.
#[derive(Debug)]
pub(crate) struct Stepping<L> {
    pub(crate) course: Course<L>,
    pub(crate) ending: Ending,
    /// It is what a step in left on the thread when its frame was suspended, and stays there.
    pub(crate) stays: bool,
}

/// Whether a step is over, for everyone who knows of it.
#[derive(Clone, Debug, Default)]
pub(crate) struct Ending(Shared<Bits>);

impl Ending {
    #[inline]
    pub(crate) fn is_over(&self) -> bool {
        self.0.get() != 0
    }

    /// True for the one caller that ended it.
    fn end(&self) -> bool {
        self.0.insert(1) == 0
    }

    pub(crate) fn is(&self, other: &Self) -> bool {
        Shared::ptr_eq(&self.0, &other.0)
    }
}

impl<L: Clone> Clone for Tracker<L> {
    fn clone(&self) -> Self {
        let copy = |it: &Stepping<L>| Stepping {
            course: it.course.clone(),
            ending: Ending::default(),
            stays: it.stays,
        };
        let live = || self.steps.iter().filter(|it| !it.ending.is_over());
        let steps = Vec::from_iter(live().map(copy));
        let own =
            live().position(|it| self.begun.as_ref().is_some_and(|begun| begun.is(&it.ending)));
        Self {
            watches: self.watches.clone(),
            beneath: Beneath::new(),
            begun: own.and_then(|own| steps.get(own)).map(|it| it.ending.clone()),
            steps,
            departing: Vec::new(),
            deferred: self.deferred.clone(),
            ..*self
        }
    }
}

impl<L> Default for Tracker<L> {
    fn default() -> Self {
        Self::new()
    }
}

/// What every runtime calls.
impl<L> Tracker<L> {
    /// No step and no watches, on a mounted thread.
    pub const fn new() -> Self {
        Self {
            watermark: 0,
            interpreter_only: Tools::NONE,
            watches: WatchList::new(),
            beneath: Beneath::new(),
            exiting: Exiting::new(),
            steps: Vec::new(),
            departing: Vec::new(),
            begun: None,
            is_mounted: true,
            deferred: None,
        }
    }

    /// Reports that the top frame is about to run `location`. If this returns true, a step has
    /// ended there, and the thread is as after [`cancel`](Self::cancel).
    #[inline]
    #[must_use = "the step is over once this has returned true"]
    pub fn should_stop(&mut self, frame: Frame, location: &L) -> bool
    where
        L: PartialEq,
    {
        !self.steps.is_empty() && self.ends_a_step(frame, location)
    }

    /// Reports that a loop in the top frame is going round, so a step can end at the next location
    /// even if it is the one where the step began. One compare, unless a step is under way.
    ///
    /// A runtime that reports each statement just once may call this before every
    /// [`should_stop`](Self::should_stop) instead.
    #[inline]
    pub fn next_turn(&mut self, frame: Frame) {
        self.steps.iter_mut().for_each(|it| it.course.move_on(frame.depth()));
    }

    /// Whether the top frame's [`exit`](crate::exit()) must be reported: one compare, and one test
    /// more if the frame [names its function](Frame::in_function).
    #[inline]
    pub const fn is_watched(&self, frame: Frame) -> bool {
        frame.depth() < self.watermark || !frame.watchers().is_empty()
    }

    /// Abandons any step that is on this thread, and the one that began here even if it has left
    /// with a [suspended](crate::suspend) frame. Call it when anything else stops the thread.
    pub fn cancel(&mut self) {
        let steps = self.steps.drain(..).chain(self.departing.drain(..));
        for ending in steps.map(|it| it.ending).chain(self.begun.take()) {
            ending.end();
        }
        self.settle();
    }
}

/// For a runtime with a compiler or with fibers.
impl<L> Tracker<L> {
    /// Whether a frame may run as described. Ask before a hot loop moves to compiled code (OSR), and
    /// before the interpreter calls compiled code. Compiled code never has to ask.
    #[inline]
    pub fn may_run(&self, frame: Frame) -> bool {
        (self.is_idle() && frame.watchers().is_empty()) || self.obstacle(frame).is_none()
    }

    /// Whether every call must go to the interpreter, as during a step in. [`may_run`](Self::may_run)
    /// covers this; it is for a runtime that wants to ask once for many calls.
    #[inline]
    pub fn is_interpreter_only(&self) -> bool {
        !self.interpreter_only.is_empty() || self.courses().any(|course| course.step == Step::In)
    }

    /// Whether there is nothing here to heed. A runtime that keeps the tracker behind a lock can
    /// copy this to a flag, and take the lock only if that is false or a function is watched.
    #[inline]
    pub const fn is_idle(&self) -> bool {
        self.watermark == 0 && self.interpreter_only.is_empty()
    }

    /// Reports that the fiber has left its carrier. Nothing is deoptimized until it
    /// [mounts](crate::mount).
    #[inline]
    pub fn unmount(&mut self) {
        self.is_mounted = false;
    }
}

/// For tools.
impl<L> Tracker<L> {
    /// Removes one [watch](crate::watch), with no event.
    ///
    /// # Errors
    ///
    /// [`Error::StaleToken`] if the watch is not here. It may be in a [`Suspended`](crate::Suspended).
    pub fn unwatch(&mut self, token: Token) -> Result<(), Error> {
        self.watches.remove(token)?;
        self.settle();
        Ok(())
    }

    /// Removes all of `tool`'s watches on this stack, with no events.
    pub fn clear(&mut self, tool: Tool) {
        self.watches.clear(tool);
        self.settle();
    }

    /// Says whether `tool` needs the thread to be [interpreter-only](Self::is_interpreter_only).
    ///
    /// The mode governs calls, OSR and resumed frames from now on. If the tool also needs the
    /// compiled frames that are already on the stack, the runtime deoptimizes them.
    pub fn set_interpreter_only(&mut self, tool: Tool, needed: bool) {
        self.interpreter_only.set(tool, needed);
    }
}

impl<L> Tracker<L> {
    /// The physical frame to deoptimize before `frame` reports all that is wanted of it, if any.
    pub(crate) fn obstacle(&self, frame: Frame) -> Option<usize> {
        let depth = frame.depth();
        let of_steps = self.courses().filter(|course| match course.step {
            Step::In => course.depth().is_none_or(|anchor| anchor <= depth),
            Step::Over | Step::Out => course.depth() == Some(depth),
        });
        of_steps
            .map(Course::want)
            .chain(self.watches.want(depth))
            .chain((!frame.watchers().is_empty()).then_some(Want::Exit))
            .chain((!self.interpreter_only.is_empty()).then_some(Want::Locations))
            .find_map(|want| frame.obstacle_to(want))
    }

    /// The deepest frame that a watch or a step is on.
    pub(crate) fn deepest(&self) -> Option<usize> {
        self.steps.iter().filter_map(|it| it.course.depth()).chain(self.watches.deepest()).max()
    }

    /// Drops the steps that are over, and brings the watermark up to date.
    pub(crate) fn settle(&mut self) {
        self.steps.retain(|it| !it.ending.is_over());
        self.beneath.keep_beneath(self.watches.deepest());
        // A step with no anchor ends with the last frame, whichever that is.
        let is_adrift = self.steps.iter().any(|it| it.course.anchor.is_none());
        let deepest = self.deepest().max(self.exiting.deepest());
        let watermark = deepest.map_or(0, |depth| depth.saturating_add(1));
        self.watermark = if is_adrift { usize::MAX } else { watermark };
    }

    #[inline]
    fn courses(&self) -> impl Iterator<Item = &Course<L>> {
        self.steps.iter().filter(|it| !it.ending.is_over()).map(|it| &it.course)
    }

    fn ends_a_step(&mut self, frame: Frame, location: &L) -> bool
    where
        L: PartialEq,
    {
        let arrived = |it: &&Stepping<L>| it.course.ends_at(frame, location, &self.exiting);
        let stop = self.steps.iter().filter(arrived).any(|it| it.ending.end());
        if stop {
            self.cancel();
        } else if self.steps.iter().any(|it| it.ending.is_over()) {
            self.settle();
        }
        stop
    }
}
