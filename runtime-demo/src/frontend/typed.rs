//! The checked form of a method's body: names are resolved, conversions are explicit and constants
//! are folded.

use super::constant::Constant;
use super::model::{FieldId, Ty};
use super::syntax::{BinaryOp, Name, UnaryOp};
use crate::bytecode::{ClassId, MethodId, Type};

pub(super) struct Body {
    pub variables: Vec<Variable>,
    /// `this` is the first, if there is one.
    pub parameters: Vec<VariableId>,
    pub returns: Option<Type>,
    pub statements: Vec<Stmt>,
    /// It is a constructor of a class that declares `final` fields.
    pub freezes: bool,
}

/// Indexes [`Body::variables`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct VariableId(pub usize);

pub(super) struct Variable {
    /// `None` if the compiler made it up.
    pub name: Option<Name>,
    pub ty: Type,
}

/// A set of variables that may contain more than was put in, but never less.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Variables(u64);

impl Variables {
    pub const NONE: Self = Self(0);

    fn of(variable: VariableId) -> Self {
        Self(1 << (variable.0 % 64))
    }

    pub fn may_contain(self, variable: VariableId) -> bool {
        self.0 & Self::of(variable).0 != 0
    }

    pub fn union(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }

    pub fn assigned_in<'a>(list: impl IntoIterator<Item = &'a Expr>) -> Self {
        list.into_iter().fold(Self::NONE, |all, expr| all.union(expr.assigns))
    }
}

/// A statement that `break` or `continue` can name, by how many such statements are around it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Target(pub usize);

pub(super) struct Stmt {
    pub kind: StmtKind,
    pub line: u32,
}

pub(super) enum StmtKind {
    Expr(Expr),
    /// The variable is in scope to the end of its block. The initializer does not mention it.
    Declare(VariableId, Option<Expr>),
    Block(Vec<Stmt>),
    If {
        condition: Expr,
        then: Box<Stmt>,
        otherwise: Option<Box<Stmt>>,
    },
    Loop(Box<Loop>),
    Switch {
        target: Target,
        value: Expr,
        cases: Vec<Case>,
    },
    Labeled(Target, Box<Stmt>),
    Break(Target),
    Continue(Target),
    Return(Option<Expr>),
    Throw(Expr),
    TryCatch {
        body: Box<Stmt>,
        catches: Vec<Catch>,
    },
    TryFinally {
        body: Box<Stmt>,
        finally: Box<Stmt>,
    },
    Synchronized {
        monitor: Expr,
        body: Box<Stmt>,
        last_line: u32,
    },
    Initialize(ClassId),
}

impl StmtKind {
    pub fn at(self, line: u32) -> Stmt {
        Stmt { kind: self, line }
    }
}

pub(super) struct Loop {
    pub target: Target,
    pub condition: Expr,
    /// False for `do`.
    pub tests_first: bool,
    pub body: Stmt,
    pub update: Vec<Stmt>,
}

pub(super) struct Case {
    /// `None` for `default`.
    pub key: Option<i32>,
    pub statements: Vec<Stmt>,
}

pub(super) struct Catch {
    /// `None` takes everything.
    pub class: Option<ClassId>,
    pub variable: VariableId,
    pub body: Stmt,
}

pub(super) struct Expr {
    pub kind: Box<ExprKind>,
    pub ty: Ty,
    pub line: u32,
    /// The local variables that evaluating it may change.
    pub assigns: Variables,
}

pub(super) enum ExprKind {
    Constant(Constant),
    Null,
    ClassLock(ClassId),
    Read(Place),
    Assign(Place, Expr),
    /// Reads the place into `old`, then stores `value` there. A local variable is its own `old`.
    Update {
        place: Place,
        old: VariableId,
        value: Expr,
        yields_old: bool,
    },
    Length(Expr),
    /// Never [`UnaryOp::Plus`].
    Unary(UnaryOp, Expr),
    /// The operands are of one kind, except that a shift's count is an `int`.
    Binary(BinaryOp, Expr, Expr),
    Conditional {
        condition: Expr,
        then: Expr,
        otherwise: Expr,
    },
    /// From one numeric type to another.
    Convert(Expr, Type),
    /// A cast that can fail.
    Cast(Expr, ClassId),
    InstanceOf(Expr, ClassId),
    NullCheck(Expr),
    /// Evaluates the first for its effects, and yields the second.
    Sequence(Expr, Expr),
    /// String `+`, over two or more operands of any types.
    Concat(Vec<Expr>),
    /// A receiver is the first argument.
    Call {
        method: MethodId,
        dispatch: Dispatch,
        arguments: Vec<Expr>,
    },
    New {
        constructor: MethodId,
        arguments: Vec<Expr>,
    },
    NewArray {
        class: ClassId,
        lengths: Vec<Expr>,
    },
    ArrayLiteral {
        class: ClassId,
        elements: Vec<Expr>,
    },
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Dispatch {
    Static,
    /// To a known method, on a receiver that is not null.
    Direct,
    /// To a known method, on a receiver that may be null.
    NullChecked,
    Virtual,
}

/// Somewhere that holds a value.
pub(super) enum Place {
    Local(VariableId),
    Field(Expr, FieldId),
    /// With the expression that it was reached through, if that has to be evaluated.
    Static(Option<Expr>, FieldId),
    Element {
        array: Expr,
        index: Expr,
    },
}

impl Place {
    fn assigns(&self) -> Variables {
        match self {
            Self::Local(_) | Self::Static(None, _) => Variables::NONE,
            Self::Field(object, _) | Self::Static(Some(object), _) => object.assigns,
            Self::Element { array, index } => array.assigns.union(index.assigns),
        }
    }
}

impl Expr {
    pub fn new(kind: ExprKind, ty: impl Into<Ty>, line: u32) -> Self {
        use ExprKind as E;
        let assigns = match &kind {
            E::Constant(_) | E::Null | E::ClassLock(_) => Variables::NONE,
            E::Read(place) => place.assigns(),
            E::Assign(place, value) | E::Update { place, value, .. } => match place {
                Place::Local(variable) => Variables::of(*variable).union(value.assigns),
                _ => place.assigns().union(value.assigns),
            },
            E::Length(operand)
            | E::Unary(_, operand)
            | E::Convert(operand, _)
            | E::Cast(operand, _)
            | E::InstanceOf(operand, _)
            | E::NullCheck(operand) => operand.assigns,
            E::Binary(_, left, right) | E::Sequence(left, right) => {
                Variables::assigned_in([left, right])
            }
            E::Conditional { condition, then, otherwise } => {
                Variables::assigned_in([condition, then, otherwise])
            }
            E::Concat(list)
            | E::Call { arguments: list, .. }
            | E::New { arguments: list, .. }
            | E::NewArray { lengths: list, .. }
            | E::ArrayLiteral { elements: list, .. } => Variables::assigned_in(list),
        };
        Self { kind: Box::new(kind), ty: ty.into(), line, assigns }
    }

    pub fn int(value: i32) -> Self {
        Self::new(ExprKind::Constant(Constant::Int(value)), Ty::INT, 0)
    }

    pub fn boolean(value: bool) -> Self {
        Self::new(ExprKind::Constant(Constant::Boolean(value)), Ty::BOOLEAN, 0)
    }

    /// The value, if it is known. `(Object) "a"` has one, though it is no constant expression.
    pub fn value(&self) -> Option<&Constant> {
        match &*self.kind {
            ExprKind::Constant(constant) => Some(constant),
            _ => None,
        }
    }

    pub fn is_always(&self, truth: bool) -> bool {
        self.value() == Some(&Constant::Boolean(truth))
    }

    pub fn into_statement(self) -> Stmt {
        let line = self.line;
        StmtKind::Expr(self).at(line)
    }
}
