//! Telling the watchers of frames that exit.
//!
//! A callback can change anything, so nothing is gathered beforehand: each event is taken from the
//! tracker just before it is posted. That is also why no exit allocates.

use crate::exiting::Mark;
use crate::runtime::add_step;
use crate::tool::Tools;
use crate::tracker::Stepping;
use crate::{Exit, Frame, Reason, Runtime, Step, Watcher};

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
/// | An exception finds its handler | The handler's, plus one | `Unwound` |
/// | An exception is not caught | 0 | `Unwound` |
/// | A debugger removes frames | The outermost's | `ForcedReturn`, `Popped` |
/// | The thread ends, or the fiber is dropped | 0 | `FiberDropped` |
///
/// The deeper frames count as [`Reason::Unwound`], unless they are dropped or popped. A step over
/// or out of a dropped frame ends without a stop.
#[cold]
pub fn exit<R: Runtime + ?Sized>(runtime: &mut R, depth: usize, reason: Reason) {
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
            pass_on(runtime, stepping, depth, reason);
            if anchor.is_some_and(Frame::is_visible) {
                post(runtime, Watcher::Step(step));
            }
        }
        runtime.tracker().exiting.pop(mark, displaced);
    }

    // Each of these goes to the back of the list, if it goes on at all.
    for _ in 0..runtime.tracker().steps.len() {
        let Some(adrift) = take_step(runtime, None) else { break };
        pass_on(runtime, adrift, depth, reason);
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

/// Gives a step to a caller of the frame at `depth`, if any will have it.
fn pass_on<R: Runtime + ?Sized>(
    runtime: &mut R,
    stepping: Stepping<R::Location>,
    depth: usize,
    reason: Reason,
) {
    if reason == Reason::FiberDropped && stepping.course.step != Step::In {
        return;
    }
    let exiting = runtime.tracker().exiting;
    let course = stepping.course.after_exit(reason, runtime.frames_below(depth), &exiting);
    if let Some(course) = course {
        add_step(runtime, Stepping { course, ..stepping });
    }
}
