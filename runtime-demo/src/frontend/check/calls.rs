//! Calls of methods and constructors, and the choice among overloads.

use super::Checker;
use super::conversions::{boxing, convert};
use super::names::Qualifier;
use crate::bytecode::{ClassId, ClassKind, MethodId, Type};
use crate::frontend::diagnostic::{Error, Result, bail};
use crate::frontend::model::{CONSTRUCTOR, OBJECT, Ty};
use crate::frontend::source::Span;
use crate::frontend::syntax::Modifier::{Abstract, Private, Static};
use crate::frontend::syntax::{self, ExprKind as Syntax, Ident, Path};
use crate::frontend::typed::{Dispatch, Expr, ExprKind};

/// What a call's method is looked for in.
enum Receiver {
    /// There is no dot, and this class or one around it has a method of the name.
    Implicit(ClassId),
    Class,
    Value(Expr),
}

impl Checker<'_> {
    pub(super) fn call(
        &mut self,
        target: Option<&syntax::Expr>,
        name: &Ident,
        arguments: &[syntax::Expr],
    ) -> Result<Expr> {
        let (receiver, candidates) = self.candidates(target, name)?;
        let (id, arguments) = self.apply(&candidates, arguments, name.span)?;
        self.finish_call(receiver, target.map(|target| &target.kind), id, name, arguments)
    }

    fn candidates(
        &mut self,
        target: Option<&syntax::Expr>,
        name: &Ident,
    ) -> Result<(Receiver, Vec<MethodId>)> {
        let (class, receiver) = match target.map(|it| self.qualifier(it)).transpose()? {
            Some(Qualifier::Class(class)) => (class, Receiver::Class),
            Some(Qualifier::Value(value)) => (self.class_of(&value, name)?, Receiver::Value(value)),
            None => {
                for class in self.model.enclosing(self.viewer.class) {
                    let methods = self.model.find_methods(self.viewer, class, &name.name);
                    if !methods.is_empty() {
                        return Ok((Receiver::Implicit(class), methods));
                    }
                }
                return Err(self.model.missing_member("method", self.viewer.class, name));
            }
        };
        let methods = self.model.find_methods(self.viewer, class, &name.name);
        if methods.is_empty() {
            return Err(self.model.missing_member("method", class, name));
        }
        Ok((receiver, methods))
    }

    fn finish_call(
        &mut self,
        receiver: Receiver,
        target: Option<&Syntax>,
        id: MethodId,
        name: &Ident,
        mut arguments: Vec<Expr>,
    ) -> Result<Expr> {
        let span = name.span;
        let method = self.model.method(id);
        let returns = method.returns;
        let dispatch = match target {
            _ if method.is(Static) => Dispatch::Static,
            Some(Syntax::Super) if method.is(Abstract) => {
                bail!(span, "`super` cannot call the abstract method `{}`", self.model.describe(id))
            }
            Some(Syntax::Super) => Dispatch::Direct,
            None | Some(Syntax::This) if method.is(Private) => Dispatch::Direct,
            _ if method.is(Private) => Dispatch::NullChecked,
            _ => Dispatch::Virtual,
        };
        let mut discarded = None;
        match (receiver, dispatch) {
            (Receiver::Value(_), Dispatch::Static)
                if self.model.class(method.class).is_interface() =>
            {
                bail!(span, "the static method `{name}` must be called on its interface")
            }
            (Receiver::Value(value), Dispatch::Static) => discarded = Some(value),
            (_, Dispatch::Static) => {}
            (Receiver::Class, _) => bail!(span, "the instance method `{name}` needs an object"),
            (Receiver::Implicit(owner), _) => arguments.insert(0, self.implicit_this(owner, name)?),
            (Receiver::Value(value), _) => arguments.insert(0, value),
        }
        let call = self.node(ExprKind::Call { method: id, dispatch, arguments }, returns, span);
        Ok(match discarded {
            Some(value) => self.node(ExprKind::Sequence(value, call), returns, span),
            None => call,
        })
    }

    pub(super) fn new_object(
        &mut self,
        path: &Path,
        arguments: &[syntax::Expr],
        span: Span,
    ) -> Result<Expr> {
        let class = self.model.resolve_class(self.viewer, path)?;
        if self.model.class(class).def.kind != ClassKind::Concrete {
            bail!(path.span(), "`{}` is abstract, so it has no instances", self.model.name(class));
        }
        let (constructor, arguments) = self.constructor(class, arguments, span)?;
        Ok(self.node(ExprKind::New { constructor, arguments }, class, span))
    }

    pub(super) fn constructor(
        &mut self,
        class: ClassId,
        arguments: &[syntax::Expr],
        span: Span,
    ) -> Result<(MethodId, Vec<Expr>)> {
        let candidates = self.model.find_methods(self.viewer, class, CONSTRUCTOR);
        if candidates.is_empty() {
            let constructors = format!("the constructors of `{}`", self.model.name(class));
            return Err(Error::unsupported(span, constructors));
        }
        self.apply(&candidates, arguments, span)
    }

    /// Checks arguments, chooses the method for them, and converts them to its parameters' types.
    fn apply(
        &mut self,
        candidates: &[MethodId],
        arguments: &[syntax::Expr],
        span: Span,
    ) -> Result<(MethodId, Vec<Expr>)> {
        let mut values = Vec::with_capacity(arguments.len() + 1);
        for argument in arguments {
            values.push(self.value(argument)?);
        }
        let types: Vec<Ty> = values.iter().map(|value| value.ty).collect();
        let id = self.choose(candidates, &types, span)?;
        self.runs_code = true;
        let parameters = &self.model.method(id).parameters;
        Ok((id, values.into_iter().zip(parameters).map(|(it, &ty)| convert(it, ty)).collect()))
    }

    fn choose(&self, candidates: &[MethodId], types: &[Ty], span: Span) -> Result<MethodId> {
        let model = &*self.model;
        model.spend(candidates.len() * (1 + types.len()), span)?;
        let (applicable, private): (Vec<MethodId>, Vec<MethodId>) = candidates
            .iter()
            .filter(|&&id| self.accepts(id, types, |from, to| model.is_subtype(from, to)))
            .partition(|&&id| {
                model.may_access(self.viewer, model.method(id).class, model.method(id).modifiers)
            });
        let is_as_specific = |a: MethodId, b: MethodId| {
            let mut pairs = model.method(a).parameters.iter().zip(&model.method(b).parameters);
            pairs.all(|(&a, &b)| model.is_subtype(a.into(), b))
        };
        let better = |best, other| if is_as_specific(other, best) { other } else { best };
        let Some(best) = applicable.iter().copied().reduce(better) else {
            if let Some(&id) = private.first() {
                bail!(span, "`{}` is private", model.describe(id));
            }
            return Err(self.nothing_applies(candidates, types, span));
        };
        if let Some(&rival) = applicable.iter().find(|&&other| !is_as_specific(best, other)) {
            let (best, rival) = (model.describe(best), model.describe(rival));
            bail!(span, "this call is ambiguous: both `{best}` and `{rival}` match");
        }
        // Java would choose an overload that prints the characters, and the library has none.
        let method = model.method(best);
        if let [Ty::Value(Type::Object(argument))] = *types
            && model.element_type(argument) == Some(Type::Char)
            && model.class(method.class).is_library()
            && method.parameters == [Type::Object(OBJECT)]
            && candidates.len() > 1
            && &*method.name != "equals"
        {
            return Err(Error::unsupported(span, "the library's `char[]` overloads"));
        }
        Ok(best)
    }

    fn accepts(&self, id: MethodId, types: &[Ty], fits: impl Fn(Ty, Type) -> bool) -> bool {
        let parameters = &self.model.method(id).parameters;
        parameters.len() == types.len() && types.iter().zip(parameters).all(|(&a, &b)| fits(a, b))
    }

    fn nothing_applies(&self, candidates: &[MethodId], types: &[Ty], span: Span) -> Error {
        let model = &*self.model;
        let fits_boxed = |from: Ty, to: Type| {
            model.is_subtype(from, to) || from != OBJECT.into() && self.would_box(from, to.into())
        };
        if candidates.iter().any(|&id| self.accepts(id, types, fits_boxed)) {
            return boxing(span);
        }
        let method = model.method(candidates[0]);
        let class = model.name(method.class);
        let name = if method.is_constructor() {
            class.to_owned()
        } else {
            format!("{class}.{}", method.name)
        };
        let given = model.type_list(types.iter().copied());
        let message = match candidates {
            _ if model.class(method.class).is_library() => {
                format!("`{name}{given}` is not in the supported subset")
            }
            &[only] => format!("`{}` cannot be called with `{given}`", model.describe(only)),
            _ => format!("no overload of `{name}` can be called with `{given}`"),
        };
        Error::new(span, message)
    }
}
