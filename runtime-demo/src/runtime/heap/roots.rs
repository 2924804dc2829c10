//! Objects and references that the host holds.

use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use super::{Heap, Object, Ref, Room, Value, View};
use crate::bytecode::ClassId;
use crate::runtime::{Resource, Vm};

/// A reference that a collection updates, or null.
pub(in crate::runtime) struct RootCell {
    pub bits: AtomicU64,
    heap: u64,
}

impl RootCell {
    /// # Safety
    ///
    /// Whoever has it shows it to each collection from now on, or else clears it, and stores nothing
    /// else in it.
    pub unsafe fn new(object: Object) -> Self {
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
}

impl Object<'_> {
    pub fn root(self) -> Root {
        // SAFETY: collections go through that list.
        self.view().vm().heap.list(unsafe { RootCell::new(self) })
    }
}

/// A [`Value`] that survives collections.
#[derive(Clone)]
pub enum Kept {
    Boolean(bool),
    Char(u16),
    Int(i32),
    Long(i64),
    Double(f64),
    Object(Option<Root>),
}

impl Kept {
    pub fn read<'gc>(&self, view: View<'gc>) -> Value<'gc> {
        match *self {
            Self::Boolean(value) => Value::Boolean(value),
            Self::Char(value) => Value::Char(value),
            Self::Int(value) => Value::Int(value),
            Self::Long(value) => Value::Long(value),
            Self::Double(value) => Value::Double(value),
            Self::Object(ref root) => Value::Object(root.as_ref().map(|root| root.read(view))),
        }
    }
}

impl Value<'_> {
    pub fn keep(self) -> Kept {
        match self {
            Self::Boolean(value) => Kept::Boolean(value),
            Self::Char(value) => Kept::Char(value),
            Self::Int(value) => Kept::Int(value),
            Self::Long(value) => Kept::Long(value),
            Self::Double(value) => Kept::Double(value),
            Self::Object(object) => Kept::Object(object.map(Object::root)),
        }
    }
}

impl Heap {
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
    pub fn string(vm: &Vm, text: &[u16]) -> Self {
        Self::new(vm, vm.classes.string_size(text.len()), |room| room.string(text))
    }

    pub fn out_of_memory(vm: &Vm) -> Self {
        let class = vm.classes.known.class("OutOfMemoryError");
        let message = Vec::from_iter(Resource::Heap.message().encode_utf16());
        let size = vm.classes.exception_size(class, &message, &[]);
        Self::new(vm, size, |room| room.exception(class, &message, &[]))
    }

    /// An `Object`, which is the first class.
    pub fn plain(vm: &Vm) -> Self {
        Self::new(vm, vm.classes[ClassId(0)].size(), |room| room.object(ClassId(0)))
    }

    /// `build` makes the object, out of `size` bytes.
    fn new(
        vm: &Vm,
        size: usize,
        build: impl for<'gc> FnOnce(&mut Room<'gc>) -> Object<'gc>,
    ) -> Self {
        let memory: Vec<AtomicU64> = (0..size / 8).map(|_| AtomicU64::new(0)).collect();
        let start = memory.as_ptr().expose_provenance();
        // SAFETY: the memory lives as long as `self`, and no collection touches it. The three
        // `build`s above look at nothing else.
        let mut room = unsafe { Room::new(View::assume(vm), start, size) };
        Self { object: build(&mut room).address(), _memory: memory }
    }

    #[inline]
    pub fn get(&self) -> Ref {
        self.object
    }
}
