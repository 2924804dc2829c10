//! The Debug Adapter Protocol front.
//!
//! One thread reads messages, and one answers them and reports the debugger's events, so a response
//! always comes before the stop that its request leads to. The `initialized` event follows `launch`,
//! since only then can a breakpoint be verified, and the program starts at `configurationDone`.

mod breakpoints;
mod inspection;
mod paths;
mod session;
pub mod wire;

use std::io::{self, BufReader, Read, Write};
use std::path::Path;
use std::sync::Arc;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::{Duration, Instant};

use serde::de::DeserializeOwned;
use serde_json::{Value, json};

pub use self::paths::locate;
use self::session::{Session, Switches};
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

/// How the client numbers and names things.
#[derive(Clone, Copy)]
struct Client {
    first_line: u32,
    first_column: u32,
    uses_uris: bool,
    /// Whether it can be told to read the variables again.
    refreshes: bool,
}

impl Client {
    /// Reads the arguments of `initialize`.
    fn new(arguments: &Value) -> Self {
        let first = |name: &str| arguments[name].as_bool().unwrap_or(true).into();
        Self {
            first_line: first("linesStartAt1"),
            first_column: first("columnsStartAt1"),
            uses_uris: arguments["pathFormat"] == "uri",
            refreshes: arguments["supportsInvalidatedEvent"] == true,
        }
    }
}

struct Adapter<L> {
    outbox: Arc<Outbox>,
    inbox: mpsc::Sender<Input>,
    load: L,
    client: Client,
    session: Option<Session>,
    /// Events that wait for the response.
    events: Vec<Value>,
}

/// Serves one client, until it disconnects or goes away, which ends the program. `load` is given the
/// arguments of `launch`, and the folder that its `cwd` names.
pub fn serve(
    input: impl Read + Send + 'static,
    output: impl Write + Send + 'static,
    load: impl FnMut(&Value, &Path) -> Result<Launch, String>,
) -> io::Result<()> {
    let (inbox, inputs) = mpsc::channel();
    let sender = inbox.clone();
    std::thread::Builder::new().name("requests".into()).spawn(move || {
        let mut input = BufReader::new(input);
        let messages = std::iter::from_fn(|| wire::read(&mut input)).map(Input::Message);
        messages.chain([Input::End]).try_for_each(|input| sender.send(input).ok())
    })?;
    let outbox = Arc::new(Outbox::new(output));
    let mut adapter = Adapter {
        outbox,
        inbox,
        load,
        client: Client::new(&Value::Null),
        session: None,
        events: Vec::new(),
    };
    match adapter.run(&inputs) {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        outcome => outcome,
    }
}

impl<L: FnMut(&Value, &Path) -> Result<Launch, String>> Adapter<L> {
    fn run(&mut self, inputs: &mpsc::Receiver<Input>) -> io::Result<()> {
        loop {
            let alarm = self.session.as_ref().and_then(|session| session.debugger.alarm());
            let patience =
                alarm.map_or(Duration::MAX, |it| it.saturating_duration_since(Instant::now()));
            let input = inputs.recv_timeout(patience).unwrap_or_else(|why| match why {
                RecvTimeoutError::Timeout => Input::Wake,
                RecvTimeoutError::Disconnected => Input::End,
            });
            match input {
                Input::Message(Ok(request)) if request["seq"].is_u64() => {
                    let reply = self.answer(&request).map_err(|error| error.to_string());
                    let is_last = reply.is_ok() && request["command"] == "disconnect";
                    self.outbox.send(response(&request, reply))?;
                    if is_last {
                        break;
                    }
                }
                // A response has to name its request.
                Input::Message(other) => {
                    let fault = other.err().unwrap_or_else(|| "the message has no `seq`".into());
                    self.events.push(wire::remark(&format!("A message was ignored: {fault}")));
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
                self.client = Client::new(arguments);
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
        let switches: Switches = parse(request)?;
        let folder = locate(Path::new(""), switches.cwd.as_deref().unwrap_or_default());
        let Launch { compiled, mut options, arguments } = (self.load)(request, &folder)?;
        let outbox = Arc::clone(&self.outbox);
        options.log = Some(Arc::new(move |line| _ = outbox.send(wire::remark(line))));
        let inbox = self.inbox.clone();
        options.wake = Some(Arc::new(move || _ = inbox.send(Input::Wake)));
        options.engine.runtime.console = self.outbox.clone();
        let debugger = Debugger::new(compiled, options)?;
        self.session = Some(Session::new(debugger, arguments, switches, self.client, folder));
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
        "supportsFunctionBreakpoints": true,
        "supportsHitConditionalBreakpoints": true,
        "supportsLogPoints": true,
        "supportsRestartFrame": true,
        "supportsSingleThreadExecutionRequests": true,
        "supportsSetVariable": true,
        "supportsTerminateRequest": true,
        "exceptionBreakpointFilters": [
            { "filter": breakpoints::UNCAUGHT, "label": "Uncaught exceptions", "default": true },
            { "filter": breakpoints::CAUGHT, "label": "Caught exceptions", "default": false },
        ],
    })
}

fn parse<T: DeserializeOwned>(arguments: &Value) -> Result<T, String> {
    T::deserialize(arguments).map_err(|error| format!("bad arguments: {error}"))
}
