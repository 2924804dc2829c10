//! The format of a recording.
//!
//! These types are the file, and are kept apart from the JIT's so that those can change. Answers
//! that hold for the whole run are stored once, in the tables of classes and methods. Addresses
//! mean nothing in another process, and are left out.
//!
//! The one type shared with the engine is [`bytecode::Method`]. An instruction is stored by its name
//! and those of its fields, so every one that a release has written must go on being read.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::Format;
use crate::bytecode::{self, ClassId, MethodId, Pc, SourceId, Storage};
use crate::engine::jit::{ProfileSource, Reason, Rules};

/// Everything that a report is made from.
#[derive(Serialize, Deserialize)]
pub struct Recording {
    pub(super) optimize: bool,
    #[serde(default)]
    pub(super) rules: Rules,
    pub(super) classes: BTreeMap<ClassId, Class>,
    pub(super) methods: BTreeMap<MethodId, Method>,
    pub(super) compilations: Vec<Compilation>,
    /// Those of the program's own methods that ran, in the order of the source.
    pub(super) sites: Vec<Site>,
}

impl Format for Recording {
    const NAME: &'static str = "runtime-demo recording";
    const VERSION: u64 = 3;
}

/// How a recording contradicts itself.
#[derive(Debug, thiserror::Error)]
pub enum Damage {
    #[error("it lacks class {}", .0.0)]
    NoClass(ClassId),
    #[error("it lacks method {}", .0.0)]
    NoMethod(MethodId),
    #[error("the compilation of method {} lacks an answer", .0.0)]
    NoAnswer(MethodId),
    #[error("method {} cannot be called or entered as it says", .0.0)]
    Mismatch(MethodId),
    #[error(transparent)]
    Bytecode(#[from] bytecode::VerifyError),
}

#[derive(Serialize, Deserialize)]
pub(super) struct Class {
    pub name: String,
    /// The class words of it and its subclasses. The first is its own.
    pub words: Range<u32>,
    pub interface_bit: Option<u32>,
    pub size: u32,
    pub element: Option<Storage>,
    pub is_final: bool,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Method {
    /// With its class.
    pub name: String,
    pub dispatch_offset: Option<u32>,
    /// Its file, if that was named with `--separate`.
    pub bubble: Option<SourceId>,
    pub is_final: bool,
    pub body: Arc<bytecode::Method>,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Compilation {
    pub method: MethodId,
    pub osr: Option<Pc>,
    /// Why it made no code.
    pub refusal: Option<Reason>,
    pub questions: Vec<Exchange>,
    /// Each copy of a virtual call that the emitter met, with what it knew there. The report starts
    /// from these, so it stays the same when a later emitter inlines or infers otherwise.
    pub calls: Vec<Call>,
}

/// A question with its answer.
#[derive(Serialize, Deserialize)]
#[serde(tag = "question", rename_all = "snake_case")]
pub(super) enum Exchange {
    Method {
        method: MethodId,
        is_cold: bool,
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        strikes: Vec<(Pc, u8)>,
    },
    Class {
        class: ClassId,
        /// Its initializer, if that had yet to finish.
        initializer: Option<MethodId>,
    },
    Profile {
        method: MethodId,
        site: u16,
        answer: Profile,
    },
    Resolve {
        caller: MethodId,
        class: ClassId,
        method: MethodId,
        answer: Resolution,
    },
    SoleTarget {
        caller: MethodId,
        class: ClassId,
        method: MethodId,
        answer: Option<MethodId>,
    },
    /// From a newer build.
    #[serde(other)]
    Unknown,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Resolution {
    Target(MethodId),
    Reason(Reason),
}

#[derive(Serialize, Deserialize)]
pub(super) struct Profile {
    pub source: ProfileSource,
    pub classes: Vec<Count>,
    pub others: u32,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Count {
    pub class: ClassId,
    pub count: u32,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Call {
    pub method: MethodId,
    pub site: u16,
    pub callee: MethodId,
    pub is_inlined: bool,
    pub exact_class: Option<ClassId>,
    /// What is known at this copy holds whenever the site runs, in the interpreter too.
    pub covers_site: bool,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Site {
    pub method: MethodId,
    pub site: u16,
    pub callee: MethodId,
    pub file: String,
    pub line: u32,
    /// How often the call was made. Versions 1 and 2 do not say.
    #[serde(default)]
    pub calls: Option<u64>,
    /// What the JIT would have been told at the end of the run.
    pub profile: Profile,
    /// The dynamic profile at the end of the run.
    pub seen: Vec<Seen>,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Seen {
    pub class: ClassId,
    /// What the interpreter ran for it. `None` threw `AbstractMethodError`.
    pub target: Option<MethodId>,
}

impl Recording {
    pub(super) fn class(&self, id: ClassId) -> Result<&Class, Damage> {
        self.classes.get(&id).ok_or(Damage::NoClass(id))
    }

    pub(super) fn method(&self, id: MethodId) -> Result<&Method, Damage> {
        self.methods.get(&id).ok_or(Damage::NoMethod(id))
    }
}
