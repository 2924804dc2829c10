//! Each request, from start to end. None knows the type of the threads' states.

mod call;
mod collection;
mod debugger;
#[cfg(unix)]
mod fork;
mod handshake;
mod hold;
mod join;
mod requester;
mod shutdown;
mod stop;
mod sweep;

pub(crate) use call::Lifting;
pub use debugger::Suspension;
pub use hold::Hold;
pub(crate) use join::Joining;
pub(crate) use requester::{Condition, Requester};
pub(crate) use stop::LiveStop;
