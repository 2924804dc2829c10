//! The `runtime-demo` crate.
