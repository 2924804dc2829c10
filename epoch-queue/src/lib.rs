//! The `epoch-queue` crate.
