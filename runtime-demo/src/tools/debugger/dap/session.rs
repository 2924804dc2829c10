//! A launched program: the requests that control it, and its events.

use std::path::PathBuf;
use std::time::Duration;

use serde::Deserialize;
use serde_json::{Value, json};

use super::inspection::Handles;
use super::wire::event;
use super::{Reply, parse};
use crate::bytecode::SourceId;
use crate::runtime::threads::FiberId;
use crate::tools::debugger::{
    BreakpointId, Container, Debugger, Error, Event, FrameId, Reason, StackFrame, Step, Stop,
};

pub const UNCAUGHT: &str = "uncaught";

/// The arguments of `launch` that are the protocol's own.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Switches {
    #[serde(default)]
    stop_on_entry: bool,
    #[serde(default)]
    no_debug: bool,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct OfThread {
    pub thread_id: u32,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct OfFrame {
    pub frame_id: usize,
}

#[derive(Deserialize)]
struct SetBreakpoints {
    source: Source,
    breakpoints: Option<Vec<SourceBreakpoint>>,
    /// What older clients send instead.
    #[serde(default)]
    lines: Vec<u32>,
}

#[derive(Deserialize)]
struct Source {
    path: PathBuf,
}

#[derive(Deserialize)]
struct SourceBreakpoint {
    line: u32,
    condition: Option<String>,
}

#[derive(Deserialize)]
struct SetExceptionBreakpoints {
    filters: Vec<String>,
}

pub struct Session {
    pub debugger: Debugger,
    /// The program's, until it starts.
    arguments: Option<Vec<String>>,
    switches: Switches,
    pub origin: (u32, u32),
    pub frames: Handles<StackFrame>,
    /// Each with the frame in which its variables' new values are evaluated.
    pub containers: Handles<(Container, Option<FrameId>)>,
    /// The thread that has stopped for an exception, and its description.
    exception: Option<(FiberId, String)>,
    events: Vec<Value>,
}

impl Session {
    pub fn new(
        debugger: Debugger,
        arguments: Vec<String>,
        switches: Switches,
        origin: (u32, u32),
    ) -> Self {
        Self {
            debugger,
            arguments: Some(arguments),
            switches,
            origin,
            frames: Handles::new("frame"),
            containers: Handles::new("variables reference"),
            exception: None,
            events: Vec::new(),
        }
    }

    pub fn answer(&mut self, command: &str, arguments: &Value) -> Reply {
        let thread = || parse(arguments).map(|it: OfThread| FiberId(it.thread_id));
        match command {
            "setBreakpoints" => self.set_breakpoints(parse(arguments)?),
            "setExceptionBreakpoints" => self.set_exception_breakpoints(parse(arguments)?),
            "configurationDone" => self.start(),
            "continue" => self.resume(thread()?),
            "next" => self.step(thread()?, Step::Over),
            "stepIn" => self.step(thread()?, Step::In),
            "stepOut" => self.step(thread()?, Step::Out),
            "pause" => self.pause(thread()?),
            "restartFrame" => self.restart_frame(parse(arguments)?),
            "exceptionInfo" => self.exception_info(thread()?),
            "threads" => self.threads(),
            "stackTrace" => self.stack_trace(parse(arguments)?),
            "scopes" => self.scopes(parse(arguments)?),
            "variables" => self.variables(parse(arguments)?),
            "setVariable" => self.set_variable(parse(arguments)?),
            "evaluate" => self.evaluate(parse(arguments)?),
            "terminate" => {
                self.debugger.terminate();
                Ok(Value::Null)
            }
            _ => Err(format!("`{command}` is not supported").into()),
        }
    }

    /// Adds what has happened since the last call.
    pub fn collect(&mut self, events: &mut Vec<Value>) {
        let thread =
            |id: FiberId, reason| event("thread", json!({ "threadId": id.0, "reason": reason }));
        while let Some(happened) = self.debugger.next_event(Duration::ZERO) {
            match happened {
                Event::Stopped(stop) => self.report(stop),
                Event::ThreadStarted(id) => self.events.push(thread(id, "started")),
                Event::ThreadEnded(id) => self.events.push(thread(id, "exited")),
                Event::Exited(status) => self.events.extend([
                    event("exited", json!({ "exitCode": status })),
                    event("terminated", Value::Null),
                ]),
            }
        }
        events.append(&mut self.events);
    }

    fn report(&mut self, Stop { thread, reason }: Stop) {
        let (reason, text, ids) = match reason {
            Reason::Entry => ("entry", None, None),
            Reason::Step => ("step", None, None),
            Reason::Pause => ("pause", None, None),
            Reason::Breakpoint { ids, complaint } => {
                let line = complaint.as_ref().map(|text| json!({ "output": format!("{text}\n") }));
                self.events.extend(line.map(|body| event("output", body)));
                ("breakpoint", complaint, Some(ids.iter().map(|id| id.0).collect()))
            }
            Reason::Exception(description) => {
                self.exception = Some((thread, description.clone()));
                ("exception", Some(description), None)
            }
        };
        self.events.push(stopped(thread, reason, text, ids));
    }

    fn start(&mut self) -> Reply {
        let arguments = self.arguments.take().ok_or("the program has started already")?;
        self.debugger.start(arguments, self.switches.stop_on_entry && !self.switches.no_debug)?;
        Ok(Value::Null)
    }

    fn check_thread(&self, thread: FiberId) -> Result<(), Error> {
        let fiber = self.debugger.machine().vm.threads.fiber(thread);
        fiber.map(drop).ok_or(Error::NoSuchThread(thread.0))
    }

    /// A thread has moved, so what the client has been told of the stop is void.
    fn forget_stop(&mut self) {
        self.frames.clear();
        self.containers.clear();
        self.exception = None;
    }

    fn resume(&mut self, thread: FiberId) -> Reply {
        self.check_thread(thread)?;
        self.debugger.resume()?;
        self.forget_stop();
        Ok(json!({ "allThreadsContinued": true }))
    }

    fn step(&mut self, thread: FiberId, step: Step) -> Reply {
        self.debugger.step(thread, step)?;
        self.forget_stop();
        Ok(Value::Null)
    }

    fn pause(&mut self, thread: FiberId) -> Reply {
        // A client that knows of no thread yet names thread 0.
        if thread.0 != 0 || self.arguments.is_some() {
            self.check_thread(thread)?;
        }
        let stop = self.debugger.pause(Some(thread))?;
        self.report(stop);
        Ok(Value::Null)
    }

    fn restart_frame(&mut self, OfFrame { frame_id }: OfFrame) -> Reply {
        let frame = self.frames.get(frame_id)?.id;
        self.debugger.restart_frame(frame)?;
        self.forget_stop();
        self.events.push(stopped(frame.thread, "restart", None, None));
        Ok(Value::Null)
    }

    fn exception_info(&self, thread: FiberId) -> Reply {
        let thrown = self.exception.as_ref().filter(|(thrower, _)| *thrower == thread);
        let (_, text) = thrown.ok_or("that thread has not stopped for an exception")?;
        let (class, message) = text.split_once(": ").unwrap_or((text, ""));
        Ok(json!({ "exceptionId": class, "description": message, "breakMode": "unhandled" }))
    }

    fn set_exception_breakpoints(&mut self, request: SetExceptionBreakpoints) -> Reply {
        let is_wanted = |filter: &String| filter == UNCAUGHT && !self.switches.no_debug;
        let verified: Vec<bool> = request.filters.iter().map(is_wanted).collect();
        self.debugger.break_on_uncaught(verified.contains(&true));
        let results = verified.iter().map(|verified| json!({ "verified": verified }));
        Ok(json!({ "breakpoints": results.collect::<Value>() }))
    }

    /// Replaces a file's breakpoints. Those that stay keep their ids, and their compiled code.
    fn set_breakpoints(&mut self, request: SetBreakpoints) -> Reply {
        let plain = || request.lines.iter().map(|&line| SourceBreakpoint { line, condition: None });
        let wanted = request.breakpoints.unwrap_or_else(|| plain().collect());
        let source = match self.debugger.find_source(&request.source.path) {
            _ if self.switches.no_debug => Err("the program was launched without debugging".into()),
            found => found.map_err(|error| error.to_string()),
        };
        let (mut kept, mut results) = (Vec::new(), Vec::new());
        for breakpoint in &wanted {
            let placed = source.clone().and_then(|source| self.place(source, breakpoint));
            kept.extend(placed.clone());
            results.push(match placed {
                Ok(id) => json!({
                    "id": id.0,
                    "verified": true,
                    "line": breakpoint.line,
                    "source": source.as_ref().ok().map(|&source| self.source(source)),
                }),
                Err(message) => json!({
                    "verified": false, "reason": "failed", "line": breakpoint.line, "message": message,
                }),
            });
        }
        for old in self.debugger.breakpoints().to_vec() {
            if source == Ok(old.source) && !kept.contains(&old.id) {
                self.debugger.remove_breakpoint(old.id)?;
            }
        }
        Ok(json!({ "breakpoints": results }))
    }

    fn place(&mut self, source: SourceId, it: &SourceBreakpoint) -> Result<BreakpointId, String> {
        let line = it.line.saturating_add(1 - self.origin.0);
        let condition = it.condition.as_deref().filter(|text| !text.trim().is_empty());
        let mut existing = self.debugger.breakpoints().iter();
        let key = (source, line, condition);
        match existing.find(|it| (it.source, it.line, it.condition.as_deref()) == key) {
            Some(same) => Ok(same.id),
            None => {
                self.debugger.add_breakpoint(source, line, condition).map_err(|it| it.to_string())
            }
        }
    }
}

fn stopped(thread: FiberId, reason: &str, text: Option<String>, ids: Option<Vec<u32>>) -> Value {
    let body = json!({
        "reason": reason,
        "threadId": thread.0,
        "allThreadsStopped": true,
        "text": text,
        "hitBreakpointIds": ids,
    });
    event("stopped", body)
}
