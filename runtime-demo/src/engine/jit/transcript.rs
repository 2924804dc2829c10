//! What one compilation asked, was told and decided.

use rustc_hash::FxHashMap;

use super::{Answer, Code, Compiler, Decision, Error, Oracle, Question, Reason, Target};
use crate::bytecode::MethodId;
use crate::runtime::CodeId;

#[derive(Clone)]
pub struct Transcript {
    pub target: Target,
    /// Each question once, in the order of first asking.
    pub answers: Vec<(Question, Answer)>,
    pub decisions: Vec<Decision>,
    /// One for each inlined copy.
    pub inlined: Vec<MethodId>,
    /// Why there is no code.
    pub refusal: Option<Reason>,
}

/// Repeats its first answer to each question. A running program's answers change, and a
/// transcript must not depend on when, or how often, the emitter asks.
struct Scribe<'a> {
    oracle: &'a mut dyn Oracle,
    answers: Vec<(Question, Answer)>,
    positions: FxHashMap<Question, usize>,
}

impl Oracle for Scribe<'_> {
    fn ask(&mut self, question: Question) -> Result<Answer, Error> {
        if let Some(&position) = self.positions.get(&question) {
            return Ok(self.answers[position].1.clone());
        }
        let answer = self.oracle.ask(question)?;
        self.positions.insert(question, self.answers.len());
        self.answers.push((question, answer.clone()));
        Ok(answer)
    }
}

impl Compiler {
    /// Compiles, and keeps a transcript even if that fails.
    pub fn transcribe(
        &mut self,
        oracle: &mut dyn Oracle,
        target: Target,
        id: CodeId,
    ) -> (Result<Code, Error>, Transcript) {
        let mut scribe = Scribe { oracle, answers: Vec::new(), positions: FxHashMap::default() };
        let result = self.compile(&mut scribe, target, id);
        let (decisions, inlined, refusal) = match &result {
            Ok(code) => {
                let inlined = code.metadata.scopes[1..].iter().map(|scope| scope.method);
                (code.decisions().to_vec(), inlined.collect(), None)
            }
            Err(Error::TooLarge) => (Vec::new(), Vec::new(), Some(Reason::MethodTooLarge)),
            Err(_) => (Vec::new(), Vec::new(), Some(Reason::CompilationFailed)),
        };
        (result, Transcript { target, answers: scribe.answers, decisions, inlined, refusal })
    }
}
