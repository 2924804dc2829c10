#![doc = include_str!("../README.md")]
#![cfg_attr(docsrs, feature(doc_cfg))]

mod abort;
mod barrier;
mod builder;
mod call;
mod collection;
pub mod current;
mod debugger;
mod error;
#[cfg(unix)]
mod fork;
#[cfg(feature = "freeze")]
pub mod freeze;
mod gather;
mod guard;
mod halt;
mod handshake;
mod hold;
mod local;
mod membership;
mod mutator;
mod node;
mod os_thread;
mod owner;
mod pauses;
mod record;
mod registry;
mod remote;
mod request;
mod resident;
mod roster;
mod shutdown;
mod stack;
mod stack_bounds;
mod stall;
mod stop;
mod sweep;
mod sync;
mod task;
mod thread;
mod turns;
mod world;

pub use builder::Builder;
pub use collection::Ticket;
pub use debugger::Suspension;
pub use error::Error;
#[cfg(unix)]
pub use fork::Forked;
pub use guard::{ModeGuard, NoSuspendGuard};
pub use hold::Hold;
pub use mutator::{Mutator, Proof};
pub use pauses::{Late, PauseTotals};
pub use record::INTERRUPT_MASK;
pub use remote::{Mode, Remote, ThreadId};
pub use request::Request;
pub use stack::NativeStack;
pub use stop::{StopInForce, StopReport, StopToken, Stopped};
pub use thread::{Thread, poll_slow_at};
pub use world::World;

// Pages of the documentation. The demo, which has all four crates, runs the guide's programs.
#[cfg(all(doc, not(doctest)))]
#[doc = include_str!("../guide.md")]
pub mod guide {}
#[cfg(all(doc, not(doctest)))]
#[doc = include_str!("../protocol.md")]
pub mod protocol {}
