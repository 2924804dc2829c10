#![doc = include_str!("../README.md")]
#![cfg_attr(docsrs, feature(doc_cfg))]

// The layers, from the top: `current`; `generic` and `backpatch`; `waiting` and `slots`; `sync`.
mod backpatch;
#[cfg(feature = "suspend-point")]
mod current;
pub mod generic;
mod slots;
mod sync;
mod waiting;

pub use backpatch::{BackpatchLock, Guard, LockError, Policy, RuntimeThread, ThreadId, Unattached};
#[cfg(feature = "suspend-point")]
#[cfg_attr(docsrs, doc(cfg(feature = "suspend-point")))]
pub use current::{
    CurrentThread, MappedMutexGuard, MappedReentrantMutexGuard, MappedRwLockReadGuard,
    MappedRwLockWriteGuard, MutatorExt, Mutex, MutexGuard, OnceLock, RawMutex, RawRwLock,
    RawThreadId, ReentrantMutex, ReentrantMutexGuard, RwLock, RwLockReadGuard,
    RwLockUpgradableReadGuard, RwLockWriteGuard,
};
pub use generic::condvar::{Condvar, WaitTimeoutResult};
pub use lock_api;
#[cfg(feature = "arc_lock")]
#[doc(no_inline)]
pub use lock_api::{
    ArcMutexGuard, ArcReentrantMutexGuard, ArcRwLockReadGuard, ArcRwLockUpgradableReadGuard,
    ArcRwLockWriteGuard,
};
pub use slots::{CallSlot, Retargeted, Slot, SlotTable, Target};

// Pages of the documentation. The demo, which has all four crates, runs the guide's programs.
#[cfg(all(doc, not(doctest)))]
#[doc = include_str!("../guide.md")]
pub mod guide {}
#[cfg(all(doc, not(doctest)))]
#[doc = include_str!("../locks.md")]
pub mod locks {}
