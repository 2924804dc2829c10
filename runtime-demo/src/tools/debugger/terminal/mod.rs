//! The terminal front, with gdb's words.

mod breakpoints;
mod commands;
mod display;

use std::io::{self, IsTerminal, Write};
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use rustyline::error::ReadlineError;
use rustyline::{Config, DefaultEditor};

use self::commands::COMMANDS;
use super::{Debugger, Error, Event, Reason, StackFrame};
use crate::runtime::threads::FiberId;

/// How often a running program's debugger looks for Ctrl-C.
const INTERRUPT_CHECK: Duration = Duration::from_millis(20);

type Outcome<T = ()> = Result<T, Box<dyn std::error::Error>>;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Phase {
    NotStarted,
    /// At the prompt, a program that has started is stopped.
    Started,
    Exited(i32),
}

struct Terminal<'a> {
    debugger: Debugger,
    /// Compiles the program afresh, for another run.
    reload: &'a dyn Fn() -> Result<Debugger, String>,
    arguments: Vec<String>,
    phase: Phase,
    /// The selected thread, and its selected frame, counted from the innermost.
    thread: FiberId,
    frame: usize,
    /// Whether steps and `continue` move only the selected thread.
    is_alone: bool,
    /// The class that `catch` named, for another run.
    caught: Option<String>,
    is_interrupted: Arc<AtomicBool>,
    is_done: bool,
}

/// Obeys standard input until it ends or says `quit`. Returns the program's exit status, or 0 if it
/// has not exited.
pub fn converse(
    debugger: Debugger,
    reload: &dyn Fn() -> Result<Debugger, String>,
    arguments: Vec<String>,
) -> io::Result<i32> {
    let is_interrupted = Arc::new(AtomicBool::new(false));
    signal_hook::flag::register(signal_hook::consts::SIGINT, Arc::clone(&is_interrupted))?;
    let config = Config::builder().auto_add_history(true).build();
    let mut editor = DefaultEditor::with_config(config).map_err(io::Error::other)?;
    let mut terminal = Terminal {
        debugger,
        reload,
        arguments,
        phase: Phase::NotStarted,
        thread: FiberId(1),
        frame: 0,
        is_alone: false,
        caught: None,
        is_interrupted,
        is_done: false,
    };
    let is_interactive = io::stdin().is_terminal();
    if is_interactive {
        say("Type `help` for the commands.");
    }
    let mut repeat = String::new();
    while !terminal.is_done {
        let line = match editor.readline(if is_interactive { "(demo) " } else { "" }) {
            Ok(line) if line.trim().is_empty() && is_interactive => repeat.clone(),
            Ok(line) => line,
            Err(ReadlineError::Interrupted) => continue,
            Err(ReadlineError::Eof) => break,
            Err(ReadlineError::Io(error)) if error.kind() == io::ErrorKind::InvalidData => {
                complain("the command is not UTF-8");
                continue;
            }
            Err(error) => return Err(io::Error::other(error)),
        };
        repeat = if terminal.obey(line.trim()) { line } else { String::new() };
    }
    Ok(if let Phase::Exited(status) = terminal.phase { status } else { 0 })
}

/// Shows a breakpoint's message.
pub fn log(line: &str) {
    say(display::harmless(line));
}

/// A reader that has gone away is no reason to stop.
fn say(line: impl AsRef<str>) {
    let _ = writeln!(io::stdout(), "{}", line.as_ref());
}

fn complain(text: &str) {
    let lines: Vec<String> = text.lines().map(display::harmless).collect();
    let _ = writeln!(io::stderr(), "error: {}", lines.join("\n"));
}

impl Terminal<'_> {
    /// Returns whether an empty line should do the same again.
    fn obey(&mut self, line: &str) -> bool {
        let (word, rest) = line.split_once(char::is_whitespace).unwrap_or((line, ""));
        if word.is_empty() || word.starts_with('#') {
            return false;
        }
        let Some(command) = COMMANDS.iter().find(|command| command.words.contains(&word)) else {
            complain(&format!("there is no command `{word}`; try `help`"));
            return false;
        };
        self.is_interrupted.store(false, Relaxed);
        if let Err(error) = (command.action)(self, rest.trim()) {
            complain(&error.to_string());
        }
        // An evaluation may have ended the program.
        if self.phase == Phase::Started && self.debugger.machine().vm.threads.status().is_some() {
            self.wait();
        }
        command.repeats
    }

    /// Waits while the program runs, and says how it stopped. Returns whether a step ended.
    fn wait(&mut self) -> bool {
        loop {
            let stop = match self.debugger.next_event(INTERRUPT_CHECK) {
                Some(Event::Stopped(stop)) => Some(stop),
                Some(Event::Exited(status)) => {
                    self.phase = Phase::Exited(status);
                    say(format!("The program exited with status {status}."));
                    return false;
                }
                _ if self.is_interrupted.swap(false, Relaxed) => self.debugger.pause(None).ok(),
                _ => None,
            };
            if let Some(stop) = stop {
                (self.thread, self.frame) = (stop.thread, 0);
                self.show_stop(&stop.reason);
                return stop.reason == Reason::Step;
            }
        }
    }

    fn check_started(&self) -> Outcome {
        match self.phase {
            Phase::Started => Ok(()),
            Phase::NotStarted | Phase::Exited(_) => {
                Err("the program is not running; try `run`".into())
            }
        }
    }

    fn frame_at(&self, index: usize) -> Outcome<StackFrame> {
        self.check_started()?;
        let (mut frames, total) =
            self.debugger.frames(self.thread, index..index.saturating_add(1))?;
        let absence = if total == 0 { Error::NoFrames(self.thread.0) } else { Error::NoSuchFrame };
        Ok(frames.pop().ok_or(absence)?)
    }

    fn selected(&self) -> Outcome<StackFrame> {
        self.frame_at(self.frame)
    }
}
