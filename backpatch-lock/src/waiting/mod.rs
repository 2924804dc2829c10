//! How every lock in this crate waits: in preemptive mode, coming back without the lock.
//!
//! A waiter can be parked for minutes on its way back, so nothing is handed to it. An unlock frees
//! the lock and *chooses* the waiters that could take it, who then try like anyone else.
//!
//! Each file imports only from those after it:
//!
//! - `waiter` is the loop that an acquire runs.
//! - `vigil` says when a sleeper looks up, and when it reports its wait.
//! - `caller` is what a waiter asks of its runtime.
//! - `line` decides who is chosen, and who stands back.
//! - `standing` is what the others know of one waiter.
//! - `gate` lets readers pass a writer that may be stuck.
//! - `state` has the bits of a lock's word.
//! - `queue` keeps the waiters of each lock in order of arrival, outside the lock.

mod caller;
mod gate;
mod line;
pub(crate) mod queue;
mod standing;
mod state;
mod vigil;
mod waiter;

pub(crate) use caller::{Caller, Risk, Site, print_report};
pub(crate) use line::{favour_first, released};
pub(crate) use state::{Access, LockWord, QUEUED, READER, READERS, UPGRADABLE, WRITER};
pub(crate) use vigil::Vigil;
pub(crate) use waiter::acquire;
