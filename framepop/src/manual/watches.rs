//! One thread's watches, and its tools' switches.
//!
//! A pending deoptimization is a field of the watch that needs it. It therefore goes with the last
//! such watch, and no tool can cancel another's.

use alloc::vec::Vec;
use core::cmp::Reverse;
use core::mem::offset_of;

use super::switches::Switches;
use super::{Action, Event};
use crate::exiting::Exiting;
use crate::list::WatchList;
use crate::{Error, Frame, Reason, Token, Tool, Want};

/// The frame-exit watches of one thread or fiber.
///
/// This is plain data, and nothing here blocks. Keep it with the stack that it describes, so that
/// it follows a fiber from carrier to carrier. Another thread may use it while its owner is stopped.
/// A runtime that steps keeps a [`Stepper`](crate::Stepper) instead, which contains one.
///
/// ```
/// use framepop::{Action, Frame, Reason, Tool, Want, Watches};
///
/// const PROFILER: Tool = Tool::new(0).unwrap();
/// let mut watches = Watches::new();
///
/// // The frame at depth 24 was inlined into the one at 16.
/// let watch = watches.watch(PROFILER, Frame::inlined(24, 16), Want::Exit)?;
/// assert_eq!(watch.action, Action::DeoptimizeNow(16));
///
/// // Its callees are left alone.
/// assert!(watches.may_osr(40) && !watches.is_watched(40));
///
/// assert!(!watches.may_osr(24) && watches.is_watched(24));
/// let events = watches.exit(24, Reason::Returned);
/// assert_eq!(events[0].token, watch.token);
/// # Ok::<(), framepop::Error>(())
/// ```
#[derive(Clone, Debug)]
#[repr(C)]
pub struct Watches {
    /// One more than the greatest depth in `list` and `exiting`; zero if both are empty.
    watermark: usize,
    switches: Switches,
    mounted: bool,
    list: WatchList,
    exiting: Exiting,
}

/// A watch that has just been set.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
#[must_use = "the watch may never fire unless its `action` is carried out"]
pub struct Watch {
    /// Names the watch, in its [`Event`] and to [`Watches::unwatch`].
    pub token: Token,
    /// What the runtime must do to the frame.
    pub action: Action,
}

impl Default for Watches {
    fn default() -> Self {
        Self::new()
    }
}

/// Questions that running code asks. None of them allocates.
impl Watches {
    /// Where in a `Watches` compiled code finds the [`watermark`](Self::watermark), in bytes.
    ///
    /// It is a plain `usize`. Any `&mut self` method may change it, so load it afresh after each
    /// call or safepoint.
    pub const WATERMARK_OFFSET: usize = offset_of!(Self, watermark);

    /// No watches, on a mounted thread, with every tool enabled.
    pub const fn new() -> Self {
        Self {
            watermark: 0,
            switches: Switches::new(),
            mounted: true,
            list: WatchList::new(),
            exiting: Exiting::new(),
        }
    }

    /// Whether the exit of the frame at `depth` must be reported: one compare.
    ///
    /// It is true if that frame or a deeper one is watched or [exiting](Self::begin_exit), so for
    /// the top frame it is exact.
    #[inline]
    pub const fn is_watched(&self, depth: usize) -> bool {
        depth < self.watermark
    }

    /// The least depth whose exit need not be reported, compared unsigned. Zero when no exit need be.
    #[inline]
    pub const fn watermark(&self) -> usize {
        self.watermark
    }

    /// Whether the frame at `depth` may move into compiled code that reports nothing.
    ///
    /// False for a watched frame, but not for its callers or callees; and false for every frame in
    /// [interpreter-only mode](Self::is_interpreter_only).
    #[inline]
    pub fn may_osr(&self, depth: usize) -> bool {
        !self.is_interpreter_only() && (!self.is_watched(depth) || self.list.at(depth).is_empty())
    }

    /// [`may_osr`](Self::may_osr), for compiled code that still reports this frame's exit. A watch
    /// that wants only [`Want::Exit`] does not stand in its way.
    #[inline]
    pub fn may_osr_reporting_exit(&self, depth: usize) -> bool {
        !self.is_interpreter_only()
            && (!self.is_watched(depth) || self.list.want(depth) != Some(Want::Locations))
    }

    /// Whether every call on this thread must go to the interpreter. A step in turns this on, and
    /// so does [`enter_interpreter_only`](Self::enter_interpreter_only). A watch never does.
    #[inline]
    pub fn is_interpreter_only(&self) -> bool {
        self.switches.is_interpreter_only()
    }
}

/// Requests from tools.
impl Watches {
    /// Asks for one [`Event`] when this activation exits. May allocate.
    ///
    /// `frame` is a [`Frame`], or the `Option` that the runtime's search of its stack gave.
    ///
    /// # Errors
    ///
    /// [`Error::NoSuchFrame`] for `None`, [`Error::OpaqueFrame`] for an opaque or exiting frame, and
    /// [`Error::Duplicate`] if `tool` watches the frame already.
    pub fn watch(
        &mut self,
        tool: Tool,
        frame: impl Into<Option<Frame>>,
        want: Want,
    ) -> Result<Watch, Error> {
        let frame = self.list.admit(tool, frame.into(), &self.exiting)?;
        Ok(self.insert(tool, frame, want))
    }

    /// Removes one watch, with no event.
    ///
    /// # Errors
    ///
    /// [`Error::StaleToken`] if the watch is not here.
    pub fn unwatch(&mut self, token: Token) -> Result<(), Error> {
        self.list.remove(token)?;
        self.update_watermark();
        Ok(())
    }

    /// Removes all of `tool`'s watches, with no events. Its switches stay as they are.
    pub fn clear(&mut self, tool: Tool) {
        self.list.clear(tool);
        self.update_watermark();
    }

    /// Turns `tool`'s events on or off. While they are off, its watches still hold their frames,
    /// and are still used up when those exit.
    pub fn set_enabled(&mut self, tool: Tool, enabled: bool) {
        self.switches.set_enabled(tool, enabled);
    }

    /// Whether `tool` gets events. At first every tool does.
    pub fn is_enabled(&self, tool: Tool) -> bool {
        self.switches.is_enabled(tool)
    }

    /// Keeps the thread in [interpreter-only mode](Self::is_interpreter_only) until `tool` has left
    /// it as often as it entered.
    ///
    /// The mode governs calls and OSR from now on. If the tool also needs the compiled frames that
    /// are already on the stack, the runtime deoptimizes them.
    ///
    /// # Panics
    ///
    /// If the tool's count would pass `u32::MAX`.
    pub fn enter_interpreter_only(&mut self, tool: Tool) {
        self.switches.enter_interpreter_only(tool);
    }

    /// Undoes one of `tool`'s calls to [`enter_interpreter_only`](Self::enter_interpreter_only).
    ///
    /// # Errors
    ///
    /// [`Error::NotInterpreterOnly`] if there is none to undo.
    pub fn leave_interpreter_only(&mut self, tool: Tool) -> Result<(), Error> {
        self.switches.leave_interpreter_only(tool)
    }
}

/// Reports from the runtime. Events come innermost frame first, and oldest watch first within a
/// frame. A returned `Vec` allocates only if it has something in it.
impl Watches {
    /// Reports that the frame at `depth` and all deeper ones have gone, and returns the events.
    ///
    /// It may be skipped unless [`is_watched`](Self::is_watched). For a dropped fiber or an uncaught
    /// exception, pass depth 0. Deeper frames count as [`Reason::Unwound`], unless the fiber was
    /// dropped or the frame [popped](Reason::Popped).
    ///
    /// If tools get to run while the frame is still on the stack, use
    /// [`begin_exit`](Self::begin_exit) instead.
    #[cold]
    #[must_use = "each event is returned only once"]
    pub fn exit(&mut self, depth: usize, reason: Reason) -> Vec<Event> {
        let mut events: Vec<Event> = self
            .list
            .from(depth)
            .iter()
            .filter(|e| e.tool != Tool::STEPPER && self.is_enabled(e.tool))
            .map(|e| Event {
                tool: e.tool,
                token: e.token,
                depth: e.depth,
                reason: if e.depth == depth { reason } else { reason.for_callees() },
            })
            .collect();
        events.sort_by_key(|event| Reverse(event.depth));
        self.pop_frame(depth);
        events
    }

    /// Reports that an exception has removed every frame deeper than the one at `handler`, and
    /// returns the events.
    #[must_use = "each event is returned only once"]
    pub fn unwind_to(&mut self, handler: usize) -> Vec<Event> {
        self.exit(handler.saturating_add(1), Reason::Unwound)
    }

    /// [`exit`](Self::exit), for a top frame that stays on the stack while tools run.
    ///
    /// Until [`end_exit`](Self::end_exit) the frame is *exiting*, and a watch on it is refused. Its
    /// callers can be watched, and so can any guest code that the tools call. Call this before every
    /// exit callback, even for a frame that is not watched. Four exits can nest before this
    /// needs the heap; under [`exit`](crate::exit()), any number can.
    #[cold]
    #[must_use = "each event is returned only once"]
    pub fn begin_exit(&mut self, depth: usize, reason: Reason) -> Vec<Event> {
        let events = self.exit(depth, reason);
        self.exiting.push_owned(depth, reason);
        self.update_watermark();
        events
    }

    /// Reports that the frame given to [`begin_exit`](Self::begin_exit) has now gone. An exit or
    /// unwind that removes the frame does as well.
    ///
    /// Call it too if the exit is abandoned, as when the frame catches an exception from the
    /// callback. The frame can then be watched afresh.
    pub fn end_exit(&mut self, depth: usize) {
        self.pop_frame(depth);
    }

    /// Reports that a debugger has popped the frame at `depth` and all deeper ones. Their watches go
    /// with no event.
    pub fn pop_frame(&mut self, depth: usize) {
        self.list.truncate(depth);
        self.exiting.truncate(depth);
        self.update_watermark();
    }

    /// Reports that the fiber has left its carrier. Until it mounts, deoptimizations are kept pending.
    #[inline]
    pub fn unmount(&mut self) {
        self.mounted = false;
    }

    /// Reports that the fiber is about to run, on any carrier. Returns the depths of the physical
    /// frames to deoptimize first, each once, innermost first. Skip any that the runtime has
    /// deoptimized meanwhile for reasons of its own.
    #[must_use = "watches may never fire unless these frames are deoptimized"]
    pub fn mount(&mut self) -> Vec<usize> {
        self.mounted = true;
        let mut frames: Vec<_> = self.list.take_pending().collect();
        frames.sort_unstable_by_key(|&physical| Reverse(physical));
        frames.dedup();
        frames
    }

    /// Whether the next [`mount`](Self::mount) would name the physical frame at this depth.
    pub fn is_deoptimization_pending(&self, physical: usize) -> bool {
        self.list.from(physical).iter().any(|e| e.pending == Some(physical))
    }
}

impl Watches {
    #[inline]
    pub(crate) fn exiting(&self) -> &Exiting {
        &self.exiting
    }

    /// Adds a watch that is known to be allowed.
    pub(crate) fn insert(&mut self, tool: Tool, frame: Frame, want: Want) -> Watch {
        let (action, pending) = match frame.obstacle_to(want) {
            None => (Action::Nothing, None),
            Some(physical) if self.mounted => (Action::DeoptimizeNow(physical), None),
            Some(physical) => (Action::DeoptimizeOnMount(physical), Some(physical)),
        };
        let token = self.list.insert(tool, frame.depth(), want, pending);
        self.update_watermark();
        Watch { token, action }
    }

    fn update_watermark(&mut self) {
        let deepest = self.list.deepest().max(self.exiting.deepest());
        self.watermark = deepest.map_or(0, |depth| depth.saturating_add(1));
    }
}
