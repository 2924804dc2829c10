#![doc = include_str!("../README.md")]
#![cfg_attr(docsrs, feature(doc_cfg))]

mod barrier;
mod debugger;
mod error;
#[cfg(feature = "freeze")]
pub mod freeze;
mod guard;
mod record;
mod registry;
mod remote;
mod stop;
mod sync;
mod thread;
mod world;

pub use debugger::Suspension;
pub use error::Error;
pub use guard::{ModeGuard, NoSuspendGuard};
pub use record::INTERRUPT_MASK;
pub use remote::{Mode, Remote, ThreadId};
pub use stop::{StopReport, StopToken, Stopped};
pub use thread::Thread;
pub use world::{Builder, Ticket, World};
