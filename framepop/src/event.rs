//! What a watch delivers when its frame exits.

use crate::{Token, Tool};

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
}

/// A watched frame has exited. The runtime posts this to [`tool`](Self::tool).
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct Event {
    /// The tool that asked.
    pub tool: Tool,
    /// The watch that fired, stale from now on.
    pub token: Token,
    /// The depth of the frame.
    pub depth: usize,
    /// How the frame left.
    pub reason: Reason,
}
