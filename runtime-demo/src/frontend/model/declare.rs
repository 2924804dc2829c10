//! Builds the model from syntax trees: names first, then the hierarchy, then the members.

use rustc_hash::{FxHashMap, FxHashSet};

use super::{
    Address, CONSTRUCTOR, ClassInfo, Constness, FieldId, FieldInfo, MethodInfo, Model, OBJECT,
};
use crate::bytecode::{
    ClassId, ClassKind, Field, MethodId, Native, OBJECT_HEADER, Origin, Selector, SourceId, Type,
};
use crate::frontend::diagnostic::{Result, bail};
use crate::frontend::limits;
use crate::frontend::syntax::Modifier::{self, Abstract, Final, Private, Public, Static};
use crate::frontend::syntax::{self, Block, Ident, Member, Modifiers, Name, Path, Unit, Variable};

/// The code of one class, which is still to be checked.
pub(in crate::frontend) struct Declared<'a> {
    pub id: ClassId,
    /// In the order of the source.
    pub members: Vec<DeclaredMember<'a>>,
}

pub(in crate::frontend) enum DeclaredMember<'a> {
    Field(FieldId, &'a Variable),
    /// A default constructor has no syntax.
    Method(MethodId, Option<&'a syntax::Method>),
    StaticBlock(&'a Block),
}

/// Declares everything in `units`, the first of which starts with `Object`. Each class is returned
/// after its supertypes.
pub(in crate::frontend) fn declare(units: &[(Origin, Unit)]) -> Result<(Model, Vec<Declared<'_>>)> {
    let mut model = Model::default();
    let mut declarer = Declarer::default();
    for (origin, unit) in units {
        if let Some(package) = &unit.package {
            model.add_package(package);
        }
        for class in &unit.classes {
            declarer.name_class(&mut model, class, *origin, None)?;
        }
    }
    for id in (0..model.classes.len() as u32).map(ClassId) {
        declarer.resolve_parents(&mut model, id)?;
    }
    let order = std::mem::take(&mut declarer.order);
    let classes = order.into_iter().map(|id| declarer.declare_members(&mut model, id));
    let classes = classes.collect::<Result<Vec<_>>>()?;
    for class in &classes {
        model.inherit(class.id)?;
    }
    Ok((model, classes))
}

#[derive(Default)]
struct Declarer<'a> {
    /// Indexed by class.
    syntax: Vec<&'a syntax::Class>,
    /// The classes whose parents are being resolved.
    resolving: FxHashSet<ClassId>,
    /// The classes whose parents have been resolved.
    order: Vec<ClassId>,
    /// The flag keeps the library's hidden methods apart, so that a program cannot override them.
    signatures: FxHashMap<(Name, Vec<Type>, bool), usize>,
    selectors: FxHashMap<usize, Selector>,
    declared: FxHashSet<(ClassId, usize)>,
}

impl<'a> Declarer<'a> {
    fn name_class(
        &mut self,
        model: &mut Model,
        class: &'a syntax::Class,
        origin: Origin,
        outer: Option<ClassId>,
    ) -> Result<()> {
        let id = ClassId(model.classes.len() as u32);
        let name = &class.name;
        let repeats_outer = outer.is_some_and(|outer| {
            model.enclosing(outer).any(|it| self.syntax[it.index()].name.name == name.name)
        });
        let scope = match outer {
            Some(outer) => &mut model.classes[outer.index()].classes,
            None if origin == Origin::Library => &mut model.library_classes,
            None => &mut model.program_classes,
        };
        if scope.insert(name.name.clone(), id).is_some() || repeats_outer {
            bail!(name.span, "the class `{name}` is already declared");
        }

        let full_name = match outer {
            Some(outer) => format!("{}.{name}", model.name(outer)),
            None => name.to_string(),
        };
        model.spend(64 + full_name.len() / 4, name.span)?;
        let kind = match (class.is_interface, class.modifiers.has(Abstract)) {
            (true, _) => ClassKind::Interface,
            (false, true) => ClassKind::Abstract,
            (false, false) => ClassKind::Concrete,
        };
        let nest = outer.map_or(id, |outer| model.class(outer).nest);
        let (span, modifiers) = (name.span, class.modifiers);
        let mut info = ClassInfo {
            span,
            origin,
            modifiers,
            outer,
            nest,
            ..ClassInfo::new(id, full_name, kind)
        };
        info.def.source = SourceId(span.file);
        info.def.is_final = modifiers.has(Final);
        model.classes.push(info);
        self.syntax.push(class);
        class.classes.iter().try_for_each(|nested| self.name_class(model, nested, origin, Some(id)))
    }

    /// Works on demand, since the name of one class's parent may be inherited by another class.
    fn resolve_parents(&mut self, model: &mut Model, id: ClassId) -> Result<()> {
        if !model.class(id).lineage.is_empty() {
            return Ok(());
        }
        let class = self.syntax[id.index()];
        let name = &class.name;
        if !self.resolving.insert(id) {
            bail!(name.span, "cyclic inheritance: `{name}` depends on itself");
        }
        check_supertypes(self.resolving.len() - 1, name)?;

        let mut parents = Vec::new();
        if let Some(path) = &class.superclass {
            let superclass = self.resolve_parent(model, id, path)?;
            let parent = model.name(superclass);
            if model.class(superclass).is_interface() {
                bail!(path.span(), "`{parent}` is an interface, so a class `implements` it");
            } else if model.class(superclass).def.is_final {
                bail!(path.span(), "cannot extend the final class `{parent}`");
            }
            parents.push(superclass);
        } else if id != OBJECT {
            parents.push(OBJECT);
        }
        for path in &class.interfaces {
            let interface = self.resolve_parent(model, id, path)?;
            if !model.class(interface).is_interface() {
                bail!(path.span(), "`{}` is not an interface", model.name(interface));
            } else if parents.contains(&interface) {
                bail!(path.span(), "the interface `{}` is repeated", model.name(interface));
            }
            parents.push(interface);
            check_supertypes(parents.len(), name)?;
        }
        model.set_parents(id, parents);
        check_supertypes(model.class(id).lineage.len() - 1, name)?;
        self.resolving.remove(&id);
        self.order.push(id);
        model.spend(1, name.span)
    }

    fn resolve_parent(&mut self, model: &mut Model, id: ClassId, path: &Path) -> Result<ClassId> {
        let scope = model.class(id).outer;
        let outers: Vec<ClassId> = model.enclosing(id).skip(1).collect();
        for outer in outers {
            if model.class(outer).classes.contains_key(&path.0[0].name) {
                break;
            }
            self.resolve_parents(model, outer)?;
        }
        let prepare = |model: &mut Model, outer| self.resolve_parents(model, outer);
        let parent = model.resolve_path(id.into(), scope, path, prepare)?;
        self.resolve_parents(model, parent)?;
        Ok(parent)
    }

    fn declare_members(&mut self, model: &mut Model, id: ClassId) -> Result<Declared<'a>> {
        let class = self.syntax[id.index()];
        let first_field = model.fields.len();
        let mut members = Vec::with_capacity(class.members.len() + 1);
        for member in &class.members {
            members.push(match member {
                Member::Field(modifiers, field) => {
                    DeclaredMember::Field(declare_field(model, id, *modifiers, field)?, field)
                }
                Member::Method(method) => {
                    DeclaredMember::Method(self.declare_method(model, id, method)?, Some(method))
                }
                Member::StaticBlock(block) => DeclaredMember::StaticBlock(block),
            });
        }
        if !class.is_interface && !model.class(id).overloads.contains_key(CONSTRUCTOR) {
            let name = Ident { name: CONSTRUCTOR.into(), span: class.name.span };
            let public = Modifiers::default().with(Public);
            let constructor = self.add_method(model, id, name, public, Vec::new(), None)?;
            members.push(DeclaredMember::Method(constructor, None));
        }
        lay_out(model, id, first_field);
        Ok(Declared { id, members })
    }

    fn declare_method(
        &mut self,
        model: &mut Model,
        class: ClassId,
        method: &syntax::Method,
    ) -> Result<MethodId> {
        let mut resolve = |ty| model.resolve_type(class.into(), ty);
        let returns = method.returns.as_ref().map(&mut resolve).transpose()?;
        let parameters =
            method.parameters.iter().map(|it| resolve(&it.ty)).collect::<Result<_>>()?;
        for path in &method.throws {
            let thrown = model.resolve_class(class.into(), path)?;
            if !model.is_subclass(thrown, model.library_class("Throwable")) {
                bail!(path.span(), "`{}` is not a `Throwable`", model.name(thrown));
            }
        }
        let mut name = method.name.clone();
        if method.is_constructor {
            name.name = CONSTRUCTOR.into();
        }
        self.add_method(model, class, name, method.modifiers, parameters, returns)
    }

    fn add_method(
        &mut self,
        model: &mut Model,
        class: ClassId,
        Ident { name, span }: Ident,
        modifiers: Modifiers,
        parameters: Vec<Type>,
        returns: Option<Type>,
    ) -> Result<MethodId> {
        let is_hidden = model.class(class).is_library() && !modifiers.has(Public);
        let next = self.signatures.len();
        let key = (name.clone(), parameters.clone(), is_hidden);
        let signature = *self.signatures.entry(key).or_insert(next);
        let is_virtual =
            !(modifiers.has(Static) || modifiers.has(Private) || &*name == CONSTRUCTOR);
        let next = Selector(self.selectors.len() as u32);
        let selector = is_virtual.then(|| *self.selectors.entry(signature).or_insert(next));
        let native =
            modifiers.has(Modifier::Native).then(|| Native::named(model.name(class), &name));
        if native == Some(None) {
            bail!(span, "the runtime has no native method `{name}`");
        }

        let id = MethodId(model.methods.len() as u32);
        let owner = &mut model.classes[class.index()];
        owner.overloads.entry(name.clone()).or_default().push(id);
        owner.methods.push(id);
        model.methods.push(MethodInfo {
            name,
            span,
            class,
            parameters,
            returns,
            modifiers,
            signature,
            selector,
            native: native.flatten(),
        });
        if !self.declared.insert((class, signature)) {
            bail!(span, "`{}` is already declared", model.describe(id));
        }
        Ok(id)
    }
}

fn check_supertypes(count: usize, class: &Ident) -> Result<()> {
    if count > limits::SUPERTYPES {
        let limit = limits::SUPERTYPES;
        bail!(
            class.span,
            "the hierarchy of `{class}` is too large: the limit is {limit} supertypes"
        );
    }
    Ok(())
}

fn declare_field(
    model: &mut Model,
    class: ClassId,
    modifiers: Modifiers,
    field: &Variable,
) -> Result<FieldId> {
    let ty = model.resolve_type(class.into(), &field.ty)?;
    let (id, name) = (FieldId(model.fields.len()), field.name.clone());
    if model.classes[class.index()].fields.insert(name.name.clone(), id).is_some() {
        bail!(name.span, "the field `{name}` is already declared");
    }
    let may_be_constant =
        field.is_final && (!matches!(ty, Type::Object(_)) || ty == model.string_type());
    let initializer = field.initializer.clone().filter(|_| may_be_constant);
    model.fields.push(FieldInfo {
        name,
        class,
        ty,
        modifiers,
        has_initializer: field.initializer.is_some(),
        constness: initializer.map_or(Constness::Variable, Constness::Unknown),
        address: None,
    });
    Ok(id)
}

/// Places the instance fields among `model.fields[first..]` after the superclass's. The widest
/// field that is aligned goes next, so narrow fields fill the gaps.
fn lay_out(model: &mut Model, class: ClassId, first: usize) {
    let superclass = model.class(class).def.superclass;
    let mut end = superclass.map_or(OBJECT_HEADER, |superclass| model.class(superclass).def.size);
    let mut fields: Vec<_> =
        model.fields[first..].iter_mut().filter(|it| !it.is_static()).collect();
    let mut waiting = [8, 4, 2, 1].map(|size| {
        let indices = (0..fields.len()).rev();
        (size, indices.filter(|&it| fields[it].ty.storage().size() == size).collect::<Vec<_>>())
    });
    let mut offsets = vec![0; fields.len()];
    while waiting.iter().any(|(_, indices)| !indices.is_empty()) {
        let mut aligned = waiting.iter_mut().filter(|(size, _)| end.is_multiple_of(*size));
        match aligned.find_map(|(size, indices)| Some((*size, indices.pop()?))) {
            Some((size, index)) => {
                offsets[index] = end;
                end += size;
            }
            None => end += 1,
        }
    }
    let def = &mut model.classes[class.index()].def;
    def.size = end;
    for (field, offset) in fields.iter_mut().zip(offsets) {
        field.address = Some(Address::Offset(offset));
        def.fields.push(Field { name: field.name.to_string(), ty: field.ty, offset });
    }
}
