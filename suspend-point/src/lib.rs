//! The `suspend-point` crate.
