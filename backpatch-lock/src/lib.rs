#![doc = include_str!("../README.md")]
#![cfg_attr(docsrs, feature(doc_cfg))]

mod error;
mod lock;
mod raw;
mod slot;
#[cfg(feature = "suspend-point")]
mod suspend_point;
mod sync;
mod table;
mod target;
mod thread;

pub use error::LockError;
pub use lock::{BackpatchLock, Guard, Policy};
pub use slot::{CallSlot, Slot};
pub use table::{Retargeted, SlotTable};
pub use target::Target;
pub use thread::{RuntimeThread, ThreadId, Unattached};
