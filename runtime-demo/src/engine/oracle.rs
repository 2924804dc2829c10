//! Answers the JIT's questions from a running program.

use std::sync::Arc;

use super::jit::{
    Answer, Bubble, ClassFacts, Environment, Error, MethodFacts, Oracle, Profile, ProfileSource,
    Question, Reason,
};
use super::{Engine, Tier, cpu, transitions};
use crate::bytecode::{ClassId, ClassKind, MethodId, Origin, Type};
use crate::runtime::{Class, Vm};

pub struct LiveOracle<'a> {
    vm: &'a Vm,
    engine: &'a Engine,
}

impl Oracle for LiveOracle<'_> {
    fn ask(&mut self, question: Question) -> Result<Answer, Error> {
        let vm = self.vm;
        Ok(match question {
            Question::Environment => Answer::Environment(Environment {
                class_arena: vm.classes.arena_address() as u64,
                retain: vm.options.retain,
                is_observed: self.engine.options.observer.is_some(),
                serial_bases: address(vm.heap.serial_bases()),
                barrier: vm.heap.barrier(),
                reorders_stores: cpu::REORDERS_STORES,
                helpers: transitions::helpers(),
            }),
            Question::Method(id) => Answer::Method(self.method(id)),
            Question::Class(id) => Answer::Class(self.class(id)),
            Question::String(id) => Answer::Address(vm.string(id).bits()),
            Question::ClassLock(id) => Answer::Address(vm.class_lock(id).bits()),
            Question::Static(id) => {
                // SAFETY: compiled code stores only what the checked program does.
                Answer::Address(address(&unsafe { vm.statics.cell() }[id.index()]))
            }
            Question::Profile { method, site } => Answer::Profile(self.profile(method, site)),
            Question::Resolve { caller, class, method } => {
                Answer::Resolved(self.resolve(caller, &vm.classes[class], method))
            }
            Question::SoleTarget { caller, class, method } => {
                Answer::SoleTarget(self.sole_target(caller, &vm.classes[class], method))
            }
        })
    }
}

fn address<T>(place: &T) -> u64 {
    std::ptr::from_ref(place).expose_provenance() as u64
}

impl<'a> LiveOracle<'a> {
    pub fn new(vm: &'a Vm, engine: &'a Engine) -> Self {
        Self { vm, engine }
    }

    fn bubble(&self, class: &Class) -> Bubble {
        match class.origin {
            Origin::Separate => Bubble::Separate(class.declared.source),
            Origin::Library | Origin::Program => Bubble::Shared,
        }
    }

    pub fn method(&self, id: MethodId) -> MethodFacts {
        let (vm, method) = (self.vm, self.vm.method(id));
        let (options, has_run) = (&self.engine.options, self.engine.has_run(vm, id));
        MethodFacts {
            body: Arc::clone(&method.body),
            entry_slot: address(&method.entry),
            dispatch_offset: method.body.selector.map(|selector| vm.classes.slot_offset(selector)),
            bubble: self.bubble(&vm.classes[method.body.class]),
            is_final: self.is_final(id),
            is_cold: options.tier == Tier::Tiered && !has_run && !options.profile.contains_key(&id),
            run_flag: self.engine.run_flags.get(id.index()).filter(|_| !has_run).map(address),
            call_counts: self
                .engine
                .call_counts
                .get(id.index())
                .map(|it| it.as_ptr().expose_provenance() as u64),
            breakpoints: method.breakpoints(),
            strikes: method.failures.strikes(),
        }
    }

    /// Whether the program has no file that may change.
    fn is_closed(&self) -> bool {
        self.vm.program.sources.iter().all(|it| it.origin != Origin::Separate)
    }

    fn sole_target(&self, caller: MethodId, ty: &Class, method: MethodId) -> Option<MethodId> {
        let classes = &self.vm.classes;
        let instances = classes.iter().filter(|class| {
            matches!(class.declared.kind, ClassKind::Concrete | ClassKind::Array(_))
                && classes.is_instance(class.word, ty)
        });
        let mut targets = instances.map(|class| self.resolve(caller, class, method));
        let first = targets.next().filter(|_| self.is_closed())?.ok()?;
        targets.all(|target| target == Ok(first)).then_some(first)
    }

    /// Declared final, or overridden nowhere in a closed program.
    fn is_final(&self, id: MethodId) -> bool {
        let (classes, body) = (&self.vm.classes, &self.vm.method(id).body);
        let owner = &classes[body.class];
        let is_inherited_by = |class: &Class| {
            class.declared.kind != ClassKind::Concrete
                || !classes.is_instance(class.word, owner)
                || self.lookup(class, id) == Some(id)
        };
        body.selector.is_some()
            && !body.code.is_empty()
            && owner.interface_bit.is_none()
            && (body.is_final || self.is_closed() && classes.iter().all(is_inherited_by))
    }

    pub fn class(&self, id: ClassId) -> ClassFacts {
        let (classes, initialization) = (&self.vm.classes, &self.vm.initialization);
        let class = &classes[id];
        let mut innermost = Type::Object(id);
        while let Type::Object(array) = innermost
            && let Some(element) = classes[array].element_type()
        {
            innermost = element;
        }
        let initializer = class.declared.initializer.filter(|_| !initialization.is_done(id));
        ClassFacts {
            word: class.word.offset(),
            subclasses: class.subclasses.clone(),
            interface_bit: class.interface_bit,
            size: class.declared.size,
            element: class.element(),
            is_final: !matches!(innermost, Type::Object(it) if !classes[it].declared.is_final),
            uninitialized: initializer.map(|method| (method, address(initialization.flag(id)))),
        }
    }

    /// The site's static profile if it has one, since a method that is compiled early has little
    /// of a dynamic one. Not so once code that followed it has kept failing.
    pub fn profile(&self, method: MethodId, site: u16) -> Profile {
        let running = self.vm.method(method);
        let is_trusted = !running.failures.has_misled(running.sites[usize::from(site)].pc);
        let saved = self.engine.options.profile.get(&method).filter(|_| is_trusted);
        match saved.and_then(|saved| saved.sites.get(usize::from(site))) {
            Some(profile) if !profile.classes.is_empty() => profile.clone(),
            _ => self.dynamic_profile(method, site),
        }
    }

    pub fn dynamic_profile(&self, method: MethodId, site: u16) -> Profile {
        let (rows, others) = self.vm.method(method).sites[usize::from(site)].profile.read();
        let classes = rows.iter().map(|&(word, count)| (self.vm.classes.of(word).id, count));
        Profile::new(ProfileSource::Dynamic, classes.collect(), others)
    }

    /// What a call of `method` runs on an instance of `class`, if that is a subtype of its class.
    fn lookup(&self, class: &Class, method: MethodId) -> Option<MethodId> {
        let classes = &self.vm.classes;
        let offset = classes.slot_offset(self.vm.method(method).body.selector?);
        let is_concrete = matches!(class.declared.kind, ClassKind::Concrete | ClassKind::Array(_));
        let word = classes[class.id].word;
        let is_subtype = classes.is_instance(word, &classes[self.vm.method(method).body.class]);
        // SAFETY: a concrete subtype answers the selector.
        (is_concrete && is_subtype).then(|| unsafe { classes.dispatch(word, offset) }.method)?
    }

    fn resolve(
        &self,
        caller: MethodId,
        class: &Class,
        method: MethodId,
    ) -> Result<MethodId, Reason> {
        let classes = &self.vm.classes;
        let body = |method: MethodId| &self.vm.method(method).body;
        let owner = |method: MethodId| &classes[body(method).class];
        if !classes.is_instance(class.word, owner(method)) {
            return Err(Reason::CannotCast);
        }
        let target = self.lookup(class, method).ok_or(Reason::MethodNotFound)?;

        let from = self.bubble(owner(caller));
        if [class, owner(target)].iter().any(|class| !from.may_rely_on(self.bubble(class))) {
            Err(Reason::CrossesVersionBubble)
        } else if !self.engine.options.dotnet_refusals {
            Ok(target)
        } else if body(target).returns != body(method).returns {
            Err(Reason::ExplicitOverride)
        } else if owner(target).interface_bit.is_some() {
            Err(Reason::DefaultInterfaceMethod)
        } else {
            Ok(target)
        }
    }
}
