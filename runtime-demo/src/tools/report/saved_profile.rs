//! Class profiles that outlive a run.
//!
//! Ids and lines shift with every edit, so the file has names. A method is recognized by its class,
//! its signature and a checksum of its tokens, none of which depends on the bytecode.

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use super::Format;
use crate::bytecode::{ClassId, ClassKind, MethodId, Op, Origin, Program, Type};
use crate::engine::jit::{Profile, ProfileSource};
use crate::engine::{LiveOracle, Machine, MethodProfile, StaticProfile};
use crate::frontend;

/// Starts the names of the library's classes, which a program's may hide.
const LIBRARY: &str = "java.lang.";

#[derive(Serialize, Deserialize)]
pub struct SavedProfile {
    /// Those that ran, by names such as `Main.total(Shape[], int)`.
    methods: BTreeMap<String, SavedMethod>,
}

impl Format for SavedProfile {
    const NAME: &'static str = "runtime-demo profile";
    const VERSION: u64 = 1;
}

#[derive(Serialize, Deserialize)]
struct SavedMethod {
    /// `None` for a method that the source does not spell out, such as a class's initializer.
    checksum: Option<u32>,
    is_hot: bool,
    sites: Vec<SavedSite>,
}

#[derive(Serialize, Deserialize)]
struct SavedSite {
    callee: String,
    classes: BTreeMap<String, u32>,
    others: u32,
}

impl SavedProfile {
    /// What `machine` has seen so far, added to the profile that it started with.
    pub fn capture(machine: &Machine) -> Self {
        let (vm, engine, program) = (&*machine.vm, &*machine.engine, &*machine.vm.program);
        let oracle = LiveOracle::new(vm, engine);
        let mut methods = BTreeMap::new();
        for id in vm.methods.iter().filter_map(|it| it.id.filter(|&id| id != program.entry)) {
            let earlier = engine.options.profile.get(&id);
            if !engine.has_run(vm, id) && earlier.is_none() {
                continue;
            }
            let sites = (0..=u16::MAX).zip(callees(program, id)).map(|(site, callee)| {
                let mut saved = SavedSite { callee, classes: BTreeMap::new(), others: 0 };
                let earlier = earlier.and_then(|earlier| earlier.sites.get(usize::from(site)));
                for profile in earlier.into_iter().chain([&oracle.dynamic_profile(id, site)]) {
                    saved.others = saved.others.saturating_add(profile.others);
                    for &(class, count) in &profile.classes {
                        let sum = saved.classes.entry(class_name(program, class)).or_default();
                        *sum = sum.saturating_add(count);
                    }
                }
                saved
            });
            let (checksum, is_hot) = (checksum(program, id), engine.is_hot(vm, id));
            let method = SavedMethod { checksum, is_hot, sites: sites.collect() };
            methods.insert(method_name(program, id), method);
        }
        Self { methods }
    }

    /// The profile in `program`'s terms, and the names of its methods that have changed or gone.
    /// The library's are dropped without mention, since a user can do nothing about them.
    pub fn apply(&self, program: &Program) -> (StaticProfile, Vec<&str>) {
        let methods: FxHashMap<String, MethodId> = (0..program.methods.len() as u32)
            .map(|id| (method_name(program, MethodId(id)), MethodId(id)))
            .collect();
        let classes: FxHashMap<String, ClassId> = (0..program.classes.len() as u32)
            .map(|id| (class_name(program, ClassId(id)), ClassId(id)))
            .collect();
        let (mut profile, mut dropped) = (StaticProfile::default(), Vec::new());
        let mut uninformed = Vec::new();
        for (name, saved) in &self.methods {
            let id = methods.get(name).copied();
            let is_same = id.is_some_and(|id| {
                let expected = saved.sites.iter().map(|site| site.callee.as_str());
                saved.checksum == checksum(program, id) && callees(program, id).eq(expected)
            });
            // A changed method keeps an empty entry, so that its hot callers may still inline it.
            let mut method = MethodProfile::default();
            if let Some(id) = id.filter(|_| is_same) {
                let sites = saved.sites.iter().zip(&program.methods[id.index()].receivers);
                method.is_hot = saved.is_hot;
                method.sites = sites.map(|(it, &ty)| it.profile(program, &classes, ty)).collect();
                let mut both = saved.sites.iter().zip(&method.sites);
                let has_lost =
                    both.any(|(old, new)| new.classes.is_empty() && !old.classes.is_empty());
                uninformed.extend(has_lost.then_some(id));
            } else {
                uninformed.extend(id.filter(|&id| callees(program, id).next().is_some()));
                dropped.extend((!name.starts_with(LIBRARY)).then_some(name.as_str()));
            }
            profile.extend(id.map(|id| (id, method)));
        }
        cool(program, &mut profile, uninformed);
        (profile, dropped)
    }
}

impl SavedSite {
    /// Leaves out each class whose instances can no longer be receivers of type `declared`.
    fn profile(
        &self,
        program: &Program,
        ids: &FxHashMap<String, ClassId>,
        declared: ClassId,
    ) -> Profile {
        let class = |id: ClassId| &program.classes[id.index()];
        let fits = |&id: &ClassId| {
            let mut lineage = std::iter::successors(Some(id), |&it| class(it).superclass);
            matches!(class(id).kind, ClassKind::Concrete | ClassKind::Array(_))
                && (lineage.any(|it| it == declared)
                    || class(id).interfaces.contains(&declared)
                    || [id, declared]
                        .iter()
                        .all(|&it| matches!(class(it).kind, ClassKind::Array(_))))
        };
        let current = |(name, &count)| Some((ids.get(name).copied().filter(fits)?, count));
        Profile::new(
            ProfileSource::Static,
            self.classes.iter().filter_map(current).collect(),
            self.others,
        )
    }
}

/// Makes `methods` warm up as usual, and all that could inline them. Compiled at once, their virtual
/// calls would have no profile, and compiled code collects none.
fn cool(program: &Program, profile: &mut StaticProfile, mut methods: Vec<MethodId>) {
    // A virtual call may reach any method with its selector.
    let key = |id: MethodId| program.methods[id.index()].selector.map(|it| it.0).ok_or(id);
    let mut callers = FxHashMap::<_, Vec<MethodId>>::default();
    for &caller in profile.keys() {
        for op in &program.methods[caller.index()].code {
            if let Op::Call { method, .. } | Op::CallVirtual { method, .. } = *op {
                callers.entry(key(method)).or_default().push(caller);
            }
        }
    }
    while let Some(id) = methods.pop() {
        profile.entry(id).and_modify(|method| method.is_hot = false);
        methods.extend(callers.remove(&key(id)).unwrap_or_default());
    }
}

fn checksum(program: &Program, id: MethodId) -> Option<u32> {
    let source = program.classes[program.methods[id.index()].class.index()].source;
    let text = &program.sources[source.index()].text[program.spans.get(&id)?.clone()];
    let mut crc = flate2::Crc::new();
    crc.update(frontend::without_layout(text).as_bytes());
    Some(crc.sum())
}

/// The name of the method that each site calls.
fn callees(program: &Program, id: MethodId) -> impl Iterator<Item = String> {
    program.methods[id.index()].code.iter().filter_map(|op| match *op {
        Op::CallVirtual { method, .. } => Some(method_name(program, method)),
        _ => None,
    })
}

fn method_name(program: &Program, id: MethodId) -> String {
    let method = &program.methods[id.index()];
    let parameters = method.parameters.iter().skip(usize::from(!method.is_static));
    let parameters: Vec<String> = parameters.map(|&ty| type_name(program, ty)).collect();
    format!("{}.{}({})", class_name(program, method.class), method.name, parameters.join(", "))
}

fn class_name(program: &Program, id: ClassId) -> String {
    let class = &program.classes[id.index()];
    match (class.kind, program.sources[class.source.index()].origin) {
        (ClassKind::Array(element), _) => type_name(program, element) + "[]",
        (_, Origin::Library) => format!("{LIBRARY}{}", class.name),
        _ => class.name.clone(),
    }
}

fn type_name(program: &Program, ty: Type) -> String {
    match ty {
        Type::Boolean => "boolean".into(),
        Type::Char => "char".into(),
        Type::Int => "int".into(),
        Type::Long => "long".into(),
        Type::Double => "double".into(),
        Type::Object(class) => class_name(program, class),
    }
}
