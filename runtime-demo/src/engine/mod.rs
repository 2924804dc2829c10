//! What executes bytecode: an interpreter, a JIT, and the tiering that joins them.
//!
//! The engine knows no debugger and no profiler. It offers an [`Observer`] hook, breakpoints, and a
//! [`CodeMap`] by which a frozen thread's compiled frames can be read.

mod activation;
mod code;
mod code_map;
mod cpu;
mod evaluation;
mod exits;
mod interpreter;
pub mod jit;
mod machine;
mod observer;
mod oracle;
mod queue;
mod runner;
mod static_profile;
mod tiering;
mod transitions;
mod unwind;

pub use code_map::{CodeMap, Registers, Stale};
pub use evaluation::{Manner, Unfinished};
pub use machine::{Engine, Machine, Options, Tier};
pub use observer::{Observer, Outcome, Resume, Stop};
pub use oracle::LiveOracle;
pub use runner::Runner;
pub use static_profile::{MethodProfile, StaticProfile};
