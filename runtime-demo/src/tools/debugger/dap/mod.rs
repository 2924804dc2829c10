//! The Debug Adapter Protocol front.
//!
//! One thread reads messages, and one answers them and reports the debugger's events, so a response
//! always comes before the stop that its request leads to. The `initialized` event follows `launch`,
//! since only then can a breakpoint be verified, and the program starts at `configurationDone`.

mod inspection;
mod session;
pub mod wire;

use std::io::{self, BufReader, Read, Write};
use std::sync::{Arc, mpsc};

use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use self::session::Session;
use self::wire::{Outbox, event, response};
use super::{Debugger, Options};
use crate::frontend::Compiled;

/// What the arguments of `launch` come to.
pub struct Launch {
    pub compiled: Compiled,
    pub options: Options,
    pub arguments: Vec<String>,
}

enum Input {
    Message(Result<Value, String>),
    /// The debugger may have an event.
    Wake,
    End,
}

type Reply = Result<Value, Box<dyn std::error::Error>>;

struct Adapter<L> {
    outbox: Arc<Outbox>,
    inbox: mpsc::Sender<Input>,
    load: L,
    /// The number by which the client knows a file's first line, and its first column.
    origin: (u32, u32),
    session: Option<Session>,
    /// Events that wait for the response.
    events: Vec<Value>,
}

/// Serves one client, until it disconnects or goes away, which ends the program. `load` is given the
/// arguments of `launch`.
pub fn serve(
    input: impl Read + Send + 'static,
    output: impl Write + Send + 'static,
    load: impl FnMut(&Value) -> Result<Launch, String>,
) -> io::Result<()> {
    let (inbox, inputs) = mpsc::channel();
    let sender = inbox.clone();
    std::thread::Builder::new().name("requests".into()).spawn(move || {
        let mut input = BufReader::new(input);
        let messages = std::iter::from_fn(|| wire::read(&mut input)).map(Input::Message);
        messages.chain([Input::End]).try_for_each(|input| sender.send(input).ok())
    })?;
    let outbox = Arc::new(Outbox::new(output));
    let mut adapter =
        Adapter { outbox, inbox, load, origin: (1, 1), session: None, events: Vec::new() };
    match adapter.run(&inputs) {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        outcome => outcome,
    }
}

impl<L: FnMut(&Value) -> Result<Launch, String>> Adapter<L> {
    fn run(&mut self, inputs: &mpsc::Receiver<Input>) -> io::Result<()> {
        for input in inputs {
            match input {
                Input::Message(Ok(request)) => {
                    let reply = self.answer(&request).map_err(|error| error.to_string());
                    let is_last = reply.is_ok() && request["command"] == "disconnect";
                    self.outbox.send(response(&request, reply))?;
                    if is_last {
                        break;
                    }
                }
                Input::Message(Err(fault)) => {
                    self.outbox.send(response(&Value::Null, Err(fault)))?
                }
                Input::Wake => {}
                Input::End => break,
            }
            self.session.iter_mut().for_each(|session| session.collect(&mut self.events));
            self.events.drain(..).try_for_each(|event| self.outbox.send(event))?;
        }
        Ok(())
    }

    fn answer(&mut self, request: &Value) -> Reply {
        let command = request["command"].as_str().filter(|_| request["type"] == "request");
        let command = command.ok_or("expected a request, with a command")?;
        let nothing = json!({});
        let arguments = request.get("arguments").filter(|it| !it.is_null()).unwrap_or(&nothing);
        match (command, &mut self.session) {
            ("initialize", _) => {
                let first = |name| arguments.get(name).and_then(Value::as_bool).unwrap_or(true);
                self.origin = (first("linesStartAt1").into(), first("columnsStartAt1").into());
                Ok(capabilities())
            }
            ("disconnect", session) => {
                *session = None;
                Ok(Value::Null)
            }
            ("launch", None) => self.launch(arguments),
            ("launch", Some(_)) => Err("a program has been launched already".into()),
            ("threads", None) => Ok(json!({ "threads": [] })),
            (_, None) => Err(format!("`{command}` is not supported before `launch`").into()),
            (_, Some(session)) => session.answer(command, arguments),
        }
    }

    fn launch(&mut self, request: &Value) -> Reply {
        let switches = parse(request)?;
        let Launch { compiled, mut options, arguments } = (self.load)(request)?;
        let inbox = self.inbox.clone();
        options.wake = Some(Arc::new(move || _ = inbox.send(Input::Wake)));
        options.engine.runtime.console = self.outbox.clone();
        let debugger = Debugger::new(compiled, options)?;
        self.session = Some(Session::new(debugger, arguments, switches, self.origin));
        self.events.push(event("initialized", Value::Null));
        Ok(Value::Null)
    }
}

fn capabilities() -> Value {
    json!({
        "supportsConfigurationDoneRequest": true,
        "supportsConditionalBreakpoints": true,
        "supportsDelayedStackTraceLoading": true,
        "supportsEvaluateForHovers": true,
        "supportsExceptionInfoRequest": true,
        "supportsRestartFrame": true,
        "supportsSetVariable": true,
        "supportsTerminateRequest": true,
        "exceptionBreakpointFilters": [
            { "filter": session::UNCAUGHT, "label": "Uncaught exceptions", "default": true },
        ],
    })
}

fn parse<T: DeserializeOwned>(arguments: &Value) -> Result<T, String> {
    T::deserialize(arguments).map_err(|error| format!("bad arguments: {error}"))
}
