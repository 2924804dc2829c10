//! Answers the JIT's questions from a recording.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::recording::{Call, Compilation, Damage, Exchange, Profile, Recording, Resolution};
use crate::bytecode::{
    self, Liveness, MethodId, OBJECT_HEADER, Retain, verify_calls, verify_method,
};
use crate::engine::jit::{
    self, Answer, Bubble, ClassFacts, Compiler, Decision, Environment, Helpers, MethodFacts,
    Oracle, Question, Reason, Target,
};
use crate::runtime::CodeId;

/// Stands for every address. Replayed code never runs.
const NOWHERE: u64 = 0x1000;

/// Has the answers that one compilation was given, and no others.
pub(super) struct Recorded<'a> {
    recording: &'a Recording,
    compilation: &'a Compilation,
    exchanges: FxHashMap<Question, &'a Exchange>,
}

impl<'a> Recorded<'a> {
    pub fn new(recording: &'a Recording, compilation: &'a Compilation) -> Self {
        let question = |exchange: &Exchange| match *exchange {
            Exchange::Method { method, .. } => Some(Question::Method(method)),
            Exchange::Class { class, .. } => Some(Question::Class(class)),
            Exchange::Profile { method, site, .. } => Some(Question::Profile { method, site }),
            Exchange::Resolve { caller, class, method, .. } => {
                Some(Question::Resolve { caller, class, method })
            }
            Exchange::SoleTarget { caller, class, method, .. } => {
                Some(Question::SoleTarget { caller, class, method })
            }
            Exchange::Unknown => None,
        };
        let exchanges = compilation.questions.iter().filter_map(|it| Some((question(it)?, it)));
        Self { recording, compilation, exchanges: exchanges.collect() }
    }

    /// Has the JIT decide again about one call.
    pub fn decide(&mut self, call: &Call) -> Result<Decision, Damage> {
        let &Call { method, site, callee, is_inlined, exact_class, .. } = call;
        let compiled = self.compilation.method;
        let Some(Answer::Profile(profile)) = self.answer(Question::Profile { method, site }) else {
            return Err(Damage::NoAnswer(compiled));
        };
        let Recording { optimize, rules, .. } = *self.recording;
        let receivers = &self.recording.method(method)?.body.receivers;
        let declared_class = *receivers.get(usize::from(site)).ok_or(Damage::Mismatch(method))?;
        let call = jit::Call { caller: method, method: callee, declared_class, exact_class };
        let outcome = jit::decide(self, call, &profile, optimize, rules);
        let outcome = outcome.map_err(|_| Damage::NoAnswer(compiled))?;
        Ok(Decision { method, site, is_inlined, exact_class, profile, outcome })
    }

    fn answer(&self, question: Question) -> Option<Answer> {
        Some(match (question, self.exchanges.get(&question)) {
            (Question::Method(id), exchange) => {
                let method = self.recording.methods.get(&id)?;
                let (is_cold, strikes) = match exchange {
                    Some(Exchange::Method { is_cold, strikes, .. }) => (*is_cold, strikes.clone()),
                    _ => (false, Vec::new()),
                };
                Answer::Method(MethodFacts {
                    dispatch_offset: method.dispatch_offset,
                    bubble: method.bubble.map_or(Bubble::Shared, Bubble::Separate),
                    is_final: method.is_final,
                    is_cold,
                    strikes,
                    ..opaque_method(Arc::clone(&method.body))
                })
            }
            (Question::Class(id), exchange) => {
                let class = self.recording.classes.get(&id)?;
                let initializer = match exchange {
                    Some(Exchange::Class { initializer, .. }) => *initializer,
                    _ => None,
                };
                Answer::Class(ClassFacts {
                    word: class.words.start,
                    subclasses: class.words.clone(),
                    interface_bit: class.interface_bit,
                    size: class.size,
                    element: class.element,
                    is_final: class.is_final,
                    uninitialized: initializer.map(|method| (method, NOWHERE)),
                })
            }
            (_, Some(Exchange::Profile { answer, .. })) => Answer::Profile(answer.into()),
            (_, Some(Exchange::Resolve { answer, .. })) => Answer::Resolved(match *answer {
                Resolution::Target(method) => Ok(method),
                Resolution::Reason(reason) => Err(reason),
            }),
            (_, Some(Exchange::SoleTarget { answer, .. })) => Answer::SoleTarget(*answer),
            _ => return None,
        })
    }
}

impl Oracle for Recorded<'_> {
    fn ask(&mut self, question: Question) -> Result<Answer, jit::Error> {
        self.answer(question).ok_or(jit::Error::Unanswered(question))
    }
}

impl From<&Profile> for jit::Profile {
    fn from(profile: &Profile) -> Self {
        let classes = profile.classes.iter().map(|it| (it.class, it.count));
        Self::new(profile.source, classes.collect(), profile.others)
    }
}

/// Answers everything. A later emitter asks what the recorded one did not, and is then told what
/// lets it assume the least. Every new kind of question needs such an answer here.
struct Completed<'a>(Recorded<'a>);

impl Oracle for Completed<'_> {
    fn ask(&mut self, question: Question) -> Result<Answer, jit::Error> {
        Ok(self.0.answer(question).unwrap_or_else(|| match question {
            Question::Environment => Answer::Environment(Environment {
                class_arena: NOWHERE,
                retain: Retain::Needed,
                is_observed: false,
                serial_bases: NOWHERE,
                barrier: Default::default(),
                reorders_stores: true,
                helpers: Helpers::default(),
            }),
            Question::String(_) | Question::ClassLock(_) | Question::Static(_) => {
                Answer::Address(NOWHERE)
            }
            Question::Method(_) => Answer::Method(opaque_method(Arc::default())),
            Question::Class(_) => Answer::Class(opaque_class()),
            Question::Profile { .. } => Answer::Profile(jit::Profile::default()),
            Question::Resolve { .. } => Answer::Resolved(Err(Reason::MethodNotFound)),
            Question::SoleTarget { .. } => Answer::SoleTarget(None),
        }))
    }
}

/// A method that can be called, but not inlined or assumed final.
fn opaque_method(body: Arc<bytecode::Method>) -> MethodFacts {
    MethodFacts {
        body,
        entry_slot: NOWHERE,
        dispatch_offset: Some(0),
        bubble: Bubble::Unknown,
        is_final: false,
        is_cold: true,
        run_flag: None,
        call_counts: None,
        breakpoints: Vec::new(),
        strikes: Vec::new(),
    }
}

/// A class that may have any subclass.
fn opaque_class() -> ClassFacts {
    ClassFacts {
        word: u32::MAX,
        subclasses: 0..0,
        interface_bit: None,
        size: OBJECT_HEADER,
        element: None,
        is_final: false,
        uninitialized: None,
    }
}

/// What came of compiling a recording again.
#[derive(Debug, Default, PartialEq, Eq)]
pub struct Replayed {
    pub compilations: usize,
    /// Those that made code then and make none now.
    pub failed: usize,
    /// Those in which this build's emitter meets other calls, or knows otherwise about them.
    pub changed: usize,
    pub code_bytes: usize,
}

impl Recording {
    /// Whether the JIT was optimizing.
    pub fn is_optimized(&self) -> bool {
        self.optimize
    }

    /// Repeats every compilation, down to machine code, with no program. `compiler` optimizes if
    /// the recorded one did.
    ///
    /// # Errors
    ///
    /// If the recording breaks a rule that the JIT relies on. Nothing has been compiled then.
    pub fn replay(&self, compiler: &mut Compiler) -> Result<Replayed, Damage> {
        self.verify()?;
        let mut replayed = Replayed { compilations: self.compilations.len(), ..Default::default() };
        for compilation in &self.compilations {
            let mut oracle = Completed(Recorded::new(self, compilation));
            let then = compilation.calls.iter().map(|call| oracle.0.decide(call));
            let then = then.collect::<Result<Vec<_>, _>>()?;
            let target = Target { method: compilation.method, osr: compilation.osr };
            match compiler.compile(&mut oracle, target, CodeId(0)) {
                Ok(code) => {
                    replayed.changed += usize::from(code.decisions() != then);
                    replayed.code_bytes += code.addresses().len();
                }
                Err(_) => replayed.failed += usize::from(compilation.refusal.is_none()),
            }
        }
        Ok(replayed)
    }

    /// Checks what the front end and the runtime promise the JIT.
    fn verify(&self) -> Result<(), Damage> {
        let require = |holds: bool, id: MethodId| holds.then_some(()).ok_or(Damage::Mismatch(id));
        // The JIT reads no further in a larger one, and verifying it could take any time.
        let is_read = |body: &bytecode::Method| body.code.len() <= jit::LARGEST_METHOD;
        for (&id, method) in self.methods.iter().filter(|(_, method)| is_read(&method.body)) {
            verify_method(&method.body)?;
            verify_calls(&method.body, |id| self.methods.get(&id).map(|callee| &*callee.body))?;
            require(!(method.is_final && method.body.code.is_empty()), id)?;
        }
        let with_code = |id: MethodId| {
            let body = &self.method(id)?.body;
            require(!body.code.is_empty(), id).map(|()| body)
        };
        let signature = |body: &bytecode::Method| {
            let parameters: Vec<_> = body.parameters.iter().map(|ty| ty.kind()).collect();
            (parameters, body.returns.map(|ty| ty.kind()))
        };
        for &Compilation { method, osr, ref questions, .. } in &self.compilations {
            let body = with_code(method)?;
            if let Some(pc) = osr.filter(|_| is_read(body)) {
                // The verifier says nothing of the kinds in code that nothing else reaches.
                require((pc as usize) < body.code.len(), method)?;
                let live = Liveness::new(body, Retain::Needed).before(body, pc);
                require(live.is_sorted_by(|a, b| a.reg < b.reg), method)?;
            }
            for exchange in questions {
                match *exchange {
                    Exchange::Class { initializer: Some(id), .. } => {
                        require(signature(with_code(id)?) == (Vec::new(), None), id)?;
                    }
                    Exchange::Resolve { method, answer: Resolution::Target(id), .. }
                    | Exchange::SoleTarget { method, answer: Some(id), .. } => {
                        let declared = &self.method(method)?.body;
                        require(signature(with_code(id)?) == signature(declared), id)?;
                    }
                    _ => {}
                }
            }
        }
        Ok(())
    }
}
