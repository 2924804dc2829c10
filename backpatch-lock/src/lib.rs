//! The `backpatch-lock` crate.
