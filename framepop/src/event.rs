//! What a watch delivers when its frame exits.

use crate::{Step, Token, Tool};

/// How a frame left the stack.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Reason {
    /// It returned normally, whatever its callers were doing about an exception.
    Returned,
    /// An exception, or another non-local jump, passed through it.
    Unwound,
    /// A debugger made it return early.
    ForcedReturn,
    /// A tail call replaced it. The new frame is another activation, even at the same depth.
    TailCall,
    /// Its thread or fiber was dropped while it was on the stack.
    FiberDropped,
    /// A debugger removed it, with no result, as it does to restart a call.
    Popped,
}

impl Reason {
    /// How the deeper frames leave, when a frame that is not the top one leaves for this reason.
    pub(crate) fn for_callees(self) -> Self {
        match self {
            Self::FiberDropped | Self::Popped => self,
            Self::Returned | Self::Unwound | Self::ForcedReturn | Self::TailCall => Self::Unwound,
        }
    }
}

/// A watched frame is exiting. [`Runtime::on_exit`](crate::Runtime::on_exit) gets one of these for
/// each of its watchers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct Exit {
    /// The depth of the frame, which is still on the stack.
    pub depth: usize,
    /// How it is leaving.
    pub reason: Reason,
    /// Who wanted to know.
    pub watcher: Watcher,
}

/// Who hears of an [`Exit`]. For one frame, they hear in this order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Watcher {
    /// A tool that [watched](crate::watch) this activation, oldest watch first. The token is stale
    /// from now on.
    Frame(Tool, Token),
    /// A tool that [watches](crate::FunctionWatches) the frame's function, lowest number first.
    Function(Tool),
    /// A step of this kind was in the frame, which is not hidden. This is where `finish` gets the
    /// value that it shows. The step has already passed to a caller, where a step out is a step
    /// over; to stop at the exit instead, [`cancel`](crate::Tracker::cancel) it.
    Step(Step),
}
