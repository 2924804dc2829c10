//! Objects and references that the host holds.

use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use super::{Heap, Ref, Room};
use crate::runtime::Classes;

/// A reference that survives collections. Use it while cooperative, or inside a stop.
#[derive(Clone)]
pub struct Root(Arc<AtomicU64>);

impl Root {
    pub fn get(&self) -> Ref {
        // SAFETY: it was made from a `Ref`, and the collector updates it.
        unsafe { Ref::from_bits(self.0.load(Relaxed)) }.expect("a root is never null")
    }
}

impl Heap {
    pub fn root(&self, object: Ref) -> Root {
        let cell = Arc::new(AtomicU64::new(object.bits()));
        self.roots.lock().push(Arc::downgrade(&cell));
        Root(cell)
    }
}

/// An object outside the heap, which never moves, so that compiled code can name it. The collector
/// does not look inside, so it refers only to its own memory.
pub struct Immortal {
    object: Ref,
    _memory: Vec<AtomicU64>,
}

impl Immortal {
    /// `build` makes the object, out of `size` bytes.
    pub(in crate::runtime) fn new(
        classes: &Classes,
        size: usize,
        build: impl FnOnce(&mut Room) -> Ref,
    ) -> Self {
        let memory: Vec<AtomicU64> = (0..size / 8).map(|_| AtomicU64::new(0)).collect();
        // SAFETY: the memory lives as long as `self`.
        let mut room = unsafe { Room::new(classes, memory.as_ptr().expose_provenance(), size) };
        Self { object: build(&mut room), _memory: memory }
    }

    pub(in crate::runtime) fn string(classes: &Classes, text: &[u16]) -> Self {
        Self::new(classes, classes.string_size(text.len()), |room| room.string(text))
    }

    #[inline]
    pub fn get(&self) -> Ref {
        self.object
    }
}
