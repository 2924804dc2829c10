//! The opcode table.
//!
//! Recordings store an instruction by its name and those of its fields. One that a release has
//! written must go on being read, and a new one needs a new version of that format.

use std::cmp::Ordering;

use serde::{Deserialize, Serialize};

use super::{ClassId, MethodId, Native, StaticId, StringId};

/// A register of the current frame.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Reg(pub u16);

impl Reg {
    pub fn index(self) -> usize {
        self.0.into()
    }
}

/// The index of an instruction in its method.
pub type Pc = u32;

/// What a register holds. `boolean` (0 or 1) and `char` (zero-extended) are `Int`s.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Kind {
    Int,
    Long,
    Double,
    Ref,
}

/// How a field or an array element is stored.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Storage {
    Boolean,
    Char,
    Int,
    Long,
    Double,
    Ref,
}

impl Storage {
    /// The size in bytes, which is also the alignment.
    pub fn size(self) -> u32 {
        match self {
            Self::Boolean => 1,
            Self::Char => 2,
            Self::Int => 4,
            Self::Long | Self::Double | Self::Ref => 8,
        }
    }

    pub fn kind(self) -> Kind {
        match self {
            Self::Boolean | Self::Char | Self::Int => Kind::Int,
            Self::Long => Kind::Long,
            Self::Double => Kind::Double,
            Self::Ref => Kind::Ref,
        }
    }
}

impl From<Kind> for Storage {
    fn from(kind: Kind) -> Self {
        match kind {
            Kind::Int => Self::Int,
            Kind::Long => Self::Long,
            Kind::Double => Self::Double,
            Kind::Ref => Self::Ref,
        }
    }
}

/// A register and what it holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Operand {
    pub reg: Reg,
    pub kind: Kind,
}

/// A call's arguments: a run of [`Method::operands`](super::Method::operands).
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Args(u32);

impl Args {
    /// `None` if `start` needs more than 24 bits or `len` more than 8.
    pub fn new(start: usize, len: usize) -> Option<Self> {
        (start < 1 << 24 && len < 1 << 8).then_some(Self((start << 8 | len) as u32))
    }

    pub fn range(self) -> std::ops::Range<usize> {
        let start = (self.0 >> 8) as usize;
        start..start + (self.0 & 0xff) as usize
    }
}

/// A comparison. Its value is the set of outcomes for which it holds: less (1), equal (2),
/// greater (4) and unordered (8). For integers, `NotLt` is `Ge`, and so on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[repr(u8)]
pub enum Condition {
    Lt = 0b0001,
    Eq = 0b0010,
    Le = 0b0011,
    Gt = 0b0100,
    Ge = 0b0110,
    NotGe = 0b1001,
    NotGt = 0b1011,
    NotLe = 0b1100,
    Ne = 0b1101,
    NotLt = 0b1110,
}

impl Condition {
    /// The condition that holds exactly when this one does not, NaN included.
    pub fn negated(self) -> Self {
        match self {
            Self::Lt => Self::NotLt,
            Self::Eq => Self::Ne,
            Self::Le => Self::NotLe,
            Self::Gt => Self::NotGt,
            Self::Ge => Self::NotGe,
            Self::NotGe => Self::Ge,
            Self::NotGt => Self::Gt,
            Self::NotLe => Self::Le,
            Self::Ne => Self::Eq,
            Self::NotLt => Self::Lt,
        }
    }

    #[inline(always)]
    pub fn holds<T: PartialOrd>(self, a: T, b: T) -> bool {
        let outcome = a.partial_cmp(&b).map_or(3, |order: Ordering| order as i8 + 1);
        self as u8 >> outcome & 1 != 0
    }
}

/// What one instruction reads, writes and branches to.
#[derive(Clone, Copy, Debug, Default)]
pub struct Effects {
    /// Written last, and only if the instruction completes, so it may also be an input.
    pub def: Option<Operand>,
    pub reads: [Option<Operand>; 3],
    pub args: Option<Args>,
    pub branch: Option<Pc>,
    pub switch: Option<u32>,
    /// Control never reaches the next instruction from this one.
    pub ends: bool,
}

impl Effects {
    fn def(&mut self, reg: Reg, kind: impl Into<Option<Kind>>) {
        self.def = kind.into().map(|kind| Operand { reg, kind });
    }

    fn read(&mut self, reg: Reg, kind: Kind) {
        self.reads.rotate_right(1);
        self.reads[0] = Some(Operand { reg, kind });
    }

    fn unary(&mut self, dst: Reg, a: Reg, kind: Kind) {
        self.def(dst, kind);
        self.read(a, kind);
    }

    fn binary(&mut self, dst: Reg, a: Reg, b: Reg, kind: Kind) {
        self.unary(dst, a, kind);
        self.read(b, kind);
    }

    fn element(&mut self, array: Reg, index: Reg) {
        self.read(array, Kind::Ref);
        self.read(index, Kind::Int);
    }

    fn args(&mut self, args: Args) {
        self.args = Some(args);
    }

    fn branch(&mut self, target: Pc) {
        self.branch = Some(target);
    }

    fn switch(&mut self, table: u32) {
        self.switch = Some(table);
    }

    fn ends(&mut self) {
        self.ends = true;
    }
}

macro_rules! opcodes {
    ($($(#[$doc:meta])* $name:ident { $($field:ident: $type:ty),* }
        $(=> $($effect:ident($($operand:expr),*)),+)?;)*) => {
        /// One instruction. Arithmetic, checks and their exceptions are Java's.
        #[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
        #[repr(u8)]
        pub enum Op {
            $($(#[$doc])* $name { $($field: $type),* },)*
        }

        impl Op {
            #[allow(unused_variables)]
            pub fn effects(self) -> Effects {
                use Kind::{Double, Int, Long, Ref};
                let mut effects = Effects::default();
                match self {
                    $(Self::$name { $($field),* } => { $($(effects.$effect($($operand),*);)+)? })*
                }
                effects
            }
        }
    };
}

opcodes! {
    Move { kind: Kind, dst: Reg, src: Reg } => unary(dst, src, kind);
    /// Any `Int`, `Long` or `Double` by its bits, or the null `Ref` (0).
    Const { kind: Kind, dst: Reg, bits: u64 } => def(dst, kind);
    ConstString { dst: Reg, string: StringId } => def(dst, Ref);
    /// The object that a class's `static synchronized` methods lock.
    ClassLock { dst: Reg, class: ClassId } => def(dst, Ref);

    AddInt { dst: Reg, a: Reg, b: Reg } => binary(dst, a, b, Int);
    SubInt { dst: Reg, a: Reg, b: Reg } => binary(dst, a, b, Int);
    MulInt { dst: Reg, a: Reg, b: Reg } => binary(dst, a, b, Int);
    DivInt { dst: Reg, a: Reg, b: Reg } => binary(dst, a, b, Int);
    RemInt { dst: Reg, a: Reg, b: Reg } => binary(dst, a, b, Int);
    AndInt { dst: Reg, a: Reg, b: Reg } => binary(dst, a, b, Int);
    OrInt { dst: Reg, a: Reg, b: Reg } => binary(dst, a, b, Int);
    XorInt { dst: Reg, a: Reg, b: Reg } => binary(dst, a, b, Int);
    ShlInt { dst: Reg, a: Reg, b: Reg } => binary(dst, a, b, Int);
    ShrInt { dst: Reg, a: Reg, b: Reg } => binary(dst, a, b, Int);
    UshrInt { dst: Reg, a: Reg, b: Reg } => binary(dst, a, b, Int);
    NegInt { dst: Reg, a: Reg } => unary(dst, a, Int);
    AddIntImm { dst: Reg, a: Reg, imm: i32 } => unary(dst, a, Int);
    MulIntImm { dst: Reg, a: Reg, imm: i32 } => unary(dst, a, Int);
    /// Also the cast to `char`, with 0xffff.
    AndIntImm { dst: Reg, a: Reg, imm: i32 } => unary(dst, a, Int);
    /// Also `!`, with 1, and `~`, with -1.
    XorIntImm { dst: Reg, a: Reg, imm: i32 } => unary(dst, a, Int);
    ShlIntImm { dst: Reg, a: Reg, imm: i32 } => unary(dst, a, Int);
    ShrIntImm { dst: Reg, a: Reg, imm: i32 } => unary(dst, a, Int);
    UshrIntImm { dst: Reg, a: Reg, imm: i32 } => unary(dst, a, Int);

    AddLong { dst: Reg, a: Reg, b: Reg } => binary(dst, a, b, Long);
    SubLong { dst: Reg, a: Reg, b: Reg } => binary(dst, a, b, Long);
    MulLong { dst: Reg, a: Reg, b: Reg } => binary(dst, a, b, Long);
    DivLong { dst: Reg, a: Reg, b: Reg } => binary(dst, a, b, Long);
    RemLong { dst: Reg, a: Reg, b: Reg } => binary(dst, a, b, Long);
    AndLong { dst: Reg, a: Reg, b: Reg } => binary(dst, a, b, Long);
    OrLong { dst: Reg, a: Reg, b: Reg } => binary(dst, a, b, Long);
    XorLong { dst: Reg, a: Reg, b: Reg } => binary(dst, a, b, Long);
    /// A shift's count is an `Int`.
    ShlLong { dst: Reg, a: Reg, b: Reg } => unary(dst, a, Long), read(b, Int);
    ShrLong { dst: Reg, a: Reg, b: Reg } => unary(dst, a, Long), read(b, Int);
    UshrLong { dst: Reg, a: Reg, b: Reg } => unary(dst, a, Long), read(b, Int);
    NegLong { dst: Reg, a: Reg } => unary(dst, a, Long);
    AddLongImm { dst: Reg, a: Reg, imm: i64 } => unary(dst, a, Long);
    MulLongImm { dst: Reg, a: Reg, imm: i64 } => unary(dst, a, Long);
    AndLongImm { dst: Reg, a: Reg, imm: i64 } => unary(dst, a, Long);

    AddDouble { dst: Reg, a: Reg, b: Reg } => binary(dst, a, b, Double);
    SubDouble { dst: Reg, a: Reg, b: Reg } => binary(dst, a, b, Double);
    MulDouble { dst: Reg, a: Reg, b: Reg } => binary(dst, a, b, Double);
    DivDouble { dst: Reg, a: Reg, b: Reg } => binary(dst, a, b, Double);
    RemDouble { dst: Reg, a: Reg, b: Reg } => binary(dst, a, b, Double);
    NegDouble { dst: Reg, a: Reg } => unary(dst, a, Double);

    IntToLong { dst: Reg, a: Reg } => def(dst, Long), read(a, Int);
    IntToDouble { dst: Reg, a: Reg } => def(dst, Double), read(a, Int);
    LongToInt { dst: Reg, a: Reg } => def(dst, Int), read(a, Long);
    LongToDouble { dst: Reg, a: Reg } => def(dst, Double), read(a, Long);
    DoubleToInt { dst: Reg, a: Reg } => def(dst, Int), read(a, Double);
    DoubleToLong { dst: Reg, a: Reg } => def(dst, Long), read(a, Double);

    /// The head of a loop: it polls, and is where OSR happens. It runs on every turn, so a loop
    /// is best inverted: `if !c goto end; head: Loop; body; if c goto head; end:`.
    Loop {};
    Jump { target: Pc } => branch(target), ends();
    IfInt { is: Condition, a: Reg, b: Reg, target: Pc }
        => read(a, Int), read(b, Int), branch(target);
    IfIntImm { is: Condition, a: Reg, imm: i32, target: Pc } => read(a, Int), branch(target);
    IfLong { is: Condition, a: Reg, b: Reg, target: Pc }
        => read(a, Long), read(b, Long), branch(target);
    IfDouble { is: Condition, a: Reg, b: Reg, target: Pc }
        => read(a, Double), read(b, Double), branch(target);
    /// Branches if `(a == b) == same`.
    IfSame { same: bool, a: Reg, b: Reg, target: Pc } => read(a, Ref), read(b, Ref), branch(target);
    /// Branches if `(a == null) == null`.
    IfNull { null: bool, a: Reg, target: Pc } => read(a, Ref), branch(target);
    /// `table` indexes [`Method::switches`](super::Method::switches).
    Switch { a: Reg, table: u32 } => read(a, Int), switch(table), ends();
    Return { kind: Kind, a: Reg } => read(a, kind), ends();
    ReturnVoid {} => ends();
    Throw { a: Reg } => read(a, Ref), ends();

    /// Allocates only: class initialization and the constructor are instructions of their own.
    New { dst: Reg, class: ClassId } => def(dst, Ref);
    /// `class` is the array's, not the element's.
    NewArray { dst: Reg, length: Reg, class: ClassId } => def(dst, Ref), read(length, Int);
    Length { dst: Reg, array: Reg } => def(dst, Int), read(array, Ref);
    NullCheck { a: Reg } => read(a, Ref);
    CheckCast { a: Reg, class: ClassId } => read(a, Ref);
    InstanceOf { dst: Reg, a: Reg, class: ClassId } => def(dst, Int), read(a, Ref);

    /// The number is the width in bits. A 64-bit access says which kind it moves.
    GetField8 { dst: Reg, object: Reg, offset: u32 } => def(dst, Int), read(object, Ref);
    GetField16 { dst: Reg, object: Reg, offset: u32 } => def(dst, Int), read(object, Ref);
    GetField32 { dst: Reg, object: Reg, offset: u32 } => def(dst, Int), read(object, Ref);
    GetField64 { kind: Kind, dst: Reg, object: Reg, offset: u32 }
        => def(dst, kind), read(object, Ref);
    GetVolatile { storage: Storage, dst: Reg, object: Reg, offset: u32 }
        => def(dst, storage.kind()), read(object, Ref);
    PutField8 { src: Reg, object: Reg, offset: u32 } => read(src, Int), read(object, Ref);
    PutField16 { src: Reg, object: Reg, offset: u32 } => read(src, Int), read(object, Ref);
    PutField32 { src: Reg, object: Reg, offset: u32 } => read(src, Int), read(object, Ref);
    PutField64 { kind: Kind, src: Reg, object: Reg, offset: u32 }
        => read(src, kind), read(object, Ref);
    PutVolatile { storage: Storage, src: Reg, object: Reg, offset: u32 }
        => read(src, storage.kind()), read(object, Ref);

    GetElement8 { dst: Reg, array: Reg, index: Reg } => def(dst, Int), element(array, index);
    GetElement16 { dst: Reg, array: Reg, index: Reg } => def(dst, Int), element(array, index);
    GetElement32 { dst: Reg, array: Reg, index: Reg } => def(dst, Int), element(array, index);
    GetElement64 { kind: Kind, dst: Reg, array: Reg, index: Reg }
        => def(dst, kind), element(array, index);
    PutElement8 { src: Reg, array: Reg, index: Reg } => read(src, Int), element(array, index);
    PutElement16 { src: Reg, array: Reg, index: Reg } => read(src, Int), element(array, index);
    PutElement32 { src: Reg, array: Reg, index: Reg } => read(src, Int), element(array, index);
    /// With `Ref`, only where the store cannot fail: null, an initializer, a final element class.
    PutElement64 { kind: Kind, src: Reg, array: Reg, index: Reg }
        => read(src, kind), element(array, index);
    /// Stores a reference after the check that throws `ArrayStoreException`.
    PutElementChecked { src: Reg, array: Reg, index: Reg } => read(src, Ref), element(array, index);

    /// Neither of these initializes the field's class.
    GetStatic { kind: Kind, volatile: bool, dst: Reg, field: StaticId } => def(dst, kind);
    PutStatic { kind: Kind, volatile: bool, src: Reg, field: StaticId } => read(src, kind);
    /// Calls the class's [`initializer`](super::Class::initializer), unless that has finished.
    InitClass { class: ClassId };

    /// Ends a constructor of a class that declares `final` fields. A thread that reads a reference
    /// which this one stores later sees every store before it (JLS 17.5).
    Freeze {};

    /// Calls a static, private or `super` method, or a constructor. It neither checks a receiver
    /// for null nor initializes a class. `dst` is unused when `returns` is `None`.
    Call { returns: Option<Kind>, dst: Reg, method: MethodId, args: Args }
        => def(dst, returns), args(args);
    /// A virtual or interface call, final methods included. `method` is the one that the checker
    /// resolved, and `site` numbers these instructions within their method, from 0.
    CallVirtual { returns: Option<Kind>, dst: Reg, method: MethodId, args: Args, site: u16 }
        => def(dst, returns), args(args);
    /// A call of one of the library's `native` methods.
    Native { returns: Option<Kind>, dst: Reg, native: Native, args: Args }
        => def(dst, returns), args(args);

    /// Locks `object`, and sets `nested` to whether the thread had locked it already.
    MonitorEnter { nested: Reg, object: Reg } => def(nested, Int), read(object, Ref);
    /// Undoes the `MonitorEnter` that had these two values. It never throws.
    MonitorExit { nested: Reg, object: Reg } => read(nested, Int), read(object, Ref);
}

const _: () = assert!(size_of::<Op>() == 16);

impl Op {
    /// Reads a field that is not volatile.
    pub fn get_field(storage: Storage, dst: Reg, object: Reg, offset: u32) -> Self {
        match storage {
            Storage::Boolean => Self::GetField8 { dst, object, offset },
            Storage::Char => Self::GetField16 { dst, object, offset },
            Storage::Int => Self::GetField32 { dst, object, offset },
            _ => Self::GetField64 { kind: storage.kind(), dst, object, offset },
        }
    }

    /// Writes a field that is not volatile.
    pub fn put_field(storage: Storage, src: Reg, object: Reg, offset: u32) -> Self {
        match storage {
            Storage::Boolean => Self::PutField8 { src, object, offset },
            Storage::Char => Self::PutField16 { src, object, offset },
            Storage::Int => Self::PutField32 { src, object, offset },
            _ => Self::PutField64 { kind: storage.kind(), src, object, offset },
        }
    }

    pub fn get_element(storage: Storage, dst: Reg, array: Reg, index: Reg) -> Self {
        match storage {
            Storage::Boolean => Self::GetElement8 { dst, array, index },
            Storage::Char => Self::GetElement16 { dst, array, index },
            Storage::Int => Self::GetElement32 { dst, array, index },
            _ => Self::GetElement64 { kind: storage.kind(), dst, array, index },
        }
    }

    /// Writes an element with no store check.
    pub fn put_element(storage: Storage, src: Reg, array: Reg, index: Reg) -> Self {
        match storage {
            Storage::Boolean => Self::PutElement8 { src, array, index },
            Storage::Char => Self::PutElement16 { src, array, index },
            Storage::Int => Self::PutElement32 { src, array, index },
            _ => Self::PutElement64 { kind: storage.kind(), src, array, index },
        }
    }

    /// The array and the index, if it reads or writes an element.
    pub fn element(self) -> Option<(Reg, Reg)> {
        match self {
            Self::GetElement8 { array, index, .. }
            | Self::GetElement16 { array, index, .. }
            | Self::GetElement32 { array, index, .. }
            | Self::GetElement64 { array, index, .. }
            | Self::PutElement8 { array, index, .. }
            | Self::PutElement16 { array, index, .. }
            | Self::PutElement32 { array, index, .. }
            | Self::PutElement64 { array, index, .. }
            | Self::PutElementChecked { array, index, .. } => Some((array, index)),
            _ => None,
        }
    }

    /// The object, if it reads or writes a plain field, an element or a length.
    pub fn dereferenced(self) -> Option<Reg> {
        match self {
            Self::GetField8 { object, .. }
            | Self::GetField16 { object, .. }
            | Self::GetField32 { object, .. }
            | Self::GetField64 { object, .. }
            | Self::PutField8 { object, .. }
            | Self::PutField16 { object, .. }
            | Self::PutField32 { object, .. }
            | Self::PutField64 { object, .. }
            | Self::Length { array: object, .. } => Some(object),
            _ => self.element().map(|(array, _)| array),
        }
    }

    /// The target of a jump or a two-way branch, for patching.
    pub fn target_mut(&mut self) -> Option<&mut Pc> {
        match self {
            Self::Jump { target }
            | Self::IfInt { target, .. }
            | Self::IfIntImm { target, .. }
            | Self::IfLong { target, .. }
            | Self::IfDouble { target, .. }
            | Self::IfSame { target, .. }
            | Self::IfNull { target, .. } => Some(target),
            _ => None,
        }
    }
}
