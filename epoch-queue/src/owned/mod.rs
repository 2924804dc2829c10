//! Owned producers: each has a lane to the consumer, and takes buffers from a common pool.

mod buffer;
mod lane;
mod pool;
mod producer;
mod registry;
mod ring;

pub use buffer::ReserveError;
pub use producer::Producer;
pub(crate) use registry::Owned;
