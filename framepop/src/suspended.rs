//! Frames that leave the stack and come back.
//!
//! While a coroutine runs, its frames count as callees of whoever resumed it. So its end is an exit
//! like any other, and all that is special is the yield, where what was on those frames is lifted
//! off, to be put down again at other depths.

use alloc::boxed::Box;
use alloc::vec::Vec;
use core::mem;

use crate::list::WatchList;
use crate::runtime::{add_step, enforce_all};
use crate::tracker::Stepping;
use crate::{Error, Frame, Runtime, Step, Token, Tool};

/// The steps and watches of frames that are off the stack. Keep it in the generator or coroutine.
///
/// It is one word, and the default is that of a coroutine that has not run yet. Dropping it drops
/// the watches with no event. To have them fire, [`resume`] it and then [`exit`](crate::exit()).
#[derive(Debug)]
#[must_use = "the frames' steps and watches are lost unless this is given to `resume`"]
pub struct Suspended<L>(Option<Box<Lifted<L>>>);

#[derive(Debug)]
struct Lifted<L> {
    /// The depth that was given to [`suspend`].
    base: usize,
    watches: WatchList,
    /// One with no anchor came from a task that these frames await.
    steps: Vec<Stepping<L>>,
}

impl<L> Default for Suspended<L> {
    fn default() -> Self {
        Self(None)
    }
}

impl<L> Suspended<L> {
    /// Whether no step or watch is waiting for these frames.
    pub fn is_empty(&self) -> bool {
        self.0.as_ref().is_none_or(|lifted| {
            lifted.watches.deepest().is_none() && lifted.steps.iter().all(|it| it.ending.is_over())
        })
    }

    /// Removes one watch, with no event.
    ///
    /// # Errors
    ///
    /// [`Error::StaleToken`] if the watch is not here.
    pub fn unwatch(&mut self, token: Token) -> Result<(), Error> {
        self.0.as_mut().ok_or(Error::StaleToken)?.watches.remove(token)
    }

    /// Removes all of `tool`'s watches on these frames, with no events.
    pub fn clear(&mut self, tool: Tool) {
        if let Some(lifted) = &mut self.0 {
            lifted.watches.clear(tool);
        }
    }

    /// Takes a step with no anchor, which finds one among the frames when they are resumed.
    pub(crate) fn inherit(&mut self, stepping: Stepping<L>) {
        let empty = || Box::new(Lifted { base: 0, watches: WatchList::new(), steps: Vec::new() });
        self.0.get_or_insert_with(empty).steps.push(stepping);
    }
}

/// Reports that the frame at `depth` and all deeper ones are leaving the stack, to come back later:
/// a `yield`, or an `await` that has to wait. Their steps and watches go with them, and no watcher
/// hears of it. It allocates only if there are any, and is otherwise one compare.
///
/// A step in also goes on here, since it stops at the next location in any frame. It ends on
/// whichever thread reaches one first.
///
/// Compiled code must make this report wherever it would report an exit.
#[inline]
pub fn suspend<R: Runtime + ?Sized>(runtime: &mut R, depth: usize) -> Suspended<R::Location> {
    let is_watched = runtime.tracker().is_watched(Frame::opaque(depth));
    Suspended(if is_watched { lift(runtime, depth) } else { None })
}

/// Reports that suspended frames are back on a stack, any stack, and about to run. `depth` is the
/// new value of what was given to [`suspend`], and the frames lie as far apart as they did.
///
/// Those that came back in compiled code are deoptimized if need be. It allocates only if they
/// bring something with them, or the thread is [interpreter-only](crate::Tracker::is_interpreter_only).
///
/// # Panics
///
/// If a watched frame's depth would reach `usize::MAX`.
#[inline]
#[track_caller]
pub fn resume<R: Runtime + ?Sized>(
    runtime: &mut R,
    depth: usize,
    suspended: Suspended<R::Location>,
) {
    if let Some(lifted) = suspended.0 {
        put_down(runtime, depth, *lifted);
    } else if runtime.tracker().is_interpreter_only() {
        enforce_all(runtime, depth..=usize::MAX);
    }
}

#[cold]
fn lift<R: Runtime + ?Sized>(runtime: &mut R, base: usize) -> Option<Box<Lifted<R::Location>>> {
    let tracker = runtime.tracker();
    // Only a callback that panicked can have left a mark up here.
    tracker.exiting.truncate(base);
    tracker.settle();
    if tracker.deepest() < Some(base) {
        return None;
    }
    let (watches, exiting) = (tracker.watches.split_off(base), tracker.exiting);
    let (mut steps, others): (Vec<_>, _) =
        mem::take(&mut tracker.steps).into_iter().partition(|it| it.course.depth() >= Some(base));
    tracker.steps = others;
    tracker.settle();

    for leaving in steps.iter().filter(|it| it.course.step == Step::In) {
        let course = leaving.course.in_caller(runtime.frames_below(base), &exiting);
        add_step(runtime, Stepping { course, ending: leaving.ending.clone(), stays: true });
    }
    steps.retain(|it| !it.stays);
    Some(Box::new(Lifted { base, watches, steps }))
}

#[cold]
#[track_caller]
fn put_down<R: Runtime + ?Sized>(runtime: &mut R, base: usize, lifted: Lifted<R::Location>) {
    let moved = |depth: usize| base.saturating_add(depth - lifted.base);
    let anchors = lifted.steps.iter().filter_map(|it| it.course.depth());
    assert!(
        anchors.chain(lifted.watches.deepest()).all(|depth| moved(depth) < usize::MAX),
        "a frame was resumed too deep for its depth to be a `usize`: give `resume` the depth that \
         its outermost frame has now",
    );
    runtime.tracker().watches.append(lifted.watches, moved);
    let (exiting, mut lowest) = (runtime.tracker().exiting, base);
    for mut stepping in lifted.steps {
        let course = &mut stepping.course;
        if let Some(anchor) = course.anchor {
            course.anchor = Some(anchor.moved_to(moved(anchor.depth())));
        } else {
            *course = course.in_caller(runtime.frames(), &exiting);
            if course.anchor.is_none() && course.step != Step::In {
                continue;
            }
        }
        let tracker = runtime.tracker();
        // What a step in left here does not know which location it began at.
        tracker.steps.retain(|other| !other.ending.is(&stepping.ending));
        lowest = lowest.min(stepping.course.depth().unwrap_or(base));
        tracker.steps.push(stepping);
    }
    runtime.tracker().settle();
    enforce_all(runtime, lowest..=usize::MAX);
}
