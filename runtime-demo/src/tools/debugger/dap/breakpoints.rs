//! The requests that set breakpoints. Each replaces a list, and those that stay in it keep their
//! ids, their counts and their compiled code.

use std::path::Path;

use serde::Deserialize;
use serde_json::{Value, json};

use super::session::Session;
use super::{Reply, paths};
use crate::bytecode::SourceId;
use crate::runtime::threads::FiberId;
use crate::tools::debugger::{Breakpoint, BreakpointId, Error, Settings};

pub const UNCAUGHT: &str = "uncaught";
pub const CAUGHT: &str = "caught";

const NO_DEBUG: &str = "the program was launched without debugging";

#[derive(Deserialize)]
pub struct SetBreakpoints {
    source: Source,
    breakpoints: Option<Vec<SourceBreakpoint>>,
    /// What older clients send instead.
    #[serde(default)]
    lines: Vec<u32>,
}

#[derive(Deserialize)]
struct Source {
    path: String,
}

#[derive(Deserialize)]
struct SourceBreakpoint {
    line: u32,
    #[serde(flatten)]
    terms: Terms,
}

#[derive(Deserialize)]
pub struct SetFunctionBreakpoints {
    breakpoints: Vec<FunctionBreakpoint>,
}

#[derive(Deserialize)]
struct FunctionBreakpoint {
    name: String,
    #[serde(flatten)]
    terms: Terms,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Terms {
    condition: Option<String>,
    hit_condition: Option<String>,
    log_message: Option<String>,
}

#[derive(Deserialize)]
pub struct SetExceptionBreakpoints {
    filters: Vec<String>,
}

impl Terms {
    /// The protocol has no field for a thread or for being temporary, and leaves the meaning of a
    /// hit condition to the adapter. So that may begin with `thread N` and `once`.
    fn settings(&self) -> Result<Settings, Error> {
        let given = |text: &Option<String>| text.clone().filter(|text| !text.trim().is_empty());
        let (condition, message) = (given(&self.condition), given(&self.log_message));
        let mut settings = Settings { condition, message, ..Settings::default() };
        let text = self.hit_condition.as_deref().unwrap_or_default();
        let (mut words, mut test) = (text.split_whitespace(), Vec::new());
        while let Some(word) = words.next() {
            match word {
                "once" => settings.is_temporary = true,
                "thread" => {
                    let id = words.next().and_then(|id| id.parse().ok());
                    settings.thread = Some(FiberId(id.ok_or_else(|| Error::HitTest(text.into()))?));
                }
                _ => test.push(word),
            }
        }
        settings.hit_test = (!test.is_empty()).then(|| test.join(" ").parse()).transpose()?;
        Ok(settings)
    }
}

impl Session {
    pub fn set_breakpoints(&mut self, request: SetBreakpoints) -> Reply {
        let plain = |&line| SourceBreakpoint { line, terms: Terms::default() };
        let wanted =
            request.breakpoints.unwrap_or_else(|| request.lines.iter().map(plain).collect());
        let path = &request.source.path;
        let found = self.debugger.find_source(&paths::locate(&self.folder, path));
        let source = match found.or_else(|_| self.debugger.find_source(Path::new(path))) {
            _ if self.switches.no_debug => Err(NO_DEBUG.into()),
            found => found.map_err(|error| error.to_string()),
        };
        let is_replaced = |it: &&Breakpoint| source == Ok(it.source) && !self.is_of_function(it.id);
        let mut old = self.debugger.breakpoints().iter().filter(is_replaced).cloned().collect();
        let mut results = Vec::new();
        for SourceBreakpoint { line, terms } in wanted {
            let own_line = line.saturating_add(1 - self.client.first_line);
            let placed = source.clone().and_then(|source| {
                let placed =
                    terms.settings().and_then(|it| self.place(source, own_line, it, &mut old));
                placed.map_err(|error| error.to_string())
            });
            results.push(self.verdict(placed, Some(line)));
        }
        old.iter().try_for_each(|it| self.debugger.remove_breakpoint(it.id))?;
        Ok(json!({ "breakpoints": results }))
    }

    pub fn set_function_breakpoints(&mut self, request: SetFunctionBreakpoints) -> Reply {
        let all = self.debugger.breakpoints().iter();
        let mut old = all.filter(|it| self.is_of_function(it.id)).cloned().collect();
        self.functions.clear();
        let mut results = Vec::new();
        for breakpoint in &request.breakpoints {
            let placed = self.place_function(breakpoint, &mut old);
            results.push(self.verdict(placed, None));
        }
        old.iter().try_for_each(|it| self.debugger.remove_breakpoint(it.id))?;
        Ok(json!({ "breakpoints": results }))
    }

    pub fn set_exception_breakpoints(&mut self, request: SetExceptionBreakpoints) -> Reply {
        let is_on =
            |name: &str| !self.switches.no_debug && request.filters.iter().any(|it| it == name);
        let result =
            |it: &String| json!({ "verified": is_on(it) && [UNCAUGHT, CAUGHT].contains(&&**it) });
        let results: Value = request.filters.iter().map(result).collect();
        let (uncaught, caught) = (is_on(UNCAUGHT), is_on(CAUGHT));
        self.debugger.break_on_uncaught(uncaught);
        self.debugger.break_on_caught(caught, None)?;
        Ok(json!({ "breakpoints": results }))
    }

    pub fn is_of_function(&self, id: BreakpointId) -> bool {
        self.functions.contains_key(&id)
    }

    /// Sets one in each method of that name, and returns the first. One that fails leaves none.
    fn place_function(
        &mut self,
        FunctionBreakpoint { name, terms }: &FunctionBreakpoint,
        old: &mut Vec<Breakpoint>,
    ) -> Result<Breakpoint, String> {
        if self.switches.no_debug {
            return Err(NO_DEBUG.into());
        }
        let exit = name.trim().strip_suffix(" exit");
        let (name, mut placed) = (exit.unwrap_or(name).trim(), Vec::new());
        for (source, line) in self.debugger.find_methods(name) {
            let settings = terms.settings().map(|it| Settings { at_exit: exit.is_some(), ..it });
            match settings.and_then(|it| self.place(source, line, it, old)) {
                Ok(breakpoint) => placed.push(breakpoint),
                Err(error) => {
                    old.append(&mut placed);
                    return Err(error.to_string());
                }
            }
        }
        let first = placed.first().ok_or_else(|| format!("there is no method `{name}`"))?;
        self.functions.extend(placed.iter().map(|it| (it.id, first.id)));
        Ok(first.clone())
    }

    /// Takes the same breakpoint out of `old`, or sets a new one.
    fn place(
        &mut self,
        source: SourceId,
        line: u32,
        settings: Settings,
        old: &mut Vec<Breakpoint>,
    ) -> Result<Breakpoint, Error> {
        let key = (source, self.debugger.resolve_line(source, line)?, &settings);
        match old.iter().position(|it| (it.source, it.line, &it.settings) == key) {
            Some(same) => Ok(old.remove(same)),
            None => self.debugger.add_breakpoint_with(source, line, settings),
        }
    }

    fn verdict(&self, placed: Result<Breakpoint, String>, line: Option<u32>) -> Value {
        match placed {
            Ok(it) => json!({
                "id": it.id.0,
                "verified": true,
                "line": it.line - 1 + self.client.first_line,
                "source": self.source(it.source),
            }),
            Err(message) => {
                json!({ "verified": false, "reason": "failed", "line": line, "message": message })
            }
        }
    }
}
