//! Watches and steps with no [`Runtime`](crate::Runtime): each call takes the stack as an argument,
//! and returns the [`Action`] to carry out and the [`Event`]s to post.
//!
//! Prefer the crate's top level, where neither can be dropped. These types know nothing of
//! [suspended](crate::suspend) frames or [watched functions](crate::FunctionWatches). They suit a
//! runtime that cannot be called back, and they are also exported from the top level.
//! `examples/step_over.rs` is a complete interpreter on them.
//!
//! ```
//! use framepop::{Action, Frame, Reason, Step, Stepper};
//!
//! let mut stepper = Stepper::new();
//! let caller = Frame::inlined(24, 16); // at depth 24, compiled into the frame at 16
//!
//! // Step out of compiled code, in a fiber that is not running.
//! stepper.watches_mut().unmount();
//! let action = stepper.begin(Step::Out, 7, [Frame::compiled(40), caller]);
//! assert_eq!(action, Ok(Action::DeoptimizeOnMount(40)));
//! assert_eq!(stepper.watches_mut().mount(), [40]);
//!
//! // Its callees run compiled. So can its own hot loop, in code that still reports the exit.
//! let watches = stepper.watches();
//! assert!(!watches.is_interpreter_only() && watches.may_osr(56));
//! assert!(!watches.may_osr(40) && watches.may_osr_reporting_exit(40));
//!
//! // Only when it returns is the caller deoptimized.
//! let outcome = stepper.exit(40, Reason::Returned, [caller]);
//! assert_eq!(outcome.action, Action::DeoptimizeNow(16));
//! assert!(stepper.should_stop(Frame::interpreted(24), &3));
//! ```
//!
//! Each tool has its own watches, enable switch and count of interpreter-only mode. The crate's
//! guarantees hold here if the runtime describes frames truly, carries out each `Action` and
//! reports every exit for which `is_watched` is true.
//!
//! # From JVMTI
//!
//! A JVMTI environment is a [`Tool`]. JVMTI counts depth from the top frame, so find the frame
//! first. Its events start disabled, while a tool here starts enabled. If the watches are in a
//! [`Stepper`], report exits and pops to that.
//!
//! | JVMTI | Here |
//! | --- | --- |
//! | `NotifyFramePop` | `watch(tool, frame, Want::Exit)` |
//! | `ClearAllFramePops` (JDK 25) | `clear(tool)` |
//! | `PopFrame` | `pop_frame(depth)`: the frame's watches go with no event |
//! | `ForceEarlyReturn` | `begin_exit(depth, Reason::ForcedReturn)` once the thread resumes: they fire |
//! | `SetEventNotificationMode` for `FramePop` | `set_enabled(tool, enabled)`, on each thread that it covers |
//! | The `FramePop` event | An `Event` from `begin_exit`, posted before `end_exit` |
//! | `was_popped_by_exception` | `reason == Reason::Unwound` |
//! | `JVMTI_ERROR_DUPLICATE` | `Error::Duplicate` |
//! | `JVMTI_ERROR_NO_MORE_FRAMES` | `Error::NoSuchFrame` |
//! | `JVMTI_ERROR_OPAQUE_FRAME` | `Error::OpaqueFrame` |
//!
//! The errors are those of `NotifyFramePop`. Whether a frame may be popped or forced to return is
//! for the runtime to check.

mod stepper;
mod switches;
mod watches;

pub use stepper::{Outcome, Stepper};
pub use watches::{Watch, Watches};

use crate::{Reason, Token, Tool};

/// What the runtime must do so that a newly watched frame reports what is wanted.
///
/// The depth is that of the physical frame. A runtime with no compiler always gets `Nothing`.
/// This enum is exhaustive, because a runtime cannot safely ignore an action that it does not know.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Action {
    /// The frame reports enough already.
    #[default]
    Nothing,
    /// Deoptimize this one physical frame before it runs again. Marking it, so that it is
    /// deoptimized when its callee returns, is soon enough.
    DeoptimizeNow(usize),
    /// Nothing yet: the fiber is unmounted. [`Watches::mount`](Watches::mount) will name this
    /// physical frame if a watch still needs it deoptimized.
    DeoptimizeOnMount(usize),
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
