//! The runtime's half of the class library: the native methods, and the objects that it makes itself.

mod arrays;
mod known;
mod natives;
mod numbers;
mod objects;

pub use arrays::{copy_array, same_chars};
pub(super) use known::Known;
pub use natives::call_native;
pub use numbers::pow;
