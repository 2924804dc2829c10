//! Objects, and the precise, copying, stop-the-world collector.

mod allocation;
mod collector;
mod object;
mod roots;
mod spaces;

pub use allocation::Room;
pub use object::{ARRAY_DATA, ARRAY_LENGTH, CLASS_WORD, LOCK_WORD, Ref, array_size};
pub use roots::{Immortal, Root};
pub use spaces::Heap;
