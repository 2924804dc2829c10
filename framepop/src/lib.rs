#![doc = include_str!("../README.md")]
#![no_std]
#![forbid(unsafe_code)]

extern crate alloc;

mod error;
mod event;
mod exiting;
mod frame;
mod stepper;
mod token;
mod tool;
mod watches;

pub use error::Error;
pub use event::{Event, Reason};
pub use frame::{Action, Frame, Want};
pub use stepper::{Outcome, Step, Stepper};
pub use token::Token;
pub use tool::Tool;
pub use watches::{Watch, Watches};
