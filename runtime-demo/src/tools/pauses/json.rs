//! A trace in the Trace Event format, which Perfetto reads.

use std::collections::VecDeque;
use std::io::{self, Write};
use std::time::Duration;

use serde_json::json;

use super::timeline::{KINDS, MAIN_LANE, Span, State, Trace};

/// How many descriptions are kept to be used again.
const RECENT: usize = 16;

/// Perfetto marks as the main thread the one whose id is the process's.
const PID: u64 = MAIN_LANE;

/// For each of [`KINDS`] but the last. Perfetto colours a span by a hash of its name alone, and these
/// come out closest to the picture's: green, pale, yellow, red, blue and purple.
const NAMES: [&str; KINDS.len() - 1] =
    ["Active", "Blocked", "Stopped", "Late", "Collecting", "Compile"];

pub fn write(trace: &Trace, out: &mut dyn Write) -> io::Result<()> {
    let other = json!({ "dropped": trace.dropped });
    writeln!(out, r#"{{"displayTimeUnit":"ms","otherData":{other},"traceEvents":["#)?;
    let name = json!({ "name": trace.program() });
    write!(out, r#"{{"ph":"M","pid":{PID},"name":"process_name","args":{name}}}"#)?;
    for spans in trace.lanes() {
        let (tid, name) = (spans[0].lane.number, json!({ "name": spans[0].lane.name() }));
        writeln!(out, ",")?;
        write!(out, r#"{{"ph":"M","pid":{PID},"tid":{tid},"name":"thread_name","args":{name}}}"#)?;
        let opening = format!(",\n{{\"ph\":\"X\",\"pid\":{PID},\"tid\":{tid},\"ts\":");
        // A busy lane repeats a few states, and describing one takes longer than all the rest.
        let mut recent = VecDeque::<(&State, String)>::new();
        for Span { start, end, state, .. } in spans {
            let known = recent.iter().position(|(it, _)| it.repeats(state));
            let index = known.unwrap_or_else(|| {
                recent.truncate(RECENT - 1);
                recent.push_front((state, description(trace, state)));
                0
            });
            out.write_all(opening.as_bytes())?;
            write_micros(out, *start)?;
            out.write_all(br#","dur":"#)?;
            write_micros(out, *end - *start)?;
            out.write_all(recent[index].1.as_bytes())?;
        }
    }
    for (id, (time, lanes)) in (1..).zip(trace.waits()) {
        // The two ends of an arrow, each of which belongs to the span that it is in.
        for (end, tid) in [r#""ph":"s""#, r#""ph":"f","bp":"e""#].into_iter().zip(lanes) {
            writeln!(out, ",")?;
            write!(out, r#"{{{end},"id":{id},"cat":"wait","name":"waits for","#)?;
            write!(out, r#""pid":{PID},"tid":{tid},"ts":"#)?;
            write_micros(out, time)?;
            write!(out, "}}")?;
        }
    }
    writeln!(out, "\n]}}")
}

/// The rest of a span's object, after its times.
fn description(trace: &Trace, state: &State) -> String {
    let kind = KINDS[state.kind()];
    let name =
        json!(if let State::Pause(pause) = state { pause.cause } else { NAMES[state.kind()] });
    let args = trace.detail(state).map(|it| format!(r#","args":{}"#, json!({ "detail": it })));
    format!(r#","cat":"{kind}","name":{name}{}}}"#, args.unwrap_or_default())
}

/// Exact to the nanosecond, so that spans which touch do not overlap.
fn write_micros(out: &mut dyn Write, time: Duration) -> io::Result<()> {
    let nanos = time.as_nanos() as u64;
    write!(out, "{}.{:03}", nanos / 1000, nanos % 1000)
}
