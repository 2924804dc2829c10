//! How stops, frames, threads and source are shown.

use super::{Terminal, complain, say};
use crate::bytecode::SourceId;
use crate::tools::debugger::{Code, Reason, StackFrame};
use crate::tools::threads::{self, Report};

/// The lines shown on each side of a stop, unless it is the end of a step.
const CONTEXT: u32 = 2;

/// Guest text, without the characters that a terminal would obey.
pub fn harmless(text: &str) -> String {
    text.replace(|c: char| c.is_control() && c != '\t', "\u{fffd}")
}

impl Terminal<'_> {
    /// `File.java:12`.
    pub fn place(&self, source: SourceId, line: u32) -> String {
        threads::place(&self.debugger.source(source).name, line)
    }

    fn whereabouts(&self, frame: &StackFrame) -> String {
        format!("{} at {}", frame.name, self.place(frame.source, frame.line))
    }

    pub fn show_stop(&self, reason: &Reason) {
        let heading = match reason {
            Reason::Step => None,
            Reason::Entry => Some("Started".into()),
            Reason::Pause => Some("\nPaused".into()),
            Reason::Exception(description) => Some(format!("Uncaught {}", harmless(description))),
            Reason::Caught(description) => Some(format!("Thrown {}", harmless(description))),
            Reason::Stuck(why) => {
                say(format!("No other thread may run, and {why}."));
                Some("Paused".into())
            }
            Reason::Breakpoint { ids, complaint } => {
                complaint.as_deref().inspect(|text| complain(text));
                let ids: Vec<String> = ids.iter().map(|id| id.0.to_string()).collect();
                Some(format!("Breakpoint {}", ids.join(", ")))
            }
        };
        if let Some(heading) = &heading {
            let name = self.debugger.thread(self.thread).map_or(String::new(), |it| it.name);
            say(format!("{heading}, in thread {} \"{}\"", self.thread.0, harmless(&name)));
        }
        self.debugger.ended().inspect(|ended| say(&ended.summary));
        if let Ok(frame) = self.selected() {
            say(self.whereabouts(&frame));
            self.show_source(frame.source, frame.line, heading.map_or(0, |_| CONTEXT));
        }
    }

    pub fn show_frame(&self, index: usize, frame: &StackFrame) {
        let code = match frame.code {
            Code::Interpreted => "interpreted",
            Code::Compiled => "compiled",
            Code::Inlined => "inlined",
        };
        say(format!("#{index:<2} {} [{code}]", self.whereabouts(frame)));
    }

    pub fn show_thread(&self, report: &Report) {
        let Report { thread, frames, holds, .. } = report;
        let mark = if thread.id == self.thread { '*' } else { ' ' };
        let (id, name) = (thread.id.0, harmless(&thread.name));
        let mut line = format!("{mark} {id} \"{name}\" ({})", report.status());
        line.extend(frames.first().map(|top| format!(" in {top}")));
        line.extend((!holds.is_empty()).then(|| format!(", holding {}", holds.join(", "))));
        say(line);
    }

    /// Shows `line` and `context` lines on each side, with an arrow at the selected frame's.
    pub fn show_source(&self, source: SourceId, line: u32, context: u32) {
        let current = self.selected().ok().map(|frame| (frame.source, frame.line));
        // A line may end in a lone carriage return.
        let text = self.debugger.source(source).text.replace("\r\n", "\n");
        let lines = (1..).zip(text.split_terminator(['\n', '\r']));
        for (number, text) in lines.filter(|&(number, _)| line.abs_diff(number) <= context) {
            let arrow = if current == Some((source, number)) { "=>" } else { "" };
            say(format!("{arrow:2} {number:>4}  {}", harmless(text)).trim_end());
        }
    }
}
