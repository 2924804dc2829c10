//! Explains devirtualization, and keeps what a run learned in files.
//!
//! A [`Report`] is always made from a [`Recording`], whether that was [captured](Recording::capture)
//! a moment ago or read from a file, so a replay cannot print anything else than the run did.
//! A [`SavedProfile`] carries class profiles from one run to the next.

mod capture;
mod check;
mod explain;
mod file;
mod recording;
mod replay;
mod saved_profile;
mod text;

pub use explain::{Report, Totals};
pub use file::{FileError, Format};
pub use recording::{Damage, Recording};
pub use replay::Replayed;
pub use saved_profile::SavedProfile;
