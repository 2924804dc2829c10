//! The JIT: bytecode to machine code, through Cranelift.
//!
//! It learns everything about the program from an [`Oracle`], so a compilation can be recorded and
//! repeated with no runtime.

mod budget;
mod code;
mod compiler;
mod devirtualize;
mod emit;
mod locations;
mod oracle;
mod reason;
mod transcript;

pub use code::{Code, Target};
pub use compiler::{Compiler, Error, Feature};
pub use devirtualize::{Call, Decision, Guess, Outcome, Rules, decide};
pub use emit::LARGEST_METHOD;
pub use oracle::{
    Answer, Bubble, ClassFacts, Environment, Helpers, MethodFacts, Oracle, Profile, Question,
};
pub use reason::{ProfileSource, Reason};
pub use transcript::Transcript;
