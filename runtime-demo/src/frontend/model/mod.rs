//! What a program declares: its classes, fields and methods, and how they are related.

mod declare;
mod inheritance;
mod lookup;
mod types;

use std::cell::Cell;
use std::sync::Arc;

use rustc_hash::{FxHashMap, FxHashSet};

pub(super) use declare::{Declared, DeclaredMember, declare};
pub(super) use lookup::{Viewer, missing_class};
pub(super) use types::Ty;

use super::constant::Constant;
use super::diagnostic::{Result, bail};
use super::limits;
use super::source::Span;
use super::syntax::{self, Ident, Modifier, Modifiers, Name};
use crate::bytecode::{
    Class, ClassId, ClassKind, MethodId, Native, OBJECT_HEADER, Origin, Selector, SourceId,
    StaticId, StringId, Type,
};

pub(super) const OBJECT: ClassId = ClassId(0);
pub(super) const CONSTRUCTOR: &str = "<init>";

#[derive(Default)]
pub(super) struct Model {
    pub classes: Vec<ClassInfo>,
    pub fields: Vec<FieldInfo>,
    pub methods: Vec<MethodInfo>,
    pub strings: Vec<Arc<[u16]>>,
    string_ids: FxHashMap<Arc<[u16]>, StringId>,
    library_classes: FxHashMap<Name, ClassId>,
    program_classes: FxHashMap<Name, ClassId>,
    packages: FxHashSet<String>,
    arrays: FxHashMap<Type, ClassId>,
    intersections: FxHashMap<Vec<ClassId>, ClassId>,
    steps: Cell<u64>,
}

pub(super) struct ClassInfo {
    /// What the runtime is told, filled in as it becomes known.
    pub def: Class,
    pub span: Span,
    pub origin: Origin,
    pub modifiers: Modifiers,
    pub outer: Option<ClassId>,
    /// The top-level class that it is, or is in.
    pub nest: ClassId,
    /// The superclass, then the interfaces that it names itself.
    pub parents: Vec<ClassId>,
    /// Itself, its superclasses from the nearest up, then all its interfaces. Empty until the
    /// parents are resolved.
    pub lineage: Vec<ClassId>,
    /// The same classes, sorted.
    supertypes: Vec<ClassId>,
    /// The type of a `?:` whose arms share several parents. It has no instances of its own.
    is_intersection: bool,
    classes: FxHashMap<Name, ClassId>,
    fields: FxHashMap<Name, FieldId>,
    overloads: FxHashMap<Name, Vec<MethodId>>,
    /// In the order of the source.
    pub methods: Vec<MethodId>,
}

impl ClassInfo {
    fn new(id: ClassId, name: String, kind: ClassKind) -> Self {
        Self {
            def: Class {
                name,
                source: SourceId(0),
                kind,
                is_final: false,
                superclass: None,
                interfaces: Vec::new(),
                fields: Vec::new(),
                size: OBJECT_HEADER,
                dispatch: Vec::new(),
                initializer: None,
            },
            span: Span::default(),
            origin: Origin::Library,
            modifiers: Modifiers::default(),
            outer: None,
            nest: id,
            parents: Vec::new(),
            lineage: Vec::new(),
            supertypes: Vec::new(),
            is_intersection: false,
            classes: FxHashMap::default(),
            fields: FxHashMap::default(),
            overloads: FxHashMap::default(),
            methods: Vec::new(),
        }
    }

    pub fn is_interface(&self) -> bool {
        self.def.kind == ClassKind::Interface
    }

    pub fn is_library(&self) -> bool {
        self.origin == Origin::Library
    }
}

/// Indexes [`Model::fields`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct FieldId(pub usize);

pub(super) struct FieldInfo {
    pub name: Ident,
    pub class: ClassId,
    pub ty: Type,
    pub modifiers: Modifiers,
    pub has_initializer: bool,
    pub constness: Constness,
    /// `None` for a static constant, and for any static field until the constants are known.
    pub address: Option<Address>,
}

impl FieldInfo {
    pub fn is_static(&self) -> bool {
        self.modifiers.has(Modifier::Static)
    }
}

pub(super) enum Constness {
    /// The field is `final`, and this initializer has not been looked at.
    Unknown(Arc<syntax::Expr>),
    Constant(Constant),
    Variable,
}

#[derive(Clone, Copy)]
pub(super) enum Address {
    Offset(u32),
    Static(StaticId),
}

pub(super) struct MethodInfo {
    pub name: Name,
    pub span: Span,
    pub class: ClassId,
    /// Without `this`.
    pub parameters: Vec<Type>,
    pub returns: Option<Type>,
    pub modifiers: Modifiers,
    /// The same for all methods with one name and one list of parameter types.
    signature: usize,
    pub selector: Option<Selector>,
    pub native: Option<Native>,
}

impl MethodInfo {
    pub fn is(&self, modifier: Modifier) -> bool {
        self.modifiers.has(modifier)
    }

    pub fn is_constructor(&self) -> bool {
        &*self.name == CONSTRUCTOR
    }
}

impl Model {
    pub fn class(&self, id: ClassId) -> &ClassInfo {
        &self.classes[id.index()]
    }

    pub fn name(&self, id: ClassId) -> &str {
        &self.class(id).def.name
    }

    pub fn field(&self, id: FieldId) -> &FieldInfo {
        &self.fields[id.0]
    }

    pub fn method(&self, id: MethodId) -> &MethodInfo {
        &self.methods[id.index()]
    }

    /// A class that the library is known to have.
    pub fn library_class(&self, name: &str) -> ClassId {
        self.library_classes[name]
    }

    /// A method that the library is known to have.
    pub fn library_method(&self, class: &str, name: &str, parameters: &[Type]) -> MethodId {
        let mut overloads = self.class(self.library_class(class)).overloads[name].iter().copied();
        overloads.find(|&id| self.method(id).parameters == parameters).expect("in the library")
    }

    pub fn string_type(&self) -> Type {
        Type::Object(self.library_class("String"))
    }

    /// Adds a static method that the compiler writes itself.
    pub fn add_static_method(
        &mut self,
        class: ClassId,
        name: &str,
        parameters: Vec<Type>,
    ) -> MethodId {
        self.methods.push(MethodInfo {
            name: name.into(),
            span: self.class(class).span,
            class,
            parameters,
            returns: None,
            modifiers: Modifiers::default().with(Modifier::Static),
            signature: usize::MAX,
            selector: None,
            native: None,
        });
        MethodId(self.methods.len() as u32 - 1)
    }

    pub fn intern(&mut self, string: &Arc<[u16]>) -> StringId {
        self.charge(string.len() / 16);
        *self.string_ids.entry(Arc::clone(string)).or_insert_with(|| {
            self.strings.push(Arc::clone(string));
            StringId(self.strings.len() as u32 - 1)
        })
    }

    pub fn classes_from(&self, first: usize) -> Vec<Class> {
        self.classes[first..].iter().map(|class| class.def.clone()).collect()
    }

    pub fn strings_from(&self, first: usize) -> Vec<Box<[u16]>> {
        self.strings[first..].iter().map(|units| units[..].into()).collect()
    }

    /// Counts work against [`limits::STEPS`]. The next [`spend`](Self::spend) notices an excess.
    pub fn charge(&self, steps: usize) {
        self.steps.set(self.steps.get() + steps as u64);
    }

    /// Counts work, and refuses the program at `span` once there has been too much.
    pub fn spend(&self, steps: usize, span: Span) -> Result<()> {
        self.charge(steps);
        if self.steps.get() > limits::STEPS {
            let limit = limits::STEPS;
            bail!(span, "the program is too complex to compile: the limit is {limit} steps");
        }
        Ok(())
    }

    pub fn forget_steps(&mut self) {
        self.steps.set(0);
    }
}
