//! All that names `suspend-point`.
//!
//! - `runtime` and `locks` are the generic locks, over its current thread.
//! - `mutator` takes those through a `Mutator`.
//! - `handles` lets a `Thread`, a `World` or `Unattached` take a `BackpatchLock`.

mod handles;
mod locks;
mod mutator;
mod runtime;

pub use locks::*;
pub use mutator::MutatorExt;
pub use runtime::CurrentThread;
