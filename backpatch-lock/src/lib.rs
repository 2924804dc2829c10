#![doc = include_str!("../README.md")]

mod error;
mod lock;
mod raw;
mod slot;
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
