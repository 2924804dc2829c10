//! Guest threads and the OS threads that run them.
//!
//! A guest thread is a [`Fiber`]. It runs while it is mounted on a [`VmThread`], which is an OS
//! thread with a slot stack. A platform thread has one to itself; virtual threads share a
//! few, and take their frames with them when they unmount.

mod context;
mod cpu_clock;
mod fiber;
mod lifecycle;
mod monitors;
mod saved_stack;
mod scheduler;
mod slot_stack;
mod tracked;
mod vm_thread;

pub use context::{Activity, Context, ThreadState};
pub use cpu_clock::CpuClock;
pub use fiber::{Fiber, FiberId, FiberKind, Stage, TrackerGuard};
pub use lifecycle::Threads;
pub use monitors::{Contest, Locked, Monitors};
pub use slot_stack::{HeldStack, SlotStack, Top};
pub use tracked::Tracked;
pub use vm_thread::{Signal, VmThread};
