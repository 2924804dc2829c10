//! The hook through which a tool stops and steers guest threads.

use super::Runner;
use crate::runtime::heap::{Kept, Root};
use crate::runtime::threads::Fiber;
use crate::runtime::{Method, Wait};

/// Why a thread has called its observer.
#[derive(Clone)]
pub enum Stop {
    /// The top frame is about to run an instruction that has a breakpoint, or ends a step, or both.
    Location { breakpoint: bool, step_ended: bool },
    /// It found [`Signal::Attention`](crate::runtime::threads::Signal::Attention) at a poll.
    Attention,
    /// It is about to throw an exception that no `catch` will take. A `finally` on the way throws
    /// the same one again.
    Uncaught(Root),
    /// The same for one that a `catch` will take.
    Caught(Root),
    /// The top frame, whose method's [exits](Method::exits) are watched, is about to go. The answer
    /// is ignored.
    Exit(Outcome),
}

/// How a call ends.
#[derive(Clone)]
pub enum Outcome {
    /// With `None` if the method is `void`.
    Returned(Option<Kept>),
    Threw(Root),
}

/// How a thread goes on. It panics if it has no such frame, or the value is not of the method's type.
#[derive(Clone)]
pub enum Resume {
    Continue,
    /// Removes the callees of the frame at `depth`, and starts it again with its parameters as they
    /// now are. Monitors are released, and no `finally` runs.
    Restart {
        depth: usize,
    },
    /// Removes the frame at `depth` and its callees in the same way. Its caller receives `value`.
    Return {
        depth: usize,
        value: Option<Kept>,
    },
}

/// Every method is called on the guest thread concerned, which is cooperative.
pub trait Observer: Send + Sync {
    /// It may poll, block in preemptive mode, and [evaluate](Runner::evaluate). It is not called
    /// during an evaluation.
    fn stopped(&self, runner: &Runner, stop: Stop) -> Resume;

    /// Whether it wants [`Stop::Caught`].
    fn hears_of_caught(&self) -> bool {
        false
    }

    /// A call of `method` that was being stepped out of has ended. It must not reach a safepoint.
    fn stepped_out(&self, _runner: &Runner, _method: &Method, _outcome: Outcome) {}

    /// The thread is about to wait, even in an evaluation. This must not reach a safepoint either.
    fn will_wait(&self, _runner: &Runner, _wait: Wait) {}

    /// Whether the thread is the only one that runs. It then keeps its carrier while it waits, and
    /// does not wait for the compiler.
    fn is_alone(&self, _runner: &Runner) -> bool {
        false
    }

    /// The fiber has no frames yet.
    fn thread_started(&self, _runner: &Runner, _fiber: &Fiber) {}

    fn thread_ended(&self, _runner: &Runner, _fiber: &Fiber) {}
}
