//! The debugger proper, and all its use of framepop. [`crate::hooks`] tells it what Lua has done.
//!
//! Lua cannot say how deep its stack is without walking it, nor which frames an error removed. So
//! the session keeps a stack of its own: the main thread's frames, then those of each coroutine that
//! has been resumed and has not yielded. A depth is an index into it.

use std::ffi::c_void;

use framepop::{Exit, Frame, Reason, Runtime, Step, Suspended, Tool, Tracker, Watcher};

use crate::chunks::{Chunks, Code};

const DEBUGGER: Tool = Tool::new(0).unwrap();

/// Why the program has stopped.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cause {
    /// It is about to run a line that has a breakpoint.
    Breakpoint,
    /// A step has ended.
    Step,
    /// A [watched](Session::break_on_exit) function is exiting.
    Exit(Reason),
}

/// A frame of the stopped program.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Place {
    /// The name of its chunk.
    pub chunk: String,
    /// The line where its function is defined, or 0 for the body of the chunk.
    pub function: usize,
}

/// Tells apart the functions that are alive.
pub(crate) type Address = *const c_void;

pub(crate) enum Activation {
    /// Lies beneath a coroutine's frames, whose first may be native or make a tail call.
    Root,
    /// A native function has no `code`.
    Call { function: Address, code: Option<Code> },
}

impl Activation {
    pub(crate) fn function(&self) -> Option<Address> {
        match *self {
            Self::Root => None,
            Self::Call { function, .. } => Some(function),
        }
    }

    pub(crate) fn code(&self) -> Option<&Code> {
        match self {
            Self::Root => None,
            Self::Call { code, .. } => code.as_ref(),
        }
    }
}

/// A coroutine that has yielded.
pub(crate) struct Parked {
    stack: Vec<Activation>,
    suspended: Suspended<usize>,
}

impl Parked {
    /// Whether anyone would want to hear that it has been closed.
    pub(crate) fn is_awaited(&self) -> bool {
        let mut functions = self.stack.iter().filter_map(Activation::code);
        !self.suspended.is_empty() || functions.any(|code| code.exits.is_watched())
    }
}

impl Default for Parked {
    fn default() -> Self {
        Self { stack: vec![Activation::Root], suspended: Suspended::default() }
    }
}

type User = Box<dyn FnMut(&mut Session, Cause)>;

/// The breakpoints, and at a stop the program.
pub struct Session {
    pub(crate) chunks: Chunks,
    pub(crate) stack: Vec<Activation>,
    tracker: Tracker<usize>,
    line: Option<usize>,
    stops_at_next_line: bool,
    /// `None` during a stop.
    user: Option<User>,
}

impl Runtime for Session {
    type Location = usize;

    fn tracker(&mut self) -> &mut Tracker<usize> {
        &mut self.tracker
    }

    fn frames(&self) -> impl Iterator<Item = Frame> {
        (0..self.stack.len()).rev().map(|depth| self.frame(depth))
    }

    fn on_exit(&mut self, exit: Exit) {
        if exit.watcher == Watcher::Function(DEBUGGER) {
            self.stop(Cause::Exit(exit.reason), None);
        }
    }
}

/// What the user can do.
impl Session {
    /// Sets or removes a breakpoint.
    pub fn set_breakpoint(&mut self, chunk: &str, line: usize, is_set: bool) {
        let chunk = self.chunks.named(chunk);
        let mut lines = chunk.breakpoints.borrow_mut();
        _ = if is_set { lines.insert(line) } else { lines.remove(&line) };
    }

    /// Stops at every return, tail call or error that ends a function defined on this line.
    pub fn break_on_exit(&mut self, chunk: &str, line: usize) {
        self.chunks.named(chunk).function_at(line).watch(DEBUGGER, || ());
    }

    /// Keeps steps from stopping in a chunk, such as a library's.
    pub fn hide(&mut self, chunk: &str) {
        self.chunks.named(chunk).is_hidden.set(true);
    }

    /// Stops at the first line that runs, as if a step had ended there.
    pub fn stop_on_entry(&mut self) {
        self.stops_at_next_line = true;
    }

    /// Begins a step from this stop.
    pub fn step(&mut self, step: Step) -> Result<(), framepop::Error> {
        let top = self.stack.len().checked_sub(1).ok_or(framepop::Error::NoSuchFrame)?;
        framepop::step(self, step, top, self.line.unwrap_or(0))
    }

    /// The line that is about to run. There is none at an exit.
    pub fn line(&self) -> Option<usize> {
        self.line
    }

    /// The Lua frames, innermost first, through each coroutine to whoever resumed it.
    pub fn backtrace(&self) -> impl Iterator<Item = Place> {
        let functions = self.stack.iter().rev().filter_map(Activation::code);
        functions
            .map(|code| Place { chunk: code.chunk.name.clone(), function: *code.lines.start() })
    }
}

/// What the program does.
impl Session {
    pub(crate) fn new(user: User) -> Self {
        Self {
            chunks: Chunks::default(),
            stack: Vec::new(),
            tracker: Tracker::new(),
            line: None,
            stops_at_next_line: false,
            user: Some(user),
        }
    }

    pub(crate) fn reach(&mut self, line: usize) {
        let Some(code) = self.stack.last().and_then(Activation::code) else { return };
        let is_breakpoint = code.chunk.breakpoints.borrow().contains(&line);
        let top = self.frame(self.stack.len() - 1);
        // Lua reports the same line again only when a loop has gone round.
        self.tracker.next_turn(top);
        let has_stepped = self.tracker.should_stop(top, &line);
        if is_breakpoint || has_stepped || self.stops_at_next_line {
            self.stop(if is_breakpoint { Cause::Breakpoint } else { Cause::Step }, Some(line));
        }
    }

    /// Removes the frames from `depth` up.
    pub(crate) fn remove(&mut self, depth: usize, reason: Reason) {
        for top in (depth..self.stack.len()).rev() {
            if self.tracker.is_watched(self.frame(top)) {
                framepop::exit(self, top, reason);
            }
            self.stack.pop();
        }
    }

    pub(crate) fn suspend(&mut self, root: usize) -> Parked {
        Parked { suspended: framepop::suspend(self, root), stack: self.stack.split_off(root) }
    }

    /// Returns the depth of the coroutine's root.
    pub(crate) fn resume(&mut self, parked: Parked) -> usize {
        let root = self.stack.len();
        self.stack.extend(parked.stack);
        framepop::resume(self, root, parked.suspended);
        root
    }

    /// Whether the top frame needs the line hook, unless it has no lines. Without that hook a frame
    /// is what framepop calls compiled code that reports its exit, and runs many times faster.
    pub(crate) fn needs_lines(&self) -> Option<bool> {
        let code = self.stack.last()?.code()?;
        let unhooked = Frame::compiled(self.stack.len() - 1).reporting_exit(true);
        Some(self.stops_at_next_line || !self.tracker.may_run(unhooked) || code.has_breakpoint())
    }

    fn frame(&self, depth: usize) -> Frame {
        match &self.stack[depth] {
            Activation::Root => Frame::interpreted(depth).hidden(true).coroutine_root(true),
            Activation::Call { code: None, .. } => Frame::opaque(depth),
            Activation::Call { code: Some(code), .. } => Frame::interpreted(depth)
                .hidden(code.chunk.is_hidden.get())
                .in_function(&code.exits),
        }
    }

    fn stop(&mut self, cause: Cause, line: Option<usize>) {
        self.tracker.cancel();
        (self.line, self.stops_at_next_line) = (line, false);
        if let Some(mut user) = self.user.take() {
            user(self, cause);
            self.user = Some(user);
        }
    }
}
