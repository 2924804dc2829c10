//! Breakpoints: from a file and a line to the instructions that the engine marks.

use std::path::Path;
use std::sync::Arc;

use super::lobby::Armed;
use super::{Debugger, Error, Result};
use crate::bytecode::{self, MethodId, Op, Origin, Pc, SourceId, Type};

/// Counts from 1.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct BreakpointId(pub u32);

/// The breakpoint behind "stop on entry".
pub(super) const ENTRY: BreakpointId = BreakpointId(0);

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Breakpoint {
    pub id: BreakpointId,
    pub source: SourceId,
    pub line: u32,
    pub condition: Option<String>,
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

    /// Sets a breakpoint, whether the program is running or not. Only the code that contains the
    /// line is deoptimized.
    pub fn add_breakpoint(
        &mut self,
        source: SourceId,
        line: u32,
        condition: Option<&str>,
    ) -> Result<BreakpointId> {
        let id = BreakpointId(self.last_breakpoint + 1);
        self.place(Breakpoint { id, source, line, condition: condition.map(Into::into) })?;
        self.last_breakpoint = id.0;
        Ok(id)
    }

    /// Takes over the breakpoints of an earlier run of the same files, with their ids. Returns
    /// those that no longer fit, since the files may have changed.
    pub fn inherit_breakpoints(&mut self, earlier: &Self) -> Vec<(BreakpointId, Error)> {
        self.last_breakpoint = earlier.last_breakpoint;
        let lost = |it: &Breakpoint| Some((it.id, self.place(it.clone()).err()?));
        earlier.breakpoints.iter().filter_map(lost).collect()
    }

    fn place(&mut self, breakpoint: Breakpoint) -> Result<()> {
        let Breakpoint { id, source, line, .. } = breakpoint;
        let (vm, condition) = (Arc::clone(&self.machine.vm), breakpoint.condition.as_deref());
        let mut places = Vec::new();
        for (method_id, method) in (0..).map(MethodId).zip(&vm.methods) {
            if method.is_hidden || vm.classes[method.body.class].declared.source != source {
                continue;
            }
            for pc in entrances(&method.body, line) {
                let prepare =
                    |text| self.prepare(&method.body, Some(pc), text, Some(Type::Boolean));
                let condition = condition.map(prepare).transpose()?;
                places.push(((method_id, pc), Armed { id, condition }));
            }
        }
        if places.is_empty() {
            return Err(Error::NoCode(line));
        }
        self.arm(places);
        self.breakpoints.push(breakpoint);
        Ok(())
    }

    /// Removes a breakpoint, after which its code is compiled again without it.
    pub fn remove_breakpoint(&mut self, id: BreakpointId) -> Result<()> {
        let index = self.breakpoints.iter().position(|breakpoint| breakpoint.id == id);
        self.breakpoints.remove(index.ok_or(Error::NoSuchBreakpoint(id.0))?);
        self.disarm(id);
        Ok(())
    }

    pub(super) fn arm_entry(&self) {
        let main = self.main_method();
        let first = self.vm().method(main).body.lines.iter().position(|&line| line != 0);
        let entry = Armed { id: ENTRY, condition: None };
        self.arm(vec![((main, first.unwrap_or(0) as Pc), entry)]);
    }

    fn arm(&self, places: Vec<((MethodId, Pc), Armed)>) {
        let (mut state, mut changes) = (self.lobby.lock(), Vec::new());
        for ((method, pc), armed) in places {
            let here = state.armed.entry((method, pc)).or_default();
            changes.extend(here.is_empty().then_some((method, pc, true)));
            here.push(armed);
        }
        drop(state);
        self.mark(&changes);
    }

    pub(super) fn disarm(&self, id: BreakpointId) {
        let mut state = self.lobby.lock();
        let emptied = state.armed.extract_if(|_, here| {
            here.retain(|armed| armed.id != id);
            here.is_empty()
        });
        let changes: Vec<_> = emptied.map(|((method, pc), _)| (method, pc, false)).collect();
        drop(state);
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
