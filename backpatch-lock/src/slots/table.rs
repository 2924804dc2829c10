//! The table from each method to the slots that point at it.

use std::collections::HashMap;
use std::fmt;
use std::hash::{BuildHasherDefault, DefaultHasher, Hash};

use super::slot::{CallSlot, Slot};
use super::target::{Target, Word};

/// Unlike the usual hasher, this one can be made in a `const fn`.
type Map<K, V> = HashMap<K, V, BuildHasherDefault<DefaultHasher>>;

/// Maps each method to its current target and to the call slots that point at it.
///
/// `M` is the runtime's method id, and `T` is the [`Target`]. `S` is a handle to a slot: `&Slot<T>`,
/// `Arc<Slot<T>>`, your own [`CallSlot`], or `Box<dyn CallSlot<Target = T> + Send>` to mix kinds.
///
/// A method points at the stub until it is first retargeted, and needs no declaring. The table is
/// plain data: put it in a [`BackpatchLock`](crate::BackpatchLock) to share it. No operation blocks
/// or is a safepoint, and each takes time only in the slots that it changes. Only the first mention
/// of a method, and [`register`](Self::register), may allocate.
///
/// If [`CallSlot::patch`] panics, the table keeps its registrations and targets, though some
/// of the method's slots may have been written. The next `retarget` or `reset` writes them all.
pub struct SlotTable<M, T, S = &'static Slot<T>> {
    stub: Word<T>,
    methods: Map<M, Method<T, S>>,
    /// For each registered slot's address: its method, and its index in that method's `slots`.
    places: Map<usize, (M, usize)>,
}

struct Method<T, S> {
    target: Word<T>,
    slots: Vec<S>,
}

/// What a change of target did.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Retargeted<T> {
    /// The target that the method has just given up. It is `None` if that was the stub, or is
    /// also the new target, since neither may be retired.
    ///
    /// A caller may have loaded it a moment ago, or still be running it. Free it only once a stop
    /// or a handshake has shown that none is. The table does not know if other methods share it.
    pub old: Option<T>,
    /// How many slots were written.
    pub patched: usize,
}

impl<M, T: Target, S> SlotTable<M, T, S> {
    /// Makes an empty table, whose methods all start at `stub`.
    pub const fn new(stub: T) -> Self {
        Self {
            stub: Word::new(stub),
            methods: Map::with_hasher(BuildHasherDefault::new()),
            places: Map::with_hasher(BuildHasherDefault::new()),
        }
    }
}

impl<M: Copy + Eq + Hash, T: Target, S: CallSlot<Target = T>> SlotTable<M, T, S> {
    /// Points `slot` at the method's current target, which it returns, and keeps it up to date.
    ///
    /// A slot follows one method. Registering it again replaces the earlier registration, so
    /// threads that race to make a first call may all register the same slot.
    ///
    /// Until the method is retargeted, the result is the stub. So code that registers a slot and
    /// then calls the result must not be that stub: start the slot at it, and make the stub
    /// something that runs the method, such as the interpreter's entry.
    ///
    /// # Panics
    ///
    /// If the slot's [address](CallSlot::address) changes when the handle moves, as a bare
    /// [`Slot`]'s does.
    #[track_caller]
    pub fn register(&mut self, method: M, slot: S) -> T {
        let address = slot.address();
        // Patching comes first, so that a panic in it leaves the table as it was.
        let target = self.target(method);
        slot.patch(target);
        // The earlier handle is dropped last, once the table is whole again.
        let _earlier = self.take(address);
        let slots = &mut self.method_mut(method).slots;
        let index = slots.len();
        slots.push(slot);
        if slots[index].address() != address {
            slots.pop();
            panic!("a slot moved with its handle: register a reference or a pointer to it");
        }
        self.places.insert(address, (method, index));
        target
    }

    /// Stops updating `slot`, and returns the table's handle to it, or `None` if it was not
    /// registered. Call this before the slot's memory is unloaded.
    ///
    /// The slot is left at the stub, so it never points at code that is retired later.
    pub fn unregister(&mut self, slot: &(impl CallSlot + ?Sized)) -> Option<S> {
        let address = slot.address();
        let (method, index) = self.places.get(&address)?;
        self.methods[method].slots[*index].patch(self.stub.get());
        self.take(address)
    }

    /// Points the method's slots at `target`, as well as any that are registered later.
    ///
    /// The slots change one at a time, so meanwhile a caller may find either target.
    pub fn retarget(&mut self, method: M, target: T) -> Retargeted<T> {
        let stub = self.stub;
        self.method_mut(method).point_at(Word::new(target), stub)
    }

    /// Points the method's slots back at the stub. They stay registered.
    pub fn reset(&mut self, method: M) -> Retargeted<T> {
        match self.methods.get_mut(&method) {
            Some(entry) => entry.point_at(self.stub, self.stub),
            None => Retargeted { old: None, patched: 0 },
        }
    }

    /// Resets a method that is being unloaded, unregisters its slots, and forgets it.
    pub fn remove(&mut self, method: M) -> Retargeted<T> {
        let retargeted = self.reset(method);
        if let Some(entry) = self.methods.remove(&method) {
            for slot in &entry.slots {
                self.places.remove(&slot.address());
            }
        }
        retargeted
    }

    /// What the method's slots point at: its newest target, or the stub.
    pub fn target(&self, method: M) -> T {
        self.methods.get(&method).map_or(self.stub, |entry| entry.target).get()
    }

    /// The slots that are registered for the method, in no particular order.
    pub fn slots(&self, method: M) -> impl ExactSizeIterator<Item = &S> {
        self.methods.get(&method).map_or(&[][..], |entry| &entry.slots).iter()
    }

    fn method_mut(&mut self, method: M) -> &mut Method<T, S> {
        let stub = self.stub;
        self.methods.entry(method).or_insert(Method { target: stub, slots: Vec::new() })
    }

    /// Removes a slot without writing to it.
    fn take(&mut self, address: usize) -> Option<S> {
        let (method, index) = self.places.remove(&address)?;
        let entry = self.methods.get_mut(&method)?;
        let slot = entry.slots.swap_remove(index);
        if let Some(moved) = entry.slots.get(index) {
            self.places.insert(moved.address(), (method, index));
        }
        Some(slot)
    }
}

impl<T: Target, S: CallSlot<Target = T>> Method<T, S> {
    fn point_at(&mut self, target: Word<T>, stub: Word<T>) -> Retargeted<T> {
        for slot in &self.slots {
            slot.patch(target.get());
        }
        let old = std::mem::replace(&mut self.target, target);
        Retargeted {
            old: (![stub, target].contains(&old)).then(|| old.get()),
            patched: self.slots.len(),
        }
    }
}

impl<M, T, S> fmt::Debug for SlotTable<M, T, S> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("SlotTable")
            .field("methods", &self.methods.len())
            .field("slots", &self.places.len())
            .finish_non_exhaustive()
    }
}
