#![cfg_attr(feature = "alloc", doc = include_str!("../README.md"))]
#![cfg_attr(
    not(feature = "alloc"),
    doc = "A wait-free queue for signal handlers and samplers. Start at [`StaticQueue`]."
)]
#![no_std]
#![cfg_attr(docsrs, feature(doc_cfg))]

#[cfg(feature = "alloc")]
extern crate alloc;
#[cfg(feature = "std")]
extern crate std;

#[cfg(not(target_has_atomic = "64"))]
compile_error!("epoch-queue needs 64-bit atomics, which this target does not have");

mod arena;
mod batch;
mod claim;
mod consumer;
mod lease;
mod outcome;
#[cfg(feature = "alloc")]
mod owned;
#[cfg(feature = "alloc")]
mod queue;
mod record;
#[cfg(feature = "suspend-point")]
pub mod sampler;
mod shared;
mod slots;
mod static_queue;
#[cfg(feature = "alloc")]
mod storage;
mod sync;
mod tag;
mod thread;

pub use batch::Batch;
pub use consumer::{Consumer, Drain};
pub use outcome::{PushError, Pushed, Stats};
#[cfg(feature = "alloc")]
pub use owned::{Producer, ReserveError};
#[cfg(feature = "alloc")]
pub use queue::{Builder, Queue};
pub use record::{Record, Writer};
pub use static_queue::StaticQueue;
pub use tag::Tag;

// Pages of the documentation. The demo, which has all four crates, runs the guide's programs.
#[cfg(all(doc, not(doctest)))]
#[doc = include_str!("../guide.md")]
pub mod guide {}
