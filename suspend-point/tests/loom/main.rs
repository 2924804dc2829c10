//! Loom models of the shipped protocol.
//!
//! ```sh
//! RUSTFLAGS="--cfg loom" cargo test -p suspend-point --all-features --profile loom --test loom
//! ```
//!
//! Most properties are stated as data races. Whatever a stop or suspension should have to itself
//! is a loom cell, which it writes and which running threads read. Loom reports any access that is
//! not ordered, and any hang.
#![cfg(loom)]

mod frees;
mod freeze;
mod graces;
mod holds;
mod interrupts;
mod operations;
mod pairs;
mod runtime;
mod scenarios;
mod sequences;
mod shutdown;
#[allow(dead_code, reason = "the models use only a part")]
#[path = "../../src/sync/unwind.rs"]
mod unwind;

/// What the source files that the models include take from `src/sync`.
mod sync {
    pub(crate) use loom::sync::atomic::{AtomicPtr, AtomicU32};

    pub(crate) use crate::unwind::finally;
}

use runtime::{Data, FOREVER, Runtime};

fn model(preemptions: usize, f: impl Fn() + Send + Sync + 'static) {
    let mut builder = loom::model::Builder::new();
    builder.preemption_bound.get_or_insert(preemptions);
    builder.check(f);
}
