//! Checks and emits every body, and puts the program together.

use std::sync::Arc;

use rustc_hash::{FxHashMap, FxHashSet};

use super::check::Checker;
use super::diagnostic::{Error, Result, bail};
use super::emit::emit;
use super::model::{Address, Constness, Declared, DeclaredMember, FieldId, Model};
use super::source::{Source, Span};
use super::syntax::{self, Modifier};
use super::typed::Body;
use crate::bytecode::{
    ClassId, Method, MethodId, Program, SourceFile, StaticField, StaticId, Type,
};

/// `classes` has each class after its supertypes, and `main` is looked for in `first_file`.
pub(super) fn link(
    model: &mut Model,
    classes: &[Declared<'_>],
    files: &[Source],
    first_file: u32,
) -> Result<Program> {
    let statics = place_statics(model, files)?;
    let mut linker = Linker { model, files, methods: Vec::new(), first_error: None };
    let supertypes = classes.iter().map(|class| linker.plan_initializer(class));
    let supertypes = supertypes.collect::<Result<Vec<_>>>()?;
    for (class, supertypes) in classes.iter().zip(&supertypes) {
        linker.class(class, supertypes);
    }
    if let Some(error) = linker.first_error.take() {
        return Err(error);
    }
    let entry = linker.entry(first_file)?;

    let Linker { model, mut methods, .. } = linker;
    methods.sort_by_key(|&(id, _)| id);
    let source_file = |file: &Source| SourceFile {
        name: file.name().to_owned(),
        text: file.shared_text(),
        origin: file.origin(),
    };
    let span = |member: &DeclaredMember<'_>| match *member {
        DeclaredMember::Method(id, Some(syntax::Method { name, body: Some(body), .. })) => {
            Some((id, name.span.start as usize..body.close.end as usize))
        }
        _ => None,
    };
    Ok(Program {
        sources: files.iter().map(source_file).collect(),
        classes: model.classes_from(0),
        methods: methods.into_iter().map(|(_, method)| method).collect(),
        spans: classes.iter().flat_map(|class| &class.members).filter_map(span).collect(),
        statics,
        strings: model.strings_from(0),
        entry,
    })
}

/// Finds out which fields are constants, and gives the other static ones their ids.
fn place_statics(model: &mut Model, files: &[Source]) -> Result<Vec<StaticField>> {
    let mut statics = Vec::new();
    for id in (0..model.fields.len()).map(FieldId) {
        let class = model.field(id).class;
        let is_constant = Checker::new(model, files, class).field_constant(id)?.is_some();
        let field = &mut model.fields[id.0];
        if field.is_static() && !is_constant {
            field.address = Some(Address::Static(StaticId(statics.len() as u32)));
            statics.push(StaticField { name: field.name.to_string(), class, ty: field.ty });
        }
    }
    Ok(statics)
}

struct Linker<'a> {
    model: &'a mut Model,
    files: &'a [Source],
    methods: Vec<(MethodId, Arc<Method>)>,
    /// Bodies are not checked in the order of the source, so all are, and the earliest error kept.
    first_error: Option<Error>,
}

impl Linker<'_> {
    fn checker(&mut self, class: ClassId) -> Checker<'_> {
        Checker::new(self.model, self.files, class)
    }

    /// Gives a class an initializer if it needs one, and lists the supertypes that it initializes.
    fn plan_initializer(&mut self, class: &Declared<'_>) -> Result<Vec<ClassId>> {
        let info = self.model.class(class.id);
        let mut supertypes = Vec::from_iter(info.def.superclass);
        if !info.is_interface() {
            self.interfaces_with_code(class.id, &mut FxHashSet::default(), &mut supertypes);
        }
        self.model.spend(1, info.span)?;
        supertypes.retain(|&it| self.model.class(it).def.initializer.is_some());
        let has_code = class.members.iter().any(|member| match *member {
            DeclaredMember::Field(id, _) => {
                let field = self.model.field(id);
                field.is_static()
                    && field.has_initializer
                    && matches!(field.constness, Constness::Variable)
            }
            DeclaredMember::Method(..) => false,
            DeclaredMember::StaticBlock(_) => true,
        });
        if has_code || !supertypes.is_empty() {
            let initializer = self.model.add_static_method(class.id, "<clinit>", Vec::new());
            self.model.classes[class.id.index()].def.initializer = Some(initializer);
        }
        Ok(supertypes)
    }

    /// Lists the superinterfaces that have instance methods with bodies, each after its own.
    fn interfaces_with_code(
        &self,
        class: ClassId,
        seen: &mut FxHashSet<ClassId>,
        found: &mut Vec<ClassId>,
    ) {
        for &interface in self.model.class(class).parents.iter().skip(1) {
            self.model.charge(1);
            if seen.insert(interface) {
                self.interfaces_with_code(interface, seen, found);
                let mut methods =
                    self.model.class(interface).methods.iter().map(|&it| self.model.method(it));
                if methods.any(|it| !it.is(Modifier::Abstract) && !it.is(Modifier::Static)) {
                    found.push(interface);
                }
            }
        }
    }

    fn class(&mut self, class: &Declared<'_>, supertypes: &[ClassId]) {
        let mut chained = FxHashMap::default();
        for member in &class.members {
            if let DeclaredMember::Method(id, written) = *member {
                let body = self.body(class, id, written, &mut chained);
                self.add(id, body);
            }
        }
        if let Some(id) = self.model.class(class.id).def.initializer {
            let body = self.checker(class.id).class_initializer(class, supertypes);
            self.add(id, body);
        }
    }

    /// `chained` maps each of the class's constructors so far to the one that it calls.
    fn body(
        &mut self,
        class: &Declared<'_>,
        id: MethodId,
        written: Option<&syntax::Method>,
        chained: &mut FxHashMap<MethodId, MethodId>,
    ) -> Result<Body> {
        if let Some(method) = written.filter(|method| !method.is_constructor) {
            return self.checker(class.id).method(id, method);
        }
        let (body, callee) = self.checker(class.id).constructor_body(id, written, class)?;
        let span = self.model.method(id).span;
        for reached in std::iter::successors(callee, |callee| chained.get(callee).copied()) {
            self.model.spend(1, span)?;
            if reached == id {
                bail!(span, "the constructor `{}` calls itself", self.model.describe(id));
            }
        }
        chained.extend(callee.map(|callee| (id, callee)));
        Ok(body)
    }

    fn add(&mut self, id: MethodId, body: Result<Body>) {
        match body.and_then(|body| self.emit(id, &body)) {
            Ok(method) => self.methods.push((id, Arc::new(method))),
            Err(error) => {
                self.first_error =
                    self.first_error.take().into_iter().chain([error]).min_by_key(Error::position);
            }
        }
    }

    fn emit(&mut self, id: MethodId, body: &Body) -> Result<Method> {
        let info = self.model.method(id);
        let (name, class, span, selector) =
            (info.name.clone(), info.class, info.span, info.selector);
        let (is_static, is_final) = (info.is(Modifier::Static), info.is(Modifier::Final));
        let initialized = (is_static || info.is_constructor()).then_some(class);
        let method = emit(self.model, body, &name, class, initialized, span)?;
        Ok(Method { is_static, is_final, is_synthetic: false, selector, ..method })
    }

    fn entry(&mut self, file: u32) -> Result<MethodId> {
        let parameters = vec![Type::Object(self.model.array_of(self.model.string_type()))];
        let mains = (0..).map(MethodId).zip(&self.model.methods).filter(|(_, method)| {
            (&*method.name, &method.parameters, method.returns) == ("main", &parameters, None)
                && method.is(Modifier::Static)
                && method.span.file == file
        });
        let Some((main, info)) = mains.min_by_key(|(_, method)| method.span.start) else {
            bail!(Span { file, start: 0, end: 0 }, "this file has no `static void main(String[])`");
        };
        let (class, span) = (info.class, info.span);
        let id = self.model.add_static_method(class, "<entry>", parameters);
        let body = self.checker(class).entry(main);
        let method = emit(self.model, &body, "<entry>", class, None, span)?;
        self.methods.push((id, Arc::new(method)));
        Ok(id)
    }
}
