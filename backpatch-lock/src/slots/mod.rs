//! Call slots, and the table that keeps them up to date. Nothing here knows of a lock.

mod slot;
mod table;
mod target;

pub use slot::{CallSlot, Slot};
pub use table::{Retargeted, SlotTable};
pub use target::Target;
