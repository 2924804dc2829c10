//! The rules of overriding, and which method each call on a class runs.

use super::{Model, OBJECT};
use crate::bytecode::{ClassId, ClassKind, MethodId, Origin, Type};
use crate::frontend::diagnostic::{Result, bail};
use crate::frontend::source::Span;
use crate::frontend::syntax::Modifier::{
    Abstract, Default, Final, Override, Private, Protected, Public, Static,
};

impl Model {
    /// Checks the methods that a class declares and inherits against each other, and fills in its
    /// dispatch table.
    pub(super) fn inherit(&mut self, id: ClassId) -> Result<()> {
        let class = self.class(id);
        let mut methods: Vec<MethodId> =
            class.lineage.iter().flat_map(|&it| &self.class(it).methods).copied().collect();
        self.spend(4 * methods.len(), class.span)?;
        methods.retain(|&it| self.method(it).class == id || self.is_inheritable(it));
        // The sort is stable, so each group keeps the order of the lineage.
        methods.sort_by_key(|&it| self.method(it).signature);

        let mut dispatch = Vec::new();
        for group in methods.chunk_by(|&a, &b| self.method(a).signature == self.method(b).signature)
        {
            let chosen = self.choose(id, group)?;
            let method = self.method(chosen);
            let (ClassKind::Concrete, Some(selector)) = (class.def.kind, method.selector) else {
                continue;
            };
            let may_lack =
                class.origin == Origin::Separate && self.class(method.class).is_interface();
            if method.is(Abstract) && !may_lack {
                let (name, missing) = (self.name(id), self.describe(chosen));
                bail!(class.span, "`{name}` is not abstract, and does not implement `{missing}`");
            }
            dispatch.push((selector, (!method.is(Abstract)).then_some(chosen)));
        }
        self.classes[id.index()].def.dispatch = dispatch;
        Ok(())
    }

    /// The method that stands for a group with one signature, in the order of `class`'s lineage.
    fn choose(&self, class: ClassId, group: &[MethodId]) -> Result<MethodId> {
        let (first, others) = (group[0], &group[1..]);
        let method = self.method(first);
        let is_own = method.class == class;
        let span = if is_own { method.span } else { self.class(class).span };
        self.spend(1, span)?;
        if is_own && method.is(Override) && (others.is_empty() || method.is(Static)) {
            bail!(span, "`{}` has `@Override`, but overrides nothing", self.describe(first));
        }
        let is_from_class = !self.class(method.class).is_interface();
        if is_own || is_from_class && !method.is(Abstract) {
            others.iter().try_for_each(|&other| self.check_override(first, other, span))?;
            return Ok(first);
        }

        let unrelated = self.most_derived(group, |it| self.method(it).class);
        let has_default = unrelated.iter().any(|&it| self.method(it).is(Default));
        let fits_all = |&it: &MethodId| unrelated.iter().all(|&other| self.returns_fit(it, other));
        if let [a, b, ..] = unrelated[..]
            && (has_default && !is_from_class || !unrelated.iter().any(fits_all))
        {
            let (name, a, b) = (self.name(class), self.describe(a), self.describe(b));
            bail!(span, "`{name}` inherits the conflicting methods `{a}` and `{b}`");
        }
        Ok(if is_from_class { first } else { unrelated[0] })
    }

    fn check_override(&self, new_id: MethodId, old_id: MethodId, span: Span) -> Result<()> {
        let (new, old) = (self.method(new_id), self.method(old_id));
        let openness = |id| [Private, Protected, Public].map(|it| self.method(id).is(it));
        let rank = |[private, protected, public]: [bool; 3]| (!private, public, protected);
        let reason = if new.is(Static) != old.is(Static) {
            "only one of them is static"
        } else if old.is(Final) {
            "that method is final"
        } else if !self.returns_fit(new_id, old_id) {
            "its return type does not fit"
        } else if rank(openness(new_id)) < rank(openness(old_id)) {
            "its access is weaker"
        } else if new.is(Default) && old.class == OBJECT {
            "a default method cannot replace one of `Object`'s"
        } else {
            return Ok(());
        };
        let (new, old) = (self.describe(new_id), self.describe(old_id));
        bail!(span, "`{new}` cannot override `{old}`: {reason}")
    }

    /// Whether what `new` returns would do for a caller of `old`.
    pub(super) fn returns_fit(&self, new: MethodId, old: MethodId) -> bool {
        match (self.method(new).returns, self.method(old).returns) {
            (Some(Type::Object(new)), Some(Type::Object(old))) => self.is_subclass(new, old),
            (new, old) => new == old,
        }
    }
}
