#![doc = include_str!("../README.md")]
#![cfg_attr(docsrs, feature(doc_cfg))]

mod condvar;
#[cfg(feature = "suspend-point")]
mod current;
mod error;
pub mod generic;
mod lock;
mod patience;
mod raw;
mod slot;
mod stranded;
#[cfg(feature = "suspend-point")]
mod suspend_point;
mod sync;
mod table;
mod target;
mod thread;
mod waiting;

pub use condvar::{Condvar, WaitTimeoutResult};
#[cfg(feature = "suspend-point")]
#[cfg_attr(docsrs, doc(cfg(feature = "suspend-point")))]
pub use current::{
    CurrentThread, MutatorExt, Mutex, MutexGuard, OnceLock, RawMutex, RawRwLock, RwLock,
    RwLockReadGuard, RwLockUpgradableReadGuard, RwLockWriteGuard,
};
pub use error::LockError;
pub use lock::{BackpatchLock, Guard, Policy};
pub use lock_api;
pub use slot::{CallSlot, Slot};
pub use table::{Retargeted, SlotTable};
pub use target::Target;
pub use thread::{RuntimeThread, ThreadId, Unattached};

// Pages of the documentation. The demo, which has all four crates, runs the guide's programs.
#[cfg(all(doc, not(doctest)))]
#[doc = include_str!("../guide.md")]
pub mod guide {}
#[cfg(all(doc, not(doctest)))]
#[doc = include_str!("../protocol.md")]
pub mod protocol {}
