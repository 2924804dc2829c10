//! The debugger: its core in this process, and its two fronts through the binary.

mod breakpoints;
mod client;
mod dap;
mod evaluation;
mod rounds;
mod session;
mod stepping;
#[path = "../support/mod.rs"]
mod support;
mod terminal;
