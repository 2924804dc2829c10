//! The interpreter: a tight loop for what is quick, and a slow path that compiled code shares.

mod dispatch;
mod slow;

use super::Runner;
use super::activation::Next;
use crate::runtime::heap::Ref;
use crate::runtime::{Entry, Fault};

/// Loop turns between looks for OSR code.
pub(super) const LOOP_BUDGET: u32 = 250;

/// Why the loop has returned. The top frame's trailer says where it was.
pub(super) enum Event<'a> {
    Next(Next<'a>),
    /// The callee is compiled, and its arguments are in place.
    Call(Entry),
    /// A loop's head has used up the budget, or must poll.
    Loop,
    Fault(Fault),
    Throw(Ref),
    Location {
        breakpoint: bool,
        step_ended: bool,
    },
}

/// Interprets the top frame, and its callees, until something needs the runner.
///
/// # Safety
///
/// The frames from `floor` up are not compiled, and the top one is before its instruction.
pub(super) unsafe fn run<'a>(runner: &Runner<'a>, floor: usize, reported: bool) -> Event<'a> {
    // SAFETY: the caller's promise.
    unsafe {
        if runner.engine.options.observer.is_some() || runner.engine.options.keep_positions {
            dispatch::run::<true>(runner, floor, reported)
        } else {
            dispatch::run::<false>(runner, floor, reported)
        }
    }
}
