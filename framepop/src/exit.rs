//! Telling the watchers of frames that exit.
//!
//! A callback can change anything, so nothing is gathered beforehand: each event is taken from the
//! tracker just before it is posted. That is also why no exit allocates.

use core::iter;

use crate::exiting::Mark;
use crate::runtime::add_step;
use crate::tool::Tools;
use crate::tracker::Stepping;
use crate::{Exit, Frame, Reason, Runtime, Step, Suspended, Watcher};

/// Reports that the frame at `depth` and all deeper ones are about to go. Does not allocate.
///
/// Their watchers hear through [`Runtime::on_exit`], innermost frame first, and a step in one of
/// them passes to a caller. Remove the frames afterwards. If they have gone already, only those
/// that are still [listed](Runtime::frames) reach their function's watchers, and no callback may
/// run guest code.
///
/// | What happened | `depth` | `reason` |
/// | --- | --- | --- |
/// | The top frame returns, or makes a tail call | Its own. Skip the call unless it [`is_watched`](crate::Tracker::is_watched). | `Returned`, `TailCall` |
/// | A task ends, and another awaits it | See [`exit_to`] | |
/// | An exception finds its handler | The handler's, plus one | `Unwound` |
/// | An exception is not caught | 0 | `Unwound` |
/// | A debugger removes frames | The outermost's | `ForcedReturn`, `Popped` |
/// | The thread ends, or the fiber is dropped | 0 | `FiberDropped` |
///
/// The deeper frames count as [`Reason::Unwound`], unless they are dropped or popped. A step over
/// or out of a dropped frame ends without a stop.
#[cold]
pub fn exit<R: Runtime + ?Sized>(runtime: &mut R, depth: usize, reason: Reason) {
    report(runtime, depth, reason, false);
}

/// Reports the [`exit`] of a task that another awaits. A step that leaves the task passes to the
/// `awaiter`, in place of whoever ran the task, and so ends there once that is resumed.
///
/// `depth` is that of the task's outermost frame. If that is hidden, describe it as a
/// [`coroutine_root`](Frame::coroutine_root). A step in also goes on here, as at a yield. This
/// allocates only if a step leaves the task.
///
/// ```
/// # use framepop::{Frame, Reason, Runtime, Step, Tracker};
/// # struct Thread { height: usize, tracker: Tracker<u32> }
/// # impl Runtime for Thread {
/// #     type Location = u32;
/// #     fn tracker(&mut self) -> &mut Tracker<u32> { &mut self.tracker }
/// #     fn frames(&self) -> impl Iterator<Item = Frame> { (0..self.height).rev().map(Frame::interpreted) }
/// # }
/// // The event loop is at depth 0, and runs each task at depth 1. One waits for another.
/// let mut thread = Thread { height: 2, tracker: Tracker::new() };
/// let mut awaiter = framepop::suspend(&mut thread, 1);
///
/// // The user steps out of the other.
/// framepop::step(&mut thread, Step::Out, 1, 7)?;
/// framepop::exit_to(&mut thread, 1, Reason::Returned, &mut awaiter);
/// assert!(!thread.tracker.should_stop(Frame::interpreted(0), &50));
///
/// framepop::resume(&mut thread, 1, awaiter);
/// assert!(thread.tracker.should_stop(Frame::interpreted(1), &21));
/// # Ok::<(), framepop::Error>(())
/// ```
#[cold]
pub fn exit_to<R: Runtime + ?Sized>(
    runtime: &mut R,
    depth: usize,
    reason: Reason,
    awaiter: &mut Suspended<R::Location>,
) {
    // These are of an exit whose callback has run this task.
    let outer = runtime.tracker().departing.len();
    report(runtime, depth, reason, true);
    let departing = &mut runtime.tracker().departing;
    departing.drain(outer.min(departing.len())..).for_each(|it| awaiter.inherit(it));
}

fn report<R: Runtime + ?Sized>(runtime: &mut R, depth: usize, reason: Reason, is_awaited: bool) {
    let top = runtime.frames().next().map_or(0, Frame::depth);
    // Only a callback that panicked can have left a mark up here.
    runtime.tracker().exiting.truncate(depth);
    runtime.tracker().settle();

    let mut told = usize::MAX;
    while let Some((next, tools)) = next_watched(runtime, depth, told) {
        told = told.min(next);
        let own_reason = if next == depth { reason } else { reason.for_callees() };
        let mark = Mark { depth: told, top: top.max(next), reason: own_reason };
        let post = |runtime: &mut R, watcher| {
            runtime.tracker().settle();
            runtime.on_exit(Exit { depth: next, reason: own_reason, watcher });
        };

        let displaced = runtime.tracker().exiting.push(mark);
        while let Some(watch) = runtime.tracker().watches.take_at(next) {
            post(runtime, Watcher::Frame(watch.tool, watch.token));
        }
        tools.iter().for_each(|tool| post(runtime, Watcher::Function(tool)));
        while let Some(stepping) = take_step(runtime, Some(next)) {
            let (step, anchor) = (stepping.course.step, stepping.course.anchor);
            pass_on(runtime, stepping, depth, reason, is_awaited);
            if anchor.is_some_and(Frame::is_visible) {
                post(runtime, Watcher::Step(step));
            }
        }
        runtime.tracker().exiting.pop(mark, displaced);
    }

    // Each of these goes to the back of the list, if it goes on at all.
    for _ in 0..runtime.tracker().steps.len() {
        let Some(adrift) = take_step(runtime, None) else { break };
        pass_on(runtime, adrift, depth, reason, is_awaited);
    }
    runtime.tracker().settle();
}

/// The deepest frame from `depth` up that has a watcher left, and the tools that watch its
/// function. Those of the frames from `told` up have heard already.
fn next_watched<R: Runtime + ?Sized>(
    runtime: &mut R,
    depth: usize,
    told: usize,
) -> Option<(usize, Tools)> {
    let watched = runtime.tracker().deepest().filter(|&deepest| deepest >= depth);
    let of_function = runtime
        .frames_below(told)
        .take_while(|frame| frame.depth() >= watched.unwrap_or(depth))
        .find(|frame| !frame.watchers().is_empty());
    let of_function = of_function.map(|frame| (frame.depth(), frame.watchers()));
    of_function.or(watched.map(|depth| (depth, Tools::NONE)))
}

fn take_step<R: Runtime + ?Sized>(
    runtime: &mut R,
    anchor: Option<usize>,
) -> Option<Stepping<R::Location>> {
    let tracker = runtime.tracker();
    tracker.settle();
    let index = tracker.steps.iter().position(|it| it.course.depth() == anchor)?;
    Some(tracker.steps.remove(index))
}

/// Gives a step to a caller of the frame at `depth`, if any will have it, or keeps it for the
/// frame's awaiter.
fn pass_on<R: Runtime + ?Sized>(
    runtime: &mut R,
    mut stepping: Stepping<R::Location>,
    depth: usize,
    reason: Reason,
    is_awaited: bool,
) {
    if reason == Reason::FiberDropped && stepping.course.step != Step::In {
        return;
    }
    let exiting = runtime.tracker().exiting;
    if is_awaited && !stepping.stays {
        let course = stepping.course.in_caller(iter::empty(), &exiting);
        let ending = stepping.ending.clone();
        runtime.tracker().departing.push(Stepping { course, ending, stays: false });
        if stepping.course.step != Step::In {
            return;
        }
        stepping.stays = true;
    }
    let course = stepping.course.after_exit(reason, runtime.frames_below(depth), &exiting);
    if let Some(course) = course {
        add_step(runtime, Stepping { course, ..stepping });
    }
}
