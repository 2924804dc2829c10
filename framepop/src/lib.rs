//! The `framepop` crate.
