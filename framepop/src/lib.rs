#![doc = include_str!("../README.md")]
#![no_std]
#![forbid(unsafe_code)]

extern crate alloc;

mod error;
mod event;
mod exit;
mod exiting;
mod frame;
mod function;
mod list;
mod runtime;
mod search;
mod shared;
mod step;
mod suspended;
mod token;
mod tool;
mod tracker;

pub use error::Error;
pub use event::{Exit, Reason, Watcher};
pub use exit::{exit, exit_to};
pub use frame::{Frame, Want};
pub use function::FunctionWatches;
pub use runtime::{Runtime, mount, step, watch};
pub use step::Step;
pub use suspended::{Suspended, resume, suspend};
pub use token::Token;
pub use tool::Tool;
pub use tracker::Tracker;

// Pages of the documentation. The demo, which has all four crates, runs the guide's programs.
#[cfg(all(doc, not(doctest)))]
#[doc = include_str!("../guide.md")]
pub mod guide {}
