//! Takes the lock, sleeps, wakes, and calls the embedder's hooks. It knows of no particular request.
//!
//! [`Core`] is what a world's threads share, and [`Owner`] is one thread's side of every operation.

mod core;
pub(crate) mod entered;
mod gather;
mod grace;
mod holds;
mod in_force;
mod interrupts;
mod membership;
mod modes;
mod owner;
mod park;
mod regions;
mod ripe;
mod settings;
mod stacks;
mod stuck;
mod task;
mod turn;

pub(crate) use self::core::{Core, Locked};
pub(crate) use entered::Entered;
pub(crate) use gather::{Terms, Vigil};
pub use in_force::Pause;
pub(crate) use in_force::pause;
pub(crate) use modes::Loan;
pub(crate) use owner::Owner;
pub(crate) use regions::Region;
pub(crate) use settings::{Settings, StateHook};
pub(crate) use stuck::report_other;
