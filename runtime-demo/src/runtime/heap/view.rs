//! References that cannot be kept across a safepoint, and checked access to what they refer to.

use std::marker::PhantomData;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU16, AtomicU32, AtomicU64};
use std::time::Duration;

use suspend_point::{Proof, Stopped, ThreadId};

use super::Ref;
use crate::bytecode::{self, ClassId, StaticField, Type};
use crate::runtime::threads::ThreadState;
use crate::runtime::{Class, ClassWord, Row, Trusted, Vm};

/// The heap, for a time `'gc` in which nothing is collected.
#[derive(Clone, Copy)]
pub struct View<'gc> {
    vm: &'gc Vm,
    proof: PhantomData<Proof<'gc>>,
}

impl<'gc> View<'gc> {
    #[inline]
    pub fn new(vm: &'gc Vm, proof: Proof<'gc>) -> Self {
        assert!(proof.is_for(&vm.world), "the proof is another runtime's");
        Self { vm, proof: PhantomData }
    }

    /// # Safety
    ///
    /// `vm` collects nothing while the result, or anything that comes from it, is in use.
    #[inline(always)]
    pub unsafe fn assume(vm: &'gc Vm) -> Self {
        Self { vm, proof: PhantomData }
    }

    #[inline(always)]
    pub fn vm(self) -> &'gc Vm {
        self.vm
    }

    /// # Safety
    ///
    /// `address` is where one of this runtime's objects is now.
    #[inline(always)]
    pub unsafe fn object(self, address: Ref) -> Object<'gc> {
        Object { address, view: self }
    }

    /// # Safety
    ///
    /// `bits` is zero, or as for [`Self::object`].
    #[inline(always)]
    pub unsafe fn nullable(self, bits: u64) -> Option<Object<'gc>> {
        Ref::new(bits).map(|address| Object { address, view: self })
    }

    /// # Safety
    ///
    /// `bits` is a value of type `ty`, read since the last safepoint.
    #[inline]
    pub unsafe fn value(self, ty: Type, bits: u64) -> Value<'gc> {
        match ty {
            Type::Boolean => Value::Boolean(bits as u32 != 0),
            Type::Char => Value::Char(bits as u16),
            Type::Int => Value::Int(bits as i32),
            Type::Long => Value::Long(bits as i64),
            Type::Double => Value::Double(f64::from_bits(bits)),
            // SAFETY: the caller's promise.
            Type::Object(_) => Value::Object(unsafe { self.nullable(bits) }),
        }
    }

    /// The program's static fields.
    pub fn statics(self) -> impl Iterator<Item = (&'gc StaticField, Place<'gc>)> {
        // SAFETY: a place checks the type of what is stored.
        let all = self.vm.program.statics.iter().zip(unsafe { self.vm.statics.cell() });
        all.map(move |(field, cell)| {
            (field, Place { at: At::Static(cell), ty: field.ty, view: self })
        })
    }
}

impl Vm {
    /// Stops the world to look at it, for a thread that is not attached. `cause` names the stop.
    pub fn inspect<R>(
        &self,
        cause: &'static str,
        f: impl FnOnce(View, &Stopped<ThreadState>) -> R,
    ) -> R {
        // SAFETY: a collection needs a stop of its own, or this one mutably.
        let look = |stopped: &mut Stopped<_>| f(unsafe { View::assume(self) }, stopped);
        let seen = self.world.request().label(cause).stop(|it| self.witnessed(None, it, look));
        seen.expect("it has no timeout and no condition")
    }

    /// The same, unless the world takes longer than `patience` to stop.
    pub fn inspect_within<R>(
        &self,
        cause: &'static str,
        patience: Duration,
        f: impl FnOnce(View, &Stopped<ThreadState>) -> R,
    ) -> Option<R> {
        // SAFETY: as in `inspect`.
        let look = |stopped: &mut Stopped<_>| f(unsafe { View::assume(self) }, stopped);
        let request = self.world.request().label(cause).timeout(patience);
        request.stop(|it| self.witnessed(None, it, look)).ok()
    }

    /// Looks at it in a handshake, which stops only that thread. `None` if it has gone.
    pub fn inspect_thread<R>(
        &self,
        cause: &'static str,
        id: ThreadId,
        f: impl FnOnce(View, &ThreadState) -> R,
    ) -> Option<R> {
        // SAFETY: a collection needs a stop, and no stop begins during a handshake.
        let look = |state: &mut _| f(unsafe { View::assume(self) }, state);
        self.world.request().label(cause).handshake(id, look).ok()
    }
}

/// A reference to an object. It borrows the proof that its thread passes no safepoint, since there
/// the object may move. One that is needed afterwards is [rooted](Self::root):
///
/// ```
/// # use runtime_demo::runtime::{Fault, heap::Access};
/// fn greeting(heap: &mut Access) -> Result<Option<String>, Fault> {
///     let string = heap.new_string("hello")?;
///     let root = string.root();
///     heap.poll();
///     let string = root.read(heap.view());
///     Ok(string.text())
/// }
/// ```
///
/// ```compile_fail,E0499
/// # use runtime_demo::runtime::{Fault, heap::Access};
/// fn greeting(heap: &mut Access) -> Result<Option<String>, Fault> {
///     let string = heap.new_string("hello")?;
///     let root = string.root();
///     heap.poll();
///     Ok(string.text())
/// }
/// ```
///
/// Nor does one outlive a stop:
///
/// ```
/// # use runtime_demo::runtime::{Vm, heap::Root};
/// fn text(vm: &Vm, root: &Root) -> Option<String> {
///     vm.inspect("example", |view, _| root.read(view).text())
/// }
/// ```
///
/// ```compile_fail
/// # use runtime_demo::runtime::{Vm, heap::Root};
/// fn text(vm: &Vm, root: &Root) -> Option<String> {
///     vm.inspect("example", |view, _| root.read(view)).text()
/// }
/// ```
#[derive(Clone, Copy)]
pub struct Object<'gc> {
    address: Ref,
    view: View<'gc>,
}

impl PartialEq for Object<'_> {
    fn eq(&self, other: &Self) -> bool {
        self.address == other.address
    }
}

/// One field of a class.
#[derive(Clone, Copy)]
pub struct Field {
    class: ClassId,
    index: usize,
}

impl Field {
    pub fn named(class: ClassId, declared: &bytecode::Class, name: &str) -> Option<Self> {
        Some(Self { class, index: declared.fields.iter().position(|field| field.name == name)? })
    }
}

impl<'gc> Object<'gc> {
    #[inline(always)]
    pub fn address(self) -> Ref {
        self.address
    }

    #[inline(always)]
    pub fn bits(self) -> u64 {
        self.address.bits()
    }

    #[inline(always)]
    pub fn view(self) -> View<'gc> {
        self.view
    }

    #[inline(always)]
    pub fn class_word(self) -> ClassWord {
        // SAFETY: the view keeps the object where it is.
        unsafe { self.address.class() }
    }

    /// Its hash bits say whether there is a word before the object, so only `identity` sets them.
    #[inline(always)]
    pub fn lock_word(self) -> &'gc Trusted<AtomicU32> {
        // SAFETY: every object has a header, and this one stays put.
        unsafe { self.address.at(super::LOCK_WORD as usize) }
    }

    #[inline(always)]
    pub fn row(self) -> &'gc Row {
        // SAFETY: the object is that runtime's.
        unsafe { self.view.vm.classes.row(self.class_word()) }
    }

    #[inline]
    pub fn class(self) -> &'gc Class {
        &self.view.vm.classes[self.row().id]
    }

    #[inline]
    pub fn is_instance(self, class: ClassId) -> bool {
        let classes = &self.view.vm.classes;
        classes.is_instance(self.class_word(), &classes[class])
    }

    /// `None` unless it is an array.
    #[inline]
    pub fn length(self) -> Option<usize> {
        // SAFETY: it has an element size, so it is an array.
        (self.row().element_size != 0).then(|| unsafe { self.address.length() } as usize)
    }

    /// The elements, if it is a `char[]`.
    #[inline]
    pub fn chars(self) -> Option<&'gc [AtomicU16]> {
        // SAFETY: it is an array with elements of this size, and any bits are a number.
        (self.row().element_size == 2).then(|| unsafe { self.address.elements() })
    }

    /// The elements' bits, if it is a `long[]` or a `double[]`.
    #[inline]
    pub fn words(self) -> Option<&'gc [AtomicU64]> {
        let has_words = self.row().element_size == 8 && !self.row().holds_references;
        // SAFETY: as for `chars`.
        has_words.then(|| unsafe { self.address.elements() })
    }

    /// `None` unless it is an array that has this element.
    pub fn element(self, index: usize) -> Option<Place<'gc>> {
        let ty = self.class().element_type().filter(|_| Some(index) < self.length())?;
        Some(self.place(Ref::element_offset(ty.storage(), index as u32), ty))
    }

    /// `None` unless it is an instance of the field's class.
    #[inline]
    pub fn field(self, Field { class, index }: Field) -> Option<Place<'gc>> {
        let field = self.view.vm.program.classes[class.index()].fields.get(index)?;
        self.is_instance(class).then(|| self.place(field.offset as usize, field.ty))
    }

    /// Each field, with the class that declares it and its name. The last to be declared is first.
    pub fn fields(self) -> impl Iterator<Item = (&'gc Class, &'gc str, Place<'gc>)> {
        let parent = move |it: &&Class| Some(&self.view.vm.classes[it.declared.superclass?]);
        std::iter::successors(Some(self.class()), parent).flat_map(move |owner| {
            let fields = owner.declared.fields.iter().rev();
            fields.map(move |it| (owner, &*it.name, self.place(it.offset as usize, it.ty)))
        })
    }

    #[inline]
    fn place(self, offset: usize, ty: Type) -> Place<'gc> {
        Place { at: At::Object(self.address, offset), ty, view: self.view }
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum Value<'gc> {
    Boolean(bool),
    Char(u16),
    Int(i32),
    Long(i64),
    Double(f64),
    Object(Option<Object<'gc>>),
}

impl<'gc> Value<'gc> {
    /// As a register holds it.
    #[inline]
    pub fn bits(self) -> u64 {
        match self {
            Self::Boolean(value) => value.into(),
            Self::Char(value) => value.into(),
            Self::Int(value) => (value as u32).into(),
            Self::Long(value) => value as u64,
            Self::Double(value) => value.to_bits(),
            Self::Object(object) => object.map_or(0, Object::bits),
        }
    }

    #[inline]
    pub fn object(self) -> Option<Object<'gc>> {
        if let Self::Object(object) = self { object } else { None }
    }

    /// Whether a variable of type `ty`, in `vm`, can hold it.
    #[inline]
    pub fn fits(self, vm: &Vm, ty: Type) -> bool {
        match (self, ty) {
            (Self::Object(object), Type::Object(class)) => {
                object.is_none_or(|it| std::ptr::eq(it.view.vm, vm) && it.is_instance(class))
            }
            (Self::Boolean(_), Type::Boolean)
            | (Self::Char(_), Type::Char)
            | (Self::Int(_), Type::Int)
            | (Self::Long(_), Type::Long)
            | (Self::Double(_), Type::Double) => true,
            _ => false,
        }
    }
}

impl<'gc> From<Object<'gc>> for Value<'gc> {
    #[inline]
    fn from(object: Object<'gc>) -> Self {
        Self::Object(Some(object))
    }
}

/// A field, an element or a static field.
#[derive(Clone, Copy)]
pub struct Place<'gc> {
    at: At<'gc>,
    ty: Type,
    view: View<'gc>,
}

#[derive(Clone, Copy)]
enum At<'gc> {
    Object(Ref, usize),
    Static(&'gc AtomicU64),
}

impl<'gc> Place<'gc> {
    pub fn ty(self) -> Type {
        self.ty
    }

    #[inline]
    pub fn get(self) -> Value<'gc> {
        // SAFETY: whoever made the place found a variable of this type there.
        unsafe {
            let bits = match self.at {
                At::Object(object, offset) => object.load(offset, self.ty.storage(), Relaxed),
                At::Static(cell) => cell.load(Relaxed),
            };
            self.view.value(self.ty, bits)
        }
    }

    /// # Panics
    ///
    /// If the value is of another type, or the collector would not find it there.
    #[inline]
    pub fn set(self, value: impl Into<Value<'gc>>) {
        let (value, vm) = (value.into(), self.view.vm);
        assert!(value.fits(vm, self.ty), "stored a value of the wrong type");
        match self.at {
            At::Static(cell) => cell.store(value.bits(), Relaxed),
            At::Object(object, offset) => {
                let may_move = value.object().is_some_and(|it| vm.heap.contains(it.address));
                assert!(!may_move || vm.heap.contains(object), "stored in an immortal object");
                // SAFETY: as for `get`, and the value has that type.
                unsafe { vm.heap.store((object, offset), self.ty.storage(), value.bits(), Relaxed) }
            }
        }
    }
}
