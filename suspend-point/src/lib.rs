#![doc = include_str!("../README.md")]
#![cfg_attr(docsrs, feature(doc_cfg))]

// Each layer imports only from those below it. `docs/architecture.md` says what each may touch.
mod api;
mod engine;
mod error;
#[cfg(feature = "freeze")]
pub mod freeze;
mod node;
mod registry;
mod report;
mod request;
mod sync;

#[cfg(unix)]
pub use api::Forked;
pub use api::{
    Builder, Child, ModeGuard, Mutator, NoSuspendGuard, Proof, RcuCell, Request, Scope,
    StopInForce, StopToken, Stopped, Target, Thread, World, current, poll_slow_at,
};
pub use error::Error;
pub use node::{
    Bookmark, GracePeriod, INTERRUPT_MASK, Mode, NativeStack, Remote, ThreadId, Ticket,
};
pub use report::{Late, PauseTotals, StopReport};
pub use request::{Hold, Suspension};

// Pages of the documentation. The demo, which has all four crates, runs the guide's programs.
#[cfg(all(doc, not(doctest)))]
#[doc = include_str!("../guide.md")]
pub mod guide {}
#[cfg(all(doc, not(doctest)))]
#[doc = include_str!("../protocol.md")]
pub mod protocol {}
