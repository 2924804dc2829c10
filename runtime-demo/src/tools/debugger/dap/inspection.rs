//! The requests that read and change a stopped program.

use std::ops::Range;
use std::path::Path;

use serde::Deserialize;
use serde_json::{Value, json};

use super::session::{OfFrame, Session};
use super::{Reply, paths};
use crate::bytecode::SourceId;
use crate::runtime::threads::FiberId;
use crate::tools::debugger::{Children, Container, FrameId, StackFrame, Variable};
use crate::tools::threads::{Report, State};

/// The most variables in one response. A client that wants more of an array must page.
const MOST_VARIABLES: usize = 100_000;

/// Numbers for things that last until a thread moves. None is used twice, so a stale one is an error.
pub struct Handles<T> {
    kind: &'static str,
    first: usize,
    items: Vec<T>,
}

impl<T> Handles<T> {
    pub fn new(kind: &'static str) -> Self {
        Self { kind, first: 1, items: Vec::new() }
    }

    fn add(&mut self, item: T) -> usize {
        self.items.push(item);
        self.first + self.items.len() - 1
    }

    pub fn get(&self, id: usize) -> Result<&T, String> {
        let item = id.checked_sub(self.first).and_then(|index| self.items.get(index));
        item.ok_or_else(|| format!("there is no {} {id} in this stop", self.kind))
    }

    pub fn clear(&mut self) {
        self.first += self.items.drain(..).len();
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct StackTrace {
    thread_id: u32,
    start_frame: Option<usize>,
    levels: Option<usize>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Variables {
    variables_reference: usize,
    filter: Option<Filter>,
    start: Option<usize>,
    count: Option<usize>,
}

#[derive(Deserialize, PartialEq)]
#[serde(rename_all = "camelCase")]
enum Filter {
    Indexed,
    Named,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct SetVariable {
    variables_reference: usize,
    name: String,
    value: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Evaluate {
    expression: String,
    frame_id: Option<usize>,
    context: Option<String>,
}

/// A count that is zero or absent means all.
fn page(start: Option<usize>, count: Option<usize>) -> Range<usize> {
    let start = start.unwrap_or(0);
    start..start.saturating_add(count.filter(|&count| count > 0).unwrap_or(usize::MAX))
}

impl Session {
    pub fn source(&self, id: SourceId) -> Value {
        let path = Path::new(&self.debugger.source(id).name);
        let name = path.file_name().map(|name| name.to_string_lossy());
        json!({ "name": name, "path": paths::name(path, self.client.uses_uris) })
    }

    pub fn threads(&self) -> Reply {
        // The protocol has no field for a thread's state.
        let describe = |Report { thread, state, .. }| match state {
            State::Runnable => json!({ "id": thread.id.0, "name": thread.name }),
            _ => json!({ "id": thread.id.0, "name": format!("{} ({state})", thread.name) }),
        };
        let threads = self.debugger.survey(0).into_iter().map(describe);
        Ok(json!({ "threads": threads.collect::<Value>() }))
    }

    pub fn stack_trace(&mut self, request: StackTrace) -> Reply {
        let range = page(request.start_frame, request.levels);
        let (frames, total) = match FiberId(request.thread_id) {
            thread if self.debugger.has_exited(thread) => (Vec::new(), 0),
            thread => self.debugger.frames(thread, range)?,
        };
        let describe = |frame: StackFrame| {
            let mut described = json!({
                "name": frame.name,
                "source": self.source(frame.source),
                "line": frame.line - 1 + self.client.first_line,
                "column": self.client.first_column,
            });
            described["id"] = self.frames.add(frame).into();
            described
        };
        let frames: Value = frames.into_iter().map(describe).collect();
        Ok(json!({ "stackFrames": frames, "totalFrames": total }))
    }

    pub fn scopes(&mut self, OfFrame { frame_id }: OfFrame) -> Reply {
        let &StackFrame { id, class, .. } = self.frames.get(frame_id)?;
        let has_statics = !self.debugger.variables(&Container::Statics(class), 0..1)?.is_empty();
        let mut scope = |name, hint: Option<&str>, container| {
            json!({
                "name": name,
                "presentationHint": hint,
                "variablesReference": self.containers.add((container, Some(id))),
                "expensive": false,
            })
        };
        let mut scopes = vec![scope("Locals", Some("locals"), Container::Locals(id))];
        scopes.extend(has_statics.then(|| scope("Statics", None, Container::Statics(class))));
        Ok(json!({ "scopes": scopes }))
    }

    pub fn variables(&mut self, request: Variables) -> Reply {
        let (container, frame) = self.containers.get(request.variables_reference)?.clone();
        let kind = if matches!(container, Container::Elements(_)) {
            Filter::Indexed
        } else {
            Filter::Named
        };
        let Range { start, end } = page(request.start, request.count);
        let end = if request.filter.is_some_and(|filter| filter != kind) { start } else { end };
        let mut variables = self
            .debugger
            .variables(&container, start..end.min(start.saturating_add(MOST_VARIABLES)))?;
        let top = || self.debugger.top_frame(self.debugger.current()).ok();
        if start == 0 && end > 0 && matches!(container, Container::Locals(id) if Some(id) == top())
        {
            variables.splice(..0, self.debugger.ended().and_then(|ended| ended.value));
        }
        let describe = |variable: Variable| {
            let name = variable.name.clone();
            let mut described = self.describe(variable, "value", frame);
            described["name"] = name.into();
            described
        };
        Ok(json!({ "variables": variables.into_iter().map(describe).collect::<Value>() }))
    }

    pub fn set_variable(&mut self, request: SetVariable) -> Reply {
        let (container, frame) = self.containers.get(request.variables_reference)?.clone();
        let variable =
            self.debugger.set_variable(&container, &request.name, &request.value, frame)?;
        self.refresh_variables();
        Ok(self.describe(variable, "value", frame))
    }

    pub fn evaluate(&mut self, request: Evaluate) -> Reply {
        let frame = request.frame_id.map(|id| self.frames.get(id).map(|it| it.id)).transpose()?;
        let variable = match request.context.as_deref() {
            Some("hover") => self.debugger.peek(frame, &request.expression)?,
            _ => self.debugger.evaluate(frame, &request.expression)?,
        };
        // A watch is evaluated at each refresh, so it must not cause one.
        if request.context.as_deref() == Some("repl") {
            self.refresh_variables();
        }
        Ok(self.describe(variable, "result", frame))
    }

    /// What the three kinds of response have in common. Each has its own `key` for the text.
    fn describe(&mut self, variable: Variable, key: &str, frame: Option<FrameId>) -> Value {
        let mut described =
            json!({ key: variable.text, "type": variable.type_name, "variablesReference": 0 });
        if let Some(Children { container, count }) = variable.children {
            let is_array = matches!(container, Container::Elements(_));
            described[if is_array { "indexedVariables" } else { "namedVariables" }] = count.into();
            described["variablesReference"] = self.containers.add((container, frame)).into();
        }
        described
    }
}
