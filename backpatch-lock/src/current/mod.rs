//! All that names `suspend-point`.
//!
//! - `runtime` and `locks` are the generic locks, over its current thread.
//! - `mutator` takes those through a `Mutator`.
//! - `handles` lets a `Thread` or a `World` take a `BackpatchLock`.

mod handles;
mod locks;
mod mutator;
mod runtime;

pub use locks::{
    Mutex, MutexGuard, OnceLock, RawMutex, RawRwLock, RwLock, RwLockReadGuard,
    RwLockUpgradableReadGuard, RwLockWriteGuard,
};
pub use mutator::MutatorExt;
pub use runtime::CurrentThread;
