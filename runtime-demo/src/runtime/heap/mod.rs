//! Objects, and the precise, generational, copying, stop-the-world collector.
//!
//! The host reaches objects through a [`View`], which borrows the proof that nothing is collected. A
//! thread gets one from its [`Access`], and a tool from a [stop](super::Vm::inspect) or a
//! [handshake](super::Vm::inspect_thread). The bare address, [`Ref`], is for this module and for the
//! engine's dispatch.

mod access;
mod allocation;
mod bulk;
mod collector;
mod copier;
mod identity;
mod object;
mod pacing;
mod remembered;
mod roots;
mod spaces;
mod view;

pub use access::Access;
pub use allocation::Room;
pub use bulk::{ArrayCopy, same_chars};
pub use identity::{HASH_MULTIPLIER, HASH_SHIFT};
pub use object::{ARRAY_DATA, ARRAY_LENGTH, CLASS_WORD, LOCK_WORD, LockWord, Ref, array_size};
pub use remembered::Barrier;
pub(super) use roots::{Immortal, RootCell};
pub use roots::{Kept, Root};
pub use spaces::{Extent, Heap};
pub use view::{Field, Object, Place, Value, View};
