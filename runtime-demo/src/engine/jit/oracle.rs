//! The one interface through which the JIT asks the runtime. Questions and answers are plain data.
//!
//! Old recordings lack any question or fact that is added here, so each needs a value that lets the
//! JIT assume nothing, for a replay to use.

use std::ops::Range;
use std::sync::Arc;

use super::{Error, ProfileSource, Reason};
use crate::bytecode::{self, ClassId, MethodId, Pc, Retain, SourceId, StaticId, Storage, StringId};
use crate::runtime::heap::Barrier;

pub trait Oracle {
    fn ask(&mut self, question: Question) -> Result<Answer, Error>;
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Question {
    Environment,
    Method(MethodId),
    Class(ClassId),
    /// These three ask for an address.
    String(StringId),
    ClassLock(ClassId),
    Static(StaticId),
    Profile {
        method: MethodId,
        site: u16,
    },
    /// What a call of `method` runs on an instance of exactly `class`, if `caller` may rely on that.
    Resolve {
        caller: MethodId,
        class: ClassId,
        method: MethodId,
    },
    /// What a call of `method` runs on every instance of `class` or a subtype, if that is one method
    /// and `caller` may rely on it.
    SoleTarget {
        caller: MethodId,
        class: ClassId,
        method: MethodId,
    },
}

#[derive(Clone, Debug, PartialEq)]
pub enum Answer {
    Environment(Environment),
    Method(MethodFacts),
    Class(ClassFacts),
    Address(u64),
    Profile(Profile),
    Resolved(Result<MethodId, Reason>),
    SoleTarget(Option<MethodId>),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Environment {
    /// What class words are offsets from.
    pub class_arena: u64,
    pub retain: Retain,
    /// Whether a tool must hear of each throw and each frame that it unwinds.
    pub is_observed: bool,
    /// The address of [`Heap::serial_bases`](crate::runtime::heap::Heap::serial_bases).
    pub serial_bases: u64,
    pub barrier: Barrier,
    /// Whether the CPU may show one thread's stores to another out of order.
    pub reorders_stores: bool,
    pub helpers: Helpers,
}

/// The addresses of the host functions that compiled code calls.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Helpers {
    pub interpret: u64,
    pub enter: u64,
    pub poll: u64,
    pub execute: u64,
    pub leave: u64,
    pub leave_osr: u64,
    pub remainder: u64,
    pub sin: u64,
    pub cos: u64,
    pub pow: u64,
    pub copy: u64,
    pub same_chars: u64,
}

/// A set of files that change together.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Bubble {
    /// The library, and the files that are not separate.
    Shared,
    Separate(SourceId),
    /// Nothing is known of the code, so nothing may be assumed.
    Unknown,
}

impl Bubble {
    /// Whether code in this bubble may assume that code in `other` stays as it is.
    pub fn may_rely_on(self, other: Self) -> bool {
        other == Self::Shared || other == self && other != Self::Unknown
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct MethodFacts {
    pub body: Arc<bytecode::Method>,
    /// The address of the slot that direct calls go through.
    pub entry_slot: u64,
    /// For a virtual method, where in a receiver's row its slot is.
    pub dispatch_offset: Option<u32>,
    pub bubble: Bubble,
    /// Every virtual call of it runs it.
    pub is_final: bool,
    /// It could have run by now, and has not.
    pub is_cold: bool,
    /// The address of a byte that an inlined copy sets when it runs, if a tool wants to know.
    pub run_flag: Option<u64>,
    /// Likewise, that of a 64-bit count for each of its virtual calls.
    pub call_counts: Option<u64>,
    pub breakpoints: Vec<Pc>,
    /// In order, the instructions that throw often or at which compiled code has kept failing, each
    /// with its [strikes](crate::runtime::Failures).
    pub strikes: Vec<(Pc, u8)>,
}

impl MethodFacts {
    pub fn strikes_at(&self, pc: Pc) -> u8 {
        let found = self.strikes.binary_search_by_key(&pc, |&(pc, _)| pc);
        found.map_or(0, |index| self.strikes[index].1)
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct ClassFacts {
    pub word: u32,
    /// The words of the class and its subclasses.
    pub subclasses: Range<u32>,
    pub interface_bit: Option<u32>,
    /// The bytes of an instance, which may leave out the padding at its end.
    pub size: u32,
    pub element: Option<Storage>,
    /// It has no subtypes.
    pub is_final: bool,
    /// Until it is initialized: its initializer, and the address of the byte that will say so.
    pub uninitialized: Option<(MethodId, u64)>,
}

/// The receivers that a call site has seen.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Profile {
    pub source: ProfileSource,
    /// The most frequent first.
    pub classes: Vec<(ClassId, u32)>,
    /// Calls on classes that are not listed.
    pub others: u32,
}

impl Profile {
    pub fn new(source: ProfileSource, mut classes: Vec<(ClassId, u32)>, others: u32) -> Self {
        classes.sort_by_key(|&(class, count)| (std::cmp::Reverse(count), class));
        let source = if classes.is_empty() { ProfileSource::None } else { source };
        Self { source, classes, others }
    }

    /// `count` as a share of all calls, rounded down.
    pub fn percent(&self, count: u32) -> u32 {
        (u64::from(count) * 100 / self.total()) as u32
    }

    /// The same for all the classes that `picks` by their rank and id.
    pub fn share(&self, picks: impl Fn(usize, ClassId) -> bool) -> u64 {
        let picked = self.classes.iter().enumerate().filter(|(rank, it)| picks(*rank, it.0));
        picked.map(|(_, &(_, count))| u64::from(count)).sum::<u64>() * 100 / self.total()
    }

    fn total(&self) -> u64 {
        let listed: u64 = self.classes.iter().map(|&(_, count)| u64::from(count)).sum();
        (listed + u64::from(self.others)).max(1)
    }
}

/// Asks a question, and takes the kind of answer that it calls for.
macro_rules! ask {
    ($oracle:expr, $question:expr => $variant:ident) => {{
        let question = $question;
        match $oracle.ask(question)? {
            $crate::engine::jit::Answer::$variant(answer) => answer,
            _ => return Err($crate::engine::jit::Error::Unanswered(question)),
        }
    }};
}
pub(super) use ask;
