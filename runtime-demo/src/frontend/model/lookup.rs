//! Finding classes, fields and methods by name.

use std::collections::hash_map::Entry;

use rustc_hash::FxHashMap;

use super::{CONSTRUCTOR, FieldId, Model};
use crate::bytecode::{ClassId, MethodId, Type};
use crate::frontend::diagnostic::{Error, Result, bail};
use crate::frontend::syntax::Modifier::{Abstract, Private, Public, Static};
use crate::frontend::syntax::{self, BaseType, Ident, Modifiers, Path};

/// The code that is looking for a name.
#[derive(Clone, Copy)]
pub(in crate::frontend) struct Viewer {
    pub class: ClassId,
    /// A debugger may use the private members of all the program's classes.
    pub is_debugger: bool,
}

impl From<ClassId> for Viewer {
    fn from(class: ClassId) -> Self {
        Self { class, is_debugger: false }
    }
}

/// Explains a dotted name whose start means nothing.
pub(in crate::frontend) fn missing_class(path: &[Ident]) -> Error {
    let shown = if matches!(&*path[0].name, "java" | "javax") { path } else { &path[..1] };
    let (name, span) = (dotted(shown), shown[0].span.to(shown[shown.len() - 1].span));
    let message = "the program does not declare it, and it is not in the supported subset";
    Error::new(span, format!("cannot find `{name}`: {message}"))
}

fn dotted(path: &[Ident]) -> String {
    path.iter().map(|ident| &*ident.name).collect::<Vec<_>>().join(".")
}

impl Model {
    pub(super) fn add_package(&mut self, path: &Path) {
        self.packages.insert(dotted(&path.0));
    }

    /// To a program, the library's members that are not public do not exist.
    fn exists_for(&self, viewer: Viewer, owner: ClassId, modifiers: Modifiers) -> bool {
        modifiers.has(Public)
            || !self.class(owner).is_library()
            || self.class(viewer.class).is_library()
    }

    /// Whether `private` lets the viewer use a member of `owner`.
    pub fn may_access(&self, viewer: Viewer, owner: ClassId, modifiers: Modifiers) -> bool {
        !modifiers.has(Private)
            || viewer.is_debugger
            || self.class(viewer.class).nest == self.class(owner).nest
    }

    /// The field or the class with this name that `class` declares or inherits.
    fn member<T: Copy>(
        &self,
        viewer: Viewer,
        class: ClassId,
        name: &Ident,
        declared_in: impl Fn(ClassId) -> Option<(T, Modifiers)>,
    ) -> Result<Option<T>> {
        let find = |owner| {
            let (member, modifiers) = declared_in(owner)?;
            self.exists_for(viewer, owner, modifiers).then_some((owner, member, modifiers))
        };
        if let Some((_, member, _)) = find(class) {
            return Ok(Some(member));
        }
        let lineage = &self.class(class).lineage;
        self.spend(lineage.len(), name.span)?;
        let inherited: Vec<_> = lineage.iter().skip(1).filter_map(|&owner| find(owner)).collect();
        let mut unhidden = self.most_derived(&inherited, |(owner, ..)| owner);
        if !(viewer.is_debugger && unhidden.len() == 1) {
            unhidden.retain(|(.., modifiers)| !modifiers.has(Private));
        }
        if let [(a, ..), (b, ..), ..] = unhidden[..] {
            let (a, b) = (self.name(a), self.name(b));
            bail!(name.span, "`{name}` is ambiguous: both `{a}` and `{b}` declare it");
        }
        Ok(unhidden.first().map(|&(_, member, _)| member))
    }

    pub fn find_field(
        &self,
        viewer: Viewer,
        class: ClassId,
        name: &Ident,
    ) -> Result<Option<FieldId>> {
        self.member(viewer, class, name, |owner| {
            let field = *self.class(owner).fields.get(&name.name)?;
            Some((field, self.field(field).modifiers))
        })
    }

    pub fn find_nested_class(
        &self,
        viewer: Viewer,
        class: ClassId,
        name: &Ident,
    ) -> Result<Option<ClassId>> {
        self.member(viewer, class, name, |owner| {
            let nested = *self.class(owner).classes.get(&name.name)?;
            Some((nested, self.class(nested).modifiers))
        })
    }

    /// A class and the classes that it is declared in, from the inside out.
    pub fn enclosing(&self, class: ClassId) -> impl Iterator<Item = ClassId> {
        std::iter::successors(Some(class), |&class| self.class(class).outer)
    }

    /// The class that a simple name means inside `scope`, or at the top level of the viewer's file.
    pub fn find_class(
        &self,
        viewer: Viewer,
        scope: Option<ClassId>,
        name: &Ident,
    ) -> Result<Option<ClassId>> {
        for outer in scope.into_iter().flat_map(|scope| self.enclosing(scope)) {
            if let Some(found) = self.find_nested_class(viewer, outer, name)? {
                return Ok(Some(found));
            }
        }
        let own = self.program_classes.get(&name.name).copied();
        let own = own.filter(|_| !self.class(viewer.class).is_library());
        Ok(own.or_else(|| self.find_library_class(viewer, name)))
    }

    fn find_library_class(&self, viewer: Viewer, name: &Ident) -> Option<ClassId> {
        let class = *self.library_classes.get(&name.name)?;
        self.exists_for(viewer, class, self.class(class).modifiers).then_some(class)
    }

    /// All of a program's packages are one namespace, and the library is `java.lang`.
    pub fn find_in_package(
        &self,
        viewer: Viewer,
        package: &[Ident],
        name: &Ident,
    ) -> Option<ClassId> {
        let package = dotted(package);
        self.charge(package.len());
        if package == "java.lang" {
            return self.find_library_class(viewer, name);
        }
        self.program_classes.get(&name.name).copied().filter(|_| self.packages.contains(&package))
    }

    /// Resolves a class's name. `prepare` is called before a class's members are searched.
    pub(super) fn resolve_path(
        &mut self,
        viewer: Viewer,
        scope: Option<ClassId>,
        path: &Path,
        mut prepare: impl FnMut(&mut Self, ClassId) -> Result<()>,
    ) -> Result<ClassId> {
        let names = &path.0[..];
        let mut found = self.find_class(viewer, scope, &names[0])?;
        for (index, name) in names.iter().enumerate().skip(1) {
            self.spend(1, name.span)?;
            let Some(outer) = found else {
                found = self.find_in_package(viewer, &names[..index], name);
                continue;
            };
            prepare(self, outer)?;
            found = self.find_nested_class(viewer, outer, name)?;
            if found.is_none() {
                return Err(self.missing_member("class", outer, name));
            }
        }
        found.ok_or_else(|| missing_class(names))
    }

    pub fn resolve_class(&mut self, viewer: Viewer, path: &Path) -> Result<ClassId> {
        self.resolve_path(viewer, Some(viewer.class), path, |_, _| Ok(()))
    }

    pub fn resolve_type(&mut self, viewer: Viewer, ty: &syntax::Type) -> Result<Type> {
        let base = match &ty.base {
            BaseType::Boolean => Type::Boolean,
            BaseType::Char => Type::Char,
            BaseType::Int => Type::Int,
            BaseType::Long => Type::Long,
            BaseType::Double => Type::Double,
            BaseType::Class(path) => Type::Object(self.resolve_class(viewer, path)?),
        };
        self.spend(ty.dimensions as usize, ty.span)?;
        Ok((0..ty.dimensions).fold(base, |element, _| Type::Object(self.array_of(element))))
    }

    /// The methods with this name that `class` declares or inherits, one for each signature.
    pub fn find_methods(&self, viewer: Viewer, class: ClassId, name: &str) -> Vec<MethodId> {
        let lineage = &self.class(class).lineage[..];
        let lineage = if name == CONSTRUCTOR { &lineage[..1] } else { lineage };
        self.charge(lineage.len());
        let mut methods: Vec<MethodId> = Vec::new();
        let mut positions = FxHashMap::default();
        for &id in lineage.iter().filter_map(|&it| self.class(it).overloads.get(name)).flatten() {
            self.charge(2);
            let method = self.method(id);
            let is_member = method.class == class
                || self.is_inheritable(id)
                || viewer.is_debugger && method.is(Private);
            if !is_member || !self.exists_for(viewer, method.class, method.modifiers) {
                continue;
            }
            match positions.entry(method.signature) {
                Entry::Vacant(entry) => {
                    entry.insert(methods.len());
                    methods.push(id);
                }
                Entry::Occupied(entry) if self.refines(id, methods[*entry.get()]) => {
                    methods[*entry.get()] = id;
                }
                Entry::Occupied(_) => {}
            }
        }
        methods
    }

    pub(super) fn is_inheritable(&self, id: MethodId) -> bool {
        let method = self.method(id);
        !(method.is(Private)
            || method.is_constructor()
            || method.is(Static) && self.class(method.class).is_interface())
    }

    /// Whether a method says more than one of its signature that comes earlier in a lineage.
    fn refines(&self, later: MethodId, earlier: MethodId) -> bool {
        let (new, old) = (self.method(later), self.method(earlier));
        self.class(old.class).is_interface() && self.is_subclass(new.class, old.class)
            || old.is(Abstract) && new.returns != old.returns && self.returns_fit(later, earlier)
    }

    /// Explains that `class` has no such `kind` of member. Java's own library may well have it.
    pub fn missing_member(&self, kind: &str, class: ClassId, name: &Ident) -> Error {
        let owner = self.name(class);
        let lineage = &self.class(class).lineage;
        let from_library =
            lineage.iter().find(|&&it| it != super::OBJECT && self.class(it).is_library());
        let message = match (&*name.name, from_library) {
            ("getClass", _) => return Error::unsupported(name.span, "`getClass` and reflection"),
            ("clone", _) => "`clone` is not in the supported subset".to_owned(),
            _ if self.element_type(class).is_some() || self.class(class).is_intersection => {
                format!("cannot find {kind} `{name}` in `{owner}`")
            }
            _ if self.class(class).is_library() => {
                format!("the {kind} `{owner}.{name}` is not in the supported subset")
            }
            (_, Some(&library)) => {
                let library = self.name(library);
                format!(
                    "cannot find {kind} `{name}` in `{owner}` or the supported subset of `{library}`"
                )
            }
            (_, None) => format!("cannot find {kind} `{name}` in `{owner}`"),
        };
        Error::new(name.span, message)
    }
}
