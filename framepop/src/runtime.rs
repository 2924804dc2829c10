//! What a runtime provides, and the requests that may have it deoptimize.
//!
//! Nothing records which frame is to be deoptimized. Whenever a frame gains a watcher, or comes
//! back to a stack, its code as it is then is compared with what is wanted of it then. So a
//! deoptimization that waits for a mount lapses with its last watcher, and none is asked for twice.

use alloc::vec::Vec;
use core::ops::RangeInclusive;

use crate::search::frames_below;
use crate::step::Course;
use crate::tracker::{Ending, Stepping};
use crate::{Error, Exit, Frame, Step, Token, Tool, Tracker, Want};

/// One thread or fiber of a runtime. Implement it on the thread itself, or on a short-lived view
/// that holds the locks.
///
/// | When | The runtime calls |
/// | --- | --- |
/// | The user steps | [`step`] |
/// | The interpreter reaches a location | [`Tracker::should_stop`] |
/// | A loop goes round | [`Tracker::next_turn`] |
/// | Frames are about to go, for any reason | [`exit`](crate::exit()) |
/// | A task ends, and another awaits it | [`exit_to`](crate::exit_to) |
/// | Anything but a step stops the thread | [`Tracker::cancel`] |
/// | A generator or coroutine yields, or is resumed | [`suspend`](crate::suspend), [`resume`](crate::resume) |
/// | A frame is about to enter compiled code | [`Tracker::may_run`] |
/// | A fiber leaves its carrier, or comes to one | [`Tracker::unmount`], [`mount`] |
pub trait Runtime {
    /// What tells one place in a frame from the next, such as a line number.
    type Location;

    /// The thread's tracker. It is never borrowed during a call of the other methods.
    fn tracker(&mut self) -> &mut Tracker<Self::Location>;

    /// The thread's frames, innermost first, and after a coroutine's those of whoever resumed it.
    /// They are read lazily, and no further than is needed.
    fn frames(&self) -> impl Iterator<Item = Frame>;

    /// Moves the physical frame at this depth, and all that is inlined into it, to the interpreter
    /// before it runs again. Marking it, so that this happens when its callee returns, is soon enough.
    ///
    /// Only a frame that was described as compiled or inlined is ever asked for, so a plain
    /// interpreter leaves this out.
    ///
    /// # Panics
    ///
    /// The default does, since a step or a watch would otherwise be missed.
    fn deoptimize(&mut self, physical: usize) {
        panic!(
            "`{}` describes the frame at depth {physical} as compiled: implement `Runtime::deoptimize` \
             for it, or use `Frame::interpreted`",
            core::any::type_name::<Self>(),
        );
    }

    /// Tells a watcher that its frame is exiting. The default does nothing.
    ///
    /// The frame is still on the stack, so its locals and its result can be read. This may block,
    /// begin or cancel a step, set watches, and run guest code whose own exits are watched. It must
    /// leave the stack as it found it, and so may not [`suspend`](crate::suspend) the frame.
    fn on_exit(&mut self, exit: Exit) {
        let _ = exit;
    }

    /// The [`frames`](Self::frames) whose depth is less than `depth`.
    ///
    /// The default searches with [`Iterator::nth`] if the frames know their number, as those of a
    /// slice or a range do, and otherwise walks past the others. Override it if your iterator
    /// cannot jump, and thousands of frames may be watched.
    fn frames_below(&self, depth: usize) -> impl Iterator<Item = Frame> {
        frames_below(|| self.frames(), depth)
    }
}

/// Begins a step in the frame at `depth`, which is at location `from`. Allocates.
///
/// It first [cancels](Tracker::cancel) any step under way. If the frame is hidden or opaque, step
/// over and step out both stop as soon as a visible caller runs. If it is
/// [exiting](Runtime::on_exit), the step applies to its caller: step out leaves the caller too, and
/// the others stop at the first location that it reports. A step in also enters the target of a
/// tail call.
///
/// # Errors
///
/// [`Error::NoSuchFrame`] if there is no frame at `depth`, or it is exiting and has no caller
/// (unless a step in has a tail call to enter). [`Error::OpaqueFrame`] if a step over or out finds
/// it and all its callers hidden or opaque.
pub fn step<R: Runtime + ?Sized>(
    runtime: &mut R,
    step: Step,
    depth: usize,
    from: R::Location,
) -> Result<(), Error> {
    frame_at(runtime, depth).ok_or(Error::NoSuchFrame)?;
    let exiting = runtime.tracker().exiting;
    let course = Course::begin(step, from, runtime.frames_below(depth + 1), &exiting)?;
    let (anchor, ending) = (course.anchor, Ending::default());
    let tracker = runtime.tracker();
    tracker.cancel();
    tracker.begun = Some(ending.clone());
    add_step(runtime, Stepping { course, ending, stays: false });
    if step == Step::In {
        enforce_all(runtime, anchor.map_or(0, |anchor| anchor.depth() + 1)..=usize::MAX);
    }
    Ok(())
}

/// Asks for one [`Exit`] when the activation at `depth` exits. May allocate.
///
/// # Errors
///
/// [`Error::NoSuchFrame`] if there is no frame at `depth`, [`Error::Duplicate`] if `tool` watches it
/// already, and [`Error::OpaqueFrame`] if it is opaque or exiting. Only the four innermost of nested
/// exits are refused: a watch on one further out is accepted, and fires as that exit ends.
pub fn watch<R: Runtime + ?Sized>(
    runtime: &mut R,
    tool: Tool,
    depth: usize,
    want: Want,
) -> Result<Token, Error> {
    let frame = frame_to_watch(runtime, depth);
    let tracker = runtime.tracker();
    let frame = tracker.watches.admit(tool, frame, &tracker.exiting)?;
    let token = tracker.watches.insert(tool, depth, want);
    tracker.beneath.credit = tracker.beneath.credit.saturating_add(1);
    tracker.settle();
    enforce(runtime, frame);
    Ok(token)
}

/// Reports that the fiber is about to run, on any carrier, and deoptimizes what its steps and
/// watches have come to need since it [unmounted](Tracker::unmount). Only then may it allocate.
#[inline]
pub fn mount<R: Runtime + ?Sized>(runtime: &mut R) {
    let tracker = runtime.tracker();
    tracker.is_mounted = true;
    if let Some(depths) = tracker.deferred.take() {
        enforce_all(runtime, depths);
    }
}

fn frame_at<R: Runtime + ?Sized>(runtime: &R, depth: usize) -> Option<Frame> {
    runtime.frames_below(depth.checked_add(1)?).next().filter(|frame| frame.depth() == depth)
}

fn frame_to_watch<R: Runtime + ?Sized>(runtime: &mut R, depth: usize) -> Option<Frame> {
    let tracker = runtime.tracker();
    match tracker.beneath.get(depth) {
        Some(frame) if frame.is_interpreted() => return Some(frame),
        // It may have been deoptimized since.
        Some(_) => return frame_at(runtime, depth),
        None => (),
    }
    if let Some(count) = tracker.beneath.worth_reading() {
        if Some(depth) < tracker.watches.deepest() {
            let frames = runtime.frames_below(depth).take(count).collect();
            runtime.tracker().beneath.replace(frames);
        }
    }
    frame_at(runtime, depth)
}

/// Puts a step on the thread. Its anchor was described just now.
pub(crate) fn add_step<R: Runtime + ?Sized>(runtime: &mut R, stepping: Stepping<R::Location>) {
    let (anchor, tracker) = (stepping.course.anchor, runtime.tracker());
    tracker.steps.push(stepping);
    tracker.settle();
    if let Some(anchor) = anchor {
        enforce(runtime, anchor);
    }
}

/// Sees to it that `frame` reports what is wanted of it. Returns the physical frame that this took.
fn enforce<R: Runtime + ?Sized>(runtime: &mut R, frame: Frame) -> Option<usize> {
    let tracker = runtime.tracker();
    let physical = tracker.obstacle(frame).filter(|_| !tracker.exiting.contains(frame))?;
    if tracker.is_mounted {
        runtime.deoptimize(physical);
    } else {
        let known = tracker.deferred.take().map(RangeInclusive::into_inner);
        let (low, high) = known.unwrap_or((usize::MAX, 0));
        tracker.deferred = Some(low.min(frame.depth())..=high.max(frame.depth()));
    }
    Some(physical)
}

/// The same for every frame at these depths.
#[cold]
pub(crate) fn enforce_all<R: Runtime + ?Sized>(runtime: &mut R, depths: RangeInclusive<usize>) {
    let compiled: Vec<Frame> = runtime
        .frames_below(depths.end().saturating_add(1))
        .take_while(|frame| depths.contains(&frame.depth()))
        .filter(|frame| frame.obstacle_to(Want::Locations).is_some())
        .collect();
    let mut done = None;
    for frame in compiled {
        // A deferred frame may lose its watcher, so its neighbours cannot rely on it.
        if frame.obstacle_to(Want::Locations) != done || !runtime.tracker().is_mounted {
            done = enforce(runtime, frame);
        }
    }
}
