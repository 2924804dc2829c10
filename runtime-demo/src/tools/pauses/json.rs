//! A trace in the Trace Event format, which Perfetto reads.

use std::fmt;
use std::io::{self, Write};
use std::time::Duration;

use serde_json::json;

use super::timeline::{KINDS, Span, State, Trace};

pub fn write(trace: &Trace, out: &mut dyn Write) -> io::Result<()> {
    let other = json!({ "dropped": trace.dropped });
    writeln!(out, r#"{{"displayTimeUnit":"ms","otherData":{other},"traceEvents":["#)?;
    let name = json!({ "name": trace.program() });
    write!(out, r#"{{"ph":"M","pid":1,"name":"process_name","args":{name}}}"#)?;
    for spans in trace.lanes() {
        let (tid, name) = (spans[0].lane.number, json!({ "name": spans[0].lane.name() }));
        writeln!(out, ",")?;
        write!(out, r#"{{"ph":"M","pid":1,"tid":{tid},"name":"thread_name","args":{name}}}"#)?;
        for Span { start, end, state, .. } in spans {
            let (kind, ts, dur) = (KINDS[state.kind()], Micros(*start), Micros(*end - *start));
            let name = if let State::Pause(pause) = state { pause.cause } else { kind };
            write!(out, ",\n{{\"ph\":\"X\",\"pid\":1,\"tid\":{tid},\"ts\":{ts},\"dur\":{dur},")?;
            write!(out, r#""cat":"{kind}","name":{}"#, json!(name))?;
            if let Some(detail) = trace.detail(state) {
                write!(out, r#","args":{{"detail":{}}}"#, json!(detail))?;
            }
            write!(out, "}}")?;
        }
    }
    writeln!(out, "\n]}}")
}

/// Exact to the nanosecond, so that spans which touch do not overlap.
struct Micros(Duration);

impl fmt::Display for Micros {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let nanos = self.0.as_nanos() as u64;
        write!(f, "{}.{:03}", nanos / 1000, nanos % 1000)
    }
}
