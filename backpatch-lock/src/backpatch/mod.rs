//! The lock that may be held across safepoints, since it knows its holder.
//!
//! Each file imports only from those after it:
//!
//! - `lock` is the public face, with the policies and the guard.
//! - `patience` decides when a wait is given up.
//! - `stranded` follows a holder to the lock that it waits for.
//! - `raw` is the word.
//! - `error` and `thread` name holders, and say what is asked of a runtime.

mod error;
mod lock;
mod patience;
mod raw;
mod stranded;
mod thread;

pub use error::LockError;
pub use lock::{BackpatchLock, Guard, Policy};
#[cfg(feature = "suspend-point")]
pub(crate) use thread::{Holder, Suitor};
pub use thread::{RuntimeThread, ThreadId, Unattached};
