//! The runtime's half of the class library: the native methods, and the objects that it makes itself.
#![forbid(unsafe_code)]

mod known;
mod natives;
mod numbers;
mod objects;

pub(super) use known::Known;
pub use natives::call_native;
pub use numbers::pow;
