//! How the runtime describes a frame, and what a watch needs of it.

use crate::FunctionWatches;
use crate::tool::Tools;

/// The runtime's description of one activation, as it is now.
///
/// A frame is named by its *depth*: any number below `usize::MAX` that is greater in a callee than
/// in its caller and stays the same while the frame is on the stack. A frame count will do, and so
/// will an offset into a value stack, since depths need not be consecutive. Inlined frames have
/// depths of their own.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Frame {
    depth: usize,
    code: Code,
    hidden: bool,
    is_coroutine_root: bool,
    /// The tools that watch its function.
    watchers: Tools,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum Code {
    Interpreted,
    Compiled { physical: usize, reports_exit: bool },
    Opaque,
}

impl Frame {
    const fn new(depth: usize, code: Code) -> Self {
        Self { depth, code, hidden: false, is_coroutine_root: false, watchers: Tools::NONE }
    }

    /// A frame in the interpreter, which reports its locations and its exit.
    #[inline]
    pub const fn interpreted(depth: usize) -> Self {
        Self::new(depth, Code::Interpreted)
    }

    /// A frame in compiled code, which reports nothing until it is deoptimized.
    #[inline]
    pub const fn compiled(depth: usize) -> Self {
        Self::inlined(depth, depth)
    }

    /// A frame that was compiled into the physical frame of its caller at depth `physical`.
    /// Deoptimizing either one deoptimizes every frame in there.
    ///
    /// # Panics
    ///
    /// If `physical` is greater than `depth`.
    #[track_caller]
    #[inline]
    pub const fn inlined(depth: usize, physical: usize) -> Self {
        assert!(
            physical <= depth,
            "a frame is inlined into a caller, whose depth is less: write `Frame::inlined(depth, callers_depth)`"
        );
        Self::new(depth, Code::Compiled { physical, reports_exit: false })
    }

    /// A frame that can never report its exit, such as a native function's. It cannot be watched,
    /// and steps pass through it.
    #[inline]
    pub const fn opaque(depth: usize) -> Self {
        Self::new(depth, Code::Opaque)
    }

    /// Says whether this frame's compiled code reports its exit, as OSR code may. If so,
    /// [`Want::Exit`] leaves it compiled. Other kinds of frame are unaffected.
    #[inline]
    #[must_use]
    pub const fn reporting_exit(mut self, reports: bool) -> Self {
        if let Code::Compiled { reports_exit, .. } = &mut self.code {
            *reports_exit = reports;
        }
        self
    }

    /// Says whether to hide this frame from steps, as one does library code. A step never stops in
    /// a hidden frame. Tools can still watch it.
    #[inline]
    #[must_use]
    pub const fn hidden(mut self, hidden: bool) -> Self {
        self.hidden = hidden;
        self
    }

    /// Says whether this is the outermost frame of a coroutine. A step that reaches it waits for
    /// its exit even if it is hidden, and so stays with the coroutine through any further yields.
    ///
    /// It matters only for a hidden frame. If the outermost frame can be opaque, or make a tail
    /// call, list one more beneath it that is interpreted and hidden, and exits with the coroutine.
    #[inline]
    #[must_use]
    pub const fn coroutine_root(mut self, is_root: bool) -> Self {
        self.is_coroutine_root = is_root;
        self
    }

    /// Says which function the frame runs, so that the tools that watch it now hear of its exit.
    #[inline]
    #[must_use]
    pub fn in_function(mut self, watches: &FunctionWatches) -> Self {
        self.watchers = watches.tools();
        self
    }

    /// The frame's depth.
    #[inline]
    pub const fn depth(self) -> usize {
        self.depth
    }

    #[inline]
    pub(crate) const fn watchers(self) -> Tools {
        self.watchers
    }

    /// The same activation at another depth, where nothing is known of its code.
    pub(crate) fn moved_to(self, depth: usize) -> Self {
        Self::interpreted(depth).hidden(self.hidden)
    }

    /// Whether the watermark can rise above this frame.
    pub(crate) fn is_in_range(&self) -> bool {
        self.depth != usize::MAX
    }

    pub(crate) fn is_interpreted(&self) -> bool {
        self.code == Code::Interpreted
    }

    pub(crate) fn is_opaque(self) -> bool {
        self.code == Code::Opaque
    }

    /// Whether a step may stop here.
    #[inline]
    pub(crate) fn is_visible(self) -> bool {
        !self.hidden && !self.is_opaque()
    }

    /// Whether a step over or out must not pass this frame before it has exited.
    pub(crate) fn holds_steps(self) -> bool {
        self.is_visible() || self.is_coroutine_root
    }

    /// The physical frame to deoptimize before this frame reports what is wanted, if any.
    #[inline]
    pub(crate) fn obstacle_to(self, want: Want) -> Option<usize> {
        match (self.code, want) {
            (Code::Compiled { reports_exit: true, .. }, Want::Exit) => None,
            (Code::Compiled { physical, .. }, _) => Some(physical),
            (Code::Interpreted | Code::Opaque, _) => None,
        }
    }
}

/// What a watch needs its frame to report.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Want {
    /// Only the exit, as for step out. The frame may run in any code that reports it.
    Exit,
    /// Every location too, as for step over. The frame is held in the interpreter.
    Locations,
}
