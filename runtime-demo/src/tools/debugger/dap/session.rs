//! A launched program: the requests that control it, and its events.

use std::path::PathBuf;
use std::time::Duration;

use rustc_hash::FxHashMap;
use serde::Deserialize;
use serde_json::{Value, json};

use super::inspection::Handles;
use super::wire::{event, remark};
use super::{Client, Reply, parse};
use crate::runtime::threads::FiberId;
use crate::tools::debugger::{
    BreakpointId, Container, Debugger, Error, Event, FrameId, Reason, StackFrame, Step, Stop,
};

/// The arguments of `launch` that are the protocol's own.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Switches {
    #[serde(default)]
    stop_on_entry: bool,
    #[serde(default)]
    pub no_debug: bool,
    pub cwd: Option<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct OfThread {
    thread_id: u32,
    single_thread: Option<bool>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct OfFrame {
    pub frame_id: usize,
}

pub struct Session {
    pub debugger: Debugger,
    /// The program's, until it starts.
    arguments: Option<Vec<String>>,
    pub switches: Switches,
    pub client: Client,
    /// Where relative paths start.
    pub folder: PathBuf,
    /// The function breakpoints, each with the id that the client knows, which overloads share.
    pub functions: FxHashMap<BreakpointId, BreakpointId>,
    pub frames: Handles<StackFrame>,
    /// Each with the frame in which its variables' new values are evaluated.
    pub containers: Handles<(Container, Option<FrameId>)>,
    /// The thread that has stopped for an exception, its description, and the `breakMode`.
    exception: Option<(FiberId, String, &'static str)>,
    events: Vec<Value>,
}

impl Session {
    pub fn new(
        mut debugger: Debugger,
        arguments: Vec<String>,
        switches: Switches,
        client: Client,
        folder: PathBuf,
    ) -> Self {
        debugger.break_on_uncaught(!switches.no_debug);
        Self {
            debugger,
            arguments: Some(arguments),
            switches,
            client,
            folder,
            functions: FxHashMap::default(),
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
            "setFunctionBreakpoints" => self.set_function_breakpoints(parse(arguments)?),
            "configurationDone" => self.start(),
            "continue" => self.resume(parse(arguments)?),
            "next" => self.step(parse(arguments)?, Step::Over),
            "stepIn" => self.step(parse(arguments)?, Step::In),
            "stepOut" => self.step(parse(arguments)?, Step::Out),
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
        let ended = self.debugger.ended().map(|ended| ended.summary);
        let (reason, text, ids) = match reason {
            Reason::Entry => ("entry", None, None),
            Reason::Step => ("step", None, None),
            Reason::Pause => ("pause", None, None),
            Reason::Stuck(why) => {
                self.events.push(remark(&format!("No other thread may run, and {why}.")));
                ("pause", Some(why), None)
            }
            Reason::Breakpoint { ids, complaint } => {
                self.events.extend(complaint.iter().chain(&ended).map(|line| remark(line)));
                let is_function = ids.iter().all(|&id| self.is_of_function(id));
                let known = ids.iter().map(|&id| self.acknowledge(id)).collect();
                let reason = if is_function { "function breakpoint" } else { "breakpoint" };
                (reason, complaint, Some(known))
            }
            Reason::Exception(description) => {
                self.exception = Some((thread, description.clone(), "unhandled"));
                ("exception", Some(description), None)
            }
            Reason::Caught(description) => {
                self.exception = Some((thread, description.clone(), "always"));
                ("exception", Some(description), None)
            }
        };
        self.events.push(stopped(thread, reason, text.or(ended), ids));
    }

    /// The client's id for a breakpoint that has been hit. It hears if that was its last time.
    fn acknowledge(&mut self, id: BreakpointId) -> u32 {
        let known = |id| self.functions.get(&id).copied().unwrap_or(id);
        if self.debugger.breakpoints().iter().all(|it| known(it.id) != known(id)) {
            let breakpoint = json!({ "id": known(id).0, "verified": false });
            self.events.push(event(
                "breakpoint",
                json!({ "reason": "removed", "breakpoint": breakpoint }),
            ));
        }
        known(id).0
    }

    fn start(&mut self) -> Reply {
        let arguments = self.arguments.take().ok_or("the program has started already")?;
        self.debugger.start(arguments, self.switches.stop_on_entry && !self.switches.no_debug)?;
        Ok(Value::Null)
    }

    /// The thread that a request means. Some clients go on naming one that has exited, and then it
    /// is the thread of the last stop.
    fn meant(&self, thread: FiberId) -> Result<FiberId, Error> {
        match self.debugger.machine().vm.threads.fiber(thread) {
            Some(_) => Ok(thread),
            None if self.debugger.has_exited(thread) => Ok(self.debugger.current()),
            None => Err(Error::NoSuchThread(thread.0)),
        }
    }

    /// A variable may have changed, and the client may be showing it in several places.
    pub fn refresh_variables(&mut self) {
        let invalidated = || event("invalidated", json!({ "areas": ["variables"] }));
        self.events.extend(self.client.refreshes.then(invalidated));
    }

    /// A thread has moved, so what the client has been told of the stop is void.
    fn forget_stop(&mut self) {
        self.frames.clear();
        self.containers.clear();
        self.exception = None;
    }

    fn resume(&mut self, request: OfThread) -> Reply {
        let thread = self.meant(FiberId(request.thread_id))?;
        let is_alone = request.single_thread == Some(true);
        if is_alone { self.debugger.resume_alone(thread) } else { self.debugger.resume() }?;
        self.forget_stop();
        Ok(json!({ "allThreadsContinued": !is_alone }))
    }

    fn step(&mut self, request: OfThread, step: Step) -> Reply {
        let thread = self.meant(FiberId(request.thread_id))?;
        match request.single_thread {
            Some(true) => self.debugger.step_alone(self.debugger.top_frame(thread)?, step)?,
            Some(false) | None => self.debugger.step(thread, step)?,
        }
        self.forget_stop();
        Ok(Value::Null)
    }

    fn pause(&mut self, mut thread: FiberId) -> Reply {
        // A client that knows of no thread yet names thread 0.
        if thread.0 != 0 || self.arguments.is_some() {
            thread = self.meant(thread)?;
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
        let thread = self.meant(thread)?;
        let thrown = self.exception.as_ref().filter(|(thrower, ..)| *thrower == thread);
        let (_, text, mode) = thrown.ok_or("that thread has not stopped for an exception")?;
        let (class, message) = text.split_once(": ").unwrap_or((text, ""));
        Ok(json!({ "exceptionId": class, "description": message, "breakMode": mode }))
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
