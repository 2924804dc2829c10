//! What people use a runtime through, other than running a program. Each tool is independent of the
//! command line.

pub mod debugger;
mod destination;
pub mod messages;
pub mod pauses;
pub mod profiler;
pub mod report;
pub mod table;
pub mod threads;
pub mod tour;
