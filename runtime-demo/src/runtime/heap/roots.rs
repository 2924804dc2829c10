//! Objects and references that the host holds.

use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use super::{Heap, Object, Ref, Room, View};
use crate::runtime::Vm;

/// A reference that a collection updates, or null.
pub(in crate::runtime) struct RootCell {
    pub bits: AtomicU64,
    heap: u64,
}

impl RootCell {
    /// Whoever has it shows it to each collection from now on, or else clears it.
    pub fn new(object: Object) -> Self {
        Self { bits: object.bits().into(), heap: object.view().vm().heap.id }
    }

    pub fn read<'gc>(&self, view: View<'gc>) -> Option<Object<'gc>> {
        assert_eq!(self.heap, view.vm().heap.id, "the root is another runtime's");
        // SAFETY: it was made from an object of this heap, and the collector updates it.
        unsafe { view.nullable(self.bits.load(Relaxed)) }
    }
}

/// A reference that survives collections.
#[derive(Clone)]
pub struct Root(Arc<RootCell>);

impl Root {
    pub fn read<'gc>(&self, view: View<'gc>) -> Object<'gc> {
        self.0.read(view).expect("a root is never null")
    }

    /// Where the object is just now.
    pub fn get(&self) -> Ref {
        Ref::new(self.0.bits.load(Relaxed)).expect("a root is never null")
    }
}

impl Object<'_> {
    pub fn root(self) -> Root {
        self.view().vm().heap.list(RootCell::new(self))
    }
}

impl Heap {
    pub fn root(&self, object: Ref) -> Root {
        self.list(RootCell { bits: object.bits().into(), heap: self.id })
    }

    fn list(&self, cell: RootCell) -> Root {
        let (cell, mut roots) = (Arc::new(cell), self.roots.lock());
        // A program may root without end and never collect.
        if roots.len() == roots.capacity() {
            roots.retain(|root| root.strong_count() > 0);
            let kept = roots.len();
            roots.reserve(kept);
        }
        roots.push(Arc::downgrade(&cell));
        Root(cell)
    }
}

/// An object outside the heap, which never moves, so that compiled code can name it. The collector
/// does not look inside, so it refers only to its own memory.
pub(in crate::runtime) struct Immortal {
    object: Ref,
    _memory: Vec<AtomicU64>,
}

impl Immortal {
    /// `build` makes the object, out of `size` bytes.
    pub fn new(
        vm: &Vm,
        size: usize,
        build: impl for<'gc> FnOnce(&mut Room<'gc>) -> Object<'gc>,
    ) -> Self {
        let memory: Vec<AtomicU64> = (0..size / 8).map(|_| AtomicU64::new(0)).collect();
        let start = memory.as_ptr().expose_provenance();
        // SAFETY: the memory lives as long as `self`, and no collection touches it. The runtime's own
        // `build`s look at nothing else.
        let mut room = unsafe { Room::new(View::assume(vm), start, size) };
        Self { object: build(&mut room).address(), _memory: memory }
    }

    #[inline]
    pub fn get(&self) -> Ref {
        self.object
    }
}

/// For callers that have a bare address, from since their last safepoint.
impl Vm {
    fn assumed(&self, address: Ref) -> Object<'_> {
        // SAFETY: see above.
        unsafe { View::assume(self).object(address) }
    }

    pub fn string_units(&self, object: Ref) -> Option<Vec<u16>> {
        self.assumed(object).string_units()
    }

    pub fn describe_exception(&self, object: Ref) -> Option<String> {
        self.assumed(object).describe_exception()
    }

    /// The caller is cooperative or inside a stop.
    pub fn thread_name(&self, fiber: &crate::runtime::threads::Fiber) -> String {
        // SAFETY: see above.
        fiber.name(unsafe { View::assume(self) })
    }
}
