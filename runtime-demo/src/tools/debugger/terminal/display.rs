//! How stops, frames, threads and source are shown.

use std::path::Path;

use super::{Terminal, complain, say};
use crate::bytecode::SourceId;
use crate::tools::debugger::{Code, Reason, StackFrame, Thread, ThreadStatus};

/// The lines shown on each side of a stop, unless it is the end of a step.
const CONTEXT: u32 = 2;

/// Guest text, without the characters that a terminal would obey.
pub fn harmless(text: &str) -> String {
    text.replace(|c: char| c.is_control() && c != '\t', "\u{fffd}")
}

impl Terminal<'_> {
    /// `File.java:12`.
    pub fn place(&self, source: SourceId, line: u32) -> String {
        let path = Path::new(&self.debugger.source(source).name);
        let name = path.file_name().unwrap_or(path.as_os_str()).to_string_lossy();
        format!("{}:{line}", harmless(&name))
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

    pub fn show_thread(&self, thread: &Thread) {
        let mark = if thread.id == self.thread { '*' } else { ' ' };
        let kind = if thread.is_virtual { "virtual, " } else { "" };
        let status = match self.debugger.thread_status(thread.id) {
            ThreadStatus::Runnable => "runnable",
            ThreadStatus::Blocked => "blocked",
            ThreadStatus::Unmounted => "unmounted",
        };
        let top = self.debugger.frames(thread.id, 0..1).ok().and_then(|(mut top, _)| top.pop());
        let place = top.map_or(String::new(), |frame| format!(" in {}", self.whereabouts(&frame)));
        say(format!(
            "{mark} {} \"{}\" ({kind}{status}){place}",
            thread.id.0,
            harmless(&thread.name)
        ));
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
