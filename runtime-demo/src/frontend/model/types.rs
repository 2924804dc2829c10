//! The types of expressions, and the relations between types.

use super::{ClassInfo, Model, OBJECT};
use crate::bytecode::{ClassId, ClassKind, Kind, MethodId, Type};

/// The type of an expression.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(in crate::frontend) enum Ty {
    Void,
    Null,
    Value(Type),
}

impl Ty {
    pub const BOOLEAN: Self = Self::Value(Type::Boolean);
    pub const CHAR: Self = Self::Value(Type::Char);
    pub const INT: Self = Self::Value(Type::Int);
    pub const LONG: Self = Self::Value(Type::Long);
    pub const DOUBLE: Self = Self::Value(Type::Double);

    pub fn is_integral(self) -> bool {
        matches!(self, Self::CHAR | Self::INT | Self::LONG)
    }

    pub fn is_numeric(self) -> bool {
        self.is_integral() || self == Self::DOUBLE
    }

    pub fn is_primitive(self) -> bool {
        self.is_numeric() || self == Self::BOOLEAN
    }

    pub fn is_reference(self) -> bool {
        matches!(self, Self::Null | Self::Value(Type::Object(_)))
    }

    pub fn class(self) -> Option<ClassId> {
        match self {
            Self::Value(Type::Object(class)) => Some(class),
            _ => None,
        }
    }

    /// The type of a variable that could hold the value. Only meaningful if there is a value.
    pub fn stored(self) -> Type {
        match self {
            Self::Value(ty) => ty,
            Self::Null | Self::Void => Type::Object(OBJECT),
        }
    }

    pub fn kind(self) -> Kind {
        self.stored().kind()
    }
}

impl From<Type> for Ty {
    fn from(ty: Type) -> Self {
        Self::Value(ty)
    }
}

impl From<ClassId> for Ty {
    fn from(class: ClassId) -> Self {
        Self::Value(Type::Object(class))
    }
}

impl From<Option<Type>> for Ty {
    fn from(returns: Option<Type>) -> Self {
        returns.map_or(Self::Void, Self::Value)
    }
}

/// Whether `from` is `to`, or a narrower kind of number.
fn widens(from: Type, to: Type) -> bool {
    use Type::{Char, Double, Int, Long};
    from == to
        || matches!((from, to), (Char, Int) | (Char | Int, Long) | (Char | Int | Long, Double))
}

impl Model {
    pub fn element_type(&self, class: ClassId) -> Option<Type> {
        match self.class(class).def.kind {
            ClassKind::Array(element) => Some(element),
            _ => None,
        }
    }

    pub fn array_of(&mut self, element: Type) -> ClassId {
        if let Some(&array) = self.arrays.get(&element) {
            return array;
        }
        let name = format!("{}[]", self.type_name(element));
        let array = self.add_derived_class(name, ClassKind::Array(element), vec![OBJECT]);
        self.classes[array.index()].def.is_final = match element {
            Type::Object(class) => self.class(class).def.is_final,
            _ => true,
        };
        self.arrays.insert(element, array);
        array
    }

    fn add_derived_class(
        &mut self,
        name: String,
        kind: ClassKind,
        parents: Vec<ClassId>,
    ) -> ClassId {
        let id = ClassId(self.classes.len() as u32);
        self.charge(64 + name.len() / 4);
        self.classes.push(ClassInfo::new(id, name, kind));
        self.set_parents(id, parents);
        id
    }

    /// Records a class's superclass and interfaces, whose own parents must be known.
    pub(super) fn set_parents(&mut self, id: ClassId, parents: Vec<ClassId>) {
        let inherited = parents.iter().flat_map(|&parent| &self.class(parent).lineage).copied();
        let (mut interfaces, superclasses): (Vec<_>, Vec<_>) =
            inherited.partition(|&ancestor| self.class(ancestor).is_interface());
        self.charge(4 * (interfaces.len() + superclasses.len()));
        interfaces.sort_unstable();
        interfaces.dedup();
        // Each interface repeats `Object` after the superclass's own line has ended with it.
        let superclasses = superclasses.split_inclusive(|&class| class == OBJECT).next();

        let class = &mut self.classes[id.index()];
        class.lineage = [&[id], superclasses.unwrap_or_default(), &interfaces].concat();
        class.supertypes = class.lineage.clone();
        class.supertypes.sort_unstable();
        class.def.superclass = parents.first().copied();
        class.def.interfaces = interfaces;
        class.parents = parents;
    }

    pub fn is_subclass(&self, class: ClassId, of: ClassId) -> bool {
        self.charge(1);
        match (self.element_type(class), self.element_type(of)) {
            _ if class == of => true,
            (Some(Type::Object(a)), Some(Type::Object(b))) => self.is_subclass(a, b),
            _ if self.class(of).is_intersection => {
                self.class(of).parents.iter().all(|&parent| self.is_subclass(class, parent))
            }
            _ => self.class(class).supertypes.binary_search(&of).is_ok(),
        }
    }

    /// Whether a value of type `from` may be passed for a parameter of type `to`.
    pub fn is_subtype(&self, from: Ty, to: Type) -> bool {
        match (from, to) {
            (Ty::Null, Type::Object(_)) => true,
            (Ty::Value(Type::Object(from)), Type::Object(to)) => self.is_subclass(from, to),
            (Ty::Value(from), to) => widens(from, to),
            _ => false,
        }
    }

    /// Whether one object could be of both classes, as a cast, `instanceof` and `==` require.
    pub fn may_overlap(&self, a: ClassId, b: ClassId) -> bool {
        let admits = |interface: ClassId, other: ClassId| {
            self.class(interface).is_interface()
                && !self.class(other).def.is_final
                && self.element_type(other).is_none()
        };
        let each_parent = |intersection: ClassId, other| {
            self.class(intersection).parents.iter().all(|&parent| self.may_overlap(parent, other))
        };
        match (self.element_type(a), self.element_type(b)) {
            (Some(Type::Object(a)), Some(Type::Object(b))) => self.may_overlap(a, b),
            _ if self.class(a).is_intersection => each_parent(a, b),
            _ if self.class(b).is_intersection => each_parent(b, a),
            _ => self.is_subclass(a, b) || self.is_subclass(b, a) || admits(a, b) || admits(b, a),
        }
    }

    /// The most specific type of which both classes are subtypes.
    pub fn common_supertype(&mut self, a: ClassId, b: ClassId) -> ClassId {
        if self.is_subclass(a, b) {
            return b;
        } else if self.is_subclass(b, a) {
            return a;
        }
        if let (Some(Type::Object(a)), Some(Type::Object(b))) =
            (self.element_type(a), self.element_type(b))
        {
            let element = self.common_supertype(a, b);
            return self.array_of(Type::Object(element));
        }
        let mut shared = self.class(a).lineage.clone();
        shared.retain(|&ancestor| self.is_subclass(b, ancestor));
        let mut parents = self.most_derived(&shared, |class| class);
        if let [only] = parents[..] {
            return only;
        }
        if let Some(&known) = self.intersections.get(&parents) {
            return known;
        }
        let key = parents.clone();
        let name = parents.iter().map(|&parent| self.name(parent)).collect::<Vec<_>>().join(" & ");
        if self.class(parents[0]).is_interface() {
            parents.insert(0, OBJECT);
        }
        let intersection = self.add_derived_class(name, ClassKind::Abstract, parents);
        let class = &mut self.classes[intersection.index()];
        class.is_intersection = true;
        self.intersections.insert(key, intersection);
        intersection
    }

    /// The items whose class is not a supertype of another item's.
    pub(super) fn most_derived<T: Copy>(
        &self,
        items: &[T],
        class: impl Fn(T) -> ClassId,
    ) -> Vec<T> {
        let is_above = |a, b| a != b && self.is_subclass(b, a);
        let is_lowest = |item: &T| !items.iter().any(|&other| is_above(class(*item), class(other)));
        items.iter().copied().filter(is_lowest).collect()
    }

    pub fn type_name(&self, ty: impl Into<Ty>) -> &str {
        match ty.into() {
            Ty::Void => "void",
            Ty::Null => "null",
            Ty::BOOLEAN => "boolean",
            Ty::CHAR => "char",
            Ty::INT => "int",
            Ty::LONG => "long",
            Ty::DOUBLE => "double",
            Ty::Value(Type::Object(class)) => self.name(class),
        }
    }

    /// `(int, String)`. A long list is cut short.
    pub fn type_list(&self, types: impl IntoIterator<Item = impl Into<Ty>>) -> String {
        let mut types = types.into_iter();
        let mut names: Vec<&str> = types.by_ref().take(12).map(|ty| self.type_name(ty)).collect();
        names.extend(types.next().map(|_| "..."));
        self.charge(names.iter().map(|name| name.len() / 16).sum());
        format!("({})", names.join(", "))
    }

    /// `Class.method(int, String)`, or `Class(int)` for a constructor.
    pub fn describe(&self, id: MethodId) -> String {
        let method = self.method(id);
        let class = self.name(method.class);
        let parameters = self.type_list(method.parameters.iter().copied());
        if method.is_constructor() {
            format!("{class}{parameters}")
        } else {
            format!("{class}.{}{parameters}", method.name)
        }
    }
}
