//! Breakpoints: from a file and a line to the instructions that the engine marks.

use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use framepop::Tool;

use super::triggers::{Piece, Place, Trigger, Triggers};
use super::{Debugger, Error, HitTest, Result};
use crate::bytecode::{self, ClassId, MethodId, Op, Origin, Pc, SourceId, Type};
use crate::runtime::threads::FiberId;
use crate::runtime::{Method, Vm};

/// Counts from 1.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct BreakpointId(pub u32);

/// The breakpoint behind "stop on entry".
pub(super) const ENTRY: BreakpointId = BreakpointId(0);

/// Who watches the methods whose exits have breakpoints.
const EXITS: Tool = Tool::new(1).expect("there are at least two tools");

#[derive(Clone, Debug)]
pub struct Breakpoint {
    pub id: BreakpointId,
    pub source: SourceId,
    pub line: u32,
    pub settings: Settings,
    pub is_enabled: bool,
    hits: Arc<AtomicU64>,
}

/// When a breakpoint stops. The thread is tested first, then the condition, and then the count.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Settings {
    /// It is at every exit of the method that has the line, where expressions see the parameters.
    pub at_exit: bool,
    pub thread: Option<FiberId>,
    pub condition: Option<String>,
    pub hit_test: Option<HitTest>,
    /// Writes this instead of stopping, with the value of each `{EXPR}`.
    pub message: Option<String>,
    /// It is removed by its first stop.
    pub is_temporary: bool,
}

impl Breakpoint {
    /// How often its thread and its condition have matched.
    pub fn hits(&self) -> u64 {
        self.hits.load(Relaxed)
    }
}

impl Debugger {
    pub fn breakpoints(&self) -> &[Breakpoint] {
        &self.breakpoints
    }

    /// The program's file that is at `path` or, failing that, whose name ends with it.
    pub fn find_source(&self, path: &Path) -> Result<SourceId> {
        let sources = (0..).map(SourceId).zip(&self.vm().program.sources);
        let own = sources.filter(|(_, source)| source.origin != Origin::Library);
        let own = own.map(|(id, source)| (id, Path::new(&source.name)));
        let real = path.canonicalize().ok();
        let is_same = |name: &Path| real.is_some() && name.canonicalize().ok() == real;
        if let Some((id, _)) = own.clone().find(|&(_, name)| is_same(name)) {
            return Ok(id);
        }
        match own.filter(|(_, name)| name.ends_with(path)).collect::<Vec<_>>()[..] {
            [(id, _)] => Ok(id),
            [] => Err(Error::NoSuchFile(path.display().to_string())),
            _ => Err(Error::AmbiguousFile(path.display().to_string())),
        }
    }

    /// The first line of each of the program's methods that is called `name` or `Class.name`.
    pub fn find_methods(&self, name: &str) -> Vec<(SourceId, u32)> {
        let (vm, suffix) = (self.vm(), format!(".{name}"));
        let own = vm.methods.iter().filter(|method| !method.is_hidden);
        let named = own.filter(|method| format!(".{}", vm.method_name(method)).ends_with(&suffix));
        named.filter_map(|method| self.first_line(&method.body)).collect()
    }

    /// The first line of `main`.
    pub fn main_place(&self) -> (SourceId, u32) {
        self.first_line(&self.vm().method(self.main_method()).body).expect("`main` has code")
    }

    fn first_line(&self, method: &bytecode::Method) -> Option<(SourceId, u32)> {
        let line = method.lines.iter().find(|&&line| line != 0)?;
        Some((self.vm().classes[method.class].declared.source, *line))
    }

    /// The exception class that is called `name`, or `Outer.name`.
    pub(super) fn find_exception(&self, name: &str) -> Result<ClassId> {
        let (classes, simple) = (&self.vm().classes, name.trim_start_matches("java.lang."));
        let throwable = classes
            .iter()
            .find(|class| class.origin == Origin::Library && class.declared.name == "Throwable");
        let named = classes.iter().filter(|class| {
            format!(".{}", class.declared.name).ends_with(&format!(".{simple}"))
                && throwable.is_some_and(|throwable| classes.is_instance(class.word, throwable))
        });
        // The program's own come after the library's, and hide them.
        named.last().map(|class| class.id).ok_or_else(|| Error::NoSuchException(name.into()))
    }

    /// The line that a breakpoint gets if it is asked for at `line`.
    pub fn resolve_line(&self, source: SourceId, line: u32) -> Result<u32> {
        let lines = methods_of(self.vm(), source).flat_map(|(_, method)| &method.body.lines);
        let next = lines.copied().filter(|&other| other >= line && line != 0).min();
        next.filter(|&next| next == line || self.options.moves_breakpoints)
            .ok_or(Error::NoCode(line))
    }

    pub fn add_breakpoint(
        &mut self,
        source: SourceId,
        line: u32,
        condition: Option<&str>,
    ) -> Result<BreakpointId> {
        let settings = Settings { condition: condition.map(Into::into), ..Settings::default() };
        Ok(self.add_breakpoint_with(source, line, settings)?.id)
    }

    /// Sets a breakpoint, whether the program is running or not. Only the code that contains the
    /// line is deoptimized.
    pub fn add_breakpoint_with(
        &mut self,
        source: SourceId,
        line: u32,
        settings: Settings,
    ) -> Result<Breakpoint> {
        let (id, line) = (BreakpointId(self.last_breakpoint + 1), self.resolve_line(source, line)?);
        let it = Breakpoint { id, source, line, settings, is_enabled: true, hits: Arc::default() };
        self.place(&it)?;
        self.breakpoints.push(it.clone());
        self.last_breakpoint = id.0;
        Ok(it)
    }

    /// Takes over the breakpoints of an earlier run of the same files, with their ids. Returns
    /// those that no longer fit, since the files may have changed.
    pub fn inherit_breakpoints(&mut self, earlier: &Self) -> Vec<(BreakpointId, Error)> {
        self.last_breakpoint = earlier.last_breakpoint;
        let mut inherit = |old: &Breakpoint| {
            let line = self.resolve_line(old.source, old.line)?;
            let new = Breakpoint { line, hits: Arc::default(), ..old.clone() };
            self.place(&new).map(|()| self.breakpoints.push(new))
        };
        earlier.breakpoints.iter().filter_map(|it| Some((it.id, inherit(it).err()?))).collect()
    }

    /// A disabled breakpoint keeps its count of hits, and costs running code nothing.
    pub fn enable_breakpoint(&mut self, id: BreakpointId, is_enabled: bool) -> Result<()> {
        let index = self.position(id)?;
        let changed = Breakpoint { is_enabled, ..self.breakpoints[index].clone() };
        match (self.breakpoints[index].is_enabled, is_enabled) {
            (false, true) => self.place(&changed)?,
            (true, false) => self.disarm(id),
            _ => {}
        }
        self.breakpoints[index] = changed;
        Ok(())
    }

    /// Removes a breakpoint, after which its code is compiled again without it.
    pub fn remove_breakpoint(&mut self, id: BreakpointId) -> Result<()> {
        self.breakpoints.remove(self.position(id)?);
        self.disarm(id);
        Ok(())
    }

    pub(super) fn remove_temporary(&mut self, ids: &[BreakpointId]) {
        let is_spent = |it: &mut Breakpoint| it.settings.is_temporary && ids.contains(&it.id);
        let spent: Vec<_> = self.breakpoints.extract_if(.., is_spent).collect();
        spent.iter().for_each(|it| self.disarm(it.id));
    }

    fn position(&self, id: BreakpointId) -> Result<usize> {
        self.breakpoints.iter().position(|it| it.id == id).ok_or(Error::NoSuchBreakpoint(id.0))
    }

    fn place(&mut self, breakpoint: &Breakpoint) -> Result<()> {
        let (vm, mut triggers) = (Arc::clone(&self.machine.vm), Vec::new());
        for (id, method) in methods_of(&vm, breakpoint.source) {
            let pcs = entrances(&method.body, breakpoint.line);
            let places = match breakpoint.settings.at_exit {
                // The variables that are in scope at the start are the ones that always are.
                true => pcs.iter().take(1).map(|_| (Place::Exit(id), 0)).collect(),
                false => Vec::from_iter(pcs.into_iter().map(|pc| (Place::Before(id, pc), pc))),
            };
            for (place, pc) in places {
                triggers.push((place, self.trigger(breakpoint, &method.body, pc)?));
            }
        }
        if breakpoint.is_enabled {
            self.arm(triggers);
        }
        Ok(())
    }

    /// Compiles a breakpoint's expressions, with the variables that are in scope at `pc`.
    fn trigger(&mut self, it: &Breakpoint, method: &bytecode::Method, pc: Pc) -> Result<Trigger> {
        let Settings { thread, condition, hit_test, message, .. } = &it.settings;
        let mut prepare = |text: &str, ty| self.prepare(method, Some(pc), text, ty);
        let condition =
            condition.as_ref().map(|it| prepare(it, Some(Type::Boolean))).transpose()?;
        let mut pieces = Vec::new();
        let mut rest = message.as_deref().unwrap_or_default();
        while !rest.is_empty() {
            let (text, tail) = rest.split_once('{').unwrap_or((rest, ""));
            let is_last = text.len() == rest.len();
            pieces.push(Piece::Text(text.replace("}}", "}")));
            rest = tail;
            if let Some(tail) = rest.strip_prefix('{') {
                pieces.push(Piece::Text("{".into()));
                rest = tail;
            } else if !is_last {
                let (expression, tail) = rest.split_once('}').ok_or(Error::OpenBrace)?;
                pieces.push(Piece::Value(prepare(expression, None)?));
                rest = tail;
            }
        }
        let (hits, message) = (Arc::clone(&it.hits), message.as_ref().map(|_| pieces));
        Ok(Trigger { id: it.id, thread: *thread, condition, hits, hit_test: *hit_test, message })
    }

    pub(super) fn arm_entry(&self) {
        let main = self.main_method();
        let first = self.vm().method(main).body.lines.iter().position(|&line| line != 0);
        let entry = Trigger { id: ENTRY, ..Trigger::default() };
        self.arm(vec![(Place::Before(main, first.unwrap_or(0) as Pc), entry)]);
    }

    fn arm(&self, triggers: Vec<(Place, Trigger)>) {
        let mut new = Vec::new();
        self.change_triggers(|all| {
            for (place, trigger) in triggers {
                let here = all.entry(place).or_default();
                new.extend(here.is_empty().then_some(place));
                here.push(Arc::new(trigger));
            }
        });
        self.switch(&new, true);
    }

    pub(super) fn disarm(&self, id: BreakpointId) {
        let places: Vec<Place> = self.change_triggers(|all| {
            let emptied = all.extract_if(|_, here| {
                here.retain(|trigger| trigger.id != id);
                here.is_empty()
            });
            emptied.map(|(place, _)| place).collect()
        });
        self.switch(&places, false);
    }

    /// This stops the world, as changing the code does.
    fn change_triggers<R>(&self, change: impl FnOnce(&mut Triggers) -> R) -> R {
        self.vm().world.stop(|all| change(self.lobby.triggers().get_mut(all)))
    }

    fn switch(&self, places: &[Place], is_on: bool) {
        let mut changes = Vec::new();
        for &place in places {
            match place {
                Place::Before(id, pc) => changes.push((id, pc, is_on)),
                Place::Exit(id) => {
                    let method = self.vm().method(id);
                    // Marking each instruction as it is already discards all code of the method.
                    let all = 0..method.body.code.len() as Pc;
                    let invalidate =
                        || changes.extend(all.map(|pc| (id, pc, method.has_breakpoint(pc))));
                    if is_on {
                        method.exits.watch(EXITS, invalidate);
                    } else {
                        method.exits.unwatch(EXITS);
                    }
                }
            }
        }
        self.mark(&changes);
    }

    /// Tells the engine, which needs the backpatch lock. A holder that is parked is only ever a
    /// background thread, so if the suspension has parked it, it may as well finish.
    fn mark(&self, changes: &[(MethodId, Pc, bool)]) {
        let attempt = || self.machine.set_breakpoints(changes).is_ok();
        let persist = || {
            while !attempt() {
                std::thread::yield_now();
            }
        };
        while !changes.is_empty() && !attempt() {
            match self.suspended_holder() {
                Some(holder) => return self.releasing(holder, persist),
                None => std::thread::yield_now(),
            }
        }
    }
}

/// The program's own methods that are in one file.
fn methods_of(vm: &Vm, source: SourceId) -> impl Iterator<Item = (MethodId, &Method)> {
    (0..).map(MethodId).zip(&vm.methods).filter(move |(_, method)| {
        !method.is_hidden && vm.classes[method.body.class].declared.source == source
    })
}

/// The instructions at which control comes to `line` afresh.
///
/// A line has several if it is a loop's condition, or in a `finally`. Coming back to it in the
/// middle of a long statement does not count, and nor does a turn of a loop that is all on it.
fn entrances(method: &bytecode::Method, line: u32) -> Vec<Pc> {
    if line == 0 || !method.lines.contains(&line) {
        return Vec::new();
    }
    // Whether every path to the instruction has passed the line, once some path is known.
    let mut has_passed: Vec<Option<bool>> = vec![None; method.code.len()];
    let mut found = Vec::new();
    for (pc, (op, &own_line)) in (0..).zip(method.code.iter().zip(&method.lines)) {
        let passed = has_passed[pc as usize] == Some(true);
        found.extend((own_line == line && !passed).then_some(pc));
        let passed = own_line == line || passed && !matches!(op, Op::Loop {});
        for next in method.successors(pc) {
            *has_passed[next as usize].get_or_insert(passed) &= passed;
        }
    }
    found
}
