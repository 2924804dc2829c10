//! The base protocol: JSON messages, each after a `Content-Length` header.

use std::io::{self, BufRead, Read, Write};

use backpatch_lock::Mutex;
use serde_json::{Value, json};

use crate::runtime::{Console, Stream};

/// The most bytes in a message, or in a line of its header.
const LONGEST: u64 = 16 << 20;

const LENGTH: &str = "content-length:";

/// Reads one message, or says what is wrong with it. `None` at the end of the input.
pub fn read(input: &mut impl BufRead) -> Option<Result<Value, String>> {
    let (mut length, mut has_header) = (None::<u64>, false);
    loop {
        let mut line = Vec::new();
        input.by_ref().take(LONGEST).read_until(b'\n', &mut line).ok().filter(|&read| read > 0)?;
        let line = String::from_utf8_lossy(&line).trim().to_lowercase();
        if line.is_empty() && has_header {
            break;
        }
        has_header |= !line.is_empty();
        // After a bad header, the unread body runs into the next message's first line.
        length = line.rsplit_once(LENGTH).map_or(length, |(_, value)| value.trim().parse().ok());
    }
    Some(match length {
        None => Err("the header has no valid Content-Length".into()),
        Some(length) if length > LONGEST => Err(format!("a message is at most {LONGEST} bytes")),
        Some(length) => {
            let mut body = vec![0; length as usize];
            input.read_exact(&mut body).ok()?;
            serde_json::from_slice(&body)
                .map_err(|error| format!("the message is not JSON: {error}"))
        }
    })
}

/// The way to the client. The guest's threads share it, for their output.
pub struct Outbox(Mutex<(u64, Box<dyn Write + Send>)>);

impl Outbox {
    pub fn new(output: impl Write + Send + 'static) -> Self {
        Self(Mutex::new((0, Box::new(output))))
    }

    /// Sends `message`, an object, with the next sequence number.
    pub fn send(&self, mut message: Value) -> io::Result<()> {
        let (seq, output) = &mut *self.0.lock();
        *seq += 1;
        message["seq"] = json!(*seq);
        drop_nulls(&mut message);
        let body = message.to_string();
        output.write_all(format!("Content-Length: {}\r\n\r\n{body}", body.len()).as_bytes())?;
        output.flush()
    }
}

impl Console for Outbox {
    fn write(&self, stream: Stream, text: &str) -> io::Result<()> {
        let category = if stream == Stream::Out { "stdout" } else { "stderr" };
        self.send(event("output", json!({ "category": category, "output": text })))
    }
}

pub fn event(name: &str, body: Value) -> Value {
    json!({ "type": "event", "event": name, "body": body })
}

/// A line of the debugger's own, for the client's console.
pub fn remark(line: &str) -> Value {
    event("output", json!({ "category": "console", "output": format!("{line}\n") }))
}

/// The response to `request`, which may be anything that has a `seq`.
pub fn response(request: &Value, outcome: Result<Value, String>) -> Value {
    let (message, body) = match outcome {
        Ok(body) => (None, body),
        Err(text) => (Some(text.clone()), json!({ "error": { "id": 1, "format": text } })),
    };
    json!({
        "type": "response",
        "request_seq": request["seq"],
        "command": request["command"].as_str().unwrap_or(""),
        "success": message.is_none(),
        "message": message,
        "body": body,
    })
}

/// The protocol's optional fields may be absent, but not null.
fn drop_nulls(value: &mut Value) {
    match value {
        Value::Object(fields) => {
            fields.retain(|_, field| !field.is_null());
            fields.values_mut().for_each(drop_nulls);
        }
        Value::Array(items) => items.iter_mut().for_each(drop_nulls),
        _ => {}
    }
}
