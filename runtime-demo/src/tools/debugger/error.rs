//! Why the debugger did not do what it was asked. The program can go on after any of these.

use std::time::Duration;

use super::Thread;
use crate::frontend::Diagnostic;

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("the program is not stopped")]
    NotStopped,
    #[error("the program has exited")]
    Exited,
    #[error("there is no thread {0}")]
    NoSuchThread(u32),
    #[error("there is no such frame")]
    NoSuchFrame,
    #[error("thread {0} is not in the program's own code")]
    NoFrames(u32),
    #[error("there is no breakpoint {0}")]
    NoSuchBreakpoint(u32),
    #[error("there is no variable `{0}` here")]
    NoSuchVariable(String),
    #[error("{0} is not one of the program's files")]
    NoSuchFile(String),
    #[error("{0} names more than one of the program's files")]
    AmbiguousFile(String),
    #[error("line {0} has no code")]
    NoCode(u32),
    #[error("there is no exception class `{0}`")]
    NoSuchException(String),
    #[error("`{0}` is not a hit count, such as 5, >= 5 or % 5")]
    HitTest(String),
    #[error("the message has a `{{` with no `}}`; write `{{{{` for a brace")]
    OpenBrace,
    #[error("a hover makes no call and changes nothing; evaluate this in the console")]
    SideEffects,
    #[error("cannot run the thread alone: {0}")]
    NotAlone(Refusal),
    #[error("`{0}` cannot be changed")]
    ReadOnly(String),
    #[error("the outermost frame has no caller to return to")]
    Outermost,
    #[error("the method returns {0}, so it needs a value")]
    NeedsValue(String),
    #[error("the method returns no value")]
    NeedsNoValue,
    #[error("{}", .0.message())]
    Expression(#[from] Diagnostic),
    #[error("cannot link the expression: {0}")]
    Link(#[from] std::io::Error),
    #[error("cannot run a call: {0}; expressions without calls still work")]
    Refused(Refusal),
    #[error("cannot remove frames: {0}")]
    Immovable(Refusal),
    #[error("the evaluation threw {0}")]
    Threw(String),
    #[error("the evaluation timed out after {0:?}, and was abandoned")]
    TimedOut(Duration),
}

/// Why a thread cannot run code for the debugger just now.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Refusal {
    /// With the name of the holder.
    #[error("the backpatch lock is held by the suspended thread \"{0}\"")]
    LockHeld(String),
    #[error("it needs the monitor {monitor}, held by the suspended {holder}")]
    MonitorHeld { monitor: String, holder: Thread },
    #[error("the thread has yet to begin")]
    Starting,
    #[error("a frame of the thread is on its way out; take a step first")]
    Exiting,
    #[error("the thread is blocked")]
    Blocked,
    #[error("the virtual thread is unmounted")]
    Unmounted,
    #[error("the thread is inside the runtime")]
    InRuntime,
    #[error("another thread is initializing class {0}")]
    Initializing(String),
}
