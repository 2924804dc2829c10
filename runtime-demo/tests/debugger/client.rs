//! A small DAP client, for the tests and the stepping benchmark.
#![allow(dead_code, reason = "each uses a part")]

use std::collections::VecDeque;
use std::io::{BufReader, Write};
use std::path::Path;
use std::process::{Child, Stdio};
use std::sync::mpsc::{self, Receiver};

use runtime_demo::tools::debugger::dap::wire;
use serde_json::{Value, json};

use crate::support::{self, Finished, PATIENCE};

pub struct Client {
    child: Option<Child>,
    messages: Receiver<Value>,
    /// Events that came while something else was awaited.
    events: VecDeque<Value>,
    sent: u64,
    received: u64,
    /// The guest's standard output so far.
    pub output: String,
}

/// The line of `text` that ends with the comment `marker`.
pub fn marked(text: &str, marker: &str) -> u32 {
    let index = text.lines().position(|line| line.ends_with(&format!("// {marker}")));
    index.unwrap_or_else(|| panic!("no line is marked `{marker}`")) as u32 + 1
}

impl Client {
    pub fn new() -> Self {
        let mut child = support::demo().arg("dap").stdin(Stdio::piped()).spawn().unwrap();
        let mut output = BufReader::new(child.stdout.take().unwrap());
        let (sender, messages) = mpsc::channel();
        std::thread::spawn(move || {
            std::iter::from_fn(|| wire::read(&mut output))
                .try_for_each(|it| sender.send(it.unwrap()))
        });
        let (events, output) = Default::default();
        Self { child: Some(child), messages, events, sent: 0, received: 0, output }
    }

    /// A client that has launched a program, and has yet to say `configurationDone`.
    pub fn launch(arguments: Value) -> Self {
        let mut client = Self::new();
        client.ask("initialize", json!({ "adapterID": "runtime-demo" }));
        client.ask("launch", arguments);
        client.event("initialized");
        client
    }

    pub fn write(&mut self, bytes: &[u8]) {
        self.child.as_mut().unwrap().stdin.as_mut().unwrap().write_all(bytes).unwrap();
    }

    fn receive(&mut self) -> Value {
        let message = self.messages.recv_timeout(PATIENCE).expect("the adapter should say more");
        self.received += 1;
        assert_eq!(message["seq"], self.received);
        assert!(message["type"] != "response" || message["request_seq"].as_u64() >= Some(1));
        if message["event"] == "output" && message["body"]["category"] == "stdout" {
            self.output += message["body"]["output"].as_str().unwrap();
        }
        message
    }

    pub fn response(&mut self) -> Value {
        loop {
            match self.receive() {
                message if message["type"] == "response" => return message,
                event => self.events.push_back(event),
            }
        }
    }

    fn request(&mut self, command: &str, arguments: Value) -> Value {
        self.sent += 1;
        let body = json!({
            "seq": self.sent, "type": "request", "command": command, "arguments": arguments,
        });
        let body = body.to_string();
        self.write(format!("Content-Length: {}\r\n\r\n{body}", body.len()).as_bytes());
        let response = self.response();
        assert_eq!(response["request_seq"], self.sent);
        response
    }

    /// The body of a response that must be a success.
    pub fn ask(&mut self, command: &str, arguments: Value) -> Value {
        let mut response = self.request(command, arguments);
        assert_eq!(response["success"], true, "{response}");
        response["body"].take()
    }

    /// The message of a response that must be a failure.
    pub fn refusal(&mut self, command: &str, arguments: Value) -> String {
        let response = self.request(command, arguments);
        assert_eq!(response["success"], false, "{response}");
        response["message"].as_str().unwrap().into()
    }

    /// The body of the next event called `name`. Those before it are dropped.
    pub fn event(&mut self, name: &str) -> Value {
        loop {
            let mut event = self.events.pop_front().unwrap_or_else(|| self.receive());
            if event["event"] == name {
                return event["body"].take();
            }
            assert_ne!(event["event"], "terminated", "the program ended before `{name}`");
        }
    }

    pub fn set_breakpoints(&mut self, path: &Path, breakpoints: Value) -> Value {
        let arguments = json!({ "source": { "path": path }, "breakpoints": breakpoints });
        self.ask("setBreakpoints", arguments)["breakpoints"].take()
    }

    /// Asks something of the main thread, and waits for the stop that follows.
    pub fn drive(&mut self, command: &str) -> Value {
        self.ask(command, json!({ "threadId": 1 }));
        self.event("stopped")
    }

    /// Closes the adapter's input, and waits for it to end.
    pub fn hang_up(&mut self) -> Finished {
        support::finish(self.child.take().unwrap())
    }
}

impl Drop for Client {
    fn drop(&mut self) {
        if let Some(mut child) = self.child.take() {
            let _ = child.kill().and_then(|()| child.wait());
        }
    }
}
