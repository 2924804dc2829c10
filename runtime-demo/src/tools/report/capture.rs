//! Makes a recording of a program that has run.

use std::collections::BTreeMap;
use std::sync::Arc;

use rustc_hash::{FxHashMap, FxHashSet};

use super::recording::{
    Call, Class, Compilation, Count, Exchange, Method, Profile, Recording, Resolution, Seen, Site,
};
use crate::bytecode::{self, ClassId, MethodId, Op, Pc};
use crate::engine::jit::{
    self, Answer, Bubble, Compiler, Decision, Outcome, Question, Target, Transcript,
};
use crate::engine::{Engine, LiveOracle, Machine};
use crate::runtime::{CodeId, Vm};

impl Recording {
    /// Takes the run's compilations, and compiles each other method of the program's that ran. That
    /// code is thrown away. `machine` keeps transcripts, and may still have threads that run.
    ///
    /// # Errors
    ///
    /// If the JIT does not support this machine.
    pub fn capture(machine: &Machine) -> Result<Self, jit::Error> {
        let (vm, engine) = (&*machine.vm, &*machine.engine);
        let optimize = engine.options.optimize;
        let mut compiler = Compiler::new(optimize)?;
        let mut transcripts = engine.transcripts();
        let compiled: FxHashSet<Target> = transcripts.iter().map(|it| it.target).collect();
        let own = vm.methods.iter().filter(|method| !method.is_hidden).filter_map(|it| it.id);
        let ran: Vec<MethodId> = own.filter(|&id| engine.has_run(vm, id)).collect();

        let mut oracle = LiveOracle::new(vm, engine);
        let targets = ran.iter().map(|&method| Target { method, osr: None });
        for target in targets.filter(|target| !compiled.contains(target)) {
            transcripts.push(compiler.transcribe(&mut oracle, target, CodeId(0)).1);
        }
        transcripts.sort_by_key(|it| (it.target.method, it.target.osr));

        let mut places = Vec::new();
        for &id in &ran {
            let method = vm.method(id);
            let source = vm.classes[method.body.class].declared.source;
            for (site, call) in (0..=u16::MAX).zip(&method.sites) {
                places.push((source, method.body.lines[call.pc as usize], id, site));
            }
        }
        places.sort_unstable();

        let mut tables =
            Tables { vm, engine, oracle, classes: BTreeMap::new(), methods: BTreeMap::new() };
        let compilations = transcripts.iter().map(|it| tables.compilation(it)).collect();
        let sites = places.iter().map(|&(_, line, id, site)| tables.site(id, site, line)).collect();
        let Tables { classes, methods, .. } = tables;
        Ok(Self { optimize, rules: jit::Rules::CURRENT, classes, methods, compilations, sites })
    }
}

/// Enters each class and method in its table as it is mentioned.
struct Tables<'a> {
    vm: &'a Vm,
    engine: &'a Engine,
    oracle: LiveOracle<'a>,
    classes: BTreeMap<ClassId, Class>,
    methods: BTreeMap<MethodId, Method>,
}

impl Tables<'_> {
    fn class(&mut self, id: ClassId) -> ClassId {
        self.classes.entry(id).or_insert_with(|| {
            let jit::ClassFacts { subclasses, interface_bit, size, element, is_final, .. } =
                self.oracle.class(id);
            let name = self.vm.classes[id].declared.name.clone();
            let size = size.next_multiple_of(8);
            Class { name, words: subclasses, interface_bit, size, element, is_final }
        });
        id
    }

    fn method(&mut self, id: MethodId) -> MethodId {
        self.class(self.vm.method(id).body.class);
        self.methods.entry(id).or_insert_with(|| {
            let jit::MethodFacts { body, dispatch_offset, bubble, is_final, .. } =
                self.oracle.method(id);
            let name = self.vm.method_name(self.vm.method(id));
            let bubble = if let Bubble::Separate(source) = bubble { Some(source) } else { None };
            let body = Arc::new(bytecode::Method { locals: Vec::new(), ..(*body).clone() });
            Method { name, dispatch_offset, bubble, is_final, body }
        });
        id
    }

    fn callee(&mut self, method: MethodId, site: u16) -> MethodId {
        let method = self.vm.method(method);
        match method.body.code[method.sites[usize::from(site)].pc as usize] {
            Op::CallVirtual { method: callee, .. } => self.method(callee),
            op => unreachable!("{op:?} is not a call site"),
        }
    }

    fn profile(&mut self, profile: &jit::Profile) -> Profile {
        let count = |&(class, count): &(ClassId, u32)| Count { class: self.class(class), count };
        let classes = profile.classes.iter().map(count).collect();
        Profile { source: profile.source, classes, others: profile.others }
    }

    fn exchange(&mut self, question: Question, answer: &Answer) -> Option<Exchange> {
        Some(match (question, answer) {
            (Question::Method(id), Answer::Method(facts)) => Exchange::Method {
                method: self.method(id),
                is_cold: facts.is_cold,
                strikes: facts.strikes.clone(),
            },
            (Question::Class(id), Answer::Class(facts)) => Exchange::Class {
                class: self.class(id),
                initializer: facts.uninitialized.map(|(method, _)| self.method(method)),
            },
            (Question::Profile { method, site }, Answer::Profile(profile)) => {
                Exchange::Profile { method, site, answer: self.profile(profile) }
            }
            (Question::Resolve { caller, class, method }, &Answer::Resolved(resolved)) => {
                let target = resolved.map(|target| self.method(target));
                let answer = target.map_or_else(Resolution::Reason, Resolution::Target);
                Exchange::Resolve { caller, class: self.class(class), method, answer }
            }
            (Question::SoleTarget { caller, class, method }, &Answer::SoleTarget(target)) => {
                let answer = target.map(|target| self.method(target));
                Exchange::SoleTarget { caller, class, method, answer }
            }
            _ => return None,
        })
    }

    fn compilation(&mut self, transcript: &Transcript) -> Compilation {
        let Transcript { target, answers, decisions, refusal, .. } = transcript;
        let covered = covered_sites(self.vm, transcript);
        let call = |&Decision { method, site, is_inlined, exact_class, .. }: &Decision| Call {
            method,
            site,
            callee: self.callee(method, site),
            is_inlined,
            exact_class: exact_class.map(|class| self.class(class)),
            covers_site: !is_inlined && covered.contains(&site),
        };
        Compilation {
            calls: decisions.iter().map(call).collect(),
            method: self.method(target.method),
            osr: target.osr,
            refusal: *refusal,
            questions: answers
                .iter()
                .filter_map(|(it, answer)| self.exchange(*it, answer))
                .collect(),
        }
    }

    fn site(&mut self, id: MethodId, site: u16, line: u32) -> Site {
        let (vm, method) = (self.vm, self.vm.method(id));
        let offset = method.sites[usize::from(site)].slot_offset;
        let dynamic = self.oracle.dynamic_profile(id, site);
        let seen = dynamic.classes.iter().map(|&(class, _)| {
            // SAFETY: the interpreter has dispatched on this class at this site.
            let target = unsafe { vm.classes.dispatch(vm.classes[class].word, offset) }.method;
            Seen { class: self.class(class), target: target.map(|target| self.method(target)) }
        });
        Site {
            seen: seen.collect(),
            method: self.method(id),
            site,
            callee: self.callee(id, site),
            file: vm.source_of(method).name.clone(),
            line,
            calls: self.engine.calls_at(vm, id, site),
            profile: self.profile(&self.oracle.profile(id, site)),
        }
    }
}

/// The sites of the compiled method whose one copy stands for every call there.
///
/// What the emitter knows holds only on the paths that it compiles. OSR code lacks the way in, and
/// a handler, here or in an inlined method, may bring the interpreter to a site with another class.
/// So may a guard that fails.
fn covered_sites(vm: &Vm, transcript: &Transcript) -> FxHashSet<u16> {
    let returns_from_handler = |&id: &MethodId| {
        let body = &vm.method(id).body;
        let returns =
            |&pc: &Pc| matches!(body.code[pc as usize], Op::Return { .. } | Op::ReturnVoid {});
        after_handlers(body).iter().any(returns)
    };
    if transcript.target.osr.is_some() || transcript.inlined.iter().any(returns_from_handler) {
        return FxHashSet::default();
    }
    let (mut copies, mut guarded) = (FxHashMap::<u16, usize>::default(), FxHashSet::default());
    let mut guessed = FxHashSet::default();
    for decision in &transcript.decisions {
        if !decision.is_inlined {
            *copies.entry(decision.site).or_default() += 1;
            let is_guess = decision.exact_class.is_some_and(|class| guarded.contains(&class));
            guessed.extend(is_guess.then_some(decision.site));
        }
        if let Outcome::Guarded(guesses) = &decision.outcome {
            guarded.extend(guesses.iter().map(|guess| guess.class));
        }
    }
    let method = vm.method(transcript.target.method);
    let handled = after_handlers(&method.body);
    copies.retain(|&site, copies| {
        *copies == 1
            && !guessed.contains(&site)
            && !handled.contains(&method.sites[usize::from(site)].pc)
    });
    copies.into_keys().collect()
}

/// The instructions that control can reach from a handler.
fn after_handlers(body: &bytecode::Method) -> FxHashSet<Pc> {
    let mut reached = FxHashSet::default();
    let mut work: Vec<Pc> = body.handlers.iter().map(|handler| handler.target).collect();
    while let Some(pc) = work.pop() {
        if reached.insert(pc) {
            work.extend(body.successors(pc));
        }
    }
    reached
}
