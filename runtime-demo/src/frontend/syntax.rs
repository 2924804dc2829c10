//! The syntax tree. It holds only constructs of the subset; the parser refuses the rest.

use std::fmt::{self, Display};
use std::sync::Arc;

use super::constant::Constant;
use super::source::Span;

pub(super) type Name = Arc<str>;

#[derive(Clone, Debug)]
pub(super) struct Ident {
    pub name: Name,
    pub span: Span,
}

impl Display for Ident {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.name)
    }
}

/// One file.
#[derive(Debug)]
pub(super) struct Unit {
    pub package: Option<Path>,
    pub classes: Vec<Class>,
}

/// Names joined by dots. It is never empty.
#[derive(Clone, Debug)]
pub(super) struct Path(pub Arc<[Ident]>);

impl Path {
    pub fn span(&self) -> Span {
        self.0[0].span.to(self.0[self.0.len() - 1].span)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Modifier {
    Public,
    Protected,
    Private,
    Static,
    Final,
    Abstract,
    Default,
    Synchronized,
    Volatile,
    Native,
    Override,
}

#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Modifiers(u16);

impl Modifiers {
    pub fn has(self, modifier: Modifier) -> bool {
        self.0 & (1 << modifier as u16) != 0
    }

    pub fn with(self, modifier: Modifier) -> Self {
        Self(self.0 | (1 << modifier as u16))
    }
}

/// A class or an interface. Its modifiers, and its members', include those that Java implies.
#[derive(Debug)]
pub(super) struct Class {
    pub name: Ident,
    pub modifiers: Modifiers,
    pub is_interface: bool,
    pub superclass: Option<Path>,
    pub interfaces: Vec<Path>,
    pub members: Vec<Member>,
    pub classes: Vec<Class>,
}

#[derive(Debug)]
pub(super) enum Member {
    Field(Modifiers, Variable),
    Method(Method),
    StaticBlock(Block),
}

/// A method or a constructor.
#[derive(Debug)]
pub(super) struct Method {
    pub name: Ident,
    pub modifiers: Modifiers,
    pub is_constructor: bool,
    /// `None` for `void`.
    pub returns: Option<Type>,
    pub parameters: Vec<Variable>,
    pub throws: Vec<Path>,
    /// The `this(..)` or `super(..)` that starts a constructor.
    pub chained: Option<ConstructorCall>,
    pub body: Option<Block>,
}

#[derive(Debug)]
pub(super) struct ConstructorCall {
    pub is_super: bool,
    pub arguments: Vec<Expr>,
    pub span: Span,
}

/// One declared field, parameter or local.
#[derive(Clone, Debug)]
pub(super) struct Variable {
    pub name: Ident,
    pub ty: Type,
    pub is_final: bool,
    pub initializer: Option<Arc<Expr>>,
}

#[derive(Clone, Debug)]
pub(super) struct Type {
    pub base: BaseType,
    pub dimensions: u32,
    pub span: Span,
}

#[derive(Clone, Debug)]
pub(super) enum BaseType {
    Boolean,
    Char,
    Int,
    Long,
    Double,
    Class(Path),
}

#[derive(Debug)]
pub(super) struct Block {
    pub statements: Vec<Stmt>,
    pub open: Span,
    pub close: Span,
}

#[derive(Debug)]
pub(super) struct Stmt {
    pub kind: StmtKind,
    /// The first token.
    pub span: Span,
}

#[derive(Debug)]
pub(super) enum StmtKind {
    Empty,
    Block(Block),
    Locals(Vec<Variable>),
    Expr(Box<Expr>),
    If { condition: Box<Expr>, then: Box<Stmt>, otherwise: Option<Box<Stmt>> },
    While { condition: Box<Expr>, body: Box<Stmt> },
    Do { body: Box<Stmt>, condition: Box<Expr> },
    For { init: Vec<Stmt>, condition: Option<Box<Expr>>, update: Vec<Stmt>, body: Box<Stmt> },
    ForEach { variable: Box<Variable>, array: Box<Expr>, body: Box<Stmt> },
    Switch { value: Box<Expr>, cases: Vec<Case> },
    Labeled { label: Ident, body: Box<Stmt> },
    Break(Option<Ident>),
    Continue(Option<Ident>),
    Return(Option<Box<Expr>>),
    Throw(Box<Expr>),
    Try { body: Box<Block>, catches: Vec<Catch>, finally: Option<Box<Block>> },
    Synchronized { monitor: Box<Expr>, body: Block },
}

/// One label of a `switch`, and the statements up to the next.
#[derive(Debug)]
pub(super) struct Case {
    /// `None` for `default`.
    pub value: Option<Box<Expr>>,
    pub span: Span,
    pub statements: Vec<Stmt>,
}

#[derive(Debug)]
pub(super) struct Catch {
    pub variable: Variable,
    pub body: Block,
}

#[derive(Debug)]
pub(super) struct Expr {
    pub kind: ExprKind,
    /// The token that best stands for the expression: its operator, or the member's name.
    pub span: Span,
    /// The number of levels in this tree.
    pub height: u32,
}

#[derive(Debug)]
pub(super) enum ExprKind {
    Literal(Constant),
    Null,
    This,
    /// Only ever the target of a field access or a call.
    Super,
    Name(Ident),
    Parenthesized(Box<Expr>),
    Field {
        target: Box<Expr>,
        name: Ident,
    },
    Index {
        array: Box<Expr>,
        index: Box<Expr>,
    },
    Call {
        target: Option<Box<Expr>>,
        name: Ident,
        arguments: Vec<Expr>,
    },
    New {
        class: Path,
        arguments: Vec<Expr>,
    },
    /// `new T[a][b][]`, where `ty` is the type of the whole.
    NewArray {
        ty: Type,
        lengths: Vec<Expr>,
    },
    /// `{a, b}`, with a type if it is written `new T[] {a, b}`.
    ArrayLiteral {
        ty: Option<Type>,
        elements: Vec<Expr>,
    },
    Unary {
        op: UnaryOp,
        operand: Box<Expr>,
    },
    /// `++` is [`BinaryOp::Add`], and `--` is [`BinaryOp::Sub`].
    Step {
        op: BinaryOp,
        is_postfix: bool,
        target: Box<Expr>,
    },
    Binary {
        op: BinaryOp,
        left: Box<Expr>,
        right: Box<Expr>,
    },
    Assign {
        op: Option<BinaryOp>,
        target: Box<Expr>,
        value: Box<Expr>,
    },
    Conditional {
        condition: Box<Expr>,
        then: Box<Expr>,
        otherwise: Box<Expr>,
    },
    Cast {
        ty: Type,
        operand: Box<Expr>,
    },
    InstanceOf {
        operand: Box<Expr>,
        ty: Type,
    },
}

impl ExprKind {
    /// The height of the tallest operand.
    pub fn operand_height(&self) -> u32 {
        let tallest = |list: &[Expr]| list.iter().map(|expr| expr.height).max().unwrap_or(0);
        match self {
            Self::Literal(_) | Self::Null | Self::This | Self::Super | Self::Name(_) => 0,
            Self::Parenthesized(operand)
            | Self::Field { target: operand, .. }
            | Self::Unary { operand, .. }
            | Self::Step { target: operand, .. }
            | Self::Cast { operand, .. }
            | Self::InstanceOf { operand, .. } => operand.height,
            Self::Index { array: left, index: right }
            | Self::Binary { left, right, .. }
            | Self::Assign { target: left, value: right, .. } => left.height.max(right.height),
            Self::Call { target, arguments, .. } => {
                tallest(arguments).max(target.as_ref().map_or(0, |target| target.height))
            }
            Self::New { arguments: list, .. }
            | Self::NewArray { lengths: list, .. }
            | Self::ArrayLiteral { elements: list, .. } => tallest(list),
            Self::Conditional { condition, then, otherwise } => {
                condition.height.max(then.height).max(otherwise.height)
            }
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum UnaryOp {
    Plus,
    Negate,
    Complement,
    Not,
}

impl Display for UnaryOp {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Plus => "+",
            Self::Negate => "-",
            Self::Complement => "~",
            Self::Not => "!",
        })
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum BinaryOp {
    Add,
    Sub,
    Mul,
    Div,
    Rem,
    And,
    Or,
    Xor,
    Shl,
    Shr,
    Ushr,
    Eq,
    Ne,
    Lt,
    Le,
    Gt,
    Ge,
    AndAlso,
    OrElse,
}

impl BinaryOp {
    /// A higher number binds more tightly.
    pub fn precedence(self) -> u8 {
        match self {
            Self::OrElse => 1,
            Self::AndAlso => 2,
            Self::Or => 3,
            Self::Xor => 4,
            Self::And => 5,
            Self::Eq | Self::Ne => 6,
            Self::Lt | Self::Le | Self::Gt | Self::Ge => 7,
            Self::Shl | Self::Shr | Self::Ushr => 8,
            Self::Add | Self::Sub => 9,
            Self::Mul | Self::Div | Self::Rem => 10,
        }
    }

    pub fn is_shift(self) -> bool {
        matches!(self, Self::Shl | Self::Shr | Self::Ushr)
    }

    pub fn is_comparison(self) -> bool {
        matches!(self, Self::Eq | Self::Ne | Self::Lt | Self::Le | Self::Gt | Self::Ge)
    }
}

impl Display for BinaryOp {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Add => "+",
            Self::Sub => "-",
            Self::Mul => "*",
            Self::Div => "/",
            Self::Rem => "%",
            Self::And => "&",
            Self::Or => "|",
            Self::Xor => "^",
            Self::Shl => "<<",
            Self::Shr => ">>",
            Self::Ushr => ">>>",
            Self::Eq => "==",
            Self::Ne => "!=",
            Self::Lt => "<",
            Self::Le => "<=",
            Self::Gt => ">",
            Self::Ge => ">=",
            Self::AndAlso => "&&",
            Self::OrElse => "||",
        })
    }
}
