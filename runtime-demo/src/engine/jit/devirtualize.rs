//! Chooses how to compile a virtual or interface call.
//!
//! A recording's report is made by asking [`decide`] again, so it must go on giving the same
//! outcomes for the answers in old recordings. Each says which [`Rules`] it was made under.

use serde::{Deserialize, Serialize};

use super::oracle::ask;
use super::{Error, Oracle, Profile, Question, Reason};
use crate::bytecode::{ClassId, MethodId};

/// The share of calls, in percent, for which a class is worth a guard.
const LIKELY_VIRTUAL: u32 = 30;
const LIKELY_INTERFACE: u32 = 25;

/// The share of calls, in percent, that is as good as all of them.
pub(super) const ALMOST_ALL: u64 = 99;

/// A version of [`decide`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Rules {
    /// Only a likely class gets a guard. Recordings of version 1 have these.
    #[default]
    LikelyClasses,
    /// Also, a call with one possible target is direct, and two classes get two guards.
    WholeProgram,
}

impl Rules {
    pub const CURRENT: Self = Self::WholeProgram;
}

/// What was decided for one copy of one call site.
#[derive(Clone, Debug, PartialEq)]
pub struct Decision {
    pub method: MethodId,
    pub site: u16,
    /// Whether `method` was inlined into the one being compiled.
    pub is_inlined: bool,
    /// The receiver's class, if the JIT knew it.
    pub exact_class: Option<ClassId>,
    pub profile: Profile,
    pub outcome: Outcome,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Outcome {
    /// A direct call: the class is exact, or there is only one target.
    Direct(MethodId),
    /// Direct calls behind class guards. Any other class gets the ordinary call, or the interpreter.
    Guarded(Vec<Guess>),
    Virtual(Reason),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Guess {
    pub class: ClassId,
    pub target: MethodId,
    pub percent: u32,
}

/// What the JIT knows of a call before it asks.
pub struct Call {
    pub caller: MethodId,
    pub method: MethodId,
    /// The receiver's static type.
    pub declared_class: ClassId,
    pub exact_class: Option<ClassId>,
}

/// This is the only place that devirtualizes, so nothing does when `optimize` is false.
pub fn decide(
    oracle: &mut dyn Oracle,
    Call { caller, method, declared_class, exact_class }: Call,
    profile: &Profile,
    optimize: bool,
    rules: Rules,
) -> Result<Outcome, Error> {
    if !optimize {
        return Ok(Outcome::Virtual(Reason::NotOptimizing));
    }
    if let Some(class) = exact_class {
        let resolved = ask!(oracle, Question::Resolve { caller, class, method } => Resolved);
        return Ok(resolved.map_or_else(Outcome::Virtual, Outcome::Direct));
    }
    let declared = ask!(oracle, Question::Method(method) => Method);
    if declared.is_final {
        let from = ask!(oracle, Question::Method(caller) => Method).bubble;
        let crossing = Outcome::Virtual(Reason::CrossesVersionBubble);
        return Ok(if from.may_rely_on(declared.bubble) {
            Outcome::Direct(method)
        } else {
            crossing
        });
    }

    let mut certain = 0;
    if rules == Rules::WholeProgram {
        let question = Question::SoleTarget { caller, class: declared_class, method };
        if let Some(target) = ask!(oracle, question => SoleTarget) {
            return Ok(Outcome::Direct(target));
        }
        certain = if profile.share(|rank, _| rank < 2) >= ALMOST_ALL { 2 } else { 0 };
    }
    let owner = ask!(oracle, Question::Class(declared.body.class) => Class);
    let likely = if owner.interface_bit.is_some() { LIKELY_INTERFACE } else { LIKELY_VIRTUAL };
    let (mut guesses, mut refusal) = (Vec::new(), None);
    for (rank, &(class, count)) in profile.classes.iter().enumerate() {
        let percent = profile.percent(count);
        if percent < likely && (rank >= certain || refusal.is_some()) {
            break;
        }
        match ask!(oracle, Question::Resolve { caller, class, method } => Resolved) {
            Ok(target) => guesses.push(Guess { class, target, percent }),
            Err(reason) => refusal = refusal.or(Some(reason)),
        }
    }
    let no_guess =
        if profile.classes.is_empty() { Reason::NoProfile } else { Reason::NoLikelyClass };
    Ok(match guesses.is_empty() {
        true => Outcome::Virtual(refusal.unwrap_or(no_guess)),
        false => Outcome::Guarded(guesses),
    })
}
