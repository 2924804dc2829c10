//! The debugger: its core in this process, and its two fronts through the binary.

mod assignments;
mod breakpoints;
mod client;
mod dap;
mod editors;
mod evaluation;
mod exits;
mod monitors;
mod rounds;
mod session;
mod stepping;
#[path = "../support/mod.rs"]
mod support;
mod terminal;
mod threads;
mod triggers;
