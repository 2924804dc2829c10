//! The public types that know the type of the threads' states. They check, convert and document, and
//! leave all waiting to the layers below.

mod builder;
mod cell;
mod child;
pub mod current;
mod guard;
mod mutator;
mod request;
mod resident;
mod stop;
mod task;
mod thread;
mod world;

pub use builder::Builder;
pub use cell::RcuCell;
pub use child::{Child, Scope};
pub use guard::{ModeGuard, NoSuspendGuard};
pub use mutator::{Mutator, Proof};
#[cfg(unix)]
pub use request::Forked;
pub use request::{Request, Target};
pub use stop::{StopInForce, StopToken, Stopped};
pub use thread::{Thread, poll_slow_at};
pub use world::World;
