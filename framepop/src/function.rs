//! Watches on every exit of a function.
//!
//! They keep nothing for an activation: a frame's description says who watches its function. So
//! they cost no memory at any depth of recursion, cover calls that began before the watch, and
//! follow a frame from thread to thread.

use crate::Tool;
use crate::shared::Bits;
use crate::tool::Tools;

/// The tools that hear of every exit of one function, on every thread.
///
/// It is one word. Keep it in the runtime's own record of the function, and pass it to
/// [`Frame::in_function`](crate::Frame::in_function) wherever you describe a frame. Each exit then
/// reaches [`Runtime::on_exit`](crate::Runtime::on_exit), as [`Watcher::Function`](crate::Watcher),
/// and none allocates or deoptimizes. Nothing here blocks.
///
/// ```
/// use framepop::{Frame, FunctionWatches, Tool, Tracker};
///
/// let (parse, tracker) = (FunctionWatches::new(), Tracker::<u32>::new());
/// let mut recompiled = 0;
/// parse.watch(Tool::new(0).unwrap(), || recompiled += 1);
/// parse.watch(Tool::new(1).unwrap(), || recompiled += 1);
/// assert_eq!(recompiled, 1);
///
/// // The function may run in any code that reports its exit.
/// let call = Frame::compiled(3).in_function(&parse);
/// assert!(tracker.is_watched(call));
/// assert!(!tracker.may_run(call) && tracker.may_run(call.reporting_exit(true)));
/// ```
#[derive(Debug, Default)]
pub struct FunctionWatches(Bits);

impl FunctionWatches {
    /// A function that nobody watches.
    pub const fn new() -> Self {
        Self(Bits::new())
    }

    /// Tells `tool` of each exit from now on. Asking twice is the same as asking once.
    ///
    /// If nobody was watching, this then calls `invalidate`, which does what a new breakpoint would:
    /// it discards the compiled code that runs this function without reporting its exit, inlined
    /// copies, running activations and compilations under way included. An interpreter passes `|| ()`.
    pub fn watch(&self, tool: Tool, invalidate: impl FnOnce()) {
        if self.0.insert(Tools::only(tool).0) == 0 {
            invalidate();
        }
    }

    /// Stops telling `tool`. A frame that is already exiting may still be reported to it.
    pub fn unwatch(&self, tool: Tool) {
        self.0.remove(Tools::only(tool).0);
    }

    /// Whether code that is compiled for this function now must report its exits.
    #[inline]
    pub fn is_watched(&self) -> bool {
        !self.tools().is_empty()
    }

    #[inline]
    pub(crate) fn tools(&self) -> Tools {
        Tools(self.0.get())
    }
}
