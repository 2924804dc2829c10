//! Objects, and the precise, copying, stop-the-world collector.

mod allocation;
mod collector;
mod identity;
mod object;
mod roots;
mod spaces;

pub use allocation::Room;
pub use identity::{HASH_MULTIPLIER, HASH_SHIFT};
pub use object::{ARRAY_DATA, ARRAY_LENGTH, CLASS_WORD, LOCK_WORD, LockWord, Ref, array_size};
pub use roots::{Immortal, Root};
pub use spaces::Heap;
