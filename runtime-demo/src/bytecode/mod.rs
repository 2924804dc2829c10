//! Typed register bytecode: what the front end makes and the engine runs.
//!
//! A frame is an array of 64-bit registers, and the arguments (`this` first) arrive in the first
//! ones. A register may hold different [`Kind`]s at different times, but each instruction names
//! the kinds that it reads and writes, so [`Liveness`] knows every reference at every instruction.
//!
//! The engine relies on these rules, and [`verify()`] checks them:
//!
//! - No register is read before it is written, or as another kind than it was written. That
//!   includes each [`Local`] and [`HeldLock`] at every instruction of its range.
//! - Every backward branch goes to an [`Op::Loop`]. A loop is the range from there to its last
//!   backward branch. Loops nest, and no branch enters one except at its `Loop`.
//! - A handler starts after the range that it covers, and in no loop
//!   that the range starts outside of.
//! - Control never runs off the end.
//!
//! That an object has the field or method which an instruction names is the checker's promise.

mod checked;
mod double;
mod liveness;
mod loops;
mod native;
mod op;
mod operands;
mod program;
mod verify;

pub use checked::Checked;
pub use double::format_double;
pub use liveness::{Liveness, Retain};
pub use loops::{Loop, loops};
pub use native::Native;
pub use op::{Args, Condition, Effects, Kind, Op, Operand, Pc, Reg, Storage};
pub use program::{
    Class, ClassId, ClassKind, Field, Handler, HeldLock, Local, MAX_REGISTERS, Method, MethodId,
    OBJECT_HEADER, Origin, Program, Selector, SourceFile, SourceId, StaticField, StaticId,
    StringId, SwitchTable, Type,
};
pub use verify::{VerifyError, verify, verify_calls, verify_method};
