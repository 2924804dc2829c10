//! A checked program: its classes, methods and constants.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{Args, Kind, Op, Operand, Pc, Reg, Storage};

/// The bytes of an object before its first field.
pub const OBJECT_HEADER: u32 = 8;

/// The most registers that one method may have.
pub const MAX_REGISTERS: usize = 16_000;

macro_rules! ids {
    ($($(#[$doc:meta])* $name:ident;)*) => {$(
        $(#[$doc])*
        #[derive(
            Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize,
            Deserialize,
        )]
        pub struct $name(pub u32);

        impl $name {
            pub fn index(self) -> usize {
                self.0 as usize
            }
        }
    )*};
}

ids! {
    /// Indexes [`Program::classes`].
    ClassId;
    /// Indexes [`Program::methods`].
    MethodId;
    /// Indexes [`Program::sources`].
    SourceId;
    /// Indexes [`Program::statics`].
    StaticId;
    /// Indexes [`Program::strings`].
    StringId;
    /// A method name with its parameter types: what overriding methods share. Counted from 0.
    Selector;
}

/// The type of a variable.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Type {
    Boolean,
    Char,
    Int,
    Long,
    Double,
    /// A class, an interface or an array.
    Object(ClassId),
}

impl Type {
    pub fn storage(self) -> Storage {
        match self {
            Self::Boolean => Storage::Boolean,
            Self::Char => Storage::Char,
            Self::Int => Storage::Int,
            Self::Long => Storage::Long,
            Self::Double => Storage::Double,
            Self::Object(_) => Storage::Ref,
        }
    }

    pub fn kind(self) -> Kind {
        self.storage().kind()
    }
}

/// The library and the user's files, linked.
#[derive(Clone, Debug)]
pub struct Program {
    pub sources: Vec<SourceFile>,
    /// `Object` is first. The array class of every type that the program mentions is here too.
    pub classes: Vec<Class>,
    pub methods: Vec<Arc<Method>>,
    /// For each method that is written out, its bytes in its class's file, from its name to its
    /// closing brace.
    pub spans: BTreeMap<MethodId, Range<usize>>,
    pub statics: Vec<StaticField>,
    /// String constants in UTF-16, each once.
    pub strings: Vec<Box<[u16]>>,
    /// A synthetic static method that takes the `String[]`, initializes the library and the main
    /// class, and calls its `main`.
    pub entry: MethodId,
}

/// Where a file came from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Origin {
    /// The class library. User code sees only its `public` classes and members, and a user's
    /// class hides a library class of the same name.
    Library,
    Program,
    /// Named with `--separate`: it may change independently, so its classes may lack interface
    /// methods.
    Separate,
}

#[derive(Clone, Debug)]
pub struct SourceFile {
    /// The path as it was given.
    pub name: String,
    /// Without a byte-order mark.
    pub text: Arc<str>,
    pub origin: Origin,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ClassKind {
    Concrete,
    Abstract,
    Interface,
    Array(Type),
}

#[derive(Clone, Debug)]
pub struct Class {
    /// As source code would name it from outside: `Outer.Inner`, `int[]`, `String`.
    pub name: String,
    /// `Object`'s file, for an array.
    pub source: SourceId,
    pub kind: ClassKind,
    pub is_final: bool,
    /// `None` for `Object` alone. Interfaces and arrays extend `Object`.
    pub superclass: Option<ClassId>,
    /// Every interface that it implements or extends, directly or not.
    pub interfaces: Vec<ClassId>,
    /// The instance fields that it declares itself.
    pub fields: Vec<Field>,
    /// Where its last field, declared or inherited, ends: at least [`OBJECT_HEADER`].
    pub size: u32,
    /// For a concrete class, every selector that can be called on it, with the method that runs.
    /// `None` throws `AbstractMethodError`. Empty for the other kinds; arrays use `Object`'s.
    pub dispatch: Vec<(Selector, Option<MethodId>)>,
    /// `None` if initializing the class, and so its supertypes, runs no code. Otherwise a static
    /// method `<clinit>` of this shape, where `id` is the class's id as an `int`, and only the
    /// program's own code has lines:
    ///
    /// ```java
    /// if (!Vm.beginInitialization(id)) return;
    /// try { /* InitClass of supertypes; static initializers */ }
    /// catch (/* anything */ t) {
    ///     Vm.endInitialization(id, false);
    ///     throw Vm.initializationError(t);
    /// }
    /// Vm.endInitialization(id, true);
    /// ```
    ///
    /// Static methods and constructors need no `InitClass` for their own class or its
    /// superclasses. Instance methods do, since another thread may be initializing it.
    pub initializer: Option<MethodId>,
}

#[derive(Clone, Debug)]
pub struct Field {
    pub name: String,
    pub ty: Type,
    /// From the start of the object, aligned to the field's size.
    pub offset: u32,
}

/// A static field. It starts as zero, so a constant's reads are folded and it has no entry.
#[derive(Clone, Debug)]
pub struct StaticField {
    pub name: String,
    pub class: ClassId,
    pub ty: Type,
}

/// Recordings store this as it is serialized, so a new field needs `#[serde(default)]`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Method {
    /// `<init>` for a constructor.
    pub name: String,
    pub class: ClassId,
    /// The first is `this`, unless the method is static.
    pub parameters: Vec<Type>,
    pub returns: Option<Type>,
    pub is_static: bool,
    pub is_final: bool,
    /// Made by the compiler, and left out of stack traces as the library's methods are.
    pub is_synthetic: bool,
    /// `None` for static and private methods and constructors.
    pub selector: Option<Selector>,
    /// At least as many as the parameters.
    pub registers: u16,
    /// Empty for an abstract or native method. A `synchronized` method locks in its own code.
    pub code: Vec<Op>,
    /// Each instruction's line, from 1, in its class's file; 0 for code that no step stops in.
    /// A void method's last `ReturnVoid` has the line of the closing brace.
    pub lines: Vec<u32>,
    pub operands: Vec<Operand>,
    /// For each [`Op::CallVirtual`], by its `site`: the receiver's static type.
    pub receivers: Vec<ClassId>,
    pub switches: Vec<SwitchTable>,
    /// Tried in order, so the innermost come first.
    pub handlers: Vec<Handler>,
    pub locals: Vec<Local>,
    /// The innermost come first.
    pub locks: Vec<HeldLock>,
}

impl Method {
    pub fn args(&self, args: Args) -> &[Operand] {
        &self.operands[args.range()]
    }

    /// Everything that the instruction at `pc` reads.
    pub fn reads(&self, pc: Pc) -> impl Iterator<Item = Operand> {
        let effects = self.code[pc as usize].effects();
        let args = effects.args.map_or(&[][..], |args| self.args(args));
        effects.reads.into_iter().flatten().chain(args.iter().copied())
    }

    /// Whether a branch from `pc` to `target` goes round a loop that is all on one line.
    pub fn loops_on_one_line(&self, pc: Pc, target: Pc) -> bool {
        let turn = self.lines.get(target as usize..=pc as usize).unwrap_or_default();
        let mut lines = turn.iter().filter(|&&line| line != 0);
        lines.next().is_some_and(|first| lines.all(|line| line == first))
    }

    pub fn returns_at(&self, pc: Pc) -> bool {
        matches!(self.code[pc as usize], Op::Return { .. } | Op::ReturnVoid {})
    }

    /// Where the instruction at `pc` may branch to.
    pub fn targets(&self, pc: Pc) -> impl Iterator<Item = Pc> {
        let effects = self.code[pc as usize].effects();
        let table = effects.switch.map(|table| &self.switches[table as usize]);
        let cases = table
            .into_iter()
            .flat_map(|table| table.cases.iter().map(|&(_, target)| target).chain([table.default]));
        effects.branch.into_iter().chain(cases)
    }

    /// Where control may go after `pc`, exceptions aside.
    pub fn successors(&self, pc: Pc) -> impl Iterator<Item = Pc> {
        let falls_through = !self.code[pc as usize].effects().ends;
        self.targets(pc).chain(falls_through.then_some(pc + 1))
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SwitchTable {
    /// Sorted by key.
    pub cases: Vec<(i32, Pc)>,
    pub default: Pc,
}

impl SwitchTable {
    #[inline]
    pub fn target(&self, key: i32) -> Pc {
        let first = self.cases.first().map_or(0, |case| case.0);
        match self.cases.get(key.wrapping_sub(first) as usize) {
            Some(&(found, target)) if found == key => target,
            _ => match self.cases.binary_search_by_key(&key, |case| case.0) {
                Ok(index) => self.cases[index].1,
                Err(_) => self.default,
            },
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Handler {
    pub range: Range<Pc>,
    pub target: Pc,
    /// `None` takes everything, to throw it again: `finally` and `synchronized`.
    pub class: Option<ClassId>,
    /// Receives the exception.
    pub exception: Reg,
}

/// A source variable, for the debugger; `this` and the parameters too.
///
/// It holds a value of its type throughout `range`, so one declared with no initializer is zeroed,
/// and so is one whose declaration a `switch` can jump over. One variable may have several entries.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Local {
    pub name: String,
    pub ty: Type,
    pub reg: Reg,
    pub range: Range<Pc>,
}

/// A monitor that a frame holds exactly while its next instruction is in `range`, so that a
/// debugger can release it when it removes the frame. One lock may have several entries.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct HeldLock {
    pub range: Range<Pc>,
    /// The operands of its `MonitorEnter`, which nothing in the range writes.
    pub object: Reg,
    pub nested: Reg,
}
