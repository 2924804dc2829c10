//! The insides of the `runtime-demo` binary. This is not an API: it is a library only so that the
//! package's own tests and benchmarks can reach it, and it changes without notice.
//!
//! The modules are layers, and each imports only from those listed before it: `bytecode`,
//! `frontend`, `runtime`, `engine`, `tools`, `cli`.
#![doc(hidden)]
#![allow(missing_docs, missing_debug_implementations)]

pub mod bytecode;
pub mod cli;
pub mod engine;
pub mod frontend;
pub mod runtime;
pub mod tools;

/// Runs the guide's programs as doctests. The link keeps the page inside the package.
#[cfg(doctest)]
#[doc = include_str!("../adopting.md")]
struct Adopting;

/// And the program on the workspace's front page.
#[cfg(doctest)]
#[doc = include_str!("../front-page.md")]
struct FrontPage;
